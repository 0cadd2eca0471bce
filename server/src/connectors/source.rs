//! Carries messages from a source to the log, and only then acknowledges them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::block_in_place;
use tokio::time::timeout;
use tripletide::hub::{Delivery, Intake};
use tripletide::{Format, Input, LONGEST_QUERY};

use super::{CONTENT_TYPE, Connector, ID, Message, PATIENCE, ROUTE, Source};

/// A longer route is not one of ours.
const LONGEST_ROUTE: usize = 4096;
/// A new connection that stays silent for this long has no backlog, and its streams may be idle again.
const BACKLOG_WITHIN: Duration = Duration::from_secs(5);

impl Connector {
    pub(super) fn intake(&self) -> Result<Intake> {
        let mut records = self.settings.records.clone();
        if let Some(mapping) = records.as_mut().and_then(|records| records.mapping.as_mut()) {
            *mapping = Input::file(&*mapping)?.read_text(LONGEST_QUERY)?;
        }
        let dead_letters =
            self.settings.dead_letters.clone().unwrap_or(format!("dead-letters/{}", self.name));
        let mut intake = self.hub.intake(&self.name, records.as_ref(), &dead_letters)?;
        self.streams()?
            .iter()
            .filter(|stream| !stream.is_derived)
            .for_each(|stream| intake.adopt(&stream.name));
        Ok(intake)
    }

    pub(super) async fn consume<S: Source>(&self, intake: &mut Option<Intake>) -> Result<Infallible> {
        let intake = match intake {
            Some(intake) => intake,
            None => intake.insert(self.intake()?),
        };
        let mut source = timeout(PATIENCE, S::connect(self)).await.context("connecting takes too long")??;
        // A poller has asked for nothing yet.
        if self.settings.every.is_none() {
            self.note_connection();
        }
        let mut is_new = source.active().is_empty();
        loop {
            let messages = {
                let mut receiving = pin!(source.receive(intake.reached()));
                match timeout(BACKLOG_WITHIN, &mut receiving).await {
                    Ok(messages) => messages,
                    Err(_) if is_new => {
                        block_in_place(|| intake.take(&[], &[]))?;
                        receiving.await
                    }
                    Err(_) => receiving.await,
                }
            }?;
            is_new = false;
            self.note_connection();
            let (count, active) = (messages.len(), source.active());
            let deliveries = self.deliveries(messages)?;
            let tally = block_in_place(|| intake.take(&deliveries, &active))?;
            {
                let mut status = self.status();
                status.messages += count as u64;
                status.echoes += (count - deliveries.len()) as u64;
                status.duplicates += tally.duplicates;
                status.dead_letters += tally.dead_letters;
            }
            timeout(PATIENCE, source.acknowledge(self)).await.context("acknowledging takes too long")??;
        }
    }

    /// Leaves out the messages that have been through this server.
    fn deliveries(&self, messages: Vec<Message>) -> Result<Vec<Delivery>> {
        let (own, format) = (self.hub.identity(), self.settings.format()?);
        let mut topics = HashMap::<String, (Arc<str>, Arc<str>)>::new();
        let deliver = |mut message: Message| {
            let is_plain =
                |route: &&str| route.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b',');
            let before = message.header(ROUTE).filter(|route| route.len() <= LONGEST_ROUTE).filter(is_plain);
            let before = before.map(String::from);
            if before.iter().flat_map(|route| route.split(',')).any(|hop| hop == own) {
                return None;
            }
            let (stream, hop) = topics
                .entry(std::mem::take(&mut message.topic))
                .or_insert_with_key(|topic| (self.stream_for(topic).into(), self.hop(topic).into()));
            let given = message.header(ID).map(String::from);
            Some(Delivery {
                stream: Arc::clone(stream),
                format: format.or_else(|| Format::from_media_type(message.header(CONTENT_TYPE)?)),
                identity: given.or(message.identity.map(|identity| identity + hop)),
                sent: message.sent,
                route: before.map_or_else(|| Arc::clone(hop), |before| format!("{before},{hop}").into()),
                partition: message.partition,
                repeats_events: self.settings.every.is_some(),
                payload: message.payload,
            })
        };
        Ok(messages.into_iter().filter_map(deliver).collect())
    }
}
