//! Rows in the order of a query.

use std::cmp::Ordering;

use smallvec::SmallVec;
use tripletide_model::{Ranked, Row, Term};
use tripletide_queries::plan::{Order, Var};

/// Makes the [`SortKey`]s for one order.
#[derive(Clone, Debug)]
pub struct Sorter {
    descending: Vec<bool>,
}

/// A row that sorts by its keys' values, then by its columns, and then by its keys' spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortKey {
    keys: Box<[(Ranked, bool)]>,
    columns: SmallVec<Ranked, 2>,
}

impl Sorter {
    /// A sorter for rows that are laid out as [`Sorter::layout`] says.
    pub fn new(order: &Order) -> Self {
        Self { descending: order.keys.iter().map(|key| key.descending).collect() }
    }

    /// The columns, and then the keys.
    pub fn layout(order: &Order) -> Vec<Var> {
        order.columns.iter().copied().chain(order.keys.iter().map(|key| key.variable)).collect()
    }

    /// The number of keys that follow a row's columns.
    pub fn keys(&self) -> usize {
        self.descending.len()
    }

    /// Prepares a row for sorting.
    pub fn key(&self, row: impl IntoIterator<Item = Term, IntoIter: ExactSizeIterator>) -> SortKey {
        let mut terms = row.into_iter().map(Ranked::from);
        let width = terms.len() - self.descending.len();
        let columns = terms.by_ref().take(width).collect();
        SortKey { keys: terms.zip(self.descending.iter().copied()).collect(), columns }
    }
}

impl SortKey {
    /// The row's columns.
    pub fn row(&self) -> Row {
        self.columns.iter().map(|column| column.term().clone()).collect()
    }

    /// The columns, and then the keys.
    pub(crate) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.columns.iter().chain(self.keys.iter().map(|(key, _)| key)).map(Ranked::term)
    }
}

impl Ord for SortKey {
    fn cmp(&self, other: &Self) -> Ordering {
        for ((ours, descending), (theirs, _)) in self.keys.iter().zip(&other.keys) {
            match ours.compare_values(theirs) {
                Ordering::Equal => {}
                order => return if *descending { order.reverse() } else { order },
            }
        }
        self.columns.cmp(&other.columns).then_with(|| self.keys.cmp(&other.keys))
    }
}

impl PartialOrd for SortKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
