//! `tripletide publish` and `tripletide replay`

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::json;
use tripletide::hub::{Receipt, StreamSettings};
use tripletide::{Event, EventReader, Format, QueryParser, RdfFormat, ReadOptions, Span, Term, Timestamp};
use tripletide_datasets::{GENERATED_AT_TIME, UNSTAMPED, write_events, write_quads};

use crate::client::{Client, ServerFlags};
use crate::console::{counted, say};
use crate::failure::Failure;
use crate::inputs::FORMATS;
use crate::reading::{Data, ReadingFlags};

const TRIPLES_TO_A_REQUEST: usize = 10_000;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The stream: an IRI or a word
    stream: String,
    /// Files of events, or - for standard input. Triples without any time or graph are one event
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// The files' format, where neither an extension nor their start shows it
    #[arg(long, value_name = FORMATS)]
    stream_format: Option<Format>,
    /// The property that gives an event its time [default: the stream's, or else prov:generatedAtTime]
    #[arg(long, value_name = "IRI")]
    time_property: Option<String>,
    /// Sort each file on disk first, so that its order does not matter
    #[arg(long)]
    sort: bool,
    /// At the end, move the watermark this far past the last event, so that the last windows close
    #[arg(long, value_name = "DURATION")]
    advance: Option<Span>,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

#[derive(clap::Args)]
pub(crate) struct ReplayArguments {
    #[command(flatten)]
    publish: Arguments,
    /// This multiple of the recorded pace, or max
    #[arg(long, value_name = "X|max", default_value = "1", value_parser = speed)]
    speed: f64,
    /// Shift all times so that the first event is now or, above speed 1, so that the last is when it is sent
    #[arg(long)]
    now: bool,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    if text.eq_ignore_ascii_case("max") { Ok(f64::INFINITY) } else { crate::run::speed(text) }
}

pub(crate) fn publish(publish: Arguments) -> Result<(), Failure> {
    replay(ReplayArguments { publish, speed: f64::INFINITY, now: false })
}

/// A request's body, with its syntax and the name under which its blank nodes are shared.
struct Part {
    body: Vec<u8>,
    format: RdfFormat,
    document: String,
}

