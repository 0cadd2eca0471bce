//! A replay that is under way.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::prelude::*;
use tripletide::{Output, ReplayOptions, Running};
use tripletide_analyses::Analyses;

use crate::errors::{Result, invalid, warn};
use crate::inputs::{Background, Data, Source, parse};
use crate::report::Report;
use crate::waiting::{wait, work};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    analyses: Option<PathBuf>,
    window: Option<String>,
    time_property: Option<String>,
    workers: usize,
    sort: bool,
    drain: bool,
    speed: Option<f64>,
}

#[pyclass]
pub(crate) struct Replay {
    running: Running,
    /// The columns of each query.
    #[pyo3(get)]
    variables: Vec<Vec<String>>,
}

#[pymethods]
impl Replay {
    #[new]
    fn new(
        py: Python<'_>,
        queries: Vec<Source>,
        streams: Vec<Data>,
        background: Background,
        options: Options,
    ) -> Result<Self> {
        let Options { analyses, window, time_property, workers, sort, drain, speed } = options;
        if speed.is_some_and(|speed| !(speed.is_finite() && speed > 0.0)) {
            return Err(invalid("speed is a positive number"));
        }
        work(py, move || {
            let texts = queries.iter().map(Source::text).collect::<Result<_>>()?;
            let given: Vec<_> = streams.iter().map(|stream| stream.name.as_deref()).collect();
            let analyses = analyses.as_deref().map(Analyses::open).transpose()?.unwrap_or_default();
            let job =
                analyses.job(texts, &given, parse(window.as_ref())?, |position| streams[position].open())?;
            let time_property = time_property.map(|name| job.lineup.resolve(&name));
            let options =
                ReplayOptions { workers, time_property, sort, drain, speed, ..ReplayOptions::default() };
            let knowledge = background.load(&job.lineup.queries)?;
            let variables =
                job.lineup.queries.iter().map(|query| query.heading().variables.clone()).collect();
            Ok(Self { running: job.into_replay(knowledge, options).start()?, variables })
        })
    }

    /// `None` at the end.
    fn next(&mut self, py: Python<'_>) -> Result<Option<Report>> {
        loop {
            let mut poll = |slice| {
                Ok(Some(self.running.next_within(slice)?)
                    .filter(|output| !matches!(output, Some(Output::Pause))))
            };
            // Giving up the GIL costs more than a report that is ready.
            let output = match poll(Duration::ZERO)? {
                None => wait(py, Duration::MAX, poll)?,
                ready => ready,
            };
            match output.flatten() {
                Some(Output::Report(report, _)) => return Ok(Some(report.into())),
                Some(Output::Notice(notice)) => warn(py, &notice)?,
                _ => return Ok(None),
            }
        }
    }

    /// How many it has read, once it has ended.
    #[getter]
    fn events(&self) -> Option<u64> {
        self.running.summary().map(|summary| summary.events)
    }
}
