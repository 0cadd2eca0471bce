//! The static data and the ontology, as changes that are folded into a snapshot when they outweigh it.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tripletide_model::{Graph, Row, Term};
use tripletide_queries::QueryParser;
use tripletide_queries::rules::Entailment;

use tripletide_model::parcel::{Parcel, pack};

use super::unpack;
use super::{body, damaged, execute, fact, select, set_fact};
use crate::edit::Edited;
use crate::{Error, Knowledge, Part};

const TRIPLES_TO_A_CHANGE: usize = 65_536;
/// Changes may outweigh the data by this many triples, so that little data is not rewritten often.
const SLACK: usize = 10_000;

#[derive(Serialize, Deserialize)]
enum Target {
    Default,
    Named(String),
    Ontology,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Verb {
    /// Makes the graph too, if need be.
    Insert,
    Delete,
    Drop,
}

/// Gives the number of triples written, counting each change as some.
fn add(db: &Connection, verb: Verb, part: &Part, graph: &Graph) -> Result<usize, Error> {
    let target = match part {
        Part::Default => Target::Default,
        Part::Named(name) => Target::Named(name.lexical().into()),
        Part::Ontology => Target::Ontology,
    };
    let (mut triples, mut written) = (graph.triples().peekable(), 0);
    while written == 0 || triples.peek().is_some() {
        let rows: Vec<Row> =
            triples.by_ref().take(TRIPLES_TO_A_CHANGE).map(|triple| triple.map(Term::clone).into()).collect();
        execute(db, "INSERT INTO changes VALUES (NULL, ?)", [pack(&(verb, &target), [], &rows)?])?;
        written += rows.len() + 1;
    }
    Ok(written)
}

/// Stores edits, after which the knowledge is as given.
pub(crate) fn save(db: &Connection, edits: &[Edited], knowledge: &Knowledge) -> Result<(), Error> {
    let mut written = fact(db, "triples written")?.unwrap_or(0);
    let nothing = Graph::default();
    for Edited { deltas, created, dropped, .. } in edits {
        let changed = deltas.iter().flat_map(|(part, delta)| {
            [(Verb::Delete, part, &delta.lost), (Verb::Insert, part, &delta.gained)]
        });
        let steps = created
            .iter()
            .map(|part| (Verb::Insert, part, &nothing))
            .chain(changed.filter(|(.., triples)| !triples.is_empty()))
            .chain(dropped.iter().map(|part| (Verb::Drop, part, &nothing)));
        for (verb, part, triples) in steps {
            written += add(db, verb, part, triples)?;
        }
    }
    if written > SLACK + 2 * knowledge.graphs.values().map(|graph| graph.len() + 1).sum::<usize>() {
        execute(db, "DELETE FROM changes", [])?;
        written = knowledge
            .graphs
            .iter()
            .map(|(part, graph)| add(db, Verb::Insert, part, graph))
            .sum::<Result<_, _>>()?;
    }
    set_fact(db, "entailment", knowledge.entailment.map(Entailment::name))?;
    set_fact(db, "triples written", written)
}

pub(crate) fn rules(db: &Connection) -> Result<String, Error> {
    Ok(fact(db, "rules")?.unwrap_or_default())
}

pub(crate) fn set_rules(db: &Connection, text: &str) -> Result<(), Error> {
    set_fact(db, "rules", text)
}

pub(crate) fn load(db: &Connection, parser: &QueryParser) -> Result<Knowledge, Error> {
    let mut knowledge = Knowledge::new();
    knowledge.entailment =
        fact::<String>(db, "entailment")?.map(|name| name.parse()).transpose().map_err(damaged)?;
    knowledge.add_rules(parser.parse_rules(&rules(db)?)?);
    select(db, "SELECT body FROM changes ORDER BY id", [], |row| {
        let Parcel { header: (verb, target), rows, .. } = unpack(body(row, 0)?)?;
        let part = match target {
            Target::Default => Part::Default,
            Target::Named(name) => Part::Named(Term::iri(&name)),
            Target::Ontology => Part::Ontology,
        };
        let triples = rows.into_iter().filter_map(|row| row.into_inner().ok());
        match (verb, knowledge.graphs.get_mut(&part)) {
            (Verb::Insert, _) => knowledge.insert(part, triples),
            (Verb::Delete, Some(graph)) => triples.for_each(|triple| _ = graph.remove(&triple)),
            _ => drop(knowledge.graphs.remove(&part)),
        }
        Ok(Some(()))
    })?;
    Ok(knowledge)
}
