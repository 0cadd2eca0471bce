//! The thread of a replay: merges the inputs by time, and moves the sequencer along.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use tripletide_datasets::{DataError, ReadOptions};
use tripletide_model::{Interest, Span, Timestamp};
use tripletide_queries::rules::{Entailment, watch_for_axioms};
use tripletide_queries::{Extent, Unit};

use super::source::Source;
use super::unmatched::Unmatched;
use super::{Output, Replay, ReplayOptions, Summary, Supply};
use crate::cluster::Leader;
use crate::cohort::{Branch, Manner};
use crate::network::derived_streams;
use crate::sequencer::{Delivery, Sequencer};
use crate::watermark::{END, START};
use crate::workers::Workers;
use crate::{Error, Notice};

/// How many events may go by between rounds while more are ready.
const EVENTS_TO_A_ROUND: u64 = 1024;
/// How many rows go to the caller's thread at a time, if a round has more.
const ROWS_TO_A_MESSAGE: usize = 4096;
/// How often a paced replay looks at the wall clock.
const PACE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Report,
    Explain,
}

pub(super) enum Message {
    Outputs(Vec<Output>),
    Done(Result<(Summary, String), Error>),
}

/// Takes the sequencer's deliveries to the caller's thread.
struct Courier<'a> {
    messages: &'a Sender<Message>,
    is_abandoned: &'a AtomicBool,
    purpose: Purpose,
    outputs: Vec<Output>,
    rows: usize,
    summary: Summary,
    unmatched: Unmatched,
}

impl Courier<'_> {
    fn take(&mut self, delivery: Delivery) -> Result<(), Error> {
        match delivery {
            Delivery::Failure(_, error) => return Err(error),
            Delivery::Notice(notice) => self.outputs.push(Output::Notice(notice)),
            Delivery::Report(..) if self.purpose == Purpose::Explain => {}
            Delivery::Report(query, report, closed) => {
                self.unmatched.excuse(query);
                self.summary.reports += 1;
                self.rows += report.rows.len();
                self.outputs.push(Output::Report(report, closed));
            }
        }
        if self.rows >= ROWS_TO_A_MESSAGE { self.send() } else { Ok(()) }
    }

    fn warn(&mut self, warning: String) {
        self.outputs.push(Output::Notice(Notice::Warning(warning)));
    }

    fn send(&mut self) -> Result<(), Error> {
        self.rows = 0;
        if self.is_abandoned.load(Ordering::Relaxed) {
            return Err(Error::Stopped);
        }
        if self.outputs.is_empty() {
            return Ok(());
        }
        self.messages.send(Message::Outputs(mem::take(&mut self.outputs))).map_err(|_| Error::Stopped)
    }
}

struct Driver<'a> {
    sequencer: &'a mut Sequencer,
    courier: Courier<'a>,
    options: ReplayOptions,
    sources: Vec<Source>,
    watermark: Timestamp,
    /// For a paced replay, when it began and at what event time.
    origin: Option<(Instant, Timestamp)>,
}

pub(super) fn drive(replay: Replay, purpose: Purpose, messages: &Sender<Message>, is_abandoned: &AtomicBool) {
    let Replay { knowledge, queries, streams, options } = replay;
    let (first_scope, watches_for_axioms) =
        (knowledge.inputs + 1, knowledge.entailment() != Entailment::None);
    let cluster = options.cluster.as_ref().filter(|_| purpose == Purpose::Report);
    let feeds_ahead =
        cluster.is_some() && !knowledge.reasons() && streams.iter().all(|(_, input)| input.size().is_some());
    let leader = cluster
        .map(|cluster| Leader::gather(cluster, streams.iter().map(|(_, input)| input.size())))
        .transpose();
    // This thread may be waiting on a pipe when a process is lost.
    let alarm = messages.clone();
    let on_loss = move |reason| drop(alarm.send(Message::Done(Err(Error::Cluster(reason)))));
    let mut sequencer = match leader.and_then(|leader| Workers::lead(options.workers, leader, on_loss)) {
        Ok(workers) => Sequencer::new(knowledge, workers, options.drain),
        Err(error) => return drop(messages.send(Message::Done(Err(error)))),
    };
    let manner = Manner { is_inspected: purpose == Purpose::Explain, feeds_ahead, ..Manner::default() };
    let result = queries
        .iter()
        .try_for_each(|query| sequencer.register(query, manner.clone()).map(drop))
        .and_then(|()| {
            let derived = derived_streams(&queries);
            let unmatched = Unmatched::new(&sequencer, |stream| !derived.contains(stream));
            let courier = Courier {
                messages,
                is_abandoned,
                purpose,
                outputs: Vec::new(),
                rows: 0,
                summary: Summary::default(),
                unmatched,
            };
            // Nothing will change, so only the closures are needed.
            sequencer.backgrounds.knowledge.graphs.clear();
            let mut driver = Driver {
                sequencer: &mut sequencer,
                courier,
                options,
                sources: Vec::new(),
                watermark: START,
                origin: None,
            };
            for (position, (name, input)) in streams.into_iter().enumerate() {
                driver.open(&name, input, (position, first_scope + position), watches_for_axioms)?;
            }
            driver.finish()
        });
    sequencer.workers.dismiss(result.as_ref().err());
    let _ = messages.send(Message::Done(result));
}

