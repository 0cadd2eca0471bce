//! RDF terms in sixteen bytes.
//!
//! A term is inline, or reference-counted text with a cached hash, so there is no dictionary to
//! outgrow the window. Every term has exactly one representation: only spellings that can be
//! written back letter for letter are inlined, which keeps `0` and `00` apart.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};

use arcstr::ArcStr;
use foldhash::quality::FixedState;
use oxrdf::vocab::{rdf, xsd};
use oxrdf::{BlankNodeRef, LiteralRef, NamedNodeRef, TermRef};
use serde::{Deserialize, Serialize};

/// These have one text for all threads, which is compared by its address and needs no counting.
static COMMONEST: [ArcStr; 4] = [
    arcstr::literal!("http://www.w3.org/1999/02/22-rdf-syntax-ns#type"),
    arcstr::literal!("http://www.w3.org/2000/01/rdf-schema#subClassOf"),
    arcstr::literal!("http://www.w3.org/2002/07/owl#sameAs"),
    arcstr::literal!(crate::vocabulary::GENERATED_AT_TIME),
];

/// An IRI, a blank node or a literal, or the absence of one in a row.
///
/// Terms are equal when they are spelled alike. `Ord` is quick and arbitrary; the order that
/// reports use is that of [`Ranked`](crate::Ranked).
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Term(pub(crate) Repr);

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Repr {
    #[default]
    Unbound,
    Boolean(bool),
    Integer(i64),
    /// `digits`, written with `scale` of them after the point.
    Decimal {
        scale: u8,
        digits: i64,
    },
    // The hash is split so that it fits beside the tag.
    Text {
        hash_low: u32,
        hash_high: u16,
        kind: Kind,
        text: Text,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Kind {
    Iri,
    Blank,
    String,
    Double,
    DateTime,
    /// The text is the language tag, a space, and the value.
    Tagged,
    /// The text is the datatype's IRI, a space, and the value.
    Typed,
    Internal,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Text(#[serde(deserialize_with = "crate::recent::deserialize")] ArcStr);

impl Ord for Text {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if ArcStr::ptr_eq(&self.0, &other.0) { Ordering::Equal } else { self.0.cmp(&other.0) }
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Term {
    /// What a row holds for a variable that has no value.
    pub const UNBOUND: Self = Self(Repr::Unbound);

    #[inline]
    fn text(kind: Kind, text: &str) -> Self {
        Self::of_text(kind, text.into())
    }

    #[inline]
    fn of_text(kind: Kind, text: ArcStr) -> Self {
        let hash = FixedState::with_seed(kind as u64).hash_one(text.as_str());
        let (hash_low, hash_high) = (hash as u32, (hash >> 32) as u16);
        Self(Repr::Text { hash_low, hash_high, kind, text: Text(text) })
    }

    /// An IRI. The text is not checked.
    pub fn iri(iri: &str) -> Self {
        let common = COMMONEST.iter().find(|common| common.as_str() == iri);
        Self::of_text(Kind::Iri, common.map_or_else(|| iri.into(), ArcStr::clone))
    }

    /// A blank node. The label is not checked.
    pub fn blank(label: &str) -> Self {
        Self::text(Kind::Blank, label)
    }

    /// An `xsd:string`.
    pub fn string(value: &str) -> Self {
        Self::text(Kind::String, value)
    }

    /// A string with a language tag.
    pub fn tagged(value: &str, language: &str) -> Self {
        Self::text(Kind::Tagged, &[language, value].join(" "))
    }

    /// A literal with the given spelling and datatype IRI.
    pub fn literal(value: &str, datatype: &str) -> Self {
        let inline = match datatype.strip_prefix(crate::vocabulary::XSD) {
            Some("string") => return Self::string(value),
            Some("double") => return Self::text(Kind::Double, value),
            Some("dateTime") => return Self::text(Kind::DateTime, value),
            Some("boolean") => value.parse().ok().map(Repr::Boolean),
            Some("integer") => plain_digits(value, "").map(Repr::Integer),
            Some("decimal") => {
                let (whole, fraction) = value.split_once('.').unwrap_or((value, ""));
                let digits = plain_digits(whole, fraction).filter(|_| !value.ends_with('.'));
                digits.map(|digits| Repr::Decimal { scale: fraction.len() as u8, digits })
            }
            _ => None,
        };
        inline.map_or_else(|| Self::text(Kind::Typed, &[datatype, value].join(" ")), Self)
    }

    /// A term that equals nothing that users can write, for the reasoner's own relations.
    #[doc(hidden)]
    pub fn internal(name: &str) -> Self {
        Self::text(Kind::Internal, name)
    }

    #[inline]
    pub(crate) fn parts(&self) -> Option<(Kind, &str)> {
        match &self.0 {
            Repr::Text { kind, text, .. } => Some((*kind, &text.0)),
            _ => None,
        }
    }

    #[inline]
    fn kind(&self) -> Option<Kind> {
        match &self.0 {
            Repr::Text { kind, .. } => Some(*kind),
            _ => None,
        }
    }

    /// Whether this is a term, rather than [`Term::UNBOUND`].
    #[inline]
    pub fn is_bound(&self) -> bool {
        !matches!(self.0, Repr::Unbound)
    }

    /// Whether this is an IRI.
    #[inline]
    pub fn is_iri(&self) -> bool {
        self.kind() == Some(Kind::Iri)
    }

    /// Whether this is a blank node.
    #[inline]
    pub fn is_blank(&self) -> bool {
        self.kind() == Some(Kind::Blank)
    }

    /// Whether this is a literal.
    #[inline]
    pub fn is_literal(&self) -> bool {
        self.is_bound() && !matches!(self.kind(), Some(Kind::Iri | Kind::Blank | Kind::Internal))
    }

    #[doc(hidden)]
    #[inline]
    pub fn is_internal(&self) -> bool {
        self.kind() == Some(Kind::Internal)
    }

    /// Whether Turtle writes this literal without quotes.
    pub(crate) fn is_bare(&self) -> bool {
        matches!(self.0, Repr::Boolean(_) | Repr::Integer(_) | Repr::Decimal { scale: 1.., .. })
    }

    /// The text of an IRI.
    #[inline]
    pub fn as_iri(&self) -> Option<&str> {
        self.parts().filter(|(kind, _)| *kind == Kind::Iri).map(|(_, text)| text)
    }

    /// The value and the language tag of a string, tagged or not.
    #[inline]
    pub fn as_string(&self) -> Option<(&str, Option<&str>)> {
        match self.parts()? {
            (Kind::String, value) => Some((value, None)),
            (Kind::Tagged, text) => text.split_once(' ').map(|(language, value)| (value, Some(language))),
            _ => None,
        }
    }

    /// The value of an `xsd:boolean`.
    #[inline]
    pub fn as_boolean(&self) -> Option<bool> {
        match self.0 {
            Repr::Boolean(value) => Some(value),
            _ if self.datatype() != Some(xsd::BOOLEAN.as_str()) => None,
            _ => self.lexical().parse::<oxsdatatypes::Boolean>().ok().map(bool::from),
        }
    }

    /// A literal's spelling, an IRI's text or a blank node's label.
    pub fn lexical(&self) -> Cow<'_, str> {
        match &self.0 {
            Repr::Unbound => "".into(),
            Repr::Boolean(value) => if *value { "true" } else { "false" }.into(),
            Repr::Integer(value) => spell_decimal(*value, 0).into(),
            Repr::Decimal { scale, digits } => spell_decimal(*digits, usize::from(*scale)).into(),
            Repr::Text { kind: Kind::Tagged | Kind::Typed, text, .. } => {
                text.0.split_once(' ').map_or("", |(_, value)| value).into()
            }
            Repr::Text { text, .. } => text.0.as_str().into(),
        }
    }

    /// The IRI of a literal's datatype.
    pub fn datatype(&self) -> Option<&str> {
        let known = match &self.0 {
            Repr::Unbound => return None,
            Repr::Boolean(_) => xsd::BOOLEAN,
            Repr::Integer(_) => xsd::INTEGER,
            Repr::Decimal { .. } => xsd::DECIMAL,
            Repr::Text { kind, text, .. } => match kind {
                Kind::Iri | Kind::Blank | Kind::Internal => return None,
                Kind::String => xsd::STRING,
                Kind::Double => xsd::DOUBLE,
                Kind::DateTime => xsd::DATE_TIME,
                Kind::Tagged => rdf::LANG_STRING,
                Kind::Typed => return text.0.split_once(' ').map(|(datatype, _)| datatype),
            },
        };
        Some(known.as_str())
    }

    /// The local name of a literal's datatype, if that is one of XML Schema's.
    pub fn xsd_type(&self) -> Option<&str> {
        self.datatype()?.strip_prefix(crate::vocabulary::XSD)
    }

    /// This term as `oxrdf` borrows it, given its own [`lexical`](Self::lexical) form.
    pub fn as_oxrdf<'a>(&'a self, lexical: &'a str) -> Option<TermRef<'a>> {
        Some(match (self.kind(), self.as_string()) {
            (Some(Kind::Iri), _) => NamedNodeRef::new_unchecked(lexical).into(),
            (Some(Kind::Blank), _) => BlankNodeRef::new_unchecked(lexical).into(),
            (_, Some((value, Some(language)))) => {
                LiteralRef::new_language_tagged_literal_unchecked(value, language).into()
            }
            _ => LiteralRef::new_typed_literal(lexical, NamedNodeRef::new_unchecked(self.datatype()?)).into(),
        })
    }

    /// This term as `oxrdf` owns it; `None` if it is unbound.
    pub fn to_oxrdf(&self) -> Option<oxrdf::Term> {
        self.as_oxrdf(&self.lexical()).map(TermRef::into_owned)
    }

    /// Reads the term's text, to bring it into the cache. A loop that does only this has many
    /// misses in flight at once, where one that clones or drops terms waits for each in turn.
    #[doc(hidden)]
    #[inline]
    pub fn warm(&self) {
        if let Repr::Text { text, .. } = &self.0 {
            std::hint::black_box(text.0.len());
        }
    }

    /// A well-mixed hash that is the same in every process of one build.
    #[inline]
    pub fn fingerprint(&self) -> u64 {
        let mix = |value: u64| FixedState::with_seed(0).hash_one(value);
        match self.0 {
            Repr::Text { hash_low, hash_high, .. } => u64::from(hash_high) << 32 | u64::from(hash_low),
            Repr::Unbound => 0,
            Repr::Boolean(value) => 1 + u64::from(value),
            Repr::Integer(value) => mix(value as u64),
            Repr::Decimal { scale, digits } => mix(digits as u64 ^ u64::from(scale) << 56),
        }
    }
}

/// The number that `whole` and `fraction` spell together, if [`spell_decimal`] would spell it so.
fn plain_digits(whole: &str, fraction: &str) -> Option<i64> {
    let unsigned = whole.strip_prefix('-').unwrap_or(whole);
    let padded = unsigned.len() > 1 && unsigned.starts_with('0');
    if unsigned.is_empty() || padded || fraction.len() > 18 {
        return None;
    }
    let sign = if unsigned.len() < whole.len() { -1 } else { 1 };
    let digits = unsigned.bytes().chain(fraction.bytes()).try_fold(0_i64, |digits, byte| {
        let digit = i64::from(byte.is_ascii_digit().then(|| byte - b'0')?);
        digits.checked_mul(10)?.checked_add(sign * digit)
    })?;
    (digits != 0 || sign > 0).then_some(digits)
}

fn spell_decimal(digits: i64, scale: usize) -> String {
    let mut buffer = itoa::Buffer::new();
    let unsigned = buffer.format(digits.unsigned_abs());
    let mut text = String::with_capacity(24);
    if digits < 0 {
        text.push('-');
    }
    text.extend(std::iter::repeat_n('0', (scale + 1).saturating_sub(unsigned.len())));
    text.push_str(unsigned);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}

impl Hash for Term {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.fingerprint());
    }
}

/// Writes N-Triples, and `UNDEF` for an unbound value.
impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_oxrdf(&self.lexical()) {
            Some(term) => term.fmt(f),
            None if self.is_bound() => write!(f, "#{}", self.lexical()),
            None => f.write_str("UNDEF"),
        }
    }
}

