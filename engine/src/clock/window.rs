//! When each event enters and leaves one window.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use tripletide_model::{Agenda, Event, Expiration, Span, Timestamp, compare_rows};
use tripletide_operators::WindowChange;
use tripletide_queries::{Extent, Unit};

use super::outline::WindowOutline;
use super::schedule::step;
use crate::watermark::START;

type Entry = (Arc<Event>, Expiration);

#[derive(Clone)]
pub(crate) struct WindowClock {
    pub extent: Extent,
    /// The events that have not entered: by the close at which they will, or in a count window by time.
    waiting: Agenda<Timestamp, Entry>,
    /// The events that enter at the query's next close, whenever that is.
    ready: Vec<Entry>,
    /// When the events in the window leave, and the events themselves if they may be needed again.
    held: Agenda<Expiration, Option<Arc<Event>>>,
    keeps_events: bool,
    counter: Counter,
}

/// A count window's events on their way in.
#[derive(Clone, Default)]
struct Counter {
    /// Those since the last complete step.
    partial: Vec<Arc<Event>>,
    /// Each complete step: its time, its last position, and its events.
    steps: VecDeque<(Timestamp, i64, Vec<Entry>)>,
    counted: i64,
    /// The position at the latest close.
    closed: i64,
    latest: Option<Timestamp>,
}

impl WindowClock {
    pub(crate) fn new(extent: Extent, keeps_events: bool) -> Self {
        Self {
            extent,
            waiting: Agenda::default(),
            ready: Vec::new(),
            held: Agenda::default(),
            keeps_events,
            counter: Counter::default(),
        }
    }

