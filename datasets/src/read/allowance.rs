//! Bounds what a small input can grow to, by compression, prefixes or XML entities.

use std::io::{self, Cursor, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use oxrdf::{QuadRef, TermRef};
use tripletide_model::Triple;

use super::input::Bytes;
use super::statements::terms;

/// What the terms of a text of this size may add up to, once they are written out in full.
fn most_expanded(size: u64) -> u64 {
    size.saturating_mul(64).clamp(64 << 20, 4 << 30)
}

/// A text that may have only so many more bytes.
pub(super) struct Limited {
    pub bytes: Bytes,
    pub limit: u64,
    pub read: u64,
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        self.read += read as u64;
        if self.read > self.limit {
            return Err(io::Error::other(format!(
                "the text is longer than the limit of {} bytes",
                self.limit
            )));
        }
        Ok(read)
    }
}

/// Bounds the text that XML entities stand for, which the parser expands before it shows any.
pub(super) fn check_entities(mut bytes: Bytes) -> io::Result<Bytes> {
    let mut text = Vec::new();
    bytes.read_to_end(&mut text)?;
    let references = |text: &[u8]| memchr::memchr_iter(b'&', text).count() as u64;
    // As the parser does, this takes each `<` to end a declaration.
    let declarations = text.split(|byte| *byte == b'<').filter(|part| part.starts_with(b"!ENTITY"));
    let longest = declarations.fold(0, |longest: u64, declaration| {
        longest.max(references(declaration).saturating_mul(longest).saturating_add(declaration.len() as u64))
    });
    check_expansion(text.len() as u64, longest.saturating_mul(references(&text)))?;
    Ok(Box::new(Cursor::new(text)))
}

pub(crate) fn check_expansion(size: u64, expanded: u64) -> io::Result<()> {
    let limit = most_expanded(size);
    if expanded > limit {
        return Err(io::Error::other(format!("the text expands to more than the limit of {limit} bytes")));
    }
    Ok(())
}

/// The size of a limited input, and how many bytes of terms its threads have made of records or of XML.
#[derive(Clone, Copy)]
pub(crate) struct Expansion<'a> {
    pub size: u64,
    pub made: &'a AtomicU64,
}

impl Expansion<'_> {
    /// The processor time that a thread may spend on mapping the input: hundreds of times what most mappings need.
    pub(crate) fn time_limit(self) -> Duration {
        Duration::from_secs(10 + (10 * self.size).div_euclid(1 << 20))
    }

    pub(crate) fn add(self, triples: &[Triple]) -> io::Result<()> {
        let bytes = triples.iter().flatten().map(|term| term.lexical().len() as u64).sum();
        // The constants of a mapping or a layout are long beside a row of CSV or an element.
        check_expansion(4 * self.size, bytes + self.made.fetch_add(bytes, Ordering::Relaxed))
    }
}

/// What a text's terms have added up to so far.
#[derive(Default)]
pub(super) struct Allowance(u64);

impl Allowance {
    /// Counts a statement from the first `size` bytes.
    pub(super) fn spend(&mut self, quad: QuadRef<'_>, size: u64) -> io::Result<()> {
        let length = |term| match term {
            TermRef::NamedNode(node) => node.as_str().len(),
            TermRef::BlankNode(node) => node.as_str().len(),
            TermRef::Literal(literal) => literal.value().len() + literal.datatype().as_str().len(),
        };
        let graph = super::statements::graph_name(quad);
        self.0 += terms(quad).into_iter().chain(graph).map(length).sum::<usize>() as u64;
        check_expansion(size, self.0)
    }
}
