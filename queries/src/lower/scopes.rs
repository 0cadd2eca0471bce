//! Scopes: evaluating a pattern once for each graph, event or outer row, all in one dataflow.
//!
//! A scope is a set of hidden columns that are part of every join, group and negation key below
//! it. A node takes them on only when it must, by a join with the scope's seed; one without them
//! stands for the same rows in every instance of the scope.

use std::rc::Rc;

use spargebra::algebra::GraphPattern;
use spargebra::term::{NamedNodePattern, Variable};
use tripletide_model::Term;

use super::conjunction::Conjunction;
use super::instances::CONTEXT;
use super::{Context, Planner, Refusal};
use crate::plan::{Function, NodeId, Pattern, Slot, Var, event_marker, merged};
use crate::shape::PARAMETER;
use crate::syntax::{Kind, tokenize};

pub(super) struct Scope {
    /// The columns that tell its instances apart. The first is its own.
    pub hidden: Vec<Var>,
    /// The outer variables whose values it supplies.
    pub visible: Vec<Var>,
    /// One row for each instance.
    pub seed: NodeId,
}

/// The rows that `EXISTS` tests, and the values of `key` for which it holds.
pub(super) struct Existence {
    pub rows: NodeId,
    pub matches: NodeId,
    pub key: Vec<Var>,
}

/// Whether a pattern is one or more triple patterns, and nothing else.
fn is_flat(pattern: &GraphPattern) -> bool {
    matches!(pattern, GraphPattern::Bgp { patterns } if !patterns.is_empty())
}

pub(super) fn variable_names(algebra: &impl ToString) -> Vec<String> {
    let text = algebra.to_string();
    let variables = tokenize(&text).into_iter().filter(|token| token.kind == Kind::Variable);
    variables.map(|token| token.text[1..].into()).collect()
}

