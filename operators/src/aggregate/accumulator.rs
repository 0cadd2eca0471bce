//! The running state of each aggregate. Every one can take a value out as easily as put it in.
//!
//! An error among a group's values makes its aggregate an error for as long as that value stays,
//! except that `COUNT` and `SAMPLE` pass over errors.

use std::cmp::Reverse;

use tripletide_model::{Numeric, Ranked, Term};
use tripletide_queries::plan::Aggregator;

use super::greatest::Greatest;
use super::sum::{Spread, Sum};
use crate::multiset::{Cut, Multiset};

pub(super) struct Accumulator {
    errors: isize,
    state: State,
}

enum State {
    Count(isize),
    Sum(Box<Sum>),
    Spread(Box<Spread>),
    Greatest(Box<Greatest<Ranked>>),
    Least(Box<Greatest<Reverse<Ranked>>>),
    Values(Multiset<Ranked>),
    Ranks(Box<Cut<Ranked>>),
    /// Each value after what it is ordered by.
    Timeline(Multiset<(Ranked, Ranked)>),
}

impl Accumulator {
    pub(super) fn new(aggregator: &Aggregator) -> Self {
        let state = match aggregator {
            Aggregator::Rows | Aggregator::Count => State::Count(0),
            Aggregator::Sum | Aggregator::Average => State::Sum(Box::default()),
            Aggregator::Spread { .. } => State::Spread(Box::default()),
            Aggregator::Max => State::Greatest(Box::default()),
            Aggregator::Min | Aggregator::Sample => State::Least(Box::default()),
            Aggregator::Concat(_) => State::Values(Multiset::default()),
            Aggregator::Percentile(_) => State::Ranks(Box::default()),
            Aggregator::First | Aggregator::Last => State::Timeline(Multiset::default()),
        };
        Self { errors: 0, state }
    }

    #[inline]
    pub(super) fn update<'a>(
        &mut self,
        aggregator: &Aggregator,
        argument: impl Fn(usize) -> &'a Term,
        diff: isize,
    ) {
        let ranked = |position| Ranked::from(argument(position).clone());
        match (&mut self.state, aggregator) {
            (State::Count(count), Aggregator::Rows) => *count += diff,
            (_, Aggregator::Count | Aggregator::Sample) if !argument(0).is_bound() => {}
            (State::Timeline(values), _) if argument(1).is_bound() => {
                values.update((ranked(1), ranked(0)), diff)
            }
            (State::Timeline(_), _) => self.errors += diff,
            _ if !argument(0).is_bound() => self.errors += diff,
            (State::Count(count), _) => *count += diff,
            (State::Sum(sum), _) => self.errors += if sum.update(argument(0), diff) { 0 } else { diff },
            (State::Greatest(values), _) => values.update(ranked(0), diff),
            (State::Least(values), _) => values.update(Reverse(ranked(0)), diff),
            (State::Values(_), _) if argument(0).is_blank() => self.errors += diff,
            (State::Values(values), _) => values.update(ranked(0), diff),
            (State::Spread(spread), _) if let Some(number) = argument(0).as_numeric() => {
                spread.update(number.to_f64(), diff)
            }
            (State::Ranks(values), _) if argument(0).as_numeric().is_some() => {
                values.update(ranked(0), diff, |_, _| {})
            }
            (State::Spread(_) | State::Ranks(_), _) => self.errors += diff,
        }
    }

    pub(super) fn result(&mut self, aggregator: &Aggregator) -> Term {
        let term = |value: Option<&Ranked>| value.map(|value| value.term().clone());
        let result = match (&mut self.state, aggregator) {
            // These two are asked even during an error, because that is when they trim their logs.
            (State::Greatest(values), _) => term(values.get()).filter(|_| self.errors == 0),
            (State::Least(values), _) => {
                term(values.get().map(|value| &value.0)).filter(|_| self.errors == 0)
            }
            _ if self.errors > 0 => None,
            (State::Count(count), _) => Some((*count as i64).into()),
            (State::Sum(sum), _) => sum.result(matches!(aggregator, Aggregator::Average)),
            (State::Spread(spread), Aggregator::Spread { root, population }) => spread
                .variance(*population)
                .map(|variance| Numeric::Double(if *root { variance.sqrt() } else { variance }).into()),
            (State::Values(values), Aggregator::Concat(separator)) => Some(Term::string(
                &values
                    .iter()
                    .map(|value| value.term().lexical())
                    .collect::<Vec<_>>()
                    .join(separator.as_str()),
            )),
            (State::Ranks(values), Aggregator::Percentile(fraction)) => percentile(values, fraction),
            (State::Timeline(values), Aggregator::First) => term(values.first().map(|(_, value)| value)),
            (State::Timeline(values), _) => term(values.last().map(|(_, value)| value)),
            (State::Spread(_) | State::Ranks(_) | State::Values(_), _) => None,
        };
        result.unwrap_or_default()
    }
}

/// Interpolates between the two values around the rank, as SQL's `PERCENTILE_CONT` does.
fn percentile(values: &mut Cut<Ranked>, fraction: &Term) -> Option<Term> {
    let rank = fraction.as_numeric()?.checked_mul(Numeric::Integer(values.len().checked_sub(1)? as i128))?;
    let whole = rank.to_f64().floor();
    values.move_to(whole as usize + 1, |_, _| {});
    let (low, part) = (values.below.last()?.term(), rank.checked_sub(Numeric::Integer(whole as i128))?);
    match values.above.first().map(Ranked::term) {
        Some(high) if part.to_f64() > 0.0 && high != low => {
            let low = low.as_numeric()?;
            Some(low.checked_add(high.as_numeric()?.checked_sub(low)?.checked_mul(part)?)?.into())
        }
        _ => Some(low.clone()),
    }
}
