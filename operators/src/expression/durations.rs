//! Durations as numbers of seconds, so that they can be scaled, divided and summed.

use oxrdf::vocab::xsd;
use oxsdatatypes::{DayTimeDuration, Decimal};
use tripletide_model::{Numeric, Term};
use tripletide_queries::plan::Function;

/// The length of a duration that has no months or years.
pub(crate) fn seconds_in(term: &Term) -> Option<Numeric> {
    term.xsd_type().filter(|name| matches!(*name, "dayTimeDuration" | "duration"))?;
    Some(term.lexical().parse::<DayTimeDuration>().ok()?.as_seconds().into())
}

pub(crate) fn duration_of(seconds: Numeric) -> Option<Term> {
    let spelled = Term::literal(&Term::from(seconds).lexical(), xsd::DECIMAL.as_str());
    let Numeric::Decimal(seconds) = spelled.as_numeric()? else { return None };
    let duration = DayTimeDuration::new(Decimal::from_be_bytes(seconds.to_be_bytes()));
    Some(Term::literal(&duration.to_string(), xsd::DAY_TIME_DURATION.as_str()))
}

/// A duration times or over a number, or over another duration.
pub(super) fn scale(operator: &Function, a: &Term, b: &Term) -> Option<Term> {
    match (operator, seconds_in(a), seconds_in(b)) {
        (Function::Multiply, Some(seconds), None) => duration_of(seconds.checked_mul(b.as_numeric()?)?),
        (Function::Multiply, None, Some(seconds)) => duration_of(seconds.checked_mul(a.as_numeric()?)?),
        (Function::Divide, Some(seconds), None) => duration_of(seconds.checked_div(b.as_numeric()?)?),
        (Function::Divide, Some(a), Some(b)) => a.checked_div(b).map(Term::from),
        _ => None,
    }
}
