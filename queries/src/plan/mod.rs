//! Plans: what the dataflow for a query computes, and in which order.
//!
//! A plan is a list of nodes, each after those that it reads. A node stands for a multiset of rows
//! over some variables. Besides the query's own there are hidden ones, which carry an event's
//! identity, a triple's time, or the outer row of an `EXISTS`.

mod explain;
mod expression;
mod index;
pub(crate) mod prune;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tripletide_model::{Heading, Row, Span, Term};

pub use self::explain::Activity;
pub(crate) use self::explain::Names;
pub use self::expression::{Aggregate, Aggregator, Expr, Function};
pub use self::index::PatternIndex;
pub use crate::functions::Custom;

/// A variable, numbered within its plan or rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Var(pub usize);

/// A position in [`Plan::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub usize);

/// One position of a pattern.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Slot {
    /// Only this term matches.
    Constant(Term),
    /// Any term matches, and is bound to the variable.
    Variable(Var),
}

impl Slot {
    /// The term, if it is one.
    #[inline]
    pub fn constant(&self) -> Option<&Term> {
        match self {
            Self::Constant(term) => Some(term),
            Self::Variable(_) => None,
        }
    }

    /// The variable, if it is one.
    #[inline]
    pub fn variable(&self) -> Option<Var> {
        match self {
            Self::Constant(_) => None,
            Self::Variable(variable) => Some(*variable),
        }
    }
}

/// A subject, a predicate and an object to match.
pub type Atom = [Slot; 3];

/// The predicate of a triple that every event is taken to hold, so that events can be listed.
pub fn event_marker() -> Term {
    Term::internal("event")
}

/// The predicate of a triple that says which node is an entry's root. Its object is `true`.
pub fn root_marker() -> Term {
    Term::internal("root")
}

/// A triple pattern, and the union of windows and static data in which it is matched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern {
    /// What is matched.
    pub atom: Atom,
    /// The windows, by their position in the query.
    pub windows: Vec<usize>,
    /// Whether the static data is matched too.
    pub stored: bool,
    /// If present, each event and named graph is matched by itself, and this is matched to its name.
    pub graph: Option<Slot>,
    /// Receives, in microseconds, the event's time or else that of the triple's latest event.
    pub time: Option<Var>,
}

impl Pattern {
    /// The variables that a match binds, without repeats.
    pub fn variables(&self) -> Vec<Var> {
        let slots = self.atom.iter().chain(&self.graph);
        merged(slots.filter_map(Slot::variable).chain(self.time))
    }
}

/// The variables, in order and without repeats.
pub(crate) fn merged(variables: impl IntoIterator<Item = Var>) -> Vec<Var> {
    let mut variables: Vec<_> = variables.into_iter().collect();
    variables.sort_unstable();
    variables.dedup();
    variables
}

/// One pattern of a star, with the filters that need no other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arm {
    /// The pattern.
    pub pattern: Pattern,
    /// The filters.
    pub filters: Vec<Expr>,
}

/// Work on one row that needs no state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Keeps the row if the expression is true.
    Filter(Expr),
    /// Sets a variable, which an error leaves unbound.
    Bind(Var, Expr),
    /// Extends the row by each match in the static data's indexes.
    Lookup(Pattern),
    /// Extends the row by each result of these lookups and filters, or else leaves it as it is.
    Optional(Vec<Step>),
    /// Only drops columns.
    Project,
}

impl Step {
    /// The patterns that it looks up.
    pub fn lookups(&self) -> Vec<&Pattern> {
        match self {
            Self::Lookup(pattern) => vec![pattern],
            Self::Optional(steps) => steps.iter().flat_map(Self::lookups).collect(),
            _ => Vec::new(),
        }
    }

    /// The variables whose values it reads, where they have any.
    pub(crate) fn reads(&self) -> Vec<Var> {
        match self {
            Self::Filter(expression) | Self::Bind(_, expression) => expression.variables(),
            Self::Lookup(pattern) => pattern.variables(),
            Self::Optional(steps) => merged(steps.iter().flat_map(Self::reads)),
            Self::Project => Vec::new(),
        }
    }
}

/// A column to order by.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OrderKey {
    /// The column.
    pub variable: Var,
    /// Whether greater terms come first.
    pub descending: bool,
}

/// An order on rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Order {
    /// The keys of `ORDER BY`, which are compared by value.
    pub keys: Vec<OrderKey>,
    /// The selected columns, whose terms settle ties.
    pub columns: Vec<Var>,
}

impl Order {
    /// Every variable that it reads.
    pub fn variables(&self) -> Vec<Var> {
        merged(self.keys.iter().map(|key| key.variable).chain(self.columns.iter().copied()))
    }
}

/// How a value on the left relates to one on the right, whether or not they may also be equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    /// It is less.
    Below,
    /// It is equal.
    Equal,
    /// It is greater.
    Above,
}

