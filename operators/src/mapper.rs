//! Runs a mapping on one record.
//!
//! In: the values of its fields. Out: triples. State: none.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::Duration;

use cpu_time::ThreadTime;
use tripletide_model::{Term, Triple, is_legal};
use tripletide_queries::mapping::{Action, MappingPlan, SEED, SOLUTION};
use tripletide_queries::plan::Var;

use crate::expression::Evaluator;
use crate::frame::{UNBOUND, assign};

type Frame<'a> = smallvec::SmallVec<&'a Term, 16>;

const LONGEST_VALUE: usize = 16 << 20;
const MOST_TRIPLES: usize = 10_000_000;
/// The text of all the values that one record has bound.
const MOST_TEXT: usize = 256 << 20;
/// After this many records, constants get new text: two cores that count references to one slow each other.
const RENEWAL: u32 = 256;
const STEPS_TO_A_CHECK: u32 = 256;

/// A limit that has been passed.
#[derive(Clone, Copy)]
enum Excess {
    Size,
    Time(Duration),
}

enum Stage {
    Filter(Evaluator),
    Bind(Var, Evaluator),
    Optional(Vec<Stage>),
    Union(Vec<Vec<Stage>>),
}

fn stages(actions: &[Action]) -> Vec<Stage> {
    let stage = |action: &Action| match action {
        Action::Filter(condition) => Stage::Filter(Evaluator::new(condition)),
        Action::Bind(variable, value) => Stage::Bind(*variable, Evaluator::new(value)),
        Action::Optional(inner) => Stage::Optional(stages(inner)),
        Action::Union(branches) => Stage::Union(branches.iter().map(|branch| stages(branch)).collect()),
    };
    actions.iter().map(stage).collect()
}

/// One thread's evaluator for a mapping.
pub struct Mapper {
    fields: Vec<Var>,
    width: usize,
    stages: Vec<Stage>,
    template: Vec<[Evaluator; 3]>,
    records: u32,
    /// Numbers the branches that a record has taken, so that each has new values of its own.
    branches: Cell<i64>,
    text: Cell<usize>,
    /// When it began, and how much of its thread's processor time it may take.
    patience: Option<(ThreadTime, Duration)>,
    steps: Cell<u32>,
    excess: Cell<Option<Excess>>,
}

impl Mapper {
    /// Compiles a plan, for this thread. It fails once the thread has worked for any `time_limit`.
    pub fn new(plan: &MappingPlan, time_limit: Option<Duration>) -> Self {
        Self {
            fields: plan.fields.iter().map(|(variable, ..)| *variable).collect(),
            width: plan.width,
            stages: stages(&plan.actions),
            template: plan.template.iter().map(|triple| triple.each_ref().map(Evaluator::new)).collect(),
            records: 0,
            branches: Cell::new(0),
            text: Cell::new(0),
            patience: time_limit.map(|limit| (ThreadTime::now(), limit)),
            steps: Cell::new(1),
            excess: Cell::new(None),
        }
    }

    /// Adds to `triples` those of a record, which has a value for each of the plan's fields.
    pub fn map(&mut self, values: &[Term], seed: &Term, triples: &mut Vec<Triple>) -> Result<(), String> {
        if self.records.is_multiple_of(RENEWAL) {
            for evaluator in self.template.iter_mut().flatten() {
                if let Evaluator::Constant(term, _) = evaluator {
                    *term = term.as_iri().map_or_else(|| term.clone(), Term::iri);
                }
            }
        }
        self.records = self.records.wrapping_add(1);
        self.branches.set(0);
        // The rows of one record add to the same list.
        if triples.is_empty() {
            self.text.set(0);
        }
        let mut frame = Frame::from_elem(&UNBOUND, self.width);
        frame[SEED.0] = seed;
        self.fields.iter().zip(values).for_each(|(variable, value)| frame[variable.0] = value);
        let start = triples.len();
        self.resume(&self.stages, &frame, &mut |frame| {
            for evaluators in &self.template {
                let triple = evaluators.each_ref().map(|evaluator| evaluator.term(frame).into_owned());
                if triple.iter().all(Term::is_bound) && is_legal(triple.each_ref()) {
                    triples.push(triple);
                }
            }
            if triples.len() > MOST_TRIPLES {
                self.excess.set(Some(Excess::Size));
            }
        });
        if self.branches.get() > 1 {
            let mut added = triples.split_off(start);
            added.sort_unstable();
            added.dedup();
            triples.append(&mut added);
        }
        match self.excess.take() {
            Some(Excess::Size) => Err("the mapping makes more of one record than the limit: 16 MiB to a value, 256 MiB in all, or 10,000,000 triples".into()),
            Some(Excess::Time(limit)) => {
                // The next record must not get a turn of its own.
                self.excess.set(Some(Excess::Time(limit)));
                Err(format!("the mapping takes more than the limit of {} s for this much data", limit.as_secs()))
            }
            None => Ok(()),
        }
    }

    #[inline]
    fn step(&self) {
        if self.steps.replace(self.steps.get().wrapping_add(1)).is_multiple_of(STEPS_TO_A_CHECK)
            && let Some((_, limit)) = self.patience.filter(|(start, limit)| start.elapsed() > *limit)
        {
            self.excess.set(Some(Excess::Time(limit)));
        }
    }

    fn resume(&self, stages: &[Stage], frame: &[&Term], give: &mut dyn FnMut(&[&Term])) {
        let Some((stage, rest)) = stages.split_first() else { return give(frame) };
        self.step();
        match stage {
            _ if self.excess.get().is_some() => {}
            Stage::Filter(condition) if condition.holds(frame) => self.resume(rest, frame, give),
            Stage::Filter(_) => {}
            Stage::Bind(variable, expression) => {
                let (term, mut frame) = (expression.term(frame), Frame::from(frame));
                let length = if let Cow::Owned(made) = &term { made.lexical().len() } else { 0 };
                self.text.set(self.text.get() + length);
                if length > LONGEST_VALUE || self.text.get() > MOST_TEXT {
                    self.excess.set(Some(Excess::Size));
                } else if !term.is_bound() || assign(*variable, &term, &mut frame) {
                    self.resume(rest, &frame, give);
                }
            }
            Stage::Optional(inner) => {
                let mut is_matched = false;
                self.resume(inner, frame, &mut |extended| {
                    is_matched = true;
                    self.resume(rest, extended, give);
                });
                if !is_matched {
                    self.resume(rest, frame, give);
                }
            }
            Stage::Union(branches) => {
                for branch in branches {
                    self.resume(branch, frame, &mut |extended| {
                        let number = Term::from(self.branches.replace(self.branches.get() + 1));
                        let mut extended = Frame::from(extended);
                        extended[SOLUTION.0] = &number;
                        self.resume(rest, &extended, give);
                    });
                }
            }
        }
    }
}
