//! How queries take a seat in a running cohort, leave it, and move between cohorts.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tripletide_model::Timestamp;
use tripletide_queries::Query;

use super::{Checkpoint, Places, Post, Runner};
use crate::backgrounds::{Backgrounds, Dataset, Effect};
use crate::cohort::{Branch, MemberId, Rhythm};
use crate::hub::Notify;
use crate::hub::figures::Figures;
use crate::hub::registered::Registered;
use crate::hub::rights::Reads;
use crate::hub::store::checkpoints::{CheckpointId, CohortId};
use crate::hub::store::queries::{Charter, QueryId};
use crate::service::lock;
use crate::{Error, Part};

pub(crate) struct Seat {
    pub registered: Arc<Registered>,
    /// It shares a dataflow only with those that have the same number.
    pub quarters: u64,
    pub seq: u64,
    /// Reports up to this one were stored before a restart.
    pub stored_seq: u64,
}

/// What the queries of one cohort have in common. Those of different users share nothing, so that
/// neither can slow the other down more than by taking turns, or learn from its plans what it asks.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Affinity {
    rhythm: Rhythm,
    owner: Option<String>,
    graphs: Vec<String>,
    from: Option<Timestamp>,
    is_witnessed: bool,
}

impl Affinity {
    pub(crate) fn of(Charter { definition, owner, graphs, .. }: &Charter, query: &Query) -> Option<Self> {
        let (owner, graphs, is_witnessed) =
            (owner.clone(), graphs.0.clone(), definition.notify == Notify::Events);
        Some(Self { rhythm: Rhythm::of(query)?, owner, graphs, from: definition.from, is_witnessed })
    }
}

impl Seat {
    pub(crate) fn new(registered: Arc<Registered>, quarters: u64) -> Self {
        let stored_seq = lock(&registered.status).record.stored.seq;
        Self { registered, quarters, seq: 0, stored_seq }
    }
}

/// The streams and graphs that go into the reports of a branch's queries.
fn reads(Branch { kind, dataset, blueprint, .. }: &Branch) -> Reads {
    let mut reads = Reads::named_by(&kind.query);
    if blueprint.plan().patterns().any(|pattern| pattern.stored && pattern.graph.is_none()) {
        reads.add_graphs(&dataset.default.parts);
    }
    if blueprint.reasons() {
        reads.add_graphs(&dataset.premises.parts);
    }
    reads.add_graphs(&dataset.named.iter().map(|(name, _)| Part::Named(name.clone())).collect::<Vec<_>>());
    reads
}

impl Runner {
    /// Whether a query that starts at these places, or at later ones if it `may_wait`, would have the same closes.
    pub(crate) fn is_as_new_at(&self, starts: &Places, may_wait: bool) -> bool {
        let mut offsets =
            self.inputs.0.iter().zip(starts).map(|(input, (start, _))| (input.place.offset, start.offset));
        self.is_at_rest()
            && self.cohort.clock.is_as_new()
            && offsets.all(|(ours, theirs)| ours == theirs || may_wait && ours > theirs)
    }

    /// Adds a query that has a [first checkpoint](Checkpoint::first) at which this [is as new](Self::is_as_new_at). Gives what it reads.
    pub(crate) fn admit(
        &mut self,
        seat: Seat,
        query: &Query,
        starts: &Places,
        backgrounds: &mut Backgrounds,
    ) -> Result<Reads, Error> {
        let id = seat.registered.id;
        let admitted = self.cohort.admit(id.0, query, seat.quarters, backgrounds);
        let mut status = lock(&seat.registered.status);
        status.account.note(backgrounds.take_notices().into_iter().chain(self.cohort.warnings(id.0)));
        drop(status);
        admitted?;
        if self.seats.is_empty() {
            self.watch_for_axioms(backgrounds);
        }
        self.rest_on(vec![CheckpointId::Own(id)], starts);
        self.seats.insert(id, seat);
        self.link(id.0);
        Ok(self.cohort.home(id.0).map(|(_, branch)| reads(branch)).unwrap_or_default())
    }

    fn rest_on(&mut self, bases: Vec<CheckpointId>, places: &Places) {
        self.bases.extend(bases);
        let earlier =
            self.secured.iter_mut().zip(places).filter(|(ours, theirs)| theirs.0.position < ours.0.position);
        earlier.for_each(|(ours, theirs)| *ours = *theirs);
    }

    /// Has a query's figures follow the branch that it is in now.
    fn link(&mut self, member: MemberId) {
        let Some(((id, branch), seat)) = self.cohort.home(member).zip(self.seats.get(&QueryId(member)))
        else {
            return;
        };
        let new = || {
            Arc::new(Mutex::new(Figures { plan: Some(branch.explain(false).into()), ..Figures::default() }))
        };
        let gauges = [&self.gauge, self.gauges.entry(id).or_insert_with(new)].map(Arc::clone);
        let mut status = lock(&seat.registered.status);
        status.title = self.cohort.title(member).cloned();
        status.account.move_to(gauges);
    }

