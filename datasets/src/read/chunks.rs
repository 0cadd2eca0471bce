//! Parses N-Quads and N-Triples on several threads, in chunks of whole lines.
//!
//! Chunks go through oxttl's lenient parser, which is twice as fast as the validating one, while the
//! encoder checks what it leaves out. A chunk that looks wrong in any way is read again, strictly
//! and line by line, so that errors are the library's own and have their exact place.

use std::io::{self, ErrorKind, Read};

use oxttl::NQuadsParser;
use rayon::prelude::*;

use super::division::{Division, digest, read_frame};
use super::encoder::Encoder;
use super::input::Bytes;
use super::parallel;
use super::statements::{Collector, Next, Outlet, Parsed};
use crate::error::Fault;

const CHUNK: usize = 256 << 10;
/// A text that is held whole is cut finer, so that every thread gets some of a short one.
const SMALL_CHUNK: usize = 32 << 10;
/// The same limit that oxttl sets on a token in the other syntaxes.
const LONGEST_LINE: usize = 16 << 20;

pub(super) fn parse<C: Collector>(
    bytes: Bytes,
    scope: usize,
    threads: usize,
    division: Division,
    collector: &C,
    outlet: Outlet<C::Batch>,
) {
    let is_helping = matches!(division, Division::Helping(..));
    let mut chunks = Chunks { bytes, division, rest: Vec::new(), number: 0, next_line: 1 };
    let cut = |chunk: &mut Chunk| loop {
        let (number, next);
        (chunk.first_line, number) = (chunks.next_line, chunks.number);
        (chunk.length, next) = chunks.read(&mut chunk.buffer);
        match &mut chunks.division {
            Division::Helping(process, processes) => chunk.is_skipped = number % *processes != *process,
            Division::Leading(helpers) => {
                let helper = (number % (helpers.len() + 1)).checked_sub(1);
                chunk.helped = helper.map(|helper| read_frame(&mut helpers[helper]));
            }
        }
        if !chunk.is_skipped || !matches!(next, Next::More) {
            return next;
        }
    };
    parallel::parse(threads, collector, outlet, cut, |mut collector: C| {
        let mut encoder = Encoder::checking(scope);
        move |Chunk { buffer, length, first_line, helped, is_skipped }: &mut Chunk, next| {
            if *is_skipped {
                return None;
            }
            let chunk = &buffer[..*length];
            let (batch, fault) = match helped.take().map(|frame| C::receive(&frame?, chunk)) {
                Some(Ok(found)) => found,
                Some(Err(error)) => (
                    collector.take(),
                    Some(Fault::at(*first_line, format!("another process was to parse this: {error}"))),
                ),
                None => {
                    let fault = collect_valid(chunk, *first_line, &mut collector, &mut encoder).err();
                    (collector.take(), fault)
                }
            };
            if C::STREAMING {
                encoder.hand_over();
            }
            let digest = if is_helping { digest(chunk) } else { 0 };
            Some(Parsed { digest, ..Parsed::new(batch, fault.map_or(next, Next::Fault)) })
        }
    });
}

#[derive(Default)]
struct Chunk {
    buffer: Vec<u8>,
    length: usize,
    first_line: u64,
    /// What another process has found in it.
    helped: Option<io::Result<Vec<u8>>>,
    /// Whether it is another process's to parse.
    is_skipped: bool,
}

/// Parses a text that is held whole. A request is too short to be worth starting threads for, so
/// this uses a pool.
pub(super) fn parse_whole<C: Collector + Sync>(
    mut text: &[u8],
    scope: usize,
    collector: &C,
) -> Result<Vec<C::Batch>, Fault> {
    let (mut chunks, mut line) = (Vec::new(), 1);
    while !text.is_empty() {
        let end = text.get(SMALL_CHUNK..).and_then(|rest| memchr::memchr(b'\n', rest));
        let chunk;
        (chunk, text) = text.split_at(end.map_or(text.len(), |end| SMALL_CHUNK + end + 1));
        chunks.push((chunk, line));
        line += memchr::memchr_iter(b'\n', chunk).count() as u64;
    }
    let start = || (collector.clone(), Encoder::checking(scope));
    let parse = |(collector, encoder): &mut (C, Encoder), &(chunk, first_line): &(&[u8], u64)| {
        collect_valid(chunk, first_line, collector, encoder).map(|()| collector.take())
    };
    match &chunks[..] {
        [only] => Ok(vec![parse(&mut start(), only)?]),
        _ => chunks.par_iter().map_init(start, parse).collect::<Vec<_>>().into_iter().collect(),
    }
}

