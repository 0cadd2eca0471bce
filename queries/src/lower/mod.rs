//! Lowers spargebra's algebra to a plan.

mod algebra;
mod builder;
mod conjunction;
pub(crate) mod expressions;
mod forms;
mod instances;
mod join_order;
mod offers;
mod paths;
mod scopes;
mod select;
mod sequences;

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use spargebra::term::{NamedNodePattern, TermPattern, Variable};
use tripletide_model::{Graph, Heading, Span, Term};

pub(crate) use self::algebra::ground_term;
use self::builder::Builder;
use self::scopes::Scope;
pub(crate) use self::select::is_ordered;
use crate::error::{Problem, QueryError};
use crate::plan::prune::prune;
use crate::plan::{Atom, Operator, Pattern, Plan, Slot, Var};
use crate::query::Parsed;
use crate::syntax::with_stack_for;

/// The static data that a query is planned for.
#[derive(Clone, Debug, Default)]
pub struct Catalog<'a> {
    /// The default graph.
    pub default: Option<&'a Graph>,
    /// The named graphs.
    pub named: Vec<(Term, &'a Graph)>,
    /// Whether changes to the data are fed to the query, as they are to a live view.
    pub live: bool,
}

/// Why a query cannot be planned, and the word in it to point at.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub word: String,
    pub message: String,
}

pub(crate) fn refuse<T>(word: impl ToString, message: impl ToString) -> Result<T, Refusal> {
    Err(Refusal { word: word.to_string(), message: message.to_string() })
}

pub(crate) fn plan(query: &Parsed, catalog: &Catalog<'_>) -> Result<Plan, QueryError> {
    let planned = with_stack_for(query.size, || Planner::new(query, catalog).plan());
    planned
        .map_err(|Refusal { word, message }| Problem::new(query.locate(&word), message).within(&query.source))
}

/// spargebra names the variables that it invents at random.
pub(crate) fn is_invented(variable: &str) -> bool {
    variable.len() > 24 && variable.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Where in the query a pattern stands.
#[derive(Clone, Default)]
struct Context {
    windows: Vec<usize>,
    stored: bool,
    /// Inside `GRAPH`, what the graph's name must match.
    graph: Option<Slot>,
    /// Inside `GRAPH` in a window, the event's time.
    event_time: Option<Var>,
    /// Whether solutions must carry the times of their triples.
    timed: bool,
    scopes: Vec<Rc<Scope>>,
}

impl Context {
    fn pattern(&self, atom: Atom) -> Pattern {
        Pattern {
            atom,
            windows: self.windows.clone(),
            stored: self.stored,
            graph: self.graph.clone(),
            time: self.event_time,
        }
    }
}

struct Planner<'a> {
    query: &'a Parsed,
    catalog: &'a Catalog<'a>,
    nodes: Builder,
    /// The variables and blank nodes of the present `SELECT`.
    names: HashMap<String, Var>,
    /// The hidden variables that hold the times of a solution's triples and events.
    times: Vec<Var>,
    /// For the variable of each `GRAPH` block in a window, the variable with the event's time.
    event_times: Vec<(Var, Var)>,
    /// The patterns met so far, with their windows.
    patterns: Vec<Pattern>,
    named_graphs: Vec<Option<Term>>,
    delays: Vec<Span>,
    warnings: Vec<String>,
    /// If the plan is for many instances, the variable that tells them apart.
    instance: Option<Var>,
    /// The columns that hold parameters of expressions, each with its number.
    carried: Vec<(usize, Var)>,
}

impl<'a> Planner<'a> {
    fn new(query: &'a Parsed, catalog: &'a Catalog<'a>) -> Self {
        Self {
            query,
            catalog,
            nodes: Builder::default(),
            names: HashMap::default(),
            times: Vec::new(),
            event_times: Vec::new(),
            patterns: Vec::new(),
            named_graphs: Vec::new(),
            delays: Vec::new(),
            warnings: Vec::new(),
            instance: None,
            carried: Vec::new(),
        }
    }

    fn plan(mut self) -> Result<Plan, Refusal> {
        let declarations = &self.query.declarations;
        let mut context = Context {
            windows: declarations.default_windows.clone(),
            stored: true,
            timed: sequences::asks_for_intervals(&self.query.source.text),
            ..Context::default()
        };
        self.open_instances(&mut context)?;
        let answer = if self.query.is_selector { self.selector(&context) } else { self.answer(&context) };
        let forms::Answer { form, columns, mut result, mut order } = answer?;
        if let Some(instance) = self.instance {
            result = self.with_scopes_among(result, &[instance], &context);
            order.columns.insert(0, instance);
        }
        let needs_events = self.nodes.needs_events(result);
        let (mut nodes, variables) = self.nodes.finish();
        prune(&mut nodes, result, order.variables());
        let heading = Heading {
            query: declarations.name.clone().unwrap_or_default(),
            form,
            variables: columns,
            prefixes: self.query.prologue.prefixes.clone(),
        };
        let uses_now = nodes.iter().any(|node| node.readers > 0 && matches!(node.operator, Operator::Now(_)));
        Ok(Plan {
            heading: Arc::new(heading),
            nodes,
            result,
            output: order,
            variables,
            uses_now,
            needs_events,
            delays: self.delays,
            named_graphs: self.named_graphs,
            warnings: self.warnings,
        })
    }

    fn variable(&mut self, variable: &Variable) -> Var {
        self.named(variable.as_str(), Some(variable.as_str()).filter(|name| !is_invented(name)))
    }

    fn named(&mut self, key: &str, shown: Option<&str>) -> Var {
        *self.names.entry(key.into()).or_insert_with(|| match shown {
            Some(name) => self.nodes.visible(name),
            None => self.nodes.hidden(""),
        })
    }

    fn slot(&mut self, term: &TermPattern) -> Slot {
        match term {
            TermPattern::NamedNode(node) => Slot::Constant(node.into()),
            TermPattern::Literal(literal) => Slot::Constant(literal.into()),
            TermPattern::BlankNode(node) => Slot::Variable(self.named(&node.to_string(), None)),
            TermPattern::Variable(variable) => Slot::Variable(self.variable(variable)),
        }
    }

    fn name_slot(&mut self, name: &NamedNodePattern) -> Slot {
        self.slot(&name.clone().into())
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
