//! The index by which the log knows an event that comes again, and finds the events between two times.

use std::hash::Hasher;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use rusqlite::{Connection, params_from_iter};
use tripletide_model::{Event, Term, Timestamp};
use xxhash_rust::xxh3::{Xxh3, xxh3_128_with_seed};

use super::log::Run;
use super::streams::Stream;
use super::{execute, select};
use crate::Error;

/// The IRIs of events that are named after a broker's message, and are known by that alone.
pub(crate) const MESSAGE_NAMESPACE: &str = "urn:tripletide:message:";
/// SQLite takes about as long to start a statement as to insert a row.
const ROWS_TO_A_STATEMENT: usize = 32;
// Bytes that UTF-8 never has.
const LITERAL: u8 = 0xfd;
const BLANK: u8 = 0xfe;
const END_OF_TERM: u8 = 0xff;

/// Stands for an event's name and content, whatever the order of its triples and the labels of its blank nodes.
pub(crate) fn digest(event: &Event, seed: u64, text: &mut Vec<u8>) -> u128 {
    if let Some(message) = event.name.as_iri().and_then(|iri| iri.strip_prefix(MESSAGE_NAMESPACE)) {
        return xxh3_128_with_seed(message.as_bytes(), seed);
    }
    let mut labels = HashMap::default();
    let mut hash = |terms: &[Term]| {
        text.clear();
        for term in terms {
            if let Some(iri) = term.as_iri() {
                text.extend_from_slice(iri.as_bytes());
            } else if let Some(datatype) = term.datatype() {
                let kind = term.as_string().and_then(|(_, language)| language).unwrap_or(datatype);
                [term.lexical().as_bytes(), &[LITERAL], kind.as_bytes()]
                    .iter()
                    .for_each(|part| text.extend_from_slice(part));
            } else {
                let next = labels.len() as u32;
                text.push(BLANK);
                text.extend_from_slice(&labels.entry(term.clone()).or_insert(next).to_le_bytes());
            }
            text.push(END_OF_TERM);
        }
        xxh3_128_with_seed(text, seed)
    };
    let mut parts = Vec::with_capacity(event.triples.len() + 1);
    parts.extend(event.triples.iter().map(|triple| hash(triple)));
    parts.sort_unstable();
    parts.dedup();
    parts.push(hash(std::slice::from_ref(&event.name)));
    text.clear();
    parts.iter().for_each(|part| text.extend_from_slice(&part.to_le_bytes()));
    xxh3_128_with_seed(text, seed)
}

/// Stands for some numbers, in their order.
pub(crate) fn digest_all(parts: impl IntoIterator<Item = u128>) -> [u8; 16] {
    let mut hasher = Xxh3::new();
    parts.into_iter().for_each(|part| hasher.write(&part.to_le_bytes()));
    hasher.digest128().to_le_bytes()
}

/// The row of the event that comes after `before` others. One without a digest is like no other.
fn row(stream: &Stream, event: &Event, digest: Option<u128>, before: u64) -> [i64; 5] {
    let digest = digest.unwrap_or(before.into());
    [stream.id, event.time.micros(), (digest >> 64) as i64, digest as i64, before as i64 + 1]
}

fn delete(db: &Connection, row: [i64; 5]) -> Result<usize, Error> {
    execute(
        db,
        "DELETE FROM events WHERE (stream, time, digest_high, digest_low, offset) = (?, ?, ?, ?, ?)",
        row,
    )
}

/// Adds the events of a run that a stream does not have, and gives them.
pub(super) fn add_new(db: &Connection, stream: &Stream, run: &Run) -> Result<Vec<Arc<Event>>, Error> {
    const ONE: &str = "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)";
    static MANY: LazyLock<String> =
        LazyLock::new(|| ONE.to_owned() + &", (?, ?, ?, ?, ?)".repeat(ROWS_TO_A_STATEMENT - 1));
    let (mut new, mut expects_repeats) = (Vec::with_capacity(run.events.len()), false);
    for (first, lot) in (0..).step_by(ROWS_TO_A_STATEMENT).zip(run.events.chunks(ROWS_TO_A_STATEMENT)) {
        let row = |number: usize, earlier: usize| {
            let digest = run.digests.get(first + number).copied().flatten();
            row(stream, &lot[number], digest, stream.head.offset + earlier as u64)
        };
        if lot.len() == ROWS_TO_A_STATEMENT && !expects_repeats {
            let mut rows = (0..lot.len()).map(|number| row(number, new.len() + number));
            if execute(db, &MANY, params_from_iter(rows.clone().flatten()))? == lot.len() {
                new.extend_from_slice(lot);
                continue;
            }
            // Those after a repeated event have been given the wrong offsets.
            rows.try_for_each(|row| delete(db, row).map(drop))?;
            expects_repeats = true;
        }
        for (number, event) in lot.iter().enumerate() {
            if execute(db, ONE, row(number, new.len()))? == 1 {
                new.push(Arc::clone(event));
            }
        }
    }
    Ok(new)
}

/// Removes the oldest events of a stream.
pub(super) fn remove(
    db: &Connection,
    stream: &Stream,
    events: &[Arc<Event>],
    seed: u64,
) -> Result<(), Error> {
    let mut text = Vec::new();
    for (event, before) in events.iter().zip(stream.removed..) {
        if delete(db, row(stream, event, Some(digest(event, seed, &mut text)), before))? == 0 {
            delete(db, row(stream, event, None, before))?;
        }
    }
    Ok(())
}

/// The offsets of the first and the last event that have one of the `times`.
pub(crate) fn offsets(
    db: &Connection,
    stream: &Stream,
    times: &RangeInclusive<Timestamp>,
) -> Result<Option<(u64, u64)>, Error> {
    let sql = "SELECT min(offset), max(offset) FROM events WHERE stream = ? AND time BETWEEN ? AND ?";
    let values = (stream.id, times.start().micros(), times.end().micros());
    Ok(select(db, sql, values, |row| Ok(row.get::<_, Option<u64>>(0)?.zip(row.get(1)?)))?.pop())
}
