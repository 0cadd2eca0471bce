//! Keeps track of which query runs in which cohort, as they start, stop, merge and part.

use std::mem;

use foldhash::HashMap;

use super::{Ended, Evaluator, Running};
use crate::cohort::Failure;
use crate::hub::runner::{Affinity, Post, Runner, Seat};
use crate::hub::store::checkpoints::{CheckpointId, CohortId};
use crate::hub::store::queries::QueryId;
use crate::hub::write;
use crate::service::lock;
use crate::watermark::START;

/// Into how many parts a family that has failed is divided, to find the members at fault.
const PARTS: usize = 8;

impl Evaluator<'_> {
    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn start(&mut self, runner: Runner, affinity: Option<Affinity>) {
        let (id, queries): (_, Vec<_>) = (runner.id, runner.seats.keys().copied().collect());
        let streams: Vec<_> = runner.inputs.0.iter().map(|input| input.stream.clone()).collect();
        affinity.iter().for_each(|affinity| _ = self.alike.entry(affinity.clone()).or_default().insert(id));
        self.running.insert(
            id,
            Running { runner, affinity, awaited: None, promised: HashMap::default(), waiters: Vec::new() },
        );
        for stream in streams {
            self.readers.entry(stream.clone()).or_default().insert(id);
            self.promise(&stream);
            write(&self.shared.watched).insert(stream);
        }
        queries.into_iter().for_each(|query| self.settle_in(query, id));
    }

    /// Notes that a query has taken a seat.
    pub(super) fn settle_in(&mut self, query: QueryId, home: CohortId) {
        let Some(Running { runner, .. }) = self.running.get(&home) else { return };
        self.homes.insert(query, home);
        self.busy.insert(home);
        self.touched.insert(home);
        if let Some((_, branch)) = runner.cohort.home(query.0) {
            lock(&self.shared.shelf).hold(home, &branch.dataset);
        }
        if let Some(output) = runner.seats.get(&query).and_then(|seat| seat.registered.charter.output.clone())
        {
            self.producers.insert(output.clone(), query);
            self.promise(&output);
        }
    }

    /// If a stream has both, its producer must pass its watermark on to the readers.
    fn promise(&mut self, stream: &str) {
        let Some(producer) = self.producers.get(stream).filter(|_| self.readers.contains_key(stream)) else {
            return;
        };
        let Some((home, running)) =
            self.homes.get(producer).and_then(|home| Some((*home, self.running.get_mut(home)?)))
        else {
            return;
        };
        running.promised.entry(*producer).or_insert(START);
        self.touched.insert(home);
    }

    /// Takes a cohort out of the running, with all its queries.
    pub(super) fn withdraw(&mut self, id: CohortId) -> Option<Running> {
        let running = self.running.remove(&id)?;
        for input in &running.runner.inputs.0 {
            if self
                .readers
                .get_mut(&input.stream)
                .is_some_and(|readers| readers.remove(&id) && readers.is_empty())
            {
                self.readers.remove(&input.stream);
                write(&self.shared.watched).remove(&input.stream);
            }
        }
        if let Some(affinity) = &running.affinity
            && self.alike.get_mut(affinity).is_some_and(|alike| alike.remove(&id) && alike.is_empty())
        {
            self.alike.remove(affinity);
        }
        running.runner.seats.values().for_each(|seat| self.forget(seat));
        self.has_new_awaited |= running.awaited.is_some();
        self.spoilt.remove(&id);
        lock(&self.shared.shelf).release(id);
        Some(running)
    }

    fn forget(&mut self, Seat { registered, .. }: &Seat) {
        self.homes.remove(&registered.id);
        registered.charter.output.iter().for_each(|output| _ = self.producers.remove(output));
    }

    /// Takes a query out of the running, if it is in it.
    pub(super) fn release(&mut self, query: QueryId) -> Option<(Seat, Post)> {
        let home = *self.homes.get(&query)?;
        let running = self.running.get_mut(&home)?;
        running.promised.remove(&query);
        self.orphans.1.extend(running.waiters.extract_if(.., |(awaited, ..)| *awaited == query));
        let (released, is_empty) = (running.runner.release(query)?, running.runner.seats.is_empty());
        self.forget(&released.0);
        self.touched.insert(home);
        if let Some(Running { runner, .. }) = is_empty.then(|| self.withdraw(home)).flatten() {
            let shared = runner
                .bases
                .into_iter()
                .chain(runner.outbox.superseded)
                .filter(|base| matches!(base, CheckpointId::Shared(_)));
            self.orphans.0.extend(shared);
        }
        Some(released)
    }

    /// Stops a query for good. The reports that it has made are kept.
    pub(super) fn stop(&mut self, query: QueryId, reason: &str) {
        if let Some((Seat { registered, .. }, post)) = self.release(query) {
            self.end(Ended { registered, post, reason: reason.into() });
        }
    }

    pub(super) fn queries_of(&self, id: CohortId) -> Vec<QueryId> {
        self.running.get(&id).into_iter().flat_map(|running| running.runner.seats.keys()).copied().collect()
    }

    pub(super) fn stop_all(&mut self, id: CohortId, reason: &str) {
        self.queries_of(id).into_iter().for_each(|query| self.stop(query, reason));
    }

    pub(super) fn end(&mut self, ended: Ended) {
        tracing::warn!(query = ended.registered.name, reason = ended.reason, "a query has stopped");
        self.ended.push(ended);
    }

    pub(super) fn take_failures(&mut self, id: CohortId) -> Vec<Failure> {
        self.running
            .get_mut(&id)
            .map(|running| mem::take(&mut running.runner.cohort.failures))
            .unwrap_or_default()
    }

    /// Stops each query that has failed by itself. Those that have failed together are tried again in smaller groups.
    pub(super) fn blame(&mut self, id: CohortId) {
        for Failure { members, error } in self.take_failures(id) {
            let parts = match &members[..] {
                [only] if only.len() == 1 => {
                    self.stop(QueryId(only[0]), &error.to_string());
                    continue;
                }
                [family] => family.chunks(family.len().div_ceil(PARTS)).map(Vec::from).collect(),
                _ => members,
            };
            for part in parts {
                let quarters = self.next_number();
                let Some(Running { runner, .. }) = self.running.get_mut(&id) else { return };
                part.into_iter().for_each(|member| {
                    _ = runner.seats.get_mut(&QueryId(member)).map(|seat| seat.quarters = quarters)
                });
            }
            self.spoilt.insert(id);
        }
    }

    /// Once its outbox is empty, parts a cohort that has a slow dataflow, or merges it into one that it has caught up with.
    pub(super) fn regroup(&mut self, id: CohortId) {
        let Some(Running { runner, affinity, .. }) =
            self.running.get(&id).filter(|_| !self.touched.contains(&id))
        else {
            return;
        };
        if runner.slow.is_some() && runner.is_at_rest() {
            return self.part(id);
        }
        let oldest = affinity
            .as_ref()
            .and_then(|affinity| self.alike.get(affinity)?.first())
            .filter(|oldest| **oldest != id);
        let is_like = |oldest: &&CohortId| {
            self.running[oldest].runner.outbox.checkpoint.is_none()
                && runner.has_caught_up_with(&self.running[oldest].runner)
        };
        let Some(&oldest) = oldest.filter(is_like) else { return };
        let Some(Running { runner, waiters, .. }) = self.withdraw(id) else { return };
        let (queries, Some(old)): (Vec<_>, _) =
            (runner.seats.keys().copied().collect(), self.running.get_mut(&oldest))
        else {
            return;
        };
        old.waiters.extend(waiters);
        old.runner.absorb(runner, &mut lock(&self.shared.shelf).backgrounds);
        queries.into_iter().for_each(|query| self.settle_in(query, oldest));
    }

    /// A slow dataflow leaves for a cohort of its own. If it is the only one, its branches get one each.
    fn part(&mut self, id: CohortId) {
        let Some(Running { runner, promised, waiters, .. }) = self.running.get_mut(&id) else { return };
        let slow = runner.slow.take().unwrap_or_default();
        let members: Vec<_> = slow
            .iter()
            .filter_map(|id| runner.cohort.branch(*id))
            .flat_map(|branch| branch.members())
            .collect();
        if members.len() == runner.seats.len() {
            for branch in slow {
                self.last_number += 1;
                runner.cohort.set_apart(branch, self.last_number);
            }
        } else if !members.is_empty() {
            self.last_number += 1;
            let (new, parted) =
                (CohortId(self.last_number), runner.split_off(CohortId(self.last_number), &members));
            promised.retain(|query, _| runner.seats.contains_key(query));
            let waiters: Vec<_> =
                waiters.extract_if(.., |(query, ..)| !runner.seats.contains_key(query)).collect();
            self.touched.insert(id);
            match parted {
                Ok(other) => self.start(other, None),
                Err(error) => _ = self.shared.failure.set(error.to_string()),
            }
            self.running
                .get_mut(&new)
                .into_iter()
                .zip([waiters])
                .for_each(|(running, waiters)| running.waiters = waiters);
        }
    }
}
