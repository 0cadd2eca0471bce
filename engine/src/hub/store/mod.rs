//! The data directory: one SQLite database, which one process has open.

pub(super) mod bookmarks;
pub(super) mod checkpoints;
pub(super) mod containers;
pub(super) mod identities;
pub(super) mod knowledge;
pub(super) mod log;
pub(super) mod queries;
pub(super) mod streams;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use tripletide_model::parcel::{self, Parcel};

use crate::Error;
use crate::service::lock;

/// The version of the stored format that this release writes.
pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32;
/// Each makes the next version from the one before. Once released, none is changed.
const MIGRATIONS: [&str; 4] = [
    include_str!("format-1.sql"),
    include_str!("format-2.sql"),
    include_str!("format-3.sql"),
    include_str!("format-4.sql"),
];
const DATABASE: &str = "tripletide.db";
const WRITE_AHEAD_LOG: &str = "tripletide.db-wal";
const APPLICATION_ID: u32 = u32::from_be_bytes(*b"TTid");
/// Events and data are refused with less room than this, so that reports and deletions still fit.
const RESERVE: u64 = 64 << 20;
const IDLE_READERS: usize = 8;
/// Free pages up to this number are kept for reuse.
const SPARE_PAGES: u64 = 4096;

/// What a transaction must survive once it has returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Survives {
    /// A loss of power.
    Anything,
    /// The death of the process. It is on the disk once any later transaction is.
    Crash,
}

pub(super) struct Store {
    directory: PathBuf,
    readers: Mutex<Vec<Connection>>,
    /// `None` once it is closed.
    writer: Mutex<Option<(Connection, Survives)>>,
    claim: File,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            _ => Self::Storage(format!("the data directory cannot be used: {error}")),
        }
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Storage(format!("the stored data is damaged: {cause}"))
}

pub(super) fn unpack<H: DeserializeOwned>(body: &[u8]) -> Result<Parcel<H>, Error> {
    parcel::unpack(body).map_err(damaged)
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Storage(format!("{}: {cause}", path.display()))
}

/// Makes a directory that only this user can read, and keeps other processes out of it.
fn claim(directory: &Path) -> Result<File, Error> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let created =
        builder.recursive(true).create(directory).and_then(|()| File::create(directory.join("lock")));
    let file = created.map_err(|error| unusable(directory, error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(unusable(directory, "another process is using this data directory"))
        }
        Err(TryLockError::Error(error)) => Err(unusable(directory, error)),
    }
}

/// The database's version, which is 0 if it is empty. Refuses one that is not ours to read.
fn check_format(db: &Connection, path: &Path) -> Result<u32, Error> {
    let number = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, u32>(0));
    let number = |pragma| number(pragma).map_err(|error| unusable(path, error));
    match (number("application_id")?, number("user_version")?) {
        (0, 0) if db.query_one("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))? => Ok(0),
        (APPLICATION_ID, version @ 1..=FORMAT_VERSION) => Ok(version),
        (APPLICATION_ID, version) => Err(unusable(
            path,
            format!(
                "this has format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade Tripletide"
            ),
        )),
        _ => Err(unusable(path, "this is not a Tripletide database")),
    }
}

impl Store {
    pub(super) fn open(directory: &Path) -> Result<Self, Error> {
        let (claimed, path) = (claim(directory)?, directory.join(DATABASE));
        let db = Connection::open(&path).map_err(|error| unusable(&path, error))?;
        let version = check_format(&db, &path)?;
        db.busy_timeout(std::time::Duration::from_millis(50))?;
        db.set_prepared_statement_cache_capacity(64);
        db.execute_batch(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -8192",
        )?;
        if version < FORMAT_VERSION {
            db.execute_batch(&format!(
                "BEGIN; {} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT",
                MIGRATIONS[version as usize..].concat()
            ))?;
        }
        let writer = Mutex::new(Some((db, Survives::Anything)));
        Ok(Self { directory: directory.into(), readers: Mutex::default(), writer, claim: claimed })
    }

    /// Runs a transaction.
    pub(super) fn write<T>(
        &self,
        survives: Survives,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.write_then(survives, work, |value| value)
    }

    /// Runs a transaction and, if it commits, runs `then` before any other transaction starts.
    pub(super) fn write_then<T, U>(
        &self,
        survives: Survives,
        work: impl FnOnce(&Connection) -> Result<T, Error>,
        then: impl FnOnce(T) -> U,
    ) -> Result<U, Error> {
        let mut writer = lock(&self.writer);
        let (db, mode) = writer.as_mut().ok_or(Error::Stopped)?;
        if *mode != survives {
            db.pragma_update(
                None,
                "synchronous",
                if survives == Survives::Anything { "FULL" } else { "NORMAL" },
            )?;
            *mode = survives;
        }
        let transaction = db.transaction()?;
        let committed = work(&transaction).and_then(|value| Ok(transaction.commit().map(|()| value)?));
        if let Err(Error::DiskFull) = committed {
            empty_log(db);
        }
        committed.map(then)
    }

    /// Puts on disk the transactions that so far survive only a crash.
    pub(super) fn sync(&self) -> Result<(), Error> {
        Ok(File::options().append(true).open(self.directory.join(WRITE_AHEAD_LOG))?.sync_data()?)
    }

