//! What has been reported to one subscriber, and so what its next report holds.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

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
    /// The result in order, if all of it is reported.
    pub result: BTreeMap<SortKey, isize>,
    /// Otherwise the result, if it must be compared with that of a dataflow that takes this one's place.
    pub kept: HashMap<Row, isize>,
    /// The time of the last report, and its ordinal.
    pub last: Option<(Timestamp, u64)>,
}

impl Ledger {
    pub(crate) fn new(title: Title) -> Self {
        Self { title, result: BTreeMap::new(), kept: HashMap::default(), last: None }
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
        if rows.is_empty() && removed.as_ref().is_none_or(Vec::is_empty) {
            return None;
        }
        let ordinal = self.last.filter(|(last, _)| *last == time).map_or(0, |(_, ordinal)| ordinal + 1);
        self.last = Some((time, ordinal));
        let windows = style.windows.iter().map(|window| bounds(window, time)).collect();
        Some(Report { heading: self.title.heading(), time, ordinal, windows, rows, removed })
    }

    fn whole(&mut self, changes: Vec<(Row, isize)>, style: &Style) -> Vec<Row> {
        for (row, diff) in changes {
            match self.result.entry(style.sorter.key(row)) {
                Entry::Occupied(count) if *count.get() == -diff => drop(count.remove()),
                count => *count.or_default() += diff,
            }
        }
        if self.result.is_empty() {
            // An emptied tree keeps its root, which is large beside an idle subscription.
            self.result = BTreeMap::new();
        }
        self.result.iter().flat_map(|(key, count)| std::iter::repeat_n(key.row(), *count as usize)).collect()
    }

    /// For each sign, the rows that the result has gained or lost, in order.
    fn differences<const N: usize>(
        &mut self,
        mut changes: Vec<(Row, isize)>,
        signs: [isize; N],
        Style { sorter, may_restart, .. }: &Style,
    ) -> [Vec<Row>; N] {
        differential_dataflow::consolidation::consolidate(&mut changes);
        for (row, diff) in changes.iter().filter(|_| *may_restart) {
            let count = self.kept.entry(row.clone()).or_default();
            *count += diff;
            if *count == 0 {
                self.kept.remove(row);
            }
        }
        if self.kept.is_empty() {
            self.kept.shrink_to_fit();
        }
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
