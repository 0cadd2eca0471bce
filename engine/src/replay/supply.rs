//! Where the events of a replay come from: an input, or code that makes them.

use tripletide_datasets::{Batch, EventReader, Input, ReadOptions};

use super::ahead::Ahead;
use crate::Error;

/// A file of more bytes is read [ahead](Ahead).
const WORTH_A_THREAD: u64 = 64 << 10;

/// Events that a replay reads in batches.
pub trait Supplier {
    /// Waits for more events, of which there may be none; `None` at the end.
    fn next_batch(&mut self) -> Result<Option<Batch>, Error>;

    /// Whether events come in order of time. If not, the replay's lateness applies.
    fn is_ordered(&self) -> bool;

    /// Whether the next batch may be long in coming.
    fn may_wait(&self) -> bool;

    /// What the user should know, once it has ended.
    fn warnings(&mut self) -> Vec<String>;
}

type Start = Box<dyn FnOnce(&ReadOptions) -> Result<Box<dyn Supplier>, Error> + Send>;

/// Some events for a [`Replay`](crate::Replay), which are yet to be read.
pub enum Supply {
    /// Those of a file or a pipe.
    Input(Box<Input>),
    /// A name for messages, and what starts a supplier. That need keep only the triples that the options ask for.
    Made(String, Start),
}

impl From<Input> for Supply {
    fn from(input: Input) -> Self {
        Self::Input(Box::new(input))
    }
}

impl Supply {
    /// Starts reading.
    pub fn open(self, options: &ReadOptions) -> Result<Box<dyn Supplier>, Error> {
        match self {
            Self::Input(input) if input.size() > Some(WORTH_A_THREAD) => {
                Ok(Box::new(Ahead::start(EventReader::new(*input, options))?))
            }
            Self::Input(input) => Ok(Box::new(EventReader::new(*input, options))),
            Self::Made(_, start) => start(options),
        }
    }

    pub(super) fn name(&self) -> &str {
        match self {
            Self::Input(input) => input.name(),
            Self::Made(name, _) => name,
        }
    }

    /// `None` unless it is a file.
    pub(super) fn size(&self) -> Option<u64> {
        if let Self::Input(input) = self { input.size() } else { None }
    }
}

impl Supplier for EventReader {
    fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        Ok(self.next_batch()?)
    }

    fn is_ordered(&self) -> bool {
        self.is_ordered()
    }

    fn may_wait(&self) -> bool {
        self.may_wait()
    }

    fn warnings(&mut self) -> Vec<String> {
        let (name, ignored) = (self.name(), self.ignored());
        let warning =
            format!("{name}: {ignored} default-graph statements belong to no event, and were left out");
        (ignored > 0).then_some(warning).into_iter().collect()
    }
}
