//! The background: the closure of the ontology and the static data, kept up to date as they change.

use std::sync::Arc;

use foldhash::HashSet;
use tripletide_model::{Expiration, Graph, Term, Triple};
use tripletide_queries::rules::{Entailment, Program, Rule, RuleSet, affects_schema};

use super::census::Census;
use super::compiled::Rules;
use super::pass::{Offer, Pass, Queue};
use super::revision::{Delta, Revision};
use super::{Journal, ReasoningError, Share};
use crate::SharedGraph;

/// What is reasoned with, besides the triples themselves.
#[derive(Clone, Debug)]
pub struct Theory {
    /// The standard rules.
    pub entailment: Entailment,
    /// The user's rules.
    pub rules: Arc<[Rule]>,
    /// Whether every pair of `owl:sameAs` is wanted, which only a query that reads them does.
    pub with_equalities: bool,
    /// Whether to note how each fact was derived, rather than only each contradiction.
    pub keeps_journal: bool,
}

/// A graph that is closed under a theory.
pub struct Background {
    theory: Theory,
    graph: SharedGraph,
    set: Arc<RuleSet>,
    rules: Arc<Rules>,
    journal: Journal,
}

impl Background {
    /// Closes `asserted`.
    pub fn close(asserted: Graph, theory: Theory) -> Result<Self, ReasoningError> {
        let mut closure = Closure {
            graph: asserted,
            journal: Journal::default(),
            keeps_journal: theory.keeps_journal,
            with_paths: HashSet::default(),
        };
        closure.close_schema(theory.entailment)?;
        let mut set = RuleSet::for_instances(theory.entailment, &closure.graph, &theory.rules)?;
        // Facts about instances can add to the schema, as when two classes are the same.
        let rules = loop {
            let rules = compile(&set.program(theory.with_equalities));
            if !closure.run(&rules, 0)? {
                break rules;
            }
            let has_grown = closure.close_schema(theory.entailment)?;
            let before = std::mem::replace(
                &mut set,
                RuleSet::for_instances(theory.entailment, &closure.graph, &theory.rules)?,
            );
            if !has_grown && before.len() == set.len() {
                break rules;
            }
        };
        for stratum in 1..rules.strata.len() {
            closure.run(&rules, stratum)?;
        }
        Ok(Self { theory, graph: closure.graph.into(), set: Arc::new(set), rules, journal: closure.journal })
    }

    /// The closure, which also holds the reasoner's own relations.
    pub fn graph(&self) -> &SharedGraph {
        &self.graph
    }

    /// The rules about instances, specialised to this schema.
    pub fn rule_set(&self) -> &Arc<RuleSet> {
        &self.set
    }

    /// How contradictions, and other facts if the theory says so, were derived.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Closes the graph afresh, and gives the change.
    pub fn replace(&mut self, asserted: Graph, theory: Theory) -> Result<Delta, ReasoningError> {
        let mut delta = Delta::default();
        self.replace_noting(asserted, theory, &mut delta).map(|()| delta)
    }

    fn replace_noting(
        &mut self,
        asserted: Graph,
        theory: Theory,
        delta: &mut Delta,
    ) -> Result<(), ReasoningError> {
        let fresh = Self::close(asserted, theory)?;
        let (new, mut old) = (std::mem::take(&mut *fresh.graph.write()), self.graph.write());
        old.triples()
            .filter(|fact| new.expiration(*fact).is_none())
            .for_each(|fact| delta.lose(&fact.map(Term::clone)));
        new.triples()
            .filter(|fact| old.expiration(*fact).is_none())
            .for_each(|fact| delta.gain(&fact.map(Term::clone)));
        *old = new;
        drop(old);
        *self = Self { graph: self.graph.clone(), ..fresh };
        Ok(())
    }

    /// Follows a change to the asserted triples, which are now the union of `asserted`. Gives the
    /// change to the closure, and whether the rules are still the same. After an error, the closure
    /// must be [replaced](Self::replace).
    pub fn update(&mut self, change: &Delta, asserted: &[&Graph]) -> Result<(Delta, bool), ReasoningError> {
        let mut revision = Revision::default();
        let touches_schema =
            |delta: &Delta| !self.set.is_empty() && delta.changes().any(|(fact, _)| affects_schema(fact));
        if !touches_schema(change) {
            self.revise(change, asserted, &mut revision)?;
            if !revision.broke_group && !touches_schema(&revision.own) {
                self.journal.retain(|fact, _| !revision.own.lost.contains(fact));
                self.journal.extend(revision.derivations);
                return Ok((revision.own, true));
            }
        }
        let mut all = Graph::default();
        asserted.iter().for_each(|graph| all.absorb(graph));
        self.replace_noting(all, self.theory.clone(), &mut revision.own).map(|()| (revision.own, false))
    }

