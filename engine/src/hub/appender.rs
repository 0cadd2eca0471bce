//! The thread that writes to the log. Requests that come while the disk is busy share the next
//! transaction, and so the next sync. It also moves the watermarks of idle streams.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use event_listener::Listener;
use rusqlite::Connection;
use tripletide_datasets::UNSTAMPED;
use tripletide_model::{Event, Span, Timestamp};

use super::store::log::{self, Appended, Arrival, Run};
use super::store::streams::{self, RequestKey, Stream};
use super::store::{Survives, bookmarks};
use super::{Receipt, Reply, Shared};
use crate::Error;
use crate::service::lock;
use crate::subtree::subtrees_of;
use crate::watermark::START;

/// How many events may be in the log and not yet with the evaluator before publishers wait.
const LONGEST_BACKLOG: usize = 16_384;
const EVENTS_TO_A_TRANSACTION: usize = 16_384;
/// How far ahead of the wall clock a timestamp may be.
pub(super) const FURTHEST_AHEAD: Span = Span::from_micros(3_600_000_000);
/// The least time between two looks for idle streams.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) enum Request {
    Publish(Publication, Reply<Receipt>),
    /// Some query waits for another watermark than it did.
    Awaited,
    /// Looks for idle streams at once.
    Look(Reply<()>),
    Stop,
}

pub(super) struct Publication {
    pub stream: String,
    pub runs: Vec<Run>,
    pub key: Option<RequestKey>,
    /// An explicit watermark.
    pub promised: Timestamp,
    pub pace: Pace,
    pub route: Option<Arc<str>>,
    /// Whether it is from the stream's own derivation, and the position that that has reached.
    pub is_derived: bool,
    pub bookmark: Option<(String, String)>,
}

/// What moves a stream's watermark, besides a promise.
#[derive(Clone, Copy)]
pub(super) enum Pace {
    /// The events, and then idleness.
    Own,
    /// Neither: it goes only as far as an event of this time would take it.
    Held(Timestamp),
    /// The events that have been held back, and then idleness.
    Released,
}

impl Publication {
    pub(super) fn empty(stream: &str) -> Self {
        Self {
            stream: stream.into(),
            runs: vec![Run::default()],
            key: None,
            promised: START,
            pace: Pace::Own,
            route: None,
            is_derived: false,
            bookmark: None,
        }
    }

    fn events(&self) -> impl Iterator<Item = &Arc<Event>> {
        self.runs.iter().flat_map(|run| &run.events)
    }

    fn check(&self, stream: &Stream, now: Timestamp) -> Result<(), Error> {
        match (self.is_derived, stream.sources.is_some()) {
            (true, true) => return Ok(()),
            (true, false) => {
                return Err(Error::NotFound(format!("stream <{}> has been deleted", self.stream)));
            }
            (false, true) => {
                let message = format!(
                    "stream <{}> is a query's output, or a container's, or an analysis's",
                    self.stream
                );
                return Err(Error::Conflict(message));
            }
            (false, false) => {}
        }
        if stream.is_subtree && self.events().next().is_some() {
            return Err(Error::Conflict(format!(
                "<{}> is a subtree: publish to a stream under it",
                self.stream
            )));
        }
        let ahead = |what: String, time| {
            Err(Error::Invalid(format!(
                "{what} at {time} is more than an hour ahead of the server's clock, which says {now}"
            )))
        };
        match self.events().find(|event| event.time > now + FURTHEST_AHEAD) {
            Some(event) => ahead(format!("event {}", event.name), event.time),
            None if self.promised > now + FURTHEST_AHEAD => ahead("a watermark".into(), self.promised),
            None => Ok(()),
        }
    }
}

pub(super) struct Appender<'a> {
    shared: &'a Shared,
    last_look: Instant,
    next_look: Option<Instant>,
}

