//! Takes in the messages of a broker. Each is stored once if it can be told from others, and a bad one
//! becomes a dead letter.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use data_encoding::BASE64;
use oxrdf::vocab::xsd;
use rayon::prelude::*;
use tripletide_datasets::{Format, Input, Message, RecordOptions, Rejected, UNSTAMPED, is_identified};
use tripletide_model::vocabulary::own;
use tripletide_model::{Event, Term, Timestamp};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::appender::{FURTHEST_AHEAD, Pace, Publication, Request};
use super::store::identities::{self, MESSAGE_NAMESPACE};
use super::store::streams;
use super::{BASE_IRI, Hub, Receipt, RecordSettings, check_name};
use crate::service::lock;
use crate::watermark::START;
use crate::{Error, subtree_prefix};

const LONGEST_MESSAGE: u64 = 256 << 20;
const MESSAGES_TO_A_LOT: usize = 8192;

type Answer = crossbeam_channel::Receiver<Result<Receipt, Error>>;
/// A route, and events that have it.
type Run = (Arc<str>, Vec<Event>);

/// One message, as a broker has delivered it.
#[derive(Clone, Debug, Default)]
pub struct Delivery {
    /// The stream that it is for.
    pub stream: Arc<str>,
    /// Its content: RDF, JSON or CSV.
    pub payload: Vec<u8>,
    /// The format of that, if it is known.
    pub format: Option<Format>,
    /// What the broker calls it each time that it delivers it.
    pub identity: Option<String>,
    /// When it was sent, which is the time of events that state none.
    pub sent: Option<Timestamp>,
    /// The servers and topics that it has passed, with commas between.
    pub route: Arc<str>,
    /// The ordered part of the source that it is from.
    pub partition: usize,
    /// Whether it may have the events of earlier ones again, as a list of the latest readings does.
    pub repeats_events: bool,
}

/// What became of some deliveries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many events were new.
    pub events: u64,
    /// How many had been stored already.
    pub duplicates: u64,
    /// How many messages or records were bad.
    pub dead_letters: u64,
}

/// The hub's end of one source of messages.
pub struct Intake {
    hub: Hub,
    name: String,
    records: Option<RecordOptions>,
    dead_letters: Arc<str>,
    /// The greatest time that each partition has shown.
    reached: BTreeMap<usize, Timestamp>,
    /// The streams that it has written to, each with whether its watermark is held back.
    streams: BTreeMap<Arc<str>, bool>,
}

/// What one message held.
#[derive(Default)]
struct Content {
    events: Vec<Event>,
    /// The cause and the text of each bad part.
    faults: Vec<(String, Term)>,
}

impl Hub {
    /// An intake for the source with this name. Without `records`, those of each stream's settings apply.
    pub fn intake(
        &self,
        name: &str,
        records: Option<&RecordSettings>,
        dead_letters: &str,
    ) -> Result<Intake, Error> {
        self.check_admin("take in messages")?;
        check_name("stream", dead_letters)?;
        Ok(Intake {
            hub: self.clone(),
            name: name.into(),
            records: records.map(|records| records.options(&self.parser())).transpose()?,
            dead_letters: dead_letters.into(),
            reached: BTreeMap::new(),
            streams: BTreeMap::new(),
        })
    }
}

impl Intake {
    /// Stores some messages; they are on disk when it returns. While any partitions are `active`, the
    /// watermark is that of the slowest of them.
    pub fn take(&mut self, deliveries: &[Delivery], active: &[usize]) -> Result<Tally, Error> {
        let (mut groups, mut letters, mut answers) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        deliveries.iter().for_each(|delivery| groups.entry(&delivery.stream).or_default().push(delivery));
        let pace = if active.is_empty() { Pace::Own } else { Pace::Held(START) };
        for (stream, deliveries) in groups {
            for lot in deliveries.chunks(MESSAGES_TO_A_LOT) {
                for (route, events) in self.runs(stream, lot, &mut letters)? {
                    let publication = self.hub.publication(stream, events, None)?;
                    answers.push(self.send(Publication { pace, route: Some(route), ..publication }));
                    *self.streams.entry(Arc::clone(stream)).or_default() |= !active.is_empty();
                }
            }
        }

        let slowest =
            active.iter().map(|partition| self.reached.get(partition).copied().unwrap_or(START)).min();
        let pace = slowest.map_or(Pace::Released, Pace::Held);
        let paced = self.streams.iter().filter(|(_, is_held)| **is_held || slowest.is_some());
        answers
            .extend(paced.map(|(stream, _)| self.send(Publication { pace, ..Publication::empty(stream) })));
        self.streams.values_mut().for_each(|is_held| *is_held = slowest.is_some());
        let dead_letters = letters.len() as u64;
        if !letters.is_empty() {
            self.hub.store_events(&self.dead_letters, letters, None)?;
        }
        Ok(Tally { dead_letters, ..wait_for(answers)? })
    }

