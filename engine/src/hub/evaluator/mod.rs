//! The thread that runs the standing queries. It sees only what is on disk, and stores each report
//! before anyone is told of it.
//!
//! It works in rounds: it takes some new entries, gives each cohort that has work a slice of time,
//! and stores what they have made. A cohort that needs longer falls behind and reads from the log.

mod cohorts;
mod commands;
mod commit;
mod registration;
mod resume;
mod retention;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use foldhash::HashMap;
use tripletide_model::Timestamp;

pub(super) use self::commands::Command;
pub(super) use self::commit::save_sources;
use super::appender::{Request, repeat};
use super::common::Common;
use super::registered::Registered;
use super::runner::{Affinity, Post, Runner};
use super::store::checkpoints::{CheckpointId, CohortId};
use super::store::log::{Appended, Place};
use super::store::queries::QueryId;
use super::{Reply, Shared};
use crate::Error;
use crate::backgrounds::Backgrounds;
use crate::cluster::Leader;
use crate::service::lock;
use crate::workers::Workers;

const EVENTS_TO_A_ROUND: usize = 4096;
/// The slice of a cohort that is keeping up, and that of one that is reading the past.
const SLICES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(2)];
/// A slice in which a cohort gets to rest, however long its budgets let that take.
const WHOLE: Duration = Duration::from_secs(1 << 30);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Someone who waits until a query has read up to some places.
type Waiter = (QueryId, Vec<Place>, Reply<()>);

struct Running {
    runner: Runner,
    /// If others can join it.
    affinity: Option<Affinity>,
    awaited: Option<Timestamp>,
    /// For each query whose output is read, the watermark that its stream has been given.
    promised: HashMap<QueryId, Timestamp>,
    waiters: Vec<Waiter>,
}

/// A query that has stopped, which is yet to be stored.
struct Ended {
    registered: Arc<Registered>,
    post: Post,
    reason: String,
}

pub(super) struct Evaluator<'a> {
    shared: &'a Shared,
    workers: Workers,
    running: BTreeMap<CohortId, Running>,
    homes: HashMap<QueryId, CohortId>,
    alike: HashMap<Affinity, BTreeSet<CohortId>>,
    readers: HashMap<String, BTreeSet<CohortId>>,
    producers: HashMap<String, QueryId>,
    /// Those that may have work to do.
    busy: BTreeSet<CohortId>,
    /// Those that may have something to store.
    touched: BTreeSet<CohortId>,
    /// Those that must go back to their checkpoints, since a dataflow of several queries has failed.
    spoilt: BTreeSet<CohortId>,
    ended: Vec<Ended>,
    /// What cohorts that have ended leave until the next commit.
    orphans: (Vec<CheckpointId>, Vec<Waiter>),
    last_query: u64,
    /// The last number given to a cohort or to quarters.
    last_number: u64,
    common: Common,
    has_new_awaited: bool,
    /// When to try again to store what could not be. Queries wait until then.
    retry: Option<Instant>,
    next_sweep: Option<Instant>,
}

/// Logs what the knowledge has given rise to, which belongs to no one query.
pub(super) fn log_notices(backgrounds: &mut Backgrounds) {
    backgrounds
        .take_notices()
        .iter()
        .take(100)
        .for_each(|notice| tracing::warn!(%notice, "in the static data"));
}

impl<'a> Evaluator<'a> {
    pub(super) fn run(shared: &'a Shared, inbox: &Receiver<Command>, started: &Reply<()>) {
        let mut evaluator = match Self::new(shared) {
            Ok(evaluator) => evaluator,
            Err(error) => return drop(started.send(Err(error))),
        };
        let loaded = evaluator.load();
        let is_loaded = loaded.is_ok();
        if let Err(error) = &loaded {
            evaluator.workers.dismiss(Some(error));
        }
        let _ = started.send(loaded);
        while is_loaded && evaluator.turn(inbox) && evaluator.check().is_ok() {}
        evaluator.workers.dismiss(evaluator.check().err().as_ref());
    }

