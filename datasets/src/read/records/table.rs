//! Reads the rows of CSV.

use std::io::{self, Cursor, Read};
use std::ops::Range;

use csv::ByteRecord;
use serde_json::Value;

use super::Setting;
use super::dialect::{Dialect, reader};
use super::fields::Fields;
use super::numbers::Notation;
use super::shape::{Item, Records};
use crate::error::Fault;
use crate::read::input::Bytes;
use crate::read::pieces::{Cutter, Job, LONGEST, Lines, Piece, PieceReader, STRETCH, utf8};
use crate::read::statements::{Collector, Next};

/// How much of a file is looked at to find its dialect.
const SAMPLE: usize = 64 << 10;
/// Follows the input. It is a row of its own unless a quote was left open, which the parser does not report.
const END: &[u8] = b"\0end\0";

pub(in crate::read) fn parse<C: Collector>(job: Job<C>, bytes: Bytes, is_pipe: bool, setting: &Setting<'_>) {
    let (dialect, mut rows) = match open(bytes, is_pipe, setting, C::STREAMING) {
        Ok(Some(opened)) => opened,
        Ok(None) => return job.end(Next::End),
        Err(fault) => return job.end(Next::Fault(fault)),
    };
    let mut notation = Notation {
        stated: setting.options.decimal,
        has_semicolons: dialect.separator == b';',
        ..Notation::default()
    };
    let Records { mut calendar, mut fields, .. } = Records::new(setting);
    let columns = fields.columns(&dialect.names).unwrap_or_default();
    let are_times: Vec<_> = columns.iter().map(|field| fields.list[*field].time_rank.is_some()).collect();
    for (cell, is_time) in dialect.sample.iter().flat_map(|row| row.iter().zip(&are_times)) {
        match is_time {
            true if cell.get(4..5) == Some("-") => {}
            true => calendar.learn(cell),
            false if cell.contains([',', '.']) => notation.learn(cell),
            false => {}
        }
    }
    rows.header.clone_from(&dialect.names);
    job.run(rows, || {
        let mut records = Records::new(setting);
        records.calendar = calendar;
        Table { records, names: &dialect.names, columns: Vec::new(), notation, items: Vec::new() }
    });
}

/// Reads as far as the first row of data; `None` if there is no header.
fn open(
    bytes: Bytes,
    is_pipe: bool,
    setting: &Setting<'_>,
    needs_time: bool,
) -> Result<Option<(Dialect, Rows)>, Fault> {
    let (mut lines, mut head) = (Lines::new(bytes), Vec::new());
    let dialect = loop {
        let has_more = lines.append(&mut head, 0)? && head.len() < SAMPLE;
        if has_more && (!is_pipe || lines.bytes.buffer().contains(&b'\n')) {
            continue;
        }
        // A pipe's first lines may be only a title.
        let dialect = Dialect::find(&head, setting.options)?;
        let is_settled = |dialect: &Dialect| {
            !dialect.sample.is_empty()
                && dialect.names.len() > 1
                && dialect.check(setting.options, needs_time).is_ok()
        };
        if !has_more || lines.line > 10 && dialect.is_some() || dialect.as_ref().is_some_and(is_settled) {
            break dialect;
        }
    };
    let Some(dialect) = dialect else { return Ok(None) };
    let bytes = Cursor::new(head).chain(lines.bytes).chain(Cursor::new([b"\n", END].concat()));
    let supply = Supply { bytes: Box::new(bytes), given: 0, complete: 0, row_start: 0, latest: Vec::new() };
    let mut rows = Rows {
        parser: reader(dialect.separator).buffer_capacity(2 * STRETCH).from_reader(supply),
        header: Vec::new(),
        stretch_start: 0,
    };
    let mut line = 1;
    for _ in 0..dialect.preamble {
        line = rows.read(&mut ByteRecord::new())?.unwrap_or(line);
    }
    let checked = dialect.check(setting.options, needs_time);
    checked
        .and_then(|()| Fields::new(setting).columns(&dialect.names))
        .map_err(|cause| Fault::at(line, cause))?;
    Ok(Some((dialect, rows)))
}

/// Feeds the parser, and knows how far it can get without waiting.
struct Supply {
    bytes: Bytes,
    given: u64,
    /// The offset of the end of the last whole line that is not empty.
    complete: u64,
    row_start: u64,
    /// What was given last.
    latest: Vec<u8>,
}

impl Supply {
    fn byte_before(&self, offset: u64) -> Option<u8> {
        self.latest.iter().rev().nth((self.given - offset) as usize).copied()
    }
}

