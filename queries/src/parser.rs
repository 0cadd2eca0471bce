//! Reads the text of queries, selectors, rules and mappings.

use std::sync::Arc;

use oxiri::Iri;
use spargebra::GraphUpdateOperation;
use spargebra::algebra::{GraphPattern, QueryDataset};
use spargebra::term::{GraphNamePattern, QuadPattern};

use crate::error::{Problem, QueryError, Source};
use crate::functions::Functions;
use crate::mapping::{self, MappingPlan};
use crate::query::{Parsed, Query};
use crate::rules::{self, Rule};
use crate::syntax::{self, Dialect, Kind, LONGEST_QUERY, Prologue, Rewritten, Token};
use crate::window::{Extent, Window};

/// Reads queries and rules.
#[derive(Clone, Debug)]
pub struct QueryParser {
    pub(crate) file: String,
    pub(crate) base_iri: String,
    pub(crate) functions: Functions,
    pub(crate) dataset: Option<QueryDataset>,
    name: String,
    stream: Option<String>,
    window: Option<Extent>,
}

impl Default for QueryParser {
    fn default() -> Self {
        Self {
            file: "query".into(),
            base_iri: "file:///".into(),
            functions: Functions::default(),
            dataset: None,
            name: "query".into(),
            stream: None,
            window: None,
        }
    }
}

impl QueryParser {
    /// A parser with SPARQL's and GeoSPARQL's functions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says where the text is from: what errors call it, and the IRI that relative ones resolve against.
    #[must_use]
    pub fn with_origin(self, file: impl Into<String>, base_iri: impl Into<String>) -> Self {
        Self { file: file.into(), base_iri: base_iri.into(), ..self }
    }

    /// Names a query that has no `REGISTER` clause to name it.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Makes plain SPARQL read a stream: through `window`, or else one event at a time. Without a
    /// stream, plain SPARQL is a live view of the static data.
    #[must_use]
    pub fn with_stream(self, stream: impl Into<String>, window: Option<Extent>) -> Self {
        Self { stream: Some(stream.into()), window, ..self }
    }

    /// Names the graphs that make the default graph and the named graphs, in place of any `FROM`
    /// and `FROM NAMED`.
    #[must_use]
    pub fn with_dataset(self, default: Vec<oxrdf::NamedNode>, named: Vec<oxrdf::NamedNode>) -> Self {
        Self { dataset: Some(QueryDataset { default, named: Some(named) }), ..self }
    }

    /// Adds a function, which gives `None` for an error. It must give the same result for the same
    /// arguments, because it is called again when a row is retracted.
    #[must_use]
    pub fn with_function(
        mut self,
        iri: impl Into<String>,
        function: impl Fn(&[oxrdf::Term]) -> Option<oxrdf::Term> + Send + Sync + 'static,
    ) -> Self {
        self.functions.insert(iri.into(), Arc::new(function));
        self
    }

    /// Reads a query in RSP-QL, C-SPARQL, CQELS or plain SPARQL.
    pub fn parse(&self, text: &str) -> Result<Query, QueryError> {
        let (source, prologue) = self.open(text)?;
        Query::new(self.read(&source, prologue).map_err(|problem| problem.within(&source))?)
    }

    /// Reads a semantic selector: a `SELECT` of `?entry` that is matched against each entry alone.
    /// Its plan is for many contexts, which are its [instances](Query::with_parameters).
    pub fn parse_selector(&self, text: &str) -> Result<Query, QueryError> {
        let (parser, (source, prologue)) = (self.clone().with_stream("entries", None), self.open(text)?);
        let parsed = parser.read(&source, prologue).map_err(|problem| problem.within(&source))?;
        if parsed.declarations.dialect != Dialect::Sparql {
            return Err(Problem::new(parsed.locate("FROM"), "a selector is plain SPARQL").within(&source));
        }
        Query::new(Parsed { is_selector: true, has_instances: true, ..parsed })
    }

    /// Reads rules: a series of `CONSTRUCT` queries, or N3 implications.
    pub fn parse_rules(&self, text: &str) -> Result<Vec<Rule>, QueryError> {
        let (source, prologue) = self.open(text)?;
        rules::parse(&source, prologue, &self.functions).map_err(|problem| problem.within(&source))
    }

