//! The baseline *Re-evaluate*: what other engines do, done well.
//!
//! The static data is loaded once into Oxigraph's in-memory store. Only the triples that enter and
//! leave a window are added and removed, and the query is run at each close. Parsing has a thread
//! of its own.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use crossbeam_channel::{Receiver, bounded};
use foldhash::{HashMap, HashSet};
use oxigraph::io::RdfFormat;
use oxigraph::sparql::{PreparedSparqlQuery, QueryResults, SparqlEvaluator};
use oxigraph::store::Store;
use oxrdf::{NamedNode, Triple};
use oxttl::{NQuadsParser, TurtleParser};
use regex::Regex;
use serde::{Deserialize, Serialize};
use tripletide::workloads::Files;
use tripletide::{
    Emit, Extent, Measurement, OutputFormat, Query, Report, ReportWriter, Row, Span, Term, Timestamp,
};

/// What is done with a workload's ontology.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Ontology {
    Unused,
    /// It is static data, for a query that has its consequences written out.
    AsData,
    /// `reasonable` closes it together with the window, at each close.
    Reasonable,
}

type Event = (Timestamp, Arc<[Triple]>);

struct Window {
    graph: NamedNode,
    range: Span,
    step: Span,
    waiting: VecDeque<Event>,
    inside: VecDeque<Event>,
    /// How many events have each triple.
    counts: HashMap<Triple, usize>,
    /// What the store has, if that includes derived triples.
    closure: HashSet<Triple>,
}

impl Window {
    /// Gives the triples that have entered and those that have left.
    fn slide(&mut self, time: Timestamp) -> [Vec<Triple>; 2] {
        let close = time.floor(self.step);
        let [mut entered, mut left] = [Vec::new(), Vec::new()];
        while let Some(event) = self.waiting.pop_front_if(|(time, _)| *time <= close) {
            for triple in event.1.iter() {
                let count = self.counts.entry(triple.clone()).or_default();
                entered.extend((*count == 0).then(|| triple.clone()));
                *count += 1;
            }
            self.inside.push_back(event);
        }
        while let Some((_, triples)) = self.inside.pop_front_if(|(time, _)| *time <= close - self.range) {
            for triple in triples.iter() {
                let is_last = self
                    .counts
                    .get_mut(triple)
                    .is_some_and(|count| std::mem::replace(count, *count - 1) == 1);
                left.extend(
                    is_last.then(|| self.counts.remove_entry(triple)).flatten().map(|(triple, _)| triple),
                );
            }
        }
        [entered, left]
    }

    fn reason(&mut self, axioms: &[Triple]) -> [Vec<Triple>; 2] {
        let mut reasoner = reasonable::reasoner::Reasoner::new();
        reasoner.load_triples(axioms.iter().chain(self.counts.keys()).cloned().collect());
        reasoner.reason();
        let before = std::mem::replace(&mut self.closure, reasoner.view_output().iter().cloned().collect());
        [self.closure.difference(&before), before.difference(&self.closure)]
            .map(|triples| triples.cloned().collect())
    }
}

struct Standing {
    query: Query,
    sparql: PreparedSparqlQuery,
    previous: HashMap<Row, usize>,
}

struct Baseline<W: Write> {
    queries: Vec<Standing>,
    store: Store,
    windows: Vec<Window>,
    axioms: Option<Vec<Triple>>,
    writer: ReportWriter<W>,
    latencies: Vec<Duration>,
}

impl<W: Write> Baseline<W> {
    fn next_close(&self, from: Timestamp) -> Timestamp {
        self.windows.iter().map(|window| from.ceil(window.step)).min().unwrap_or(Timestamp::MAX)
    }

    fn close(&mut self, time: Timestamp) -> Result<()> {
        let start = Instant::now();
        let mut transaction = self.store.start_transaction()?;
        for window in &mut self.windows {
            let changes = window.slide(time);
            let [entered, left] = self.axioms.as_ref().map_or(changes, |axioms| window.reason(axioms));
            entered.iter().for_each(|triple| transaction.insert(triple.as_ref().in_graph(&window.graph)));
            left.iter().for_each(|triple| transaction.remove(triple.as_ref().in_graph(&window.graph)));
        }
        transaction.commit()?;

        for query in &mut self.queries {
            if let Some(report) = query.evaluate(&self.store, time)? {
                self.writer.write(&report)?;
                self.latencies.push(start.elapsed());
            }
        }
        Ok(())
    }
}

