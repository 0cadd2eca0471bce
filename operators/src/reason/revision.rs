//! Brings a stratum up to date with facts that have come or gone unannounced (DRed): deletes all
//! that might have depended on the change, and restores what can still be derived.

use std::ops::ControlFlow::{Break, Continue};

use smallvec::SmallVec;
use tripletide_model::{Expiration, Graph, Term, Triple};
use tripletide_queries::rules::{Role, Rule};

use super::compiled::Reader;
use super::pass::Pass;
use super::search::{Facts, Search};
use super::{Derivation, ReasoningError};

/// The net change to a set of facts.
#[derive(Clone, Debug, Default)]
pub struct Delta {
    /// The facts that are new.
    pub gained: Graph,
    /// The facts that are gone.
    pub lost: Graph,
}

impl Delta {
    /// Notes a new fact.
    pub fn gain(&mut self, fact: &Triple) {
        if !self.lost.remove(fact) {
            self.gained.insert(fact);
        }
    }

    /// Notes that a fact is gone.
    pub fn lose(&mut self, fact: &Triple) {
        if !self.gained.remove(fact) {
            self.lost.insert(fact);
        }
    }

    /// Whether nothing has changed.
    pub fn is_empty(&self) -> bool {
        self.gained.is_empty() && self.lost.is_empty()
    }

    /// Each fact that has changed, with 1 if it was gained and -1 if it was lost.
    pub fn changes(&self) -> impl Iterator<Item = ([&Term; 3], isize)> {
        self.lost.triples().map(|fact| (fact, -1)).chain(self.gained.triples().map(|fact| (fact, 1)))
    }
}

/// A revision of all the strata above some facts.
#[derive(Default)]
pub(super) struct Revision {
    /// What has changed beneath the target.
    pub beneath: Delta,
    /// What has changed in the target so far.
    pub own: Delta,
    /// Facts of the target that may have lost their support.
    pub doubted: Vec<Triple>,
    /// Whether a link of a group of equal names was doubted. The other links cannot be trusted then.
    pub broke_group: bool,
    /// The derivations that were noted for new facts.
    pub derivations: Vec<(Triple, Derivation)>,
}

