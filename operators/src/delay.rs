//! Holds rows back until their time is up, for absence.
//!
//! In: rows that end with the time at which they are due, and the time of each tick. Out: each
//! change, once it is due; a row that has come and gone by then cancels out. State: the changes
//! that are not due.

use std::mem;

use tripletide_model::{Agenda, Row, Term};

use crate::identify::CLOCK;
use crate::stateful::{Change, Logic, Message, Output};

/// Times are integers, which terms sort by value.
#[derive(Default)]
pub(crate) struct Delay {
    waiting: Agenda<Term, (Row, isize)>,
    now: Term,
}

impl Logic for Delay {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        for (Message { port, row, .. }, _, diff) in changes {
            match row.pop() {
                Some(now) if *port == CLOCK => self.now = now,
                Some(due) if due.is_bound() => self.waiting.push(due, (mem::take(row), *diff)),
                _ => {}
            }
        }
        while let Some((_, (row, diff))) = self.waiting.pop_due(&self.now) {
            output.give(row, diff);
        }
    }
}
