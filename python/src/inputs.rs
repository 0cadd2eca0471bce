//! What `_sources.py` has made of a caller's arguments, as the library's inputs.

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tripletide::{
    Input, Knowledge, LONGEST_QUERY, Lineup, Query, QueryParser, RdfFormat, RecordOptions, parse_mapping,
};
use tripletide_datasets::write_events;

use crate::errors::{Result, invalid};
use crate::values::FromPython;

pub(crate) fn parse<T: FromStr<Err: Display>>(text: Option<&String>) -> Result<Option<T>> {
    text.map(|text| text.parse().map_err(|error| invalid(format!("{text:?}: {error}")))).transpose()
}

#[derive(FromPyObject)]
pub(crate) struct Source {
    /// The path, unless there is content.
    name: PathBuf,
    content: Option<PyBackedBytes>,
    format: Option<String>,
}

impl Source {
    fn open(&self) -> Result<Input> {
        let input = match &self.content {
            Some(content) => Input::text(&self.name.to_string_lossy(), &content[..]),
            None => Input::file(&self.name)?,
        };
        Ok(parse::<tripletide::Format>(self.format.as_ref())?.into_iter().fold(input, Input::with_format))
    }

    /// A parser for a query, a mapping or rules, and their text.
    pub(crate) fn text(&self) -> Result<(QueryParser, String)> {
        let (input, name) = (self.open()?, self.name.file_stem().unwrap_or_default().to_string_lossy());
        let parser = QueryParser::new().with_origin(input.name(), input.base_iri()).with_name(name);
        Ok((parser, input.read_text(LONGEST_QUERY)?))
    }
}

#[derive(FromPyObject)]
pub(crate) struct Data {
    source: Source,
    /// That of its stream or its graph.
    pub name: Option<String>,
    time_field: Option<String>,
    mapping: Option<Source>,
    fields: Vec<String>,
    time_unit: Option<String>,
    date_order: Option<String>,
    decimal: Option<String>,
    encoding: Option<String>,
}

impl Data {
    pub(crate) fn open(&self) -> Result<Input> {
        let mapping = self.mapping.as_ref().map(Source::text).transpose()?;
        let input = self.source.open()?.with_records(RecordOptions {
            time_fields: self.time_field.iter().cloned().collect(),
            time_unit: parse(self.time_unit.as_ref())?,
            date_order: parse(self.date_order.as_ref())?,
            decimal: parse(self.decimal.as_ref())?,
            fields: self.fields.clone(),
            mapping: mapping.map(|(parser, text)| parse_mapping(&parser, &text)).transpose()?,
            stream: self.name.clone(),
        });
        Ok(self.encoding.iter().try_fold(input, |input, label| input.with_encoding(label))?)
    }
}

#[derive(FromPyObject)]
pub(crate) struct Background {
    data: Vec<Data>,
    ontology: Vec<Data>,
    rules: Vec<Source>,
    entailment: Option<String>,
}

impl Background {
    pub(crate) fn load(&self, queries: &[Query]) -> Result<Knowledge> {
        let mut knowledge = Knowledge::new();
        parse(self.entailment.as_ref())?
            .into_iter()
            .for_each(|entailment| knowledge.set_entailment(entailment));
        for rules in &self.rules {
            let (parser, text) = rules.text()?;
            knowledge.add_rules(parser.parse_rules(&text)?);
        }
        for ontology in &self.ontology {
            knowledge.load_ontology(ontology.open()?)?;
        }
        let properties = Lineup::properties(queries, &knowledge);
        for data in &self.data {
            for graph in Lineup::graph_names(queries, data.name.as_deref()) {
                knowledge.load_data(data.open()?.with_properties(&properties), graph.as_deref())?;
            }
        }
        Ok(knowledge)
    }
}

#[pyfunction]
pub(crate) fn events_as_nquads(events: &Bound<'_, PyAny>) -> Result<Vec<u8>> {
    let (py, events, mut text) = (events.py(), FromPython::new().events(events)?, Vec::new());
    py.detach(|| write_events(&mut text, RdfFormat::NQuads, &events))?;
    Ok(text)
}

#[pyfunction]
pub(crate) fn statements_as_nquads(statements: &Bound<'_, PyAny>) -> Result<Vec<u8>> {
    let (mut terms, mut text) = (FromPython::new(), Vec::new());
    for statement in statements.try_iter()? {
        statements.py().check_signals()?;
        let ([subject, predicate, object], graph) = terms.statement(&statement?)?;
        write!(text, "{subject} {predicate} {object}")?;
        if graph.is_bound() { writeln!(text, " {graph} .") } else { writeln!(text, " .") }?;
    }
    Ok(text)
}
