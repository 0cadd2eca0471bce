//! What callers do with standing queries.

use std::sync::Arc;

use tripletide_model::{Event, Form, Report, Timestamp};
use tripletide_queries::{Catalog, Query};

use super::evaluator::Command;
use super::registered::{QueryDescription, Registered};
use super::rights::{Reads, Right};
use super::store::queries::Charter;
use super::store::{Survives, identities, log, streams};
use super::{Definition, Hub, QuerySettings, Reports, check_name, read};
use crate::backgrounds::Sight;
use crate::service::lock;
use crate::watermark::START;
use crate::{Error, Part, Term};

/// A stored report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbered {
    /// Its number, from 1 and without gaps.
    pub seq: u64,
    /// The report, which has no rows if only a [signal](super::Notify::Signal) was asked for.
    pub report: Report,
    /// The events that matched, if they were [asked for](super::Notify::Events).
    pub events: Vec<Arc<Event>>,
}

/// A query that is about to be registered.
pub(super) struct Application {
    pub name: String,
    pub charter: Charter,
    pub settings: QuerySettings,
    pub query: Query,
    pub starts: super::runner::Places,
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
        definition: Definition,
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
        self.find(name)?.definition().parse(&self.shared.options.parser, name)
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
            let mut settings = QuerySettings::clone(&lock(&query.status).record.settings);
            change(&mut settings).and_then(|()| settings.check())?;
            query.id.set_settings(db, &settings).map(|()| settings)
        };
        self.shared.store.write_then(Survives::Anything, save, |settings| {
            lock(&query.status).record.settings = settings.into()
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
