//! The flags that name queries, knowledge and streams, which several commands share.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use tripletide::{
    Entailment, Extent, Form, Input, Knowledge, LONGEST_QUERY, MOST_WORKERS, OutputFormat, Query,
    QueryParser, Replay, ReplayOptions, Span, subtree_prefix,
};

use crate::console::say;
use crate::failure::Failure;
use crate::reading::{Data, ReadingFlags};

pub(crate) const FORMATS: &str = "nq|trig|ttl|nt|jsonld|rdf|n3|jelly|csv|json|jsonl";

/// The name of a stream that neither its flag nor any query names.
const UNNAMED_STREAM: &str = "urn:tripletide:stream";

/// `[IRI=]FILE`
#[derive(Clone)]
pub(crate) struct NamedFile {
    pub name: Option<String>,
    pub path: PathBuf,
}

impl NamedFile {
    fn data(&self, is_main: bool) -> Data<'_> {
        Data { path: &self.path, name: self.name.as_deref(), is_main }
    }
}

impl From<&str> for NamedFile {
    /// Both an IRI and a path can hold `=`, so the files that exist decide.
    fn from(text: &str) -> Self {
        let is_there = |path: &str| path == "-" || Path::new(path).exists();
        let mut splits = text
            .rmatch_indices('=')
            .map(|(at, _)| (&text[..at], &text[at + 1..]))
            .filter(|_| !is_there(text));
        match splits.clone().find(|(_, path)| is_there(path)).or_else(|| splits.next()) {
            Some((name, path)) => Self {
                name: Some(name.trim_start_matches('<').trim_end_matches('>').into()),
                path: path.into(),
            },
            None => Self { name: None, path: text.into() },
        }
    }
}

pub(crate) fn open(path: &Path) -> Result<Input, Failure> {
    Ok(if path == Path::new("-") { Input::stdin() } else { Input::file(path)? })
}

/// A parser for the text in a file, and that text.
pub(crate) fn read_text(path: &Path) -> Result<(QueryParser, String), Failure> {
    let input = open(path)?;
    let name = path.file_stem().map_or("query".into(), |stem| stem.to_string_lossy());
    Ok((
        QueryParser::new().with_origin(input.name(), input.base_iri()).with_name(name),
        input.read_text(LONGEST_QUERY)?,
    ))
}

#[derive(Args)]
pub(crate) struct KnowledgeFlags {
    /// Static data, for the default graph or the graph with this IRI; may repeat
    #[arg(long = "static", value_name = "[IRI=]FILE")]
    data: Vec<NamedFile>,
    /// An ontology; may repeat
    #[arg(long, value_name = "FILE")]
    ontology: Vec<PathBuf>,
    /// Rules, as SPARQL CONSTRUCT queries or N3 implications; may repeat
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
    /// The standard rules to reason with [default: owl-rl with an ontology, else none]
    #[arg(long, value_name = "none|rdfs|owl-rl")]
    entailment: Option<Entailment>,
    #[command(flatten)]
    pub reading: ReadingFlags,
}

impl KnowledgeFlags {
    /// The files of RDF.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.data.iter().map(|data| &data.path).chain(&self.ontology).map(PathBuf::as_path)
    }

    /// Loads it for a command that has no streams.
    pub(crate) fn load(&self, queries: &[Query]) -> Result<Knowledge, Failure> {
        let knowledge = self.load_beside(&[], queries)?;
        self.reading.finish().map(|()| knowledge)
    }

    /// A graph's name is read as each of the queries would read it.
    fn load_beside(&self, streams: &[NamedFile], queries: &[Query]) -> Result<Knowledge, Failure> {
        self.reading.check(self.data.iter().chain(streams).map(|file| file.data(false)))?;
        let mut knowledge = Knowledge::new();
        self.entailment.into_iter().for_each(|entailment| knowledge.set_entailment(entailment));
        for path in &self.rules {
            let (parser, text) = read_text(path)?;
            let rules = parser.parse_rules(&text)?;
            if rules.is_empty() {
                say(&format!("warning: {} has no rules", path.display()));
            }
            knowledge.add_rules(rules);
        }
        for path in &self.ontology {
            knowledge.load_ontology(self.reading.open(&Data { path, name: None, is_main: false })?)?;
        }
        for file @ NamedFile { name, .. } in &self.data {
            let mut graphs: BTreeSet<_> =
                queries.iter().map(|query| name.as_ref().map(|name| query.resolve(name))).collect();
            graphs.extend(queries.is_empty().then(|| name.clone()));
            for graph in graphs {
                knowledge.load_data(self.reading.open(&file.data(streams.is_empty()))?, graph.as_deref())?;
            }
        }
        Ok(knowledge)
    }
}

