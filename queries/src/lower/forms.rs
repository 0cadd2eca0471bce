//! The four forms of query, each as rows.

use foldhash::HashMap;
use spargebra::Query;
use spargebra::algebra::{Expression, Function as Sparql, GraphPattern};
use spargebra::term::{GraphNamePattern, QuadPattern, TermPattern};
use tripletide_model::{Form, Term};

use super::select::Modifiers;
use super::{Context, Planner, Refusal};
use crate::plan::{Expr, Function, NodeId, Order, Slot, Var};

const QUAD_COLUMNS: [&str; 4] = ["subject", "predicate", "object", "graph"];

pub(super) struct Answer {
    pub form: Form,
    pub columns: Vec<String>,
    pub result: NodeId,
    pub order: Order,
}

impl Planner<'_> {
    pub(super) fn answer(&mut self, context: &Context) -> Result<Answer, Refusal> {
        match &self.query.algebra {
            Query::Select { pattern, .. } => {
                let (result, order) = self.select(pattern, context)?;
                let names = Modifiers::of(pattern).0.projection.unwrap_or_default();
                for (name, column) in names.iter().zip(&order.columns) {
                    if !self.nodes.has(result, *column) {
                        self.warn(format!("{name} is selected, but nothing gives it a value"));
                    }
                }
                let columns = names.iter().map(|name| name.as_str().into()).collect();
                Ok(Answer { form: Form::Select, columns, result, order })
            }
            Query::Ask { pattern, .. } => {
                let rows = self.solutions(pattern, context)?;
                Ok(Answer {
                    form: Form::Ask,
                    columns: Vec::new(),
                    result: self.nodes.distinct(rows, self.instance.as_slice()),
                    order: Order::default(),
                })
            }
            Query::Construct { pattern, .. } => {
                let rows = self.solutions(pattern, context)?;
                self.construct(rows, context)
            }
            Query::Describe { pattern, .. } => {
                let (rows, order) = self.select(pattern, context)?;
                let resource = self.nodes.hidden("resource");
                let each =
                    order.columns.iter().map(|column| self.nodes.bind(rows, resource, *column)).collect();
                let resources = self.nodes.union(each);
                let resources = self.nodes.filter(resources, Function::Bound.of([resource]));
                self.nodes.assume_certain(resources, resource);
                let resources = self.nodes.distinct(resources, &[resource]);
                let everywhere = Context {
                    windows: (0..self.query.declarations.windows.len()).collect(),
                    ..context.clone()
                };
                let (triples, columns) = self.describe(resources, resource, &everywhere)?;
                Ok(self.graph_answer(triples, columns.into()))
            }
        }
    }

    /// The solutions of a pattern under `SELECT *`, which spargebra adds to the other forms.
    fn solutions(&mut self, pattern: &GraphPattern, context: &Context) -> Result<NodeId, Refusal> {
        match pattern {
            GraphPattern::Project { inner, .. } if !matches!(**inner, GraphPattern::OrderBy { .. }) => {
                self.lower(inner, context)
            }
            _ => self.lower(pattern, context),
        }
    }

    fn construct(&mut self, mut rows: NodeId, context: &Context) -> Result<Answer, Refusal> {
        let template = &self.query.template;
        let names_graphs = template.iter().any(|quad| quad.graph_name != GraphNamePattern::DefaultGraph);
        let columns: Vec<Var> = QUAD_COLUMNS[..3 + usize::from(names_graphs)]
            .iter()
            .map(|name| self.nodes.hidden(name))
            .collect();
        let mut blank_nodes = HashMap::default();
        let mut quads = Vec::new();
        for QuadPattern { subject, predicate, object, graph_name } in template {
            let graph = match graph_name {
                GraphNamePattern::NamedNode(name) => Some(name.clone().into()),
                GraphNamePattern::Variable(name) => Some(name.clone().into()),
                GraphNamePattern::DefaultGraph => None,
            };
            let mut values = Vec::new();
            for term in [subject.clone(), predicate.clone().into(), object.clone()].into_iter().chain(graph) {
                values.push(match term {
                    TermPattern::BlankNode(label) => {
                        let next = Term::from(blank_nodes.len() as i64);
                        let number = blank_nodes.entry(label).or_insert(next).clone();
                        Function::Seeded(Sparql::BNode)
                            .of([self.seed(&mut rows).into(), Expr::Constant(number)])
                    }
                    TermPattern::Variable(name) => {
                        self.expression(&Expression::Variable(name), &mut rows, context)?
                    }
                    constant => self.slot(&constant).into(),
                });
            }
            self.count_pattern(
                &Context::default().pattern([0, 1, 2].map(|column| Slot::Variable(columns[column]))),
            )?;
            quads.push(values);
        }

        let is = |function, column: usize| Function::Library(function).of([columns[column]]);
        let is_node = |column| Function::Or.of([is(Sparql::IsIri, column), is(Sparql::IsBlank, column)]);
        let legal = [is_node(0), is(Sparql::IsIri, 1), Function::Bound.of([columns[2]])];
        let mut branches = Vec::new();
        for values in quads {
            let conditions = legal.iter().cloned().chain((values.len() == 4).then(|| is_node(3)));
            let condition = Function::And.of(conditions);
            let node = columns
                .iter()
                .zip(values)
                .fold(rows, |node, (column, value)| self.nodes.bind(node, *column, value));
            branches.push(self.nodes.filter(node, condition));
        }
        let triples = self.nodes.union(branches);
        Ok(self.graph_answer(triples, columns))
    }

    fn graph_answer(&mut self, triples: NodeId, columns: Vec<Var>) -> Answer {
        Answer {
            form: Form::Graph,
            columns: QUAD_COLUMNS[..columns.len()].iter().map(|name| (*name).into()).collect(),
            result: self.nodes.distinct(triples, &[&columns, self.instance.as_slice()].concat()),
            order: Order { keys: Vec::new(), columns },
        }
    }
}
