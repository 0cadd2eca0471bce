//! The server on loopback, with every write on disk: throughput, latency, idleness and memory.

pub(crate) mod process;

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tripletide::workloads::{BENCHMARKS, Benchmark, Files, Scale};
use tripletide::{Span, Timestamp};

use self::process::{Server, program};
use crate::print_heading;

const STREAM: &str = "/streams/http:%2F%2Fexample.org%2Fstream";
const STAMP: &str = "<http://www.w3.org/ns/prov#generatedAtTime>";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Aspect {
    /// Batches over HTTP, against `run`
    Ingest,
    /// From publishing an event to receiving its report, and then the processor time of an idle server
    Latency,
    /// Memory and restart time as the history grows, and memory as queries come and go
    Endurance,
}

pub(crate) fn run(aspect: Aspect, events: Option<u64>, only: &str) -> Result<()> {
    match aspect {
        Aspect::Ingest => ingest(events.unwrap_or(400_000), only),
        Aspect::Latency => latency(events.unwrap_or(20_000)),
        Aspect::Endurance => endurance(events.unwrap_or(10_000_000)),
    }
}

fn ingest(events: u64, only: &str) -> Result<()> {
    print_heading(&[
        "Query",
        "`run`",
        "100 events to a request",
        "1,000",
        "1,000, two connections",
        "On disk, an event",
    ]);
    for benchmark in BENCHMARKS.iter().filter(|benchmark| benchmark.name.contains(only)) {
        let directory = tempfile::tempdir()?;
        let files = benchmark.workload.generate(Scale { events, rate: 1000, seed: 1 }, directory.path())?;
        File::open(&files.stream)?.sync_all()?;
        let (text, query) = (fs::read_to_string(&files.stream)?, directory.path().join("q.rq"));
        fs::write(&query, benchmark.query)?;
        let mut command = Command::new(program()?);
        command.arg("run").arg(&query).arg("--stream").arg(&files.stream).arg("--static").arg(&files.data);
        command
            .args(["--ontology".as_ref(), files.ontology.as_os_str()].iter().filter(|_| benchmark.reasons));

        // The contenders take turns, and each is given its median.
        let (mut times, mut bytes) = ([(); 4].map(|()| Vec::new()), 0);
        for _ in 0..3 {
            let start = Instant::now();
            let expected = String::from_utf8(command.stderr(Stdio::null()).output()?.stdout)?;
            times[0].push(start.elapsed());
            for (times, (batch, connections)) in times[1..].iter_mut().zip([(100, 1), (1000, 1), (1000, 2)]) {
                let time;
                (time, bytes) =
                    publish_all(benchmark, &files, batches(&text, batch), connections, &expected)?;
                times.push(time);
            }
        }
        let [run, rest @ ..] =
            times.map(|mut times| events as f64 / times.select_nth_unstable(1).1.as_secs_f64());
        let cells = rest.map(|rate| format!("{:.0}k, {:.0}%", rate / 1e3, 100.0 * rate / run));
        println!("| {} | {:.0}k | {} | {} B |", benchmark.name, run / 1e3, cells.join(" | "), bytes / events);
    }
    Ok(())
}

/// Each event begins with the line of its timestamp.
fn batches(text: &str, events: usize) -> Vec<String> {
    let starts = text
        .match_indices(STAMP)
        .step_by(events)
        .map(|(at, _)| text[..at].rfind('\n').map_or(0, |end| end + 1));
    let bounds: Vec<_> = starts.chain([text.len()]).collect();
    bounds.windows(2).map(|bounds| text[bounds[0]..bounds[1]].to_owned()).collect()
}

