//! Gives each row the seed of its `RAND`, `UUID` and `BNODE` values.
//!
//! In: rows, and the time of each tick. Out: each copy of a row, with a seed that follows from the
//! row and from when it appeared, and that its retraction carries too. State: the seeds of the live rows.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use tripletide_model::{Row, Term};

use crate::expression::digest;
use crate::keys::Groups;
use crate::stateful::{Change, Logic, Message, Output};

/// The port on which an operator is told each tick's time.
pub(crate) const CLOCK: u32 = 1;

/// The one part of a dataflow's state that does not follow from its windows, kept outside it so
/// that another dataflow can take its place.
#[derive(Clone, Debug, Default)]
pub struct Seeds {
    /// The seed of each live row, by a digest of the row.
    pub live: HashMap<u128, u128>,
    /// Those of the dataflow before this one, for the rows of its first tick.
    pub inherited: HashMap<u128, u128>,
    /// The time of the latest tick, and how many ticks before it had that time too.
    pub latest: Option<(i64, i64)>,
}

pub(crate) struct Identify {
    rows: Groups<Copies>,
    /// Keeps the seeds of different queries and operators apart.
    salt: Term,
    latest: Option<(i64, i64)>,
    /// Where each output column is in an input row; the seed if past its end.
    output: Vec<usize>,
    seeds: Option<Arc<Mutex<Seeds>>>,
}

#[derive(Default)]
struct Copies {
    count: isize,
    seeds: Vec<Term>,
}

impl Identify {
    pub(crate) fn new(
        width: usize,
        salt: Term,
        output: Vec<usize>,
        seeds: Option<Arc<Mutex<Seeds>>>,
    ) -> Self {
        let latest = seeds.as_ref().and_then(|seeds| seeds.lock().ok()?.latest);
        Self { rows: Groups::new(width), salt, latest, output, seeds }
    }
}

impl Logic for Identify {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        for (Message { port, row, .. }, _, diff) in changes {
            if *port == CLOCK {
                let now = row[0].lexical().parse().unwrap_or_default();
                let repeats =
                    self.latest.filter(|(time, _)| *time == now).map_or(0, |(_, repeats)| repeats + 1);
                self.latest = Some((now, repeats));
            } else {
                self.rows.touch(row, Copies::default).count += *diff;
            }
        }
        let [time, repeats] = <[i64; 2]>::from(self.latest.unwrap_or_default()).map(Term::from);
        let mut kept = self.seeds.as_ref().map(|seeds| seeds.lock().unwrap_or_else(PoisonError::into_inner));
        kept.iter_mut().for_each(|kept| kept.latest = self.latest);
        self.rows.settle(|row, Copies { count, seeds }| {
            let with = |seed: &Term| {
                self.output.iter().map(|column| row.get(*column).unwrap_or(seed).clone()).collect::<Row>()
            };
            let key = |copy: usize| digest(row.iter().chain([&self.salt, &Term::from(copy as i64)]));
            let remaining = seeds.len().min(*count as usize);
            for (copy, seed) in (remaining..).zip(seeds.drain(remaining..)) {
                kept.iter_mut().for_each(|kept| _ = kept.live.remove(&key(copy)));
                output.give(with(&seed), -1);
            }
            for copy in remaining..*count as usize {
                let mut seed =
                    digest(row.iter().chain([&self.salt, &time, &Term::from(copy as i64), &repeats]));
                if let Some(kept) = &mut kept {
                    let key = key(copy);
                    seed = kept.inherited.remove(&key).unwrap_or(seed);
                    kept.live.insert(key, seed);
                }
                output.give(with(seeds.push_mut(Term::string(&format!("{seed:x}")))), 1);
            }
            *count > 0
        });
    }
}