impl Standing {
    fn evaluate(&mut self, store: &Store, time: Timestamp) -> Result<Option<Report>> {
        let QueryResults::Solutions(solutions) = self.sparql.clone().on_store(store).execute()? else {
            bail!("expected SELECT")
        };
        let mut current = HashMap::<Row, usize>::default();
        for solution in solutions {
            *current
                .entry(
                    solution?
                        .values()
                        .iter()
                        .map(|term| term.as_ref().map_or(Term::UNBOUND, Term::from))
                        .collect(),
                )
                .or_default() += 1;
        }
        let known = |row| {
            if self.query.emit() == Emit::Added { self.previous.get(row).copied().unwrap_or(0) } else { 0 }
        };
        let rows: Vec<_> = current
            .iter()
            .flat_map(|(row, count)| std::iter::repeat_n(row, count.saturating_sub(known(row))))
            .cloned()
            .collect();
        self.previous = current;
        let heading = self.query.heading().clone();
        let report = Report { heading, time, ordinal: 0, windows: Vec::new(), rows, removed: None };
        Ok(Some(report).filter(|report| !report.is_empty()))
    }
}

/// The queries must all declare the same windows.
pub(crate) fn run(texts: &[String], files: &Files, ontology: Ontology, output: File) -> Result<Measurement> {
    let start = Instant::now();
    let batches = read_events(&files.stream)?;
    let declarations = Regex::new(r"REGISTER \w+ \S+ AS|FROM NAMED WINDOW .*")?;
    let standing = |text: &String| {
        let sparql = declarations.replace_all(text, "").replace("WINDOW", "GRAPH");
        let sparql = SparqlEvaluator::new().parse_query(&sparql)?;
        Ok(Standing { query: Query::parse(text)?, sparql, previous: HashMap::default() })
    };
    let queries = texts.iter().map(standing).collect::<Result<Vec<_>>>()?;
    let headings = queries.iter().map(|standing| standing.query.heading().clone()).collect();

    let store = Store::new()?;
    for path in [&files.data].into_iter().chain((ontology == Ontology::AsData).then_some(&files.ontology)) {
        store.load_from_reader(RdfFormat::Turtle, File::open(path)?)?;
    }
    let axioms = TurtleParser::new().for_reader(File::open(&files.ontology)?).collect::<Result<_, _>>()?;
    let windows = queries.first().context("there are no queries")?.query.windows().iter().map(|window| {
        let Extent::Time { range: Some(range), step: Some(step), .. } = window.extent else {
            bail!("expected RANGE and STEP")
        };
        let (waiting, inside, counts, closure) = Default::default();
        Ok(Window { graph: NamedNode::new(&*window.name)?, range, step, waiting, inside, counts, closure })
    });
    let mut baseline = Baseline {
        windows: windows.collect::<Result<_>>()?,
        writer: ReportWriter::new(BufWriter::new(output), OutputFormat::Jsonl, headings),
        queries,
        store,
        axioms: (ontology == Ontology::Reasonable).then_some(axioms),
        latencies: Vec::new(),
    };

    let (mut events, mut next) = (0, None);
    for batch in batches {
        for event in batch? {
            let close = next.get_or_insert_with(|| baseline.next_close(event.0));
            while *close < event.0 {
                baseline.close(*close)?;
                *close = baseline.next_close(*close + Span::INSTANT);
            }
            baseline.windows.iter_mut().for_each(|window| window.waiting.push_back(event.clone()));
            events += 1;
        }
    }
    baseline.close(next.context("there are no events")?)?;
    baseline.writer.finish()?;
    Ok(Measurement::new(start, events, baseline.latencies))
}

/// Parses a generated stream, in which each event starts with its timestamp, on another thread.
fn read_events(stream: &Path) -> Result<Receiver<Result<Vec<Event>>>> {
    let (sender, receiver) = bounded(4);
    let mut quads = NQuadsParser::new().for_reader(File::open(stream)?).peekable();
    let mut next_event = move || -> Option<Result<Event>> {
        let stamp = quads.next()?;
        let triples = std::iter::from_fn(|| {
            quads.next_if(|quad| quad.as_ref().is_ok_and(|quad| !quad.graph_name.is_default_graph()))
        });
        let triples = triples.flatten().map(Triple::from).collect();
        Some(stamp.map_err(Into::into).and_then(|stamp| Ok((Timestamp::of(&stamp.object.into())?, triples))))
    };
    thread::spawn(move || {
        let batches = std::iter::repeat_with(|| {
            std::iter::from_fn(&mut next_event).take(1024).collect::<Result<Vec<_>>>()
        });
        batches
            .take_while(|batch| !batch.as_ref().is_ok_and(Vec::is_empty))
            .try_for_each(|batch| sender.send(batch).ok())
    });
    Ok(receiver)
}
