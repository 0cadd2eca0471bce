//! Runs the rules of one stratum forwards until nothing new follows.
//!
//! Facts are taken up in order of falling expiration, so that each is propagated once, with the
//! expiration that it ends up with.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use smallvec::SmallVec;
use tripletide_model::{Expiration, Graph, Term, Triple};
use tripletide_queries::plan::Atom;
use tripletide_queries::rules::{Need, Role};

use super::census::Census;
use super::compiled::{Reader, Rules, Selection};
use super::search::{Facts, Search, Support};
use super::{Derivation, ReasoningError, Share};

/// How many values a recursive rule may compute in one go, besides ten for each fact given.
const ALLOWANCE: usize = 1_000_000;
/// A long value counts once for each this many bytes.
const BYTES_TO_A_VALUE: usize = 64;

/// A fact that has been asserted or derived, and is yet to be taken up.
pub(super) struct Offer {
    pub fact: Triple,
    /// The role of the rule that derived it; `None` if it was asserted.
    role: Option<Role>,
    /// Present for a contradiction, and for every derived fact if a journal is kept.
    pub derivation: Option<Box<Derivation>>,
}

/// An array's `map` is not inlined, which shows here.
#[inline(always)]
fn owned([subject, predicate, object]: [&Term; 3]) -> Triple {
    [subject.clone(), predicate.clone(), object.clone()]
}

/// The facts on offer, and the terms on which they are accepted.
pub(super) struct Queue {
    pub rules: Arc<Rules>,
    pub share: Share,
    pub keeps_journal: bool,
    /// Present while a graph is closed from scratch.
    pub census: Option<Census>,
    /// The offers with the expiration `current`, which none of the others exceeds.
    now: Vec<Offer>,
    current: Expiration,
    later: BTreeMap<Expiration, Vec<Offer>>,
    /// The facts for each other worker.
    pub sent: Vec<Vec<(Triple, Expiration)>>,
    given: usize,
    invented: usize,
    failure: Option<ReasoningError>,
}

impl Queue {
    pub(super) fn new(rules: Arc<Rules>, share: Share, keeps_journal: bool) -> Self {
        let (now, later) = Default::default();
        Self {
            rules,
            share,
            keeps_journal,
            census: None,
            now,
            current: Expiration::NEVER,
            later,
            sent: Vec::new(),
            given: 0,
            invented: 0,
            failure: None,
        }
    }

    /// Offers a fact that is asserted, or that is known to hold.
    #[inline]
    pub(super) fn assert(&mut self, [subject, predicate, object]: [&Term; 3], until: Expiration) {
        let fact = [subject, self.rules.steps.get(predicate).unwrap_or(predicate), object];
        if self.is_needed(fact) && !self.rules.is_trivial(fact) {
            let offer = Offer { fact: owned(fact), role: None, derivation: None };
            self.given += 1;
            self.push(offer, until);
        }
    }

    /// Offers a fact just as it is.
    pub(super) fn restore(&mut self, fact: Triple) {
        self.push(Offer { fact, role: Some(Role::Plain), derivation: None }, Expiration::NEVER);
    }

    /// Offers a path that another worker has derived.
    pub(super) fn receive(&mut self, fact: Triple, until: Expiration) {
        self.push(Offer { fact, role: Some(Role::Closing), derivation: None }, until);
    }

    fn send(&mut self, fact: [&Term; 3], until: Expiration) {
        let (Share { index, peers, .. }, mut workers) = (self.share, SmallVec::<usize, 4>::new());
        for need in
            self.rules.selection.iter().flat_map(|selection| selection.needed.matching(fact[1], fact[2]))
        {
            match need {
                Need::Owner(position) => workers.push(Share::owner(fact[*position], peers)),
                Need::All => workers.extend(0..peers),
            }
        }
        workers.sort_unstable();
        workers.dedup();
        self.sent.resize_with(peers, Vec::new);
        for worker in workers.into_iter().filter(|worker| *worker != index) {
            self.sent[worker].push((fact.map(Term::clone), until));
        }
    }

    /// Starts the allowance for computed values afresh, as for this many facts.
    pub(super) fn reset_allowance(&mut self, given: usize) {
        (self.given, self.invented) = (given, 0);
    }

