//! Keeps each fact of a window until its last derivation expires.
//!
//! In: triples with their expirations. Out: a change when a fact first holds, when it comes to last
//! longer, and when it expires. State: the facts that are observed, derived or looked up, each
//! freed when it expires.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, OnceLock};

use tripletide_model::{Expiration, Graph, Term, Triple, is_legal};
use tripletide_queries::plan::Atom;
use tripletide_queries::rules::{Observation, Program, RuleSet};

use super::compiled::Rules;
use super::pass::{Pass, Queue};
use super::revision::{Delta, Revision};
use super::{Derivation, Journal, ReasoningError};
use crate::SharedGraph;

/// Which of the facts one worker owns.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// The worker's position.
    pub index: usize,
    /// The number of workers.
    pub peers: usize,
    /// Whether some are in other processes, and so do not share events with this one.
    pub is_spread: bool,
}

impl Share {
    /// The share of a worker that is alone.
    pub const ALL: Self = Self { index: 0, peers: 1, is_spread: false };

    #[inline]
    pub(crate) fn is_all(self) -> bool {
        self.peers == 1
    }

    /// The worker that owns a term, or the event of that name. It agrees with the route of a row whose
    /// key is this term, so that most rows stay where they are.
    #[inline]
    pub fn owner(term: &Term, peers: usize) -> usize {
        term.fingerprint() as u32 as usize % peers
    }

    #[inline]
    pub(crate) fn owns(self, term: &Term) -> bool {
        self.is_all() || Self::owner(term, self.peers) == self.index
    }
}

/// The rules that some patterns can observe. Those of `owl:sameAs` need every fact to be stored, so
/// they are left out until two names are found to be the same.
pub struct Programs {
    set: Arc<RuleSet>,
    background: SharedGraph,
    observed: Vec<Atom>,
    first: Program,
    first_rules: Arc<Rules>,
    /// `None` if the first program has the rules of equality, or there are none.
    with_equality: Option<OnceLock<Arc<Rules>>>,
}

impl Programs {
    /// Selects from `set` the rules that can derive a match of an observed pattern.
    pub fn new(set: Arc<RuleSet>, background: SharedGraph, observations: &[Observation]) -> Self {
        Self::exchanging(set, background, observations, false)
    }

    /// The same, for workers that `may_exchange` paths.
    pub(crate) fn exchanging(
        set: Arc<RuleSet>,
        background: SharedGraph,
        observations: &[Observation],
        may_exchange: bool,
    ) -> Self {
        // Negation and the allowance for computed values need all the premises in one place.
        let exchanges = may_exchange && !set.may_fail();
        let observed: Vec<_> = observations.iter().map(|observation| observation.atom.clone()).collect();
        let graph = background.read();
        let mut first = set.on_demand(observations, &graph).program_for(&observed, false, exchanges, &graph);
        let has_equal_names = first.same.as_ref().is_some_and(|same| graph.relation(same).is_some());
        if has_equal_names {
            first = set.program_for(&observed, true, exchanges, &graph);
        }
        drop(graph);
        let passed_on: Vec<_> = observed.iter().filter(|atom| first.derives(atom)).collect();
        let first_rules = Arc::new(Rules::new(&first, &passed_on));
        let with_equality = (first.same.is_some() && !has_equal_names).then(OnceLock::new);
        Self { set, background, observed, first, first_rules, with_equality }
    }

    /// The rules that are run from the start.
    pub fn first(&self) -> &Program {
        &self.first
    }

    fn last(&self) -> Program {
        self.set.program_for(&self.observed, true, self.first.exchanges, &self.background.read())
    }

    /// The triples that the rules could ever need, as [`Program::wanted`] gives them.
    pub fn wanted(&self) -> Vec<[Option<Term>; 2]> {
        self.last().wanted()
    }

    /// The predicates of the background that the rules could ever read; `None` for any.
    pub fn reads(&self) -> Vec<Option<Term>> {
        let program = self.last();
        let joins = program.rules().filter(|rule| rule.atoms().count() > 1);
        joins.flat_map(|rule| rule.atoms().map(|atom| atom[1].constant().cloned())).collect()
    }
}

/// A change to a fact that queries can see.
#[derive(Clone, Copy, Debug)]
pub struct FactChange<'a> {
    /// The fact.
    pub fact: [&'a Term; 3],
    /// Its expiration before the change; `None` if it is new.
    pub before: Option<Expiration>,
    /// Its expiration after the change; `None` if it is gone.
    pub after: Option<Expiration>,
}

