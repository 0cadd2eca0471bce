//! An indexed set of triples, each with an expiration.
//!
//! It holds static data, whose triples never expire, and the facts that the reasoner keeps for a
//! window. Triples are indexed by predicate and subject. A predicate gets an index by object the
//! first time that one is asked for, so nobody pays for an index that no query or rule uses.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use foldhash::HashMap;
use smallvec::SmallVec;
use triomphe::Arc;

use crate::index::{Index, Neighbours};
use crate::{Expiration, SmallMap, Term, Triple};

/// An indexed set of triples. A clone shares its memory, and a change copies only a small part.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// This `Arc` has no weak count, so to find that it is unshared costs one plain read.
    relations: HashMap<Term, Arc<Relation>>,
}

/// The subjects and objects of one predicate.
#[derive(Clone, Debug, Default)]
pub struct Relation {
    len: usize,
    by_subject: Index,
    by_object: OnceLock<Index>,
}

impl Relation {
    /// The number of triples.
    pub fn triples(&self) -> usize {
        self.len
    }

    /// The number of distinct subjects.
    pub fn subjects(&self) -> usize {
        self.by_subject.len()
    }

    /// The number of distinct objects.
    pub fn objects(&self) -> usize {
        self.by_object().len()
    }

    /// The number of triples with this subject.
    pub fn with_subject(&self, subject: &Term) -> usize {
        self.objects_of(subject).map_or(0, SmallMap::len)
    }

    /// The objects of the triples with this subject.
    #[inline]
    pub fn objects_of(&self, subject: &Term) -> Option<&Neighbours> {
        self.by_subject.get(subject)
    }

    /// The subject and the object of every triple.
    pub fn pairs(&self) -> impl Iterator<Item = [&Term; 2]> {
        let subjects = self.by_subject.iter();
        subjects.flat_map(|(subject, objects)| objects.iter().map(move |(object, _)| [subject, object]))
    }

    /// The number of triples with this object.
    pub fn with_object(&self, object: &Term) -> usize {
        self.by_object().get(object).map_or(0, SmallMap::len)
    }

    fn by_object(&self) -> &Index {
        self.by_object.get_or_init(|| {
            let mut index = Index::default();
            for (subject, objects) in self.by_subject.iter() {
                for (object, expiration) in objects.iter() {
                    index.raise(object, subject, *expiration);
                }
            }
            index
        })
    }

    /// Visits the subject, object and expiration of each triple that has the given ones.
    #[inline]
    fn try_scan<'a>(
        &'a self,
        subject: Option<&'a Term>,
        object: Option<&'a Term>,
        mut visit: impl FnMut(&'a Term, &'a Term, Expiration) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let neighbours = |index: &'a Index, key| index.get(key).into_iter().flat_map(SmallMap::iter);
        match (subject, object) {
            (Some(subject), Some(object)) => {
                match self.by_subject.get(subject).and_then(|objects| objects.get(object)) {
                    Some(until) => visit(subject, object, *until),
                    None => ControlFlow::Continue(()),
                }
            }
            (Some(subject), None) => neighbours(&self.by_subject, subject)
                .try_for_each(|(object, until)| visit(subject, object, *until)),
            (None, Some(object)) => neighbours(self.by_object(), object)
                .try_for_each(|(subject, until)| visit(subject, object, *until)),
            (None, None) => self.by_subject.iter().try_for_each(|(subject, objects)| {
                objects.iter().try_for_each(|(object, until)| visit(subject, object, *until))
            }),
        }
    }
}

impl Graph {
    /// How many triples are best [warmed](Self::warm) together.
    #[doc(hidden)]
    pub const WARMED: usize = 32;

    /// The number of triples.
    pub fn len(&self) -> usize {
        self.relations.values().map(|relation| relation.len).sum()
    }

    /// Whether there are no triples.
    pub fn is_empty(&self) -> bool {
        self.relations.is_empty()
    }

    /// Adds a triple that never expires, and says whether it is new.
    pub fn insert(&mut self, triple: &Triple) -> bool {
        self.raise(triple.each_ref(), Expiration::NEVER).is_none()
    }

    /// Holds a triple until `expiration` at least, and gives the expiration that it had before.
    #[inline]
    pub fn raise(
        &mut self,
        [subject, predicate, object]: [&Term; 3],
        expiration: Expiration,
    ) -> Option<Expiration> {
        let relation = Arc::make_mut(match self.relations.get_mut(predicate) {
            Some(relation) => relation,
            None => self.relations.entry(predicate.clone()).or_default(),
        });
        let previous = relation.by_subject.raise(subject, object, expiration);
        relation.len += usize::from(previous.is_none());
        if let Some(by_object) = relation.by_object.get_mut().filter(|_| previous < Some(expiration)) {
            by_object.raise(object, subject, expiration);
        }
        previous
    }

    /// Removes a triple, and says whether it was there.
    pub fn remove(&mut self, triple: &Triple) -> bool {
        self.expire(triple, Expiration::NEVER).is_some()
    }

