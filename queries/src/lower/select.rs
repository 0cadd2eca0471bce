//! `SELECT`: grouping, aggregates, projection, `DISTINCT`, `ORDER BY`, `LIMIT` and `OFFSET`.

use std::mem;

use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, GraphPattern, OrderExpression};
use spargebra::term::Variable;
use tripletide_model::{Numeric, Term};

use super::{Context, Planner, Refusal, refuse};
use crate::functions::EXTENSION;
use crate::plan::{Aggregate, Aggregator, NodeId, Operator, Order, OrderKey, Var, merged};
use crate::syntax::Dialect;

/// The modifiers of one `SELECT`, which spargebra nests in a fixed order.
#[derive(Default)]
pub(super) struct Modifiers<'a> {
    slice: Option<(usize, Option<usize>)>,
    distinct: bool,
    pub projection: Option<&'a [Variable]>,
    order: &'a [OrderExpression],
}

impl<'a> Modifiers<'a> {
    /// Gives the modifiers, and the pattern under them.
    pub(super) fn of(mut pattern: &'a GraphPattern) -> (Self, &'a GraphPattern) {
        let mut modifiers = Self::default();
        if let GraphPattern::Slice { inner, start, length } = pattern {
            (modifiers.slice, pattern) = (Some((*start, *length)), inner);
        }
        if let GraphPattern::Distinct { inner } | GraphPattern::Reduced { inner } = pattern {
            (modifiers.distinct, pattern) = (true, inner);
        }
        if let GraphPattern::Project { inner, variables } = pattern {
            (modifiers.projection, pattern) = (Some(&variables[..]), inner);
        }
        if let GraphPattern::OrderBy { inner, expression } = pattern {
            (modifiers.order, pattern) = (expression, inner);
        }
        (modifiers, pattern)
    }
}

pub(crate) fn is_ordered(pattern: &GraphPattern) -> bool {
    !Modifiers::of(pattern).0.order.is_empty()
}

impl Planner<'_> {
    /// Gives the rows, which still have the keys of their order.
    pub(super) fn select(
        &mut self,
        pattern: &GraphPattern,
        context: &Context,
    ) -> Result<(NodeId, Order), Refusal> {
        let (modifiers, body) = Modifiers::of(pattern);
        let projection = modifiers.projection.unwrap_or_default();
        let columns: Vec<_> = projection.iter().map(|variable| self.variable(variable)).collect();

        // A variable that is not projected is not the one with the same name outside.
        let inner_names =
            projection.iter().zip(&columns).map(|(name, variable)| (name.as_str().into(), *variable));
        let outer_names = mem::replace(&mut self.names, inner_names.collect());
        let mut node = self.select_body(body, context)?;
        let mut keys = Vec::new();
        for key in modifiers.order {
            let (OrderExpression::Asc(expression) | OrderExpression::Desc(expression)) = key;
            let value = self.expression(expression, &mut node, context)?;
            // The key is a copy, so that it cannot be joined with anything outside.
            let variable = self.nodes.hidden("order");
            node = self.nodes.bind(node, variable, value);
            keys.push(OrderKey { variable, descending: matches!(key, OrderExpression::Desc(_)) });
        }
        self.names = outer_names;

        if modifiers.slice.is_some() {
            node = self.fully_scoped(node, context);
        }
        let scope = self.scope_columns(node, context);
        let row = [&scope[..], &columns].concat();
        let order = Order { keys, columns };
        node = self.nodes.keep(node, &[&scope[..], &order.variables()].concat());
        if modifiers.distinct && order.keys.is_empty() {
            node = self.nodes.distinct(node, &row);
        } else if modifiers.distinct {
            // A row takes the place of its first occurrence.
            let key = merged(row.into_iter().filter(|column| self.nodes.has(node, *column)));
            node = self.nodes.add(Operator::TopK {
                input: node,
                key,
                order: order.clone(),
                offset: 0,
                limit: Some(1),
            });
        }
        if let Some((offset, limit)) = modifiers.slice {
            node = self.nodes.add(Operator::TopK {
                input: node,
                key: scope,
                order: order.clone(),
                offset,
                limit,
            });
        }
        Ok((node, order))
    }

    /// The stream dialects let `HAVING` use the names that `SELECT` gives to aggregates.
    fn select_body(&mut self, body: &GraphPattern, context: &Context) -> Result<NodeId, Refusal> {
        let mut aliases = Vec::new();
        let mut rest = body;
        while let GraphPattern::Extend { inner, variable, expression } = rest {
            aliases.push((variable, expression));
            rest = inner;
        }
        match rest {
            GraphPattern::Filter { expr, inner }
                if matches!(**inner, GraphPattern::Group { .. })
                    && self.query.declarations.dialect != Dialect::Sparql =>
            {
                let mut node = self.lower(inner, context)?;
                for (variable, expression) in aliases.into_iter().rev() {
                    let (value, variable) =
                        (self.expression(expression, &mut node, context)?, self.variable(variable));
                    node = self.nodes.bind(node, variable, value);
                }
                self.filter(node, expr, context)
            }
            _ => self.lower(body, context),
        }
    }

    pub(super) fn group(
        &mut self,
        inner: &GraphPattern,
        key: &[Variable],
        aggregates: &[(Variable, AggregateExpression)],
        context: &Context,
    ) -> Result<NodeId, Refusal> {
        let by_event_time = aggregates
            .iter()
            .any(|(_, aggregate)| matches!(own_aggregate(aggregate), Some(("first" | "last", [_]))));
        let context = &Context { timed: context.timed || by_event_time, ..context.clone() };
        let mut input = self.lower(inner, context)?;
        let mut columns = Vec::new();
        for (variable, aggregate) in aggregates {
            let aggregate = self.aggregate(aggregate, &mut input, context)?;
            columns.push((self.variable(variable), aggregate));
        }
        let named: Vec<_> =
            key.iter().filter_map(|variable| self.column(variable, &mut input, context)).collect();
        let groups = key.is_empty().then(|| self.instances(input, context));
        let key = merged(named.into_iter().chain(self.scope_columns(input, context)));
        Ok(self.nodes.add(Operator::Aggregate { input, groups, key, aggregates: columns }))
    }

    fn aggregate(
        &mut self,
        aggregate: &AggregateExpression,
        input: &mut NodeId,
        context: &Context,
    ) -> Result<Aggregate, Refusal> {
        let (name, expression, mut distinct) = match aggregate {
            AggregateExpression::FunctionCall { name, expr, distinct } => (name, expr, *distinct),
            AggregateExpression::CountSolutions { distinct } => {
                let columns = self.nodes.columns(*input).iter().copied();
                let arguments =
                    columns.filter(|column| *distinct && self.nodes.is_visible(*column)).collect();
                return Ok(Aggregate { aggregator: Aggregator::Rows, arguments, distinct: *distinct });
            }
        };
        let (aggregator, expressions) = match name {
            AggregateFunction::Count => (Aggregator::Count, None),
            AggregateFunction::Sum => (Aggregator::Sum, None),
            AggregateFunction::Avg => (Aggregator::Average, None),
            AggregateFunction::Min => (Aggregator::Min, None),
            AggregateFunction::Max => (Aggregator::Max, None),
            AggregateFunction::Sample => (Aggregator::Sample, None),
            AggregateFunction::GroupConcat { separator } => {
                (Aggregator::Concat(separator.clone().unwrap_or(" ".into())), None)
            }
            AggregateFunction::Custom(name) => {
                let (word, arguments) = own_aggregate(aggregate).unwrap_or((name.as_str(), &[]));
                distinct = matches!(expression, Expression::FunctionCall(call, _) if call.to_string().ends_with(":distinct>"));
                let (aggregator, arguments) = own_aggregator(word, arguments)?;
                (aggregator, Some(arguments))
            }
        };
        let mut arguments: Vec<Var> = Vec::new();
        for expression in expressions.unwrap_or(std::slice::from_ref(expression)) {
            let value = self.expression(expression, input, context)?;
            arguments.push(self.nodes.column_for(input, value));
        }
        if matches!(aggregator, Aggregator::First | Aggregator::Last) && arguments.len() == 1 {
            let word = if matches!(aggregator, Aggregator::First) { "FIRST" } else { "LAST" };
            let [_, end] = self.interval(*input, word)?;
            arguments.push(self.nodes.column_for(input, end));
        }
        Ok(Aggregate { aggregator, arguments, distinct })
    }
}

