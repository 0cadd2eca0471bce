//! `tripletide bench`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use indicatif::{HumanBytes, HumanCount};
use tripletide::workloads::{BENCHMARKS, Benchmark, Files, Scale};
use tripletide::{Measurement, ReplayOptions};

use crate::failure::Failure;
use crate::inputs::{KnowledgeFlags, StreamFlags, WorkerFlags};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Run only the benchmarks whose names start so, such as sensors; or, with --stream, your own queries
    #[arg(value_name = "NAME|QUERY.rq")]
    names: Vec<String>,
    /// Events in each stream
    #[arg(long, conflicts_with = "streams", value_name = "N", default_value_t = 400_000, value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    events: u64,
    /// Events to a second of event time
    #[arg(long, conflicts_with = "streams", value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    rate: u64,
    /// The generators' seed
    #[arg(long, conflicts_with = "streams", value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    workers: WorkerFlags,
    /// How the figures are written
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Time the one benchmark that is named, on the files in this directory
    #[arg(long, hide = true)]
    measure: Option<PathBuf>,
    #[command(flatten)]
    streams: StreamFlags,
    #[command(flatten)]
    knowledge: KnowledgeFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(serde::Serialize)]
struct Figures {
    benchmark: String,
    #[serde(flatten)]
    measurement: Measurement,
}

/// Prints each row of a table as it comes, or JSON at the end.
struct Printer {
    format: Format,
    all: Vec<Figures>,
}

impl Printer {
    fn row(&self, [name, rate, reports, p50, p99, memory]: [&str; 6]) -> io::Result<()> {
        match self.format {
            Format::Table => {
                writeln!(io::stdout(), "{name:<18} {rate:>10} {reports:>8} {p50:>12} {p99:>12} {memory:>12}")
            }
            Format::Json => Ok(()),
        }
    }

    fn add(&mut self, benchmark: &str, measurement: Measurement) -> io::Result<()> {
        if self.all.is_empty() {
            self.row(["benchmark", "events/s", "reports", "latency p50", "latency p99", "peak memory"])?;
        }
        let [rate, reports] = [measurement.events_per_second as u64, measurement.reports]
            .map(|count| HumanCount(count).to_string());
        let [p50, p99] = [measurement.latency_p50_ms, measurement.latency_p99_ms]
            .map(|latency| format!("{latency:.2} ms"));
        let memory =
            measurement.peak_memory_bytes.map_or("unknown".into(), |bytes| HumanBytes(bytes).to_string());
        self.all.push(Figures { benchmark: benchmark.into(), measurement });
        self.row([benchmark, &rate, &reports, &p50, &p99, &memory])
    }

    fn finish(self) -> io::Result<()> {
        match self.format {
            Format::Table => Ok(()),
            Format::Json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&self.all)?),
        }
    }
}

/// `itself` starts this program again.
pub(crate) fn run(arguments: Arguments, itself: impl Fn() -> io::Result<Command>) -> Result<(), Failure> {
    let mut printer = Printer { format: arguments.format, all: Vec::new() };
    if arguments.streams.paths().next().is_some() {
        time_own(&arguments, &mut printer)?;
    } else if let Some(directory) = &arguments.measure {
        let options = ReplayOptions { workers: arguments.workers.count(), ..ReplayOptions::default() };
        let Benchmark { query, reasons, .. } = *chosen(&arguments.names)?[0];
        let measurement =
            Measurement::of_replay(query, &Files::within(directory), reasons, options, io::sink())?;
        return Ok(serde_json::to_writer(io::stdout(), &measurement).map_err(io::Error::from)?);
    } else {
        time_generated(&arguments, itself, &mut printer)?;
    }
    Ok(printer.finish()?)
}

fn chosen(names: &[String]) -> Result<Vec<&'static Benchmark>, Failure> {
    let is_named = |benchmark: &Benchmark, name: &String| benchmark.name.starts_with(name);
    if let Some(unknown) =
        names.iter().find(|name| !BENCHMARKS.iter().any(|benchmark| is_named(benchmark, name)))
    {
        let known = BENCHMARKS.map(|benchmark| benchmark.name).join(", ");
        return Err(Failure::Usage(format!(
            "there is no benchmark {unknown}; there are {known}. A query of your own needs --stream"
        )));
    }
    Ok(BENCHMARKS
        .iter()
        .filter(|one| names.is_empty() || names.iter().any(|name| is_named(one, name)))
        .collect())
}

fn time_own(
    Arguments { names, streams, knowledge, workers, .. }: &Arguments,
    printer: &mut Printer,
) -> Result<(), Failure> {
    if names.is_empty() {
        return Err(Failure::Usage("name the queries that are to read the stream".into()));
    }
    let (start, paths) = (Instant::now(), Vec::from_iter(names.iter().map(PathBuf::from)));
    let mut job = streams.job(&paths, &knowledge.reading)?;
    job.options.workers = workers.count();
    let known = streams.knowledge(knowledge, &job)?;
    let mut console = job.console();
    let measurement =
        Measurement::of(start, job.into_replay(known), io::sink(), |notice| console.tell(&notice))?;
    drop(console);
    knowledge.reading.finish()?;
    Ok(printer.add(&names.join(" "), measurement)?)
}

fn time_generated(
    arguments: &Arguments,
    itself: impl Fn() -> io::Result<Command>,
    printer: &mut Printer,
) -> Result<(), Failure> {
    let (&Arguments { events, rate, seed, .. }, directory) = (arguments, tempfile::tempdir()?);
    for benchmarks in chosen(&arguments.names)?.chunk_by(|a, b| a.workload == b.workload) {
        benchmarks[0].workload.generate(Scale { events, rate, seed }, directory.path())?;
        for Benchmark { name, .. } in benchmarks {
            // Each has a process of its own, so that the peak memory is its alone.
            let mut child = itself()?;
            child.args(["bench", name, "--workers", &arguments.workers.count().to_string(), "--measure"]);
            let output = child.arg(directory.path()).stderr(Stdio::inherit()).output()?;
            printer.add(name, serde_json::from_slice(&output.stdout).map_err(io::Error::from)?)?;
        }
    }
    Ok(())
}
