//! Mappings from the records of CSV and JSON to triples.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tripletide_datasets::{Shaper, Shaping, Template};
use tripletide_operators::Mapper;
use tripletide_queries::mapping::MappingPlan;
use tripletide_queries::{QueryError, QueryParser};

/// Reads a mapping for [`RecordOptions`](crate::RecordOptions): a SPARQL `CONSTRUCT` query whose
/// variables are fields, or a JSON-LD context.
///
/// ```
/// use tripletide::{Input, Knowledge, QueryParser, RecordOptions, Replay, parse_mapping};
///
/// let mapping = parse_mapping(&QueryParser::new(), "CONSTRUCT { [] <urn:degrees> ?degrees } WHERE {}")?;
/// let records = RecordOptions { time_fields: vec!["at".into()], mapping: Some(mapping), ..Default::default() };
/// let input = Input::text("rooms.csv", "at,degrees\n2026-01-01 09:00,21\n").with_records(records);
/// let query = QueryParser::new().with_stream("rooms", None).parse("SELECT ?t { [] <urn:degrees> ?t }")?;
/// let reports = Replay::new(Knowledge::new()).query(query).stream("rooms", input).reports()?;
/// assert_eq!(reports[0].get(0, "t"), Some(&21.into()));
/// # Ok::<(), tripletide::Error>(())
/// ```
pub fn parse_mapping(parser: &QueryParser, text: &str) -> Result<Shaping, QueryError> {
    if text.trim_start().starts_with(['{', '[']) {
        let mut document: Value = serde_json::from_str(text)
            .map_err(|error| parser.error_at(text, error.line(), format!("invalid JSON: {error}")))?;
        let context = document.get_mut("@context").map(Value::take).unwrap_or(document);
        return Ok(Shaping::Context(Arc::new(context)));
    }
    let plan = parser.parse_mapping(text)?;
    let fields = plan.fields.iter().map(|(_, name, is_required)| (name.clone(), *is_required)).collect();
    Ok(Shaping::Query(Arc::new(Construct { plan, fields })))
}

#[derive(Debug)]
struct Construct {
    plan: MappingPlan,
    fields: Vec<(String, bool)>,
}

impl Template for Construct {
    fn fields(&self) -> &[(String, bool)] {
        &self.fields
    }

    fn start(&self, time_limit: Option<Duration>) -> Shaper {
        let mut mapper = Mapper::new(&self.plan, time_limit);
        Box::new(move |values, seed, triples| mapper.map(values, seed, triples))
    }
}
