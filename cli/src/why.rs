//! `tripletide why`

use std::io::{self, Write};
use std::path::PathBuf;

use tripletide::{Error, Input, Proof, QueryParser, Question, Timestamp};

use crate::console::{counted, say};
use crate::failure::Failure;
use crate::inputs::{KnowledgeFlags, StreamFlags, read_text};

const MOST_PROOFS: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A triple, such as ':alarm3 a :Urgent'. It may have variables, and the prefixes of the query and the files
    #[arg(required_unless_present = "contradictions")]
    fact: Option<String>,
    /// Prove the contradictions instead
    #[arg(long, conflicts_with = "fact")]
    contradictions: bool,
    /// The time, such as that of a report [default: the last close]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// The query in whose windows to look, unless --window is given
    #[arg(long, value_name = "QUERY.rq")]
    query: Option<PathBuf>,
    #[command(flatten)]
    streams: StreamFlags,
    #[command(flatten)]
    knowledge: KnowledgeFlags,
}

/// The prefixes of those files that can be read twice.
pub(crate) fn prefixes_of<'a>(paths: impl Iterator<Item = &'a std::path::Path>) -> Vec<(String, String)> {
    paths.filter(|path| path.is_file()).flat_map(Input::file).flat_map(Input::prefixes).collect()
}

pub(crate) fn print(proofs: &[Proof], prefixes: &[(String, String)]) -> io::Result<()> {
    let texts: Vec<_> = proofs.iter().take(MOST_PROOFS).map(|proof| proof.to_text(prefixes)).collect();
    io::stdout().write_all(texts.join("\n").as_bytes())?;
    if proofs.len() > MOST_PROOFS {
        say(&format!("{} in all; the first {MOST_PROOFS} are shown", counted(proofs.len() as u64, "proof")));
    }
    Ok(())
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let has_streams = arguments.streams.paths().next().is_some();
    let text = match &arguments.query {
        Some(path) => read_text(path)?,
        None if has_streams && arguments.streams.window.is_none() => {
            return Err(Failure::Usage(
                "a fact holds in a window: give --query QUERY.rq or --window 'RANGE PT1M STEP PT5S'".into(),
            ));
        }
        None => (QueryParser::new(), "ASK {}".into()),
    };
    let job = arguments.streams.job_of(vec![text], &arguments.knowledge.reading)?;
    let mut declared = prefixes_of(arguments.streams.paths().chain(arguments.knowledge.paths()));
    declared.extend(job.queries()[0].heading().prefixes.clone());

    let fact = arguments.fact.as_deref().unwrap_or("?s ?p ?o");
    let parser = QueryParser::new().with_origin("FACT", "file:///");
    let facts = Question::parse(&parser, fact, &declared).map_err(Failure::of_arguments)?;
    let question = if arguments.contradictions { Question::Contradictions } else { facts };

    let knowledge = arguments.streams.knowledge(&arguments.knowledge, &job)?;
    let proofs = job.into_replay(knowledge).why(&question, arguments.at)?;
    arguments.knowledge.reading.finish()?;
    let when = arguments
        .at
        .map(|time| format!(" at {time}"))
        .or(has_streams.then(|| " at the last close".into()))
        .unwrap_or_default();
    match (proofs.is_empty(), arguments.contradictions) {
        (true, true) => Ok(writeln!(io::stdout(), "There is no contradiction{when}.")?),
        (true, false) => Err(Error::Invalid(format!("`{fact}` does not hold{when}")).into()),
        (false, _) => Ok(print(&proofs, &declared)?),
    }
}
