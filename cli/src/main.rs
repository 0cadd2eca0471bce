//! The `tripletide` command.

use std::env;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    tripletide_cli::main(env::args_os(), || env::current_exe().map(Command::new)).into()
}
