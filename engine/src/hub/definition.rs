//! What a standing query is registered with.

use serde::{Deserialize, Serialize};
use tripletide_model::{Form, Timestamp};
use tripletide_queries::{Catalog, Emit, Extent, Query, QueryParser};

use super::check_name;
use crate::Error;

/// What a subscriber gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    /// The rows.
    #[default]
    Bindings,
    /// The rows, and the whole events that matched: the one event of a query that reads each alone,
    /// or else those whose names the rows hold.
    Events,
    /// Only that there was a report, and when.
    Signal,
}

/// A standing query, as it is registered. It is stored, as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// The query, in any dialect.
    pub text: String,
    /// The stream that plain SPARQL reads. Without one, it is a live view of the static data.
    pub stream: Option<String>,
    /// The window through which plain SPARQL reads the stream, such as `RANGE PT1M STEP PT5S`.
    /// Without one, it reads each event alone.
    pub window: Option<String>,
    /// If present, it reads the events of this time and later, stored ones included. Otherwise it
    /// reads those that arrive from now on.
    pub from: Option<Timestamp>,
    /// What its subscribers get.
    pub notify: Notify,
}

impl Definition {
    /// A query with nothing else said about it.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(super) fn parse(&self, parser: &QueryParser, name: &str) -> Result<Query, Error> {
        let refuse = |message: &str| Err(Error::Invalid(message.into()));
        let window = self.window.as_deref().map(str::parse::<Extent>).transpose().map_err(Error::Invalid)?;
        let mut parser = parser.clone().with_name(name);
        if let Some(stream) = &self.stream {
            check_name("stream", stream)?;
            parser = parser.with_stream(stream, window);
        }
        let query = parser.parse(&self.text)?;
        let is_declared = |stream: &String| query.windows().iter().all(|window| window.stream == *stream);
        let names_events = || {
            let plan = query.plan(&Catalog::default());
            let lists = |plan: tripletide_queries::plan::Plan| {
                plan.patterns().any(|pattern| pattern.graph.is_some() && !pattern.windows.is_empty())
            };
            plan.is_ok_and(lists) && query.heading().form != Form::Ask
        };
        let reads_each_alone = matches!(query.windows(), [only] if only.extent == Extent::Each);
        match self.notify {
            _ if !query.is_plain() && (window.is_some() || !self.stream.iter().all(is_declared)) => {
                refuse("`stream` and `window` are for plain SPARQL, and this query declares its own windows")
            }
            _ if window.is_some() && self.stream.is_none() => refuse("`window` needs a `stream`"),
            _ if self.from.is_some() && query.windows().is_empty() => {
                refuse("`from` needs a query that reads a stream")
            }
            Notify::Events if query.emit() == Emit::Removed => {
                refuse("the events of a DSTREAM report have left the window, and so cannot be delivered")
            }
            Notify::Events if !reads_each_alone && !names_events() => refuse(
                "to deliver events from a window, match them with GRAPH ?event { … } and select ?event",
            ),
            _ => Ok(query),
        }
    }
}
