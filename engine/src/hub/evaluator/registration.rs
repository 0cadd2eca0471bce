//! Registers queries and removes them.

use std::collections::BTreeSet;
use std::sync::Arc;

use rusqlite::Connection;
use tripletide_operators::Seeds;
use tripletide_queries::Query;

use super::commit::{save_sources, store};
use super::{EVENTS_TO_A_ROUND, Evaluator, SLICES, WHOLE};
use crate::hub::queries::Application;
use crate::hub::registered::Registered;
use crate::hub::runner::{Affinity, Checkpoint, Places, Runner, Seat};
use crate::hub::space::STREAM_PREFIX;
use crate::hub::store::checkpoints::CohortId;
use crate::hub::store::queries::{self, Charter, QueryId, Record};
use crate::hub::store::{Survives, streams};
use crate::hub::{Shared, read, write};
use crate::network::producers_first;
use crate::service::lock;
use crate::watermark::START;
use crate::{Error, Notice, subtree_prefix};

impl Evaluator<'_> {
    pub(super) fn register(&mut self, application: Application) -> Result<(Arc<Registered>, bool), Error> {
        let (shared, Application { name, charter, settings, query, mut starts }) = (self.shared, application);
        if let Some(known) = read(&shared.queries).get(&name) {
            let is_same =
                (&known.definition(), &known.charter.owner) == (&charter.definition, &charter.owner);
            return match (is_same, &lock(&known.status).record.stopped) {
                (true, None) => Ok((Arc::clone(known), false)),
                (true, Some(reason)) => {
                    Err(Error::Conflict(format!("query {name} has stopped ({reason}); delete it first")))
                }
                (false, _) => Err(Error::Conflict(format!(
                    "another query is registered as {name}; delete that one first, with its reports"
                ))),
            };
        }
        charter.output.iter().try_for_each(|output| self.check_output(output, &query))?;
        self.make_subtrees(&charter, &query)?;
        let (affinity, starts_now) = (Affinity::of(&charter, &query), charter.definition.from.is_none());
        let home = affinity
            .as_ref()
            .map(|affinity| self.home_for(affinity, &starts, starts_now))
            .transpose()?
            .flatten();
        self.last_query += 1;
        let registered = Registered::new(
            QueryId(self.last_query),
            name,
            charter,
            Record { settings: settings.into(), ..Record::default() },
            &mut self.common,
        );

        let (number, mut founded) = (CohortId(self.next_number()), None);
        let runner = match home.and_then(|home| self.running.get_mut(&home)) {
            Some(running) => &mut running.runner,
            None => founded.insert(Runner::new(
                shared,
                &self.workers,
                number,
                (&registered.charter, &query),
                starts.clone(),
                Seeds::default(),
            )?),
        };
        if runner.inputs.0.iter().zip(&starts).any(|(input, (start, _))| input.place.offset > start.offset) {
            starts = runner.inputs.places();
        }
        let mut shelf = lock(&shared.shelf);
        let reads =
            runner.admit(Seat::new(Arc::clone(&registered), 0), &query, &starts, &mut shelf.backgrounds)?;
        shelf.starting = runner.cohort.home(registered.id.0).map(|(_, branch)| branch.dataset.clone());
        drop(shelf);
        let reads = self.common.reads.share(reads);
        lock(&registered.status).record.reads = Arc::clone(&reads);
        let created = shared
            .check_reads(registered.charter.owner.as_deref(), &reads)
            .and_then(|()| create(shared, runner, &registered, &query, starts));
        created.inspect_err(|_| _ = runner.release(registered.id))?;
        lock(&registered.status).account.share_notices(&mut self.common);

        write(&shared.queries).insert(registered.name.clone(), Arc::clone(&registered));
        match (founded, home) {
            (Some(runner), _) => self.start(runner, affinity),
            (None, home) => home.into_iter().for_each(|home| self.settle_in(registered.id, home)),
        }
        if registered.charter.is_ephemeral || lock(&registered.status).record.settings.retention.is_set() {
            self.sweep_soon();
        }
        if registered.charter.output.as_ref().is_some_and(|output| self.readers.contains_key(output)) {
            self.review();
        }
        Ok((registered, true))
    }

    /// A subtree collects events only once it exists.
    fn make_subtrees(&mut self, charter: &Charter, query: &Query) -> Result<(), Error> {
        let streams = query.windows().iter().map(|window| window.stream.as_str());
        let subtrees: Vec<_> = streams.filter(|name| subtree_prefix(name).is_some()).collect();
        let Some(first) = subtrees.first() else { return Ok(()) };
        if charter.definition.from.is_some() {
            return Err(Error::Invalid(format!(
                "<{first}> is a subtree, which has no history for `from` to start in"
            )));
        }
        let settings = &self.shared.options.streams;
        self.shared.store.write(Survives::Crash, |db| streams::make_missing(db, subtrees, settings))?;
        self.sweep_soon();
        Ok(())
    }

    fn check_output(&self, output: &str, query: &Query) -> Result<(), Error> {
        if self.producers.contains_key(output)
            || output.starts_with(STREAM_PREFIX)
            || subtree_prefix(output).is_some()
        {
            return Err(Error::Conflict(format!(
                "stream <{output}> is another query's output, a container's or a subtree; give this query another name"
            )));
        }
        let upstream = query.windows().iter().filter_map(|window| self.producers.get(&window.stream));
        let upstream: BTreeSet<_> = upstream.flat_map(|id| self.lineage(*id)).collect();
        let others = upstream.into_iter().filter_map(|id| {
            let runner = self.runner_of(id)?;
            Some((runner.seats.get(&id)?.registered.charter.output.as_deref(), &runner.cohort.query))
        });
        let cycle = || {
            query.error_at(
                "CONSTRUCT",
                format!("this query would read its own output, <{output}>, in a cycle"),
                "",
            )
        };
        producers_first(&others.chain([(Some(output), query)]).collect::<Vec<_>>())
            .map(drop)
            .map_err(|_| cycle().into())
    }

    /// A cohort that a new query can join. One that is a little behind first catches up.
    fn home_for(
        &mut self,
        affinity: &Affinity,
        starts: &Places,
        starts_now: bool,
    ) -> Result<Option<CohortId>, Error> {
        let latest = self.alike.get(affinity).and_then(BTreeSet::last).map(|id| &self.running[id].runner);
        let is_near = |runner: &&Runner| {
            runner.cohort.clock.is_as_new() && runner.inputs.lag() <= EVENTS_TO_A_ROUND as u64
        };
        if let Some(id) = latest
            .filter(is_near)
            .map(|runner| runner.id)
            .filter(|id| starts_now && self.retry.is_none() && self.busy.contains(id))
        {
            self.work(id, SLICES[0], true)?;
        }
        Ok(self.as_new(affinity, starts, starts_now))
    }

    /// The latest cohort of an affinity, if it [is as new](Runner::is_as_new_at).
    pub(super) fn as_new(&self, affinity: &Affinity, starts: &Places, may_wait: bool) -> Option<CohortId> {
        let latest = self.alike.get(affinity)?.last().filter(|id| !self.spoilt.contains(id));
        latest.filter(|id| self.running[id].runner.is_as_new_at(starts, may_wait)).copied()
    }

    pub(super) fn unregister(&mut self, query: &Registered) -> Result<(), Error> {
        if lock(&query.status).is_removed {
            return Ok(());
        }
        // The next start removes an ephemeral query in any case.
        let survives = if query.charter.is_ephemeral { Survives::Crash } else { Survives::Anything };
        let deleted = self.shared.store.write(survives, |db| query.id.delete(db));
        deleted.or_else(|error| if query.charter.is_ephemeral { Ok(()) } else { Err(error) })?;
        self.release(query.id);
        self.ended.retain(|ended| ended.registered.id != query.id);
        write(&self.shared.queries).remove(&query.name);
        lock(&query.status).is_removed = true;
        query.announce();
        self.sweep_soon();
        Ok(())
    }
}

