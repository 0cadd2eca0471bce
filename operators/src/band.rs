//! Pairs the rows of two inputs whose first columns may satisfy a comparison, without trying every pair.
//!
//! In: rows that start with the value to compare. Out: a superset of the pairs for which the comparison
//! holds, which a filter then makes exact. State: the rows of both sides, in order of value.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::RangeInclusive;

use tripletide_model::{Row, Term};
use tripletide_queries::plan::{Comparison, Var};

use crate::budget;
use crate::stateful::{Change, Logic, Message, Output};

/// The port of the right side.
pub(crate) const RIGHT: u32 = 1;
/// Numbers are compared in the type that both promote to, which may be as coarse as `xsd:float`.
const TOLERANCE: f64 = 1e-6;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// The bits of a number, changed so that they sort as it does.
    Number(u64),
    /// A term that equals only itself.
    Only(Term),
    /// Anything else, such as a date.
    Other,
}

pub(crate) struct Band {
    comparison: Comparison,
    sides: [BTreeMap<(Key, Row), isize>; 2],
    /// Where each output column is in a left row followed by a right one.
    output: Vec<Var>,
}

fn number(value: f64) -> Key {
    let bits = (value + 0.0).to_bits();
    Key::Number(if bits >> 63 == 0 { bits | 1 << 63 } else { !bits })
}

impl Band {
    pub(crate) fn new(comparison: Comparison, output: Vec<Var>) -> Self {
        Self { comparison, sides: Default::default(), output }
    }

    /// A value's key, and the keys of the other side that it may pair with.
    fn keys(&self, value: &Term, is_right: bool) -> (Key, RangeInclusive<Key>) {
        let Some(value) = value.as_numeric().map(|number| number.to_f64()).filter(|number| !number.is_nan())
        else {
            let is_only =
                self.comparison == Comparison::Equal && (!value.is_literal() || value.as_string().is_some());
            let key = if is_only { Key::Only(value.clone()) } else { Key::Other };
            return (key.clone(), key.clone()..=key);
        };
        let margin =
            if value.is_finite() { value.abs() * TOLERANCE + f64::from(f32::MIN_POSITIVE) } else { 0.0 };
        let (least, most) = match (self.comparison, is_right) {
            (Comparison::Equal, _) => (value - margin, value + margin),
            (Comparison::Below, false) | (Comparison::Above, true) => (value - margin, f64::INFINITY),
            (Comparison::Above, false) | (Comparison::Below, true) => (f64::NEG_INFINITY, value + margin),
        };
        (number(value), number(least)..=number(most))
    }
}

impl Logic for Band {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        for (Message { port, row, .. }, _, diff) in changes {
            let is_right = *port == RIGHT;
            let (key, partners) = self.keys(&row[0], is_right);
            let (least, most) = partners.into_inner();
            let others = self.sides[usize::from(!is_right)].range((least, Row::new())..);
            for ((_, other), count) in others.take_while(|((key, _), _)| *key <= most) {
                let (left, right) = if is_right { (other, &*row) } else { (&*row, other) };
                let term =
                    |place: &Var| left.get(place.0).unwrap_or_else(|| &right[place.0 - left.len()]).clone();
                output.give(self.output.iter().map(term).collect(), *diff * count);
            }
            budget::step();
            match self.sides[usize::from(is_right)].entry((key, std::mem::take(row))) {
                Entry::Occupied(count) if *count.get() == -*diff => drop(count.remove()),
                count => *count.or_default() += *diff,
            }
        }
    }
}
