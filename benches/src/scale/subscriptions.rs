//! Subscriptions that each watch one sensor with a threshold of their own, in an `Engine`.
//!
//! The one subscription that they are compared with joins the events with a static table of the same
//! sensors and thresholds, and so has the same rows.

use std::fmt::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use tripletide::workloads::{Scale, Workload};
use tripletide::{
    Engine, Event, EventReader, Input, Knowledge, Query, QueryParser, ReadOptions, Subscription,
};

use crate::print_heading;
use crate::server::process::resident_bytes;

const PREFIXES: &str = "PREFIX : <http://example.org/> PREFIX sosa: <http://www.w3.org/ns/sosa/>";
const STREAM: &str = "http://example.org/stream";
const SENSORS: usize = 10_000;
const EVENTS: u64 = 400_000;

fn watch(number: usize) -> (String, usize) {
    (format!(":sensor{}", number % SENSORS), 990 + number / SENSORS % 10)
}

fn parse(window: Option<&str>, name: usize, sensor: &str, condition: &str) -> Result<Query> {
    let pattern = format!("?obs sosa:madeBySensor {sensor} ; sosa:hasSimpleResult ?value .");
    let text = match window {
        Some(window) => format!(
            "{PREFIXES} REGISTER ISTREAM :q{name} AS SELECT ?obs ?value FROM NAMED WINDOW :w ON :stream [{window}]
             WHERE {{ WINDOW :w {{ {pattern} }} {condition} }}"
        ),
        None => format!("{PREFIXES} SELECT ?obs ?value WHERE {{ {pattern} {condition} }}"),
    };
    Ok(QueryParser::new().with_name(format!("q{name}")).with_stream(STREAM, None).parse(&text)?)
}

/// The events in a second, and the rows reported.
fn throughput(engine: &Engine, subscriptions: &[Subscription], events: Vec<Event>) -> Result<(f64, usize)> {
    let (start, mut events) = (Instant::now(), events.into_iter());
    while events.len() > 0 {
        engine.push(STREAM, events.by_ref().take(1000))?;
    }
    engine.finish()?;
    let reports = subscriptions.iter().flat_map(Subscription::ready);
    let rows = reports.map(|report| Ok(report?.rows.len())).sum::<Result<_>>()?;
    Ok((EVENTS as f64 / start.elapsed().as_secs_f64(), rows))
}

pub(super) fn run(count: usize, window: Option<&str>) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let files =
        Workload::Sensors.generate(Scale { events: EVENTS, rate: 1000, seed: 1 }, directory.path())?;
    let events = || EventReader::new(Input::file(&files.stream)?, &ReadOptions::default()).read_to_end();

    let (engine, before) = (Engine::start(Knowledge::new())?, resident_bytes(std::process::id())?);
    let (mut subscriptions, mut parsing, mut registering) = (Vec::with_capacity(count), 0.0, 0.0);
    for number in 0..count {
        let (start, (sensor, threshold)) = (Instant::now(), watch(number));
        let query = parse(window, number, &sensor, &format!("FILTER (?value > {threshold})"))?;
        let parsed = Instant::now();
        subscriptions.push(engine.register(&query)?);
        parsing += (parsed - start).as_secs_f64();
        registering += parsed.elapsed().as_secs_f64();
    }
    // The dataflow learns of them at its first close.
    let early = tripletide::Timestamp::from_micros(0);
    engine.push(
        STREAM,
        [Event { name: tripletide::Term::iri("urn:first"), time: early, triples: Vec::new() }],
    )?;
    engine.advance(STREAM, early + tripletide::Span::INSTANT)?;
    engine.sync()?;
    let bytes = (resident_bytes(std::process::id())? - before) / count as f64;
    let (many, rows) = throughput(&engine, &subscriptions, events()?)?;

    let (mut table, mut knowledge) = (PREFIXES.to_owned(), Knowledge::new());
    for (sensor, threshold) in (0..count).map(watch) {
        writeln!(table, "{sensor} :threshold {threshold} .")?;
    }
    knowledge.load_data(Input::text("table.ttl", table), None)?;
    let engine = Engine::start(knowledge)?;
    let only = parse(window, 0, "?sensor", "?sensor :threshold ?least FILTER (?value > ?least)")?;
    let (one, same_rows) = throughput(&engine, &[engine.register(&only)?], events()?)?;
    ensure!(rows == same_rows && rows > 0, "{rows} rows against {same_rows}");

    print_heading(&[
        "Subscriptions",
        "Parsing",
        "Registering",
        "Memory of each",
        "Events/s",
        "One subscription",
        "Rows",
    ]);
    println!(
        "| {count} | {parsing:.1} s | {registering:.1} s, {:.1}x | {bytes:.0} B | {:.0}k, {:.0}% | {:.0}k | {rows} |",
        registering / parsing,
        many / 1e3,
        many / one * 100.0,
        one / 1e3,
    );
    Ok(())
}
