//! The `tripletide` command, for its own binary and for the Python package, which brings it too.

mod bench;
mod check;
mod client;
mod cluster;
mod console;
mod explain;
mod failure;
mod inputs;
mod publish;
mod query;
mod reading;
mod record;
mod run;
mod serve;
mod space;
mod subscribe;
mod why;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process;

use clap::{CommandFactory, Parser, Subcommand};

/// Events are made on one thread and freed on another, at which glibc's allocator is slow.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Standing SPARQL queries over windows of RDF events, with incremental OWL reasoning.
#[derive(Parser)]
#[command(name = "tripletide", bin_name = "tripletide", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Replay recorded streams through continuous queries
    #[command(
        after_help = "Example:\n  tripletide run alerts.rq --stream alarms.trig --ontology network.ttl"
    )]
    Run(run::Arguments),
    /// Answer a plain SPARQL query once, over static data
    #[command(after_help = "Example:\n  tripletide query rooms.rq --static building.ttl --format csv")]
    Query(query::Arguments),
    /// Keep streams, queries and data in a directory, and serve them over HTTP
    #[command(
        after_help = "Examples:\n  tripletide serve --demo\n  tripletide serve --data /var/lib/tripletide --config tripletide.toml"
    )]
    Serve(serve::Arguments),
    /// Send events to a server
    #[command(after_help = "Example:\n  tripletide publish alarms alarms.trig --advance PT10S")]
    Publish(publish::Arguments),
    /// Print a query's reports from a server as JSON lines, and resume if the connection breaks
    #[command(after_help = "Example:\n  tripletide subscribe hot.rq --stream rooms --from 2026-01-01")]
    Subscribe(subscribe::Arguments),
    /// Save a server's stream as a file that `run` replays
    #[command(
        after_help = "Example:\n  tripletide record alarms monday.nq --from 2026-01-05 --to 2026-01-06"
    )]
    Record(record::Arguments),
    /// Send recorded events to a server at their own pace
    #[command(after_help = "Example:\n  tripletide replay alarms monday.nq --speed 10 --now")]
    Replay(publish::ReplayArguments),
    /// Write entries to a server's containers, and wait for entries that match
    #[command(
        after_help = "Example:\n  tripletide space take tasks --selector hardest.rq --context agent.ttl --wait 30s"
    )]
    Space(Box<space::Arguments>),
    /// Copy a running server's data to a file
    #[command(after_help = "Example:\n  tripletide backup monday.backup")]
    Backup(serve::BackupArguments),
    /// Make a data directory from a backup
    #[command(after_help = "Example:\n  tripletide restore monday.backup --data restored")]
    Restore(serve::RestoreArguments),
    /// Make a bearer token, and the digest for the server's configuration
    #[command(after_help = "Example:\n  tripletide token > alice.token")]
    Token,
    /// Print each query's plan and rules; with streams, each operator's rows and state too
    #[command(
        after_help = "Example:\n  tripletide explain alerts.rq --ontology network.ttl --stream alarms.trig"
    )]
    Explain(explain::Arguments),
    /// Prove a fact at a time, down to events, static triples and axioms
    #[command(
        after_help = "Example:\n  tripletide why ':alarm3 a :Urgent' --query alerts.rq --stream alarms.trig --ontology network.ttl"
    )]
    Why(why::Arguments),
    /// Check queries, rules and an ontology without running anything
    #[command(
        after_help = "Example:\n  tripletide check alerts.rq --ontology network.ttl --rules escalation.rq"
    )]
    Check(check::Arguments),
    /// Time the engine on generated streams, or on your own
    #[command(
        after_help = "Examples:\n  tripletide bench sensors --events 1000000 --format json\n  tripletide bench alerts.rq --stream alarms.trig --ontology network.ttl"
    )]
    Bench(bench::Arguments),
    /// Print a script with which a shell completes commands and flags
    #[command(after_help = "Example:\n  source <(tripletide completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// The generator panics if it cannot write, so it is given memory.
fn completions(shell: clap_complete::Shell) -> Result<(), failure::Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "tripletide", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Runs a command line, which starts with the name of the program, and gives the exit status.
/// `itself` starts the program again.
pub fn main(
    line: impl IntoIterator<Item = OsString>,
    itself: impl Fn() -> io::Result<process::Command>,
) -> u8 {
    let result = match Arguments::parse_from(line).command {
        Command::Run(arguments) => run::run(arguments),
        Command::Query(arguments) => query::run(arguments),
        Command::Serve(arguments) => serve::run(arguments),
        Command::Publish(arguments) => publish::publish(arguments),
        Command::Subscribe(arguments) => subscribe::run(arguments),
        Command::Record(arguments) => record::run(arguments),
        Command::Replay(arguments) => publish::replay(arguments),
        Command::Space(arguments) => space::run(*arguments),
        Command::Backup(arguments) => serve::backup(arguments),
        Command::Restore(arguments) => serve::restore(arguments),
        Command::Token => serve::token(),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Why(arguments) => why::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Bench(arguments) => bench::run(arguments, itself),
        Command::Completions { shell } => completions(shell),
    };
    result.map_or_else(failure::Failure::report, |()| 0)
}
