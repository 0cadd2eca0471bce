//! A parsed query, in whichever dialect it was written.

use std::ops::Range;
use std::sync::Arc;

use spargebra::term::QuadPattern;
use tripletide_model::vocabulary::expand;
use tripletide_model::{Heading, Span, Term};

use crate::error::{Problem, QueryError, Source};
use crate::functions::Functions;
use crate::lower::{self, Catalog};
use crate::parser::QueryParser;
use crate::plan::{Operator, Plan};
use crate::syntax::{self, Declarations, Dialect, Prologue};
use crate::window::Window;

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
