//! One running cohort: reads the log, within its queries' budgets, and numbers their reports.
//!
//! A query's reports follow from its last checkpoint and the log after that. So a restart makes them all
//! again, and drops those whose `seq` is stored.

mod checkpoint;
mod inputs;
mod outbox;
mod seats;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tripletide_model::{Event, Timestamp};
use tripletide_operators::{Budget, Seeds};
use tripletide_queries::Query;
use tripletide_queries::rules::Entailment;

pub(super) use self::checkpoint::Checkpoint;
use self::inputs::Inputs;
pub(super) use self::outbox::{Outbox, Post};
pub(super) use self::seats::{Affinity, Seat};
use super::figures::Gauge;
use super::store::checkpoints::{CheckpointId, CohortId};
use super::store::log::{Entry, Place};
use super::store::queries::{Charter, QueryId};
use super::{Notify, Shared};
use crate::backgrounds::Backgrounds;
use crate::cohort::{BranchId, Cohort, Failure, Manner, Work};
use crate::service::lock;
use crate::watermark::START;
use crate::workers::Workers;
use crate::{Error, Notice};

/// The most closes that are evaluated together, and the work that they should stay under.
const LONGEST_STRIDE: usize = 1024;
const SHORT_WORK: (Duration, u64) = (Duration::from_millis(4), 200_000);
/// A checkpoint is made after this many events, and this many more for each that it would hold.
const CHECKPOINT_AFTER: (usize, usize) = (4096, 6);
/// How many rows are stored together, if reports have more.
const ROWS_TO_A_RUN: usize = 4096;
/// A close may take the time budget again for each this many events that enter with it.
const EVENTS_TO_A_BUDGET: usize = 500_000;
/// A dataflow that takes more than one part in so many of the time budget for a close is holding up the others.
const SLOW: u32 = 20;

pub(super) fn scaled(budget: Budget, events: usize) -> Budget {
    Budget { time: budget.time.saturating_mul(1 + (events / EVENTS_TO_A_BUDGET) as u32), ..budget }
}

/// A place in each of a query's streams, in the order of their names, and the watermark there.
pub(super) type Places = Vec<(Place, Timestamp)>;

pub(super) struct Runner {
    pub id: CohortId,
    pub inputs: Inputs,
    pub outbox: Outbox,
    pub cohort: Cohort,
    pub seats: HashMap<QueryId, Seat>,
    /// Every close before this has been reported.
    pub reported: Timestamp,
    /// Whether it has ever read all of the log.
    pub is_live: bool,
    /// The stored checkpoints that its queries would go on from, and the earliest of their places. The log after that must be kept.
    pub bases: Vec<CheckpointId>,
    pub secured: Places,
    /// Whether it makes a checkpoint as soon as it can.
    pub owes_checkpoint: bool,
    /// The branches of a dataflow that is holding up others.
    pub slow: Option<Vec<BranchId>>,
    budget: Budget,
    from: Timestamp,
    watches_for_axioms: bool,
    /// The entry being read, its input, and how many of its steps have been taken.
    reading: Option<(Arc<Entry>, usize, usize)>,
    /// Whether the watermark has passed more closes than the clock has made.
    has_more: bool,
    stride: usize,
    /// About how many events a restart would read again.
    since_checkpoint: usize,
    cost: Cost,
    gauge: Gauge,
    gauges: HashMap<BranchId, Gauge>,
}

#[derive(Clone, Default)]
struct Cost {
    events: u64,
    triples: u64,
    /// All the time that it has taken, and that of its dataflows.
    time: Duration,
    evaluating: Duration,
    /// The time spent on reports since the last evaluation.
    reporting: Duration,
}

impl Runner {
    /// A cohort for queries like this one, which has no seat yet.
    pub(super) fn new(
        shared: &Shared,
        workers: &Workers,
        id: CohortId,
        (charter, query): (&Charter, &Query),
        starts: Places,
        seeds: Seeds,
    ) -> Result<Self, Error> {
        let manner = Manner {
            follows_changes: true,
            is_witnessed: charter.definition.notify == Notify::Events,
            seeds: query.invents_values().then(|| Arc::new(Mutex::new(seeds))),
            sight: charter.sight(),
            ..Manner::default()
        };
        let (cohort, inputs) =
            (Cohort::new(query, manner, workers), Inputs::new(query, &starts, &shared.store)?);
        Ok(Self::of(id, cohort, inputs, shared.options.budget, charter.definition.from))
    }

    fn of(id: CohortId, cohort: Cohort, inputs: Inputs, budget: Budget, from: Option<Timestamp>) -> Self {
        let (outbox, seats, bases, cost, gauge, gauges) = Default::default();
        Self {
            id,
            secured: inputs.places(),
            inputs,
            outbox,
            cohort,
            seats,
            reported: START,
            is_live: from.is_none(),
            bases,
            owes_checkpoint: false,
            slow: None,
            budget,
            from: from.unwrap_or(START),
            watches_for_axioms: false,
            reading: None,
            has_more: false,
            stride: 1,
            since_checkpoint: 0,
            cost,
            gauge,
            gauges,
        }
    }

