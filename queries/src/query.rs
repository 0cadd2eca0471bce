//! A parsed query, in whichever dialect it was written.

use std::ops::Range;
use std::sync::Arc;

use oxiri::Iri;
use spargebra::GraphUpdateOperation;
use spargebra::algebra::{GraphPattern, QueryDataset};
use spargebra::term::{GraphNamePattern, QuadPattern};
use tripletide_model::vocabulary::expand;
use tripletide_model::{Heading, Span, Term};

use crate::error::{Problem, QueryError, Source};
use crate::functions::Functions;
use crate::lower::{self, Catalog};
use crate::mapping::{self, MappingPlan};
use crate::plan::{Operator, Plan};
use crate::rules::{self, Rule};
use crate::syntax::{self, Declarations, Dialect, Kind, LONGEST_QUERY, Prologue, Rewritten, Token};
use crate::window::{Extent, Window};

/// Which rows a report holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    /// `RSTREAM`: the whole result.
    Whole,
    /// `ISTREAM`: the rows that the previous result did not have.
    Added,
    /// `DSTREAM`: the rows that only the previous result had.
    Removed,
    /// A live view: both the rows added and the rows removed.
    Changes,
}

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

#[derive(Clone, Debug)]
pub(crate) struct Parsed {
    pub source: Arc<Source>,
    pub prologue: Prologue,
    pub declarations: Declarations,
    pub algebra: spargebra::Query,
    pub template: Vec<QuadPattern>,
    pub functions: Functions,
    /// A bound on the depth of `algebra`.
    pub size: usize,
    /// Whether it picks entries of a container, which are its one window.
    pub is_selector: bool,
    /// Whether it stands for many queries of one shape.
    pub has_instances: bool,
    /// If so, the numbers of the parameters that its expressions have.
    pub operands: Vec<usize>,
}

impl Parsed {
    /// Where the text first has a keyword, a variable or an IRI; else, where the query starts.
    pub(crate) fn locate(&self, word: &str) -> Range<usize> {
        let tokens = syntax::tokenize(&self.source.text);
        let mut body =
            tokens.iter().skip_while(|token| !token.is_any(&["SELECT", "CONSTRUCT", "ASK", "DESCRIBE"]));
        let start = body.clone().next();
        let found =
            body.find(|token| token.is(word) || self.prologue.resolve(token).is_ok_and(|iri| iri == word));
        found.or(start).map_or(0..0, |token| token.span())
    }
}

/// A query that is known to be valid. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) parsed: Arc<Parsed>,
    heading: Arc<Heading>,
    reads_equalities: bool,
    invents_values: bool,
    delays: Vec<Span>,
    named_graphs: Vec<Option<Term>>,
}

impl Query {
    /// Planning finds what the grammar allows and we cannot evaluate.
    pub(crate) fn new(parsed: Parsed) -> Result<Self, QueryError> {
        let plan = lower::plan(&parsed, &Catalog::default())?;
        let same_as = expand("owl:sameAs");
        let reads_equalities =
            plan.patterns().any(|pattern| pattern.atom[1].constant().is_none_or(|only| *only == same_as));
        let invents_values =
            plan.live_nodes().any(|(_, node)| matches!(node.operator, Operator::Identify { .. }));
        Ok(Self {
            parsed: Arc::new(parsed),
            heading: plan.heading,
            reads_equalities,
            invents_values,
            delays: plan.delays,
            named_graphs: plan.named_graphs,
        })
    }

    /// Reads a query with the default [`QueryParser`].
    pub fn parse(text: &str) -> Result<Self, QueryError> {
        QueryParser::new().parse(text)
    }

    /// The name, the form and the columns.
    pub fn heading(&self) -> &Arc<Heading> {
        &self.heading
    }

    /// The name: an IRI or a bare word. It is also the name of a `CONSTRUCT` query's output stream.
    pub fn name(&self) -> &str {
        &self.heading.query
    }

    /// The windows that it reads.
    pub fn windows(&self) -> &[Window] {
        &self.parsed.declarations.windows
    }

