//! Resolves expressions. What depends on more than its row, such as `EXISTS`, `NOW()` or `RAND()`,
//! becomes a column that some operator adds.

use std::ops::RangeInclusive;

use oxiri::Iri;
use spargebra::algebra::{Expression, Function as Sparql, GraphPattern};
use spargebra::term::Variable;
use tripletide_model::vocabulary::XSD;
use tripletide_model::{Numeric, Term};

pub(crate) use super::conjunction::conjuncts;
use super::scopes::Existence;
use super::{Context, Planner, Refusal, refuse};
use crate::functions::{EXTENSION, Functions, TRIPLE_TIMESTAMP, geosparql_name};
use crate::plan::{Expr, Function, NodeId, Operator, Pattern, Step, Var};

/// Workers evaluate expressions recursively, on stacks of an ordinary size.
const DEEPEST_EXPRESSION: usize = 256;
const CASTS: [&str; 17] = [
    "string",
    "boolean",
    "double",
    "float",
    "integer",
    "decimal",
    "date",
    "time",
    "dateTime",
    "duration",
    "yearMonthDuration",
    "dayTimeDuration",
    "gYear",
    "gYearMonth",
    "gMonth",
    "gMonthDay",
    "gDay",
];

/// A part of an expression that cannot be computed from its arguments.
pub(crate) enum Special<'a> {
    Exists(&'a GraphPattern),
    Now,
    Random(&'a Sparql, Vec<Expr>),
    Timestamp(&'a [Expression]),
    /// `getDURATION`, `getSTARTTIME` or `getENDTIME`, in lower case.
    Interval(&'a str),
}

/// Gives meaning to the variables and the special parts of an expression.
pub(crate) trait Environment {
    fn functions(&self) -> (&Functions, &Iri<String>);
    fn variable(&mut self, variable: &Variable) -> Expr;
    fn special(&mut self, special: Special<'_>) -> Result<Expr, Refusal>;
    fn warn(&mut self, _warning: String) {}
}

pub(crate) fn resolve(expression: &Expression, environment: &mut dyn Environment) -> Result<Expr, Refusal> {
    resolve_within(expression, environment, DEEPEST_EXPRESSION)
}

fn resolve_within(
    expression: &Expression,
    environment: &mut dyn Environment,
    depth: usize,
) -> Result<Expr, Refusal> {
    let Some(depth) = depth.checked_sub(1) else {
        return refuse("", format!("an expression nests deeper than the limit of {DEEPEST_EXPRESSION}"));
    };
    let (function, arguments): (Function, Vec<&Expression>) = match expression {
        Expression::NamedNode(node) => return Ok(Expr::Constant(node.into())),
        Expression::Literal(literal) => return Ok(Expr::Constant(literal.into())),
        Expression::Variable(variable) => return Ok(environment.variable(variable)),
        Expression::Bound(variable) => return Ok(Function::Bound.of([environment.variable(variable)])),
        Expression::Exists(pattern) => return environment.special(Special::Exists(pattern)),
        Expression::And(..) => (Function::And, conjuncts(expression)),
        Expression::Or(..) => {
            let (mut operands, mut rest) = (Vec::new(), expression);
            while let Expression::Or(left, right) = rest {
                operands.push(&**right);
                rest = left;
            }
            (Function::Or, operands.into_iter().chain([rest]).rev().collect())
        }
        Expression::Equal(a, b) => (Function::Equal, vec![a, b]),
        Expression::SameTerm(a, b) => (Function::SameTerm, vec![a, b]),
        Expression::Greater(a, b) => (Function::Greater, vec![a, b]),
        Expression::GreaterOrEqual(a, b) => (Function::GreaterOrEqual, vec![a, b]),
        Expression::Less(a, b) => (Function::Less, vec![a, b]),
        Expression::LessOrEqual(a, b) => (Function::LessOrEqual, vec![a, b]),
        Expression::Add(a, b) => (Function::Add, vec![a, b]),
        Expression::Subtract(a, b) => (Function::Subtract, vec![a, b]),
        Expression::Multiply(a, b) => (Function::Multiply, vec![a, b]),
        Expression::Divide(a, b) => (Function::Divide, vec![a, b]),
        Expression::UnaryPlus(a) => (Function::Plus, vec![a]),
        Expression::UnaryMinus(a) => (Function::Negate, vec![a]),
        Expression::Not(a) => (Function::Not, vec![a]),
        Expression::If(a, b, c) => (Function::If, vec![a, b, c]),
        Expression::In(a, list) => (Function::In, [&**a].into_iter().chain(list).collect()),
        Expression::Coalesce(list) => (Function::Coalesce, list.iter().collect()),
        Expression::FunctionCall(Sparql::Now, _) => return environment.special(Special::Now),
        Expression::FunctionCall(
            function @ (Sparql::Rand | Sparql::Uuid | Sparql::StrUuid | Sparql::BNode),
            list,
        ) => {
            let list = list.iter().map(|argument| resolve_within(argument, environment, depth));
            let arguments = list.collect::<Result<_, _>>()?;
            return environment.special(Special::Random(function, arguments));
        }
        Expression::FunctionCall(Sparql::Iri, list) => {
            (Function::Iri(environment.functions().1.clone()), list.iter().collect())
        }
        Expression::FunctionCall(Sparql::Custom(name), list) => {
            match name.as_str().strip_prefix(EXTENSION) {
                Some("timestamp") => return environment.special(Special::Timestamp(list)),
                None if name == TRIPLE_TIMESTAMP => return environment.special(Special::Timestamp(list)),
                Some(word) if word.starts_with("get") && list.is_empty() => {
                    return environment.special(Special::Interval(word));
                }
                _ => {
                    if let (Some(name), 4..) = (geosparql_name(name.as_str()), list.len()) {
                        environment.warn(format!("no GeoSPARQL function takes {} arguments, so the call of {name} is always an error", list.len()));
                    }
                    (named_function(name, list.len(), environment.functions().0)?, list.iter().collect())
                }
            }
        }
        Expression::FunctionCall(function, list) => {
            (Function::Library(function.clone()), list.iter().collect())
        }
    };
    let arguments = arguments.into_iter().map(|argument| resolve_within(argument, environment, depth));
    Ok(Expr::Call(function, arguments.collect::<Result<_, _>>()?))
}

fn named_function(
    name: &oxrdf::NamedNode,
    arguments: usize,
    functions: &Functions,
) -> Result<Function, Refusal> {
    let iri = name.as_str();
    let keyword = iri.strip_prefix(EXTENSION);
    let (function, arity): (Function, RangeInclusive<usize>) = match (keyword, iri.strip_prefix(XSD)) {
        _ if let Some(custom) = functions.get(iri) => return Ok(Function::Custom(custom)),
        (Some("regex"), _) => (Function::Library(Sparql::Regex), 2..=3),
        (Some("replace"), _) => (Function::Library(Sparql::Replace), 3..=4),
        (Some("substr"), _) => (Function::Library(Sparql::SubStr), 2..=3),
        (Some(word), _) if word.starts_with("get") => (Function::Coalesce, 0..=0),
        (_, Some(datatype)) if CASTS.contains(&datatype) => {
            (Function::Library(Sparql::Custom(name.clone())), 1..=1)
        }
        (_, Some(datatype)) if Numeric::is_type(datatype) => (Function::IntegerCast(iri.into()), 1..=1),
        _ => return refuse(iri, format!("function {name} is not supported")),
    };
    if !arity.contains(&arguments) {
        let shown = keyword.map_or_else(|| name.to_string(), str::to_uppercase);
        return refuse(keyword.unwrap_or(iri), format!("{shown} cannot take {arguments} arguments"));
    }
    Ok(function)
}

/// An expression over the rows of a node, or over any rows that have its variables.
struct OverRows<'a, 'b> {
    planner: &'a mut Planner<'b>,
    rows: Option<(&'a mut NodeId, &'a Context)>,
    /// The patterns that bind the parameters that it has, which the rows are yet to be joined with.
    parameters: Vec<Pattern>,
}

impl Environment for OverRows<'_, '_> {
    fn functions(&self) -> (&Functions, &Iri<String>) {
        (&self.planner.query.functions, &self.planner.query.prologue.base)
    }

    fn variable(&mut self, variable: &Variable) -> Expr {
        if let Some(value) =
            self.rows.as_ref().and_then(|(rows, _)| self.planner.carried_by(**rows, variable))
        {
            return value.into();
        }
        if let Some((value, pattern)) = self.planner.parameter(variable) {
            self.parameters.push(pattern);
            return value.into();
        }
        match &mut self.rows {
            Some((node, context)) => {
                self.planner.column(variable, node, context).map_or(Term::UNBOUND.into(), Expr::from)
            }
            None => self.planner.variable(variable).into(),
        }
    }

    fn warn(&mut self, warning: String) {
        self.planner.warn(warning);
    }

    fn special(&mut self, special: Special<'_>) -> Result<Expr, Refusal> {
        let Some((node, context)) = &mut self.rows else {
            return refuse("", "the expression depends on its place");
        };
        let planner = &mut *self.planner;
        Ok(match special {
            Special::Exists(pattern) => {
                let Existence { rows, matches, key } = planner.exists(**node, pattern, context)?;
                let sides = [
                    planner.nodes.with(rows, matches, key.clone()),
                    planner.nodes.without(rows, matches, key),
                ];
                let answer = planner.nodes.hidden("exists");
                let sides = sides
                    .into_iter()
                    .zip([true, false])
                    .map(|(side, holds)| planner.nodes.bind(side, answer, Term::from(holds)));
                let sides = sides.collect();
                **node = planner.nodes.union(sides);
                answer.into()
            }
            Special::Now => {
                let (now, time) = planner.nodes.now();
                **node = planner.nodes.join(**node, now);
                Function::Instant.of([time])
            }
            Special::Random(function, mut arguments) => {
                // Each call has a value of its own, except that BNODE with a label has the label's.
                if arguments.is_empty() {
                    arguments.push(Term::from(-1 - planner.nodes.hidden("call").0 as i64).into());
                }
                Function::Seeded(function.clone())
                    .of([planner.seed(node).into()].into_iter().chain(arguments))
            }
            Special::Timestamp(arguments) => planner.timestamp(arguments, node, context)?,
            Special::Interval(word) => {
                let [start, end] =
                    planner.interval(**node, &format!("get{}", word["get".len()..].to_uppercase()))?;
                match word {
                    "getstarttime" => Function::Instant.of([start]),
                    "getendtime" => Function::Instant.of([end]),
                    _ => Function::Duration.of([Function::Subtract.of([end, start])]),
                }
            }
        })
    }
}

impl Planner<'_> {
    /// Resolves an expression over the rows of `node`, which gains any columns that it needs.
    pub(super) fn expression(
        &mut self,
        expression: &Expression,
        node: &mut NodeId,
        context: &Context,
    ) -> Result<Expr, Refusal> {
        self.resolve_over(expression, node, context, false)
    }

    /// If it `is_filter`, the rows for which it cannot hold may be left out.
    fn resolve_over(
        &mut self,
        expression: &Expression,
        node: &mut NodeId,
        context: &Context,
        is_filter: bool,
    ) -> Result<Expr, Refusal> {
        let mut environment = OverRows { planner: self, rows: Some((node, context)), parameters: Vec::new() };
        let (resolved, patterns) = (resolve(expression, &mut environment)?, environment.parameters);
        if !patterns.is_empty() {
            let values = self.parameters(patterns)?;
            *node = self.nodes.join_for(
                *node,
                values,
                if is_filter { std::slice::from_ref(&resolved) } else { &[] },
            );
        }
        Ok(resolved)
    }

    /// Resolves an expression that needs nothing but its variables.
    pub(super) fn plain(&mut self, expression: &Expression) -> Option<Expr> {
        let mut environment = OverRows { planner: self, rows: None, parameters: Vec::new() };
        resolve(expression, &mut environment).ok().filter(|_| environment.parameters.is_empty())
    }

    pub(super) fn filter(
        &mut self,
        mut node: NodeId,
        condition: &Expression,
        context: &Context,
    ) -> Result<NodeId, Refusal> {
        for conjunct in conjuncts(condition) {
            node = match conjunct {
                Expression::Exists(pattern) => {
                    let Existence { rows, matches, key } = self.exists(node, pattern, context)?;
                    self.nodes.with(rows, matches, key)
                }
                Expression::Not(negated) if let Expression::Exists(pattern) = &**negated => {
                    let Existence { rows, matches, key } = self.exists(node, pattern, context)?;
                    self.nodes.without(rows, matches, key)
                }
                _ => {
                    let condition = self.resolve_over(conjunct, &mut node, context, true)?;
                    self.nodes.filter(node, condition)
                }
            };
        }
        Ok(node)
    }

    /// A column with a random value for each row. All the expressions on one solution share it.
    pub(super) fn seed(&mut self, node: &mut NodeId) -> Var {
        let mut source = *node;
        while let Operator::Step { input, step: Step::Bind(..) | Step::Filter(_) } =
            self.nodes.operator(source)
        {
            source = *input;
        }
        if let Operator::Identify { seed, .. } = self.nodes.operator(source) {
            return *seed;
        }
        let seed = self.nodes.hidden("seed");
        *node = self.nodes.add(Operator::Identify { input: *node, seed });
        seed
    }
}
