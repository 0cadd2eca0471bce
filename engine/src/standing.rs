//! One registered query, or a [family](crate::family) of them: its clock, its dataflow and its reporter.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, unbounded};
use tripletide_model::{Event, Expiration, Report, Term, Timestamp, is_legal};
use tripletide_operators::reason::{Derivation, ReasoningError};
use tripletide_operators::{Blueprint, Close, Seeds, Sources, StoredChange, Tick, WindowChange};
use tripletide_queries::plan::{Activity, Plan};
use tripletide_queries::{Catalog, Emit, Query, Shape};

use crate::backgrounds::{Backgrounds, Dataset, Effect, Sight};
use crate::clock::{Beat, Clock};
use crate::family::Family;
use crate::reporter::Reporter;
use crate::service::lock;
use crate::snapshot::{Outline, Snapshot};
use crate::workers::{DataflowId, Workers};
use crate::{Contradiction, Error, Notice};

/// How a query is run.
#[derive(Clone, Default)]
pub(crate) struct Manner {
    /// Whether the knowledge may change under it.
    pub follows_changes: bool,
    /// Whether it is answered just once, in whole.
    pub is_one_shot: bool,
    /// Whether its operators' rows are counted.
    pub is_inspected: bool,
    /// If present, it can make snapshots, and must have a single worker.
    pub seeds: Option<Arc<Mutex<Seeds>>>,
    pub sight: Sight,
}

/// A query's dataflow for the knowledge as it was when that was built.
pub(crate) struct Build {
    pub blueprint: Arc<Blueprint>,
    pub dataset: Dataset,
    pub dataflow: DataflowId,
    findings: Receiver<(Timestamp, Result<Derivation, ReasoningError>)>,
}

pub(crate) struct Standing {
    pub query: Query,
    pub build: Build,
    pub clock: Clock,
    manner: Manner,
    pub reporter: Reporter,
    /// The closes that have not been given to the dataflow.
    pub closes: VecDeque<Arc<Close>>,
    /// How many have been, and the time of the last.
    fed: Tick,
    closed: Option<Timestamp>,
    pub failure: Option<Error>,
}

/// A one-shot query has no streams to read.
pub(crate) fn refuse_windows(query: &Query) -> Result<(), Error> {
    let Some(window) = query.windows().first() else { return Ok(()) };
    let advice = "use `run`, or register the query";
    Err(query.error_at(&window.stream, "a one-shot query cannot read a stream", advice).into())
}

fn warn(query: &Query, plan: &Plan, backgrounds: &mut Backgrounds) {
    for warning in &plan.warnings {
        backgrounds.tell(Notice::Warning(format!("in query {}, {warning}", query.name())));
    }
}

impl Build {
    fn new(
        query: &Query,
        family: Option<&Family>,
        manner: &Manner,
        backgrounds: &mut Backgrounds,
        workers: &mut Workers,
    ) -> Result<Self, Error> {
        let dataset = backgrounds.dataset(query, &manner.sight)?;
        let stored = backgrounds.stored(&dataset)?;
        let general = family.map(|family| query.with_parameters(&family.varying)).transpose()?;
        let plan = {
            let default = stored.default.read();
            let named: Vec<_> =
                dataset.named.iter().map(|(name, _)| (name.clone(), stored.named[name].read())).collect();
            let named = named.iter().map(|(name, graph)| (name.clone(), &**graph)).collect();
            general.as_ref().unwrap_or(query).plan(&Catalog {
                default: Some(&default),
                named,
                live: manner.follows_changes && query.windows().is_empty(),
            })?
        };
        warn(query, &plan, backgrounds);
        let sources = Sources::new(query, &plan, backgrounds.close(&dataset.premises)?)?;
        let activity =
            manner.is_inspected.then(|| Arc::new(Mutex::new(vec![Activity::default(); plan.nodes.len()])));
        let (sender, findings) = unbounded();
        let blueprint = Arc::new(Blueprint {
            plan,
            sources,
            stored,
            findings: sender,
            activity,
            seeds: manner.seeds.clone(),
        });
        Ok(Self { dataflow: workers.build(Arc::clone(&blueprint)), blueprint, dataset, findings })
    }
}

impl Standing {
    pub(crate) fn new(
        query: &Query,
        manner: Manner,
        backgrounds: &mut Backgrounds,
        workers: &mut Workers,
    ) -> Result<Self, Error> {
        Self::for_family(query, None, manner, backgrounds, workers)
    }

