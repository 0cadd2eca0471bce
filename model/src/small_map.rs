//! A map for the inner level of an index, where most keys have one entry and a few have millions.

use std::hash::Hash;
use std::hint::black_box;
use std::mem;

use foldhash::HashMap;

/// The size beyond which hashing beats scanning.
const FEW: usize = 16;

/// A map that is inline for one entry, a list for a few, and a hash table for many.
#[derive(Clone, Debug)]
pub struct SmallMap<K, V>(Entries<K, V>);

#[derive(Clone, Debug)]
enum Entries<K, V> {
    One((K, V)),
    Few(Vec<(K, V)>),
    /// Boxed, to keep the common cases small.
    Many(Box<HashMap<K, V>>),
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self(Entries::Few(Vec::new()))
    }
}

impl<K: Eq + Hash, V> SmallMap<K, V> {
    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Entries::One(_) => 1,
            Entries::Few(entries) => entries.len(),
            Entries::Many(entries) => entries.len(),
        }
    }

    /// Whether there are no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value for `key`.
    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        match &self.0 {
            Entries::One((other, value)) => (other == key).then_some(value),
            Entries::Few(entries) => entries.iter().find(|(other, _)| other == key).map(|(_, value)| value),
            Entries::Many(entries) => entries.get(key),
        }
    }

    /// Reads the first of what a search would; see [`Term::warm`](crate::Term::warm).
    #[inline]
    pub(crate) fn warm(&self)
    where
        V: Copy,
    {
        match &self.0 {
            Entries::One(_) => {}
            Entries::Few(entries) => {
                _ = black_box([entries.first(), entries.last()].map(|entry| Some(entry?.1)))
            }
            Entries::Many(entries) => _ = black_box(entries.len()),
        }
    }

    /// The value for `key`, to change.
    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        match &mut self.0 {
            Entries::One((other, value)) => (other == key).then_some(value),
            Entries::Few(entries) => {
                entries.iter_mut().find(|(other, _)| other == key).map(|(_, value)| value)
            }
            Entries::Many(entries) => entries.get_mut(key),
        }
    }

    /// Adds an entry for a key that has none.
    #[inline]
    pub fn insert_new(&mut self, key: K, value: V) {
        match &mut self.0 {
            Entries::Few(entries) if entries.is_empty() => self.0 = Entries::One((key, value)),
            Entries::Few(entries) if entries.len() < FEW => entries.push((key, value)),
            Entries::Few(entries) => {
                self.0 = Entries::Many(Box::new(entries.drain(..).chain([(key, value)]).collect()));
            }
            Entries::Many(entries) => drop(entries.insert(key, value)),
            Entries::One(_) => {
                if let Entries::One(first) = mem::take(self).0 {
                    let mut entries = Vec::with_capacity(4);
                    entries.extend([first, (key, value)]);
                    self.0 = Entries::Few(entries);
                }
            }
        }
    }

    /// Removes the entry for `key`, and gives its value.
    #[inline]
    pub fn remove(&mut self, key: &K) -> Option<V> {
        match &mut self.0 {
            Entries::One((other, _)) if other != key => None,
            Entries::One(_) => match mem::take(self).0 {
                Entries::One((_, value)) => Some(value),
                _ => None,
            },
            Entries::Few(entries) => {
                let position = entries.iter().position(|(other, _)| other == key)?;
                Some(entries.swap_remove(position).1)
            }
            Entries::Many(entries) => {
                let value = entries.remove(key);
                // Iterating costs the capacity, which must therefore follow the length down.
                if entries.len() <= FEW / 2 {
                    self.0 = Entries::Few(entries.drain().collect());
                } else if entries.len() * 8 < entries.capacity() {
                    entries.shrink_to_fit();
                }
                value
            }
        }
    }

    /// The entries, in no particular order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let (few, many) = match &self.0 {
            Entries::One(entry) => (std::slice::from_ref(entry), None),
            Entries::Few(entries) => (entries.as_slice(), None),
            Entries::Many(entries) => (&[][..], Some(entries.iter())),
        };
        few.iter().map(|(key, value)| (key, value)).chain(many.into_iter().flatten())
    }
}
