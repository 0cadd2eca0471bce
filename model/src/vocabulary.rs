//! The namespaces that Tripletide gives a meaning to.

use crate::Term;

/// The RDF namespace.
pub const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
/// The RDF Schema namespace.
pub const RDFS: &str = "http://www.w3.org/2000/01/rdf-schema#";
/// The OWL namespace.
pub const OWL: &str = "http://www.w3.org/2002/07/owl#";
/// The XML Schema namespace.
pub const XSD: &str = "http://www.w3.org/2001/XMLSchema#";
/// The property that gives an event its time, unless another is named.
pub const GENERATED_AT_TIME: &str = "http://www.w3.org/ns/prov#generatedAtTime";

/// The property that gives an event its source, unless another is named.
pub const ATTRIBUTED_TO: &str = "http://www.w3.org/ns/prov#wasAttributedTo";
/// Tripletide's own namespace.
pub const OWN: &str = "urn:tripletide:";

/// The IRI of a name in Tripletide's own namespace.
pub fn own(name: &str) -> Term {
    Term::iri(&format!("{OWN}{name}"))
}

/// The prefixes that need no declaring where terms are shown.
pub const PREFIXES: [(&str, &str); 4] = [("rdf:", RDF), ("rdfs:", RDFS), ("owl:", OWL), ("xsd:", XSD)];

/// The IRI for a name such as `owl:sameAs`. A name without one of the four standard prefixes is
/// taken to be an IRI already.
pub fn expand(name: &str) -> Term {
    let expanded = PREFIXES
        .iter()
        .find_map(|(prefix, namespace)| Some(format!("{namespace}{}", name.strip_prefix(prefix)?)));
    Term::iri(expanded.as_deref().unwrap_or(name))
}

/// An IRI as a prefixed name, with whichever of the prefixes leaves least of it.
pub fn shorten(prefixes: &[(impl AsRef<str>, impl AsRef<str>)], iri: &str) -> Option<String> {
    let names = prefixes
        .iter()
        .filter_map(|(prefix, namespace)| Some((prefix, iri.strip_prefix(namespace.as_ref())?)));
    names.min_by_key(|(_, local)| local.len()).map(|(prefix, local)| format!("{}{local}", prefix.as_ref()))
}

/// A term as people are shown it: in Turtle, with these prefixes and the four standard ones.
pub fn abbreviate(term: &Term, prefixes: &[(String, String)]) -> String {
    let short = |iri: &str| shorten(prefixes, iri).or_else(|| shorten(&PREFIXES, iri));
    if let Some(name) = term.as_iri().and_then(short) {
        return name;
    }
    let text = term.to_string();
    match (text.rsplit_once("\"^^<"), term.datatype().and_then(short)) {
        _ if term.is_bare() => term.lexical().into_owned(),
        (Some((value, _)), Some(datatype)) if term.as_string().is_none() => format!("{value}\"^^{datatype}"),
        _ => text,
    }
}