    /// With a family, `query` gives only the shape, and must then be [admitted](Self::admit) like any other.
    pub(crate) fn for_family(
        query: &Query,
        family: Option<Family>,
        manner: Manner,
        backgrounds: &mut Backgrounds,
        workers: &mut Workers,
    ) -> Result<Self, Error> {
        let build = Build::new(query, family.as_ref(), &manner, backgrounds, workers)?;
        let (plan, emit) =
            (&build.blueprint.plan, if manner.is_one_shot { Emit::Whole } else { query.emit() });
        let mut reporter = Reporter::new(query, plan, emit, manner.follows_changes);
        reporter.family = family;
        Ok(Self {
            query: query.clone(),
            clock: Clock::new(query, plan, manner.follows_changes),
            reporter,
            build,
            manner,
            closes: VecDeque::new(),
            fed: 0,
            closed: None,
            failure: None,
        })
    }

    /// Adds a query that its family covers, from the next close on.
    pub(crate) fn admit(&mut self, member: u64, query: &Query, shape: &Shape, backgrounds: &mut Backgrounds) {
        warn(query, &self.build.blueprint.plan, backgrounds);
        self.reporter
            .family
            .iter_mut()
            .for_each(|family| family.add(member, shape, Arc::clone(query.heading())));
    }

    /// Makes the closes that the watermark has passed, and says whether it stopped short of some.
    pub(crate) fn advance(&mut self, advance: u64, watermark: Timestamp) -> bool {
        self.clock.advance(watermark, |beat| match beat {
            Beat::Quiet(first, until) => self.reporter.expect((advance, first), Some(until)),
            Beat::Close(mut close) => {
                close.windows.extend(self.reporter.family.as_mut().map(Family::close));
                self.reporter.expect((advance, close.time), None);
                self.closes.push_back(Arc::new(close));
            }
        })
    }

    /// Closes a query that has no windows, now.
    pub(crate) fn look(&mut self, advance: u64, stored: Vec<StoredChange>) {
        self.close(advance, Close { time: Timestamp::now(), windows: Vec::new(), stored });
    }

    fn close(&mut self, advance: u64, close: Close) {
        self.reporter.expect((advance, close.time), None);
        self.closes.push_back(Arc::new(close));
    }

    /// Answers a new query once, at `time`, with `events` in its one window if it has one.
    pub(crate) fn answer(
        &mut self,
        time: Timestamp,
        events: Vec<Arc<Event>>,
        workers: &mut Workers,
        notices: &mut Vec<Notice>,
    ) -> Result<Report, Error> {
        let entering = events.into_iter().map(|event| (event, Expiration::NEVER)).collect();
        let window = WindowChange { horizon: Expiration(i64::MIN), entering, leaving: Vec::new() };
        let windows = [window].into_iter().take(self.query.windows().len()).collect();
        self.evaluate_alone(Close { time, windows, stored: Vec::new() }, workers, notices)
    }

    fn evaluate_alone(
        &mut self,
        close: Close,
        workers: &mut Workers,
        notices: &mut Vec<Notice>,
    ) -> Result<Report, Error> {
        self.close(0, close);
        self.feed(workers);
        workers.settle()?;
        self.collect(workers, notices);
        self.reporter
            .next()
            .map(|made| made.report)
            .ok_or_else(|| self.failure.take().unwrap_or(Error::Stopped))
    }

    /// Describes a query whose closes have all been reported.
    pub(crate) fn snapshot(&self) -> Snapshot {
        let mut events = Vec::new();
        let previous = self.reporter.ledger.kept.iter().filter(|_| self.closed.is_none());
        let (rows, previous) = previous.map(|(row, count)| (row.clone(), *count as i64)).unzip();
        let seeds = self.manner.seeds.as_deref().map(lock);
        let all_seeds = seeds.iter().flat_map(|seeds| seeds.live.iter().chain(&seeds.inherited));
        let outline = Outline {
            clock: self.clock.outline(&mut events),
            closed: self.closed,
            reported: self.reporter.ledger.last,
            previous,
            seeds: all_seeds.map(|(row, seed)| (*row, *seed)).collect(),
            latest_tick: seeds.as_ref().and_then(|seeds| seeds.latest),
        };
        Snapshot { outline, events, rows }
    }

    /// Brings a new query, whose manner has the snapshot's [seeds](Outline::to_seeds), to where the snapshot was made.
    pub(crate) fn restore(&mut self, snapshot: Snapshot, workers: &mut Workers) -> Result<(), Error> {
        let Snapshot { outline, events, rows } = snapshot;
        self.clock
            .restore(outline.clock, events)
            .ok_or_else(|| Error::Storage("a snapshot is incomplete".into()))?;
        match outline.closed {
            Some(time) => drop(self.evaluate_alone(self.clock.contents(time), workers, &mut Vec::new())?),
            None => {
                let previous =
                    rows.into_iter().zip(outline.previous).map(|(row, count)| (row, count as isize));
                self.reporter.ledger.kept.extend(previous);
                self.reporter.restart();
            }
        }
        self.reporter.ledger.last = outline.reported;
        Ok(())
    }

