//! Decodes Jelly's frames, in order, since each builds on the lookup tables of those before it.

use prost::Message;
use tripletide_model::{Term, Triple, is_legal};

use super::columns::cells;
use super::lookups::{Lookups, NOT_RDF_1_1};
use super::proto::{Columns, Options};
use super::rows::{each_field, fields, iri};
use crate::read::{Framing, Whole, check_expansion};

/// A few bytes can ask for any number of repeated rows.
const MOST_ROWS: u32 = 1 << 22;

// The tags of the kinds of row.
const OPTIONS: u32 = 1;
const TRIPLE: u32 = 2;
const QUAD: u32 = 3;
const GRAPH_START: u32 = 4;
const GRAPH_END: u32 = 5;
const NAMESPACE: u32 = 6;
const NAME: u32 = 9;
const DATATYPE: u32 = 11;
// The kinds of term.
const IRI: u32 = 0;
const BLANK: u32 = 1;
const LITERAL: u32 = 2;
const DEFAULT_GRAPH: u32 = 2;

#[derive(Default)]
pub(super) struct Decoder {
    scope: usize,
    is_limited: bool,
    size: u64,
    options: Option<Options>,
    lookups: Lookups,
    /// The last triple of the frames before, and the graph of the last statement.
    last: Triple,
    graph: Term,
    messages: u64,
    framing: Framing,
    whole: Whole,
}

/// Takes the statements of a message, and leaves none.
type Keep<'a> = dyn FnMut(&mut Whole) + 'a;

impl Decoder {
    pub(super) fn new(scope: usize, is_limited: bool) -> Self {
        let mut decoder = Self { scope, is_limited, ..Self::default() };
        decoder.lookups.scope = format!("b{scope}");
        decoder
    }

    /// Stops sharing the text of the terms made so far, which have gone to another thread.
    pub(super) fn renew(&mut self) {
        self.lookups.epoch += 1;
    }

    pub(super) fn frame(&mut self, bytes: &[u8], line: u64, keep: &mut Keep<'_>) -> Result<(), String> {
        self.size += bytes.len() as u64;
        let mut columns = None;
        each_field(bytes, |tag, _, bytes| match tag {
            1 => each_field(bytes, |kind, _, row| self.row(kind, row)),
            2 => Columns::decode(bytes).map(|found| columns = Some(found)).map_err(|error| error.to_string()),
            _ => Ok(()),
        })?;
        columns.iter().try_for_each(|columns| self.columns(columns, line, keep))?;
        self.hand_over(line, keep);
        Ok(())
    }

    fn hand_over(&mut self, line: u64, keep: &mut Keep<'_>) {
        let Some(last) = self.whole.triples.last() else { return };
        self.last.clone_from(last);
        self.messages += 1;
        if !self.whole.has_graphs() {
            self.whole.name = Term::blank(&format!("b{}r{}", self.scope, self.messages));
        }
        (self.whole.line, self.whole.framing) = (line, self.framing);
        keep(&mut self.whole);
    }

    fn configure(&mut self, options: Options) -> Result<(), String> {
        if options.version > 3 {
            return Err(format!("version {} is later than 3, the last that is supported", options.version));
        }
        let Lookups { names, prefixes, datatypes, .. } = &mut self.lookups;
        names.resize(options.names, false)?;
        prefixes.resize(options.prefixes, false)?;
        datatypes.resize(options.datatypes, true)?;
        if options.version == 3 {
            [names, prefixes, datatypes].into_iter().for_each(|table| table.restart());
        }
        // The last digit of a logical type says whether frames are graphs or datasets.
        let is_grouped = options.stream_type == 1 || matches!(options.logical_type % 10, 3 | 4);
        self.framing = if is_grouped { Framing::Message } else { Framing::None };
        self.options = Some(options);
        Ok(())
    }

