//! Reading reports and events from the store, each reader at its own pace. A reader holds one page,
//! so a slow one costs nobody anything.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use event_listener::{EventListener, Listener};
use tripletide_model::{Event, Timestamp};

use super::appender::Request;
use super::evaluator::Command;
use super::registered::Registered;
use super::rights::{Reads, Right};
use super::store::identities;
use super::store::{Survives, log, streams};
use super::{ALL_TIME, Hub, Numbered, Overflow, QueryDescription, QuerySettings};
use crate::Error;
use crate::service::lock;

/// A rate is kept over stretches this short, which is about what timers can tell apart.
const BURST_SECONDS: f64 = 0.02;

/// What a [`Feed`] has at present.
#[derive(Debug)]
pub enum Next<T> {
    /// One or more items.
    Items(Vec<T>),
    /// Nothing until it has [changed](Feed::changed) or, under a rate limit, until this time has passed.
    Pending(Option<Duration>),
    /// Nothing any more, since it was to end at the present.
    End,
}

/// Stored items and then live ones, for blocking and for asynchronous callers.
pub trait Feed {
    /// A report or an event.
    type Item;

    /// Reads on, without waiting for more than the disk.
    fn poll(&mut self) -> Result<Next<Self::Item>, Error>;

    /// A future that completes at the next change. Get it before polling, or a change may be missed.
    fn changed(&self) -> EventListener;

    /// Makes it end with what all earlier calls have led to.
    fn end_at_present(&mut self) -> Result<(), Error>;

    /// The next items; none if there are none within `timeout`, or at the end.
    fn next_within(&mut self, timeout: Duration) -> Result<Vec<Self::Item>, Error> {
        let start = Instant::now();
        loop {
            let (changed, left) = (self.changed(), timeout.saturating_sub(start.elapsed()));
            match self.poll()? {
                Next::Items(items) => return Ok(items),
                Next::Pending(delay) if !left.is_zero() => {
                    changed.wait_timeout(delay.unwrap_or(Duration::from_secs(3600)).min(left));
                }
                _ => return Ok(Vec::new()),
            }
        }
    }

    /// All the items up to the present.
    fn read_to_present(mut self) -> Result<Vec<Self::Item>, Error>
    where
        Self: Sized,
    {
        self.end_at_present()?;
        let mut all = Vec::new();
        loop {
            match self.next_within(Duration::MAX)? {
                items if items.is_empty() => return Ok(all),
                items => all.extend(items),
            }
        }
    }
}

/// A query's reports, in order and at the query's rate.
pub struct Reports {
    hub: Hub,
    query: Arc<Registered>,
    after: u64,
    until: Option<u64>,
    page: VecDeque<Numbered>,
    /// How many more reports the rate allowed, and when.
    allowance: Option<(f64, Timestamp)>,
    owns_query: bool,
}

impl Reports {
    pub(super) fn new(hub: Hub, query: Arc<Registered>, after: u64) -> Self {
        Self { hub, query, after, until: None, page: VecDeque::new(), allowance: None, owns_query: false }
    }

    pub(super) fn owning(mut self) -> Self {
        self.owns_query = true;
        self
    }

    /// Describes the query.
    pub fn describe(&self) -> QueryDescription {
        self.query.describe()
    }

    /// The query's settings.
    pub fn settings(&self) -> QuerySettings {
        QuerySettings::clone(&lock(&self.query.status).record.settings)
    }

    pub(super) fn reads(&self) -> Arc<Reads> {
        Arc::clone(&lock(&self.query.status).record.reads)
    }

    /// Waits until the query has reported all that earlier calls, and the wall clock, have led to.
    pub fn catch_up(&self) -> Result<(), Error> {
        self.hub.wait_for(&self.query)?;
        self.hub.append(Request::Look)?;
        self.hub.wait_for(&self.query)
    }

    /// Stores that the reports up to `seq` have been dealt with, for the query's one durable consumer to resume from.
    pub fn acknowledge(&self, seq: u64) -> Result<(), Error> {
        self.hub.shared.store.write(Survives::Crash, |db| self.query.id.acknowledge(db, seq))?;
        lock(&self.query.status).record.acknowledged = seq;
        Ok(())
    }

    /// Fails if this user may no longer read the reports, or if the query or the next report is gone.
    /// Gives the `seq` of the last one.
    pub fn check(&self) -> Result<u64, Error> {
        self.hub.check_owner(&self.query)?;
        let status = lock(&self.query.status);
        self.hub.shared.check_reads(self.hub.user.as_deref(), &status.record.reads)?;
        if status.is_removed {
            return Err(Error::NotFound(format!("query {} has been removed", self.query.name)));
        }
        if self.page.is_empty() && self.after < status.record.removed.seq {
            return Err(Error::Gone { what: "reports", first: status.record.removed.seq + 1 });
        }
        if self.hub.is_open() { Ok(status.record.stored.seq) } else { Err(Error::Stopped) }
    }

    /// How many reports the rate allows now, or else how long it is until it allows one.
    fn allowed(&mut self, rate: f64) -> Result<usize, Duration> {
        let (now, most) = (self.hub.shared.options.clock.now(), (rate * BURST_SECONDS).max(1.0));
        let earned = |(left, then): (f64, Timestamp)| left + Duration::from(now - then).as_secs_f64() * rate;
        let left = self.allowance.map_or(most, earned).min(most);
        self.allowance = Some((left, now));
        if left >= 1.0 { Ok(left as usize) } else { Err(Duration::from_secs_f64((1.0 - left) / rate)) }
    }
}

impl Feed for Reports {
    type Item = Numbered;

