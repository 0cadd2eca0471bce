//! SPARQL Update, as a series of operations whose `WHERE` clauses are ordinary queries.

use std::sync::Arc;

use foldhash::HashMap;
use spargebra::algebra::{GraphPattern, GraphTarget};
use spargebra::term::{GraphName, GraphNamePattern, TermPattern, Variable};
use spargebra::{GraphUpdateOperation, SparqlParser};
use tripletide_model::Term;

use crate::error::{Problem, QueryError, Source};
use crate::parser::QueryParser;
use crate::query::{Parsed, Query};
use crate::syntax::{self, Declarations, Edited, Prologue, Token};

/// One position of a quad in an update.
#[derive(Clone, Debug)]
pub enum Piece {
    /// This term; as a graph, [`Term::UNBOUND`] is the default one.
    Constant(Term),
    /// The value in this column of a solution.
    Column(usize),
    /// A blank node that is new for each solution. The numbers of one operation start at 0.
    Fresh(usize),
}

/// Some of the graphs.
#[derive(Clone, Debug)]
pub enum Graphs {
    /// The default graph.
    Default,
    /// One named graph.
    Named(Term),
    /// Every named graph.
    AllNamed,
    /// Every graph.
    All,
}

/// One step of an update.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant's text names its fields")]
pub enum Operation {
    /// For all the `solutions`, or once if there is no such query, `delete` some quads and then `insert` some.
    Modify { solutions: Option<Query>, delete: Vec<[Piece; 4]>, insert: Vec<[Piece; 4]> },
    /// Makes an empty `graph`. That it exists is an error unless the operation is `silent`.
    Create { graph: Term, silent: bool },
    /// Empties some `graphs`, and if it `drops` them they no longer exist. That a graph does not
    /// exist is an error unless the operation is `silent`.
    Clear { graphs: Graphs, drops: bool, silent: bool },
}

impl QueryParser {
    /// Reads a SPARQL 1.1 update. `LOAD` is refused, and so `LOAD SILENT` does nothing.
    pub fn parse_update(&self, text: &str) -> Result<Vec<Operation>, QueryError> {
        let (source, mut prologue) = self.open(text)?;
        let (tokens, mut depth, mut operations) = (syntax::tokenize(&source.text), 0, Vec::new());
        let ends_operation = |token: &Token<'_>| {
            depth += i64::from(token.is("{")) - i64::from(token.is("}"));
            depth == 0 && token.is(";")
        };
        // Each is parsed alone, because spargebra does not know that each may declare prefixes.
        for tokens in tokens.split(ends_operation).filter(|tokens| !tokens.is_empty()) {
            let (update, size) =
                read(&source.text, tokens, &mut prologue).map_err(|problem| problem.within(&source))?;
            let lower = |operation| self.lower(operation, &source, &prologue, size).transpose();
            let lowered = || update.operations.into_iter().filter_map(lower).collect::<Result<Vec<_>, _>>();
            operations.extend(syntax::with_stack_for(size, lowered)?);
        }
        Ok(operations)
    }

    fn lower(
        &self,
        operation: GraphUpdateOperation,
        source: &Arc<Source>,
        prologue: &Prologue,
        size: usize,
    ) -> Result<Option<Operation>, QueryError> {
        let mut template = Template::default();
        let (mut solutions, mut deleted, mut inserted) = (None, Vec::new(), Vec::new());
        let data_graph = |graph: GraphName| GraphNamePattern::from(graph);
        match operation {
            GraphUpdateOperation::InsertData { data } => inserted.extend(data.into_iter().map(|quad| {
                template.quad(
                    [quad.subject.into(), quad.predicate.into(), quad.object.into()],
                    data_graph(quad.graph_name),
                )
            })),
            GraphUpdateOperation::DeleteData { data } => deleted.extend(data.into_iter().map(|quad| {
                let object = oxrdf::Term::from(quad.object).into();
                template
                    .quad([quad.subject.into(), quad.predicate.into(), object], data_graph(quad.graph_name))
            })),
            GraphUpdateOperation::DeleteInsert { delete, insert, using, pattern } => {
                pattern.on_in_scope_variable(|variable| {
                    if !template.columns.contains(variable) {
                        template.columns.push(variable.clone());
                    }
                });
                deleted.extend(delete.into_iter().map(|quad| {
                    template.quad(
                        [quad.subject.into(), quad.predicate.into(), quad.object.into()],
                        quad.graph_name,
                    )
                }));
                inserted.extend(insert.into_iter().map(|quad| {
                    template.quad([quad.subject, quad.predicate.into(), quad.object], quad.graph_name)
                }));
                if using.is_some() && self.dataset.is_some() {
                    return Err(Problem::new(0..0, "the request names a dataset, and so does USING or WITH")
                        .within(source));
                }
                let pattern = GraphPattern::Project { inner: pattern, variables: template.columns.clone() };
                solutions = Some(Query::new(Parsed {
                    source: Arc::clone(source),
                    prologue: prologue.clone(),
                    declarations: Declarations { name: Some("update".into()), ..Declarations::default() },
                    algebra: spargebra::Query::Select {
                        dataset: using.or_else(|| self.dataset.clone()),
                        pattern,
                        base_iri: Some(prologue.base.clone()),
                    },
                    template: Vec::new(),
                    functions: self.functions.clone(),
                    size,
                    is_selector: false,
                    has_instances: false,
                    operands: Vec::new(),
                })?);
            }
            GraphUpdateOperation::Load { .. } => return Ok(None),
            GraphUpdateOperation::Create { silent, graph } => {
                return Ok(Some(Operation::Create { graph: graph.into(), silent }));
            }
            GraphUpdateOperation::Clear { silent, graph } => {
                return Ok(Some(Operation::Clear { graphs: graphs(graph), drops: false, silent }));
            }
            GraphUpdateOperation::Drop { silent, graph } => {
                return Ok(Some(Operation::Clear { graphs: graphs(graph), drops: true, silent }));
            }
        }
        let [delete, insert] = [deleted, inserted].map(|quads| quads.into_iter().flatten().collect());
        Ok(Some(Operation::Modify { solutions, delete, insert }))
    }
}

