//! Evaluates expressions over a frame.
//!
//! Operators, the common functions and regular expressions are ours, and allocate nothing for
//! numbers. The long tail of SPARQL's library is spareval's.

mod compare;
mod datatypes;
mod durations;
mod functions;
mod library;
mod patterns;
mod seeded;

use std::borrow::Cow;
use std::cmp::Ordering;

use smallvec::SmallVec;
use spargebra::algebra::Function as Sparql;
use tripletide_model::{Numeric, Term};
use tripletide_queries::plan::{Expr, Function, Var};

pub(crate) use self::durations::{duration_of, seconds_in};
use self::library::Delegate;
use self::patterns::Pattern;
pub(crate) use self::seeded::digest;

/// An expression whose variables are positions in a frame.
pub(crate) enum Evaluator {
    /// With its value, if it is a number.
    Constant(Term, Option<Numeric>),
    Place(usize),
    Call(Box<Call>),
}

pub(crate) struct Call {
    function: Function,
    arguments: Vec<Evaluator>,
    /// For `REGEX` and `REPLACE`, the pattern if it is constant.
    pattern: Option<Pattern>,
    /// The same call in spareval, for the arguments that we do not handle.
    delegate: Option<Delegate>,
}

/// A term, or a number that has not been spelled out. An error is an unbound term.
enum Value<'a> {
    Term(Cow<'a, Term>),
    Number(Numeric),
}

impl<'a> Value<'a> {
    const ERROR: Self = Self::Term(Cow::Owned(Term::UNBOUND));

    #[inline]
    fn number(&self) -> Option<Numeric> {
        match self {
            Self::Term(term) => term.as_numeric(),
            Self::Number(number) => Some(*number),
        }
    }

    #[inline]
    fn into_term(self) -> Cow<'a, Term> {
        match self {
            Self::Term(term) => term,
            Self::Number(number) => Cow::Owned(number.into()),
        }
    }

    /// The effective boolean value.
    #[inline]
    fn truth(&self) -> Option<bool> {
        match (self, self.number()) {
            (_, Some(number)) => Some(number.compare(Numeric::Integer(0)).is_some_and(Ordering::is_ne)),
            (Self::Term(term), _) => term.as_boolean().or_else(|| match term.as_string() {
                Some((text, _)) => Some(!text.is_empty()),
                None => {
                    term.xsd_type().filter(|name| *name == "boolean" || Numeric::is_type(name)).map(|_| false)
                }
            }),
            (Self::Number(_), None) => None,
        }
    }
}

impl<T: Into<Term>> From<Option<T>> for Value<'_> {
    #[inline]
    fn from(result: Option<T>) -> Self {
        result.map_or(Self::ERROR, |result| Self::Term(Cow::Owned(result.into())))
    }
}

impl Evaluator {
    pub(crate) fn new(expression: &Expr) -> Self {
        match expression {
            Expr::Constant(term) => Self::Constant(term.clone(), term.as_numeric()),
            Expr::Variable(place) => Self::Place(place.0),
            Expr::Call(function, arguments) => Self::Call(Box::new(Call {
                function: function.clone(),
                pattern: Pattern::constant(function, arguments),
                delegate: Delegate::new(function, arguments.len()),
                arguments: arguments.iter().map(Self::new).collect(),
            })),
        }
    }