    #[inline]
    fn row(&mut self, kind: u32, row: &[u8]) -> Result<(), String> {
        match kind {
            OPTIONS => self.configure(Options::decode(row).map_err(|error| error.to_string())?)?,
            _ if self.options.is_none() => return Err("the stream does not start with its options".into()),
            TRIPLE | QUAD => self.statement(row)?,
            GRAPH_START => {
                self.graph = match fields(row)? {
                    [Some((_, name)), _] => self.term(IRI, name)?,
                    [_, Some((_, label))] => self.term(BLANK, label)?,
                    _ => Term::UNBOUND,
                }
            }
            GRAPH_END => self.graph = Term::UNBOUND,
            NAMESPACE if let [_, Some((_, name))] = fields(row)? => self.lookups.advance(iri(name)?),
            NAME..=DATATYPE => {
                let Lookups { names, prefixes, datatypes, .. } = &mut self.lookups;
                let [(id, _), (_, value)] = fields(row)?.map(Option::unwrap_or_default);
                [names, prefixes, datatypes][(kind - NAME) as usize].set(id, value)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Each position has four tags, one for each kind of term. One that is absent is as in the statement before.
    #[inline]
    fn statement(&mut self, row: &[u8]) -> Result<(), String> {
        let mut given = [None; 4];
        each_field(row, |tag, _, bytes| {
            given
                .get_mut((tag as usize - 1) / 4)
                .into_iter()
                .for_each(|term| *term = Some(((tag - 1) % 4, bytes)));
            Ok(())
        })?;
        let mut triple = Triple::default();
        for (position, term) in triple.iter_mut().enumerate() {
            *term = match given[position] {
                Some((kind, bytes)) => self.term(kind, bytes)?,
                None => self.whole.triples.last().unwrap_or(&self.last)[position].clone(),
            };
        }
        match given[3] {
            Some((DEFAULT_GRAPH, _)) => self.graph = Term::UNBOUND,
            Some((kind, bytes)) => self.graph = self.term(kind, bytes)?,
            None => {}
        }
        self.add(triple)
    }

    #[inline(always)]
    fn term(&mut self, kind: u32, bytes: &[u8]) -> Result<Term, String> {
        match kind {
            IRI => self.lookups.iri(iri(bytes)?),
            BLANK => self.lookups.blank(bytes),
            LITERAL => {
                let [lexical, language, datatype] = fields(bytes)?;
                let (language, datatype) = (language.map(|(_, tag)| tag), datatype.map(|(id, _)| id));
                self.lookups.literal(lexical.unwrap_or_default().1, language, datatype)
            }
            _ => Err(NOT_RDF_1_1.into()),
        }
    }

    #[inline(always)]
    fn add(&mut self, triple: Triple) -> Result<(), String> {
        if !is_legal(triple.each_ref()) || !triple.iter().all(Term::is_bound) || self.graph.is_literal() {
            return Err("a statement lacks a term, or has one where RDF does not allow it".into());
        }
        if self.is_limited {
            self.lookups.expanded += 64;
            check_expansion(self.size, self.lookups.expanded).map_err(|error| error.to_string())?;
        }
        self.whole.push(&self.graph, triple);
        Ok(())
    }

    fn columns(&mut self, batch: &Columns, line: u64, keep: &mut Keep<'_>) -> Result<(), String> {
        if batch.rows > MOST_ROWS {
            return Err(format!("it has more statements than the limit of {MOST_ROWS}"));
        }
        let Lookups { names, prefixes, datatypes, .. } = &mut self.lookups;
        for (table, runs) in
            [(names, &batch.names), (prefixes, &batch.prefixes), (datatypes, &batch.datatypes)]
        {
            for run in runs {
                let ids = [run.id].into_iter().chain(std::iter::repeat(0));
                ids.zip(&run.values).try_for_each(|(id, value)| table.set(id, value))?;
            }
        }
        let columns = [&batch.subjects, &batch.predicates, &batch.objects, &batch.graphs];
        let [subjects, predicates, objects, graphs] =
            columns.map(|column| cells(column.as_ref(), batch.rows as usize, &mut self.lookups));
        let mut columns = [subjects?, predicates?, objects?, graphs?].map(Vec::into_iter);
        let has_messages = self.options.as_ref().is_some_and(|options| options.stream_type == 1);
        for length in batch.message_lengths.iter().chain([&batch.rows]) {
            for _ in 0..columns[0].len().min(*length as usize) {
                let mut quad = columns.each_mut().map(|column| column.next().unwrap_or_default());
                for node in quad.iter_mut().filter(|term| has_messages && term.is_blank()) {
                    *node = Term::blank(&format!("m{}{}", self.messages, node.lexical()));
                }
                let [subject, predicate, object, graph] = quad;
                self.graph = graph;
                self.add([subject, predicate, object])?;
            }
            self.hand_over(line, keep);
        }
        Ok(())
    }
}