struct Chunks {
    bytes: Bytes,
    division: Division,
    /// How many have been read.
    number: usize,
    /// The start of a line whose end has not been read.
    rest: Vec<u8>,
    next_line: u64,
}

impl Chunks {
    /// Puts whole lines at the start of `buffer`, as many as are there without waiting, and gives
    /// their length.
    fn read(&mut self, buffer: &mut Vec<u8>) -> (usize, Next) {
        let mut filled = self.rest.len();
        buffer.resize(buffer.len().max(filled), 0);
        buffer[..filled].copy_from_slice(&self.rest);
        self.rest.clear();
        let (length, next) = loop {
            buffer.resize(buffer.len().max(filled + CHUNK), 0);
            let read = match self.fill(&mut buffer[filled..filled + CHUNK]) {
                Ok(0) => break (filled, Next::End),
                Ok(read) => read,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => break (0, Next::Fault(Fault::at(self.next_line, error))),
            };
            filled += read;
            if filled > LONGEST_LINE && memchr::memchr2(b'\n', b'\r', &buffer[..=LONGEST_LINE]).is_none() {
                break (
                    0,
                    Next::Fault(Fault::at(self.next_line, "the line is longer than the limit of 16 MiB")),
                );
            }
            if let Some(end) = memchr::memrchr2(b'\n', b'\r', &buffer[filled - read..filled]) {
                let length = filled - read + end + 1;
                self.rest.extend_from_slice(&buffer[length..filled]);
                break (length, Next::More);
            }
        };
        self.next_line += memchr::memchr_iter(b'\n', &buffer[..length]).count() as u64;
        self.number += 1;
        (length, next)
    }

    /// Processes that divide a file must cut it in the same places, however much each read gives.
    fn fill(&mut self, mut room: &mut [u8]) -> io::Result<usize> {
        match &self.division {
            Division::Leading(helpers) if helpers.is_empty() => self.bytes.read(room),
            _ => io::copy(&mut self.bytes.by_ref().take(room.len() as u64), &mut room)
                .map(|read| read as usize),
        }
    }
}

/// The number, offset and text of each line that holds a statement.
fn statement_lines(chunk: &[u8], first_line: u64) -> impl Iterator<Item = (u64, usize, &[u8])> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', chunk).chain([chunk.len()]);
    (first_line..).zip(ends).filter_map(move |(number, end)| {
        let offset = std::mem::replace(&mut start, end + 1);
        let line = &chunk[offset..end];
        (!matches!(line.trim_ascii_start(), [] | [b'#', ..])).then_some((number, offset, line))
    })
}

/// Collects the statements of a chunk, up to its first fault.
fn collect_valid(
    chunk: &[u8],
    first_line: u64,
    collector: &mut impl Collector,
    encoder: &mut Encoder,
) -> Result<(), Fault> {
    if !collect(chunk, first_line, collector, encoder)
        && let Some((valid, fault)) = first_fault(chunk, first_line)
    {
        collector.take();
        collect(&chunk[..valid], first_line, collector, encoder);
        return Err(fault);
    }
    Ok(())
}

/// Says whether the chunk was certainly valid.
fn collect(chunk: &[u8], first_line: u64, collector: &mut impl Collector, encoder: &mut Encoder) -> bool {
    let mut lines = statement_lines(chunk, first_line);
    let mut valid = true;
    for quad in NQuadsParser::new().lenient().for_slice(chunk) {
        match quad {
            Ok(quad) => collector.add(quad.as_ref(), lines.next().map_or(first_line, |line| line.0), encoder),
            Err(_) => valid = false,
        }
    }
    // A line is left over if an unterminated string has swallowed it.
    !encoder.take_found_invalid() && valid && lines.next().is_none()
}

/// The first error, and the length of what comes before its line.
fn first_fault(chunk: &[u8], first_line: u64) -> Option<(usize, Fault)> {
    statement_lines(chunk, first_line).find_map(|(number, offset, line)| {
        let error = NQuadsParser::new().for_slice(line).find_map(Result::err)?;
        let cause = error.message().replace("end of file", "end of line");
        Some((offset, Fault { column: Some(error.location().start.column + 1), ..Fault::at(number, cause) }))
    })
}