    /// The events of some messages, in runs that have one route. What is bad is added to `letters`.
    fn runs(
        &mut self,
        stream: &str,
        deliveries: &[&Delivery],
        letters: &mut Vec<Event>,
    ) -> Result<Vec<Run>, Error> {
        let (now, mut runs) = (self.hub.shared.options.clock.now(), Vec::<Run>::new());
        for (delivery, mut content) in deliveries.iter().zip(self.read(stream, deliveries)?) {
            let names = Names::of(delivery);
            content
                .events
                .iter_mut()
                .zip(0..)
                .for_each(|(event, number)| identify(event, delivery, names.at(number)));
            let ahead = content
                .events
                .extract_if(.., |event| event.time > now + FURTHEST_AHEAD)
                .map(|event| event.time);
            if let Some(time) = ahead.min() {
                let cause = format!("its time, {time}, is more than an hour ahead of the server's clock");
                content.faults.push((cause, quote(&delivery.payload)));
            }
            let faults = content.faults.into_iter().zip(1..);
            letters.extend(
                faults.map(|(fault, number)| self.dead_letter(delivery, names.at(u64::MAX - number), fault)),
            );
            for event in &content.events {
                let reached = self.reached.entry(delivery.partition).or_insert(START);
                *reached = (*reached).max(if event.time == UNSTAMPED { now } else { event.time.min(now) });
            }
            match runs.last_mut() {
                Some((route, events)) if *route == delivery.route => events.append(&mut content.events),
                _ => runs.extend(
                    (!content.events.is_empty()).then(|| (Arc::clone(&delivery.route), content.events)),
                ),
            }
        }
        Ok(runs)
    }

    /// Stops the clock of its streams until it is next given messages, even none, since a source that is cut off is not idle.
    pub fn pause(&mut self) -> Result<(), Error> {
        self.streams.values_mut().for_each(|is_held| *is_held = true);
        let held = |stream: &Arc<str>| Publication { pace: Pace::Held(START), ..Publication::empty(stream) };
        wait_for(self.streams.keys().map(|stream| self.send(held(stream))).collect()).map(drop)
    }

    /// Takes charge of a stream that it wrote to before a restart, whose watermark may still be held back.
    pub fn adopt(&mut self, stream: &str) {
        self.streams.insert(stream.into(), true);
    }

    /// The greatest time that each partition has shown.
    pub fn reached(&self) -> BTreeMap<usize, Timestamp> {
        self.reached.clone()
    }

    /// Does not wait, so that publications share a sync, and the next are read meanwhile.
    fn send(&self, publication: Publication) -> Answer {
        let (reply, answer) = crossbeam_channel::bounded(1);
        let _ = self.hub.shared.appends.send(Request::Publish(publication, reply));
        answer
    }

    fn read(&self, stream: &str, deliveries: &[&Delivery]) -> Result<Vec<Content>, Error> {
        let found = self.hub.shared.store.read(|db| streams::find(db, stream))?;
        let is_closed =
            subtree_prefix(stream).is_some() || found.as_ref().is_some_and(|found| found.sources.is_some());
        if is_closed || check_name("stream", stream).is_err() {
            let fault = |delivery: &&Delivery| {
                ("nothing can be published to its stream".into(), quote(&delivery.payload))
            };
            return Ok(deliveries
                .iter()
                .map(|delivery| Content { events: Vec::new(), faults: vec![fault(delivery)] })
                .collect());
        }
        let settings = found.map_or_else(|| self.hub.shared.options.streams.clone(), |found| found.settings);
        let records = self.records.clone().map_or_else(|| settings.record_options(&self.hub.parser()), Ok)?;
        let records = RecordOptions { stream: Some(stream.into()), ..records };
        let read = |payload: Vec<u8>, format: Option<Format>| {
            let rejected = Arc::new(Mutex::new(Vec::new()));
            let input = Input::text("message", payload).with_base_iri(BASE_IRI).with_limit(LONGEST_MESSAGE);
            let input = format.into_iter().fold(input, Input::with_format).with_records(records.clone());
            let bin = Arc::clone(&rejected);
            let input = input.with_rejects(move |bad| lock(&bin).push(bad));
            let message =
                Message::read(input, settings.time_property.as_deref(), self.hub.shared.new_scope());
            (message, std::mem::take(&mut *lock(&rejected)))
        };
        let alone = |delivery: &&Delivery| match read(delivery.payload.clone(), delivery.format) {
            (Ok(Message { events, .. }), rejected) => {
                let mut faults: Vec<_> = rejected.into_iter().map(fault).collect();
                // A record's text has lost any bytes that were not valid in its encoding.
                if let Some((_, text)) =
                    faults.iter_mut().find(|(_, text)| text.lexical().contains(char::REPLACEMENT_CHARACTER))
                {
                    *text = quote(&delivery.payload);
                }
                Content { events, faults }
            }
            (Err(error), _) => {
                Content { events: Vec::new(), faults: vec![(error.to_string(), quote(&delivery.payload))] }
            }
        };

        // Starting a parser costs more than a record does, so objects of JSON are read as the lines of one text.
        if deliveries.iter().all(|delivery| is_one_record(delivery)) {
            let mut text = Vec::with_capacity(deliveries.iter().map(|one| one.payload.len() + 1).sum());
            for Delivery { payload, .. } in deliveries {
                let start = text.len();
                text.extend_from_slice(payload);
                memchr::memchr2_iter(b'\n', b'\r', payload).for_each(|at| text[start + at] = b' ');
                text.push(b'\n');
            }
            if let (Ok(Message { events, lines, .. }), rejected) = read(text, Some(Format::JsonLines)) {
                let mut contents: Vec<_> = deliveries.iter().map(|_| Content::default()).collect();
                events
                    .into_iter()
                    .zip(lines)
                    .for_each(|(event, line)| contents[line as usize - 1].events.push(event));
                // A message that fails may be several lines of JSON, and not one.
                for Rejected { line, .. } in rejected {
                    contents[line as usize - 1] = alone(&deliveries[line as usize - 1]);
                }
                return Ok(contents);
            }
        }
        Ok(deliveries.par_iter().map(alone).collect())
    }

