//! Closing static data, from triples in memory to their closure, against `reasonable`.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use tripletide::{Change, Engine, Entailment, Input, Knowledge, Part, Query, Term, Triple};
use tripletide_model::Graph;
use tripletide_operators::reason::{Background, Theory};

use crate::print_heading;

const RUNS: usize = 5;
/// LUBM's one university has about 100,000 triples.
const UNIVERSITIES: usize = 10;
const CHANGED: usize = 100;

pub(crate) fn run(suites: &Path) -> Result<()> {
    let brick = [read(suites, "brick/Brick.ttl", 0)?, read(suites, "brick/soda_hall.ttl", 1)?].concat();
    let (ontology, university) =
        (read(suites, "lubm/univ-bench.ttl", 0)?, read(suites, "lubm/lubm-1-0.nt.gz", 1)?);
    let copies = (0..UNIVERSITIES).flat_map(|copy| {
        university.iter().map(move |triple| triple.each_ref().map(|term| renamed(term, copy)))
    });
    let lubm: Vec<_> = copies.chain(ontology.iter().cloned()).collect();

    print_heading(&["Closure", "Triples", "Tripletide", "`reasonable`", "Speed-up"]);
    compare("Brick", &brick)?;
    let closing = compare("LUBM", &lubm)?;

    let mut knowledge = Knowledge::new();
    knowledge.insert(Part::Default, lubm[..lubm.len() - ontology.len()].iter().cloned());
    knowledge.insert(Part::Ontology, ontology);
    let engine = Engine::start(knowledge)?;
    let _view = engine.register(&Query::parse("SELECT (COUNT(*) AS ?n) { ?x a ?class }")?)?;
    println!();
    print_heading(&[&format!("{CHANGED} triples of LUBM"), "Time", "Share of the closure"]);
    let mut times = [Vec::new(), Vec::new()];
    for run in 0..=RUNS {
        let triples = lubm.iter().skip(run).step_by(lubm.len() / CHANGED).take(CHANGED);
        let triples: Vec<_> = triples.map(|triple| (Part::Default, triple.clone())).collect();
        let changes = [
            Change { delete: triples.clone(), ..Change::default() },
            Change { insert: triples, ..Change::default() },
        ];
        for (change, times) in changes.into_iter().zip(&mut times) {
            times.push(seconds(|| Ok(engine.update(change)?))?);
        }
    }
    let [deletions, insertions] = times;
    for (name, time) in
        [("First deletion", deletions[0]), ("Deletion", median(deletions)), ("Insertion", median(insertions))]
    {
        println!("| {name} | {:.2} ms | {:.2}% |", time * 1e3, 100.0 * time / closing);
    }
    Ok(())
}

fn read(suites: &Path, file: &str, scope: usize) -> Result<Vec<Triple>> {
    let mut triples = Vec::new();
    tripletide_datasets::read_quads(Input::file(suites.join(file))?, scope, |_, triple| {
        triples.push(triple.clone())
    })?;
    Ok(triples)
}

/// LUBM's individuals are all under `http://www.…edu`, and its vocabulary is not.
fn renamed(term: &Term, copy: usize) -> Term {
    match term.as_iri().filter(|iri| iri.contains("University") && !iri.contains('#')) {
        Some(iri) => Term::iri(&format!("{iri}/{copy}")),
        None => term.clone(),
    }
}

fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    // The result is dropped only after the clock is read.
    work().map(|_result| start.elapsed().as_secs_f64())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Gives Tripletide's time.
fn compare(name: &str, triples: &[Triple]) -> Result<f64> {
    let convert = |triple: &Triple| {
        let [subject, predicate, object] = triple.each_ref().map(Term::to_oxrdf);
        oxrdf::Triple::from_terms(subject?, predicate?, object?).ok()
    };
    let theirs: Vec<_> = triples.iter().map(convert).collect::<Option<_>>().context("a triple is not RDF")?;
    let theory = Theory {
        entailment: Entailment::OwlRl,
        rules: Arc::default(),
        with_equalities: false,
        keeps_journal: false,
    };
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        times[0].push(seconds(|| {
            let mut graph = Graph::default();
            triples.iter().for_each(|triple| _ = graph.insert(triple));
            Ok(Background::close(graph, theory.clone())?)
        })?);
        let theirs = theirs.clone();
        times[1].push(seconds(|| {
            let mut reasoner = reasonable::reasoner::Reasoner::new();
            reasoner.load_triples(theirs);
            reasoner.reason();
            Ok(reasoner)
        })?);
    }
    let [ours, theirs] = times.map(median);
    println!(
        "| {name} | {} | {:.0} ms | {:.0} ms | {:.1}x |",
        triples.len(),
        ours * 1e3,
        theirs * 1e3,
        theirs / ours
    );
    Ok(ours)
}
