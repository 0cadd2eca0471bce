//! The one total order on terms, which settles row order, ties, `MIN`, `MAX` and `SAMPLE`.
//!
//! It extends SPARQL's: unbound, blank nodes, IRIs, then literals. Literals are grouped by kind, and
//! ordered by value where the kind has one, then by spelling.

use std::cmp::Ordering;

use oxsdatatypes::{DayTimeDuration, Time, TimezoneOffset, YearMonthDuration};

use crate::numeric::scaled_to_f64;
use crate::term::{Kind, Repr};
use crate::{Numeric, Term, Timestamp};

/// A term that sorts as reports sort it. Its value is parsed once, so comparisons are quick.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranked {
    rank: Rank,
    term: Term,
}

/// The kind of a term, and a number that never decreases with its value.
type Rank = (Class, i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Unbound,
    Blank,
    Iri,
    Number,
    Boolean,
    Instant,
    TimeOfDay,
    Months,
    Seconds,
    Other,
}

impl Ranked {
    /// The term itself.
    pub fn term(&self) -> &Term {
        &self.term
    }

    /// Gives the term back.
    pub fn into_term(self) -> Term {
        self.term
    }

    /// Compares as `ORDER BY` does, for which `1` and `1.0` tie and leave the order to the next key.
    pub fn compare_values(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank).then_with(|| match self.rank.0 {
            Class::Number => exact_value(&self.term).cmp(&exact_value(&other.term)),
            Class::Blank | Class::Iri | Class::Other => compare_spelling(&self.term, &other.term),
            _ => Ordering::Equal,
        })
    }
}

impl From<Term> for Ranked {
    #[inline]
    fn from(term: Term) -> Self {
        Self { rank: rank(&term), term }
    }
}

impl Ord for Ranked {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank).then_with(|| {
            if self.term == other.term {
                return Ordering::Equal;
            }
            self.compare_values(other).then_with(|| compare_spelling(&self.term, &other.term))
        })
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Compares rows column by column, in the order of [`Ranked`].
pub fn compare_rows(a: &[Term], b: &[Term]) -> Ordering {
    match a.iter().zip(b).find(|(a, b)| a != b) {
        Some((a, b)) => Ranked::from(a.clone()).cmp(&b.clone().into()),
        None => a.len().cmp(&b.len()),
    }
}

#[inline]
fn rank(term: &Term) -> Rank {
    match term.0 {
        Repr::Unbound => (Class::Unbound, 0),
        Repr::Integer(value) => rank_number(value as f64),
        Repr::Decimal { scale, digits } => rank_number(scaled_to_f64(digits, scale)),
        Repr::Text { kind: Kind::Blank | Kind::Internal, .. } => (Class::Blank, 0),
        Repr::Text { kind: Kind::Iri, .. } => (Class::Iri, 0),
        Repr::Text { kind: Kind::String | Kind::Tagged, .. } => (Class::Other, 0),
        _ => rank_typed(term).unwrap_or((Class::Other, 0)),
    }
}

fn rank_typed(term: &Term) -> Option<Rank> {
    let text = term.lexical();
    let seconds = |duration: DayTimeDuration| rank_number(Numeric::from(duration.as_seconds()).to_f64()).1;
    Some(match term.xsd_type()? {
        "boolean" => (Class::Boolean, term.as_boolean()?.into()),
        "dateTime" | "dateTimeStamp" | "date" => (Class::Instant, Timestamp::of(term).ok()?.micros()),
        "time" => {
            let time = text.parse::<Time>().ok()?.adjust(Some(TimezoneOffset::UTC))?;
            (Class::TimeOfDay, seconds(time.checked_sub("00:00:00Z".parse::<Time>().ok()?)?))
        }
        "dayTimeDuration" | "yearMonthDuration" | "duration" => match text.parse() {
            Ok(duration) => (Class::Seconds, seconds(duration)),
            Err(_) => {
                let duration: YearMonthDuration = text.parse().ok()?;
                (Class::Months, duration.years() * 12 + duration.months())
            }
        },
        _ => rank_number(term.as_numeric()?.to_f64()),
    })
}

#[inline]
fn rank_number(value: f64) -> Rank {
    // Adding zero turns -0 into 0. The rest is the transformation behind `f64::total_cmp`.
    let bits = (value + 0.0).to_bits() as i64;
    (Class::Number, if value.is_nan() { i64::MAX } else { bits ^ (((bits >> 63) as u64) >> 1) as i64 })
}

/// Tells apart the numbers that share their nearest double. A double stands for its shortest spelling.
fn exact_value(term: &Term) -> Option<ethnum::I256> {
    let number = term.as_numeric()?;
    number.exact().or_else(|| {
        let spelled = Term::literal(&number.to_f64().to_string(), oxrdf::vocab::xsd::DECIMAL.as_str());
        spelled.as_numeric()?.exact()
    })
}

fn compare_spelling(a: &Term, b: &Term) -> Ordering {
    let language = |term| Term::as_string(term).and_then(|(_, language)| language);
    a.lexical().cmp(&b.lexical()).then_with(|| (language(a), a.datatype()).cmp(&(language(b), b.datatype())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vocabulary::XSD;

    #[test]
    fn terms_sort_by_kind_then_value_then_spelling() {
        let typed = |value, datatype| Term::literal(value, &format!("{XSD}{datatype}"));
        let sorted = [
            Term::UNBOUND,
            Term::blank("z"),
            Term::iri("a:a"),
            typed("-INF", "double"),
            typed("-1.5", "decimal"),
            typed("01", "integer"),
            typed("1", "integer"),
            typed("1e0", "double"),
            typed("2", "float"),
            typed("9007199254740992", "integer"),
            typed("9007199254740993", "integer"),
            typed("NaN", "double"),
            typed("false", "boolean"),
            typed("1", "boolean"),
            typed("2026-01-01T03:00:00+05:00", "dateTime"),
            typed("2026-01-01T00:00:00Z", "dateTime"),
            typed("PT90S", "dayTimeDuration"),
            typed("PT2M", "dayTimeDuration"),
            Term::string("a"),
            Term::tagged("a", "en"),
            typed("abc", "integer"),
        ]
        .map(Ranked::from);
        for (i, a) in sorted.iter().enumerate() {
            for (j, b) in sorted.iter().enumerate() {
                assert_eq!(a.cmp(b), i.cmp(&j), "{a:?} against {b:?}");
            }
        }
    }
}