impl Read for Supply {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given - self.row_start > LONGEST as u64 {
            return Err(io::Error::other(
                "the row is longer than the limit of 16 MiB; is a quote left open?",
            ));
        }
        let read = self.bytes.read(buffer)?;
        if let Some(end) = memchr::memrchr2(b'\n', b'\r', &buffer[..read]) {
            self.complete = self.given + buffer[..end].trim_ascii_end().len() as u64;
        }
        self.given += read as u64;
        buffer[..read].clone_into(&mut self.latest);
        Ok(read)
    }
}

struct Rows {
    parser: csv::Reader<Supply>,
    header: Vec<String>,
    stretch_start: u64,
}

/// Rows, of which those from `used` on are kept for their memory.
#[derive(Default)]
struct Batch {
    rows: Vec<ByteRecord>,
    used: usize,
}

impl Rows {
    /// Gives the row's line; `None` at the end.
    fn read(&mut self, row: &mut ByteRecord) -> Result<Option<u64>, Fault> {
        let start = self.parser.position().clone();
        self.parser.get_mut().row_start = start.byte();
        let has_row = self.parser.read_byte_record(row).map_err(|error| Fault::at(start.line(), error))?;
        // The parser's own line for a row is that of any blank lines before it.
        let inner_lines = memchr::memchr_iter(b'\n', row.as_slice()).count() as u64;
        let end = self.parser.position();
        let has_left_line = self.parser.get_ref().byte_before(end.byte()) == Some(b'\n');
        let line = end.line() - inner_lines - u64::from(has_left_line);
        match row.as_slice() {
            END => Ok(None),
            text if text.ends_with(END) => Err(Fault::at(line, "a quote is opened and never closed")),
            _ => Ok(has_row.then_some(line)),
        }
    }
}

impl Cutter for Rows {
    type Content = Batch;

    fn clear(&mut self, batch: &mut Batch) {
        (batch.used, self.stretch_start) = (0, self.parser.position().byte());
    }

    fn cut(&mut self, Batch { rows, used }: &mut Batch) -> Result<Option<(Range<usize>, u64)>, Fault> {
        rows.resize_with(rows.len().max(*used + 1), ByteRecord::new);
        let row = &mut rows[*used];
        while let Some(line) = self.read(row)? {
            // Files that were joined have their header again.
            let cells = row.iter().map(<[u8]>::trim_ascii);
            let is_header = cells.take(self.header.len()).eq(self.header.iter().map(String::as_bytes));
            if !is_header && !row.as_slice().trim_ascii().is_empty() {
                *used += 1;
                return Ok(Some((*used - 1..*used, line)));
            }
        }
        Ok(None)
    }

    fn should_pause(&self, _: &Batch) -> bool {
        let position = self.parser.position().byte();
        position - self.stretch_start > STRETCH as u64 || position >= self.parser.get_ref().complete
    }

    fn quote(batch: &Batch, piece: &Piece) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let _ = writer.write_byte_record(&batch.rows[piece.range.start]);
        String::from_utf8_lossy(writer.into_inner().unwrap_or_default().trim_ascii_end()).into_owned()
    }
}

struct Table<'a> {
    records: Records<'a>,
    names: &'a [String],
    /// The position of each column that is needed, and its field.
    columns: Vec<(usize, usize)>,
    notation: Notation,
    items: Vec<Item>,
}

impl PieceReader<Batch> for Table<'_> {
    fn renew(&mut self) {
        let fields = &mut self.records.fields;
        fields.clear();
        self.columns = fields.columns(self.names).into_iter().flatten().enumerate().collect();
        self.columns.retain(|(_, field)| fields.list[*field].is_needed);
    }

    fn read(&mut self, batch: &Batch, piece: &Piece, collector: &mut impl Collector) -> Result<(), Fault> {
        let (row, expected) = (&batch.rows[piece.range.start], self.names.len());
        if row.len() < expected || row.iter().skip(expected).any(|cell| !cell.trim_ascii().is_empty()) {
            return Err(Fault::new(format!("the row has {} fields, and the header {expected}", row.len())));
        }
        self.records.begin();
        self.items.clear();
        for &(column, field) in &self.columns {
            let text = utf8(&row[column])?.trim();
            if !text.is_empty() {
                let value = self.records.value(field, text, |text| self.notation.value(text))?;
                self.items.push(Item::Cell(field, value));
            }
        }
        self.records.finish(&self.items, (piece, 0), |fields| Ok(as_json(&self.items, fields)), collector)
    }
}

fn as_json(items: &[Item], fields: &Fields<'_>) -> Value {
    let member = |item: &Item| {
        let Item::Cell(field, value) = item else { return None };
        let number = value.as_numeric().and_then(|_| value.lexical().parse().ok()).map(Value::Number);
        Some((fields.list[*field].key.clone(), number.unwrap_or_else(|| value.lexical().into())))
    };
    Value::Object(items.iter().filter_map(member).collect())
}
