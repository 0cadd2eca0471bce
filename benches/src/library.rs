//! The library's live interface, without parsing: from `Engine::push` to the last report.

use std::time::Instant;

use anyhow::{Result, ensure};
use tripletide::workloads::{BENCHMARKS, Scale};
use tripletide::{Engine, EngineOptions, EventReader, Input, Knowledge, Query, ReadOptions};

use crate::print_heading;

pub(crate) fn run(events: u64) -> Result<()> {
    print_heading(&["Query", "One event to a push", "1,000 events to a push", "The same with two workers"]);
    for benchmark in &BENCHMARKS {
        let directory = tempfile::tempdir()?;
        let files = benchmark.workload.generate(Scale { events, rate: 1000, seed: 1 }, directory.path())?;
        let query = Query::parse(benchmark.query)?;
        let mut rates = Vec::new();
        for (batch, workers) in [(1, 1), (1000, 1), (1000, 2)] {
            let mut knowledge = Knowledge::new();
            knowledge.load_data(Input::file(&files.data)?, None)?;
            if benchmark.reasons {
                knowledge.load_ontology(Input::file(&files.ontology)?)?;
            }
            let stream =
                EventReader::new(Input::file(&files.stream)?, &ReadOptions::default()).read_to_end()?;
            let engine =
                Engine::with_options(knowledge, &EngineOptions { workers, ..EngineOptions::default() })?;
            let subscription = engine.register(&query)?;

            let (start, mut stream) = (Instant::now(), stream.into_iter());
            while stream.len() > 0 {
                engine.push(&query.windows()[0].stream, stream.by_ref().take(batch))?;
            }
            engine.finish()?;
            ensure!(!subscription.collect::<Result<Vec<_>, _>>()?.is_empty(), "there are no reports");
            rates.push(events as f64 / start.elapsed().as_secs_f64() / 1000.0);
        }
        println!(
            "| {} | {:.0}k | {:.0}k | {:.0}k, {:.1}x |",
            benchmark.name,
            rates[0],
            rates[1],
            rates[2],
            rates[2] / rates[1]
        );
    }
    Ok(())
}
