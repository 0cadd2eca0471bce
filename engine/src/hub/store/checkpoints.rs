//! Where queries go on from after a restart. Each has a checkpoint of its own, or is listed in a shared one.

use rusqlite::Connection;

use super::queries::QueryId;
use super::{damaged, execute, select};
use crate::Error;

/// Names a cohort of running queries, and its shared checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CohortId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CheckpointId {
    Shared(CohortId),
    Own(QueryId),
}

/// Every checkpoint, with the shared ones first.
pub(crate) fn all(db: &Connection) -> Result<Vec<CheckpointId>, Error> {
    let shared = |row: &rusqlite::Row<'_>| Ok(Some(CheckpointId::Shared(CohortId(row.get(0)?))));
    let own = |row: &rusqlite::Row<'_>| Ok(Some(CheckpointId::Own(QueryId(row.get(0)?))));
    Ok([
        select(db, "SELECT id FROM shared_checkpoints", [], shared)?,
        select(db, "SELECT query FROM checkpoints", [], own)?,
    ]
    .concat())
}

impl CheckpointId {
    /// Its table, the key there, and the value of that.
    fn row(self) -> (&'static str, &'static str, u64) {
        match self {
            Self::Shared(id) => ("shared_checkpoints", "id", id.0),
            Self::Own(id) => ("checkpoints", "query", id.0),
        }
    }

    pub(crate) fn save(self, db: &Connection, body: &[u8]) -> Result<(), Error> {
        let (table, _, id) = self.row();
        execute(db, &format!("REPLACE INTO {table} VALUES (?, ?)"), (id, body)).map(drop)
    }

    pub(crate) fn load(self, db: &Connection) -> Result<Vec<u8>, Error> {
        let (table, key, id) = self.row();
        let mut found =
            select(db, &format!("SELECT body FROM {table} WHERE {key} = ?"), [id], |row| Ok(row.get(0)?))?;
        found.pop().ok_or_else(|| damaged("a checkpoint is missing"))
    }

    pub(crate) fn delete(self, db: &Connection) -> Result<(), Error> {
        let (table, key, id) = self.row();
        execute(db, &format!("DELETE FROM {table} WHERE {key} = ?"), [id]).map(drop)
    }
}
