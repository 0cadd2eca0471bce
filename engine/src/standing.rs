//! One registered query: its clock, its dataflow and its reporter.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use crossbeam_channel::{Receiver, unbounded};
use tripletide_model::{Report, Term, Timestamp, is_legal};
use tripletide_operators::reason::{Derivation, ReasoningError};
use tripletide_operators::{Blueprint, Close, Sources, StoredChange};
use tripletide_queries::plan::Activity;
use tripletide_queries::{Catalog, Emit, Query};

use crate::backgrounds::{Backgrounds, Dataset, Effect};
use crate::clock::{Beat, Clock};
use crate::reporter::{Reporter, Turn};
use crate::workers::{DataflowId, Workers};
use crate::{Contradiction, Error, Notice};

/// How a query is run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Manner {
    /// Whether the knowledge may change under it.
    pub follows_changes: bool,
    /// Whether it is answered just once, in whole.
    pub is_one_shot: bool,
    /// Whether its operators' rows are counted.
    pub is_inspected: bool,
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
    reporter: Reporter,
    /// The closes that have not been given to the dataflow.
    closes: Vec<Arc<Close>>,
    /// Reports that were made early, because other queries read them.
    made: VecDeque<(Turn, Report, Instant)>,
    pub failure: Option<Error>,
}

impl Build {
    fn new(
        query: &Query,
        manner: Manner,
        backgrounds: &mut Backgrounds,
        workers: &mut Workers,
    ) -> Result<Self, Error> {
        let dataset = backgrounds.dataset(query)?;
        let stored = backgrounds.stored(&dataset)?;
        let plan = {
            let default = stored.default.read();
            let named: Vec<_> =
                dataset.named.iter().map(|(name, _)| (name.clone(), stored.named[name].read())).collect();
            let named = named.iter().map(|(name, graph)| (name.clone(), &**graph)).collect();
            query.plan(&Catalog {
                default: Some(&default),
                named,
                live: manner.follows_changes && query.windows().is_empty(),
            })?
        };
        for warning in &plan.warnings {
            backgrounds.tell(Notice::Warning(format!("in query {}, {warning}", query.name())));
        }
        let sources = Sources::new(query, &plan, backgrounds.close(&dataset.premises)?)?;
        let activity =
            manner.is_inspected.then(|| Arc::new(Mutex::new(vec![Activity::default(); plan.nodes.len()])));
        let (sender, findings) = unbounded();
        let blueprint = Arc::new(Blueprint { plan, sources, stored, findings: sender, activity });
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
        let build = Build::new(query, manner, backgrounds, workers)?;
        let (plan, emit) =
            (&build.blueprint.plan, if manner.is_one_shot { Emit::Whole } else { query.emit() });
        Ok(Self {
            query: query.clone(),
            clock: Clock::new(query, plan, manner.follows_changes),
            reporter: Reporter::new(query, plan, emit, manner.follows_changes),
            build,
            manner,
            closes: Vec::new(),
            made: VecDeque::new(),
            failure: None,
        })
    }

    /// Makes the closes that the watermark has passed, and says whether it stopped short of some.
    pub(crate) fn advance(&mut self, advance: u64, watermark: Timestamp) -> bool {
        self.clock.advance(watermark, |beat| match beat {
            Beat::Quiet(first, until) => self.reporter.expect((advance, first), Some(until)),
            Beat::Close(close) => {
                self.reporter.expect((advance, close.time), None);
                self.closes.push(close);
            }
        })
    }

    /// Closes a query that has no windows, now.
    pub(crate) fn look(&mut self, advance: u64, stored: Vec<StoredChange>) {
        let time = Timestamp::now();
        self.reporter.expect((advance, time), None);
        self.closes.push(Arc::new(Close { time, windows: Vec::new(), stored }));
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
        if backgrounds.dataset(&self.query)? == *dataset {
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
        let old =
            std::mem::replace(&mut self.build, Build::new(&self.query, self.manner, backgrounds, workers)?);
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
        let has_closes = !self.closes.is_empty();
        if has_closes {
            workers.feed(self.build.dataflow, self.closes.drain(..).collect());
        }
        has_closes
    }

    /// Takes what the dataflow has made of its closes.
    pub(crate) fn collect(&mut self, workers: &mut Workers, notices: &mut Vec<Notice>) {
        self.reporter.receive(workers.take_updates(self.build.dataflow));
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

    /// Makes the reports that are due now, rather than in their turn, and shows each to `read`.
    pub(crate) fn report_early(&mut self, mut read: impl FnMut(&Report)) {
        while let Some(turn) = self.reporter.next_turn()
            && let Some((report, closed)) = self.reporter.next()
        {
            read(&report);
            self.made.push_back((turn, report, closed));
        }
    }

    pub(crate) fn next_turn(&self) -> Option<Turn> {
        self.made.front().map(|(turn, ..)| *turn).or_else(|| self.reporter.next_turn())
    }

    /// The next report, which may have no rows, and when its close was made.
    pub(crate) fn next_report(&mut self) -> Option<(Report, Instant)> {
        self.made.pop_front().map(|(_, report, closed)| (report, closed)).or_else(|| self.reporter.next())
    }

    /// The plan, with each operator's figures if they have been counted, and the rules.
    pub(crate) fn explain(&self, with_figures: bool) -> String {
        let Blueprint { plan, sources, activity, .. } = &*self.build.blueprint;
        let activity = activity
            .as_ref()
            .filter(|_| with_figures)
            .map(|activity| activity.lock().unwrap_or_else(PoisonError::into_inner));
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
