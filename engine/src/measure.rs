//! Times a replay from its files to `jsonl`.

use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tripletide_datasets::workloads::Files;
use tripletide_datasets::{Input, OutputFormat, ReportWriter};
use tripletide_queries::Query;

use crate::{Error, Knowledge, Notice, Output, Replay, ReplayOptions};

/// The figures of one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measurement {
    /// The number of events.
    pub events: u64,
    /// The number of reports.
    pub reports: u64,
    /// The time for everything, loading the static data included.
    pub seconds: f64,
    /// Events divided by seconds.
    pub events_per_second: f64,
    /// The median time from the watermark passing a close to its report being written.
    pub latency_p50_ms: f64,
    /// The 99th percentile of that time.
    pub latency_p99_ms: f64,
    /// The most memory that the process has had resident, where the system tells.
    pub peak_memory_bytes: Option<u64>,
}

impl Measurement {
    /// The figures of a run that began at `start` and has just ended, with each report's latency.
    pub fn new(start: Instant, events: u64, mut latencies: Vec<Duration>) -> Self {
        let seconds = start.elapsed().as_secs_f64();
        latencies.sort_unstable();
        let percentile = |share: usize| {
            latencies.get(latencies.len() * share / 100).map_or(0.0, |latency| latency.as_secs_f64() * 1e3)
        };
        Self {
            events,
            reports: latencies.len() as u64,
            seconds,
            events_per_second: events as f64 / seconds,
            latency_p50_ms: percentile(50),
            latency_p99_ms: percentile(99),
            peak_memory_bytes: peak_memory(),
        }
    }

    /// Replays a workload through a query that reads one stream, with its ontology if it `reasons`.
    pub fn of_replay(
        query: &str,
        files: &Files,
        reasons: bool,
        options: ReplayOptions,
        output: impl Write,
    ) -> Result<Self, Error> {
        let start = Instant::now();
        let query = Query::parse(query)?;
        let mut knowledge = Knowledge::new();
        knowledge.load_data(Input::file(&files.data)?, None)?;
        if reasons {
            knowledge.load_ontology(Input::file(&files.ontology)?)?;
        }
        let stream = query.windows().first().map(|window| window.stream.clone()).unwrap_or_default();
        let replay = Replay::new(knowledge).query(query).stream(stream, Input::file(&files.stream)?);
        Self::of(start, replay.options(options), output, drop)
    }

    /// Runs a replay whose preparation began at `start`, and writes its reports as `jsonl`.
    pub fn of(
        start: Instant,
        replay: Replay,
        output: impl Write,
        mut tell: impl FnMut(Notice),
    ) -> Result<Self, Error> {
        let headings = replay.queries.iter().map(|query| query.heading().clone()).collect();
        let mut writer =
            ReportWriter::new(BufWriter::with_capacity(1 << 16, output), OutputFormat::Jsonl, headings);
        let mut latencies = Vec::new();
        let summary = replay.run(|output| match output {
            Output::Report(report, closed) => {
                writer.write(&report).map(|()| latencies.push(closed.elapsed()))
            }
            Output::Notice(notice) => {
                tell(notice);
                Ok(())
            }
            Output::Pause => writer.flush(),
        })?;
        Ok(Self::new(start, summary.events, latencies))
    }
}

fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
