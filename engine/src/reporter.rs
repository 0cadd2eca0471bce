//! Turns the changes to a query's result into its reports.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use tripletide_model::{Heading, Report, Row, Span, Timestamp};
use tripletide_operators::{SortKey, Sorter, Tick, Update};
use tripletide_queries::plan::Plan;
use tripletide_queries::{Emit, Query, Window};

use crate::clock::{Schedule, bounds};

/// The order of the reports of different queries: by the advance that closed them, then by time.
pub(crate) type Turn = (u64, Timestamp);

/// Closes that are yet to be reported.
struct Due {
    turn: Turn,
    /// If present, the result stays the same at each scheduled close before this time.
    quiet_until: Option<Timestamp>,
    closed: Instant,
}

pub(crate) struct Reporter {
    heading: Arc<Heading>,
    windows: Vec<Window>,
    schedule: Schedule,
    emit: Emit,
    sorter: Sorter,
    due: VecDeque<Due>,
    updates: VecDeque<Update>,
    pub next_tick: Tick,
    /// The result in order, if all of it is reported.
    result: BTreeMap<SortKey, isize>,
    /// The result, if it must be compared with that of a dataflow that takes this one's place.
    pub kept: Option<HashMap<Row, isize>>,
    /// The time of the last report, and its ordinal.
    pub last: Option<(Timestamp, u64)>,
}

impl Reporter {
    pub(crate) fn new(query: &Query, plan: &Plan, emit: Emit, may_restart: bool) -> Self {
        Self {
            heading: Arc::clone(query.heading()),
            windows: query.windows().into(),
            schedule: Schedule::new(query),
            emit,
            sorter: Sorter::new(&plan.output),
            due: VecDeque::new(),
            updates: VecDeque::new(),
            next_tick: 0,
            result: BTreeMap::new(),
            kept: (may_restart && emit != Emit::Whole).then(HashMap::default),
            last: None,
        }
    }

    /// Expects the next tick, or else a run of closes without one.
    pub(crate) fn expect(&mut self, turn: Turn, quiet_until: Option<Timestamp>) {
        if quiet_until.is_none() || self.emit == Emit::Whole {
            self.due.push_back(Due { turn, quiet_until, closed: Instant::now() });
        }
    }

    pub(crate) fn receive(&mut self, updates: Vec<Update>) {
        self.updates.extend(updates);
    }

    /// Goes on with a new dataflow, whose first tick brings the whole result.
    pub(crate) fn restart(&mut self) {
        self.next_tick = 0;
        self.result.clear();
        self.updates = self.kept.iter().flatten().map(|(row, count)| (row.clone(), 0, -count)).collect();
    }

    /// Drops the closes from `time` on.
    pub(crate) fn stop_at(&mut self, time: Timestamp) {
        self.due.truncate(self.due.iter().take_while(|due| due.turn.1 < time).count());
    }

    /// Whether a close without a change has a report.
    pub(crate) fn repeats_result(&self) -> bool {
        !self.result.is_empty()
    }

    /// Whether the next report needs no more than the first `ticks`.
    pub(crate) fn is_ready(&self, ticks: Tick) -> bool {
        self.due.front().is_some_and(|due| due.quiet_until.is_some() || self.next_tick < ticks)
    }

    pub(crate) fn next_turn(&self) -> Option<Turn> {
        self.due.front().map(|due| due.turn)
    }

    /// The report of the next close, which may have no rows, and when that close was made.
    pub(crate) fn next(&mut self) -> Option<(Report, Instant)> {
        let Due { turn: (advance, time), quiet_until, closed } = self.due.pop_front()?;
        let mut changes = Vec::new();
        match quiet_until {
            Some(until) => {
                let next = self
                    .schedule
                    .first_from(time + Span::INSTANT)
                    .filter(|next| *next < until && !self.result.is_empty());
                next.into_iter()
                    .for_each(|next| self.due.push_front(Due { turn: (advance, next), quiet_until, closed }));
            }
            None => {
                let count = self.updates.iter().take_while(|(_, tick, _)| *tick == self.next_tick).count();
                changes.extend(self.updates.drain(..count).map(|(row, _, diff)| (row, diff)));
                self.next_tick += 1;
            }
        }
        let (rows, removed) = match self.emit {
            Emit::Whole => (self.whole(changes), None),
            Emit::Added => (self.differences(changes, [1]).into_iter().flatten().collect(), None),
            Emit::Removed => (self.differences(changes, [-1]).into_iter().flatten().collect(), None),
            Emit::Changes => {
                let [added, removed] = self.differences(changes, [1, -1]);
                (added, Some(removed))
            }
        };
        let mut report = Report {
            heading: Arc::clone(&self.heading),
            time,
            ordinal: 0,
            windows: Vec::new(),
            rows,
            removed,
        };
        if !report.is_empty() {
            report.ordinal =
                self.last.filter(|(last, _)| *last == time).map_or(0, |(_, ordinal)| ordinal + 1);
            report.windows = self.windows.iter().map(|window| bounds(window, time)).collect();
            self.last = Some((time, report.ordinal));
        }
        Some((report, closed))
    }

    fn whole(&mut self, changes: Vec<(Row, isize)>) -> Vec<Row> {
        for (row, diff) in changes {
            match self.result.entry(self.sorter.key(row)) {
                Entry::Occupied(count) if *count.get() == -diff => drop(count.remove()),
                count => *count.or_default() += diff,
            }
        }
        self.result.iter().flat_map(|(key, count)| std::iter::repeat_n(key.row(), *count as usize)).collect()
    }

    /// For each sign, the rows that the result has gained or lost, in order.
    fn differences<const N: usize>(
        &mut self,
        mut changes: Vec<(Row, isize)>,
        signs: [isize; N],
    ) -> [Vec<Row>; N] {
        differential_dataflow::consolidation::consolidate(&mut changes);
        for (row, diff) in changes.iter().filter(|_| self.kept.is_some()).collect::<Vec<_>>() {
            let kept = self.kept.get_or_insert_default();
            let count = kept.entry(row.clone()).or_default();
            *count += diff;
            if *count == 0 {
                kept.remove(row);
            }
        }
        let width = self.heading.variables.len();
        signs.map(|sign| {
            let mut sorted = Vec::new();
            // A row that has only moved in the order has been neither gained nor lost.
            for same_row in changes.chunk_by(|(a, _), (b, _)| a[..width] == b[..width]) {
                let net: isize = same_row.iter().map(|(_, diff)| diff * sign).sum();
                let start = sorted.len();
                for (row, diff) in same_row.iter().filter(|(_, diff)| net > 0 && diff * sign > 0) {
                    sorted.extend(std::iter::repeat_n(
                        self.sorter.key(row.iter().cloned()),
                        diff.unsigned_abs(),
                    ));
                }
                sorted[start..].sort_unstable();
                sorted.truncate(start + net.max(0) as usize);
            }
            sorted.sort_unstable();
            sorted.iter().map(SortKey::row).collect()
        })
    }
}