    /// Reads a `CONSTRUCT` query whose variables are the fields of a record.
    #[doc(hidden)]
    pub fn parse_mapping(&self, text: &str) -> Result<MappingPlan, QueryError> {
        let (source, prologue) = self.open(text)?;
        mapping::plan(&self.read(&source, prologue).map_err(|problem| problem.within(&source))?)
    }

    /// An error at some line of a text that this parser was to read.
    #[doc(hidden)]
    pub fn error_at(&self, text: &str, line: usize, message: String) -> QueryError {
        let start = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        Problem::new(start..start, message)
            .within(&Arc::new(Source { file: self.file.clone(), text: text.into() }))
    }

    pub(crate) fn open(&self, text: &str) -> Result<(Arc<Source>, Prologue), QueryError> {
        let source = |text: &str| Arc::new(Source { file: self.file.clone(), text: text.into() });
        let refuse = |message: String| Problem::new(0..0, message).within(&source(""));
        if text.len() > LONGEST_QUERY {
            return Err(refuse(format!("the text is longer than the limit of {LONGEST_QUERY} bytes")));
        }
        let base = Iri::parse(self.base_iri.clone())
            .map_err(|error| refuse(format!("invalid base IRI: {error}")))?;
        Ok((source(text.trim_start_matches('\u{feff}')), Prologue::new(base)))
    }

    fn read(&self, source: &Arc<Source>, outer: Prologue) -> Result<Parsed, Problem> {
        let tokens = syntax::tokenize(&source.text);
        let size = syntax::check_limits(&tokens)?;
        let mut prologue = outer.clone();
        prologue.read(&tokens)?;
        let Rewritten { sparql, mut declarations, quad_template, selects_all } =
            syntax::rewrite(&source.text, &tokens, &prologue)?;
        let (mut algebra, template) = syntax::with_stack_for(size, || {
            let template =
                quad_template.map(|text| text.parse(&prologue, spargebra::SparqlParser::parse_update));
            Ok((sparql.parse_query(&outer)?, template.transpose()?))
        })?;
        if let (spargebra::Query::Select { pattern, .. }, Some(true)) = (&mut algebra, selects_all) {
            select_in_written_order(pattern, &tokens);
        }
        let (spargebra::Query::Select { dataset, .. }
        | spargebra::Query::Construct { dataset, .. }
        | spargebra::Query::Describe { dataset, .. }
        | spargebra::Query::Ask { dataset, .. }) = &mut algebra;
        *dataset = self.dataset.clone().or(dataset.take());
        let template = match (template.and_then(|update| update.operations.into_iter().next()), &algebra) {
            (Some(GraphUpdateOperation::DeleteInsert { insert, .. }), _) => insert,
            (_, spargebra::Query::Construct { template, .. }) => template
                .iter()
                .cloned()
                .map(|triple| QuadPattern {
                    subject: triple.subject,
                    predicate: triple.predicate,
                    object: triple.object,
                    graph_name: GraphNamePattern::DefaultGraph,
                })
                .collect(),
            _ => Vec::new(),
        };
        if let Some(stream) = self.stream.as_ref().filter(|_| declarations.windows.is_empty()) {
            let extent = self.window.unwrap_or(Extent::Each);
            declarations.windows.push(Window {
                name: stream.as_str().into(),
                stream: stream.clone(),
                extent,
            });
            declarations.default_windows.push(0);
        }
        declarations.name.get_or_insert_with(|| self.name.clone());
        let functions = self.functions.clone();
        Ok(Parsed {
            source: Arc::clone(source),
            prologue,
            declarations,
            algebra,
            template,
            functions,
            size,
            is_selector: false,
            has_instances: false,
            operands: Vec::new(),
        })
    }
}

/// For `SELECT *`, spargebra sorts the variables by name.
fn select_in_written_order(pattern: &mut GraphPattern, tokens: &[Token<'_>]) {
    match pattern {
        GraphPattern::Slice { inner, .. }
        | GraphPattern::Distinct { inner }
        | GraphPattern::Reduced { inner } => select_in_written_order(inner, tokens),
        GraphPattern::Project { variables, .. } => {
            let written: Vec<_> = tokens
                .iter()
                .filter(|token| token.kind == Kind::Variable)
                .map(|token| &token.text[1..])
                .collect();
            variables
                .sort_by_cached_key(|variable| written.iter().position(|name| *name == variable.as_str()));
        }
        _ => {}
    }
}
