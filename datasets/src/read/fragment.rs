//! Fragments: what a run of statements says about one name, which may turn out to be an event's.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use oxrdf::{QuadRef, TermRef};
use serde::{Deserialize, Serialize};
use tripletide_model::vocabulary::{GENERATED_AT_TIME, XSD};
use tripletide_model::{Interest, Term, TimeError, Timestamp, Triple};

use super::encoder::Encoder;
use super::events::ReadOptions;
use super::pieces::{Framing, Whole};
use super::statements::{Collector, graph_name, terms};
use crate::error::Fault;

/// The statements in a named graph, and the default-graph statements about its name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Fragment {
    pub name: Term,
    /// The line of the first statement.
    pub line: u64,
    pub time: Option<Timestamp>,
    /// Whether any statement had the name as its graph.
    pub is_graph: bool,
    /// Whether an event has taken these statements in, as those of a blank node that it reaches.
    pub is_reached: bool,
    /// Whether it is the last of a message, so that no event is in the middle of being read.
    pub ends_message: bool,
    /// Whether it is made from fields.
    pub is_record: bool,
    /// How many default-graph statements give a time, and how many say something else.
    pub stamps: u32,
    pub descriptions: u32,
    /// The triples that are wanted, but for the default graph's timestamps.
    pub triples: Vec<Triple>,
    pub rare: Option<Box<Rare>>,
}

/// What most fragments do without.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Rare {
    /// The default graph's timestamps, if wanted: they are content only in a file without graphs.
    pub stamps: Vec<Triple>,
    /// An error, if this turns out to be an event.
    pub fault: Option<Fault>,
}

impl Fragment {
    /// Adds later statements about the same name.
    pub(super) fn absorb(&mut self, mut later: Self) {
        if let Some(time) = later.time {
            self.stamp(time, later.line);
        }
        self.is_graph |= later.is_graph;
        self.stamps = self.stamps.saturating_add(later.stamps);
        self.descriptions = self.descriptions.saturating_add(later.descriptions);
        self.triples.append(&mut later.triples);
        if let Some(mut rare) = later.rare {
            self.rare.get_or_insert_default().stamps.append(&mut rare.stamps);
            rare.fault.into_iter().for_each(|fault| self.fail(fault));
        }
    }

    /// Whether this is a graph or has a time, and so looks like an event.
    pub(super) fn is_candidate(&self) -> bool {
        self.is_graph || self.time.is_some() || self.fault().is_some()
    }

    pub(super) fn fault(&self) -> Option<&Fault> {
        self.rare.as_ref()?.fault.as_ref()
    }

    fn stamp(&mut self, time: Timestamp, line: u64) {
        let first = *self.time.get_or_insert(time);
        if first != time {
            self.fail(Fault::at(line, format!("event {} has two timestamps, {first} and {time}", self.name)));
        }
    }

    fn fail(&mut self, fault: Fault) {
        self.rare.get_or_insert_default().fault.get_or_insert(fault);
    }
}

/// The fragments of one stretch of input.
#[derive(Default)]
pub(super) struct Fragments {
    pub fragments: Vec<Fragment>,
    /// Other properties that hold times, to suggest if timestamps are missing.
    pub time_properties: BTreeSet<String>,
}

/// Groups statements into fragments, on a parser thread.
pub(super) struct Fragmenter {
    interest: Arc<Interest>,
    time_property: Option<Arc<str>>,
    /// That property, or else the usual one.
    stamp: Term,
    batch: Fragments,
    has_seen_time: bool,
    /// The last fragment's triples, which move to a vector of their own size when it is complete.
    triples: Vec<Triple>,
    /// Its timestamps in the default graph, which it keeps only if it is no graph.
    stamps: Vec<Triple>,
}

impl Fragmenter {
    pub(super) fn new(interest: Arc<Interest>, time_property: Option<Arc<str>>) -> Self {
        Self {
            interest,
            stamp: Term::iri(time_property.as_deref().unwrap_or(GENERATED_AT_TIME)),
            time_property,
            batch: Fragments::default(),
            has_seen_time: false,
            triples: Vec::new(),
            stamps: Vec::new(),
        }
    }

