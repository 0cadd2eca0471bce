//! Puts events, watermarks, registrations and changes to the knowledge in one order, and so decides
//! what every report holds. It runs on the first worker.
//!
//! Closes are evaluated in rounds, when the owner calls [`Sequencer::deliver`]. How they fall into
//! rounds changes nothing but speed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use tripletide_model::{Event, Form, Report, Timestamp};
use tripletide_queries::rules::Entailment;
use tripletide_queries::{Query, Shape};

use crate::backgrounds::{Backgrounds, Sight};
use crate::family::Family;
use crate::network::producers_first;
use crate::standing::{Manner, Standing, refuse_windows};
use crate::watermark::START;
use crate::workers::Workers;
use crate::{Change, Error, Knowledge, Notice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueryId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamId(usize);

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
    watermark: Timestamp,
    has_ended: bool,
    /// The position of each query that reads it, and of the window in that query.
    readers: Vec<(usize, usize)>,
    is_output: bool,
}

struct Entry {
    id: QueryId,
    /// Reports of one turn go in order of registration, but a producer's come before its readers'.
    rank: QueryId,
    standing: Standing,
    /// If others can share its plan.
    shape: Option<Arc<Shape>>,
    /// The stream of each window.
    inputs: Vec<StreamId>,
    output: Option<StreamId>,
}

/// Where a new query runs.
enum Home {
    Own,
    Family(usize),
    NewFamily(Family),
}

pub(crate) struct Sequencer {
    workers: Workers,
    pub backgrounds: Backgrounds,
    streams: Vec<Stream>,
    stream_ids: HashMap<String, StreamId>,
    /// Each after those whose output it reads.
    entries: Vec<Entry>,
    next_id: u64,
    /// How many times the clocks have been advanced.
    advances: u64,
    drain: bool,
    watches_for_axioms: bool,
}

impl Sequencer {
    pub(crate) fn new(knowledge: Knowledge, workers: usize, drain: bool) -> Result<Self, Error> {
        Ok(Self {
            workers: Workers::start(workers)?,
            watches_for_axioms: knowledge.entailment() != Entailment::None,
            backgrounds: Backgrounds::new(knowledge),
            streams: Vec::new(),
            stream_ids: HashMap::default(),
            entries: Vec::new(),
            next_id: 0,
            advances: 0,
            drain,
        })
    }

    pub(crate) fn stream(&mut self, name: &str) -> StreamId {
        if let Some(id) = self.stream_ids.get(name) {
            return *id;
        }
        self.streams.push(Stream {
            watermark: START,
            has_ended: false,
            readers: Vec::new(),
            is_output: false,
        });
        *self.stream_ids.entry(name.into()).or_insert(StreamId(self.streams.len() - 1))
    }

    pub(crate) fn standing(&self) -> impl Iterator<Item = (QueryId, &Standing)> {
        self.entries.iter().map(|entry| (entry.id, &entry.standing))
    }

    pub(crate) fn register(&mut self, query: &Query, manner: Manner) -> Result<QueryId, Error> {
        self.next_id += 1;
        let id = QueryId(self.next_id);
        if !query.can_share() || manner.is_inspected {
            return self.add(id, query, None, None, manner).map(|()| id);
        }
        let shape = Arc::new(query.shape());
        let position = match self.home_for(query, &shape) {
            Home::Own => return self.add(id, query, Some(shape), None, manner).map(|()| id),
            Home::Family(position) => position,
            Home::NewFamily(family) => {
                self.add(id, query, Some(Arc::clone(&shape)), Some(family), manner)?;
                // Nothing reads a family, so a new one is last.
                self.entries.len() - 1
            }
        };
        self.entries[position].standing.admit(id.0, query, &shape, &mut self.backgrounds);
        Ok(id)
    }

    /// A query sees only the events that come after it, so it can share only a clock that is as new.
    fn home_for(&self, query: &Query, shape: &Arc<Shape>) -> Home {
        let (mut varying, mut alike) = (vec![false; shape.constants.len()], 0);
        for (position, Entry { standing, shape: theirs, .. }) in self.entries.iter().enumerate().rev() {
            let is_alike =
                |theirs: &&Arc<Shape>| theirs.outline == shape.outline && standing.clock.is_as_new();
            let Some(theirs) = theirs.as_ref().filter(is_alike) else { continue };
            match &standing.reporter.family {
                Some(family) if family.covers(shape) => return Home::Family(position),
                Some(family) => {
                    varying.iter_mut().zip(&family.varying).for_each(|(ours, theirs)| *ours |= theirs)
                }
                None => {}
            }
            (varying, alike) = (shape.varying_with(theirs, &varying), alike + 1);
        }
        // Parameters count as patterns, and may take a query past the limit.
        if alike < Shape::OWN_PLANS || query.with_parameters(&varying).is_err() {
            Home::Own
        } else {
            Home::NewFamily(Family::new(Arc::clone(shape), varying))
        }
    }

