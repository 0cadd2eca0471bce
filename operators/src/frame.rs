//! Frames: the values of some variables while a match is being made. They only borrow their terms,
//! so that nothing is cloned for a match that comes to nothing.

use smallvec::SmallVec;
use tripletide_model::{Row, Term};
use tripletide_queries::plan::{Arm, Atom, Expr, Pattern, Slot, Var};

pub(crate) static UNBOUND: Term = Term::UNBOUND;

pub(crate) type Frame<'a> = SmallVec<&'a Term, 8>;

#[inline]
pub(crate) fn empty_frame<'a>(width: usize) -> Frame<'a> {
    SmallVec::from_elem(&UNBOUND, width)
}

#[inline]
pub(crate) fn copy<'a>(frame: &[&'a Term]) -> Frame<'a> {
    SmallVec::from(frame)
}

/// The term that a slot stands for, which is unbound if the frame has none for it.
#[inline]
pub(crate) fn value<'a>(slot: &'a Slot, frame: &[&'a Term]) -> &'a Term {
    match slot {
        Slot::Constant(term) => term,
        Slot::Variable(variable) => frame[variable.0],
    }
}

/// What is known of the triples that can match an atom.
#[inline]
pub(crate) fn probe<'a>(atom: &'a Atom, frame: &[&'a Term]) -> [Option<&'a Term>; 3] {
    let known = |slot| Some(value(slot, frame)).filter(|term| term.is_bound());
    [known(&atom[0]), known(&atom[1]), known(&atom[2])]
}

/// Gives a variable a value, or checks the value that it has.
#[inline]
pub(crate) fn assign<'a>(variable: Var, term: &'a Term, frame: &mut [&'a Term]) -> bool {
    let held = &mut frame[variable.0];
    if !held.is_bound() {
        *held = term;
        return true;
    }
    std::ptr::eq(*held, term) || *held == term
}

#[inline]
pub(crate) fn unify_slot<'a>(slot: &Slot, term: &'a Term, frame: &mut [&'a Term]) -> bool {
    match slot {
        Slot::Constant(constant) => std::ptr::eq(constant, term) || constant == term,
        Slot::Variable(variable) => assign(*variable, term, frame),
    }
}

#[inline]
pub(crate) fn unify<'a>(atom: &Atom, triple: [&'a Term; 3], frame: &mut [&'a Term]) -> bool {
    (0..3).all(|position| unify_slot(&atom[position], triple[position], frame))
}

/// The same for an atom that a `PatternIndex` has found, whose constant predicate and object are known to fit.
#[inline]
pub(crate) fn unify_found<'a>(atom: &Atom, triple: [&'a Term; 3], frame: &mut [&'a Term]) -> bool {
    unify_slot(&atom[0], triple[0], frame)
        && (1..3).all(|position| {
            atom[position].variable().is_none_or(|variable| assign(variable, triple[position], frame))
        })
}

#[inline]
pub(crate) fn row_of(frame: &[&Term], positions: &[Var]) -> Row {
    let mut row = Row::with_capacity(positions.len());
    positions.iter().for_each(|position| row.push(frame[position.0].clone()));
    row
}

/// Gives a plan's variables consecutive positions in a frame, as they are first met.
#[derive(Default)]
pub(crate) struct Layout(Vec<Var>);

impl Layout {
    pub(crate) fn starting_with(variables: &[Var]) -> Self {
        Self(variables.to_vec())
    }

    pub(crate) fn width(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn place(&mut self, variable: Var) -> Var {
        Var(self.0.iter().position(|other| *other == variable).unwrap_or_else(|| {
            self.0.push(variable);
            self.0.len() - 1
        }))
    }

    pub(crate) fn places(&mut self, variables: &[Var]) -> Vec<Var> {
        variables.iter().map(|variable| self.place(*variable)).collect()
    }

    pub(crate) fn slot(&mut self, slot: &Slot) -> Slot {
        slot.variable().map_or_else(|| slot.clone(), |variable| Slot::Variable(self.place(variable)))
    }

    pub(crate) fn atom(&mut self, atom: &Atom) -> Atom {
        atom.each_ref().map(|slot| self.slot(slot))
    }

    pub(crate) fn arm(&mut self, Arm { pattern, filters }: &Arm) -> Arm {
        let pattern = Pattern {
            atom: self.atom(&pattern.atom),
            graph: pattern.graph.as_ref().map(|graph| self.slot(graph)),
            time: pattern.time.map(|time| self.place(time)),
            ..pattern.clone()
        };
        Arm { pattern, filters: filters.iter().map(|filter| self.expression(filter)).collect() }
    }

    pub(crate) fn expression(&mut self, expression: &Expr) -> Expr {
        match expression {
            Expr::Constant(_) => expression.clone(),
            Expr::Variable(variable) => self.place(*variable).into(),
            Expr::Call(function, arguments) => {
                function.clone().of(arguments.iter().map(|a| self.expression(a)))
            }
        }
    }

    /// The variables, in the order of their positions.
    pub(crate) fn into_variables(self) -> Vec<Var> {
        self.0
    }
}
