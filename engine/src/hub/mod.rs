//! A durable engine: streams, standing queries and static data in a directory, which survive a crash.
//!
//! ```
//! use std::time::Duration;
//! use tripletide::hub::{Definition, Feed, Hub, HubOptions};
//! use tripletide::{Input, Term};
//!
//! # let directory = tempfile::tempdir()?;
//! let hub = Hub::open(directory.path(), HubOptions::default())?;
//! let hot = Definition {
//!     stream: Some("rooms".into()),
//!     ..Definition::new("SELECT ?room { ?room <urn:degrees> ?t FILTER (?t > 30) }")
//! };
//! hub.register("hot", hot, None)?;
//! hub.publish("rooms", Input::text("event.ttl", "<urn:attic> <urn:degrees> 31 ."), None)?;
//! drop(hub);
//!
//! let hub = Hub::open(directory.path(), HubOptions::default())?;
//! let reports = hub.reports("hot", Some(0))?.next_within(Duration::from_secs(10))?;
//! assert_eq!((reports[0].seq, reports[0].report.get(0, "room")), (1, Some(&Term::iri("urn:attic"))));
//! # Ok::<(), tripletide::Error>(())
//! ```

mod appender;
mod common;
mod data;
mod definition;
mod derivation;
mod editor;
mod evaluator;
mod feed;
mod figures;
mod intake;
mod queries;
mod registered;
mod relay;
mod rights;
mod runner;
mod settings;
mod shelf;
pub mod space;
mod store;
mod streams;
mod wall;
mod why;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use std::thread::JoinHandle;

use crossbeam_channel::{Sender, bounded, unbounded};
use foldhash::{HashMap, HashSet};
use tripletide_model::Timestamp;
use tripletide_operators::Budget;
use tripletide_queries::QueryParser;

use self::appender::Appender;
pub use self::definition::{Definition, Notify};
pub use self::derivation::Derivation;
use self::evaluator::{Command, Evaluator};
pub use self::feed::{Events, Feed, Next, Reports};
pub use self::intake::{Delivery, Intake, Tally};
pub use self::queries::Numbered;
pub use self::registered::QueryDescription;
use self::registered::Registered;
pub use self::relay::Routes;
use self::rights::Reads;
pub use self::rights::{Grant, Rights};
pub use self::settings::{Overflow, QuerySettings, RecordSettings, Retention, StreamSettings};
use self::shelf::Shelf;
pub use self::store::FORMAT_VERSION;
use self::store::{Store, Survives};
pub use self::streams::{Receipt, StreamDescription};
pub use self::wall::WallClock;
use crate::service::lock;
use crate::workers::spawn;
use crate::{Cluster, Error};

/// Every time that an event can have.
pub const ALL_TIME: RangeInclusive<Timestamp> = Timestamp::MIN..=Timestamp::MAX;
/// What relative IRIs resolve against, in the queries and data that a hub is given as text.
pub const BASE_IRI: &str = "http://localhost/";
/// The most bytes in the name of a stream or a query.
const LONGEST_NAME: usize = 2048;

/// How a [`Hub`] runs.
#[derive(Clone, Debug)]
pub struct HubOptions {
    /// The settings of a stream that is made by publishing to it.
    pub streams: StreamSettings,
    /// What each query may use.
    pub budget: Budget,
    /// The users and their rights. Without any list of users, everyone may do everything.
    pub users: Option<BTreeMap<String, Rights>>,
    /// Reads the queries and rules, and so says which functions they can call.
    pub parser: QueryParser,
    /// Says when events arrive.
    pub clock: WallClock,
    /// The number of threads that evaluate standing queries, in each process.
    pub workers: usize,
    /// Other processes to share that work with, which must each [assist](Cluster::assist). This is process 0.
    pub cluster: Option<Cluster>,
}

impl Default for HubOptions {
    fn default() -> Self {
        let (streams, budget, parser, clock) = Default::default();
        Self { streams, budget, users: None, parser, clock, workers: 1, cluster: None }
    }
}

/// An open data directory, as one user sees it. Clones share it, and the last one closes it.
#[derive(Clone)]
pub struct Hub {
    shared: Arc<Shared>,
    threads: Arc<Threads>,
    /// `None` for the program that opened it, which has every right.
    user: Option<String>,
}

