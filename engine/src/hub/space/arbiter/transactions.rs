//! Transactions. They lock entries in memory, and nothing of them is stored until they commit. An
//! operation outside any is one of its own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tripletide_model::Timestamp;

use super::{Arbiter, Request, RequestId, Timer};
use crate::Error;
use crate::hub::space::container::Held;
use crate::hub::space::{Entry, Isolation, TransactionId, TransactionOptions};

const MOST_TRANSACTIONS: usize = 1_000_000;
/// How soon to try again to remove an entry whose lease has ended, if that cannot be stored.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// What has been done to an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Deed {
    Write,
    Read,
    Take,
    Delete,
    Expire,
    /// It was taken for a caller who had gone, and is put back.
    Return,
}

impl Deed {
    pub(super) fn removes(self) -> bool {
        matches!(self, Self::Take | Self::Delete | Self::Expire)
    }
}

#[derive(Clone)]
pub(super) struct Done {
    pub container: Arc<str>,
    pub deed: Deed,
    pub entry: u64,
    request: Option<RequestId>,
}

#[derive(Default)]
pub(super) struct Transaction {
    owner: Option<String>,
    pub isolation: Isolation,
    deadline: Option<Timestamp>,
    done: Vec<Done>,
    /// How many entries it has taken from each container.
    takes: HashMap<String, usize>,
    pub waiters: BTreeSet<RequestId>,
}

impl Transaction {
    pub(super) fn takes_from(&self, container: &str) -> usize {
        self.takes.get(container).copied().unwrap_or(0)
    }
}

/// Entries that have been taken for a caller who does not have them yet. They stay locked.
pub(super) enum Unclaimed {
    Within(TransactionId),
    Committed(Vec<Done>),
}

impl Arbiter {
    pub(in crate::hub::space) fn begin(
        &mut self,
        owner: Option<String>,
        options: TransactionOptions,
    ) -> Result<TransactionId, Error> {
        if self.transactions.len() >= MOST_TRANSACTIONS {
            return Err(Error::Conflict(format!(
                "{MOST_TRANSACTIONS} transactions are open, which is the limit"
            )));
        }
        let (id, deadline) = (TransactionId(self.shared.new_scope() as u64), self.deadline(options.timeout));
        self.timers.extend(deadline.map(|due| (due, Timer::Transaction(id))));
        self.transactions.insert(
            id,
            Transaction { owner, isolation: options.isolation, deadline, ..Transaction::default() },
        );
        Ok(id)
    }

    pub(super) fn transaction(
        &mut self,
        id: TransactionId,
        user: Option<&str>,
    ) -> Result<&mut Transaction, Error> {
        let found = self.transactions.get_mut(&id).filter(|open| open.owner.as_deref() == user);
        found.ok_or_else(|| {
            Error::NotFound(format!(
                "transaction {id} is not open; it has ended, or was rolled back by its timeout or a restart"
            ))
        })
    }

    fn held(&mut self, done: &Done) -> Option<&mut Held> {
        self.containers.get_mut(&*done.container)?.entries.get_mut(&done.entry)
    }

    /// Does something to some entries for a request: in its transaction, or else for good.
    pub(super) fn perform(
        &mut self,
        request: &Request,
        deed: Deed,
        entries: &[Arc<Entry>],
    ) -> Result<(), Error> {
        let id = request.transaction.unwrap_or(TransactionId(request.id.0));
        let locks_reads =
            self.transactions.get(&id).is_some_and(|open| open.isolation == Isolation::RepeatableRead);
        let (name, container) = (Arc::<str>::from(&*request.container), self.container(&request.container)?);
        for entry in entries {
            match container.entries.get_mut(&entry.id) {
                None => container.insert(Arc::clone(entry), Some(id)),
                Some(held) if deed.removes() => held.taken_by = Some(id),
                Some(held) if locks_reads && !held.read_by.contains(&id) => held.read_by.push(id),
                Some(_) => {}
            }
        }
        let done = entries.iter().map(|entry| Done {
            container: Arc::clone(&name),
            deed,
            entry: entry.id,
            request: Some(request.id),
        });
        let Some(open) = self.transactions.get_mut(&id) else {
            let done: Vec<_> = done.collect();
            self.commit(id, &done, deed == Deed::Take)?;
            self.unclaimed.extend((deed == Deed::Take).then_some((request.id, Unclaimed::Committed(done))));
            return Ok(());
        };
        open.done.extend(done);
        *open.takes.entry(request.container.clone()).or_default() +=
            if deed.removes() { entries.len() } else { 0 };
        // Only its own waiters can see what it has written.
        let has_waiters = !open.waiters.is_empty();
        self.note_change(
            &name,
            entries.iter().filter(|_| has_waiters && deed == Deed::Write).map(|entry| entry.id),
        );
        self.unclaimed.extend((deed == Deed::Take).then_some((request.id, Unclaimed::Within(id))));
        Ok(())
    }

