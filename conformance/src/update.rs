//! The W3C's SPARQL Update tests, on a hub that is closed and opened again before it is looked at.

use std::path::Path;

use anyhow::{Context, Result};
use tripletide::hub::{Hub, HubOptions};
use tripletide::{Input, Part, Query, Row, Term};

use crate::rdf::{Document, path_of, query_text, triples};
use crate::sparql::each_test;
use crate::{Tally, answers};

pub(crate) fn run(suites: &Path, tally: &mut Tally) -> Result<()> {
    each_test(suites, |manifest, test, name, kind| {
        let action = manifest.one(test, "action")?;
        match kind {
            "UpdateEvaluationTest" => {
                tally.record(name, evaluate(manifest, &action, &manifest.one(test, "result")?))
            }
            "NegativeSyntaxTest11" if action.lexical().ends_with(".ru") => {
                let (parser, text) = query_text(&path_of(&action))?;
                tally.record(
                    name,
                    parser.parse_update(&text).err().map(drop).context("the update is accepted"),
                );
            }
            _ => {}
        }
        Ok(())
    })
}

/// Each graph of a store, and its file.
fn graphs(manifest: &Document, store: &Term) -> Result<Vec<(Part, Term)>> {
    let default = manifest.all(Some(store), "data").into_iter().map(|file| Ok((Part::Default, file)));
    let named = manifest.all(Some(store), "graphData").into_iter().map(|graph| {
        Ok((
            Part::Named(Term::iri(&manifest.one(&graph, "label")?.lexical())),
            manifest.one(&graph, "graph")?,
        ))
    });
    default.chain(named).collect()
}

fn evaluate(manifest: &Document, action: &Term, result: &Term) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let hub = Hub::open(directory.path(), HubOptions::default())?;
    for (part, file) in graphs(manifest, action)? {
        hub.load(&part, Input::file(path_of(&file))?, false, None)?;
    }
    let (parser, text) = query_text(&path_of(&manifest.one(action, "request")?))?;
    hub.update(&parser, &text)?;
    drop(hub);

    let all = Query::parse("SELECT ?s ?p ?o ?g { { ?s ?p ?o } UNION { GRAPH ?g { ?s ?p ?o } } }")?;
    let ours = Hub::open(directory.path(), HubOptions::default())?.query(&all)?.rows;
    let mut expected = Vec::new();
    for (part, file) in graphs(manifest, result)? {
        let graph = if let Part::Named(name) = part { name } else { Term::UNBOUND };
        let quads =
            triples(&path_of(&file), 0)?.into_iter().map(|triple| triple.into_iter().chain([graph.clone()]));
        expected.extend(quads.map(Row::from_iter));
    }
    expected.sort();
    expected.dedup();
    answers::compare(
        &answers::solutions(all.heading(), &ours),
        &answers::solutions(all.heading(), &expected),
        false,
    )
}
