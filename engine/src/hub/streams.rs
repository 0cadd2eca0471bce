//! What callers do with streams.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tripletide_datasets::{Input, Message, RecordOptions, UNSTAMPED, is_identified};
use tripletide_model::parcel::pack;
use tripletide_model::{Event, Term, Timestamp};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::appender::{Publication, Request};
use super::evaluator::Command;
use super::rights::Right;
use super::store::log::{self, LONGEST_ENTRY, Run};
use super::store::streams::{self, RequestKey, Stream};
use super::store::{Survives, identities};
use super::{ALL_TIME, Events, Feed, Hub, Next, StreamSettings, check_name};
use crate::Error;
use crate::engine::check_event;

/// What became of the events of one request, which are all on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// How many were new.
    pub accepted: u64,
    /// How many of those were behind the watermark. They enter the windows that are yet to be reported.
    pub late: u64,
    /// How many the stream had already.
    pub duplicates: u64,
    /// How many default-graph statements belonged to no event.
    pub ignored: u64,
    /// The offset of the stream's last event. The first has offset 1.
    pub offset: u64,
}

/// A stream's settings and statistics.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamDescription {
    /// Its name.
    pub name: String,
    /// Tells it from an earlier stream of the same name.
    pub id: i64,
    /// Its settings.
    pub settings: StreamSettings,
    /// Whether it is a query's output.
    pub is_derived: bool,
    /// The offset of its last event, which is how many it has ever had.
    pub offset: u64,
    /// How many of them retention has removed.
    pub removed: u64,
    /// How many of them were late.
    pub late: u64,
    /// About how much of the disk it takes.
    pub bytes: u64,
    /// Its greatest timestamp.
    pub latest: Option<Timestamp>,
    /// Its watermark.
    pub watermark: Option<Timestamp>,
}

impl Hub {
    /// Adds the events in some RDF, CSV or JSON to a stream, which is made if need be: all of them or, after an
    /// error, none. An event without a time gets that of its arrival.
    ///
    /// A retry is stored once: a call with the same `key`, or an event with the same IRI, stated time and content.
    pub fn publish(&self, stream: &str, input: Input, key: Option<&str>) -> Result<Receipt, Error> {
        self.publish_part(stream, input, key, None)
    }

    /// Like [`Hub::publish`], but this user's calls that name the same `document` share their blank node labels.
    pub fn publish_part(
        &self,
        stream: &str,
        input: Input,
        key: Option<&str>,
        document: Option<&str>,
    ) -> Result<Receipt, Error> {
        self.check_publisher(stream)?;
        let settings = self.shared.store.read(|db| streams::find(db, stream))?.map(|found| found.settings);
        let settings = settings.as_ref().unwrap_or(&self.shared.options.streams);
        let input = input.with_records(RecordOptions {
            stream: Some(stream.into()),
            ..settings.record_options(&self.shared.options.parser)?
        });
        // A retry has the scope of the first try, from which a mapping's new values follow.
        let scope_name = document.map(String::from).or(key.map(|key| format!("{stream} {key}")));
        // The top bit keeps these scopes apart from those that are counted.
        let named_scope = scope_name.map(|name| self.private_digest(&name) as usize | !(usize::MAX >> 1));
        let scope = named_scope.unwrap_or_else(|| self.shared.new_scope());
        let Message { events, ignored, .. } = Message::read(input, settings.time_property.as_deref(), scope)?;
        if events.is_empty() {
            return Err(Error::Invalid("there are no triples to publish".into()));
        }
        Ok(Receipt { ignored, ..self.store_events(stream, events, key)? })
    }

    /// Like [`Hub::publish`], for events that are in memory. Their blank nodes keep their labels.
    pub fn push(&self, stream: &str, events: Vec<Event>, key: Option<&str>) -> Result<Receipt, Error> {
        self.check_publisher(stream)?;
        events.iter().try_for_each(check_event)?;
        self.store_events(stream, events, key)
    }

    /// A digest of some text that no other user can get.
    fn private_digest(&self, text: &str) -> u128 {
        xxh3_128_with_seed(format!("{:?}{text}", self.user).as_bytes(), self.shared.seed)
    }

    pub(super) fn mint_name(&self) -> Term {
        Term::iri(&format!("urn:tripletide:event:{:x}", self.shared.new_scope()))
    }

    pub(super) fn store_events(
        &self,
        stream: &str,
        events: Vec<Event>,
        key: Option<&str>,
    ) -> Result<Receipt, Error> {
        let publication = self.publication(stream, events, key)?;
        self.append(|reply| Request::Publish(publication, reply))
    }

