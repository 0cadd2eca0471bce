//! The closes that come round by themselves, whether or not there are events.

use tripletide_model::{Span, Timestamp, WindowBounds};
use tripletide_queries::{Extent, Query, Window};

/// The multiples of each window's step, or of the period that the query gives instead.
#[derive(Clone)]
pub(crate) struct Schedule {
    steps: Vec<Span>,
    period: Option<Span>,
}

impl Schedule {
    pub(crate) fn new(query: &Query) -> Self {
        let steps = query.windows().iter().filter_map(|window| step(window.extent));
        Self {
            steps: query.period().map_or_else(|| steps.collect(), |period| vec![period]),
            period: query.period(),
        }
    }

    /// The first close at or after `time`.
    pub(crate) fn first_from(&self, time: Timestamp) -> Option<Timestamp> {
        self.steps.iter().map(|step| time.ceil(*step)).min()
    }

    /// The last close before `time`.
    pub(super) fn last_before(&self, time: Timestamp) -> Option<Timestamp> {
        self.steps.iter().map(|step| (time - Span::INSTANT).floor(*step)).max()
    }

    /// When every window has closed at or after `time`.
    pub(super) fn all_from(&self, time: Timestamp) -> Timestamp {
        self.steps.iter().map(|step| time.ceil(*step)).max().unwrap_or(time)
    }

    /// When a window's change at `time` is reported.
    pub(super) fn report_of(&self, time: Timestamp) -> Timestamp {
        self.period.map_or(time, |period| time.ceil(period))
    }
}

pub(super) fn step(extent: Extent) -> Option<Span> {
    if let Extent::Time { step, .. } = extent { step } else { None }
}

/// What a window covers in a report at `time`.
pub(crate) fn bounds(window: &Window, time: Timestamp) -> WindowBounds {
    let close = step(window.extent).map_or(time, |step| time.floor(step));
    let (start, end) = match window.extent {
        Extent::Time { range, delay, .. } => (range.map(|range| close - range), close - delay),
        Extent::Now => (Some(close - Span::INSTANT), close),
        Extent::Count { .. } | Extent::Each => (None, close),
    };
    WindowBounds { name: window.name.clone(), start, end }
}
