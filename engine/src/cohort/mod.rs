//! Queries whose windows hold the same events, and which so share a clock.
//!
//! Those of one shape are members of one [branch], and so of one plan. Branches that have work in
//! common run in one [dataflow](flows). A close is [routed](router) only to the dataflows that it
//! concerns. None of this changes any query's reports.

mod branch;
mod flows;
mod ledger;
mod membership;
mod reporter;
mod router;
mod snapshot;
mod spellings;
mod title;
mod witness;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tripletide_model::{Event, Report, Span, Term, Timestamp, is_legal};
use tripletide_operators::{Budget, Close, Seeds, StoredChange, WindowChange};
use tripletide_queries::{Extent, Query};

pub(crate) use self::branch::{Branch, MemberId};
use self::flows::Flows;
pub(crate) use self::flows::Work;
use self::reporter::Reporter;
pub(crate) use self::reporter::{Due, Turn};
pub(crate) use self::snapshot::{MemberOutline, Snapshot};
use self::spellings::Spellings;
pub(crate) use self::title::Title;
use self::witness::Witness;
use crate::backgrounds::{Backgrounds, Effect, Sight};
use crate::clock::{Beat, Clock, Schedule};
use crate::service::lock;
use crate::workers::Workers;
use crate::{Error, Notice};

/// How a cohort's queries are run.
#[derive(Clone, Default)]
pub(crate) struct Manner {
    /// Whether the knowledge, and who is a member, may change once there have been events.
    pub follows_changes: bool,
    /// Whether it may [feed ahead](Cohort::feed_ahead): no event is late, and no rule could fail on part of a window.
    pub feeds_ahead: bool,
    /// Whether it is answered just once, in whole.
    pub is_one_shot: bool,
    /// Whether its operators' rows are counted.
    pub is_inspected: bool,
    /// Whether reports come with the events behind them.
    pub is_witnessed: bool,
    /// Present if a query that invents values must be able to make snapshots.
    pub seeds: Option<Arc<Mutex<Seeds>>>,
    pub sight: Sight,
}

/// What decides when a query closes, and what its windows then hold.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Rhythm {
    windows: Vec<(String, Extent)>,
    period: Option<Span>,
    delays: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BranchId(u64);

type Branches = BTreeMap<BranchId, Branch>;

/// Queries that were planned or evaluated together, and are members no more.
pub(crate) struct Failure {
    /// By branch.
    pub members: Vec<Vec<MemberId>>,
    pub error: Error,
}

pub(crate) struct Cohort {
    /// Some query that has its rhythm.
    pub query: Query,
    pub clock: Clock,
    manner: Manner,
    workers: Workers,
    branches: Branches,
    last_branch: u64,
    homes: HashMap<MemberId, BranchId>,
    by_outline: HashMap<String, Vec<BranchId>>,
    flows: Flows,
    reporter: Reporter,
    witness: Option<Witness>,
    spellings: Spellings,
    /// How many closes have been made, not counting quiet ones, and how many of those evaluated.
    made: u64,
    evaluated: u64,
    /// The time of the last.
    closed: Option<Timestamp>,
    /// Branches that have no results from the close with some number on.
    doomed: Vec<(u64, Vec<BranchId>, Error)>,
    pub failures: Vec<Failure>,
}

/// A one-shot query has no streams to read.
pub(crate) fn refuse_windows(query: &Query) -> Result<(), Error> {
    let Some(window) = query.windows().first() else { return Ok(()) };
    let advice = "use `run`, or register the query";
    Err(query.error_at(&window.stream, "a one-shot query cannot read a stream", advice).into())
}

impl Rhythm {
    /// `None` for a query that must be alone: a live view, or one whose values are seeded by its closes.
    pub(crate) fn of(query: &Query) -> Option<Self> {
        let windows = query.windows().iter().map(|window| (window.stream.clone(), window.extent));
        let rhythm =
            Self { windows: windows.collect(), period: query.period(), delays: query.delays().into() };
        (!query.windows().is_empty() && !query.invents_values()).then_some(rhythm)
    }
}