    /// Keeps up with a change to the knowledge. A live view is told what has changed. Any other
    /// query that can tell the difference gets a new dataflow, and its windows are filled again.
    pub(crate) fn follow(
        &mut self,
        advance: u64,
        effect: &Effect,
        backgrounds: &mut Backgrounds,
        workers: &mut Workers,
    ) -> Result<(), Error> {
        let Build { blueprint, dataset, .. } = &self.build;
        let is_view = self.query.windows().is_empty();
        if backgrounds.dataset(&self.query, &self.manner.sight)? == *dataset {
            if is_view {
                let graphs = [(None, &dataset.default)]
                    .into_iter()
                    .chain(dataset.named.iter().map(|(name, view)| (Some(name), view)));
                let changes = graphs
                    .flat_map(|(name, view)| effect.deltas[view].changes().map(move |change| (name, change)));
                let changes = changes.filter(|(_, (triple, _))| is_legal(*triple));
                let changes = changes.map(|(name, (triple, diff))| StoredChange {
                    graph: name.cloned(),
                    triple: triple.map(Term::clone),
                    diff,
                });
                self.look(advance, changes.collect());
                return Ok(());
            }
            let mut changed = dataset
                .views()
                .flat_map(|view| [&effect.deltas[view].gained, &effect.deltas[view].lost])
                .flat_map(|graph| graph.relations());
            let read = blueprint.sources.reads(&blueprint.plan);
            if !effect.changed_rules
                && !changed.any(|(predicate, _)| {
                    read.iter().any(|read| read.as_ref().is_none_or(|only| only == predicate))
                })
            {
                return Ok(());
            }
        }
        if let Some(Seeds { live, inherited, .. }) = self.manner.seeds.as_deref().map(lock).as_deref_mut() {
            inherited.extend(mem::take(live));
        }
        (self.fed, self.closed) = (0, None);
        let new = Build::new(&self.query, self.reporter.family.as_ref(), &self.manner, backgrounds, workers)?;
        let old = mem::replace(&mut self.build, new);
        workers.remove(old.dataflow)?;
        self.clock.refill();
        self.reporter.restart();
        if is_view {
            self.look(advance, Vec::new());
        }
        Ok(())
    }

    /// Gives the dataflow the closes that have been made, and says whether there were any.
    pub(crate) fn feed(&mut self, workers: &mut Workers) -> bool {
        self.feed_up_to(usize::MAX, workers)
    }

    pub(crate) fn feed_up_to(&mut self, most: usize, workers: &mut Workers) -> bool {
        let closes: Arc<[_]> = self.closes.drain(..most.min(self.closes.len())).collect();
        let Some(last) = closes.last() else { return false };
        (self.fed, self.closed) = (self.fed + closes.len() as Tick, Some(last.time));
        workers.feed(self.build.dataflow, closes);
        true
    }

    /// Whether the closes that have been evaluated have a report to be made.
    pub(crate) fn has_report(&self) -> bool {
        self.reporter.is_ready(self.fed)
    }

    /// Takes what the dataflow has made of its closes.
    pub(crate) fn collect(&mut self, workers: &mut Workers, notices: &mut Vec<Notice>) {
        self.reporter.receive(workers.take_updates(self.build.dataflow));
        self.manner.seeds.iter().for_each(|seeds| lock(seeds).inherited = Default::default());
        let mut contradictions = Vec::new();
        for (time, finding) in self.build.findings.try_iter() {
            match finding {
                Ok(derivation) => contradictions.push(Contradiction::new(Some(time), &derivation)),
                Err(error) => {
                    self.reporter.stop_at(time);
                    self.failure = Some(error.into());
                }
            }
        }
        contradictions.sort_by_cached_key(|contradiction| (contradiction.time, contradiction.to_string()));
        contradictions.dedup();
        notices.extend(contradictions.into_iter().map(Notice::Contradiction));
    }

    /// The plan, with each operator's figures if they have been counted, and the rules.
    pub(crate) fn explain(&self, with_figures: bool) -> String {
        let Blueprint { plan, sources, activity, .. } = &*self.build.blueprint;
        let activity = activity.as_ref().filter(|_| with_figures).map(|activity| lock(activity));
        let mut text = format!(
            "Query {}\n{}",
            self.query.name(),
            plan.explain(self.query.windows(), activity.as_deref().map(Vec::as_slice))
        );
        let mut rules: Vec<_> =
            sources.rules().map(|rule| format!("  {}\n", rule.describe(&plan.heading.prefixes))).collect();
        rules.sort();
        rules.dedup();
        if !rules.is_empty() {
            text += &format!("Rules ({})\n{}", rules.len(), rules.concat());
        }
        text
    }
}
