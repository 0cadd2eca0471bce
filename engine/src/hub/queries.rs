//! What callers do with standing queries.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tripletide_model::{Event, Form, Report, Timestamp};
use tripletide_queries::{Catalog, Emit, Extent, Query, QueryParser};

use super::evaluator::Command;
use super::figures::{Account, Figures};
use super::rights::{Reads, Right};
use super::store::queries::{Charter, QueryId, Record};
use super::store::{Survives, identities, log, streams};
use super::{Hub, QuerySettings, Reports, check_name, read};
use crate::backgrounds::Sight;
use crate::cohort::Title;
use crate::service::lock;
use crate::watermark::START;
use crate::{Error, Part, Term};

/// What a subscriber gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    /// The rows.
    #[default]
    Bindings,
    /// The rows, and the whole events that matched: the one event of a query that reads each alone,
    /// or else those whose names the rows hold.
    Events,
    /// Only that there was a report, and when.
    Signal,
}

/// A standing query, as it is registered. It is stored, as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// The query, in any dialect.
    pub text: String,
    /// The stream that plain SPARQL reads. Without one, it is a live view of the static data.
    pub stream: Option<String>,
    /// The window through which plain SPARQL reads the stream, such as `RANGE PT1M STEP PT5S`.
    /// Without one, it reads each event alone.
    pub window: Option<String>,
    /// If present, it reads the events of this time and later, stored ones included. Otherwise it
    /// reads those that arrive from now on.
    pub from: Option<Timestamp>,
    /// What its subscribers get.
    pub notify: Notify,
}

/// A stored report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbered {
    /// Its number, from 1 and without gaps.
    pub seq: u64,
    /// The report, which has no rows if only a [signal](Notify::Signal) was asked for.
    pub report: Report,
    /// The events that matched, if they were [asked for](Notify::Events).
    pub events: Vec<Arc<Event>>,
}

/// A registered query's definition, state and cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueryDescription {
    /// The name under which it is registered.
    pub name: String,
    /// Tells it from an earlier query of the same name.
    pub id: u64,
    /// What was registered.
    pub definition: Definition,
    /// Who registered it.
    pub owner: Option<String>,
    /// Whether it lasts only as long as one subscriber.
    pub is_ephemeral: bool,
    /// Its settings.
    pub settings: QuerySettings,
    /// The names of its columns.
    pub variables: Vec<String>,
    /// The streams that it reads.
    pub streams: Vec<String>,
    /// The stream that its reports are the events of.
    pub output: Option<String>,
    /// Why it has stopped, if it has.
    pub stopped: Option<String>,
    /// The `seq` of its last report.
    pub seq: u64,
    /// How many of its reports retention has removed.
    pub removed: u64,
    /// The last `seq` that was [acknowledged](Reports::acknowledge).
    pub acknowledged: u64,
    /// How many stored events it has yet to read.
    pub lag: u64,
    /// How many events it has read since the hub was opened.
    pub events: u64,
    /// How long it has worked since then, counting all the work that it shares.
    pub time: Duration,
    /// The size of its state, as its [budget](crate::Budget) counts it.
    pub rows: u64,
    /// Its plan and rules.
    pub plan: Arc<str>,
    /// Its latest warnings and contradictions.
    pub notices: Vec<String>,
}

/// A registered query, as every thread sees it.
pub(super) struct Registered {
    pub id: QueryId,
    pub name: String,
    pub charter: Charter,
    pub status: Mutex<Status>,
    pub changed: event_listener::Event,
}

#[derive(Default)]
pub(super) struct Status {
    pub record: Record,
    pub is_removed: bool,
    /// Present if it has run since the hub was opened.
    pub title: Option<Title>,
    pub account: Account,
}

/// A query that is about to be registered.
pub(super) struct Application {
    pub name: String,
    pub charter: Charter,
    pub settings: QuerySettings,
    pub query: Query,
    pub starts: super::runner::Places,
}

impl Definition {
    /// A query with nothing else said about it.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(super) fn parse(&self, parser: &QueryParser, name: &str) -> Result<Query, Error> {
        let refuse = |message: &str| Err(Error::Invalid(message.into()));
        let window = self.window.as_deref().map(str::parse::<Extent>).transpose().map_err(Error::Invalid)?;
        let mut parser = parser.clone().with_name(name);
        if let Some(stream) = &self.stream {
            check_name("stream", stream)?;
            parser = parser.with_stream(stream, window);
        }
        let query = parser.parse(&self.text)?;
        let is_declared = |stream: &String| query.windows().iter().all(|window| window.stream == *stream);
        let names_events = || {
            let plan = query.plan(&Catalog::default());
            let lists = |plan: tripletide_queries::plan::Plan| {
                plan.patterns().any(|pattern| pattern.graph.is_some() && !pattern.windows.is_empty())
            };
            plan.is_ok_and(lists) && query.heading().form != Form::Ask
        };
        let reads_each_alone = matches!(query.windows(), [only] if only.extent == Extent::Each);
        match self.notify {
            _ if !query.is_plain() && (window.is_some() || !self.stream.iter().all(is_declared)) => {
                refuse("`stream` and `window` are for plain SPARQL, and this query declares its own windows")
            }
            _ if window.is_some() && self.stream.is_none() => refuse("`window` needs a `stream`"),
            _ if self.from.is_some() && query.windows().is_empty() => {
                refuse("`from` needs a query that reads a stream")
            }
            Notify::Events if query.emit() == Emit::Removed => {
                refuse("the events of a DSTREAM report have left the window, and so cannot be delivered")
            }
            Notify::Events if !reads_each_alone && !names_events() => refuse(
                "to deliver events from a window, match them with GRAPH ?event { … } and select ?event",
            ),
            _ => Ok(query),
        }
    }
}

