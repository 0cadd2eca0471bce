//! Removes old events and reports, and what deleted streams and queries have left, a little at a time.

use std::time::{Duration, Instant};

use super::Evaluator;
use crate::Error;
use crate::hub::read;
use crate::hub::registered::Registered;
use crate::hub::store::streams::{self, Stream};
use crate::hub::store::{Survives, log, queries};
use crate::service::lock;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

impl Evaluator<'_> {
    pub(super) fn sweep_soon(&mut self) {
        self.next_sweep.get_or_insert(Instant::now() + SWEEP_INTERVAL);
    }

    /// Says whether there is more to remove now.
    pub(super) fn sweep(&mut self) -> Result<bool, Error> {
        self.next_sweep = Some(Instant::now() + SWEEP_INTERVAL);
        let store = &self.shared.store;
        let mut has_more = store.write(Survives::Crash, queries::sweep_deleted)?;
        let streams = store.read(streams::to_sweep)?;
        for stream in &streams {
            has_more |= self.sweep_stream(stream)?;
        }
        let is_swept = |query: &&std::sync::Arc<Registered>| {
            query.charter.is_ephemeral || lock(&query.status).record.settings.retention.is_set()
        };
        let queries: Vec<_> = read(&self.shared.queries).values().filter(is_swept).cloned().collect();
        for query in &queries {
            has_more |= self.sweep_reports(query)?;
        }
        has_more |= store.shrink()?;
        if has_more {
            self.next_sweep = Some(Instant::now());
        } else if streams.is_empty() && queries.is_empty() && !self.shared.options.streams.retention.is_set()
        {
            self.next_sweep = None;
        }
        Ok(has_more)
    }

    /// An entry is kept while some query has yet to read it, or would read it again after a restart.
    fn sweep_stream(&mut self, stream: &Stream) -> Result<bool, Error> {
        let (store, now, mut bytes) = (&self.shared.store, self.shared.options.clock.now(), stream.bytes);
        let is_expired = |old: &log::Old| {
            let with_later = bytes;
            bytes = with_later.saturating_sub(old.bytes);
            stream.name.is_none() || stream.settings.retention.removes(old.arrived, with_later, now)
        };
        let mut expired = store.read(|db| log::oldest(db, stream, is_expired))?;
        let Some(name) = &stream.name else {
            let mut stream = stream.clone();
            store.write(Survives::Crash, |db| match expired[..] {
                [] => streams::forget(db, &stream),
                _ => log::remove(db, &mut stream, &expired, self.shared.seed).and_then(|()| stream.save(db)),
            })?;
            return Ok(true);
        };

        let mut is_securing = false;
        for id in self.readers.get(name).into_iter().flatten() {
            let Some(running) = self.running.get_mut(id) else { continue };
            let mut inputs = running.runner.inputs.0.iter().zip(&running.runner.secured);
            let Some((input, (secured, _))) = inputs.find(|(input, _)| input.stream == *name) else {
                continue;
            };
            let kept = expired.partition_point(|old| old.place.position <= secured.position);
            if kept == 0 && expired.first().is_some_and(|old| old.place.position <= input.place.position) {
                running.runner.secure();
                is_securing |= self.busy.insert(*id);
            }
            expired.truncate(kept);
        }
        if is_securing {
            return self.round(|_| false).map(|_| true);
        }
        if !expired.is_empty() {
            store.write(Survives::Crash, |db| {
                let mut stream = streams::get(db, name)?;
                log::remove(db, &mut stream, &expired, self.shared.seed).and_then(|()| stream.save(db))
            })?;
        }
        Ok(!expired.is_empty())
    }

    fn sweep_reports(&self, query: &Registered) -> Result<bool, Error> {
        let (record, now) = (lock(&query.status).record.clone(), self.shared.options.clock.now());
        if record.stored.seq == record.removed.seq {
            return Ok(false);
        }
        let mut earlier = record.removed.bytes;
        let is_expired = |reach: queries::Reach, stored| {
            let with_later = record.stored.bytes.saturating_sub(std::mem::replace(&mut earlier, reach.bytes));
            query.charter.is_ephemeral && reach.seq <= record.acknowledged
                || record.settings.retention.removes(stored, with_later, now)
        };
        let Some(until) = self.shared.store.read(|db| query.id.oldest(db, is_expired))? else {
            return Ok(false);
        };
        self.shared.store.write(Survives::Crash, |db| query.id.remove_reports(db, until))?;
        lock(&query.status).record.removed = until;
        Ok(until.seq - record.removed.seq >= 4096)
    }
}
