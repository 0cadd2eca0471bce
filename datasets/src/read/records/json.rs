//! Reads JSON objects as records. A nested field's name is its path, with `_` between the parts.

use std::borrow::Cow;
use std::fmt;
use std::io::BufRead;
use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tripletide_model::Term;

use super::Setting;
use super::numbers::plain;
use super::shape::{Item, Records};
use crate::error::Fault;
use crate::read::input::Bytes;
use crate::read::pieces::{Cutter, Job, Lines, Piece, PieceReader, STRETCH, check_length, utf8};
use crate::read::statements::Collector;

const DEEPEST: usize = 64;
const LONGEST_NAME: usize = 2048;

pub(in crate::read) fn parse<C: Collector>(
    job: Job<C>,
    bytes: Bytes,
    has_lines: bool,
    setting: &Setting<'_>,
) {
    let has_time_field = !setting.options.time_fields.is_empty();
    let start = || Objects {
        records: Records::new(setting),
        has_time_field,
        path: String::new(),
        items: Vec::new(),
        bad_value: None,
    };
    match has_lines {
        true => job.run(Lines::new(bytes), start),
        false => job.run(Values { lines: Lines::new(bytes), is_in_array: false }, start),
    }
}

pub(in crate::read) fn json_fault(error: &serde_json::Error, piece: &Piece) -> Fault {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let line = if error.is_eof() { piece.line } else { piece.line + error.line().saturating_sub(1) as u64 };
    Fault::at(line, format!("invalid JSON: {cause}"))
}

/// Finds the ends of values that follow one another, in arrays or not, without parsing them.
struct Values {
    lines: Lines,
    is_in_array: bool,
}

impl Cutter for Values {
    type Content = Vec<u8>;

    fn clear(&mut self, text: &mut Vec<u8>) {
        text.clear();
    }

    fn cut(&mut self, text: &mut Vec<u8>) -> Result<Option<(Range<usize>, u64)>, Fault> {
        let Lines { bytes, line } = &mut self.lines;
        let (start, mut first_line) = (text.len(), *line);
        let (mut depth, mut in_string, mut is_escaped) = (0, false, false);
        loop {
            let available = bytes.fill_buf().map_err(|error| Fault::at(*line, error))?;
            if available.is_empty() {
                return match text.len() > start {
                    false if self.is_in_array => {
                        Err(Fault::at(*line, "invalid JSON: the array is never closed"))
                    }
                    has_text => Ok(has_text.then_some((start..text.len(), first_line))),
                };
            }
            let end = available.iter().position(|&byte| {
                *line += u64::from(byte == b'\n');
                match byte {
                    _ if in_string => {
                        in_string = is_escaped || byte != b'"';
                        is_escaped = !is_escaped && byte == b'\\';
                    }
                    b',' | b']' | b'\n' if depth == 0 && text.len() > start => {
                        self.is_in_array &= byte != b']';
                        return true;
                    }
                    b'[' | b']' if depth == 0 && self.is_in_array == (byte == b']') => {
                        self.is_in_array = !self.is_in_array;
                        return false;
                    }
                    b',' | b' ' | b'\t' | b'\r' | b'\n' if text.len() == start => return false,
                    b'"' => in_string = true,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                if text.len() == start {
                    first_line = *line;
                }
                text.push(byte);
                depth <= 0 && !in_string && matches!(byte, b'}' | b']')
            });
            let used = end.map_or(available.len(), |end| end + 1);
            bytes.consume(used);
            check_length(text.len() - start, first_line)?;
            if end.is_some() {
                return Ok(Some((start..text.len(), first_line)));
            }
        }
    }

    fn should_pause(&self, text: &Vec<u8>) -> bool {
        text.len() > STRETCH || memchr::memchr(b'}', self.lines.bytes.buffer()).is_none()
    }

    fn quote(text: &Vec<u8>, piece: &Piece) -> String {
        Lines::quote(text, piece)
    }
}

/// Text that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members, in order. Values stay text, so that a number keeps its digits.
struct Members<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(8)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

fn parsed<'a, T: Deserialize<'a>>(text: &'a str, piece: &Piece) -> Result<T, Fault> {
    serde_json::from_str(text).map_err(|error| json_fault(&error, piece))
}

struct Objects<'a> {
    records: Records<'a>,
    has_time_field: bool,
    path: String,
    items: Vec<Item>,
    /// It is an error only once the record has settled which field is which.
    bad_value: Option<Fault>,
}