/// Stores a query that has taken its seat, with its first checkpoint; and a live view with its first report.
fn create(
    shared: &Shared,
    runner: &mut Runner,
    registered: &Registered,
    query: &Query,
    starts: Places,
) -> Result<(), Error> {
    let Registered { id, name, charter, status, .. } = registered;
    let (checkpoint, body) = if query.windows().is_empty() {
        runner.cohort.look(0, Vec::new());
        runner.owes_checkpoint = true;
        runner.run(shared, WHOLE, false)?;
        runner.cohort.failures.pop().map_or(Ok(()), |failure| Err(failure.error))?;
        runner.outbox.superseded.clear();
        runner.outbox.checkpoint.take().map(|(id, body, _)| (id, body)).ok_or(Error::Stopped)?
    } else {
        Checkpoint::first(*id, query, starts, charter.definition.from.is_none()).pack(runner.id)?
    };
    let (record, post) = (lock(status).record.clone(), runner.outbox.posts.remove(id).unwrap_or_default());
    let sources_before = charter.output.as_ref().map(|output| {
        let mut derived = write(&shared.derived);
        let before = derived.get(output).cloned();
        derived.entry(output.clone()).or_default().absorb(&record.reads);
        (output, before)
    });
    // The caller waits for the disk, so that many can at once and no query does.
    let created = shared.store.write(Survives::Crash, |db| {
        save_sources(shared, db, charter.output.as_deref())?;
        let whole = Charter { definition: registered.definition(), ..Charter::clone(charter) };
        queries::create(db, *id, name, &whole, &record)?;
        store(shared, db, registered, &post, START, &mut Vec::new())?;
        checkpoint.save(db, &body).and_then(|()| warnings(db, charter, &record))
    });
    match (&created, sources_before) {
        (Err(_), Some((output, Some(before)))) => drop(write(&shared.derived).insert(output.clone(), before)),
        (Err(_), Some((output, None))) => drop(write(&shared.derived).remove(output)),
        _ => {}
    }
    lock(status).account.note(created?);
    registered.note_stored(post);
    runner.show_figures();
    Ok(())
}

/// What a new query's owner should know about its streams.
fn warnings(db: &Connection, charter: &Charter, record: &Record) -> Result<Vec<Notice>, Error> {
    let mut warnings = Vec::new();
    for name in &record.reads.streams {
        warnings.extend(match streams::find(db, name)? {
            None => Some(format!("stream <{name}> does not exist yet")),
            Some(stream) if stream.removed > 0 && charter.definition.from.is_some() => Some(format!(
                "retention has removed the first {} events of stream <{name}>, so the query may start later than asked",
                stream.removed
            )),
            Some(_) => None,
        });
    }
    Ok(warnings.into_iter().map(Notice::Warning).collect())
}
