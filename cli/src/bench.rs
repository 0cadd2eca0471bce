//! `tripletide bench`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use indicatif::{HumanBytes, HumanCount};
use tripletide::workloads::{BENCHMARKS, Benchmark, Files, Scale};
use tripletide::{Measurement, ReplayOptions};

use crate::failure::Failure;
use crate::inputs::WorkerFlags;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Run only the benchmarks whose names start so, such as sensors or social-consensus
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Events in each stream
    #[arg(long, value_name = "N", default_value_t = 400_000, value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    events: u64,
    /// Events to a second of event time
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    rate: u64,
    /// The generators' seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    workers: WorkerFlags,
    /// How the figures are written
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Time the one benchmark that is named, on the files in this directory
    #[arg(long, hide = true)]
    measure: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(serde::Serialize)]
struct Figures {
    benchmark: &'static str,
    #[serde(flatten)]
    measurement: Measurement,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    if let Some(unknown) = arguments
        .names
        .iter()
        .find(|name| !BENCHMARKS.iter().any(|benchmark| benchmark.name.starts_with(*name)))
    {
        let known = BENCHMARKS.map(|benchmark| benchmark.name).join(", ");
        return Err(Failure::Usage(format!("there is no benchmark {unknown}; there are {known}")));
    }
    let is_chosen = |benchmark: &&Benchmark| {
        arguments.names.is_empty() || arguments.names.iter().any(|name| benchmark.name.starts_with(name))
    };
    let chosen: Vec<_> = BENCHMARKS.iter().filter(is_chosen).collect();
    let mut output = io::stdout().lock();
    if let Some(directory) = &arguments.measure {
        let options = ReplayOptions { workers: arguments.workers.count(), ..ReplayOptions::default() };
        let measurement = Measurement::of_replay(
            chosen[0].query,
            &Files::within(directory),
            chosen[0].reasons,
            options,
            io::sink(),
        )?;
        return Ok(serde_json::to_writer(output, &measurement).map_err(io::Error::from)?);
    }

    let mut row = |cells: [&str; 6]| {
        let [name, rate, reports, p50, p99, memory] = cells;
        let is_shown = arguments.format == Format::Table;
        if is_shown {
            writeln!(output, "{name:<18} {rate:>10} {reports:>8} {p50:>12} {p99:>12} {memory:>12}")
        } else {
            Ok(())
        }
    };
    row(["benchmark", "events/s", "reports", "latency p50", "latency p99", "peak memory"])?;
    let mut all = Vec::new();
    let directory = tempfile::tempdir()?;
    for benchmarks in chosen.chunk_by(|a, b| a.workload == b.workload) {
        benchmarks[0].workload.generate(
            Scale { events: arguments.events, rate: arguments.rate, seed: arguments.seed },
            directory.path(),
        )?;
        for benchmark in benchmarks {
            // Each has a process of its own, so that the peak memory is its alone.
            let mut child = Command::new(std::env::current_exe()?);
            child
                .args([
                    "bench",
                    benchmark.name,
                    "--workers",
                    &arguments.workers.count().to_string(),
                    "--measure",
                ])
                .arg(directory.path());
            let measurement: Measurement =
                serde_json::from_slice(&child.stderr(Stdio::inherit()).output()?.stdout)
                    .map_err(io::Error::from)?;
            let [rate, reports] = [measurement.events_per_second as u64, measurement.reports]
                .map(|count| HumanCount(count).to_string());
            let [p50, p99] = [measurement.latency_p50_ms, measurement.latency_p99_ms]
                .map(|latency| format!("{latency:.2} ms"));
            let memory =
                measurement.peak_memory_bytes.map_or("unknown".into(), |bytes| HumanBytes(bytes).to_string());
            row([benchmark.name, &rate, &reports, &p50, &p99, &memory])?;
            all.push(Figures { benchmark: benchmark.name, measurement });
        }
    }
    if arguments.format == Format::Json {
        writeln!(output, "{}", serde_json::to_string_pretty(&all).map_err(io::Error::from)?)?;
    }
    Ok(())
}
