//! Entries: graphs with a root node.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tripletide_datasets::{Format, Input, Message, RdfFormat, read_quads};
use tripletide_model::vocabulary::expand;
use tripletide_model::{Event, Term, Timestamp, Triple};
use tripletide_queries::plan::root_marker;

use crate::Error;
use crate::engine::check_triples;
use crate::hub::BASE_IRI;

/// The most bytes of Turtle in one entry or context.
const LONGEST_TEXT: u64 = 256 << 20;

/// An entry that is to be written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewEntry {
    /// Its graph.
    pub triples: Vec<Triple>,
    /// Its root. The default is the one subject that is no triple's object.
    pub root: Option<Term>,
    /// A name that no other entry of its container has.
    pub key: Option<String>,
    /// Names that others may have too.
    pub labels: Vec<String>,
    /// How long after it is written it is removed.
    pub lease: Option<Duration>,
    /// If present, the only users who see it, besides its writer and administrators.
    pub readers: Option<Vec<String>>,
    /// If present, the only ones of those who may take or delete it.
    pub takers: Option<Vec<String>>,
}

/// An entry of a container.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Tells it from every other entry, even an equal one. Later entries have greater ones.
    pub id: u64,
    /// Its root.
    pub root: Term,
    /// Its graph, as it was written.
    pub triples: Vec<Triple>,
    /// What follows from that and the container's ontology, in order.
    pub inferred: Vec<Triple>,
    /// The inferred `x owl:sameAs x` and `x a owl:Thing`, which selectors see and nobody wants to be told.
    pub(crate) truisms: Vec<Triple>,
    /// Its key.
    pub key: Option<String>,
    /// Its labels.
    pub labels: Vec<String>,
    /// When it was written.
    pub written: Timestamp,
    /// When its lease ends.
    pub expires: Option<Timestamp>,
    /// Who wrote it.
    pub writer: Option<String>,
    /// See [`NewEntry::readers`].
    pub readers: Option<Vec<String>>,
    /// See [`NewEntry::takers`].
    pub takers: Option<Vec<String>>,
}

/// Reads Turtle, which messages call `name`.
pub(super) fn parse_turtle(name: &str, text: &str) -> Result<Vec<Triple>, Error> {
    let input = Input::text(name, text)
        .with_format(RdfFormat::Turtle)
        .with_base_iri(BASE_IRI)
        .with_limit(LONGEST_TEXT);
    read_triples(input)
}

fn read_triples(input: Input) -> Result<Vec<Triple>, Error> {
    let mut triples = Vec::new();
    read_quads(input, 0, |_, triple| triples.push(triple.clone()))?;
    Ok(triples)
}

impl NewEntry {
    /// An entry with nothing but a graph.
    pub fn new(triples: impl IntoIterator<Item = Triple>) -> Self {
        Self { triples: triples.into_iter().collect(), ..Self::default() }
    }

    /// An entry with the graph in some Turtle.
    pub fn parse(turtle: &str) -> Result<Self, Error> {
        parse_turtle("value", turtle).map(Self::new)
    }

    /// An entry for each record of CSV or JSON, or one for all of some RDF.
    pub fn read(input: Input) -> Result<Vec<Self>, Error> {
        let input = input.with_base_iri(BASE_IRI);
        if !matches!(input.format(), Some(Format::Csv | Format::Json | Format::JsonLines)) {
            return Ok(vec![Self::new(read_triples(input)?)]);
        }
        Ok(Message::read(input, None, 0)?.events.into_iter().map(|event| Self::new(event.triples)).collect())
    }

    /// Names the root of a [parsed](Self::parse) entry: by its IRI, or as `_:label`.
    pub fn with_root(self, name: &str) -> Result<Self, Error> {
        let node = if name.starts_with(['_', '<']) { name.into() } else { format!("<{name}>") };
        match &parse_turtle("root", &format!("{node} a <> ."))?[..] {
            [[root, ..]] => Ok(Self { root: Some(root.clone()), ..self }),
            _ => Err(Error::Invalid("a root is an IRI or a blank node's label".into())),
        }
    }

