//! The semantic space of a data directory.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tripletide::Error;
use tripletide::hub::{Hub, HubOptions};
use tripletide::space::{
    Action, ContainerSettings, Count, Entry, Isolation, NewEntry, Operation, Outcome, Selector,
    TransactionId, TransactionOptions,
};

use crate::errors::{Result, invalid};
use crate::inputs::{Data, Source};
use crate::values::{ToPython, time_to_python};
use crate::waiting::{duration, wait, work};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Writing {
    root: Option<String>,
    key: Option<String>,
    labels: Vec<String>,
    lease: Option<f64>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choice {
    selector: Option<Source>,
    context: Vec<Data>,
    key: Option<String>,
    label: Option<String>,
    r#type: Option<String>,
    lifo: bool,
    count: Option<usize>,
    at_most: Option<usize>,
}

fn entries_of(all: &[Data]) -> Result<Vec<NewEntry>> {
    all.iter().try_fold(Vec::new(), |entries, data| Ok([entries, NewEntry::read(data.open()?)?].concat()))
}

impl Choice {
    fn into_chain(self) -> Result<Vec<Selector>> {
        let context = entries_of(&self.context)?.into_iter().flat_map(|entry| entry.triples);
        let semantic = self.selector.as_ref().map(Source::text).transpose()?;
        let mut chain = vec![if self.lifo { Selector::lifo() } else { Selector::fifo() }];
        chain.extend(self.key.map(Selector::key).into_iter().chain(self.label.map(Selector::label)));
        chain.extend(self.r#type.as_deref().map(Selector::of_type));
        chain.extend(semantic.map(|(_, text)| Selector::semantic(text).with_context(context)));
        let count = self.at_most.map(Count::AtMost).or(self.count.map(Count::Exactly)).unwrap_or(Count::All);
        let last = chain.pop().map(|last| last.count(count));
        Ok(chain.into_iter().chain(last).collect())
    }
}

fn members<'py>(py: Python<'py>, entry: &Entry) -> PyResult<Bound<'py, PyDict>> {
    let (members, mut values) = (PyDict::new(py), ToPython::new(py, entry.triples.len()));
    members.set_item("id", entry.id)?;
    members.set_item("root", values.term(&entry.root)?)?;
    members.set_item("triples", values.triples(&entry.triples)?)?;
    members.set_item("inferred", values.triples(&entry.inferred)?)?;
    members.set_item("key", &entry.key)?;
    members.set_item("labels", &entry.labels)?;
    members.set_item("written", time_to_python(py, entry.written)?)?;
    Ok(members)
}

#[pyclass(frozen)]
pub(crate) struct Space {
    hub: Hub,
    transaction: Option<TransactionId>,
}

/// The members of each entry, and the count.
type Answer<'py> = (Vec<Bound<'py, PyDict>>, usize);

impl Space {
    fn space(&self) -> tripletide::space::Space {
        self.transaction.into_iter().fold(self.hub.space(), |space, id| space.within(id))
    }

    /// Ctrl-C drops the operation, which puts back anything that it has taken.
    fn operate<'py>(
        &self,
        py: Python<'py>,
        operation: impl FnOnce() -> Result<Operation> + Send,
    ) -> Result<Answer<'py>> {
        let mut pending = py.detach(|| Ok::<_, crate::errors::Failure>(self.space().start(operation()?)?))?;
        let outcome = wait(py, Duration::MAX, |slice| Ok(pending.wait_within(slice).transpose()?))?;
        let Outcome { entries, count } = outcome.ok_or(Error::Stopped)?;
        Ok((entries.iter().map(Arc::as_ref).map(|entry| members(py, entry)).collect::<PyResult<_>>()?, count))
    }
}

#[pymethods]
impl Space {
    #[new]
    fn new(py: Python<'_>, directory: PathBuf) -> Result<Self> {
        work(py, || Ok(Self { hub: Hub::open(directory, HubOptions::default())?, transaction: None }))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        Ok(py.detach(|| self.hub.close())?)
    }

    fn create(
        &self,
        py: Python<'_>,
        name: String,
        max_size: Option<u64>,
        durable: bool,
        ontology: Option<Data>,
    ) -> Result<()> {
        let space = self.space();
        work(py, move || {
            let ontology = ontology.as_ref().map(Data::open).transpose()?;
            space.create(&name, ContainerSettings { max_size, durable })?;
            Ok(ontology.map_or(Ok(()), |ontology| space.set_ontology(&name, ontology))?)
        })
    }

    fn destroy(&self, py: Python<'_>, name: &str) -> Result<()> {
        Ok(py.detach(|| self.space().destroy(name))?)
    }

    fn containers(&self, py: Python<'_>) -> Result<Vec<String>> {
        Ok(py.detach(|| self.space().containers())?.into_iter().map(|container| container.name).collect())
    }

    fn write<'py>(
        &self,
        py: Python<'py>,
        container: &str,
        data: Vec<Data>,
        writing: Writing,
        timeout: Option<f64>,
    ) -> Result<Answer<'py>> {
        let Writing { root, key, labels, lease } = writing;
        let lease = lease.map(|lease| duration(Some(lease))).transpose()?;
        let describe = |entry| {
            let entry = NewEntry { key: key.clone(), labels: labels.clone(), lease, ..entry };
            Ok(root.iter().try_fold(entry, |entry, root| entry.with_root(root))?)
        };
        self.operate(py, || {
            let entries = entries_of(&data)?.into_iter().map(describe).collect::<Result<_>>()?;
            Ok(Operation { entries, ..Operation::new(Action::Write, container, [], duration(timeout)?) })
        })
    }

    fn select<'py>(
        &self,
        py: Python<'py>,
        action: &str,
        container: &str,
        choice: Choice,
        timeout: Option<f64>,
    ) -> Result<Answer<'py>> {
        let action = match action {
            "read" => Action::Read,
            "take" => Action::Take,
            "delete" => Action::Delete,
            "test" => Action::Test,
            _ => return Err(invalid("there is no such operation")),
        };
        self.operate(py, || Ok(Operation::new(action, container, choice.into_chain()?, duration(timeout)?)))
    }

    fn begin(&self, py: Python<'_>, timeout: Option<f64>, read_committed: bool) -> Result<Self> {
        if self.transaction.is_some() {
            return Err(invalid("transactions do not nest"));
        }
        let isolation = if read_committed { Isolation::ReadCommitted } else { Isolation::RepeatableRead };
        let options = TransactionOptions { timeout: duration(timeout)?, isolation };
        Ok(Self { hub: self.hub.clone(), transaction: Some(py.detach(|| self.space().begin(options))?) })
    }

    fn end(&self, py: Python<'_>, commits: bool) -> Result<()> {
        let (id, space) =
            (self.transaction.ok_or_else(|| invalid("there is no transaction"))?, self.hub.space());
        Ok(py.detach(|| if commits { space.commit(id) } else { space.roll_back(id) })?)
    }
}