impl PieceReader<Vec<u8>> for Objects<'_> {
    fn renew(&mut self) {
        self.records.fields.clear();
    }

    fn read(&mut self, text: &Vec<u8>, piece: &Piece, collector: &mut impl Collector) -> Result<(), Fault> {
        let text = utf8(&text[piece.range.clone()])?.trim();
        let list = match text.starts_with('[') {
            true => text,
            false => match self.record(text, (piece, 0), collector) {
                // An API wraps its records in an object, which has no time.
                Err(fault) if self.has_time_field && !self.records.has_time() => {
                    only_list(text, piece).ok_or(fault)?
                }
                result => return result,
            },
        };
        let mut records = parsed::<Vec<&RawValue>>(list, piece)?.into_iter().zip(1..);
        collector.all_or_none(|collector| {
            records.try_for_each(|(record, part)| self.record(record.get(), (piece, part), collector))
        })
    }
}

fn only_list<'a>(object: &'a str, piece: &Piece) -> Option<&'a str> {
    let values = parsed::<Members<'_>>(object, piece).ok()?.0.into_iter().map(|(_, value)| value.get());
    let holds_objects =
        |value: &&str| value.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
    let mut lists = values.filter(holds_objects);
    lists.next().filter(|_| lists.next().is_none())
}

impl Objects<'_> {
    fn record(
        &mut self,
        text: &str,
        place: (&Piece, usize),
        collector: &mut impl Collector,
    ) -> Result<(), Fault> {
        let mut items = std::mem::take(&mut self.items);
        loop {
            items.clear();
            self.path.clear();
            self.bad_value = None;
            self.records.begin();
            self.add_members(text, place.0, 0, &mut items)?;
            if self.records.fields.settle().map_err(Fault::new)? {
                break;
            }
        }
        self.items = items;
        self.bad_value.take().map_or(Ok(()), Err)?;
        self.records.finish(&self.items, place, |_| parsed(text, place.0), collector)
    }

    fn add_members(
        &mut self,
        object: &str,
        piece: &Piece,
        depth: usize,
        items: &mut Vec<Item>,
    ) -> Result<(), Fault> {
        let outer = self.path.len();
        for (Text(key), value) in parsed::<Members<'_>>(object, piece)?.0 {
            self.path.extend([if outer > 0 { "_" } else { "" }, &key]);
            self.add(value.get(), piece, depth + 1, items)?;
            self.path.truncate(outer);
        }
        Ok(())
    }

    fn add(&mut self, value: &str, piece: &Piece, depth: usize, items: &mut Vec<Item>) -> Result<(), Fault> {
        if depth > DEEPEST {
            return Err(Fault::new(format!("the record nests deeper than the limit of {DEEPEST}")));
        }
        if self.path.len() > LONGEST_NAME {
            return Err(Fault::new(format!(
                "a field's name is longer than the limit of {LONGEST_NAME} bytes"
            )));
        }
        if value.starts_with('{') {
            return self.add_members(value, piece, depth, items);
        }
        let field = self.records.fields.find(&self.path);
        let term = match value.as_bytes() {
            [b'[', ..] => {
                let mut elements = Vec::new();
                for element in parsed::<Vec<&RawValue>>(value, piece)? {
                    self.add(element.get(), piece, depth + 1, elements.push_mut(Vec::new()))?;
                    elements.pop_if(|element| element.is_empty());
                }
                items.extend((!elements.is_empty()).then_some(Item::List(field, elements)));
                return Ok(());
            }
            b"null" | b"\"\"" => return Ok(()),
            _ if !self.records.fields.list[field].is_needed => return Ok(()),
            [b'"', ..] => {
                let Text(text) = parsed(value, piece)?;
                self.records.value(field, &text, |text| Ok(plain(text).unwrap_or_else(|| Term::string(text))))
            }
            _ => self.records.value(field, value, |text| {
                Ok(plain(text)
                    .or_else(|| text.parse::<bool>().ok().map(Term::from))
                    .unwrap_or_else(|| Term::string(text)))
            }),
        };
        match term {
            Ok(term) => items.push(Item::Cell(field, term)),
            Err(fault) => _ = self.bad_value.get_or_insert(fault),
        }
        Ok(())
    }
}
