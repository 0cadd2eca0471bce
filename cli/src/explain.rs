//! `tripletide explain`

use std::io::{self, Write};
use std::path::PathBuf;

use tripletide::Output;

use crate::failure::Failure;
use crate::inputs::{KnowledgeFlags, StreamFlags, WorkerFlags};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Queries in RSP-QL, C-SPARQL, CQELS or plain SPARQL
    #[arg(required = true, value_name = "QUERY.rq")]
    queries: Vec<PathBuf>,
    #[command(flatten)]
    streams: StreamFlags,
    #[command(flatten)]
    knowledge: KnowledgeFlags,
    #[command(flatten)]
    workers: WorkerFlags,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut job = arguments.streams.job(&arguments.queries, &arguments.knowledge.reading)?;
    job.options.workers = arguments.workers.count();
    let knowledge = arguments.streams.knowledge(&arguments.knowledge, &job)?;
    let mut console = job.console();
    let explanation = job.into_replay(knowledge).explain(|output| {
        if let Output::Notice(notice) = output {
            console.tell(&notice);
        }
        Ok(())
    })?;
    drop(console);
    arguments.knowledge.reading.finish()?;
    Ok(io::stdout().write_all(explanation.as_bytes())?)
}
