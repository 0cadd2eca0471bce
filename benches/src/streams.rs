//! The comparisons that go from a file to `jsonl`.

use std::fs::OpenOptions;
use std::io::Write;

use anyhow::Result;
use tempfile::TempDir;
use tripletide::Measurement;
use tripletide::workloads::{BENCHMARKS, Files, Scale, Workload};

use crate::print_heading;
use crate::reevaluate::Ontology;
use crate::trial::{Contender, Trial};

macro_rules! query {
    ($name:literal) => {
        include_str!(concat!("../queries/", $name, ".rq"))
    };
}

const SLIDING: &str = "RANGE PT60S STEP PT1S";
/// Quick trials are repeated, since a moment's noise is much of their time.
const RUNS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// Run only the benchmarks whose names start so
    #[arg(default_value = "")]
    name: String,
    /// Events in each stream
    #[arg(long, default_value_t = 400_000)]
    events: u64,
    /// The generators' seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Tripletide's workers
    #[arg(long, default_value_t = 1)]
    workers: usize,
}

/// A generated workload.
struct Arena {
    directory: TempDir,
    workers: usize,
}

impl Arena {
    fn new(workload: Workload, events: u64, settings: &Settings) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        workload.generate(Scale { events, rate: 1000, seed: settings.seed }, directory.path())?;
        Ok(Self { directory, workers: settings.workers })
    }

    fn trial(&self, contender: Contender, query: &str) -> Trial {
        Trial { contender, query: query.into(), directory: self.directory.path().into() }
    }

    fn ours(&self, query: &str, reasons: bool) -> Trial {
        self.trial(Contender::Tripletide { reasons, workers: self.workers }, query)
    }

    /// Measures the baseline, and checks its answers against those of a trial that has been measured.
    fn reevaluate(&self, query: &str, ontology: Ontology, ours: &Trial) -> Result<Measurement> {
        let baseline = self.trial(Contender::Reevaluate(ontology), query);
        let measurement = baseline.measure(1)?;
        ours.check_against(&baseline).map(|()| measurement)
    }
}

fn rate(measurement: &Measurement) -> String {
    let thousands = measurement.events_per_second / 1000.0;
    format!("{thousands:.*}k", usize::from(thousands < 100.0))
}

fn megabytes(measurement: &Measurement) -> f64 {
    measurement.peak_memory_bytes.map_or(f64::NAN, |bytes| bytes as f64 / 1e6)
}

pub(crate) fn headline(settings: &Settings) -> Result<()> {
    print_heading(&[
        "Query",
        "Tripletide",
        "Re-evaluate",
        "Speed-up",
        "Parse",
        "Share of Parse",
        "Latency p50, p99",
        "Memory",
        "Re-evaluate's memory",
    ]);
    for benchmark in BENCHMARKS.iter().filter(|benchmark| benchmark.name.starts_with(&settings.name)) {
        let arena = Arena::new(benchmark.workload, settings.events, settings)?;
        let trial = arena.ours(benchmark.query, benchmark.reasons);
        let [ours, parse] = Trial::in_turns([&trial, &arena.trial(Contender::Parse, "")], RUNS)?;
        let baselines = match benchmark.name {
            "sensors-correlate" => vec![("", query!("sensors-correlate.tuned"), Ontology::Unused)],
            "telecom-impact" => vec![("", query!("telecom-impact.expanded"), Ontology::AsData)],
            "social-consensus" => vec![
                ("", query!("social-consensus.expanded"), Ontology::Unused),
                (", `reasonable`", benchmark.query, Ontology::Reasonable),
            ],
            _ => vec![("", benchmark.query, Ontology::Unused)],
        };
        for (variant, query, ontology) in baselines {
            let theirs = arena.reevaluate(query, ontology, &trial)?;
            println!(
                "| {}{variant} | {} | {} | {:.1}x | {} | {:.0}% | {:.1}, {:.1} ms | {:.0} MB | {:.0} MB |",
                benchmark.name,
                rate(&ours),
                rate(&theirs),
                theirs.seconds / ours.seconds,
                rate(&parse),
                100.0 * parse.seconds / ours.seconds,
                ours.latency_p50_ms,
                ours.latency_p99_ms,
                megabytes(&ours),
                megabytes(&theirs),
            );
        }
    }
    Ok(())
}

