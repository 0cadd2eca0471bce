//! Selectors, which pick entries.

use std::fmt;
use std::sync::Arc;

use tripletide_model::{Event, Term, Timestamp, Triple};
use tripletide_queries::{Query, Shape};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::entry::parse_turtle;
use crate::Error;
use crate::engine::check_triples;
use crate::hub::Shared;
use crate::hub::store::identities;
use crate::service::lock;

/// The most selectors in one operation, those of its sub-queries included.
const MOST_SELECTORS: usize = 64;
/// How many selectors' texts are remembered with their plans, and how long one may be for that.
const REMEMBERED: (usize, usize) = (256, 64 << 10);

/// How many entries a selector wants. It waits until it can have that many, or at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// This many.
    Exactly(usize),
    /// As many as there are, up to this.
    AtMost(usize),
    /// As many as there are.
    All,
}

/// One step of a chain. It takes the entries of the step before, in their order, and gives some of them.
#[derive(Clone, Debug)]
pub struct Selector {
    pub(super) kind: Kind,
    pub(super) count: Option<Count>,
    pub(super) context: Vec<Triple>,
    pub(super) sub_query: Option<(String, Vec<Selector>)>,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Any,
    Fifo,
    Lifo,
    Key(String),
    Label(String),
    Type(Term),
    Text(String),
    Compiled(Arc<Compiled>),
    /// The key of an entry, and its container if that is another.
    Stored(String, Option<String>),
}

/// A semantic selector, parsed.
#[derive(Debug)]
pub(crate) struct Compiled {
    /// Stands for its text.
    pub digest: u128,
    pub query: Query,
    pub shape: Shape,
    pub is_ordered: bool,
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Any => f.write_str("any"),
            Kind::Fifo => f.write_str("fifo"),
            Kind::Lifo => f.write_str("lifo"),
            Kind::Key(key) => write!(f, "key {key:?}"),
            Kind::Label(label) => write!(f, "label {label:?}"),
            Kind::Type(class) => write!(f, "type {class}"),
            Kind::Text(_) | Kind::Compiled(_) => f.write_str("semantic"),
            Kind::Stored(key, _) => write!(f, "stored {key:?}"),
        }
    }
}

impl Selector {
    fn of(kind: Kind) -> Self {
        Self { kind, count: None, context: Vec::new(), sub_query: None }
    }

    /// Any entries.
    pub fn any() -> Self {
        Self::of(Kind::Any)
    }

    /// The oldest first.
    pub fn fifo() -> Self {
        Self::of(Kind::Fifo)
    }

    /// The newest first.
    pub fn lifo() -> Self {
        Self::of(Kind::Lifo)
    }

    /// The entry with this key.
    pub fn key(key: impl Into<String>) -> Self {
        Self::of(Kind::Key(key.into()))
    }

    /// Entries with this label.
    pub fn label(label: impl Into<String>) -> Self {
        Self::of(Kind::Label(label.into()))
    }

    /// Entries whose root is of the class with this IRI, by assertion or inference.
    pub fn of_type(class: &str) -> Self {
        Self::of(Kind::Type(Term::iri(class)))
    }

    /// Entries for which a `SELECT` of `?entry`, the root, has a solution; in its order, if it has one.
    pub fn semantic(text: impl Into<String>) -> Self {
        Self::of(Kind::Text(text.into()))
    }

    /// The semantic selector that is the `tt:select` of the entry with this key, in the same container or another.
    pub fn stored(key: impl Into<String>, container: Option<String>) -> Self {
        Self::of(Kind::Stored(key.into(), container))
    }

    /// Sets the count. The default is exactly 1 for the last of a chain, and all for the others.
    #[must_use]
    pub fn count(self, count: Count) -> Self {
        Self { count: Some(count), ..self }
    }

    /// Adds to what a semantic selector sees in `GRAPH ?context`.
    #[must_use]
    pub fn with_context(mut self, triples: impl IntoIterator<Item = Triple>) -> Self {
        self.context.extend(triples);
        self
    }

    /// The same, from Turtle.
    pub fn with_context_text(self, turtle: &str) -> Result<Self, Error> {
        Ok(self.with_context(parse_turtle("context", turtle)?))
    }

    /// Adds the entries that a read of another container would give to the context. While that gives
    /// none, this selector picks nothing.
    #[must_use]
    pub fn with_context_from(
        self,
        container: impl Into<String>,
        selectors: impl IntoIterator<Item = Self>,
    ) -> Self {
        Self { sub_query: Some((container.into(), selectors.into_iter().collect())), ..self }
    }
}

/// Checks a chain, parses its texts, and gives each selector a count, of which the last's default is given.
pub(super) fn prepare(
    shared: &Shared,
    chain: &mut Vec<Selector>,
    last: Count,
    seen: &mut usize,
) -> Result<(), Error> {
    if chain.is_empty() {
        chain.push(Selector::any());
    }
    let length = chain.len();
    for (position, Selector { kind, count, context, sub_query }) in chain.iter_mut().enumerate() {
        *seen += 1;
        let count = *count.get_or_insert(if position + 1 == length { last } else { Count::All });
        let has_context = !context.is_empty() || sub_query.is_some();
        let fault = match kind {
            _ if *seen > MOST_SELECTORS => {
                Some(format!("an operation may have up to {MOST_SELECTORS} selectors"))
            }
            _ if matches!(count, Count::Exactly(0) | Count::AtMost(0)) => {
                Some("a count is at least 1".into())
            }
            Kind::Text(text) => {
                *kind = Kind::Compiled(shared.compile(text)?);
                None
            }
            Kind::Compiled(_) | Kind::Stored(..) => None,
            _ if has_context => Some("only a semantic selector has a context".into()),
            Kind::Type(class) => oxrdf::NamedNodeRef::new(&class.lexical())
                .err()
                .map(|error| format!("a type is a full IRI: {error}")),
            _ => None,
        };
        fault.map_or(Ok(()), |fault| Err(Error::Invalid(fault)))?;
        check_triples(&*context)?;
        sub_query.iter_mut().try_for_each(|(_, chain)| prepare(shared, chain, Count::Exactly(1), seen))?;
    }
    Ok(())
}

impl Shared {
    pub(super) fn compile(&self, text: &str) -> Result<Arc<Compiled>, Error> {
        let digest = xxh3_128_with_seed(text.as_bytes(), self.seed);
        if let Some(known) = lock(&self.selectors).get(&digest) {
            return Ok(Arc::clone(known));
        }
        let query =
            self.options.parser.clone().with_origin("selector", crate::hub::BASE_IRI).parse_selector(text)?;
        let compiled =
            Arc::new(Compiled { digest, shape: query.shape(), is_ordered: query.is_ordered(), query });
        let mut known = lock(&self.selectors);
        if known.len() >= REMEMBERED.0 {
            known.clear();
        }
        known.extend((text.len() <= REMEMBERED.1).then(|| (digest, Arc::clone(&compiled))));
        Ok(compiled)
    }

    /// Stands for a context, whatever the order of its triples and the labels of its blank nodes.
    pub(super) fn context_digest(&self, triples: Vec<Triple>) -> (u128, Vec<Triple>) {
        let event = Event { name: Term::from(true), time: Timestamp::MIN, triples };
        (identities::digest(&event, self.seed, &mut Vec::new()), event.triples)
    }
}