    /// What a window holds at `time`, if these are all its stream's events.
    pub(crate) fn content<'a>(
        extent: Extent,
        events: impl IntoIterator<Item = &'a Arc<Event>>,
        time: Timestamp,
    ) -> Vec<Entry> {
        let (mut clock, mut events) = (Self::new(extent, false), Vec::from_iter(events));
        events.sort_by_key(|event| event.time);
        events.into_iter().for_each(|event| _ = clock.push(event, None));
        clock.count(time, None);
        clock.close(time, true).entering
    }

    /// How long before a time an event can be and still be in the window then.
    pub(crate) fn reach(extent: Extent) -> Span {
        match extent {
            Extent::Time { range: Some(range), step, .. } => {
                Span::from_micros(range.micros() + step.unwrap_or_default().micros())
            }
            Extent::Now => Span::ZERO,
            _ => Span::MAX,
        }
    }

    /// The window's first close at or after `time`.
    pub(crate) fn close_from(&self, time: Timestamp) -> Timestamp {
        step(self.extent).map_or(time, |step| time.ceil(step))
    }

    /// The close at which an event enters a time window, and that at which it has left.
    fn stay(&self, time: Timestamp) -> (Timestamp, Expiration) {
        let until = |range: Span| Expiration(self.close_from(time + range).micros());
        match self.extent {
            Extent::Time { range, delay, .. } => {
                (self.close_from(time + delay), range.map_or(Expiration::NEVER, until))
            }
            _ => (time, until(Span::INSTANT)),
        }
    }

    /// Takes an event, and says whether it belongs in a close that is no later than `done`.
    pub(crate) fn push(&mut self, event: &Arc<Event>, done: Option<Timestamp>) -> bool {
        match self.extent {
            Extent::Time { .. } | Extent::Now => {
                let (entry, expiration) = self.stay(event.time);
                if entry.micros() >= expiration.0 {
                    return false;
                }
                let is_late = Some(entry) <= done;
                if is_late {
                    self.ready.push((Arc::clone(event), expiration));
                } else {
                    self.waiting.push(entry, (Arc::clone(event), expiration));
                }
                is_late
            }
            Extent::Count { unit, .. } => {
                let pieces = if unit == Unit::Triples { triples_of(event) } else { vec![Arc::clone(event)] };
                pieces
                    .into_iter()
                    .for_each(|piece| self.waiting.push(event.time, (piece, Expiration::NEVER)));
                Some(event.time) < self.counter.latest
            }
            Extent::Each => {
                self.counter.counted += 1;
                let position = self.counter.counted;
                self.counter.steps.push_back((
                    event.time,
                    position,
                    vec![(Arc::clone(event), Expiration(position + 1))],
                ));
                false
            }
        }
    }

    /// Counts the events whose turn is certain.
    pub(crate) fn count(&mut self, watermark: Timestamp, done: Option<Timestamp>) {
        let Extent::Count { size, step, .. } = self.extent else { return };
        let counter = &mut self.counter;
        while let Some((_, (event, _))) = self.waiting.pop_due(&watermark) {
            counter.partial.push(event);
            if counter.partial.len() as i64 == step {
                counter.partial.sort_by_key(|event| event.time);
                counter.latest = counter.partial.last().map(|event| event.time).max(counter.latest).max(done);
                let expirations = (counter.counted + 1 + size..).map(Expiration);
                counter.counted += step;
                counter.steps.push_back((
                    counter.latest.unwrap_or(START),
                    counter.counted,
                    counter.partial.drain(..).zip(expirations).collect(),
                ));
            }
        }
    }

    /// The window's next close at which its content changes. `[NOW]` does not close to empty itself.
    pub(super) fn next_change(&self) -> Option<Timestamp> {
        let leaving = self
            .held
            .first()
            .filter(|first| **first != Expiration::NEVER)
            .map(|first| Timestamp::from_micros(first.0));
        match self.extent {
            Extent::Time { .. } => self.waiting.first().copied().into_iter().chain(leaving).min(),
            Extent::Now => self.waiting.first().copied(),
            Extent::Count { .. } | Extent::Each => self.counter.steps.front().map(|(time, ..)| *time),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Whether it will have changed by the query's next close, even if that is another window's.
    pub(super) fn is_stale(&self) -> bool {
        !self.ready.is_empty() || self.extent == Extent::Now && !self.is_empty()
    }

    /// Moves on to `time`. A count window takes one step, unless it must `catch_up`.
    pub(crate) fn close(&mut self, time: Timestamp, catch_up: bool) -> WindowChange {
        let mut entering = mem::take(&mut self.ready);
        let horizon = if self.extent.is_timed() {
            entering.extend(std::iter::from_fn(|| self.waiting.pop_due(&time)).map(|(_, entry)| entry));
            Expiration(time.micros())
        } else {
            while let Some((_, position, mut events)) =
                self.counter.steps.pop_front_if(|(due, ..)| *due <= time)
            {
                self.counter.closed = position;
                if entering.is_empty() {
                    entering = events
                } else {
                    entering.append(&mut events)
                }
                if !catch_up {
                    break;
                }
            }
            Expiration(self.counter.closed)
        };
        while self.held.pop_due(&horizon).is_some() {}
        entering.retain(|(_, expiration)| *expiration > horizon);
        for (event, expiration) in &entering {
            if self.keeps_events || self.held.last() != Some(expiration) {
                self.held.push(*expiration, self.keeps_events.then(|| Arc::clone(event)));
            }
        }
        WindowChange { horizon, entering, leaving: Vec::new() }
    }

    /// If it has a step, the close that the first of its waiting events wait for.
    pub(super) fn next_entry(&self) -> Option<Timestamp> {
        self.waiting.first().copied().filter(|_| matches!(self.extent, Extent::Time { step: Some(_), .. }))
    }

    /// The time of the first event that waits for the watermark in order to be counted.
    pub(super) fn next_to_count(&self) -> Option<Timestamp> {
        self.waiting.first().copied().filter(|_| !self.extent.is_timed())
    }

    /// How many events have come and not yet entered.
    pub(crate) fn backlog(&self) -> usize {
        let Counter { steps, counted, closed, .. } = &self.counter;
        self.waiting.len() + self.ready.len() + if steps.is_empty() { 0 } else { (counted - closed) as usize }
    }

    /// How many events it has, in or on their way in.
    pub(super) fn events(&self) -> usize {
        self.backlog() + self.held.len() + self.counter.partial.len()
    }

    /// What a new dataflow must be given to stand where the present one does.
    pub(super) fn contents(&self) -> WindowChange {
        let held = self
            .held
            .sorted()
            .into_iter()
            .filter_map(|(expiration, event)| Some((event.clone()?, *expiration)));
        WindowChange { horizon: Expiration(i64::MIN), entering: held.collect(), leaving: Vec::new() }
    }

    /// Describes it, and adds its events to `events`.
    pub(super) fn outline(&self, events: &mut Vec<Arc<Event>>) -> WindowOutline {
        let Counter { partial, steps, counted, closed, latest } = &self.counter;
        events.extend(partial.iter().cloned());
        let held = self.held.sorted();
        events.extend(held.iter().filter_map(|(_, event)| (*event).clone()));
        let mut note = |(event, expiration): &Entry| {
            events.push(Arc::clone(event));
            *expiration
        };
        WindowOutline {
            partial: partial.len() as u64,
            held: held.into_iter().map(|(expiration, event)| (*expiration, event.is_some())).collect(),
            waiting: self.waiting.sorted().into_iter().map(|(due, entry)| (*due, note(entry))).collect(),
            ready: self.ready.iter().map(&mut note).collect(),
            steps: steps
                .iter()
                .map(|(due, last, entries)| (*due, *last, entries.iter().map(&mut note).collect()))
                .collect(),
            counted: *counted,
            closed: *closed,
            latest: *latest,
        }
    }

    /// Makes an empty window what was outlined; `None` if there are too few events.
    pub(super) fn restore(
        &mut self,
        outline: WindowOutline,
        events: &mut impl Iterator<Item = Arc<Event>>,
    ) -> Option<()> {
        let WindowOutline { waiting, ready, held, partial, steps, counted, closed, latest } = outline;
        let partial = events.take(partial as usize).collect();
        for (expiration, has_event) in held {
            self.held.push(expiration, if has_event { Some(events.next()?) } else { None });
        }
        let mut entry = |expiration| Some((events.next()?, expiration));
        for (due, expiration) in waiting {
            self.waiting.push(due, entry(expiration)?);
        }
        let mut entries =
            |expirations: Vec<_>| expirations.into_iter().map(&mut entry).collect::<Option<Vec<_>>>();
        self.ready = entries(ready)?;
        let steps =
            steps.into_iter().map(|(due, last, expirations)| Some((due, last, entries(expirations)?)));
        self.counter = Counter { partial, steps: steps.collect::<Option<_>>()?, counted, closed, latest };
        Some(())
    }

    /// Whether it has the same events as another of its extent, and at the same stages.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let stages = |window: &Self| {
            let Counter { partial, steps, latest, .. } = &window.counter;
            (
                [window.waiting.len(), window.ready.len(), window.held.len(), partial.len(), steps.len()],
                *latest,
            )
        };
        let events = |window: &Self| {
            let mut events = Vec::new();
            window.outline(&mut events);
            events
        };
        stages(self) == stages(other) && events(self) == events(other)
    }
}

/// Each of an event's triples as an event. Their order in a file never matters, so it is that of terms.
fn triples_of(event: &Event) -> Vec<Arc<Event>> {
    let mut triples = event.triples.clone();
    triples.sort_by(|a, b| compare_rows(a, b));
    triples.dedup();
    triples
        .into_iter()
        .map(|triple| Arc::new(Event { name: event.name.clone(), time: event.time, triples: vec![triple] }))
        .collect()
}
