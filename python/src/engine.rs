//! An engine that takes events as they happen.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyStopIteration;
use pyo3::prelude::*;
use tripletide::{Change, EngineOptions, Error, Event, Lineup, Part, Term, Timestamp, Triple};
use tripletide_datasets::{Message, UNSTAMPED, read_quads};

use crate::errors::{Result, warn};
use crate::inputs::{Background, Data, Source, parse};
use crate::report::Report;
use crate::values::{FromPython, fresh, time, unnamed};
use crate::waiting::{duration, wait, work};

#[pyclass(frozen)]
pub(crate) struct Engine(Arc<tripletide::Engine>);

impl Engine {
    fn call<T: Send + 'static>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&tripletide::Engine) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let engine = Arc::clone(&self.0);
        let value = work(py, move || call(&engine))?;
        self.tell(py).map(|()| value)
    }

    fn tell(&self, py: Python<'_>) -> Result<()> {
        Ok(self.0.take_notices().iter().try_for_each(|notice| warn(py, notice))?)
    }
}

fn triples_of(all: &[Data], part: &Part) -> Result<Vec<(Part, Triple)>> {
    let mut triples = Vec::new();
    for data in all {
        let part = data.name.as_deref().map_or(part.clone(), |name| Part::Named(Term::iri(name)));
        read_quads(data.open()?, fresh() as usize, |graph, triple| {
            let named = graph.filter(|_| part != Part::Ontology).cloned().map(Part::Named);
            triples.push((named.unwrap_or_else(|| part.clone()), triple.clone()));
        })?;
    }
    Ok(triples)
}

#[pymethods]
impl Engine {
    #[new]
    fn new(
        py: Python<'_>,
        background: Background,
        workers: usize,
        lateness: f64,
        drain: bool,
    ) -> Result<Self> {
        let options = EngineOptions { workers, lateness: duration(Some(lateness))?, drain };
        work(py, move || Ok(Self(tripletide::Engine::with_options(background.load(&[])?, &options)?.into())))
    }

    fn register(
        &self,
        py: Python<'_>,
        query: Source,
        stream: Option<String>,
        window: Option<String>,
    ) -> Result<Subscription> {
        self.call(py, move |engine| {
            let streams = Vec::from_iter(stream.as_deref().map(Some));
            let query =
                Lineup::new(vec![query.text()?], &streams, parse(window.as_ref())?)?.queries.remove(0);
            let variables = query.heading().variables.clone();
            let streams = query.windows().iter().map(|window| window.stream.clone()).collect();
            Ok(Subscription {
                streams,
                reports: Mutex::new(Some(engine.register(&query)?.into())),
                variables,
            })
        })
    }

    /// Gives how many were taken, and how many were late.
    fn push_events(&self, py: Python<'_>, stream: &str, events: &Bound<'_, PyAny>) -> Result<(usize, usize)> {
        let events = FromPython::new().events(events)?;
        let pushed = py.detach(|| self.0.push(stream, events))?;
        self.tell(py).map(|()| (pushed.accepted, pushed.late))
    }

    fn push_data(
        &self,
        py: Python<'_>,
        stream: String,
        data: Data,
        time_property: Option<String>,
    ) -> Result<(usize, usize)> {
        self.call(py, move |engine| {
            let Message { events, .. } =
                Message::read(data.open()?, time_property.as_deref(), fresh() as usize)?;
            let now = Timestamp::now();
            let complete = |Event { name, time, triples }| Event {
                name: if name.is_bound() { name } else { unnamed() },
                time: if time == UNSTAMPED { now } else { time },
                triples,
            };
            let pushed = engine.push(&stream, events.into_iter().map(complete))?;
            Ok((pushed.accepted, pushed.late))
        })
    }

    fn advance(&self, py: Python<'_>, stream: &str, watermark: &Bound<'_, PyAny>) -> Result<()> {
        let watermark = time(watermark)?;
        Ok(py.detach(|| self.0.advance(stream, watermark))?)
    }

    fn query(&self, py: Python<'_>, query: Source) -> Result<Report> {
        let answer = move |engine: &tripletide::Engine| {
            let (parser, text) = query.text()?;
            Ok(engine.query(&parser.parse(&text)?)?)
        };
        self.call(py, answer).map(Report::from)
    }

    fn update(&self, py: Python<'_>, insert: Vec<Data>, delete: Vec<Data>, is_ontology: bool) -> Result<()> {
        let part = if is_ontology { Part::Ontology } else { Part::Default };
        self.call(py, move |engine| {
            let (insert, delete) = (triples_of(&insert, &part)?, triples_of(&delete, &part)?);
            if delete.iter().flat_map(|(_, triple)| triple).any(Term::is_blank) {
                return Err(
                    Error::Invalid("triples with blank nodes cannot be named for deletion".into()).into()
                );
            }
            Ok(engine.update(Change { insert, delete, rules: None })?)
        })
    }

    fn sync(&self, py: Python<'_>) -> Result<()> {
        self.call(py, |engine| Ok(engine.sync()?))
    }

    fn finish(&self, py: Python<'_>) -> Result<()> {
        self.call(py, |engine| Ok(engine.finish()?))
    }
}

#[pyclass(frozen)]
pub(crate) struct Subscription {
    /// `None` once it is closed. Those who wait hold the lock only to get their share.
    reports: Mutex<Option<Arc<tripletide::Subscription>>>,
    #[pyo3(get)]
    variables: Vec<String>,
    #[pyo3(get)]
    streams: Vec<String>,
}

#[pymethods]
impl Subscription {
    /// `None` if the time runs out. Raises `StopIteration` at the end.
    fn next(&self, py: Python<'_>, timeout: Option<f64>) -> Result<Option<Report>> {
        let poll = |slice| {
            let reports = self.reports.lock().unwrap_or_else(PoisonError::into_inner).clone();
            match reports.map(|reports| reports.next_within(slice)) {
                None | Some(Err(Error::Stopped)) => Err(PyStopIteration::new_err(()).into()),
                Some(report) => Ok(report?),
            }
        };
        Ok(wait(py, duration(timeout)?, poll)?.map(Report::from))
    }

    fn close(&self, py: Python<'_>) {
        let reports = self.reports.lock().unwrap_or_else(PoisonError::into_inner).take();
        py.detach(|| drop(reports));
    }
}
