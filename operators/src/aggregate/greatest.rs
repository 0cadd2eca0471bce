//! The greatest item of a changing multiset, for `MAX` and, in reverse, `MIN`.
//!
//! Only the greatest few are kept in order. Changes to the others are appended to a log, which costs
//! no cache misses, and are sorted only when the log has doubled or the few have run out.

use differential_dataflow::consolidation::consolidate;

use crate::multiset::Multiset;

/// So few items that keeping them all in order costs nothing.
const FEW: usize = 8;

pub(super) struct Greatest<T> {
    /// Every item from `floor` up.
    top: Multiset<T>,
    floor: Option<T>,
    log: Vec<(T, isize)>,
    /// The number of items, both in `top` and in the log.
    len: isize,
}

impl<T: Ord + Clone> Greatest<T> {
    #[inline]
    pub(super) fn update(&mut self, item: T, diff: isize) {
        self.len += diff;
        if Some(&item) >= self.floor.as_ref() {
            self.top.update(item, diff);
        } else {
            self.log.push((item, diff));
        }
    }

    pub(super) fn get(&mut self) -> Option<&T> {
        let len = self.len as usize;
        let is_lopsided = self.top.distinct() > FEW + len / 2 || self.log.len() > FEW + 3 * len;
        if is_lopsided || self.top.len() == 0 {
            self.log.extend(std::mem::take(&mut self.top).into_counts());
            consolidate(&mut self.log);
            while self.top.len() <= len / 8
                && let Some((item, count)) = self.log.pop()
            {
                self.top.update(item, count);
            }
            self.floor = self.top.first().cloned();
        }
        self.top.last()
    }
}

impl<T> Default for Greatest<T> {
    fn default() -> Self {
        Self { top: Multiset::default(), floor: None, log: Vec::new(), len: 0 }
    }
}
