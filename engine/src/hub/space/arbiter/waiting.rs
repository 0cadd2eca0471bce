//! Operations that wait, and waking them in order of arrival.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Bound::{Excluded, Unbounded};

use foldhash::HashMap;
use tripletide_model::Timestamp;

use super::attempt::{Attempt, Needs, Obstacle};
use super::{Arbiter, Request, RequestId, Timer};
use crate::Error;
use crate::hub::space::container::{Container, Cue};
use crate::hub::space::{Action, Outcome, Waiting};

pub(super) struct Waiter {
    request: Request,
    needs: Needs,
    deadline: Option<Timestamp>,
}

impl Waiter {
    pub(super) fn needs_room(&self) -> bool {
        self.needs.obstacle == Some(Obstacle::Full)
    }
}

impl Arbiter {
    /// In the order in which they are served.
    pub(in crate::hub::space) fn waiting_on(&self, container: &str) -> Vec<Waiting> {
        let mut waiters: Vec<_> =
            self.waiters.values().filter(|waiter| waiter.request.container == container).collect();
        waiters.sort_by_key(|waiter| waiter.request.id);
        let describe = |Waiter { request, deadline, .. }: &Waiter| Waiting {
            action: request.action,
            user: request.user.clone(),
            selectors: request.selectors.iter().map(ToString::to_string).collect(),
            until: *deadline,
        };
        waiters.into_iter().map(describe).collect()
    }

    pub(super) fn start(&mut self, mut request: Request) {
        // Those who came earlier go first. A write can wait for that only if there may be no room.
        let has_queue =
            || self.containers.get(&request.container).is_some_and(|container| !container.writers.is_empty());
        if request.action != Action::Write || has_queue() {
            self.wake();
        }
        match self.attempt(&mut request) {
            Ok(Attempt::Blocked(needs)) => {
                let (id, waits) = (request.id, !request.wait.is_zero());
                let waiter = Waiter { deadline: self.deadline(request.wait), request, needs };
                if waits {
                    self.timers.extend(waiter.deadline.map(|due| (due, Timer::Waiter(id))));
                    self.file(&waiter, true);
                    self.waiters.insert(id, waiter);
                } else {
                    self.give_up(waiter);
                }
            }
            Ok(Attempt::Done(outcome)) => self.answer(request, Ok(outcome)),
            Err(error) => self.answer(request, Err(error)),
        }
    }

    fn answer(&mut self, Request { mut answer, .. }: Request, result: Result<Outcome, Error>) {
        self.when_stored(move || answer.give(result));
    }

    fn give_up(&mut self, Waiter { request, needs, .. }: Waiter) {
        let result = match needs.obstacle {
            None => Ok(Outcome::default()),
            Some(Obstacle::Full) => Err(Error::Conflict(format!(
                "container {} is full, and nothing was written",
                request.container
            ))),
            Some(Obstacle::Key(key)) => Err(Error::Conflict(format!(
                "an open transaction holds the key {key:?}, and nothing was written"
            ))),
        };
        self.answer(request, result);
    }

    /// Puts a waiter where the changes that it needs will find it, or takes it out.
    fn file(&mut self, Waiter { request, needs, .. }: &Waiter, is_in: bool) {
        let (id, now) = (request.id, self.now());
        let set = |waiters: &mut BTreeSet<RequestId>| {
            _ = if is_in { waiters.insert(id) } else { waiters.remove(&id) }
        };
        if let Some(container) = self.containers.get_mut(&request.container) {
            container.waiters = container.waiters.saturating_add_signed(if is_in { 1 } else { -1 });
            needs.obstacle.iter().for_each(|_| set(&mut container.writers));
            if let Some(cue) = &needs.cue {
                set(container.cued.entry(cue.clone()).or_default());
                if container.cued[cue].is_empty() {
                    container.cued.remove(cue);
                }
            }
        }
        for name in &needs.changes {
            self.containers.get_mut(name).into_iter().for_each(|container| set(&mut container.restless));
        }
        for (name, ranking) in &needs.rankings {
            self.containers
                .get_mut(name)
                .into_iter()
                .for_each(|container| container.rankings.update(*ranking, if is_in { 1 } else { -1 }, now));
            self.untidy.insert(name.clone());
        }
        request
            .transaction
            .and_then(|id| self.transactions.get_mut(&id))
            .into_iter()
            .for_each(|open| set(&mut open.waiters));
    }

    fn dismiss(&mut self, waiter: &Waiter) {
        self.file(waiter, false);
        waiter.deadline.map(|due| self.timers.remove(&(due, Timer::Waiter(waiter.request.id))));
        if waiter.needs_room() {
            self.note_change(&waiter.request.container, []);
        }
    }

    /// Says whether there was such a waiter.
    pub(super) fn cancel(&mut self, id: RequestId) -> bool {
        self.waiters.remove(&id).inspect(|waiter| self.dismiss(waiter)).is_some()
    }