/// One worker's reasoning over one window.
pub struct Reasoner {
    programs: Arc<Programs>,
    queue: Queue,
    facts: Graph,
    /// Each fact under every expiration that it has had.
    due: BTreeMap<Expiration, Vec<Triple>>,
    /// The facts that depend on negation, and what has changed beneath them.
    above: Graph,
    changes: Delta,
    lacks_equality: bool,
    needs_equality: bool,
    /// The contradictions found and not yet taken.
    pub contradictions: Vec<Derivation>,
    /// Filled only if asked for.
    pub journal: Journal,
}

impl Reasoner {
    /// A reasoner over an empty window.
    pub fn new(programs: Arc<Programs>, share: Share, keeps_journal: bool) -> Self {
        Self {
            queue: Queue::new(Arc::clone(&programs.first_rules), share, keeps_journal),
            lacks_equality: programs.with_equality.is_some(),
            programs,
            facts: Graph::default(),
            due: BTreeMap::new(),
            above: Graph::default(),
            changes: Delta::default(),
            needs_equality: false,
            contradictions: Vec::new(),
            journal: Journal::default(),
        }
    }

    /// Whether it may yet ask for the whole window again.
    pub fn may_start_over(&self) -> bool {
        self.lacks_equality
    }

    /// Takes in triples that hold until `until`. Their consequences follow at the next [`Self::settle`].
    #[inline]
    pub fn assert(&mut self, triples: &[Triple], until: Expiration) {
        triples.iter().for_each(|triple| self.queue.assert(triple.each_ref(), until));
    }

