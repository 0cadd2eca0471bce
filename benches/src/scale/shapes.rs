//! Queries of different shapes over one sliding window, against Re-evaluate, which has one store for all.

use std::fs::File;
use std::io::BufWriter;
use std::time::Instant;

use anyhow::{Result, ensure};
use tripletide::workloads::{Scale, Workload};
use tripletide::{Input, Knowledge, Output, OutputFormat, Query, Replay, ReportWriter};

use crate::reevaluate::{self, Ontology};
use crate::{print_heading, trial};

/// Each bit of a query's number chooses between two ways of writing one part.
fn query(number: usize) -> String {
    let part = |bit: usize, ways: [&'static str; 2]| ways[number >> bit & 1];
    let in_window = [
        part(0, ["", "?obs sosa:observedProperty :Temperature ."]),
        part(1, ["", "?obs sosa:resultTime ?time ."]),
        part(2, ["", "?obs a ?class ."]),
        part(3, ["FILTER (?value > 950)", "FILTER (?value < 50)"]),
        part(4, ["", "FILTER (?value != 975)"]),
        part(5, ["", "FILTER (?sensor != :sensor1)"]),
    ];
    // With a plain join here, Re-evaluate takes many times as long, which would flatter us.
    let (in_window, room) = (in_window.join(" "), part(6, ["", "OPTIONAL { ?sensor :inRoom ?room }"]));
    let (selection, group) = match number >> 7 & 3 {
        0 => ("?obs ?value", ""),
        1 => ("DISTINCT ?sensor", ""),
        2 => ("?sensor (COUNT(*) AS ?n)", "GROUP BY ?sensor"),
        _ => ("?sensor (MAX(?value) AS ?most)", "GROUP BY ?sensor"),
    };
    format!(
        "PREFIX : <http://example.org/> PREFIX sosa: <http://www.w3.org/ns/sosa/>
         REGISTER ISTREAM :q{number} AS SELECT {selection}
         FROM NAMED WINDOW :w ON :stream [RANGE PT60S STEP PT1S]
         WHERE {{ WINDOW :w {{ ?obs sosa:madeBySensor ?sensor ; sosa:hasSimpleResult ?value . {in_window} }} {room} }} {group}"
    )
}

pub(super) fn run(count: usize) -> Result<()> {
    let (directory, scale) = (tempfile::tempdir()?, Scale { events: 2400, rate: 20, seed: 1 });
    let files = Workload::Sensors.generate(scale, directory.path())?;
    let texts: Vec<_> = (0..count).map(query).collect();
    let [our_output, their_output] = ["ours", "theirs"].map(|name| directory.path().join(name));

    let (start, mut knowledge) = (Instant::now(), Knowledge::new());
    knowledge.load_data(Input::file(&files.data)?, None)?;
    let queries = texts.iter().map(|text| Query::parse(text)).collect::<Result<Vec<_>, _>>()?;
    let headings = queries.iter().map(|query| query.heading().clone()).collect();
    let mut writer =
        ReportWriter::new(BufWriter::new(File::create(&our_output)?), OutputFormat::Jsonl, headings);
    let replay = Replay::new(knowledge).stream("http://example.org/stream", Input::file(&files.stream)?);
    queries.into_iter().fold(replay, Replay::query).run(|output| match output {
        Output::Report(report, _) => writer.write(&report),
        _ => Ok(()),
    })?;
    writer.finish()?;
    let ours = start.elapsed().as_secs_f64();

    let theirs = reevaluate::run(&texts, &files, Ontology::Unused, File::create(&their_output)?)?.seconds;
    ensure!(trial::answers(&our_output)? == trial::answers(&their_output)?, "the answers differ");
    print_heading(&["Shapes", "Tripletide", "Re-evaluate", "Speed-up"]);
    println!("| {count} | {ours:.2} s | {theirs:.1} s | {:.1}x |", theirs / ours);
    Ok(())
}
