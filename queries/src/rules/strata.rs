//! How rules depend on each other: the strata that negation needs, and the rules that might never stop.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tripletide_model::Term;
use tripletide_model::vocabulary::expand;

use super::{Condition, Role, RuleSet, steps_of};
use crate::plan::{PatternIndex, Slot};

/// Rules in which a fact depends on its own absence.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("the rules cannot be stratified, because what one negates depends on what it derives: {}", cycle.join(" -> "))]
pub struct Unstratified {
    /// The names of the rules, each of which feeds the next. The first and last have the negation.
    pub cycle: Vec<String>,
}

/// Which rules read what each rule derives. The rules of `owl:sameAs` read and derive everything,
/// so they are left out here and run in every stratum.
struct Readers<'a> {
    set: &'a RuleSet,
    /// Each reader, and whether it reads under negation.
    index: PatternIndex<(usize, bool)>,
    same: Term,
}

impl<'a> Readers<'a> {
    fn new(set: &'a RuleSet) -> Self {
        let mut index = PatternIndex::default();
        for (number, rule) in set.rules.iter().enumerate().filter(|(_, rule)| !rule.role.needs_equality()) {
            for (position, atom) in rule.atoms().enumerate() {
                index.insert(atom, (number, position >= rule.body.atoms.len()));
            }
        }
        Self { set, index, same: steps_of(&expand("owl:sameAs")) }
    }

    fn of(&self, rule: usize) -> Vec<(usize, bool)> {
        let rule = &self.set.rules[rule];
        if rule.head[1].constant() == Some(&self.same) || rule.role == Role::Reflexive {
            return Vec::new();
        }
        let mut heads = vec![rule.head.clone()];
        if rule.head[1].variable().is_some() {
            heads.extend(
                self.set
                    .steps
                    .values()
                    .map(|step| [rule.head[0].clone(), Slot::Constant(step.clone()), rule.head[2].clone()]),
            );
        }
        heads.iter().flat_map(|head| self.index.overlapping(head)).copied().collect()
    }

    /// The shortest way from a rule's head back into its body, or only into its negations.
    fn cycle(&self, start: usize, through_negation: bool) -> Option<Vec<usize>> {
        let mut came_from = HashMap::default();
        let mut pending = VecDeque::from([start]);
        while let Some(rule) = pending.pop_front() {
            for (reader, is_negated) in self.of(rule) {
                if reader == start && (is_negated || !through_negation) {
                    let mut cycle: Vec<_> =
                        std::iter::successors(Some(rule), |rule| came_from.get(rule).copied()).collect();
                    cycle.reverse();
                    cycle.push(start);
                    return Some(cycle);
                }
                if reader != start && !came_from.contains_key(&reader) {
                    came_from.insert(reader, rule);
                    pending.push_back(reader);
                }
            }
        }
        None
    }
}

pub(super) fn find_inventors(set: &mut RuleSet, own: Range<usize>) {
    let computes = |rule: &usize| {
        set.rules[*rule]
            .body
            .conditions
            .iter()
            .any(|c| matches!(c, Condition::Bind(_, value) if !value.variables().is_empty()))
    };
    let readers = Readers::new(set);
    let inventors: Vec<_> =
        own.filter(computes).filter(|rule| readers.cycle(*rule, false).is_some()).collect();
    for rule in inventors {
        Arc::make_mut(&mut set.rules[rule]).role = Role::Inventing;
    }
}

pub(super) fn stratify(set: &mut RuleSet) -> Result<(), Unstratified> {
    let readers = Readers::new(set);
    let mut pending: Vec<_> = (0..set.len()).filter(|rule| !set.rules[*rule].negations.is_empty()).collect();
    if let Some(cycle) = pending.iter().find_map(|rule| readers.cycle(*rule, true)) {
        return Err(Unstratified {
            cycle: cycle.into_iter().map(|rule| set.rules[rule].name.to_string()).collect(),
        });
    }
    let mut strata: HashMap<usize, usize> = pending.iter().map(|rule| (*rule, 1)).collect();
    while let Some(rule) = pending.pop() {
        for (reader, is_negated) in readers.of(rule) {
            let needed = strata[&rule] + usize::from(is_negated);
            if strata.get(&reader).is_none_or(|stratum| *stratum < needed) {
                strata.insert(reader, needed);
                pending.push(reader);
            }
        }
    }
    for (rule, stratum) in strata {
        Arc::make_mut(&mut set.rules[rule]).stratum = stratum;
    }
    Ok(())
}