impl Appender<'_> {
    pub(super) fn run(shared: &Shared, requests: &Receiver<Request>) {
        let mut appender = Appender { shared, last_look: Instant::now(), next_look: None };
        loop {
            let first = match appender.next_look {
                Some(deadline) => requests.recv_deadline(deadline),
                None => requests.recv().map_err(RecvTimeoutError::from),
            };
            appender.wait_for_room();
            let (mut group, mut looks, mut events, mut stops) = (Vec::new(), Vec::new(), 0, false);
            for request in first.into_iter().chain(requests.try_iter()) {
                appender.look_soon();
                match request {
                    Request::Publish(publication, reply) => {
                        events += 1 + publication.events().count();
                        group.push((publication, reply));
                    }
                    Request::Awaited => {}
                    Request::Look(reply) => looks.push(reply),
                    Request::Stop => stops = true,
                }
                if events >= EVENTS_TO_A_TRANSACTION {
                    break;
                }
            }
            appender.commit(group);
            if !looks.is_empty() || appender.next_look.is_some_and(|deadline| deadline <= Instant::now()) {
                let looked = appender.look();
                looks
                    .into_iter()
                    .for_each(|reply| drop(reply.send(looked.as_ref().copied().map_err(repeat))));
            }
            if stops {
                return;
            }
        }
    }

    fn wait_for_room(&self) {
        let Shared { backlog, has_room, is_closed, .. } = self.shared;
        let is_full =
            || backlog.load(Ordering::SeqCst) > LONGEST_BACKLOG && !is_closed.load(Ordering::SeqCst);
        while is_full() {
            let listener = has_room.listen();
            if is_full() {
                listener.wait();
            }
        }
    }

    fn look_soon(&mut self) {
        if !lock(&self.shared.awaited).is_empty() {
            self.next_look = Some(self.last_look + LOOK_INTERVAL);
        }
    }

    fn commit(&self, group: Vec<(Publication, Reply<Receipt>)>) {
        let (mut publications, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        if publications.is_empty() {
            return;
        }
        let Shared { store, options, .. } = self.shared;
        let bodies = publications.iter().flat_map(|publication| &publication.runs).flat_map(|run| &run.body);
        let room = store.check_room(bodies.map(Vec::len).sum());
        let work = |db: &Connection| {
            let (mut entries, now) = (Vec::new(), options.clock.now());
            let receipts =
                publications.iter_mut().map(|publication| self.append(db, publication, now, &mut entries));
            Ok((receipts.collect::<Result<Vec<_>, Error>>()?, entries))
        };
        let announce = |(receipts, entries)| {
            self.shared.announce(entries);
            receipts
        };
        match room.and_then(|()| store.write_then(Survives::Anything, work, announce)) {
            Ok(receipts) => {
                replies.iter().zip(receipts).for_each(|(reply, receipt)| drop(reply.send(receipt)))
            }
            Err(error) => replies.iter().for_each(|reply| drop(reply.send(Err(repeat(&error))))),
        }
    }

    /// The inner error refuses this request, which has then written nothing. The outer one fails the transaction.
    fn append(
        &self,
        db: &Connection,
        publication: &mut Publication,
        now: Timestamp,
        entries: &mut Vec<Appended>,
    ) -> Result<Result<Receipt, Error>, Error> {
        let found = streams::find(db, &publication.stream)?;
        let mut stream =
            found.unwrap_or_else(|| Stream::new(&publication.stream, self.shared.options.streams.clone()));
        match publication
            .check(&stream, now)
            .and_then(|()| publication.key.map_or(Ok(None), |key| key.recall(db, &stream)))
        {
            Ok(None) => {}
            Ok(Some(receipt)) => return Ok(Ok(receipt)),
            Err(error) => return Ok(Err(error)),
        }
        if stream.id == 0 {
            stream.save(db)?;
        }
        let (before, late_before) = (stream.head.offset, stream.late);
        let first_entry = entries.len();
        for run in &mut publication.runs {
            run.route.clone_from(&publication.route);
            for event in run.events.iter_mut().filter(|event| event.time == UNSTAMPED) {
                Arc::make_mut(event).time = now;
            }
        }
        add_runs(db, &mut stream, &publication.runs, (publication.pace, publication.promised), now, entries)?;
        let added = first_entry..entries.len();
        publication.bookmark.iter().try_for_each(|(name, position)| bookmarks::set(db, name, position))?;
        // A subtree may have readers who have no right to the sources of a derived stream.
        for name in subtrees_of(&publication.stream).filter(|_| !publication.is_derived) {
            if let Some(mut subtree) = streams::find(db, &name)?.filter(|found| found.is_subtree) {
                let copy = |added: &Appended| Run { events: added.entry.events.clone(), ..Run::default() };
                let copies: Vec<_> =
                    entries[added.clone()].iter().map(copy).chain([Run::default()]).collect();
                add_runs(db, &mut subtree, &copies, (publication.pace, START), now, entries)?;
            }
        }
        let accepted = stream.head.offset - before;
        let receipt = Receipt {
            accepted,
            late: stream.late - late_before,
            duplicates: publication.events().count() as u64 - accepted,
            ignored: 0,
            offset: stream.head.offset,
        };
        publication.key.map_or(Ok(()), |key| key.remember(db, &stream, &receipt))?;
        Ok(Ok(receipt))
    }

    /// Advances each idle stream that has got as far as a query waits for. Others are left alone, so
    /// that idleness costs nothing.
    fn look(&mut self) -> Result<(), Error> {
        self.last_look = Instant::now();
        self.next_look = Some(self.last_look + RETRY_INTERVAL);
        let (awaited, now) = (lock(&self.shared.awaited).clone(), self.shared.options.clock.now());
        let mut soonest = None;
        let work = |db: &Connection| {
            let mut entries = Vec::new();
            for (name, wanted) in &awaited {
                let Some(mut stream) = streams::find(db, name)? else { continue };
                match stream.reaches(*wanted) {
                    Some(due) if due <= now => {
                        let (arrival, watermark) =
                            (Arrival { time: now, lateness: None }, stream.watermark_at(now));
                        entries.extend(log::append(db, &mut stream, &Run::default(), arrival, watermark)?);
                        stream.save(db)?;
                    }
                    due => soonest = soonest.into_iter().chain(due).min(),
                }
            }
            Ok(entries)
        };
        self.shared.store.write_then(Survives::Anything, work, |entries| self.shared.announce(entries))?;
        self.next_look = soonest.map(|due| self.last_look + LOOK_INTERVAL.max((due - now).into()));
        Ok(())
    }
}

