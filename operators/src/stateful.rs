//! What our stateful operators share: they see their input one whole tick at a time, in order.

use differential_dataflow::consolidation::consolidate_updates_from;
use differential_dataflow::{AsCollection, VecCollection};
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::{Capability, Operator};
use tripletide_model::{Row, Term};

use crate::keys::hash_terms;
use crate::{Tick, budget};

pub(crate) type Collection<'scope, D> = VecCollection<'scope, Tick, D, isize>;
pub(crate) type Change<D> = (D, Tick, isize);

/// A row on its way to one of the inputs of an operator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Message {
    /// Which input.
    pub port: u32,
    /// Which worker, modulo their number.
    pub route: u32,
    pub row: Row,
}

/// The route for rows with this key.
#[inline]
pub(crate) fn route(key: &[Term]) -> u32 {
    match key {
        [term] => term.fingerprint() as u32,
        _ => hash_terms(&FixedState::default(), key) as u32,
    }
}

/// Collects an operator's output for one tick.
pub(crate) struct Output<'a> {
    tick: Tick,
    changes: &'a mut Vec<Change<Row>>,
}

impl Output<'_> {
    #[inline]
    pub(crate) fn give(&mut self, row: Row, diff: isize) {
        budget::charge(diff);
        self.changes.push((row, self.tick, diff));
    }

    /// Drops the tick's changes that cancel.
    pub(crate) fn consolidate(&mut self) {
        let start = self.changes.partition_point(|(_, tick, _)| *tick < self.tick);
        consolidate_updates_from(self.changes, start);
    }
}

/// An operator with state.
pub(crate) trait Logic {
    /// Takes in all the changes of one tick, which come in no particular order.
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>);
}

/// The changes that add, and then those that remove, so that no count is ever negative.
pub(crate) fn additions_first(changes: &mut [Change<Message>], mut apply: impl FnMut(&mut Message, isize)) {
    for adding in [true, false] {
        changes
            .iter_mut()
            .filter(|change| (change.2 > 0) == adding)
            .for_each(|(message, _, diff)| apply(message, *diff));
    }
}

pub(crate) fn stateful<'scope>(
    input: Collection<'scope, Message>,
    name: &str,
    mut logic: Box<dyn Logic>,
) -> Collection<'scope, Row> {
    let exchange = Exchange::new(|(message, ..): &Change<Message>| message.route.into());
    let stream = input.inner.unary_frontier::<timely::container::CapacityContainerBuilder<_>, _, _, _>(
        exchange,
        name,
        |_, _| {
            let mut pending: Vec<Change<Message>> = Vec::new();
            let mut held: Option<Capability<Tick>> = None;
            move |(input, frontier), output| {
                input.for_each(|capability, changes| {
                    if held.as_ref().is_none_or(|held| Some(held.time()) > capability.least()) {
                        held = capability.retain_least(0);
                    }
                    pending.append(changes);
                });
                let open = frontier.frontier().first().copied();
                let Some(capability) =
                    held.as_mut().filter(|held| open.is_none_or(|open| *held.time() < open))
                else {
                    return;
                };
                if !pending.is_sorted_by_key(|change| change.1) {
                    pending.sort_by_key(|change| change.1);
                }
                let complete = pending.partition_point(|change| open.is_none_or(|open| change.1 < open));
                let mut changes = Vec::new();
                for tick in pending[..complete].chunk_by_mut(|a, b| a.1 == b.1) {
                    let mut output = Output { tick: tick[0].1, changes: &mut changes };
                    logic.tick(tick, &mut output);
                }
                pending.drain(..complete);
                // The first tick may bring a whole window, or 100,000 instances.
                pending.shrink_to(1 << 15);
                output.session(capability).give_container(&mut changes);
                match pending.first() {
                    Some((_, next, _)) => capability.downgrade(next),
                    None => held = None,
                }
            }
        },
    );
    stream.as_collection()
}
