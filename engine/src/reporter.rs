//! Pairs a dataflow's closes with the changes to its result, and has their reports made in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use tripletide_model::{Report, Row, Span, Timestamp};
use tripletide_operators::{Sorter, Tick, Update};
use tripletide_queries::plan::Plan;
use tripletide_queries::{Emit, Query};

use crate::clock::Schedule;
use crate::family::Family;
use crate::ledger::{Ledger, Style};

/// The order of the reports of different queries: by the advance that closed them, then by time.
pub(crate) type Turn = (u64, Timestamp);

/// Closes that are yet to be reported.
#[derive(Clone, Copy)]
struct Due {
    turn: Turn,
    /// If present, the result stays the same at each scheduled close before this time.
    quiet_until: Option<Timestamp>,
    closed: Instant,
}

/// A report that waits for its turn.
pub(crate) struct Made {
    pub turn: Turn,
    /// Whose it is, in a family.
    pub member: Option<u64>,
    pub report: Report,
    /// When its close was made.
    pub closed: Instant,
}

pub(crate) struct Reporter {
    style: Style,
    schedule: Schedule,
    due: VecDeque<Due>,
    updates: VecDeque<Update>,
    made: VecDeque<Made>,
    pub next_tick: Tick,
    /// Unused if there is a family.
    pub ledger: Ledger,
    pub family: Option<Family>,
}

impl Reporter {
    pub(crate) fn new(query: &Query, plan: &Plan, emit: Emit, may_restart: bool) -> Self {
        Self {
            style: Style {
                windows: query.windows().into(),
                emit,
                sorter: Sorter::new(&plan.output),
                may_restart,
            },
            schedule: Schedule::new(query),
            due: VecDeque::new(),
            updates: VecDeque::new(),
            made: VecDeque::new(),
            next_tick: 0,
            ledger: Ledger::new(Arc::clone(query.heading())),
            family: None,
        }
    }

    /// Expects the next tick, or else a run of closes without one.
    pub(crate) fn expect(&mut self, turn: Turn, quiet_until: Option<Timestamp>) {
        if quiet_until.is_none() || self.style.emit == Emit::Whole {
            self.due.push_back(Due { turn, quiet_until, closed: Instant::now() });
        }
    }

    pub(crate) fn receive(&mut self, updates: Vec<Update>) {
        self.updates.extend(updates);
    }

    /// Goes on with a new dataflow, whose first tick brings the whole result.
    pub(crate) fn restart(&mut self) {
        let changes = self.family.as_mut().map_or_else(|| self.ledger.restart().collect(), Family::restart);
        self.updates = changes.into_iter().map(|(row, diff)| (row, 0, diff)).collect();
        self.next_tick = 0;
    }

    /// Drops the closes from `time` on.
    pub(crate) fn stop_at(&mut self, time: Timestamp) {
        self.due.truncate(self.due.iter().take_while(|due| due.turn.1 < time).count());
    }

    /// Whether a close without a change has a report.
    pub(crate) fn repeats_result(&self) -> bool {
        self.family.as_ref().map_or(!self.ledger.result.is_empty(), Family::repeats_result)
    }

    /// Whether the next report needs no more than the first `ticks`.
    pub(crate) fn is_ready(&self, ticks: Tick) -> bool {
        self.due.front().is_some_and(|due| due.quiet_until.is_some() || self.next_tick < ticks)
    }

    /// Makes the reports that are due now, rather than in their turn, and shows each to `read`.
    pub(crate) fn report_early(&mut self, mut read: impl FnMut(&Report)) {
        while let Some(made) = self.make_own() {
            read(&made.report);
            self.made.push_back(made);
        }
    }

    /// The turn of the next report, and its member. Every close must have been evaluated.
    pub(crate) fn next_turn(&mut self) -> Option<(Turn, Option<u64>)> {
        while self.family.is_some() && self.made.is_empty() {
            self.make_for_members()?;
        }
        self.made
            .front()
            .map(|made| (made.turn, made.member))
            .or_else(|| Some((self.due.front()?.turn, None)))
    }

    /// The next report. Unless it is a member's, it may have no rows.
    pub(crate) fn next(&mut self) -> Option<Made> {
        self.next_turn()?;
        self.made.pop_front().or_else(|| self.make_own())
    }

    fn make_own(&mut self) -> Option<Made> {
        let (Due { turn, closed, .. }, changes) = self.next_close()?;
        Some(Made { turn, member: None, report: self.ledger.report(turn.1, changes, &self.style), closed })
    }

    /// Makes all the reports of the next turn, since each member's come together as if it ran alone.
    fn make_for_members(&mut self) -> Option<()> {
        let turn = self.due.front()?.turn;
        while self.due.front().is_some_and(|due| due.turn == turn) {
            let (Due { closed, .. }, changes) = self.next_close()?;
            self.family.as_mut()?.report(turn.1, changes, &self.style, |member, report| {
                self.made.push_back(Made { turn, member: Some(member), report, closed });
            });
        }
        self.made.make_contiguous().sort_by_key(|made| made.member);
        Some(())
    }

    fn next_close(&mut self) -> Option<(Due, Vec<(Row, isize)>)> {
        let due = self.due.pop_front()?;
        let Some(until) = due.quiet_until else {
            let count = self.updates.iter().take_while(|(_, tick, _)| *tick == self.next_tick).count();
            self.next_tick += 1;
            return Some((due, self.updates.drain(..count).map(|(row, _, diff)| (row, diff)).collect()));
        };
        let (advance, time) = due.turn;
        let next = self.schedule.first_from(time + Span::INSTANT);
        if let Some(next) = next.filter(|next| *next < until && self.repeats_result()) {
            self.due.push_front(Due { turn: (advance, next), ..due });
        }
        Some((due, Vec::new()))
    }
}