    /// Lets go of the facts whose expiration is `horizon` or less.
    pub fn expire(&mut self, horizon: Expiration, mut changed: impl FnMut(FactChange<'_>)) {
        let (rules, share) = (&self.queue.rules, self.queue.share);
        while let Some(entry) = self.due.first_entry().filter(|entry| *entry.key() <= horizon) {
            let facts = entry.remove();
            for (position, fact) in facts.iter().enumerate() {
                if position % Graph::WARMED == 0 {
                    self.facts.warm(facts[position..].iter().take(Graph::WARMED).map(Triple::each_ref));
                }
                if let before @ Some(_) = self.facts.expire(fact, horizon) {
                    announce(
                        rules,
                        share,
                        FactChange { fact: fact.each_ref(), before, after: None },
                        &mut changed,
                    );
                    if rules.strata.len() > 1 {
                        self.changes.lose(fact);
                    }
                }
            }
        }
    }

    /// Draws all consequences. `contents` must assert the whole window again; it is called if the
    /// rules of `owl:sameAs` turn out to be needed.
    pub fn settle(
        &mut self,
        contents: impl FnOnce(&mut Self),
        mut changed: impl FnMut(FactChange<'_>),
    ) -> Result<(), ReasoningError> {
        let known = self.contradictions.len();
        self.saturate(&mut changed)?;
        if self.start_over(&mut changed) {
            self.contradictions.truncate(known);
            contents(self);
            self.saturate(&mut changed)?;
        }
        Ok(())
    }

    /// If the rules of `owl:sameAs` have turned out to be needed, empties the window and takes them up.
    pub(crate) fn start_over(&mut self, changed: &mut impl FnMut(FactChange<'_>)) -> bool {
        let starts_over = mem::take(&mut self.needs_equality) && mem::take(&mut self.lacks_equality);
        if starts_over {
            self.empty(changed);
            if let Some(rules) = &self.programs.with_equality {
                let everything: Vec<_> = self.programs.observed.iter().collect();
                self.queue.rules = Arc::clone(
                    rules.get_or_init(|| Arc::new(Rules::new(&self.programs.last(), &everything))),
                );
            }
        }
        starts_over
    }

    /// Takes in paths from other workers.
    pub(crate) fn receive(&mut self, facts: Vec<(Triple, Expiration)>) {
        facts.into_iter().for_each(|(fact, until)| self.queue.receive(fact, until));
    }

    /// The paths for each worker since the last call.
    pub(crate) fn take_sent(&mut self) -> Vec<Vec<(Triple, Expiration)>> {
        mem::take(&mut self.queue.sent)
    }

    /// The observed facts that follow from some triples, in a window that is empty before and after.
    /// Some of the triples themselves may be among them.
    pub fn consequences(&mut self, triples: &[Triple]) -> Result<Vec<Triple>, ReasoningError> {
        let assert = |reasoner: &mut Self| reasoner.assert(triples, Expiration(0));
        assert(self);
        let mut derived = Delta::default();
        self.settle(assert, |change| match (change.before, change.after) {
            (None, Some(_)) => derived.gain(&change.fact.map(Term::clone)),
            (Some(_), None) => derived.lose(&change.fact.map(Term::clone)),
            _ => {}
        })?;
        self.reset();
        Ok(derived.gained.triples().map(|fact| fact.map(Term::clone)).collect())
    }

    /// Empties the window, and goes back to the first rules.
    fn reset(&mut self) {
        self.empty(&mut |_| {});
        self.queue.rules = Arc::clone(&self.programs.first_rules);
        self.lacks_equality = self.programs.with_equality.is_some();
    }

    /// When a fact expires; `None` if the reasoner does not hold it.
    pub fn expiration(&self, fact: &Triple) -> Option<Expiration> {
        self.facts.expiration(fact.each_ref()).or_else(|| self.above.expiration(fact.each_ref()))
    }

    fn empty(&mut self, changed: &mut impl FnMut(FactChange<'_>)) {
        self.expire(Expiration::NEVER, &mut *changed);
        for fact in mem::take(&mut self.above).triples() {
            announce(
                &self.queue.rules,
                self.queue.share,
                FactChange { fact, before: Some(Expiration::NEVER), after: None },
                changed,
            );
        }
        self.changes = Delta::default();
        self.journal.clear();
    }

    /// Draws the consequences that follow without starting over.
    pub(crate) fn saturate(
        &mut self,
        changed: &mut impl FnMut(FactChange<'_>),
    ) -> Result<(), ReasoningError> {
        let (rules, share) = (Arc::clone(&self.queue.rules), self.queue.share);
        let background = self.programs.background.read();
        let (background, keeps_journal) = (Some(&*background), self.queue.keeps_journal);
        let mut note = |fact: &Triple, derivation: Derivation, is_new: bool| {
            if is_new && fact[1] == rules.contradiction && share.owns(&fact[0]) {
                self.contradictions.push(derivation.clone());
            }
            self.journal.extend(keeps_journal.then(|| (fact.clone(), derivation)));
        };

        let mut pass = Pass {
            rules: &rules,
            stratum: 0,
            queue: &mut self.queue,
            target: &mut self.facts,
            beneath: None,
            background,
        };
        pass.run(|offer, before, until| {
            announce(
                &rules,
                share,
                FactChange { fact: offer.fact.each_ref(), before, after: Some(until) },
                changed,
            );
            self.needs_equality |= rules.is_equality(&offer.fact[1]);
            if before.is_none() && rules.strata.len() > 1 {
                self.changes.gain(&offer.fact);
            }
            offer
                .derivation
                .into_iter()
                .for_each(|derivation| note(&offer.fact, *derivation, before.is_none()));
            self.due.entry(until).or_default().push(offer.fact);
        })?;

        let mut revision = Revision { beneath: mem::take(&mut self.changes), ..Revision::default() };
        for stratum in (1..rules.strata.len()).filter(|_| !(self.needs_equality && self.lacks_equality)) {
            let (queue, target, beneath) = (&mut self.queue, &mut self.above, Some(&self.facts));
            Pass { rules: &rules, stratum, queue, target, beneath, background }
                .revise(&mut revision, &|_| false)?;
        }
        for (fact, diff) in revision.own.changes() {
            let [before, after] = [diff < 0, diff > 0].map(|holds| holds.then_some(Expiration::NEVER));
            announce(&rules, share, FactChange { fact, before, after }, changed);
        }
        for (fact, derivation) in revision.derivations {
            note(&fact, derivation, revision.own.gained.contains(&fact));
        }
        self.queue.reset_allowance(0);
        Ok(())
    }
}

/// Passes a change on if it is legal RDF and this worker's to pass on.
#[inline]
fn announce(rules: &Rules, share: Share, change: FactChange<'_>, changed: &mut impl FnMut(FactChange<'_>)) {
    let is_by_object = |predicate| {
        rules.steps.contains_key(predicate)
            && (!rules.exchanges || rules.same.as_ref().is_some_and(|(_, pairs)| pairs == predicate))
    };
    let owner = || change.fact[if is_by_object(change.fact[1]) { 2 } else { 0 }];
    if is_legal(change.fact) && (share.is_all() || share.owns(owner())) {
        changed(change);
    }
}