/// What the hub's callers and its threads all use.
struct Shared {
    store: Store,
    options: HubOptions,
    users: RwLock<Option<BTreeMap<String, Rights>>>,
    /// The sources of each stream that is a query's output.
    derived: RwLock<HashMap<String, Reads>>,
    /// Those that a [`Derivation`] writes, each with the streams that that reads.
    claimed: Mutex<HashMap<String, Vec<String>>>,
    queries: RwLock<BTreeMap<String, Arc<Registered>>>,
    shelf: Mutex<Shelf>,
    /// One-shot queries read the closures under this, and a change to them waits its turn.
    gate: RwLock<()>,
    appends: Sender<appender::Request>,
    commands: Sender<Command>,
    arbiter: Sender<space::arbiter::Command>,
    aspects: RwLock<Vec<Arc<dyn space::Aspect>>>,
    /// Semantic selectors that have been used lately, by the digests of their texts.
    selectors: Mutex<HashMap<u128, Arc<space::Compiled>>>,
    /// The streams that some running query reads.
    watched: RwLock<HashSet<String>>,
    /// The watermark that some query waits for, on each stream that has one.
    awaited: Mutex<HashMap<String, Timestamp>>,
    /// How many events are in the log and not yet with the evaluator.
    backlog: AtomicUsize,
    has_room: event_listener::Event,
    /// Tells those who follow streams that there may be news.
    streams_changed: event_listener::Event,
    next_scope: AtomicUsize,
    /// Keeps those who publish from knowing their events' digests.
    seed: u64,
    /// Why the queries cannot go on.
    failure: OnceLock<String>,
    is_closed: AtomicBool,
    closed: event_listener::Event,
}

struct Threads {
    shared: Arc<Shared>,
    handles: Mutex<Vec<JoinHandle<()>>>,
}

type Reply<T> = Sender<Result<T, Error>>;

impl Hub {
    /// Opens a data directory, or makes it, and carries on with its queries.
    pub fn open(directory: impl AsRef<Path>, mut options: HubOptions) -> Result<Self, Error> {
        options.parser = options.parser.with_origin("query", BASE_IRI);
        let (store, now) = (Store::open(directory.as_ref())?, options.clock.now());
        let (starts, seed, derived) = store.write(Survives::Anything, |db| {
            let starts = store::fact::<usize>(db, "starts")?.unwrap_or(0) + 1;
            let seed = store::fact(db, "seed")?.unwrap_or(RandomState::new().hash_one(now) as i64);
            store::set_fact(db, "starts", starts)?;
            store::set_fact(db, "seed", seed)?;
            let mut derived = HashMap::default();
            for mut stream in store::streams::all(db)? {
                // Time does not pass for a stream while nothing can be published to it.
                if stream.silent_since.is_some() {
                    stream.silent_since = Some((now, stream.watermark));
                    stream.save(db)?;
                }
                derived.extend(stream.name.zip(stream.sources));
            }
            Ok((starts, seed as u64, derived))
        })?;
        let ((appends, requests), (commands, inbox), (started, outcome)) =
            (unbounded(), unbounded(), bounded(1));
        let ((arbiter, operations), (arbiter_started, arbiter_outcome)) = (unbounded(), bounded(1));
        let shared = Arc::new(Shared {
            store,
            users: RwLock::new(options.users.take()),
            options,
            derived: RwLock::new(derived),
            claimed: Mutex::default(),
            queries: RwLock::default(),
            shelf: Mutex::default(),
            gate: RwLock::default(),
            appends,
            commands,
            arbiter,
            aspects: RwLock::default(),
            selectors: Mutex::default(),
            watched: RwLock::default(),
            awaited: Mutex::default(),
            backlog: AtomicUsize::new(0),
            has_room: event_listener::Event::new(),
            streams_changed: event_listener::Event::new(),
            next_scope: AtomicUsize::new(starts << 36),
            seed,
            failure: OnceLock::new(),
            is_closed: AtomicBool::new(false),
            closed: event_listener::Event::new(),
        });
        let threads = Arc::new(Threads { shared: Arc::clone(&shared), handles: Mutex::default() });
        let [for_evaluator, for_appender, for_arbiter] = [(); 3].map(|()| Closer(Arc::clone(&shared)));
        let handles = [
            spawn("evaluator", move || Evaluator::run(&for_evaluator.0, &inbox, &started))?,
            spawn("appender", move || Appender::run(&for_appender.0, &requests))?,
        ];
        lock(&threads.handles).extend(handles);
        outcome.recv().map_err(|_| Error::Stopped)??;
        let arbiter = move || space::arbiter::Arbiter::run(&for_arbiter.0, &operations, &arbiter_started);
        lock(&threads.handles).push(spawn("arbiter", arbiter)?);
        arbiter_outcome.recv().map_err(|_| Error::Stopped)??;
        Ok(Self { shared, threads, user: None })
    }

