//! The social filter: gives each event the trust in its source, and drops those with too little.

mod flow;
mod follow;
mod society;
mod supply;

use std::collections::BTreeMap;

use serde::Deserialize;
use tripletide::oxrdf::NamedNodeRef;
use tripletide::{Event, Report, Span, Term, Timestamp};
use tripletide_model::vocabulary::{ATTRIBUTED_TO, own};

pub(crate) use self::follow::follow;
use self::society::Society;
pub(crate) use self::supply::supply;
use crate::{decimal, millionths};

const INTERACTIONS: &str = "SELECT DISTINCT ?from ?to { ?from <urn:tripletide:interactedWith> ?to }";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    pub stream: String,
    pub interactions: Option<String>,
    truster: String,
    threshold: Option<f64>,
    source: Option<String>,
    half_life: Option<Span>,
    weights: Option<Weights>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Weights {
    recency: f64,
    interactions: f64,
    declared: f64,
    mutual: f64,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), String> {
        for (key, iri) in [("truster", &*self.truster), ("source", self.source())] {
            NamedNodeRef::new(iri).map_err(|error| format!("`{key}` is not a full IRI: {error}"))?;
        }
        if self.threshold.is_some_and(|threshold| !(0.0..1.0).contains(&threshold)) {
            return Err("`threshold` is at least 0, and less than 1".into());
        }
        if !self.weights().iter().all(|weight| (0.0..=1.0).contains(weight) && weight.is_sign_positive()) {
            return Err("`weights` are not negative, and not all 0".into());
        }
        if self.half_life == Some(Span::ZERO) {
            Err("`half_life` must be more than no time".into())
        } else {
            Ok(())
        }
    }

    fn source(&self) -> &str {
        self.source.as_deref().unwrap_or(ATTRIBUTED_TO)
    }

    /// In the order of their fields, and with a sum of 1.
    fn weights(&self) -> [f64; 4] {
        let weights = self.weights.map_or([1.0, 1.0, 2.0, 1.0], |given| {
            [given.recency, given.interactions, given.declared, given.mutual]
        });
        weights.map(|weight| weight / weights.iter().sum::<f64>().abs())
    }
}

struct Filter {
    society: Society,
    source: Term,
    score: Term,
    threshold: Option<i64>,
    /// Whether anything reads the scores.
    adds_scores: bool,
    /// Interactions that are later than any event so far.
    pending: BTreeMap<Timestamp, Vec<Report>>,
}

impl Filter {
    fn new(settings: &Settings) -> Self {
        let half_life = settings.half_life.unwrap_or(Span::from_micros(30 * 86_400_000_000));
        Self {
            society: Society::new(&Term::iri(&settings.truster), settings.weights(), half_life),
            source: Term::iri(settings.source()),
            score: own("trust"),
            threshold: settings.threshold.map(millionths),
            adds_scores: true,
            pending: BTreeMap::new(),
        }
    }

    /// Takes a report of [`INTERACTIONS`].
    fn expect(&mut self, interactions: Report) {
        self.pending.entry(interactions.time).or_default().push(interactions);
    }

    fn advance_to(&mut self, now: Timestamp) {
        while let Some(due) = self.pending.first_entry().filter(|first| *first.key() <= now) {
            for Report { rows, time, .. } in due.remove() {
                rows.iter().for_each(|row| self.society.interact(&row[0], &row[1], time));
            }
        }
    }

    /// Scores an event by its least trusted source, and says whether it is kept.
    fn admit(&mut self, Event { name, time, triples }: &mut Event) -> bool {
        self.advance_to(*time);
        // An event must not vouch for itself.
        triples.retain(|[_, property, _]| *property != self.score);
        let sources = triples.iter().filter(|[_, property, _]| *property == self.source);
        let trust = sources.map(|[_, _, source]| self.society.trust(source, *time)).min().unwrap_or(0);
        if self.threshold.is_some_and(|threshold| trust <= threshold) {
            return false;
        }
        if !self.adds_scores {
            return true;
        }
        let stated = triples.len();
        triples.reserve_exact(1);
        for at in 0..stated {
            if triples[at][1] == self.source {
                triples.push([triples[at][0].clone(), self.score.clone(), decimal(trust)]);
            }
        }
        if triples.len() == stated {
            triples.push([name.clone(), self.score.clone(), decimal(trust)]);
        }
        true
    }
}