#[derive(Args)]
pub(crate) struct WorkerFlags {
    /// Threads that evaluate queries; parsing has threads of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = workers())]
    workers: u16,
}

pub(crate) fn workers() -> clap::builder::RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=MOST_WORKERS as i64)
}

impl WorkerFlags {
    pub(crate) fn count(&self) -> usize {
        self.workers.into()
    }
}

#[derive(Args)]
pub(crate) struct StreamFlags {
    /// A recorded stream, or - for standard input; may repeat. IRI= can be left out if the queries read one stream
    #[arg(long = "stream", value_name = "[IRI=]FILE|-")]
    streams: Vec<NamedFile>,
    /// The streams' format, where neither an extension nor their start shows it
    #[arg(long, value_name = FORMATS)]
    stream_format: Option<tripletide::Format>,
    /// The window for plain SPARQL, which otherwise is matched against each event alone
    #[arg(long, value_name = "'RANGE PT1M STEP PT5S'")]
    pub window: Option<Extent>,
    /// The property that gives an event its time [default: prov:generatedAtTime]
    #[arg(long, value_name = "IRI")]
    time_property: Option<String>,
    /// How long to wait for late events on a pipe, such as PT5S or 500ms
    #[arg(long, value_name = "DURATION")]
    lateness: Option<Span>,
    /// Sort each stream on disk first, so that its order does not matter
    #[arg(long)]
    sort: bool,
    /// Go on reporting after the last event, until the windows are empty
    #[arg(long)]
    drain: bool,
}

/// Queries and streams, matched up.
pub(crate) struct Job {
    pub queries: Vec<Query>,
    pub streams: Vec<(String, Input)>,
    pub options: ReplayOptions,
}

impl StreamFlags {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.streams.iter().map(|stream| stream.path.as_path())
    }

    pub(crate) fn knowledge(&self, flags: &KnowledgeFlags, job: &Job) -> Result<Knowledge, Failure> {
        flags.load_beside(&self.streams, &job.queries)
    }

    pub(crate) fn job(&self, paths: &[PathBuf], reading: &ReadingFlags) -> Result<Job, Failure> {
        self.job_of(paths.iter().map(|path| read_text(path)).collect::<Result<_, _>>()?, reading)
    }

    pub(crate) fn job_of(
        &self,
        texts: Vec<(QueryParser, String)>,
        reading: &ReadingFlags,
    ) -> Result<Job, Failure> {
        let mut queries = texts.iter().map(|(parser, text)| parser.parse(text)).collect::<Vec<_>>();
        // Plain SPARQL may be valid only on a stream, as when it asks for times.
        for (query, (parser, text)) in
            queries.iter_mut().zip(&texts).filter(|(query, _)| query.is_err() && !self.streams.is_empty())
        {
            *query = parser.clone().with_stream(UNNAMED_STREAM, self.window).parse(text);
        }
        let mut queries = queries.into_iter().collect::<Result<Vec<_>, _>>()?;
        let names = self.stream_names(&queries)?;

        if self.window.is_some() && !queries.is_empty() && !queries.iter().any(Query::is_plain) {
            return Err(Failure::Usage(
                "--window is for plain SPARQL, and these queries declare their own windows".into(),
            ));
        }
        let distinct: BTreeSet<_> = names.iter().map(String::as_str).collect();
        for (query, (parser, text)) in queries.iter_mut().zip(texts).filter(|(query, _)| query.is_plain()) {
            *query = match (distinct.first(), distinct.len()) {
                (None, _) if self.window.is_none() => continue,
                (stream, ..=1) => {
                    parser.with_stream(*stream.unwrap_or(&UNNAMED_STREAM), self.window).parse(&text)?
                }
                _ => {
                    return Err(Failure::Usage(format!(
                        "query {} is plain SPARQL, which can read only one stream",
                        query.name()
                    )));
                }
            };
        }

        let mut streams = Vec::new();
        for (name, file) in names.iter().zip(&self.streams) {
            let readers = readers_of(name, &queries);
            if readers.len() > 1 && !file.path.is_file() {
                return Err(Failure::Usage(format!(
                    "stream <{name}> is read under several names, and so must be a file"
                )));
            }
            for name in readers {
                let input = reading.open(&file.data(true))?;
                streams
                    .push((name.to_owned(), self.stream_format.into_iter().fold(input, Input::with_format)));
            }
        }
        let resolve = |name: &String| {
            queries.first().map_or_else(|| name.trim_matches(['<', '>']).into(), |query| query.resolve(name))
        };
        let (time_property, lateness) =
            (self.time_property.as_ref().map(resolve), self.lateness.map(Into::into));
        let options = ReplayOptions {
            time_property,
            lateness,
            sort: self.sort,
            drain: self.drain,
            ..ReplayOptions::default()
        };
        Ok(Job { queries, streams, options })
    }

    /// For each `--stream`, the name that the queries know it by.
    fn stream_names(&self, queries: &[Query]) -> Result<Vec<String>, Failure> {
        if self.streams.iter().filter(|stream| stream.path == Path::new("-")).count() > 1 {
            return Err(Failure::Usage("only one --stream can be standard input".into()));
        }
        let is_output = |stream: &str| {
            queries.iter().any(|query| query.name() == stream && query.heading().form == Form::Graph)
        };
        let declaring = queries.iter().filter(|query| !query.is_plain());
        let read: Vec<_> = declaring
            .flat_map(|query| query.windows().iter().map(move |window| (query, window.stream.as_str())))
            .collect();
        let sources: BTreeSet<_> =
            read.iter().map(|(_, stream)| *stream).filter(|stream| !is_output(stream)).collect();
        let name = |stream: &NamedFile| match &stream.name {
            Some(name) if sources.contains(name.as_str()) => Ok(name.clone()),
            Some(name) => Ok(read
                .iter()
                .find(|(query, stream)| query.resolve(name) == query.resolve(stream))
                .map_or(&**name, |(_, stream)| stream)
                .into()),
            None if sources.len() <= 1 => Ok(sources.first().map_or(UNNAMED_STREAM, |only| only).into()),
            None => {
                let sources =
                    sources.iter().map(|stream| format!("<{stream}>")).collect::<Vec<_>>().join(", ");
                Err(Failure::Usage(format!(
                    "the queries read several streams ({sources}), so write --stream IRI={}",
                    stream.path.display()
                )))
            }
        };
        self.streams.iter().map(name).collect()
    }
}

