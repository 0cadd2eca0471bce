//! The time of day, which a test can control.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tripletide_model::Timestamp;

use crate::service::lock;

/// The system's clock, or one that moves only when it is told to.
#[derive(Clone, Debug, Default)]
pub struct WallClock(Option<Arc<Mutex<Timestamp>>>);

impl WallClock {
    /// A clock that stands at `time`. Its clones move with it.
    pub fn controlled(time: Timestamp) -> Self {
        Self(Some(Arc::new(Mutex::new(time))))
    }

    /// Moves a controlled clock on. [`Hub::sync`](super::Hub::sync) then does what has come due.
    pub fn advance(&self, by: Duration) {
        for mut time in self.0.iter().map(|time| lock(time)) {
            *time = *time + by.into();
        }
    }

    /// The time.
    pub fn now(&self) -> Timestamp {
        self.0.as_ref().map_or_else(Timestamp::now, |time| *lock(time))
    }
}