/// One operation, and a bound on the depth of its algebra.
fn read(
    text: &str,
    tokens: &[Token<'_>],
    prologue: &mut Prologue,
) -> Result<(spargebra::Update, usize), Problem> {
    let is_data = tokens.iter().take_while(|token| !token.is("{")).any(|token| token.is("DATA"));
    let size = if is_data { syntax::check_nesting(tokens) } else { syntax::check_limits(tokens) }?;
    for (index, token) in tokens.iter().enumerate() {
        let is_silent = tokens.get(index + 1).is_some_and(|next| next.is("SILENT"));
        if token.is("SERVICE") || token.is("LOAD") && !is_silent {
            let message = format!(
                "{} is not supported: nothing is fetched from the network",
                token.text.to_uppercase()
            );
            return Err(Problem::new(token.span(), message).advise("send the data itself instead"));
        }
    }
    let (outer, part) = (prologue.clone(), tokens[0].start..tokens[tokens.len() - 1].end());
    prologue.read(tokens)?;
    let parse = || Edited::new(text, part).parse(&outer, SparqlParser::parse_update);
    Ok((syntax::with_stack_for(size, parse)?, size))
}

fn graphs(target: GraphTarget) -> Graphs {
    match target {
        GraphTarget::NamedNode(name) => Graphs::Named(name.into()),
        GraphTarget::DefaultGraph => Graphs::Default,
        GraphTarget::NamedGraphs => Graphs::AllNamed,
        GraphTarget::AllGraphs => Graphs::All,
    }
}

#[derive(Default)]
struct Template {
    columns: Vec<Variable>,
    blank_nodes: HashMap<oxrdf::BlankNode, usize>,
}

impl Template {
    /// `None` if it has a variable that nothing binds.
    fn quad(
        &mut self,
        [subject, predicate, object]: [TermPattern; 3],
        graph: GraphNamePattern,
    ) -> Option<[Piece; 4]> {
        let graph = match graph {
            GraphNamePattern::DefaultGraph => Piece::Constant(Term::UNBOUND),
            GraphNamePattern::NamedNode(name) => self.piece(name.into())?,
            GraphNamePattern::Variable(name) => self.piece(name.into())?,
        };
        Some([self.piece(subject)?, self.piece(predicate)?, self.piece(object)?, graph])
    }

    fn piece(&mut self, term: TermPattern) -> Option<Piece> {
        let next = self.blank_nodes.len();
        Some(match term {
            TermPattern::NamedNode(node) => Piece::Constant(node.into()),
            TermPattern::Literal(literal) => Piece::Constant(literal.into()),
            TermPattern::BlankNode(label) => Piece::Fresh(*self.blank_nodes.entry(label).or_insert(next)),
            TermPattern::Variable(name) => {
                Piece::Column(self.columns.iter().position(|other| *other == name)?)
            }
        })
    }
}
