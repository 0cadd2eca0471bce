//! Finds the matches of a rule's body.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use smallvec::SmallVec;
use tripletide_model::{Expiration, Graph, Neighbours, Relation, Term};
use tripletide_queries::plan::Atom;
use tripletide_queries::rules::Role;

use super::Derivation;
use super::compiled::{Compiled, Move, Rules};
use crate::frame::{assign, copy, empty_frame, probe, unify, unify_found, value};

/// The facts that rules can match. Those of a window come first.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub own: &'a [&'a Graph],
    /// If present, a match counts only if it has one of the `own` facts.
    pub background: Option<&'a Graph>,
}

impl<'a> Facts<'a> {
    fn relations(self, predicate: &Term) -> impl Iterator<Item = &'a Relation> {
        self.own.iter().copied().chain(self.background).filter_map(|graph| graph.relation(predicate))
    }

    /// Whether any of some terms is a subject of a predicate.
    pub(super) fn has_any_subject(self, terms: [&Term; 3], predicate: &Term) -> bool {
        self.relations(predicate).any(|relation| terms.iter().any(|term| relation.objects_of(term).is_some()))
    }

    /// The objects of a subject and a predicate, in each graph that has any.
    pub(super) fn objects_of(self, subject: &Term, predicate: &Term) -> SmallVec<&'a Neighbours, 3> {
        self.relations(predicate).filter_map(|relation| relation.objects_of(subject)).collect()
    }
}

/// What a match rests on.
#[derive(Clone, Copy)]
pub(super) struct Support {
    /// When the first of its facts expires.
    pub until: Expiration,
    /// A bit for each atom that matched one of the `own` facts.
    own: u64,
}

pub(super) type Found<'a> = dyn FnMut(&[&Term], Support) -> ControlFlow<()> + 'a;

pub(super) struct Search<'a> {
    pub rules: &'a Rules,
    pub rule: &'a Compiled,
    pub facts: Facts<'a>,
    /// Whether a match of a negation rules a match out.
    pub negates: bool,
}

impl Search<'_> {
    /// The matches in which one of the rule's atoms is `fact`, which has that atom's constant predicate and object.
    #[inline]
    pub(super) fn with_fact(
        &self,
        atom: usize,
        fact: [&Term; 3],
        until: Expiration,
        found: &mut Found<'_>,
    ) -> ControlFlow<()> {
        let mut frame = empty_frame(self.rule.rule.variables.len());
        if !unify_found(&self.rule.atoms[atom], fact, &mut frame) {
            return Continue(());
        }
        self.body(self.rule.plan_from(atom), &frame, Support { until, own: 1 << atom }, found)
    }

    /// The matches that derive `head`; all of them, if it is not given and the body has no atoms.
    pub(super) fn with_head(&self, head: Option<[&Term; 3]>, found: &mut Found<'_>) -> ControlFlow<()> {
        let mut frame = empty_frame(self.rule.rule.variables.len());
        if head.is_some_and(|head| !unify(&self.rule.rule.head, head, &mut frame)) {
            return Continue(());
        }
        self.body(self.rule.plan_from_head(), &frame, Support { until: Expiration::NEVER, own: 0 }, found)
    }

    #[inline]
    fn body(
        &self,
        moves: &[Move],
        frame: &[&Term],
        support: Support,
        found: &mut Found<'_>,
    ) -> ControlFlow<()> {
        self.resume(moves, frame, support, &mut |frame, support| {
            let is_matched = |negation: &Vec<Move>| {
                self.resume(negation, frame, support, &mut |_, _| Break(())).is_break()
            };
            let counts = support.own != 0 || self.facts.background.is_none();
            if counts && !(self.negates && self.rule.negations.iter().any(is_matched)) {
                found(frame, support)
            } else {
                Continue(())
            }
        })
    }

    fn resume(
        &self,
        moves: &[Move],
        frame: &[&Term],
        support: Support,
        found: &mut Found<'_>,
    ) -> ControlFlow<()> {
        match moves.split_first() {
            None => found(frame, support),
            Some((Move::Match(number), rest)) => {
                let atom = &self.rule.atoms[*number];
                let known = probe(atom, frame);
                let own = self.facts.own.iter().map(|graph| (*graph, 1 << number));
                own.chain(self.facts.background.map(|graph| (graph, 0))).try_for_each(|(graph, bit)| {
                    graph.try_scan(known, |fact, until| {
                        crate::budget::step();
                        let mut frame = copy(frame);
                        if !unify(atom, fact, &mut frame) || self.rules.is_trivial(fact) {
                            return Continue(());
                        }
                        self.resume(
                            rest,
                            &frame,
                            Support { until: until.min(support.until), own: support.own | bit },
                            found,
                        )
                    })
                })
            }
            Some((Move::Compute(number), rest)) => match &self.rule.conditions[*number] {
                (None, filter) if filter.holds(frame) => self.resume(rest, frame, support, found),
                (None, _) => Continue(()),
                (Some(variable), expression) => {
                    let term = expression.term(frame);
                    let mut frame = copy(frame);
                    if assign(*variable, &term, &mut frame) {
                        self.resume(rest, &frame, support, found)
                    } else {
                        Continue(())
                    }
                }
            },
        }
    }

    /// The fact that a match derives; `None` if a computed part of it is an error.
    #[inline]
    pub(super) fn head<'f>(&'f self, frame: &[&'f Term]) -> Option<[&'f Term; 3]> {
        let rule = &self.rule.rule;
        let mut head =
            [value(&rule.head[0], frame), value(&rule.head[1], frame), value(&rule.head[2], frame)];
        if rule.head[1].variable().is_some() {
            head[1] = self.rules.steps.get(head[1]).unwrap_or(head[1]);
            // The steps of owl:sameAs connect a group as they are, and copying them would square it.
            if rule.role == Role::Replacing && self.rules.is_equality(head[1]) {
                return None;
            }
        }
        head.iter().all(|term| term.is_bound()).then_some(head)
    }

    pub(super) fn derivation(&self, frame: &[&Term], support: Support) -> Derivation {
        let premise = |(number, atom): (usize, &Atom)| {
            (atom.each_ref().map(|slot| value(slot, frame).clone()), support.own >> number & 1 == 1)
        };
        Derivation {
            rule: Arc::clone(&self.rule.rule),
            premises: self.rule.rule.body.atoms.iter().enumerate().map(premise).collect(),
        }
    }
}
