//! The reports of a registered query.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use tripletide_model::Report;

use crate::Error;
use crate::mailbox::Mailbox;
use crate::sequencer::QueryId;
use crate::service::Command;

/// A registered query's reports, in order. Dropping it removes the query.
///
/// As an iterator it waits for each report, and ends when the engine has finished. An error ends
/// the query.
pub struct Subscription {
    pub(crate) id: QueryId,
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) commands: Sender<Command>,
}

impl Subscription {
    /// The next report; `None` if there is none within `timeout`. Fails with [`Error::Stopped`] once
    /// there can be no more.
    pub fn next_within(&self, timeout: Duration) -> Result<Option<Report>, Error> {
        match self.mailbox.take(timeout) {
            Ok(report) => report.map(Some),
            Err(true) => Ok(None),
            Err(false) => Err(Error::Stopped),
        }
    }

    /// The reports that are there already. After [`Engine::sync`](crate::Engine::sync), that is all
    /// that earlier calls have led to.
    pub fn ready(&self) -> impl Iterator<Item = Result<Report, Error>> {
        std::iter::from_fn(|| self.mailbox.take(Duration::ZERO).ok())
    }
}

impl Iterator for Subscription {
    type Item = Result<Report, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.mailbox.take(Duration::MAX).ok()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.mailbox.discard();
        let _ = self.commands.send(Command::Unregister(self.id));
    }
}
