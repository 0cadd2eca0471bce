//! A report as one line of JSON: SPARQL's results document, with the query, the time and the windows.

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};
use tripletide_model::{Form, Report, Row, Term, WindowBounds};

pub(super) fn write(output: &mut impl Write, report: &Report, timed: bool) -> io::Result<()> {
    serde_json::to_writer(&mut *output, &document(report, timed))?;
    output.write_all(b"\n")
}

/// A report as `jsonl` has it, or without its times if it is not `timed`.
pub fn document(report: &Report, timed: bool) -> impl Serialize {
    let variables = &report.heading.variables[..];
    let is_ask = report.heading.form == Form::Ask;
    let solutions = |rows| Solutions { bindings: Bindings { variables, rows } };
    Document {
        query: &report.heading.query,
        time: timed.then(|| report.time.to_string()),
        windows: timed.then(|| report.windows.iter().map(Window::from).collect()),
        head: Head { vars: (!is_ask).then_some(variables) },
        boolean: is_ask.then_some(!report.rows.is_empty()),
        results: (!is_ask).then(|| solutions(&report.rows)),
        removed: report.removed.as_ref().filter(|_| !is_ask).map(|rows| solutions(rows)),
    }
}

/// Some rows as a SPARQL results document, and nothing more.
pub fn results<'a>(variables: &'a [String], rows: &'a [Row]) -> impl Serialize + 'a {
    Results {
        head: Head { vars: Some(variables) },
        results: Solutions { bindings: Bindings { variables, rows } },
    }
}

#[derive(serde::Serialize)]
struct Results<'a> {
    head: Head<'a>,
    results: Solutions<'a>,
}

#[derive(serde::Serialize)]
struct Document<'a> {
    query: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    windows: Option<Vec<Window<'a>>>,
    head: Head<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    boolean: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    results: Option<Solutions<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    removed: Option<Solutions<'a>>,
}

#[derive(serde::Serialize)]
struct Window<'a> {
    name: &'a str,
    start: Option<String>,
    end: String,
}

impl<'a> From<&'a WindowBounds> for Window<'a> {
    fn from(bounds: &'a WindowBounds) -> Self {
        Self {
            name: &bounds.name,
            start: bounds.start.map(|start| start.to_string()),
            end: bounds.end.to_string(),
        }
    }
}

#[derive(serde::Serialize)]
struct Head<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    vars: Option<&'a [String]>,
}

#[derive(serde::Serialize)]
struct Solutions<'a> {
    bindings: Bindings<'a>,
}

struct Bindings<'a> {
    variables: &'a [String],
    rows: &'a [Row],
}

impl Serialize for Bindings<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows.iter().map(|row| Binding { variables: self.variables, row }))
    }
}

struct Binding<'a> {
    variables: &'a [String],
    row: &'a Row,
}

impl Serialize for Binding<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bound = self.variables.iter().zip(self.row).filter(|(_, term)| term.is_bound());
        serializer.collect_map(bound.map(|(variable, term)| (variable, Value(term))))
    }
}

struct Value<'a>(&'a Term);

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(term) = self;
        let mut map = serializer.serialize_map(None)?;
        let kind = match term {
            _ if term.is_iri() => "uri",
            _ if term.is_blank() => "bnode",
            _ => "literal",
        };
        map.serialize_entry("type", kind)?;
        map.serialize_entry("value", &term.lexical())?;
        match (term.as_string(), term.datatype()) {
            (Some((_, Some(language))), _) => map.serialize_entry("xml:lang", language)?,
            (None, Some(datatype)) => map.serialize_entry("datatype", datatype)?,
            _ => {}
        }
        map.end()
    }
}
