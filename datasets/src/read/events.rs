//! Reads a recorded stream as events.

use std::io;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use tripletide_model::{Event, Interest, Timestamp};

use super::assembly::{Arrival, Assembly, Turn};
use super::fragment::{Fragment, Fragmenter, Fragments};
use super::input::Input;
use super::sort::{Sorted, Sorter};
use super::statements::Statements;
use crate::error::{DataError, Fault};

/// How many events go in a batch when the input does not set the pace.
const BATCH: usize = 1024;

/// How to read a stream.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct ReadOptions {
    /// The IRI of the property that gives an event its time, in place of `prov:generatedAtTime`.
    pub time_property: Option<String>,
    /// Whether to sort the whole input on disk first, so that its order does not matter.
    pub sort: bool,
    /// How many threads parse N-Quads and N-Triples.
    pub threads: usize,
    /// The triples to keep. The rest are checked and dropped.
    pub interest: Arc<Interest>,
    /// Inputs with different scopes share no blank nodes.
    pub scope: usize,
}

impl Default for ReadOptions {
    fn default() -> Self {
        let interest = Arc::new(Interest::everything());
        Self { time_property: None, sort: false, threads: default_threads(), interest, scope: 0 }
    }
}

/// Beyond this many parsers, evaluation cannot keep up.
pub(super) fn default_threads() -> usize {
    // Asking reads several files, which takes longer than parsing a small message.
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).min(8));
    *THREADS
}

/// Some of a stream's events.
#[derive(Debug, Default)]
pub struct Batch {
    /// The events, each with the line on which it starts.
    pub events: Vec<(Event, u64)>,
    /// On a pipe, the time of the next event, if that is known although the event has not ended.
    pub upcoming: Option<Timestamp>,
}

/// The events of an input, parsed ahead on other threads.
pub struct EventReader {
    name: String,
    arrival: Arrival,
    statements: Statements<Fragments>,
    sorted: Option<Sorted<Turn, Fragment>>,
    assembly: Assembly,
    ended: bool,
}

impl EventReader {
    /// Starts parsing.
    pub fn new(input: Input, options: &ReadOptions) -> Self {
        let arrival = match input.size() {
            _ if options.sort => Arrival::Sorted,
            Some(_) => Arrival::File,
            None => Arrival::Pipe,
        };
        let (fragmenter, input) =
            (Fragmenter::for_options(options), input.with_properties(options.interest.predicates()));
        Self {
            name: input.name().to_owned(),
            arrival,
            statements: Statements::start(input, options.scope, options.threads, fragmenter),
            sorted: None,
            assembly: Assembly::new(arrival, false),
            ended: false,
        }
    }

    /// Accepts events that state no time, and gives them the time [`UNSTAMPED`](crate::UNSTAMPED). An
    /// input without graphs or times is then one event, whose name is unbound.
    #[must_use]
    pub fn with_unstamped_events(self) -> Self {
        Self { assembly: Assembly::new(self.arrival, true), ..self }
    }

    /// The input's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether events come in order of time. Those of a pipe come as they were sent.
    pub fn is_ordered(&self) -> bool {
        self.arrival != Arrival::Pipe
    }

    /// Whether the next batch may be long in coming.
    pub fn may_wait(&self) -> bool {
        self.arrival == Arrival::Pipe && !self.statements.is_ready()
    }

    /// How many default-graph statements have belonged to no event.
    pub fn ignored(&self) -> u64 {
        self.assembly.ignored
    }

    /// Waits for more events, of which there may be none; `None` at the end of the input.
    pub fn next_batch(&mut self) -> Result<Option<Batch>, DataError> {
        if self.ended {
            return Ok(None);
        }
        let mut events = Vec::new();
        self.assemble(&mut events).map_err(|fault| fault.within(&self.name))?;
        Ok(Some(Batch { events, upcoming: self.assembly.upcoming() }))
    }

    /// Reads all the remaining events.
    pub fn read_to_end(mut self) -> Result<Vec<Event>, DataError> {
        let mut events = Vec::new();
        while let Some(batch) = self.next_batch()? {
            events.extend(batch.events.into_iter().map(|(event, _)| event));
        }
        Ok(events)
    }

    fn assemble(&mut self, events: &mut Vec<(Event, u64)>) -> Result<(), Fault> {
        if self.arrival == Arrival::Sorted && self.sorted.is_none() {
            self.sorted = Some(self.sort()?);
        }
        let fragments = match &mut self.sorted {
            Some(sorted) => {
                let next = std::iter::from_fn(|| sorted.next().transpose()).take(BATCH);
                Some(next.collect::<io::Result<Vec<_>>>()?).filter(|fragments| !fragments.is_empty())
            }
            None => self.parse()?,
        };
        match fragments {
            Some(fragments) => {
                self.assembly.warm(&fragments);
                events.reserve(fragments.len());
                fragments.into_iter().try_for_each(|fragment| self.assembly.add(fragment, events))?;
            }
            None => self.ended = !self.assembly.finish(BATCH, events)?,
        }
        Ok(())
    }

    fn parse(&mut self) -> Result<Option<Vec<Fragment>>, Fault> {
        Ok(self.statements.next()?.map(|mut batch| {
            self.assembly.time_properties.append(&mut batch.time_properties);
            batch.fragments
        }))
    }

    /// Sorts by name to make each fragment whole, and then by time.
    fn sort(&mut self) -> Result<Sorted<Turn, Fragment>, Fault> {
        let mut by_name = Sorter::new()?;
        while let Some(fragments) = self.parse()? {
            for fragment in fragments {
                self.assembly.has_graphs |= fragment.is_graph;
                by_name.push(fragment.name.clone(), fragment)?;
            }
        }
        let mut by_name = by_name.finish()?;
        let mut by_time = Sorter::new()?;
        let mut next = by_name.next()?;
        while let Some(mut whole) = next.take() {
            next = by_name.next()?;
            while let Some(later) = next.take_if(|later| later.name == whole.name) {
                whole.absorb(later);
                next = by_name.next()?;
            }
            // What has no time goes first: to be refused, or to be there when an event reaches it.
            by_time.push(
                Turn(whole.time.unwrap_or(Timestamp::from_micros(i64::MIN)), whole.name.clone()),
                whole,
            )?;
        }
        Ok(by_time.finish()?)
    }
}
