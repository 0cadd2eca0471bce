//! The baseline *Parse*: oxttl's validating parser, and nothing else.

use std::path::Path;
use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow};
use oxttl::NQuadsParser;
use tripletide::Measurement;

pub(crate) fn run(stream: &Path, threads: usize) -> Result<Measurement> {
    let start = Instant::now();
    let parts = NQuadsParser::new().split_file_for_parallel_parsing(stream, threads)?;
    // In a generated stream, the default graph has just each event's timestamp.
    let counters: Vec<_> = parts
        .into_iter()
        .map(|mut part| {
            thread::spawn(move || {
                part.try_fold(0, |events, quad| Ok(events + u64::from(quad?.graph_name.is_default_graph())))
            })
        })
        .collect();
    let events = counters
        .into_iter()
        .map(|counter| counter.join().map_err(|_| anyhow!("a parser failed"))?)
        .sum::<Result<u64>>()?;
    Ok(Measurement::new(start, events, Vec::new()))
}
