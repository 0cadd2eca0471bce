//! An operation on a container, from its caller's side: its aspects, and waiting for its outcome.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use event_listener::{Event, Listener};

use super::arbiter::{Command, Request, RequestId};
use super::selector::{self, Count, Selector};
use super::{Entry, NewEntry, Space};
use crate::Error;
use crate::hub::read;
use crate::hub::rights::Right;
use crate::service::lock;

/// What an operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Adds entries.
    Write,
    /// Gives entries.
    Read,
    /// Gives entries and removes them.
    Take,
    /// Removes entries.
    Delete,
    /// Counts entries.
    Test,
}

impl Action {
    pub(super) fn right(self) -> Right {
        match self {
            Self::Write => Right::Publish,
            Self::Read | Self::Test => Right::Subscribe,
            Self::Take | Self::Delete => Right::Take,
        }
    }

    pub(super) fn removes(self) -> bool {
        matches!(self, Self::Take | Self::Delete)
    }
}

/// An operation on a container.
#[derive(Clone, Debug)]
pub struct Operation {
    /// What it does.
    pub action: Action,
    /// The container's name.
    pub container: String,
    /// The entries to write.
    pub entries: Vec<NewEntry>,
    /// The chain that picks the entries of any other action. An empty one picks any.
    pub selectors: Vec<Selector>,
    /// How long it may wait.
    pub wait: Duration,
}

impl Operation {
    /// An operation without entries.
    pub fn new(
        action: Action,
        container: &str,
        selectors: impl IntoIterator<Item = Selector>,
        wait: Duration,
    ) -> Self {
        Self {
            action,
            container: container.into(),
            entries: Vec::new(),
            selectors: selectors.into_iter().collect(),
            wait,
        }
    }
}

/// An operation that is waiting.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiting {
    /// What it will do.
    pub action: Action,
    /// Who started it.
    pub user: Option<String>,
    /// Its chain, in words.
    pub selectors: Vec<String>,
    /// When it gives up.
    pub until: Option<tripletide_model::Timestamp>,
}

/// What an operation has done. If its time ran out, that is nothing.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The entries that were written, read or taken.
    pub entries: Vec<Arc<Entry>>,
    /// How many were, or were deleted or counted.
    pub count: usize,
}

/// Hooks around every operation. They run on the caller's thread, and are given the caller's space,
/// so what they do there belongs to the caller's transaction and has aspects in its turn.
#[allow(unused_variables, reason = "the names document the arguments")]
pub trait Aspect: Send + Sync {
    /// May change an operation, or refuse it.
    fn before(&self, space: &Space, operation: &mut Operation) -> Result<(), Error> {
        Ok(())
    }

    /// May change what the caller gets. It cannot fail, or entries that were taken would be lost.
    fn after(&self, space: &Space, operation: &Operation, outcome: &mut Outcome) {}
}

#[derive(Default)]
struct Slot {
    result: Mutex<Option<Result<Outcome, Error>>>,
    filled: Event,
}

/// The arbiter's end of a [`Pending`]. If it is dropped unused, the caller is told that all has stopped.
pub(super) struct Answer(Option<Arc<Slot>>);

impl Answer {
    pub(super) fn give(&mut self, result: Result<Outcome, Error>) {
        if let Some(slot) = self.0.take() {
            *lock(&slot.result) = Some(result);
            slot.filled.notify(1);
        }
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.0.as_ref().is_some_and(|slot| Arc::strong_count(slot) > 1)
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        self.give(Err(Error::Stopped));
    }
}

/// An operation that has been started. If this is dropped, it stops waiting, and puts back any
/// entries that it has taken and not handed over.
pub struct Pending {
    space: Space,
    id: RequestId,
    action: Action,
    slot: Arc<Slot>,
    aspects: Option<(Vec<Arc<dyn Aspect>>, Operation)>,
    is_over: bool,
}

impl Space {
    /// Starts an operation without waiting for it. Operations are served in the order of their starting.
    pub fn start(&self, mut operation: Operation) -> Result<Pending, Error> {
        let (shared, user) = (&self.hub.shared, &self.hub.user);
        let aspects = read(&shared.aspects).clone();
        aspects.iter().try_for_each(|aspect| aspect.before(self, &mut operation))?;
        let aspects = (!aspects.is_empty()).then(|| (aspects, operation.clone()));

        let Operation { action, container, entries, mut selectors, wait } = operation;
        self.check(action.right(), &container)?;
        match action {
            Action::Write if entries.is_empty() || !selectors.is_empty() => {
                return Err(Error::Invalid("a write has one or more entries, and no selectors".into()));
            }
            Action::Write => {}
            _ if !entries.is_empty() => return Err(Error::Invalid("only a write has entries".into())),
            Action::Test => selector::prepare(shared, &mut selectors, Count::All, &mut 0)?,
            _ => selector::prepare(shared, &mut selectors, Count::Exactly(1), &mut 0)?,
        }
        let entries = entries.into_iter().map(|entry| entry.into_entry(shared.new_scope(), user.clone()));
        let (id, slot) = (RequestId(shared.new_scope() as u64), Arc::<Slot>::default());
        let request = Request {
            id,
            action,
            container,
            entries: entries.collect::<Result<_, _>>()?,
            selectors,
            wait,
            user: user.clone(),
            transaction: self.transaction,
            answer: Answer(Some(Arc::clone(&slot))),
        };
        shared.arbiter.send(Command::Start(Box::new(request))).map_err(|_| Error::Stopped)?;
        Ok(Pending { space: self.clone(), id, action, slot, aspects, is_over: false })
    }
}

impl Pending {
    /// The outcome, if it is there. It is given once.
    pub fn poll(&mut self) -> Option<Result<Outcome, Error>> {
        let mut result = lock(&self.slot.result).take()?;
        self.is_over = true;
        if let Ok(outcome) = &mut result {
            if self.action == Action::Take && outcome.count > 0 {
                let _ = self.space.hub.shared.arbiter.send(Command::Claim(self.id));
            }
            if let Some((aspects, operation)) = &self.aspects {
                aspects.iter().for_each(|aspect| aspect.after(&self.space, operation, outcome));
            }
        }
        Some(result)
    }

    /// Blocks until there is an outcome.
    pub fn wait(mut self) -> Result<Outcome, Error> {
        loop {
            let filled = self.slot.filled.listen();
            match self.poll() {
                Some(result) => return result,
                None if self.is_over => return Err(Error::Stopped),
                None => filled.wait(),
            }
        }
    }

    /// The outcome, if it comes within `timeout`. The operation goes on if it does not.
    pub fn wait_within(&mut self, timeout: Duration) -> Option<Result<Outcome, Error>> {
        let filled = self.slot.filled.listen();
        self.poll().or_else(|| filled.wait_timeout(timeout).and_then(|()| self.poll()))
    }

    /// Completes when there is an outcome, with any asynchronous runtime.
    pub async fn outcome(mut self) -> Result<Outcome, Error> {
        loop {
            let filled = self.slot.filled.listen();
            match self.poll() {
                Some(result) => return result,
                None if self.is_over => return Err(Error::Stopped),
                None => filled.await,
            }
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.is_over {
            let _ = self.space.hub.shared.arbiter.send(Command::Abandon(self.id));
        }
    }
}
