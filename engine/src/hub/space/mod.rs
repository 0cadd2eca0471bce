//! Containers of RDF entries, which agents write, wait for and take by their meaning.
//!
//! ```
//! use std::time::Duration;
//! use tripletide::Input;
//! use tripletide::hub::{Hub, HubOptions};
//! use tripletide::space::{ContainerSettings, NewEntry, Selector};
//!
//! # let directory = tempfile::tempdir()?;
//! let space = Hub::open(directory.path(), HubOptions::default())?.space();
//! space.create("jobs", ContainerSettings::default())?;
//! let ontology = "<urn:Leak> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Urgent> .";
//! space.set_ontology("jobs", Input::text("ontology.ttl", ontology))?;
//! space.write("jobs", [NewEntry::parse("<urn:tap> a <urn:Leak> .")?], Duration::ZERO)?;
//!
//! let taken = space.take("jobs", [Selector::of_type("urn:Urgent")], Duration::from_secs(10))?;
//! assert_eq!(taken[0].root.as_iri(), Some("urn:tap"));
//! # Ok::<(), tripletide::Error>(())
//! ```

pub(super) mod arbiter;
mod container;
mod entry;
mod mapping;
mod ontology;
mod operation;
mod rankings;
mod selector;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tripletide_datasets::{Input, read_quads};
use tripletide_model::{Graph, Triple};

use self::arbiter::{Arbiter, Command};
pub use self::entry::{Entry, NewEntry};
pub use self::mapping::Iri;
use self::ontology::Ontology;
pub use self::operation::{Action, Aspect, Operation, Outcome, Pending, Waiting};
pub(super) use self::selector::Compiled;
pub use self::selector::{Count, Selector};
use super::rights::Right;
use super::{Hub, ask, check_name, write};
use crate::Error;

/// A wait without an end.
pub const FOREVER: Duration = Duration::MAX;
/// What the name of a container's stream starts with. The container's name follows.
pub const STREAM_PREFIX: &str = "urn:tripletide:container:";

/// A container's settings. They are stored, as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContainerSettings {
    /// The most entries that it holds. A write waits while it is full.
    pub max_size: Option<u64>,
    /// Whether its entries survive a restart. Its settings and its ontology do in any case.
    pub durable: bool,
}

impl Default for ContainerSettings {
    fn default() -> Self {
        Self { max_size: None, durable: true }
    }
}

/// A container's settings and statistics.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ContainerDescription {
    /// Its name.
    pub name: String,
    /// Its settings.
    #[serde(flatten)]
    pub settings: ContainerSettings,
    /// How many entries it holds, including those that open transactions have written or taken.
    pub entries: u64,
    /// How many operations are waiting on it.
    pub waiters: u64,
    /// The stream of its committed operations.
    pub stream: String,
}

/// What a transaction sees of others, and keeps from them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// It reads all that has been committed, even what another is taking, and locks only what it takes.
    ReadCommitted,
    /// It does not see what another is taking, and what it has read cannot be taken by another until it ends.
    #[default]
    RepeatableRead,
}

/// How a transaction runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionOptions {
    /// How long after it begins it is rolled back. The default is ten minutes.
    pub timeout: Duration,
    /// What it sees.
    pub isolation: Isolation,
}

impl Default for TransactionOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(600), isolation: Isolation::default() }
    }
}

/// Names a transaction. No name is used twice in one data directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TransactionId(u64);

impl fmt::Display for TransactionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "t{:x}", self.0)
    }
}

impl FromStr for TransactionId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = text.strip_prefix('t').and_then(|digits| u64::from_str_radix(digits, 16).ok());
        number.map(Self).ok_or_else(|| Error::NotFound(format!("there is no transaction {text:?}")))
    }
}

/// A hub's containers, as one user sees them, within a transaction or outside any.
#[derive(Clone)]
pub struct Space {
    hub: Hub,
    transaction: Option<TransactionId>,
}

