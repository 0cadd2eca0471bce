//! A sink's end of Kafka.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rskafka::BackoffConfig;
use rskafka::client::partition::{Compression, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder};
use rskafka::record::Record;

use super::sasl;
use crate::connectors::{Connector, LONGEST_MESSAGE, Message, Sink};

/// Brokers refuse a batch of more than about a million bytes by default.
const PRODUCE_BYTES: usize = 512 << 10;

pub(in crate::connectors) struct Producer {
    client: Client,
    /// Only its first partition keeps a topic's messages in order.
    topics: HashMap<String, PartitionClient>,
}

impl Sink for Producer {
    async fn connect(connector: &Connector) -> Result<Self> {
        // The crate would try for ever, and say nothing.
        let backoff =
            BackoffConfig { deadline: Some(Duration::from_secs(2)), base: 2.0, ..BackoffConfig::default() };
        let builder = ClientBuilder::new(connector.endpoint.addresses().collect())
            .client_id(connector.client_id())
            .max_message_size(LONGEST_MESSAGE)
            .backoff_config(backoff);
        let builder = connector.endpoint.tls.clone().into_iter().fold(builder, ClientBuilder::tls_config);
        let builder = sasl(connector).into_iter().fold(builder, ClientBuilder::sasl_config);
        Ok(Self { client: builder.build().await?, topics: HashMap::new() })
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