    #[inline]
    fn is_needed(&self, fact: [&Term; 3]) -> bool {
        self.rules.selection.as_ref().is_none_or(|selection| {
            selection.needed.matching(fact[1], fact[2]).any(|need| match need {
                Need::Owner(position) => self.share.owns(fact[*position]),
                Need::All => true,
            })
        })
    }

    #[inline]
    fn push(&mut self, offer: Offer, until: Expiration) {
        if until > self.current || self.now.is_empty() && self.later.is_empty() {
            if !self.now.is_empty() {
                self.later.insert(self.current, std::mem::take(&mut self.now));
            }
            self.current = until;
        }
        if until == self.current {
            self.now.push(offer)
        } else {
            self.later.entry(until).or_default().push(offer)
        }
    }

    #[inline]
    fn pop(&mut self) -> Option<(Offer, Expiration)> {
        if self.now.is_empty() {
            (self.current, self.now) = self.later.pop_last()?;
        }
        self.now.pop().map(|offer| (offer, self.current))
    }

    /// Offers what a match derives. Says whether to go on.
    #[inline]
    pub(super) fn derive(&mut self, search: &Search<'_>, frame: &[&Term], support: Support) -> bool {
        let rule = &search.rule.rule;
        let Some(fact) = search.head(frame) else { return true };
        // Closing a graph derives most facts many times, and looking costs less than offering.
        if self.census.is_some() && search.facts.own[0].expiration(fact).is_some() {
            return true;
        }
        if rule.role == Role::Inventing {
            self.invented +=
                fact.iter().map(|term| term.lexical().len()).max().unwrap_or(0) / BYTES_TO_A_VALUE + 1;
            let limit = ALLOWANCE + 10 * self.given;
            if self.invented > limit {
                self.failure = Some(ReasoningError::Runaway { rule: Arc::clone(&rule.name), limit });
                return false;
            }
        }
        // Above the first stratum, facts go when their premises do, not by an expiration of their own.
        let until = if search.facts.own.len() > 1 { Expiration::NEVER } else { support.until };
        if !self.share.is_all() && self.rules.exchanges && rule.is_sent() {
            self.send(fact, until);
        }
        let is_surely_needed = self.share.is_all() && rule.head[1].constant().is_some();
        if (is_surely_needed || self.is_needed(fact))
            && !(self.rules.is_equality(fact[1]) && fact[0] == fact[2])
        {
            let is_noted = self.keeps_journal || *fact[1] == self.rules.contradiction;
            let derivation = is_noted.then(|| Box::new(search.derivation(frame, support)));
            self.push(Offer { fact: owned(fact), role: Some(rule.role), derivation }, until);
        }
        true
    }
}

/// One stratum's rules, and the facts that they work on.
pub(super) struct Pass<'a> {
    pub rules: &'a Rules,
    pub stratum: usize,
    pub queue: &'a mut Queue,
    /// Where derived facts go.
    pub target: &'a mut Graph,
    /// A window's facts that have expirations, if `target` is for those that depend on negation.
    pub beneath: Option<&'a Graph>,
    pub background: Option<&'a Graph>,
}