impl Hub {
    /// The semantic space.
    pub fn space(&self) -> Space {
        Space { hub: self.clone(), transaction: None }
    }
}

impl Space {
    /// Runs some work on the arbiter's thread, and answers once what it has stored is on disk.
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Arbiter) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        ask(&self.hub.shared.arbiter, |reply| {
            Command::Call(Box::new(move |arbiter| {
                let result = work(arbiter);
                arbiter.when_stored(move || drop(reply.send(result)));
            }))
        })
    }

    pub(super) fn tick(&self) -> Result<(), Error> {
        self.call(|arbiter| {
            arbiter.catch_up();
            Ok(())
        })
    }

    pub(super) fn review(&self) -> Result<(), Error> {
        self.call(|arbiter| {
            arbiter.retry_all();
            Ok(())
        })
    }

    fn check(&self, right: Right, container: &str) -> Result<String, Error> {
        self.hub.with_rights(|rights| rights.check_container(right, container)).map(|()| container.into())
    }

    /// Makes a container or changes its settings, and says whether it is new.
    pub fn create(&self, container: &str, settings: ContainerSettings) -> Result<bool, Error> {
        let name = self.check(Right::Manage, container)?;
        check_name("container", container)?;
        if settings.max_size == Some(0) {
            return Err(Error::Invalid("max_size is at least 1".into()));
        }
        self.call(move |arbiter| arbiter.configure(&name, settings))
    }

    /// Removes a container and its entries. Those who wait on it get an error, and its stream stays.
    pub fn destroy(&self, container: &str) -> Result<(), Error> {
        let name = self.check(Right::Manage, container)?;
        self.call(move |arbiter| arbiter.destroy(&name))
    }

    fn check_knows_of(&self, container: &str) -> Result<String, Error> {
        let others = [Right::Publish, Right::Take, Right::Manage]
            .into_iter()
            .find_map(|right| self.check(right, container).ok());
        others.map_or_else(|| self.check(Right::Subscribe, container), Ok)
    }

    /// Describes a container on which this user has some right.
    pub fn describe(&self, container: &str) -> Result<ContainerDescription, Error> {
        let name = self.check_knows_of(container)?;
        self.call(move |arbiter| Ok(arbiter.container(&name)?.describe()))
    }

    /// This user's operations that are waiting on a container, first come first. An administrator sees everyone's.
    pub fn waiting(&self, container: &str) -> Result<Vec<Waiting>, Error> {
        let name = self.check_knows_of(container)?;
        let mut all =
            self.call(move |arbiter| arbiter.container(&name).map(drop).map(|()| arbiter.waiting_on(&name)))?;
        all.retain(|waiting| waiting.user == self.hub.user || self.hub.with_rights(|rights| rights.admin));
        Ok(all)
    }

    /// Describes the containers on which this user has some right.
    pub fn containers(&self) -> Result<Vec<ContainerDescription>, Error> {
        let mut all = self.call(|arbiter| Ok(arbiter.descriptions()))?;
        all.retain(|container| self.check_knows_of(&container.name).is_ok());
        Ok(all)
    }

    /// Replaces a container's ontology, and classifies its entries again. That is refused if the
    /// ontology contradicts itself or any entry.
    pub fn set_ontology(&self, container: &str, input: Input) -> Result<(), Error> {
        let (name, mut graph) = (self.check(Right::Manage, container)?, Graph::default());
        read_quads(input, self.hub.shared.new_scope(), |_, triple| _ = graph.insert(triple))?;
        let ontology = Ontology::new(graph)?;
        self.call(move |arbiter| arbiter.set_ontology(&name, ontology))
    }

    /// The asserted triples of a container's ontology, in order.
    pub fn ontology(&self, container: &str) -> Result<Vec<Triple>, Error> {
        let name = self.check_knows_of(container)?;
        self.call(move |arbiter| Ok(arbiter.container(&name)?.ontology.asserted.to_vec()))
    }

    /// Adds entries, all or none. If there is no room for them within `wait`, that is an error.
    pub fn write(
        &self,
        container: &str,
        entries: impl IntoIterator<Item = NewEntry>,
        wait: Duration,
    ) -> Result<Vec<Arc<Entry>>, Error> {
        let operation = Operation {
            entries: entries.into_iter().collect(),
            ..Operation::new(Action::Write, container, [], wait)
        };
        Ok(self.start(operation)?.wait()?.entries)
    }

    /// The entries that a chain of selectors picks, or none if it is not satisfied within `wait`.
    pub fn read(
        &self,
        container: &str,
        selectors: impl IntoIterator<Item = Selector>,
        wait: Duration,
    ) -> Result<Vec<Arc<Entry>>, Error> {
        Ok(self.start(Operation::new(Action::Read, container, selectors, wait))?.wait()?.entries)
    }

    /// Like [`Space::read`], and removes the entries.
    pub fn take(
        &self,
        container: &str,
        selectors: impl IntoIterator<Item = Selector>,
        wait: Duration,
    ) -> Result<Vec<Arc<Entry>>, Error> {
        Ok(self.start(Operation::new(Action::Take, container, selectors, wait))?.wait()?.entries)
    }

    /// Like [`Space::take`], and gives only the number of entries.
    pub fn delete(
        &self,
        container: &str,
        selectors: impl IntoIterator<Item = Selector>,
        wait: Duration,
    ) -> Result<usize, Error> {
        Ok(self.start(Operation::new(Action::Delete, container, selectors, wait))?.wait()?.count)
    }

    /// Counts the entries that a read would give. Here a selector's count is all, unless it has another.
    pub fn test(
        &self,
        container: &str,
        selectors: impl IntoIterator<Item = Selector>,
        wait: Duration,
    ) -> Result<usize, Error> {
        Ok(self.start(Operation::new(Action::Test, container, selectors, wait))?.wait()?.count)
    }

    /// Has a hook run before and after each operation of every user, in the order of adding.
    pub fn add_aspect(&self, aspect: impl Aspect + 'static) -> Result<(), Error> {
        self.hub.check_admin("add an aspect").map(|()| write(&self.hub.shared.aspects).push(Arc::new(aspect)))
    }

    /// Begins a transaction, which only this user can use.
    pub fn begin(&self, options: TransactionOptions) -> Result<TransactionId, Error> {
        let user = self.hub.user.clone();
        self.call(move |arbiter| arbiter.begin(user, options))
    }

    /// The same space, whose operations belong to a transaction.
    #[must_use]
    pub fn within(&self, transaction: TransactionId) -> Self {
        Self { transaction: Some(transaction), ..self.clone() }
    }

    /// Makes all that a transaction has done take effect, on disk. After an error it has been rolled back.
    pub fn commit(&self, transaction: TransactionId) -> Result<(), Error> {
        let user = self.hub.user.clone();
        self.call(move |arbiter| arbiter.end(transaction, user.as_deref(), true))
    }

    /// Undoes all that a transaction has done.
    pub fn roll_back(&self, transaction: TransactionId) -> Result<(), Error> {
        let user = self.hub.user.clone();
        self.call(move |arbiter| arbiter.end(transaction, user.as_deref(), false))
    }

    /// Does some work in a transaction, which is committed if that succeeds and otherwise rolled back.
    pub fn transact<T, E: From<Error>>(
        &self,
        options: TransactionOptions,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        struct Open<'a>(&'a Space, Option<TransactionId>);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                let _ = self.1.map(|transaction| self.0.roll_back(transaction));
            }
        }
        let transaction = self.begin(options)?;
        let mut open = Open(self, Some(transaction));
        let value = work(&self.within(transaction))?;
        open.1 = None;
        Ok(self.commit(transaction).map(|()| value)?)
    }
}
