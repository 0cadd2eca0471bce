//! The thread that owns the containers, and so puts all operations on them in one order.
//!
//! Each commit is written at once, but the disk is synced once for all the commands that came
//! together, and only then is any of them answered.

mod attempt;
mod containers;
mod journal;
mod transactions;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use foldhash::HashMap;
use tripletide_model::Timestamp;

pub(super) use self::journal::Subscription;
use self::transactions::{Transaction, Unclaimed};
use self::waiting::Waiter;
use super::container::Container;
use super::operation::Answer;
use super::{Action, Entry, Selector, TransactionId};
use crate::Error;
use crate::hub::{Reply, Shared};

const COMMANDS_TO_A_SYNC: usize = 256;
/// After waiters have been tried in vain, they are left alone for this many times as long, up to a
/// limit. So those who match nothing take a small share of the time, however many they are.
const REST: (u32, Duration) = (4, Duration::from_millis(5));

/// Later requests have greater ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RequestId(pub(super) u64);

pub(crate) struct Request {
    pub(super) id: RequestId,
    pub(super) action: Action,
    pub(super) container: String,
    /// Each with its lease.
    pub(super) entries: Vec<(Entry, Option<Duration>)>,
    pub(super) selectors: Vec<Selector>,
    pub(super) wait: Duration,
    pub(super) user: Option<String>,
    pub(super) transaction: Option<TransactionId>,
    pub(super) answer: Answer,
}

pub(crate) enum Command {
    Start(Box<Request>),
    /// The caller has the entries that it took.
    Claim(RequestId),
    /// The caller has gone.
    Abandon(RequestId),
    Call(Box<dyn FnOnce(&mut Arbiter) + Send>),
    Stop,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Transaction(TransactionId),
    Lease(String, u64),
    Waiter(RequestId),
}

pub(crate) struct Arbiter {
    shared: Arc<Shared>,
    containers: BTreeMap<String, Container>,
    transactions: HashMap<TransactionId, Transaction>,
    waiters: HashMap<RequestId, Waiter>,
    unclaimed: HashMap<RequestId, Unclaimed>,
    timers: BTreeSet<(Timestamp, Timer)>,
    /// For each container that has changed, the entries that may now be had and could not before.
    changed: BTreeMap<String, Vec<u64>>,
    /// Until then, changes are left to gather, unless somebody else wants an entry.
    resting_until: Instant,
    /// The containers whose rankings have been used, and when one of any container is next to be dropped.
    untidy: BTreeSet<String>,
    next_tidying: Option<Timestamp>,
    answers: Vec<Box<dyn FnOnce()>>,
    needs_sync: bool,
}

impl Arbiter {
    pub(crate) fn run(shared: &Arc<Shared>, inbox: &Receiver<Command>, started: &Reply<()>) {
        let mut arbiter = Self {
            shared: Arc::clone(shared),
            containers: BTreeMap::new(),
            transactions: HashMap::default(),
            waiters: HashMap::default(),
            unclaimed: HashMap::default(),
            timers: BTreeSet::new(),
            changed: BTreeMap::new(),
            resting_until: Instant::now(),
            untidy: BTreeSet::new(),
            next_tidying: None,
            answers: Vec::new(),
            needs_sync: false,
        };
        let loaded = arbiter.load();
        let is_loaded = loaded.is_ok();
        let _ = started.send(loaded);
        while is_loaded && arbiter.turn(inbox) {}
    }

    fn now(&self) -> Timestamp {
        self.shared.options.clock.now()
    }

    /// The time that is a `wait` from now, unless that is never.
    fn deadline(&self, wait: Duration) -> Option<Timestamp> {
        Some(self.now() + wait.into()).filter(|deadline| *deadline <= Timestamp::MAX)
    }

    /// Says whether to go on.
    fn turn(&mut self, inbox: &Receiver<Command>) -> bool {
        let timer = self.timers.first().map(|(due, _)| *due).into_iter().chain(self.next_tidying).min();
        let rest =
            (!self.changed.is_empty()).then(|| self.resting_until.saturating_duration_since(Instant::now()));
        let first = match timer.map(|due| (due - self.now()).into()).into_iter().chain(rest).min() {
            Some(timeout) => inbox.recv_timeout(timeout),
            None => inbox.recv().map_err(RecvTimeoutError::from),
        };
        let mut goes_on = true;
        self.fire_timers();
        for command in first.into_iter().chain(inbox.try_iter()).take(COMMANDS_TO_A_SYNC) {
            match command {
                Command::Start(request) => self.start(*request),
                Command::Claim(id) => self.claim(id),
                Command::Abandon(id) => self.abandon(id),
                Command::Call(work) => work(self),
                Command::Stop => goes_on = false,
            }
        }
        if !self.changed.is_empty() && Instant::now() >= self.resting_until && goes_on {
            let (start, waiters) = (Instant::now(), self.waiters.len());
            self.wake();
            if self.waiters.len() == waiters {
                self.resting_until = Instant::now() + (REST.0 * start.elapsed()).min(REST.1);
            }
        }
        if std::mem::take(&mut self.needs_sync)
            && let Err(error) = self.shared.store.sync()
        {
            // It is not known what is on the disk, so nobody is answered.
            tracing::error!(%error, "the containers cannot be stored");
            return false;
        }
        self.answers.drain(..).for_each(|answer| answer());
        self.tidy();
        goes_on
    }

    pub(super) fn when_stored(&mut self, answer: impl FnOnce() + 'static) {
        self.answers.push(Box::new(answer));
    }

    /// Does all that is due.
    pub(super) fn catch_up(&mut self) {
        self.fire_timers();
        self.wake();
    }

    fn fire_timers(&mut self) {
        let now = self.now();
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            match self.timers.pop_first() {
                Some((_, Timer::Transaction(id))) => self.roll_back(id),
                Some((_, Timer::Lease(container, entry))) => self.expire(&container, entry),
                Some((_, Timer::Waiter(id))) => {
                    self.wake();
                    self.time_out(id);
                }
                None => {}
            }
        }
    }

    fn tidy(&mut self) {
        let now = self.now();
        if self.next_tidying.take_if(|due| *due <= now).is_some() {
            self.untidy.extend(self.containers.keys().cloned());
        }
        for name in std::mem::take(&mut self.untidy) {
            let next = self.containers.get_mut(&name).and_then(|container| container.rankings.tidy(now));
            self.next_tidying = self.next_tidying.into_iter().chain(next).min();
        }
    }

    /// Notes a change to a container, and any entries that it has freed.
    fn note_change(&mut self, name: &str, freed: impl IntoIterator<Item = u64>) {
        let is_awaited = |container: &Container| container.waiters > 0 || !container.restless.is_empty();
        if self.containers.get(name).is_some_and(is_awaited) {
            self.changed.entry(name.into()).or_default().extend(freed);
        }
    }
}

fn no_container(name: &str) -> Error {
    Error::NotFound(format!("there is no container {name}"))
}
