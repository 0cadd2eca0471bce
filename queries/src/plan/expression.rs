//! Expressions and aggregates, with every name resolved.

use oxiri::Iri;
use serde::{Deserialize, Serialize};
use tripletide_model::Term;

use super::{Custom, Slot, Var};
use crate::functions::by_name;

/// An expression. An error is the same as [`Term::UNBOUND`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Expr {
    /// A term.
    Constant(Term),
    /// A column of the row.
    Variable(Var),
    /// A function or an operator, and its arguments.
    Call(Function, Vec<Expr>),
}

/// Something that an expression can call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the undocumented ones are SPARQL's operators")]
pub enum Function {
    And,
    Or,
    Not,
    Equal,
    SameTerm,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Plus,
    Negate,
    Bound,
    If,
    Coalesce,
    /// One of SPARQL's deterministic functions, or a cast to one of its types.
    Library(#[serde(with = "by_name")] spargebra::algebra::Function),
    /// A function that is written in Rust.
    Custom(Custom),
    /// `IRI`, with the query's base.
    Iri(Iri<String>),
    /// A cast to the type, derived from `xsd:integer`, that has this IRI.
    IntegerCast(String),
    /// `RAND`, `UUID`, `STRUUID` or `BNODE`, as a function of its arguments.
    Seeded(#[serde(with = "by_name")] spargebra::algebra::Function),
    /// Whether two terms are the same, or either is unbound.
    Compatible,
    /// The least of the arguments that are bound.
    Least,
    /// The greatest of the arguments that are bound.
    Greatest,
    /// Microseconds since 1970, as an `xsd:dateTime`.
    Instant,
    /// Microseconds, as an `xsd:dayTimeDuration`.
    Duration,
    /// Microseconds, as milliseconds.
    Milliseconds,
    /// One literal for all those that OWL gives the same value; an error if that cannot be known.
    Canonical,
    /// Whether a literal is in the value space of a datatype; an error if that cannot be known.
    InDatatype,
}

impl Function {
    /// A call of this function.
    pub fn of(self, arguments: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
        Expr::Call(self, arguments.into_iter().map(Into::into).collect())
    }
}

impl Expr {
    /// The variables that it reads, in order and without repeats.
    pub fn variables(&self) -> Vec<Var> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Variable(variable) => vec![*variable],
            Self::Call(_, arguments) => super::merged(arguments.iter().flat_map(Self::variables)),
        }
    }

    /// Whether it calls a function that is written in Rust.
    pub fn calls_custom(&self) -> bool {
        let Self::Call(function, arguments) = self else { return false };
        matches!(function, Function::Custom(_)) || arguments.iter().any(Self::calls_custom)
    }

    /// The same expression with its variables replaced.
    pub(crate) fn substitute(&self, value: &impl Fn(Var) -> Self) -> Self {
        match self {
            Self::Constant(_) => self.clone(),
            Self::Variable(variable) => value(*variable),
            Self::Call(function, arguments) => {
                function.clone().of(arguments.iter().map(|argument| argument.substitute(value)))
            }
        }
    }

    pub(crate) fn negated(self) -> Self {
        Function::Not.of([self])
    }
}

impl From<Var> for Expr {
    fn from(variable: Var) -> Self {
        Self::Variable(variable)
    }
}

impl From<Term> for Expr {
    fn from(term: Term) -> Self {
        Self::Constant(term)
    }
}

impl From<Slot> for Expr {
    fn from(slot: Slot) -> Self {
        match slot {
            Slot::Constant(term) => term.into(),
            Slot::Variable(variable) => variable.into(),
        }
    }
}

/// An aggregate over some columns of a group's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aggregate {
    /// What is computed.
    pub aggregator: Aggregator,
    /// The value; then, for [`Aggregator::First`] and [`Aggregator::Last`], what it is ordered by.
    /// For [`Aggregator::Rows`], the columns that tell rows apart.
    pub arguments: Vec<Var>,
    /// Whether equal arguments count once.
    pub distinct: bool,
}

/// What an aggregate computes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the undocumented ones are SPARQL's aggregates")]
pub enum Aggregator {
    /// `COUNT(*)`.
    Rows,
    Count,
    Sum,
    Average,
    Min,
    Max,
    Sample,
    /// `GROUP_CONCAT`, with its separator.
    Concat(String),
    /// The value at this fraction of the way through the sorted values, interpolated.
    Percentile(Term),
    /// The variance or, as its `root`, the standard deviation, of a sample or of a whole `population`.
    Spread {
        root: bool,
        population: bool,
    },
    /// The value of the earliest row.
    First,
    /// The value of the latest row.
    Last,
}
