//! Stores what the queries have made, in one transaction, and then tells those who wait for it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use rusqlite::Connection;
use tripletide_model::Timestamp;

use super::{Ended, Evaluator, Running};
use crate::Error;
use crate::hub::registered::Registered;
use crate::hub::runner::{Outbox, Post};
use crate::hub::store::log::{self, Appended, Arrival};
use crate::hub::store::queries::{QueryId, Reach};
use crate::hub::store::{Survives, streams};
use crate::hub::{Shared, read};
use crate::service::lock;
use crate::watermark::START;

pub(super) type Work<'a> = &'a dyn Fn(&Connection) -> Result<(), Error>;

impl Evaluator<'_> {
    /// Does `also` in the same transaction. After an error, everything is still to be stored.
    ///
    /// Reports alone need not reach the disk before they are delivered: the log has, and would give
    /// them again. What the log does not determine must.
    pub(super) fn commit(&mut self, also: Option<Work<'_>>) -> Result<(), Error> {
        self.check()?;
        let touched: Vec<_> = self.touched.iter().filter_map(|id| self.running.get(id)).collect();
        let promises: Vec<_> = touched.iter().map(|running| self.promises(running)).collect();
        let must_sync =
            also.is_some() || !self.ended.is_empty() || promises.iter().any(|promises| !promises.is_empty());
        let has_made = |running: &&Running| {
            !running.runner.outbox.posts.is_empty() || running.runner.outbox.checkpoint.is_some()
        };

        if must_sync || touched.iter().any(has_made) || !self.orphans.0.is_empty() {
            let work = |db: &Connection| {
                also.map_or(Ok(()), |also| also(db))?;
                let (mut entries, superseded) =
                    (Vec::new(), touched.iter().flat_map(|running| &running.runner.outbox.superseded));
                superseded.chain(&self.orphans.0).try_for_each(|checkpoint| checkpoint.delete(db))?;
                for (Running { runner, .. }, promises) in touched.iter().zip(&promises) {
                    let Outbox { posts, checkpoint, .. } = &runner.outbox;
                    let empty = Post::default();
                    let only_promised =
                        promises.keys().filter(|id| !posts.contains_key(id)).map(|id| (id, &empty));
                    for (id, post) in posts.iter().chain(only_promised) {
                        let promised = promises.get(id).copied().unwrap_or(START);
                        store(self.shared, db, &runner.seats[id].registered, post, promised, &mut entries)?;
                    }
                    checkpoint.iter().try_for_each(|(id, body, _)| id.save(db, body))?;
                }
                for Ended { registered, post, reason } in &self.ended {
                    store(self.shared, db, registered, post, START, &mut entries)?;
                    registered.id.stop(db, reason)?;
                }
                Ok(entries)
            };
            let survives = if must_sync { Survives::Anything } else { Survives::Crash };
            self.shared.store.write_then(survives, work, |entries| self.shared.announce(entries))?;
        }

        let touched: Vec<_> = touched.into_iter().map(|running| running.runner.id).zip(promises).collect();
        self.touched.clear();
        for (id, promises) in touched {
            let Some(running) = self.running.get_mut(&id) else { continue };
            running.promised.extend(promises.into_iter().filter(|(_, promised)| *promised > START));
            self.has_new_awaited |= running.note_stored(self.busy.contains(&id) || self.spoilt.contains(&id));
        }
        for Ended { registered, post, reason } in self.ended.drain(..) {
            registered.note_stored(post);
            let mut status = lock(&registered.status);
            status.record.stopped = Some(reason);
            status.account.close();
            registered.announce();
        }
        mem::take(&mut self.orphans).1.into_iter().for_each(|(.., reply)| drop(reply.send(Ok(()))));
        Ok(())
    }

    /// The queries that have news for other queries, each with the watermark to pass on, or else `START`.
    fn promises(&self, Running { runner, promised, .. }: &Running) -> BTreeMap<QueryId, Timestamp> {
        let promise = |(id, promised): (&QueryId, &Timestamp)| {
            runner
                .seats
                .get(id)?
                .registered
                .charter
                .output
                .as_ref()
                .filter(|output| self.readers.contains_key(*output))?;
            let has_events = runner.outbox.posts.get(id).is_some_and(|post| !post.events.is_empty());
            if runner.reported > *promised {
                Some((*id, runner.reported))
            } else {
                has_events.then_some((*id, START))
            }
        };
        promised.iter().filter_map(promise).collect()
    }
}

impl Running {
    /// Says whether the appender must be told again what it waits for.
    fn note_stored(&mut self, is_busy: bool) -> bool {
        let Self { runner, waiters, .. } = self;
        runner.show_figures();
        let Outbox { posts, checkpoint, .. } = mem::take(&mut runner.outbox);
        posts.into_iter().for_each(|(id, post)| runner.seats[&id].registered.note_stored(post));
        checkpoint.into_iter().for_each(|(.., places)| runner.secured = places);
        let answered = waiters.extract_if(.., |(_, wanted, _)| !is_busy || runner.has_reported(wanted));
        answered.for_each(|(.., reply)| drop(reply.send(Ok(()))));
        let awaited = runner.awaited();
        // With several streams, which of them are behind can change by itself.
        mem::replace(&mut self.awaited, awaited) != awaited || awaited.is_some() && runner.inputs.0.len() > 1
    }
}

impl Registered {
    pub(super) fn note_stored(&self, post: Post) {
        let record = &mut lock(&self.status).record;
        record.stored = reaches(record.stored, &post).last().unwrap_or(record.stored);
        post.reads.into_iter().for_each(|reads| record.reads = Arc::new(reads));
        self.announce();
    }
}

/// How far a query's reports go after each run of them.
fn reaches(stored: Reach, post: &Post) -> impl Iterator<Item = Reach> {
    post.reports.iter().scan(stored.bytes, |bytes, (seq, body)| {
        *bytes += body.len() as u64;
        Some(Reach { seq: *seq, bytes: *bytes })
    })
}

pub(super) fn store(
    shared: &Shared,
    db: &Connection,
    registered: &Registered,
    post: &Post,
    promised: Timestamp,
    entries: &mut Vec<Appended>,
) -> Result<(), Error> {
    let (now, stored) = (shared.options.clock.now(), lock(&registered.status).record.stored);
    for (reach, (_, body)) in reaches(stored, post).zip(&post.reports) {
        registered.id.add_reports(db, reach, now, body)?;
    }
    if let Some(output) =
        registered.charter.output.as_ref().filter(|_| promised > START || !post.events.is_empty())
    {
        let (mut stream, arrival) = (streams::get(db, output)?, Arrival { time: now, lateness: None });
        entries.extend(log::append_all(db, &mut stream, &post.events, arrival, promised)?);
    }
    if let Some(reads) = &post.reads {
        registered.id.set_reads(db, reads)?;
        save_sources(shared, db, registered.charter.output.as_deref())?;
    }
    Ok(())
}

/// Stores what an output stream is now known to be made from, and makes the stream if need be.
pub(in crate::hub) fn save_sources(
    shared: &Shared,
    db: &Connection,
    output: Option<&str>,
) -> Result<(), Error> {
    let Some(output) = output else { return Ok(()) };
    let mut stream = streams::find(db, output)?
        .unwrap_or_else(|| streams::Stream::new(output, shared.options.streams.clone()));
    if stream.sources.is_none() && stream.head.position > 0 {
        return Err(Error::Conflict(format!(
            "the query's reports would be the events of stream <{output}>, which is published to; give the query another name"
        )));
    }
    stream.sources = read(&shared.derived).get(output).cloned();
    stream.save(db)
}