/// The time from loading the static data to the last report, and the bytes on disk.
fn publish_all(
    benchmark: &Benchmark,
    files: &Files,
    batches: Vec<String>,
    connections: usize,
    expected: &str,
) -> Result<(Duration, u64)> {
    let data = tempfile::tempdir()?;
    let server = Server::start(data.path())?;
    let last: serde_json::Value = serde_json::from_str(expected.lines().last().unwrap_or_default())?;
    let watermark = last["time"].as_str().unwrap_or_default().parse::<Timestamp>()? + Span::INSTANT;

    let start = Instant::now();
    server.call("PUT /store?default", fs::read(&files.data)?)?;
    if benchmark.reasons {
        server.call("PUT /ontology", fs::read(&files.ontology)?)?;
    }
    server.call("PUT /queries/q", benchmark.query)?;
    if connections > 1 {
        // Requests may now overtake each other.
        server.call(&format!("PUT {STREAM}"), r#"{"lateness": "10s"}"#)?;
    }
    let batches = Mutex::new(batches.into_iter());
    on_threads(connections, |_| {
        let mut next = std::iter::from_fn(|| batches.lock().ok()?.next());
        next.try_for_each(|batch| server.call(&format!("POST {STREAM}/events"), batch).map(drop))
    })?;
    server.call(&format!("POST {STREAM}/watermark"), format!(r#"{{"time": "{watermark}"}}"#))?;
    let reports = server.call("GET /queries/q/results", "")?;
    let time = start.elapsed();

    let unnumbered = |line| str::split_once(line, "\"query\"").map(|(_, rest)| rest);
    ensure!(
        reports.lines().map(unnumbered).eq(expected.lines().map(unnumbered)),
        "the server's reports differ"
    );
    Ok((time, fs::metadata(data.path().join("tripletide.db"))?.len()))
}

pub(crate) fn on_threads(count: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a thread has panicked"))
    })
}

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort_unstable();
    [500, 990, 999]
        .map(|share| format!("{:.2} ms", times[times.len() * share / 1000].as_secs_f64() * 1e3))
        .join(" | ")
}

fn latency(events: u64) -> Result<()> {
    let data = tempfile::tempdir()?;
    let mut file = File::create(data.path().join("probe"))?;
    let sync = |_| {
        let start = Instant::now();
        file.write_all(&[0; 4096]).and_then(|()| file.sync_all()).map(|()| start.elapsed())
    };
    print_heading(&["At 1,000 events a second, each matched alone", "p50", "p99", "p99.9"]);
    println!("| The disk's sync | {} |", percentiles((0..2000).map(sync).collect::<Result<_, _>>()?));

    let server = Server::start(data.path())?;
    server
        .call("PUT /queries/each?stream=s", "SELECT ?room ?t { ?room <urn:degrees> ?t FILTER (?t >= 0) }")?;
    let reports = BufReader::new(server.open("GET /queries/each/results?follow", "")?).lines();
    let receiver =
        thread::spawn(move || reports.take(events as usize).map(|_| Instant::now()).collect::<Vec<_>>());
    // Time counts from when an event was due, so that one which had to wait to be sent is not flattered.
    let start = Instant::now();
    let due = |number: u64| start + Duration::from_millis(number);
    on_threads(4, |first| {
        (first as u64..events).step_by(4).try_for_each(|number| {
            thread::sleep(due(number).saturating_duration_since(Instant::now()));
            server
                .call(
                    "POST /streams/s/events",
                    format!("<urn:room{}> <urn:degrees> {number} .", number % 100),
                )
                .map(drop)
        })
    })?;
    let received = (0..).zip(receiver.join().expect("the receiver has panicked"));
    println!(
        "| Publish to delivery | {} |",
        percentiles(received.map(|(number, time)| time - due(number)).collect())
    );

    server.call(
        "PUT /queries/window?stream=s&window=RANGE+1s+STEP+1s",
        "SELECT * { ?room <urn:degrees> ?t }",
    )?;
    let _follower = server.open("GET /queries/window/results?follow", "")?;
    server.call("POST /streams/s/events", "<urn:room> <urn:degrees> 1 .")?;
    // Until then, threads that are no longer needed are ending.
    thread::sleep(Duration::from_secs(15));
    let before = server.processor_time()?;
    thread::sleep(Duration::from_secs(10));
    println!();
    print_heading(&["Idle for", "Processor time"]);
    println!("| 10 s | {:.1} ms |", server.processor_time()? - before);
    Ok(())
}