impl Cohort {
    /// A cohort for queries with the rhythm of this one, which must still be [admitted](Self::admit).
    pub(crate) fn new(query: &Query, manner: Manner, workers: &Workers) -> Self {
        let (branches, homes, by_outline, doomed, failures) = Default::default();
        Self {
            query: query.clone(),
            clock: Clock::new(query, manner.follows_changes),
            witness: manner.is_witnessed.then(|| Witness::new(query)),
            spellings: Spellings::default(),
            manner,
            workers: workers.clone(),
            branches,
            last_branch: 0,
            homes,
            by_outline,
            flows: Flows::new(query.windows().len()),
            reporter: Reporter::new(Schedule::new(query)),
            made: 0,
            evaluated: 0,
            closed: None,
            doomed,
            failures,
        }
    }

    /// Makes the closes that the watermark has passed, and says whether it stopped short of some.
    pub(crate) fn advance(&mut self, advance: u64, watermark: Timestamp) -> bool {
        self.clock.begin_advance(watermark);
        for _ in 0..Clock::LONGEST_STRIDE {
            match self.clock.next_beat(watermark) {
                Some(Beat::Quiet(first, until)) => self.reporter.expect((advance, first), Some(until)),
                Some(Beat::Close(close)) => self.close(advance, close),
                None => return false,
            }
        }
        true
    }

    /// Gives the workers the events of a long step before its close, so that process 0 need not hold them all.
    /// What they find waits for that close's report.
    pub(crate) fn feed_ahead(&mut self, watermark: Timestamp) -> Result<(), Error> {
        let may_feed = self.manner.feeds_ahead && self.is_at_rest() && !self.query.invents_values();
        let Some(close) = may_feed.then(|| self.clock.preview(watermark)).flatten() else { return Ok(()) };
        self.flows.distribute(self.made, close, || None, &mut self.branches, false);
        self.evaluate_before(self.made + 1, |_| Budget::UNLIMITED, 0).map(drop)
    }

    /// Closes a query that has no windows, now.
    pub(crate) fn look(&mut self, advance: u64, stored: Vec<StoredChange>) {
        self.close(advance, Close { time: Timestamp::now(), windows: Vec::new(), stored });
    }

    fn close(&mut self, advance: u64, close: Close) {
        let (time, is_at_rest) = (close.time, self.is_at_rest());
        self.witness.iter_mut().for_each(|witness| witness.expect(&close));
        self.spellings.observe(&close);
        // Without changes, dataflows are new only at the first close.
        let contents = || self.manner.follows_changes.then(|| self.clock.contents(time));
        self.flows.distribute(self.made, close, contents, &mut self.branches, is_at_rest);
        self.reporter.expect((advance, time), None);
        (self.made, self.closed) = (self.made + 1, Some(time));
    }

    /// Answers the only member once, at `time`, with `events` in its one window if it has one.
    pub(crate) fn answer(
        &mut self,
        time: Timestamp,
        events: Vec<Arc<Event>>,
        budget: Budget,
    ) -> Result<Report, Error> {
        let windows = [WindowChange::lasting(events, Vec::new())]
            .into_iter()
            .take(self.query.windows().len())
            .collect();
        self.close(0, Close { time, windows, stored: Vec::new() });
        self.evaluate(1, |_| budget, 0)?;
        let heading = Arc::clone(self.query.heading());
        let mut answer =
            Report { heading, time, ordinal: 0, windows: Vec::new(), rows: Vec::new(), removed: None };
        self.report(|_, report, _| answer = report);
        self.failures.pop().map_or(Ok(answer), |failure| Err(failure.error))
    }

    /// How many closes have been made and not evaluated.
    pub(crate) fn unevaluated(&self) -> usize {
        (self.made - self.evaluated) as usize
    }

    /// Evaluates up to `most` closes, as [`Flows::evaluate`] does. It fails only if the workers have.
    pub(crate) fn evaluate(
        &mut self,
        most: usize,
        budget: impl Fn(usize) -> Budget,
        windows: i64,
    ) -> Result<Vec<Work>, Error> {
        self.evaluated += most.min(self.unevaluated()) as u64;
        self.evaluate_before(self.evaluated, budget, windows)
    }

    fn evaluate_before(
        &mut self,
        until: u64,
        budget: impl Fn(usize) -> Budget,
        windows: i64,
    ) -> Result<Vec<Work>, Error> {
        let (changes, mut done) = self.flows.evaluate(until, &self.workers, budget, windows)?;
        self.reporter.receive(changes);
        self.manner
            .seeds
            .iter()
            .filter(|_| !done.is_empty())
            .for_each(|seeds| lock(seeds).inherited = Default::default());
        for work in &mut done {
            self.doomed
                .extend(work.failure.take().map(|(close, error)| (close, work.branches.clone(), error)));
        }
        Ok(done)
    }

