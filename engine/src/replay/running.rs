//! The caller's end of a replay that is under way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, vec};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::driver::{self, Message, Purpose};
use super::{Output, Replay, Summary};
use crate::Error;
use crate::workers::spawn;

/// A [`Replay`] on a thread of its own. It waits while its output is not taken, and ends if this is dropped.
pub struct Running {
    inbox: Receiver<Message>,
    outputs: vec::IntoIter<Output>,
    is_abandoned: Arc<AtomicBool>,
    outcome: Option<(Summary, String)>,
}

impl Running {
    pub(super) fn start(replay: Replay, purpose: Purpose) -> Result<Self, Error> {
        let ((messages, inbox), is_abandoned) = (bounded(4), Arc::default());
        let flag = Arc::clone(&is_abandoned);
        // The thread is not joined: it may be waiting on a pipe, or freeing what nobody needs to wait for.
        spawn("replay", move || driver::drive(replay, purpose, &messages, &flag))?;
        Ok(Self { inbox, outputs: Vec::new().into_iter(), is_abandoned, outcome: None })
    }

    /// The next output, which is [`Output::Pause`] if there is no other within `timeout`. `None` is the end.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<Output>, Error> {
        while self.outcome.is_none() {
            if let Some(output) = self.outputs.next() {
                return Ok(Some(output));
            }
            match self.inbox.recv_timeout(timeout) {
                Ok(Message::Outputs(outputs)) => self.outputs = outputs.into_iter(),
                Ok(Message::Done(outcome)) => self.outcome = Some(outcome?),
                Err(RecvTimeoutError::Timeout) => return Ok(Some(Output::Pause)),
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Stopped),
            }
        }
        Ok(None)
    }

    /// What it did, once it has ended.
    pub fn summary(&self) -> Option<&Summary> {
        self.outcome.as_ref().map(|(summary, _)| summary)
    }

    pub(super) fn drain(
        mut self,
        mut sink: impl FnMut(Output) -> io::Result<()>,
    ) -> Result<(Summary, String), Error> {
        let mut timeout = Duration::ZERO;
        loop {
            match self.next_within(timeout) {
                Ok(Some(output)) => {
                    timeout = if matches!(output, Output::Pause) { Duration::MAX } else { Duration::ZERO };
                    sink(output)?;
                }
                end => {
                    sink(Output::Pause)?;
                    return end.and(self.outcome.take().ok_or(Error::Stopped));
                }
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}
