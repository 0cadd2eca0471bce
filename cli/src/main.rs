//! The `tripletide` command.

mod bench;
mod check;
mod console;
mod explain;
mod failure;
mod inputs;
mod query;
mod run;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Standing SPARQL queries over windows of RDF events, with incremental OWL reasoning.
#[derive(Parser)]
#[command(name = "tripletide", version)]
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
    /// Time the engine on generated streams
    #[command(after_help = "Example:\n  tripletide bench sensors --events 1000000 --format json")]
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(arguments) => run::run(arguments),
        Command::Query(arguments) => query::run(arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Why(arguments) => why::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
    };
    result.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
