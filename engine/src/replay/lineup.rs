//! Matches recorded streams, which need not be named, with the queries that read them.

use std::collections::BTreeSet;

use tripletide_model::Form;
use tripletide_queries::rules::Rule;
use tripletide_queries::{Catalog, Extent, Query, QueryParser};

use crate::{Error, Knowledge, subtree_prefix};

/// The name of a stream that neither its supplier nor any query names.
const UNNAMED_STREAM: &str = "urn:tripletide:stream";

/// Queries, and what they call each of the streams that they are given.
#[derive(Clone, Debug)]
pub struct Lineup {
    /// The queries, in their order. Plain SPARQL reads the one stream.
    pub queries: Vec<Query>,
    /// For each stream, its names for [`Replay::stream`](crate::Replay::stream): its own, and those of subtrees.
    pub names: Vec<Vec<String>>,
}

impl Lineup {
    /// Parses each text with its parser. A stream may be named by an IRI, by a prefixed name or, if
    /// the queries read only one, not at all. `window` is for plain SPARQL.
    pub fn new(
        texts: Vec<(QueryParser, String)>,
        streams: &[Option<&str>],
        window: Option<Extent>,
    ) -> Result<Self, Error> {
        let parse = |(parser, text): &(QueryParser, String)| match parser.parse(text) {
            // Plain SPARQL may be valid only on a stream, as when it asks for times.
            Err(_) if !streams.is_empty() => parser.clone().with_stream(UNNAMED_STREAM, window).parse(text),
            parsed => parsed,
        };
        let mut queries = texts.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let names = stream_names(streams, &queries)?;

        if window.is_some() && !queries.is_empty() && !queries.iter().any(Query::is_plain) {
            return Err(Error::Invalid(
                "--window is for plain SPARQL, and these queries declare their own windows".into(),
            ));
        }
        let distinct: BTreeSet<_> = names.iter().map(String::as_str).collect();
        for (query, (parser, text)) in queries.iter_mut().zip(texts).filter(|(query, _)| query.is_plain()) {
            *query = match (distinct.first(), distinct.len()) {
                (None, _) if window.is_none() => continue,
                (stream, ..=1) => {
                    parser.with_stream(*stream.unwrap_or(&UNNAMED_STREAM), window).parse(&text)?
                }
                _ => {
                    return Err(Error::Invalid(format!(
                        "query {} is plain SPARQL, which can read only one stream",
                        query.name()
                    )));
                }
            };
        }
        let or_own = |name: String| {
            Some(readers_of(&name, &queries)).filter(|names| !names.is_empty()).unwrap_or(vec![name])
        };
        let names = names.into_iter().map(or_own).collect();
        Ok(Self { queries, names })
    }

    /// The names under which the queries read some other stream, if they do.
    pub fn readers_of(&self, stream: &str) -> Vec<String> {
        let names = stream_names(&[Some(stream)], &self.queries).into_iter().flatten();
        names.flat_map(|name| readers_of(&name, &self.queries)).collect()
    }

    /// An IRI or a prefixed name, as the first query would read it.
    pub fn resolve(&self, name: &str) -> String {
        self.queries.first().map_or_else(|| name.trim_matches(['<', '>']).into(), |query| query.resolve(name))
    }

    /// The properties that some queries and the rules ask for, for [static data](crate::Input::with_properties) that is yet to be read.
    pub fn properties(queries: &[Query], knowledge: &Knowledge) -> BTreeSet<String> {
        let plans: Vec<_> = queries.iter().filter_map(|query| query.plan(&Catalog::default()).ok()).collect();
        let patterns = plans.iter().flat_map(|plan| plan.patterns()).map(|pattern| &pattern.atom);
        let atoms = patterns.chain(knowledge.rules.iter().flat_map(Rule::atoms));
        atoms.filter_map(|[_, predicate, _]| Some(predicate.constant()?.as_iri()?.into())).collect()
    }

    /// The names that a static graph must have, since each query may read its name in another way.
    /// `None` is the default graph.
    pub fn graph_names(queries: &[Query], name: Option<&str>) -> BTreeSet<Option<String>> {
        let as_read = queries.iter().map(|query| name.map(|name| query.resolve(name)));
        as_read.chain(queries.is_empty().then(|| name.map(String::from))).collect()
    }
}

/// For each stream, the name that the queries know it by.
fn stream_names(streams: &[Option<&str>], queries: &[Query]) -> Result<Vec<String>, Error> {
    let is_output = |stream: &str| {
        queries.iter().any(|query| query.name() == stream && query.heading().form == Form::Graph)
    };
    let declaring = queries.iter().filter(|query| !query.is_plain());
    let read: Vec<_> = declaring
        .flat_map(|query| query.windows().iter().map(move |window| (query, window.stream.as_str())))
        .collect();
    let sources: BTreeSet<_> =
        read.iter().map(|(_, stream)| *stream).filter(|stream| !is_output(stream)).collect();
    let name = |given: &Option<&str>| match *given {
        Some(name) if sources.contains(name) => Ok(name.into()),
        Some(name) => Ok(read
            .iter()
            .find(|(query, stream)| query.resolve(name) == query.resolve(stream))
            .map_or(name, |(_, stream)| stream)
            .into()),
        None if sources.len() <= 1 => Ok(sources.first().map_or(UNNAMED_STREAM, |only| only).into()),
        None => {
            let sources = sources.iter().map(|stream| format!("<{stream}>")).collect::<Vec<_>>().join(", ");
            Err(Error::Invalid(format!(
                "the queries read several streams ({sources}), so write --stream IRI=FILE"
            )))
        }
    };
    streams.iter().map(name).collect()
}

fn readers_of(stream: &str, queries: &[Query]) -> Vec<String> {
    let holds = |query: &Query, name: &str| {
        subtree_prefix(name).is_some_and(|prefix| query.resolve(stream).starts_with(&query.resolve(prefix)))
    };
    let read =
        queries.iter().flat_map(|query| query.windows().iter().map(move |window| (query, &*window.stream)));
    let names: BTreeSet<_> =
        read.filter(|(query, name)| *name == stream || holds(query, name)).map(|(_, name)| name).collect();
    names.into_iter().map(String::from).collect()
}
