//! Reports as one CSV or TSV table: the time, the query if there are several, and every variable.

use std::io::{self, Write};
use std::sync::Arc;

use oxrdf::Variable;
use sparesults::{QueryResultsFormat, QueryResultsSerializer};
use tripletide_model::{Form, Heading, Report, Term};

/// What makes a spreadsheet take a cell for a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];
/// The column in which an `ASK` answers.
const ANSWER: &str = "boolean";

pub(super) struct Delimited {
    format: QueryResultsFormat,
    columns: Vec<Variable>,
    time: Option<Variable>,
    query: Option<Variable>,
    header_length: usize,
}

impl Delimited {
    /// Writes the header.
    pub(super) fn start(
        output: &mut impl Write,
        format: QueryResultsFormat,
        headings: &[Arc<Heading>],
        timed: bool,
    ) -> io::Result<Self> {
        let mut variables: Vec<Variable> = Vec::new();
        for name in headings.iter().flat_map(|heading| column_names(heading)) {
            if !variables.iter().any(|variable| variable.as_str() == name) {
                variables.push(Variable::new_unchecked(name));
            }
        }
        let own_column = |name: &str| {
            let mut name = name.to_owned();
            while variables.iter().any(|variable| variable.as_str() == name) {
                name.insert_str(0, "report_");
            }
            Variable::new_unchecked(name)
        };
        let (time, query) =
            (timed.then(|| own_column("time")), (headings.len() > 1).then(|| own_column("query")));
        let columns: Vec<_> = time.iter().chain(&query).cloned().chain(variables).collect();
        let serializer = QueryResultsSerializer::from_format(format);
        let header = serializer.serialize_solutions_to_writer(Vec::new(), columns.clone())?.finish()?;
        output.write_all(&header)?;
        Ok(Self { format, columns, time, query, header_length: header.len() })
    }

    pub(super) fn write(&self, output: &mut impl Write, report: &Report) -> io::Result<()> {
        let serializer = QueryResultsSerializer::from_format(self.format);
        let mut serializer = serializer.serialize_solutions_to_writer(Vec::new(), self.columns.clone())?;
        let variables: Vec<_> = column_names(&report.heading).map(Variable::new_unchecked).collect();
        let own = [(&self.time, report.time.into()), (&self.query, Term::string(&report.heading.query))];
        let own: Vec<_> =
            own.iter().filter_map(|(column, term)| Some((column.as_ref()?, self.cell(term)?))).collect();
        let answer = [[Term::from(!report.rows.is_empty())].into_iter().collect()];
        for row in if report.heading.form == Form::Ask { &answer[..] } else { &report.rows } {
            let cells =
                variables.iter().zip(row).filter_map(|(column, term)| Some((column, self.cell(term)?)));
            let cells: Vec<_> = cells.collect();
            serializer.serialize(own.iter().chain(&cells).map(|(column, cell)| (*column, cell)))?;
        }
        output.write_all(&serializer.finish()?[self.header_length..])
    }

    /// CSV writes text bare, so text that a spreadsheet would run gets the apostrophe that stops it.
    fn cell(&self, term: &Term) -> Option<oxrdf::Term> {
        let text = term.lexical();
        if self.format == QueryResultsFormat::Csv
            && text.starts_with(FORMULA_STARTS)
            && !is_signed_value(term)
        {
            return Some(oxrdf::Literal::from(format!("'{text}")).into());
        }
        term.to_oxrdf()
    }
}

fn is_signed_value(term: &Term) -> bool {
    let is_duration = term.xsd_type().is_some_and(|name| name.ends_with("uration"));
    term.as_numeric().is_some()
        || is_duration && term.lexical()[1..].chars().all(|c| c == '.' || c.is_alphanumeric())
}

fn column_names(heading: &Heading) -> impl Iterator<Item = &str> {
    heading.variables.iter().map(String::as_str).chain((heading.form == Form::Ask).then_some(ANSWER))
}
