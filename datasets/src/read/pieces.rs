//! Inputs that are a series of pieces, such as records or messages, each of which is good or bad by itself.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use tripletide_model::{Term, Timestamp, Triple};

use super::input::Bytes;
use super::parallel;
use super::statements::{Collector, Next, Outlet, Parsed};
use crate::error::Fault;

/// The most bytes in a piece.
pub(crate) const LONGEST: usize = 16 << 20;
/// About how many bytes a thread takes at once.
pub(super) const STRETCH: usize = 32 << 10;
pub(crate) const NOT_UTF8: &str =
    "the text is not UTF-8: save it in that encoding, or name its own with --encoding";

/// A record or a message that could not be read.
#[derive(Clone, Debug)]
pub struct Rejected {
    /// The name of the input.
    pub file: String,
    /// The line on which it starts.
    pub line: u64,
    /// What is wrong with it.
    pub cause: String,
    /// The record or the message.
    pub text: String,
}

pub(super) type Rejects = Arc<dyn Fn(Rejected) + Send + Sync>;

/// What it means that some statements came together.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Framing {
    /// Nothing: the next may go on with the same event.
    None,
    /// They are whole events, or one if they have no graphs.
    #[default]
    Message,
    /// They are one event, which keeps the name that it is given.
    Record,
}

/// The statements of one record, message or frame.
#[derive(Default)]
pub(crate) struct Whole {
    /// The name of the event, unless the statements give one.
    pub name: Term,
    pub line: u64,
    pub time: Option<Timestamp>,
    pub framing: Framing,
    pub triples: Vec<Triple>,
    /// The graph of each run of triples, and its length. The default graph is unbound.
    pub graphs: Vec<(Term, usize)>,
}

impl Whole {
    #[inline]
    pub(crate) fn push(&mut self, graph: &Term, triple: Triple) {
        match self.graphs.last_mut() {
            Some((last, length)) if last == graph => *length += 1,
            _ => self.graphs.push((graph.clone(), 1)),
        }
        self.triples.push(triple);
    }

    pub(super) fn clear(&mut self) {
        self.triples.clear();
        self.graphs.clear();
    }

    pub(crate) fn has_graphs(&self) -> bool {
        self.graphs.iter().any(|(graph, _)| graph.is_bound())
    }
}

pub(crate) struct Piece {
    pub range: Range<usize>,
    pub line: u64,
    /// Counts the pieces of an input from 1.
    pub number: u64,
}

/// Some pieces, and what their ranges are positions in.
#[derive(Default)]
pub(super) struct Stretch<T> {
    pub content: T,
    pub pieces: Vec<Piece>,
}

/// The part of reading that goes from the start of the input to its end.
pub(crate) trait Cutter: Send {
    type Content: Default;

    fn clear(&mut self, content: &mut Self::Content);

    /// Adds the next piece to `content`, and gives its range there and its line; `None` at the end.
    fn cut(&mut self, content: &mut Self::Content) -> Result<Option<(Range<usize>, u64)>, Fault>;

    /// Whether the stretch should end here, as it must if a pipe may now keep us waiting.
    fn should_pause(&self, content: &Self::Content) -> bool;

    /// A piece as its author would know it.
    fn quote(content: &Self::Content, piece: &Piece) -> String;
}

/// The part of reading that each thread does for itself.
pub(crate) trait PieceReader<T> {
    /// Called before each stretch.
    fn renew(&mut self) {}

    /// Collects all of a piece or none of it.
    fn read(&mut self, content: &T, piece: &Piece, collector: &mut impl Collector) -> Result<(), Fault>;
}

/// How an input's pieces are to be parsed, and where they go.
pub(crate) struct Job<C: Collector> {
    pub collector: C,
    pub outlet: Outlet<C::Batch>,
    pub threads: usize,
    /// Whether to go on after a bad piece.
    pub is_rejecting: bool,
}

