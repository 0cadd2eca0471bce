//! Registered queries and their reports.

use std::sync::Arc;

use rusqlite::{Connection, ToSql};
use serde::{Deserialize, Serialize};
use tripletide_model::{Form, Heading, Report, Timestamp, WindowBounds};

use tripletide_model::parcel::{Parcel, pack};

use super::checkpoints::CheckpointId;
use super::unpack;
use super::{body, damaged, execute, from_json, select, to_json};
use crate::hub::rights::Reads;
use crate::hub::{Definition, Numbered, QuerySettings};
use crate::{Error, Names};

const FORMS: [Form; 3] = [Form::Select, Form::Ask, Form::Graph];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueryId(pub u64);

/// What never changes about a registered query.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Charter {
    pub definition: Definition,
    pub owner: Option<String>,
    /// The graphs that its owner could read when it was registered.
    pub graphs: Names,
    /// The stream that its reports are the events of.
    pub output: Option<String>,
    pub is_ephemeral: bool,
}

/// How far a query's reports go: to `seq`, taking `bytes` in all.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reach {
    pub seq: u64,
    pub bytes: u64,
}

/// What is stored of a query's state, apart from its checkpoint.
#[derive(Clone, Default)]
pub(crate) struct Record {
    pub settings: Arc<QuerySettings>,
    pub reads: Arc<Reads>,
    pub stopped: Option<String>,
    pub acknowledged: u64,
    pub removed: Reach,
    pub stored: Reach,
}

pub(crate) fn create(
    db: &Connection,
    id: QueryId,
    name: &str,
    charter: &Charter,
    record: &Record,
) -> Result<(), Error> {
    let values = (id.0, name, to_json(&record.settings)?, to_json(&record.reads)?, to_json(charter)?);
    execute(db, "INSERT INTO queries (id, name, settings, reads, charter) VALUES (?, ?, ?, ?, ?)", values)
        .map(drop)
}

/// The greatest number that a query has ever had.
pub(crate) fn last(db: &Connection) -> Result<u64, Error> {
    let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'queries'";
    Ok(select(db, sql, [], |row| Ok(Some(row.get(0)?)))?.pop().unwrap_or(0))
}

pub(crate) fn all(db: &Connection) -> Result<Vec<(QueryId, String, Charter, Record)>, Error> {
    select(db, "SELECT * FROM queries WHERE name IS NOT NULL ORDER BY id", [], |row| {
        let (id, removed) = (QueryId(row.get(0)?), Reach { seq: row.get(6)?, bytes: row.get(7)? });
        let sql = "SELECT last_seq, total_bytes FROM reports WHERE query = ? ORDER BY last_seq DESC LIMIT 1";
        let mut stored =
            select(db, sql, [id.0], |row| Ok(Some(Reach { seq: row.get(0)?, bytes: row.get(1)? })))?;
        let record = Record {
            settings: from_json(row, 2)?,
            reads: from_json(row, 3)?,
            stopped: row.get(4)?,
            acknowledged: row.get(5)?,
            removed,
            stored: stored.pop().unwrap_or(removed),
        };
        Ok(Some((id, row.get(1)?, from_json(row, 8)?, record)))
    })
}

/// Removes some of what deleted queries have left, and says whether there was any.
pub(crate) fn sweep_deleted(db: &Connection) -> Result<bool, Error> {
    let reports = "DELETE FROM reports WHERE rowid IN
        (SELECT reports.rowid FROM queries CROSS JOIN reports ON query = id WHERE name IS NULL LIMIT 256)";
    Ok(execute(db, reports, [])? > 0 || execute(db, "DELETE FROM queries WHERE name IS NULL", [])? > 0)
}

impl QueryId {
    fn set(self, db: &Connection, column: &str, value: impl ToSql) -> Result<(), Error> {
        execute(db, &format!("UPDATE queries SET {column} = ? WHERE id = ?"), (value, self.0)).map(drop)
    }

    pub(crate) fn set_settings(self, db: &Connection, settings: &QuerySettings) -> Result<(), Error> {
        self.set(db, "settings", to_json(settings)?)
    }

    pub(crate) fn set_reads(self, db: &Connection, reads: &Reads) -> Result<(), Error> {
        self.set(db, "reads", to_json(reads)?)
    }

    pub(crate) fn acknowledge(self, db: &Connection, seq: u64) -> Result<(), Error> {
        self.set(db, "acknowledged", seq)
    }

    pub(crate) fn stop(self, db: &Connection, reason: &str) -> Result<(), Error> {
        CheckpointId::Own(self).delete(db)?;
        self.set(db, "stopped", reason)
    }

    pub(crate) fn delete(self, db: &Connection) -> Result<(), Error> {
        CheckpointId::Own(self).delete(db)?;
        self.set(db, "name", None::<&str>)
    }

