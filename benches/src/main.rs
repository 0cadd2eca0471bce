//! Times Tripletide against its baselines, and prints the tables of `docs/performance.md`.

mod analyses;
mod closure;
mod consume;
mod expiration;
mod formats;
mod library;
mod parse;
mod reevaluate;
mod scale;
mod server;
mod space;
mod streams;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Parser, Subcommand};
use tripletide::workloads::{BENCHMARKS, Scale};

/// That of the command, for the baselines too.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Times Tripletide against its baselines.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// The six workloads, against Parse and Re-evaluate
    Headline(streams::Settings),
    /// How cost grows with the range and with the length of the stream
    Scaling(streams::Settings),
    /// Each family of operators, sliding and tumbling, against Re-evaluate
    Operators(streams::Settings),
    /// Axioms that no query can observe, and enrichment
    Pruning(streams::Settings),
    /// The six workloads, pushed to an engine from memory
    Library {
        /// Events in each stream
        #[arg(long, default_value_t = 400_000)]
        events: u64,
    },
    /// The same events as N-Quads, CSV, JSON Lines and Jelly
    Formats {
        /// Events in the stream
        #[arg(long, default_value_t = 1_000_000)]
        events: u64,
    },
    /// Writes a folder of files for each of the six workloads, for python.py
    Write {
        folder: PathBuf,
        /// Events in each stream
        #[arg(long)]
        events: u64,
    },
    /// Reads a broker's backlog with its client crate alone, for .ci/brokers.py
    Consume(consume::Settings),
    /// The server, on loopback
    Server {
        aspect: server::Aspect,
        /// How many events to publish
        #[arg(long)]
        events: Option<u64>,
        /// Only the queries whose names have this in them
        #[arg(long, default_value = "")]
        only: String,
    },
    /// Many queries at once, and much static data
    Scale {
        aspect: scale::Aspect,
        /// How many subscriptions, shapes or triples
        #[arg(long)]
        count: Option<usize>,
    },
    /// The trust filter and the predictions
    Analyses {
        aspect: analyses::Aspect,
        /// How many nodes, people or cells
        #[arg(long)]
        count: Option<u32>,
    },
    /// Taking tasks from a container, against running the selector again, and writing among waiters
    Space,
    /// Expiration times, against differential's retractions and recomputing
    Expiration {
        /// Where to write the plot
        #[arg(long)]
        plot: Option<PathBuf>,
    },
    /// Closing LUBM and Brick, against reasonable, and changing LUBM afterwards
    Closure {
        /// The folder with lubm/ and brick/
        suites: PathBuf,
    },
    /// Runs one trial in this process, so that its peak memory is its own
    #[command(hide = true)]
    Trial { description: String },
}

fn main() -> Result<()> {
    match Arguments::parse().command {
        Command::Headline(settings) => streams::headline(&settings),
        Command::Scaling(settings) => streams::scaling(&settings),
        Command::Operators(settings) => streams::operators(&settings),
        Command::Pruning(settings) => streams::pruning(&settings),
        Command::Library { events } => library::run(events),
        Command::Formats { events } => formats::run(events),
        Command::Write { folder, events } => write(&folder, events),
        Command::Consume(settings) => consume::run(&settings),
        Command::Server { aspect, events, only } => server::run(aspect, events, &only),
        Command::Scale { aspect, count } => scale::run(aspect, count),
        Command::Analyses { aspect, count } => analyses::run(aspect, count),
        Command::Space => space::run(),
        Command::Expiration { plot } => expiration::run(plot.as_deref()),
        Command::Closure { suites } => closure::run(&suites),
        Command::Trial { description } => trial::serve(&description),
    }
}

fn write(folder: &Path, events: u64) -> Result<()> {
    for benchmark in BENCHMARKS {
        let folder = folder.join(benchmark.name);
        let files = benchmark.workload.generate(Scale { events, rate: 1000, seed: 1 }, &folder)?;
        fs::write(folder.join("query.rq"), benchmark.query)?;
        if !benchmark.reasons {
            fs::remove_file(files.ontology)?;
        }
    }
    Ok(())
}

/// Starts a Markdown table.
fn print_heading(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
