//! How far each source and sink has got.

use rusqlite::Connection;

use super::{execute, select};
use crate::Error;

pub(crate) fn get(db: &Connection, name: &str) -> Result<Option<String>, Error> {
    Ok(select(db, "SELECT position FROM bookmarks WHERE name = ?", [name], |row| Ok(Some(row.get(0)?)))?
        .pop())
}

pub(crate) fn set(db: &Connection, name: &str, position: &str) -> Result<(), Error> {
    execute(db, "INSERT OR REPLACE INTO bookmarks VALUES (?, ?)", (name, position)).map(drop)
}
