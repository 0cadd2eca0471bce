//! The values and value spaces of OWL 2's datatypes, for its rules about literals.

use oxrdf::vocab::{rdf, rdfs, xsd};
use oxsdatatypes::{DateTime, TimezoneOffset};
use tripletide_model::vocabulary::{RDF, XSD};
use tripletide_model::{Numeric, Term};

const STRING_TYPES: [&str; 7] =
    ["string", "normalizedString", "token", "language", "Name", "NCName", "NMTOKEN"];
const OTHER_TYPES: [&str; 6] =
    ["boolean", "dateTime", "dateTimeStamp", "hexBinary", "base64Binary", "anyURI"];

fn is_known(datatype: &str) -> bool {
    let is_known_xsd =
        |name| STRING_TYPES.contains(&name) || OTHER_TYPES.contains(&name) || Numeric::is_type(name);
    datatype.strip_prefix(XSD).is_some_and(is_known_xsd)
        || matches!(datatype.strip_prefix(RDF), Some("langString" | "PlainLiteral" | "XMLLiteral"))
}

/// One literal for all that have this one's value; `None` if it is ill-formed or of an unknown type.
pub(super) fn canonical(term: &Term) -> Option<Term> {
    let (datatype, text) = (term.datatype()?, term.lexical());
    match (term.xsd_type().unwrap_or(datatype), term.as_numeric()) {
        _ if term.as_string().is_some() => Some(term.clone()),
        (_, Some(Numeric::Decimal(value))) if value % Numeric::DECIMAL_ONE == 0 => {
            Some(Numeric::Integer(value / Numeric::DECIMAL_ONE).into())
        }
        (_, Some(number)) => {
            // A number that is too large or too small for its type is not the one that was written.
            let has_digits = text.split(['e', 'E']).next()?.contains(|digit| ('1'..='9').contains(&digit));
            (!has_digits || number.to_f64().is_finite() && number.to_f64() != 0.0).then(|| number.into())
        }
        ("boolean", _) => term.as_boolean().map(Term::from),
        (name @ ("dateTime" | "dateTimeStamp"), _) => {
            let instant: DateTime = text.parse().ok()?;
            let instant = match instant.timezone_offset() {
                Some(_) => instant.adjust(Some(TimezoneOffset::UTC))?,
                None => (name == "dateTime").then_some(instant)?,
            };
            Some(Term::literal(&instant.to_string(), xsd::DATE_TIME.as_str()))
        }
        ("hexBinary", _) => (text.len() % 2 == 0 && text.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .then(|| Term::literal(&text.to_ascii_uppercase(), datatype)),
        ("base64Binary", _) => {
            let digits = text.replace(char::is_whitespace, "");
            let is_digit = |digit: char| digit.is_ascii_alphanumeric() || "+/".contains(digit);
            (digits.len() % 4 == 0 && digits.trim_end_matches('=').chars().all(is_digit))
                .then(|| Term::literal(&digits, datatype))
        }
        ("anyURI", _) => oxiri::IriRef::parse(&*text).is_ok().then(|| term.clone()),
        (name, _) if STRING_TYPES.contains(&name) => is_string_of(name, &text).then(|| Term::string(&text)),
        _ if datatype == rdf::XML_LITERAL.as_str() => is_xml(&text).then(|| term.clone()),
        _ if datatype.strip_prefix(RDF) == Some("PlainLiteral") => match text.rsplit_once('@')? {
            (text, "") => Some(Term::string(text)),
            (text, tag) => {
                is_string_of("language", tag).then(|| Term::tagged(text, &tag.to_ascii_lowercase()))
            }
        },
        _ => None,
    }
}

/// Whether a literal's value is one of a datatype's; `None` if that cannot be known.
pub(super) fn contains(datatype: &str, term: &Term) -> Option<bool> {
    if datatype == rdfs::LITERAL.as_str() {
        return term.is_literal().then_some(true);
    }
    term.datatype().filter(|own| is_known(own))?;
    let Some(value) = canonical(term) else { return Some(false) };
    let text = value.lexical();
    Some(match (datatype.strip_prefix(XSD).unwrap_or(datatype), value.as_numeric()) {
        ("double" | "float", _) | (_, Some(Numeric::Float(_) | Numeric::Double(_))) => {
            value.datatype() == Some(datatype)
        }
        (_, Some(_)) => Term::literal(&text, datatype).as_numeric().is_some(),
        (name, _) if STRING_TYPES.contains(&name) => {
            value.xsd_type() == Some("string") && is_string_of(name, &text)
        }
        ("dateTimeStamp", _) => value.xsd_type() == Some("dateTime") && text.ends_with('Z'),
        _ if datatype.strip_prefix(RDF) == Some("PlainLiteral") => value.as_string().is_some(),
        _ => value.datatype() == Some(datatype),
    })
}

fn is_string_of(datatype: &str, text: &str) -> bool {
    let is_name_token = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "._-:·".contains(c));
    let is_name = is_name_token && text.starts_with(|c: char| c.is_alphabetic() || "_:".contains(c));
    let is_normalised = !text.contains(['\t', '\n', '\r']);
    match datatype {
        "normalizedString" => is_normalised,
        "token" => is_normalised && text.trim_matches(' ') == text && !text.contains("  "),
        "language" => oxilangtag::LanguageTag::parse(text).is_ok(),
        "NMTOKEN" => is_name_token,
        "Name" => is_name,
        "NCName" => is_name && !text.contains(':'),
        _ => true,
    }
}

fn is_xml(text: &str) -> bool {
    let document = format!("<root>{text}</root>");
    let mut reader = quick_xml::Reader::from_str(&document);
    reader.read_event().is_ok() && reader.read_to_end(quick_xml::name::QName("root")).is_ok()
}