    /// Gives it a key.
    #[must_use]
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Adds a label.
    #[must_use]
    pub fn with_label(mut self, label: impl Into<String>) -> Self {
        self.labels.push(label.into());
        self
    }

    fn find_root(&self) -> Result<Term, Error> {
        let subjects = self.triples.iter().map(|[subject, ..]| subject);
        if let Some(root) = &self.root {
            let is_there = subjects.clone().any(|subject| subject == root);
            return is_there
                .then(|| root.clone())
                .ok_or_else(|| Error::Invalid(format!("the root {root} is the subject of no triple")));
        }
        let mut seen: HashSet<_> = self.triples.iter().map(|[_, _, object]| object).collect();
        let fault = match subjects.filter(|subject| seen.insert(subject)).take(2).collect::<Vec<_>>()[..] {
            [root] => return Ok(root.clone()),
            [] if self.triples.is_empty() => {
                return Err(Error::Invalid("an entry needs at least one triple".into()));
            }
            [] => "every subject is also an object".into(),
            ref both => format!("neither {} nor {} is an object", both[0], both[1]),
        };
        Err(Error::Invalid(format!("the entry's root is not clear, since {fault}; name it with `root`")))
    }

    /// Checks it, and gives it blank nodes that nothing else has. It has no id and no times yet.
    pub(super) fn into_entry(
        self,
        scope: usize,
        writer: Option<String>,
    ) -> Result<(Entry, Option<Duration>), Error> {
        check_triples(&self.triples)?;
        let (mut root, Self { mut triples, key, mut labels, lease, readers, takers, .. }) =
            (self.find_root()?, self);
        let mut renamed = HashMap::default();
        for term in triples.as_flattened_mut().iter_mut().chain([&mut root]).filter(|term| term.is_blank()) {
            let next = renamed.len();
            *term = renamed
                .entry(term.clone())
                .or_insert_with(|| Term::blank(&format!("e{scope:x}_{next}")))
                .clone();
        }
        labels.sort();
        labels.dedup();
        Ok((
            Entry {
                id: 0,
                root,
                triples,
                inferred: Vec::new(),
                truisms: Vec::new(),
                key,
                labels,
                written: Timestamp::MIN,
                expires: None,
                writer,
                readers,
                takers,
            },
            lease,
        ))
    }
}

impl Entry {
    pub(super) fn facts(&self) -> impl Iterator<Item = &Triple> {
        self.triples.iter().chain(&self.inferred).chain(&self.truisms)
    }

    /// The root's values for a property, asserted and then inferred.
    pub fn values<'a>(&'a self, property: &Term) -> impl Iterator<Item = &'a Term> + use<'a> {
        let (all, property) = (self.facts(), property.clone());
        all.filter(move |[subject, predicate, _]| *subject == self.root && *predicate == property)
            .map(|[_, _, object]| object)
    }

    /// The root's classes, asserted and then inferred.
    pub fn types(&self) -> impl Iterator<Item = &Term> {
        static TYPE: std::sync::LazyLock<Term> = std::sync::LazyLock::new(|| expand("rdf:type"));
        self.values(&TYPE)
    }

    /// Whether a user who is no administrator may see it, and if `takes` may also take it.
    pub(super) fn admits(&self, user: Option<&str>, takes: bool) -> bool {
        let lists = |users: &Option<Vec<String>>| {
            users.as_ref().is_none_or(|users| users.iter().any(|other| Some(&**other) == user))
        };
        self.writer.as_deref() == user || lists(&self.readers) && (!takes || lists(&self.takers))
    }

    /// What a selector's dataflow is given for it.
    pub(super) fn to_event(&self) -> Event {
        let root = [self.root.clone(), root_marker(), true.into()];
        let triples = self.facts().cloned().chain([root]).collect();
        Event { name: Term::from(self.id as i64), time: self.written, triples }
    }
}
