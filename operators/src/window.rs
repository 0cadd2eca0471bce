//! Turns the events of windows, and the static data, into matches for stars.
//!
//! In: closes. Out: the matches of each event's triples when it enters, their retractions when it
//! leaves, and the same for derived facts. State: the events, held until they are due, so that no
//! retraction waits inside the dataflow.

use std::sync::Arc;

use tripletide_model::{Agenda, Event, Expiration, Term, Timestamp, Triple, is_legal};

use crate::archive::Archive;
use crate::frame::UNBOUND;
use crate::matcher::{ArmOf, Matcher, Matches, Origin};
use crate::reason::{Derivation, FactChange, Programs, Reasoner, ReasoningError, Share};
use crate::sources::{Mode, SharedStar, Source, lists_events};
use crate::{Close, Stored};

/// How many events are brought into the cache together.
const WARMED: usize = 16;

/// One worker's part of a [`Source`].
pub(crate) trait Feed {
    fn close(&mut self, close: &Close, matches: &mut Matches) -> Result<Vec<Derivation>, ReasoningError>;
}

pub(crate) fn feed(source: &Source, stars: &[SharedStar], stored: &Stored, share: Share) -> Box<dyn Feed> {
    if source.windows.is_empty() {
        let atoms = source
            .arms(stars)
            .map(|arm| arm.arm.pattern.atom.each_ref().map(|slot| slot.constant().cloned()));
        let is_named = source.mode == Mode::PerEvent;
        let scans = source.arms(stars).map(|arm| Matcher::new([arm])).zip(atoms).collect();
        return Box::new(StoredFeed {
            matcher: Matcher::new(source.arms(stars)),
            scans,
            stored: stored.clone(),
            is_named,
            share,
        });
    }
    Box::new(WindowFeed::new(source, stars, share))
}

/// The expirations in a window, each with what the reasoner calls it, and with its event if that is this worker's.
type Held = Agenda<Expiration, (Expiration, Option<Arc<Event>>)>;

pub(crate) struct WindowFeed {
    windows: Vec<(usize, Held)>,
    mode: Mode,
    share: Share,
    /// The events of other workers, while the reasoner may ask for them again.
    others: Archive,
    asserted: Matcher,
    derived: Matcher,
    reasoner: Option<Reasoner>,
}

#[inline]
fn match_event(matcher: &Matcher, event: &Event, diff: isize, matches: &mut Matches) {
    if !matcher.is_empty() {
        let origin = Origin { graph: &event.name, time: Some(event.time) };
        matcher.mark(origin, diff, matches);
        event.triples.iter().for_each(|triple| matcher.apply(triple.each_ref(), origin, diff, matches));
    }
}

/// Where facts have times, an event's time serves as its expiration. The two rise together, so a
/// derived fact's expiration is then its time.
#[inline]
fn reasoner_expiration(mode: Mode, event: &Event, expiration: Expiration) -> Expiration {
    if mode == Mode::Timed { Expiration(event.time.micros()) } else { expiration }
}

#[inline]
fn match_fact(
    matcher: &Matcher,
    mode: Mode,
    FactChange { fact, before, after }: FactChange<'_>,
    matches: &mut Matches,
) {
    for (expiration, diff) in [(after, 1), (before, -1)] {
        if let Some(expiration) =
            expiration.filter(|_| mode == Mode::Timed || before.is_none() || after.is_none())
        {
            let time = (expiration != Expiration::NEVER).then_some(Timestamp::from_micros(expiration.0));
            matcher.apply(fact, Origin { graph: &UNBOUND, time }, diff, matches);
        }
    }
}

/// An event with the facts that follow from it alone.
fn enrich(reasoner: &mut Reasoner, event: &Event) -> Result<Arc<Event>, ReasoningError> {
    let triples = [event.triples.clone(), reasoner.consequences(&event.triples)?].concat();
    Ok(Arc::new(Event { name: event.name.clone(), time: event.time, triples }))
}

impl Feed for WindowFeed {
    fn close(&mut self, close: &Close, matches: &mut Matches) -> Result<Vec<Derivation>, ReasoningError> {
        self.take_in(close, matches)?;
        if self.mode != Mode::PerEvent {
            self.saturate(matches)?;
            if self.start_over(matches) {
                self.saturate(matches)?;
            }
        }
        Ok(self.take_contradictions())
    }
}

