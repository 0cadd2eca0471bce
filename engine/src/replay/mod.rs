//! Replays recorded streams through queries.

mod ahead;
mod driver;
mod lineup;
mod running;
mod source;
mod supply;
mod unmatched;
mod why;

use std::io;
use std::time::{Duration, Instant};

use tripletide_datasets::ReadOptions;
use tripletide_model::Report;
use tripletide_queries::Query;

use self::driver::Purpose;
pub use self::lineup::Lineup;
pub use self::running::Running;
pub use self::supply::{Supplier, Supply};
use crate::network::{check_network, derived_streams};
use crate::{Cluster, Error, Knowledge, Notice};

/// How a [`Replay`] runs.
#[derive(Clone, Debug)]
pub struct ReplayOptions {
    /// The number of threads that evaluate queries, in each process.
    pub workers: usize,
    /// Other processes to share the work with, which must each [assist](Cluster::assist). This is process 0.
    pub cluster: Option<Cluster>,
    /// The number of threads that parse each N-Quads input.
    pub parsers: usize,
    /// The IRI of the property that gives an event its time, in place of `prov:generatedAtTime`.
    pub time_property: Option<String>,
    /// Whether to sort each input on disk first.
    pub sort: bool,
    /// Whether to go on reporting until the windows are empty.
    pub drain: bool,
    /// How far a pipe's watermark stays behind its greatest timestamp. Without it, that is no way
    /// at all, and an event too late for a report is an error.
    pub lateness: Option<Duration>,
    /// How many seconds of event time pass in one second. Without it, as many as can.
    pub speed: Option<f64>,
}

impl Default for ReplayOptions {
    fn default() -> Self {
        let parsers = ReadOptions::default().threads;
        Self {
            workers: 1,
            cluster: None,
            parsers,
            time_property: None,
            sort: false,
            drain: false,
            lateness: None,
            speed: None,
        }
    }
}

/// What a replay hands to its caller.
#[derive(Debug)]
pub enum Output {
    /// A report, and when the watermark passed its close.
    Report(Report, Instant),
    /// A warning or a contradiction.
    Notice(Notice),
    /// Nothing more is ready, so this is the time to flush.
    Pause,
}

/// What a replay did.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The number of events read.
    pub events: u64,
    /// How many of them were behind their stream's watermark.
    pub late: u64,
    /// The number of reports.
    pub reports: u64,
}

/// Queries, and the recorded streams that they read, merged by time.
///
/// ```
/// use tripletide::{Input, Knowledge, Query, Replay};
///
/// let stream = r#"<urn:e1> <http://www.w3.org/ns/prov#generatedAtTime> "2026-01-01T00:00:01Z" .
///                 <urn:e1> { <urn:room> <urn:degrees> 31 }"#;
/// let query = Query::parse(
///     "SELECT (MAX(?t) AS ?peak) FROM NAMED WINDOW <w> ON <rooms> [RANGE PT1M STEP PT1M]
///      WHERE { WINDOW <w> { ?room <urn:degrees> ?t } }",
/// )?;
/// let replay = Replay::new(Knowledge::new()).query(query).stream("rooms", Input::text("rooms.trig", stream));
/// assert_eq!(replay.reports()?[0].get(0, "peak"), Some(&31.into()));
/// # Ok::<(), tripletide::Error>(())
/// ```
pub struct Replay {
    knowledge: Knowledge,
    pub(crate) queries: Vec<Query>,
    streams: Vec<(String, Supply)>,
    options: ReplayOptions,
}

impl Replay {
    /// A replay with no queries and no streams yet.
    pub fn new(knowledge: Knowledge) -> Self {
        Self { knowledge, queries: Vec::new(), streams: Vec::new(), options: ReplayOptions::default() }
    }

    /// Adds a query. Of reports with the same time, those of earlier queries come first.
    #[must_use]
    pub fn query(mut self, query: Query) -> Self {
        self.queries.push(query);
        self
    }

    /// Adds events to the stream with this name.
    #[must_use]
    pub fn stream(mut self, name: impl Into<String>, events: impl Into<Supply>) -> Self {
        self.streams.push((name.into(), events.into()));
        self
    }

    /// Sets the options.
    #[must_use]
    pub fn options(self, options: ReplayOptions) -> Self {
        Self { options, ..self }
    }

    /// Runs it, while `sink` takes the output on this thread. A slow sink slows the replay, and an
    /// error from it ends the replay.
    pub fn run(self, sink: impl FnMut(Output) -> io::Result<()>) -> Result<Summary, Error> {
        self.start()?.drain(sink).map(|(summary, _)| summary)
    }

    /// Starts it, for a caller who takes the output when it likes.
    pub fn start(self) -> Result<Running, Error> {
        self.check_streams()?;
        Running::start(self, Purpose::Report)
    }

    /// Runs it, and gives all the reports.
    pub fn reports(self) -> Result<Vec<Report>, Error> {
        let mut reports = Vec::new();
        self.run(|output| {
            reports.extend(if let Output::Report(report, _) = output { Some(report) } else { None });
            Ok(())
        })?;
        Ok(reports)
    }

    /// Describes each query's plan and rules. If there are streams, it runs, and each operator's
    /// rows and state are given too. `sink` gets only notices.
    pub fn explain(self, sink: impl FnMut(Output) -> io::Result<()>) -> Result<String, Error> {
        if !self.streams.is_empty() {
            self.check_streams()?;
        }
        Running::start(self, Purpose::Explain)?.drain(sink).map(|(_, explanation)| explanation)
    }

    fn check_streams(&self) -> Result<(), Error> {
        check_network(&self.queries)?;
        let is_supplied = |stream: &str| self.streams.iter().any(|(name, _)| name == stream);
        let derived = derived_streams(&self.queries);
        for query in &self.queries {
            for stream in query.windows().iter().map(|window| window.stream.as_str()) {
                let (message, advice) = match (is_supplied(stream), derived.contains(stream)) {
                    (false, false) => ("has no data", format!("supply it with --stream '{stream}=FILE'")),
                    (true, true) => {
                        ("is both an input and a query's output", "give the query another name".into())
                    }
                    _ => continue,
                };
                let mut supplied: Vec<_> = self.streams.iter().map(|(name, _)| format!("<{name}>")).collect();
                supplied.dedup();
                let others = if supplied.is_empty() || is_supplied(stream) {
                    String::new()
                } else {
                    format!("; there is data for {}", supplied.join(", "))
                };
                return Err(query
                    .error_at(stream, format!("stream <{stream}> {message}{others}"), advice)
                    .into());
            }
        }
        Ok(())
    }
}
