//! Hands one call to spareval.

use std::sync::LazyLock;

use oxrdf::Variable;
use spareval::QueryEvaluator;
use spargebra::algebra::Function as Sparql;
use sparopt::algebra::Expression;
use tripletide_model::Term;
use tripletide_queries::plan::Function;

static EVALUATOR: LazyLock<QueryEvaluator> = LazyLock::new(QueryEvaluator::new);

/// A function, applied to one variable for each argument.
pub(super) struct Delegate {
    expression: Expression,
    parameters: Vec<Variable>,
}

impl Delegate {
    pub(super) fn new(function: &Function, arguments: usize) -> Option<Self> {
        let parameter = |number: usize| Variable::new_unchecked(format!("p{number}"));
        let operand = |number| Box::new(Expression::Variable(parameter(number)));
        let call = |function: Sparql| {
            Expression::FunctionCall(function, (0..arguments).map(|number| *operand(number)).collect())
        };
        let expression = match function {
            Function::Equal | Function::In => Expression::Equal(operand(0), operand(1)),
            Function::Less => Expression::Less(operand(0), operand(1)),
            Function::LessOrEqual => Expression::LessOrEqual(operand(0), operand(1)),
            Function::Greater => Expression::Greater(operand(0), operand(1)),
            Function::GreaterOrEqual => Expression::GreaterOrEqual(operand(0), operand(1)),
            Function::Add => Expression::Add(operand(0), operand(1)),
            Function::Subtract => Expression::Subtract(operand(0), operand(1)),
            Function::Negate => Expression::UnaryMinus(operand(0)),
            Function::IntegerCast(_) => call(Sparql::Custom(oxrdf::vocab::xsd::INTEGER.into())),
            Function::Library(function) => call(function.clone()),
            _ => return None,
        };
        let count = if matches!(function, Function::In) { 2 } else { arguments };
        Some(Self { expression, parameters: (0..count).map(parameter).collect() })
    }

    pub(super) fn call(&self, arguments: &[&Term]) -> Option<Term> {
        let values =
            self.parameters.iter().zip(arguments).filter_map(|(name, term)| Some((name, term.to_oxrdf()?)));
        EVALUATOR.evaluate_expression(&self.expression, values).map(Term::from)
    }
}