    pub(super) fn for_options(options: &ReadOptions) -> Self {
        Self::new(Arc::clone(&options.interest), options.time_property.as_deref().map(Arc::from))
    }

    fn complete_last(&mut self) {
        let Some(last) = self.batch.fragments.last_mut() else { return };
        last.triples.reserve_exact(self.triples.len());
        last.triples.append(&mut self.triples);
        if !last.is_graph && !self.stamps.is_empty() {
            last.rare.get_or_insert_default().stamps.append(&mut self.stamps);
        }
        self.stamps.clear();
    }

    #[inline]
    fn turn_to(&mut self, name: &Term, line: u64) {
        if self.batch.fragments.last().is_none_or(|last| last.name != *name || last.ends_message) {
            self.complete_last();
            self.batch.fragments.push(Fragment { name: name.clone(), line, ..Fragment::default() });
        }
    }

    /// Counts a statement in the last fragment. It has a `time` if it is a timestamp.
    #[inline]
    fn note(&mut self, is_in_graph: bool, time: Option<Result<Timestamp, TimeError>>, line: u64) {
        let Some(fragment) = self.batch.fragments.last_mut() else { return };
        let is_stamp = time.is_some();
        match time {
            Some(Ok(time)) => fragment.stamp(time, line),
            Some(Err(error)) => fragment.fail(Fault::at(line, format!("event {}: {error}", fragment.name))),
            None => {}
        }
        match (is_in_graph, is_stamp) {
            (true, _) => fragment.is_graph = true,
            (false, false) => fragment.descriptions += 1,
            (false, true) => fragment.stamps += 1,
        }
    }

    /// Adds a triple to the last fragment. It `is_stamp` if it is a timestamp in the default graph.
    #[inline(always)]
    fn keep(&mut self, triple: Triple, is_stamp: bool) {
        if is_stamp { self.stamps.push(triple) } else { self.triples.push(triple) }
    }

    /// Statements without graphs are one event, which a subject with a time may name.
    fn add_as_one(&mut self, whole: &mut Whole) {
        let is_record = whole.framing == Framing::Record;
        let mut stamps = whole.triples.iter().filter(|[_, predicate, _]| *predicate == self.stamp);
        let named = if is_record { None } else { stamps.next().map(|[subject, ..]| subject.clone()) };
        let is_empty_graph = named.is_some() && whole.triples.len() == 1;
        self.turn_to(named.as_ref().unwrap_or(&whole.name), whole.line);
        whole.graphs.clear();
        for triple in whole.triples.drain(..) {
            let is_stamp = whole.time.is_none() && triple[1] == self.stamp;
            let time = is_stamp.then(|| Timestamp::of(&triple[2]));
            self.note(true, time, whole.line);
            if !is_empty_graph && self.interest.wants_triple(&triple) {
                self.keep(triple, false);
            }
        }
        if let Some(fragment) = self.batch.fragments.last_mut() {
            (fragment.time, fragment.is_record) = (whole.time.or(fragment.time), is_record);
        }
    }

    fn add_by_name(&mut self, whole: &mut Whole) {
        let graphs = whole.graphs.iter().flat_map(|(graph, length)| std::iter::repeat_n(graph, *length));
        for (graph, triple) in graphs.zip(whole.triples.drain(..)) {
            let [subject, predicate, object] = &triple;
            let name = if graph.is_bound() { graph } else { subject };
            self.turn_to(name, whole.line);
            let is_stamp = *predicate == self.stamp && (self.time_property.is_some() || name == subject);
            let time = is_stamp.then(|| Timestamp::of(object));
            let is_wanted = self.interest.wants_triple(&triple) || object.is_blank() && !graph.is_bound();
            // The timestamp of a message's graph is no content.
            let is_content = graph.is_bound() || !is_stamp || whole.framing == Framing::None;
            self.note(graph.is_bound(), time, whole.line);
            if is_wanted && is_content {
                self.keep(triple, is_stamp && !graph.is_bound());
            }
        }
        whole.graphs.clear();
    }