    /// For many frames that agree wherever `known` has a value. What depends only on those is computed now.
    pub(crate) fn given<'a>(expression: &Expr, known: &impl Fn(Var) -> Option<&'a Term>) -> Self {
        fn fold<'a>(expression: &Expr, known: &impl Fn(Var) -> Option<&'a Term>) -> Expr {
            match expression {
                Expr::Variable(variable) if let Some(term) = known(*variable) => Expr::Constant(term.clone()),
                Expr::Call(function, arguments) => {
                    let arguments: Vec<_> = arguments.iter().map(|argument| fold(argument, known)).collect();
                    let is_constant = arguments.iter().all(|argument| matches!(argument, Expr::Constant(_)));
                    let call = Expr::Call(function.clone(), arguments);
                    if is_constant {
                        Expr::Constant(Evaluator::new(&call).term(&[]).into_owned())
                    } else {
                        call
                    }
                }
                _ => expression.clone(),
            }
        }
        Self::new(&fold(expression, known))
    }

    /// Whether the expression is true, rather than false or an error.
    #[inline]
    pub(crate) fn holds(&self, frame: &[&Term]) -> bool {
        self.value(frame).truth() == Some(true)
    }

    /// The expression's value, which is unbound if it is an error.
    #[inline]
    pub(crate) fn term<'a>(&'a self, frame: &[&'a Term]) -> Cow<'a, Term> {
        self.value(frame).into_term()
    }

    #[inline]
    fn value<'a>(&'a self, frame: &[&'a Term]) -> Value<'a> {
        match self {
            Self::Constant(term, _) => Value::Term(Cow::Borrowed(term)),
            Self::Place(place) => Value::Term(Cow::Borrowed(frame[*place])),
            Self::Call(call) => call.value(frame),
        }
    }

    /// The value, together with the number that it is.
    #[inline]
    fn operand<'a>(&'a self, frame: &[&'a Term]) -> (Value<'a>, Option<Numeric>) {
        let value = self.value(frame);
        let number = if let Self::Constant(_, number) = self { *number } else { value.number() };
        (value, number)
    }
}

impl Call {
    fn value<'a>(&'a self, frame: &[&'a Term]) -> Value<'a> {
        let arguments = &self.arguments;
        let truth = |argument: &Evaluator| argument.value(frame).truth();
        match &self.function {
            Function::And => decide(arguments.iter().map(truth), false).into(),
            Function::Or => decide(arguments.iter().map(truth), true).into(),
            Function::Not => truth(&arguments[0]).map(|truth| !truth).into(),
            Function::If => truth(&arguments[0])
                .map_or(Value::ERROR, |truth| arguments[2 - usize::from(truth)].value(frame)),
            Function::Coalesce => {
                let mut values = arguments.iter().map(|argument| argument.value(frame));
                values
                    .find(|value| !matches!(value, Value::Term(term) if !term.is_bound()))
                    .unwrap_or(Value::ERROR)
            }
            Function::In => {
                let needle = arguments[0].term(frame);
                let equals =
                    |other: &Evaluator| compare::equal(&needle, &other.term(frame), self.delegate.as_ref());
                decide(arguments[1..].iter().map(equals), true).into()
            }
            Function::Plus => arguments[0].value(frame).number().map_or(Value::ERROR, Value::Number),
            Function::Equal
            | Function::Less
            | Function::LessOrEqual
            | Function::Greater
            | Function::GreaterOrEqual
            | Function::Add
            | Function::Subtract
            | Function::Multiply
            | Function::Divide => match (arguments[0].operand(frame), arguments[1].operand(frame)) {
                ((_, Some(a)), (_, Some(b))) => self.on_numbers(a, b),
                ((a, _), (b, _)) => self.on_terms(&[&a.into_term(), &b.into_term()]).into(),
            },
            _ => {
                let terms: SmallVec<_, 4> = arguments.iter().map(|argument| argument.term(frame)).collect();
                self.on_terms(&terms.iter().map(Cow::as_ref).collect::<SmallVec<_, 4>>()).into()
            }
        }
    }

    #[inline]
    fn on_numbers<'a>(&self, a: Numeric, b: Numeric) -> Value<'a> {
        let result = match self.function {
            Function::Add => a.checked_add(b),
            Function::Subtract => a.checked_sub(b),
            Function::Multiply => a.checked_mul(b),
            Function::Divide => a.checked_div(b),
            _ => {
                return Some(a.compare(b).is_some_and(|order| compare::accepts(&self.function, order)))
                    .into();
            }
        };
        result.map_or(Value::ERROR, Value::Number)
    }

    fn on_terms(&self, terms: &[&Term]) -> Option<Term> {
        let delegate = self.delegate.as_ref();
        match (&self.function, terms) {
            (Function::Bound, [term]) => Some(term.is_bound().into()),
            (Function::Compatible, [a, b]) => Some((a == b || !a.is_bound() || !b.is_bound()).into()),
            // These compare times, which are integers, and which terms sort by value.
            (Function::Least, _) => terms.iter().copied().filter(|term| term.is_bound()).min().cloned(),
            (Function::Greatest, _) => terms.iter().copied().max().cloned(),
            (Function::Seeded(function), _) => seeded::call(function, terms),
            _ if !terms.iter().all(|term| term.is_bound()) => None,
            (Function::SameTerm, [a, b]) => Some((a == b).into()),
            (Function::Equal, [a, b]) => compare::equal(a, b, delegate).map(Term::from),
            (
                Function::Less | Function::LessOrEqual | Function::Greater | Function::GreaterOrEqual,
                [a, b],
            ) => compare::order(&self.function, a, b, delegate).map(Term::from),
            (Function::Multiply | Function::Divide, [a, b]) => durations::scale(&self.function, a, b),
            (Function::Library(function @ (Sparql::Regex | Sparql::Replace)), _) => {
                patterns::call(function, self.pattern.as_ref(), terms)
            }
            (function, _) => functions::call(function, terms, delegate),
        }
    }
}

/// Three-valued logic: `decisive` if any operand is, else an error if any is one.
#[inline]
fn decide(operands: impl Iterator<Item = Option<bool>>, decisive: bool) -> Option<bool> {
    let mut result = Some(!decisive);
    for operand in operands {
        match operand {
            Some(truth) if truth == decisive => return operand,
            Some(_) => {}
            None => result = None,
        }
    }
    result
}
