//! Starts queries again from their checkpoints: all of them when the hub opens, and some after a shared failure.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use tripletide_queries::Query;

use super::{Ended, Evaluator, Running, log_notices};
use crate::Error;
use crate::hub::registered::Registered;
use crate::hub::runner::{Affinity, Checkpoint, Post, Runner, Seat};
use crate::hub::shelf::Shelf;
use crate::hub::store::checkpoints::{self, CheckpointId, CohortId};
use crate::hub::store::queries::{self, QueryId};
use crate::hub::store::{Survives, damaged, knowledge};
use crate::hub::{read, write};
use crate::service::lock;

impl Evaluator<'_> {
    /// Makes everything what the store says it is.
    pub(super) fn load(&mut self) -> Result<(), Error> {
        let shared = self.shared;
        self.running.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| drop(self.withdraw(id)));
        self.ended.clear();
        self.orphans.0.clear();
        let (knowledge, stored, checkpoints, last) = shared.store.read(|db| {
            Ok((
                knowledge::load(db, &shared.options.parser)?,
                queries::all(db)?,
                checkpoints::all(db)?,
                queries::last(db)?,
            ))
        })?;
        *lock(&shared.shelf) = Shelf::new(knowledge);
        log_notices(&mut lock(&shared.shelf).backgrounds);
        let numbers = checkpoints.iter().map(|id| if let CheckpointId::Shared(id) = id { id.0 } else { 0 });
        (self.last_query, self.last_number) = (last, numbers.fold(self.last_number, Ord::max));

        let (mut seats, mut ephemeral) = (HashMap::default(), Vec::new());
        for (id, name, charter, record) in stored {
            let known = read(&shared.queries).get(&name).cloned();
            if known.is_none() && charter.is_ephemeral {
                ephemeral.push(id);
                continue;
            }
            let is_running = record.stopped.is_none();
            let registered =
                known.unwrap_or_else(|| Registered::new(id, name.clone(), charter, record, &mut self.common));
            write(&shared.queries).insert(name, Arc::clone(&registered));
            seats.extend(is_running.then(|| (id, Seat::new(registered, 0))));
        }
        if !ephemeral.is_empty() {
            shared.store.write(Survives::Crash, |db| ephemeral.iter().try_for_each(|id| id.delete(db)))?;
        }
        self.resume(seats, checkpoints.into_iter().collect())?;
        self.review();
        Ok(())
    }

    /// Says whether there were any. All that they have made must have been stored.
    pub(super) fn redo_spoilt(&mut self) -> Result<bool, Error> {
        let spoilt = mem::take(&mut self.spoilt);
        for id in &spoilt {
            let Some(Running { runner, waiters, .. }) = self.withdraw(*id) else { continue };
            let seats = runner
                .seats
                .into_iter()
                .map(|(id, seat)| (id, Seat::new(seat.registered, seat.quarters)))
                .collect();
            drop(runner.cohort);
            self.resume(seats, runner.bases.into_iter().collect())
                .inspect_err(|error| _ = self.shared.failure.set(error.to_string()))?;
            waiters.into_iter().for_each(|(query, _, reply)| self.catch_up(query, reply));
        }
        Ok(!spoilt.is_empty())
    }

    fn resume(
        &mut self,
        mut seats: HashMap<QueryId, Seat>,
        checkpoints: BTreeSet<CheckpointId>,
    ) -> Result<(), Error> {
        for id in checkpoints.iter().copied() {
            if matches!(id, CheckpointId::Own(query) if !seats.contains_key(&query)) {
                continue;
            }
            let checkpoint = Checkpoint::unpack(id, &self.shared.store.read(|db| id.load(db))?)?;
            let (mut unparsed, parser) = (Vec::new(), &self.shared.options.parser);
            let wanted = |query| {
                let goes_by_it =
                    id == CheckpointId::Own(query) || !checkpoints.contains(&CheckpointId::Own(query));
                let seat = goes_by_it.then(|| seats.remove(&query)).flatten()?;
                match seat.registered.definition().parse(parser, &seat.registered.name) {
                    Ok(query) => Some((seat, query)),
                    Err(error) => {
                        unparsed.push(Ended {
                            registered: seat.registered,
                            post: Post::default(),
                            reason: error.to_string(),
                        });
                        None
                    }
                }
            };
            self.restore(id, checkpoint, wanted)?;
            unparsed.into_iter().for_each(|ended| self.end(ended));
        }
        if seats.is_empty() { Ok(()) } else { Err(damaged("a query has no checkpoint")) }
    }

    fn restore(
        &mut self,
        id: CheckpointId,
        mut checkpoint: Checkpoint,
        mut wanted: impl FnMut(QueryId) -> Option<(Seat, Query)>,
    ) -> Result<(), Error> {
        let Some((seat, query)) =
            checkpoint.snapshot.members.iter().find_map(|(member, _)| wanted(QueryId(*member)))
        else {
            self.orphans.0.push(id);
            return Ok(());
        };
        let (registered, shared) = (Arc::clone(&seat.registered), self.shared);
        let affinity = Affinity::of(&registered.charter, &query);
        let home = affinity
            .as_ref()
            .filter(|_| checkpoint.is_first())
            .and_then(|affinity| self.as_new(affinity, &checkpoint.places, false));
        if let Some((home, running)) = home.and_then(|home| Some((home, self.running.get_mut(&home)?))) {
            let admitted =
                running.runner.admit(seat, &query, &checkpoint.places, &mut lock(&shared.shelf).backgrounds);
            match admitted {
                Ok(_) => self.settle_in(registered.id, home),
                Err(error) => {
                    self.end(Ended { registered, post: Post::default(), reason: error.to_string() })
                }
            }
            return Ok(());
        }
        let cohort =
            if let CheckpointId::Shared(cohort) = id { cohort } else { CohortId(self.next_number()) };
        let (places, seeds) = (checkpoint.places.clone(), mem::take(&mut checkpoint.seeds));
        let mut runner =
            Runner::new(shared, &self.workers, cohort, (&registered.charter, &query), places, seeds)?;
        let mut first = Some((seat, query));
        let wanted = |query| first.take_if(|_| query == registered.id).or_else(|| wanted(query));
        runner.restore((id, checkpoint), wanted, &mut lock(&shared.shelf).backgrounds)?;
        self.start(runner, affinity);
        self.blame(cohort);
        Ok(())
    }
}
