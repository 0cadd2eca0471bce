//! Parses the syntaxes that must be read from the start: Turtle, TriG, N3, JSON-LD and RDF/XML.
//!
//! The parsers do not say where a statement was, so they are fed a stream a line at a time.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read};

use memchr::memmem::Finder;
use oxrdf::GraphName;
use oxrdfio::{RdfFormat, RdfParseError, RdfParser};

use super::allowance::Allowance;
use super::encoder::{Encoder, looks_random};
use super::input::Bytes;
use super::statements::{Collector, Next, Outlet};
use crate::error::Fault;

const BUFFER: usize = 64 << 10;
/// JSON-LD can yield a whole document's statements without reading on.
const LARGEST_BATCH: usize = 8192;

/// What the parser's reader and its caller both use.
struct Progress<'a, C: Collector> {
    collector: C,
    outlet: &'a Outlet<C::Batch>,
    collected: usize,
    line: u64,
    bytes: u64,
    /// Whether the text has labels that cannot be told from the parser's own, and so may recur anywhere.
    has_random_labels: bool,
}

impl<C: Collector> Progress<'_, C> {
    fn hand_over(&mut self, next: Next) -> Option<()> {
        self.collected = 0;
        self.outlet.send(self.collector.take(), next)
    }
}

pub(super) fn parse<C: Collector>(
    bytes: Bytes,
    format: RdfFormat,
    base_iri: &str,
    scope: usize,
    is_limited: bool,
    collector: C,
    outlet: &Outlet<C::Batch>,
) {
    // TriG is Turtle with graphs, and people save it under either extension.
    let parser = RdfParser::from_format(if format == RdfFormat::Turtle { RdfFormat::TriG } else { format });
    let parser = parser.clone().with_base_iri(base_iri).unwrap_or(parser);
    let progress = RefCell::new(Progress {
        collector,
        outlet,
        collected: 0,
        line: 0,
        bytes: 0,
        has_random_labels: false,
    });
    let lines = Lines {
        bytes: BufReader::with_capacity(BUFFER, bytes),
        at_line_start: true,
        label_start: Finder::new(if format == RdfFormat::RdfXml { "nodeID=" } else { "_:" }),
        progress: &progress,
    };
    let mut encoder = Encoder::trusting(scope);
    let mut graph = GraphName::DefaultGraph;
    let mut allowance = is_limited.then(Allowance::default);
    for quad in parser.for_reader(lines) {
        let quad = quad.and_then(|quad| {
            allowance
                .iter_mut()
                .try_for_each(|allowance| allowance.spend(quad.as_ref(), progress.borrow().bytes))?;
            Ok(quad)
        });
        let progress = &mut *progress.borrow_mut();
        let quad = match quad {
            Ok(quad) => quad,
            Err(error) => {
                let fault = locate(&error, progress.line);
                progress.hand_over(Next::Fault(fault));
                return;
            }
        };
        if C::STREAMING && progress.collected == 0 {
            encoder.hand_over();
        }
        progress.collector.add(quad.as_ref(), progress.line, &mut encoder);
        let at_top_level =
            quad.graph_name != graph || graph.is_default_graph() && quad.subject.is_named_node();
        if C::STREAMING && at_top_level && !progress.has_random_labels {
            encoder.forget_old_nameless_nodes();
        }
        graph = quad.graph_name;
        progress.collected += 1;
        if progress.collected == LARGEST_BATCH && progress.hand_over(Next::More).is_none() {
            return;
        }
    }
    progress.into_inner().hand_over(Next::End);
}

pub(super) fn locate(error: &RdfParseError, current_line: u64) -> Fault {
    let text = error.to_string();
    match error {
        RdfParseError::Syntax(error) if let Some(location) = error.location() => {
            // The libraries begin their text with the place, which we give in our own way.
            let cause =
                text.split_once(": ").filter(|(place, _)| place.contains("line ")).map(|(_, cause)| cause);
            Fault {
                column: Some(location.start.column + 1),
                ..Fault::at(location.start.line + 1, cause.unwrap_or(&text))
            }
        }
        _ => Fault::at(current_line.max(1), text),
    }
}

struct Lines<'a, 'b, C: Collector> {
    bytes: BufReader<Bytes>,
    at_line_start: bool,
    label_start: Finder<'static>,
    progress: &'a RefCell<Progress<'b, C>>,
}

impl<C: Collector> Read for Lines<'_, '_, C> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let progress = &mut *self.progress.borrow_mut();
        // A pipe may now keep us waiting, and what it has sent must not wait with us.
        if self.bytes.buffer().is_empty() && progress.collected > 0 {
            progress.hand_over(Next::More).ok_or(io::ErrorKind::BrokenPipe)?;
        }
        let available = self.bytes.fill_buf()?;
        let available = &available[..available.len().min(buffer.len())];
        let end =
            if C::STREAMING { memchr::memchr(b'\n', available) } else { memchr::memrchr(b'\n', available) };
        let line = end.map_or(available, |end| &available[..=end]);
        if let Some((last, rest)) = line.split_last() {
            progress.line += u64::from(self.at_line_start)
                + if C::STREAMING { 0 } else { memchr::memchr_iter(b'\n', rest).count() as u64 };
            self.at_line_start = *last == b'\n';
        }
        // One more byte is skipped, for the quote of an XML attribute.
        let skip = self.label_start.needle().len() + 1;
        let mut labels = self.label_start.find_iter(line).filter_map(|start| line.get(start + skip..));
        progress.has_random_labels |= labels.any(looks_random);
        let length = line.len();
        buffer[..length].copy_from_slice(line);
        progress.bytes += length as u64;
        self.bytes.consume(length);
        Ok(length)
    }
}