impl Planner<'_> {
    /// The variables that a piece of algebra has, among those met so far. A parameter or a context
    /// counts as the instance.
    pub(super) fn mentioned(&self, algebra: &impl ToString) -> Vec<Var> {
        let variable = |name: &str| {
            let is_of_instance = name.starts_with(PARAMETER) || self.query.is_selector && name == CONTEXT;
            if is_of_instance { self.instance } else { self.names.get(name).copied() }
        };
        merged(variable_names(algebra).iter().filter_map(|name| variable(name)))
    }

    /// Gives a node the scopes whose hidden columns are among `columns`.
    pub(super) fn with_scopes_among(
        &mut self,
        mut node: NodeId,
        columns: &[Var],
        context: &Context,
    ) -> NodeId {
        for scope in context.scopes.iter().rev() {
            if columns.contains(&scope.hidden[0]) && !self.nodes.has(node, scope.hidden[0]) {
                node = self.nodes.join(node, scope.seed);
            }
        }
        node
    }

    /// Also gives it the values that a scope supplies for any of `variables`.
    pub(super) fn in_view_of(&mut self, mut node: NodeId, variables: &[Var], context: &Context) -> NodeId {
        for scope in context.scopes.iter().rev() {
            let has_scope = self.nodes.has(node, scope.hidden[0]);
            let is_missing =
                |v: &Var| !(self.nodes.is_certain(node, *v) || has_scope && self.nodes.has(node, *v));
            if scope.visible.iter().any(|variable| variables.contains(variable) && is_missing(variable)) {
                node = self.nodes.join(node, scope.seed);
            }
        }
        self.with_scopes_among(node, variables, context)
    }

    /// The hidden columns of the scopes that a node has.
    pub(super) fn scope_columns(&self, node: NodeId, context: &Context) -> Vec<Var> {
        let hidden = context.scopes.iter().flat_map(|scope| &scope.hidden).copied();
        merged(hidden.filter(|column| self.nodes.has(node, *column)))
    }

    /// Gives a node the scopes that could change what it holds: its graph's, and any that supplies a column.
    pub(super) fn fully_scoped(&mut self, node: NodeId, context: &Context) -> NodeId {
        let supplies =
            |scope: &&Rc<Scope>| scope.visible.iter().any(|variable| self.nodes.has(node, *variable));
        let wanted: Vec<_> = context.scopes.iter().filter(supplies).map(|scope| scope.hidden[0]).collect();
        self.with_scopes_among(node, &wanted, context)
    }

    /// One row for each instance of the scopes that a node has.
    pub(super) fn instances(&mut self, node: NodeId, context: &Context) -> NodeId {
        let (unit, columns) = (self.nodes.unit(), self.scope_columns(node, context));
        let seeds = self.with_scopes_among(unit, &columns, context);
        self.nodes.keep(seeds, &columns)
    }

    fn graph_slot(&mut self, name: &NamedNodePattern, context: &Context) -> Slot {
        let slot = self.name_slot(name);
        if context.stored {
            // Beside a window, a name may be an event's, and so need not be a static graph's.
            self.named_graphs.push(slot.constant().filter(|_| context.windows.is_empty()).cloned());
        }
        slot
    }

    /// Adds a `GRAPH` block's patterns to the join around it, if it needs no scope.
    pub(super) fn gather_graph(
        &mut self,
        name: &NamedNodePattern,
        inner: &GraphPattern,
        context: &Context,
        parts: &mut Conjunction,
    ) -> Result<bool, Refusal> {
        if !is_flat(inner) || !context.windows.is_empty() {
            return Ok(false);
        }
        let graph = Some(self.graph_slot(name, context));
        self.gather(inner, &Context { graph, event_time: None, ..context.clone() }, parts).map(|()| true)
    }

    pub(super) fn graph(
        &mut self,
        name: &NamedNodePattern,
        inner: &GraphPattern,
        context: &Context,
    ) -> Result<NodeId, Refusal> {
        let slot = self.graph_slot(name, context);
        let graph = self.nodes.hidden("graph");
        let event_time = (!context.windows.is_empty()).then(|| self.time_variable());
        self.event_times.extend(slot.variable().zip(event_time));
        let mut inside = Context { graph: Some(Slot::Variable(graph)), event_time, ..context.clone() };

        let mut seed = self.graph_names(graph, &inside)?;
        if let Slot::Constant(name) = &slot {
            seed = self
                .nodes
                .filter(seed, Function::SameTerm.of([Slot::Variable(graph), Slot::Constant(name.clone())]));
        }
        inside.scopes.push(Rc::new(Scope {
            hidden: [graph].into_iter().chain(event_time).collect(),
            visible: Vec::new(),
            seed,
        }));
        let mut parts = Conjunction::default();
        if slot.constant().is_some() && context.windows.is_empty() {
            // Starting from the one name lets every lookup go straight to its graph.
            parts.relations.push(seed);
        }
        self.gather(inner, &inside, &mut parts)?;
        let node = self.solve(parts)?;
        let node = self.with_scopes_among(node, &[graph], &inside);
        Ok(self.nodes.unify(node, graph, &slot))
    }

    /// A row for each event and named graph that the context has.
    pub(super) fn graph_names(&mut self, graph: Var, context: &Context) -> Result<NodeId, Refusal> {
        if context.windows.is_empty() && !self.catalog.live {
            return Ok(self.nodes.terms(graph, self.catalog.named.iter().map(|(name, _)| name.clone())));
        }
        let marker = Slot::Constant(event_marker());
        let pattern: Pattern = context.pattern([marker.clone(), marker.clone(), marker]);
        self.solve(Conjunction { patterns: vec![pattern], ..Conjunction::default() })
    }

    /// Lowers `pattern` for each distinct row of `outer`. Gives `outer` with the columns that say
    /// which instance is whose, the pattern's rows, and the context with the new scope.
    fn correlate(
        &mut self,
        outer: NodeId,
        pattern: &GraphPattern,
        context: &Context,
    ) -> Result<(NodeId, NodeId, Context), Refusal> {
        let mentioned = self.mentioned(pattern);
        let in_context = context.graph.as_ref().and_then(Slot::variable);
        let matters = |scope: &Var| Some(*scope) != self.instance || Some(*scope) == in_context;
        let enclosing: Vec<_> = context.scopes.iter().map(|scope| scope.hidden[0]).filter(matters).collect();
        let outer = self.in_view_of(outer, &[&mentioned[..], &enclosing].concat(), context);
        let visible: Vec<_> = mentioned
            .into_iter()
            .filter(|variable| self.nodes.has(outer, *variable) && Some(*variable) != self.instance)
            .collect();

        let instance = self.nodes.hidden("outer");
        let mut hidden = vec![instance];
        let mut rows = self.nodes.bind(outer, instance, Term::from(true));
        for variable in &visible {
            let copy = self.nodes.hidden("outer");
            rows = self.nodes.bind(rows, copy, *variable);
            self.nodes.assume_certain(rows, copy);
            hidden.push(copy);
        }
        hidden.extend(self.scope_columns(outer, context));
        let seed = self.nodes.distinct(rows, &[&hidden[..], &visible].concat());
        let mut inside = context.clone();
        inside.scopes.push(Rc::new(Scope { hidden, visible, seed }));
        Ok((rows, self.lower(pattern, &inside)?, inside))
    }

    pub(super) fn exists(
        &mut self,
        outer: NodeId,
        pattern: &GraphPattern,
        context: &Context,
    ) -> Result<Existence, Refusal> {
        let (rows, matches, inside) =
            self.correlate(outer, pattern, &Context { timed: false, ..context.clone() })?;
        let scope = inside.scopes.last().map(|scope| scope.hidden.clone()).unwrap_or_default();
        if !self.nodes.has(matches, scope[0]) && self.nodes.share_only_keys(rows, matches) {
            return Ok(Existence { rows, matches, key: self.nodes.shared(rows, matches) });
        }
        Ok(Existence { rows, matches: self.with_scopes_among(matches, &scope, &inside), key: merged(scope) })
    }

    pub(super) fn lateral(
        &mut self,
        left: &GraphPattern,
        right: &GraphPattern,
        context: &Context,
    ) -> Result<NodeId, Refusal> {
        let left = self.lower(left, context)?;
        let (rows, matches, _) = self.correlate(left, right, context)?;
        Ok(self.nodes.join(rows, matches))
    }

    /// The variable for a name, as a column of `node`; `None` if it has no value there.
    pub(super) fn column(
        &mut self,
        variable: &Variable,
        node: &mut NodeId,
        context: &Context,
    ) -> Option<Var> {
        let variable = self.variable(variable);
        *node = self.in_view_of(*node, &[variable], context);
        self.nodes.has(*node, variable).then_some(variable)
    }
}
