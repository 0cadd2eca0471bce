//! What the evaluator does when it is asked, and above all how it changes the knowledge.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::commit::save_sources;
use super::{Ended, Evaluator, Running, WHOLE, log_notices};
use crate::Error;
use crate::cohort::Failure;
use crate::hub::editor::{self, Step};
use crate::hub::queries::Application;
use crate::hub::registered::Registered;
use crate::hub::rights::{Right, Rights};
use crate::hub::runner::Seat;
use crate::hub::space::STREAM_PREFIX;
use crate::hub::store::log::Appended;
use crate::hub::store::queries::QueryId;
use crate::hub::store::{Survives, containers, knowledge, streams};
use crate::hub::{Reply, read, write};
use crate::service::lock;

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
    /// A process of the cluster is gone.
    Lost(String),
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
            Command::CatchUp(id, reply) => self.catch_up(id, reply),
            Command::Sweep(reply) => {
                let swept = std::iter::repeat_with(|| self.sweep()).find(|swept| !matches!(swept, Ok(true)));
                let _ = reply.send(swept.unwrap_or(Ok(false)).map(drop));
            }
            Command::SweepSoon => self.sweep_soon(),
            Command::Lost(reason) => drop(self.shared.failure.set(reason)),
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

    pub(super) fn catch_up(&mut self, query: QueryId, reply: Reply<()>) {
        match self.homes.get(&query).and_then(|home| self.running.get_mut(home)) {
            Some(Running { runner, waiters, .. }) => {
                waiters.push((query, runner.inputs.0.iter().map(|input| input.head).collect(), reply));
                self.touched.insert(runner.id);
                self.retry = self.retry.map(|_| Instant::now());
            }
            None => drop(reply.send(Ok(()))),
        }
    }

    fn delete_stream(&mut self, name: &str) -> Result<(), Error> {
        let stream = self.shared.store.read(|db| streams::get(db, name))?;
        let is_made = |ended: &Ended| ended.registered.charter.output.as_deref() == Some(name);
        if self.producers.contains_key(name) || self.ended.iter().any(is_made) {
            return Err(Error::Conflict(format!(
                "stream <{name}> is a running query's output; delete that query first"
            )));
        }
        let readers = self.readers.get(name).into_iter().flatten().flat_map(|id| self.queries_of(*id));
        let (reason, readers) = (format!("stream <{name}> has been deleted"), readers.collect::<Vec<_>>());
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

        let mut shelf = lock(&shared.shelf);
        for (id, Running { runner, .. }) in &mut self.running {
            runner.follow(&outcome.effect, &mut shelf.backgrounds);
            shelf.standing.insert(*id, runner.datasets());
            for (query, reads) in
                runner.outbox.posts.iter().filter_map(|(id, post)| Some((id, post.reads.as_ref()?)))
            {
                let output = runner.seats.get(query).and_then(|seat| seat.registered.charter.output.clone());
                output
                    .into_iter()
                    .for_each(|output| _ = write(&shared.derived).entry(output).or_default().absorb(reads));
            }
        }
        shelf.prune();
        drop(shelf);
        let cohorts: Vec<_> = self.running.keys().copied().collect();
        for id in &cohorts {
            // Those that can no longer be planned could not be by themselves either.
            for Failure { members, error } in self.take_failures(*id) {
                members
                    .concat()
                    .into_iter()
                    .for_each(|member| self.stop(QueryId(member), &error.to_string()));
            }
        }
        self.review();
        cohorts.into_iter().try_for_each(|id| self.work(id, WHOLE, false).map(drop))?;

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
    pub(super) fn review(&mut self) {
        let check = |running: &Running, Seat { registered, .. }: &Seat| {
            let (charter, status) = (&registered.charter, lock(&registered.status));
            let grown = running.runner.outbox.posts.get(&registered.id).and_then(|post| post.reads.as_ref());
            self.shared.check_reads(charter.owner.as_deref(), grown.unwrap_or(&status.record.reads))?;
            let may_publish = |output: &String| {
                self.shared.with_rights(charter.owner.as_deref(), |rights| {
                    rights.check_stream(Right::Publish, output)
                })
            };
            charter.output.iter().try_for_each(may_publish)
        };
        let seats = self
            .running
            .values()
            .flat_map(|running| running.runner.seats.iter().map(move |seat| (running, seat)));
        let refused: Vec<_> =
            seats.filter_map(|(running, (id, seat))| Some((*id, check(running, seat).err()?))).collect();
        refused.into_iter().for_each(|(id, error)| self.stop(id, &error.to_string()));
    }
}