    /// Does what can be done before the transaction.
    pub(super) fn publication(
        &self,
        stream: &str,
        events: Vec<Event>,
        key: Option<&str>,
    ) -> Result<Publication, Error> {
        check_name("stream", stream)?;
        let (seed, mut stated, mut named) = (self.shared.seed, Vec::new(), Vec::new());
        for event in events.into_iter().map(Arc::new) {
            named.push(if event.name.is_bound() {
                Arc::clone(&event)
            } else {
                Arc::new(Event { name: self.mint_name(), ..Event::clone(&event) })
            });
            stated.push(event);
        }
        let digest = |text: &mut _, event: &Arc<Event>| {
            (key.is_some() || is_identified(event)).then(|| identities::digest(event, seed, text))
        };
        let pack = |events: &[Arc<Event>]| {
            events.iter().all(|event| event.time != UNSTAMPED).then(|| pack(&(), events, [])).transpose()
        };
        let (bodies, digests): (Result<Vec<_>, _>, Vec<_>) = match &stated[..] {
            [only] => (pack(&named).map(|body| vec![body]), vec![digest(&mut Vec::new(), only)]),
            _ => rayon::join(
                || named.par_chunks(LONGEST_ENTRY).map(pack).collect(),
                || stated.par_iter().with_min_len(64).map_init(Vec::new, digest).collect(),
            ),
        };

        let pairs = stated.iter().zip(&digests);
        let content =
            pairs.clone().filter_map(|(event, digest)| Some((*digest)? ^ event.time.micros() as u128));
        let key = key.map(|key| RequestKey {
            key: self.private_digest(key).to_le_bytes(),
            content: identities::digest_all(content),
        });
        let identities: Vec<_> =
            pairs.map(|(event, digest)| digest.filter(|_| is_identified(event))).collect();
        let parts = named.chunks(LONGEST_ENTRY).zip(identities.chunks(LONGEST_ENTRY)).zip(bodies?);
        let runs = parts
            .map(|((events, digests), body)| Run {
                events: events.into(),
                digests: digests.into(),
                body,
                route: None,
            })
            .collect();
        Ok(Publication { runs, key, ..Publication::empty(stream) })
    }

    /// Promises that a stream has no more events before `watermark`, so that the windows which close
    /// before then are reported.
    pub fn advance(&self, stream: &str, watermark: Timestamp) -> Result<(), Error> {
        self.check_publisher(stream)?;
        check_name("stream", stream)?;
        let publication = Publication { promised: watermark, ..Publication::empty(stream) };
        self.append(|reply| Request::Publish(publication, reply)).map(drop)
    }

    /// Changes a stream's settings, and says whether the stream had to be made.
    pub fn configure(
        &self,
        stream: &str,
        change: impl FnOnce(&mut StreamSettings) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        self.check_stream(Right::Manage, stream)?;
        check_name("stream", stream)?;
        let is_new = self.shared.store.write(Survives::Anything, |db| {
            let mut found = streams::find(db, stream)?
                .unwrap_or_else(|| Stream::new(stream, self.shared.options.streams.clone()));
            change(&mut found.settings).and_then(|()| found.settings.check(&self.shared.options.parser))?;
            let is_new = found.id == 0;
            found.save(db).map(|()| is_new)
        })?;
        let _ = self.shared.commands.send(Command::SweepSoon);
        let _ = self.shared.appends.send(Request::Awaited);
        Ok(is_new)
    }

    /// Deletes a stream and its events. The queries that read it stop.
    pub fn delete_stream(&self, stream: &str) -> Result<(), Error> {
        self.check_stream(Right::Manage, stream)?;
        self.ask(|reply| Command::DeleteStream(stream.into(), reply))
    }

    fn check_knows_of(&self, stream: &str) -> Result<(), Error> {
        let check = |right| self.check_stream(right, stream);
        check(Right::Publish).or_else(|_| check(Right::Manage)).or_else(|_| check(Right::Subscribe))
    }

    /// Describes a stream on which this user has some right.
    pub fn stream(&self, stream: &str) -> Result<StreamDescription, Error> {
        self.check_knows_of(stream)?;
        Ok(self.describe_stream(self.shared.store.read(|db| streams::get(db, stream))?))
    }

    /// Describes the streams on which this user has some right.
    pub fn streams(&self) -> Result<Vec<StreamDescription>, Error> {
        let all =
            self.shared.store.read(streams::all)?.into_iter().map(|stream| self.describe_stream(stream));
        Ok(all.filter(|stream| self.check_knows_of(&stream.name).is_ok()).collect())
    }

    fn describe_stream(&self, stream: Stream) -> StreamDescription {
        StreamDescription {
            watermark: Some(stream.watermark_at(self.shared.options.clock.now()))
                .filter(|time| *time >= Timestamp::MIN),
            name: stream.name.unwrap_or_default(),
            id: stream.id,
            settings: stream.settings,
            is_derived: stream.sources.is_some(),
            offset: stream.head.offset,
            removed: stream.removed,
            late: stream.late,
            bytes: stream.bytes,
            latest: stream.latest,
        }
    }

    /// A stream's events that have one of the `times`, in order of arrival: those `after` an offset,
    /// or else all that it still has, and then those to come.
    pub fn events(
        &self,
        stream: &str,
        after: Option<u64>,
        times: RangeInclusive<Timestamp>,
    ) -> Result<Events, Error> {
        Events::new(self.clone(), stream, after, times)
    }

    /// The event of a stream that has this offset.
    pub fn event_at(&self, stream: &str, offset: u64) -> Result<(u64, Arc<Event>), Error> {
        let missing = || Error::NotFound(format!("stream <{stream}> has no event {offset}"));
        match offset.checked_sub(1).map(|after| self.events(stream, Some(after), ALL_TIME)?.poll()) {
            Some(Ok(Next::Items(events))) => events.into_iter().next().ok_or_else(missing),
            None | Some(Ok(_) | Err(Error::Conflict(_))) => Err(missing()),
            Some(Err(error)) => Err(error),
        }
    }

    /// The latest event of a stream that has this IRI, and its offset.
    pub fn event(&self, stream: &str, iri: &str) -> Result<(u64, Arc<Event>), Error> {
        self.check_stream(Right::Subscribe, stream)?;
        let found =
            self.shared.store.read(|db| log::named(db, &streams::get(db, stream)?, &Term::iri(iri)))?;
        self.check_stream(Right::Subscribe, stream)?;
        found.ok_or_else(|| Error::NotFound(format!("stream <{stream}> has no event <{iri}>")))
    }
}