/// Appends some runs to a stream, and saves it.
fn add_runs(
    db: &Connection,
    stream: &mut Stream,
    runs: &[Run],
    (pace, promised): (Pace, Timestamp),
    now: Timestamp,
    entries: &mut Vec<Appended>,
) -> Result<(), Error> {
    let lateness = stream.settings.lateness;
    let reached = match pace {
        Pace::Own => START,
        Pace::Held(time) => time,
        Pace::Released => stream.latest.unwrap_or(START).min(now),
    };
    let (is_own, mut promised) = (matches!(pace, Pace::Own), promised.max(reached - lateness));
    if !is_own {
        // What idleness has brought so far may have been reported.
        promised = promised.max(stream.watermark_at(now));
    }
    let arrival = Arrival { time: now, lateness: is_own.then_some(lateness) };
    for run in runs {
        entries.extend(log::append(db, stream, run, arrival, promised)?);
    }
    match pace {
        Pace::Own => {}
        Pace::Held(_) => stream.silent_since = None,
        Pace::Released => stream.fall_silent(reached, now),
    }
    stream.save(db)
}

/// The failure of a transaction, for each of those who shared it.
pub(super) fn repeat(error: &Error) -> Error {
    match error {
        Error::DiskFull => Error::DiskFull,
        other => Error::Storage(other.to_string()),
    }
}