impl WindowFeed {
    pub(crate) fn new(source: &Source, stars: &[SharedStar], share: Share) -> Self {
        // A pattern that rules can derive gets its asserted matches from the reasoner too.
        let is_derived = |arm: &ArmOf<'_>| {
            let derives = |programs: &Arc<Programs>| programs.first().derives(&arm.arm.pattern.atom);
            source.mode != Mode::PerEvent && source.programs.as_ref().is_some_and(derives)
        };
        let reasoner_share = if source.mode == Mode::PerEvent { Share::ALL } else { share };
        Self {
            windows: source.windows.iter().map(|window| (*window, Agenda::default())).collect(),
            mode: source.mode,
            share,
            others: Archive::new(share.is_spread),
            asserted: Matcher::new(source.arms(stars).filter(|arm| !is_derived(arm))),
            derived: Matcher::new(source.arms(stars).filter(|arm| !lists_events(arm.arm))),
            reasoner: source
                .programs
                .as_ref()
                .map(|programs| Reasoner::new(Arc::clone(programs), reasoner_share, false)),
        }
    }

    /// Lets events leave and enter. The consequences of those that enter are yet to be drawn.
    pub(crate) fn take_in(&mut self, close: &Close, matches: &mut Matches) -> Result<(), ReasoningError> {
        let Self { windows, mode, share, others, asserted, derived, reasoner } = self;
        let mode = *mode;
        let (mut enricher, mut reasoner) =
            if mode == Mode::PerEvent { (reasoner.as_mut(), None) } else { (None, reasoner.as_mut()) };

        let mut horizon = None;
        for (window, events) in windows.iter_mut() {
            let Some(change) = close.windows.get(*window) else { continue };
            for event in change.leaving.iter().filter(|_| share.index == 0) {
                match_event(asserted, event, -1, matches);
            }
            for number in 0.. {
                if number % WARMED == 0 {
                    let due = events
                        .iter()
                        .take(WARMED)
                        .take_while(|(expiration, _)| **expiration <= change.horizon);
                    due.flat_map(|(_, (_, event))| event).for_each(|event| event.warm());
                }
                let Some((_, (until, event))) = events.pop_due(&change.horizon) else { break };
                horizon = horizon.max(Some(until));
                event.iter().for_each(|event| match_event(asserted, event, -1, matches));
            }
        }
        if let Some((reasoner, horizon)) = reasoner.as_mut().zip(horizon) {
            reasoner.expire(horizon, |change| match_fact(derived, mode, change, matches));
            others.expire(horizon);
        }

        for (window, events) in windows.iter_mut() {
            let lots =
                close.windows.get(*window).into_iter().flat_map(|change| change.entering.chunks(WARMED));
            let warm = |lot: &&[(Arc<Event>, _)]| {
                lot.iter().filter(|(event, _)| share.owns(&event.name)).for_each(|(event, _)| event.warm())
            };
            for (event, expiration) in lots.inspect(warm).flatten() {
                let until = reasoner_expiration(mode, event, *expiration);
                reasoner.iter_mut().for_each(|reasoner| reasoner.assert(&event.triples, until));
                if share.owns(&event.name) {
                    let event =
                        enricher.as_mut().map_or_else(|| Ok(Arc::clone(event)), |it| enrich(it, event))?;
                    match_event(asserted, &event, 1, matches);
                    if *expiration != Expiration::NEVER || reasoner.is_some() {
                        events.push(*expiration, (until, Some(event)));
                    }
                } else if let Some(reasoner) = &reasoner {
                    if mode == Mode::Timed || events.last() != Some(expiration) {
                        events.push(*expiration, (until, None));
                    }
                    if reasoner.may_start_over() {
                        others.push(event, until);
                    }
                }
            }
        }
        Ok(())
    }

    pub(crate) fn saturate(&mut self, matches: &mut Matches) -> Result<(), ReasoningError> {
        let changed = &mut |change: FactChange<'_>| match_fact(&self.derived, self.mode, change, matches);
        self.reasoner.iter_mut().try_for_each(|reasoner| reasoner.saturate(changed))
    }

    /// If the reasoner must start over, gives it the whole window again.
    pub(crate) fn start_over(&mut self, matches: &mut Matches) -> bool {
        let changed = &mut |change: FactChange<'_>| match_fact(&self.derived, self.mode, change, matches);
        let Some(reasoner) =
            self.reasoner.as_mut().and_then(|reasoner| reasoner.start_over(changed).then_some(reasoner))
        else {
            return false;
        };
        reasoner.contradictions.clear();
        for (_, (until, event)) in self.windows.iter().flat_map(|(_, events)| events.iter()) {
            event.iter().for_each(|event| reasoner.assert(&event.triples, *until));
        }
        self.others.drain(|event, until| reasoner.assert(&event.triples, until));
        true
    }

    pub(crate) fn receive(&mut self, facts: Vec<(Triple, Expiration)>) {
        self.reasoner.iter_mut().zip([facts]).for_each(|(reasoner, facts)| reasoner.receive(facts));
    }

    pub(crate) fn take_sent(&mut self) -> Vec<Vec<(Triple, Expiration)>> {
        self.reasoner.as_mut().map(Reasoner::take_sent).unwrap_or_default()
    }

    pub(crate) fn take_contradictions(&mut self) -> Vec<Derivation> {
        self.reasoner
            .as_mut()
            .map(|reasoner| std::mem::take(&mut reasoner.contradictions))
            .unwrap_or_default()
    }
}

/// The static data as it is at the first close, and then its changes. The first worker reads it.
struct StoredFeed {
    matcher: Matcher,
    /// Until the first close, each arm by itself, with its constants.
    scans: Vec<(Matcher, [Option<Term>; 3])>,
    stored: Stored,
    is_named: bool,
    share: Share,
}

impl Feed for StoredFeed {
    fn close(&mut self, close: &Close, matches: &mut Matches) -> Result<Vec<Derivation>, ReasoningError> {
        if self.share.index != 0 {
            return Ok(Vec::new());
        }
        for (matcher, constants) in self.scans.drain(..) {
            self.stored.each_graph(self.is_named.then_some(None), |name, graph| {
                let origin = Origin { graph: name, time: None };
                matcher.mark(origin, 1, matches);
                graph.scan(constants.each_ref().map(Option::as_ref), |triple, _| {
                    if is_legal(triple) {
                        matcher.apply(triple, origin, 1, matches);
                    }
                });
            });
        }
        for change in close.stored.iter().filter(|change| change.graph.is_some() == self.is_named) {
            let origin = Origin { graph: change.graph.as_ref().unwrap_or(&UNBOUND), time: None };
            self.matcher.apply(change.triple.each_ref(), origin, change.diff, matches);
        }
        Ok(Vec::new())
    }
}
