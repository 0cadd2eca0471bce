//! The log: runs of one stream's events and advances of its watermark, in the order of their arrival.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tripletide_model::parcel::pack;
use tripletide_model::{Event, Span, Term, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use super::streams::Stream;
use super::{body, execute, identities, select, unpack};
use crate::Error;
use crate::hub::ALL_TIME;
use crate::watermark::{END, START};

/// The most events in one entry. Longer ones would compress better, but are packed on one thread.
pub(crate) const LONGEST_ENTRY: usize = 512;
const NAMES_TO_A_BLOCK: u64 = 500;

/// A point in one stream: after the entry at `position`, whose last event has `offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    /// Counts the entries of all streams.
    pub position: u64,
    /// Counts the events of this one.
    pub offset: u64,
}

/// How the events of an entry move the watermark.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub time: Timestamp,
    /// `None` if they do not.
    pub lateness: Option<Span>,
}

impl Arrival {
    /// A timestamp ahead of the wall clock counts only as far as the wall clock.
    pub(crate) fn raise(self, watermark: Timestamp, event: &Event) -> Timestamp {
        self.lateness.map_or(watermark, |lateness| watermark.max(event.time.min(self.time) - lateness))
    }
}

pub(crate) struct Entry {
    pub place: Place,
    pub arrival: Arrival,
    pub watermark_before: Timestamp,
    pub watermark_after: Timestamp,
    pub events: Vec<Arc<Event>>,
}

/// A new entry, as the evaluator is told of it.
pub(crate) struct Appended {
    pub stream: String,
    /// The position of the stream's entry before this one.
    pub previous: u64,
    pub entry: Arc<Entry>,
}

/// Events on their way into the log. What can be is worked out before the transaction.
#[derive(Clone, Default)]
pub(crate) struct Run {
    pub events: Vec<Arc<Event>>,
    /// For each event that is stored only once, its digest.
    pub digests: Vec<Option<u128>>,
    /// The events, packed.
    pub body: Option<Vec<u8>>,
    pub route: Option<Arc<str>>,
}

fn name_hash(name: &Term) -> [u8; 4] {
    (xxh3_64(name.lexical().as_bytes()) as u32).to_le_bytes()
}

