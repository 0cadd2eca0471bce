//! Joins by hashing, which spares the copies that merging sorted arrangements makes.
//!
//! In: the rows of two sides, which start with the key. Out: the pairs for which the filters hold, which are tested
//! where their rows lie; and from a left join, the left rows without a partner. State: for each key, the rows of each side.

use std::ops::Range;

use smallvec::SmallVec;
use tripletide_model::{SmallMap, Term};
use tripletide_queries::plan::{Expr, Var};

use crate::budget;
use crate::expression::Evaluator;
use crate::frame::{Frame, Layout, empty_frame, row_of};
use crate::keys::{BATCH, Keys};
use crate::stateful::{Change, Logic, Message, Output};

/// What a row has besides the key.
type Values = SmallVec<Term, 2>;

/// A row with this many partners has the filters compiled for its own values.
const MANY_PARTNERS: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) enum Kind<'a> {
    /// With its filters.
    Inner(&'a [Expr]),
    Left,
}

impl<'a> Kind<'a> {
    pub(crate) fn filters(self) -> &'a [Expr] {
        if let Self::Inner(filters) = self { filters } else { &[] }
    }
}

pub(crate) struct Join {
    keys: Keys,
    sides: Vec<[SmallMap<Values, isize>; 2]>,
    /// Where each side's values are in a frame.
    places: [Range<usize>; 2],
    width: usize,
    conditions: Vec<Expr>,
    filters: Vec<Evaluator>,
    is_left: bool,
    output: Vec<Var>,
    /// Whether some of the tick's output may cancel, which would multiply in the joins above.
    has_wavered: bool,
}

impl Join {
    pub(crate) fn new([key, left, right]: [&[Var]; 3], kind: Kind<'_>, output: &[Var]) -> Self {
        let mut layout = Layout::starting_with(&[key, left, right].concat());
        let conditions: Vec<_> = kind.filters().iter().map(|filter| layout.expression(filter)).collect();
        let middle = key.len() + left.len();
        Self {
            keys: Keys::new(key.len()),
            sides: Vec::new(),
            places: [key.len()..middle, middle..middle + right.len()],
            filters: conditions.iter().map(Evaluator::new).collect(),
            conditions,
            is_left: matches!(kind, Kind::Left),
            has_wavered: false,
            output: layout.places(output),
            width: layout.width(),
        }
    }

    /// A frame with a key, and the values of one side.
    #[inline]
    fn frame<'a>(&self, key: &'a [Term], side: usize, values: &'a [Term]) -> Frame<'a> {
        let mut frame = empty_frame(self.width);
        let places = (0..key.len()).chain(self.places[side].clone());
        places.zip(key.iter().chain(values)).for_each(|(place, term)| frame[place] = term);
        frame
    }

    #[inline]
    fn pair(&self, number: usize, side: usize, row: &[Term], diff: isize, output: &mut Output<'_>) {
        let (key, values) = row.split_at(self.keys.width());
        let (partners, theirs) = (&self.sides[number][1 - side], self.places[1 - side].clone());
        let mut frame = self.frame(key, side, values);
        if self.is_left && side == 0 && partners.is_empty() {
            output.give(row_of(&frame, &self.output), diff);
        }
        let own_filters: Option<Vec<_>> = (partners.len() >= MANY_PARTNERS).then(|| {
            let known = |place: Var| (!theirs.contains(&place.0)).then(|| frame[place.0]);
            self.conditions.iter().map(|condition| Evaluator::given(condition, &known)).collect()
        });
        let filters = own_filters.as_ref().unwrap_or(&self.filters);
        for (values, count) in partners.iter() {
            budget::step();
            frame[theirs.clone()].iter_mut().zip(values).for_each(|(place, term)| *place = term);
            if filters.iter().all(|filter| filter.holds(&frame)) {
                output.give(row_of(&frame, &self.output), diff * count);
            }
        }
    }

    fn update(
        &mut self,
        number: usize,
        (Message { port, row, .. }, _, diff): &mut Change<Message>,
        output: &mut Output<'_>,
    ) {
        let side = *port as usize;
        self.pair(number, side, row, *diff, output);
        let (held, values) = (&mut self.sides[number][side], row.drain(self.keys.width()..).collect());
        let was_empty = held.is_empty();
        match held.get_mut(&values) {
            None => {
                self.has_wavered |= *diff < 0;
                held.insert_new(values, *diff);
            }
            Some(count) if *count == -*diff => drop(held.remove(&values)),
            Some(count) => *count += *diff,
        }
        if self.is_left && side == 1 && was_empty != held.is_empty() {
            for (values, count) in self.sides[number][0].iter() {
                output.give(
                    row_of(&self.frame(row, 0, values), &self.output),
                    if was_empty { -count } else { *count },
                );
                self.has_wavered = true;
            }
        }
    }
}

impl Logic for Join {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        // Rows that leave never meet those that enter, and a left row is not there before or after its partners.
        changes.sort_by_key(|(message, _, diff)| (*diff > 0, (*diff > 0) == (message.port == 0)));
        let width = self.keys.width();
        for batch in changes.chunks_mut(BATCH) {
            let mut numbers: SmallVec<usize, BATCH> =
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
        if std::mem::take(&mut self.has_wavered) {
            output.consolidate();
        }
    }
}