    /// Whether it is plain SPARQL, which declares no windows of its own.
    pub fn is_plain(&self) -> bool {
        self.parsed.declarations.dialect == Dialect::Sparql
    }

    /// Whether it has an `ORDER BY`.
    pub fn is_ordered(&self) -> bool {
        matches!(&self.parsed.algebra, spargebra::Query::Select { pattern, .. } if lower::is_ordered(pattern))
    }

    /// Which rows its reports hold.
    pub fn emit(&self) -> Emit {
        let declarations = &self.parsed.declarations;
        declarations.emit.unwrap_or(match declarations.dialect {
            _ if declarations.windows.is_empty() => Emit::Changes,
            Dialect::Cqels => Emit::Added,
            _ => Emit::Whole,
        })
    }

    /// C-SPARQL's `COMPUTED EVERY`, which takes the place of the windows' closes.
    pub fn period(&self) -> Option<Span> {
        self.parsed.declarations.every
    }

    /// The graphs of its `FROM` and `FROM NAMED` clauses, if it has any.
    pub fn dataset(&self) -> Option<(Vec<&str>, Vec<&str>)> {
        let dataset = self.parsed.algebra.dataset()?;
        let default = dataset.default.iter().map(|graph| graph.as_str()).collect();
        Some((default, dataset.named.iter().flatten().map(|graph| graph.as_str()).collect()))
    }

    /// Whether every named graph is among those that it can read, as under an update's `WITH`.
    pub fn has_all_named_graphs(&self) -> bool {
        self.parsed.algebra.dataset().is_none_or(|dataset| dataset.named.is_none())
    }

    /// The names in its `GRAPH` blocks on static data, with `None` for a variable.
    pub fn named_graphs(&self) -> &[Option<Term>] {
        &self.named_graphs
    }

    /// Whether some pattern can match `owl:sameAs`.
    pub fn reads_equalities(&self) -> bool {
        self.reads_equalities
    }

    /// Whether it has random values or new blank nodes, which are seeded by its name and its closes.
    pub fn invents_values(&self) -> bool {
        self.invents_values
    }

    /// How long after an event an absence may come due.
    pub fn delays(&self) -> &[Span] {
        &self.delays
    }

    /// The constants of its triple pattern, if it has just one.
    pub fn only_pattern(&self) -> Option<[Option<Term>; 3]> {
        let plan = self.plan(&Catalog::default()).ok()?;
        let [only] = plan.patterns().collect::<Vec<_>>()[..] else { return None };
        Some(only.atom.each_ref().map(|slot| slot.constant().cloned()))
    }

    /// The full IRI for `<relative>`, `relative` or `prefix:name`, as this query would read it.
    pub fn resolve(&self, name: &str) -> String {
        let prologue = &self.parsed.prologue;
        let name = name.trim_start_matches('<').trim_end_matches('>');
        let prefixed = prologue.prefixes.iter().find_map(|(prefix, namespace)| {
            Some(format!(
                "{namespace}{}",
                name.strip_prefix(prefix).filter(|local| !local.starts_with("//"))?
            ))
        });
        prefixed
            .or_else(|| Some(prologue.base.resolve(name).ok()?.into_inner()))
            .unwrap_or_else(|| name.into())
    }

    /// An error that points at where the query names a stream or a graph, or has a keyword.
    pub fn error_at(&self, name: &str, message: impl ToString, advice: impl ToString) -> QueryError {
        let declarations = &self.parsed.declarations;
        let mut streams = declarations.windows.iter().zip(&declarations.stream_spans);
        let span = streams.find(|(window, _)| window.stream == name).map(|(_, span)| span.clone());
        let span = span.unwrap_or_else(|| self.parsed.locate(name));
        Problem::new(span, message).advise(advice).within(&self.parsed.source)
    }

    /// Plans it for the given static data.
    pub fn plan(&self, catalog: &Catalog<'_>) -> Result<Plan, QueryError> {
        lower::plan(&self.parsed, catalog)
    }
}
