//! Turns one cohort's events and watermarks into its closes.
//!
//! A close at which nothing has changed is not given to the dataflow. A run of them is one
//! [`Beat::Quiet`], so a stretch in which nothing can be reported costs nothing.

mod outline;
mod schedule;
mod window;

use std::sync::Arc;

use tripletide_model::{Agenda, Event, Span, Timestamp};
use tripletide_operators::Close;
use tripletide_queries::plan::Plan;
use tripletide_queries::{Extent, Query};

pub(crate) use self::outline::ClockOutline;
pub(crate) use self::schedule::{Schedule, bounds};
pub(crate) use self::window::WindowClock;
use crate::watermark::{END, START};

const WORTH_A_PREVIEW: usize = 2048;

/// What happens next for a query.
pub(crate) enum Beat {
    Close(Close),
    /// The scheduled closes from the first time and before the second, at which the result stays the same.
    Quiet(Timestamp, Timestamp),
}

#[derive(Clone)]
pub(crate) struct Clock {
    schedule: Schedule,
    windows: Vec<WindowClock>,
    has_period: bool,
    uses_now: bool,
    needs_events: bool,
    delays: Vec<Span>,
    /// Closes at which an absence may come due.
    alarms: Agenda<Timestamp, ()>,
    /// The times of the first and the last event.
    extent: Option<(Timestamp, Timestamp)>,
    /// The close at which the time windows will all be empty.
    drained: Option<Timestamp>,
    /// The latest close.
    done: Option<Timestamp>,
    /// Whether the next scheduled close must be evaluated, because some dataflow or member is new.
    pub is_fresh: bool,
    /// The close after which there are no more, once the streams have ended.
    last: Option<Timestamp>,
}

impl Clock {
    /// How many beats one advance takes before it lets them be evaluated.
    pub(crate) const LONGEST_STRIDE: usize = 4096;

    /// A clock that `keeps_events` can give a new dataflow its [contents](Self::contents).
    pub(crate) fn new(query: &Query, keeps_events: bool) -> Self {
        Self {
            schedule: Schedule::new(query),
            windows: query
                .windows()
                .iter()
                .map(|window| WindowClock::new(window.extent, keeps_events))
                .collect(),
            has_period: query.period().is_some(),
            uses_now: false,
            needs_events: true,
            delays: query.delays().into(),
            alarms: Agenda::default(),
            extent: None,
            drained: None,
            done: None,
            is_fresh: true,
            last: None,
        }
    }

