//! What a dataflow is told at each tick.

use std::sync::Arc;

use tripletide_model::{Event, Expiration, Term, Timestamp, Triple};

/// Dataflow time, which counts a query's closes. Event time is data.
pub type Tick = u64;

/// Everything that changes between one report of a query and the next. Each worker takes its own
/// share of it.
#[derive(Debug)]
pub struct Close {
    /// The report's time.
    pub time: Timestamp,
    /// The change to each window, and then to each plan's instances, as far as any has changed.
    pub windows: Vec<WindowChange>,
    /// The changes to the static data, for a live view.
    pub stored: Vec<StoredChange>,
}

/// The change to one window.
#[derive(Clone, Debug)]
pub struct WindowChange {
    /// Events whose expiration is this or less have left.
    pub horizon: Expiration,
    /// The events that enter, each with its expiration.
    pub entering: Vec<(Arc<Event>, Expiration)>,
    /// Events that entered earlier, were never to expire, and leave all the same. That needs a window
    /// without reasoning.
    pub leaving: Vec<Arc<Event>>,
}

impl WindowChange {
    /// A change in which events enter for good, or until they are said to leave.
    pub fn lasting(entering: impl IntoIterator<Item = Arc<Event>>, leaving: Vec<Arc<Event>>) -> Self {
        let entering = entering.into_iter().map(|event| (event, Expiration::NEVER)).collect();
        Self { horizon: Expiration(i64::MIN), entering, leaving }
    }
}

/// A triple that the static data gains or loses.
#[derive(Clone, Debug)]
pub struct StoredChange {
    /// The named graph; `None` for the default graph.
    pub graph: Option<Term>,
    /// The triple.
    pub triple: Triple,
    /// 1 if it is gained, -1 if it is lost.
    pub diff: isize,
}
