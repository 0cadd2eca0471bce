//! Turns the events of windows, and the static data, into matches for stars.
//!
//! In: closes. Out: the matches of each event's triples when it enters, their retractions when it
//! leaves, and the same for derived facts. State: the events, held until they are due, so that no
//! retraction waits inside the dataflow.

use std::sync::Arc;

use tripletide_model::{Agenda, Event, Expiration, Term, Timestamp, is_legal};
use tripletide_queries::plan::Plan;

use crate::frame::UNBOUND;
use crate::matcher::{ArmOf, Matcher, Matches, Origin};
use crate::reason::{Derivation, FactChange, Programs, Reasoner, ReasoningError, Share};
use crate::sources::{Mode, Source, lists_events};
use crate::{Close, Stored};

/// One worker's part of a [`Source`].
pub(crate) trait Feed {
    fn close(&mut self, close: &Close, matches: &mut Matches) -> Result<Vec<Derivation>, ReasoningError>;
}

pub(crate) fn feed(source: &Source, plan: &Plan, stored: &Stored, share: Share) -> Box<dyn Feed> {
    if source.windows.is_empty() {
        let atoms =
            source.arms(plan).map(|arm| arm.arm.pattern.atom.each_ref().map(|slot| slot.constant().cloned()));
        let is_named = source.mode == Mode::PerEvent;
        let scans = source.arms(plan).map(|arm| Matcher::new([arm])).zip(atoms).collect();
        return Box::new(StoredFeed {
            matcher: Matcher::new(source.arms(plan)),
            scans,
            stored: stored.clone(),
            is_named,
            share,
        });
    }
    // A pattern that rules can derive gets its asserted matches from the reasoner too.
    let is_derived = |arm: &ArmOf<'_>| {
        let derives = |programs: &Arc<Programs>| programs.first().derives(&arm.arm.pattern.atom);
        source.mode != Mode::PerEvent && source.programs.as_ref().is_some_and(derives)
    };
    let reasoner_share = if source.mode == Mode::PerEvent { Share::ALL } else { share };
    Box::new(WindowFeed {
        windows: source.windows.iter().map(|window| (*window, Agenda::default())).collect(),
        mode: source.mode,
        share,
        turn: 0,
        asserted: Matcher::new(source.arms(plan).filter(|arm| !is_derived(arm))),
        derived: Matcher::new(source.arms(plan).filter(|arm| !lists_events(arm.arm))),
        reasoner: source
            .programs
            .as_ref()
            .map(|programs| Reasoner::new(Arc::clone(programs), reasoner_share, false)),
    })
}

/// A window's events, with whether this worker matches their triples.
type Held = Agenda<Expiration, (Arc<Event>, bool)>;

struct WindowFeed {
    windows: Vec<(usize, Held)>,
    mode: Mode,
    share: Share,
    /// The worker that gets the next event.
    turn: usize,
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
        let Self { windows, mode, share, turn, asserted, derived, reasoner } = self;
        let mode = *mode;
        let (mut enricher, mut reasoner) =
            if mode == Mode::PerEvent { (reasoner.as_mut(), None) } else { (None, reasoner.as_mut()) };

        let mut horizon = None;
        for (window, events) in windows.iter_mut() {
            for event in close.windows[*window].leaving.iter().filter(|_| share.index == 0) {
                match_event(asserted, event, -1, matches);
            }
            let due = &close.windows[*window].horizon;
            while let Some((expiration, (event, is_own))) = events.pop_due(due) {
                horizon = horizon.max(Some(reasoner_expiration(mode, &event, expiration)));
                if is_own {
                    match_event(asserted, &event, -1, matches);
                }
            }
        }
        if let Some((reasoner, horizon)) = reasoner.as_mut().zip(horizon) {
            reasoner.expire(horizon, |change| match_fact(derived, mode, change, matches));
        }

        for (window, events) in windows.iter_mut() {
            for (event, expiration) in &close.windows[*window].entering {
                let is_own = *turn == share.index;
                *turn = if *turn + 1 == share.peers { 0 } else { *turn + 1 };
                let event = match (&mut reasoner, &mut enricher) {
                    (Some(reasoner), _) => {
                        reasoner.assert(&event.triples, reasoner_expiration(mode, event, *expiration));
                        Arc::clone(event)
                    }
                    _ if !is_own => continue,
                    (None, Some(enricher)) => enrich(enricher, event)?,
                    (None, None) => Arc::clone(event),
                };
                if is_own {
                    match_event(asserted, &event, 1, matches);
                }
                if *expiration != Expiration::NEVER || reasoner.is_some() {
                    events.push(*expiration, (event, is_own));
                }
            }
        }
        if let Some(reasoner) = &mut reasoner {
            let contents = |reasoner: &mut Reasoner| {
                for (expiration, (event, _)) in windows.iter().flat_map(|(_, events)| events.iter()) {
                    reasoner.assert(&event.triples, reasoner_expiration(mode, event, *expiration));
                }
            };
            reasoner.settle(contents, |change| match_fact(derived, mode, change, matches))?;
        }
        Ok(reasoner
            .or(enricher)
            .map(|reasoner| std::mem::take(&mut reasoner.contradictions))
            .unwrap_or_default())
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