/// How a node's rows are made. Keys are compared exactly, so that unbound equals unbound.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's text names its fields")]
pub enum Operator {
    /// Fixed rows.
    Values { variables: Vec<Var>, rows: Vec<Row> },
    /// One row, with the report's time in microseconds.
    Now(Var),
    /// The join of patterns that all have the variables of `key`.
    Star { key: Vec<Var>, arms: Vec<Arm> },
    /// A step applied to each row of `input`.
    Step { input: NodeId, step: Step },
    /// All the rows of all the inputs.
    Union(Vec<NodeId>),
    /// Each pair of rows that agree on `key`, which has all the columns that the sides share, and pass the `filters`.
    Join { left: NodeId, right: NodeId, key: Vec<Var>, filters: Vec<Expr> },
    /// The same without filters, and each row of `left` that has no partner.
    LeftJoin { left: NodeId, right: NodeId, key: Vec<Var> },
    /// Of the pairs of rows, which share no column, at least those whose `values` satisfy the `comparison`.
    Band { left: NodeId, right: NodeId, values: [Var; 2], comparison: Comparison },
    /// The rows of `left` whose `key` is not in `right`, which has each at most once.
    Antijoin { left: NodeId, right: NodeId, key: Vec<Var> },
    /// Each row once.
    Distinct(NodeId),
    /// A row for each `key` that `input` or `groups` has.
    Aggregate { input: NodeId, groups: Option<NodeId>, key: Vec<Var>, aggregates: Vec<(Var, Aggregate)> },
    /// For each `key`, the rows that come after `offset` others in `order`, up to `limit`.
    TopK { input: NodeId, key: Vec<Var>, order: Order, offset: usize, limit: Option<usize> },
    /// For each `from` in `starts`, each `to` that one or more `edges` with the same `key` lead to.
    Reach { edges: NodeId, starts: NodeId, key: Vec<Var>, from: Var, to: Var },
    /// Gives each row a random `seed`, which it keeps for life.
    Identify { input: NodeId, seed: Var },
    /// Holds each row back until the time in its column `due`.
    Delay { input: NodeId, due: Var },
}

impl Operator {
    /// The nodes that it reads.
    pub fn inputs(&self) -> Vec<NodeId> {
        match self {
            Self::Values { .. } | Self::Now(_) | Self::Star { .. } => Vec::new(),
            Self::Step { input, .. } | Self::Distinct(input) | Self::TopK { input, .. } => vec![*input],
            Self::Union(inputs) => inputs.clone(),
            Self::Join { left, right, .. }
            | Self::Band { left, right, .. }
            | Self::LeftJoin { left, right, .. }
            | Self::Antijoin { left, right, .. } => vec![*left, *right],
            Self::Aggregate { input, groups, .. } => [*input].into_iter().chain(*groups).collect(),
            Self::Reach { edges, starts, .. } => vec![*edges, *starts],
            Self::Identify { input, .. } | Self::Delay { input, .. } => vec![*input],
        }
    }
}

/// An operator, and the columns of its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// How the rows are made.
    pub operator: Operator,
    /// The variables that the rows hold, in ascending order.
    pub columns: Vec<Var>,
    /// How many nodes read this one, counting the output. A node that none reads is not run.
    pub readers: usize,
}

/// A query, ready to be run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The query's name and columns.
    pub heading: Arc<Heading>,
    /// The nodes, each after its inputs.
    pub nodes: Vec<Node>,
    /// The node that holds the result.
    pub result: NodeId,
    /// The variables of the heading's columns, and the order of the result's rows.
    pub output: Order,
    /// The name of each variable.
    pub variables: Vec<String>,
    /// Whether the result can change with the report's time alone.
    pub uses_now: bool,
    /// Whether the result is certainly empty while every window is.
    pub needs_events: bool,
    /// How long after an event a [`Operator::Delay`] may release a row.
    pub delays: Vec<Span>,
    /// The names in `GRAPH` blocks on static data, with `None` for a variable.
    pub named_graphs: Vec<Option<Term>>,
    /// Parts of the query that can have no effect, and are probably mistakes.
    pub warnings: Vec<String>,
}

impl Plan {
    /// The nodes that are run.
    pub fn live_nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        self.nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.readers > 0)
            .map(|(id, node)| (NodeId(id), node))
    }

    /// For each node, whether its readers care only which rows it has, and not how often.
    pub fn tolerates_repeats(&self) -> Vec<bool> {
        let mut tolerates = vec![true; self.nodes.len()];
        tolerates[self.result.0] = false;
        for (id, node) in self.live_nodes().rev() {
            for input in node.operator.inputs() {
                tolerates[input.0] &= match &node.operator {
                    Operator::Distinct(_) => true,
                    Operator::Reach { starts, .. } => input != *starts,
                    Operator::Step { .. } | Operator::Union(_) => tolerates[id.0],
                    _ => false,
                };
            }
        }
        tolerates
    }

    /// Every pattern that is matched.
    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.live_nodes().flat_map(|(_, node)| match &node.operator {
            Operator::Star { arms, .. } => arms.iter().map(|arm| &arm.pattern).collect(),
            Operator::Step { step, .. } => step.lookups(),
            _ => Vec::new(),
        })
    }
}
