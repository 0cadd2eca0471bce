//! An answer in SPARQL's XML results format.

use std::io::{self, Write};

use oxrdf::Variable;
use sparesults::{QueryResultsFormat, QueryResultsSerializer};
use tripletide_model::{Form, Report};

/// Writes the answer of a one-shot query as SPARQL XML results.
pub fn write_xml(output: impl Write, answer: &Report) -> io::Result<()> {
    let serializer = QueryResultsSerializer::from_format(QueryResultsFormat::Xml);
    if answer.heading.form == Form::Ask {
        return serializer.serialize_boolean_to_writer(output, !answer.rows.is_empty()).map(drop);
    }
    let variables: Vec<_> = answer.heading.variables.iter().map(Variable::new_unchecked).collect();
    let mut solutions = serializer.serialize_solutions_to_writer(output, variables.clone())?;
    for row in &answer.rows {
        let bound = variables.iter().zip(row).filter_map(|(name, term)| Some((name, term.to_oxrdf()?)));
        solutions.serialize(bound.collect::<Vec<_>>().iter().map(|(name, term)| (*name, term)))?;
    }
    solutions.finish().map(drop)
}
