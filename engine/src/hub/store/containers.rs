//! Containers, and the committed entries of those that are durable.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tripletide_model::{Graph, Row, Timestamp, Triple};

use tripletide_model::parcel::{Parcel, pack};

use super::unpack;
use super::{body, damaged, execute, from_json, select, to_json};
use crate::Error;
use crate::hub::space::{ContainerSettings, Entry};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ContainerId(i64);

/// An entry without its terms. The rows of its parcel are its root and then its triples.
#[derive(Serialize, Deserialize)]
struct Outline {
    key: Option<String>,
    labels: Vec<String>,
    written: Timestamp,
    expires: Option<Timestamp>,
    writer: Option<String>,
    readers: Option<Vec<String>>,
    takers: Option<Vec<String>>,
}

fn triples(rows: impl IntoIterator<Item = Row>) -> impl Iterator<Item = Triple> {
    rows.into_iter().filter_map(|row| row.into_inner().ok())
}

pub(crate) fn create(db: &Connection, name: &str, settings: ContainerSettings) -> Result<ContainerId, Error> {
    execute(
        db,
        "INSERT INTO containers VALUES (NULL, ?, ?, ?)",
        (name, to_json(&settings)?, pack(&(), [], [])?),
    )?;
    Ok(ContainerId(db.last_insert_rowid()))
}

pub(crate) fn exists(db: &Connection, name: &str) -> Result<bool, Error> {
    Ok(db.prepare_cached("SELECT 1 FROM containers WHERE name = ?")?.exists([name])?)
}

/// Each with its ontology.
pub(crate) fn all(db: &Connection) -> Result<Vec<(ContainerId, String, ContainerSettings, Graph)>, Error> {
    select(db, "SELECT * FROM containers", [], |row| {
        let ontology = triples(unpack::<()>(body(row, 3)?)?.rows).collect();
        Ok(Some((ContainerId(row.get(0)?), row.get(1)?, from_json(row, 2)?, ontology)))
    })
}

impl ContainerId {
    pub(crate) fn set_settings(self, db: &Connection, settings: ContainerSettings) -> Result<(), Error> {
        execute(db, "UPDATE containers SET settings = ? WHERE id = ?", (to_json(&settings)?, self.0))
            .map(drop)
    }

    pub(crate) fn set_ontology(self, db: &Connection, triples: &[Triple]) -> Result<(), Error> {
        let rows: Vec<_> = triples.iter().cloned().map(Row::from).collect();
        execute(db, "UPDATE containers SET ontology = ? WHERE id = ?", (pack(&(), [], &rows)?, self.0))
            .map(drop)
    }

    pub(crate) fn delete(self, db: &Connection) -> Result<(), Error> {
        execute(db, "DELETE FROM entries WHERE container = ?", [self.0])?;
        execute(db, "DELETE FROM containers WHERE id = ?", [self.0]).map(drop)
    }

    pub(crate) fn add_entry(self, db: &Connection, entry: &Entry) -> Result<(), Error> {
        let Entry { id, root, triples, key, labels, written, expires, writer, readers, takers, .. } =
            entry.clone();
        let rows: Vec<_> =
            [Row::from_iter([root])].into_iter().chain(triples.into_iter().map(Row::from)).collect();
        let body = pack(&Outline { key, labels, written, expires, writer, readers, takers }, [], &rows)?;
        execute(db, "INSERT INTO entries VALUES (?, ?, ?)", (self.0, id, body)).map(drop)
    }

    pub(crate) fn remove_entry(self, db: &Connection, id: u64) -> Result<(), Error> {
        execute(db, "DELETE FROM entries WHERE container = ? AND id = ?", (self.0, id)).map(drop)
    }

    /// Oldest first, and without their inferred triples.
    pub(crate) fn entries(self, db: &Connection) -> Result<Vec<Entry>, Error> {
        select(db, "SELECT id, body FROM entries WHERE container = ? ORDER BY id", [self.0], |row| {
            let Parcel {
                header: Outline { key, labels, written, expires, writer, readers, takers },
                rows,
                ..
            } = unpack(body(row, 1)?)?;
            let mut rows = rows.into_iter();
            let root =
                rows.next().and_then(|mut row| row.pop()).ok_or_else(|| damaged("an entry has no root"))?;
            let (id, triples) = (row.get(0)?, triples(rows).collect());
            Ok(Some(Entry {
                id,
                root,
                triples,
                inferred: Vec::new(),
                truisms: Vec::new(),
                key,
                labels,
                written,
                expires,
                writer,
                readers,
                takers,
            }))
        })
    }
}
