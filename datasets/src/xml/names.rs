//! The IRIs that stand for the names of XML, and those of the triples that keep its layout.

use std::sync::{Arc, LazyLock};

use oxiri::Iri;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tripletide_model::Term;
use tripletide_model::vocabulary::{OWN, RDF, expand, own};

use super::element::{Binding, Name, XML};
use crate::FIELD_NAMESPACE;

/// What comes before an attribute's name, and before a prefix that is declared.
pub(super) const ATTRIBUTE: &str = "urn:tripletide:attribute:";
pub(super) const PREFIX: &str = "urn:tripletide:xmlns:";

pub(super) struct Layout {
    /// Gives the name of an event's outermost element.
    pub element: Term,
    pub is_a: Term,
    pub value: Term,
    /// The name and the exact text of a child that one property and its value do not show.
    pub predicate: Term,
    pub object: Term,
}

pub(super) static LAYOUT: LazyLock<Layout> = LazyLock::new(|| {
    let [is_a, value, predicate, object] =
        ["rdf:type", "rdf:value", "rdf:predicate", "rdf:object"].map(expand);
    Layout { element: own("element"), is_a, value, predicate, object }
});

/// The property of the child at a position, from 1.
pub(super) fn member(position: usize) -> Term {
    Term::iri(&format!("{RDF}_{position}"))
}

pub(super) fn position_of(property: &str) -> Option<usize> {
    property.strip_prefix(RDF)?.strip_prefix('_')?.parse().ok()
}

fn starts_name(letter: char) -> bool {
    matches!(letter, 'A'..='Z' | '_' | 'a'..='z' | '\u{c0}'..='\u{2ff}' | '\u{370}'..='\u{1fff}' | '\u{200c}' | '\u{200d}'
        | '\u{2070}'..='\u{218f}' | '\u{2c00}'..='\u{2fef}' | '\u{3001}'..='\u{d7ff}' | '\u{f900}'..='\u{fdcf}'
        | '\u{fdf0}'..='\u{ffef}' | '\u{10000}'..='\u{dfffd}')
        && !matches!(letter, '\u{d7}' | '\u{f7}' | '\u{37e}')
        && u32::from(letter) & 0xfffe != 0xfffe
}

fn continues_name(letter: char) -> bool {
    starts_name(letter)
        || matches!(letter, '-' | '.' | '0'..='9' | '\u{b7}' | '\u{300}'..='\u{36f}' | '\u{203f}' | '\u{2040}')
}

/// Whether it is an NCName that an IRI can end with.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(starts_name) && text.chars().all(continues_name)
}

/// What comes before a local name in its IRI.
fn stem(namespace: &str) -> String {
    let joined = format!("{namespace}{}", if namespace.ends_with(['/', '#', ':']) { "" } else { "#" });
    match namespace {
        "" => FIELD_NAMESPACE.into(),
        _ if Iri::parse(format!("{joined}a")).is_ok() => joined,
        _ => format!("{OWN}namespace:{}#", utf8_percent_encode(namespace, NON_ALPHANUMERIC)),
    }
}

impl Name {
    pub(super) fn property(&self, is_attribute: bool) -> Term {
        let stem =
            if is_attribute && self.namespace.is_empty() { String::new() } else { stem(&self.namespace) };
        Term::iri(&[if is_attribute { ATTRIBUTE } else { "" }, &stem, &self.local].concat())
    }

    /// The name that an IRI stands for, if it ends with one. The namespaces in scope show how its own was spelled.
    pub(super) fn of(iri: &str, scope: &[Binding]) -> Option<Self> {
        let local = iri[iri.trim_end_matches(continues_name).len()..]
            .trim_start_matches(|letter| !starts_name(letter));
        let start = &iri[..iri.len() - local.len()];
        let is_plainly =
            |namespace: &str| start.strip_suffix('#').unwrap_or(start) == namespace.trim_end_matches('#');
        let mut declared = scope.iter().rev().map(|(_, namespace)| &**namespace).chain([XML]);
        let namespace = declared
            .find(|namespace| (is_plainly(namespace) || start.starts_with(OWN)) && stem(namespace) == start);
        let bare = start.strip_suffix('#').filter(|bare| !bare.ends_with(['/', ':']));
        let namespace = namespace.or(bare).unwrap_or(if start == FIELD_NAMESPACE { "" } else { start });
        (!local.is_empty()).then(|| Self { namespace: Arc::from(namespace), local: local.into() })
    }
}
