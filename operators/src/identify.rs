//! Gives each row the seed of its `RAND`, `UUID` and `BNODE` values.
//!
//! In: rows, and the time of each tick. Out: each copy of a row, with a seed that follows from the
//! row and from when it appeared, and that its retraction carries too. State: the seeds of the live rows.

use tripletide_model::{Row, Term};

use crate::expression::digest;
use crate::keys::Groups;
use crate::stateful::{Change, Logic, Message, Output};

/// The port on which an operator is told each tick's time.
pub(crate) const CLOCK: u32 = 1;

pub(crate) struct Identify {
    rows: Groups<Copies>,
    /// Keeps the seeds of different queries and operators apart.
    salt: Term,
    time: Term,
    /// How many ticks there have been with the present time.
    repeats: i64,
    /// Where each output column is in an input row; the seed if past its end.
    output: Vec<usize>,
}

#[derive(Default)]
struct Copies {
    count: isize,
    seeds: Vec<Term>,
}

impl Identify {
    pub(crate) fn new(width: usize, salt: Term, output: Vec<usize>) -> Self {
        Self { rows: Groups::new(width), salt, time: Term::UNBOUND, repeats: 0, output }
    }
}

impl Logic for Identify {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        for (Message { port, row, .. }, _, diff) in changes {
            if *port == CLOCK {
                self.repeats = if row[0] == self.time { self.repeats + 1 } else { 0 };
                self.time = row[0].clone();
            } else {
                self.rows.touch(row, Copies::default).count += *diff;
            }
        }
        self.rows.settle(|row, Copies { count, seeds }| {
            let with = |seed: &Term| {
                self.output.iter().map(|column| row.get(*column).unwrap_or(seed).clone()).collect::<Row>()
            };
            for seed in seeds.drain(seeds.len().min(*count as usize)..) {
                output.give(with(&seed), -1);
            }
            for copy in seeds.len() as i64..*count as i64 {
                let numbers = [copy, self.repeats].map(Term::from);
                let seed = digest(row.iter().chain([&self.salt, &self.time]).chain(&numbers));
                output.give(with(seeds.push_mut(Term::string(&format!("{seed:x}")))), 1);
            }
            *count > 0
        });
    }
}
