//! `tripletide run`

use std::io::{self, BufWriter, IsTerminal};
use std::path::PathBuf;
use std::time::Instant;

use indicatif::HumanCount;
use tripletide::{Output, ReportWriter};

use crate::cluster::{ClusterFlags, Role};
use crate::console::{counted, say};
use crate::failure::Failure;
use crate::inputs::{FormatFlags, KnowledgeFlags, StreamFlags, WorkerFlags};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("alone").args(["analyses", "hosts"]))]
pub(crate) struct Arguments {
    /// Queries in RSP-QL, C-SPARQL, CQELS or plain SPARQL
    #[arg(required = true, value_name = "QUERY.rq")]
    queries: Vec<PathBuf>,
    #[command(flatten)]
    streams: StreamFlags,
    #[command(flatten)]
    knowledge: KnowledgeFlags,
    #[command(flatten)]
    format: FormatFlags,
    #[command(flatten)]
    workers: WorkerFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Replay at this multiple of real time [default: as fast as possible]
    #[arg(long, value_name = "X", value_parser = speed)]
    speed: Option<f64>,
}

pub(crate) fn speed(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('x')
        .parse()
        .ok()
        .filter(|speed: &f64| speed.is_finite() && *speed > 0.0)
        .ok_or("expected a positive number")
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let start = Instant::now();
    let Role::Lead(cluster) = arguments.cluster.take_role(arguments.streams.paths())? else { return Ok(()) };
    let mut job = arguments.streams.job(&arguments.queries, &arguments.knowledge.reading)?;
    (job.options.workers, job.options.speed) = (arguments.workers.count(), arguments.speed);
    job.options.cluster = cluster;
    let format = arguments.format.for_queries(job.queries())?;
    let knowledge = arguments.streams.knowledge(&arguments.knowledge, &job)?;

    let headings = job.queries().iter().map(|query| query.heading().clone()).collect();
    let mut writer =
        ReportWriter::new(BufWriter::with_capacity(1 << 16, io::stdout().lock()), format, headings);
    let mut console = job.console();
    let shares_terminal = io::stdout().is_terminal();
    let summary = job.into_replay(knowledge).run(|output| match output {
        Output::Report(report, _) if shares_terminal => {
            console.aside(|| writer.write(&report).and_then(|()| writer.flush()))
        }
        Output::Report(report, _) => writer.write(&report),
        Output::Notice(notice) => writer.flush().map(|()| console.tell(&notice)),
        Output::Pause => writer.flush(),
    })?;
    drop(console);
    writer.finish()?;
    arguments.knowledge.reading.finish()?;

    let seconds = start.elapsed().as_secs_f64();
    let (events, reports) = (counted(summary.events, "event"), counted(summary.reports, "report"));
    say(&format!(
        "{events}, {reports} in {seconds:.2} s ({} events/s)",
        HumanCount((summary.events as f64 / seconds) as u64)
    ));
    Ok(())
}
