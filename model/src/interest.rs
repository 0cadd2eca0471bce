//! Which triples are worth keeping, so that a reader can drop the rest before it encodes them.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::{Term, Triple};

/// A superset of the triples that some query or rule can match. The default is none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Interest {
    everything: bool,
    /// For each predicate, the IRIs wanted as its object; `None` if any object is.
    predicates: HashMap<Box<str>, Option<HashSet<Box<str>>>>,
}

impl Interest {
    /// An interest in every triple.
    pub fn everything() -> Self {
        Self { everything: true, ..Self::default() }
    }

    /// Adds the triples with this predicate and object, where `None` stands for any.
    pub fn add(&mut self, predicate: Option<&Term>, object: Option<&Term>) {
        let Some(predicate) = predicate else { return self.everything = true };
        let Some(predicate) = predicate.as_iri() else { return };
        let objects = self.predicates.entry(predicate.into()).or_insert_with(|| Some(HashSet::default()));
        match (objects.as_mut(), object.and_then(Term::as_iri)) {
            (Some(objects), Some(object)) => drop(objects.insert(object.into())),
            _ => *objects = None,
        }
    }

    /// The IRIs of the predicates that have been added by name.
    pub fn predicates(&self) -> impl Iterator<Item = &str> {
        self.predicates.keys().map(|predicate| &**predicate)
    }

    /// Whether to keep a triple that has been encoded.
    #[inline]
    pub fn wants_triple(&self, [_, predicate, object]: &Triple) -> bool {
        self.everything || self.wants(predicate.as_iri().unwrap_or_default(), object.as_iri())
    }

    /// Whether to keep a triple, given its predicate and, if that is an IRI, its object.
    #[inline]
    pub fn wants(&self, predicate: &str, object: Option<&str>) -> bool {
        self.everything
            || match self.predicates.get(predicate) {
                Some(Some(objects)) => object.is_some_and(|object| objects.contains(object)),
                other => other.is_some(),
            }
    }
}