/// The names under which some queries read a stream: its own, and those of subtrees.
fn readers_of<'a>(stream: &'a str, queries: &'a [Query]) -> BTreeSet<&'a str> {
    let holds = |query: &Query, name: &str| {
        subtree_prefix(name).is_some_and(|prefix| query.resolve(stream).starts_with(&query.resolve(prefix)))
    };
    let read =
        queries.iter().flat_map(|query| query.windows().iter().map(move |window| (query, &*window.stream)));
    let mut names: BTreeSet<_> =
        read.filter(|(query, name)| *name == stream || holds(query, name)).map(|(_, name)| name).collect();
    names.extend(names.is_empty().then_some(stream));
    names
}

impl Job {
    pub(crate) fn into_replay(self, knowledge: Knowledge) -> Replay {
        let replay =
            self.queries.into_iter().fold(Replay::new(knowledge).options(self.options), Replay::query);
        self.streams.into_iter().fold(replay, |replay, (name, input)| replay.stream(name, input))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Jsonl,
    Csv,
    Tsv,
    Trig,
    Nquads,
    Jelly,
}

#[derive(Args)]
pub(crate) struct FormatFlags {
    /// How results are written [default: table on a terminal; else jsonl, or trig for CONSTRUCT]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
}

impl FormatFlags {
    pub(crate) fn for_queries(&self, queries: &[Query]) -> Result<OutputFormat, Failure> {
        let format = match self.format {
            Some(Format::Table) => OutputFormat::Table,
            Some(Format::Jsonl) => OutputFormat::Jsonl,
            Some(Format::Csv) => OutputFormat::Csv,
            Some(Format::Tsv) => OutputFormat::Tsv,
            Some(Format::Trig) => OutputFormat::Trig,
            Some(Format::Nquads) => OutputFormat::NQuads,
            Some(Format::Jelly) => OutputFormat::Jelly,
            None if io::stdout().is_terminal() => OutputFormat::Table,
            None if queries.iter().all(|query| query.heading().form == Form::Graph) => OutputFormat::Trig,
            None => OutputFormat::Jsonl,
        };
        match queries.iter().find(|query| !format.suits(query.heading().form)) {
            Some(query) => Err(Failure::Usage(format!(
                "query {} gives rows, not RDF: use --format table, jsonl, csv or tsv",
                query.name()
            ))),
            None => Ok(format),
        }
    }
}
