//! One plan for many [instances](crate::shape) of a query, and for a selector on many entries.
//!
//! Both are scopes. A row takes on an instance only where it meets a parameter or a context, so the
//! work before that is done once for all, and an instance that nothing matches costs nothing.

use std::rc::Rc;

use spargebra::Query;
use spargebra::algebra::GraphPattern;
use spargebra::term::{NamedNodePattern, Variable};
use tripletide_model::{Form, Term};

use super::conjunction::Conjunction;
use super::forms::Answer;
use super::scopes::Scope;
use super::select::Modifiers;
use super::{Context, Planner, Refusal, refuse};
use crate::plan::{NodeId, Operator, Pattern, Slot, Var, root_marker};
use crate::shape::{PARAMETER, parameter_property};

/// The variable that a selector selects, and those that name its other two graphs.
const ENTRY: &str = "entry";
pub(super) const CONTEXT: &str = "context";
const ONTOLOGY: &str = "ontology";

/// So that rows stay narrow.
const MOST_CARRIED: usize = 8;

fn number_of(parameter: &Variable) -> Option<usize> {
    parameter.as_str().strip_prefix(PARAMETER)?.parse().ok()
}

impl Planner<'_> {
    /// Where an instance's own triples are matched.
    fn in_instance(&self, instance: Var, outer: &Context) -> Context {
        let windows = vec![self.query.declarations.windows.len()];
        Context {
            windows,
            stored: false,
            graph: Some(Slot::Variable(instance)),
            event_time: None,
            timed: false,
            ..outer.clone()
        }
    }

    /// Puts a query's patterns in the scope of its instances, if it has any.
    pub(super) fn open_instances(&mut self, context: &mut Context) -> Result<(), Refusal> {
        if self.query.has_instances {
            self.nodes.instances = Some(self.query.declarations.windows.len());
            let instance = *self.instance.insert(self.nodes.hidden("instance"));
            let seed = self.graph_names(instance, &self.in_instance(instance, context))?;
            context.scopes.push(Rc::new(Scope { hidden: vec![instance], visible: Vec::new(), seed }));
        }
        Ok(())
    }

    /// If a variable is a parameter, a new column for its value and the pattern that binds that.
    pub(super) fn parameter(&mut self, variable: &Variable) -> Option<(Var, Pattern)> {
        self.bind_parameter(number_of(variable)?)
    }

    /// Patterns for the parameters of expressions. Rows that meet their instance in a pattern take those
    /// along, which spares a second join.
    pub(super) fn carry_operands(&mut self) -> Vec<Pattern> {
        let numbers = self.query.operands.iter().take(MOST_CARRIED);
        let carry = |number: &usize| {
            let (value, pattern) = self.bind_parameter(*number)?;
            self.carried.push((*number, value));
            Some(pattern)
        };
        numbers.filter_map(carry).collect()
    }

    /// If a variable is a parameter that some rows carry, its column.
    pub(super) fn carried_by(&self, rows: NodeId, variable: &Variable) -> Option<Var> {
        let wanted = number_of(variable)?;
        let found = self
            .carried
            .iter()
            .find(|(number, value)| *number == wanted && self.nodes.is_certain(rows, *value));
        found.map(|(_, value)| *value)
    }

    fn bind_parameter(&mut self, number: usize) -> Option<(Var, Pattern)> {
        let (instance, value) = (self.instance?, self.nodes.hidden("parameter"));
        let atom =
            [Slot::Variable(instance), Slot::Constant(parameter_property(number)), Slot::Variable(value)];
        Some((value, self.in_instance(instance, &Context::default()).pattern(atom)))
    }

    /// The rows of some patterns that bind parameters.
    pub(super) fn parameters(&mut self, patterns: Vec<Pattern>) -> Result<NodeId, Refusal> {
        self.solve(Conjunction { patterns, ..Conjunction::default() })
    }

    /// Where a selector's `GRAPH` block is matched.
    pub(super) fn selector_graph(
        &self,
        name: &NamedNodePattern,
        context: &Context,
    ) -> Result<Context, Refusal> {
        match (name, self.instance) {
            (NamedNodePattern::Variable(name), Some(instance)) if name.as_str() == CONTEXT => {
                Ok(self.in_instance(instance, context))
            }
            (NamedNodePattern::Variable(name), _) if name.as_str() == ONTOLOGY => {
                Ok(Context { windows: Vec::new(), stored: true, graph: None, ..context.clone() })
            }
            _ => refuse("GRAPH", "a selector's graphs are ?context and ?ontology"),
        }
    }

    /// The rows have an entry's name, and the value of `?entry` if the selector binds that itself.
    pub(super) fn selector(&mut self, outer: &Context) -> Result<Answer, Refusal> {
        let Query::Select { pattern, dataset: None, .. } = &self.query.algebra else {
            return refuse("WHERE", "a selector is a SELECT of ?entry, without FROM");
        };
        let selected = Modifiers::of(pattern).0.projection.unwrap_or_default();
        let Some(root) = selected.iter().find(|name| name.as_str() == ENTRY).map(|name| self.variable(name))
        else {
            return refuse("SELECT", "a selector must select ?entry, which is the entry's root node");
        };
        if matches!(pattern, GraphPattern::Slice { .. }) {
            return refuse(
                "LIMIT",
                "a selector sees each entry alone, so give a count in place of LIMIT or OFFSET",
            );
        }
        let entry = self.nodes.hidden("entry");
        let mut inside =
            Context { stored: false, graph: Some(Slot::Variable(entry)), timed: false, ..outer.clone() };
        let atom = [Slot::Variable(root), Slot::Constant(root_marker()), Slot::Constant(Term::from(true))];
        let seed =
            self.solve(Conjunction { patterns: vec![inside.pattern(atom)], ..Conjunction::default() })?;
        inside.scopes.push(Rc::new(Scope { hidden: vec![entry], visible: vec![root], seed }));
        let (rows, mut order) = self.select(pattern, &inside)?;
        if (0..self.nodes.len()).any(|node| matches!(self.nodes.operator(NodeId(node)), Operator::Now(_))) {
            return refuse(
                "NOW",
                "a selector cannot use NOW(), or it would match without any change; send the time in the context",
            );
        }
        // A row that names another node is dropped later, so the root need not be joined here.
        let names = self.nodes.keep(seed, &[entry]);
        let result = if self.nodes.has(rows, entry) { rows } else { self.nodes.join(rows, names) };
        order.columns = vec![entry, root];
        Ok(Answer { form: Form::Select, columns: vec![ENTRY.into()], result, order })
    }
}