pub(crate) fn scaling(settings: &Settings) -> Result<()> {
    print_heading(&["Events", "Range", "Time", "Memory", "Time ratio", "Memory ratio"]);
    let query = BENCHMARKS
        .iter()
        .find(|benchmark| benchmark.name == "sensors-aggregate")
        .map_or("", |benchmark| benchmark.query);
    for pair in [[(1_500_000, 20), (1_500_000, 200)], [(settings.events, 60), (10 * settings.events, 60)]] {
        let mut first = None;
        for (events, range) in pair {
            let arena = Arena::new(Workload::Sensors, events, settings)?;
            let ours = arena.ours(&query.replace("PT60S", &format!("PT{range}S")), false).measure(3)?;
            let (seconds, memory) = *first.get_or_insert((ours.seconds, megabytes(&ours)));
            let (time_ratio, memory_ratio) = (ours.seconds / seconds, megabytes(&ours) / memory);
            println!(
                "| {events} | {range} s | {:.2} s | {:.0} MB | {time_ratio:.2} | {memory_ratio:.2} |",
                ours.seconds,
                megabytes(&ours)
            );
        }
    }
    Ok(())
}

pub(crate) fn operators(settings: &Settings) -> Result<()> {
    print_heading(&["Family", "Sliding", "Re-evaluate", "Speed-up", "Tumbling", "Re-evaluate", "Speed-up"]);
    let families = [
        ("optional", Workload::Sensors, query!("optional"), None),
        ("negation", Workload::Sensors, query!("negation"), None),
        ("path", Workload::Social, query!("path"), None),
        ("top-k", Workload::Sensors, query!("top-k"), None),
        ("distinct aggregate", Workload::Sensors, query!("distinct-aggregate"), None),
        ("sequence", Workload::Sensors, query!("sequence"), Some(query!("sequence.expanded"))),
        ("one key with half the events", Workload::SkewedSensors, query!("skewed"), None),
    ];
    for (name, workload, query, rewritten) in
        families.into_iter().filter(|(name, ..)| name.starts_with(&settings.name))
    {
        let arena = Arena::new(workload, settings.events, settings)?;
        let mut line = format!("| {name} |");
        for window in [SLIDING, "RANGE PT10S STEP PT10S"] {
            let trial = arena.ours(&query.replace(SLIDING, window), false);
            let ours = trial.measure(3)?;
            let theirs = arena.reevaluate(
                &rewritten.unwrap_or(query).replace(SLIDING, window),
                Ontology::Unused,
                &trial,
            )?;
            line +=
                &format!(" {} | {} | {:.1}x |", rate(&ours), rate(&theirs), theirs.seconds / ours.seconds);
        }
        println!("{line}");
    }
    Ok(())
}

pub(crate) fn pruning(settings: &Settings) -> Result<()> {
    print_heading(&["On the telecom workload", "Events/s", "Time ratio", "Memory"]);
    let arena = Arena::new(Workload::Telecom, settings.events, settings)?;
    let impact = BENCHMARKS
        .iter()
        .find(|benchmark| benchmark.workload == Workload::Telecom)
        .map_or("", |benchmark| benchmark.query);
    let enriched = arena.ours(query!("enrichment"), true).measure(1)?;
    let larger = Arena::new(Workload::Telecom, settings.events, settings)?;

    // Classes and properties that the stream does reach, but that lead to nothing which the query reads.
    let mut ontology =
        OpenOptions::new().append(true).open(Files::within(larger.directory.path()).ontology)?;
    for number in 0..10_000 {
        match number % 4 {
            0 => writeln!(ontology, ":Alarm{} rdfs:subClassOf :Extra{number} .", 341 + number % 1024),
            1 => writeln!(ontology, ":Extra{} rdfs:subClassOf :Group{} .", number - 1, number % 100),
            2 => writeln!(ontology, ":extra{number} rdfs:domain :Extra{} .", number - 2),
            _ => writeln!(ontology, ":extra{} owl:inverseOf :extra{number} .", number - 1),
        }?;
    }
    let [plain, padded] =
        Trial::in_turns([&arena.ours(impact, true), &larger.ours(impact, true)], 2 * RUNS + 1)?;
    for (name, ours) in [
        ("telecom-impact", &plain),
        ("with 10,000 axioms that it cannot observe", &padded),
        ("enrichment", &enriched),
    ] {
        println!(
            "| {name} | {} | {:.2} | {:.0} MB |",
            rate(ours),
            ours.seconds / plain.seconds,
            megabytes(ours)
        );
    }
    Ok(())
}