    fn note_time_property(&mut self, quad: QuadRef<'_>) {
        let TermRef::Literal(literal) = quad.object else { return };
        let holds_time = match literal.datatype().as_str().strip_prefix(XSD) {
            Some("string") => literal.value().contains('-') && literal.value().parse::<Timestamp>().is_ok(),
            other => matches!(other, Some("dateTime" | "dateTimeStamp" | "date")),
        };
        if holds_time && self.batch.time_properties.len() < 10 {
            self.batch.time_properties.insert(quad.predicate.to_string());
        }
    }
}

impl Clone for Fragmenter {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.interest), self.time_property.clone())
    }
}

impl Collector for Fragmenter {
    type Batch = Fragments;
    const STREAMING: bool = true;

    fn add(&mut self, quad: QuadRef<'_>, line: u64, encoder: &mut Encoder) {
        let graph = graph_name(quad);
        let name = graph.unwrap_or(quad.subject.into());
        let last = self.batch.fragments.last().map(|last| &last.name);
        if !matches!(name, TermRef::NamedNode(iri) if last.and_then(Term::as_iri) == Some(iri.as_str())) {
            self.turn_to(&encoder.encode(name), line);
        }

        let is_stamp = match &self.time_property {
            Some(property) => quad.predicate == **property,
            None => quad.predicate == GENERATED_AT_TIME && name == quad.subject.into(),
        };
        self.has_seen_time |= is_stamp;
        if !self.has_seen_time {
            self.note_time_property(quad);
        }
        let wanted = match quad.object {
            // In a file without graphs, links to blank nodes say what belongs to an event.
            TermRef::BlankNode(_) if graph.is_none() => true,
            TermRef::NamedNode(object) => self.interest.wants(quad.predicate.as_str(), Some(object.as_str())),
            _ => self.interest.wants(quad.predicate.as_str(), None),
        };
        let [subject, predicate, object] = terms(quad);
        if wanted {
            let triple = [encoder.encode(subject), encoder.encode(predicate), encoder.encode(object)];
            self.keep(triple, is_stamp && graph.is_none());
        } else {
            [subject, predicate, object].into_iter().for_each(|term| encoder.check(term));
        }
        self.note(graph.is_some(), is_stamp.then(|| time_of(quad.object)), line);
    }

    fn add_whole(&mut self, whole: &mut Whole) -> Result<(), Fault> {
        if whole.triples.is_empty() || whole.framing == Framing::None {
            self.add_by_name(whole);
            return Ok(());
        }
        self.all_or_none(|this| {
            let first = this.batch.fragments.len();
            match whole.has_graphs() {
                true => this.add_by_name(whole),
                false => this.add_as_one(whole),
            }
            let added = &mut this.batch.fragments[first..];
            added.last_mut().into_iter().for_each(|last| last.ends_message = true);
            added.iter().find_map(Fragment::fault).cloned().map_or(Ok(()), Err)
        })
    }

    fn all_or_none(&mut self, add: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        self.complete_last();
        let before = self.batch.fragments.len();
        add(self).inspect_err(|_| {
            self.triples.clear();
            self.stamps.clear();
            self.batch.fragments.truncate(before);
        })
    }

    fn suggest_time(&mut self, field: &str) {
        self.batch.time_properties.insert(format!("{field:?}"));
    }

    fn take(&mut self) -> Fragments {
        self.complete_last();
        let fragments = Vec::with_capacity(self.batch.fragments.len() * 9 / 8);
        mem::replace(&mut self.batch, Fragments { fragments, ..Fragments::default() })
    }

    fn receive(frame: &[u8], chunk: &[u8]) -> std::io::Result<(Fragments, Option<Fault>)> {
        super::division::receive(frame, chunk)
    }
}

fn time_of(object: TermRef<'_>) -> Result<Timestamp, TimeError> {
    match object {
        TermRef::Literal(literal) if literal.datatype() == oxrdf::vocab::xsd::DATE_TIME => {
            literal.value().parse()
        }
        _ => Timestamp::of(&object.into()),
    }
}
