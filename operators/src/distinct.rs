//! `DISTINCT`, by hashing, which is several times as quick as differential's sorted arrangements.
//!
//! In: rows. Out: each row once. State: how often each row is there, freed when it is not.

use tripletide_model::Term;

use crate::keys::Groups;
use crate::stateful::{Change, Logic, Message, Output};

/// For each row, its count and whether it has been given out.
pub(crate) struct Distinct(Groups<(isize, bool)>);

impl Distinct {
    pub(crate) fn new(width: usize) -> Self {
        Self(Groups::new(width))
    }
}

impl Logic for Distinct {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        for (message, _, diff) in changes {
            self.0.touch(&message.row, || (0, false)).0 += *diff;
        }
        self.0.settle(|row: &[Term], (count, is_given)| {
            if std::mem::replace(is_given, *count > 0) != *is_given {
                output.give(row.iter().cloned().collect(), if *is_given { 1 } else { -1 });
            }
            *count != 0
        });
    }
}
