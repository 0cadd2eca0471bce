//! A fetch from one partition, and the committed records in its answer.
//!
//! rskafka cannot read the markers that end transactions, so the answer is divided into batches here.

use std::collections::HashSet;
use std::io::{Cursor, Write};

use anyhow::Result;
use rskafka::protocol::api_key::ApiKey;
use rskafka::protocol::api_version::{ApiVersion, ApiVersionRange};
use rskafka::protocol::error::Error as ProtocolError;
use rskafka::protocol::messages::{
    FetchRequest, ReadVersionedError, ReadVersionedType, RequestBody, WriteVersionedError, WriteVersionedType,
};
use rskafka::protocol::primitives::{Int16, Int32, Int64, NullableBytes, String_};
use rskafka::protocol::record::{ControlBatchOrRecords, Record, RecordBatch, RecordBatchTimestampType};
use rskafka::protocol::traits::{ReadError, ReadType};

/// Where some fields of a batch start, and the bits of its attributes.
const LENGTH: usize = 8;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const PRODUCER: usize = 43;
const TRANSACTIONAL: i16 = 0x10;
const MARKER: i16 = 0x20;

pub(super) struct Fetch(pub FetchRequest);

impl RequestBody for Fetch {
    type ResponseBody = Answer;
    const API_KEY: ApiKey = ApiKey::Fetch;
    const API_VERSION_RANGE: ApiVersionRange = FetchRequest::API_VERSION_RANGE;
    const FIRST_TAGGED_FIELD_IN_REQUEST_VERSION: ApiVersion =
        FetchRequest::FIRST_TAGGED_FIELD_IN_REQUEST_VERSION;
}

impl<W: Write> WriteVersionedType<W> for Fetch {
    fn write_versioned(&self, writer: &mut W, version: ApiVersion) -> Result<(), WriteVersionedError> {
        self.0.write_versioned(writer, version)
    }
}

#[derive(Default)]
pub(super) struct Answer {
    pub error: Option<ProtocolError>,
    /// What follows an open transaction is not to be had yet.
    end: i64,
    /// The first offset and the producer of each aborted transaction among the batches.
    aborted: Vec<(i64, i64)>,
    batches: Vec<u8>,
}

/// Version 4. A broker that throttles its client may answer for no partition at all.
impl ReadVersionedType<Cursor<Vec<u8>>> for Answer {
    fn read_versioned(reader: &mut Cursor<Vec<u8>>, _: ApiVersion) -> Result<Self, ReadVersionedError> {
        let (_throttle, mut answer) = (Int32::read(reader)?, Self::default());
        for _topic in 0..Int32::read(reader)?.0 {
            String_::read(reader)?;
            for _partition in 0..Int32::read(reader)?.0 {
                let (_number, error) = (Int32::read(reader)?, ProtocolError::new(Int16::read(reader)?.0));
                let (high_watermark, stable) = (Int64::read(reader)?.0, Int64::read(reader)?.0);
                let aborted = (0..Int32::read(reader)?.0).map(|_| {
                    let producer = Int64::read(reader)?.0;
                    Ok((Int64::read(reader)?.0, producer))
                });
                let aborted = aborted.collect::<Result<_, ReadError>>()?;
                let end = if stable < 0 { high_watermark } else { stable };
                answer =
                    Self { error, end, aborted, batches: NullableBytes::read(reader)?.0.unwrap_or_default() };
            }
        }
        Ok(answer)
    }
}

pub(super) struct Committed {
    pub offset: i64,
    pub millis: i64,
    pub record: Record,
}

pub(super) struct Fetched {
    pub records: Vec<Committed>,
    /// Past any markers and aborted records.
    pub next_offset: i64,
    pub has_more: bool,
}

fn field<'a, T: ReadType<&'a [u8]>>(batch: &'a [u8], start: usize) -> Result<T, ReadError> {
    T::read(&mut batch.get(start..).unwrap_or_default())
}

/// The last may have been cut short, and is then left for the next fetch.
fn next_batch<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(field::<Int32>(rest, LENGTH).ok()?.0).ok()?;
    rest.split_off(..LENGTH + size_of::<i32>() + length)
}

impl Answer {
    /// An aborted transaction is all that its producer has written from its first offset to its marker.
    pub(super) fn committed(mut self, wanted: i64) -> Result<Fetched> {
        self.aborted.sort_unstable();
        let (mut aborted, mut aborting) = (self.aborted.into_iter().peekable(), HashSet::new());
        let (mut rest, mut records, mut next_offset) = (&self.batches[..], Vec::new(), wanted);
        while let Some(mut batch) = next_batch(&mut rest) {
            let last = field::<Int64>(batch, 0)?
                .0
                .saturating_add(field::<Int32>(batch, LAST_OFFSET_DELTA)?.0.into());
            let (Int16(attributes), Int64(producer)) = (field(batch, ATTRIBUTES)?, field(batch, PRODUCER)?);
            next_offset = next_offset.max(last.saturating_add(1));
            while let Some((_, producer)) = aborted.next_if(|(first, _)| *first <= last) {
                aborting.insert(producer);
            }
            if attributes & MARKER != 0 {
                aborting.remove(&producer);
            } else if attributes & TRANSACTIONAL == 0 || !aborting.contains(&producer) {
                records
                    .extend(placed(RecordBatch::read(&mut batch)?).filter(|record| record.offset >= wanted));
            }
        }
        Ok(Fetched { records, next_offset, has_more: wanted < next_offset && next_offset < self.end })
    }
}

fn placed(batch: RecordBatch) -> impl Iterator<Item = Committed> {
    let records =
        if let ControlBatchOrRecords::Records(records) = batch.records { records } else { Vec::new() };
    records.into_iter().map(move |record| Committed {
        offset: batch.base_offset.saturating_add(record.offset_delta.into()),
        millis: match batch.timestamp_type {
            RecordBatchTimestampType::CreateTime => {
                batch.first_timestamp.saturating_add(record.timestamp_delta)
            }
            RecordBatchTimestampType::LogAppendTime => batch.max_timestamp,
        },
        record,
    })
}