    /// The warnings about misspelt fields since the last call, each with the branches that it concerns.
    pub(crate) fn take_warnings(&mut self) -> Vec<(BTreeSet<BranchId>, Notice)> {
        mem::take(&mut self.spellings.warnings)
    }

    /// The next close, if it can be reported.
    pub(crate) fn next_due(&self) -> Option<Due> {
        self.reporter
            .due
            .front()
            .copied()
            .filter(|due| due.quiet_until.is_some() || self.reporter.reported < self.evaluated)
    }

    /// Whether all its closes have been reported.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.reporter.due.is_empty()
    }

    /// Gives the reports of the [next close](Self::next_due) that have rows, each with any events that witness it.
    pub(crate) fn report(&mut self, mut give: impl FnMut(MemberId, Report, Vec<Arc<Event>>)) {
        if self.next_due().is_some_and(|due| due.quiet_until.is_none()) {
            self.witness.iter_mut().for_each(Witness::close);
            while let Some(position) =
                self.doomed.iter().position(|(close, ..)| *close <= self.reporter.reported)
            {
                let (_, branches, error) = self.doomed.swap_remove(position);
                self.fail(&branches, error);
            }
        }
        self.reporter.report(&mut self.branches, |member, report| {
            let events = self.witness.as_ref().map(|witness| witness.events(&report)).unwrap_or_default();
            give(member, report, events);
        });
    }

    fn fail(&mut self, branches: &[BranchId], error: Error) {
        let members: Vec<_> =
            branches.iter().filter_map(|id| Some(self.take_branch(*id)?.members().collect())).collect();
        self.failures.extend((!members.is_empty()).then_some(Failure { members, error }));
    }

    /// The members that have a report even at a close without a change.
    pub(crate) fn repeating(&self) -> impl Iterator<Item = MemberId> {
        self.reporter
            .repeating
            .iter()
            .filter_map(|id| self.branches.get(id))
            .flat_map(|branch| &branch.repeating)
            .copied()
    }

    /// Keeps up with a change to the knowledge, while it is at rest. A live view is told what has changed. Any other
    /// branch that can tell the difference is planned again, and gets a new dataflow. Gives those.
    pub(crate) fn follow(
        &mut self,
        advance: u64,
        effect: &Effect,
        backgrounds: &mut Backgrounds,
    ) -> Vec<BranchId> {
        let is_outdated = |(_, branch): &(_, &Branch)| branch.is_outdated(effect, &self.manner, backgrounds);
        let outdated: Vec<_> = self.branches.iter().filter(is_outdated).map(|(id, _)| *id).collect();
        for id in &outdated {
            self.dissolve(*id);
            let planned =
                self.branches.get_mut(id).map(|branch| branch.plan_again(&self.manner, backgrounds));
            planned.and_then(Result::err).into_iter().for_each(|error| self.fail(&[*id], error));
        }
        if !outdated.is_empty() {
            self.follow_time();
            if let Some(Seeds { live, inherited, .. }) = self.manner.seeds.as_deref().map(lock).as_deref_mut()
            {
                inherited.extend(mem::take(live));
            }
        }
        if let Some(Branch { dataset, .. }) =
            self.branches.values().next().filter(|_| self.query.windows().is_empty())
        {
            let graphs = [(None, &dataset.default)]
                .into_iter()
                .chain(dataset.named.iter().map(|(name, view)| (Some(name), view)));
            let changes = graphs.filter(|_| outdated.is_empty()).flat_map(|(name, view)| {
                effect.deltas[view].changes().filter(|(triple, _)| is_legal(*triple)).map(
                    move |(triple, diff)| StoredChange {
                        graph: name.cloned(),
                        triple: triple.map(Term::clone),
                        diff,
                    },
                )
            });
            self.look(advance, changes.collect());
        }
        outdated
    }

    /// Ends a branch's dataflow, while it is at rest.
    fn dissolve(&mut self, branch: BranchId) {
        if let Some(flow) = self.branches.get(&branch).and_then(|branch| branch.flow) {
            self.flows.dissolve(flow, &mut self.branches);
            self.clock.refresh();
        }
    }

    fn follow_time(&mut self) {
        self.clock.follow_time(self.branches.values().map(|branch| branch.blueprint.plan()));
    }
}
