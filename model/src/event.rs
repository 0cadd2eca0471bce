//! Events: named graphs with a time.

use serde::{Deserialize, Serialize};

use crate::{Term, Timestamp};

/// Subject, predicate and object.
pub type Triple = [Term; 3];

/// Converts a triple from `oxrdf`.
pub fn triple<'a>(triple: impl Into<oxrdf::TripleRef<'a>>) -> Triple {
    let triple = triple.into();
    [triple.subject.into(), triple.predicate.into(), triple.object].map(Term::from)
}

/// Whether RDF allows these terms in these positions.
#[inline]
pub fn is_legal([subject, predicate, object]: [&Term; 3]) -> bool {
    (subject.is_iri() || subject.is_blank()) && predicate.is_iri() && object.is_bound()
}

/// A named graph with a timestamp.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The graph's name: an IRI or a blank node.
    pub name: Term,
    /// When it happened.
    pub time: Timestamp,
    /// What happened.
    pub triples: Vec<Triple>,
}

impl Event {
    /// Brings its terms into the cache; see [`Term::warm`].
    #[doc(hidden)]
    #[inline]
    pub fn warm(&self) {
        self.triples.as_flattened().iter().for_each(Term::warm);
    }

    /// An event made of `oxrdf`'s triples.
    pub fn new<'a>(
        name: impl Into<Term>,
        time: Timestamp,
        triples: impl IntoIterator<Item = impl Into<oxrdf::TripleRef<'a>>>,
    ) -> Self {
        Self { name: name.into(), time, triples: triples.into_iter().map(triple).collect() }
    }
}
