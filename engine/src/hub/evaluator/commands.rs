//! What the evaluator does when it is asked: start, stop and remove queries, and change the knowledge.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tripletide_operators::Seeds;

use super::commit::save_sources;
use super::{Ended, Evaluator, Running, log_notices};
use crate::hub::editor::{self, Step};
use crate::hub::queries::{Application, Registered, Status};
use crate::hub::rights::{Right, Rights};
use crate::hub::runner::{Outbox, Runner};
use crate::hub::shelf::Shelf;
use crate::hub::space::STREAM_PREFIX;
use crate::hub::store::log::Appended;
use crate::hub::store::queries::{self, QueryId, Record};
use crate::hub::store::{Survives, containers, knowledge, streams};
use crate::hub::{Reply, read, write};
use crate::network::producers_first;
use crate::service::lock;
use crate::{Error, Notice};

/// A slice in which a query gets to rest, however long its budget lets that take.
const WHOLE: Duration = Duration::from_secs(1 << 30);

pub(crate) enum Command {
    Appended(Appended),
    /// Answers with the query, and whether it is new.
    Register(Box<Application>, Reply<(Arc<Registered>, bool)>),
    Unregister(Arc<Registered>, Option<Reply<()>>),
    DeleteStream(String, Reply<()>),
    Edit(Vec<Step>, Box<Rights>, Reply<()>),
    /// Stops the queries whose owners have lost a right.
    Review(Reply<()>),
    Lineage(QueryId, Reply<Vec<QueryId>>),
    CatchUp(QueryId, Reply<()>),
    Sweep(Reply<()>),
    SweepSoon,
    Stop,
}