    fn add(
        &mut self,
        id: QueryId,
        query: &Query,
        shape: Option<Arc<Shape>>,
        family: Option<Family>,
        manner: Manner,
    ) -> Result<(), Error> {
        let order = producers_first(
            &self.entries.iter().map(|entry| &entry.standing.query).chain([query]).collect::<Vec<_>>(),
        )?;
        let mut standing =
            Standing::for_family(query, family, manner, &mut self.backgrounds, &mut self.workers)?;
        if query.windows().is_empty() {
            standing.look(self.advances, Vec::new());
        }
        let inputs = query.windows().iter().map(|window| self.stream(&window.stream)).collect();
        let output = (query.heading().form == Form::Graph && !query.windows().is_empty())
            .then(|| self.stream(query.name()));
        let entry = Entry { id, rank: id, standing, shape, inputs, output };
        let mut entries: Vec<_> = self.entries.drain(..).chain([entry]).map(Some).collect();
        self.entries = order.into_iter().filter_map(|position| entries[position].take()).collect();
        self.connect();
        Ok(())
    }

    pub(crate) fn unregister(&mut self, id: QueryId) -> Result<(), Error> {
        let has_it = |entry: &Entry| {
            entry.standing.reporter.family.as_ref().map_or(entry.id == id, |family| family.has(id.0))
        };
        let Some(position) = self.entries.iter().position(has_it) else { return Ok(()) };
        if let Some(family) = &mut self.entries[position].standing.reporter.family {
            family.remove(id.0);
            if !family.is_empty() {
                return Ok(());
            }
        }
        let dataflow = self.entries.remove(position).standing.build.dataflow;
        self.connect();
        self.workers.remove(dataflow)
    }

    fn connect(&mut self) {
        let mut first = QueryId(u64::MAX);
        for entry in self.entries.iter_mut().rev() {
            first = first.min(entry.id);
            entry.rank = first;
        }
        self.streams.iter_mut().for_each(|stream| (stream.readers, stream.is_output) = (Vec::new(), false));
        for (position, entry) in self.entries.iter().enumerate() {
            for (window, stream) in entry.inputs.iter().enumerate() {
                self.streams[stream.0].readers.push((position, window));
            }
            entry.output.into_iter().for_each(|output| self.streams[output.0].is_output = true);
        }
    }

    /// Answers a query that has no windows, for the knowledge as it is.
    pub(crate) fn answer(&mut self, query: &Query) -> Result<Report, Error> {
        refuse_windows(query)?;
        let manner = Manner { is_one_shot: true, ..Manner::default() };
        let mut standing = Standing::new(query, manner, &mut self.backgrounds, &mut self.workers)?;
        let answer =
            standing.answer(Timestamp::now(), Vec::new(), &mut self.workers, &mut self.backgrounds.notices);
        self.workers.remove(standing.build.dataflow).and(answer)
    }

    /// Gives an event to the windows on its stream. Says whether it is too late for some close.
    pub(crate) fn push(&mut self, stream: StreamId, event: Event) -> bool {
        if self.watches_for_axioms
            && let Some(warning) = Notice::of_axiom_in(&event)
        {
            self.watches_for_axioms = false;
            self.backgrounds.tell(warning);
        }
        distribute(&self.streams[stream.0], &mut self.entries, 0, event)
    }

    /// Promises that a stream has no more events before `watermark`. Takes effect at the next advance.
    pub(crate) fn set_watermark(&mut self, stream: StreamId, watermark: Timestamp) {
        let stream = &mut self.streams[stream.0];
        stream.watermark = stream.watermark.max(watermark);
    }

    /// Promises that a stream has no more events at all.
    pub(crate) fn end(&mut self, stream: StreamId) {
        self.streams[stream.0].has_ended = true;
    }

    /// The streams that are not some query's output.
    pub(crate) fn sources(&self) -> Vec<StreamId> {
        (0..self.streams.len()).filter(|stream| !self.streams[*stream].is_output).map(StreamId).collect()
    }

    /// Makes every close that the watermarks have passed.
    pub(crate) fn advance(&mut self, sink: &mut Sink<'_>) -> Result<(), Error> {
        loop {
            self.advances += 1;
            let mut has_more = false;
            for position in 0..self.entries.len() {
                has_more |= self.advance_one(position)?;
            }
            if !has_more {
                return Ok(());
            }
            self.deliver(sink)?;
        }
    }