impl Charter {
    pub(super) fn sight(&self) -> Sight {
        Sight { graphs: Some(self.graphs.clone()), is_asserted: false }
    }
}

impl Reads {
    /// The streams and the graphs that a query names.
    pub(super) fn named_by(query: &Query) -> Self {
        let (default, named) = query.dataset().unwrap_or_default();
        let in_blocks = query.named_graphs().iter().flatten().filter_map(Term::as_iri);
        Self {
            streams: query.windows().iter().map(|window| window.stream.clone()).collect(),
            graphs: default.into_iter().chain(named).chain(in_blocks).map(String::from).collect(),
            ..Self::default()
        }
    }

    pub(super) fn add_graphs<'a>(&mut self, parts: impl IntoIterator<Item = &'a Part>) {
        self.graphs.extend(parts.into_iter().filter_map(Part::name).map(String::from));
    }
}

impl Registered {
    pub(super) fn new(id: QueryId, name: String, charter: Charter, record: Record) -> Arc<Self> {
        let status = Mutex::new(Status { record, ..Status::default() });
        Arc::new(Self { id, name, charter, status, changed: Default::default() })
    }

    /// Wakes its subscribers.
    pub(super) fn announce(&self) {
        self.changed.notify(usize::MAX);
    }

    pub(super) fn describe(&self) -> QueryDescription {
        let Status { record, title, account, .. } = &*lock(&self.status);
        let Figures { lag, events, time, rows, plan, notices } = account.total();
        QueryDescription {
            name: self.name.clone(),
            id: self.id.0,
            definition: self.charter.definition.clone(),
            owner: self.charter.owner.clone(),
            is_ephemeral: self.charter.is_ephemeral,
            settings: record.settings.clone(),
            variables: title.iter().flat_map(Title::variables).cloned().collect(),
            streams: record.reads.streams.iter().cloned().collect(),
            output: self.charter.output.clone(),
            stopped: record.stopped.clone(),
            seq: record.stored.seq,
            removed: record.removed.seq,
            acknowledged: record.acknowledged,
            lag,
            events,
            time,
            rows,
            plan: title
                .as_ref()
                .zip(plan)
                .map(|(title, plan)| format!("Query {}\n{plan}", title.name()).into())
                .unwrap_or_default(),
            notices: notices.into(),
        }
    }
}

impl Hub {
    /// Registers a query for good, and says whether it is new. To register the same again changes
    /// only its settings, if they are given.
    ///
    /// The reports of a `CONSTRUCT` query are also the events of the stream that has its name, if
    /// this user may publish to that.
    pub fn register(
        &self,
        name: &str,
        definition: Definition,
        settings: Option<QuerySettings>,
    ) -> Result<bool, Error> {
        check_name("query", name)?;
        let application = self.prepare(name, definition, settings.clone().unwrap_or_default(), false)?;
        let (_, is_new) = self.ask(|reply| Command::Register(Box::new(application), reply))?;
        self.shared.store.sync()?;
        if let Some(settings) = settings.filter(|_| !is_new) {
            self.adjust(name, |old| {
                *old = settings;
                Ok(())
            })?;
        }
        Ok(is_new)
    }

    /// Registers a query for as long as its reports are not dropped. Reports that have been read are not kept.
    pub fn subscribe(&self, definition: Definition, settings: QuerySettings) -> Result<Reports, Error> {
        let name = format!("urn:tripletide:subscription:{:x}", self.shared.new_scope());
        let application = self.prepare(&name, definition, settings, true)?;
        let (query, _) = self.ask(|reply| Command::Register(Box::new(application), reply))?;
        Ok(Reports::new(self.clone(), query, 0).owning())
    }