    fn dead_letter(
        &self,
        delivery: &Delivery,
        name: Option<Term>,
        (cause, payload): (String, Term),
    ) -> Event {
        let name = name.unwrap_or_else(|| self.hub.mint_name());
        let [source, stream, cause] = [&*self.name, &delivery.stream, &cause].map(Term::string);
        let facts = [("source", source), ("stream", stream), ("cause", cause), ("payload", payload)];
        let triple = |(property, value)| [name.clone(), own(property), value];
        let time = delivery.sent.filter(|sent| *sent <= self.hub.shared.options.clock.now());
        Event { triples: facts.map(triple).into(), name, time: time.unwrap_or(UNSTAMPED) }
    }
}

fn wait_for(answers: Vec<Answer>) -> Result<Tally, Error> {
    let mut tally = Tally::default();
    for answer in answers {
        let receipt = answer.recv().map_err(|_| Error::Stopped)??;
        tally.events += receipt.accepted;
        tally.duplicates += receipt.duplicates;
    }
    Ok(tally)
}

fn fault(Rejected { cause, text, .. }: Rejected) -> (String, Term) {
    (cause, Term::string(&text))
}

/// All of a message, so that it can be mended and sent again.
fn quote(payload: &[u8]) -> Term {
    str::from_utf8(payload)
        .map_or_else(|_| Term::literal(&BASE64.encode(payload), xsd::BASE_64_BINARY.as_str()), Term::string)
}

fn is_one_record(Delivery { payload, format, .. }: &Delivery) -> bool {
    let opens_object =
        payload.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""));
    let has_lines = || {
        payload
            .trim_ascii_end()
            .split(|byte| *byte == b'\n')
            .nth(1)
            .is_some_and(|line| line.starts_with(b"{"))
    };
    opens_object
        && !has_lines()
        && matches!(format, None | Some(Format::Json | Format::JsonLines))
        && !Format::has_json_ld_keywords(payload)
}

/// Names for the parts of a message, which are the same for each delivery of it, and for no other.
struct Names<'a>(Option<(&'a str, u64)>);

impl<'a> Names<'a> {
    fn of(Delivery { identity, payload, .. }: &'a Delivery) -> Self {
        Self(identity.as_deref().map(|identity| (identity, xxh3_64(payload))))
    }

    fn at(&self, number: u64) -> Option<Term> {
        self.0.map(|(identity, seed)| {
            named_by(xxh3_128_with_seed(identity.as_bytes(), seed.wrapping_add(number)))
        })
    }
}

fn named_by(digest: u128) -> Term {
    let mut iri = [0; MESSAGE_NAMESPACE.len() + 32];
    let (namespace, digits) = iri.split_at_mut(MESSAGE_NAMESPACE.len());
    namespace.copy_from_slice(MESSAGE_NAMESPACE.as_bytes());
    let _ = hex::encode_to_slice(digest.to_be_bytes(), digits);
    Term::iri(&String::from_utf8_lossy(&iri))
}

/// Gives an event what it lacks of a name and a time, so that the log knows it if it comes again.
fn identify(event: &mut Event, delivery: &Delivery, of_message: Option<Term>) {
    if !is_identified(event) {
        event.time = delivery.sent.filter(|_| event.time == UNSTAMPED).unwrap_or(event.time);
        let name = match delivery.repeats_events {
            _ if event.name.is_iri() => None,
            true if event.time == UNSTAMPED => None,
            true => Some(named_by(identities::digest(event, event.time.micros() as u64, &mut Vec::new()))),
            false => of_message,
        };
        if let Some(name) = name {
            let old = std::mem::replace(&mut event.name, name);
            event
                .triples
                .iter_mut()
                .flatten()
                .filter(|term| **term == old)
                .for_each(|term| term.clone_from(&event.name));
        }
    }
}
