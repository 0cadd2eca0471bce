//! Queries that differ only in constants have one shape, and can run as one plan.
//!
//! In that plan some constants are parameters. Each query is then an *instance*: an event in one
//! more window, named by a number, with a triple for the value of each parameter.

use foldhash::HashMap;
use spargebra::algebra::{
    AggregateExpression, AggregateFunction, Expression, Function, GraphPattern, OrderExpression,
};
use spargebra::term::{NamedNodePattern, QuadPattern, TermPattern, Variable};
use tripletide_model::{Event, Numeric, Term, Timestamp, Triple};

use crate::error::QueryError;
use crate::functions::{EXTENSION, TRIPLE_TIMESTAMP};
use crate::query::{Parsed, Query};
use crate::syntax::{Kind, tokenize, with_stack_for};

/// Starts the name of a parameter. The grammar lets no variable have it.
pub(crate) const PARAMETER: char = '¶';

/// A query without its constants, and those.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Queries with the same outline differ in nothing but `constants`, their names and their prefixes.
    pub outline: String,
    /// The constants that can be parameters, in a fixed order.
    pub constants: Vec<Term>,
}

pub(crate) fn parameter_property(number: usize) -> Term {
    Term::internal(&format!("parameter{number}"))
}

impl Shape {
    /// So many queries of a shape get a plan with their own constants, which is faster for one.
    pub const OWN_PLANS: usize = 2;

    /// The constants that must be parameters, besides those that are `varying`, for one plan to serve `other` too.
    pub fn varying_with(&self, other: &Self, varying: &[bool]) -> Vec<bool> {
        self.constants
            .iter()
            .zip(&other.constants)
            .zip(varying)
            .map(|((a, b), varies)| *varies || a != b)
            .collect()
    }

    /// The event that makes a query an instance of a plan in which some constants are `varying`.
    pub fn instance(constants: &[Term], varying: &[bool], number: u64, mut context: Vec<Triple>) -> Event {
        let name = Term::from(number as i64);
        let values = constants.iter().enumerate().filter(|(number, _)| varying[*number]);
        context
            .extend(values.map(|(number, value)| [name.clone(), parameter_property(number), value.clone()]));
        context.shrink_to_fit();
        Event { name, time: Timestamp::MIN, triples: context }
    }

    /// The number in the name of an instance.
    pub fn number_of(name: &Term) -> u64 {
        if let Some(Numeric::Integer(number)) = name.as_numeric() { number as u64 } else { 0 }
    }
}

impl Query {
    /// Whether it can be an instance of a plan for its shape. Live views cannot, since each starts with a report
    /// of its own, nor can `DESCRIBE`, nor queries that [invent values](Self::invents_values).
    pub fn can_share(&self) -> bool {
        let describes = matches!(self.parsed.algebra, spargebra::Query::Describe { .. });
        !self.windows().is_empty() && !describes && !self.invents_values()
    }

    /// Takes the constants out of it.
    pub fn shape(&self) -> Shape {
        with_stack_for(self.parsed.size, || {
            let (algebra, template, Lifted { constants, .. }) = lift(&self.parsed, |_| true);
            let text = template.iter().fold(algebra.to_string(), |text, quad| format!("{text} {quad}"));
            let (mut outline, mut invented) = (String::new(), HashMap::default());
            for token in tokenize(&text) {
                // spargebra names blank nodes, and the results of aggregates, at random.
                let is_variable = token.kind == Kind::Variable && crate::lower::is_invented(&token.text[1..]);
                if is_variable || token.text.starts_with("_:") {
                    let next = invented.len();
                    outline +=
                        &format!("{}{} ", &token.text[..1], invented.entry(token.text).or_insert(next));
                } else {
                    outline.extend([token.text, " "]);
                }
            }
            let Parsed { prologue, declarations, functions, .. } = &*self.parsed;
            let manner = (self.emit(), self.period(), declarations.dialect, functions.identities());
            outline += &format!(
                "{} {:?} {:?} {manner:?}",
                prologue.base,
                self.windows(),
                declarations.default_windows
            );
            Shape { outline, constants }
        })
    }

    /// The query for all those of its shape whose constants are the same as its own, unless `varying`.
    /// Each row of its plan starts with the name of an instance.
    pub fn with_parameters(&self, varying: &[bool]) -> Result<Self, QueryError> {
        with_stack_for(self.parsed.size, || {
            let (algebra, template, Lifted { operands, .. }) = lift(&self.parsed, |number| varying[number]);
            Self::new(Parsed {
                algebra,
                template,
                has_instances: true,
                operands,
                ..Parsed::clone(&self.parsed)
            })
        })
    }
}

#[derive(Default)]
struct Lifted {
    constants: Vec<Term>,
    /// The numbers of the parameters in expressions.
    operands: Vec<usize>,
}