    pub(in crate::hub::space) fn end(
        &mut self,
        id: TransactionId,
        user: Option<&str>,
        commits: bool,
    ) -> Result<(), Error> {
        self.transaction(id, user)?;
        if !commits {
            self.roll_back(id);
            return Ok(());
        }
        let done = self.close(id);
        let is_lost = done.iter().find(|done| done.deed == Deed::Write && self.held(done).is_none());
        if let Some(Done { container, .. }) = is_lost {
            self.release(id, &done, false);
            return Err(Error::Conflict(format!(
                "container {container} has been destroyed, so the transaction is rolled back"
            )));
        }
        self.commit(id, &done, false)
    }

    pub(super) fn roll_back(&mut self, id: TransactionId) {
        let done = self.close(id);
        self.release(id, &done, false);
    }

    /// Ends a transaction and the operations that wait in it, and gives what it has done.
    fn close(&mut self, id: TransactionId) -> Vec<Done> {
        let Transaction { deadline, done, waiters, .. } = self.transactions.remove(&id).unwrap_or_default();
        deadline.map(|due| self.timers.remove(&(due, Timer::Transaction(id))));
        waiters.into_iter().for_each(|waiter| self.retry(waiter));
        done
    }

    /// Stores what has been done, or else undoes it. If it `awaits_claim`, what it took stays locked.
    fn commit(&mut self, id: TransactionId, done: &[Done], awaits_claim: bool) -> Result<(), Error> {
        let stored = self.store(done);
        if stored.is_err() || !awaits_claim {
            self.release(id, done, stored.is_ok());
        } else if let Some(first) = done.first() {
            self.note_change(&first.container, []);
        }
        stored
    }

    /// Lets go of a transaction's locks, and makes memory agree with whether it `has_committed`.
    fn release(&mut self, id: TransactionId, done: &[Done], has_committed: bool) {
        for Done { container: name, deed, entry, .. } in done {
            let Some(container) = self.containers.get_mut(&**name) else { continue };
            let Some(held) = container.entries.get_mut(entry) else { continue };
            let (entry, was_locked) = (Arc::clone(&held.entry), held.read_by.contains(&id));
            let lease = entry.expires.map(|due| (due, Timer::Lease(name.to_string(), entry.id)));
            match (deed, has_committed) {
                (Deed::Write, false) | (Deed::Take | Deed::Delete | Deed::Expire, true) => {
                    container.remove(entry.id);
                    lease.map(|lease| self.timers.remove(&lease));
                    self.note_change(name, []);
                    continue;
                }
                (Deed::Read, _) if !was_locked => continue,
                (Deed::Read, _) => held.read_by.retain(|reader| *reader != id),
                (Deed::Write, true) => {
                    held.written_by = None;
                    container.set_subscribed(&entry, true);
                }
                _ => held.taken_by = None,
            }
            // A lease that ended under a lock comes due now.
            self.timers.extend(lease);
            self.note_change(name, [entry.id]);
        }
    }

    pub(super) fn claim(&mut self, request: RequestId) {
        if let Some(Unclaimed::Committed(done)) = self.unclaimed.remove(&request) {
            self.release(TransactionId(request.0), &done, true);
        }
    }

    pub(super) fn abandon(&mut self, request: RequestId) {
        if self.cancel(request) {
            return;
        }
        match self.unclaimed.remove(&request) {
            Some(Unclaimed::Committed(mut done)) => {
                done.iter_mut().for_each(|done| done.deed = Deed::Return);
                // If that cannot be stored, the entries are at least there until the next restart.
                let _ = self
                    .store(&done)
                    .inspect_err(|error| tracing::error!(%error, "entries cannot be put back on disk"));
                self.release(TransactionId(request.0), &done, true);
            }
            Some(Unclaimed::Within(id)) => {
                let Some(open) = self.transactions.get_mut(&id) else { return };
                let done: Vec<_> = open.done.extract_if(.., |done| done.request == Some(request)).collect();
                done.iter().for_each(|done| {
                    open.takes.get_mut(&*done.container).into_iter().for_each(|takes| *takes -= 1)
                });
                self.release(id, &done, false);
            }
            None => {}
        }
    }

    /// Removes an entry whose lease has ended, unless a transaction has a hold on it.
    pub(super) fn expire(&mut self, container: &str, entry: u64) {
        let (done, id) = (
            Done { container: container.into(), deed: Deed::Expire, entry, request: None },
            TransactionId(0),
        );
        if self
            .held(&done)
            .is_some_and(|held| held.written_by.or(held.taken_by).is_none() && held.read_by.is_empty())
        {
            match self.store(std::slice::from_ref(&done)) {
                Ok(()) => self.release(id, &[done], true),
                Err(_) => self.timers.extend(
                    self.deadline(RETRY_INTERVAL).map(|due| (due, Timer::Lease(container.into(), entry))),
                ),
            }
        }
    }
}