    /// Reads what has been committed, as of one moment, while writing goes on.
    pub(super) fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        let idle = lock(&self.readers).pop();
        let mut db = idle.map_or_else(|| self.connect(), Ok)?;
        let value = work(&*db.transaction()?);
        let mut readers = lock(&self.readers);
        if readers.len() < IDLE_READERS {
            readers.push(db);
        }
        value
    }

    fn connect(&self) -> Result<Connection, Error> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Ok(Connection::open_with_flags(self.directory.join(DATABASE), flags)?)
    }

    /// Refuses to go on unless the disk has room for `bytes` and the reserve.
    pub(super) fn check_room(&self, bytes: usize) -> Result<(), Error> {
        let has_room = || -> std::io::Result<bool> {
            // What is written goes first to the write-ahead log, and from there to the database.
            let (disk, log) =
                (fs4::statvfs(&self.directory)?, fs::metadata(self.directory.join(WRITE_AHEAD_LOG))?);
            Ok(disk.available_space() >= RESERVE.min(disk.total_space() / 3) + log.len() + 2 * bytes as u64)
        };
        let has_room = || has_room().map_err(|error| unusable(&self.directory, error));
        if has_room()? {
            return Ok(());
        }
        lock(&self.writer).iter().for_each(|(db, _)| empty_log(db));
        if has_room()? { Ok(()) } else { Err(Error::DiskFull) }
    }

    /// Gives some free pages back to the file system, and says whether there are more to give.
    pub(super) fn shrink(&self) -> Result<bool, Error> {
        let spare = if self.check_room(0).is_ok() { SPARE_PAGES } else { 0 };
        let writer = lock(&self.writer);
        let (db, _) = writer.as_ref().ok_or(Error::Stopped)?;
        let free: u64 = db.pragma_query_value(None, "freelist_count", |row| row.get(0))?;
        if free > spare {
            db.pragma(None, "incremental_vacuum", 256, |_| Ok(()))?;
            db.pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()))?;
        }
        Ok(free > spare + 256)
    }

    /// Folds the write-ahead log into the database, and lets another process have the directory.
    pub(super) fn close(&self) {
        lock(&self.readers).clear();
        lock(&self.writer).take();
        let _ = self.claim.unlock();
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Copies the database, as of one moment, to a file that is new or empty.
    pub(super) fn back_up(&self, file: &Path) -> Result<(), Error> {
        copy(&self.connect()?, file)
    }

    pub(super) fn restore(backup: &Path, directory: &Path) -> Result<(), Error> {
        let source = Connection::open_with_flags(backup, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let source = source.map_err(|error| unusable(backup, error))?;
        if check_format(&source, backup)? == 0 {
            return Err(unusable(backup, "this is not a Tripletide backup"));
        }
        let verdict = source.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0));
        if !verdict.is_ok_and(|verdict| verdict == "ok") {
            return Err(unusable(backup, "this backup is damaged or incomplete"));
        }
        let (_claimed, path, partial) =
            (claim(directory)?, directory.join(DATABASE), directory.join("restoring"));
        if path.exists() {
            return Err(unusable(directory, "this data directory has data already; restore into a new one"));
        }
        File::create(&partial)?;
        copy(&source, &partial)?;
        Ok(fs::rename(partial, path)?)
    }
}

/// Moves the write-ahead log into the database and gives its space back, as far as readers allow.
fn empty_log(db: &Connection) {
    let _ = db.pragma(None, "wal_checkpoint", "TRUNCATE", |_| Ok(()));
}

fn copy(db: &Connection, file: &Path) -> Result<(), Error> {
    db.execute("VACUUM INTO ?", [std::path::absolute(file)?.to_string_lossy()])?;
    Ok(File::options().append(true).open(file)?.sync_all()?)
}

pub(super) fn fact<T: FromSql>(db: &Connection, name: &str) -> Result<Option<T>, Error> {
    let found =
        db.query_one("SELECT value FROM facts WHERE name = ?", [name], |row| row.get::<_, Option<T>>(0));
    Ok(found.optional()?.flatten())
}

pub(super) fn set_fact(db: &Connection, name: &str, value: impl ToSql) -> Result<(), Error> {
    Ok(db.execute("REPLACE INTO facts VALUES (?, ?)", (name, value)).map(drop)?)
}

fn to_json(value: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(value).map_err(damaged)
}

fn from_json<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> Result<T, Error> {
    serde_json::from_str(row.get_ref(column)?.as_str().map_err(damaged)?).map_err(damaged)
}

/// Runs a statement that is run often, and gives the number of rows that it changed.
fn execute(db: &Connection, sql: &str, parameters: impl rusqlite::Params) -> Result<usize, Error> {
    Ok(db.prepare_cached(sql)?.execute(parameters)?)
}

/// Reads rows until there are no more, or `read` gives `None`.
fn select<T>(
    db: &Connection,
    sql: &str,
    parameters: impl rusqlite::Params,
    mut read: impl FnMut(&rusqlite::Row<'_>) -> Result<Option<T>, Error>,
) -> Result<Vec<T>, Error> {
    let mut statement = db.prepare_cached(sql)?;
    let (mut rows, mut values) = (statement.query(parameters)?, Vec::new());
    while let Some(value) = rows.next()?.map(&mut read).transpose()?.flatten() {
        values.push(value);
    }
    Ok(values)
}

fn body<'a>(row: &'a rusqlite::Row<'_>, column: usize) -> Result<&'a [u8], Error> {
    row.get_ref(column)?.as_blob().map_err(damaged)
}
