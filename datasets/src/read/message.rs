//! Reads the events of one request, which is small enough to hold whole.

use std::io::Read;
use std::sync::Arc;

use oxrdfio::RdfFormat;
use tripletide_model::{Event, Interest, Term, Timestamp};

use super::assembly::{Arrival, Assembly};
use super::chunks;
use super::events::default_threads;
use super::format::Format;
use super::fragment::{Fragmenter, Fragments};
use super::input::Input;
use super::statements::Statements;
use crate::error::{DataError, Fault};

/// The time of an event that does not state one.
pub const UNSTAMPED: Timestamp = Timestamp::from_micros(i64::MIN);

/// What a request held.
#[derive(Debug, Default)]
pub struct Message {
    /// The events in the order in which they begin. One may have the time [`UNSTAMPED`], and one
    /// that is no named graph may have an unbound name.
    pub events: Vec<Event>,
    /// The line on which each event starts.
    pub lines: Vec<u64>,
    /// How many default-graph statements belong to no event.
    pub ignored: u64,
}

impl Message {
    /// Reads all of an input, or none of it. Turtle and N-Triples are one event, and so is
    /// any other text that has no graphs and no more than one subject with a time.
    pub fn read(input: Input, time_property: Option<&str>, scope: usize) -> Result<Self, DataError> {
        let name = input.name().to_owned();
        let is_one_graph =
            matches!(input.format(), Some(Format::Rdf(RdfFormat::Turtle | RdfFormat::NTriples)));
        let fragmenter = Fragmenter::new(Arc::new(Interest::everything()), time_property.map(Arc::from));
        let (mut assembly, mut events) = (Assembly::new(Arrival::Message, true), Vec::new());
        let assemble = || {
            let mut fragments =
                parse(input, scope, fragmenter)?.into_iter().flat_map(|batch| batch.fragments);
            fragments.try_for_each(|fragment| assembly.add(fragment, &mut events))?;
            if !assembly.has_graphs && (is_one_graph || assembly.candidates_seen <= 1) {
                assembly.release_as_one(&mut events)
            } else {
                assembly.finish(usize::MAX, &mut events).map(drop)
            }
        };
        assemble().map_err(|fault: Fault| fault.within(&name))?;
        let (events, lines) = events.into_iter().unzip();
        Ok(Self { events, lines, ignored: assembly.ignored })
    }
}

fn parse(mut input: Input, scope: usize, fragmenter: Fragmenter) -> Result<Vec<Fragments>, Fault> {
    let (size, base_iri, limit) = (input.size(), input.base_iri(), input.limit);
    let (records, rejects, name) = (input.records.clone(), input.rejects.clone(), input.name().to_owned());
    let spellings = std::mem::take(&mut input.spellings);
    let (format, mut bytes) = input.open()?;
    if format.has_statement_lines() {
        let mut text = Vec::with_capacity(size.unwrap_or(0) as usize + 1);
        bytes.read_to_end(&mut text)?;
        return chunks::parse_whole(&text, scope, &fragmenter);
    }
    let mut opened =
        Input::pipe(name, bytes).with_format(format).with_base_iri(base_iri).with_records(records);
    (opened.size, opened.limit, opened.rejects, opened.is_utf8) = (size, limit, rejects, true);
    opened.spellings = spellings;
    let mut statements = Statements::start(opened, scope, default_threads(), fragmenter);
    std::iter::from_fn(|| statements.next().transpose()).collect()
}

/// Whether an event says for itself what it is called and when it happened.
pub fn is_identified(Event { name, time, .. }: &Event) -> bool {
    Term::is_iri(name) && *time != UNSTAMPED
}
