//! Matches triples against the arms of stars, and sends each match to its star.

use tripletide_model::{Term, Timestamp};
use tripletide_queries::plan::{Arm, Atom, PatternIndex, Slot, Var, event_marker};

use crate::expression::Evaluator;
use crate::frame::{Layout, empty_frame, row_of, unify_found, unify_slot};
use crate::stateful::{Change, Message, route};
use crate::{Tick, budget};

/// One arm of one of a dataflow's stars.
#[derive(Clone, Copy)]
pub(crate) struct ArmOf<'a> {
    /// The star's position among those that its source feeds.
    pub star: usize,
    pub port: usize,
    pub key: &'a [Var],
    pub arm: &'a Arm,
}

/// The columns of an arm's messages: the star's key, the arm's other variables, and last of all a
/// triple's own time.
pub(crate) fn arm_columns(key: &[Var], arm: &Arm) -> Vec<Var> {
    let own_time = arm.pattern.time.filter(|_| arm.pattern.graph.is_none());
    let others = arm.pattern.variables().into_iter().filter(|v| !key.contains(v) && Some(*v) != own_time);
    key.iter().copied().chain(others).chain(own_time).collect()
}

struct Target {
    star: usize,
    port: u32,
    key_width: usize,
    atom: Atom,
    graph: Option<Slot>,
    time: Option<Var>,
    filters: Vec<Evaluator>,
    columns: Vec<Var>,
}

/// Where a triple is from.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    /// The event or the named graph; unbound for the default graph.
    pub graph: &'a Term,
    pub time: Option<Timestamp>,
}

/// The messages for each star that a source feeds.
pub(crate) struct Matches {
    pub tick: Tick,
    pub by_star: Vec<Vec<Change<Message>>>,
}

pub(crate) struct Matcher {
    targets: PatternIndex<Target>,
    /// Present if some arm lists events or graphs.
    marker: Option<Term>,
    is_empty: bool,
}

impl Matcher {
    pub(crate) fn new<'a>(arms: impl IntoIterator<Item = ArmOf<'a>>) -> Self {
        let mut matcher = Self { targets: PatternIndex::default(), marker: None, is_empty: true };
        for ArmOf { star, port, key, arm } in arms {
            let columns = arm_columns(key, arm);
            let mut layout = Layout::starting_with(&columns);
            let Arm { pattern, filters } = layout.arm(arm);
            let target = Target {
                star,
                port: port as u32,
                key_width: key.len(),
                atom: pattern.atom,
                graph: pattern.graph,
                time: pattern.time,
                filters: filters.iter().map(Evaluator::new).collect(),
                columns: layout.places(&columns),
            };
            matcher.targets.insert(&arm.pattern.atom, target);
            matcher.marker = matcher
                .marker
                .or(Some(event_marker()).filter(|marker| arm.pattern.atom[1].constant() == Some(marker)));
            matcher.is_empty = false;
        }
        matcher
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Says that an event or a graph has come or gone.
    #[inline]
    pub(crate) fn mark(&self, origin: Origin<'_>, diff: isize, matches: &mut Matches) {
        if let Some(marker) = &self.marker {
            self.apply([marker; 3], origin, diff, matches);
        }
    }

    #[inline]
    pub(crate) fn apply(&self, triple: [&Term; 3], origin: Origin<'_>, diff: isize, matches: &mut Matches) {
        for target in self.targets.matching(triple[1], triple[2]) {
            budget::step();
            let time = origin
                .time
                .filter(|_| target.time.is_some())
                .map_or(Term::UNBOUND, |time| time.micros().into());
            let mut frame = empty_frame(target.columns.len());
            target.time.into_iter().for_each(|variable| frame[variable.0] = &time);
            if unify_found(&target.atom, triple, &mut frame)
                && target.graph.as_ref().is_none_or(|slot| unify_slot(slot, origin.graph, &mut frame))
                && target.filters.iter().all(|filter| filter.holds(&frame))
            {
                let row = row_of(&frame, &target.columns);
                let message = Message { port: target.port, route: route(&row[..target.key_width]), row };
                budget::charge(diff);
                matches.by_star[target.star].push((message, matches.tick, diff));
            }
        }
    }
}
