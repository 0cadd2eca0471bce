//! One attempt at an operation: it is done wholly, or else changes nothing.

use std::sync::Arc;

use tripletide_model::Timestamp;
use tripletide_model::vocabulary::own;

use super::transactions::Deed;
use super::{Arbiter, Request, Subscription, no_container};
use crate::Error;
use crate::hub::rights::Right;
use crate::hub::space::container::{Container, Cue, Held, Order, Step};
use crate::hub::space::rankings::RankingId;
use crate::hub::space::selector::Kind;
use crate::hub::space::{Action, Count, Entry, Isolation, Outcome, Selector, TransactionId};

pub(super) enum Attempt {
    Done(Outcome),
    Blocked(Needs),
}

/// What an operation that cannot be done yet is waiting for.
#[derive(Default, PartialEq)]
pub(super) struct Needs {
    /// An entry of its container that has this.
    pub cue: Option<Cue>,
    /// Or else any change to one of these containers.
    pub changes: Vec<String>,
    /// For a write, what is in its way.
    pub obstacle: Option<Obstacle>,
    /// The rankings that it uses, each with its container.
    pub rankings: Vec<(String, RankingId)>,
}

#[derive(PartialEq)]
pub(super) enum Obstacle {
    Full,
    Key(String),
}

/// Who looks at a container, and what for.
#[derive(Clone, Copy)]
struct Viewer<'a> {
    user: Option<&'a str>,
    is_admin: bool,
    transaction: Option<TransactionId>,
    isolation: Isolation,
    removes: bool,
    now: Timestamp,
}

impl Viewer<'_> {
    fn sees(self, held: &Held, is_open: impl Fn(TransactionId) -> bool) -> bool {
        let is_own = |holder: &TransactionId| Some(*holder) == self.transaction;
        let is_untaken = held.taken_by.is_none_or(|taker| {
            !self.removes && self.isolation == Isolation::ReadCommitted && !is_own(&taker) && is_open(taker)
        });
        is_untaken
            && (held.entry.expires.is_none_or(|end| end > self.now) || held.read_by.iter().any(is_own))
            && held.written_by.iter().all(is_own)
            && (!self.removes || held.read_by.iter().all(is_own))
            && (self.is_admin || held.entry.admits(self.user, self.removes))
    }
}

impl Arbiter {
    pub(super) fn attempt(&mut self, request: &mut Request) -> Result<Attempt, Error> {
        let (user, name, action) = (request.user.as_deref(), &request.container, request.action);
        let is_admin = self.shared.with_rights(user, |rights| {
            rights.check_container(action.right(), name).map(|()| rights.admin)
        })?;
        let isolation = request
            .transaction
            .map(|id| self.transaction(id, user).map(|open| open.isolation))
            .transpose()?;
        if action == Action::Write {
            return self.attempt_write(request);
        }
        let viewer = Viewer {
            user,
            is_admin,
            transaction: request.transaction,
            isolation: isolation.unwrap_or_default(),
            removes: action.removes(),
            now: self.now(),
        };
        let mut needs = Needs::default();
        let Some(ids) = self.choose(name, &request.selectors, viewer, &mut needs)? else {
            return Ok(Attempt::Blocked(needs));
        };

        let (count, held) = (ids.len(), &self.container(name)?.entries);
        let entries: Vec<_> =
            ids.iter().filter(|_| action != Action::Test).map(|id| Arc::clone(&held[id].entry)).collect();
        let deed = match action {
            Action::Take => Deed::Take,
            Action::Delete => Deed::Delete,
            _ => Deed::Read,
        };
        self.perform(request, deed, &entries)?;
        Ok(Attempt::Done(Outcome {
            entries: if action == Action::Delete { Vec::new() } else { entries },
            count,
        }))
    }

    /// What a chain picks, if it is satisfied. Says in `needs` what could change that.
    fn choose(
        &mut self,
        name: &str,
        chain: &[Selector],
        viewer: Viewer<'_>,
        needs: &mut Needs,
    ) -> Result<Option<Vec<u64>>, Error> {
        self.container(name)?;
        let mut steps = Vec::new();
        for selector in chain {
            let (cue, order) = match &selector.kind {
                Kind::Any => (Cue::Any, None),
                Kind::Fifo => (Cue::Any, Some(Order::Oldest)),
                Kind::Lifo => (Cue::Any, Some(Order::Newest)),
                Kind::Key(key) => (Cue::Key(key.clone()), None),
                Kind::Label(label) => (Cue::Label(label.clone()), None),
                Kind::Type(class) => (Cue::Type(class.clone()), None),
                Kind::Text(_) | Kind::Compiled(_) | Kind::Stored(..) => {
                    let Some((ranking, is_ordered)) = self.ranking(name, selector, viewer, needs)? else {
                        return Ok(None);
                    };
                    (Cue::Ranked(ranking), is_ordered.then_some(Order::Ranked(ranking)))
                }
            };
            steps.push(Step { cue, order, count: selector.count.unwrap_or(Count::All) });
        }
        // After a count, the going of one entry can let another through.
        if steps.iter().rev().skip(1).any(|step| step.count != Count::All) {
            needs.changes.push(name.into());
        }
        needs.cue = steps.iter().map(|step| &step.cue).min().cloned();
        let is_open = |id| self.transactions.contains_key(&id);
        Ok(self.containers[name].choose(&steps, |held| viewer.sees(held, is_open)))
    }