    /// Brings a new cohort to a checkpoint, with those of its queries that are `wanted`.
    pub(crate) fn restore(
        &mut self,
        (id, checkpoint): (CheckpointId, Checkpoint),
        mut wanted: impl FnMut(QueryId) -> Option<(Seat, Query)>,
        backgrounds: &mut Backgrounds,
    ) -> Result<(), Error> {
        let Checkpoint { is_live, snapshot, seqs, .. } = checkpoint;
        let seqs: HashMap<_, _> = snapshot.members.iter().map(|(id, _)| *id).zip(seqs).collect();
        snapshot.events.iter().for_each(|event| self.cost.count(event));
        let query_of = |member| {
            let (seat, query) = wanted(QueryId(member))?;
            let quarters = seat.quarters;
            self.seats.insert(QueryId(member), Seat { seq: *seqs.get(&member)?, ..seat });
            Some((query, quarters))
        };
        let mut done = self.cohort.restore(snapshot, query_of, backgrounds)?;
        for member in self.cohort.members().collect::<Vec<_>>() {
            self.link(member);
            lock(&self.seats[&QueryId(member)].registered.status).account.note(self.cohort.warnings(member));
        }
        done.iter_mut().for_each(|work| work.notices.clear());
        self.record(&done);
        lock(&self.gauge).note(&backgrounds.take_notices());
        self.watch_for_axioms(backgrounds);
        (self.is_live, self.bases) = (is_live, vec![id]);
        Ok(())
    }

    /// Takes a query out, with what it has made.
    pub(crate) fn release(&mut self, id: QueryId) -> Option<(Seat, Post)> {
        let home = self.cohort.home(id.0).map(|(home, _)| home);
        self.cohort.remove(id.0);
        match home {
            Some(home) if self.cohort.branch(home).is_none() => drop(self.gauges.remove(&home)),
            Some(_) => {}
            None => self.gauges.retain(|id, _| self.cohort.branch(*id).is_some()),
        }
        self.outbox.checkpoint.take_if(|(pending, ..)| *pending == CheckpointId::Own(id));
        // Its own checkpoint goes with it, so the list of them must not grow as queries come and go.
        if self.bases.len() > 2 * self.seats.len() {
            self.bases.retain(|base| !matches!(base, CheckpointId::Own(id) if !self.seats.contains_key(id)));
        }
        Some((self.seats.remove(&id)?, self.outbox.posts.remove(&id).unwrap_or_default()))
    }

    /// Whether both will from now on have the same closes.
    pub(crate) fn has_caught_up_with(&self, other: &Self) -> bool {
        let is_settled =
            |runner: &Self| runner.is_at_rest() && runner.is_live && runner.cohort.failures.is_empty();
        is_settled(self)
            && is_settled(other)
            && self.inputs.places() == other.inputs.places()
            && self.cohort.has_caught_up_with(&other.cohort)
    }

    /// Takes over the queries of one that has caught up with it, and whose outbox is empty. Their checkpoints stay good.
    pub(crate) fn absorb(&mut self, other: Self, backgrounds: &mut Backgrounds) {
        self.rest_on(other.bases, &other.secured);
        self.since_checkpoint += other.since_checkpoint;
        self.owes_checkpoint |= other.owes_checkpoint;
        self.cohort.absorb(other.cohort, backgrounds);
        for (id, seat) in other.seats {
            self.seats.insert(id, seat);
            self.link(id.0);
        }
    }

    /// Moves some queries to a cohort of their own, while it is at rest and its outbox is empty. The two
    /// outboxes must then be stored together.
    pub(crate) fn split_off(&mut self, id: CohortId, members: &[MemberId]) -> Result<Self, Error> {
        let mut other = Self::of(id, self.cohort.split_off(members), self.inputs.clone(), self.budget, None);
        (other.from, other.is_live, other.reported) = (self.from, self.is_live, self.reported);
        (other.secured, other.cost) = (self.secured.clone(), self.cost.clone());
        other.show_figures();
        for member in members {
            other.seats.extend(self.seats.remove_entry(&QueryId(*member)));
            other.link(*member);
        }
        self.gauges.retain(|id, _| self.cohort.branch(*id).is_some());
        self.checkpoint().and(other.checkpoint()).map(|()| other)
    }

    /// The closures that its queries read.
    pub(crate) fn datasets(&self) -> Vec<Dataset> {
        let mut datasets = Vec::new();
        for (_, Branch { dataset, .. }) in self.cohort.branches() {
            datasets.extend((!datasets.contains(dataset)).then(|| dataset.clone()));
        }
        datasets
    }

    /// Keeps up with a change to the knowledge, while it is at rest. If any query can tell the difference,
    /// it owes a checkpoint, since the log before now would no longer give the same reports.
    pub(crate) fn follow(&mut self, effect: &Effect, backgrounds: &mut Backgrounds) {
        let outdated = self.cohort.follow(0, effect, backgrounds);
        lock(&self.gauge).note(&backgrounds.take_notices());
        self.owes_checkpoint |= !outdated.is_empty() || !self.cohort.is_at_rest();
        if !outdated.is_empty() {
            self.stride = 1;
            self.watch_for_axioms(backgrounds);
        }
        for (id, branch) in outdated.into_iter().filter_map(|id| Some((id, self.cohort.branch(id)?))) {
            self.gauges
                .get(&id)
                .into_iter()
                .for_each(|gauge| lock(gauge).plan = Some(branch.explain(false).into()));
            let now = reads(branch);
            for member in branch.members() {
                let mut status = lock(&self.seats[&QueryId(member)].registered.status);
                status.account.note(self.cohort.warnings(member));
                let mut all = Reads::clone(&status.record.reads);
                if all.absorb(&now) {
                    self.outbox.posts.entry(QueryId(member)).or_default().reads = Some(all);
                }
            }
        }
    }
}
