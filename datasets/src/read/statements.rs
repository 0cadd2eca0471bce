//! Runs the right parser on threads of its own, and hands over what they collect, in order.

use std::sync::atomic::AtomicU64;
use std::{io, iter, mem, thread};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use oxrdf::{GraphNameRef, QuadRef, TermRef};
use tripletide_model::{Term, Triple};

use super::allowance::Expansion;
use super::division::Division;
use super::encoder::Encoder;
use super::format::Format;
use super::input::Input;
use super::pieces::{Job, Rejected, Rejects, Whole};
use super::records::{Setting, parse_json, parse_table};
use super::{chunks, document, messages};
use crate::error::{DataError, Fault};

/// An input of fewer bytes is parsed at once, by its caller.
const WORTH_A_THREAD: u64 = 4096;

/// Gathers the statements of one stretch of input, on a parser thread.
pub(crate) trait Collector: Clone + Send + 'static {
    type Batch: Send + 'static;

    /// Whether statements come and go, and need their line, rather than all being kept.
    const STREAMING: bool;

    /// Must pass every term to `encoder`, if only to check it.
    fn add(&mut self, quad: QuadRef<'_>, line: u64, encoder: &mut Encoder);

    /// Takes the statements out of `whole`.
    fn add_whole(&mut self, whole: &mut Whole) -> Result<(), Fault>;

    /// Undoes what `add` has added, if it fails.
    fn all_or_none(&mut self, add: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault>;

    /// Notes a field that could give records their time.
    fn suggest_time(&mut self, _field: &str) {}

    fn take(&mut self) -> Self::Batch;

    /// What another process has collected from a chunk, and any fault that ends it.
    fn receive(_frame: &[u8], _chunk: &[u8]) -> io::Result<(Self::Batch, Option<Fault>)> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// What a stretch of input held, and then what comes after it.
pub(super) struct Parsed<B> {
    pub batch: B,
    pub next: Next,
    /// That of the text, if another process is to check it.
    pub digest: u64,
    pub rejected: Vec<Rejected>,
}

impl<B> Parsed<B> {
    pub(super) fn new(batch: B, next: Next) -> Self {
        Self { batch, next, digest: 0, rejected: Vec::new() }
    }
}

pub(super) enum Next {
    More,
    End,
    Fault(Fault),
}

/// The parser's end of [`Statements`]. A thread reserves its place in the order before it parses.
pub(crate) struct Outlet<B>(Sender<Receiver<Parsed<B>>>);

impl<B> Outlet<B> {
    /// Waits for room; `None` once nobody reads any more.
    pub(super) fn reserve(&self) -> Option<Sender<Parsed<B>>> {
        let (sender, receiver) = bounded(1);
        self.0.send(receiver).ok().map(|()| sender)
    }

    pub(super) fn send(&self, batch: B, next: Next) -> Option<()> {
        self.reserve()?.send(Parsed::new(batch, next)).ok()
    }
}

/// The batches of an input, in order.
pub(super) struct Statements<B> {
    places: Receiver<Receiver<Parsed<B>>>,
    after_last_batch: Next,
    /// Where bad records go, and the name of their input.
    rejects: Option<(Rejects, String)>,
}

impl<B: Send + 'static> Statements<B> {
    pub(super) fn start<C: Collector<Batch = B>>(
        mut input: Input,
        scope: usize,
        threads: usize,
        collector: C,
    ) -> Self {
        let is_short = input.size().is_some_and(|size| size < WORTH_A_THREAD);
        let threads = if is_short { 1 } else { threads };
        let rejects = input.rejects.take().map(|reject| (reject, input.name().to_owned()));
        let is_rejecting = rejects.is_some();
        let parse = move |outlet| parse(input, scope, Job { collector, outlet, threads, is_rejecting });
        if !is_short {
            return Self { rejects, ..Self::spawn(threads, parse) };
        }
        let (outlet, places) = unbounded();
        parse(Outlet(outlet));
        Self { places, after_last_batch: Next::More, rejects }
    }

    pub(super) fn spawn(threads: usize, parse: impl FnOnce(Outlet<B>) + Send + 'static) -> Self {
        let (outlet, places) = bounded(4 * threads.max(2));
        thread::spawn(move || parse(Outlet(outlet)));
        Self { places, after_last_batch: Next::More, rejects: None }
    }

    /// Every batch, with what comes after it.
    pub(super) fn into_parsed(self) -> impl Iterator<Item = Parsed<B>> {
        self.places.into_iter().map_while(|place| place.recv().ok())
    }

    /// Waits for the next batch; `None` at the end.
    pub(super) fn next(&mut self) -> Result<Option<B>, Fault> {
        match &self.after_last_batch {
            Next::End => Ok(None),
            Next::Fault(fault) => Err(fault.clone()),
            Next::More => {
                let parsed = self.places.recv().and_then(|place| place.recv());
                let parsed = parsed.map_err(|_| Fault::new("the parser stopped unexpectedly"))?;
                self.after_last_batch = parsed.next;
                if let Some((reject, file)) = &self.rejects {
                    parsed
                        .rejected
                        .into_iter()
                        .for_each(|bad| reject(Rejected { file: file.clone(), ..bad }));
                }
                Ok(Some(parsed.batch))
            }
        }
    }

    /// Whether the next batch has been read already, so that [`Self::next`] will not wait for long.
    pub(super) fn is_ready(&self) -> bool {
        !self.places.is_empty()
    }
}

fn parse<C: Collector>(mut input: Input, scope: usize, job: Job<C>) {
    let (base_iri, is_limited, is_pipe) = (input.base_iri(), input.limit.is_some(), input.size.is_none());
    let (division, options) = (Division::Leading(mem::take(&mut input.helpers)), input.records.clone());
    let (made, spellings) = (AtomicU64::new(0), &mem::take(&mut input.spellings));
    let expansion = input.limit.map(|limit| Expansion { size: input.size.unwrap_or(limit), made: &made });
    let setting = Setting { options: &options, spellings, scope, base_iri: &base_iri, expansion };
    let (format, bytes) = match input.open() {
        Ok(opened) => opened,
        Err(error) => return job.fail(error.into()),
    };
    match format {
        _ if format.has_statement_lines() => {
            chunks::parse(bytes, scope, job.threads, division, &job.collector, job.outlet)
        }
        Format::Rdf(format) => {
            document::parse(bytes, format, &base_iri, scope, is_limited, job.collector, &job.outlet)
        }
        Format::Messages => messages::parse_quads(job, bytes, scope),
        Format::JsonLdLines => messages::parse_json_ld(job, bytes, scope, &base_iri),
        Format::Jelly => crate::jelly::parse(job, bytes, scope, is_limited),
        Format::Xml => crate::xml::parse(job, bytes, &setting),
        Format::Packet => job.fail(Fault::new("a packet holds another packet")),
        Format::Csv => parse_table(job, bytes, is_pipe, &setting),
        Format::Json | Format::JsonLines => parse_json(job, bytes, format == Format::JsonLines, &setting),
    }
}

pub(crate) fn graph_name(quad: QuadRef<'_>) -> Option<TermRef<'_>> {
    match quad.graph_name {
        GraphNameRef::NamedNode(name) => Some(name.into()),
        GraphNameRef::BlankNode(name) => Some(name.into()),
        GraphNameRef::DefaultGraph => None,
    }
}

pub(crate) fn terms(quad: QuadRef<'_>) -> [TermRef<'_>; 3] {
    [quad.subject.into(), quad.predicate.into(), quad.object]
}

#[derive(Clone, Default)]
struct Quads(Vec<(Term, Triple)>);

impl Collector for Quads {
    type Batch = Vec<(Term, Triple)>;
    const STREAMING: bool = false;

    fn add(&mut self, quad: QuadRef<'_>, _line: u64, encoder: &mut Encoder) {
        let graph = graph_name(quad).map_or(Term::UNBOUND, |name| encoder.encode(name));
        self.0.push((graph, terms(quad).map(|term| encoder.encode(term))));
    }

    fn add_whole(&mut self, whole: &mut Whole) -> Result<(), Fault> {
        let graphs = whole.graphs.drain(..).flat_map(|(graph, length)| iter::repeat_n(graph, length));
        self.0.extend(graphs.zip(whole.triples.drain(..)));
        Ok(())
    }

    fn all_or_none(&mut self, add: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        let before = self.0.len();
        add(self).inspect_err(|_| self.0.truncate(before))
    }

    fn take(&mut self) -> Self::Batch {
        mem::take(&mut self.0)
    }
}

/// Visits each triple of an input with the name of its graph, if that is not the default one.
/// Inputs with different `scope`s share no blank nodes.
pub fn read_quads(
    input: Input,
    scope: usize,
    mut visit: impl FnMut(Option<&Term>, &Triple),
) -> Result<(), DataError> {
    read_quads_in_batches(input, scope, |quads| {
        quads.iter().for_each(|(graph, triple)| visit(graph.is_bound().then_some(graph), triple));
    })
}

/// Like [`read_quads`], many at a time. The default graph's name is unbound.
pub fn read_quads_in_batches(
    input: Input,
    scope: usize,
    mut visit: impl FnMut(&[(Term, Triple)]),
) -> Result<(), DataError> {
    let name = input.name().to_owned();
    let mut statements = Statements::start(input, scope, super::events::default_threads(), Quads::default());
    while let Some(quads) = statements.next().map_err(|fault| fault.within(&name))? {
        visit(&quads);
    }
    Ok(())
}
