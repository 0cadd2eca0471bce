//! Time in queries: `SEQ`, `EQUALS`, absence, the interval of a solution, and `timestamp()`.
//!
//! A solution's interval runs from the earliest to the latest time among its triples, each of which
//! has a hidden column.

use spargebra::algebra::{Expression, GraphPattern};
use tripletide_model::{Span, Term};

use super::algebra::service_name;
use super::conjunction::Conjunction;
use super::{Context, Planner, Refusal, refuse};
use crate::plan::{Aggregate, Aggregator, Expr, Function, NodeId, Operator, Pattern, Slot, Var};
use crate::syntax::tokenize;
use crate::window::Extent;

pub(super) fn asks_for_intervals(text: &str) -> bool {
    tokenize(text).iter().any(|token| token.is_any(&["getDURATION", "getSTARTTIME", "getENDTIME"]))
}

impl Planner<'_> {
    pub(super) fn time_variable(&mut self) -> Var {
        let variable = self.nodes.hidden("time");
        self.times.push(variable);
        variable
    }

    /// The start and the end of each row's interval. `word` is what needs it.
    pub(super) fn interval(&self, node: NodeId, word: &str) -> Result<[Expr; 2], Refusal> {
        let times: Vec<_> = self.times.iter().copied().filter(|time| self.nodes.has(node, *time)).collect();
        match times[..] {
            [] => refuse(
                word,
                format!(
                    "{word} needs a pattern in a window, outside any sub-query or aggregate, to give it a time"
                ),
            ),
            [only] => Ok([only.into(), only.into()]),
            _ => Ok([Function::Least, Function::Greatest].map(|extreme| extreme.of(times.iter().copied()))),
        }
    }

    /// `left`, followed by the `SERVICE` block that a sequence operator and its right side became.
    pub(super) fn sequence(
        &mut self,
        left: &GraphPattern,
        right: &GraphPattern,
        context: &Context,
    ) -> Result<NodeId, Refusal> {
        let GraphPattern::Service { name, inner: right, .. } = right else {
            return refuse("WHERE", "expected a sequence");
        };
        let name = service_name(name).unwrap_or_default();
        let within =
            name.strip_prefix("absence:").and_then(|micros| micros.parse().ok()).map(Span::from_micros);
        let word = if within.is_some() { "FOLLOWED".into() } else { name.to_uppercase() };

        let context = &Context { timed: true, ..context.clone() };
        let first_pattern = self.patterns.len();
        let (left, right) = (self.lower(left, context)?, self.lower(right, context)?);
        let ([left_start, left_end], [right_start, right_end]) =
            (self.interval(left, &word)?, self.interval(right, &word)?);
        let condition = if name.contains("equals") {
            Function::And.of([[left_start, right_start], [left_end.clone(), right_end.clone()]]
                .map(|pair| Function::Equal.of(pair)))
        } else {
            Function::Less.of([left_end.clone(), right_start])
        };
        match (name, within) {
            (_, Some(within)) => {
                self.check_absence(within, first_pattern)?;
                let deadline = Function::Add.of([left_end, Term::from(within.micros()).into()]);
                let condition =
                    Function::And.of([condition, Function::LessOrEqual.of([right_end, deadline.clone()])]);
                Ok(self.absence(left, right, condition, deadline, context))
            }
            ("seq" | "equals", _) => {
                let pairs = self.nodes.join(left, right);
                Ok(self.nodes.filter(pairs, condition))
            }
            ("optionalseq" | "optionalequals", _) => {
                self.left_join(right, left, &[], Some(condition), context)
            }
            _ => self.left_join(left, right, &[], Some(condition), context),
        }
    }

    /// A row can be reported at its deadline only if it is still in its window at the next close.
    fn check_absence(&mut self, within: Span, first_pattern: usize) -> Result<(), Refusal> {
        for window in self.patterns[first_pattern..].iter().flat_map(|pattern| &pattern.windows) {
            let window = &self.query.declarations.windows[*window];
            let fits = match window.extent {
                Extent::Time { range, delay: Span::ZERO, step } => {
                    let step = self.query.declarations.every.or(step).unwrap_or(Span::INSTANT);
                    range.is_none_or(|range| range.micros() >= within.micros() + step.micros())
                }
                _ => false,
            };
            if !fits {
                let message = format!(
                    "WITHIN {within} needs a window whose RANGE is longer by at least its STEP, not {}",
                    window.extent
                );
                return refuse("WITHIN", message);
            }
        }
        self.delays.push(within);
        Ok(())
    }

    fn absence(
        &mut self,
        left: NodeId,
        right: NodeId,
        followed: Expr,
        deadline: Expr,
        context: &Context,
    ) -> NodeId {
        let columns = self.nodes.columns(right).to_vec();
        let mut left = self.with_scopes_among(left, &columns, context);
        let mut key = self.nodes.shared(left, right);
        key.extend(deadline.variables().into_iter().filter(|time| !self.nodes.has(right, *time)));
        key.sort_unstable();
        let pairs = self.nodes.pair(left, right).node;
        let matches = self.nodes.filter(pairs, followed);
        left = self.nodes.without(left, matches, key);
        let due = self.nodes.column_for(&mut left, deadline);
        self.nodes.add(Operator::Delay { input: left, due })
    }

    /// `timestamp(?event)`, and C-SPARQL's `timestamp(?variable)` and `timestamp(s, p, o)`.
    pub(super) fn timestamp(
        &mut self,
        arguments: &[Expression],
        node: &mut NodeId,
        context: &Context,
    ) -> Result<Expr, Refusal> {
        let everywhere =
            Context { windows: (0..self.query.declarations.windows.len()).collect(), ..Context::default() };
        if everywhere.windows.is_empty() {
            return refuse("timestamp", "timestamp() needs a query that reads a stream");
        }
        let mut slots = Vec::new();
        for argument in arguments {
            slots.push(match self.expression(argument, node, context)? {
                Expr::Constant(term) => Slot::Constant(term),
                value => Slot::Variable(self.nodes.column_for(node, value)),
            });
        }
        match &slots[..] {
            [subject, predicate, object] => {
                let atom = [subject, predicate, object].map(Slot::clone);
                // The triple's time is that in the windows where the query matches it.
                let matched =
                    self.patterns.iter().find(|pattern| pattern.atom == atom && !pattern.windows.is_empty());
                let windows = matched.map_or(everywhere.windows, |pattern| pattern.windows.clone());
                let time = self.triple_time(Context { windows, ..Context::default() }.pattern(atom), node)?;
                Ok(Function::Milliseconds.of([time]))
            }
            [slot] => {
                let times = self.times_of(slot, node, &everywhere)?;
                Ok(Function::Instant.of([Function::Greatest.of(times)]))
            }
            _ => refuse("timestamp", "timestamp() takes an event, or a subject, a predicate and an object"),
        }
    }

    /// Columns with the time of the event that `slot` names, or else of the triples that bind it.
    fn times_of(
        &mut self,
        slot: &Slot,
        node: &mut NodeId,
        everywhere: &Context,
    ) -> Result<Vec<Var>, Refusal> {
        let events = self.event_times.iter().filter(|(event, _)| slot.variable() == Some(*event));
        let times: Vec<_> = events.map(|(_, time)| *time).collect();
        if !times.is_empty() && times.iter().all(|time| self.nodes.has(*node, *time)) {
            return Ok(times);
        }
        let binds = |pattern: &&Pattern| {
            !pattern.windows.is_empty()
                && pattern.atom.contains(slot)
                && pattern
                    .atom
                    .iter()
                    .filter_map(Slot::variable)
                    .all(|variable| self.nodes.has(*node, variable))
        };
        let patterns: Vec<_> =
            self.patterns.iter().filter(binds).filter(|_| times.is_empty()).cloned().collect();
        let mut times = Vec::new();
        for pattern in patterns {
            times.push(self.triple_time(Pattern { stored: false, graph: None, ..pattern }, node)?);
        }
        // The name may also be an event's that came from elsewhere, as through a sub-query.
        let [name, each, latest] = ["event", "time", "time"].map(|purpose| self.nodes.hidden(purpose));
        let context =
            Context { graph: Some(Slot::Variable(name)), event_time: Some(each), ..everywhere.clone() };
        let input = self.graph_names(name, &context)?;
        let max = Aggregate { aggregator: Aggregator::Max, arguments: vec![each], distinct: false };
        let events = self.nodes.add(Operator::Aggregate {
            input,
            groups: None,
            key: vec![name],
            aggregates: vec![(latest, max)],
        });
        let events = self.nodes.unify(events, name, slot);
        self.attach(node, events);
        times.push(latest);
        Ok(times)
    }

    fn triple_time(&mut self, pattern: Pattern, node: &mut NodeId) -> Result<Var, Refusal> {
        let time = self.nodes.hidden("time");
        let times = self.solve(Conjunction {
            patterns: vec![Pattern { time: Some(time), ..pattern }],
            ..Conjunction::default()
        })?;
        self.attach(node, times);
        Ok(time)
    }

    /// Adds the columns of the one row of `other`, if any, that has the same values, unbound or not.
    fn attach(&mut self, node: &mut NodeId, other: NodeId) {
        let key = self.nodes.shared(*node, other);
        let matched = self.nodes.add(Operator::Join {
            left: *node,
            right: other,
            key: key.clone(),
            filters: Vec::new(),
        });
        let unmatched = self.nodes.without(*node, other, key);
        *node = self.nodes.union(vec![matched, unmatched]);
    }
}