/// The keyword and the arguments of an aggregate that SPARQL does not have.
fn own_aggregate(aggregate: &AggregateExpression) -> Option<(&str, &[Expression])> {
    match aggregate {
        AggregateExpression::FunctionCall {
            name: AggregateFunction::Custom(name),
            expr: Expression::FunctionCall(_, arguments),
            ..
        } => Some((name.as_str().strip_prefix(EXTENSION)?, arguments)),
        _ => None,
    }
}

/// The aggregator, and those of the arguments that are evaluated for each row.
fn own_aggregator<'a>(
    word: &str,
    arguments: &'a [Expression],
) -> Result<(Aggregator, &'a [Expression]), Refusal> {
    let spread = |root, population| Aggregator::Spread { root, population };
    let aggregator = match (word, arguments) {
        ("median", [_]) => Aggregator::Percentile(Numeric::Decimal(Numeric::DECIMAL_ONE / 2).into()),
        ("percentile", [_, Expression::Literal(fraction)])
            if Term::from(fraction)
                .as_numeric()
                .is_some_and(|fraction| (0.0..=1.0).contains(&fraction.to_f64())) =>
        {
            return Ok((Aggregator::Percentile(fraction.into()), &arguments[..1]));
        }
        ("percentile", _) => {
            return refuse(
                word,
                "PERCENTILE takes a value and a number from 0 to 1, as in PERCENTILE(?v, 0.95)",
            );
        }
        ("stddev", [_]) => spread(true, false),
        ("stddev_pop", [_]) => spread(true, true),
        ("variance", [_]) => spread(false, false),
        ("var_pop", [_]) => spread(false, true),
        ("first", [_] | [_, _]) => Aggregator::First,
        ("last", [_] | [_, _]) => Aggregator::Last,
        _ => {
            return refuse(
                word,
                format!("{} cannot take {} arguments", word.to_uppercase(), arguments.len()),
            );
        }
    };
    Ok((aggregator, arguments))
}
