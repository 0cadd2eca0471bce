//! The operators of SPARQL's algebra, other than joins and the modifiers of a `SELECT`.

use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::{GroundTerm, NamedNodePattern};
use tripletide_model::Term;

use super::builder::Pairing;
use super::conjunction::Conjunction;
use super::offers::Offers;
use super::{Context, Planner, Refusal, refuse};
use crate::functions::EXTENSION;
use crate::plan::{Expr, Function, NodeId, Operator, Step, Var, merged};

const MOST_NODES: usize = 20_000;

/// What a `SERVICE` block was before it was rewritten.
pub(super) fn service_name(name: &NamedNodePattern) -> Option<&str> {
    match name {
        NamedNodePattern::NamedNode(name) => name.as_str().strip_prefix(EXTENSION),
        NamedNodePattern::Variable(_) => None,
    }
}

pub(crate) fn ground_term(term: Option<&GroundTerm>) -> Term {
    term.map_or(Term::UNBOUND, |term| oxrdf::Term::from(term.clone()).into())
}

impl Planner<'_> {
    pub(super) fn lower(&mut self, pattern: &GraphPattern, context: &Context) -> Result<NodeId, Refusal> {
        self.lower_taking(pattern, context, &mut Offers::default())
    }

    fn lower_taking(
        &mut self,
        pattern: &GraphPattern,
        context: &Context,
        offers: &mut Offers,
    ) -> Result<NodeId, Refusal> {
        let parts = self.gather_taking(pattern, context, offers)?;
        self.solve(parts)
    }

    fn gather_taking(
        &mut self,
        pattern: &GraphPattern,
        context: &Context,
        offers: &mut Offers,
    ) -> Result<Conjunction, Refusal> {
        let mut parts = Conjunction { offers: std::mem::take(offers), ..Conjunction::default() };
        self.gather(pattern, context, &mut parts)?;
        *offers = self.accept_offers(&mut parts);
        Ok(parts)
    }

    /// Lowers a pattern that cannot be taken apart and joined in another order.
    pub(super) fn lower_whole(
        &mut self,
        pattern: &GraphPattern,
        context: &Context,
        offers: &mut Offers,
    ) -> Result<NodeId, Refusal> {
        if self.nodes.len() > MOST_NODES {
            return refuse(
                "WHERE",
                format!("the query's plan has more operators than the limit of {MOST_NODES}"),
            );
        }
        match pattern {
            GraphPattern::LeftJoin { left, right, expression } => {
                let (left, mut own) = (self.lower_taking(left, context, offers)?, Offers::default());
                expression.iter().for_each(|condition| own.add(condition));
                let parts = self.gather_taking(right, context, &mut own)?;
                let conditions =
                    expression.as_ref().map(|condition| own.withdraw(condition)).unwrap_or_default();
                if let Some(node) = self.optional_lookups(left, &parts, &conditions, context)? {
                    return Ok(node);
                }
                let right = self.solve(parts)?;
                self.left_join(left, right, &conditions, None, context)
            }
            GraphPattern::Minus { left, right } => {
                let left = self.lower_taking(left, context, offers)?;
                let right = self.lower(right, &Context { timed: false, ..context.clone() })?;
                Ok(self.minus(left, right, context))
            }
            GraphPattern::Union { .. } => {
                let mut branches = Vec::new();
                let mut rest = pattern;
                while let GraphPattern::Union { left, right } = rest {
                    branches.push(&**right);
                    rest = left;
                }
                branches.push(rest);
                let mut copies = vec![offers.clone(); branches.len()];
                let branches = branches.into_iter().rev().zip(&mut copies);
                let branches = branches.map(|(branch, offers)| self.lower_taking(branch, context, offers));
                let branches = branches.collect::<Result<Vec<_>, _>>()?;
                offers.keep_left_in(&copies);
                Ok(self.union(branches, context))
            }
            GraphPattern::Extend { inner, variable, expression } => {
                let mut node = self.lower_taking(inner, context, offers)?;
                let value = self.expression(expression, &mut node, context)?;
                let variable = self.variable(variable);
                if self.nodes.has(node, variable) {
                    // Only a scope can have bound it already.
                    let computed = self.nodes.hidden("");
                    node = self.nodes.bind(node, computed, value);
                    node = self.nodes.filter(node, Function::Compatible.of([variable, computed]));
                    return Ok(self.nodes.bind(node, variable, Function::Coalesce.of([variable, computed])));
                }
                Ok(self.nodes.bind(node, variable, value))
            }
            GraphPattern::Values { variables, bindings } => {
                let variables = variables.iter().map(|variable| self.variable(variable)).collect();
                let rows =
                    bindings.iter().map(|row| row.iter().map(|term| ground_term(term.as_ref())).collect());
                Ok(self.nodes.add(Operator::Values { variables, rows: rows.collect() }))
            }
            GraphPattern::Graph { name, inner } => self.graph(name, inner, context),
            GraphPattern::Lateral { left, right } => self.lateral(left, right, context),
            GraphPattern::Service { name: NamedNodePattern::Variable(variable), inner, .. } => {
                let declarations = &self.query.declarations;
                let mut branches = Vec::new();
                for (index, window) in declarations.windows.iter().enumerate() {
                    if !declarations.default_windows.contains(&index) {
                        let mut node = self.lower(inner, &context.in_window(index))?;
                        let name = Term::iri(&self.query.prologue.base.resolve_unchecked(&window.name));
                        let (name, slot) = (
                            self.nodes.column_for(&mut node, name.into()),
                            self.slot(&variable.clone().into()),
                        );
                        branches.push(self.nodes.unify(node, name, &slot));
                    }
                }
                Ok(self.union(branches, context))
            }
            GraphPattern::Join { left, right } => self.sequence(left, right, context),
            GraphPattern::Service { name, .. } => {
                let word = service_name(name).unwrap_or("SERVICE").split(':').next().unwrap_or_default();
                refuse(word.replace("absence", "FOLLOWED"), "a sequence operator needs a group before it")
            }
            GraphPattern::Group { inner, variables, aggregates } => {
                self.group(inner, variables, aggregates, context)
            }
            _ => {
                let (node, order) = self.select(pattern, context)?;
                let keys: Vec<_> = order.keys.iter().map(|key| key.variable).collect();
                Ok(self.nodes.drop_columns(node, &keys))
            }
        }
    }

    pub(super) fn union(&mut self, branches: Vec<NodeId>, context: &Context) -> NodeId {
        let columns = merged(branches.iter().flat_map(|branch| self.nodes.columns(*branch)).copied());
        let aligned =
            branches.into_iter().map(|branch| self.with_scopes_among(branch, &columns, context)).collect();
        self.nodes.union(aligned)
    }

    /// A left join as one step, if the right side can be looked up in the static data from each row.
    fn optional_lookups(
        &mut self,
        left: NodeId,
        right: &Conjunction,
        conditions: &[&Expression],
        context: &Context,
    ) -> Result<Option<NodeId>, Refusal> {
        let Conjunction { patterns, closures, relations, filters, .. } = right;
        let is_in_outer_scope = context.scopes.iter().any(|scope| Some(scope.hidden[0]) != self.instance);
        let is_indexed = patterns.iter().all(|pattern| self.is_indexed(pattern));
        if !is_indexed || is_in_outer_scope || !closures.is_empty() || !relations.is_empty() {
            return Ok(None);
        }
        let mut steps = Vec::new();
        for condition in conditions {
            let Some(condition) = self.plain(condition) else { return Ok(None) };
            steps.push(Step::Filter(condition));
        }
        let (patterns, filters) = (patterns.clone(), filters.clone());
        let mut node =
            self.solve(Conjunction { patterns, filters, relations: vec![left], ..Conjunction::default() })?;
        while node != left {
            let Operator::Step { input, step } = self.nodes.operator(node) else { return Ok(None) };
            steps.insert(0, step.clone());
            node = *input;
        }
        Ok(Some(self.nodes.step(left, Step::Optional(steps))))
    }

    /// SPARQL's left join. A pair must also satisfy `also`, which reads each side's own columns.
    pub(super) fn left_join(
        &mut self,
        left: NodeId,
        right: NodeId,
        conditions: &[&Expression],
        also: Option<Expr>,
        context: &Context,
    ) -> Result<NodeId, Refusal> {
        let mut read = self.nodes.columns(right).to_vec();
        read.extend(conditions.iter().flat_map(|condition| self.mentioned(condition)));
        let left = self.in_view_of(left, &read, context);
        if conditions.is_empty() && also.is_none() && self.nodes.share_only_keys(left, right) {
            return Ok(self.nodes.add(Operator::LeftJoin {
                left,
                right,
                key: self.nodes.shared(left, right),
            }));
        }

        // A left row is unmatched unless a pair survives that has the values which the pairing read.
        read.extend(also.iter().flat_map(Expr::variables));
        let reads_whole_row = conditions.iter().any(|condition| self.plain(condition).is_none());
        let key: Vec<Var> = self
            .nodes
            .columns(left)
            .iter()
            .copied()
            .filter(|v| reads_whole_row || read.contains(v))
            .collect();
        let Pairing { mut node, loose } = self.nodes.pair(left, right);
        let originals: Vec<_> =
            loose.iter().map(|(variable, _)| (*variable, self.nodes.hidden("left"))).collect();
        for (variable, original) in &originals {
            node = self.nodes.bind(node, *original, *variable);
        }
        if let Some(also) = also {
            node = self.nodes.filter(node, also);
        }
        let mut matched = self.nodes.merge(Pairing { node, loose });
        for condition in conditions {
            matched = self.filter(matched, condition, context)?;
        }
        let restored = originals
            .iter()
            .fold(matched, |node, (variable, original)| self.nodes.bind(node, *variable, *original));
        let unmatched = self.nodes.without(left, restored, key);
        let both = merged(self.nodes.columns(left).iter().chain(self.nodes.columns(right)).copied());
        let matched = self.nodes.keep(matched, &both);
        Ok(self.nodes.union(vec![matched, unmatched]))
    }

    fn minus(&mut self, left: NodeId, right: NodeId, context: &Context) -> NodeId {
        let shared = self.nodes.shared(left, right);
        let visible: Vec<_> =
            shared.into_iter().filter(|variable| self.nodes.is_visible(*variable)).collect();
        if visible.is_empty() {
            return left;
        }
        let columns = self.nodes.columns(right).to_vec();
        let left = self.with_scopes_among(left, &columns, context);
        let key = self.nodes.shared(left, right);
        if self.nodes.share_only_keys(left, right) {
            return self.nodes.without(left, right, key);
        }
        let (left_keys, right_keys) = (self.nodes.distinct(left, &key), self.nodes.distinct(right, &key));
        let Pairing { node, loose } = self.nodes.pair(left_keys, right_keys);
        // Rows are disjoint, and so kept, unless some variable is bound in both.
        let overlaps =
            visible.iter().map(|variable| match loose.iter().find(|(other, _)| other == variable) {
                Some((variable, copy)) => {
                    Function::And.of([*variable, *copy].map(|side| Function::Bound.of([side])))
                }
                None => Term::from(true).into(),
            });
        let matches = self.nodes.filter(node, Function::Or.of(overlaps));
        self.nodes.without(left, matches, key)
    }
}

impl Context {
    pub(super) fn in_window(&self, window: usize) -> Self {
        Self { windows: vec![window], stored: false, graph: None, event_time: None, ..self.clone() }
    }
}
