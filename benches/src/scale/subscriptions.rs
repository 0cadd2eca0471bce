//! Subscriptions that each watch one sensor with a threshold of their own, in an `Engine`.
//!
//! The one subscription that they are compared with joins the events with a static table of the same
//! sensors and thresholds, and so has the same rows.

use std::time::Instant;

use anyhow::{Result, ensure};
use tripletide::workloads::{Scale, Workload};
use tripletide::{
    Engine, Event, EventReader, Input, Knowledge, Query, QueryParser, ReadOptions, Span, Subscription, Term,
    Timestamp,
};

use crate::print_heading;
use crate::server::process::resident_bytes;

pub(super) const PREFIXES: &str = "PREFIX : <http://example.org/> PREFIX sosa: <http://www.w3.org/ns/sosa/>";
pub(super) const STREAM: &str = "http://example.org/stream";
const SENSORS: usize = 10_000;
pub(super) const EVENTS: u64 = 400_000;

fn watch(number: usize) -> (String, usize) {
    (format!(":sensor{}", number % SENSORS), 990 + number / SENSORS % 10)
}

fn text(window: Option<&str>, name: usize, sensor: &str, condition: &str) -> String {
    let pattern = format!("?obs sosa:madeBySensor {sensor} ; sosa:hasSimpleResult ?value .");
    match window {
        Some(window) => format!(
            "{PREFIXES} REGISTER ISTREAM :q{name} AS SELECT ?obs ?value FROM NAMED WINDOW :w ON :stream [{window}]
             WHERE {{ WINDOW :w {{ {pattern} }} {condition} }}"
        ),
        None => format!("{PREFIXES} SELECT ?obs ?value WHERE {{ {pattern} {condition} }}"),
    }
}

/// The text of one of the many.
pub(super) fn watcher(window: Option<&str>, number: usize) -> String {
    let (sensor, threshold) = watch(number);
    text(window, number, &sensor, &format!("FILTER (?value > {threshold})"))
}

/// The text of the one, and its static data.
pub(super) fn only(window: Option<&str>, count: usize) -> (String, Input) {
    let table: String = (0..count)
        .map(watch)
        .map(|(sensor, threshold)| format!("{sensor} :threshold {threshold} .\n"))
        .collect();
    let query = text(window, 0, "?sensor", "?sensor :threshold ?least FILTER (?value > ?least)");
    (query, Input::text("table.ttl", format!("{PREFIXES} {table}")))
}

pub(super) fn parse(number: usize, text: &str) -> Result<Query> {
    Ok(QueryParser::new().with_name(format!("q{number}")).with_stream(STREAM, None).parse(text)?)
}

pub(super) fn events() -> Result<Vec<Event>> {
    let directory = tempfile::tempdir()?;
    let files =
        Workload::Sensors.generate(Scale { events: EVENTS, rate: 1000, seed: 1 }, directory.path())?;
    Ok(EventReader::new(Input::file(&files.stream)?, &ReadOptions::default()).read_to_end()?)
}

/// The events in a second, and the rows reported.
pub(super) fn throughput(
    engine: &Engine,
    subscriptions: &[Subscription],
    events: Vec<Event>,
) -> Result<(f64, usize)> {
    let (start, mut events) = (Instant::now(), events.into_iter());
    while events.len() > 0 {
        engine.push(STREAM, events.by_ref().take(1000))?;
    }
    engine.finish()?;
    let reports = subscriptions.iter().flat_map(Subscription::ready);
    let rows = reports.map(|report| Ok(report?.rows.len())).sum::<Result<_>>()?;
    Ok((EVENTS as f64 / start.elapsed().as_secs_f64(), rows))
}

/// A dataflow learns of its subscriptions at its first close, which this event and watermark bring.
pub(super) fn opening() -> (Vec<Event>, Timestamp) {
    let time = Timestamp::from_micros(0);
    (vec![Event { name: Term::iri("urn:first"), time, triples: Vec::new() }], time + Span::INSTANT)
}

pub(super) fn start(engine: &Engine) -> Result<()> {
    let (events, watermark) = opening();
    engine.push(STREAM, events).and_then(|_| engine.advance(STREAM, watermark))?;
    Ok(engine.sync()?)
}

/// Seconds for all the subscriptions, bytes for each, and events in a second.
pub(super) struct Figures {
    pub parsing: f64,
    pub registering: f64,
    pub bytes: f64,
    pub many: f64,
    pub one: f64,
}

impl Figures {
    pub(super) fn print(self, title: &str) {
        let Self { parsing, registering, bytes, many, one } = self;
        print_heading(&[
            "Subscriptions",
            "Parsing them",
            "Registering",
            "Memory of each",
            "Events/s",
            "One subscription",
        ]);
        println!(
            "| {title} | {parsing:.1} s | {registering:.1} s, {:.1}x | {bytes:.0} B | {:.0}k, {:.0}% | {:.0}k |",
            registering / parsing,
            many / 1e3,
            many / one * 100.0,
            one / 1e3,
        );
    }
}

pub(super) fn run(count: usize, window: Option<&str>) -> Result<()> {
    let (engine, before) = (Engine::start(Knowledge::new())?, resident_bytes(std::process::id())?);
    let (mut subscriptions, mut parsing, mut registering) = (Vec::with_capacity(count), 0.0, 0.0);
    for number in 0..count {
        let (text, start) = (watcher(window, number), Instant::now());
        let query = parse(number, &text)?;
        let parsed = Instant::now();
        subscriptions.push(engine.register(&query)?);
        parsing += (parsed - start).as_secs_f64();
        registering += parsed.elapsed().as_secs_f64();
    }
    start(&engine)?;
    let bytes = (resident_bytes(std::process::id())? - before) / count as f64;
    let (many, rows) = throughput(&engine, &subscriptions, events()?)?;

    let ((only, table), mut knowledge) = (only(window, count), Knowledge::new());
    knowledge.load_data(table, None)?;
    let engine = Engine::start(knowledge)?;
    let (one, same_rows) = throughput(&engine, &[engine.register(&parse(0, &only)?)?], events()?)?;
    ensure!(rows == same_rows && rows > 0, "{rows} rows against {same_rows}");

    Figures { parsing, registering, bytes, many, one }.print(if window.is_some() {
        "On a window"
    } else {
        "On each event alone"
    });
    Ok(())
}
