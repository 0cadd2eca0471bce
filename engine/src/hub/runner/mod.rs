//! One running query: reads the log, within its budget, and numbers its reports.
//!
//! Its reports follow from its last checkpoint and the log after that. So a restart makes them all
//! again, and drops those whose `seq` is stored.

mod inputs;
mod witness;

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tripletide_model::{Event, Report, Timestamp};
use tripletide_operators::{Budget, Seeds};
use tripletide_queries::Query;
use tripletide_queries::rules::Entailment;

use self::inputs::Inputs;
use self::witness::Witness;
use super::queries::{Registered, Status};
use super::rights::Reads;
use super::store::log::{Entry, Place};
use super::store::parcel::{Parcel, pack, unpack};
use super::store::queries::{Charter, pack_reports};
use super::{Notify, Numbered, Shared};
use crate::backgrounds::{Backgrounds, Effect};
use crate::service::lock;
use crate::snapshot::{Outline, Snapshot};
use crate::standing::{Manner, Standing};
use crate::watermark::START;
use crate::workers::Workers;
use crate::{Error, Notice, Part};

/// The most closes that are evaluated together, and the work that they should stay under.
const LONGEST_STRIDE: usize = 1024;
const SHORT_WORK: (Duration, u64) = (Duration::from_millis(4), 200_000);
/// A checkpoint is made after this many events, and this many more for each that it would hold.
const CHECKPOINT_AFTER: (usize, usize) = (4096, 6);
/// How many rows are stored together, if reports have more.
const ROWS_TO_A_RUN: usize = 4096;
/// A close may take the time budget again for each this many events that enter with it.
const EVENTS_TO_A_BUDGET: usize = 500_000;
const MOST_NOTICES: usize = 20;

pub(super) fn scaled(budget: Budget, events: usize) -> Budget {
    Budget { time: budget.time.saturating_mul(1 + (events / EVENTS_TO_A_BUDGET) as u32), ..budget }
}

/// A place in each of a query's streams, in the order of their names, and the watermark there.
pub(super) type Places = Vec<(Place, Timestamp)>;

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    places: Places,
    seq: u64,
    is_live: bool,
    outline: Outline,
}

/// What a query has made that is yet to be stored.
#[derive(Default)]
pub(super) struct Outbox {
    /// Runs of reports, each with its last `seq`.
    pub reports: Vec<(u64, Vec<u8>)>,
    /// For its output stream.
    pub events: Vec<Arc<Event>>,
    pub checkpoint: Option<(Places, Vec<u8>)>,
    pub notices: Vec<Notice>,
}

pub(super) struct Runner {
    pub inputs: Inputs,
    pub outbox: Outbox,
    /// Every close before this has been reported.
    pub reported: Timestamp,
    /// Whether it has ever read all of the log.
    pub is_live: bool,
    /// Whether it makes a checkpoint as soon as it can.
    pub owes_checkpoint: bool,
    pub standing: Standing,
    workers: Workers,
    budget: Budget,
    notify: Notify,
    from: Timestamp,
    has_output: bool,
    witness: Option<Witness>,
    watches_for_axioms: bool,
    /// The entry being read, its input, and how many of its steps have been taken.
    reading: Option<(Arc<Entry>, usize, usize)>,
    /// Whether the watermark has passed more closes than the clock has made.
    has_more: bool,
    stride: usize,
    seq: u64,
    /// Reports up to this one were stored before a restart.
    stored_seq: u64,
    unpacked: (Vec<Numbered>, usize),
    since_checkpoint: usize,
    cost: Cost,
}

#[derive(Default)]
struct Cost {
    events: u64,
    triples: u64,
    time: Duration,
    /// The rows that its operators hold.
    rows: i64,
    /// The time spent on reports since the last evaluation.
    reporting: Duration,
}