impl Evaluator<'_> {
    /// Says whether to go on.
    pub(super) fn obey(&mut self, command: Command) -> bool {
        match command {
            Command::Appended(appended) => drop(self.offer(&appended)),
            Command::Register(application, reply) => drop(reply.send(self.register(*application))),
            Command::Unregister(query, reply) => {
                let removed = self.unregister(&query);
                reply.map(|reply| reply.send(removed));
            }
            Command::DeleteStream(stream, reply) => drop(reply.send(self.delete_stream(&stream))),
            Command::Edit(steps, rights, reply) => {
                let edited = self.edit(steps, &rights);
                let goes_on = edited.is_ok();
                let _ = reply.send(edited.flatten());
                return goes_on;
            }
            Command::Review(reply) => {
                self.review();
                read(&self.shared.queries).values().for_each(|query| query.announce());
                let _ = reply.send(self.commit_made());
            }
            Command::Lineage(id, reply) => drop(reply.send(Ok(self.lineage(id)))),
            Command::CatchUp(id, reply) => match self.running.get_mut(&id) {
                Some(Running { runner, waiters, .. }) => {
                    waiters.push((runner.inputs.0.iter().map(|input| input.head).collect(), reply));
                    self.touched.insert(id);
                    self.retry = self.retry.map(|_| Instant::now());
                }
                None => drop(reply.send(Ok(()))),
            },
            Command::Sweep(reply) => {
                let swept = std::iter::repeat_with(|| self.sweep()).find(|swept| !matches!(swept, Ok(true)));
                let _ = reply.send(swept.unwrap_or(Ok(false)).map(drop));
            }
            Command::SweepSoon => self.sweep_soon(),
            Command::Stop => {
                for (id, running) in &mut self.running {
                    running.runner.secure();
                    self.busy.insert(*id);
                }
                // What is not stored now is made again at the next start.
                let deadline = Instant::now() + self.shared.options.budget.time.min(Duration::from_secs(10));
                while self.round(|_| false).is_ok_and(|has_more| has_more) && Instant::now() < deadline {}
                return false;
            }
        }
        true
    }

    /// Makes everything what the store says it is.
    pub(super) fn load(&mut self) -> Result<(), Error> {
        let shared = self.shared;
        self.running.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| drop(self.withdraw(id)));
        self.ended.clear();
        let (knowledge, stored) =
            shared.store.read(|db| Ok((knowledge::load(db, &shared.options.parser)?, queries::all(db)?)))?;
        let mut shelf = lock(&shared.shelf);
        *shelf = Shelf::new(knowledge);
        log_notices(&mut shelf.backgrounds);
        for (id, name, charter, record) in stored {
            let known = read(&shared.queries).get(&name).cloned();
            if known.is_none() && charter.is_ephemeral {
                shared.store.write(Survives::Crash, |db| id.delete(db))?;
                continue;
            }
            let is_stopped = record.stopped.is_some();
            let registered = known.unwrap_or_else(|| self.enter(id, name, charter, record));
            match (!is_stopped).then(|| Runner::restore(shared, &mut shelf.backgrounds, &registered)) {
                None => {}
                Some(Ok((runner, secured))) => {
                    shelf.standing.insert(id, runner.standing.build.dataset.clone());
                    self.start(registered, runner, secured);
                }
                // The query is not at fault, and must not be stopped for good.
                Some(Err(error @ (Error::Storage(_) | Error::Io(_)))) => return Err(error),
                Some(Err(error)) => {
                    self.end(Ended {
                        registered,
                        outbox: Outbox::default(),
                        reason: error.to_string(),
                        waiters: Vec::new(),
                    });
                }
            }
        }
        drop(shelf);
        self.review();
        Ok(())
    }

    fn enter(&self, id: QueryId, name: String, charter: queries::Charter, record: Record) -> Arc<Registered> {
        let status = Mutex::new(Status { record, ..Status::default() });
        let registered =
            Arc::new(Registered { id, name: name.clone(), charter, status, changed: Default::default() });
        write(&self.shared.queries).insert(name, Arc::clone(&registered));
        registered
    }

    fn register(&mut self, application: Application) -> Result<(Arc<Registered>, bool), Error> {
        let (shared, Application { name, charter, settings, query, starts }) = (self.shared, application);
        if let Some(known) = read(&shared.queries).get(&name) {
            let is_same =
                (&known.charter.definition, &known.charter.owner) == (&charter.definition, &charter.owner);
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
        if let Some(output) = &charter.output {
            if self.producers.contains_key(output) || output.starts_with(STREAM_PREFIX) {
                return Err(Error::Conflict(format!(
                    "stream <{output}> is another query's output, or a container's; give this query another name"
                )));
            }
            let upstream = query.windows().iter().filter_map(|window| self.producers.get(&window.stream));
            let upstream: std::collections::BTreeSet<_> = upstream.flat_map(|id| self.lineage(*id)).collect();
            let others = upstream.iter().map(|id| &self.running[id].runner.standing.query);
            producers_first(&others.chain([&query]).collect::<Vec<_>>()).map_err(|_| {
                query.error_at(
                    "CONSTRUCT",
                    format!("this query would read its own output, <{output}>, in a cycle"),
                    "",
                )
            })?;
        }

        let mut shelf = lock(&shared.shelf);
        let mut runner =
            Runner::new(shared, &mut shelf.backgrounds, &charter, &query, &starts, Seeds::default())?;
        shelf.starting = Some(runner.standing.build.dataset.clone());
        drop(shelf);
        let record = Record { settings, reads: runner.reads(), ..Record::default() };
        shared.check_reads(charter.owner.as_deref(), &record.reads)?;
        if query.windows().is_empty() {
            runner.standing.look(0, Vec::new());
        }
        runner.owes_checkpoint = true;
        runner.run(shared, WHOLE, false)?;

        let sources_before = charter.output.as_ref().map(|output| {
            let mut derived = write(&shared.derived);
            let before = derived.get(output).cloned();
            derived.entry(output.clone()).or_default().absorb(&record.reads);
            (output, before)
        });
        let mut record = record;
        let created = shared.store.write(Survives::Anything, |db| {
            save_sources(shared, db, charter.output.as_deref())?;
            let id = queries::create(db, &name, &charter, &record)?;
            runner.outbox.notices.extend(warnings(db, &charter, &record)?);
            for (seq, body) in runner.outbox.reports.drain(..) {
                record.stored = queries::Reach { seq, bytes: record.stored.bytes + body.len() as u64 };
                id.add_reports(db, record.stored, shared.options.clock.now(), &body)?;
            }
            runner
                .outbox
                .checkpoint
                .take()
                .map_or(Ok(()), |(_, body)| id.set_checkpoint(db, &body))
                .map(|()| id)
        });
        match (&created, sources_before) {
            (Err(_), Some((output, Some(before)))) => {
                drop(write(&shared.derived).insert(output.clone(), before))
            }
            (Err(_), Some((output, None))) => drop(write(&shared.derived).remove(output)),
            _ => {}
        }

        let (id, has_output) = (created?, charter.output.is_some());
        if charter.is_ephemeral || record.settings.retention.is_set() {
            self.sweep_soon();
        }
        let registered = self.enter(id, name, charter, record);
        lock(&shared.shelf).standing.insert(id, runner.standing.build.dataset.clone());
        runner.show_figures(&mut lock(&registered.status));
        self.start(Arc::clone(&registered), runner, starts);
        if has_output {
            self.review();
        }
        Ok((registered, true))
    }

    fn unregister(&mut self, query: &Registered) -> Result<(), Error> {
        if lock(&query.status).is_removed {
            return Ok(());
        }
        // The next start removes an ephemeral query in any case.
        let survives = if query.charter.is_ephemeral { Survives::Crash } else { Survives::Anything };
        let deleted = self.shared.store.write(survives, |db| query.id.delete(db));
        deleted.or_else(|error| if query.charter.is_ephemeral { Ok(()) } else { Err(error) })?;
        let waiters = self.withdraw(query.id).into_iter().flat_map(|running| running.waiters);
        let ended = self
            .ended
            .extract_if(.., |ended| ended.registered.id == query.id)
            .flat_map(|ended| ended.waiters);
        waiters.chain(ended).for_each(|(_, reply)| drop(reply.send(Ok(()))));
        write(&self.shared.queries).remove(&query.name);
        lock(&query.status).is_removed = true;
        query.announce();
        self.sweep_soon();
        Ok(())
    }

    fn delete_stream(&mut self, name: &str) -> Result<(), Error> {
        let stream = self.shared.store.read(|db| streams::get(db, name))?;
        let is_made = |ended: &Ended| ended.registered.charter.output.as_deref() == Some(name);
        if self.producers.contains_key(name) || self.ended.iter().any(is_made) {
            return Err(Error::Conflict(format!(
                "stream <{name}> is a running query's output; delete that query first"
            )));
        }
        let (reason, readers) = (
            format!("stream <{name}> has been deleted"),
            self.readers.get(name).cloned().unwrap_or_default(),
        );
        // What was derived from it must stay as guarded as it was.
        let sources = stream.sources.clone().unwrap_or_default();
        let heirs: Vec<_> = write(&self.shared.derived)
            .iter_mut()
            .filter_map(|(heir, reads)| {
                (reads.streams.contains(name) && reads.absorb(&sources)).then(|| heir.clone())
            })
            .collect();
        self.shared.store.write(Survives::Anything, |db| {
            if let Some(container) = name.strip_prefix(STREAM_PREFIX)
                && containers::exists(db, container)?
            {
                return Err(Error::Conflict(format!(
                    "stream <{name}> is that of container {container}; give it a retention instead"
                )));
            }
            heirs.iter().try_for_each(|heir| save_sources(self.shared, db, Some(heir)))?;
            readers.iter().try_for_each(|id| id.stop(db, &reason))?;
            streams::delete(db, &stream)
        })?;
        write(&self.shared.derived).remove(name);
        readers.into_iter().for_each(|id| self.stop(id, &reason));
        self.shared.streams_changed.notify(usize::MAX);
        self.next_sweep = Some(Instant::now());
        let _ = self.commit_made();
        Ok(())
    }

    /// The inner error refuses the request. After the outer one, the evaluator cannot go on.
    fn edit(&mut self, steps: Vec<Step>, rights: &Rights) -> Result<Result<(), Error>, Error> {
        let shared = self.shared;
        // Events that came before the change are reported in the light of the old knowledge.
        let adds = steps.iter().any(|step| {
            !matches!(step, Step::DropOntology | Step::Operation(tripletide_queries::Operation::Clear { .. }))
        });
        let ready = self
            .settle(|runner| runner.is_live)
            .and_then(|()| if adds { shared.store.check_room(0) } else { Ok(()) });
        let outcome = ready.and_then(|()| {
            let mut shelf = lock(&shared.shelf);
            let outcome = editor::edit(shared, &mut shelf, rights, steps);
            log_notices(&mut shelf.backgrounds);
            outcome
        });
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => return Ok(Err(error)),
        };

        let mut failures = Vec::new();
        let mut shelf = lock(&shared.shelf);
        for (id, running) in &mut self.running {
            failures
                .extend(running.follow(&outcome.effect, &mut shelf, shared).err().map(|error| (*id, error)));
            self.touched.insert(*id);
            self.busy.insert(*id);
        }
        shelf.prune();
        drop(shelf);
        failures.into_iter().for_each(|(id, error)| self.stop(id, &error.to_string()));
        self.review();
        for id in self.busy.clone() {
            let ran = self.running.get_mut(&id).map(|running| running.runner.run(shared, WHOLE, false));
            ran.and_then(Result::err).into_iter().for_each(|error| self.stop(id, &error.to_string()));
        }

        let committed = self.commit(Some(&|db| {
            outcome.rules.iter().try_for_each(|text| knowledge::set_rules(db, text))?;
            knowledge::save(db, &outcome.edits, &lock(&shared.shelf).backgrounds.knowledge)
        }));
        if committed.is_err() {
            self.load()
                .inspect_err(|error| tracing::error!(%error, "the stored data cannot be read again"))?;
        }
        Ok(committed)
    }

    /// Stops each query whose owner may not read what it reads, or publish what it makes.
    fn review(&mut self) {
        let check = |running: &Running| {
            let charter = &running.registered.charter;
            let (owner, status) = (charter.owner.as_deref(), lock(&running.registered.status));
            self.shared.check_reads(owner, running.new_reads.as_ref().unwrap_or(&status.record.reads))?;
            let may_publish = |output: &String| {
                self.shared.with_rights(owner, |rights| rights.check_stream(Right::Publish, output))
            };
            charter.output.iter().try_for_each(may_publish)
        };
        let refused: Vec<_> =
            self.running.iter().filter_map(|(id, running)| Some((*id, check(running).err()?))).collect();
        refused.into_iter().for_each(|(id, error)| self.stop(id, &error.to_string()));
    }
}

impl Running {
    fn follow(
        &mut self,
        effect: &crate::backgrounds::Effect,
        shelf: &mut Shelf,
        shared: &crate::hub::Shared,
    ) -> Result<(), Error> {
        let before = self.runner.standing.build.dataflow;
        self.runner.follow(effect, &mut shelf.backgrounds)?;
        if self.runner.standing.build.dataflow != before {
            shelf.standing.insert(self.registered.id, self.runner.standing.build.dataset.clone());
            let mut status = lock(&self.registered.status);
            status.plan = self.runner.standing.explain(false).into();
            let mut reads = status.record.reads.clone();
            drop(status);
            if reads.absorb(&self.runner.reads()) {
                if let Some(output) = &self.registered.charter.output {
                    write(&shared.derived).entry(output.clone()).or_default().absorb(&reads);
                }
                self.new_reads = Some(reads);
            }
        }
        Ok(())
    }
}

/// What a new query's owner should know about its streams.
fn warnings(
    db: &rusqlite::Connection,
    charter: &queries::Charter,
    record: &Record,
) -> Result<Vec<Notice>, Error> {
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
