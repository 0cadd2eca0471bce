//! What can be changed about a stream or a query while it runs. These types are stored, as JSON.

use serde::{Deserialize, Serialize};
use tripletide_model::{Span, Timestamp};

use crate::{DateOrder, DecimalMark, Error, QueryParser, RecordOptions, TimeUnit, parse_mapping};

/// When the oldest events or reports are removed. The default is never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Once they have been stored for this long.
    pub age: Option<Span>,
    /// Once they and the later ones take more than this many bytes.
    pub bytes: Option<u64>,
}

impl Retention {
    pub(super) fn is_set(self) -> bool {
        self != Self::default()
    }

    /// Whether to remove what was `stored` then, given the bytes that it and all that follows take.
    pub(super) fn removes(self, stored: Timestamp, bytes: u64, now: Timestamp) -> bool {
        self.age.is_some_and(|age| now - stored > age) || self.bytes.is_some_and(|most| bytes > most)
    }
}

/// A stream's settings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StreamSettings {
    /// How far the watermark stays behind the greatest timestamp.
    pub lateness: Span,
    /// The IRI of the property that gives an event its time, in place of `prov:generatedAtTime`.
    pub time_property: Option<String>,
    /// When events are removed.
    pub retention: Retention,
    /// How the records of CSV and JSON become events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<RecordSettings>,
}

/// [`RecordOptions`] as they are stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecordSettings {
    /// The field that gives a record its time.
    pub time_field: Option<String>,
    /// What a time that is a number counts.
    pub time_unit: Option<TimeUnit>,
    /// The order of a date that ends with its year.
    pub date_order: Option<DateOrder>,
    /// What comes before a number's fraction.
    pub decimal: Option<DecimalMark>,
    /// The names of the columns of CSV that has no header.
    pub fields: Vec<String>,
    /// The text of a `CONSTRUCT` query or of a JSON-LD context.
    pub mapping: Option<String>,
}

impl RecordSettings {
    /// Reads the mapping.
    pub fn options(&self, parser: &QueryParser) -> Result<RecordOptions, Error> {
        let parser = parser.clone().with_origin("mapping", super::BASE_IRI);
        Ok(RecordOptions {
            time_fields: self.time_field.iter().cloned().collect(),
            time_unit: self.time_unit,
            date_order: self.date_order,
            decimal: self.decimal,
            fields: self.fields.clone(),
            stream: None,
            mapping: self.mapping.as_ref().map(|text| parse_mapping(&parser, text)).transpose()?,
        })
    }
}

impl Default for StreamSettings {
    fn default() -> Self {
        Self {
            lateness: Span::from_micros(1_000_000),
            time_property: None,
            retention: Retention::default(),
            records: None,
        }
    }
}

impl StreamSettings {
    /// How its records are read.
    pub fn record_options(&self, parser: &QueryParser) -> Result<RecordOptions, Error> {
        self.records.as_ref().map_or(Ok(RecordOptions::default()), |records| records.options(parser))
    }

    pub(super) fn check(&self, parser: &QueryParser) -> Result<(), Error> {
        self.record_options(parser)?;
        let error = self.time_property.as_deref().and_then(|iri| oxrdf::NamedNodeRef::new(iri).err());
        error.map_or(Ok(()), |error| Err(Error::Invalid(format!("time_property is not a full IRI: {error}"))))
    }
}

/// What happens to reports that come faster than a subscription's rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Overflow {
    /// They wait their turn.
    #[default]
    Delay,
    /// All but the latest are skipped. They are still stored.
    Latest,
}

/// How a query's reports are kept and delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QuerySettings {
    /// The most reports that a subscriber gets in a second.
    pub rate: Option<f64>,
    /// What happens to those beyond the rate.
    pub overflow: Overflow,
    /// Where the server posts them. The hub only keeps this.
    pub webhook: Option<String>,
    /// When they are removed.
    pub retention: Retention,
}

impl QuerySettings {
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.rate.is_some_and(|rate| !(1e-6..=1e9).contains(&rate)) {
            return Err(Error::Invalid("a rate is from 0.000001 to 1000000000 reports a second".into()));
        }
        Ok(())
    }
}
