//! The durable engine, with a clock that the tests move.

mod data;
mod intake;
mod rights;
mod sharing;
pub(crate) mod space;
mod storage;
mod subscriptions;
mod time;

use std::time::Duration;

use tempfile::TempDir;
use tripletide::hub::{Definition, Feed, Hub, HubOptions, Numbered, Receipt, WallClock};
use tripletide::{Error, Event};

use crate::support::{EX, PREFIXES, ex, second, show, show_rows, triples};

/// The second at which the clock starts.
const NOW: i64 = 1_000_000;
const STREAM: &str = "http://example.org/stream";

pub(crate) struct Site {
    pub hub: Hub,
    options: HubOptions,
    directory: TempDir,
}

/// An event with one triple, whose name follows from its content and its second.
fn event(at: i64, value: i64) -> Event {
    Event {
        name: ex(&format!("e{at}-{value}")),
        time: second(at),
        triples: vec![[ex("a"), ex("v"), value.into()]],
    }
}

fn definition(text: &str) -> Definition {
    Definition::new(format!("{PREFIXES}{text}"))
}

fn on_stream(text: &str, window: Option<&str>) -> Definition {
    Definition { stream: Some(STREAM.into()), window: window.map(String::from), ..definition(text) }
}

fn message<T>(result: Result<T, Error>) -> String {
    result.err().expect("the call should fail").to_string().replace(EX, ":")
}

/// The rows of a one-shot query.
fn ask(hub: &Hub, text: &str) -> Result<String, Error> {
    Ok(show_rows(&hub.query(&hub.parser().parse(&format!("{PREFIXES}{text}"))?)?.rows))
}

fn update(hub: &Hub, text: &str) -> Result<(), Error> {
    hub.update(&hub.parser(), &format!("{PREFIXES}{text}"))
}

impl Site {
    fn new() -> Self {
        Self::with(|_| {})
    }

    pub(crate) fn with(change: impl FnOnce(&mut HubOptions)) -> Self {
        let mut options = HubOptions { clock: WallClock::controlled(second(NOW)), ..HubOptions::default() };
        change(&mut options);
        let directory = tempfile::tempdir().unwrap();
        Self { hub: Hub::open(directory.path(), options.clone()).unwrap(), options, directory }
    }

    pub(crate) fn restart(&mut self) {
        self.hub.close().unwrap();
        self.hub = Hub::open(self.directory.path(), self.options.clone()).unwrap();
    }

    /// Goes on from what is on disk at this moment, without any last checkpoint.
    pub(crate) fn crash(&mut self) {
        let (backup, directory) = (self.directory.path().join("backup"), tempfile::tempdir().unwrap());
        self.hub.back_up(&backup).unwrap();
        Hub::restore(backup, directory.path()).unwrap();
        self.hub = Hub::open(directory.path(), self.options.clone()).unwrap();
        self.directory = directory;
    }

    pub(crate) fn update(&self, text: &str) {
        update(&self.hub, text).unwrap();
    }

    pub(crate) fn advance(&self, by: Duration) {
        self.options.clock.advance(by);
    }

    fn wait(&self, seconds: f64) {
        // Reports that are still being made would otherwise be stored with the later time.
        self.hub.sync().unwrap();
        self.advance(Duration::from_secs_f64(seconds));
        self.hub.sync().unwrap();
    }

    fn register(&self, name: &str, definition: Definition) {
        self.hub.register(name, definition, None).unwrap_or_else(|error| panic!("{error}"));
    }

    /// Each event's second and value.
    fn push(&self, events: &[(i64, i64)]) -> Receipt {
        self.hub.push(STREAM, events.iter().map(|(at, value)| event(*at, *value)).collect(), None).unwrap()
    }

    fn push_text(&self, stream: &str, at: i64, text: &str) {
        self.hub.push(stream, vec![Event { triples: triples(text), ..event(at, 0) }], None).unwrap();
    }

    pub(crate) fn numbered(&self, name: &str) -> Vec<Numbered> {
        let reports = self.hub.reports(name, Some(0)).unwrap().read_to_present().unwrap();
        assert!(reports.iter().map(|numbered| numbered.seq).eq(1..=reports.len() as u64));
        reports
    }

    fn reports(&self, name: &str) -> Vec<String> {
        self.numbered(name).iter().map(|numbered| show(&numbered.report)).collect()
    }

    fn stopped(&self, name: &str) -> String {
        self.hub.sync().unwrap();
        self.hub.describe(name).unwrap().stopped.unwrap_or_default().replace(EX, ":")
    }
}
