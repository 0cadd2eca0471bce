//! What can be changed about a stream or a query while it runs. These types are stored, as JSON.

use serde::{Deserialize, Serialize};
use tripletide_model::{Span, Timestamp};

use crate::Error;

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
}

impl Default for StreamSettings {
    fn default() -> Self {
        Self { lateness: Span::from_micros(1_000_000), time_property: None, retention: Retention::default() }
    }
}

impl StreamSettings {
    pub(super) fn check(&self) -> Result<(), Error> {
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
