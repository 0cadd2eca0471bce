//! `tripletide check`

use std::io::{self, Write};
use std::path::PathBuf;

use tripletide::{Entailment, Error, Question, check_network};

use crate::console::{counted, say};
use crate::failure::Failure;
use crate::inputs::{KnowledgeFlags, read_text};
use crate::why;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Queries in RSP-QL, C-SPARQL, CQELS or plain SPARQL
    #[arg(value_name = "QUERY.rq", required_unless_present_any = ["data", "ontology", "rules"])]
    queries: Vec<PathBuf>,
    #[command(flatten)]
    knowledge: KnowledgeFlags,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut output = io::stdout();
    let mut queries = Vec::new();
    for path in &arguments.queries {
        let (parser, text) = read_text(path)?;
        // Plain SPARQL may be meant for a stream, and be valid only there.
        queries.push(parser.parse(&text).or_else(|_| parser.with_stream("", None).parse(&text))?);
        writeln!(output, "{}: valid", path.display())?;
    }
    check_network(&queries)?;

    let knowledge = arguments.knowledge.load(&queries)?;
    knowledge.missing_imports().iter().for_each(|import| say(&format!("warning: {import}")));
    let contradictions = knowledge.why(&Question::Contradictions)?;
    if knowledge.entailment() == Entailment::OwlRl {
        match knowledge.outside_profile().as_slice() {
            [] => writeln!(output, "profile: OWL 2 RL")?,
            outside => writeln!(
                output,
                "profile: {} outside OWL 2 RL\n  {}",
                counted(outside.len() as u64, "axiom"),
                outside.join("\n  ")
            )?,
        }
    }
    if contradictions.is_empty() {
        return Ok(writeln!(output, "consistency: consistent")?);
    }
    writeln!(output, "consistency: inconsistent")?;
    why::print(&contradictions, &why::prefixes_of(arguments.knowledge.paths()))?;
    Err(Error::Invalid(format!(
        "the ontology and the static data have {}",
        counted(contradictions.len() as u64, "contradiction")
    ))
    .into())
}
