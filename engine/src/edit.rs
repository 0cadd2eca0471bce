//! Changes to the asserted knowledge, and what it takes to undo them.

use std::collections::BTreeMap;
use std::sync::Arc;

use tripletide_model::{Term, Triple};
use tripletide_operators::reason::Delta;
use tripletide_queries::rules::{Entailment, Rule};

use crate::{Change, Knowledge, Part};

/// A [`Change`], and what else can happen to knowledge.
#[derive(Default)]
pub(crate) struct Edit {
    pub change: Change,
    /// Graphs that are to exist, even if empty.
    pub create: Vec<Part>,
    /// Graphs that are no longer to exist, if the change leaves them empty.
    pub drop: Vec<Part>,
    /// If present, the choice of standard rules, where `None` is the default.
    pub entailment: Option<Option<Entailment>>,
}

impl From<Change> for Edit {
    fn from(change: Change) -> Self {
        Self { change, ..Self::default() }
    }
}

/// What an edit really changed.
pub(crate) struct Edited {
    pub deltas: BTreeMap<Part, Delta>,
    pub created: Vec<Part>,
    pub dropped: Vec<Part>,
    pub has_new_theory: bool,
    rules_before: Option<Arc<[Rule]>>,
    entailment_before: Option<Entailment>,
}

impl Knowledge {
    pub(crate) fn edit(&mut self, Edit { change, create, drop, entailment }: Edit) -> Edited {
        let (applied, entailment_before) = (self.entailment(), self.entailment);
        let mut deltas: BTreeMap<Part, Delta> = BTreeMap::new();
        let mut created = Vec::new();
        for part in create.iter().chain(change.insert.iter().map(|(part, _)| part)) {
            if !self.graphs.contains_key(part) {
                self.graphs.insert(created.push_mut(part.clone()).clone(), Default::default());
            }
        }
        for (part, triple) in change.delete {
            if self.graphs.get_mut(&part).is_some_and(|graph| graph.remove(&triple)) {
                deltas.entry(part).or_default().lose(&triple);
            }
        }
        for (part, triple) in change.insert {
            if self.graphs.get_mut(&part).is_some_and(|graph| graph.insert(&triple)) {
                deltas.entry(part).or_default().gain(&triple);
            }
        }
        let mut dropped = drop;
        dropped.retain(|part| {
            self.graphs.get(part).is_some_and(|graph| graph.is_empty()) && self.graphs.remove(part).is_some()
        });
        self.entailment = entailment.unwrap_or(self.entailment);
        let rules_before = change.rules.map(|rules| std::mem::replace(&mut self.rules, rules.into()));
        let has_new_theory = rules_before.is_some() || applied != self.entailment();
        Edited { deltas, created, dropped, has_new_theory, rules_before, entailment_before }
    }
}

impl Edited {
    /// Each triple that a graph has gained, or else each that one has lost.
    pub(crate) fn triples(&self, gained: bool) -> impl Iterator<Item = (Part, Triple)> {
        self.deltas.iter().flat_map(move |(part, delta)| {
            let triples = if gained { &delta.gained } else { &delta.lost }.triples();
            triples.map(|triple| (part.clone(), triple.map(Term::clone)))
        })
    }

    /// The edit that puts everything back.
    pub(crate) fn undoing(self) -> Edit {
        let (delete, insert) = (self.triples(true).collect(), self.triples(false).collect());
        Edit {
            change: Change { delete, insert, rules: self.rules_before.map(|rules| rules.to_vec()) },
            create: self.dropped,
            drop: self.created,
            entailment: Some(self.entailment_before),
        }
    }
}