impl Runner {
    pub(super) fn new(
        shared: &Shared,
        backgrounds: &mut Backgrounds,
        charter: &Charter,
        query: &Query,
        starts: &[(Place, Timestamp)],
        seeds: Seeds,
    ) -> Result<Self, Error> {
        let mut workers = Workers::start(1)?;
        let seeds = Some(Arc::new(Mutex::new(seeds)));
        let manner = Manner { follows_changes: true, seeds, sight: charter.sight(), ..Manner::default() };
        let standing = Standing::new(query, manner, backgrounds, &mut workers);
        let notices = backgrounds.take_notices();
        let notify = charter.definition.notify;
        Ok(Self {
            standing: standing?,
            inputs: Inputs::new(query, starts, &shared.store)?,
            outbox: Outbox { notices, ..Outbox::default() },
            reported: START,
            is_live: charter.definition.from.is_none(),
            owes_checkpoint: false,
            workers,
            budget: shared.options.budget,
            notify,
            from: charter.definition.from.unwrap_or(START),
            has_output: charter.output.is_some(),
            witness: (notify == Notify::Events).then(|| Witness::new(query)),
            watches_for_axioms: backgrounds.knowledge.entailment() != Entailment::None,
            reading: None,
            has_more: false,
            stride: 1,
            seq: 0,
            stored_seq: 0,
            unpacked: (Vec::new(), 0),
            since_checkpoint: 0,
            cost: Cost::default(),
        })
    }

    /// Goes back to a query's checkpoint, and gives its places too.
    pub(super) fn restore(
        shared: &Shared,
        backgrounds: &mut Backgrounds,
        registered: &Registered,
    ) -> Result<(Self, Places), Error> {
        let query = registered.charter.definition.parse(&shared.options.parser, &registered.name)?;
        let body = shared.store.read(|db| registered.id.checkpoint(db))?;
        let Parcel { header: Checkpoint { places, seq, is_live, outline }, events, rows } = unpack(&body)?;
        let mut runner =
            Self::new(shared, backgrounds, &registered.charter, &query, &places, outline.to_seeds())?;
        (runner.seq, runner.is_live, runner.stored_seq) =
            (seq, is_live, lock(&registered.status).record.stored.seq);
        events.iter().for_each(|event| runner.cost.count(event));
        let (snapshot, Self { standing, workers, witness, .. }) =
            (Snapshot { outline, events, rows }, &mut runner);
        // It has fitted its budget before.
        let (restored, usage) = Budget::UNLIMITED.meter(0, || standing.restore(snapshot, workers))?;
        if let Some(witness) = witness {
            witness.closes.push_back(Arc::new(standing.clock.contents(START)));
            witness.close();
        }
        runner.cost.rows = usage.held;
        restored.map(|()| (runner, places))
    }

    /// Works for about a `slice` of time, and says whether there is more to do. Unless it `may_read`,
    /// it only finishes the entry that it has begun.
    pub(super) fn run(&mut self, shared: &Shared, slice: Duration, may_read: bool) -> Result<bool, Error> {
        let start = Instant::now();
        let is_busy = self.work(shared, start + slice, may_read);
        self.cost.time += start.elapsed();
        self.pack_reports().and(is_busy)
    }

    fn work(&mut self, shared: &Shared, deadline: Instant, may_read: bool) -> Result<bool, Error> {
        loop {
            if !self.report(deadline)? {
                return Ok(true);
            }
            if let Some(failure) = self.standing.failure.take() {
                return Err(failure);
            }
            if self.is_at_rest() {
                self.reported = self.inputs.watermark().unwrap_or(START);
                self.inputs.0.iter_mut().for_each(|input| input.reported = input.place);
                if self.is_checkpoint_due() {
                    self.checkpoint()?;
                }
            }
            if Instant::now() >= deadline {
                return Ok(true);
            }
            let has_read = self.read(shared, deadline, may_read)?;
            self.budget.check_rows(self.rows())?;
            if !self.standing.closes.is_empty() {
                self.evaluate()?;
            } else if !has_read {
                return Ok(false);
            }
        }
    }

    /// Whether all that it has read has been reported.
    fn is_at_rest(&self) -> bool {
        self.reading.is_none()
            && !self.has_more
            && self.standing.closes.is_empty()
            && !self.standing.has_report()
    }

