//! One direction of a relation: each term at one end of its triples, with the terms at the other.
//!
//! Entries lie in chunks in the order of their arrival, so that neighbours in the data are neighbours in
//! memory. A clone shares the chunks, and a change copies only the one that it touches.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::mem;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;
use triomphe::Arc;

use crate::{Expiration, SmallMap, Term};

/// The terms at the other end of some triples, each with its triple's expiration.
pub type Neighbours = SmallMap<Term, Expiration>;
type Entry = (Term, Neighbours);

/// With its reference count, a chunk fills 3.5 KiB. At a power of two, all counts would compete for the same cache lines.
const CHUNK: usize = (3584 - size_of::<usize>()) / size_of::<Entry>();

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    positions: HashTable<u32>,
    hasher: RandomState,
    entries: Entries,
    /// The positions of the entries that have been emptied, which the next keys take.
    vacant: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
struct Entries {
    full: Vec<Arc<[Entry; CHUNK]>>,
    rest: Vec<Entry>,
}

impl Index {
    pub(crate) fn len(&self) -> usize {
        self.positions.len()
    }

    /// The keys with their neighbours, among some vacant entries that have none.
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    #[inline]
    pub(crate) fn get(&self, key: &Term) -> Option<&Neighbours> {
        self.find(self.hasher.hash_one(key), key).map(|(_, neighbours)| neighbours)
    }

    #[inline]
    fn find(&self, hash: u64, key: &Term) -> Option<(u32, &Neighbours)> {
        let mut candidates = self.positions.iter_hash(hash);
        candidates.find_map(|&position| {
            let (other, neighbours) = self.entries.get(position);
            (other == key).then_some((position, neighbours))
        })
    }

    /// Reads what finding some keys and values would. A search waits for one cache miss after another, so each
    /// loop here takes one step of all the searches.
    #[inline]
    pub(crate) fn warm(searches: &[(&Self, &Term, &Term)]) {
        for (index, key, _) in searches {
            key.warm();
            black_box(index.positions.iter_hash(index.hasher.hash_one(key)));
        }
        let mut guesses = SmallVec::<_, 128>::new();
        for (index, key, value) in searches {
            if let Some(position) = index.positions.iter_hash(index.hasher.hash_one(key)).next() {
                guesses.push((&index.entries, *position, *value));
            }
        }
        let found = || guesses.iter().map(|(entries, position, value)| (entries.get(*position), *value));
        found().for_each(|((key, _), _)| _ = black_box(key.is_bound()));
        for ((key, neighbours), _) in found() {
            key.warm();
            neighbours.warm();
        }
        found().for_each(|((_, neighbours), value)| _ = black_box(neighbours.get(value)));
    }

    /// Keeps the later of the two expirations, and gives the one that was there.
    #[inline]
    pub(crate) fn raise(&mut self, key: &Term, value: &Term, expiration: Expiration) -> Option<Expiration> {
        let hash = self.hasher.hash_one(key);
        let Some((position, neighbours)) = self.find(hash, key) else {
            let mut neighbours = Neighbours::default();
            neighbours.insert_new(value.clone(), expiration);
            self.push(hash, (key.clone(), neighbours));
            return None;
        };
        let held = neighbours.get(value).copied();
        match held {
            None => self.entries.get_mut(position).1.insert_new(value.clone(), expiration),
            Some(held) if held < expiration => *self.entries.get_mut(position).1.get_mut(value)? = expiration,
            Some(_) => {}
        }
        held
    }

    /// Removes a pair unless it outlives `by`, and gives its expiration if it was removed.
    #[inline]
    pub(crate) fn remove(&mut self, key: &Term, value: &Term, by: Expiration) -> Option<Expiration> {
        let has_key = |position: &u32| self.entries.get(*position).0 == *key;
        let place = self.positions.find_entry(self.hasher.hash_one(key), has_key).ok()?;
        let (position, (_, neighbours)) = (*place.get(), self.entries.get(*place.get()));
        let expiration = neighbours.get(value).copied().filter(|expiration| *expiration <= by)?;
        if neighbours.len() > 1 {
            return self.entries.get_mut(position).1.remove(value);
        }
        place.remove();
        *self.entries.get_mut(position) = Entry::default();
        self.vacant.push(position);
        // Memory, and the time that a scan takes, must follow the length down.
        if self.vacant.len() > 2 * self.len() + CHUNK {
            self.compact();
        }
        Some(expiration)
    }

    #[inline]
    fn push(&mut self, hash: u64, entry: Entry) {
        if self.positions.len() == self.positions.capacity() {
            self.rehash();
        }
        let position = self.vacant.pop();
        self.place(hash, position.unwrap_or(self.len() as u32));
        match position {
            Some(position) => *self.entries.get_mut(position) = entry,
            None => self.entries.push(entry),
        }
    }

    #[inline]
    fn place(&mut self, hash: u64, position: u32) {
        let Self { positions, hasher, entries, .. } = self;
        positions.insert_unique(hash, position, |other| hasher.hash_one(&entries.get(*other).0));
    }

    /// The table could grow by itself, but would read the entries in random order.
    #[cold]
    fn rehash(&mut self) {
        let length = self.len();
        self.positions = HashTable::with_capacity(length + length / 2 + 1);
        for position in 0..(length + self.vacant.len()) as u32 {
            let (key, neighbours) = self.entries.get(position);
            if !neighbours.is_empty() {
                self.place(self.hasher.hash_one(key), position);
            }
        }
    }

    #[cold]
    fn compact(&mut self) {
        let Entries { full, rest } = mem::take(&mut self.entries);
        let entries = full.into_iter().flat_map(Arc::unwrap_or_clone).chain(rest);
        entries.filter(|(_, neighbours)| !neighbours.is_empty()).for_each(|entry| self.entries.push(entry));
        self.vacant = Vec::new();
        self.rehash();
    }
}

impl Entries {
    #[inline]
    fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.full.iter().map(|chunk| &chunk[..]).chain([&self.rest[..]]).flatten()
    }

    #[inline]
    fn get(&self, position: u32) -> &Entry {
        let (chunk, offset) = (position as usize / CHUNK, position as usize % CHUNK);
        self.full.get(chunk).map_or_else(|| &self.rest[offset], |chunk| &chunk[offset])
    }

    #[inline]
    fn get_mut(&mut self, position: u32) -> &mut Entry {
        let (chunk, offset) = (position as usize / CHUNK, position as usize % CHUNK);
        self.full
            .get_mut(chunk)
            .map_or_else(|| &mut self.rest[offset], |chunk| &mut Arc::make_mut(chunk)[offset])
    }

    #[inline]
    fn push(&mut self, entry: Entry) {
        if self.rest.len() == CHUNK {
            let rest = mem::replace(&mut self.rest, Vec::with_capacity(CHUNK));
            self.full.extend(rest.try_into().map(Arc::new));
        }
        self.rest.push(entry);
    }
}