    fn revise(
        &self,
        change: &Delta,
        asserted: &[&Graph],
        revision: &mut Revision,
    ) -> Result<(), ReasoningError> {
        let rules = &*self.rules;
        let is_asserted = |[subject, predicate, object]: &Triple| {
            let property = rules
                .steps
                .iter()
                .find(|(_, steps)| *steps == predicate)
                .map_or(predicate, |(property, _)| property);
            asserted.iter().any(|graph| graph.expiration([subject, property, object]).is_some())
        };
        let mut queue = Queue::new(Arc::clone(&self.rules), Share::ALL, self.theory.keeps_journal);
        for (fact @ [subject, predicate, object], diff) in change.changes() {
            let step = rules
                .steps
                .get(predicate)
                .map(|steps| [subject, steps, object])
                .filter(|step| !rules.is_trivial(*step));
            for fact in [fact].into_iter().chain(step).map(|fact| fact.map(Term::clone)) {
                if diff > 0 { queue.restore(fact) } else { revision.doubted.push(fact) }
            }
        }
        let target = &mut *self.graph.write();
        queue.reset_allowance(target.len());
        (0..rules.strata.len()).try_for_each(|stratum| {
            Pass { rules, stratum, queue: &mut queue, target, beneath: None, background: None }
                .revise(revision, &is_asserted)
        })
    }
}

fn compile(program: &Program) -> Arc<Rules> {
    Arc::new(Rules::new(program, &[]))
}

struct Closure {
    graph: Graph,
    journal: Journal,
    keeps_journal: bool,
    /// The transitive properties whose steps have been made into paths.
    with_paths: HashSet<Term>,
}

impl Closure {
    /// Says whether the schema grew.
    fn close_schema(&mut self, entailment: Entailment) -> Result<bool, ReasoningError> {
        let mut set = RuleSet::for_schema(entailment, &self.graph);
        let mut has_grown = false;
        while self.run(&compile(&set.program(false)), 0)? {
            has_grown = true;
            let before = std::mem::replace(&mut set, RuleSet::for_schema(entailment, &self.graph));
            if before.len() == set.len() {
                break;
            }
        }
        Ok(has_grown)
    }

    /// Runs a stratum on all the facts, and says whether it added any that affect the schema.
    fn run(&mut self, rules: &Arc<Rules>, stratum: usize) -> Result<bool, ReasoningError> {
        // Only the relations that are both read and added to will be copied.
        let mut given = self.graph.clone();
        let predicates = self.graph.relations().map(|(predicate, _)| predicate);
        predicates
            .filter(|predicate| {
                !rules.strata[stratum].reads(predicate) && !rules.steps.contains_key(*predicate)
            })
            .for_each(|predicate| given.remove_relation(predicate));

        let mut queue = Queue::new(Arc::clone(rules), Share::ALL, self.keeps_journal);
        queue.reset_allowance(self.graph.len());
        queue.census = Some(Census::new(&rules.strata[stratum], &given));
        let mut pass = Pass {
            rules,
            stratum,
            queue: &mut queue,
            target: &mut self.graph,
            beneath: None,
            background: None,
        };
        let mut has_changed_schema = false;
        let mut note = |offer: Offer, _, _| {
            has_changed_schema = has_changed_schema || affects_schema(offer.fact.each_ref());
            self.journal.extend(offer.derivation.map(|derivation| (offer.fact, *derivation)));
        };
        pass.fire_unconditional();
        for (predicate, relation) in given.relations() {
            let has_steps = stratum == 0 && rules.steps.contains_key(predicate);
            let mut ahead = relation.pairs();
            for (number, [subject, object]) in relation.pairs().enumerate() {
                if number % Graph::WARMED == 0 {
                    let facts = ahead
                        .by_ref()
                        .take(Graph::WARMED)
                        .map(|[subject, object]| [subject, predicate, object]);
                    pass.target.warm(facts.flat_map(|fact| rules.strata[stratum].leads(fact)));
                }
                let fact = [subject, predicate, object];
                // A path that an earlier run made must not become a step, which no deletion would reach.
                if has_steps && (!self.with_paths.contains(predicate) || affects_schema(fact)) {
                    pass.queue.assert(fact, Expiration::NEVER);
                }
                // All the given facts are there already, so one atom of each rule is enough to start it.
                pass.fire(fact, Expiration::NEVER, |reader| reader.atom == 0);
                pass.run(&mut note)?;
            }
        }
        pass.run(&mut note)?;
        self.with_paths.extend(rules.steps.keys().cloned());
        Ok(has_changed_schema)
    }
}