impl Driver<'_> {
    fn open(
        &mut self,
        stream: &str,
        input: Supply,
        (position, scope): (usize, usize),
        watches_for_axioms: bool,
    ) -> Result<(), Error> {
        let mut interest = Interest::default();
        let mut is_read = false;
        for (_, Branch { kind, blueprint, .. }) in self.sequencer.branches() {
            for (number, window) in
                kind.query.windows().iter().enumerate().filter(|(_, window)| window.stream == stream)
            {
                let counts_triples = matches!(window.extent, Extent::Count { unit: Unit::Triples, .. });
                let wanted =
                    blueprint.wanted(number).into_iter().chain(counts_triples.then_some([None, None]));
                wanted.for_each(|[predicate, object]| interest.add(predicate.as_ref(), object.as_ref()));
                is_read = true;
            }
        }
        if !is_read {
            self.courier.warn(format!("no query reads stream <{stream}>, so {} is left out", input.name()));
            return Ok(());
        }
        if watches_for_axioms {
            watch_for_axioms(&mut interest);
        }
        let ReplayOptions { time_property, sort, parsers, lateness, .. } = self.options.clone();
        let options =
            ReadOptions { time_property, sort, threads: parsers, interest: Arc::new(interest), scope };
        let name = input.name().to_owned();
        let input = match input {
            Supply::Input(input) => self.sequencer.workers.divide(position, *input, &options)?.into(),
            made => made,
        };
        self.sources.push(Source::new(
            self.sequencer.stream(stream),
            name,
            input.open(&options)?,
            lateness.unwrap_or_default().into(),
        ));
        Ok(())
    }

    /// Reports that are due when an input turns out to be faulty are still made.
    fn finish(mut self) -> Result<(Summary, String), Error> {
        let has_streams = !self.sources.is_empty();
        let merged = self.deliver().and_then(|()| self.merge());
        let delivered = self.deliver();
        self.courier.send()?;
        merged.and(delivered)?;

        let Courier { messages, purpose, summary, unmatched, .. } = self.courier;
        let of_inputs = self.sources.iter_mut().flat_map(|source| source.reader.warnings());
        let late = (summary.late > 0).then(|| {
            format!("{} events came late, and are missing from any reports made before them", summary.late)
        });
        let warnings = of_inputs
            .chain(late)
            .chain(unmatched.warnings(has_streams))
            .map(|warning| Output::Notice(Notice::Warning(warning)));
        let _ = messages.send(Message::Outputs(warnings.collect()));

        let explain = |(_, branch): (_, &Branch)| {
            let query = &branch.kind.query;
            format!("Query {}\n{}", query.name(), branch.explain(has_streams || query.windows().is_empty()))
        };
        let explained = self.sequencer.branches().into_iter().filter(|_| purpose == Purpose::Explain);
        let explanations: Vec<_> = explained.map(explain).collect();
        Ok((summary, explanations.join("\n")))
    }

    fn deliver(&mut self) -> Result<(), Error> {
        self.sequencer.deliver(&mut |delivery| self.courier.take(delivery))?;
        self.courier.send()
    }

    /// Always goes on with the input that is furthest behind, so that the order of everything
    /// follows from the inputs alone.
    fn merge(&mut self) -> Result<(), Error> {
        while let Some(behind) =
            (0..self.sources.len()).min_by_key(|source| self.sources[*source].watermark())
        {
            self.keep_pace(self.sources[behind].watermark())?;
            self.advance_to(self.sources[behind].watermark())?;
            if self.watermark == END {
                break;
            }
            if self.sources[behind].has_event() {
                self.push_from(behind)?;
                continue;
            }
            if self.sources[behind].reader.may_wait() {
                self.deliver()?;
            }
            self.sources[behind].read_on()?;
            let stream = self.sources[behind].stream;
            if self.sources.iter().all(|source| source.stream != stream || source.watermark() == END) {
                self.sequencer.end(stream);
            }
        }
        Ok(())
    }

    fn push_from(&mut self, source: usize) -> Result<(), Error> {
        let source = &mut self.sources[source];
        let Some((event, line, is_late)) = source.take() else { return Ok(()) };
        let described = is_late.then(|| format!("event {} at {}", event.name, event.time));
        self.courier.unmatched.observe(&event);
        self.courier.summary.events += 1;
        if self.sequencer.push(source.stream, event) {
            self.courier.summary.late += 1;
            if let Some(event) = described.filter(|_| self.options.lateness.is_none()) {
                let cause = format!(
                    "{event} is too late for a report that has been written; use --lateness to wait for such events, or --sort"
                );
                return Err(
                    DataError { file: source.name.clone(), line: Some(line), column: None, cause }.into()
                );
            }
        }
        self.sequencer.advance(&mut |delivery| self.courier.take(delivery))?;
        if self.courier.summary.events.is_multiple_of(EVENTS_TO_A_ROUND) { self.deliver() } else { Ok(()) }
    }

    fn advance_to(&mut self, watermark: Timestamp) -> Result<(), Error> {
        if watermark > self.watermark {
            self.watermark = watermark;
            self.sources.iter().for_each(|source| self.sequencer.set_watermark(source.stream, watermark));
            self.sequencer.advance(&mut |delivery| self.courier.take(delivery))?;
        }
        Ok(())
    }

    /// Waits until the wall clock has caught up with `watermark`, reporting the closes on the way.
    fn keep_pace(&mut self, watermark: Timestamp) -> Result<(), Error> {
        let Some(speed) = self.options.speed.filter(|_| START < watermark && watermark < END) else {
            return Ok(());
        };
        let (began, first) = *self.origin.get_or_insert_with(|| (Instant::now(), watermark));
        loop {
            let now = first + Span::from_micros((began.elapsed().as_secs_f64() * speed * 1e6) as i64);
            if now >= watermark {
                return Ok(());
            }
            self.advance_to(now)?;
            self.deliver()?;
            thread::sleep(Duration::from_secs_f64(
                (Duration::from(watermark - now).as_secs_f64() / speed).min(PACE.as_secs_f64()),
            ));
        }
    }
}
