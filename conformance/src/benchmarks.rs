//! Reasoning on two well-known data sets: LUBM's published answers, and Brick against `reasonable`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use tripletide::{Basis, Engine, Input, Knowledge, Part, Query, Question, Term, Triple};
use tripletide_model::vocabulary::expand;

use crate::Tally;
use crate::rdf::{query_text, triples};

const LUBM_ROWS: [usize; 14] = [4, 0, 6, 34, 719, 7790, 67, 7790, 208, 4, 224, 15, 1, 5916];

pub(crate) fn lubm(suites: &Path, tally: &mut Tally) -> Result<()> {
    let mut knowledge = Knowledge::new();
    knowledge.load_ontology(Input::file(suites.join("lubm/univ-bench.ttl"))?)?;
    knowledge.load_data(Input::file(suites.join("lubm/lubm-1-0.nt.gz"))?, None)?;
    let engine = Engine::start(knowledge)?;
    for (number, published) in (1..).zip(LUBM_ROWS) {
        let (parser, text) = query_text(&suites.join(format!("lubm/queries/q{number}.rq")))?;
        let rows = engine.query(&parser.parse(&text)?)?.rows.len();
        tally.record(
            &format!("lubm/q{number}"),
            (rows == published).then_some(()).ok_or(anyhow!("{rows} rows, not {published}")),
        );
    }
    Ok(())
}

/// Each fact that only we derive must have a proof, whose rule is then counted. Those that only
/// `reasonable` derives must be of the one kind for which the standard has no rule.
pub(crate) fn brick(suites: &Path, tally: &mut Tally) -> Result<()> {
    let asserted =
        [triples(&suites.join("brick/Brick.ttl"), 1)?, triples(&suites.join("brick/soda_hall.ttl"), 2)?]
            .concat();
    let convert = |triple: &Triple| {
        let [subject, predicate, object] = triple.each_ref().map(Term::to_oxrdf);
        oxrdf::Triple::from_terms(subject?, predicate?, object?).ok()
    };
    let mut reasoner = reasonable::reasoner::Reasoner::new();
    reasoner
        .load_triples(asserted.iter().map(convert).collect::<Option<_>>().context("a triple is not RDF")?);
    reasoner.reason();
    let theirs: BTreeSet<Triple> = reasoner.view_output().iter().map(tripletide_model::triple).collect();

    let mut knowledge = Knowledge::new();
    knowledge.insert(Part::Ontology, asserted);
    let proofs = knowledge.why(&Question::Facts([None, None, None]))?;
    let answer = Engine::start(knowledge)?.query(&Query::parse("SELECT ?s ?p ?o { ?s ?p ?o }")?)?;
    let ours: BTreeSet<Triple> =
        answer.rows.iter().map(|row| [0, 1, 2].map(|column| row[column].clone())).collect();

    let mut by_rule = BTreeMap::<&str, usize>::new();
    for step in proofs
        .iter()
        .filter_map(|proof| proof.steps.first())
        .filter(|step| step.fact.as_ref().is_some_and(|fact| !theirs.contains(fact)))
    {
        if let Basis::Rule(name, _) = &step.basis {
            *by_rule.entry(name).or_default() += 1;
        }
    }
    println!(
        "Brick: {} facts in common; only ours, by rule: {by_rule:?}",
        ours.intersection(&theirs).count()
    );
    let [explained, only_ours] = [by_rule.values().sum(), ours.difference(&theirs).count()];
    tally.record(
        "brick/only-ours",
        (explained == only_ours).then_some(()).ok_or(anyhow!("{explained} of {only_ours} have a proof")),
    );

    let only_theirs = || {
        let (things, others): (Vec<_>, Vec<_>) =
            theirs.difference(&ours).partition(|[_, predicate, object]| {
                *predicate == expand("rdf:type") && *object == expand("owl:Thing")
            });
        println!("Brick: only reasonable's: {} that something is an owl:Thing", things.len());
        ensure!(
            others.is_empty(),
            "{} facts are missing, such as {:?}",
            others.len(),
            &others[..others.len().min(8)]
        );
        Ok(())
    };
    tally.record("brick/only-theirs", only_theirs());
    Ok(())
}
