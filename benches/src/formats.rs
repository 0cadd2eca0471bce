//! The same events in each format: reading them, and replaying them through a query.

use std::fmt::Write;
use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use tripletide::{
    EventReader, Input, JellyWriter, Knowledge, Output, Query, QueryParser, RdfFormat, ReadOptions,
    RecordOptions, Replay, Span, Timestamp, parse_mapping,
};
use tripletide_datasets::write_events;

use crate::print_heading;

const MAPPING: &str = "PREFIX sosa: <http://www.w3.org/ns/sosa/>
    CONSTRUCT { ?o a sosa:Observation ; sosa:madeBySensor ?s ; sosa:observedProperty ?p ; sosa:hasSimpleResult ?value }
    WHERE {
      BIND (IRI(CONCAT('http://example.org/observation/', ?id)) AS ?o)
      BIND (IRI(CONCAT('http://example.org/sensor/', ?sensor)) AS ?s)
      BIND (IRI(CONCAT('http://example.org/', ?property)) AS ?p)
    }";
const QUERY: &str = "PREFIX sosa: <http://www.w3.org/ns/sosa/>
    SELECT ?s ?v FROM STREAM <s> [RANGE PT10S STEP PT10S]
    WHERE { ?o sosa:hasSimpleResult ?v ; sosa:madeBySensor ?s FILTER (?v > 99.8) }";

pub(crate) fn run(events: u64) -> Result<()> {
    let (folder, mapping) = (tempfile::tempdir()?, Some(parse_mapping(&QueryParser::new(), MAPPING)?));
    let records = RecordOptions { time_fields: vec!["time".into()], mapping, ..RecordOptions::default() };
    let open =
        |name: &str| Input::file(folder.path().join(name)).map(|input| input.with_records(records.clone()));
    let (mut csv, mut json) = (String::from("time,id,sensor,property,value\n"), String::new());
    for id in 0..events {
        let (time, random) = (
            Timestamp::from_micros(1767225600 * 1_000_000) + Span::from_micros(id as i64 * 1000),
            id * 7919 + id / 13,
        );
        let (sensor, property, value) =
            (random % 10_007, ["temperature", "humidity"][id as usize % 2], (random % 1000) as f64 / 10.0);
        writeln!(csv, "{time},{id},s{sensor},{property},{value:.1}")?;
        writeln!(
            json,
            r#"{{"time":"{time}","id":{id},"sensor":"s{sensor}","property":"{property}","value":{value:.1}}}"#
        )?;
    }
    fs::write(folder.path().join("a.csv"), csv).and(fs::write(folder.path().join("a.jsonl"), json))?;
    let (mut all, mut nquads, mut jelly) =
        (EventReader::new(open("a.csv")?, &ReadOptions::default()).read_to_end()?, Vec::new(), Vec::new());
    all.iter_mut().zip(0..).for_each(|(event, id)| {
        event.name = tripletide::Term::iri(&format!("http://example.org/event/{id}"))
    });
    write_events(&mut nquads, RdfFormat::NQuads, &all)
        .and(JellyWriter::default().write_events(&mut jelly, &all))?;
    fs::write(folder.path().join("a.nq"), nquads).and(fs::write(folder.path().join("a.jelly"), jelly))?;
    drop(all);

    let read = |name| -> Result<usize> {
        let (mut reader, mut triples) = (EventReader::new(open(name)?, &ReadOptions::default()), 0);
        while let Some(batch) = reader.next_batch()? {
            triples += batch.events.iter().map(|(event, _)| event.triples.len()).sum::<usize>();
        }
        Ok(triples)
    };
    let replay = |name| -> Result<usize> {
        let mut rows = 0;
        Replay::new(Knowledge::new()).query(Query::parse(QUERY)?).stream("s", open(name)?).run(|output| {
            rows += if let Output::Report(report, _) = output { report.rows.len() } else { 0 };
            Ok(())
        })?;
        Ok(rows)
    };
    let formats = [
        ("N-Quads", "a.nq"),
        ("CSV, mapped", "a.csv"),
        ("JSON Lines, mapped", "a.jsonl"),
        ("Jelly", "a.jelly"),
    ];
    let mut cells = formats.map(|_| String::new());
    for trial in [&read as &dyn Fn(_) -> _, &replay] {
        // The contenders take turns, and each is given its median.
        let (mut times, expected) = (formats.map(|_| Vec::new()), trial("a.nq")?);
        for _ in 0..5 {
            for ((_, name), times) in formats.iter().zip(&mut times) {
                let start = Instant::now();
                ensure!(trial(name)? == expected && expected > 0, "{name} gives another answer");
                times.push(start.elapsed());
            }
        }
        let rates = times.map(|mut times| events as f64 / times.select_nth_unstable(2).1.as_secs_f64());
        cells
            .iter_mut()
            .zip(rates)
            .try_for_each(|(cell, rate)| write!(cell, " {:.0}k, {:.1}x |", rate / 1e3, rate / rates[0]))?;
    }
    print_heading(&["Format", "Bytes an event", "Reading", "With a query"]);
    for ((title, name), cells) in formats.iter().zip(cells) {
        println!("| {title} | {} |{cells}", open(name)?.size().unwrap_or(0) / events);
    }
    Ok(())
}
