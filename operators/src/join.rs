//! A join by hashing, which spares the copies that merging sorted arrangements makes. It tests each pair where its rows lie, and makes only those that pass.
//!
//! In: the rows of two sides, which start with the key. Out: the pairs for which the filters hold.
//! State: for each key, the rows of each side.

use smallvec::SmallVec;
use tripletide_model::{SmallMap, Term};
use tripletide_queries::plan::{Expr, Var};

use crate::budget;
use crate::expression::Evaluator;
use crate::frame::{Layout, empty_frame, row_of};
use crate::keys::{BATCH, Keys};
use crate::stateful::{Change, Logic, Message, Output};

/// What a row has besides the key.
type Values = SmallVec<[Term; 2]>;

pub(crate) struct Join {
    keys: Keys,
    sides: Vec<[SmallMap<Values, isize>; 2]>,
    /// Where each side's values start in a frame.
    starts: [usize; 2],
    width: usize,
    filters: Vec<Evaluator>,
    output: Vec<Var>,
}

impl Join {
    pub(crate) fn new([key, left, right]: [&[Var]; 3], filters: &[Expr], output: &[Var]) -> Self {
        let mut layout = Layout::starting_with(&[key, left, right].concat());
        Self {
            keys: Keys::new(key.len()),
            sides: Vec::new(),
            starts: [key.len(), key.len() + left.len()],
            filters: filters.iter().map(|filter| Evaluator::new(&layout.expression(filter))).collect(),
            output: layout.places(output),
            width: layout.width(),
        }
    }

    fn update(
        &mut self,
        number: usize,
        (Message { port, row, .. }, _, diff): &mut Change<Message>,
        output: &mut Output<'_>,
    ) {
        let (side, other, key_width) = (*port as usize, 1 - *port as usize, self.keys.width());
        let mut frame = empty_frame(self.width);
        let places = (0..key_width).chain(self.starts[side]..);
        places.zip(row.iter()).for_each(|(place, term)| frame[place] = term);
        for (values, count) in self.sides[number][other].iter() {
            budget::step();
            frame[self.starts[other]..].iter_mut().zip(values).for_each(|(place, term)| *place = term);
            if self.filters.iter().all(|filter| filter.holds(&frame)) {
                output.give(row_of(&frame, &self.output), *diff * count);
            }
        }
        drop(frame);
        let (held, values) = (&mut self.sides[number][side], row.drain(key_width..).collect());
        match held.get_mut(&values) {
            None => held.insert_new(values, *diff),
            Some(count) if *count == -*diff => drop(held.remove(&values)),
            Some(count) => *count += *diff,
        }
    }
}

impl Logic for Join {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        // Rows that leave go first, so that they never meet those that enter.
        changes.sort_by_key(|(.., diff)| *diff > 0);
        let width = self.keys.width();
        for batch in changes.chunks_mut(BATCH) {
            let mut numbers: SmallVec<[usize; BATCH]> =
                batch.iter().map(|(message, ..)| self.keys.number(&message.row[..width])).collect();
            self.sides.resize_with(self.keys.bound(), Default::default);
            for (values, _) in numbers
                .iter()
                .flat_map(|number| &self.sides[*number])
                .flat_map(|side| side.iter().take(BATCH))
            {
                std::hint::black_box(values.len());
            }
            batch.iter_mut().zip(&numbers).for_each(|(change, number)| self.update(*number, change, output));
            numbers.retain(|number| self.sides[*number].iter().all(SmallMap::is_empty));
            numbers.into_iter().for_each(|number| self.keys.release(number));
        }
    }
}