    pub(crate) fn add_reports(
        self,
        db: &Connection,
        reach: Reach,
        now: Timestamp,
        body: &[u8],
    ) -> Result<(), Error> {
        let values = (self.0, reach.seq, now.micros(), reach.bytes, body);
        execute(db, "INSERT INTO reports VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    /// The next few reports after `seq`.
    pub(crate) fn reports(self, db: &Connection, seq: u64) -> Result<Vec<Numbered>, Error> {
        let sql = "SELECT last_seq, body FROM reports WHERE query = ? AND last_seq > ? ORDER BY last_seq";
        let (mut reports, mut bytes) = (Vec::new(), 0);
        select(db, sql, (self.0, seq), |row| {
            let body = body(row, 1)?;
            reports.extend(unpack_reports(body, row.get(0)?)?.filter(|numbered| numbered.seq > seq));
            bytes += body.len();
            Ok((bytes < 32 << 10).then_some(()))
        })?;
        Ok(reports)
    }

    /// The end of some of the oldest reports, for as long as they are expired, given their end and when they were stored.
    pub(crate) fn oldest(
        self,
        db: &Connection,
        mut is_expired: impl FnMut(Reach, Timestamp) -> bool,
    ) -> Result<Option<Reach>, Error> {
        let sql =
            "SELECT last_seq, total_bytes, stored FROM reports WHERE query = ? ORDER BY last_seq LIMIT 4096";
        let mut expired = select(db, sql, [self.0], |row| {
            let reach = Reach { seq: row.get(0)?, bytes: row.get(1)? };
            Ok(is_expired(reach, Timestamp::from_micros(row.get(2)?)).then_some(reach))
        })?;
        Ok(expired.pop())
    }

    pub(crate) fn remove_reports(self, db: &Connection, until: Reach) -> Result<(), Error> {
        execute(db, "DELETE FROM reports WHERE query = ? AND last_seq <= ?", (self.0, until.seq))?;
        self.set(db, "removed_seq", until.seq)?;
        self.set(db, "removed_bytes", until.bytes)
    }
}

#[derive(Serialize, Deserialize)]
struct ReportsOutline {
    query: String,
    /// A position in [`FORMS`].
    form: usize,
    variables: Vec<String>,
    windows: Vec<Arc<str>>,
    reports: Vec<ReportOutline>,
}

#[derive(Serialize, Deserialize)]
struct ReportOutline {
    time: Timestamp,
    ordinal: u64,
    bounds: Vec<(Option<Timestamp>, Timestamp)>,
    rows: usize,
    removed: Option<usize>,
    events: usize,
}

/// Packs one or more reports of one query.
pub(crate) fn pack_reports(reports: &[Numbered]) -> Result<Vec<u8>, Error> {
    let Report { heading, windows, .. } = &reports[0].report;
    let outline = |Numbered { report, events, .. }: &Numbered| ReportOutline {
        time: report.time,
        ordinal: report.ordinal,
        bounds: report.windows.iter().map(|window| (window.start, window.end)).collect(),
        rows: report.rows.len(),
        removed: report.removed.as_ref().map(Vec::len),
        events: events.len(),
    };
    let header = ReportsOutline {
        query: heading.query.clone(),
        form: FORMS.iter().position(|form| *form == heading.form).unwrap_or_default(),
        variables: heading.variables.clone(),
        windows: windows.iter().map(|window| Arc::clone(&window.name)).collect(),
        reports: reports.iter().map(outline).collect(),
    };
    let rows = reports
        .iter()
        .flat_map(|Numbered { report, .. }| report.rows.iter().chain(report.removed.iter().flatten()));
    Ok(pack(&header, reports.iter().flat_map(|numbered| &numbered.events), rows)?)
}

fn unpack_reports(body: &[u8], last_seq: u64) -> Result<impl Iterator<Item = Numbered>, Error> {
    let Parcel { header: ReportsOutline { query, form, variables, windows, reports }, events, rows } =
        unpack(body)?;
    let form = *FORMS.get(form).ok_or_else(|| damaged("a report has no form"))?;
    let heading = Arc::new(Heading { query, form, variables, prefixes: Vec::new() });
    let (mut events, mut rows) = (events.into_iter(), rows.into_iter());
    Ok((last_seq + 1 - reports.len() as u64..).zip(reports).map(move |(seq, outline)| {
        let bounds = windows.iter().cloned().zip(outline.bounds);
        let report = Report {
            heading: Arc::clone(&heading),
            time: outline.time,
            ordinal: outline.ordinal,
            windows: bounds.map(|(name, (start, end))| WindowBounds { name, start, end }).collect(),
            rows: rows.by_ref().take(outline.rows).collect(),
            removed: outline.removed.map(|count| rows.by_ref().take(count).collect()),
        };
        Numbered { seq, report, events: events.by_ref().take(outline.events).collect() }
    }))
}