impl Pass<'_> {
    pub(super) fn revise(
        &mut self,
        revision: &mut Revision,
        is_asserted: &dyn Fn(&Triple) -> bool,
    ) -> Result<(), ReasoningError> {
        let suspects = self.suspects(revision, is_asserted);
        for fact in suspects.triples().map(|fact| fact.map(Term::clone)) {
            if self.target.remove(&fact) {
                revision.own.lose(&fact);
            }
        }
        let not_suspected = revision.own.lost.triples().filter(|fact| suspects.expiration(*fact).is_none());
        for fact in suspects.triples().chain(not_suspected) {
            match fact.map(Term::clone) {
                fact if is_asserted(&fact) => self.queue.restore(fact),
                _ => self.derive_again(fact),
            }
        }
        for fact in revision.beneath.gained.triples().chain(revision.own.gained.triples()) {
            self.fire(fact, Expiration::NEVER, |_| true);
        }
        self.run(|offer, before, _| {
            if before.is_none() {
                revision.own.gain(&offer.fact);
                revision.derivations.extend(offer.derivation.map(|derivation| (offer.fact, *derivation)));
            }
        })
    }

    /// The facts whose derivations the change could have made or broken, and all that follows
    /// from those that are in the target. One that is still asserted, or all but, is beyond doubt.
    fn suspects(&self, revision: &mut Revision, is_asserted: &dyn Fn(&Triple) -> bool) -> Graph {
        let Revision { beneath, own, doubted, broke_group, .. } = revision;
        let stratum = &self.rules.strata[self.stratum];
        let then_or_now: SmallVec<&Graph, 4> =
            [&*self.target, &beneath.lost, &own.lost].into_iter().chain(self.beneath).collect();
        let facts = Facts { own: &then_or_now, background: self.background };
        let mut follow = |fact: [&Term; 3], starts: &dyn Fn(&Reader) -> bool, doubted: &mut Vec<Triple>| {
            for reader in stratum.all_readers(fact) {
                if starts(reader) && !self.rules.is_trivial(fact) {
                    let (rule, atom) = (stratum.compiled(reader.rule), reader.atom.into());
                    let search = Search { rules: self.rules, rule, facts, negates: false };
                    let _ = search.with_fact(atom, fact, Expiration::NEVER, &mut |frame, _| {
                        *broke_group |= rule.rule.role == Role::Spanning;
                        doubted.extend(search.head(frame).map(|head| head.map(Term::clone)));
                        Continue(())
                    });
                }
            }
        };
        // Every stratum has the rules that copy facts between equal names. Had they a second turn at
        // a change, they would take away facts that only a lower stratum can restore.
        let is_repeated = |reader: &Reader| self.stratum > self.lowest_stratum() && reader.role.copies();
        for (fact, diff) in beneath.changes().chain(own.changes()) {
            follow(fact, &|reader| (diff < 0 || reader.is_negated) && !is_repeated(reader), doubted);
        }
        let mut suspects = Graph::default();
        while let Some(fact) = doubted.pop() {
            let is_held = self.target.contains(&fact);
            if is_held && (is_asserted(&fact) || self.generalises_assertion(&fact, is_asserted)) {
                continue;
            }
            if suspects.insert(&fact) && is_held {
                follow(fact.each_ref(), &|_| true, doubted);
            }
        }
        suspects
    }

    /// Whether a fact only puts its subject in a superclass of one that is asserted. To doubt that a department
    /// is an organisation would be to doubt all that follows for each of its members.
    fn generalises_assertion(&self, fact: &Triple, is_asserted: &dyn Fn(&Triple) -> bool) -> bool {
        // A window asserts nothing here, and a journal may have noted the derivation that is lost.
        if self.beneath.is_some() || self.queue.keeps_journal {
            return false;
        }
        let (stratum, [subject, predicate, class]) = (&self.rules.strata[0], fact);
        stratum.writers().matching(predicate, class).any(|rule| {
            let Rule { role, head, body, .. } = &*stratum.compiled(*rule).rule;
            let subclass = body.atoms.first().and_then(|[.., class]| class.constant());
            *role == Role::Subclass
                && head[1].constant() == Some(predicate)
                && subclass.is_some_and(|class| is_asserted(&[subject, predicate, class].map(Term::clone)))
        })
    }

    /// The first stratum whose facts are in the target.
    fn lowest_stratum(&self) -> usize {
        usize::from(self.beneath.is_some())
    }

    /// Offers a fact if some rule of this stratum, or of a lower one with the same target, derives it.
    fn derive_again(&mut self, fact: [&Term; 3]) {
        let own: SmallVec<&Graph, 2> = [&*self.target].into_iter().chain(self.beneath).collect();
        let facts = Facts { own: &own, background: self.background };
        // A rule for any predicate derives a step when its head has the property.
        let property =
            self.rules.steps.iter().find(|(_, steps)| *steps == fact[1]).map(|(property, _)| property);
        let is_path = self.rules.steps.contains_key(fact[1]);
        for stratum in &self.rules.strata[self.lowest_stratum()..=self.stratum] {
            for predicate in [fact[1]].into_iter().chain(property) {
                let writers = stratum.writers().matching(predicate, fact[2]);
                let mut writers: SmallVec<_, 16> = writers.map(|rule| stratum.compiled(*rule)).collect();
                // The others may first have to build an index by object.
                writers.sort_by_key(|rule| rule.atoms.iter().all(|atom| atom[0] != rule.rule.head[0]));
                for rule in writers {
                    let is_generic = rule.rule.head[1].variable().is_some();
                    if is_generic && is_path || !is_generic && predicate != fact[1] {
                        continue;
                    }
                    let search = Search { rules: self.rules, rule, facts, negates: true };
                    let found =
                        search.with_head(Some([fact[0], predicate, fact[2]]), &mut |frame, support| {
                            self.queue.derive(&search, frame, support);
                            Break(())
                        });
                    if found.is_break() {
                        return;
                    }
                }
            }
        }
    }
}
