//! Adds nodes to a plan, and knows which of their columns always have a value.

use tripletide_model::{Row, Term};

use crate::plan::{Comparison, Expr, Function, Node, NodeId, Operator, Pattern, Step, Var, merged};

#[derive(Default)]
pub(super) struct Builder {
    nodes: Vec<Node>,
    facts: Vec<Facts>,
    variables: Vec<String>,
    is_visible: Vec<bool>,
    /// The window of instances, which holds no events.
    pub instances: Option<usize>,
}

struct Facts {
    /// The columns that can serve as keys: those always bound, and a scope's, which match exactly.
    certain: Vec<Var>,
    /// Whether there are no rows while every window is empty.
    needs_events: bool,
}

/// A join before the two sides' values for a variable that may be unbound are merged.
pub(super) struct Pairing {
    pub node: NodeId,
    /// Each such variable, and the one that holds the right side's value.
    pub loose: Vec<(Var, Var)>,
}

impl Builder {
    pub(super) fn finish(self) -> (Vec<Node>, Vec<String>) {
        (self.nodes, self.variables)
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    /// A new variable that the query names.
    pub(super) fn visible(&mut self, name: &str) -> Var {
        self.variables.push(name.into());
        self.is_visible.push(true);
        Var(self.variables.len() - 1)
    }

    /// A new variable of our own.
    pub(super) fn hidden(&mut self, purpose: &str) -> Var {
        self.variables.push(format!("_{purpose}{}", self.variables.len()));
        self.is_visible.push(false);
        Var(self.variables.len() - 1)
    }

    pub(super) fn names(&self) -> &[String] {
        &self.variables
    }

    pub(super) fn is_visible(&self, variable: Var) -> bool {
        self.is_visible[variable.0]
    }

    pub(super) fn operator(&self, node: NodeId) -> &Operator {
        &self.nodes[node.0].operator
    }

    pub(super) fn columns(&self, node: NodeId) -> &[Var] {
        &self.nodes[node.0].columns
    }

    pub(super) fn has(&self, node: NodeId, variable: Var) -> bool {
        self.columns(node).binary_search(&variable).is_ok()
    }

    pub(super) fn certain(&self, node: NodeId) -> &[Var] {
        &self.facts[node.0].certain
    }

    pub(super) fn is_certain(&self, node: NodeId, variable: Var) -> bool {
        self.certain(node).binary_search(&variable).is_ok()
    }

    pub(super) fn needs_events(&self, node: NodeId) -> bool {
        self.facts[node.0].needs_events
    }

    pub(super) fn shared(&self, left: NodeId, right: NodeId) -> Vec<Var> {
        self.columns(left).iter().copied().filter(|column| self.has(right, *column)).collect()
    }

    /// Whether every column that the two share can serve as a key.
    pub(super) fn share_only_keys(&self, left: NodeId, right: NodeId) -> bool {
        self.shared(left, right)
            .into_iter()
            .all(|column| self.is_certain(left, column) && self.is_certain(right, column))
    }

    pub(super) fn add(&mut self, operator: Operator) -> NodeId {
        let columns = |node: &NodeId| self.columns(*node).iter().copied();
        let certain = |node: &NodeId| self.certain(*node).iter().copied();
        let extended = |node: &NodeId, always: &[Var], sometimes: &[Var]| {
            let columns = merged(columns(node).chain(always.iter().chain(sometimes).copied()));
            (columns, merged(certain(node).chain(always.iter().copied())), self.needs_events(*node))
        };
        let (columns, certain, needs_events) = match &operator {
            Operator::Values { variables, rows } => {
                let is_full = |column: &usize| rows.iter().all(|row| row[*column].is_bound());
                let certain = (0..variables.len()).filter(is_full).map(|column| variables[column]);
                (merged(variables.iter().copied()), merged(certain), rows.is_empty())
            }
            Operator::Now(variable) => (vec![*variable], vec![*variable], false),
            Operator::Star { arms, .. } => {
                let variables = merged(arms.iter().flat_map(|arm| arm.pattern.variables()));
                let needs_events =
                    |pattern: &Pattern| !pattern.stored && pattern.windows != self.instances.as_slice();
                (variables.clone(), variables, arms.iter().any(|arm| needs_events(&arm.pattern)))
            }
            Operator::Step { input, step: Step::Lookup(pattern) } => {
                extended(input, &pattern.variables(), &[])
            }
            Operator::Step { input, step: step @ Step::Optional(_) } => {
                extended(input, &[], &merged(step.lookups().into_iter().flat_map(Pattern::variables)))
            }
            Operator::Step { input, step: Step::Bind(variable, value) } => match value {
                Expr::Constant(term) if term.is_bound() => extended(input, &[*variable], &[]),
                Expr::Variable(other) if self.is_certain(*input, *other) => {
                    extended(input, &[*variable], &[])
                }
                _ => extended(input, &[], &[*variable]),
            },
            Operator::Identify { input, seed, .. } => extended(input, &[*seed], &[]),
            Operator::Step { input, .. }
            | Operator::Antijoin { left: input, .. }
            | Operator::Distinct(input)
            | Operator::TopK { input, .. }
            | Operator::Delay { input, .. } => extended(input, &[], &[]),
            Operator::Union(inputs) => {
                let columns = merged(inputs.iter().flat_map(columns));
                let everywhere = |column: &Var| inputs.iter().all(|input| self.is_certain(*input, *column));
                let certain = columns.iter().copied().filter(everywhere).collect();
                (columns, certain, inputs.iter().all(|input| self.needs_events(*input)))
            }
            Operator::Join { left, right, .. } | Operator::Band { left, right, .. } => {
                let (columns, certain, needs_events) =
                    extended(left, self.certain(*right), self.columns(*right));
                (columns, certain, needs_events || self.needs_events(*right))
            }
            Operator::LeftJoin { left, right, .. } => extended(left, &[], self.columns(*right)),
            Operator::Aggregate { input, groups, key, aggregates } => (
                merged(key.iter().copied().chain(aggregates.iter().map(|(variable, _)| *variable))),
                certain(input).filter(|column| key.contains(column)).collect(),
                self.needs_events(*input) && groups.is_none_or(|groups| self.needs_events(groups)),
            ),
            Operator::Reach { edges, key, from, to, .. } => {
                let variables = merged(key.iter().copied().chain([*from, *to]));
                (variables.clone(), variables, self.needs_events(*edges))
            }
        };
        self.nodes.push(Node { operator, columns, readers: 0 });
        self.facts.push(Facts { certain, needs_events });
        NodeId(self.nodes.len() - 1)
    }

    /// Lets a column that was just bound serve as a key.
    pub(super) fn assume_certain(&mut self, node: NodeId, variable: Var) {
        let certain = &mut self.facts[node.0].certain;
        *certain = merged(certain.iter().copied().chain([variable]));
    }

    /// One row without columns.
    pub(super) fn unit(&mut self) -> NodeId {
        self.add(Operator::Values { variables: Vec::new(), rows: vec![Row::new()] })
    }

    /// One row for each term.
    pub(super) fn terms(&mut self, variable: Var, terms: impl IntoIterator<Item = Term>) -> NodeId {
        let rows = terms.into_iter().map(|term| Row::from_iter([term])).collect();
        self.add(Operator::Values { variables: vec![variable], rows })
    }

    pub(super) fn now(&mut self) -> (NodeId, Var) {
        let variable = self.hidden("now");
        (self.add(Operator::Now(variable)), variable)
    }

    pub(super) fn step(&mut self, input: NodeId, step: Step) -> NodeId {
        self.add(Operator::Step { input, step })
    }

    /// A filter that compares the two sides of a join is part of it, so that the pairs which fail are never made.
    pub(super) fn filter(&mut self, input: NodeId, condition: Expr) -> NodeId {
        let variables = condition.variables();
        let has_all = |node: &NodeId| variables.iter().all(|variable| self.has(*node, *variable));
        if let Operator::Join { left, right, key, filters } = self.operator(input)
            && has_all(&input)
            && !has_all(left)
            && !has_all(right)
        {
            let filters = filters.iter().cloned().chain([condition]).collect();
            let joined = self.add(Operator::Join { left: *left, right: *right, key: key.clone(), filters });
            self.facts[joined.0].certain = self.certain(input).into();
            return joined;
        }
        self.step(input, Step::Filter(condition))
    }

    pub(super) fn bind(&mut self, input: NodeId, variable: Var, value: impl Into<Expr>) -> NodeId {
        self.step(input, Step::Bind(variable, value.into()))
    }

    /// A column that holds an expression's value.
    pub(super) fn column_for(&mut self, node: &mut NodeId, value: Expr) -> Var {
        if let Expr::Variable(variable) = value {
            return variable;
        }
        let variable = self.hidden("");
        *node = self.bind(*node, variable, value);
        variable
    }

    /// Keeps those of `variables` that are columns.
    pub(super) fn keep(&mut self, input: NodeId, variables: &[Var]) -> NodeId {
        let node = self.step(input, Step::Project);
        self.nodes[node.0].columns.retain(|column| variables.contains(column));
        self.facts[node.0].certain.retain(|column| variables.contains(column));
        node
    }

    pub(super) fn drop_columns(&mut self, input: NodeId, variables: &[Var]) -> NodeId {
        let kept: Vec<_> =
            self.columns(input).iter().copied().filter(|column| !variables.contains(column)).collect();
        self.keep(input, &kept)
    }

    /// Each combination of values that the variables have, once.
    pub(super) fn distinct(&mut self, input: NodeId, variables: &[Var]) -> NodeId {
        let kept = self.keep(input, variables);
        self.add(Operator::Distinct(kept))
    }

    pub(super) fn union(&mut self, inputs: Vec<NodeId>) -> NodeId {
        if let [only] = inputs[..] { only } else { self.add(Operator::Union(inputs)) }
    }

    /// Matches a column against a pattern's slot, and drops the column.
    pub(super) fn unify(&mut self, input: NodeId, column: Var, slot: &crate::plan::Slot) -> NodeId {
        let mut node = input;
        let value = Expr::from(slot.clone());
        if slot.variable().is_none_or(|variable| self.has(input, variable)) {
            node = self.filter(node, Function::Compatible.of([column.into(), value]));
        }
        if let Some(variable) = slot.variable() {
            node = self.bind(node, variable, column);
        }
        self.drop_columns(node, &[column])
    }

    /// The compatible pairs of rows. The left side's columns are left as they were.
    pub(super) fn pair(&mut self, left: NodeId, mut right: NodeId) -> Pairing {
        let is_key = |column: &Var| self.is_certain(left, *column) && self.is_certain(right, *column);
        let (key, loose): (Vec<_>, Vec<_>) = self.shared(left, right).into_iter().partition(is_key);
        let renamed: Vec<_> = loose.iter().map(|variable| (*variable, self.hidden("right"))).collect();
        for (variable, copy) in &renamed {
            right = self.bind(right, *copy, *variable);
        }
        if !loose.is_empty() {
            right = self.drop_columns(right, &loose);
        }
        let mut node = self.add(Operator::Join { left, right, key, filters: Vec::new() });
        for (variable, copy) in &renamed {
            node = self.filter(node, Function::Compatible.of([*variable, *copy]));
        }
        Pairing { node, loose: renamed }
    }

    /// SPARQL's join.
    pub(super) fn join(&mut self, left: NodeId, right: NodeId) -> NodeId {
        let pairing = self.pair(left, right);
        self.merge(pairing)
    }

    /// A join whose rows must then pass `filters`. One that compares the two sides spares a cross product.
    pub(super) fn join_for(&mut self, mut left: NodeId, mut right: NodeId, filters: &[Expr]) -> NodeId {
        let is_over = |node: NodeId, value: &Expr| {
            let variables = value.variables();
            !variables.is_empty() && variables.into_iter().all(|variable| self.has(node, variable))
        };
        let band = |filter: &Expr| {
            let Expr::Call(function, operands) = filter else { return None };
            let (forwards, backwards) = match function {
                Function::Equal | Function::SameTerm => (Comparison::Equal, Comparison::Equal),
                Function::Less | Function::LessOrEqual => (Comparison::Below, Comparison::Above),
                Function::Greater | Function::GreaterOrEqual => (Comparison::Above, Comparison::Below),
                _ => return None,
            };
            let mut ways = [(0, 1, forwards), (1, 0, backwards)].into_iter();
            let (ours, theirs, comparison) =
                ways.find(|(a, b, _)| is_over(left, &operands[*a]) && is_over(right, &operands[*b]))?;
            Some((operands[ours].clone(), operands[theirs].clone(), comparison))
        };
        let best =
            filters.iter().filter_map(band).min_by_key(|(.., comparison)| *comparison != Comparison::Equal);
        let Some((ours, theirs, comparison)) = best.filter(|_| self.shared(left, right).is_empty()) else {
            return self.join(left, right);
        };
        let values = [self.column_for(&mut left, ours), self.column_for(&mut right, theirs)];
        self.add(Operator::Band { left, right, values, comparison })
    }

    pub(super) fn merge(&mut self, Pairing { mut node, loose }: Pairing) -> NodeId {
        for (variable, copy) in loose {
            let is_certain = self.is_certain(node, copy);
            node = self.bind(node, variable, Function::Coalesce.of([variable, copy]));
            if is_certain {
                self.assume_certain(node, variable);
            }
            node = self.drop_columns(node, &[copy]);
        }
        node
    }

    /// The rows of `left` whose values for `key` no row of `matches` has.
    pub(super) fn without(&mut self, left: NodeId, matches: NodeId, key: Vec<Var>) -> NodeId {
        let right = self.distinct(matches, &key);
        self.add(Operator::Antijoin { left, right, key })
    }

    /// The rows of `left` whose values for `key` some row of `matches` has.
    pub(super) fn with(&mut self, left: NodeId, matches: NodeId, key: Vec<Var>) -> NodeId {
        let right = self.distinct(matches, &key);
        self.add(Operator::Join { left, right, key, filters: Vec::new() })
    }
}