/// The algebra and the template, with parameters for the chosen constants.
fn lift(query: &Parsed, is_chosen: impl Fn(usize) -> bool) -> (spargebra::Query, Vec<QuadPattern>, Lifted) {
    let mut algebra = query.algebra.clone();
    // A predicate decides which triples of a stream are read at all, so it stays.
    let mut lifter =
        Lifter { is_chosen: &is_chosen, lifts_predicates: query.is_selector, lifted: Lifted::default() };
    let (spargebra::Query::Select { pattern, .. }
    | spargebra::Query::Construct { pattern, .. }
    | spargebra::Query::Describe { pattern, .. }
    | spargebra::Query::Ask { pattern, .. }) = &mut algebra;
    lifter.pattern(pattern);
    if let spargebra::Query::Construct { template, .. } = &mut algebra {
        template.clear();
    }
    let mut template = query.template.clone();
    for place in template.iter_mut().flat_map(|quad| [&mut quad.subject, &mut quad.object]) {
        constant_in(place).into_iter().for_each(|constant| lifter.operand(constant, place));
    }
    (algebra, template, lifter.lifted)
}

fn constant_in(place: &TermPattern) -> Option<Term> {
    match place {
        TermPattern::NamedNode(node) => Some(node.into()),
        TermPattern::Literal(literal) => Some(literal.into()),
        _ => None,
    }
}

struct Lifter<'a> {
    is_chosen: &'a dyn Fn(usize) -> bool,
    lifts_predicates: bool,
    lifted: Lifted,
}

impl Lifter<'_> {
    fn lift<T: From<Variable>>(&mut self, constant: Term, place: &mut T) {
        let number = self.lifted.constants.len();
        self.lifted.constants.push(constant);
        if (self.is_chosen)(number) {
            *place = Variable::new_unchecked(format!("{PARAMETER}{number}")).into();
        }
    }

    fn operand<T: From<Variable>>(&mut self, constant: Term, place: &mut T) {
        self.lifted
            .operands
            .extend(Some(self.lifted.constants.len()).filter(|number| (self.is_chosen)(*number)));
        self.lift(constant, place);
    }

    fn pattern(&mut self, pattern: &mut GraphPattern) {
        match pattern {
            GraphPattern::Bgp { patterns } => {
                for triple in patterns {
                    for place in [&mut triple.subject, &mut triple.object] {
                        constant_in(place).into_iter().for_each(|constant| self.lift(constant, place));
                    }
                    if let (NamedNodePattern::NamedNode(node), true) =
                        (&triple.predicate, self.lifts_predicates)
                    {
                        self.lift(node.into(), &mut triple.predicate);
                    }
                }
            }
            // A path of no steps treats a constant differently from a variable.
            GraphPattern::Path { .. } | GraphPattern::Values { .. } => {}
            GraphPattern::Join { left, right }
            | GraphPattern::Lateral { left, right }
            | GraphPattern::Union { left, right }
            | GraphPattern::Minus { left, right } => {
                [left, right].into_iter().for_each(|side| self.pattern(side))
            }
            GraphPattern::LeftJoin { left, right, expression } => {
                [left, right].into_iter().for_each(|side| self.pattern(side));
                expression.iter_mut().for_each(|condition| self.expression(condition));
            }
            GraphPattern::Filter { expr: expression, inner }
            | GraphPattern::Extend { inner, expression, .. } => {
                self.pattern(inner);
                self.expression(expression);
            }
            GraphPattern::OrderBy { inner, expression } => {
                self.pattern(inner);
                for OrderExpression::Asc(key) | OrderExpression::Desc(key) in expression {
                    self.expression(key);
                }
            }
            GraphPattern::Group { inner, aggregates, .. } => {
                self.pattern(inner);
                for (_, aggregate) in aggregates {
                    match aggregate {
                        AggregateExpression::FunctionCall { name: AggregateFunction::Custom(_), .. } => {}
                        AggregateExpression::FunctionCall { expr, .. } => self.expression(expr),
                        AggregateExpression::CountSolutions { .. } => {}
                    }
                }
            }
            GraphPattern::Graph { inner, .. }
            | GraphPattern::Project { inner, .. }
            | GraphPattern::Distinct { inner }
            | GraphPattern::Reduced { inner }
            | GraphPattern::Slice { inner, .. }
            | GraphPattern::Service { inner, .. } => self.pattern(inner),
        }
    }

    fn expression(&mut self, expression: &mut Expression) {
        use Expression::*;
        let operands: Vec<&mut Expression> = match expression {
            NamedNode(node) => return self.operand((&*node).into(), expression),
            Literal(literal) => return self.operand((&*literal).into(), expression),
            Variable(_) | Bound(_) => return,
            Exists(pattern) => return self.pattern(pattern),
            // These are compiled or planned with their constants.
            FunctionCall(Function::Regex | Function::Replace, _) => return,
            FunctionCall(Function::Custom(name), _)
                if name.as_str().starts_with(EXTENSION) || *name == TRIPLE_TIMESTAMP =>
            {
                return;
            }
            Or(a, b)
            | And(a, b)
            | Equal(a, b)
            | SameTerm(a, b)
            | Greater(a, b)
            | GreaterOrEqual(a, b)
            | Less(a, b)
            | LessOrEqual(a, b) => vec![a, b],
            Add(a, b) | Subtract(a, b) | Multiply(a, b) | Divide(a, b) => vec![a, b],
            UnaryPlus(a) | UnaryMinus(a) | Not(a) => vec![a],
            If(a, b, c) => vec![a, b, c],
            In(a, list) => [&mut **a].into_iter().chain(list).collect(),
            Coalesce(list) | FunctionCall(_, list) => list.iter_mut().collect(),
        };
        operands.into_iter().for_each(|operand| self.expression(operand));
    }
}
