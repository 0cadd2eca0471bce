//! Kafka. A source reads every partition itself, and keeps its offsets beside the log, not in a consumer group.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use rskafka::BackoffConfig;
use rskafka::client::error::{Error, ProtocolError};
use rskafka::client::partition::{Compression, OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder, Credentials, SaslConfig};
use rskafka::record::{Record, RecordAndOffset};
use tokio::time::{sleep, timeout};
use tripletide::Timestamp;

use super::settings::Sasl;
use super::{Connector, LONGEST_MESSAGE, Message, PATIENCE, Reached, Sink, Source};

const IDLE_AFTER: Duration = Duration::from_secs(5);
/// How often a source looks for new topics and partitions.
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);
/// The waits between fetches that bring nothing. A fetch that waited would hold up the broker's other partitions.
const PAUSES: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(100)];
const FETCH_BYTES: i32 = 1 << 20;
/// Brokers refuse a batch of more than about a million bytes by default.
const PRODUCE_BYTES: usize = 512 << 10;

async fn client(connector: &Connector) -> Result<Client> {
    // The crate would try for ever, and say nothing.
    let backoff =
        BackoffConfig { deadline: Some(Duration::from_secs(2)), base: 2.0, ..BackoffConfig::default() };
    let mut builder = ClientBuilder::new(connector.endpoint.addresses().collect())
        .client_id(connector.client_id())
        .max_message_size(LONGEST_MESSAGE)
        .backoff_config(backoff);
    if let Some(tls) = &connector.endpoint.tls {
        builder = builder.tls_config(tls.clone());
    }
    if let Some((user, password)) = connector.endpoint.credentials.clone() {
        builder = builder.sasl_config(match connector.settings.sasl.unwrap_or(Sasl::Plain) {
            Sasl::Plain => SaslConfig::Plain,
            Sasl::ScramSha256 => SaslConfig::ScramSha256,
            Sasl::ScramSha512 => SaslConfig::ScramSha512,
        }(Credentials::new(user, password)));
    }
    Ok(builder.build().await?)
}

struct Partition {
    client: PartitionClient,
    /// The same for each connection.
    key: usize,
    next_offset: i64,
    is_stored: bool,
    /// Whether the broker had more at the last fetch.
    lags: bool,
    /// Whether that fetch brought nothing although there are later offsets.
    is_stuck: bool,
    last_heard: Instant,
}

impl Partition {
    fn name(&self) -> String {
        format!("{} {}", self.client.topic(), self.client.partition())
    }

    async fn fetch(&mut self) -> Result<Vec<Message>> {
        // The marker that ends a transaction is no record, and may be all that fits before a large batch.
        let most = if self.is_stuck { 64 * FETCH_BYTES } else { FETCH_BYTES };
        let (records, end) = match self.client.fetch_records(self.next_offset, 1..most, 0).await {
            Err(Error::ServerError { protocol_error: ProtocolError::OffsetOutOfRange, .. }) => {
                let (wanted, earliest) =
                    (self.next_offset, self.client.get_offset(OffsetAt::Earliest).await?);
                tracing::error!(
                    partition = self.name(),
                    wanted,
                    earliest,
                    "Kafka no longer has the next offset"
                );
                (self.next_offset, self.lags) = (earliest, true);
                return Ok(Vec::new());
            }
            fetched => fetched?,
        };
        if let Some(last) = records.last() {
            (self.next_offset, self.is_stored, self.last_heard) = (last.offset + 1, false, Instant::now());
        }
        let has_more = self.next_offset < end;
        (self.lags, self.is_stuck) = (has_more && !records.is_empty(), has_more && records.is_empty());
        let message = |RecordAndOffset { record, offset }| {
            let text = |(name, value): (String, Vec<u8>)| Some((name, String::from_utf8(value).ok()?));
            let sent = Timestamp::from_micros(record.timestamp.timestamp_micros());
            Some(Message {
                topic: self.client.topic().into(),
                // A record without a value only deletes its key.
                payload: record.value?,
                headers: record.headers.into_iter().filter_map(text).collect(),
                identity: Some(format!("{} {offset} ", self.client.partition())),
                sent: (sent.micros() > 0 && sent <= Timestamp::MAX).then_some(sent),
                partition: self.key,
            })
        };
        Ok(records.into_iter().filter_map(message).collect())
    }
}

