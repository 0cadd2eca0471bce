//! Why a command failed, and the exit status that says so.

use std::io::ErrorKind;

use tripletide::Error;

use crate::console::say;

pub(crate) enum Failure {
    /// The data, a query or a rule is at fault.
    Input(Error),
    /// The server has refused, or cannot be reached.
    Server(String),
    /// No entry matched in the time given.
    NoMatch,
    /// The command line is at fault.
    Usage(String),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Input(error.into())
    }
}

impl Failure {
    /// For a call whose arguments come from the command line.
    pub(crate) fn of_arguments(error: Error) -> Self {
        if let Error::Invalid(message) = error { Self::Usage(message) } else { Self::Input(error) }
    }

    pub(crate) fn report(self) -> u8 {
        let (message, status) = match self {
            // Whoever was reading has seen enough.
            Self::Input(Error::Io(error)) if error.kind() == ErrorKind::BrokenPipe => return 0,
            Self::Input(error) => (error.to_string(), 1),
            Self::NoMatch => return 3,
            Self::Server(message) => (message, 1),
            Self::Usage(message) => (message, 2),
        };
        say(&format!("error: {message}"));
        status
    }
}
