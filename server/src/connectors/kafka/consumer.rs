//! A source reads every partition itself, and keeps its offsets beside the log, not in a consumer group.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::{select_ok, try_join_all};
use tokio::time::{sleep, timeout};
use tripletide::Timestamp;

use super::broker::Broker;
use super::fetch::{Committed, Fetched};
use crate::connectors::{Connector, Message, PATIENCE, Reached, Source};

const IDLE_AFTER: Duration = Duration::from_secs(5);
/// How often a source looks for new topics and partitions.
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);
/// The waits between fetches that bring nothing.
const PAUSES: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(100)];

struct Partition {
    /// If the partition moves, a fetch fails, and the next connection finds it.
    leader: Arc<Broker>,
    topic: String,
    number: i32,
    /// The same for each connection.
    key: usize,
    next_offset: i64,
    is_stored: bool,
    /// Whether the broker had more at the last fetch.
    lags: bool,
    last_heard: Instant,
}

fn name(topic: &str, number: i32) -> String {
    format!("{topic} {number}")
}

impl Partition {
    async fn fetch(&mut self) -> Result<Vec<Message>> {
        let Self { leader, topic, number, next_offset: wanted, .. } = &*self;
        let Some(Fetched { records, next_offset, has_more }) = leader.fetch(topic, *number, *wanted).await?
        else {
            let earliest = leader.earliest(topic, *number).await?;
            tracing::error!(
                topic,
                partition = number,
                wanted,
                earliest,
                "Kafka no longer has the next offset"
            );
            (self.next_offset, self.lags) = (earliest, true);
            return Ok(Vec::new());
        };
        if next_offset != self.next_offset {
            (self.next_offset, self.is_stored, self.last_heard) = (next_offset, false, Instant::now());
        }
        self.lags = has_more;
        let number = self.number.to_string();
        let message = |Committed { offset, millis, record }| {
            let headers = record.headers.into_iter();
            let sent = Timestamp::from_micros(millis.saturating_mul(1000));
            Some(Message {
                topic: self.topic.clone(),
                // A record without a value only deletes its key.
                payload: record.value?,
                headers: headers
                    .filter_map(|one| Some((one.key, String::from_utf8(one.value).ok()?)))
                    .collect(),
                identity: Some([&number, " ", itoa::Buffer::new().format(offset), " "].concat()),
                sent: (millis > 0 && sent <= Timestamp::MAX).then_some(sent),
                partition: self.key,
            })
        };
        Ok(records.into_iter().filter_map(message).collect())
    }
}

pub(in crate::connectors) struct Consumer {
    first: Broker,
    leaders: HashMap<i32, Arc<Broker>>,
    partitions: Vec<Partition>,
    idle_after: Duration,
    surveyed: Instant,
}

impl Consumer {
    async fn survey(&mut self, connector: &Connector) -> Result<()> {
        let ((wanted, is_subtree), metadata) = (connector.topic(), self.first.metadata().await?);
        for found in metadata.topics {
            let topic = found.name.0;
            let is_wanted = if is_subtree { topic.starts_with(&wanted) } else { topic == wanted };
            let is_wanted = is_wanted && found.is_internal.is_none_or(|is_internal| !is_internal.0);
            for partition in found.partitions.into_iter().filter(|_| is_wanted) {
                let (number, id) = (partition.partition_index.0, partition.leader_id.0);
                let name = name(&topic, number);
                let key = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as usize;
                if self.partitions.iter().any(|known| known.key == key) {
                    continue;
                }
                if let Entry::Vacant(place) = self.leaders.entry(id) {
                    let leader = metadata.brokers.iter().find(|broker| broker.node_id.0 == id);
                    let leader = leader.with_context(|| format!("partition {name} has no leader"))?;
                    let address = (&*leader.host.0, leader.port.0.try_into()?);
                    place.insert(Broker::connect(connector, address).await?.into());
                }
                let leader = Arc::clone(&self.leaders[&id]);
                let next_offset = match connector.bookmark(&name)? {
                    Some(stored) => stored.parse()?,
                    None => leader.earliest(&topic, number).await?,
                };
                let (topic, last_heard) = (topic.clone(), Instant::now());
                self.partitions.push(Partition {
                    leader,
                    topic,
                    number,
                    key,
                    next_offset,
                    is_stored: true,
                    lags: true,
                    last_heard,
                });
            }
        }
        self.surveyed = Instant::now();
        Ok(())
    }
}

impl Source for Consumer {
    async fn connect(connector: &Connector) -> Result<Self> {
        let attempts: Vec<_> =
            connector.endpoint.hosts().map(|address| Box::pin(Broker::connect(connector, address))).collect();
        let mut consumer = Self {
            first: select_ok(attempts).await?.0,
            leaders: HashMap::new(),
            partitions: Vec::new(),
            idle_after: connector.settings.idle_after.map_or(IDLE_AFTER, Into::into),
            surveyed: Instant::now(),
        };
        consumer.survey(connector).await.map(|()| consumer)
    }

    async fn receive(&mut self, reached: Reached) -> Result<Vec<Message>> {
        let (active, mut pause) = (self.active(), PAUSES[0]);
        loop {
            // The events of a partition that ran ahead would only wait in memory for the others.
            let slowest =
                self.partitions.iter().filter(|one| one.lags).map(|one| reached.get(&one.key)).min();
            let due =
                self.partitions.iter_mut().filter(|one| !one.lags || Some(reached.get(&one.key)) == slowest);
            let fetched = timeout(PATIENCE, try_join_all(due.map(Partition::fetch))).await;
            let messages: Vec<_> =
                fetched.context("the broker does not answer")??.into_iter().flatten().collect();
            if !messages.is_empty() || self.active() != active || self.surveyed.elapsed() > SURVEY_INTERVAL {
                return Ok(messages);
            }
            if self.partitions.iter().all(|one| !one.lags) {
                sleep(pause).await;
                pause = PAUSES[1].min(2 * pause);
            }
        }
    }

    fn active(&self) -> Vec<usize> {
        // A lone partition that is up to date is like any other publisher.
        let is_recent =
            |one: &Partition| self.partitions.len() > 1 && one.last_heard.elapsed() < self.idle_after;
        self.partitions.iter().filter(|one| one.lags || is_recent(one)).map(|one| one.key).collect()
    }

    async fn acknowledge(&mut self, connector: &Connector) -> Result<()> {
        let moved = self.partitions.iter().filter(|one| !one.is_stored);
        connector.set_bookmarks(moved.map(|one| (name(&one.topic, one.number), one.next_offset)))?;
        self.partitions.iter_mut().for_each(|one| one.is_stored = true);
        if self.surveyed.elapsed() > SURVEY_INTERVAL { self.survey(connector).await } else { Ok(()) }
    }
}