pub(super) struct Consumer {
    client: Client,
    partitions: Vec<Partition>,
    idle_after: Duration,
    surveyed: Instant,
}

impl Consumer {
    async fn survey(&mut self, connector: &Connector) -> Result<()> {
        let (wanted, is_subtree) = connector.topic();
        for topic in self.client.list_topics().await? {
            let is_wanted = if is_subtree { topic.name.starts_with(&wanted) } else { topic.name == wanted };
            for number in topic.partitions.into_iter().filter(|_| is_wanted) {
                let name = format!("{} {number}", topic.name);
                let key = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as usize;
                if self.partitions.iter().all(|known| known.key != key) {
                    let client = self
                        .client
                        .partition_client(&topic.name, number, UnknownTopicHandling::Retry)
                        .await?;
                    let next_offset = match connector.bookmark(&name)? {
                        Some(stored) => stored.parse()?,
                        None => client.get_offset(OffsetAt::Earliest).await?,
                    };
                    let last_heard = Instant::now();
                    self.partitions.push(Partition {
                        client,
                        key,
                        next_offset,
                        is_stored: true,
                        lags: true,
                        is_stuck: false,
                        last_heard,
                    });
                }
            }
        }
        self.surveyed = Instant::now();
        Ok(())
    }
}

impl Source for Consumer {
    async fn connect(connector: &Connector) -> Result<Self> {
        let idle_after = connector.settings.idle_after.map_or(IDLE_AFTER, Into::into);
        let mut consumer = Self {
            client: client(connector).await?,
            partitions: Vec::new(),
            idle_after,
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
            sleep(pause).await;
            pause = PAUSES[1].min(2 * pause);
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
        connector.set_bookmarks(moved.map(|one| (one.name(), one.next_offset)))?;
        self.partitions.iter_mut().for_each(|one| one.is_stored = true);
        if self.surveyed.elapsed() > SURVEY_INTERVAL { self.survey(connector).await } else { Ok(()) }
    }
}

pub(super) struct Producer {
    client: Client,
    /// Only its first partition keeps a topic's messages in order.
    topics: HashMap<String, PartitionClient>,
}

impl Sink for Producer {
    async fn connect(connector: &Connector) -> Result<Self> {
        Ok(Self { client: client(connector).await?, topics: HashMap::new() })
    }

    async fn send(&mut self, messages: Vec<Message>) -> Result<()> {
        let Some(topic) = messages.first().map(|first| first.topic.clone()) else { return Ok(()) };
        if !self.topics.contains_key(&topic) {
            let client = self.client.partition_client(&topic, 0, UnknownTopicHandling::Retry).await;
            self.topics.insert(topic.clone(), client.with_context(|| format!("topic {topic}"))?);
        }
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let timestamp = rskafka::chrono::DateTime::UNIX_EPOCH + since_1970;
        let record = |Message { payload, headers, .. }| {
            let headers = headers.into_iter().map(|(name, value)| (name, value.into_bytes())).collect();
            Record { key: None, value: Some(payload), headers, timestamp }
        };
        let mut records = messages.into_iter().map(record).peekable();
        while let Some(first) = records.next() {
            let mut bytes = first.approximate_size();
            let mut fits = |next: &Record| {
                bytes += next.approximate_size();
                bytes <= PRODUCE_BYTES
            };
            let batch =
                [first].into_iter().chain(std::iter::from_fn(|| records.next_if(&mut fits))).collect();
            self.topics[&topic].produce(batch, Compression::NoCompression).await?;
        }
        Ok(())
    }
}