    /// Removes a triple unless it outlives `by`, and gives its expiration if it was removed.
    #[inline]
    pub fn expire(&mut self, [subject, predicate, object]: &Triple, by: Expiration) -> Option<Expiration> {
        let relation = Arc::make_mut(self.relations.get_mut(predicate)?);
        let expiration = relation.by_subject.remove(subject, object, by)?;
        if let Some(by_object) = relation.by_object.get_mut() {
            by_object.remove(object, subject, by);
        }
        relation.len -= 1;
        if relation.len == 0 {
            self.relations.remove(predicate);
        }
        Some(expiration)
    }

    /// When a triple expires; `None` if it is not there.
    #[inline]
    pub fn expiration(&self, [subject, predicate, object]: [&Term; 3]) -> Option<Expiration> {
        self.relations.get(predicate)?.by_subject.get(subject)?.get(object).copied()
    }

    /// Reads what adding or removing some triples would, to bring it into the cache; see [`Term::warm`].
    #[doc(hidden)]
    #[inline]
    pub fn warm<'a>(&self, triples: impl Iterator<Item = [&'a Term; 3]>) {
        let mut searches = SmallVec::<_, 128>::new();
        triples.for_each(|[subject, predicate, object]| {
            let Some(relation) = self.relations.get(predicate) else { return };
            searches.push((&relation.by_subject, subject, object));
            if let Some(index) = relation.by_object.get().filter(|_| object.is_bound()) {
                searches.push((index, object, subject));
            }
        });
        Index::warm(&searches);
    }

    /// Whether a triple is there.
    #[inline]
    pub fn contains(&self, triple: &Triple) -> bool {
        self.expiration(triple.each_ref()).is_some()
    }

    /// The triples of one predicate.
    #[inline]
    pub fn relation(&self, predicate: &Term) -> Option<&Relation> {
        self.relations.get(predicate).map(Arc::as_ref)
    }

    /// Every predicate with its triples.
    pub fn relations(&self) -> impl Iterator<Item = (&Term, &Relation)> {
        self.relations.iter().map(|(predicate, relation)| (predicate, &**relation))
    }

    /// Visits each triple that has the given terms, with its expiration. The reasoner's own
    /// relations are visited only when they are asked for by name.
    #[inline]
    pub fn scan<'a>(
        &'a self,
        pattern: [Option<&'a Term>; 3],
        mut visit: impl FnMut([&'a Term; 3], Expiration),
    ) {
        let _ = self.try_scan(pattern, |triple, until| {
            visit(triple, until);
            ControlFlow::Continue(())
        });
    }

    /// Like [`Graph::scan`], for a visitor that may stop early.
    #[inline]
    pub fn try_scan<'a>(
        &'a self,
        [subject, predicate, object]: [Option<&'a Term>; 3],
        mut visit: impl FnMut([&'a Term; 3], Expiration) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut scan = |(predicate, relation): (&'a Term, &'a Relation)| {
            relation.try_scan(subject, object, |subject, object, until| {
                visit([subject, predicate, object], until)
            })
        };
        match predicate {
            Some(predicate) => self
                .relation(predicate)
                .map_or(ControlFlow::Continue(()), |relation| scan((predicate, relation))),
            None => self.relations().filter(|(predicate, _)| !predicate.is_internal()).try_for_each(scan),
        }
    }

    /// The triples that have the given terms, in no particular order.
    pub fn matching(&self, pattern: [Option<&Term>; 3]) -> Vec<Triple> {
        let mut triples = Vec::new();
        self.scan(pattern, |triple, _| triples.push(triple.map(Term::clone)));
        triples
    }

    /// Every triple, those of the reasoner's own relations included, in no particular order.
    pub fn triples(&self) -> impl Iterator<Item = [&Term; 3]> {
        self.relations().flat_map(|(predicate, relation)| {
            relation.pairs().map(move |[subject, object]| [subject, predicate, object])
        })
    }

    /// The objects of a subject and a predicate, in no particular order.
    pub fn objects(&self, subject: &Term, predicate: &Term) -> Vec<Term> {
        self.matching([Some(subject), Some(predicate), None])
            .into_iter()
            .map(|[_, _, object]| object)
            .collect()
    }

    /// The predicates whose triples may not be those of a clone that was made `earlier`.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a Term> {
        let is_same = |predicate: &Term| {
            let both = self.relations.get(predicate).zip(earlier.relations.get(predicate));
            both.is_some_and(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
        };
        let gone = earlier.relations.keys().filter(|predicate| !self.relations.contains_key(*predicate));
        self.relations.keys().filter(move |predicate| !is_same(predicate)).chain(gone)
    }

    /// Removes all the triples of one predicate.
    pub fn remove_relation(&mut self, predicate: &Term) {
        self.relations.remove(predicate);
    }

    /// Adds all the triples of another graph.
    pub fn absorb(&mut self, other: &Self) {
        if self.is_empty() {
            return self.clone_from(other);
        }
        other.scan([None; 3], |triple, expiration| {
            self.raise(triple, expiration);
        });
    }
}

impl Extend<Triple> for Graph {
    fn extend<I: IntoIterator<Item = Triple>>(&mut self, triples: I) {
        for triple in triples {
            self.insert(&triple);
        }
    }
}

impl FromIterator<Triple> for Graph {
    fn from_iter<I: IntoIterator<Item = Triple>>(triples: I) -> Self {
        let mut graph = Self::default();
        graph.extend(triples);
        graph
    }
}