/// Adds the events of a run that the stream does not have, and then raises the watermark to
/// `promised`. Gives the entry, unless there is nothing in it. The caller saves the stream.
pub(crate) fn append(
    db: &Connection,
    stream: &mut Stream,
    run: &Run,
    arrival: Arrival,
    promised: Timestamp,
) -> Result<Option<Appended>, Error> {
    let (events, watermark_before) =
        (identities::add_new(db, stream, run)?, stream.watermark_at(arrival.time));
    let (mut watermark, offset) = (watermark_before, stream.head.offset + events.len() as u64);
    for event in &events {
        stream.late += u64::from(event.time < watermark);
        watermark = arrival.raise(watermark, event);
    }
    if events.is_empty() && promised <= stream.watermark {
        return Ok(None);
    }
    index_names(db, stream, &events)?;

    let repacked;
    let body = match &run.body {
        _ if events.is_empty() => &[][..],
        Some(body) if events.len() == run.events.len() => body,
        _ => {
            repacked = pack(&(), &events, [])?;
            &repacked
        }
    };
    let times = events.iter().map(|event| event.time);
    let (earliest, latest, watermark_after) = (times.clone().min(), times.max(), watermark.max(promised));
    let values = (
        stream.id,
        offset,
        events.len(),
        earliest.unwrap_or(END).micros(),
        latest.map_or(i64::MIN, Timestamp::micros),
        arrival.time.micros(),
        arrival.lateness.map(Span::micros),
        watermark_before.micros(),
        watermark_after.micros(),
        body,
        run.route.as_deref(),
    );
    execute(db, "INSERT INTO log VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)?;
    let (previous, place) = (stream.head.position, Place { position: db.last_insert_rowid() as u64, offset });
    (stream.head, stream.watermark, stream.latest) = (place, watermark_after, stream.latest.max(latest));
    stream.bytes += weight(body.len() as u64, events.len() as u64);
    if let Some(last) = events.last().filter(|_| arrival.lateness.is_some()) {
        stream.fall_silent(last.time, arrival.time);
    }
    let entry = Arc::new(Entry { place, arrival, watermark_before, watermark_after, events });
    Ok(Some(Appended { stream: stream.name.clone().unwrap_or_default(), previous, entry }))
}

/// Adds events that the hub has made itself, raises the watermark to `promised`, and saves the stream.
pub(crate) fn append_all(
    db: &Connection,
    stream: &mut Stream,
    events: &[Arc<Event>],
    arrival: Arrival,
    promised: Timestamp,
) -> Result<Vec<Appended>, Error> {
    let runs = events.chunks(LONGEST_ENTRY).map(|events| Run { events: events.into(), ..Run::default() });
    let (mut runs, mut entries) = (runs.chain(events.is_empty().then(Run::default)).peekable(), Vec::new());
    while let Some(run) = runs.next() {
        entries.extend(append(
            db,
            stream,
            &run,
            arrival,
            if runs.peek().is_none() { promised } else { START },
        )?);
    }
    stream.save(db).map(|()| entries)
}

/// About what an entry takes on disk, with its rows in the indexes.
fn weight(body: u64, events: u64) -> u64 {
    80 + body + 44 * events
}

fn index_names(db: &Connection, stream: &Stream, mut events: &[Arc<Event>]) -> Result<(), Error> {
    let mut before = stream.head.offset;
    while !events.is_empty() {
        let room = (NAMES_TO_A_BLOCK - before % NAMES_TO_A_BLOCK) as usize;
        let (now, later) = events.split_at(room.min(events.len()));
        let hashes: Vec<u8> = now.iter().flat_map(|event| name_hash(&event.name)).collect();
        let sql = "INSERT INTO names VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET hashes = CAST(hashes || excluded.hashes AS BLOB)";
        execute(db, sql, (stream.id, before / NAMES_TO_A_BLOCK, hashes))?;
        (before, events) = (before + now.len() as u64, later);
    }
    Ok(())
}

/// The columns are those of the table.
fn read_entry(row: &rusqlite::Row<'_>) -> Result<Entry, Error> {
    let time = |column| row.get(column).map(Timestamp::from_micros);
    let body = body(row, 10)?;
    Ok(Entry {
        place: Place { position: row.get(0)?, offset: row.get(2)? },
        arrival: Arrival { time: time(6)?, lateness: row.get::<_, Option<i64>>(7)?.map(Span::from_micros) },
        watermark_before: time(8)?,
        watermark_after: time(9)?,
        events: if body.is_empty() { Vec::new() } else { unpack::<()>(body)?.events },
    })
}

/// The next few entries after a place, up to a position.
pub(crate) fn entries(db: &Connection, stream: &str, after: Place, until: u64) -> Result<Vec<Entry>, Error> {
    let sql = "SELECT * FROM log
        WHERE stream = (SELECT id FROM streams WHERE name = ?) AND (last_offset, position) > (?, ?)
        ORDER BY last_offset, position LIMIT 256";
    let mut events = 0;
    select(db, sql, (stream, after.offset, after.position), |row| {
        let entry = (events < 4 * LONGEST_ENTRY && row.get::<_, u64>(0)? <= until)
            .then(|| read_entry(row))
            .transpose()?;
        Ok(entry.inspect(|entry| events += entry.events.len()))
    })
}

/// Events, each with its offset.
pub(crate) type Page = Vec<(u64, Arc<Event>)>;

/// The first few events that have one of the `offsets` and one of the `times`, and the offset up to
/// which there are no others.
pub(crate) fn events(
    db: &Connection,
    stream: &Stream,
    offsets: RangeInclusive<u64>,
    times: &RangeInclusive<Timestamp>,
) -> Result<(Page, u64), Error> {
    let sql = "SELECT * FROM log WHERE stream = ? AND last_offset >= ? ORDER BY last_offset, position";
    let (mut found, mut reached) = (Vec::new(), offsets.start() - 1);
    select(db, sql, (stream.id, offsets.start()), |row| {
        let (earliest, latest): (i64, i64) = (row.get(4)?, row.get(5)?);
        if earliest <= times.end().micros() && times.start().micros() <= latest {
            let Entry { place, events, .. } = read_entry(row)?;
            let numbered = (place.offset + 1 - events.len() as u64..).zip(events);
            found.extend(
                numbered.filter(|(offset, event)| offsets.contains(offset) && times.contains(&event.time)),
            );
        }
        reached = row.get::<_, u64>(2)?.min(*offsets.end());
        Ok((found.len() < 256 && reached < *offsets.end()).then_some(()))
    })?;
    Ok((found, reached))
}

/// The place just before the entry that has the event with this offset.
pub(crate) fn place_before(db: &Connection, stream: &Stream, offset: u64) -> Result<Option<Place>, Error> {
    let sql = "SELECT position - 1, last_offset - count FROM log WHERE stream = ? AND last_offset >= ?
        ORDER BY last_offset, position LIMIT 1";
    Ok(select(db, sql, (stream.id, offset), |row| {
        Ok(Some(Place { position: row.get(0)?, offset: row.get(1)? }))
    })?
    .pop())
}

/// The offsets of the entry that has an event, and its route.
pub(crate) fn route(
    db: &Connection,
    stream: &Stream,
    offset: u64,
) -> Result<Option<(RangeInclusive<u64>, String)>, Error> {
    let sql = "SELECT last_offset - count + 1, last_offset, coalesce(route, '') FROM log
        WHERE stream = ? AND last_offset >= ? ORDER BY last_offset, position LIMIT 1";
    Ok(select(db, sql, (stream.id, offset), |row| Ok(Some((row.get(0)?..=row.get(1)?, row.get(2)?))))?.pop())
}

/// The position of the last entry that there has been, in any stream.
pub(crate) fn end(db: &Connection) -> Result<u64, Error> {
    let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'log'";
    Ok(select(db, sql, [], |row| Ok(Some(row.get(0)?)))?.pop().unwrap_or(0))
}

/// The latest event with this name, and its offset.
pub(crate) fn named(
    db: &Connection,
    stream: &Stream,
    name: &Term,
) -> Result<Option<(u64, Arc<Event>)>, Error> {
    let (wanted, mut found) = (name_hash(name), None);
    select(db, "SELECT block, hashes FROM names WHERE stream = ? ORDER BY block DESC", [stream.id], |row| {
        let before = row.get::<_, u64>(0)? * NAMES_TO_A_BLOCK;
        let hashes = body(row, 1)?.as_chunks::<4>().0.iter().enumerate().rev();
        for offset in
            hashes.filter(|(_, hash)| **hash == wanted).map(|(number, _)| before + number as u64 + 1)
        {
            let (events, _) = events(db, stream, offset..=offset, &ALL_TIME)?;
            found = events.into_iter().find(|(_, event)| event.name == *name);
            if found.is_some() {
                return Ok(None);
            }
        }
        Ok(Some(()))
    })?;
    Ok(found)
}

/// What retention goes by.
pub(crate) struct Old {
    pub place: Place,
    pub arrived: Timestamp,
    pub bytes: u64,
}

/// Some of the oldest entries, for as long as they are `expired`.
pub(crate) fn oldest(
    db: &Connection,
    stream: &Stream,
    mut is_expired: impl FnMut(&Old) -> bool,
) -> Result<Vec<Old>, Error> {
    let sql = "SELECT position, last_offset, arrived, length(body), count FROM log
        WHERE stream = ? ORDER BY last_offset, position LIMIT 4096";
    select(db, sql, [stream.id], |row| {
        let old = Old {
            place: Place { position: row.get(0)?, offset: row.get(1)? },
            arrived: Timestamp::from_micros(row.get(2)?),
            bytes: weight(row.get(3)?, row.get(4)?),
        };
        let is_in_reach = old.place.offset <= stream.removed + 16 * LONGEST_ENTRY as u64;
        Ok((is_in_reach && is_expired(&old)).then_some(old))
    })
}

/// Removes the oldest entries. The caller saves the stream.
pub(crate) fn remove(db: &Connection, stream: &mut Stream, entries: &[Old], seed: u64) -> Result<(), Error> {
    for Old { place, bytes, .. } in entries {
        let sql = "SELECT * FROM log WHERE position = ?";
        let entry = select(db, sql, [place.position], |row| read_entry(row).map(Some))?.pop();
        entry.iter().try_for_each(|entry| identities::remove(db, stream, &entry.events, seed))?;
        execute(db, "DELETE FROM log WHERE position = ?", [place.position])?;
        (stream.removed, stream.bytes) = (place.offset, stream.bytes.saturating_sub(*bytes));
    }
    execute(
        db,
        "DELETE FROM names WHERE stream = ? AND block < ?",
        (stream.id, stream.removed / NAMES_TO_A_BLOCK),
    )?;
    execute(db, "DELETE FROM requests WHERE stream = ? AND offset <= ?", (stream.id, stream.removed))
        .map(drop)
}
