//! Joins triple patterns that share a variable, in one operator.
//!
//! In: the matches of each arm, as often as events and derivations repeat them. Out: the rows of
//! the join, in which each match counts once. State: for each key, each arm's matches with their
//! counts, freed when the last is retracted.

use std::mem;

use foldhash::HashMap;
use smallvec::SmallVec;
use tripletide_model::{Row, SmallMap, Term};
use tripletide_queries::plan::{Arm, Var};

use crate::budget;
use crate::frame::{Layout, assign, copy, empty_frame, row_of};
use crate::keys::{BATCH, Keys};
use crate::matcher::arm_columns;
use crate::multiset::Multiset;
use crate::stateful::{Change, Logic, Message, Output};

/// What a match has besides the key.
type Values = SmallVec<Term, 1>;

pub(crate) struct Star {
    keys: Keys,
    /// For each key, and then for each arm.
    matches: Vec<SmallMap<Values, isize>>,
    /// The frame positions of each arm's values.
    arms: Vec<Vec<Var>>,
    /// For an arm that asks for its triples' times, all the times that each match has.
    times: Vec<Option<HashMap<Row, Multiset<Term>>>>,
    width: usize,
    output: Vec<Var>,
}

impl Star {
    pub(crate) fn new(key: &[Var], arms: &[Arm], output: &[Var]) -> Self {
        let mut layout = Layout::starting_with(key);
        let is_timed = |arm: &Arm| arm.pattern.time.is_some() && arm.pattern.graph.is_none();
        Self {
            keys: Keys::new(key.len()),
            matches: Vec::new(),
            arms: arms.iter().map(|arm| layout.places(&arm_columns(key, arm)[key.len()..])).collect(),
            times: arms.iter().map(|arm| is_timed(arm).then(HashMap::default)).collect(),
            output: layout.places(output),
            width: layout.width(),
        }
    }

    /// Lets through only the latest of a match's times.
    fn update_timed(
        &mut self,
        number: usize,
        arm: usize,
        mut row: Row,
        diff: isize,
        output: &mut Output<'_>,
    ) {
        let (Some(time), Some(matches)) = (row.pop(), &mut self.times[arm]) else { return };
        let times = matches.entry(row.clone()).or_default();
        let before = times.last().cloned();
        times.update(time, diff);
        let after = times.last().cloned();
        if after.is_none() {
            matches.remove(&row);
        }
        let width = self.keys.width();
        for (time, diff) in [(&before, -1), (&after, 1)].into_iter().filter(|_| before != after) {
            if let Some(time) = time {
                self.update(number, arm, row[width..].iter().chain([time]).cloned().collect(), diff, output);
            }
        }
    }

    #[inline]
    fn update(&mut self, number: usize, arm: usize, values: Values, diff: isize, output: &mut Output<'_>) {
        let position = number * self.arms.len() + arm;
        let before = self.matches[position].get_mut(&values).map(|count| mem::replace(count, *count + diff));
        let after = before.unwrap_or(0) + diff;
        let change = isize::from(after > 0) - isize::from(before > Some(0));
        let held = &self.matches[number * self.arms.len()..][..self.arms.len()];
        if change != 0 && held.iter().enumerate().all(|(other, matches)| other == arm || !matches.is_empty())
        {
            let mut frame = empty_frame(self.width);
            frame.iter_mut().zip(self.keys.get(number)).for_each(|(place, term)| *place = term);
            self.arms[arm].iter().zip(&values).for_each(|(place, term)| frame[place.0] = term);
            self.join(held, arm, 0, &frame, &mut |frame| output.give(row_of(frame, &self.output), change));
        }
        match before {
            None => self.matches[position].insert_new(values, diff),
            Some(_) if after == 0 => drop(self.matches[position].remove(&values)),
            Some(_) => {}
        }
    }

    /// Extends a frame by the matches of each arm from `next` on, but for the one that has changed.
    fn join(
        &self,
        held: &[SmallMap<Values, isize>],
        changed: usize,
        next: usize,
        frame: &[&Term],
        found: &mut dyn FnMut(&[&Term]),
    ) {
        let next = next + usize::from(next == changed);
        let Some(matches) = held.get(next) else { return found(frame) };
        let places = &self.arms[next];
        if places.iter().all(|place| frame[place.0].is_bound()) {
            if matches.get(&places.iter().map(|place| frame[place.0].clone()).collect()) > Some(&0) {
                self.join(held, changed, next + 1, frame, found);
            }
            return;
        }
        for (values, _) in matches.iter().filter(|(_, count)| **count > 0) {
            budget::step();
            let mut frame = copy(frame);
            if places.iter().zip(values).all(|(place, term)| assign(*place, term, &mut frame)) {
                self.join(held, changed, next + 1, &frame, found);
            }
        }
    }
}

impl Logic for Star {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        let (width, arms) = (self.keys.width(), self.arms.len());
        // An event's triples about one subject come together, and share one search for its key.
        let mut runs = changes.chunk_by_mut(|a, b| a.0.row[..width] == b.0.row[..width]);
        let mut batch = Vec::new();
        loop {
            batch
                .extend(runs.by_ref().take(BATCH).map(|run| (self.keys.number(&run[0].0.row[..width]), run)));
            if batch.is_empty() {
                return;
            }
            self.matches.resize_with(self.keys.bound() * arms, SmallMap::default);
            let held = |(number, _): &(usize, _)| &self.matches[number * arms..][..arms];
            batch
                .iter()
                .flat_map(held)
                .filter_map(|matches| matches.iter().next()?.0.first())
                .for_each(Term::warm);
            for (number, run) in &mut batch {
                for (Message { port, row, .. }, _, diff) in run.iter_mut() {
                    if self.times[*port as usize].is_some() {
                        self.update_timed(*number, *port as usize, mem::take(row), *diff, output);
                    } else {
                        self.update(
                            *number,
                            *port as usize,
                            row[width..].iter_mut().map(mem::take).collect(),
                            *diff,
                            output,
                        );
                    }
                }
            }
            for (number, _) in batch.drain(..) {
                if self.matches[number * arms..][..arms].iter().all(SmallMap::is_empty) {
                    self.keys.release(number);
                }
            }
        }
    }
}
