//! Stores what the queries have made, in one transaction, and then tells those who wait for it.

use std::mem;

use rusqlite::Connection;
use tripletide_model::Timestamp;

use super::{Ended, Evaluator, Running};
use crate::Error;
use crate::hub::queries::Registered;
use crate::hub::runner::Outbox;
use crate::hub::store::log::{self, Appended, Arrival};
use crate::hub::store::queries::Reach;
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
        let touched: Vec<_> = self.touched.iter().filter_map(|id| self.running.get(id)).collect();
        let is_read = |running: &Running| {
            running.registered.charter.output.as_ref().is_some_and(|output| self.readers.contains_key(output))
        };
        let promise = |running: &Running| {
            if is_read(running) && running.runner.reported > running.promised {
                running.runner.reported
            } else {
                START
            }
        };
        let feeds_others = |running: &&Running| {
            promise(running) > START || is_read(running) && !running.runner.outbox.events.is_empty()
        };
        let must_sync = also.is_some() || !self.ended.is_empty() || touched.iter().any(feeds_others);
        let has_made = |running: &&Running| {
            !running.runner.outbox.reports.is_empty() || running.runner.outbox.checkpoint.is_some()
        };

        if must_sync || touched.iter().any(has_made) {
            let work = |db: &Connection| {
                also.map_or(Ok(()), |also| also(db))?;
                let mut entries = Vec::new();
                for running in &touched {
                    store(
                        self.shared,
                        db,
                        &running.registered,
                        &running.runner.outbox,
                        promise(running),
                        &mut entries,
                    )?;
                    if let Some(reads) = &running.new_reads {
                        running.registered.id.set_reads(db, reads)?;
                        save_sources(self.shared, db, running.registered.charter.output.as_deref())?;
                    }
                }
                for Ended { registered, outbox, reason, .. } in &self.ended {
                    store(self.shared, db, registered, outbox, START, &mut entries)?;
                    registered.id.stop(db, reason)?;
                }
                Ok(entries)
            };
            let survives = if must_sync { Survives::Anything } else { Survives::Crash };
            self.shared.store.write_then(survives, work, |entries| self.shared.announce(entries))?;
        }

        let promises: Vec<_> =
            touched.into_iter().map(|running| (running.registered.id, promise(running))).collect();
        self.touched.clear();
        for (id, promised) in promises {
            let Some(running) = self.running.get_mut(&id) else { continue };
            self.has_new_awaited |= running.note_stored(promised, self.busy.contains(&id));
        }
        for Ended { registered, outbox, reason, waiters } in self.ended.drain(..) {
            let mut status = lock(&registered.status);
            status.record.stored =
                reaches(status.record.stored, &outbox).last().unwrap_or(status.record.stored);
            (status.record.stopped, status.rows, status.lag) = (Some(reason), 0, 0);
            registered.announce();
            waiters.into_iter().for_each(|(_, reply)| drop(reply.send(Ok(()))));
        }
        Ok(())
    }
}

impl Running {
    /// Says whether the appender must be told again what it waits for.
    fn note_stored(&mut self, promised: Timestamp, is_busy: bool) -> bool {
        let Self { registered, runner, waiters, .. } = self;
        let mut status = lock(&registered.status);
        runner.show_figures(&mut status);
        let outbox = mem::take(&mut runner.outbox);
        status.record.reads = self.new_reads.take().unwrap_or_else(|| mem::take(&mut status.record.reads));
        if let Some(stored) = reaches(status.record.stored, &outbox).last() {
            status.record.stored = stored;
            drop(status);
            registered.announce();
        }
        self.secured = outbox.checkpoint.map_or_else(|| mem::take(&mut self.secured), |(places, _)| places);
        self.promised = self.promised.max(promised);
        let answered = waiters.extract_if(.., |(wanted, _)| !is_busy || runner.has_reported(wanted));
        answered.for_each(|(_, reply)| drop(reply.send(Ok(()))));
        let awaited = runner.awaited();
        // With several streams, which of them are behind can change by itself.
        mem::replace(&mut self.awaited, awaited) != awaited || awaited.is_some() && runner.inputs.0.len() > 1
    }
}

/// How far a query's reports go after each run of an outbox.
fn reaches(stored: Reach, outbox: &Outbox) -> impl Iterator<Item = Reach> {
    outbox.reports.iter().scan(stored.bytes, |bytes, (seq, body)| {
        *bytes += body.len() as u64;
        Some(Reach { seq: *seq, bytes: *bytes })
    })
}

fn store(
    shared: &Shared,
    db: &Connection,
    registered: &Registered,
    outbox: &Outbox,
    promised: Timestamp,
    entries: &mut Vec<Appended>,
) -> Result<(), Error> {
    let (now, stored) = (shared.options.clock.now(), lock(&registered.status).record.stored);
    for (reach, (_, body)) in reaches(stored, outbox).zip(&outbox.reports) {
        registered.id.add_reports(db, reach, now, body)?;
    }
    if let Some((_, body)) = &outbox.checkpoint {
        registered.id.set_checkpoint(db, body)?;
    }
    if let Some(output) =
        registered.charter.output.as_ref().filter(|_| promised > START || !outbox.events.is_empty())
    {
        let (mut stream, arrival) = (streams::get(db, output)?, Arrival { time: now, lateness: None });
        entries.extend(log::append_all(db, &mut stream, &outbox.events, arrival, promised)?);
    }
    Ok(())
}

/// Stores what an output stream is now known to be made from, and makes the stream if need be.
pub(super) fn save_sources(shared: &Shared, db: &Connection, output: Option<&str>) -> Result<(), Error> {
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
