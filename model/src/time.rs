//! Event time, in microseconds.
//!
//! Timestamps are parsed only within the years 1 to 9999 and spans up to 10,000 years, so sums of a
//! few of them cannot overflow.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use oxrdf::vocab::xsd;
use oxsdatatypes::{Date, DateTime, DayTimeDuration, Decimal, TimezoneOffset};
use serde::{Deserialize, Serialize};

use crate::term::Kind;
use crate::{Numeric, Term};

/// An instant, in microseconds since 1970.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(i64);

/// A length of time, in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(i64);

/// When a fact leaves its window: a time, or a position in a count window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Expiration(pub i64);

/// Text that is not a usable time or duration.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct TimeError(String);

static EPOCH: LazyLock<DateTime> =
    LazyLock::new(|| "1970-01-01T00:00:00Z".parse().expect("the epoch is a valid dateTime"));

/// A decimal's unit in a microsecond.
const PER_MICROSECOND: i128 = Numeric::DECIMAL_ONE / 1_000_000;

impl Expiration {
    /// The expiration of what never leaves.
    pub const NEVER: Self = Self(i64::MAX);
}

impl Timestamp {
    /// The first instant of the year 1.
    pub const MIN: Self = Self(-62_135_596_800_000_000);
    /// The last instant of the year 9999.
    pub const MAX: Self = Self(253_402_300_799_999_999);

    /// The instant this many microseconds after 1970.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// Microseconds since 1970.
    pub const fn micros(self) -> i64 {
        self.0
    }

    /// The wall clock.
    pub fn now() -> Self {
        Self(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into()
    }

    /// The instant that a literal names: a date with or without a time, or milliseconds since 1970.
    pub fn of(term: &Term) -> Result<Self, TimeError> {
        if let Some((Kind::DateTime, text)) = term.parts() {
            return text.parse();
        }
        match (term.xsd_type(), term.as_numeric()) {
            (_, Some(Numeric::Integer(millis))) => Self::within_range(millis.saturating_mul(1000), term),
            (Some("dateTimeStamp" | "date" | "string"), _) => term.lexical().parse(),
            _ => Err(Self::unreadable(term)),
        }
    }

    fn within_range(micros: i128, source: impl fmt::Display) -> Result<Self, TimeError> {
        let time = i64::try_from(micros).ok().map(Self).filter(|time| (Self::MIN..=Self::MAX).contains(time));
        time.ok_or_else(|| {
            TimeError(format!(
                "{source} is outside the years 1 to 9999 (a number is milliseconds since 1970)"
            ))
        })
    }

    fn unreadable(source: impl fmt::Display) -> TimeError {
        TimeError(format!(
            "{source} is not a time: write it as 2026-01-31T12:00:00Z, as 2026-01-31, or as milliseconds since 1970"
        ))
    }

    /// The greatest multiple of `step` that is not after this instant.
    pub fn floor(self, step: Span) -> Self {
        Self(self.0 - self.0.rem_euclid(step.0))
    }

    /// The least multiple of `step` that is not before this instant.
    pub fn ceil(self, step: Span) -> Self {
        Self(self.0 + (-self.0).rem_euclid(step.0))
    }
}

impl FromStr for Timestamp {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        let text = text.trim();
        let source = format_args!("{text:?}");
        if let Some(micros) = usual_micros(text) {
            return Self::within_range(micros.into(), source);
        }
        let instant = match text.parse::<DateTime>() {
            Ok(instant) => instant,
            Err(_) => {
                // Ten digits or fewer are more likely seconds, or a date such as 20260131.
                if let Some(millis) = text.parse::<i128>().ok().filter(|_| text.len() > 10) {
                    return Self::within_range(millis.saturating_mul(1000), source);
                }
                let respelled = respell(text);
                let date = || DateTime::try_from(respelled.parse::<Date>().ok()?).ok();
                respelled.parse().ok().or_else(date).ok_or_else(|| Self::unreadable(source))?
            }
        };
        let zoned = if instant.timezone_offset().is_some() {
            Some(instant)
        } else {
            instant.adjust(Some(TimezoneOffset::UTC))
        };
        let micros = zoned.and_then(|instant| instant.checked_sub(*EPOCH)).map_or(i128::MAX, micros_in);
        Self::within_range(micros, source)
    }
}

/// The spelling that nearly all events have. jiff reads it several times as fast, but takes some that XML Schema does not.
#[inline]
fn usual_micros(text: &str) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', b'0'..=b'5', .., b'Z'] =
        text.as_bytes()
    else {
        return None;
    };
    let instant: jiff::Timestamp = text.parse().ok()?;
    Some(instant.as_second() * 1_000_000 + i64::from(instant.subsec_nanosecond().div_euclid(1000)))
}

