//! The reports of a registered query.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use tripletide_model::Report;

use crate::Error;
use crate::sequencer::QueryId;
use crate::service::Command;

/// A registered query's reports, in order. Dropping it removes the query.
///
/// As an iterator it waits for each report, and ends when the engine has finished. An error ends
/// the query.
pub struct Subscription {
    pub(crate) id: QueryId,
    pub(crate) reports: Receiver<Result<Report, Error>>,
    pub(crate) waiting: Arc<AtomicUsize>,
    pub(crate) commands: Sender<Command>,
}

impl Subscription {
    /// The next report; `None` if there is none within `timeout`. Fails with [`Error::Stopped`] once
    /// there can be no more.
    pub fn next_within(&self, timeout: Duration) -> Result<Option<Report>, Error> {
        match self.reports.recv_timeout(timeout) {
            Ok(report) => self.taken(report).map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Error::Stopped),
        }
    }

    /// The reports that are there already. After [`Engine::sync`](crate::Engine::sync), that is all
    /// that earlier calls have led to.
    pub fn ready(&self) -> impl Iterator<Item = Result<Report, Error>> {
        self.reports.try_iter().map(|report| self.taken(report))
    }

    fn taken<T>(&self, report: T) -> T {
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        report
    }
}

impl Iterator for Subscription {
    type Item = Result<Report, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.reports.recv().ok().map(|report| self.taken(report))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.waiting.store(0, Ordering::Relaxed);
        let _ = self.commands.send(Command::Unregister(self.id));
    }
}
