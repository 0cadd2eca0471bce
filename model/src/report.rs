//! What a query reports at a close.

use std::fmt::Write;
use std::sync::Arc;

use foldhash::HashMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use smallvec::SmallVec;

use crate::{Event, Term, Timestamp};
use serde::{Deserialize, Serialize};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// One solution: a term, or [`Term::UNBOUND`], for each variable.
pub type Row = SmallVec<Term, 3>;

/// The kind of answer that a query gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// `SELECT`: rows.
    Select,
    /// `ASK`: one row without columns for yes, and none for no.
    Ask,
    /// `CONSTRUCT` or `DESCRIBE`: a row for each triple, and its graph if the template names any.
    Graph,
}

/// What all the reports of one query have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heading {
    /// The query's name: an IRI or a bare word.
    pub query: String,
    /// The kind of answer.
    pub form: Form,
    /// The name of each column, without its `?`.
    pub variables: Vec<String>,
    /// The prefixes that the query declares, each with its colon, and their IRIs.
    pub prefixes: Vec<(String, String)>,
}

/// The stretch of time that a window covered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowBounds {
    /// The window's name.
    pub name: Arc<str>,
    /// The window held events after this time. Count windows and `[ALL]` have no such time.
    pub start: Option<Timestamp>,
    /// The window held events up to and including this time.
    pub end: Timestamp,
}

/// A query's answer at one close.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The query's name and columns.
    pub heading: Arc<Heading>,
    /// The close.
    pub time: Timestamp,
    /// How many reports of this query came before this one with the same time.
    pub ordinal: u64,
    /// The bounds of each window.
    pub windows: Vec<WindowBounds>,
    /// The rows, in the query's order and then in the order of terms.
    pub rows: Vec<Row>,
    /// For a live view, the rows that it no longer has; `rows` are those that it gained.
    pub removed: Option<Vec<Row>>,
}

impl Report {
    /// Whether it has no rows, added or removed.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.removed.as_ref().is_none_or(Vec::is_empty)
    }

    /// The value of a variable in one of the rows; `None` if it has none.
    pub fn get(&self, row: usize, variable: &str) -> Option<&Term> {
        let column = self.heading.variables.iter().position(|name| name == variable)?;
        self.rows.get(row)?.get(column).filter(|term| term.is_bound())
    }

    /// The events that a `CONSTRUCT` report stands for: one, named after the query and the time,
    /// and one for each graph that the template names. Other forms have none.
    pub fn events(&self) -> Vec<Event> {
        let own_name = self.event_name();
        let named = |row: &Row| row.get(3).filter(|graph| graph.is_bound()).cloned();
        let mut events: Vec<Event> = Vec::new();
        let mut positions = HashMap::default();
        let (inside, outside): (Vec<_>, Vec<_>) = self.rows.iter().partition(|row| named(row).is_some());
        for row in inside.into_iter().chain(outside).filter(|_| self.heading.form == Form::Graph) {
            // As in a file, a default-graph triple about a graph's name belongs to that graph.
            let about_graph = || positions.contains_key(&row[0]).then(|| row[0].clone());
            let name = named(row).or_else(about_graph).unwrap_or_else(|| own_name.clone());
            let position = *positions.entry(name.clone()).or_insert_with(|| {
                events.push(Event { name, time: self.time, triples: Vec::new() });
                events.len() - 1
            });
            events[position].triples.push([0, 1, 2].map(|column| row[column].clone()));
        }
        events
    }

    fn event_name(&self) -> Term {
        let query = &self.heading.query;
        let mut name = match oxrdf::NamedNodeRef::new(query) {
            Ok(_) => query.clone(),
            Err(_) => format!("urn:tripletide:{}", utf8_percent_encode(query, RESERVED)),
        };
        let _ = write!(name, "/{}", self.time);
        if self.ordinal > 0 {
            let _ = write!(name, "/{}", self.ordinal + 1);
        }
        Term::iri(&name)
    }
}
