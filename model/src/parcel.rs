//! The one encoding of terms on disk and between processes: a header, events and rows, with each term written once.
//!
//! It is postcard in a zstd frame with a checksum, and does not depend on how terms are held in memory.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zstd::bulk::Compressor;

use crate::{Event, Row, Term, Timestamp};

#[derive(Serialize, Deserialize)]
enum Spelling<'a> {
    Unbound,
    Iri(&'a str),
    Blank(&'a str),
    Tagged(&'a str, &'a str),
    /// A value, and the position of its datatype.
    Typed(#[serde(borrow)] Cow<'a, str>, u32),
    /// Never stored.
    Internal(&'a str),
}

#[derive(Serialize, Deserialize)]
struct Layout<'a, H> {
    header: H,
    #[serde(borrow)]
    datatypes: Vec<&'a str>,
    terms: Vec<Spelling<'a>>,
    /// The difference of each event's time from the one before, and its number of triples.
    events: Vec<(i64, u32)>,
    row_widths: Vec<u32>,
    /// Each event's name and triples, and then the rows: 0 for the next new term, or its position plus 1.
    mentions: Vec<u32>,
}

/// What was packed.
pub struct Parcel<H> {
    /// All that is neither an event nor a row.
    pub header: H,
    /// The events.
    pub events: Vec<Arc<Event>>,
    /// The rows.
    pub rows: Vec<Row>,
}

/// Encodes a parcel.
pub fn pack<'a>(
    header: &impl Serialize,
    events: impl IntoIterator<Item = &'a Arc<Event>>,
    rows: impl IntoIterator<Item = &'a Row>,
) -> io::Result<Vec<u8>> {
    let events = events.into_iter();
    let (mut terms, mut mentions, mut datatypes) = (Vec::new(), Vec::new(), Vec::new());
    let mut positions = HashMap::with_capacity(4 * events.size_hint().0);
    let mut datatype_positions = HashMap::new();
    let mut mention = |term: &'a Term| {
        let next = positions.len() as u32 + 1;
        let position = *positions.entry(term).or_insert(next);
        mentions.push(if position == next { 0 } else { position });
        if position == next {
            terms.push(match (term.datatype(), term.as_string(), term.lexical()) {
                (_, Some((value, Some(language))), _) => Spelling::Tagged(value, language),
                (Some(datatype), _, value) => {
                    let position = datatype_positions.entry(datatype).or_insert_with(|| {
                        datatypes.push(datatype);
                        datatypes.len() as u32 - 1
                    });
                    Spelling::Typed(value, *position)
                }
                (None, _, Cow::Borrowed(iri)) if term.is_iri() => Spelling::Iri(iri),
                (None, _, Cow::Borrowed(label)) if term.is_blank() => Spelling::Blank(label),
                (None, _, Cow::Borrowed(name)) if term.is_internal() => Spelling::Internal(name),
                _ => Spelling::Unbound,
            });
        }
    };
    let mut time = 0_i64;
    let events = events.map(|event| {
        [&event.name].into_iter().chain(event.triples.as_flattened()).for_each(&mut mention);
        let before = std::mem::replace(&mut time, event.time.micros());
        (time.wrapping_sub(before), event.triples.len() as u32)
    });
    let events = events.collect();
    let row_widths = rows
        .into_iter()
        .inspect(|row| row.iter().for_each(&mut mention))
        .map(|row| row.len() as u32)
        .collect();
    let plain = postcard::to_vec(&Layout { header, datatypes, terms, events, row_widths, mentions })
        .map_err(io::Error::other)?;
    thread_local!(static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default());
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(1)?;
        compressor.include_checksum(true)?;
        compressor.compress(&plain)
    })
}

/// Decodes a parcel.
pub fn unpack<H: DeserializeOwned>(body: &[u8]) -> io::Result<Parcel<H>> {
    let plain = zstd::decode_all(body)?;
    let layout = postcard::from_bytes(&plain).map_err(io::Error::other)?;
    assemble(layout).ok_or_else(|| io::Error::other("a term is missing"))
}

fn assemble<H>(
    Layout { header, datatypes, terms, events, row_widths, mentions }: Layout<'_, H>,
) -> Option<Parcel<H>> {
    let terms = terms.into_iter().map(|spelling| {
        Some(match spelling {
            Spelling::Unbound => Term::UNBOUND,
            Spelling::Iri(iri) => Term::iri(iri),
            Spelling::Blank(label) => Term::blank(label),
            Spelling::Internal(name) => Term::internal(name),
            Spelling::Tagged(value, language) => Term::tagged(value, language),
            Spelling::Typed(value, datatype) => Term::literal(&value, datatypes.get(datatype as usize)?),
        })
    });
    let terms: Vec<_> = terms.collect::<Option<_>>()?;
    let (mut new_terms, mut mentions) = (terms.iter(), mentions.into_iter());
    let mut term = || match mentions.next()? {
        0 => new_terms.next().cloned(),
        position => terms.get(position as usize - 1).cloned(),
    };
    let mut time = 0_i64;
    let events = events.into_iter().map(|(gap, length)| {
        time = time.wrapping_add(gap);
        let (name, mut triples) = (term()?, Vec::with_capacity(length as usize));
        for _ in 0..length {
            triples.push([term()?, term()?, term()?]);
        }
        Some(Arc::new(Event { name, time: Timestamp::from_micros(time), triples }))
    });
    let events = events.collect::<Option<_>>()?;
    let rows =
        row_widths.into_iter().map(|width| (0..width).map(|_| term()).collect()).collect::<Option<_>>()?;
    Some(Parcel { header, events, rows })
}
