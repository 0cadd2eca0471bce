//! Numbers the keys that an operator holds state for, so that the state can sit in plain vectors.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;
use tripletide_model::Term;

/// Searching for this many keys before using any lets their cache misses overlap.
pub(crate) const BATCH: usize = 64;

/// Keys of one width. The number of a released key is used again.
pub(crate) struct Keys {
    width: usize,
    terms: Vec<Term>,
    numbers: HashTable<u32>,
    free: Vec<u32>,
    hasher: RandomState,
}

pub(crate) fn hash_terms(hasher: &impl BuildHasher, terms: &[Term]) -> u64 {
    let mut state = hasher.build_hasher();
    terms.iter().for_each(|term| term.hash(&mut state));
    state.finish()
}

impl Keys {
    pub(crate) fn new(width: usize) -> Self {
        Self {
            width,
            terms: Vec::new(),
            numbers: HashTable::new(),
            free: Vec::new(),
            hasher: RandomState::default(),
        }
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// One more than the greatest number given so far.
    pub(crate) fn bound(&self) -> usize {
        self.numbers.len() + self.free.len()
    }

    #[inline]
    pub(crate) fn get(&self, number: usize) -> &[Term] {
        &self.terms[number * self.width..][..self.width]
    }

    /// The numbers that some keys most likely have, with their terms brought into the cache; see [`Term::warm`].
    #[inline]
    pub(crate) fn warm<'a>(&self, keys: impl Iterator<Item = &'a [Term]>) -> SmallVec<u32, { 2 * BATCH }> {
        let guess = |key| self.numbers.find(hash_terms(&self.hasher, key), |_| true).copied();
        let guesses: SmallVec<_, _> = keys.filter_map(guess).collect();
        guesses.iter().flat_map(|number| self.get(*number as usize)).for_each(Term::warm);
        guesses
    }

    #[inline]
    pub(crate) fn number(&mut self, key: &[Term]) -> usize {
        let hash = hash_terms(&self.hasher, key);
        if let Some(number) = self.numbers.find(hash, |number| self.get(*number as usize) == key) {
            return *number as usize;
        }
        let number = self.free.pop().map_or(self.numbers.len(), |number| number as usize);
        let Self { width, terms, numbers, hasher, .. } = self;
        terms.resize(terms.len().max((number + 1) * *width), Term::UNBOUND);
        terms[number * *width..][..*width].clone_from_slice(key);
        numbers.insert_unique(hash, number as u32, |other| {
            hash_terms(hasher, &terms[*other as usize * *width..][..*width])
        });
        number
    }

    #[inline]
    pub(crate) fn release(&mut self, number: usize) {
        let hash = hash_terms(&self.hasher, self.get(number));
        if let Ok(entry) = self.numbers.find_entry(hash, |other| *other as usize == number) {
            self.free.push(entry.remove().0);
            self.terms[number * self.width..][..self.width].fill(Term::UNBOUND);
        }
    }
}

/// State for each key, and which keys have been touched in this tick.
pub(crate) struct Groups<S> {
    keys: Keys,
    states: Vec<(Option<S>, bool)>,
    touched: Vec<usize>,
}

impl<S> Groups<S> {
    pub(crate) fn new(width: usize) -> Self {
        Self { keys: Keys::new(width), states: Vec::new(), touched: Vec::new() }
    }

    /// The state of the key that `row` starts with.
    #[inline]
    pub(crate) fn touch(&mut self, row: &[Term], create: impl FnOnce() -> S) -> &mut S {
        let number = self.keys.number(&row[..self.keys.width]);
        self.states.resize_with(self.keys.bound(), || (None, false));
        let (state, is_touched) = &mut self.states[number];
        if !std::mem::replace(is_touched, true) {
            self.touched.push(number);
        }
        state.get_or_insert_with(create)
    }

    /// Visits each touched key, and drops it unless `settle` says that it is still needed.
    pub(crate) fn settle(&mut self, mut settle: impl FnMut(&[Term], &mut S) -> bool) {
        for number in self.touched.drain(..) {
            let (state, is_touched) = &mut self.states[number];
            *is_touched = false;
            if state.take_if(|state| !settle(self.keys.get(number), state)).is_some() {
                self.keys.release(number);
            }
        }
    }
}