/// Rewrites the unambiguous ways in which databases and people write ISO 8601 as XML Schema wants it.
fn respell(text: &str) -> String {
    let text = text.to_ascii_uppercase().replace(',', ".").replace("UTC", "Z").replace("GMT", "Z");
    let Some((date, rest)) = text.split_once(['T', ' ']) else { return text };
    let rest = rest.replace(' ', "");
    let (time, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
    let seconds = if time.len() == "12:00".len() { ":00" } else { "" };
    let zone = match (zone.len(), zone.split_at_checked(3)) {
        (3, _) => format!("{zone}:00"),
        (5, Some((hours, minutes))) => format!("{hours}:{minutes}"),
        _ => zone.to_owned(),
    };
    format!("{date}T{time}{seconds}{zone}")
}

fn micros_in(duration: DayTimeDuration) -> i128 {
    i128::from_be_bytes(duration.as_seconds().to_be_bytes()).div_euclid(PER_MICROSECOND)
}

/// Writes ISO 8601 in UTC.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        EPOCH.checked_add_day_time_duration(Span(self.0).to_xsd()).ok_or(fmt::Error)?.fmt(f)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Timestamp> for Term {
    fn from(time: Timestamp) -> Self {
        Self::literal(&time.to_string(), xsd::DATE_TIME.as_str())
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Timestamp {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Sub for Timestamp {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl Span {
    /// No time at all.
    pub const ZERO: Self = Self(0);
    /// The shortest span that can be told from none.
    pub const INSTANT: Self = Self(1);
    /// The longest span: 10,000 years.
    pub const MAX: Self = Self(10_000 * 366 * 86_400_000_000);

    /// A span of this many microseconds.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// The length in microseconds.
    pub const fn micros(self) -> i64 {
        self.0
    }

    fn to_xsd(self) -> DayTimeDuration {
        DayTimeDuration::new(Decimal::from_be_bytes((i128::from(self.0) * PER_MICROSECOND).to_be_bytes()))
    }
}

/// Reads ISO 8601 (`PT1M30S`), or a number and a unit (`500ms`, `30m`, `2 hours`).
impl FromStr for Span {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        let spelled = text.trim().to_ascii_uppercase();
        let (number, unit) = spelled.split_at(spelled.find(char::is_alphabetic).unwrap_or(spelled.len()));
        let unit_micros = match unit {
            "US" | "MICROSECOND" | "MICROSECONDS" => Some(1_i64),
            "MS" | "MILLISECOND" | "MILLISECONDS" => Some(1000),
            "S" | "SEC" | "SECOND" | "SECONDS" => Some(1_000_000),
            "M" | "MIN" | "MINUTE" | "MINUTES" => Some(60_000_000),
            "H" | "HOUR" | "HOURS" => Some(3_600_000_000),
            "D" | "DAY" | "DAYS" => Some(86_400_000_000),
            "" if number == "0" => Some(0),
            _ => None,
        };
        let micros = match unit_micros {
            Some(unit) => number.trim().parse::<Decimal>().ok().and_then(|number| number.checked_mul(unit)),
            None => {
                spelled.parse::<DayTimeDuration>().ok().and_then(|d| d.as_seconds().checked_mul(1_000_000))
            }
        };
        let fault = match micros.map(|micros| i128::from_be_bytes(micros.to_be_bytes())) {
            None if spelled.parse::<oxsdatatypes::Duration>().is_ok() => {
                "counts months or years, which vary in length: write days (P30D), or PT1M for a minute"
            }
            None => "is not a duration: write it as PT1M30S, or with a unit as in 500ms, 30s, 5m, 2h or 1d",
            Some(..0) => "is negative",
            Some(units) if units % Numeric::DECIMAL_ONE != 0 => "is finer than a microsecond",
            Some(units) if units / Numeric::DECIMAL_ONE > i128::from(Self::MAX.0) => {
                "is longer than 10,000 years"
            }
            Some(units) => return Ok(Self((units / Numeric::DECIMAL_ONE) as i64)),
        };
        Err(TimeError(format!("{text:?} {fault}")))
    }
}

/// Writes ISO 8601.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_xsd().fmt(f)
    }
}

/// As text, which people write in settings.
impl Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_micros().min(Self::MAX.0 as u128) as i64)
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_micros(span.0.max(0) as u64)
    }
}

impl From<Span> for Term {
    fn from(span: Span) -> Self {
        Self::literal(&span.to_string(), xsd::DAY_TIME_DURATION.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_instant_in_many_spellings() {
        for text in [
            "2026-01-01T00:00:00Z",
            "2026-01-01T00:00:00.0000009",
            "2026-01-01",
            "2025-12-31T24:00:00Z",
            "2026-01-01t00:00z",
            "2026-01-01 01:00:00+01",
            "2025-12-31 22:30:00,000 -0130",
            " 2026-01-01 00:00:00 UTC",
            "1767225600000",
        ] {
            assert_eq!(text.parse::<Timestamp>().unwrap().micros(), 1_767_225_600_000_000, "{text}");
        }
        for text in ["03/04/2026", "20260101", "2026-02-30", "12026-01-01", "", "é é"] {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
    }

    #[test]
    fn durations_in_iso_and_with_units() {
        for text in ["PT1M30S", "pt90s", "90s", "1.5 minutes", "90000ms"] {
            assert_eq!(text.parse::<Span>().unwrap().micros(), 90_000_000, "{text}");
        }
        for text in ["P1M", "-PT1S", "PT0.0000001S", "90", "P99999999D"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_usual_spelling_means_what_xml_schema_says() {
        for date in ["0000-12-31", "0001-01-01", "1969-12-31", "2024-02-29", "2026-02-29", "9999-12-31"] {
            for time in
                ["00:00:00", "23:59:59.9999999", "23:59:60", "24:00:00", "12:00:07.0000000005", "12:00:07,5"]
            {
                let [usual, zoned] =
                    ["Z", "+00:00"].map(|zone| format!("{date}T{time}{zone}").parse::<Timestamp>().ok());
                assert_eq!(usual, zoned, "{date}T{time}");
            }
        }
    }
}