    /// Does on this thread what would hold up the other queries.
    fn prepare(
        &self,
        name: &str,
        mut definition: Definition,
        settings: QuerySettings,
        is_ephemeral: bool,
    ) -> Result<Application, Error> {
        settings.check()?;
        let query = definition.parse(&self.shared.options.parser, name)?;
        let named = Reads::named_by(&query);
        self.shared.check_reads(self.user.as_deref(), &named)?;
        let makes_events =
            query.heading().form == Form::Graph && !query.windows().is_empty() && !is_ephemeral;
        let is_published = makes_events && self.check_stream(Right::Publish, query.name()).is_ok();
        if is_published && lock(&self.shared.claimed).contains_key(query.name()) {
            return Err(Error::Conflict(format!(
                "stream <{}> is an analysis's; give the query another name",
                query.name()
            )));
        }
        let starts = self.shared.store.read(|db| {
            let start = |name: &String| {
                let Some(stream) = streams::find(db, name)? else {
                    return Ok((log::Place { position: log::end(db)?, offset: 0 }, START));
                };
                let offsets = definition
                    .from
                    .map(|from| identities::offsets(db, &stream, &(from..=Timestamp::MAX)))
                    .transpose()?;
                let past =
                    offsets.flatten().map(|(first, _)| log::place_before(db, &stream, first)).transpose()?;
                Ok(past.flatten().map_or((stream.head, stream.watermark), |place| (place, START)))
            };
            named.streams.iter().map(start).collect()
        })?;
        definition.text.shrink_to_fit();
        let charter = Charter {
            definition,
            owner: self.user.clone(),
            graphs: self.with_rights(|rights| rights.readable_graphs()),
            output: is_published.then(|| query.name().into()),
            is_ephemeral,
        };
        let mut shelf = lock(&self.shared.shelf);
        let dataset = shelf.backgrounds.dataset(&query, &charter.sight())?;
        shelf.touch(&dataset);
        let closed = dataset.views().try_for_each(|view| shelf.backgrounds.close(view).map(drop));
        super::evaluator::log_notices(&mut shelf.backgrounds);
        closed.map(|()| Application { name: name.into(), charter, settings, query, starts })
    }

    fn may_see(&self, query: &Registered) -> bool {
        query.charter.owner == self.user || self.with_rights(|rights| rights.admin)
    }

    fn find(&self, name: &str) -> Result<Arc<Registered>, Error> {
        let found = read(&self.shared.queries).get(name).cloned();
        let query = found.ok_or_else(|| Error::NotFound(format!("there is no query {name}")))?;
        self.check_owner(&query).map(|()| query)
    }

    pub(super) fn check_owner(&self, query: &Registered) -> Result<(), Error> {
        if self.may_see(query) {
            Ok(())
        } else {
            Err(Error::Forbidden(format!("query {} is another user's", query.name)))
        }
    }

    /// Describes one of this user's queries. An administrator sees everyone's.
    pub fn describe(&self, name: &str) -> Result<QueryDescription, Error> {
        Ok(self.find(name)?.describe())
    }

    /// One of this user's queries, parsed again.
    pub fn parsed(&self, name: &str) -> Result<Query, Error> {
        self.find(name)?.charter.definition.parse(&self.shared.options.parser, name)
    }

    /// Finds what is wrong with a query's text, and registers nothing.
    pub fn check(&self, definition: &Definition) -> Result<Query, Error> {
        let query = definition.parse(&self.shared.options.parser, "query")?;
        query.plan(&Catalog::default())?;
        self.shared.check_reads(self.user.as_deref(), &Reads::named_by(&query)).map(|()| query)
    }

    /// Describes this user's queries.
    pub fn queries(&self) -> Vec<QueryDescription> {
        let all: Vec<_> = read(&self.shared.queries).values().cloned().collect();
        all.iter().filter(|query| self.may_see(query)).map(|query| query.describe()).collect()
    }

    /// Changes a query's settings, for the subscribers that it has too.
    pub fn adjust(
        &self,
        name: &str,
        change: impl FnOnce(&mut QuerySettings) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let query = self.find(name)?;
        let save = |db: &_| {
            let mut settings = lock(&query.status).record.settings.clone();
            change(&mut settings).and_then(|()| settings.check())?;
            query.id.set_settings(db, &settings).map(|()| settings)
        };
        self.shared.store.write_then(Survives::Anything, save, |settings| {
            lock(&query.status).record.settings = settings
        })?;
        query.announce();
        let _ = self.shared.commands.send(Command::SweepSoon);
        Ok(())
    }

    /// Removes a query and its reports.
    pub fn unregister(&self, name: &str) -> Result<(), Error> {
        let query = self.find(name)?;
        self.ask(|reply| Command::Unregister(query, Some(reply)))
    }

    /// A query's reports: those `after` a `seq`, or else all that it still has, and then those to come.
    pub fn reports(&self, name: &str, after: Option<u64>) -> Result<Reports, Error> {
        let query = self.find(name)?;
        let last = || lock(&query.status).record.stored.seq;
        if let Some(after) = after.filter(|after| *after > last()) {
            self.wait_for(&query)?;
            if after > last() {
                return Err(Error::Conflict(format!(
                    "query {name} has no report {after}: its last is {}, so it may have been registered anew",
                    last()
                )));
            }
        }
        let after = after.unwrap_or_else(|| lock(&query.status).record.removed.seq);
        let reports = Reports::new(self.clone(), query, after);
        reports.check().map(|_| reports)
    }

    /// Waits until a query has reported all that is in the log, after the queries whose output it reads have.
    pub(super) fn wait_for(&self, query: &Registered) -> Result<(), Error> {
        for id in self.ask(|reply| Command::Lineage(query.id, reply))? {
            self.ask(|reply| Command::CatchUp(id, reply))?;
        }
        Ok(())
    }
}
