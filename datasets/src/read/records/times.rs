//! The ways in which spreadsheets, programs and people write a record's time.

use jiff::fmt::strtime::BrokenDownTime;
use tripletide_model::Timestamp;

use super::options::DateOrder::{self, Dmy, Mdy};
use super::options::TimeUnit;

/// Dates whose order is plain. Punctuation is made into spaces before they are tried.
const PLAIN_DATES: [&str; 5] = ["%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y %m %d"];
const CLOCKS_WITH_NOON: [&str; 2] = ["%I:%M:%S%.f %p", "%I:%M %p"];

#[derive(Clone, Copy, Default)]
pub(crate) struct Calendar {
    pub order: Option<DateOrder>,
    pub unit: Option<TimeUnit>,
}

impl Calendar {
    /// Takes the order of day and month from a time that can have only one.
    pub(super) fn learn(&mut self, text: &str) {
        let mut possible = [Dmy, Mdy].into_iter().filter(|order| spelled(text, *order).is_some());
        if let (None, Some(only), None) = (self.order, possible.next(), possible.next()) {
            self.order = Some(only);
        }
    }

    pub(crate) fn time(self, text: &str) -> Result<Timestamp, String> {
        if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && text.parse::<f64>().is_ok() {
            return self.count(text);
        }
        text.parse().or_else(|error: tripletide_model::TimeError| {
            let [day_first, month_first] = [Dmy, Mdy].map(|order| spelled(text, order));
            match (self.order, day_first, month_first) {
                (Some(Dmy), Some(time), _) | (Some(Mdy), _, Some(time)) => Ok(time),
                (_, None, None) => Err(error.to_string()),
                (Some(_), ..) => Err(format!("{text:?} has its day and month in the other order: see --date-order")),
                // Nobody writes the month first with points.
                (None, Some(time), _) if text.split('.').take(2).all(|part| part.len() <= 2) => Ok(time),
                (None, Some(one), Some(other)) if one != other => Err(format!(
                    "{text:?} is ambiguous: it is {one} with --date-order dmy, and {other} with --date-order mdy"
                )),
                (None, Some(time), _) | (None, _, Some(time)) => Ok(time),
            }
        })
    }

    /// A number's length shows its unit for the years 2001 to 2286.
    fn count(self, text: &str) -> Result<Timestamp, String> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let places = match (self.unit, whole.len()) {
            (Some(TimeUnit::Seconds), _) | (None, 10) => 9,
            (Some(TimeUnit::Milliseconds), _) | (None, 13) => 6,
            (Some(TimeUnit::Microseconds), _) | (None, 16) => 3,
            (Some(TimeUnit::Nanoseconds), _) | (None, 19) => 0,
            (None, _) => {
                return Err(format!(
                    "{text} is ambiguous as a time: if it counts from 1970, give --time-unit s, ms, us or ns"
                ));
            }
        };
        let nanos = format!("{whole}{fraction:0<places$.places$}").parse::<i128>().ok();
        let time = nanos.and_then(|nanos| i64::try_from(nanos / 1000).ok()).map(Timestamp::from_micros);
        time.filter(|time| *time <= Timestamp::MAX).ok_or_else(|| format!("{text} is after the year 9999"))
    }
}

/// The same text as the time's own `Display`, which is several times slower.
pub(crate) fn canonical(time: Timestamp) -> String {
    jiff::Timestamp::from_microsecond(time.micros())
        .map_or_else(|_| time.to_string(), |time| time.to_string())
}

/// Whether a text could be a date.
pub(crate) fn looks_like_a_date(text: &str) -> bool {
    text.parse::<f64>().is_err()
        && (text.parse::<Timestamp>().is_ok()
            || [Dmy, Mdy].iter().any(|order| spelled(text, *order).is_some()))
}

/// A date that is not in ISO 8601, with any time of day and zone after it.
fn spelled(text: &str, order: DateOrder) -> Option<Timestamp> {
    let clock_start = text.find(':').map_or(text.len(), |colon| {
        text[..colon].trim_end_matches(|digit: char| digit.is_ascii_digit()).len()
    });
    let (date, clock) = text.split_at(clock_start);
    let date = date.trim_end_matches('T').replace(['/', '.', '-', ','], " ");
    let [long, short] = if order == Dmy { ["%d %m %Y", "%d %m %y"] } else { ["%m %d %Y", "%m %d %y"] };
    let dates = PLAIN_DATES.into_iter().chain([long, short, "%d %b %y", "%a %d %b %Y"]);
    let mut dates =
        dates.filter_map(|format| BrokenDownTime::parse(format, date.trim()).ok()?.to_date().ok());
    // `%Y` also takes a year of two digits, as if it were in antiquity.
    let date = dates.find(|date| date.year() >= 1000)?;

    let clock = clock.replace(['\u{a0}', '\u{202f}'], " ");
    let with_noon =
        CLOCKS_WITH_NOON.iter().find_map(|format| BrokenDownTime::parse_prefix(format, &clock).ok());
    let text = match with_noon {
        Some((time, length)) => format!("{date}T{}{}", time.to_time().ok()?, clock.get(length..)?),
        None if clock.is_empty() => date.to_string(),
        None => format!("{date}T{}{clock}", if clock.find(':') == Some(1) { "0" } else { "" }),
    };
    text.parse().ok()
}
