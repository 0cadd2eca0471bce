//! Pairs a cohort's closes with the changes to its results, and has their reports made in order.

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use tripletide_model::{Report, Row, Span, Timestamp};

use super::{BranchId, Branches, MemberId};
use crate::clock::Schedule;

/// The order of the reports of different queries: by the advance that closed them, then by time.
pub(crate) type Turn = (u64, Timestamp);

/// Closes that are yet to be reported.
#[derive(Clone, Copy)]
pub(crate) struct Due {
    pub turn: Turn,
    /// If present, the results stay the same at each scheduled close before this time.
    pub quiet_until: Option<Timestamp>,
    pub closed: Instant,
}

/// A change to a branch's result, at the close with some number.
pub(super) struct Change {
    pub close: u64,
    pub branch: BranchId,
    pub row: Row,
    pub diff: isize,
}

pub(super) struct Reporter {
    schedule: Schedule,
    pub due: VecDeque<Due>,
    changes: VecDeque<Change>,
    /// How many closes have been reported, not counting quiet ones.
    pub reported: u64,
    /// In order, the branches that may have a report even without a change.
    pub repeating: VecDeque<BranchId>,
}

impl Reporter {
    pub(super) fn new(schedule: Schedule) -> Self {
        Self {
            schedule,
            due: VecDeque::new(),
            changes: VecDeque::new(),
            reported: 0,
            repeating: VecDeque::new(),
        }
    }

    /// Expects the next close, or else a run of quiet ones.
    pub(super) fn expect(&mut self, turn: Turn, quiet_until: Option<Timestamp>) {
        if quiet_until.is_none() || !self.due.is_empty() || !self.repeating.is_empty() {
            self.due.push_back(Due { turn, quiet_until, closed: Instant::now() });
        }
    }

    pub(super) fn receive(&mut self, mut changes: Vec<Change>) {
        let place = |change: &Change| (change.close, change.branch);
        changes.sort_by_key(place);
        // A close that is fed ahead has its changes in several lots.
        let overlaps =
            self.changes.back().zip(changes.first()).is_some_and(|(old, new)| place(old) > place(new));
        if self.changes.is_empty() {
            self.changes = changes.into()
        } else {
            self.changes.extend(changes)
        }
        if overlaps {
            self.changes.make_contiguous().sort_by_key(place);
        }
    }

    /// Gives the reports of the next close, which must have been evaluated.
    pub(super) fn report(&mut self, branches: &mut Branches, mut give: impl FnMut(MemberId, Report)) {
        let Some(due @ Due { turn: (advance, time), quiet_until, .. }) = self.due.pop_front() else { return };
        let close = quiet_until.is_none().then_some(self.reported);
        self.reported += u64::from(close.is_some());
        let mut unvisited = self.repeating.len();
        loop {
            let changed =
                self.changes.front().filter(|change| Some(change.close) == close).map(|change| change.branch);
            let repeated = self.repeating.front().copied().filter(|_| unvisited > 0);
            let Some(id) = changed.into_iter().chain(repeated).min() else { break };
            if repeated == Some(id) {
                (unvisited, _) = (unvisited - 1, self.repeating.pop_front());
            }
            let count = self
                .changes
                .iter()
                .take_while(|change| (Some(change.close), change.branch) == (close, id))
                .count();
            let changes = self.changes.drain(..count).map(|change| (change.row, change.diff));
            let Some(branch) = branches.get_mut(&id) else { continue };
            branch.report(time, changes.collect(), &mut give);
            self.repeating.extend((!branch.repeating.is_empty()).then_some(id));
        }
        if self.changes.is_empty() {
            mem::take(&mut self.changes);
        }
        let next = quiet_until
            .and_then(|until| self.schedule.first_from(time + Span::INSTANT).filter(|next| *next < until));
        if let Some(next) = next.filter(|_| !self.repeating.is_empty()) {
            self.due.push_front(Due { turn: (advance, next), ..due });
        }
    }
}