    /// Has it close even without a change, for as long as any of these plans can tell the time.
    pub(crate) fn follow_time<'a>(&mut self, plans: impl Iterator<Item = &'a Plan>) {
        let timed = plans.filter(|plan| plan.uses_now);
        (self.uses_now, self.needs_events) =
            timed.fold((false, true), |(_, all), plan| (true, all && plan.needs_events));
    }

    /// Gives an event to a window, and says whether it is too late for a close that has been made.
    pub(crate) fn push(&mut self, window: usize, event: &Arc<Event>) -> bool {
        let window = &mut self.windows[window];
        let (first, last) = self.extent.get_or_insert((event.time, event.time));
        if let Extent::Time { range: Some(range), .. } = window.extent {
            self.drained = self.drained.max(Some(window.close_from(event.time + range)));
        }
        (*first, *last) = (event.time.min(*first), event.time.max(*last));
        for delay in &self.delays {
            let due = window.close_from(event.time + *delay);
            if Some(due) > self.done && self.alarms.last() != Some(&due) {
                self.alarms.push(due, ());
            }
        }
        window.push(event, self.done)
    }

    /// Says that no more events will come. The last close is the first at or after the last event
    /// or, if the windows are to `drain`, the one at which they are empty.
    pub(crate) fn end(&mut self, drain: bool) {
        let last = self.extent.map(|(_, last)| self.schedule.all_from(last));
        let drained = self.drained.filter(|_| drain).map(|drained| self.schedule.report_of(drained));
        self.last.get_or_insert(last.max(drained).unwrap_or(START));
    }

    /// Whether its closes from now on are those that a new clock would make.
    pub(crate) fn is_as_new(&self) -> bool {
        let forgets_each = |window: &WindowClock| window.extent == Extent::Each && window.backlog() == 0;
        self.extent.is_none()
            || matches!(&self.windows[..], [only] if forgets_each(only) && !self.has_period && self.delays.is_empty())
    }

    /// Whether its closes from now on are those of another for the same rhythm.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let outline =
            |clock: &Self| (clock.done, clock.extent.map(|(_, last)| last), clock.last, clock.alarms.len());
        self.is_as_new() && other.is_as_new()
            || self.done.is_some()
                && outline(self) == outline(other)
                && self.windows.iter().zip(&other.windows).all(|(ours, theirs)| ours.is_like(theirs))
                && self.alarms.sorted() == other.alarms.sorted()
    }

    /// Whether it has made its last close.
    pub(crate) fn has_finished(&self, watermark: Timestamp) -> bool {
        self.last.is_some_and(|last| last < watermark)
    }

    /// Counts the events that the watermark has passed.
    pub(crate) fn begin_advance(&mut self, watermark: Timestamp) {
        self.windows.iter_mut().for_each(|window| window.count(watermark, self.done));
    }

    /// What comes next, if the watermark has passed it.
    pub(crate) fn next_beat(&mut self, watermark: Timestamp) -> Option<Beat> {
        // A lone count window need not wait to see whether more events share its last one's time.
        let limit = match self.windows.as_slice() {
            [only] if !only.extent.is_timed() && !self.has_period => END,
            _ => self.last.map_or(watermark, |last| watermark.min(last + Span::INSTANT)),
        };
        let next = self.next_change().filter(|next| *next < limit);
        let quiet_until = next.unwrap_or(limit);
        if let Some(first) = self.next_scheduled().filter(|first| *first < quiet_until) {
            self.done = self.schedule.last_before(quiet_until);
            return Some(Beat::Quiet(first, quiet_until));
        }
        let time = next?;
        while self.alarms.pop_due(&time).is_some() {}
        let windows = self.windows.iter_mut().map(|window| window.close(time, self.has_period)).collect();
        (self.done, self.is_fresh) = (self.done.max(Some(time)), false);
        Some(Beat::Close(Close { time, windows, stored: Vec::new() }))
    }

    /// If many events wait for the next close, the window as it would be then. That close is still to be made.
    /// No event may come for an earlier one.
    pub(crate) fn preview(&mut self, watermark: Timestamp) -> Option<Close> {
        let [window] = &self.windows[..] else { return None };
        let is_plain = !self.has_period && !self.uses_now && self.delays.is_empty();
        let time = window.next_entry().filter(|_| is_plain && window.backlog() >= WORTH_A_PREVIEW)?;
        if self.schedule.first_from(watermark) != Some(time) {
            return None;
        }
        if self.alarms.last() != Some(&time) {
            self.alarms.push(time, ());
        }
        Some(Close { time, windows: vec![self.windows[0].close(time, false)], stored: Vec::new() })
    }

    fn next_scheduled(&self) -> Option<Timestamp> {
        self.schedule
            .first_from(self.done.map(|done| done + Span::INSTANT).or(self.extent.map(|(first, _)| first))?)
    }

    /// The next close at which the result may change.
    fn next_change(&self) -> Option<Timestamp> {
        let changes =
            self.windows.iter().filter_map(WindowClock::next_change).chain(self.alarms.first().copied());
        let follows_time =
            self.uses_now && !(self.needs_events && self.windows.iter().all(WindowClock::is_empty));
        let is_stale = self.is_fresh || follows_time || self.windows.iter().any(WindowClock::is_stale);
        changes
            .min()
            .map(|change| self.schedule.report_of(change))
            .into_iter()
            .chain(is_stale.then(|| self.next_scheduled()).flatten())
            .min()
    }

    /// The watermark that it waits for, given whether a close without a change has a report.
    pub(crate) fn awaited(&self, repeats_result: bool) -> Option<Timestamp> {
        let closes = self.next_change().into_iter().chain(self.next_scheduled().filter(|_| repeats_result));
        closes
            .map(|close| close + Span::INSTANT)
            .chain(self.windows.iter().filter_map(WindowClock::next_to_count))
            .min()
    }

    /// How many events have come and not yet entered their windows.
    pub(crate) fn backlog(&self) -> usize {
        self.windows.iter().map(WindowClock::backlog).sum()
    }

    /// How many events it has.
    pub(crate) fn events(&self) -> usize {
        self.windows.iter().map(WindowClock::events).sum()
    }

    /// The close that brings a new dataflow to where the present one stands.
    pub(crate) fn contents(&self, time: Timestamp) -> Close {
        Close { time, windows: self.windows.iter().map(WindowClock::contents).collect(), stored: Vec::new() }
    }

    /// Describes it, and adds its events to `events`.
    pub(crate) fn outline(&self, events: &mut Vec<Arc<Event>>) -> ClockOutline {
        ClockOutline {
            windows: self.windows.iter().map(|window| window.outline(events)).collect(),
            alarms: self.alarms.sorted().into_iter().map(|(due, ())| *due).collect(),
            extent: self.extent,
            done: self.done,
            is_fresh: self.is_fresh,
        }
    }

    /// Makes a new clock what was outlined; `None` if there are too few events.
    pub(crate) fn restore(&mut self, outline: ClockOutline, events: Vec<Arc<Event>>) -> Option<()> {
        (self.extent, self.done, self.is_fresh) = (outline.extent, outline.done, outline.is_fresh);
        outline.alarms.into_iter().for_each(|due| self.alarms.push(due, ()));
        let events = &mut events.into_iter();
        self.windows
            .iter_mut()
            .zip(outline.windows)
            .try_for_each(|(window, outline)| window.restore(outline, events))
    }

    /// Has the next scheduled close evaluated, whether or not the windows change.
    pub(crate) fn refresh(&mut self) {
        self.is_fresh = true;
    }
}
