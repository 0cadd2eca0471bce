//! Carries the events of streams, or the reports of a query, to a sink: in order, and at least once.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};
use tripletide::hub::{Feed, Next, StreamDescription};
use tripletide::{Error, Event, Format, JellyWriter, RdfFormat, Timestamp};
use tripletide_datasets::xml::Element;
use tripletide_datasets::{JELLY, PACKET, write_events, write_packet};

use super::{BATCH, CONTENT_TYPE, Connector, ID, Message, PATIENCE, ROUTE, SEQ, Settings, Sink};
use crate::documents;
use crate::follow::Follower;

/// How often a sink looks for a query that is not registered yet.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// About the most bytes that are sent before waiting for the broker.
const BATCH_BYTES: usize = 4 << 20;

impl Connector {
    pub(super) async fn produce<S: Sink>(&self) -> Result<Infallible> {
        let mut sink = timeout(PATIENCE, S::connect(self)).await.context("connecting takes too long")??;
        self.note_connection();
        match &self.settings.query {
            Some(query) => self.send_reports(&mut sink, query).await,
            None => self.send_events(&mut sink).await,
        }
    }

    /// Sends some messages, and then stores that all up to `position` have been.
    async fn send(
        &self,
        sink: &mut impl Sink,
        messages: Vec<Message>,
        (what, position): (&str, u64),
    ) -> Result<()> {
        let count = messages.len() as u64;
        if count > 0 {
            timeout(PATIENCE, sink.send(messages)).await.context("the broker does not confirm")??;
        }
        self.status().messages += count;
        self.set_bookmarks([(what.into(), position)])
    }

    /// Where to go on from, given the last position that retention has removed.
    fn resume(&self, what: &str, removed: u64) -> Result<u64> {
        let sent = self.bookmark(what)?.map(|text| text.parse()).transpose()?;
        if let Some(missed) = sent.and_then(|sent| removed.checked_sub(sent)).filter(|missed| *missed > 0) {
            tracing::error!(
                connector = self.name,
                missed,
                "retention has removed what a sink had yet to send"
            );
        }
        Ok(sent.unwrap_or(0).max(removed))
    }

    fn message(
        &self,
        topic: &str,
        (what, seq): (&str, u64),
        route: &str,
        (media_type, payload): (&str, Vec<u8>),
    ) -> Message {
        let own = self.hub.identity();
        let headers = [
            (SEQ, seq.to_string()),
            (ID, format!("{own}-{what}-{seq}")),
            (ROUTE, if route.is_empty() { own } else { format!("{route},{own}") }),
            (CONTENT_TYPE, media_type.into()),
        ];
        let headers = headers.map(|(name, value)| (name.into(), value)).into();
        Message { topic: topic.into(), payload, headers, ..Message::default() }
    }

    async fn send_reports(&self, sink: &mut impl Sink, name: &str) -> Result<Infallible> {
        let query = loop {
            match self.hub.describe(name) {
                Err(Error::NotFound(_)) => sleep(LOOK_INTERVAL).await,
                described => break described?,
            }
        };
        let (what, topic, notify) = (format!("q{}", query.id), self.topic().0, query.definition.notify);
        let after = self.resume(&what, query.removed)?;
        let mut follower =
            Follower::new(block_in_place(|| self.hub.reports(name, Some(after)))?, move |reports| {
                documents::reports(notify, reports)
            });
        loop {
            let Next::Items(pages) = follower.next(Duration::from_secs(3600)).await? else { continue };
            let reports: Vec<_> = pages.into_iter().flatten().collect();
            let Some(&(last, _)) = reports.last() else { continue };
            let message = |(seq, body)| self.message(&topic, (&what, seq), "", ("application/json", body));
            self.send(sink, reports.into_iter().map(message).collect(), (&what, last)).await?;
        }
    }

    async fn send_events(&self, sink: &mut impl Sink) -> Result<Infallible> {
        let mut positions = HashMap::new();
        loop {
            let (changed, mut is_idle) = (self.hub.streams_changed(), true);
            for stream in block_in_place(|| self.streams())? {
                let what = format!("s{}", stream.id);
                let after = match positions.get(&stream.id) {
                    Some(after) if *after >= stream.removed => *after,
                    _ => self.resume(&what, stream.removed)?,
                };
                let (messages, reached) = match after < stream.offset {
                    true => block_in_place(|| self.page(&stream, &what, after))?,
                    false => (Vec::new(), after),
                };
                if reached > after {
                    self.send(sink, messages, (&what, reached)).await?;
                    is_idle = false;
                }
                positions.insert(stream.id, reached);
            }
            if is_idle {
                changed.await;
            }
        }
    }

    /// The messages for the next events, and the offset of the last. None goes back to a topic that it came from.
    fn page(&self, stream: &StreamDescription, what: &str, mut after: u64) -> Result<(Vec<Message>, u64)> {
        let topic = self.topic_for(&stream.name);
        let (hop, mut routes) = (self.hop(&topic), self.hub.routes(&stream.name));
        let mut feed = self.hub.events(&stream.name, Some(after), Timestamp::MIN..=Timestamp::MAX)?;
        let (mut messages, mut bytes, start) = (Vec::new(), 0, after);
        while after - start < BATCH as u64 / 2
            && bytes < BATCH_BYTES
            && let Next::Items(events) = feed.poll()?
        {
            for (offset, event) in events {
                after = offset;
                match routes.of(offset)? {
                    route if route.split(',').any(|passed| passed == hop) => self.status().echoes += 1,
                    route => {
                        bytes += messages
                            .push_mut(self.message(
                                &topic,
                                (what, offset),
                                route,
                                encode(&event, &self.settings)?,
                            ))
                            .payload
                            .len()
                    }
                }
            }
        }
        Ok((messages, after))
    }
}

fn encode(event: &Event, settings: &Settings) -> Result<(&'static str, Vec<u8>)> {
    let mut payload = Vec::new();
    let media_type = match settings.format()?.unwrap_or(RdfFormat::NQuads.into()) {
        Format::Rdf(syntax) => write_events(&mut payload, syntax, [event]).map(|()| syntax.media_type()),
        Format::Xml => write!(payload, "{}", Element::of_event(event)).map(|()| "application/xml"),
        Format::Packet => write_packet(&mut payload, settings.packet_encoding(), event).map(|()| PACKET),
        _ => JellyWriter::default().write_events(&mut payload, [event]).map(|()| JELLY),
    }?;
    Ok((media_type, payload))
}
