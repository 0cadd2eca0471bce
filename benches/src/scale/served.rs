//! The [subscriptions](super::subscriptions) on a sliding window, registered for good in a `Hub`.

use std::time::Instant;

use anyhow::{Result, ensure};
use tripletide::hub::{Definition, Feed, Hub, HubOptions};
use tripletide::{Part, Span};

use super::subscriptions::{EVENTS, Figures, STREAM, events, only, opening, parse, watcher};
use crate::print_heading;
use crate::server::on_threads;
use crate::server::process::resident_bytes;

const WINDOW: Option<&str> = Some("RANGE PT60S STEP PT1S");
/// Each waits for the disk after each registration.
const CLIENTS: usize = 8;

/// The events in a second, and the rows reported.
fn throughput(hub: &Hub, queries: usize) -> Result<(f64, usize)> {
    let mut events = events()?.into_iter();
    let (last, start) = (events.as_slice()[events.len() - 1].time, Instant::now());
    while events.len() > 0 {
        hub.push(STREAM, events.by_ref().take(1000).collect(), None)?;
    }
    hub.advance(STREAM, last + Span::from_micros(2_000_000))?;
    let rows = |number| -> Result<usize> {
        let reports = hub.reports(&format!("q{number}"), None)?.read_to_present()?;
        Ok(reports.iter().map(|numbered| numbered.report.rows.len()).sum())
    };
    // All have one clock, and so have caught up once any has.
    rows(0)?;
    Ok((EVENTS as f64 / start.elapsed().as_secs_f64(), (0..queries).map(rows).sum::<Result<_>>()?))
}

pub(super) fn run(count: usize) -> Result<()> {
    let (directory, start) = (tempfile::tempdir()?, Instant::now());
    let open = |name| Hub::open(directory.path().join(name), HubOptions::default());
    (0..count).try_for_each(|number| parse(number, &watcher(WINDOW, number)).map(drop))?;
    let (parsing, hub) = (start.elapsed().as_secs_f64(), open("many")?);
    let (before, start) = (resident_bytes(std::process::id())?, Instant::now());
    on_threads(CLIENTS, |client| {
        let register = |number| {
            hub.register(&format!("q{number}"), Definition::new(watcher(WINDOW, number)), None).map(drop)
        };
        Ok((client..count).step_by(CLIENTS).try_for_each(register)?)
    })?;
    let (registering, (first, watermark)) = (start.elapsed().as_secs_f64(), opening());
    hub.push(STREAM, first, None).and_then(|_| hub.advance(STREAM, watermark))?;
    hub.sync()?;
    let bytes = (resident_bytes(std::process::id())? - before) / count as f64;
    let (many, rows) = throughput(&hub, count)?;
    drop(hub);
    let start = Instant::now();
    let restart = open("many").map(|_hub| start.elapsed().as_secs_f64())?;

    let ((only, table), hub) = (only(WINDOW, count), open("one")?);
    hub.load(&Part::Default, table, false, None)?;
    hub.register("q0", Definition::new(only), None)?;
    let (one, same_rows) = throughput(&hub, 1)?;
    ensure!(rows == same_rows && rows > 0, "{rows} rows against {same_rows}");

    Figures { parsing, registering, bytes, many, one }.print("On a window, in a hub");
    println!();
    print_heading(&["Subscriptions", "A hub's restart"]);
    println!("| {count} | {restart:.1} s |");
    Ok(())
}
