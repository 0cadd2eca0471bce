//! Working and waiting without the GIL, while Ctrl-C is still heard.

use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, bounded};
use pyo3::prelude::*;
use tripletide::Error;

use crate::errors::{Result, invalid};

/// The longest time between two looks for a signal.
const SLICE: Duration = Duration::from_millis(50);
/// That of the main thread, since queries are parsed by recursion.
const STACK_BYTES: usize = 8 << 20;

/// `None` is for ever.
pub(crate) fn duration(seconds: Option<f64>) -> Result<Duration> {
    match seconds {
        None | Some(f64::INFINITY) => Ok(Duration::MAX),
        Some(seconds) => Duration::try_from_secs_f64(seconds).map_err(invalid),
    }
}

/// Calls `poll`, which may wait as long as it is told, until it gives something or the time is up.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    timeout: Duration,
    mut poll: impl FnMut(Duration) -> Result<Option<T>> + Send,
) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        let left = timeout.saturating_sub(start.elapsed());
        match py.detach(|| poll(left.min(SLICE)))? {
            None if left > SLICE => py.check_signals()?,
            found => return Ok(found),
        }
    }
}

/// Does some work that cannot be cut short on a thread of its own, which Ctrl-C leaves to end by itself.
pub(crate) fn work<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, outcome) = bounded(1);
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(done.send(work())))?;
    let poll = |slice| match outcome.recv_timeout(slice) {
        Ok(outcome) => outcome.map(Some),
        Err(RecvTimeoutError::Timeout) => Ok(None),
        Err(RecvTimeoutError::Disconnected) => Err(Error::Stopped.into()),
    };
    wait(py, Duration::MAX, poll)?.ok_or(Error::Stopped.into())
}
