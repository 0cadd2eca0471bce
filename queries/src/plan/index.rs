//! Finds the patterns that a triple might match, without trying them all.

use std::slice;

use foldhash::HashMap;
use tripletide_model::Term;

use super::Atom;

/// Values filed under the constant predicate and object of a pattern.
#[derive(Clone, Debug)]
pub struct PatternIndex<T> {
    by_predicate: HashMap<Term, ByObject<T>>,
    any_predicate: ByObject<T>,
}

#[derive(Clone, Debug)]
struct ByObject<T> {
    by_object: HashMap<Term, Vec<T>>,
    any_object: Vec<T>,
}

impl<T> PatternIndex<T> {
    /// Files a value.
    pub fn insert(&mut self, [_, predicate, object]: &Atom, value: T) {
        let objects = match predicate.constant() {
            Some(predicate) => self.by_predicate.entry(predicate.clone()).or_default(),
            None => &mut self.any_predicate,
        };
        match object.constant() {
            Some(object) => objects.by_object.entry(object.clone()).or_default().push(value),
            None => objects.any_object.push(value),
        }
    }

    /// The values whose patterns allow this predicate and object. A variable predicate does not
    /// allow the reasoner's own.
    #[inline]
    pub fn matching<'a>(
        &'a self,
        predicate: &Term,
        object: &Term,
    ) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let [a, b] =
            self.by_predicate.get(predicate).map_or([&[][..]; 2], |objects| objects.matching(object));
        let [c, d] = if predicate.is_internal() { [&[][..]; 2] } else { self.any_predicate.matching(object) };
        Slices([a.iter(), b.iter(), c.iter(), d.iter()])
    }

    /// Whether some pattern has this predicate and a constant object.
    pub fn names_objects_of(&self, predicate: &Term) -> bool {
        self.by_predicate.get(predicate).is_some_and(|objects| !objects.by_object.is_empty())
    }

    /// The values whose patterns might match a triple that `atom` matches.
    pub fn overlapping(&self, [_, predicate, object]: &Atom) -> Vec<&T> {
        let mut candidates: Vec<&ByObject<T>> = match predicate.constant() {
            Some(predicate) => self.by_predicate.get(predicate).into_iter().collect(),
            None => self
                .by_predicate
                .iter()
                .filter(|(p, _)| !p.is_internal())
                .map(|(_, objects)| objects)
                .collect(),
        };
        candidates
            .extend((!predicate.constant().is_some_and(Term::is_internal)).then_some(&self.any_predicate));
        let mut values = Vec::new();
        for objects in candidates {
            match object.constant() {
                Some(object) => values.extend(objects.matching(object).into_iter().flatten()),
                None => values.extend(objects.by_object.values().flatten().chain(&objects.any_object)),
            }
        }
        values
    }
}

/// The items of four slices. The standard adapters for this take longer than the search.
struct Slices<'a, T>([slice::Iter<'a, T>; 4]);

impl<'a, T> Iterator for Slices<'a, T> {
    type Item = &'a T;

    #[inline(always)]
    fn next(&mut self) -> Option<&'a T> {
        let [a, b, c, d] = &mut self.0;
        a.next().or_else(|| b.next()).or_else(|| c.next()).or_else(|| d.next())
    }
}

impl<T> ByObject<T> {
    #[inline]
    fn matching(&self, object: &Term) -> [&[T]; 2] {
        [&self.any_object, self.by_object.get(object).map_or(&[], Vec::as_slice)]
    }
}

impl<T> Default for PatternIndex<T> {
    fn default() -> Self {
        Self { by_predicate: HashMap::default(), any_predicate: ByObject::default() }
    }
}

impl<T> Default for ByObject<T> {
    fn default() -> Self {
        Self { by_object: HashMap::default(), any_object: Vec::new() }
    }
}

impl<'a, T> FromIterator<(&'a Atom, T)> for PatternIndex<T> {
    fn from_iter<I: IntoIterator<Item = (&'a Atom, T)>>(entries: I) -> Self {
        let mut index = Self::default();
        entries.into_iter().for_each(|(atom, value)| index.insert(atom, value));
        index
    }
}
