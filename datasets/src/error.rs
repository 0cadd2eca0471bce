//! Faults in data, with their place.

use std::fmt;

/// What is wrong with an input, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct DataError {
    /// The file's path, or `stdin`.
    pub file: String,
    /// The line, counted from 1.
    pub line: Option<u64>,
    /// The column, counted from 1.
    pub column: Option<u64>,
    /// What is wrong, and what to do about it.
    pub cause: String,
}

impl fmt::Display for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file)?;
        self.line.iter().chain(&self.column).try_for_each(|number| write!(f, ":{number}"))?;
        write!(f, ": {}", self.cause)
    }
}

/// A [`DataError`] before it is told which file it is in.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Fault {
    pub line: Option<u64>,
    pub column: Option<u64>,
    pub cause: String,
}

impl Fault {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self { line: None, column: None, cause: cause.to_string() }
    }

    pub(crate) fn at(line: u64, cause: impl ToString) -> Self {
        Self { line: Some(line), ..Self::new(cause) }
    }

    pub(crate) fn within(self, file: &str) -> DataError {
        DataError { file: file.to_owned(), line: self.line, column: self.column, cause: self.cause }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}
