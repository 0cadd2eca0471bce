//! The OWL 2 RL entailment and consistency tests that a complete rule engine can meet.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tripletide::{Engine, Input, Knowledge, Query, Question, Triple};
use tripletide_model::vocabulary::expand;

use crate::Tally;
use crate::rdf::{files_under, triples};

pub(crate) fn run(suites: &Path, tally: &mut Tally) -> Result<()> {
    for collection in ["w3c", "rdf-based"] {
        let folder = suites.join("owl2-rl").join(collection);
        let manifest = std::fs::read_to_string(folder.join("manifest.csv"))?;
        // Only the last columns, which are not needed, can hold commas.
        let mut lines = manifest.lines().map(|line| line.split(',').collect::<Vec<_>>());
        let header = lines.next().context("the manifest is empty")?;
        let [checks, met] =
            ["checks", "owlrl"].map(|name| header.iter().position(|column| *column == name).unwrap_or(0));
        for fields in lines.filter(|fields| fields.get(met) == Some(&"yes")) {
            tally.record(
                &format!("{collection}/{}", fields[0]),
                check(&folder.join(fields[0]), fields[checks]),
            );
        }
    }
    Ok(())
}

fn check(case: &Path, checks: &str) -> Result<()> {
    let files = files_under(case)?;
    let named = |stem: &'static str| {
        files.iter().filter(move |file| file.file_stem().is_some_and(|other| other == stem))
    };
    let mut knowledge = Knowledge::new();
    named("premise")
        .chain(named("import"))
        .try_for_each(|file| knowledge.load_ontology(Input::file(file)?))?;
    let contradictions = knowledge.why(&Question::Contradictions)?;
    let engine = Engine::start(knowledge)?;
    let is_entailed = |stem| -> Result<bool> {
        let conclusion = triples(named(stem).next().context("there is no conclusion")?, 0)?;
        // Blank nodes in a query are the existential variables that they are in a conclusion.
        let claims = conclusion.iter().filter(|[_, _, object]: &&Triple| *object != expand("owl:Ontology"));
        let pattern: String = claims
            .map(|[subject, predicate, object]| format!("{subject} {predicate} {object} .\n"))
            .collect();
        Ok(!engine.query(&Query::parse(&format!("ASK {{ {pattern} }}"))?)?.rows.is_empty())
    };
    for check in checks.split(' ') {
        match check {
            "consistent" => {
                ensure!(contradictions.is_empty(), "it is found inconsistent: {}", contradictions[0])
            }
            "inconsistent" => ensure!(!contradictions.is_empty(), "no contradiction is found"),
            "entails" => ensure!(is_entailed("conclusion")?, "the conclusion is not derived"),
            _ => ensure!(!is_entailed("nonconclusion")?, "what does not follow is derived"),
        }
    }
    Ok(())
}
