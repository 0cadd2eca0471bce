//! The requests that a source makes of one broker.
//!
//! They go through rskafka's protocol layer, because its client hands over the records of aborted transactions.

use anyhow::{Context, Result};
use rskafka::messenger::Messenger;
use rskafka::protocol::error::Error as ProtocolError;
use rskafka::protocol::messages::{
    FetchRequest, FetchRequestPartition, FetchRequestTopic, IsolationLevel, ListOffsetsRequest,
    ListOffsetsRequestPartition, ListOffsetsRequestTopic, MetadataRequest, MetadataResponse, NORMAL_CONSUMER,
};
use rskafka::protocol::primitives::{Int32, Int64, String_};
use tokio::io::BufStream;

use super::fetch::{Fetch, Fetched};
use super::sasl;
use crate::connectors::endpoint::Socket;
use crate::connectors::{Connector, LONGEST_MESSAGE};

/// A broker sends a first batch whole even if it is longer.
const FETCH_BYTES: Int32 = Int32(1 << 20);
/// The time that stands for the earliest offset.
const EARLIEST: Int64 = Int64(-2);

pub(super) struct Broker(Messenger<BufStream<Socket>>);

impl Broker {
    pub(super) async fn connect(connector: &Connector, address: (&str, u16)) -> Result<Self> {
        let socket = BufStream::new(connector.endpoint.connect(address).await?);
        let mut messenger = Messenger::new(socket, LONGEST_MESSAGE, connector.client_id().into());
        messenger.sync_versions().await?;
        if let Some(sasl) = sasl(connector) {
            messenger.do_sasl(sasl).await?;
        }
        Ok(Self(messenger))
    }

    pub(super) async fn metadata(&self) -> Result<MetadataResponse> {
        Ok(self.0.request(MetadataRequest { topics: None, allow_auto_topic_creation: None }).await?)
    }

    pub(super) async fn earliest(&self, topic: &str, partition: i32) -> Result<i64> {
        let partition = ListOffsetsRequestPartition {
            partition_index: Int32(partition),
            timestamp: EARLIEST,
            max_num_offsets: Some(Int32(1)),
        };
        let topics =
            vec![ListOffsetsRequestTopic { name: String_(topic.into()), partitions: vec![partition] }];
        let isolation_level = Some(IsolationLevel::ReadCommitted);
        let response = self
            .0
            .request(ListOffsetsRequest { replica_id: NORMAL_CONSUMER, isolation_level, topics })
            .await?;
        let answer = response.topics.into_iter().flat_map(|topic| topic.partitions).next();
        let answer = answer.context("the broker's answer has no partition")?;
        answer.error_code.map_or(Ok(()), Err)?;
        Ok(answer.offset.context("the broker's answer has no offset")?.0)
    }

    /// `None` if the partition does not have that offset.
    pub(super) async fn fetch(&self, topic: &str, partition: i32, offset: i64) -> Result<Option<Fetched>> {
        let partition = FetchRequestPartition {
            partition: Int32(partition),
            fetch_offset: Int64(offset),
            partition_max_bytes: FETCH_BYTES,
        };
        let request = FetchRequest {
            replica_id: NORMAL_CONSUMER,
            // A fetch that waited would hold up the broker's other partitions.
            max_wait_ms: Int32(0),
            min_bytes: Int32(1),
            max_bytes: Some(FETCH_BYTES),
            isolation_level: Some(IsolationLevel::ReadCommitted),
            topics: vec![FetchRequestTopic { topic: String_(topic.into()), partitions: vec![partition] }],
        };
        let answer = self.0.request(Fetch(request)).await?;
        match answer.error {
            None => answer.committed(offset).map(Some),
            Some(ProtocolError::OffsetOutOfRange) => Ok(None),
            Some(error) => Err(error).with_context(|| format!("topic {topic}")),
        }
    }
}