    fn poll(&mut self) -> Result<Next<Numbered>, Error> {
        // Read before the last `seq`, since a query's last reports are stored as it stops.
        let stopped = lock(&self.query.status).record.stopped.clone();
        let last = self.check()?.min(self.until.unwrap_or(u64::MAX));
        if self.after >= last {
            return match stopped {
                _ if self.until.is_some() => Ok(Next::End),
                Some(reason) => Err(Error::QueryStopped(reason)),
                None => Ok(Next::Pending(None)),
            };
        }
        let QuerySettings { rate, overflow, .. } = self.settings();
        let allowed = match rate.map_or(Ok(usize::MAX), |rate| self.allowed(rate)) {
            Ok(allowed) => allowed,
            Err(delay) => return Ok(Next::Pending(Some(delay))),
        };
        if overflow == Overflow::Latest && last - self.after > allowed as u64 {
            self.after = last - allowed as u64;
            self.page.clear();
        }
        if self.page.is_empty() {
            self.page = self.hub.shared.store.read(|db| self.query.id.reports(db, self.after))?.into();
            if self.page.front().is_none_or(|first| first.seq != self.after + 1) {
                // They have just been removed, which the next check will say.
                self.page.clear();
                return Ok(Next::Pending(Some(Duration::from_millis(1))));
            }
            self.check()?;
        }
        let count = self.page.len().min(allowed).min((last - self.after) as usize);
        self.after += count as u64;
        self.allowance =
            self.allowance.filter(|_| rate.is_some()).map(|(left, now)| (left - count as f64, now));
        if self.owns_query {
            lock(&self.query.status).record.acknowledged = self.after;
        }
        Ok(Next::Items(self.page.drain(..count).collect()))
    }

    fn changed(&self) -> EventListener {
        self.query.changed.listen()
    }

    fn end_at_present(&mut self) -> Result<(), Error> {
        self.hub.wait_for(&self.query)?;
        self.until = Some(self.check()?);
        Ok(())
    }
}

impl Drop for Reports {
    fn drop(&mut self) {
        if self.owns_query {
            let _ = self.hub.shared.commands.send(Command::Unregister(Arc::clone(&self.query), None));
        }
    }
}

/// A stream's events, each with its offset.
pub struct Events {
    hub: Hub,
    name: String,
    /// Tells the stream from a later one of the same name.
    id: i64,
    times: RangeInclusive<Timestamp>,
    after: u64,
    /// Offsets between these two are known to have none of the times.
    gap: (u64, u64),
    until: Option<u64>,
}

impl Events {
    pub(super) fn new(
        hub: Hub,
        name: &str,
        after: Option<u64>,
        times: RangeInclusive<Timestamp>,
    ) -> Result<Self, Error> {
        hub.check_stream(Right::Subscribe, name)?;
        let (stream, offsets) = hub.shared.store.read(|db| {
            let stream = streams::get(db, name)?;
            let offsets = if times == ALL_TIME {
                Some((1, stream.head.offset))
            } else {
                identities::offsets(db, &stream, &times)?
            };
            Ok((stream, offsets))
        })?;
        let (head, after) = (stream.head.offset, after.unwrap_or(stream.removed));
        if after > head {
            return Err(Error::Conflict(format!("stream <{name}> has no event {after}: its last is {head}")));
        }
        check_kept(after, &stream)?;
        let (first, last) = offsets.unwrap_or((head + 1, head));
        Ok(Self {
            hub,
            name: name.into(),
            id: stream.id,
            times,
            after: after.max(first - 1),
            gap: (last, head),
            until: None,
        })
    }
}

fn check_kept(after: u64, stream: &streams::Stream) -> Result<(), Error> {
    if after < stream.removed {
        Err(Error::Gone { what: "events", first: stream.removed + 1 })
    } else {
        Ok(())
    }
}

impl Feed for Events {
    type Item = (u64, Arc<Event>);

    fn poll(&mut self) -> Result<Next<Self::Item>, Error> {
        let Self { hub, name, id, times, after, gap, until } = self;
        let next = hub.shared.store.read(|db| {
            let stream = streams::find(db, name)?.filter(|stream| stream.id == *id);
            let stream =
                stream.ok_or_else(|| Error::NotFound(format!("stream <{name}> has been deleted")))?;
            loop {
                let mut last = until.unwrap_or(stream.head.offset);
                if *after < gap.0 {
                    last = gap.0
                } else {
                    *after = gap.1.max(*after)
                }
                if *after >= last {
                    return Ok(if until.is_some() { Next::End } else { Next::Pending(None) });
                }
                check_kept(*after, &stream)?;
                let (events, reached) = log::events(db, &stream, *after + 1..=last, times)?;
                if std::mem::replace(after, reached) == reached {
                    return Err(super::store::damaged("some events are missing"));
                }
                if !events.is_empty() {
                    return Ok(Next::Items(events));
                }
            }
        });
        hub.check_stream(Right::Subscribe, name)?;
        if hub.is_open() { next } else { Err(Error::Stopped) }
    }

    fn changed(&self) -> EventListener {
        self.hub.shared.streams_changed.listen()
    }

    fn end_at_present(&mut self) -> Result<(), Error> {
        let is_producer = |query: &&Arc<Registered>| query.charter.output.as_ref() == Some(&self.name);
        let producers: Vec<_> =
            super::read(&self.hub.shared.queries).values().filter(is_producer).cloned().collect();
        producers.iter().try_for_each(|producer| self.hub.wait_for(producer))?;
        self.until = Some(self.hub.shared.store.read(|db| streams::get(db, &self.name))?.head.offset);
        Ok(())
    }
}
