//! RDF in messages that each have blank nodes of their own: RDF Messages in N-Quads, and lines of JSON-LD.

use std::ops::Range;
use std::sync::Arc;

use oxrdfio::{RdfFormat, RdfParser};
use serde_json::{Map, Value};
use tripletide_model::Term;

use super::allowance::Allowance;
use super::document::locate;
use super::encoder::Encoder;
use super::format::JSON_LD;
use super::input::Bytes;
use super::pieces::{Cutter, Job, Lines, Piece, PieceReader, Whole, utf8};
use super::records::json_fault;
use super::statements::{Collector, graph_name, terms};
use crate::error::Fault;

const CONTEXT: &str = "@context";

/// An earlier draft of RDF Messages has a comment for a delimiter, and no version.
pub(super) fn opens_messages(line: &[u8]) -> bool {
    is_version(line) || line.starts_with(b"#") && is_delimiter(line)
}

fn is_version(line: &[u8]) -> bool {
    line.starts_with(b"VERSION") && memchr::memmem::find(line, b"-messages").is_some()
}

fn is_delimiter(line: &[u8]) -> bool {
    match (line.strip_prefix(b"MESSAGE"), line.strip_prefix(b"#")) {
        (Some(rest), _) => matches!(rest.trim_ascii(), [] | [b'#', ..]),
        (_, comment) => comment.is_some_and(|comment| comment.trim_ascii_start().starts_with(b"@message")),
    }
}

/// Parses one message at a time.
pub(super) struct MessageReader {
    encoder: Encoder,
    base_iri: String,
    pub whole: Whole,
}

impl MessageReader {
    pub(super) fn new(scope: usize, base_iri: &str) -> Self {
        Self { encoder: Encoder::trusting(scope), base_iri: base_iri.into(), whole: Whole::default() }
    }

    /// Leaves the statements in `whole`.
    fn parse(&mut self, format: RdfFormat, text: &[u8], piece: &Piece) -> Result<(), Fault> {
        let parser = RdfParser::from_format(format);
        let parser = parser.clone().with_base_iri(&self.base_iri).unwrap_or(parser);
        (self.whole.name, self.whole.line) = (self.encoder.begin_message(piece.number), piece.line);
        self.whole.clear();
        let mut allowance = Allowance::default();
        for quad in parser.for_slice(text) {
            let quad = quad.map_err(|error| match locate(&error.into(), 1) {
                fault if format == JSON_LD => Fault::new(fault.cause),
                fault => Fault { line: fault.line.map(|line| piece.line + line - 1), ..fault },
            })?;
            allowance.spend(quad.as_ref(), text.len() as u64)?;
            let graph = graph_name(quad.as_ref()).map_or(Term::UNBOUND, |name| self.encoder.encode(name));
            self.whole.push(&graph, terms(quad.as_ref()).map(|term| self.encoder.encode(term)));
        }
        Ok(())
    }

    /// Leaves in `whole` what some JSON means under a context, besides its own.
    pub(super) fn parse_json_ld(
        &mut self,
        mut document: Value,
        context: Option<&Value>,
        piece: &Piece,
    ) -> Result<(), Fault> {
        if let Some(context) = context {
            let mut object = match document {
                Value::Object(object) => object,
                nodes => Map::from_iter([("@graph".into(), nodes)]),
            };
            let contexts = [Some(context.clone()), object.remove(CONTEXT)].into_iter().flatten();
            let contexts = contexts.flat_map(|context| match context {
                Value::Array(several) => several,
                one => vec![one],
            });
            object.insert(CONTEXT.into(), contexts.collect());
            document = object.into();
        }
        self.parse(JSON_LD, document.to_string().as_bytes(), piece)
    }
}

pub(super) fn parse_quads<C: Collector>(job: Job<C>, bytes: Bytes, scope: usize) {
    job.run(Delimited(Lines::new(bytes)), || MessageReader::new(scope, ""));
}

struct Delimited(Lines);

impl Cutter for Delimited {
    type Content = Vec<u8>;

    fn clear(&mut self, text: &mut Vec<u8>) {
        text.clear();
    }

    fn cut(&mut self, text: &mut Vec<u8>) -> Result<Option<(Range<usize>, u64)>, Fault> {
        let (start, first_line) = (text.len(), self.0.line);
        loop {
            let end = text.len();
            if !self.0.append(text, start)? {
                return Ok((end > start).then_some((start..end, first_line)));
            }
            let line = text[end..].trim_ascii();
            if is_delimiter(line) {
                return Ok(Some((start..end, first_line)));
            } else if is_version(line) {
                text.truncate(end);
                text.push(b'\n');
            }
        }
    }

    fn should_pause(&self, text: &Vec<u8>) -> bool {
        self.0.should_pause(text) || memchr::memmem::find(self.0.bytes.buffer(), b"MESSAGE").is_none()
    }

    fn quote(text: &Vec<u8>, piece: &Piece) -> String {
        Lines::quote(text, piece)
    }
}

impl PieceReader<Vec<u8>> for MessageReader {
    fn renew(&mut self) {
        self.encoder.hand_over();
    }

    fn read(&mut self, text: &Vec<u8>, piece: &Piece, collector: &mut impl Collector) -> Result<(), Fault> {
        self.parse(RdfFormat::NQuads, &text[piece.range.clone()], piece)?;
        collector.add_whole(&mut self.whole)
    }
}

pub(super) fn parse_json_ld<C: Collector>(job: Job<C>, bytes: Bytes, scope: usize, base_iri: &str) {
    let cutter = InContext { lines: Lines::new(bytes), context: None };
    job.run(cutter, || MessageReader::new(scope, base_iri));
}

/// A line with nothing but a context sets that of the lines after it.
struct InContext {
    lines: Lines,
    context: Option<Arc<Value>>,
}

#[derive(Default)]
struct Documents {
    text: Vec<u8>,
    /// Each context with the offset from which it holds.
    contexts: Vec<(usize, Arc<Value>)>,
}

impl Cutter for InContext {
    type Content = Documents;

    fn clear(&mut self, Documents { text, contexts }: &mut Documents) {
        text.clear();
        *contexts = self.context.iter().map(|context| (0, Arc::clone(context))).collect();
    }

    fn cut(&mut self, documents: &mut Documents) -> Result<Option<(Range<usize>, u64)>, Fault> {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct OnlyContext {
            #[serde(rename = "@context")]
            context: Value,
        }
        let piece = self.lines.cut(&mut documents.text)?;
        if let Some((range, _)) = &piece
            && let Ok(OnlyContext { context }) = serde_json::from_slice(&documents.text[range.clone()])
        {
            documents.contexts.push((range.end, Arc::clone(self.context.insert(Arc::new(context)))));
        }
        Ok(piece)
    }

    fn should_pause(&self, documents: &Documents) -> bool {
        self.lines.should_pause(&documents.text)
    }

    fn quote(documents: &Documents, piece: &Piece) -> String {
        Lines::quote(&documents.text, piece)
    }
}

impl PieceReader<Documents> for MessageReader {
    fn read(
        &mut self,
        lines: &Documents,
        piece: &Piece,
        collector: &mut impl Collector,
    ) -> Result<(), Fault> {
        let text = utf8(&lines.text[piece.range.clone()])?;
        let document = serde_json::from_str(text).map_err(|error| json_fault(&error, piece))?;
        let context = lines.contexts.iter().rfind(|(from, _)| *from <= piece.range.start);
        self.parse_json_ld(document, context.map(|(_, context)| &**context), piece)?;
        collector.add_whole(&mut self.whole)
    }
}
