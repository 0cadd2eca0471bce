//! What has been reported to one subscriber, and so what its next report holds.

use std::collections::{BTreeMap, btree_map, hash_map};

use foldhash::HashMap;
use tripletide_model::{Report, Row, Timestamp};
use tripletide_operators::{SortKey, Sorter};
use tripletide_queries::{Emit, Window};

use super::Title;
use crate::clock::bounds;

/// What the reports of all the queries of one plan have in common.
#[derive(Clone)]
pub(crate) struct Style {
    pub windows: Vec<Window>,
    pub emit: Emit,
    pub sorter: Sorter,
    /// Whether another dataflow may take this one's place.
    pub may_restart: bool,
}

pub(crate) struct Ledger {
    pub title: Title,
    /// Absent while there are none, as for most of a crowd of subscribers.
    rows: Option<Box<Rows>>,
    /// The time of the last report, and its ordinal.
    pub last: Option<(Timestamp, u64)>,
}

#[derive(Default)]
struct Rows {
    /// The result in order, if all of it is reported.
    result: BTreeMap<SortKey, isize>,
    /// Otherwise the result, if it must be compared with that of a dataflow that takes this one's place.
    kept: HashMap<Row, isize>,
}

impl Ledger {
    pub(crate) fn new(title: Title) -> Self {
        Self { title, rows: None, last: None }
    }

    /// Whether it has a report even without a change.
    pub(crate) fn repeats(&self) -> bool {
        self.rows.as_ref().is_some_and(|rows| !rows.result.is_empty())
    }

    /// Prepares for a dataflow whose first tick brings the whole result.
    pub(crate) fn restart(&mut self) {
        self.rows.iter_mut().for_each(|rows| rows.result.clear());
    }

    /// The rows that another dataflow's are compared with, and their counts.
    pub(crate) fn kept(&self) -> impl Iterator<Item = (&Row, &isize)> {
        self.rows.iter().flat_map(|rows| &rows.kept)
    }

    pub(crate) fn keep(&mut self, changes: impl IntoIterator<Item = (Row, isize)>) {
        for (row, diff) in changes {
            match self.rows.get_or_insert_default().kept.entry(row) {
                hash_map::Entry::Occupied(count) if *count.get() == -diff => drop(count.remove()),
                count => *count.or_default() += diff,
            }
        }
    }

    /// The report of a close, if it has rows.
    pub(crate) fn report(
        &mut self,
        time: Timestamp,
        changes: Vec<(Row, isize)>,
        style: &Style,
    ) -> Option<Report> {
        let (rows, removed) = match style.emit {
            Emit::Whole => (self.whole(changes, style), None),
            Emit::Added => (self.differences(changes, [1], style).into_iter().flatten().collect(), None),
            Emit::Removed => (self.differences(changes, [-1], style).into_iter().flatten().collect(), None),
            Emit::Changes => {
                let [added, removed] = self.differences(changes, [1, -1], style);
                (added, Some(removed))
            }
        };
        self.rows.take_if(|rows| rows.result.is_empty() && rows.kept.is_empty());
        if rows.is_empty() && removed.as_ref().is_none_or(Vec::is_empty) {
            return None;
        }
        let ordinal = self.last.filter(|(last, _)| *last == time).map_or(0, |(_, ordinal)| ordinal + 1);
        self.last = Some((time, ordinal));
        let windows = style.windows.iter().map(|window| bounds(window, time)).collect();
        Some(Report { heading: self.title.heading(), time, ordinal, windows, rows, removed })
    }

    fn whole(&mut self, changes: Vec<(Row, isize)>, style: &Style) -> Vec<Row> {
        let result = &mut self.rows.get_or_insert_default().result;
        for (row, diff) in changes {
            match result.entry(style.sorter.key(row)) {
                btree_map::Entry::Occupied(count) if *count.get() == -diff => drop(count.remove()),
                count => *count.or_default() += diff,
            }
        }
        result.iter().flat_map(|(key, count)| std::iter::repeat_n(key.row(), *count as usize)).collect()
    }

    /// For each sign, the rows that the result has gained or lost, in order.
    fn differences<const N: usize>(
        &mut self,
        mut changes: Vec<(Row, isize)>,
        signs: [isize; N],
        Style { sorter, may_restart, .. }: &Style,
    ) -> [Vec<Row>; N] {
        differential_dataflow::consolidation::consolidate(&mut changes);
        self.keep(changes.iter().filter(|_| *may_restart).cloned());
        let width = self.title.variables().len();
        signs.map(|sign| {
            let mut sorted = Vec::new();
            // A row that has only moved in the order has been neither gained nor lost.
            for same_row in changes.chunk_by(|(a, _), (b, _)| a[..width] == b[..width]) {
                let net: isize = same_row.iter().map(|(_, diff)| diff * sign).sum();
                let start = sorted.len();
                for (row, diff) in same_row.iter().filter(|(_, diff)| net > 0 && diff * sign > 0) {
                    sorted.extend(std::iter::repeat_n(sorter.key(row.iter().cloned()), diff.unsigned_abs()));
                }
                sorted[start..].sort_unstable();
                sorted.truncate(start + net.max(0) as usize);
            }
            sorted.sort_unstable();
            sorted.iter().map(SortKey::row).collect()
        })
    }
}
