//! `GROUP BY`, with running accumulators, so that no group is ever rescanned.
//!
//! In: rows, as key and arguments; and the keys of groups that exist even when they are empty. Out:
//! a row for each group, replaced when its values change. State: each group's accumulators, freed
//! when its last row leaves.

mod accumulator;
mod floating;
mod greatest;
mod sum;

use foldhash::HashMap;
use smallvec::SmallVec;
use tripletide_model::{Row, Term};
use tripletide_queries::plan::{Aggregate, Aggregator, Var};

use self::accumulator::Accumulator;
use crate::frame::{Frame, Layout, row_of};
use crate::keys::Groups;
use crate::stateful::{Change, Logic, Message, Output, additions_first};

pub(crate) const GROUPS: u32 = 1;

pub(crate) struct Aggregation {
    groups: Groups<Group>,
    /// With their arguments as positions in an input row.
    aggregates: Vec<Aggregate>,
    /// Where each output column is in a row of key and aggregates.
    output: Vec<Var>,
}

struct Group {
    /// Its rows, and the reasons for which it exists without any.
    members: isize,
    accumulators: SmallVec<Accumulator, 1>,
    /// For each `DISTINCT` aggregate, how often the group has each argument.
    seen: Vec<HashMap<SmallVec<Term, 1>, isize>>,
    reported: Option<Row>,
}

impl Aggregation {
    /// Gives the operator, and the layout of the rows that it takes.
    pub(crate) fn new(key: &[Var], aggregates: &[(Var, Aggregate)], output: &[Var]) -> (Self, Vec<Var>) {
        let mut input = Layout::starting_with(key);
        let results: Vec<_> =
            key.iter().copied().chain(aggregates.iter().map(|(variable, _)| *variable)).collect();
        let aggregates = aggregates.iter().map(|(_, aggregate)| Aggregate {
            aggregator: aggregate.aggregator.clone(),
            arguments: input.places(&aggregate.arguments),
            distinct: aggregate.distinct
                && !matches!(aggregate.aggregator, Aggregator::Min | Aggregator::Max | Aggregator::Sample),
        });
        let output = Layout::starting_with(&results).places(output);
        (
            Self { groups: Groups::new(key.len()), aggregates: aggregates.collect(), output },
            input.into_variables(),
        )
    }
}

impl Group {
    fn new(aggregates: &[Aggregate]) -> Self {
        Self {
            members: 0,
            accumulators: aggregates
                .iter()
                .map(|aggregate| Accumulator::new(&aggregate.aggregator))
                .collect(),
            seen: aggregates
                .iter()
                .filter(|aggregate| aggregate.distinct)
                .map(|_| HashMap::default())
                .collect(),
            reported: None,
        }
    }

    #[inline]
    fn update(&mut self, aggregates: &[Aggregate], row: &[Term], diff: isize) {
        let mut seen = self.seen.iter_mut();
        for (Aggregate { aggregator, arguments, distinct }, accumulator) in
            aggregates.iter().zip(&mut self.accumulators)
        {
            let mut diff = diff;
            if let Some(seen) = distinct.then(|| seen.next()).flatten() {
                diff = count_once(
                    seen,
                    arguments.iter().map(|argument| row[argument.0].clone()).collect(),
                    diff,
                );
            }
            if diff != 0 {
                accumulator.update(aggregator, |position| &row[arguments[position].0], diff);
            }
        }
    }
}

/// Gives 1 if `arguments` are new, -1 if they are gone, and otherwise 0.
fn count_once(
    seen: &mut HashMap<SmallVec<Term, 1>, isize>,
    arguments: SmallVec<Term, 1>,
    diff: isize,
) -> isize {
    use std::collections::hash_map::Entry;
    match seen.entry(arguments) {
        Entry::Vacant(entry) => entry.insert(diff).signum(),
        Entry::Occupied(entry) if *entry.get() == -diff => -entry.remove().signum(),
        Entry::Occupied(mut entry) => {
            *entry.get_mut() += diff;
            0
        }
    }
}

impl Logic for Aggregation {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        additions_first(changes, |Message { port, row, .. }, diff| {
            let group = self.groups.touch(row, || Group::new(&self.aggregates));
            group.members += diff;
            if *port != GROUPS {
                group.update(&self.aggregates, row, diff);
            }
        });
        self.groups.settle(|key, group| {
            let row = (group.members > 0).then(|| {
                let accumulators = group.accumulators.iter_mut().zip(&self.aggregates);
                let values: Row = accumulators
                    .map(|(accumulator, aggregate)| accumulator.result(&aggregate.aggregator))
                    .collect();
                row_of(&key.iter().chain(&values).collect::<Frame<'_>>(), &self.output)
            });
            if row != group.reported {
                std::mem::replace(&mut group.reported, row.clone())
                    .into_iter()
                    .for_each(|old| output.give(old, -1));
                row.into_iter().for_each(|new| output.give(new, 1));
            }
            group.members > 0
        });
    }
}
