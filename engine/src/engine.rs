//! The engine as a program embeds it: register queries, push events, receive reports.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Sender, bounded, select};
use foldhash::HashMap;
use tripletide_model::{Event, Report, Timestamp, Triple, is_legal};
use tripletide_queries::{Query, QueryParser};

use crate::mailbox::{Mailbox, Outbox};
use crate::notice::show;
use crate::sequencer::Sequencer;
use crate::service::{Command, LONGEST_BACKLOG, Noticeboard, lock, serve};
use crate::subtree::{subtree_prefix, subtrees_of};
use crate::watermark::Watermark;
use crate::workers::{Workers, spawn};
use crate::{Change, Error, Knowledge, Notice, Subscription};

/// How many calls may wait for the engine before the next one waits too.
const LONGEST_QUEUE: usize = 256;

/// How an [`Engine`] runs.
#[derive(Clone, Debug)]
pub struct EngineOptions {
    /// The number of threads that evaluate queries.
    pub workers: usize,
    /// How far each stream's watermark stays behind its greatest timestamp.
    pub lateness: Duration,
    /// Whether [`Engine::finish`] goes on reporting until the windows are empty.
    pub drain: bool,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self { workers: 1, lateness: Duration::ZERO, drain: false }
    }
}

/// What became of the events of one [`Engine::push`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pushed {
    /// How many were taken, which is all of them.
    pub accepted: usize,
    /// How many of those were behind the watermark. They enter the windows that are yet to be reported.
    pub late: usize,
}

/// A running engine, which threads can share. Calls take effect in the order in which they are made.
///
/// A query that reads no stream is a live view:
///
/// ```
/// use tripletide::{Change, Engine, Knowledge, Part, Query, Term};
///
/// let engine = Engine::start(Knowledge::new())?;
/// let open = engine.register(&Query::parse("SELECT ?door { ?door <urn:is> <urn:open> }")?)?;
/// let fact = ["urn:gate", "urn:is", "urn:open"].map(Term::iri);
/// engine.update(Change { insert: vec![(Part::Default, fact)], ..Change::default() })?;
/// engine.sync()?;
/// assert_eq!(open.ready().last().unwrap()?.get(0, "door"), Some(&Term::iri("urn:gate")));
/// # Ok::<(), tripletide::Error>(())
/// ```
pub struct Engine {
    commands: Sender<Command>,
    /// Disconnects when the engine's thread ends.
    alive: crossbeam_channel::Receiver<()>,
    lateness: Duration,
    watermarks: Mutex<HashMap<Arc<str>, Watermark>>,
    board: Arc<Mutex<Noticeboard>>,
    thread: Option<JoinHandle<()>>,
}

impl Engine {
    /// Starts an engine with the default options.
    pub fn start(knowledge: Knowledge) -> Result<Self, Error> {
        Self::with_options(knowledge, &EngineOptions::default())
    }

