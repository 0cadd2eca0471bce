//! A clock without its events. These types are stored: a change to them is a new version of the stored format.

use serde::{Deserialize, Serialize};
use tripletide_model::{Expiration, Timestamp};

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
