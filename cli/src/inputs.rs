//! The flags that name queries, knowledge and streams, which several commands share.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use tripletide::{
    Entailment, Extent, Form, Input, Knowledge, LONGEST_QUERY, Lineup, MOST_WORKERS, OutputFormat, Query,
    QueryParser, Replay, ReplayOptions, Span,
};

use tripletide_analyses::Analyses;

use crate::console::{Console, say};
use crate::failure::Failure;
use crate::reading::{Data, ReadingFlags};

pub(crate) const FORMATS: &str = "nq|trig|ttl|nt|jsonld|rdf|n3|jelly|csv|json|jsonl|xml";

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
        let properties = Lineup::properties(queries, &knowledge);
        for file @ NamedFile { name, .. } in &self.data {
            for graph in Lineup::graph_names(queries, name.as_deref()) {
                let input = self.reading.open(&file.data(streams.is_empty()))?;
                knowledge.load_data(input.with_properties(&properties), graph.as_deref())?;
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
    /// A file of TOML with trust filters and predictions, whose streams the queries can read
    #[arg(long, value_name = "FILE")]
    pub analyses: Option<PathBuf>,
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
    wired: tripletide_analyses::Job,
    pub options: ReplayOptions,
}

impl StreamFlags {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.streams.iter().map(|stream| stream.path.as_path())
    }

    pub(crate) fn knowledge(&self, flags: &KnowledgeFlags, job: &Job) -> Result<Knowledge, Failure> {
        flags.load_beside(&self.streams, job.queries())
    }

    pub(crate) fn job(&self, paths: &[PathBuf], reading: &ReadingFlags) -> Result<Job, Failure> {
        self.job_of(paths.iter().map(|path| read_text(path)).collect::<Result<_, _>>()?, reading)
    }

    pub(crate) fn job_of(
        &self,
        texts: Vec<(QueryParser, String)>,
        reading: &ReadingFlags,
    ) -> Result<Job, Failure> {
        if self.paths().filter(|path| *path == Path::new("-")).count() > 1 {
            return Err(Failure::Usage("only one --stream can be standard input".into()));
        }
        let given: Vec<_> = self.streams.iter().map(|stream| stream.name.as_deref()).collect();
        let analyses = self.analyses.as_deref().map(Analyses::open).transpose()?.unwrap_or_default();
        let open = |position: usize| {
            let input = reading.open(&self.streams[position].data(true))?;
            Ok(self.stream_format.into_iter().fold(input, Input::with_format))
        };
        let wired = analyses.job(texts, &given, self.window, open).map_err(|failure| match failure {
            Failure::Input(error) => Failure::of_arguments(error),
            other => other,
        })?;
        let options = ReplayOptions {
            time_property: self.time_property.as_deref().map(|name| wired.lineup.resolve(name)),
            lateness: self.lateness.map(Into::into),
            sort: self.sort,
            drain: self.drain,
            ..ReplayOptions::default()
        };
        Ok(Job { wired, options })
    }
}

impl Job {
    pub(crate) fn queries(&self) -> &[Query] {
        &self.wired.lineup.queries
    }

    pub(crate) fn console(&self) -> Console {
        Console::with_progress(self.wired.inputs().into_iter())
    }

    pub(crate) fn into_replay(self, knowledge: Knowledge) -> Replay {
        self.wired.into_replay(knowledge, self.options)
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
    Xml,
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
            Some(Format::Xml) => OutputFormat::Xml,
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