    /// The same hub, with only the rights of one of its users.
    #[must_use]
    pub fn as_user(&self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self.clone() }
    }

    /// Replaces the users and their rights, and stops each query whose owner may no longer read what it does.
    pub fn set_users(&self, users: Option<BTreeMap<String, Rights>>) -> Result<(), Error> {
        self.check_admin("change the users")?;
        *write(&self.shared.users) = users;
        self.shared.streams_changed.notify(usize::MAX);
        self.space().review().and(self.ask(Command::Review))
    }

    /// The parser for one-shot queries and updates.
    pub fn parser(&self) -> QueryParser {
        self.shared.options.parser.clone()
    }

    /// The data directory.
    pub fn directory(&self) -> &Path {
        self.shared.store.directory()
    }

    /// Waits until every query has reported all that earlier calls, and the wall clock, have led to.
    pub fn sync(&self) -> Result<(), Error> {
        let catch_up = || {
            let queries: Vec<_> = read(&self.shared.queries).values().cloned().collect();
            queries.iter().try_for_each(|query| self.wait_for(query))
        };
        self.space().tick()?;
        catch_up()?;
        self.append(appender::Request::Look)?;
        catch_up()?;
        self.ask(Command::Sweep)
    }

    /// Copies everything, as of one moment, to a file that is new or empty. The hub goes on meanwhile.
    pub fn back_up(&self, file: impl AsRef<Path>) -> Result<(), Error> {
        self.check_admin("make a backup")?;
        self.shared.store.back_up(file.as_ref())
    }

    /// Makes a new data directory from a backup.
    pub fn restore(backup: impl AsRef<Path>, directory: impl AsRef<Path>) -> Result<(), Error> {
        Store::restore(backup.as_ref(), directory.as_ref())
    }

    /// Whether it takes calls.
    pub fn is_open(&self) -> bool {
        !self.shared.is_closed.load(Ordering::SeqCst)
    }

    /// Why it has closed by itself, if that is known. Opening it again goes on with nothing lost.
    pub fn failure(&self) -> Option<Error> {
        self.shared.failure.get().cloned().map(Error::Cluster)
    }

    /// Completes once it has been closed, or has failed.
    pub async fn closed(&self) {
        let listener = self.shared.closed.listen();
        if self.is_open() {
            listener.await;
        }
    }

    /// Stops for all its users, after saving where each query has got to. Open windows stay open.
    pub fn close(&self) -> Result<(), Error> {
        self.check_admin("close the hub").map(|()| self.threads.stop())
    }

    fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, Error> {
        ask(&self.shared.commands, command)
    }

    fn append<T>(&self, request: impl FnOnce(Reply<T>) -> appender::Request) -> Result<T, Error> {
        ask(&self.shared.appends, request)
    }
}

/// A thread that ends drops its queue, and so whoever waits in it is answered.
fn ask<M, T>(queue: &Sender<M>, message: impl FnOnce(Reply<T>) -> M) -> Result<T, Error> {
    let (reply, answer) = bounded(1);
    queue.send(message(reply)).map_err(|_| Error::Stopped)?;
    answer.recv().map_err(|_| Error::Stopped)?
}

impl Shared {
    /// A scope for blank nodes that has never been used in this directory.
    fn new_scope(&self) -> usize {
        self.next_scope.fetch_add(1, Ordering::Relaxed)
    }

    /// Gives the evaluator entries that have just been committed, before any later ones are.
    fn announce(&self, entries: Vec<store::log::Appended>) {
        for appended in entries {
            self.backlog.fetch_add(appended.entry.events.len(), Ordering::SeqCst);
            let _ = self.commands.send(Command::Appended(appended));
            self.streams_changed.notify(usize::MAX);
        }
    }
}

/// Tells everyone who waits that the hub has closed, when any of its threads ends.
struct Closer(Arc<Shared>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Ordering::SeqCst);
        [&self.0.closed, &self.0.has_room, &self.0.streams_changed]
            .iter()
            .for_each(|event| _ = event.notify(usize::MAX));
        read(&self.0.queries).values().for_each(|query| query.announce());
    }
}

impl Threads {
    fn stop(&self) {
        let mut handles = lock(&self.handles);
        let _ = self.shared.arbiter.send(space::arbiter::Command::Stop);
        let _ = (handles.len() == 3).then(|| handles.pop().map(JoinHandle::join));
        write(&self.shared.aspects).clear();
        let _ = self.shared.appends.send(appender::Request::Stop);
        let _ = handles.pop().map(JoinHandle::join);
        let _ = self.shared.commands.send(Command::Stop);
        let _ = handles.pop().map(JoinHandle::join);
        self.shared.store.close();
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
    }
}

fn read<T>(lock: &RwLock<T>) -> std::sync::RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn write<T>(lock: &RwLock<T>) -> std::sync::RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn check_name(kind: &str, name: &str) -> Result<(), Error> {
    if name.is_empty()
        || name.len() > LONGEST_NAME
        || name.contains(|c: char| c <= ' ' || c.is_control() || "<>\"".contains(c))
    {
        return Err(Error::Invalid(format!(
            "a {kind}'s name is an IRI or a word, of up to {LONGEST_NAME} bytes, without spaces, quotes or angle brackets"
        )));
    }
    Ok(())
}