    fn watch_for_axioms(&mut self, backgrounds: &Backgrounds) {
        self.watches_for_axioms = backgrounds.knowledge.entailment() != Entailment::None;
    }

    /// Works for about a `slice` of time, and says whether there is more to do. Unless it `may_read`, it only
    /// finishes the entry that it has begun. It stops short at any [failure](Cohort::failures) of some of its queries.
    pub(super) fn run(&mut self, shared: &Shared, slice: Duration, may_read: bool) -> Result<bool, Error> {
        let start = Instant::now();
        let is_busy = self.work(shared, start + slice, may_read);
        self.cost.time += start.elapsed();
        self.outbox.pack().and(is_busy)
    }

    fn work(&mut self, shared: &Shared, deadline: Instant, may_read: bool) -> Result<bool, Error> {
        loop {
            if !self.report(deadline)? || !self.cohort.failures.is_empty() {
                return Ok(true);
            }
            if self.is_at_rest() {
                self.reported = self.inputs.watermark().unwrap_or(START);
                self.inputs.0.iter_mut().for_each(|input| input.reported = input.place);
                if self.is_checkpoint_due() {
                    self.checkpoint()?;
                }
                if self.slow.is_some() && may_read {
                    return Ok(true);
                }
            }
            if Instant::now() >= deadline {
                return Ok(true);
            }
            let has_read = self.read(shared, deadline, may_read)?;
            self.budget.check_rows(self.window_rows())?;
            if self.cohort.unevaluated() > 0 {
                self.evaluate()?;
            } else if !has_read {
                return Ok(false);
            }
        }
    }

    /// Whether all that it has read has been reported.
    pub(super) fn is_at_rest(&self) -> bool {
        self.reading.is_none() && !self.has_more && self.cohort.is_at_rest()
    }

    fn is_checkpoint_due(&self) -> bool {
        let size = CHECKPOINT_AFTER.1 * self.cohort.clock.events() + self.seats.len();
        self.owes_checkpoint || self.since_checkpoint >= CHECKPOINT_AFTER.0 + size
    }

    /// Reads on until there are enough closes to evaluate, and says whether it got anywhere.
    fn read(&mut self, shared: &Shared, deadline: Instant, may_read: bool) -> Result<bool, Error> {
        let (mut has_read, began_at_rest) = (false, self.is_at_rest());
        while self.cohort.unevaluated() < self.stride {
            if self.has_more {
                self.advance();
            } else if self.reading.is_some() {
                self.step();
            } else {
                // It comes to rest often, since only then can it make a checkpoint or pass its watermark on.
                let is_due = has_read && (self.is_checkpoint_due() || Instant::now() >= deadline);
                if !may_read || !began_at_rest || is_due {
                    break;
                }
                let Some((input, entry)) = self.inputs.next(self.cohort.clock.backlog(), &shared.store)?
                else {
                    self.is_live = true;
                    break;
                };
                self.since_checkpoint += entry.events.len().max(1) * self.bases.len().max(1);
                self.reading = Some((entry, input, 0));
            }
            has_read = true;
        }
        Ok(has_read)
    }

    /// An entry's steps are the watermark before it, each of its events, and the watermark after it.
    fn step(&mut self) {
        let Some((entry, input, taken)) = &mut self.reading else { return };
        let input = &mut self.inputs.0[*input];
        *taken += 1;
        match taken.checked_sub(2).map(|number| entry.events.get(number)) {
            None => input.watermark = input.watermark.max(entry.watermark_before),
            Some(Some(event)) => {
                if event.time >= self.from {
                    input.windows.iter().for_each(|window| _ = self.cohort.clock.push(*window, event));
                    self.cost.count(event);
                    if let Some(warning) =
                        self.watches_for_axioms.then(|| Notice::of_axiom_in(event)).flatten()
                    {
                        self.watches_for_axioms = false;
                        lock(&self.gauge).note(&[warning]);
                    }
                }
                input.watermark = entry.arrival.raise(input.watermark, event);
            }
            Some(None) => {
                input.watermark = input.watermark.max(entry.watermark_after);
                self.reading = None;
            }
        }
        self.advance();
    }

    fn advance(&mut self) {
        self.has_more = self.inputs.watermark().is_some_and(|watermark| self.cohort.advance(0, watermark));
    }