    pub(super) fn time_out(&mut self, id: RequestId) {
        if let Some(waiter) = self.waiters.remove(&id) {
            self.dismiss(&waiter);
            self.give_up(waiter);
        }
    }

    pub(super) fn retry(&mut self, id: RequestId) {
        let Some(mut waiter) = self.waiters.remove(&id) else { return };
        if !waiter.request.answer.is_awaited() {
            return self.dismiss(&waiter);
        }
        let result = match self.attempt(&mut waiter.request) {
            Ok(Attempt::Blocked(needs)) => {
                if needs != waiter.needs {
                    self.file(&waiter, false);
                    waiter.needs = needs;
                    self.file(&waiter, true);
                }
                return drop(self.waiters.insert(id, waiter));
            }
            Ok(Attempt::Done(outcome)) => Ok(outcome),
            Err(error) => Err(error),
        };
        self.dismiss(&waiter);
        self.answer(waiter.request, result);
    }

    pub(in crate::hub::space) fn retry_all(&mut self) {
        self.waiters.keys().copied().collect::<BTreeSet<_>>().into_iter().for_each(|id| self.retry(id));
    }

    /// Serves the waiters whom the changes so far have satisfied.
    pub(super) fn wake(&mut self) {
        while let Some((name, freed)) = self.changed.pop_first() {
            if !freed.is_empty() {
                self.rank(&name);
            }
            let Some(container) = self.containers.get(&name) else { continue };
            // The entries that each cue's waiters may be served by.
            let mut offers = HashMap::<Cue, Vec<u64>>::default();
            for held in freed.iter().filter_map(|id| container.entries.get(id)) {
                let cues = container.cues(&held.entry).filter(|cue| container.cued.contains_key(cue));
                cues.for_each(|cue| offers.entry(cue).or_default().push(held.entry.id));
            }
            let firsts =
                offers.keys().filter_map(|cue| Some((*container.cued[cue].first()?, Some(cue.clone()))));
            let mut queue: BTreeSet<_> =
                firsts.chain(container.restless.iter().map(|id| (*id, None))).collect();
            while let Some((id, cue)) = queue.pop_first() {
                let (Some(cue), Some(container)) = (cue, self.containers.get(&name)) else {
                    self.retry(id);
                    continue;
                };
                // Once its entries have been taken, the rest of a cue's waiters are left to sleep.
                let offered = offers.entry(cue.clone()).or_default();
                while offered
                    .pop_if(|id| container.entries.get(id).is_none_or(|held| held.taken_by.is_some()))
                    .is_some()
                {}
                if !offered.is_empty() {
                    let later = container
                        .cued
                        .get(&cue)
                        .and_then(|waiters| waiters.range((Excluded(id), Unbounded)).next());
                    queue.extend(later.map(|later| (*later, Some(cue))));
                    self.retry(id);
                }
            }
            self.wake_writers(&name);
        }
    }

    fn wake_writers(&mut self, name: &str) {
        let (mut after, mut is_full) = (RequestId(0), false);
        while let Some(id) = self
            .containers
            .get(name)
            .and_then(|container| container.writers.range((Excluded(after), Unbounded)).next().copied())
        {
            // Only a transaction can have made room for itself.
            let is_stuck = |waiter: &Waiter| waiter.needs_room() && waiter.request.transaction.is_none();
            if !(is_full && self.waiters.get(&id).is_some_and(is_stuck)) {
                self.retry(id);
            }
            (after, is_full) = (id, is_full || self.waiters.get(&id).is_some_and(Waiter::needs_room));
        }
    }

    /// Matches new entries against the selectors that somebody waits with. Where that fails, they
    /// get the error.
    fn rank(&mut self, name: &str) {
        let (budget, mut failed) = (self.shared.options.budget, Vec::new());
        let Some(Container { rankings, entries, ontology, .. }) = self.containers.get_mut(name) else {
            return;
        };
        for ranking in rankings.awaited() {
            if let Err(error) = rankings.catch_up(ranking, entries, &ontology.closure, budget) {
                failed.push((rankings.fellows(ranking), error));
            }
        }
        for (rankings, error) in failed {
            let uses = |waiter: &Waiter| {
                waiter.needs.rankings.iter().any(|(of, id)| of == name && rankings.binary_search(id).is_ok())
            };
            let waiters = mem::take(&mut self.waiters)
                .into_iter()
                .partition::<HashMap<_, _>, _>(|(_, waiter)| uses(waiter));
            self.waiters = waiters.1;
            for waiter in waiters.0.into_values() {
                self.dismiss(&waiter);
                self.answer(
                    waiter.request,
                    Err(if let Error::Overrun(overrun) = error {
                        overrun.into()
                    } else {
                        Error::Invalid(error.to_string())
                    }),
                );
            }
        }
    }
}
