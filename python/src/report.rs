//! A report, whose rows become Python's only when they are asked for.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyIterator, PyList, PyString};
use tripletide::{Row, Timestamp};

use crate::values::{ToPython, time_to_python};

type Object<'py> = Bound<'py, PyAny>;

/// A query's answer at one time.
#[pyclass(frozen, module = "tripletide")]
pub(crate) struct Report {
    report: tripletide::Report,
    rows: PyOnceLock<Py<PyList>>,
}

impl From<tripletide::Report> for Report {
    fn from(report: tripletide::Report) -> Self {
        Self { report, rows: PyOnceLock::new() }
    }
}

impl Report {
    fn dictionaries<'py>(&self, py: Python<'py>, rows: &[Row]) -> PyResult<Bound<'py, PyList>> {
        let names: Vec<_> = self.variables().iter().map(|name| PyString::intern(py, name)).collect();
        let mut values = ToPython::new(py, rows.len());
        let dictionary = |row: &Row| {
            let dictionary = PyDict::new(py);
            names
                .iter()
                .zip(row)
                .try_for_each(|(name, term)| dictionary.set_item(name, values.term(term)?))?;
            Ok(dictionary)
        };
        PyList::new(py, rows.iter().map(dictionary).collect::<PyResult<Vec<_>>>()?)
    }
}

#[pymethods]
impl Report {
    /// The query's name.
    #[getter]
    fn query(&self) -> &str {
        &self.report.heading.query
    }

    /// The close, in UTC.
    #[getter]
    fn time<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        time_to_python(py, self.report.time)
    }

    /// The names of the columns.
    #[getter]
    fn variables(&self) -> &[String] {
        &self.report.heading.variables
    }

    /// A dictionary for each row. An unbound variable is `None`.
    #[getter]
    fn rows<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyList>> {
        Ok(self
            .rows
            .get_or_try_init(py, || self.dictionaries(py, &self.report.rows).map(Bound::unbind))?
            .bind(py))
    }

    /// The rows that a live view has lost.
    #[getter]
    fn removed<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        self.dictionaries(py, self.report.removed.as_deref().unwrap_or_default())
    }

    /// The start, if it has one, and the end of each window, by its name.
    #[getter]
    fn windows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (windows, time) =
            (PyDict::new(py), |time: Timestamp| time_to_python(py, time.max(Timestamp::MIN)));
        for window in &self.report.windows {
            windows.set_item(&*window.name, (window.start.map(time).transpose()?, time(window.end)?))?;
        }
        Ok(windows)
    }

    /// The events that a `CONSTRUCT` report stands for.
    #[getter]
    fn events<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let mut values = ToPython::new(py, self.report.rows.len());
        self.report.events().iter().map(|event| values.event(event)).collect()
    }

    /// The rows, as a DataFrame.
    fn to_pandas<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        this.py().import("tripletide._frames")?.call_method1("of_report", (this,))
    }

    fn __len__(&self) -> usize {
        self.report.rows.len()
    }

    fn __bool__(&self) -> bool {
        !self.report.is_empty()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.rows(py)?.try_iter()
    }

    fn __repr__(&self) -> String {
        format!("<Report of {} at {}, {} rows>", self.query(), self.report.time, self.__len__())
    }
}