    /// Starts an engine.
    pub fn with_options(knowledge: Knowledge, options: &EngineOptions) -> Result<Self, Error> {
        let EngineOptions { workers, lateness, drain } = *options;
        let ((commands, inbox), (started, outcome), (heartbeat, alive)) =
            (bounded(LONGEST_QUEUE), bounded(1), bounded(0));
        let board = Arc::<Mutex<Noticeboard>>::default();
        let shared_board = Arc::clone(&board);
        let thread = spawn("engine", move || {
            let _heartbeat = heartbeat;
            match Workers::start(workers).map(|workers| Sequencer::new(knowledge, workers, drain)) {
                Ok(sequencer) => drop(started.send(Ok(())).map(|()| serve(sequencer, &inbox, shared_board))),
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        outcome.recv().map_err(|_| Error::Stopped)??;
        Ok(Self { commands, alive, lateness, watermarks: Mutex::default(), board, thread: Some(thread) })
    }

    fn send(&self, command: Command) -> Result<(), Error> {
        self.commands.send(command).map_err(|_| Error::Stopped)
    }

    fn ask<T>(&self, command: impl FnOnce(Sender<Result<T, Error>>) -> Command) -> Result<T, Error> {
        let (reply, answer) = bounded(1);
        self.send(command(reply))?;
        // A command that is left in the queue of a thread that has ended is never answered.
        select! {
            recv(answer) -> answer => answer.ok(),
            recv(self.alive) -> _ => answer.try_recv().ok(),
        }
        .unwrap_or(Err(Error::Stopped))
    }

    /// Registers a query, which sees the events that are pushed from now on. One that reads no
    /// stream is a live view of the static data, whose first report has all its rows.
    pub fn register(&self, query: &Query) -> Result<Subscription, Error> {
        let mailbox = Arc::<Mailbox>::default();
        let outbox = Outbox(Arc::clone(&mailbox));
        for window in query.windows().iter().filter(|window| subtree_prefix(&window.stream).is_some()) {
            lock(&self.watermarks)
                .entry(window.stream.as_str().into())
                .or_insert(Watermark::new(self.lateness.into()));
        }
        let id = self.ask(|reply| Command::Register(query.clone(), outbox, reply))?;
        Ok(Subscription { id, mailbox, commands: self.commands.clone() })
    }

    /// Adds events to a stream: all of them or, after an error, none. Waits if the engine is behind.
    pub fn push(&self, stream: &str, events: impl IntoIterator<Item = Event>) -> Result<Pushed, Error> {
        let events: Vec<_> = events.into_iter().map(|event| (event, Timestamp::MIN)).collect();
        events.iter().try_for_each(|(event, _)| check_event(event))?;
        self.check_backlogs()?;
        let mut subtrees: Vec<_> = subtrees_of(stream).collect();
        subtrees.retain(|subtree| lock(&self.watermarks).contains_key(&**subtree));
        subtrees.iter().try_for_each(|subtree| self.push_checked(subtree, events.clone()).map(drop))?;
        self.push_checked(stream, events)
    }

    fn push_checked(&self, stream: &str, mut events: Vec<(Event, Timestamp)>) -> Result<Pushed, Error> {
        let mut pushed = Pushed { accepted: events.len(), late: 0 };
        self.with_watermark(stream, |stream, watermark| {
            for (event, after) in &mut events {
                pushed.late += usize::from(watermark.observe(event.time));
                *after = watermark.time();
            }
            Command::Push(stream, events)
        })?;
        Ok(pushed)
    }

    /// Promises that a stream has no more events before `watermark`, so that the windows which close
    /// before then are reported.
    pub fn advance(&self, stream: &str, watermark: Timestamp) -> Result<(), Error> {
        self.with_watermark(stream, |stream, held| {
            held.advance_to(watermark.min(Timestamp::MAX));
            Command::Advance(stream, held.time())
        })
    }

    /// The lock is held until the command is queued, so that watermarks arrive in the order of their making.
    fn with_watermark(
        &self,
        stream: &str,
        command: impl FnOnce(Arc<str>, &mut Watermark) -> Command,
    ) -> Result<(), Error> {
        let mut watermarks = lock(&self.watermarks);
        let name =
            watermarks.get_key_value(stream).map_or_else(|| stream.into(), |(name, _)| Arc::clone(name));
        let watermark =
            watermarks.entry(Arc::clone(&name)).or_insert_with(|| Watermark::new(self.lateness.into()));
        self.send(command(name, watermark))
    }

    fn check_backlogs(&self) -> Result<(), Error> {
        let backlogs = &mut lock(&self.board).backlogs;
        backlogs.retain(|_, (_, mailbox)| {
            mailbox.upgrade().is_some_and(|mailbox| mailbox.len() >= LONGEST_BACKLOG)
        });
        backlogs
            .values()
            .next()
            .map_or(Ok(()), |(query, _)| Err(Error::Backlog { query: query.clone(), limit: LONGEST_BACKLOG }))
    }

    /// Waits until an event of `stream` matches a plain SPARQL query, and gives the answer for that
    /// event; `None` if none does within `timeout`. Each event from now on is matched alone, with
    /// the static data and what follows from the two.
    pub fn read(&self, stream: &str, query: &str, timeout: Duration) -> Result<Option<Report>, Error> {
        self.register(&QueryParser::new().with_stream(stream, None).parse(query)?)?.next_within(timeout)
    }

    /// Answers a plain SPARQL query once, over the static data. The report may have no rows.
    pub fn query(&self, query: &Query) -> Result<Report, Error> {
        self.ask(|reply| Command::Answer(query.clone(), reply))
    }

    /// Changes the static data, the ontology or the rules: wholly or, after an error, not at all.
    /// Each query's next report is what it would be had they been so from the start.
    pub fn update(&self, change: Change) -> Result<(), Error> {
        check_triples(change.insert.iter().map(|(_, triple)| triple))?;
        self.ask(|reply| Command::Update(change, reply))
    }

    /// Waits until the reports that earlier calls have led to are in their subscriptions.
    pub fn sync(&self) -> Result<(), Error> {
        self.ask(Command::Sync)
    }

    /// The warnings and contradictions since the last call, up to the latest 1,000.
    pub fn take_notices(&self) -> Vec<Notice> {
        lock(&self.board).notices.drain(..).collect()
    }

    /// Ends every stream, reports the last windows, and stops. Subscriptions keep the reports that
    /// have not been taken.
    pub fn finish(&self) -> Result<(), Error> {
        self.ask(|reply| Command::Stop(Some(reply)))
    }
}

pub(crate) fn check_event(event: &Event) -> Result<(), Error> {
    if !(Timestamp::MIN..=Timestamp::MAX).contains(&event.time)
        || !(event.name.is_iri() || event.name.is_blank())
    {
        return Err(Error::Invalid(format!(
            "event {} needs an IRI or a blank node as its name, and a time in the years 1 to 9999",
            event.name
        )));
    }
    check_triples(&event.triples)
}

pub(crate) fn check_triples<'a>(triples: impl IntoIterator<Item = &'a Triple>) -> Result<(), Error> {
    let illegal = triples.into_iter().find(|triple| !is_legal(triple.each_ref()));
    illegal
        .map_or(Ok(()), |triple| Err(Error::Invalid(format!("`{}` is not an RDF triple", show(triple, &[])))))
}

/// Stops without reporting the windows that are still open.
impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.send(Command::Stop(None));
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