impl Pass<'_> {
    /// Offers all that follows from `fact`, matched by any atom that `starts` accepts.
    #[inline]
    pub(super) fn fire(&mut self, fact: [&Term; 3], until: Expiration, starts: impl Fn(&Reader) -> bool) {
        if self.rules.is_trivial(fact) {
            return;
        }
        let stratum = &self.rules.strata[self.stratum];
        let own = [&*self.target, self.beneath.unwrap_or(self.target)];
        let facts =
            Facts { own: &own[..1 + usize::from(self.beneath.is_some())], background: self.background };
        let start = |reader: &Reader, queue: &mut Queue| {
            let search =
                Search { rules: self.rules, rule: stratum.compiled(reader.rule), facts, negates: true };
            if reader.role == Role::Spanning {
                span(&search, reader.atom.into(), fact, until, queue);
            } else {
                let mut derive = |frame: &[&Term], support| {
                    if queue.derive(&search, frame, support) { Continue(()) } else { Break(()) }
                };
                let _ = search.with_fact(reader.atom.into(), fact, until, &mut derive);
            }
        };
        let has_aliases = OnceCell::new();
        for reader in stratum.readers.matching(fact[1], fact[2]) {
            let may_match = self.queue.census.as_mut().is_none_or(|census| census.count(reader));
            if !may_match || reader.is_negated || !starts(reader) {
                continue;
            }
            // Every fact starts the rules that copy it to equal names, and few have any.
            if let Some((same, _)) =
                self.rules.same.as_ref().filter(|_| reader.role.copies() && reader.atom > 0)
                && !has_aliases.get_or_init(|| facts.has_any_subject(fact, same))
            {
                continue;
            }
            start(reader, self.queue);
        }
        for partners in stratum.intersections.matching(fact[1], fact[2]) {
            let classes = facts.objects_of(fact[0], fact[1]);
            let has = |[.., class]: &Atom| {
                class.constant().is_some_and(|class| {
                    class == fact[2] || classes.iter().any(|classes| classes.get(class).is_some())
                })
            };
            for classes in &classes {
                partners.among(classes, |reader| {
                    if starts(reader) && stratum.compiled(reader.rule).atoms.iter().all(has) {
                        start(reader, self.queue);
                    }
                });
            }
        }
    }

    /// Offers the heads of the rules that have no atoms to start them.
    pub(super) fn fire_unconditional(&mut self) {
        let facts = Facts { own: &[self.target], background: self.background };
        let stratum = &self.rules.strata[self.stratum];
        for (position, _) in (0..).zip(stratum.rules()).filter(|(_, rule)| rule.body.atoms.is_empty()) {
            let search = Search { rules: self.rules, rule: stratum.compiled(position), facts, negates: true };
            let _ = search.with_head(None, &mut |frame, support| {
                self.queue.derive(&search, frame, support);
                Continue(())
            });
        }
    }

    /// Takes up every offer. `raised` is told of each fact that is new or lasts longer, with its
    /// expiration before and after.
    #[inline]
    pub(super) fn run(
        &mut self,
        mut raised: impl FnMut(Offer, Option<Expiration>, Expiration),
    ) -> Result<(), ReasoningError> {
        // The offers from this position up are in the cache.
        let mut warmed = usize::MAX;
        while let Some((offer, until)) = self.queue.pop() {
            let waiting = &self.queue.now;
            if waiting.len() < warmed && waiting.len() >= Graph::WARMED
                || waiting.len() > warmed.saturating_add(4 * Graph::WARMED)
            {
                warmed = waiting.len() - Graph::WARMED;
                let facts = waiting[warmed..].iter().map(|offer| offer.fact.each_ref());
                let leads = facts.clone().flat_map(|fact| self.rules.strata[self.stratum].leads(fact));
                self.target.warm(facts.chain(leads));
            }
            if let Some(failure) = self.queue.failure.take() {
                return Err(failure);
            }
            let fact = offer.fact.each_ref();
            let is_unkept =
                |selection: &Selection| selection.kept.matching(fact[1], fact[2]).next().is_none();
            if offer.role.is_none() && self.rules.selection.as_ref().is_some_and(is_unkept) {
                self.fire(fact, until, |_| true);
                continue;
            }
            let before = self.target.raise(fact, until);
            if before >= Some(until) {
                continue;
            }
            if self.stratum > 0 && self.rules.is_equality(fact[1]) {
                return Err(ReasoningError::EqualityAfterNegation(fact[0].clone(), fact[2].clone()));
            }
            crate::budget::charge(0);
            let climbed = offer.role.filter(|role| matches!(role, Role::Subclass | Role::Subproperty));
            self.fire(fact, until, |reader| Some(reader.role) != climbed);
            raised(offer, before, until);
        }
        self.queue.failure.take().map_or(Ok(()), Err)
    }
}

/// Offers only the match whose other fact lasts longest. A group stays connected for as long as
/// any two members are in it, because each has a link to one that outlasts it.
fn span(search: &Search<'_>, atom: usize, fact: [&Term; 3], until: Expiration, queue: &mut Queue) {
    let mut best: Option<(Support, Vec<Term>)> = None;
    let _ = search.with_fact(atom, fact, Expiration::NEVER, &mut |frame, support| {
        // Ties go the same way for every member, or they might pair off.
        let beats = |(other, terms): &(Support, Vec<Term>)| {
            support.until.cmp(&other.until).then_with(|| frame.iter().copied().cmp(terms)).is_gt()
        };
        if best.as_ref().is_none_or(beats) {
            best = Some((support, frame.iter().copied().cloned().collect()));
        }
        Continue(())
    });
    if let Some((mut support, terms)) = best {
        support.until = support.until.min(until);
        queue.derive(search, &terms.iter().collect::<Vec<_>>(), support);
    }
}
