//! Runs analyses beside a hub, each on a thread of its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use event_listener::Listener;
use serde::Serialize;
use tripletide::hub::{Definition, Derivation, Feed, Hub, Next, QuerySettings, Reports, StreamDescription};
use tripletide::{Error, Report};

use crate::settings::{Analyses, Analysis};
use crate::{predictions, trust};

/// Idleness moves a watermark without telling anyone.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Analyses that are running. They stop when this is dropped, and go on where they were when they are started again.
pub struct Live {
    is_stopping: Arc<AtomicBool>,
    threads: Vec<(Arc<Mutex<Status>>, JoinHandle<()>)>,
}

/// How one of them is doing.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// The stream that it makes.
    pub name: String,
    /// Why it cannot go on at present. Its input waits in the log meanwhile.
    pub error: Option<String>,
}

/// What an analysis works with.
pub(crate) struct Post {
    pub hub: Hub,
    pub name: String,
    pub output: Derivation,
    is_stopping: Arc<AtomicBool>,
    status: Arc<Mutex<Status>>,
}

impl Analyses {
    /// Starts them on a hub, where their streams are kept like any other.
    pub fn start(&self, hub: &Hub) -> Result<Live, Error> {
        let mut live = Live { is_stopping: Arc::default(), threads: Vec::new() };
        let mut posts = Vec::new();
        for (name, analysis) in &self.0 {
            let output = hub.derive(name, &analysis.inputs());
            let output =
                output.map_err(|error| Error::Invalid(format!("{}: {error}", analysis.title(name))))?;
            let status = Arc::new(Mutex::new(Status { name: name.clone(), error: None }));
            let is_stopping = Arc::clone(&live.is_stopping);
            posts.push((
                Post { hub: hub.clone(), name: name.clone(), output, is_stopping, status },
                analysis.clone(),
            ));
        }
        for (post, analysis) in posts {
            if let Analysis::Predictions(settings) = &analysis {
                predictions::take_bearings(&post, settings)?;
            }
            let status = Arc::clone(&post.status);
            live.threads.push((
                status,
                thread::Builder::new().name("analysis".into()).spawn(move || post.run(&analysis))?,
            ));
        }
        Ok(live)
    }
}

impl Live {
    /// How each is doing.
    pub fn statuses(&self) -> Vec<Status> {
        self.threads
            .iter()
            .map(|(status, _)| status.lock().unwrap_or_else(PoisonError::into_inner).clone())
            .collect()
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.threads.iter().for_each(|(_, thread)| thread.thread().unpark());
        self.threads.drain(..).for_each(|(_, thread)| drop(thread.join()));
    }
}

impl Post {
    fn run(&self, analysis: &Analysis) {
        loop {
            let outcome = self.output.restore().and_then(|()| match analysis {
                Analysis::Trust(settings) => trust::follow(self, settings),
                Analysis::Predictions(settings) => predictions::follow(self, settings),
            });
            let Some(error) = outcome.err().filter(|_| self.goes_on()).map(|error| error.to_string()) else {
                return;
            };
            if self.note(Some(error.clone())).as_ref() != Some(&error) {
                tracing::error!(analysis = self.name, error, "an analysis has failed, and will try again");
            }
            thread::park_timeout(RETRY_INTERVAL);
        }
    }

    fn note(&self, error: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.status.lock().unwrap_or_else(PoisonError::into_inner).error, error)
    }

    /// Bad data must not stop an analysis for good.
    pub(crate) fn skip(&self, cause: &str) {
        tracing::error!(analysis = self.name, cause, "a step has no predictions");
    }

    pub(crate) fn goes_on(&self) -> bool {
        !self.is_stopping.load(Ordering::Relaxed) && self.hub.is_open()
    }

    /// Calls `step` until it is time to stop: again at once if it says that it has done something, and else at the next change.
    pub(crate) fn repeat(
        &self,
        stream: &str,
        mut step: impl FnMut(StreamDescription) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        while self.goes_on() {
            let changed = self.hub.streams_changed();
            let is_busy = match self.hub.stream(stream) {
                Err(Error::NotFound(_)) => false,
                found => step(found?)?,
            };
            self.note(None);
            if !is_busy {
                changed.wait_timeout(LOOK_INTERVAL);
            }
        }
        Ok(())
    }

    pub(crate) fn subscribe(&self, definition: Definition) -> Result<Reports, Error> {
        self.hub.subscribe(definition, QuerySettings::default())
    }

    /// The next few of the reports that are stored.
    pub(crate) fn page(&self, reports: &mut Reports) -> Result<Vec<Report>, Error> {
        let Next::Items(page) = reports.poll()? else { return Ok(Vec::new()) };
        self.output.draw_on(reports)?;
        Ok(page.into_iter().map(|numbered| numbered.report).collect())
    }
}
