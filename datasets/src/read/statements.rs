//! Runs the right parser on threads of its own, and hands over what they collect, in order.

use std::{io, mem, thread};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use oxrdf::{GraphNameRef, QuadRef, TermRef};
use oxrdfio::RdfFormat;
use tripletide_model::{Term, Triple};

use super::division::Division;
use super::encoder::Encoder;
use super::input::Input;
use super::{chunks, document};
use crate::error::{DataError, Fault};

/// An input of fewer bytes is parsed at once, by its caller.
const WORTH_A_THREAD: u64 = 4096;

/// Gathers the statements of one stretch of input, on a parser thread.
pub(super) trait Collector: Clone + Send + 'static {
    type Batch: Send + 'static;

    /// Whether statements come and go, and need their line, rather than all being kept.
    const STREAMING: bool;

    /// Must pass every term to `encoder`, if only to check it.
    fn add(&mut self, quad: QuadRef<'_>, line: u64, encoder: &mut Encoder);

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
}

pub(super) enum Next {
    More,
    End,
    Fault(Fault),
}

/// The parser's end of [`Statements`]. A thread reserves its place in the order before it parses.
pub(super) struct Outlet<B>(Sender<Receiver<Parsed<B>>>);

impl<B> Outlet<B> {
    /// Waits for room; `None` once nobody reads any more.
    pub(super) fn reserve(&self) -> Option<Sender<Parsed<B>>> {
        let (sender, receiver) = bounded(1);
        self.0.send(receiver).ok().map(|()| sender)
    }

    pub(super) fn send(&self, batch: B, next: Next) -> Option<()> {
        self.reserve()?.send(Parsed { batch, next, digest: 0 }).ok()
    }
}

/// The batches of an input, in order.
pub(super) struct Statements<B> {
    places: Receiver<Receiver<Parsed<B>>>,
    after_last_batch: Next,
}

impl<B: Send + 'static> Statements<B> {
    pub(super) fn start<C: Collector<Batch = B>>(
        mut input: Input,
        scope: usize,
        threads: usize,
        mut collector: C,
    ) -> Self {
        let is_short = input.size().is_some_and(|size| size < WORTH_A_THREAD);
        let threads = if is_short { 1 } else { threads };
        let parse = move |outlet: Outlet<B>| {
            let (base_iri, is_limited) = (input.base_iri(), input.limit.is_some());
            let division = Division::Leading(mem::take(&mut input.helpers));
            match input.open() {
                Ok((RdfFormat::NQuads | RdfFormat::NTriples, bytes)) => {
                    chunks::parse(bytes, scope, threads, division, &collector, outlet);
                }
                Ok((format, bytes)) => {
                    document::parse(bytes, format, &base_iri, scope, is_limited, collector, &outlet)
                }
                Err(error) => drop(outlet.send(collector.take(), Next::Fault(error.into()))),
            }
        };
        if !is_short {
            return Self::spawn(threads, parse);
        }
        let (outlet, places) = unbounded();
        parse(Outlet(outlet));
        Self { places, after_last_batch: Next::More }
    }

    pub(super) fn spawn(threads: usize, parse: impl FnOnce(Outlet<B>) + Send + 'static) -> Self {
        let (outlet, places) = bounded(4 * threads.max(2));
        thread::spawn(move || parse(Outlet(outlet)));
        Self { places, after_last_batch: Next::More }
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
                Ok(Some(parsed.batch))
            }
        }
    }

    /// Whether the next batch has been read already, so that [`Self::next`] will not wait for long.
    pub(super) fn is_ready(&self) -> bool {
        !self.places.is_empty()
    }
}

pub(super) fn graph_name(quad: QuadRef<'_>) -> Option<TermRef<'_>> {
    match quad.graph_name {
        GraphNameRef::NamedNode(name) => Some(name.into()),
        GraphNameRef::BlankNode(name) => Some(name.into()),
        GraphNameRef::DefaultGraph => None,
    }
}

pub(super) fn terms(quad: QuadRef<'_>) -> [TermRef<'_>; 3] {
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
    let name = input.name().to_owned();
    let mut statements = Statements::start(input, scope, super::events::default_threads(), Quads::default());
    while let Some(quads) = statements.next().map_err(|fault| fault.within(&name))? {
        for (graph, triple) in &quads {
            visit(graph.is_bound().then_some(graph), triple);
        }
    }
    Ok(())
}
