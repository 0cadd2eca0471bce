//! Published answers, and comparing ours with them up to the names of blank nodes.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use sparesults::{QueryResultsFormat, QueryResultsParser, ReaderQueryResultsParserOutput};
use tripletide::{Form, Heading, Row, Term};

use crate::rdf::{Document, triples};

pub(crate) type Solution = BTreeMap<String, Term>;

pub(crate) fn solutions(heading: &Heading, rows: &[Row]) -> Vec<Solution> {
    rows.iter()
        .map(|row| {
            heading
                .variables
                .iter()
                .cloned()
                .zip(row.iter().cloned())
                .filter(|(_, term)| term.is_bound())
                .collect()
        })
        .collect()
}

/// The solutions in a file, as a report would have them.
pub(crate) fn read(path: &Path, heading: &Heading) -> Result<Vec<Solution>> {
    let yes_or_no = |yes: bool| vec![Solution::new(); yes.into()];
    if heading.form == Form::Graph {
        let mut triples = triples(path, 0)?;
        triples.sort();
        triples.dedup();
        return Ok(solutions(heading, &triples.into_iter().map(Row::from).collect::<Vec<_>>()));
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    if let Some(format) = QueryResultsFormat::from_extension(&extension) {
        return match QueryResultsParser::from_format(format).for_reader(File::open(path)?)? {
            ReaderQueryResultsParserOutput::Boolean(yes) => Ok(yes_or_no(yes)),
            ReaderQueryResultsParserOutput::Solutions(solutions) => solutions
                .map(|solution| {
                    Ok(solution?
                        .iter()
                        .map(|(variable, term)| (variable.as_str().into(), term.into()))
                        .collect())
                })
                .collect(),
        };
    }
    let document = Document::read(path)?;
    if let Some(answer) = document.all(None, "boolean").pop() {
        return Ok(yes_or_no(answer.as_boolean() == Some(true)));
    }
    let mut solutions = document.all(None, "solution");
    solutions.sort_by_key(|solution| document.one(solution, "index").ok());
    let binding = |binding: Term| {
        Ok((document.one(&binding, "variable")?.lexical().into(), document.one(&binding, "value")?))
    };
    solutions
        .iter()
        .map(|solution| document.all(Some(solution), "binding").into_iter().map(binding).collect())
        .collect()
}

/// The standard leaves the spelling of a computed number open, but not its type.
fn agree(ours: &Term, theirs: &Term) -> bool {
    let values = ours.as_numeric().zip(theirs.as_numeric()).map(|(a, b)| (a.to_f64(), b.to_f64()));
    let booleans = ours.as_boolean().zip(theirs.as_boolean());
    ours == theirs
        || ours.datatype() == theirs.datatype()
            && (values.is_some_and(|(a, b)| (a - b).abs() <= b.abs() * 1e-12)
                || booleans.is_some_and(|(a, b)| a == b))
}

/// Whether each of ours can be paired with one of theirs, under one renaming of blank nodes.
fn pair_up(ours: &[Solution], theirs: &[&Solution], renaming: &[(Term, Term)], in_order: bool) -> bool {
    let Some((first, rest)) = ours.split_first() else { return theirs.is_empty() };
    for (position, candidate) in theirs.iter().enumerate().take(if in_order { 1 } else { usize::MAX }) {
        let mut extended = renaming.to_vec();
        let mut fits = |a: &Term, b: &Term| match extended.iter().find(|(x, y)| x == a || y == b) {
            _ if !a.is_blank() || !b.is_blank() => agree(a, b),
            Some((x, y)) => x == a && y == b,
            None => extended.push_mut((a.clone(), b.clone())).0.is_blank(),
        };
        if first.keys().eq(candidate.keys())
            && first.values().zip(candidate.values()).all(|(a, b)| fits(a, b))
        {
            let is_done =
                pair_up(rest, &[&theirs[..position], &theirs[position + 1..]].concat(), &extended, in_order);
            // Without a choice about blank nodes, any other candidate would do no better.
            if is_done || extended.len() == renaming.len() {
                return is_done;
            }
        }
    }
    false
}

pub(crate) fn compare(ours: &[Solution], theirs: &[Solution], in_order: bool) -> Result<()> {
    ensure!(
        ours.len() == theirs.len() && pair_up(ours, &theirs.iter().collect::<Vec<_>>(), &[], in_order),
        "\n  got      {ours:?}\n  expected {theirs:?}"
    );
    Ok(())
}
