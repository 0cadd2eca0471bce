//! Exact sums, which do not depend on the order of their terms and keep no trace of one that has left.

use ethnum::I256;
use tripletide_model::{Numeric, Term};

use super::floating::FloatingSum;
use crate::expression::{duration_of, seconds_in};

const DECIMAL: usize = 1;
const FLOAT: usize = 2;
const DOUBLE: usize = 3;
const DURATION: usize = 4;

/// A sum of numbers of any type, or of durations.
#[derive(Default)]
pub(super) struct Sum {
    /// How many terms have each type, from integer up.
    counts: [isize; 5],
    integers: I256,
    /// Decimals, or seconds, as multiples of 10⁻¹⁸.
    decimals: I256,
    floating: Option<Box<FloatingSum>>,
}

impl Sum {
    /// Says whether the term can be summed.
    #[inline]
    pub(super) fn update(&mut self, term: &Term, diff: isize) -> bool {
        let times = |value: i128| {
            value.checked_mul(diff as i128).map_or_else(|| I256::from(value) * diff as i128, I256::from)
        };
        let (kind, number) = match term.as_numeric() {
            Some(number @ Numeric::Integer(_)) => (0, number),
            Some(number @ Numeric::Decimal(_)) => (DECIMAL, number),
            Some(number @ Numeric::Float(_)) => (FLOAT, number),
            Some(number @ Numeric::Double(_)) => (DOUBLE, number),
            None if let Some(seconds) = seconds_in(term) => (DURATION, seconds),
            None => return false,
        };
        self.counts[kind] += diff;
        match number {
            Numeric::Integer(value) => self.integers += times(value),
            Numeric::Decimal(value) => self.decimals += times(value),
            floating => self.floating.get_or_insert_default().update(floating.to_f64(), diff),
        }
        true
    }

    pub(super) fn result(&mut self, average: bool) -> Option<Term> {
        let count: isize = self.counts.iter().sum();
        let Some(kind) = self.counts.iter().rposition(|count| *count > 0) else { return Some(0.into()) };
        let exact = match self.counts[DECIMAL] + self.counts[DURATION] {
            0 => Numeric::Integer(self.integers.try_into().ok()?),
            _ => Numeric::Decimal((self.integers * Numeric::DECIMAL_ONE + self.decimals).try_into().ok()?),
        };
        let sum = match (kind, &mut self.floating) {
            (FLOAT, Some(floating)) => Numeric::Float(floating.total_with(exact.to_f64()) as f32),
            (DOUBLE, Some(floating)) => Numeric::Double(floating.total_with(exact.to_f64())),
            _ => exact,
        };
        let result = if average { sum.checked_div(Numeric::Integer(count as i128))? } else { sum };
        match kind {
            DURATION => duration_of(result).filter(|_| self.counts[DURATION] == count),
            _ => Some(result.into()),
        }
    }
}

/// The sums from which a variance follows. They are exact, so a large mean does not swamp it.
#[derive(Default)]
pub(super) struct Spread {
    count: isize,
    values: FloatingSum,
    squares: FloatingSum,
}

impl Spread {
    pub(super) fn update(&mut self, value: f64, diff: isize) {
        self.count += diff;
        self.values.update(value, diff);
        self.squares.add_product(value, value, diff);
    }

    pub(super) fn variance(&mut self, population: bool) -> Option<f64> {
        let count = self.count as f64;
        let degrees = Some(count - f64::from(!population)).filter(|degrees| *degrees > 0.0)?;
        let (sum, squares) = (self.values.parts(), self.squares.parts());
        if !(squares[0] * count).is_finite() {
            return Some(f64::NAN);
        }
        let mut spread = FloatingSum::default();
        squares.into_iter().for_each(|part| spread.update(part, self.count));
        sum.into_iter().for_each(|a| sum.into_iter().for_each(|b| spread.add_product(a, b, -1)));
        Some(spread.total_with(0.0).max(0.0) / (count * degrees))
    }
}