fn endurance(events: u64) -> Result<()> {
    const SUMS: &str = "SELECT ?sensor (SUM(?v) AS ?sum) { ?reading <urn:by> ?sensor ; <urn:value> ?v } GROUP BY ?sensor HAVING (SUM(?v) > 5000)";
    const BATCH: u64 = 5000;
    let data = tempfile::tempdir()?;
    let mut server = Server::start(data.path())?;
    server.call("PUT /queries/sums?stream=s&window=RANGE+60s+STEP+1s", SUMS)?;
    let batch = |first: u64| {
        (first..first + BATCH).fold(String::new(), |mut text, number| {
            let (integer, sensor) =
                ("^^<http://www.w3.org/2001/XMLSchema#integer>", number * number % 10_007);
            let _ = writeln!(text, "<urn:event{number}> {STAMP} \"{number}\"{integer} .");
            let _ =
                writeln!(text, "<urn:reading{number}> <urn:by> <urn:sensor{sensor}> <urn:event{number}> .");
            let _ = writeln!(
                text,
                "<urn:reading{number}> <urn:value> \"{}\"{integer} <urn:event{number}> .",
                number % 499
            );
            text
        })
    };
    print_heading(&[
        "Events stored",
        "Memory",
        "Restart after SIGKILL",
        "Fetching the first event by its IRI",
    ]);
    for tenth in 1..=10 {
        let firsts = (events / 10 * (tenth - 1)..events / 10 * tenth).step_by(BATCH as usize);
        firsts
            .into_iter()
            .try_for_each(|first| server.call("POST /streams/s/events", batch(first)).map(drop))?;
        if [1, 2, 5, 10].contains(&tenth) {
            // The restart is of a copy, so that the memory is that of one process throughout.
            let (memory, copy) = (server.resident_megabytes()?, tempfile::tempdir()?);
            server.call("GET /queries/sums/results?after=0", "")?;
            for file in ["tripletide.db", "tripletide.db-wal"] {
                fs::copy(data.path().join(file), copy.path().join(file))?;
                File::open(copy.path().join(file))?.sync_all()?;
            }
            let last =
                serde_json::from_str::<serde_json::Value>(&server.call("GET /queries/sums", "")?)?["seq"]
                    .take();
            let start = Instant::now();
            let restarted = Server::start(copy.path())?;
            restarted.call(&format!("GET /queries/sums/results?after={last}"), "")?;
            let (restart, start) = (start.elapsed().as_secs_f64(), Instant::now());
            restarted.call("GET /streams/s/events/urn:event0", "")?;
            println!(
                "| {} | {memory:.0} MB | {restart:.2} s | {} ms |",
                events / 10 * tenth,
                start.elapsed().as_millis()
            );
        }
    }

    let fresh = tempfile::tempdir()?;
    server = Server::start(fresh.path())?;
    println!();
    print_heading(&["Rounds of register, publish and remove", "Memory", "A round"]);
    let start = Instant::now();
    for round in 1..=10_000 {
        let window = format!("RANGE+{round}s+STEP+1s");
        server.call(
            &format!("PUT /queries/q{round}?stream=s&window={window}"),
            SUMS.replace("5000", &round.to_string()),
        )?;
        server.call(
            "POST /streams/s/events",
            format!("<urn:r{round}> <urn:by> <urn:s> ; <urn:value> 20000 ; {STAMP} {round}000 ."),
        )?;
        server.call(&format!("DELETE /queries/q{round}"), "")?;
        if [1000, 2000, 5000, 10_000].contains(&round) {
            println!(
                "| {round} | {:.1} MB | {:.1?} |",
                server.resident_megabytes()?,
                start.elapsed() / round
            );
        }
    }
    Ok(())
}