    fn is_checkpoint_due(&self) -> bool {
        self.owes_checkpoint
            || self.since_checkpoint >= CHECKPOINT_AFTER.0 + CHECKPOINT_AFTER.1 * self.standing.clock.events()
    }

    /// Reads on until there are enough closes to evaluate, and says whether it got anywhere.
    fn read(&mut self, shared: &Shared, deadline: Instant, may_read: bool) -> Result<bool, Error> {
        let (mut has_read, began_at_rest) = (false, self.is_at_rest());
        while self.standing.closes.len() < self.stride {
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
                let Some((input, entry)) = self.inputs.next(self.standing.clock.backlog(), &shared.store)?
                else {
                    self.is_live = true;
                    break;
                };
                self.since_checkpoint += entry.events.len().max(1);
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
                    input.windows.iter().for_each(|window| _ = self.standing.clock.push(*window, event));
                    self.cost.count(event);
                    if let Some(warning) =
                        self.watches_for_axioms.then(|| Notice::of_axiom_in(event)).flatten()
                    {
                        self.watches_for_axioms = false;
                        self.outbox.notices.push(warning);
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
        self.has_more = self.inputs.watermark().is_some_and(|watermark| self.standing.advance(0, watermark));
    }

    /// Closes are evaluated together only while that is quick, so that the budget is that of one.
    fn evaluate(&mut self) -> Result<(), Error> {
        let (start, held) = (Instant::now(), self.rows());
        let Self { standing, workers, stride, outbox, witness, .. } = self;
        let closes = standing.closes.iter().take(*stride);
        let entering =
            closes.clone().flat_map(|close| &close.windows).map(|window| window.entering.len()).sum();
        let is_full_stride = closes.len() == *stride;
        witness.iter_mut().for_each(|witness| witness.closes.extend(closes.clone().cloned()));
        let (settled, usage) = scaled(self.budget, entering).meter(held, || {
            standing.feed_up_to(*stride, workers);
            workers.settle().map(|()| standing.collect(workers, &mut outbox.notices))
        })?;
        let is_quick = start.elapsed() < SHORT_WORK.0 && usage.made < SHORT_WORK.1;
        *stride = if is_quick { *stride << usize::from(is_full_stride) } else { *stride / 2 }
            .clamp(1, LONGEST_STRIDE);
        outbox.notices.drain(..outbox.notices.len().saturating_sub(MOST_NOTICES));
        (self.cost.rows, self.cost.reporting) = (self.cost.rows + usage.held, Duration::ZERO);
        settled
    }

    /// Makes the reports that are ready, and says whether it has made them all.
    fn report(&mut self, deadline: Instant) -> Result<bool, Error> {
        let start = Instant::now();
        while self.standing.has_report() {
            let tick = self.standing.reporter.next_tick;
            let Some(report) = self.standing.reporter.next().map(|made| made.report) else { break };
            if let Some(witness) = self.witness.as_mut().filter(|_| self.standing.reporter.next_tick > tick) {
                witness.close();
            }
            if report.is_empty() {
                continue;
            }
            self.seq += 1;
            self.since_checkpoint += 1;
            if self.seq > self.stored_seq {
                self.post(report);
            }
            if self.unpacked.1 >= ROWS_TO_A_RUN || self.seq.is_multiple_of(1024) {
                self.pack_reports()?;
                if Instant::now() >= deadline {
                    // The process may have been suspended meanwhile.
                    self.cost.reporting += start.elapsed().min(Duration::from_secs(1));
                    let message = "it repeats its result at every close of a long gap in its stream";
                    return self.budget.check_time(self.cost.reporting).map(|()| false).map_err(|overrun| {
                        Error::Invalid(format!("{overrun}: {message}; ISTREAM would not"))
                    });
                }
            }
        }
        Ok(true)
    }

    fn post(&mut self, mut report: Report) {
        if self.has_output {
            self.outbox.events.extend(report.events().into_iter().map(Arc::new));
        }
        let events = self.witness.as_ref().map(|witness| witness.events(&report)).unwrap_or_default();
        if self.notify == Notify::Signal {
            (report.rows, report.removed) = (Vec::new(), None);
        }
        self.unpacked.1 +=
            4 + report.rows.len() + events.iter().map(|event| event.triples.len()).sum::<usize>();
        self.unpacked.0.push(Numbered { seq: self.seq, report, events });
    }

    fn pack_reports(&mut self) -> Result<(), Error> {
        let (reports, _) = mem::take(&mut self.unpacked);
        if let Some(last) = reports.last() {
            self.outbox.reports.push((last.seq, pack_reports(&reports)?));
        }
        Ok(())
    }

    /// It must be at rest.
    fn checkpoint(&mut self) -> Result<(), Error> {
        let Snapshot { outline, events, rows } = self.standing.snapshot();
        let header =
            Checkpoint { places: self.inputs.places(), seq: self.seq, is_live: self.is_live, outline };
        let body = pack(&header, &events, &rows)?;
        self.outbox.checkpoint = Some((header.places, body));
        (self.owes_checkpoint, self.since_checkpoint) = (false, 0);
        Ok(())
    }

    /// Makes sure that a restart need not read again what it has read so far.
    pub(super) fn secure(&mut self) {
        self.owes_checkpoint |= self.since_checkpoint > 0;
    }

    /// Keeps up with a change to the knowledge, while it is at rest. If it can tell the difference,
    /// it owes a checkpoint, since the log before now would no longer give the same reports.
    pub(super) fn follow(&mut self, effect: &Effect, backgrounds: &mut Backgrounds) -> Result<(), Error> {
        let before = self.standing.build.dataflow;
        let followed = self.standing.follow(0, effect, backgrounds, &mut self.workers);
        self.outbox.notices.extend(backgrounds.take_notices());
        if self.standing.build.dataflow != before {
            self.witness = self.witness.take().map(|_| Witness::new(&self.standing.query));
            (self.cost.rows, self.stride, self.owes_checkpoint) = (0, 1, true);
            self.watches_for_axioms = backgrounds.knowledge.entailment() != Entailment::None;
        }
        self.owes_checkpoint |= !self.standing.closes.is_empty();
        followed
    }

    /// The streams and graphs that go into its reports.
    pub(super) fn reads(&self) -> Reads {
        let (mut reads, build) = (Reads::named_by(&self.standing.query), &self.standing.build);
        if build.blueprint.plan.patterns().any(|pattern| pattern.stored && pattern.graph.is_none()) {
            reads.add_graphs(&build.dataset.default.parts);
        }
        if build.blueprint.sources.reasons() {
            reads.add_graphs(&build.dataset.premises.parts);
        }
        let named: Vec<_> = build.dataset.named.iter().map(|(name, _)| Part::Named(name.clone())).collect();
        reads.add_graphs(&named);
        reads
    }

    /// Whether it has reported all that its streams have up to these places.
    pub(super) fn has_reported(&self, places: &[Place]) -> bool {
        self.inputs.0.iter().zip(places).all(|(input, place)| input.reported.position >= place.position)
    }

    /// The watermark at which it next has something to do.
    pub(super) fn awaited(&self) -> Option<Timestamp> {
        self.standing.clock.awaited(self.standing.reporter.repeats_result())
    }

    /// Events in its windows are taken to be of the average size.
    fn rows(&self) -> i64 {
        self.cost.rows
            + (self.standing.clock.events() as u64 * self.cost.triples / self.cost.events.max(1)) as i64
    }

    pub(super) fn show_figures(&mut self, status: &mut Status) {
        (status.lag, status.events, status.time) = (self.inputs.lag(), self.cost.events, self.cost.time);
        status.rows = self.rows().max(0) as u64;
        for notice in self.outbox.notices.drain(..).map(|notice| notice.to_string()) {
            if !status.notices.contains(&notice) {
                status.notices.drain(..status.notices.len().saturating_sub(MOST_NOTICES - 1));
                status.notices.push_back(notice);
            }
        }
    }
}

impl Cost {
    fn count(&mut self, event: &Event) {
        self.events += 1;
        self.triples += event.triples.len().max(1) as u64;
    }
}
