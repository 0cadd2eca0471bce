//! A priority queue for items that mostly arrive in order, as events do.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

/// Gives items back by ascending key, and those with equal keys in order of arrival. An item that
/// arrives in order costs constant time.
#[derive(Clone, Debug)]
pub struct Agenda<K, V> {
    in_order: VecDeque<(K, V)>,
    stragglers: BinaryHeap<Straggler<K, V>>,
    stragglers_seen: u64,
}

#[derive(Clone, Debug)]
struct Straggler<K, V> {
    rank: (K, u64),
    value: V,
}

impl<K: Ord, V> Agenda<K, V> {
    /// Adds an item.
    #[inline]
    pub fn push(&mut self, key: K, value: V) {
        if self.in_order.back().is_none_or(|(last, _)| *last <= key) {
            self.in_order.push_back((key, value));
        } else {
            self.stragglers_seen += 1;
            self.stragglers.push(Straggler { rank: (key, self.stragglers_seen), value });
        }
    }

    /// A straggler is less than the last item in order, so it is never the only kind left, and
    /// it arrived after any item in order that ties with it.
    #[inline]
    fn first_straggler(&self) -> Option<&K> {
        let key = &self.stragglers.peek()?.rank.0;
        self.in_order.front().is_none_or(|(first, _)| key < first).then_some(key)
    }

    /// The least key.
    #[inline]
    pub fn first(&self) -> Option<&K> {
        self.first_straggler().or_else(|| self.in_order.front().map(|(key, _)| key))
    }

    /// The greatest key.
    #[inline]
    pub fn last(&self) -> Option<&K> {
        self.in_order.back().map(|(key, _)| key)
    }

    /// Removes the first item.
    #[inline]
    pub fn pop(&mut self) -> Option<(K, V)> {
        match self.first_straggler() {
            Some(_) => self.stragglers.pop().map(|straggler| (straggler.rank.0, straggler.value)),
            None => self.in_order.pop_front(),
        }
    }

    /// Removes the first item if its key is at most `due`.
    #[inline]
    pub fn pop_due(&mut self, due: &K) -> Option<(K, V)> {
        if self.first()? <= due { self.pop() } else { None }
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.in_order.len() + self.stragglers.len()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.in_order.is_empty()
    }

    /// The items, in the order in which they would be given back.
    pub fn sorted(&self) -> Vec<(&K, &V)> {
        let mut stragglers: Vec<_> = self.stragglers.iter().collect();
        stragglers.sort_by_key(|straggler| &straggler.rank);
        let in_order = self.in_order.iter().map(|(key, value)| (key, value));
        let mut items: Vec<_> =
            in_order.chain(stragglers.into_iter().map(|item| (&item.rank.0, &item.value))).collect();
        items.sort_by_key(|(key, _)| *key);
        items
    }

    /// The items: first those that came in order, in that order, and then the rest.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let stragglers = self.stragglers.iter().map(|straggler| (&straggler.rank.0, &straggler.value));
        self.in_order.iter().map(|(key, value)| (key, value)).chain(stragglers)
    }
}

impl<K: Ord, V> Default for Agenda<K, V> {
    fn default() -> Self {
        Self { in_order: VecDeque::new(), stragglers: BinaryHeap::new(), stragglers_seen: 0 }
    }
}

/// Reversed, because the heap gives its greatest item first.
impl<K: Ord, V> Ord for Straggler<K, V> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank.cmp(&self.rank)
    }
}

impl<K: Ord, V> PartialOrd for Straggler<K, V> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K: Ord, V> PartialEq for Straggler<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl<K: Ord, V> Eq for Straggler<K, V> {}
