//! Windows, and the text between their brackets in every dialect.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use tripletide_model::Span;

const KEYWORDS: [&str; 10] =
    ["RANGE", "STEP", "SLIDE", "TUMBLING", "EVENTS", "TRIPLES", "ALL", "NOW", "FROM", "TO"];
const LARGEST_COUNT: i64 = 1 << 48;

/// A window that a query declares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// What reports call it: its own name, or else its stream's.
    pub name: Arc<str>,
    /// The stream: an IRI or a bare word.
    pub stream: String,
    /// Which of the stream's events it holds.
    pub extent: Extent,
}

/// Which events a window holds, and when it closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    /// At close `c`, the events with `c - range < time <= c - delay`.
    Time {
        /// `None` for `[ALL]`.
        range: Option<Span>,
        /// Zero, except in a window over the past.
        delay: Span,
        /// Without a step, the window closes whenever an event enters or leaves.
        step: Option<Span>,
    },
    /// The events of the present instant.
    Now,
    /// The last `size` events or triples, at every `step`-th.
    Count {
        /// How many it holds.
        size: i64,
        /// How many arrive between closes.
        step: i64,
        /// What is counted.
        unit: Unit,
    },
    /// Each event alone, as it arrives.
    Each,
}

/// What a count window counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// Events.
    Events,
    /// Triples.
    Triples,
}

impl Extent {
    /// Whether events leave at a time, rather than at a position in the stream.
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Time { .. } | Self::Now)
    }
}

impl FromStr for Extent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_start_matches('[').trim_end_matches(']');
        let spaced = text.replace('-', " -");
        let mut clauses: Vec<(&str, String)> = Vec::new();
        for word in spaced.split_whitespace() {
            match (KEYWORDS.iter().find(|keyword| keyword.eq_ignore_ascii_case(word)), clauses.last_mut()) {
                (Some(&"SLIDE"), _) => clauses.push(("STEP", String::new())),
                (Some(keyword), _) => clauses.push((keyword, String::new())),
                (None, Some((_, value))) => *value = format!("{value} {word}").trim_start().to_owned(),
                (None, None) => clauses.push(("", word.into())),
            }
        }
        let clauses: Vec<_> = clauses.iter().map(|(keyword, value)| (*keyword, value.as_str())).collect();
        let (clauses, step) = match clauses.as_slice() {
            [rest @ .., ("STEP", step)] => (rest, Some(*step)),
            [rest @ .., ("TUMBLING", "")] => (rest, rest.last().map(|(_, size)| *size)),
            all => (all, None),
        };
        let time = |range, delay| Ok(Self::Time { range, delay, step: step.map(positive_span).transpose()? });
        match clauses {
            [("RANGE", range)] => time(Some(positive_span(range)?), Span::ZERO),
            [("ALL", "")] => time(None, Span::ZERO),
            [("NOW", "")] if step.is_none() => Ok(Self::Now),
            [("FROM", ""), ("NOW", from), ("TO", ""), ("NOW", to)] => {
                let (range, delay) = (ago(from)?, ago(to)?);
                if range <= delay {
                    return Err("a window must start before it ends".into());
                }
                time(Some(range), delay)
            }
            [(unit @ ("EVENTS" | "TRIPLES"), size)]
            | [("RANGE", ""), (unit @ ("EVENTS" | "TRIPLES"), size)] => {
                let unit = if *unit == "EVENTS" { Unit::Events } else { Unit::Triples };
                Ok(Self::Count { size: count(size)?, step: step.map_or(Ok(1), count)?, unit })
            }
            _ => Err(format!(
                "[{text}] is not a window: write [RANGE PT1M STEP PT5S], [RANGE PT1M], [EVENTS 100 STEP 10], \
                 [FROM NOW-PT2H TO NOW-PT1H STEP PT1H], [NOW] or [ALL]"
            )),
        }
    }
}

pub(crate) fn positive_span(text: &str) -> Result<Span, String> {
    match text.parse::<Span>() {
        Ok(Span::ZERO) => Err(format!("{text:?} is no time at all")),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn ago(text: &str) -> Result<Span, String> {
    match text.strip_prefix('-') {
        Some(span) => span.parse::<Span>().map_err(|error| error.to_string()),
        None if text.is_empty() => Ok(Span::ZERO),
        None => Err(format!("NOW {text} is not in the past: write NOW-PT1H")),
    }
}

fn count(text: &str) -> Result<i64, String> {
    let count = text.parse().ok().filter(|count| (1..=LARGEST_COUNT).contains(count));
    count.ok_or_else(|| format!("{text:?} is not a count between 1 and 2^48"))
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Time { range, delay, step } => {
                match range {
                    None => f.write_str("[ALL")?,
                    Some(range) if delay == Span::ZERO => write!(f, "[RANGE {range}")?,
                    Some(range) => write!(f, "[FROM NOW-{range} TO NOW-{delay}")?,
                }
                step.into_iter().try_for_each(|step| write!(f, " STEP {step}"))?;
                f.write_str("]")
            }
            Self::Now => f.write_str("[NOW]"),
            Self::Count { size, step, unit: Unit::Events } => write!(f, "[EVENTS {size} STEP {step}]"),
            Self::Count { size, step, unit: Unit::Triples } => write!(f, "[TRIPLES {size} STEP {step}]"),
            Self::Each => f.write_str("(each event)"),
        }
    }
}
