//! How the records of CSV and JSON become RDF.

use std::fmt::Debug;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripletide_model::{Term, Triple};

/// Without a mapping, the IRI of a field's property is this and the field's name.
pub const FIELD_NAMESPACE: &str = "urn:tripletide:field:";

/// How to read the records of CSV and JSON.
#[derive(Clone, Debug, Default)]
pub struct RecordOptions {
    /// The field that gives a record its time: the first of these that it has.
    pub time_fields: Vec<String>,
    /// What a time counts since 1970, if it is a number whose length does not show it.
    pub time_unit: Option<TimeUnit>,
    /// Whether 03/04/2026 is in April or in March.
    pub date_order: Option<DateOrder>,
    /// Whether 1,234 is more than a thousand or less than two.
    pub decimal: Option<DecimalMark>,
    /// The names of the columns of CSV that has no header.
    pub fields: Vec<String>,
    /// What makes a record's triples, in place of one property for each field.
    pub mapping: Option<Shaping>,
    /// What a mapping sees as `?STREAM`.
    pub stream: Option<String>,
}

impl RecordOptions {
    pub(crate) fn or(self, defaults: Self) -> Self {
        let either = |own: Vec<String>, default| if own.is_empty() { default } else { own };
        Self {
            time_fields: either(self.time_fields, defaults.time_fields),
            time_unit: self.time_unit.or(defaults.time_unit),
            date_order: self.date_order.or(defaults.date_order),
            decimal: self.decimal.or(defaults.decimal),
            fields: either(self.fields, defaults.fields),
            mapping: self.mapping.or(defaults.mapping),
            stream: self.stream.or(defaults.stream),
        }
    }

    /// Whether they show that the input is records.
    pub(crate) fn are_given(&self) -> bool {
        !self.time_fields.is_empty() || !self.fields.is_empty() || self.mapping.is_some()
    }
}

/// The unit of a time that is a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum TimeUnit {
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "ms")]
    Milliseconds,
    #[serde(rename = "us")]
    Microseconds,
    #[serde(rename = "ns")]
    Nanoseconds,
}

/// The order of a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
}

/// What comes before a number's fraction. The other may group its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    /// As in 21.5.
    Point,
    /// As in 21,5.
    Comma,
}

macro_rules! from_names {
    ($($choice:ty),*) => {$(
        impl FromStr for $choice {
            type Err = serde::de::value::Error;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                Self::deserialize(name.to_lowercase().into_deserializer())
            }
        }
    )*};
}
from_names!(TimeUnit, DateOrder, DecimalMark);

/// A mapping from records to triples.
#[derive(Clone, Debug)]
pub enum Shaping {
    /// A JSON-LD context.
    Context(Arc<Value>),
    /// A query.
    Query(Arc<dyn Template>),
}

/// Adds to a list the triples for a row of values, given the event's name, which seeds any new values.
pub type Shaper = Box<dyn FnMut(&[Term], &Term, &mut Vec<Triple>) -> Result<(), String>>;

/// A compiled query, which this crate cannot evaluate by itself.
pub trait Template: Debug + Send + Sync {
    /// The name of each value in a row, and whether it is a mistake if no column has that name.
    fn fields(&self) -> &[(String, bool)];

    /// An evaluator for this thread, which fails once that has worked for any `time_limit`.
    fn start(&self, time_limit: Option<Duration>) -> Shaper;
}
