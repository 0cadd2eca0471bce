//! The requests that a source makes of one broker.
//!
//! They go through rskafka's protocol layer, because its client hands over the records of aborted transactions.

use std::collections::HashSet;

use anyhow::{Context, Result};
use rskafka::messenger::Messenger;
use rskafka::protocol::error::Error as ProtocolError;
use rskafka::protocol::messages::{
    FetchRequest, FetchRequestPartition, FetchRequestTopic, FetchResponsePartition, IsolationLevel,
    ListOffsetsRequest, ListOffsetsRequestPartition, ListOffsetsRequestTopic, MetadataRequest,
    MetadataResponse, NORMAL_CONSUMER,
};
use rskafka::protocol::primitives::{Int32, Int64, String_};
use rskafka::protocol::record::{
    ControlBatchOrRecords, ControlBatchRecord, Record, RecordBatchTimestampType,
};
use tokio::io::BufStream;

use super::sasl;
use crate::connectors::endpoint::Socket;
use crate::connectors::{Connector, LONGEST_MESSAGE};

/// A broker sends a first batch whole even if it is longer.
const FETCH_BYTES: Int32 = Int32(1 << 20);
/// The time that stands for the earliest offset.
const EARLIEST: Int64 = Int64(-2);

pub(super) struct Broker(Messenger<BufStream<Socket>>);

pub(super) struct Committed {
    pub offset: i64,
    pub millis: i64,
    pub record: Record,
}

pub(super) struct Fetched {
    pub records: Vec<Committed>,
    /// Past any markers and aborted records.
    pub next_offset: i64,
    /// Whether there is more to be had now. What follows an open transaction is not.
    pub has_more: bool,
}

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
        let answer =
            self.0.request(request).await?.responses.into_iter().flat_map(|one| one.partitions).next();
        let answer = answer.context("the broker's answer has no partition")?;
        match answer.error_code {
            None => Ok(Some(committed(answer, offset))),
            Some(ProtocolError::OffsetOutOfRange) => Ok(None),
            Some(error) => Err(error).with_context(|| format!("topic {topic}")),
        }
    }
}

/// The broker sends whole batches, and lists the aborted transactions among them. Each is all that its
/// producer has written from its first offset to its marker.
fn committed(answer: FetchResponsePartition, wanted: i64) -> Fetched {
    let mut aborted = answer.aborted_transactions;
    aborted.sort_by_key(|transaction| transaction.first_offset.0);
    let (mut aborted, mut aborting) = (aborted.into_iter().peekable(), HashSet::new());
    let (mut records, mut next_offset) = (Vec::new(), wanted);
    for batch in answer.records.0 {
        let offset_at = |delta: i32| batch.base_offset.saturating_add(delta.into());
        let last = offset_at(batch.last_offset_delta);
        next_offset = next_offset.max(last.saturating_add(1));
        while let Some(transaction) = aborted.next_if(|next| next.first_offset.0 <= last) {
            aborting.insert(transaction.producer_id.0);
        }
        match batch.records {
            ControlBatchOrRecords::ControlBatch(ControlBatchRecord::Abort) => {
                aborting.remove(&batch.producer_id);
            }
            ControlBatchOrRecords::ControlBatch(ControlBatchRecord::Commit) => {}
            ControlBatchOrRecords::Records(_)
                if batch.is_transactional && aborting.contains(&batch.producer_id) => {}
            ControlBatchOrRecords::Records(all) => {
                let place = |record: Record| Committed {
                    offset: offset_at(record.offset_delta),
                    millis: match batch.timestamp_type {
                        RecordBatchTimestampType::CreateTime => {
                            batch.first_timestamp.saturating_add(record.timestamp_delta)
                        }
                        RecordBatchTimestampType::LogAppendTime => batch.max_timestamp,
                    },
                    record,
                };
                records.extend(all.into_iter().map(place).filter(|record| record.offset >= wanted));
            }
        }
    }
    let end = answer.last_stable_offset.filter(|stable| stable.0 >= 0).unwrap_or(answer.high_watermark).0;
    Fetched { records, next_offset, has_more: wanted < next_offset && next_offset < end }
}
