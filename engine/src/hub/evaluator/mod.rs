//! The thread that runs the standing queries. It sees only what is on disk, and stores each report
//! before anyone is told of it.
//!
//! It works in rounds: it takes some new entries, gives each query that has work a slice of time,
//! and stores what they have made. A query that needs longer falls behind and reads from the log.

mod commands;
mod commit;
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
use super::appender::{Request, repeat};
use super::queries::Registered;
use super::rights::Reads;
use super::runner::{Outbox, Places, Runner};
use super::store::log::{Appended, Place};
use super::store::queries::QueryId;
use super::{Reply, Shared, write};
use crate::Error;
use crate::backgrounds::Backgrounds;
use crate::service::lock;

const EVENTS_TO_A_ROUND: usize = 4096;
/// The slice of a query that is keeping up, and that of one that is reading the past.
const SLICES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(2)];
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

struct Running {
    registered: Arc<Registered>,
    runner: Runner,
    /// Where its stored checkpoint is, in each stream. The log after that must be kept.
    secured: Places,
    awaited: Option<Timestamp>,
    /// The watermark that its output stream has been given.
    promised: Timestamp,
    /// What it reads, if that has grown and is yet to be stored.
    new_reads: Option<Reads>,
    /// Those who wait until it has read up to these places.
    waiters: Vec<(Vec<Place>, Reply<()>)>,
}

/// A query that has stopped, which is yet to be stored.
struct Ended {
    registered: Arc<Registered>,
    outbox: Outbox,
    reason: String,
    waiters: Vec<(Vec<Place>, Reply<()>)>,
}

pub(super) struct Evaluator<'a> {
    shared: &'a Shared,
    running: BTreeMap<QueryId, Running>,
    readers: HashMap<String, BTreeSet<QueryId>>,
    producers: HashMap<String, QueryId>,
    /// Those that may have work to do.
    busy: BTreeSet<QueryId>,
    /// Those that may have something to store.
    touched: BTreeSet<QueryId>,
    ended: Vec<Ended>,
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

impl Evaluator<'_> {
    pub(super) fn run(shared: &Shared, inbox: &Receiver<Command>, started: &Reply<()>) {
        let mut evaluator = Evaluator {
            shared,
            running: BTreeMap::new(),
            readers: HashMap::default(),
            producers: HashMap::default(),
            busy: BTreeSet::new(),
            touched: BTreeSet::new(),
            ended: Vec::new(),
            has_new_awaited: false,
            retry: None,
            next_sweep: Some(Instant::now()),
        };
        let loaded = evaluator.load();
        let is_loaded = loaded.is_ok();
        let _ = started.send(loaded);
        while is_loaded && evaluator.turn(inbox) {}
    }

    /// Says whether to go on.
    fn turn(&mut self, inbox: &Receiver<Command>) -> bool {
        let work = self.retry.or((!self.busy.is_empty() || !self.ended.is_empty()).then(Instant::now));
        let first = match work.into_iter().chain(self.next_sweep).min() {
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

    /// Gives each busy query a slice, in which it begins new entries only if it `may_read`. Says
    /// whether any has more to do on those terms.
    fn round(&mut self, may_read: impl Fn(&Runner) -> bool) -> Result<bool, Error> {
        let mut has_more = false;
        for id in mem::take(&mut self.busy) {
            let Some(Running { runner, waiters, .. }) = self.running.get_mut(&id) else { continue };
            let may_read = may_read(runner);
            let slice = SLICES[usize::from(!runner.is_live && waiters.is_empty())];
            self.touched.insert(id);
            match runner.run(self.shared, slice, may_read) {
                Ok(is_busy) => {
                    has_more |= is_busy;
                    self.busy.extend((is_busy || !may_read).then_some(id));
                }
                Err(error) => self.stop(id, &error.to_string()),
            }
        }
        self.commit_made().map(|()| has_more)
    }

    /// Works until no query is in the middle of an entry, and those that `may_read` have no more.
    fn settle(&mut self, may_read: impl Fn(&Runner) -> bool) -> Result<(), Error> {
        self.commit_made()?;
        while self.round(&may_read)? {}
        Ok(())
    }

    fn commit_made(&mut self) -> Result<(), Error> {
        let committed = self.commit(None);
        if let (Err(error), None) = (&committed, self.retry) {
            tracing::error!(%error, "reports cannot be stored, so queries wait");
        }
        self.retry = committed.is_err().then(|| Instant::now() + RETRY_INTERVAL);
        if let Err(error) = &committed {
            let waiters = self.running.values_mut().flat_map(|running| running.waiters.drain(..));
            waiters.for_each(|(_, reply)| drop(reply.send(Err(repeat(error)))));
        }
        self.announce_awaited();
        committed
    }

    fn start(&mut self, registered: Arc<Registered>, runner: Runner, secured: Places) {
        let id = registered.id;
        for input in &runner.inputs.0 {
            self.readers.entry(input.stream.clone()).or_default().insert(id);
            write(&self.shared.watched).insert(input.stream.clone());
            // The producer must now pass its watermark on.
            self.touched.extend(self.producers.get(&input.stream));
        }
        self.producers.extend(registered.charter.output.clone().map(|output| (output, id)));
        lock(&registered.status).variables = runner.standing.query.heading().variables.clone();
        lock(&registered.status).plan = runner.standing.explain(false).into();
        self.busy.insert(id);
        self.touched.insert(id);
        let promised = runner.reported;
        let running = Running {
            registered,
            runner,
            secured,
            awaited: None,
            promised,
            new_reads: None,
            waiters: Vec::new(),
        };
        self.running.insert(id, running);
    }

    /// Takes a query out of the running, if it is in it.
    fn withdraw(&mut self, id: QueryId) -> Option<Running> {
        let running = self.running.remove(&id)?;
        for input in &running.runner.inputs.0 {
            if self
                .readers
                .get_mut(&input.stream)
                .is_some_and(|readers| readers.remove(&id) && readers.is_empty())
            {
                self.readers.remove(&input.stream);
                write(&self.shared.watched).remove(&input.stream);
            }
        }
        running.registered.charter.output.iter().for_each(|output| _ = self.producers.remove(output));
        self.has_new_awaited |= running.awaited.is_some();
        lock(&self.shared.shelf).release(id);
        Some(running)
    }

    /// Stops a query for good. The reports that it has made are kept.
    fn stop(&mut self, id: QueryId, reason: &str) {
        if let Some(Running { registered, runner, waiters, .. }) = self.withdraw(id) {
            self.end(Ended { registered, outbox: runner.outbox, reason: reason.into(), waiters });
        }
    }

    fn end(&mut self, ended: Ended) {
        tracing::warn!(query = ended.registered.name, reason = ended.reason, "a query has stopped");
        self.ended.push(ended);
    }

    /// A query, and before it those whose output it reads.
    fn lineage(&self, id: QueryId) -> Vec<QueryId> {
        let (mut order, mut path) = (Vec::new(), vec![id]);
        while let Some(&reader) = path.last() {
            let inputs = self.running.get(&reader).into_iter().flat_map(|running| &running.runner.inputs.0);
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
        for (id, awaited) in self.running.iter().filter_map(|(id, running)| Some((*id, running.awaited?))) {
            let inputs = self.lineage(id).into_iter().flat_map(|id| &self.running[&id].runner.inputs.0);
            for input in inputs.filter(|input| input.watermark < awaited) {
                let least = all.entry(input.stream.clone()).or_insert(awaited);
                *least = awaited.min(*least);
            }
        }
        *lock(&self.shared.awaited) = all;
        let _ = self.shared.appends.send(Request::Awaited);
    }
}
