//! Property paths. Sequences and alternatives become joins and unions; repetition becomes
//! [`Operator::Reach`], started only from the terms that the rest of the query binds.

use spargebra::algebra::PropertyPathExpression as Path;

use super::conjunction::Conjunction;
use super::{Context, Planner, Refusal, refuse};
use crate::plan::{Expr, Function, NodeId, Operator, Pattern, Slot, Var};

/// A path with `*`, `+` or `?`, waiting for one of its ends to be bound.
pub(super) struct Closure {
    pub ends: [Slot; 2],
    step: Path,
    repeats: bool,
    may_be_empty: bool,
    context: Context,
}

fn may_be_empty(path: &Path) -> bool {
    match path {
        Path::NamedNode(_) | Path::NegatedPropertySet(_) => false,
        Path::ZeroOrMore(_) | Path::ZeroOrOne(_) => true,
        Path::Reverse(inner) | Path::OneOrMore(inner) => may_be_empty(inner),
        Path::Sequence(first, second) => may_be_empty(first) && may_be_empty(second),
        Path::Alternative(first, second) => may_be_empty(first) || may_be_empty(second),
    }
}

impl Planner<'_> {
    pub(super) fn add_path(
        &mut self,
        subject: Slot,
        path: &Path,
        object: Slot,
        context: &Context,
        parts: &mut Conjunction,
    ) -> Result<(), Refusal> {
        match path {
            Path::NamedNode(predicate) => {
                self.add_pattern([subject, Slot::Constant(predicate.into()), object], context, parts)
            }
            Path::Reverse(inner) => self.add_path(object, inner, subject, context, parts),
            Path::Sequence(first, second) => {
                let middle = Slot::Variable(self.nodes.hidden(""));
                self.add_path(subject, first, middle.clone(), context, parts)?;
                self.add_path(middle, second, object, context, parts)
            }
            Path::Alternative(first, second) => {
                let first = self.path(subject.clone(), first, object.clone(), None, context)?;
                let second = self.path(subject, second, object, None, context)?;
                parts.relations.push(self.union(vec![first, second], context));
                Ok(())
            }
            Path::NegatedPropertySet(excluded) => {
                let predicate = self.nodes.hidden("");
                let excluded = excluded.iter().map(|name| Expr::Constant(name.into()));
                parts.filters.push(Function::In.of([predicate.into()].into_iter().chain(excluded)).negated());
                self.add_pattern([subject, Slot::Variable(predicate), object], context, parts)
            }
            Path::ZeroOrMore(step) | Path::OneOrMore(step) | Path::ZeroOrOne(step) => {
                if context.timed && context.event_time.is_none() && !context.windows.is_empty() {
                    return refuse(
                        "WHERE",
                        "a path with *, + or ? has no time of its own: put it in a sub-query or in GRAPH ?event",
                    );
                }
                parts.closures.push(Closure {
                    ends: [subject, object],
                    step: (**step).clone(),
                    repeats: !matches!(path, Path::ZeroOrOne(_)),
                    may_be_empty: may_be_empty(path),
                    context: context.clone(),
                });
                Ok(())
            }
        }
    }

    /// A path by itself, or joined with `given`.
    fn path(
        &mut self,
        subject: Slot,
        path: &Path,
        object: Slot,
        given: Option<NodeId>,
        context: &Context,
    ) -> Result<NodeId, Refusal> {
        let mut parts = Conjunction { relations: given.into_iter().collect(), ..Conjunction::default() };
        self.add_path(subject, path, object, context, &mut parts)?;
        self.solve(parts)
    }

    /// Joins `input` with a closure. `siblings` are the patterns that it is joined with in the end.
    pub(super) fn follow(
        &mut self,
        closure: Closure,
        input: Option<NodeId>,
        siblings: &[Pattern],
    ) -> Result<NodeId, Refusal> {
        let Closure { ends: [subject, object], step, repeats, may_be_empty, context } = closure;
        let strength = |end: &Slot| match end {
            Slot::Constant(_) => 2,
            Slot::Variable(variable) => {
                i32::from(input.is_some_and(|input| self.nodes.is_certain(input, *variable)))
            }
        };
        let is_bound = strength(&subject).max(strength(&object)) > 0;
        let (start, step, end) = match strength(&object) > strength(&subject) {
            true => (object, Path::Reverse(Box::new(step)), subject),
            false => (subject, step, object),
        };
        let (from, to) = (self.nodes.hidden("from"), self.nodes.hidden("to"));
        let key: Vec<Var> =
            context.graph.iter().filter_map(Slot::variable).chain(context.event_time).collect();
        let [start_columns, columns] = [&[from][..], &[from, to]].map(|ends| [&key, ends].concat());

        let starts = match (&start, input) {
            (Slot::Constant(term), _) => Some(self.nodes.terms(from, [term.clone()])),
            (Slot::Variable(variable), Some(input)) if is_bound => {
                Some(self.nodes.bind(input, from, *variable))
            }
            _ => None,
        };
        let starts = starts.map(|starts| {
            let scoped = self.with_scopes_among(starts, &key, &context);
            self.nodes.distinct(scoped, &start_columns)
        });
        let (from_slot, to_slot) = (Slot::Variable(from), Slot::Variable(to));
        let mut pairs = self.path(from_slot, &step, to_slot, starts.filter(|_| !repeats), &context)?;
        if repeats {
            let edges = self.nodes.keep(pairs, &columns);
            let starts = starts.unwrap_or_else(|| self.nodes.distinct(edges, &start_columns));
            pairs = self.nodes.add(Operator::Reach { edges, starts, key, from, to });
        }
        if may_be_empty {
            // A variable reaches itself only if its value is in the graph.
            let own = context.pattern([start.clone(), start.clone(), start.clone()]);
            let is_in_graph = |pattern: &Pattern| {
                (&pattern.windows, pattern.stored, &pattern.graph) == (&own.windows, own.stored, &own.graph)
                    && (pattern.atom[0] == start || pattern.atom[2] == start)
            };
            let nodes = match starts {
                Some(starts) if start.constant().is_some() || siblings.iter().any(is_in_graph) => starts,
                _ => self.graph_nodes(from, starts, &context)?,
            };
            let empty = self.nodes.bind(nodes, to, from);
            let both = self.nodes.union(vec![pairs, empty]);
            pairs = self.nodes.distinct(both, &columns);
        }
        let pairs = self.nodes.unify(pairs, from, &start);
        let pairs = self.nodes.unify(pairs, to, &end);
        Ok(input.map_or(pairs, |input| self.nodes.join(input, pairs)))
    }

    /// The subjects and objects of the graph, with repeats; only those `among` some, if given.
    fn graph_nodes(
        &mut self,
        node: Var,
        among: Option<NodeId>,
        context: &Context,
    ) -> Result<NodeId, Refusal> {
        let mut branches = Vec::new();
        for position in [0, 2] {
            let atom = [0, 1, 2]
                .map(|other| Slot::Variable(if other == position { node } else { self.nodes.hidden("") }));
            let relations = among.into_iter().collect();
            branches.push(self.solve(Conjunction {
                patterns: vec![context.pattern(atom)],
                relations,
                ..Conjunction::default()
            })?);
        }
        Ok(self.nodes.union(branches))
    }

    /// The triples about each `resource`, and about the blank nodes that they lead to.
    pub(super) fn describe(
        &mut self,
        resources: NodeId,
        resource: Var,
        context: &Context,
    ) -> Result<(NodeId, [Var; 3]), Refusal> {
        let [link, node, subject, predicate, object] =
            ["link", "node", "s", "p", "o"].map(|name| self.nodes.hidden(name));
        let is_blank = Function::Library(spargebra::algebra::Function::IsBlank).of([node]);
        let patterns = vec![context.pattern([resource, link, node].map(Slot::Variable))];
        let edges =
            self.solve(Conjunction { patterns, filters: vec![is_blank], ..Conjunction::default() })?;
        let edges = self.nodes.keep(edges, &[resource, node]);
        let reached = self.nodes.add(Operator::Reach {
            edges,
            starts: resources,
            key: Vec::new(),
            from: resource,
            to: node,
        });
        let subjects = [(resources, resource), (reached, node)]
            .map(|(rows, column)| self.nodes.bind(rows, subject, column));
        let subjects = self.nodes.union(subjects.into());
        let relations = vec![self.nodes.distinct(subjects, &[subject])];
        let patterns = vec![context.pattern([subject, predicate, object].map(Slot::Variable))];
        Ok((
            self.solve(Conjunction { patterns, relations, ..Conjunction::default() })?,
            [subject, predicate, object],
        ))
    }
}
