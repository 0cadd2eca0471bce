//! Errors as exceptions, and notices as warnings.

use pyo3::prelude::*;
use tripletide::{Error, Notice};

/// The library's messages name the command's flags. Each has a keyword of the same name.
const FLAGS: [&str; 14] = [
    "date-order",
    "decimal",
    "encoding",
    "entailment",
    "fields",
    "lateness",
    "mapping",
    "ontology",
    "sort",
    "static",
    "time-field",
    "time-property",
    "time-unit",
    "window",
];

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// Lets `?` take both the library's errors and Python's.
pub(crate) enum Failure {
    Library(Error),
    Python(PyErr),
}

macro_rules! from_library {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::Library(error.into())
            }
        }
    )*};
}
from_library!(Error, tripletide::DataError, tripletide::QueryError, std::io::Error);

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

pub(crate) fn invalid(cause: impl ToString) -> Failure {
    Error::Invalid(cause.to_string()).into()
}

fn reworded(message: String) -> String {
    let message =
        message.replace("--stream IRI=FILE", "stream={IRI: FILE}").replace("--stream ", "`stream`, as ");
    FLAGS.iter().fold(message, |message, flag| {
        message.replace(&format!(" --{flag}"), &format!(" `{}`", flag.replace('-', "_")))
    })
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let error = match failure {
            Failure::Python(error) => return error,
            Failure::Library(error) => error,
        };
        let (class, line, column) = match &error {
            Error::Data(error) => ("DataError", error.line, error.column),
            Error::Query(error) => {
                ("QueryError", Some(error.position().0 as u64), Some(error.position().1 as u64))
            }
            _ => ("Error", None, None),
        };
        Python::attach(|py| {
            let class = py.import("tripletide._errors").and_then(|module| module.getattr(class));
            class
                .and_then(|class| class.call1((reworded(error.to_string()), line, column)))
                .map_or_else(|error| error, PyErr::from_value)
        })
    }
}

pub(crate) fn warn(py: Python<'_>, notice: &Notice) -> PyResult<()> {
    let arguments = (reworded(notice.to_string()), matches!(notice, Notice::Contradiction(_)));
    py.import("tripletide._errors")?.call_method1("warn", arguments).map(drop)
}
