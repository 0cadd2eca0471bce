//! Mappings from the records of CSV and JSON to triples.

use std::sync::Arc;

use serde_json::Value;
use tripletide_datasets::{Shaper, Shaping, Template};
use tripletide_operators::Mapper;
use tripletide_queries::mapping::MappingPlan;
use tripletide_queries::{QueryError, QueryParser};

/// Reads a mapping for [`RecordOptions`](crate::RecordOptions): a SPARQL `CONSTRUCT` query whose
/// variables are fields, or a JSON-LD context.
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

    fn start(&self) -> Shaper {
        let mut mapper = Mapper::new(&self.plan);
        Box::new(move |values, seed, triples| mapper.map(values, seed, triples))
    }
}
