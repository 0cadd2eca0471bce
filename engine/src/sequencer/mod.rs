//! Puts events, watermarks, registrations and changes to the knowledge in one order, and so decides
//! what every report holds. It runs on the first worker.
//!
//! Closes are evaluated in rounds, when the owner calls [`Sequencer::deliver`]. How they fall into
//! rounds changes nothing but speed.

mod registry;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use tripletide_model::{Event, Report, Timestamp};
use tripletide_operators::Budget;
use tripletide_queries::Query;
use tripletide_queries::rules::Entailment;

use crate::backgrounds::{Backgrounds, Sight};
use crate::cohort::{Branch, Cohort, Failure, Manner, Rhythm, Turn, refuse_windows};
use crate::watermark::START;
use crate::workers::Workers;
use crate::{Change, Error, Knowledge, Notice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueryId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct EntryId(u64);

/// What the sequencer hands over.
pub(crate) enum Delivery {
    /// A report that has rows, and when its close was made.
    Report(QueryId, Report, Instant),
    /// A query has stopped.
    Failure(QueryId, Error),
    Notice(Notice),
}

pub(crate) type Sink<'a> = dyn FnMut(Delivery) -> Result<(), Error> + 'a;

struct Stream {
    name: String,
    watermark: Timestamp,
    has_ended: bool,
    /// Each cohort that reads it, and the position of the window there.
    readers: Vec<(EntryId, usize)>,
    is_output: bool,
}

struct Entry {
    cohort: Cohort,
    /// If others can join it.
    rhythm: Option<Rhythm>,
    /// The stream of each window.
    inputs: Vec<StreamId>,
    /// Present once another query reads its output. It then has one member.
    output: Option<StreamId>,
    /// Each goes after those whose output it reads.
    level: usize,
    /// Reports of one turn go in order of registration, but a producer's come before its readers'.
    rank: QueryId,
    is_stirred: bool,
    /// Reports that wait for their turn.
    made: VecDeque<(Turn, QueryId, Report, Instant)>,
}

pub(crate) struct Sequencer {
    pub workers: Workers,
    pub backgrounds: Backgrounds,
    streams: Vec<Stream>,
    stream_ids: HashMap<String, StreamId>,
    entries: BTreeMap<EntryId, Entry>,
    homes: HashMap<QueryId, EntryId>,
    by_rhythm: HashMap<Rhythm, BTreeSet<EntryId>>,
    /// The queries whose reports are events, by their names.
    writers: BTreeSet<(Box<str>, QueryId)>,
    names: HashMap<QueryId, Box<str>>,
    /// Those whose streams have moved since they were last advanced.
    stirred: BinaryHeap<Reverse<(usize, EntryId)>>,
    /// Those that may have something to deliver.
    active: BTreeSet<EntryId>,
    next_id: u64,
    /// How many times the clocks have been advanced.
    advances: u64,
    drain: bool,
    watches_for_axioms: bool,
}

impl Entry {
    fn stir(&mut self, id: EntryId, stirred: &mut BinaryHeap<Reverse<(usize, EntryId)>>) {
        if !mem::replace(&mut self.is_stirred, true) {
            stirred.push(Reverse((self.level, id)));
        }
    }

    fn evaluate(&mut self, notices: &mut Vec<Notice>) -> Result<(), Error> {
        let done = self.cohort.evaluate(usize::MAX, |_| Budget::UNLIMITED, 0)?;
        notices.extend(done.into_iter().flat_map(|work| work.notices));
        notices.extend(self.cohort.take_warnings().into_iter().map(|(_, warning)| warning));
        Ok(())
    }

    /// Makes the reports of the next turn, if there is one. Each member's come together, as if it ran alone.
    fn make_reports(&mut self) -> Option<()> {
        let (turn, start) = (self.cohort.next_due()?.turn, self.made.len());
        while let Some(due) = self.cohort.next_due().filter(|due| due.turn == turn) {
            self.cohort
                .report(|member, report, _| self.made.push_back((turn, QueryId(member), report, due.closed)));
        }
        if self.made.len() > start + 1 {
            self.made.make_contiguous()[start..].sort_by_key(|(_, member, ..)| *member);
        }
        Some(())
    }

    /// The place of its next report among those of all queries.
    fn next_place(&mut self, id: EntryId) -> Option<Reverse<(Turn, QueryId, usize, EntryId)>> {
        while self.made.is_empty() {
            self.make_reports()?;
        }
        let (turn, member, ..) = self.made.front()?;
        Some(Reverse((*turn, if self.output.is_some() { self.rank } else { *member }, self.level, id)))
    }
}

impl Sequencer {
    pub(crate) fn new(knowledge: Knowledge, workers: Workers, drain: bool) -> Self {
        let (streams, stream_ids, entries, homes, by_rhythm, writers, names, stirred, active) =
            Default::default();
        Self {
            workers,
            watches_for_axioms: knowledge.entailment() != Entailment::None,
            backgrounds: Backgrounds::new(knowledge),
            streams,
            stream_ids,
            entries,
            homes,
            by_rhythm,
            writers,
            names,
            stirred,
            active,
            next_id: 0,
            advances: 0,
            drain,
        }
    }

    pub(crate) fn stream(&mut self, name: &str) -> StreamId {
        if let Some(id) = self.stream_ids.get(name) {
            return *id;
        }
        self.streams.push(Stream {
            name: name.into(),
            watermark: START,
            has_ended: false,
            readers: Vec::new(),
            is_output: false,
        });
        *self.stream_ids.entry(name.into()).or_insert(StreamId(self.streams.len() - 1))
    }

    /// Each plan, in order of registration, with its first query.
    pub(crate) fn branches(&self) -> Vec<(QueryId, &Branch)> {
        let branches = self.entries.values().flat_map(|entry| entry.cohort.branches());
        let mut branches: Vec<_> =
            branches.filter_map(|(_, branch)| Some((QueryId(branch.members().min()?), branch))).collect();
        branches.sort_by_key(|(id, _)| *id);
        branches
    }

    /// Answers a query that has no windows, for the knowledge as it is.
    pub(crate) fn answer(&mut self, query: &Query) -> Result<Report, Error> {
        refuse_windows(query)?;
        let mut cohort = Cohort::new(query, Manner { is_one_shot: true, ..Manner::default() }, &self.workers);
        cohort.admit(0, query, 0, &mut self.backgrounds)?;
        cohort.warnings(0).for_each(|warning| self.backgrounds.tell(warning));
        cohort.answer(Timestamp::now(), Vec::new(), Budget::UNLIMITED)
    }

    /// Gives an event to the windows on its stream. Says whether it is too late for some close.
    pub(crate) fn push(&mut self, stream: StreamId, event: Event) -> bool {
        if self.watches_for_axioms
            && let Some(warning) = Notice::of_axiom_in(&event)
        {
            self.watches_for_axioms = false;
            self.backgrounds.tell(warning);
        }
        self.distribute(stream, event)
    }

    fn distribute(&mut self, stream: StreamId, event: Event) -> bool {
        let (event, mut is_late) = (Arc::new(event), false);
        self.visit_readers(stream, |entry, window| is_late |= entry.cohort.clock.push(window, &event));
        is_late
    }

    fn visit_readers(&mut self, stream: StreamId, mut visit: impl FnMut(&mut Entry, usize)) {
        for (id, window) in &self.streams[stream.0].readers {
            let Some(entry) = self.entries.get_mut(id) else { continue };
            entry.stir(*id, &mut self.stirred);
            visit(entry, *window);
        }
    }

    /// Promises that a stream has no more events before `watermark`. Takes effect at the next advance.
    pub(crate) fn set_watermark(&mut self, stream: StreamId, watermark: Timestamp) {
        if watermark > self.streams[stream.0].watermark {
            self.streams[stream.0].watermark = watermark;
            self.visit_readers(stream, |_, _| {});
        }
    }

    /// Promises that a stream has no more events at all.
    pub(crate) fn end(&mut self, stream: StreamId) {
        self.streams[stream.0].has_ended = true;
        self.visit_readers(stream, |_, _| {});
    }

    /// The streams that are not some query's output.
    pub(crate) fn sources(&self) -> Vec<StreamId> {
        (0..self.streams.len()).filter(|stream| !self.streams[*stream].is_output).map(StreamId).collect()
    }

    /// Makes every close that the watermarks have passed.
    pub(crate) fn advance(&mut self, sink: &mut Sink<'_>) -> Result<(), Error> {
        loop {
            self.advances += 1;
            let mut unfinished = Vec::new();
            while let Some(Reverse((_, id))) = self.stirred.pop() {
                unfinished.extend(self.advance_one(id)?.then_some(id));
            }
            if unfinished.is_empty() {
                return Ok(());
            }
            unfinished.into_iter().for_each(|id| self.stir(id));
            self.deliver(sink)?;
        }
    }

    fn stir(&mut self, id: EntryId) {
        self.entries.get_mut(&id).into_iter().for_each(|entry| entry.stir(id, &mut self.stirred));
    }

    fn advance_one(&mut self, id: EntryId) -> Result<bool, Error> {
        let Some(entry) = self.entries.get_mut(&id) else { return Ok(false) };
        entry.is_stirred = false;
        let inputs = entry.inputs.iter().map(|input| &self.streams[input.0]);
        let Some(watermark) = inputs.clone().map(|input| input.watermark).min() else { return Ok(false) };
        if inputs.clone().all(|input| input.has_ended) {
            entry.cohort.clock.end(self.drain);
        }
        let was_at_rest = entry.cohort.is_at_rest();
        let has_more = entry.cohort.advance(self.advances, watermark);
        if was_at_rest && !entry.cohort.is_at_rest() {
            self.active.insert(id);
        }
        entry.cohort.feed_ahead(watermark)?;

        // The queries that read this one cannot move until its reports are made.
        if let Some(output) = entry.output.filter(|output| !self.streams[output.0].readers.is_empty()) {
            let (start, has_finished) = (entry.made.len(), entry.cohort.clock.has_finished(watermark));
            entry.evaluate(&mut self.backgrounds.notices)?;
            while entry.make_reports().is_some() {}
            let events: Vec<_> =
                entry.made.range(start..).flat_map(|(.., report, _)| report.events()).collect();
            events.into_iter().for_each(|event| _ = self.distribute(output, event));
            if !has_more {
                self.set_watermark(output, watermark);
                has_finished.then(|| self.end(output));
            }
        }
        Ok(has_more)
    }

    /// Evaluates the closes that have been made, and hands over their reports in order.
    pub(crate) fn deliver(&mut self, sink: &mut Sink<'_>) -> Result<(), Error> {
        let (active, mut places) = (mem::take(&mut self.active), BinaryHeap::new());
        for id in &active {
            let Some(entry) = self.entries.get_mut(id) else { continue };
            entry.evaluate(&mut self.backgrounds.notices)?;
            places.extend(entry.next_place(*id));
        }
        self.backgrounds.notices.drain(..).try_for_each(|notice| sink(Delivery::Notice(notice)))?;
        while let Some(Reverse((.., id))) = places.pop() {
            let Some(entry) = self.entries.get_mut(&id) else { continue };
            if let Some((_, member, report, closed)) = entry.made.pop_front() {
                sink(Delivery::Report(member, report, closed))?;
            }
            places.extend(entry.next_place(id));
        }

        for id in active {
            let failures = self.entries.get_mut(&id).map(|entry| mem::take(&mut entry.cohort.failures));
            for Failure { members, error } in failures.into_iter().flatten() {
                let (reason, mut error) = (error.to_string(), Some(error));
                for member in members.concat().into_iter().map(QueryId) {
                    self.unregister(member);
                    sink(Delivery::Failure(
                        member,
                        error.take().unwrap_or_else(|| Error::QueryStopped(reason.clone())),
                    ))?;
                }
            }
            self.join_elders(id);
        }
        Ok(())
    }

    /// Changes the knowledge. Closes that were made before see it as it was.
    pub(crate) fn update(&mut self, change: Change, sink: &mut Sink<'_>) -> Result<(), Error> {
        self.deliver(sink)?;
        // The closure of everything is kept even while no query reads it, so that bad rules are refused.
        let everything = self.backgrounds.everything(&Sight::default(), false);
        let branches = self.entries.values().flat_map(|entry| entry.cohort.branches());
        let read: BTreeSet<_> = branches.flat_map(|(_, branch)| branch.dataset.views()).collect();
        self.backgrounds.retain(|view| *view == everything || read.contains(view));
        if change.rules.is_some() && self.entries.is_empty() {
            self.backgrounds.close(&everything)?;
        }
        let had_entailment = self.backgrounds.knowledge.entailment() != Entailment::None;
        let (effect, _) = self.backgrounds.apply(change.into())?;
        self.watches_for_axioms |=
            !had_entailment && self.backgrounds.knowledge.entailment() != Entailment::None;
        self.advances += 1;
        for (id, Entry { cohort, .. }) in &mut self.entries {
            let outdated = cohort.follow(self.advances, &effect, &mut self.backgrounds);
            let members = outdated.into_iter().filter_map(|id| cohort.branch(id)).flat_map(Branch::members);
            members
                .flat_map(|member| cohort.warnings(member))
                .for_each(|warning| self.backgrounds.tell(warning));
            self.active.insert(*id);
        }
        self.deliver(sink)
    }
}