impl<C: Collector> Job<C> {
    pub(super) fn end(mut self, next: Next) {
        self.outlet.send(self.collector.take(), next);
    }

    pub(crate) fn fail(self, fault: Fault) {
        self.end(Next::Fault(fault));
    }

    pub(crate) fn run<K: Cutter, R: PieceReader<K::Content>>(
        self,
        mut cutter: K,
        start: impl Fn() -> R + Sync,
    ) {
        let (mut number, is_rejecting) = (0, self.is_rejecting);
        let cut = |Stretch { content, pieces }: &mut Stretch<K::Content>| {
            cutter.clear(content);
            pieces.clear();
            loop {
                match cutter.cut(content) {
                    Ok(Some((range, line))) => {
                        number += 1;
                        pieces.push(Piece { range, line, number });
                    }
                    Ok(None) => return Next::End,
                    Err(fault) => return Next::Fault(fault),
                }
                if cutter.should_pause(content) {
                    return Next::More;
                }
            }
        };
        parallel::parse(self.threads, &self.collector, self.outlet, cut, |mut collector: C| {
            let mut reader = start();
            move |Stretch { content, pieces }: &mut Stretch<K::Content>, mut next| {
                let mut rejected = Vec::new();
                reader.renew();
                for piece in pieces.iter() {
                    let Err(fault) = reader.read(content, piece, &mut collector) else { continue };
                    let line = fault.line.unwrap_or(piece.line);
                    if !is_rejecting {
                        next = Next::Fault(Fault { line: Some(line), ..fault });
                        break;
                    }
                    let text = K::quote(content, piece);
                    rejected.push(Rejected { file: String::new(), line, cause: fault.cause, text });
                }
                Some(Parsed { rejected, ..Parsed::new(collector.take(), next) })
            }
        });
    }
}

/// Text that is cut at the ends of lines.
pub(super) struct Lines {
    pub bytes: BufReader<Bytes>,
    /// The number of the next line.
    pub line: u64,
}

impl Lines {
    pub(super) fn new(bytes: Bytes) -> Self {
        Self { bytes: BufReader::with_capacity(2 * STRETCH, bytes), line: 1 }
    }

    pub(super) fn fault(&self, error: io::Error) -> Fault {
        Fault::at(self.line, error)
    }

    /// Adds a line to a piece that begins at `start` in `text`, and says whether there was one.
    pub(super) fn append(&mut self, text: &mut Vec<u8>, start: usize) -> Result<bool, Fault> {
        let read = self.bytes.by_ref().take(LONGEST as u64 + 1).read_until(b'\n', text);
        let read = read.map_err(|error| self.fault(error))?;
        check_length(text.len() - start, self.line)?;
        self.line += 1;
        Ok(read > 0)
    }
}

pub(super) fn check_length(length: usize, line: u64) -> Result<(), Fault> {
    match length {
        ..=LONGEST => Ok(()),
        _ => Err(Fault::at(line, "the record is longer than the limit of 16 MiB")),
    }
}

/// Each line that is not blank is a piece.
impl Cutter for Lines {
    type Content = Vec<u8>;

    fn clear(&mut self, text: &mut Vec<u8>) {
        text.clear();
    }

    fn cut(&mut self, text: &mut Vec<u8>) -> Result<Option<(Range<usize>, u64)>, Fault> {
        let start = text.len();
        while self.append(text, start)? {
            if !text[start..].trim_ascii().is_empty() {
                return Ok(Some((start..text.len(), self.line - 1)));
            }
            text.truncate(start);
        }
        Ok(None)
    }

    fn should_pause(&self, text: &Vec<u8>) -> bool {
        text.len() > STRETCH || memchr::memchr(b'\n', self.bytes.buffer().trim_ascii_start()).is_none()
    }

    fn quote(text: &Vec<u8>, piece: &Piece) -> String {
        String::from_utf8_lossy(text[piece.range.clone()].trim_ascii()).into_owned()
    }
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(bytes).map_err(|_| Fault::new(NOT_UTF8))
}
