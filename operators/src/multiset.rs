//! Sorted multisets.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// Items in order, each with how often it occurs.
pub(crate) struct Multiset<T> {
    counts: BTreeMap<T, isize>,
    len: isize,
}

impl<T: Ord> Multiset<T> {
    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }

    pub(crate) fn distinct(&self) -> usize {
        self.counts.len()
    }

    pub(crate) fn into_counts(self) -> impl Iterator<Item = (T, isize)> {
        self.counts.into_iter()
    }

    #[inline]
    pub(crate) fn update(&mut self, item: T, diff: isize) {
        self.len += diff;
        match self.counts.entry(item) {
            Entry::Vacant(entry) => drop(entry.insert(diff)),
            Entry::Occupied(entry) if *entry.get() == -diff => drop(entry.remove()),
            Entry::Occupied(mut entry) => *entry.get_mut() += diff,
        }
    }

    pub(crate) fn first(&self) -> Option<&T> {
        self.counts.first_key_value().map(|(item, _)| item)
    }

    pub(crate) fn last(&self) -> Option<&T> {
        self.counts.last_key_value().map(|(item, _)| item)
    }

    /// Every occurrence, in order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.counts.iter().flat_map(|(item, count)| std::iter::repeat_n(item, *count as usize))
    }
}

impl<T> Default for Multiset<T> {
    fn default() -> Self {
        Self { counts: BTreeMap::new(), len: 0 }
    }
}

/// A sorted multiset cut in two, so that the items on either side of a rank are at hand. Moving the
/// cut costs the distance moved. An item must be added before it is removed.
pub(crate) struct Cut<T> {
    pub below: Multiset<T>,
    pub above: Multiset<T>,
}

impl<T: Ord + Clone> Cut<T> {
    pub(crate) fn len(&self) -> usize {
        self.below.len() + self.above.len()
    }

    /// Tells `changed` what the lower side gains or loses.
    pub(crate) fn update(&mut self, item: T, diff: isize, mut changed: impl FnMut(&T, isize)) {
        let lower = match self.below.last().map(|last| item.cmp(last)) {
            Some(std::cmp::Ordering::Less) => diff,
            // Copies of one item can lie on both sides, and those above go first.
            Some(std::cmp::Ordering::Equal) => (diff + self.above.counts.get(&item).unwrap_or(&0)).min(0),
            _ => return self.above.update(item, diff),
        };
        if lower != diff {
            self.above.update(item.clone(), diff - lower);
        }
        if lower != 0 {
            changed(&item, lower);
            self.below.update(item, lower);
        }
    }

    /// Moves the cut so that `rank` items are below it, or all if there are fewer.
    pub(crate) fn move_to(&mut self, rank: usize, mut changed: impl FnMut(&T, isize)) {
        loop {
            let wanted = rank.min(self.len()) as isize - self.below.len;
            let next = if wanted > 0 {
                self.above.counts.first_key_value()
            } else {
                self.below.counts.last_key_value()
            };
            let Some((item, count)) = next.filter(|_| wanted != 0) else { return };
            let (item, moved) = (item.clone(), wanted.clamp(-count, *count));
            changed(&item, moved);
            self.above.update(item.clone(), -moved);
            self.below.update(item, moved);
        }
    }
}

impl<T> Default for Cut<T> {
    fn default() -> Self {
        Self { below: Multiset::default(), above: Multiset::default() }
    }
}