    fn new(shared: &'a Shared) -> Result<Self, Error> {
        let leader =
            shared.options.cluster.as_ref().map(|cluster| Leader::gather(cluster, [])).transpose()?;
        let commands = shared.commands.clone();
        let workers = Workers::lead(shared.options.workers, leader, move |reason| {
            drop(commands.send(Command::Lost(reason)))
        })?;
        let (running, homes, alike, readers, producers, busy, touched, spoilt, ended, orphans, common) =
            Default::default();
        Ok(Self {
            shared,
            workers,
            running,
            homes,
            alike,
            readers,
            producers,
            busy,
            touched,
            spoilt,
            ended,
            orphans,
            last_query: 0,
            last_number: 0,
            common,
            has_new_awaited: false,
            retry: None,
            next_sweep: Some(Instant::now()),
        })
    }

    /// Fails once the workers have. No query is at fault then, and nothing more may be made of any.
    fn check(&self) -> Result<(), Error> {
        self.shared.failure.get().map_or(Ok(()), |reason| Err(Error::Cluster(reason.clone())))
    }

    /// Says whether to go on.
    fn turn(&mut self, inbox: &Receiver<Command>) -> bool {
        let has_work = !self.busy.is_empty()
            || !self.ended.is_empty()
            || !self.spoilt.is_empty()
            || !self.orphans.1.is_empty();
        let first = match self.retry.or(has_work.then(Instant::now)).into_iter().chain(self.next_sweep).min()
        {
            Some(deadline) => inbox.recv_deadline(deadline),
            None => inbox.recv().map_err(RecvTimeoutError::from),
        };
        let mut events = 0;
        for command in first.into_iter().chain(inbox.try_iter()) {
            let Command::Appended(appended) = command else {
                if self.obey(command) {
                    break;
                }
                return false;
            };
            events += self.offer(&appended);
            if events >= EVENTS_TO_A_ROUND {
                break;
            }
        }
        if self.retry.is_none_or(|retry| retry <= Instant::now()) {
            let _ = self.commit_made().and_then(|()| self.round(|_| true));
        }
        if self.next_sweep.is_some_and(|due| due <= Instant::now()) {
            let _ = self.sweep();
        }
        true
    }

    /// Gives the weight of the entry.
    fn offer(&mut self, appended: &Appended) -> usize {
        for id in self.readers.get(&appended.stream).into_iter().flatten() {
            self.running.get_mut(id).into_iter().for_each(|running| running.runner.inputs.offer(appended));
            self.busy.insert(*id);
        }
        self.shared.backlog.fetch_sub(appended.entry.events.len(), Ordering::SeqCst);
        self.shared.has_room.notify(1);
        appended.entry.events.len().max(1)
    }

    /// Gives each busy cohort a slice, in which it begins new entries only if it `may_read`. Says
    /// whether any has more to do on those terms.
    fn round(&mut self, may_read: impl Fn(&Runner) -> bool) -> Result<bool, Error> {
        let (busy, mut has_more) = (mem::take(&mut self.busy), false);
        for id in &busy {
            let Some(Running { runner, waiters, .. }) = self.running.get(id) else { continue };
            let slice = SLICES[usize::from(!runner.is_live && waiters.is_empty())];
            has_more |= self.work(*id, slice, may_read(runner))?;
        }
        self.commit_made()?;
        has_more |= self.redo_spoilt()?;
        busy.into_iter().for_each(|id| self.regroup(id));
        Ok(has_more)
    }

