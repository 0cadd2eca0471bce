//! `tripletide._native`: the library, for the Python in `../tripletide`, which gives it its manners.

mod engine;
mod errors;
mod inputs;
mod replay;
mod report;
mod space;
mod values;
mod waiting;

use std::ffi::OsString;
use std::process::Command;

use pyo3::prelude::*;

/// Runs the `tripletide` command, and gives its exit status.
#[pyfunction]
fn command(py: Python<'_>, python: OsString, line: Vec<OsString>) -> u8 {
    let itself = || {
        let mut command = Command::new(&python);
        command.args(["-m", "tripletide"]);
        Ok(command)
    };
    py.detach(|| tripletide_cli::main(line, itself))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        command,
        engine::{Engine, Subscription},
        inputs::{events_as_nquads, statements_as_nquads},
        replay::Replay,
        report::Report,
        space::Space,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
