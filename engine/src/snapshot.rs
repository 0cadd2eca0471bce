//! All that a standing query must keep to go on after a restart as if there had been none.
//!
//! A dataflow's state follows from what its windows hold, so a snapshot has the events and not the
//! state. These types are stored: a change to them is a new version of the stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tripletide_model::{Event, Expiration, Row, Timestamp};
use tripletide_operators::Seeds;

pub(crate) struct Snapshot {
    pub outline: Outline,
    /// The events that the outline has a place for, in its order.
    pub events: Vec<Arc<Event>>,
    /// The rows that `Outline::previous` counts.
    pub rows: Vec<Row>,
}

/// A snapshot without its terms.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outline {
    pub clock: ClockOutline,
    /// The time of the dataflow's latest close; `None` if it has had none.
    pub closed: Option<Timestamp>,
    /// The time of the last report, and its ordinal.
    pub reported: Option<(Timestamp, u64)>,
    /// Where the knowledge has changed since the last close, how often that close had each row.
    pub previous: Vec<i64>,
    pub seeds: Vec<(u128, u128)>,
    pub latest_tick: Option<(i64, i64)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ClockOutline {
    pub windows: Vec<WindowOutline>,
    pub alarms: Vec<Timestamp>,
    pub extent: Option<(Timestamp, Timestamp)>,
    pub done: Option<Timestamp>,
    pub is_fresh: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct WindowOutline {
    pub waiting: Vec<(Timestamp, Expiration)>,
    pub ready: Vec<Expiration>,
    /// Each with whether it has an event.
    pub held: Vec<(Expiration, bool)>,
    pub partial: u64,
    pub steps: Vec<(Timestamp, i64, Vec<Expiration>)>,
    pub counted: i64,
    pub closed: i64,
    pub latest: Option<Timestamp>,
}

impl Outline {
    /// The seeds for the dataflow that is to be restored, which will make the latest tick again.
    pub(crate) fn to_seeds(&self) -> Seeds {
        let repeated = i64::from(self.closed.is_some());
        Seeds {
            inherited: self.seeds.iter().copied().collect(),
            latest: self.latest_tick.map(|(time, repeats)| (time, repeats - repeated)),
            ..Seeds::default()
        }
    }
}
