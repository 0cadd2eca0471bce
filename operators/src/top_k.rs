//! `ORDER BY` with `LIMIT` and `OFFSET`.
//!
//! In: rows, as key, columns and order keys. Out: for each key, the rows within the slice, as the
//! rows before its end less the rows before its start. State: every row, sorted.

use std::mem;

use tripletide_model::Term;
use tripletide_queries::plan::Var;

use crate::frame::{Frame, row_of};
use crate::keys::Groups;
use crate::multiset::Cut;
use crate::stateful::{Change, Logic, Message, Output, additions_first};
use crate::{SortKey, Sorter};

pub(crate) struct TopK {
    groups: Groups<Vec<Cut<SortKey>>>,
    key_width: usize,
    sorter: Sorter,
    /// The rank of each cut, and the sign with which the rows below it count.
    cuts: Vec<(usize, isize)>,
    /// Where each output column is in an input row.
    output: Vec<Var>,
}

impl TopK {
    pub(crate) fn new(
        key_width: usize,
        sorter: Sorter,
        offset: usize,
        limit: Option<usize>,
        output: Vec<Var>,
    ) -> Self {
        let end = limit.map_or(usize::MAX, |limit| limit.saturating_add(offset));
        let cuts =
            [(end, 1), (offset, -1)].into_iter().filter(|(rank, sign)| *rank > 0 || *sign > 0).collect();
        Self { groups: Groups::new(key_width), key_width, sorter, cuts, output }
    }
}

impl Logic for TopK {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        let mut give = |key: &[Term], row: &SortKey, diff: isize| {
            let terms: Frame<'_> = key.iter().chain(row.terms()).collect();
            output.give(row_of(&terms, &self.output), diff);
        };
        additions_first(changes, |Message { row, .. }, diff| {
            let cuts = self.groups.touch(row, || self.cuts.iter().map(|_| Cut::default()).collect());
            let (key, rest) = row.split_at_mut(self.key_width);
            let copies = std::iter::repeat_n(self.sorter.key(rest.iter_mut().map(mem::take)), cuts.len());
            for ((cut, (_, sign)), row) in cuts.iter_mut().zip(&self.cuts).zip(copies) {
                cut.update(row, diff, |row, diff| give(key, row, diff * sign));
            }
        });
        self.groups.settle(|key, cuts| {
            for (cut, (rank, sign)) in cuts.iter_mut().zip(&self.cuts) {
                cut.move_to(*rank, |row, diff| give(key, row, diff * sign));
            }
            cuts[0].len() > 0
        });
    }
}
