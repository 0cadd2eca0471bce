//! `tripletide query`

use std::io::{self, BufWriter};
use std::path::PathBuf;

use tripletide::{Engine, EngineOptions, ReportWriter};

use crate::console::Console;
use crate::failure::Failure;
use crate::inputs::{FormatFlags, KnowledgeFlags, WorkerFlags, read_text};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A query in plain SPARQL
    #[arg(value_name = "QUERY.rq")]
    query: PathBuf,
    #[command(flatten)]
    knowledge: KnowledgeFlags,
    #[command(flatten)]
    format: FormatFlags,
    #[command(flatten)]
    workers: WorkerFlags,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let (parser, text) = read_text(&arguments.query)?;
    let queries = [parser.parse(&text)?];
    let format = arguments.format.for_queries(&queries)?;
    let options = EngineOptions { workers: arguments.workers.count(), ..EngineOptions::default() };
    let engine = Engine::with_options(arguments.knowledge.load(&queries)?, &options)?;
    let answer = engine.query(&queries[0])?;
    let mut console = Console::new();
    engine.take_notices().iter().for_each(|notice| console.tell(notice));
    ReportWriter::write_answer(BufWriter::with_capacity(1 << 16, io::stdout().lock()), format, &answer)?;
    // The process is about to end, which frees a large graph faster than dropping it does.
    std::mem::forget((engine, answer));
    Ok(())
}
