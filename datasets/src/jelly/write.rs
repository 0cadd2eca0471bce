//! Writes events as Jelly of version 1, which every reader knows.

use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use oxttl::NQuadsParser;
use prost::Message;
use prost::bytes::Bytes;
use tripletide_model::vocabulary::GENERATED_AT_TIME;
use tripletide_model::{Event, Term};

use super::proto::{
    Content, Entry, Frame, Iri, LOGICAL_TIMESTAMPED_GRAPHS, Literal, Node, Options, PHYSICAL_QUADS, Quad, Row,
};
use crate::read::{graph_name, terms};

/// The sizes of the tables, which are within what Jena, RDF4J and pyjelly accept by default.
const NAMES: u32 = 4000;
const PREFIXES: u32 = 150;
const DATATYPES: u32 = 32;
const FLAT_QUADS: i32 = 2;
const QUADS_TO_A_FRAME: usize = 256;

/// A lookup table whose entries are replaced in turn.
struct Ring {
    ids: HashMap<Arc<str>, u32>,
    texts: Vec<Arc<str>>,
    size: u32,
    last_id: u32,
}

impl Ring {
    fn new(size: u32) -> Self {
        Self { ids: HashMap::default(), texts: Vec::new(), size, last_id: 0 }
    }

    fn id(&mut self, text: &str, row: fn(Entry) -> Content, rows: &mut Vec<Row>) -> u32 {
        // The rest of a statement could replace the next few entries before it is written.
        let is_safe = |id: &&u32| !(1..=4).contains(&((**id + self.size - self.last_id) % self.size));
        if let Some(id) = self.ids.get(text).filter(is_safe) {
            return *id;
        }
        let (id, text) = (self.last_id % self.size + 1, Arc::<str>::from(text));
        let value = Bytes::copy_from_slice(text.as_bytes());
        rows.push(Row { content: Some(row(Entry { id: u32::from(id == 1), value })) });
        match self.texts.get_mut(id as usize - 1) {
            Some(slot) => {
                let old = std::mem::replace(slot, Arc::clone(&text));
                if self.ids.get(&old) == Some(&id) {
                    self.ids.remove(&old);
                }
            }
            None => self.texts.push(Arc::clone(&text)),
        }
        self.ids.insert(text, id);
        self.last_id = id;
        id
    }
}

/// Writes one stream of Jelly. Streams that it has written can be joined end to end.
pub struct JellyWriter {
    names: Ring,
    prefixes: Ring,
    datatypes: Ring,
    last_iri: Option<Iri>,
    last: [Option<Term>; 4],
    frame: Frame,
    bytes: Vec<u8>,
}

impl Default for JellyWriter {
    fn default() -> Self {
        Self::new(LOGICAL_TIMESTAMPED_GRAPHS)
    }
}

impl JellyWriter {
    fn new(logical_type: i32) -> Self {
        let options = Options {
            physical_type: PHYSICAL_QUADS,
            stream_type: 0,
            names: NAMES,
            prefixes: PREFIXES,
            datatypes: DATATYPES,
            logical_type,
            version: 1,
        };
        Self {
            names: Ring::new(NAMES),
            prefixes: Ring::new(PREFIXES),
            datatypes: Ring::new(DATATYPES),
            last_iri: None,
            last: Default::default(),
            frame: Frame { rows: vec![Row { content: Some(Content::Options(options)) }] },
            bytes: Vec::new(),
        }
    }

    /// Writes each event as a frame, with its timestamp if it has one.
    pub fn write_events<'a>(
        &mut self,
        mut output: impl Write,
        events: impl IntoIterator<Item = &'a Event>,
    ) -> io::Result<()> {
        let property = Term::iri(GENERATED_AT_TIME);
        for event in events {
            if event.time != crate::UNSTAMPED {
                self.add([&event.name, &property, &event.time.into(), &Term::UNBOUND]);
            }
            for [subject, predicate, object] in &event.triples {
                self.add([subject, predicate, object, &event.name]);
            }
            self.flush(&mut output)?;
        }
        Ok(())
    }

    /// Writes some N-Quads as one frame. Blank nodes keep their labels.
    pub fn write_nquads(&mut self, output: impl Write, text: &str) -> io::Result<()> {
        for quad in NQuadsParser::new().lenient().for_slice(text) {
            let quad = quad?;
            let [subject, predicate, object] = terms(quad.as_ref()).map(Term::from);
            let graph = graph_name(quad.as_ref()).map_or(Term::UNBOUND, Term::from);
            self.add([&subject, &predicate, &object, &graph]);
        }
        self.flush(output)
    }

    /// Writes a whole stream of triples, each of which may have the name of its graph as a fourth term.
    pub fn write_quads(mut output: impl Write, quads: &[impl AsRef<[Term]>]) -> io::Result<()> {
        let (mut writer, unbound) = (Self::new(FLAT_QUADS), Term::UNBOUND);
        for quads in quads.chunks(QUADS_TO_A_FRAME) {
            for quad in quads {
                writer.add([0, 1, 2, 3].map(|column| quad.as_ref().get(column).unwrap_or(&unbound)));
            }
            writer.flush(&mut output)?;
        }
        writer.flush(output)
    }

    /// Writes what is pending: the options, if there has been no event.
    pub fn flush(&mut self, mut output: impl Write) -> io::Result<()> {
        self.bytes.clear();
        if !self.frame.rows.is_empty() {
            self.frame.encode_length_delimited(&mut self.bytes)?;
            self.frame.rows.clear();
        }
        output.write_all(&self.bytes)
    }

    fn add(&mut self, terms: [&Term; 4]) {
        let [subject, predicate, object, graph] = [0, 1, 2, 3].map(|position| {
            let term = terms[position];
            (self.last[position].replace(term.clone()).as_ref() != Some(term)).then(|| self.node(term))
        });
        let quad = Quad {
            subject: subject.map(Into::into),
            predicate: predicate.map(Into::into),
            object: object.map(Into::into),
            graph: graph.map(Into::into),
        };
        self.frame.rows.push(Row { content: Some(Content::Quad(quad)) });
    }

    fn node(&mut self, term: &Term) -> Node {
        let (rows, text) = (&mut self.frame.rows, |text: &str| Bytes::copy_from_slice(text.as_bytes()));
        if let Some(iri) = term.as_iri() {
            let (prefix, name) = iri.split_at(iri.rfind(['/', '#', ':']).map_or(0, |last| last + 1));
            let prefix = self.prefixes.id(prefix, Content::Prefix, rows);
            let name = self.names.id(name, Content::Name, rows);
            let last = self.last_iri.replace(Iri { prefix, name });
            return Node::Iri(Iri {
                prefix: if last.is_some_and(|last| last.prefix == prefix) { 0 } else { prefix },
                name: if last.is_some_and(|last| last.name + 1 == name) { 0 } else { name },
            });
        }
        let (language, datatype) = match (term.as_string(), term.datatype()) {
            _ if term.is_blank() => return Node::Blank(text(&term.lexical())),
            (Some((_, language)), _) => (language.map(text), None),
            (None, Some(datatype)) => (None, Some(self.datatypes.id(datatype, Content::Datatype, rows))),
            (None, None) => return Node::Other,
        };
        Node::Literal(Literal { lexical: text(&term.lexical()), language, datatype })
    }
}
