//! Turns the parsers' terms into ours.
//!
//! A small cache of recent IRIs lets repeated ones share their text, and lets the quick, lenient
//! N-Quads parser be used with each IRI checked once rather than at every mention.

use std::fmt::Write;
use std::hash::BuildHasher;
use std::mem;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use oxrdf::vocab::rdf;
use oxrdf::{BlankNodeRef, TermRef};
use tripletide_model::{Term, check_iri};

const CACHE_SLOTS: usize = 1 << 12;
/// Most messages are small, so the cache starts with this many, and grows as IRIs miss it.
const FIRST_SLOTS: usize = 1 << 6;
/// How many nameless nodes may come between two mentions of one, across top-level statements.
const GENERATION: usize = 50_000;

/// The state of one parser thread.
pub(crate) struct Encoder {
    cache: Vec<Slot>,
    misses: usize,
    /// The slots that have a term.
    kept: Vec<usize>,
    hasher: RandomState,
    /// Whether the parser has already checked IRIs and language tags.
    trusted: bool,
    found_invalid: bool,
    /// Keeps the blank nodes of different files and messages apart.
    scope: String,
    label: String,
    nameless: Option<Nameless>,
}

/// A valid IRI's hash, and the IRI itself if it has been kept lately.
#[derive(Clone, Default)]
struct Slot {
    hash: u64,
    term: Term,
}

/// Numbers the nodes written as `[]`, which the parsers label at random, in order of appearance.
#[derive(Default)]
struct Nameless {
    count: u64,
    recent: HashMap<u128, u64>,
    older: HashMap<u128, u64>,
}

impl Encoder {
    /// For a parser that checks nothing and invents no labels.
    pub(super) fn checking(scope: usize) -> Self {
        Self {
            cache: vec![Slot::default(); FIRST_SLOTS],
            misses: 0,
            kept: Vec::new(),
            hasher: RandomState::default(),
            trusted: false,
            found_invalid: false,
            scope: format!("b{scope}"),
            label: String::new(),
            nameless: None,
        }
    }

    /// For a parser that checks everything, and labels nameless nodes at random.
    pub(super) fn trusting(scope: usize) -> Self {
        Self { trusted: true, nameless: Some(Nameless::default()), ..Self::checking(scope) }
    }

    /// Stops sharing the text of the terms made so far, which are about to go to another thread.
    /// Counting their references from two cores at once would cost more than sharing saves.
    pub(super) fn hand_over(&mut self) {
        self.kept.drain(..).for_each(|slot| self.cache[slot].term = Term::UNBOUND);
    }

    /// Gives the terms that follow blank nodes of their own, and gives one for their event.
    pub(super) fn begin_message(&mut self, number: u64) -> Term {
        self.scope.truncate(self.scope.find('m').unwrap_or(self.scope.len()));
        let _ = write!(self.scope, "m{number}");
        self.nameless = Some(Nameless::default());
        Term::blank(&self.scope)
    }

    /// Whether any term since the last call was invalid.
    pub(super) fn take_found_invalid(&mut self) -> bool {
        mem::take(&mut self.found_invalid)
    }

    /// Lets go of nameless nodes long unmentioned. Call between top-level statements.
    pub(super) fn forget_old_nameless_nodes(&mut self) {
        if let Some(nameless) = self.nameless.as_mut().filter(|nameless| nameless.recent.len() > GENERATION) {
            nameless.older = mem::take(&mut nameless.recent);
        }
    }

    #[inline]
    pub(super) fn encode(&mut self, term: TermRef<'_>) -> Term {
        match term {
            TermRef::NamedNode(node) => {
                let slot = self.slot(node.as_str());
                let term = &mut self.cache[slot].term;
                if term.as_iri() != Some(node.as_str())
                    && !mem::replace(term, Term::iri(node.as_str())).is_bound()
                {
                    self.kept.push(slot);
                }
                term.clone()
            }
            TermRef::BlankNode(node) => self.blank(node),
            TermRef::Literal(_) => {
                self.check(term);
                term.into()
            }
        }
    }

    /// Checks a term that is not kept.
    #[inline]
    pub(super) fn check(&mut self, term: TermRef<'_>) {
        match term {
            _ if self.trusted => {}
            TermRef::NamedNode(node) => _ = self.slot(node.as_str()),
            TermRef::BlankNode(_) => {}
            TermRef::Literal(literal) => match literal.language() {
                Some(tag) => self.found_invalid |= oxilangtag::LanguageTag::parse(tag).is_err(),
                None if literal.datatype() == rdf::LANG_STRING => self.found_invalid = true,
                None => _ = self.slot(literal.datatype().as_str()),
            },
        }
    }

    #[inline]
    fn slot(&mut self, iri: &str) -> usize {
        let hash = self.hasher.hash_one(iri);
        let position = hash as usize & (self.cache.len() - 1);
        if self.cache[position].hash != hash {
            self.misses += 1;
            if self.misses == 2 * self.cache.len() && self.cache.len() < CACHE_SLOTS {
                self.cache.resize(8 * self.cache.len(), Slot::default());
            }
            if self.trusted || check_iri(iri).is_ok() {
                self.cache[position].hash = hash;
            } else {
                self.found_invalid = true;
            }
        }
        position
    }

    fn blank(&mut self, node: BlankNodeRef<'_>) -> Term {
        self.label.clear();
        let random = node.unique_id().filter(|_| looks_random(node.as_str().as_bytes()));
        let _ = match (random, &mut self.nameless) {
            (Some(id), Some(Nameless { count, recent, older })) => {
                let number = recent
                    .entry(id)
                    .or_insert_with(|| older.remove(&id).unwrap_or_else(|| mem::replace(count, *count + 1)));
                write!(self.label, "{}n{number}", self.scope)
            }
            _ => write!(self.label, "{}_{}", self.scope, node.as_str()),
        };
        Term::blank(&self.label)
    }
}

/// Whether a label could be one of the parsers' own: 128 bits in hexadecimal, less leading zeros.
pub(super) fn looks_random(label: &[u8]) -> bool {
    label.iter().take(24).filter(|byte| byte.is_ascii_hexdigit()).count() == 24
}
