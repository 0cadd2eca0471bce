//! One contender on one stream, timed in a process of its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripletide::workloads::Files;
use tripletide::{Measurement, ReplayOptions};

use crate::reevaluate::Ontology;
use crate::{parse, reevaluate};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Contender {
    Tripletide { reasons: bool, workers: usize },
    Parse,
    Reevaluate(Ontology),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub contender: Contender,
    pub query: String,
    /// Where the workload is, and where the reports go.
    pub directory: PathBuf,
}

impl Trial {
    /// The figures of the median run.
    pub(crate) fn measure(&self, runs: usize) -> Result<Measurement> {
        Self::in_turns([self], runs).map(|[measurement]| measurement)
    }

    /// The same for several trials, which take turns so that noise falls on them alike.
    pub(crate) fn in_turns<const N: usize>(trials: [&Self; N], runs: usize) -> Result<[Measurement; N]> {
        let mut measurements = trials.map(|_| Vec::new());
        for _ in 0..runs {
            for (trial, measurements) in trials.iter().zip(&mut measurements) {
                measurements.push(trial.run()?);
            }
        }
        Ok(measurements.map(|mut measurements| {
            measurements.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            measurements.swap_remove(runs / 2)
        }))
    }

    fn run(&self) -> Result<Measurement> {
        let mut child = Command::new(std::env::current_exe()?);
        let output =
            child.args(["trial", &serde_json::to_string(self)?]).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{:?} failed", self.contender);
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    fn output(&self) -> PathBuf {
        let is_ours = matches!(self.contender, Contender::Tripletide { .. });
        self.directory.join(if is_ours { "tripletide.jsonl" } else { "baseline.jsonl" })
    }

    /// Fails unless both trials, which have been measured, reported the same rows at the same times.
    pub(crate) fn check_against(&self, other: &Self) -> Result<()> {
        let (ours, theirs) = (answers(&self.output())?, answers(&other.output())?);
        ensure!(!ours.is_empty(), "there are no reports to compare");
        let differs = |time: &&String| ours.get(*time) != theirs.get(*time);
        let first = ours.keys().chain(theirs.keys()).find(differs);
        ensure!(
            first.is_none(),
            "{:?} gives other answers at {first:?} for\n{}",
            other.contender,
            self.query
        );
        Ok(())
    }
}

pub(crate) fn serve(description: &str) -> Result<()> {
    let trial: Trial = serde_json::from_str(description)?;
    let (files, options) = (Files::within(&trial.directory), ReplayOptions::default());
    let measurement = match trial.contender {
        Contender::Tripletide { reasons, workers } => Measurement::of_replay(
            &trial.query,
            &files,
            reasons,
            ReplayOptions { workers, ..options },
            File::create(trial.output())?,
        )?,
        Contender::Parse => parse::run(&files.stream, options.parsers)?,
        Contender::Reevaluate(ontology) => reevaluate::run(
            std::slice::from_ref(&trial.query),
            &files,
            ontology,
            File::create(trial.output())?,
        )?,
    };
    println!("{}", serde_json::to_string(&measurement)?);
    Ok(())
}

/// The sorted rows of each query at each time. Oxigraph respells numbers, so they are compared by value.
pub(crate) fn answers(path: &Path) -> Result<BTreeMap<String, Vec<String>>> {
    let cell = |(variable, term): (&String, &Value)| {
        let number = term.get("datatype").and_then(|_| term["value"].as_str()?.parse::<f64>().ok());
        number.map_or_else(|| format!("{variable}={term} "), |number| format!("{variable}={number:.9e} "))
    };
    let mut answers = BTreeMap::new();
    for line in BufReader::new(File::open(path)?).lines() {
        let report: Value = serde_json::from_str(&line?)?;
        let rows =
            report["results"]["bindings"].as_array().into_iter().flatten().filter_map(Value::as_object);
        let mut rows: Vec<String> = rows.map(|row| row.iter().map(cell).collect()).collect();
        rows.sort();
        answers.insert(format!("{} {}", report["time"], report["query"]), rows);
    }
    Ok(answers)
}
