//! The tables that a Jelly stream builds up, and the terms that are made from them.

use std::fmt::Write;

use oxrdf::BlankNodeRef;
use oxrdf::vocab::rdf;
use tripletide_model::{Term, check_iri};

use super::proto::Iri;

/// The most entries that a stream may ask for in one table.
const LARGEST_TABLE: u32 = 1 << 20;
pub(super) const NOT_RDF_1_1: &str = "quoted triples and text directions are RDF 1.2, which is not supported";

#[derive(Default)]
struct Slot {
    text: String,
    /// Tells this entry from all others of its table; 0 if it has not been set.
    serial: u64,
    /// Whether the text is an IRI.
    is_iri: bool,
    is_used: bool,
    /// For a name: the term last made of it, with the serial of its prefix and the epoch.
    made: (u64, u64, Term),
}

#[derive(Default)]
pub(super) struct Table {
    slots: Vec<Slot>,
    size: u32,
    last_id: u32,
    serial: u64,
    holds_iris: bool,
}

fn text(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| "a text is not UTF-8".into())
}

impl Table {
    pub(super) fn resize(&mut self, size: u32, holds_iris: bool) -> Result<(), String> {
        (self.size, self.holds_iris) = (size, holds_iris);
        match size {
            ..=LARGEST_TABLE => Ok(()),
            _ => Err(format!("a lookup table is larger than the limit of {LARGEST_TABLE} entries")),
        }
    }

    pub(super) fn restart(&mut self) {
        self.last_id = 0;
    }

    pub(super) fn set(&mut self, id: u32, value: &[u8]) -> Result<(), String> {
        self.last_id = if id == 0 { self.last_id + 1 } else { id };
        if self.last_id > self.size {
            return Err(format!("entry {} is outside a lookup table of {}", self.last_id, self.size));
        }
        self.slots.resize_with(self.slots.len().max(self.last_id as usize), Slot::default);
        let slot = &mut self.slots[self.last_id as usize - 1];
        text(value)?.clone_into(&mut slot.text);
        self.serial += 1;
        (slot.serial, slot.made.1, slot.is_used) = (self.serial, 0, false);
        slot.is_iri = self.holds_iris && check_iri(&slot.text).is_ok();
        Ok(())
    }

    #[inline]
    fn get(&mut self, id: u32) -> Result<&mut Slot, String> {
        let slot = self.slots.get_mut((id as usize).wrapping_sub(1)).filter(|slot| slot.serial > 0);
        slot.ok_or_else(|| format!("entry {id} of a lookup table is used before it is set"))
    }
}

#[derive(Default)]
pub(super) struct Lookups {
    pub names: Table,
    pub prefixes: Table,
    pub datatypes: Table,
    /// The prefix and the name of the last IRI.
    pub last: Iri,
    /// Terms of an earlier epoch have gone to another thread, and are not shared any further.
    pub epoch: u64,
    /// What starts each blank node's label.
    pub scope: String,
    /// How many bytes the terms made so far have.
    pub expanded: u64,
    buffer: String,
}

impl Lookups {
    #[inline]
    pub(super) fn advance(&mut self, Iri { prefix, name }: Iri) {
        self.last.prefix = if prefix == 0 { self.last.prefix } else { prefix };
        self.last.name = if name == 0 { self.last.name.wrapping_add(1) } else { name };
    }

    #[inline]
    pub(super) fn iri(&mut self, iri: Iri) -> Result<Term, String> {
        self.advance(iri);
        let name = self.names.get(self.last.name)?;
        let (prefix, serial) = match self.last.prefix {
            0 => ("", 0),
            id => self.prefixes.get(id).map(|slot| (slot.text.as_str(), slot.serial))?,
        };
        self.expanded += (prefix.len() + name.text.len()) as u64;
        if (name.made.0, name.made.1) != (serial, self.epoch) {
            self.buffer.clear();
            self.buffer.extend([prefix, &name.text]);
            check_iri(&self.buffer).map_err(|error| format!("<{}>: {error}", self.buffer))?;
            // Most names are used once, and to let go of a term that another core holds is slow.
            if !std::mem::replace(&mut name.is_used, true) {
                return Ok(Term::iri(&self.buffer));
            }
            name.made = (serial, self.epoch, Term::iri(&self.buffer));
        }
        Ok(name.made.2.clone())
    }

    /// A label may be any text, so what other syntaxes do not allow is spelled in hexadecimal.
    pub(super) fn blank(&mut self, label: &[u8]) -> Result<Term, String> {
        self.buffer.clone_from(&self.scope);
        match text(label)? {
            label if BlankNodeRef::new(label).is_ok() => self.buffer.extend(["_", label]),
            _ => label.iter().for_each(|byte| _ = write!(self.buffer, "x{byte:02x}")),
        }
        Ok(Term::blank(&self.buffer))
    }

    #[inline]
    pub(super) fn literal(
        &mut self,
        lexical: &[u8],
        language: Option<&[u8]>,
        datatype: Option<u32>,
    ) -> Result<Term, String> {
        let lexical = text(lexical)?;
        match (language, datatype) {
            (Some(tag), _) => {
                let tag = text(tag)?.to_ascii_lowercase();
                self.expanded += tag.len() as u64;
                oxilangtag::LanguageTag::parse(&*tag)
                    .map_err(|error| format!("language {tag:?}: {error}"))?;
                Ok(Term::tagged(lexical, &tag))
            }
            (None, Some(id)) => match self.datatypes.get(id)? {
                Slot { text, is_iri: true, .. } if text != rdf::LANG_STRING.as_str() => {
                    self.expanded += text.len() as u64;
                    Ok(Term::literal(lexical, text))
                }
                Slot { text, .. } => Err(format!("<{text}> cannot be a datatype")),
            },
            (None, None) => Ok(Term::string(lexical)),
        }
    }
}
