//! How far a stream has certainly got.

use tripletide_model::{Span, Timestamp};

/// Before every event.
pub(crate) const START: Timestamp = Timestamp::from_micros(i64::MIN / 2);
/// After every close.
pub(crate) const END: Timestamp = Timestamp::from_micros(i64::MAX / 2);

/// A stream's greatest timestamp, less the lateness that it is allowed.
#[derive(Clone, Copy)]
pub(crate) struct Watermark {
    lateness: Span,
    time: Timestamp,
}

impl Watermark {
    pub(crate) fn new(lateness: Span) -> Self {
        Self { lateness, time: START }
    }

    pub(crate) fn time(self) -> Timestamp {
        self.time
    }

    /// Takes note of an event's time, and says whether that event is late.
    pub(crate) fn observe(&mut self, time: Timestamp) -> bool {
        self.advance_to(time - self.lateness);
        time < self.time
    }

    pub(crate) fn advance_to(&mut self, time: Timestamp) {
        self.time = self.time.max(time);
    }
}