    fn advance_one(&mut self, position: usize) -> Result<bool, Error> {
        let (earlier, later) = self.entries.split_at_mut(position + 1);
        let Entry { standing, inputs, output, .. } = &mut earlier[position];
        let inputs = inputs.iter().map(|input| &self.streams[input.0]);
        let Some(watermark) = inputs.clone().map(|input| input.watermark).min() else { return Ok(false) };
        if inputs.clone().all(|input| input.has_ended) {
            standing.clock.end(self.drain);
        }
        let has_more = standing.advance(self.advances, watermark);

        // The queries that read this one cannot move until its reports are made.
        if let Some(output) =
            output.map(|output| &mut self.streams[output.0]).filter(|output| !output.readers.is_empty())
        {
            if standing.feed(&mut self.workers) {
                self.workers.settle()?;
                standing.collect(&mut self.workers, &mut self.backgrounds.notices);
            }
            standing.reporter.report_early(|report| {
                for event in report.events() {
                    distribute(output, later, position + 1, event);
                }
            });
            if !has_more {
                output.watermark = output.watermark.max(watermark);
                output.has_ended |= standing.clock.has_finished(watermark);
            }
        }
        Ok(has_more)
    }

    /// Evaluates the closes that have been made, and hands over their reports in order.
    pub(crate) fn deliver(&mut self, sink: &mut Sink<'_>) -> Result<(), Error> {
        let fed: Vec<_> = (0..self.entries.len())
            .filter(|position| self.entries[*position].standing.feed(&mut self.workers))
            .collect();
        self.workers.settle()?;
        for position in fed {
            self.entries[position].standing.collect(&mut self.workers, &mut self.backgrounds.notices);
        }
        self.backgrounds.notices.drain(..).try_for_each(|notice| sink(Delivery::Notice(notice)))?;

        let turn = |position: usize, entry: &mut Entry| {
            let (turn, member) = entry.standing.reporter.next_turn()?;
            Some(Reverse((turn, member.map_or(entry.rank, QueryId), position)))
        };
        let mut turns: BinaryHeap<_> = self
            .entries
            .iter_mut()
            .enumerate()
            .filter_map(|(position, entry)| turn(position, entry))
            .collect();
        while let Some(Reverse((.., position))) = turns.pop() {
            let entry = &mut self.entries[position];
            if let Some(made) = entry.standing.reporter.next().filter(|made| !made.report.is_empty()) {
                sink(Delivery::Report(made.member.map_or(entry.id, QueryId), made.report, made.closed))?;
            }
            turns.extend(turn(position, entry));
        }

        while let Some((error, entry)) =
            self.entries.iter_mut().find_map(|entry| Some((entry.standing.failure.take()?, entry)))
        {
            let family = entry.standing.reporter.family.as_ref();
            let ids = family.map_or(vec![entry.id], |family| family.members().map(QueryId).collect());
            let (reason, mut error) = (error.to_string(), Some(error));
            for id in ids {
                self.unregister(id)?;
                sink(Delivery::Failure(
                    id,
                    error.take().unwrap_or_else(|| Error::QueryStopped(reason.clone())),
                ))?;
            }
        }
        Ok(())
    }

    /// Changes the knowledge. Closes that were made before see it as it was.
    pub(crate) fn update(&mut self, change: Change, sink: &mut Sink<'_>) -> Result<(), Error> {
        self.deliver(sink)?;
        // The closure of everything is kept even while no query reads it, so that bad rules are refused.
        let everything = self.backgrounds.everything(&Sight::default(), false);
        let is_read = |view: &_| {
            self.entries.iter().any(|entry| entry.standing.build.dataset.views().any(|read| read == view))
        };
        self.backgrounds.retain(|view| *view == everything || is_read(view));
        if change.rules.is_some() && self.entries.is_empty() {
            self.backgrounds.close(&everything)?;
        }
        let had_entailment = self.backgrounds.knowledge.entailment() != Entailment::None;
        let (effect, _) = self.backgrounds.apply(change.into())?;
        self.watches_for_axioms |=
            !had_entailment && self.backgrounds.knowledge.entailment() != Entailment::None;
        self.advances += 1;
        for Entry { standing, .. } in &mut self.entries {
            standing.failure =
                standing.follow(self.advances, &effect, &mut self.backgrounds, &mut self.workers).err();
        }
        self.deliver(sink)
    }
}

/// Gives an event to a stream's readers, the first of `entries` being at position `offset`.
fn distribute(stream: &Stream, entries: &mut [Entry], offset: usize, event: Event) -> bool {
    let event = Arc::new(event);
    stream.readers.iter().fold(false, |is_late, (position, window)| {
        entries[position - offset].standing.clock.push(*window, &event) | is_late
    })
}
