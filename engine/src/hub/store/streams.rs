//! What is kept about each stream, apart from its events.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tripletide_model::{Span, Timestamp};

use super::log::Place;
use super::{execute, from_json, select, to_json};
use crate::Error;
use crate::hub::rights::Reads;
use crate::hub::{Receipt, Retention, StreamSettings};
use crate::watermark::START;

/// An event stamped this close to its arrival shows that its stream is live.
const LIVE_WITHIN: Span = Span::from_micros(60_000_000);
/// The silence after which a stream is idle is its lateness, within these bounds. Without any, the
/// time that requests take would make their events late.
const IDLE_AFTER: [Span; 2] = [Span::from_micros(100_000), Span::from_micros(1_000_000)];

/// A subtree needs its copies only until its queries have read them.
const COPIES_KEPT_FOR: Span = Span::from_micros(60_000_000);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stream {
    #[serde(skip)]
    pub id: i64,
    #[serde(skip)]
    pub name: Option<String>,
    pub settings: StreamSettings,
    /// If it is a query's output, all that its events may have been made from.
    pub sources: Option<Reads>,
    /// Whether it gets a copy of each event that is published under its name.
    #[serde(default)]
    pub is_subtree: bool,
    pub head: Place,
    /// The offset of the last event that retention has removed.
    pub removed: u64,
    pub late: u64,
    pub bytes: u64,
    pub latest: Option<Timestamp>,
    pub watermark: Timestamp,
    /// If it is live, when it fell silent and what its watermark was then.
    pub silent_since: Option<(Timestamp, Timestamp)>,
}

impl Stream {
    pub(crate) fn new(name: &str, mut settings: StreamSettings) -> Self {
        let is_subtree = crate::subtree_prefix(name).is_some();
        if is_subtree {
            settings.retention = Retention { age: Some(COPIES_KEPT_FOR), bytes: None };
        }
        Self {
            id: 0,
            name: Some(name.into()),
            settings,
            sources: None,
            is_subtree,
            head: Place::default(),
            removed: 0,
            late: 0,
            bytes: 0,
            latest: None,
            watermark: START,
            silent_since: None,
        }
    }

    fn idle_after(&self) -> Span {
        self.settings.lateness.clamp(IDLE_AFTER[0], IDLE_AFTER[1])
    }

    /// Takes note of the last event of a request that came `now`.
    pub(crate) fn fall_silent(&mut self, stamp: Timestamp, now: Timestamp) {
        let is_live = (now - LIVE_WITHIN..=now + LIVE_WITHIN).contains(&stamp);
        self.silent_since = is_live.then_some((now, self.watermark));
    }

    /// The watermark, with the time for which it has been idle.
    pub(crate) fn watermark_at(&self, now: Timestamp) -> Timestamp {
        let idle = self.silent_since.filter(|(since, _)| now - *since >= self.idle_after());
        let advanced =
            idle.map(|(since, watermark)| (watermark + (now - since)).min(now - self.settings.lateness));
        advanced.map_or(self.watermark, |advanced| advanced.max(self.watermark))
    }

    /// When idleness alone will have brought the watermark to `wanted`.
    pub(crate) fn reaches(&self, wanted: Timestamp) -> Option<Timestamp> {
        let (since, watermark) = self.silent_since.filter(|_| self.watermark < wanted)?;
        Some((since + (wanted - watermark).max(self.idle_after())).max(wanted + self.settings.lateness))
    }

    pub(crate) fn save(&mut self, db: &Connection) -> Result<(), Error> {
        let (record, has_retention) = (to_json(self)?, self.settings.retention.is_set());
        if self.id == 0 {
            execute(db, "INSERT INTO streams VALUES (NULL, ?, ?, ?)", (&self.name, has_retention, record))?;
            self.id = db.last_insert_rowid();
        } else {
            execute(
                db,
                "UPDATE streams SET has_retention = ?, record = ? WHERE id = ?",
                (has_retention, record, self.id),
            )?;
        }
        Ok(())
    }
}

fn read(row: &rusqlite::Row<'_>) -> Result<Option<Stream>, Error> {
    Ok(Some(Stream { id: row.get(0)?, name: row.get(1)?, ..from_json(row, 2)? }))
}

pub(crate) fn find(db: &Connection, name: &str) -> Result<Option<Stream>, Error> {
    Ok(select(db, "SELECT id, name, record FROM streams WHERE name = ?", [name], read)?.pop())
}

pub(crate) fn get(db: &Connection, name: &str) -> Result<Stream, Error> {
    find(db, name)?.ok_or_else(|| Error::NotFound(format!("there is no stream <{name}>")))
}

/// Makes those of some streams that are not there.
pub(crate) fn make_missing<'a>(
    db: &Connection,
    names: impl IntoIterator<Item = &'a str>,
    settings: &StreamSettings,
) -> Result<(), Error> {
    for name in names {
        if find(db, name)?.is_none() {
            Stream::new(name, settings.clone()).save(db)?;
        }
    }
    Ok(())
}

pub(crate) fn all(db: &Connection) -> Result<Vec<Stream>, Error> {
    select(db, "SELECT id, name, record FROM streams WHERE name IS NOT NULL ORDER BY name", [], read)
}

/// Those that have been deleted, and then those that have a retention.
pub(crate) fn to_sweep(db: &Connection) -> Result<Vec<Stream>, Error> {
    select(
        db,
        "SELECT id, name, record FROM streams WHERE has_retention OR name IS NULL ORDER BY name",
        [],
        read,
    )
}

pub(crate) fn delete(db: &Connection, stream: &Stream) -> Result<(), Error> {
    execute(db, "UPDATE streams SET name = NULL WHERE id = ?", [stream.id]).map(drop)
}

/// Removes the last traces of a deleted stream that has no entries left.
pub(crate) fn forget(db: &Connection, stream: &Stream) -> Result<(), Error> {
    execute(db, "DELETE FROM names WHERE stream = ?", [stream.id])?;
    execute(db, "DELETE FROM requests WHERE stream = ?", [stream.id])?;
    execute(db, "DELETE FROM streams WHERE id = ?", [stream.id]).map(drop)
}

/// The digests of a request's `Idempotency-Key` and of its content.
#[derive(Clone, Copy)]
pub(crate) struct RequestKey {
    pub key: [u8; 16],
    pub content: [u8; 16],
}

impl RequestKey {
    /// What was answered the first time.
    pub(crate) fn recall(self, db: &Connection, stream: &Stream) -> Result<Option<Receipt>, Error> {
        let sql = "SELECT digest, receipt FROM requests WHERE stream = ? AND key = ?";
        let mut found = select(db, sql, (stream.id, self.key), |row| {
            if row.get::<_, [u8; 16]>(0)? != self.content {
                return Err(Error::Conflict(
                    "this Idempotency-Key was used for a request with other events".into(),
                ));
            }
            from_json(row, 1).map(Some)
        })?;
        Ok(found.pop())
    }

    pub(crate) fn remember(self, db: &Connection, stream: &Stream, receipt: &Receipt) -> Result<(), Error> {
        let values = (stream.id, self.key, self.content, receipt.offset, to_json(receipt)?);
        execute(db, "INSERT INTO requests VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }
}
