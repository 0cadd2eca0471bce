//! Finds the separator and the header of CSV, from its first rows.

use std::borrow::Cow;
use std::collections::BTreeMap;

use csv::{ByteRecord, ReaderBuilder};

use super::fields::{BUILT_IN, essence, essential, variables};
use super::numbers::plain;
use super::options::RecordOptions;
use super::times::looks_like_a_date;
use crate::error::Fault;

/// Where several fit, the last is taken, since a comma is often part of a value.
const SEPARATORS: [u8; 4] = *b",|;\t";

/// How many rows are searched for the names that the user expects.
const HEADER_WITHIN: usize = 100;

type Row = Vec<String>;

pub(super) struct Dialect {
    pub separator: u8,
    pub names: Vec<String>,
    /// How many rows come before the data.
    pub preamble: usize,
    /// The first rows of the data.
    pub sample: Vec<Row>,
}

pub(super) fn reader(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder
}

fn width(row: &Row) -> usize {
    row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

fn each_row(text: &[u8], separator: u8, mut visit: impl FnMut(&ByteRecord)) {
    let (mut parser, mut row) = (reader(separator).from_reader(text), ByteRecord::new());
    while let Ok(true) = parser.read_byte_record(&mut row) {
        visit(&row);
    }
}

/// Bytes that are not UTF-8 are refused later, with their line.
fn cells(row: &ByteRecord) -> impl Iterator<Item = Cow<'_, str>> {
    row.iter().map(|cell| match str::from_utf8(cell) {
        Ok(cell) => cell.trim().into(),
        Err(_) => String::from_utf8_lossy(cell).trim().to_owned().into(),
    })
}

/// The commonest of some sizes, and how many have it.
fn commonest(sizes: impl IntoIterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    sizes.into_iter().for_each(|size| *counts.entry(size).or_default() += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).unwrap_or_default()
}

/// The names that the user expects of the columns.
fn expected(options: &RecordOptions) -> Vec<String> {
    let names = variables(options).iter().map(|(name, _)| name).chain(&options.time_fields);
    names.filter(|name| !BUILT_IN.contains(&name.as_str())).map(|name| essence(name)).collect()
}

impl Dialect {
    /// `None` if the text has no header, or not yet.
    pub(super) fn find(text: &[u8], options: &RecordOptions) -> Result<Option<Self>, Fault> {
        let expected = expected(options);
        let is_expected = |cell: &str| expected.iter().any(|name| essential(cell).eq(name.chars()));
        let known = |row: &Row| row.iter().filter(|cell| is_expected(cell)).count();
        let fit = |separator: &u8| {
            let (mut sizes, mut first_rows) = (Vec::new(), Vec::new());
            each_row(text, *separator, |row| {
                sizes.extend(cells(row).any(|cell| !cell.is_empty()).then_some(row.len()));
                if first_rows.len() < HEADER_WITHIN {
                    first_rows.push((row.len(), cells(row).filter(|cell| is_expected(cell)).count()));
                }
            });
            let (columns, alike) = commonest(sizes);
            let named = match options.fields.len() {
                0 => first_rows.iter().filter(|(size, _)| *size >= columns).map(|(_, known)| *known).max(),
                given => Some(usize::from(given == columns)),
            };
            (named.unwrap_or(0), columns > 1, alike, columns > 1 || *separator == b',')
        };
        let (separator, mut rows) =
            (SEPARATORS.into_iter().max_by_key(fit).unwrap_or(b','), Vec::<Row>::new());
        each_row(text, separator, |row| rows.push(cells(row).map(Cow::into_owned).collect()));
        if !options.fields.is_empty() {
            return Ok(Some(Self { separator, names: options.fields.clone(), preamble: 0, sample: rows }));
        }

        // A title is narrower than the table, or fills only one cell.
        let (usual, _) = commonest(rows.iter().map(width).filter(|width| *width > 0));
        let is_wide = |row: &Row| {
            let filled = row.iter().filter(|cell| !cell.is_empty()).count();
            width(row) >= usual.max(1) && (filled > 1 || filled == 1 && usual <= 2)
        };
        let most = rows.iter().take(HEADER_WITHIN).map(known).max().unwrap_or(0);
        let is_header = |row: &Row| known(row) == most && (most > 0 || is_wide(row));
        let header = rows.iter().position(|row| is_header(row) && is_wide(row));
        let Some(header) = header.or_else(|| rows.iter().position(is_header)) else { return Ok(None) };
        let sample = rows.split_off(header + 1);
        let mut names = rows.swap_remove(header);
        let is_value = |cell: &String| looks_like_a_date(cell) || cell.contains('.') && plain(cell).is_some();
        if most == 0 && (names.iter().any(is_value) || names.iter().all(|cell| plain(cell).is_some())) {
            return Err(Fault::new("there seems to be no header: name the columns with --fields"));
        }
        names.truncate(sample.iter().chain([&names]).map(width).max().unwrap_or(0).min(names.len()));
        for (number, name) in (1..).zip(&mut names).filter(|(_, name)| essence(name).is_empty()) {
            *name = format!("column{number}");
        }
        Ok(Some(Self { separator, names, preamble: header + 1, sample }))
    }

    /// Refuses a header that lacks what the user has named, or has a name twice.
    pub(super) fn check(&self, options: &RecordOptions, needs_time: bool) -> Result<(), String> {
        let has = |wanted: &str| {
            BUILT_IN.contains(&wanted) || self.names.iter().any(|name| essence(name) == essence(wanted))
        };
        let lacking =
            |what: String| Err(format!("no column is named {what}; there are {}", self.names.join(", ")));
        if needs_time && !options.time_fields.is_empty() && !options.time_fields.iter().any(|name| has(name))
        {
            return lacking(format!("{:?}, for the time", options.time_fields.join("\" or \"")));
        }
        if let Some((name, _)) =
            variables(options).iter().find(|(name, is_required)| *is_required && !has(name))
        {
            return lacking(format!("{name:?}, for the mapping's ?{name}"));
        }
        let (expected, mut seen) = (expected(options), foldhash::HashSet::default());
        let matters = |name: &&String| options.mapping.is_none() || expected.contains(&essence(name));
        match self.names.iter().filter(matters).find(|name| !seen.insert(super::fields::identifier(name))) {
            Some(name) => Err(format!("two columns are named {name:?}")),
            None => Ok(()),
        }
    }
}
