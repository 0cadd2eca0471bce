//! Which fields are numbers, and how their commas and points are meant.

use oxrdf::vocab::xsd;
use tripletide_model::Term;

use super::options::DecimalMark::{self, Comma, Point};

/// Integers are computed in 128 bits, so a longer run of digits is an identifier.
const MOST_DIGITS: usize = 38;

/// A number as SPARQL writes it. One with a leading zero or a plus is a code, and not a number.
pub(crate) fn plain(text: &str) -> Option<Term> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    if whole.len() > MOST_DIGITS || whole.len() > 1 && whole.starts_with('0') {
        return None;
    }
    let datatype = match rest.strip_prefix('.') {
        None if whole.is_empty() => return None,
        None if rest.is_empty() => xsd::INTEGER,
        Some(fraction) if is_digits(fraction) => xsd::DECIMAL,
        _ if rest.contains(['e', 'E']) && text.parse::<f64>().is_ok_and(f64::is_finite) => xsd::DOUBLE,
        _ => return None,
    };
    Some(Term::literal(text, datatype.as_str()))
}

/// The number that a text is if it has this decimal mark.
fn with_mark(text: &str, mark: DecimalMark) -> Option<Term> {
    let (mark, grouping) = if mark == Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = text.split_at(text.find(mark).unwrap_or(text.len()));
    let mut groups = whole.trim_start_matches('-').split(grouping);
    let first = groups.next()?;
    let is_grouped = |group: &str| group.len() == 3 && (1..=3).contains(&first.len()) && first != "0";
    if !groups.all(is_grouped) || fraction.contains(grouping) || first.is_empty() && mark == ',' {
        return None;
    }
    plain(&(whole.replace(grouping, "") + &fraction.replace(mark, ".")))
}

/// What is known of how a file writes numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct Notation {
    pub stated: Option<DecimalMark>,
    /// Whether its first rows have numbers that can only have a decimal comma, or a decimal point.
    pub shows_comma: bool,
    pub shows_point: bool,
    pub has_semicolons: bool,
}

impl Notation {
    pub(super) fn learn(&mut self, text: &str) {
        let [as_point, as_comma] = [Point, Comma].map(|mark| with_mark(text, mark).is_some());
        self.shows_comma |= as_comma && !as_point && text.contains(',');
        self.shows_point |= as_point && !as_comma && text.contains('.');
    }

    /// A number, or else text.
    pub(super) fn value(self, text: &str) -> Result<Term, String> {
        let number = match self.stated {
            _ if !text.starts_with(|first: char| first.is_ascii_digit() || first == '-' || first == '.') => {
                None
            }
            _ if let Some(joined) = self.without_gaps(text) => {
                Some(self.value(&joined)?).filter(|term| term.as_numeric().is_some())
            }
            Some(mark) => with_mark(text, mark),
            None if !self.shows_comma && !text.contains(',') => plain(text),
            None => match (with_mark(text, Point), with_mark(text, Comma)) {
                (Some(point), Some(comma)) if point != comma => Some(self.choose(text, point, comma)?),
                // Points alone may be those of an IP address.
                (point, comma) => point.or(comma.filter(|_| text.contains(','))),
            },
        };
        Ok(number.unwrap_or_else(|| Term::string(text)))
    }

    /// Takes out the spaces or apostrophes that group thousands. In most files, plain spaces group a telephone number.
    fn without_gaps(self, text: &str) -> Option<String> {
        let has_spaces = self.has_semicolons || self.shows_comma || self.stated == Some(Comma);
        let is_gap =
            |letter| matches!(letter, '\u{a0}' | '\u{202f}' | '\'' | '’') || has_spaces && letter == ' ';
        let (first, rest) = text.split(['.', ',']).next()?.split_once(is_gap)?;
        let is_grouped =
            first.trim_start_matches('-').len() <= 3 && rest.split(is_gap).all(|group| group.len() == 3);
        is_grouped.then(|| text.replace(is_gap, ""))
    }

    fn choose(self, text: &str, point: Term, comma: Term) -> Result<Term, String> {
        match (text.contains(','), self.shows_point, self.shows_comma) {
            (_, true, false) => Ok(point),
            (true, false, shows_comma) if shows_comma || self.has_semicolons => Ok(comma),
            _ => Err(format!(
                "{text:?} is ambiguous: it is {} with --decimal point, and {} with --decimal comma",
                point.lexical(),
                comma.lexical()
            )),
        }
    }
}