    /// The entries of a read that an operation makes on its way, which locks nothing.
    fn consult(
        &mut self,
        name: &str,
        chain: &[Selector],
        viewer: Viewer<'_>,
        needs: &mut Needs,
    ) -> Result<Option<Vec<Arc<Entry>>>, Error> {
        self.shared.with_rights(viewer.user, |rights| rights.check_container(Right::Subscribe, name))?;
        needs.changes.push(name.into());
        let ids = self.choose(name, chain, Viewer { removes: false, ..viewer }, needs)?;
        needs.cue = None;
        Ok(ids.map(|ids| ids.iter().map(|id| Arc::clone(&self.containers[name].entries[id].entry)).collect()))
    }

    /// A semantic selector's ranking, up to date, and whether it has an order; `None` while it has no context.
    fn ranking(
        &mut self,
        name: &str,
        selector: &Selector,
        viewer: Viewer<'_>,
        needs: &mut Needs,
    ) -> Result<Option<(RankingId, bool)>, Error> {
        let compiled = match &selector.kind {
            Kind::Compiled(compiled) => Arc::clone(compiled),
            Kind::Stored(key, container) => {
                let (container, by_key) = (container.as_deref().unwrap_or(name), [Selector::key(key)]);
                let stored = self.consult(container, &by_key, viewer, needs)?.unwrap_or_default();
                let text = stored.first().and_then(|entry| entry.values(&own("select")).next());
                let missing = || {
                    Error::NotFound(format!(
                        "container {container} has no entry with the key {key:?} and a tt:select"
                    ))
                };
                self.shared.compile(&text.ok_or_else(missing)?.lexical())?
            }
            _ => return Ok(None),
        };
        let mut context = selector.context.clone();
        if let Some((container, chain)) = &selector.sub_query {
            let Some(entries) = self.consult(container, chain, viewer, needs)? else { return Ok(None) };
            context.extend(entries.iter().flat_map(|entry| entry.facts()).cloned());
        }
        let (context, now, budget) =
            (self.shared.context_digest(context), self.now(), self.shared.options.budget);
        self.untidy.insert(name.into());
        let Container { rankings, entries, ontology, .. } = self.container(name)?;
        let ranking = rankings.open(&compiled, context, now)?;
        rankings.catch_up(ranking, entries, &ontology.closure, budget)?;
        needs.rankings.push((name.into(), ranking));
        Ok(Some((ranking, compiled.is_ordered)))
    }

    fn attempt_write(&mut self, request: &mut Request) -> Result<Attempt, Error> {
        let (name, budget, now) = (&request.container, self.shared.options.budget, self.now());
        request.entries.iter().try_for_each(|(entry, _)| self.check_subscription(name, entry))?;
        let own_takes = request
            .transaction
            .and_then(|id| self.transactions.get(&id))
            .map_or(0, |open| open.takes_from(name));
        let container = self.containers.get_mut(name).ok_or_else(|| no_container(name))?;
        let (count, mut keys, mut obstacle) = (request.entries.len(), foldhash::HashSet::default(), None);
        for key in request.entries.iter().filter_map(|(entry, _)| entry.key.as_ref()) {
            let is_own = |holder: Option<TransactionId>| holder.is_some() && holder == request.transaction;
            let holders = container.having(&Cue::Key(key.clone())).map(|id| &container.entries[&id]);
            let mut holders = holders.filter(|held| !is_own(held.taken_by)).peekable();
            let is_held = holders.peek().is_some();
            if !keys.insert(key)
                || holders.any(|held| {
                    held.taken_by.is_none() && (held.written_by.is_none() || is_own(held.written_by))
                })
            {
                return Err(Error::Conflict(format!(
                    "container {name} has an entry with the key {key:?} already"
                )));
            }
            obstacle = obstacle.or(is_held.then(|| Obstacle::Key(key.clone())));
        }
        if let Some(most) = container.settings.max_size {
            if count as u64 > most {
                return Err(Error::Invalid(format!(
                    "container {name} holds up to {most} entries, and this writes {count}"
                )));
            }
            // One that only puts back as much as it has taken must not wait for those who wait for it.
            let is_behind = count > own_takes
                && container
                    .writers
                    .range(..request.id)
                    .any(|id| self.waiters.get(id).is_some_and(super::Waiter::needs_room));
            let is_full = (container.entries.len() + count).saturating_sub(own_takes) as u64 > most;
            obstacle = obstacle.or((is_behind || is_full).then_some(Obstacle::Full));
        }

        // An inconsistent entry is refused at once, and judged again only when it can be written.
        let is_waiting = container.writers.contains(&request.id);
        for (number, (entry, _)) in
            request.entries.iter_mut().enumerate().filter(|_| obstacle.is_none() || !is_waiting)
        {
            let contradiction = container.ontology.classify(entry, budget)?;
            let what =
                || if count == 1 { "the entry".into() } else { format!("entry {} of {count}", number + 1) };
            contradiction.map_or(Ok(()), |contradiction| {
                Err(Error::Inconsistent { what: what() + " contradicts the ontology", contradiction })
            })?;
        }
        if obstacle.is_some() {
            return Ok(Attempt::Blocked(Needs { obstacle, ..Needs::default() }));
        }
        let entries = std::mem::take(&mut request.entries).into_iter().map(|(entry, lease)| {
            Arc::new(Entry {
                id: self.shared.new_scope() as u64,
                written: now,
                expires: lease.and_then(|lease| self.deadline(lease)),
                ..entry
            })
        });
        let entries: Vec<_> = entries.collect();
        self.perform(request, Deed::Write, &entries)?;
        Ok(Attempt::Done(Outcome { entries, count }))
    }

    fn check_subscription(&self, name: &str, entry: &Entry) -> Result<(), Error> {
        let Some(subscription) = Subscription::of(entry)? else { return Ok(()) };
        subscription.check_rights(&self.shared, name)?;
        if self.containers.contains_key(&subscription.target) {
            Ok(())
        } else {
            Err(no_container(&subscription.target))
        }
    }
}
