//! What users should know, though it stops nothing.

use std::fmt;

use tripletide_model::vocabulary::abbreviate;
use tripletide_model::{Event, Timestamp, Triple, compare_rows};
use tripletide_operators::reason::Derivation;
use tripletide_queries::rules::{as_shown, is_axiom};

/// Something to tell the user.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Something is probably not as it was meant to be.
    Warning(String),
    /// Some facts cannot all be true.
    Contradiction(Contradiction),
}

/// Facts that contradict each other, given the ontology.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contradiction {
    /// The close at which it arose in a window; `None` if it is in the static data.
    pub time: Option<Timestamp>,
    /// The rule that found it.
    pub rule: String,
    /// The facts, asserted or derived.
    pub facts: Vec<Triple>,
    /// The axioms that they break.
    pub axioms: Vec<Triple>,
}

impl Notice {
    /// The warning for an event that states an axiom.
    pub(crate) fn of_axiom_in(event: &Event) -> Option<Self> {
        let axiom = show(event.triples.iter().find(|triple| is_axiom(triple))?, &[]);
        Some(Self::Warning(format!(
            "event {} states the axiom `{axiom}`; in an event an axiom is plain data, so put it in the ontology",
            event.name
        )))
    }
}

impl Contradiction {
    pub(crate) fn new(time: Option<Timestamp>, Derivation { rule, premises }: &Derivation) -> Self {
        let mut facts: Vec<_> = premises.iter().map(|(fact, _)| as_shown(fact)).collect();
        facts.sort_by(|a, b| compare_rows(a, b));
        facts.dedup();
        Self { time, rule: rule.name.to_string(), facts, axioms: rule.axioms.clone() }
    }

    /// The rule, and then the facts and the axioms on a line each.
    pub(crate) fn explain(&self) -> String {
        let facts = self.facts.iter().map(|fact| format!("\n  fact:  {}", show(fact, &[])));
        let axioms = self.axioms.iter().map(|axiom| format!("\n  axiom: {}", show(axiom, &[])));
        format!("by rule {}{}", self.rule, facts.chain(axioms).collect::<String>())
    }
}

/// A triple in Turtle, without its dot.
pub(crate) fn show(triple: &Triple, prefixes: &[(String, String)]) -> String {
    triple.each_ref().map(|term| abbreviate(term, prefixes)).join(" ")
}

impl fmt::Display for Contradiction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.time {
            Some(time) => write!(f, "contradiction at {time}, {}", self.explain()),
            None => write!(f, "contradiction in the static data, {}", self.explain()),
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Warning(warning) => f.write_str(warning),
            Self::Contradiction(contradiction) => contradiction.fmt(f),
        }
    }
}
