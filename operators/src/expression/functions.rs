//! Functions of bound terms. Those that read a term's spelling or datatype must be ours, because
//! spareval works on values.

use spargebra::algebra::Function as Sparql;
use tripletide_model::{Numeric, Span, Term, Timestamp, check_iri};
use tripletide_queries::plan::Function;

use super::datatypes;
use super::library::Delegate;

pub(super) fn call(function: &Function, terms: &[&Term], delegate: Option<&Delegate>) -> Option<Term> {
    let micros = |term: &Term| match term.as_numeric()? {
        Numeric::Integer(micros) => i64::try_from(micros).ok(),
        _ => None,
    };
    match (function, terms) {
        (Function::Library(function), _) if let Some(result) = common(function, terms) => result,
        (Function::Negate, [term]) if let Some(number) = term.as_numeric() => {
            number.checked_neg().map(Term::from)
        }
        (Function::Custom(custom), _) => {
            (custom.call)(&terms.iter().filter_map(|term| term.to_oxrdf()).collect::<Vec<_>>())
                .map(Term::from)
        }
        (Function::Iri(_), [term]) if term.is_iri() => Some((*term).clone()),
        (Function::Iri(base), [term]) => match simple_string(term)? {
            absolute if check_iri(absolute).is_ok() => Some(Term::iri(absolute)),
            relative => Some(Term::iri(&base.resolve(relative).ok()?)),
        },
        (Function::IntegerCast(datatype), _) => {
            Some(Term::literal(&delegate?.call(terms)?.lexical(), datatype))
                .filter(|cast| cast.as_numeric().is_some())
        }
        (Function::Instant, [time]) => Some(Timestamp::from_micros(micros(time)?).into()),
        (Function::Duration, [span]) => Some(Span::from_micros(micros(span)?).into()),
        (Function::Milliseconds, [time]) => Some(match micros(time)? {
            whole if whole % 1000 == 0 => (whole / 1000).into(),
            micros => Numeric::Integer(micros.into()).checked_div(Numeric::Integer(1000))?.into(),
        }),
        (Function::Canonical, [term]) => datatypes::canonical(term),
        (Function::InDatatype, [term, datatype]) => {
            datatypes::contains(datatype.as_iri()?, term).map(Term::from)
        }
        _ => delegate?.call(terms),
    }
}

pub(super) fn simple_string(term: &Term) -> Option<&str> {
    term.as_string().filter(|(_, language)| language.is_none()).map(|(text, _)| text)
}

pub(super) fn string_in(text: &str, language: Option<&str>) -> Term {
    language.map_or_else(|| Term::string(text), |language| Term::tagged(text, language))
}

/// The result of a function that we evaluate ourselves; `None` for any other.
fn common(function: &Sparql, terms: &[&Term]) -> Option<Option<Term>> {
    let search = |test: fn(&str, &str) -> bool| {
        let ((text, ours), (part, theirs)) = (terms[0].as_string()?, terms[1].as_string()?);
        (theirs.is_none() || ours == theirs).then(|| test(text, part).into())
    };
    let convert = |change: fn(&str) -> String| {
        terms[0].as_string().map(|(text, language)| string_in(&change(text), language))
    };
    Some(match (function, terms) {
        (Sparql::Str, [term]) => (!term.is_blank()).then(|| Term::string(&term.lexical())),
        (Sparql::Datatype, [term]) => term.datatype().map(Term::iri),
        (Sparql::Lang, [term]) => {
            term.is_literal().then(|| Term::string(term.as_string().and_then(|(_, tag)| tag).unwrap_or("")))
        }
        (Sparql::StrDt, [text, datatype]) => {
            let datatype =
                datatype.as_iri().filter(|datatype| *datatype != oxrdf::vocab::rdf::LANG_STRING.as_str());
            simple_string(text).zip(datatype).map(|(text, datatype)| Term::literal(text, datatype))
        }
        (Sparql::IsIri, [term]) => Some(term.is_iri().into()),
        (Sparql::IsBlank, [term]) => Some(term.is_blank().into()),
        (Sparql::IsLiteral, [term]) => Some(term.is_literal().into()),
        (Sparql::IsNumeric, [term]) => Some(term.as_numeric().is_some().into()),
        (Sparql::StrLen, [term]) => term.as_string().map(|(text, _)| (text.chars().count() as i64).into()),
        (Sparql::UCase, [_]) => convert(str::to_uppercase),
        (Sparql::LCase, [_]) => convert(str::to_lowercase),
        (Sparql::Contains, [_, _]) => search(|text, part| text.contains(part)),
        (Sparql::StrStarts, [_, _]) => search(|text, part| text.starts_with(part)),
        (Sparql::StrEnds, [_, _]) => search(|text, part| text.ends_with(part)),
        (Sparql::Concat, _) => {
            terms.iter().map(|term| term.as_string()).collect::<Option<Vec<_>>>().map(|parts| {
                let language = parts
                    .first()
                    .and_then(|(_, first)| first.filter(|_| parts.iter().all(|(_, other)| other == first)));
                string_in(&parts.iter().map(|(text, _)| *text).collect::<String>(), language)
            })
        }
        (Sparql::Abs, [term]) => term.as_numeric().and_then(|number| {
            if number.to_f64().is_sign_negative() { number.checked_neg() } else { Some(number) }
                .map(Term::from)
        }),
        _ => return None,
    })
}