pub(crate) fn replay(ReplayArguments { publish, speed, now }: ReplayArguments) -> Result<(), Failure> {
    let Arguments { stream, files, stream_format, time_property, sort, advance, server, reading } = publish;
    reading.check(files.iter().map(|path| Data { path, name: Some(&stream), is_main: true }))?;
    let (client, start) = (server.client()?, Instant::now());
    let described =
        client.json::<serde_json::Value>(|| client.get(&["streams", &stream])).unwrap_or_default();
    let settings: StreamSettings = serde_json::from_value(described["settings"].clone()).unwrap_or_default();
    let records = settings.record_options(&QueryParser::new())?;
    let time_property = time_property.or(settings.time_property);
    let options = ReadOptions { time_property, sort, ..ReadOptions::default() };
    let read = |path: &Path| {
        let input =
            reading.open(&Data { path, name: Some(&stream), is_main: true })?.with_records(records.clone());
        let input = stream_format.into_iter().fold(input, tripletide::Input::with_format);
        Ok(EventReader::new(input.with_base_iri(tripletide::hub::BASE_IRI), &options).with_unstamped_events())
    };
    let lead = if now && speed > 1.0 { lead(&files, read, speed)? } else { Span::ZERO };

    let (parts, queue) = sync_channel(2);
    let stamp = Term::iri(options.time_property.as_deref().unwrap_or(GENERATED_AT_TIME));
    let mut sender = Sender::new(parts, speed, now.then_some((lead, stamp)));
    let (sent, total) = thread::scope(|scope| {
        let poster = scope.spawn(|| post_all(&client, &stream, queue));
        let sent = files.iter().try_for_each(|path| sender.send_all(read(path)?)).map(|()| sender.latest);
        drop(sender);
        (sent, poster.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (Receipt { accepted, late, duplicates, .. }, posted) = total;
    let notes = [(late, "late"), (duplicates, "there already")]
        .map(|(count, what)| (count > 0).then(|| format!(", {count} {what}")));
    let summary = format!(
        "{} stored{} in {:.2} s",
        counted(accepted, "event"),
        notes.into_iter().flatten().collect::<String>(),
        start.elapsed().as_secs_f64()
    );
    let latest = posted.and(sent).inspect_err(|_| {
        if accepted > 0 {
            say(&summary);
        }
    })?;
    if let Some(advance) = advance {
        let watermark = json!({"time": (latest.unwrap_or_else(Timestamp::now) + advance).to_string()});
        client.send(|| client.request(Method::POST, &["streams", &stream, "watermark"]).json(&watermark))?;
    }
    say(&summary);
    reading.finish()
}

/// How far the recorded times will get ahead of the clock.
fn lead(
    files: &[PathBuf],
    read: impl Fn(&Path) -> Result<EventReader, Failure>,
    speed: f64,
) -> Result<Span, Failure> {
    let mut extent = None;
    for path in files {
        if !path.is_file() && (path.exists() || path == Path::new("-")) {
            return Err(Failure::Usage(
                "--now above --speed 1 reads its input twice, and so needs a file".into(),
            ));
        }
        let mut reader = read(path)?;
        while let Some(batch) = reader.next_batch()? {
            for time in batch.events.iter().map(|(event, _)| event.time).filter(|time| *time != UNSTAMPED) {
                extent = Some(
                    extent.map_or((time, time), |(first, last): (_, Timestamp)| (first, last.max(time))),
                );
            }
        }
    }
    Ok(extent
        .map_or(Span::ZERO, |(first, last)| Duration::from(last - first).mul_f64(1.0 - speed.recip()).into()))
}

fn random_name() -> String {
    format!("{:x}{:x}", RandomState::new().hash_one(Timestamp::now()), RandomState::new().hash_one(0))
}

/// Gives what was stored, even after a failure.
fn post_all(client: &Client, stream: &str, parts: Receiver<Part>) -> (Receipt, Result<(), Failure>) {
    let mut total = Receipt::default();
    let posted = parts.into_iter().try_for_each(|Part { body, format, document }| {
        let key = random_name();
        let receipt: Receipt = client.json(|| {
            let request = client
                .request(Method::POST, &["streams", stream, "events"])
                .query(&[("document", &document)]);
            request
                .header("content-type", format.media_type())
                .header("idempotency-key", &key)
                .body(body.clone())
        })?;
        total.accepted += receipt.accepted;
        total.late += receipt.late;
        total.duplicates += receipt.duplicates;
        Ok(())
    });
    (total, posted)
}

/// Gathers events into requests, at their pace.
struct Sender {
    parts: SyncSender<Part>,
    speed: f64,
    /// If times are shifted, how long before now the first is put, and the property that holds them.
    shift: Option<(Span, Term)>,
    /// When the first event was sent, by both clocks, and its recorded time.
    origin: Option<(Instant, Timestamp, Timestamp)>,
    latest: Option<Timestamp>,
    document: String,
    events: Vec<Event>,
    /// In one request, graphs of the same name are one event.
    names: HashSet<Term>,
    triples: usize,
}

impl Sender {
    fn new(parts: SyncSender<Part>, speed: f64, shift: Option<(Span, Term)>) -> Self {
        Self {
            parts,
            speed,
            shift,
            origin: None,
            latest: None,
            document: String::new(),
            events: Vec::new(),
            names: HashSet::new(),
            triples: 0,
        }
    }

    fn send_all(&mut self, mut reader: EventReader) -> Result<(), Failure> {
        self.document = random_name();
        while let Some(batch) = reader.next_batch()? {
            batch.events.into_iter().try_for_each(|(event, _)| self.add(event))?;
            if reader.may_wait() {
                self.flush()?;
            }
        }
        if reader.ignored() > 0 {
            say(&format!(
                "warning: {}: {} default-graph statements belong to no event, and were left out",
                reader.name(),
                reader.ignored()
            ));
        }
        self.flush()
    }

    fn add(&mut self, mut event: Event) -> Result<(), Failure> {
        if event.time != UNSTAMPED {
            let (began, began_at, first) =
                *self.origin.get_or_insert_with(|| (Instant::now(), Timestamp::now(), event.time));
            let due =
                Duration::try_from_secs_f64(Duration::from(event.time - first).as_secs_f64() / self.speed)
                    .unwrap_or(Duration::MAX);
            if !due.is_zero() && due > began.elapsed() {
                self.flush()?;
                thread::sleep(due.saturating_sub(began.elapsed()));
            }
            if let Some((lead, property)) = &self.shift {
                let recorded = event.time;
                event.time = began_at - *lead + (recorded - first);
                let stamps = event.triples.iter_mut().filter(|[_, predicate, time]| {
                    predicate == property && Timestamp::of(time).ok() == Some(recorded)
                });
                stamps.for_each(|[_, _, time]| *time = event.time.into());
            }
            self.latest = self.latest.max(Some(event.time));
        }
        if self.triples >= TRIPLES_TO_A_REQUEST || self.names.contains(&event.name) {
            self.flush()?;
        }
        self.triples += 1 + event.triples.len();
        self.names.insert(event.name.clone());
        self.events.push(event);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let mut body = Vec::new();
        let format = match &self.events[..] {
            [] => return Ok(()),
            [only] if !only.name.is_bound() => {
                write_quads(&mut body, RdfFormat::NTriples, &only.triples).map(|()| RdfFormat::NTriples)
            }
            events => write_events(&mut body, RdfFormat::NQuads, events).map(|()| RdfFormat::NQuads),
        }?;
        self.events.clear();
        self.names.clear();
        self.triples = 0;
        // The poster has the reason why it has stopped.
        self.parts
            .send(Part { body, format, document: self.document.clone() })
            .map_err(|_| tripletide::Error::Stopped.into())
    }
}
