//! Derives only those paths of a transitive property that a query has a use for.
//!
//! In `?person :posts ?post . ?other :agreesWith ?person`, only paths to people who post can be
//! joined. So the first step of a path is made to need a post too, and since paths grow from that
//! end, no others are started. A path then expires with the last post, when it stops being of use.

use std::sync::Arc;

use tripletide_model::{Graph, Term};

use super::{Body, Role, Rule, RuleSet};
use crate::plan::{Atom, Slot, Var};

/// A pattern that is matched in a window.
#[derive(Clone, Debug)]
pub struct Observation {
    /// The pattern.
    pub atom: Atom,
    /// Other patterns in the same window, with which each of its matches is joined.
    pub partners: Vec<Atom>,
}

impl From<Atom> for Observation {
    fn from(atom: Atom) -> Self {
        Self { atom, partners: Vec::new() }
    }
}

const X: Slot = Slot::Variable(Var(0));
const Y: Slot = Slot::Variable(Var(1));
const Z: Slot = Slot::Variable(Var(2));

impl RuleSet {
    /// The same rules, except that paths are derived only on demand where that is safe: where the
    /// background has none, no other rule reads them, nothing is negated, and every observer fixes the same end.
    pub fn on_demand(&self, observations: &[Observation], background: &Graph) -> Self {
        let mut set = self.clone();
        if observations.iter().any(|observation| observation.atom[1].variable().is_some())
            || self.rules.iter().any(|rule| rule.stratum > 0)
        {
            return set;
        }
        for (property, steps) in self
            .steps
            .iter()
            .filter(|(property, steps)| !self.is_same(steps) && background.relation(property).is_none())
        {
            let has_property = |atom: &Atom| atom[1].constant() == Some(property);
            let is_closing = |rule: &Rule| rule.role == Role::Closing && has_property(&rule.head);
            let observers: Vec<_> =
                observations.iter().filter(|observation| has_property(&observation.atom)).collect();
            let reads_paths = |rule: &Arc<Rule>| {
                let is_for_all = !rule.role.needs_equality()
                    && rule.role != Role::Reflexive
                    && rule.atoms().any(|atom| atom[1].variable().is_some());
                is_for_all || !is_closing(rule) && rule.atoms().any(has_property)
            };
            let Some(closing) = self.rules.iter().find(|rule| !observers.is_empty() && is_closing(rule))
            else {
                continue;
            };
            let starts = |end| {
                Some((
                    end,
                    observers
                        .iter()
                        .map(|observer| self.start(observer, steps, end))
                        .collect::<Option<Vec<_>>>()?,
                ))
            };
            let Some((end, starts)) =
                starts(2).or_else(|| starts(0)).filter(|_| !self.rules.iter().any(reads_paths))
            else {
                continue;
            };

            let [step, path] = [steps, property].map(|predicate| Slot::Constant(predicate.clone()));
            let growth = if end == 2 {
                vec![[X, step, Y], [Y, path.clone(), Z]]
            } else {
                vec![[X, path.clone(), Y], [Y, step, Z]]
            };
            let bodies = starts.into_iter().map(|atoms| (atoms[0][2].clone(), atoms)).chain([(Z, growth)]);
            set.rules.retain(|rule| !is_closing(rule));
            set.rules.extend(bodies.map(|(last, atoms)| {
                let variables = ["x", "y", "z", "a", "b"].map(String::from).into();
                let head = [atoms[0][0].clone(), path.clone(), last];
                Arc::new(Rule {
                    head,
                    body: Body { atoms, conditions: Vec::new() },
                    variables,
                    ..Rule::clone(closing)
                })
            }));
        }
        set
    }

    fn is_same(&self, steps: &Term) -> bool {
        self.same().as_ref() == Some(steps)
    }

    /// A step at the given end of a path, and what makes that end of use to the observer.
    fn start(&self, observer: &Observation, steps: &Term, end: usize) -> Option<Vec<Atom>> {
        let mut step = [X, Slot::Constant(steps.clone()), Y];
        let anchor = &observer.atom[end];
        if anchor.constant().is_some() {
            step[end] = anchor.clone();
            return Some(vec![step]);
        }
        let is_plain = |partner: &&Atom| {
            partner[1].constant().is_some_and(|predicate| !self.steps.contains_key(predicate))
        };
        let partner = observer.partners.iter().filter(is_plain).find(|partner| partner.contains(anchor))?;
        let guard = [0, 1, 2].map(|position| match &partner[position] {
            slot if slot == anchor => step[end].clone(),
            Slot::Variable(_) => Slot::Variable(Var(3 + position / 2)),
            constant => constant.clone(),
        });
        Some(vec![step, guard])
    }
}
