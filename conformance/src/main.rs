//! Runs Tripletide against public test suites: `tripletide-conformance SUITES [NAME]`.
//!
//! A case that is known to fail is listed, with its reason, in `docs/conformance.md`. It is an
//! error for such a case to pass, so that the list stays true.

mod answers;
mod benchmarks;
mod dialects;
mod owl;
mod rdf;
mod sparql;
mod update;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

const EXCEPTIONS: &str = include_str!("../../docs/conformance.md");

/// Counts the outcomes of one suite.
#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    excepted: usize,
}

impl Tally {
    fn record(&mut self, case: &str, outcome: Result<()>) {
        match (outcome, EXCEPTIONS.contains(&format!("`{case}`"))) {
            (Ok(()), false) => self.passed += 1,
            (Err(_), true) => self.excepted += 1,
            (outcome, _) => {
                self.failed += 1;
                println!(
                    "{case}: {}",
                    outcome.map_or_else(
                        |error| format!("{error:#}"),
                        |()| "passes, but is listed as an exception".into()
                    )
                );
            }
        }
    }
}

type Suite = fn(&Path, &mut Tally) -> Result<()>;

const SUITES: [(&str, Suite); 8] = [
    ("sparql", sparql::evaluation),
    ("update", update::run),
    ("entailment", sparql::entailment),
    ("dialects", dialects::registration),
    ("csrbench", dialects::csrbench),
    ("owl", owl::run),
    ("lubm", benchmarks::lubm),
    ("brick", benchmarks::brick),
];

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let folder = PathBuf::from(arguments.next().context("usage: tripletide-conformance SUITES [NAME]")?)
        .canonicalize()?;
    let only = arguments.next().unwrap_or_default();
    let mut is_clean = true;
    for (name, suite) in SUITES.into_iter().filter(|(name, _)| name.starts_with(&only)) {
        let mut tally = Tally::default();
        suite(&folder, &mut tally).with_context(|| format!("suite {name}"))?;
        println!("{name}: {} passed, {} failed, {} skipped", tally.passed, tally.failed, tally.excepted);
        is_clean &= tally.failed == 0 && tally.passed > 0;
    }
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