impl fmt::Debug for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<TermRef<'_>> for Term {
    fn from(term: TermRef<'_>) -> Self {
        match term {
            TermRef::NamedNode(node) => Self::iri(node.as_str()),
            TermRef::BlankNode(node) => Self::blank(node.as_str()),
            TermRef::Literal(literal) => match literal.language() {
                Some(language) => Self::tagged(literal.value(), language),
                None => Self::literal(literal.value(), literal.datatype().as_str()),
            },
        }
    }
}

macro_rules! from_oxrdf {
    ($($name:ident),*) => {$(
        impl From<&oxrdf::$name> for Term {
            fn from(term: &oxrdf::$name) -> Self {
                TermRef::from(term).into()
            }
        }

        impl From<oxrdf::$name> for Term {
            fn from(term: oxrdf::$name) -> Self {
                Self::from(&term)
            }
        }
    )*};
}

from_oxrdf!(Term, NamedNode, BlankNode, Literal, NamedOrBlankNode);

impl From<bool> for Term {
    fn from(value: bool) -> Self {
        Self(Repr::Boolean(value))
    }
}

impl From<i64> for Term {
    fn from(value: i64) -> Self {
        Self(Repr::Integer(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_is_two_words() {
        assert_eq!(size_of::<Term>(), 16);
    }

    #[test]
    fn every_spelling_survives() {
        let spellings = [
            "0",
            "-0",
            "00",
            "+1",
            "1",
            "-1",
            "1.",
            ".5",
            "0.50",
            "-0.0",
            "-0.05",
            "1.0",
            "1e3",
            "",
            "-",
            " 1",
            "1.2.3",
            "1.-2",
            "true",
            "9223372036854775807",
            "-9223372036854775808",
            "9223372036854775808",
            "0.0000000000000000001",
            "0.000000000000000001",
        ];
        for datatype in [xsd::INTEGER, xsd::DECIMAL, xsd::BOOLEAN, xsd::DOUBLE, xsd::STRING, xsd::INT] {
            for spelling in spellings {
                let literal = oxrdf::Literal::new_typed_literal(spelling, datatype);
                assert_eq!(Term::from(&literal).to_oxrdf(), Some(literal.into()));
            }
        }
    }
}