    /// Gives one cohort a slice, and stops those of its queries that fail.
    fn work(&mut self, id: CohortId, slice: Duration, may_read: bool) -> Result<bool, Error> {
        self.check()?;
        let Some(Running { runner, .. }) = self.running.get_mut(&id).filter(|_| !self.spoilt.contains(&id))
        else {
            return Ok(false);
        };
        self.touched.insert(id);
        match runner.run(self.shared, slice, may_read) {
            Ok(is_busy) => {
                self.busy.extend((is_busy || !may_read).then_some(id));
                self.blame(id);
                Ok(is_busy)
            }
            Err(error @ (Error::Cluster(_) | Error::Stopped)) => {
                let _ = self.shared.failure.set(error.to_string());
                Err(error)
            }
            Err(error) => {
                self.stop_all(id, &error.to_string());
                Ok(false)
            }
        }
    }

    /// Works until no cohort is in the middle of an entry, and those that `may_read` have no more.
    fn settle(&mut self, may_read: impl Fn(&Runner) -> bool) -> Result<(), Error> {
        self.commit_made()?;
        while self.round(&may_read)? {}
        self.commit_made()
    }

    fn commit_made(&mut self) -> Result<(), Error> {
        let committed = self.commit(None);
        if let (Err(error), None) = (&committed, self.retry) {
            tracing::error!(%error, "reports cannot be stored, so queries wait");
        }
        self.retry = committed.is_err().then(|| Instant::now() + RETRY_INTERVAL);
        if let Err(error) = &committed {
            let waiters = self.running.values_mut().flat_map(|running| running.waiters.drain(..));
            waiters.for_each(|(.., reply)| drop(reply.send(Err(repeat(error)))));
        }
        self.announce_awaited();
        committed
    }

    fn runner_of(&self, query: QueryId) -> Option<&Runner> {
        Some(&self.running.get(self.homes.get(&query)?)?.runner)
    }

    /// A query, and before it those whose output it reads.
    fn lineage(&self, id: QueryId) -> Vec<QueryId> {
        let (mut order, mut path) = (Vec::new(), vec![id]);
        while let Some(&reader) = path.last() {
            let inputs = self.runner_of(reader).into_iter().flat_map(|runner| &runner.inputs.0);
            match inputs.filter_map(|input| self.producers.get(&input.stream)).find(|id| !order.contains(*id))
            {
                Some(producer) => path.push(*producer),
                None => order.extend(path.pop()),
            }
        }
        order
    }

    /// Tells the appender how far each stream must get for some query to have a close.
    fn announce_awaited(&mut self) {
        if !mem::take(&mut self.has_new_awaited) {
            return;
        }
        let mut all = HashMap::<String, Timestamp>::default();
        for Running { runner, awaited, .. } in self.running.values() {
            let Some(awaited) = *awaited else { continue };
            let producers = runner.inputs.0.iter().filter_map(|input| self.producers.get(&input.stream));
            let upstream = producers.flat_map(|id| self.lineage(*id)).filter_map(|id| self.runner_of(id));
            for input in upstream
                .chain([runner])
                .flat_map(|runner| &runner.inputs.0)
                .filter(|input| input.watermark < awaited)
            {
                let least = all.entry(input.stream.clone()).or_insert(awaited);
                *least = awaited.min(*least);
            }
        }
        self.await_sources(&mut all);
        *lock(&self.shared.awaited) = all;
        let _ = self.shared.appends.send(Request::Awaited);
    }

    /// To wait for a derivation's stream is to wait for those that it is made from.
    fn await_sources(&self, all: &mut HashMap<String, Timestamp>) {
        let claimed = lock(&self.shared.claimed).clone();
        let mut pending: Vec<_> =
            claimed.keys().filter_map(|stream| Some((stream, *all.get(stream)?))).collect();
        while let Some((stream, awaited)) = pending.pop() {
            let runner = self.producers.get(stream).and_then(|query| self.runner_of(*query));
            let inputs = runner.into_iter().flat_map(|runner| &runner.inputs.0).map(|input| &input.stream);
            for source in claimed.get(stream).into_iter().flatten().chain(inputs) {
                if all.get(source).is_none_or(|least| awaited < *least) {
                    all.insert(source.clone(), awaited);
                    pending.push((source, awaited));
                }
            }
        }
    }
}