    /// Closes are evaluated together only while each dataflow is quick, so that its budget is that of one.
    fn evaluate(&mut self) -> Result<(), Error> {
        let (budget, count) = (self.budget, self.cohort.unevaluated().min(self.stride));
        let done = self.cohort.evaluate(count, |events| scaled(budget, events), self.window_rows())?;
        let is_quick = done.iter().all(|work| work.time < SHORT_WORK.0 && work.made < SHORT_WORK.1);
        self.stride =
            if is_quick { self.stride << usize::from(count == self.stride) } else { self.stride / 2 }
                .clamp(1, LONGEST_STRIDE);
        self.cost.reporting = Duration::ZERO;
        let has_company = self.cohort.branches().nth(1).is_some();
        let is_slow =
            |work: &&Work| has_company && count == 1 && !work.is_first && work.time > budget.time / SLOW;
        self.slow = done.iter().find(is_slow).map(|work| work.branches.clone()).or(self.slow.take());
        self.record(&done);
        Ok(())
    }

    fn record(&mut self, done: &[Work]) {
        for Work { branches, time, rows, notices, .. } in done {
            self.cost.evaluating += *time;
            for mut figures in branches.iter().filter_map(|id| self.gauges.get(id)).map(|gauge| lock(gauge)) {
                (figures.time, figures.rows) = (figures.time + *time, (*rows).max(0) as u64);
                figures.note(notices);
            }
        }
        for (branches, warning) in self.cohort.take_warnings() {
            let gauges = branches.iter().filter_map(|id| self.gauges.get(id));
            gauges.for_each(|gauge| lock(gauge).note(std::slice::from_ref(&warning)));
        }
    }

    /// Makes the reports that are ready, and says whether it has made them all.
    fn report(&mut self, deadline: Instant) -> Result<bool, Error> {
        let (start, mut made) = (Instant::now(), 0);
        while self.cohort.next_due().is_some() {
            self.cohort.report(|id, report, events| {
                let Some(seat) = self.seats.get_mut(&QueryId(id)) else { return };
                (seat.seq, made, self.since_checkpoint) = (seat.seq + 1, made + 1, self.since_checkpoint + 1);
                if seat.seq > seat.stored_seq {
                    self.outbox.add(&seat.registered, seat.seq, report, events);
                }
            });
            if self.outbox.unpacked_rows >= ROWS_TO_A_RUN || made >= ROWS_TO_A_RUN / 4 {
                made = 0;
                self.outbox.pack()?;
                if Instant::now() >= deadline {
                    // The process may have been suspended meanwhile.
                    self.cost.reporting += start.elapsed().min(Duration::from_secs(1));
                    self.check_repetition();
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn check_repetition(&mut self) {
        let repeating: Vec<_> = self.cohort.repeating().collect();
        let Err(overrun) = self.budget.check_time(self.cost.reporting / repeating.len().max(1) as u32) else {
            return;
        };
        let message = "it repeats its result at every close of a long gap in its stream";
        for member in repeating {
            let error = Error::Invalid(format!("{overrun}: {message}; ISTREAM would not"));
            self.cohort.failures.push(Failure { members: vec![vec![member]], error });
        }
    }

    /// It must be at rest.
    fn checkpoint(&mut self) -> Result<(), Error> {
        let (snapshot, places) = (self.cohort.snapshot(), self.inputs.places());
        let seqs = snapshot.members.iter().map(|(id, _)| self.seats[&QueryId(*id)].seq).collect();
        let checkpoint = Checkpoint {
            places: places.clone(),
            is_live: self.is_live,
            snapshot,
            seqs,
            seeds: self.cohort.seeds(),
        };
        let (id, body) = checkpoint.pack(self.id)?;
        self.outbox.superseded.extend(std::mem::replace(&mut self.bases, vec![id]));
        self.outbox.checkpoint = Some((id, body, places));
        (self.owes_checkpoint, self.since_checkpoint) = (false, 0);
        Ok(())
    }

    /// Makes sure that a restart need not read again what it has read so far.
    pub(super) fn secure(&mut self) {
        self.owes_checkpoint |= self.since_checkpoint > 0;
    }

    /// Whether it has reported all that its streams have up to these places.
    pub(super) fn has_reported(&self, places: &[Place]) -> bool {
        self.inputs.0.iter().zip(places).all(|(input, place)| input.reported.position >= place.position)
    }

    /// The watermark at which it next has something to do.
    pub(super) fn awaited(&self) -> Option<Timestamp> {
        self.cohort.clock.awaited(self.cohort.repeating().next().is_some())
    }

    /// Events in its windows are taken to be of the average size.
    fn window_rows(&self) -> i64 {
        (self.cohort.clock.events() as u64 * self.cost.triples / self.cost.events.max(1)) as i64
    }

    pub(super) fn show_figures(&self) {
        let figures = &mut *lock(&self.gauge);
        (figures.lag, figures.events, figures.rows) =
            (self.inputs.lag(), self.cost.events, self.window_rows() as u64);
        figures.time = self.cost.time.saturating_sub(self.cost.evaluating).max(figures.time);
    }
}

impl Cost {
    fn count(&mut self, event: &Event) {
        self.events += 1;
        self.triples += event.triples.len().max(1) as u64;
    }
}
