//! Divides the parsing of one file of N-Quads among processes that each have a copy.
//!
//! All cut it into the same chunks, and take those in turn. The helpers send their fragments to the
//! first process, which puts the events together.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::io::{self, Read, Write};
use std::mem;
use std::sync::Arc;

use foldhash::quality::FixedState;
use tripletide_model::parcel::{Parcel, pack, unpack};
use tripletide_model::{Event, Timestamp};

use super::chunks;
use super::events::ReadOptions;
use super::fragment::{Fragment, Fragmenter, Fragments};
use super::input::{Bytes, Input};
use super::statements::{Next, Statements};
use crate::error::Fault;

/// Which chunks this process parses.
pub(super) enum Division {
    /// Those that none of these helpers has. Each sends its own in order.
    Leading(Vec<Bytes>),
    /// Those whose number leaves this remainder when divided by the number of processes.
    Helping(usize, usize),
}

/// What a helper says of a chunk besides its fragments' names and triples.
type Outline = (u64, Option<Fault>, Vec<Fragment>, BTreeSet<String>);

/// Writes a message that [`read_frame`] can find the end of.
pub fn write_frame(mut to: impl Write, body: &[u8]) -> io::Result<()> {
    to.write_all(&[&(body.len() as u64).to_le_bytes(), body].concat())
}

/// Reads one message.
pub fn read_frame(mut from: impl Read) -> io::Result<Vec<u8>> {
    let (mut length, mut body) = ([0; 8], Vec::new());
    from.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let is_whole = from.take(length).read_to_end(&mut body)? as u64 == length;
    if is_whole { Ok(body) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

pub(super) fn digest(chunk: &[u8]) -> u64 {
    FixedState::default().hash_one(chunk)
}

/// Parses the share of an input that falls to one of some processes, for the first, which reads it
/// [with helpers](Input::with_helpers). Only a file of N-Quads or N-Triples has such shares.
pub fn help_to_parse(
    input: Input,
    options: &ReadOptions,
    (process, processes): (usize, usize),
    mut to: impl Write,
) -> io::Result<()> {
    let opened = input.size().map(|_| input.open()).transpose()?;
    let Some((_, bytes)) = opened.filter(|(format, _)| format.has_statement_lines()) else {
        return Ok(());
    };
    let (fragmenter, scope, threads) = (Fragmenter::for_options(options), options.scope, options.threads);
    let division = Division::Helping(process, processes);
    let statements = Statements::spawn(threads, move |outlet| {
        chunks::parse(bytes, scope, threads, division, &fragmenter, outlet)
    });
    for parsed in statements.into_parsed() {
        let Fragments { mut fragments, time_properties } = parsed.batch;
        let event = |Fragment { name, triples, .. }: &mut Fragment| {
            Arc::new(Event { name: mem::take(name), time: Timestamp::MIN, triples: mem::take(triples) })
        };
        let events: Vec<_> = fragments.iter_mut().map(event).collect();
        let fault = if let Next::Fault(fault) = parsed.next { Some(fault) } else { None };
        let outline: Outline = (parsed.digest, fault, fragments, time_properties);
        write_frame(&mut to, &pack(&outline, &events, [])?)?;
    }
    Ok(())
}

/// What a helper has found in a chunk, and any fault that ends it.
pub(super) fn receive(frame: &[u8], chunk: &[u8]) -> io::Result<(Fragments, Option<Fault>)> {
    let Parcel::<Outline> { header: (theirs, fault, mut fragments, time_properties), events, .. } =
        unpack(frame)?;
    if theirs != digest(chunk) {
        return Err(io::Error::other("its copy of the file is not the same"));
    }
    for (fragment, event) in fragments.iter_mut().zip(events) {
        Event { name: fragment.name, triples: fragment.triples, .. } = Arc::unwrap_or_clone(event);
    }
    Ok((Fragments { fragments, time_properties }, fault))
}
