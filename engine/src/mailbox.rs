//! A queue from the engine to one subscriber. An empty one is small, since there may be 100,000;
//! a channel keeps room for dozens of reports.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use tripletide_model::Report;

use crate::Error;
use crate::service::lock;

#[derive(Default)]
pub(crate) struct Mailbox {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    reports: VecDeque<Result<Report, Error>>,
    is_closed: bool,
    /// Waking nobody would still cost a system call.
    sleepers: u32,
}

/// The engine's end. Dropping it closes the mailbox.
pub(crate) struct Outbox(pub Arc<Mailbox>);

impl Mailbox {
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
        change(&mut state)
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.state).reports.len()
    }

    /// Drops what it holds, and all that comes later.
    pub(crate) fn discard(&self) {
        self.change(|state| (state.reports, state.is_closed) = (VecDeque::new(), true));
    }

    /// The next report. Otherwise, whether more may come after `timeout`.
    pub(crate) fn take(&self, timeout: Duration) -> Result<Result<Report, Error>, bool> {
        let mut state = lock(&self.state);
        let is_awaited = |state: &mut State| state.reports.is_empty() && !state.is_closed;
        if is_awaited(&mut state) && !timeout.is_zero() {
            state.sleepers += 1;
            let woken = self.changed.wait_timeout_while(state, timeout, is_awaited);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
            state.sleepers -= 1;
        }
        let report = state.reports.pop_front();
        if state.reports.is_empty() {
            state.reports.shrink_to_fit();
        }
        report.ok_or(!state.is_closed)
    }
}

impl Outbox {
    /// Says how many are now waiting.
    pub(crate) fn send(&self, report: Result<Report, Error>) -> usize {
        self.0.change(|state| {
            state.reports.extend((!state.is_closed).then_some(report));
            state.reports.len()
        })
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.0.change(|state| state.is_closed = true);
    }
}
