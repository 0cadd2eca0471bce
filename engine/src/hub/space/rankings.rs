//! For each semantic selector and context in use, the entries that match, in the selector's order.
//!
//! Selectors of one shape share a dataflow, which has the entries in one window and the contexts and
//! constants in another. It is fed only when a ranking is needed. An entry never changes and is matched
//! alone, so a match stands until the entry goes, and is then removed here without waiting for the dataflow.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use differential_dataflow::consolidation::consolidate;
use foldhash::HashMap;
use tripletide_model::{Event, Row, SmallMap, Span, Term, Timestamp, Triple};
use tripletide_operators::{Budget, Close, Draft, SharedGraph, SortKey, Sorter, Stored, WindowChange};
use tripletide_queries::{Catalog, Shape};

use super::Entry;
use super::container::Held;
use super::selector::Compiled;
use crate::Error;
use crate::workers::{Running, Workers};

/// How long a ranking that nobody uses is kept, and how many such.
pub(super) const KEPT_FOR: Span = Span::from_micros(60_000_000);
const MOST_IDLE: usize = 1024;
/// The most dataflows for one container.
const MOST_GROUPS: usize = 256;
const ENTRIES_TO_A_TICK: usize = 4096;
/// A dataflow is told of entries that have gone once there are this many, or when it is fed anyway.
const DEPARTURES_TO_A_TICK: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RankingId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct GroupId(u64);

struct Ranking {
    /// The digests of its selector and its context.
    key: (u128, u128),
    group: GroupId,
    constants: Vec<Term>,
    context: Vec<Triple>,
    order: BTreeSet<(SortKey, u64)>,
    /// How many waiters have it. Without any, it has been idle since the time given.
    waiters: usize,
    used: Timestamp,
}

/// The rankings that share a dataflow.
struct Group {
    selector: Arc<Compiled>,
    /// Which of the selector's constants are parameters.
    varying: Vec<bool>,
    members: BTreeSet<RankingId>,
    waiters: usize,
    flow: Option<Flow>,
}

struct Flow {
    running: Running,
    sorter: Sorter,
    /// It has been given the entries up to this one, and the instances.
    last_entry: u64,
    last_ranking: RankingId,
    gone: Vec<Arc<Entry>>,
    gone_instances: Vec<Arc<Event>>,
}

#[derive(Default)]
pub(super) struct Rankings {
    rankings: HashMap<RankingId, Ranking>,
    by_key: HashMap<(u128, u128), RankingId>,
    idle: BTreeSet<(Timestamp, RankingId)>,
    groups: BTreeMap<GroupId, Group>,
    /// Where each entry stands in the rankings that have it.
    ranks: HashMap<u64, SmallMap<RankingId, SortKey>>,
    last_id: u64,
}

impl Rankings {
    /// The ranking for a selector and a context, with their digest. It may need to [catch up](Self::catch_up).
    pub(super) fn open(
        &mut self,
        selector: &Arc<Compiled>,
        (digest, context): (u128, Vec<Triple>),
        now: Timestamp,
    ) -> Result<RankingId, Error> {
        let key = (selector.digest, digest);
        if let Some(id) = self.by_key.get(&key).copied() {
            self.update(id, 0, now);
            return Ok(id);
        }
        let group = self.group_for(selector, now)?;
        self.last_id += 1;
        let (id, constants) = (RankingId(self.last_id), selector.shape.constants.clone());
        self.groups.get_mut(&group).into_iter().for_each(|group| _ = group.members.insert(id));
        self.rankings.insert(
            id,
            Ranking { key, group, constants, context, order: BTreeSet::new(), waiters: 0, used: now },
        );
        self.by_key.insert(key, id);
        self.idle.insert((now, id));
        Ok(id)
    }

    fn group_for(&mut self, selector: &Arc<Compiled>, now: Timestamp) -> Result<GroupId, Error> {
        let (shape, constants) = (&selector.shape, &selector.shape.constants);
        let widened = |group: &Group| group.selector.shape.varying_with(shape, &group.varying);
        let mut alike: Vec<_> = self
            .groups
            .iter_mut()
            .filter(|(_, group)| group.selector.shape.outline == shape.outline)
            .collect();
        if let Some((id, _)) = alike.iter().find(|(_, group)| widened(group) == group.varying) {
            return Ok(**id);
        }
        if alike.len() > Shape::OWN_PLANS {
            let (id, group) = alike
                .swap_remove(alike.iter().rposition(|(_, group)| group.varying.contains(&true)).unwrap_or(0));
            (group.varying, group.flow) = (widened(group), None);
            return Ok(*id);
        }
        let general =
            alike.first().filter(|_| alike.len() == Shape::OWN_PLANS).map(|(_, group)| widened(group));
        // Those in use at this instant may belong to the operation under way.
        while self.groups.len() >= MOST_GROUPS && self.evict(now - Span::INSTANT) {}
        if self.groups.len() >= MOST_GROUPS {
            return Err(Error::Invalid(format!(
                "a container can be waited on with up to {MOST_GROUPS} selectors that differ in more than their constants"
            )));
        }
        self.last_id += 1;
        let varying = general.unwrap_or_else(|| vec![false; constants.len()]);
        let group = Group {
            selector: Arc::clone(selector),
            varying,
            members: BTreeSet::new(),
            waiters: 0,
            flow: None,
        };
        self.groups.insert(GroupId(self.last_id), group);
        Ok(GroupId(self.last_id))
    }

    /// Notes that a ranking is used `now`, and by how many more waiters.
    pub(super) fn update(&mut self, id: RankingId, waiters: isize, now: Timestamp) {
        let Some(ranking) = self.rankings.get_mut(&id) else { return };
        self.idle.remove(&(mem::replace(&mut ranking.used, now), id));
        ranking.waiters = ranking.waiters.saturating_add_signed(waiters);
        self.idle.extend((ranking.waiters == 0).then_some((now, id)));
        self.groups
            .get_mut(&ranking.group)
            .into_iter()
            .for_each(|group| group.waiters = group.waiters.saturating_add_signed(waiters));
    }

    /// Lets go of the rankings that have been idle for too long, or are too many, and says when to do so again.
    pub(super) fn tidy(&mut self, now: Timestamp) -> Option<Timestamp> {
        while self.evict(if self.idle.len() > MOST_IDLE { Timestamp::MAX } else { now - KEPT_FOR }) {}
        self.idle.first().map(|(used, _)| *used + KEPT_FOR)
    }

    /// Drops the ranking that has been idle for longest, unless it was used after some time.
    fn evict(&mut self, used_by: Timestamp) -> bool {
        let Some((_, id)) = self
            .idle
            .first()
            .is_some_and(|(used, _)| *used <= used_by)
            .then(|| self.idle.pop_first())
            .flatten()
        else {
            return false;
        };
        let Some(ranking) = self.rankings.remove(&id) else { return true };
        self.by_key.remove(&ranking.key);
        for (_, entry) in &ranking.order {
            if self.ranks.get_mut(entry).is_some_and(|ranks| ranks.remove(&id).is_some() && ranks.is_empty())
            {
                self.ranks.remove(entry);
            }
        }
        let Some(group) = self.groups.get_mut(&ranking.group) else { return true };
        group.members.remove(&id);
        if group.members.is_empty() {
            self.groups.remove(&ranking.group);
        } else if let Some(flow) = group.flow.as_mut().filter(|flow| id <= flow.last_ranking) {
            flow.gone_instances.push(ranking.instance(id, &group.varying));
        }
        true
    }

    /// Takes an entry out of every ranking.
    pub(super) fn remove(&mut self, entry: &Arc<Entry>) {
        for (id, key) in self.ranks.remove(&entry.id).iter().flat_map(SmallMap::iter) {
            self.rankings
                .get_mut(id)
                .into_iter()
                .for_each(|ranking| _ = ranking.order.remove(&(key.clone(), entry.id)));
        }
        let flows = self.groups.values_mut().filter_map(|group| group.flow.as_mut());
        flows.filter(|flow| entry.id <= flow.last_entry).for_each(|flow| flow.gone.push(Arc::clone(entry)));
    }

    /// Forgets all that has been matched, since the entries or the ontology are no longer the same.
    pub(super) fn reset(&mut self) {
        self.ranks.clear();
        self.rankings.values_mut().for_each(|ranking| ranking.order.clear());
        self.groups.values_mut().for_each(|group| group.flow = None);
    }

    /// One ranking of each dataflow that somebody waits on.
    pub(super) fn awaited(&self) -> Vec<RankingId> {
        self.groups
            .values()
            .filter(|group| group.waiters > 0)
            .filter_map(|group| group.members.first().copied())
            .collect()
    }

    /// The rankings that share a dataflow with this one.
    pub(super) fn fellows(&self, id: RankingId) -> Vec<RankingId> {
        self.rankings
            .get(&id)
            .and_then(|ranking| self.groups.get(&ranking.group))
            .iter()
            .flat_map(|group| &group.members)
            .copied()
            .collect()
    }

    pub(super) fn in_order(&self, id: RankingId) -> impl DoubleEndedIterator<Item = u64> {
        self.rankings.get(&id).into_iter().flat_map(|ranking| &ranking.order).map(|(_, entry)| *entry)
    }

    pub(super) fn len(&self, id: RankingId) -> usize {
        self.rankings.get(&id).map_or(0, |ranking| ranking.order.len())
    }

    /// Where an entry stands; `None` if it does not match.
    pub(super) fn rank(&self, id: RankingId, entry: u64) -> Option<&SortKey> {
        self.ranks.get(&entry)?.get(&id)
    }

    pub(super) fn of_entry(&self, entry: u64) -> impl Iterator<Item = RankingId> {
        self.ranks.get(&entry).into_iter().flat_map(SmallMap::iter).map(|(id, _)| *id)
    }

    /// Brings a ranking up to date, and with it the others of its dataflow.
    pub(super) fn catch_up(
        &mut self,
        id: RankingId,
        entries: &BTreeMap<u64, Held>,
        ontology: &SharedGraph,
        budget: Budget,
    ) -> Result<(), Error> {
        let Self { rankings, groups, ranks, .. } = self;
        let Some(group) = rankings.get(&id).and_then(|ranking| groups.get_mut(&ranking.group)) else {
            return Ok(());
        };
        // After a failure, the dataflow is not put back.
        let (mut is_new, mut flow) =
            (group.flow.is_none(), group.flow.take().map_or_else(|| Flow::new(group, ontology), Ok)?);
        loop {
            let instances = group
                .members
                .range((Excluded(flow.last_ranking), Unbounded))
                .map(|id| rankings[id].instance(*id, &group.varying));
            let entering =
                entries.range(flow.last_entry + 1..).take(ENTRIES_TO_A_TICK).map(|(_, held)| &held.entry);
            let (instances, last) =
                (instances.collect::<Vec<_>>(), entering.clone().last().map(|entry| entry.id));
            if !mem::take(&mut is_new)
                && instances.is_empty()
                && last.is_none()
                && flow.gone.len() < DEPARTURES_TO_A_TICK
            {
                group.flow = Some(flow);
                return Ok(());
            }
            flow.last_entry = last.unwrap_or(flow.last_entry);
            flow.last_ranking = group.members.last().copied().max(Some(flow.last_ranking)).unwrap_or(id);
            for row in
                flow.tick(entering.map(|entry| Arc::new(entry.to_event())).collect(), instances, budget)?
            {
                let [instance, entry] = [&row[0], &row[1]].map(Shape::number_of);
                let is_root =
                    entries.get(&entry).is_some_and(|held| !row[2].is_bound() || row[2] == held.entry.root);
                let Some(ranking) = rankings.get_mut(&RankingId(instance)).filter(|_| is_root) else {
                    continue;
                };
                // An entry with several solutions takes the place of the first.
                let (key, own) = (flow.sorter.key(row.into_iter().skip(3)), ranks.entry(entry).or_default());
                let known = own
                    .remove(&RankingId(instance))
                    .inspect(|known| _ = ranking.order.remove(&(known.clone(), entry)));
                let key = known.into_iter().fold(key, Ord::min);
                ranking.order.insert((key.clone(), entry));
                own.insert_new(RankingId(instance), key);
            }
        }
    }
}

impl Ranking {
    fn instance(&self, id: RankingId, varying: &[bool]) -> Arc<Event> {
        Arc::new(Shape::instance(&self.constants, varying, id.0, self.context.clone()))
    }
}

impl Flow {
    fn new(group: &Group, ontology: &SharedGraph) -> Result<Self, Error> {
        let query = group.selector.query.with_parameters(&group.varying)?;
        let plan = query.plan(&Catalog { default: Some(&ontology.read()), ..Catalog::default() })?;
        let (sorter, stored) =
            (Sorter::new(&plan.output), Stored { default: ontology.clone(), ..Stored::default() });
        // Entries come with their inferred triples.
        let draft = Draft { plans: vec![Arc::new(plan)], windows: 1, stored, ..Draft::default() };
        let running = Workers::start(1)?.build(Arc::new(draft.into()))?;
        Ok(Self {
            running,
            sorter,
            last_entry: 0,
            last_ranking: RankingId(0),
            gone: Vec::new(),
            gone_instances: Vec::new(),
        })
    }

    /// The rows that the result gains: an instance, an entry, its root if that is bound, and the keys of the order.
    fn tick(
        &mut self,
        entries: Vec<Arc<Event>>,
        instances: Vec<Arc<Event>>,
        budget: Budget,
    ) -> Result<Vec<Row>, Error> {
        let gone = self.gone.drain(..).map(|entry| Arc::new(entry.to_event())).collect();
        let windows = vec![
            WindowChange::lasting(entries, gone),
            WindowChange::lasting(instances, mem::take(&mut self.gone_instances)),
        ];
        let close = Arc::new(Close { time: Timestamp::now(), windows, stored: Vec::new() });
        let updates = self.running.run([close].into(), budget, 0)?.updates;
        let mut changes = updates.into_iter().map(|((_, row), _, diff)| (row, diff)).collect();
        consolidate(&mut changes);
        Ok(changes.into_iter().filter(|(_, diff)| *diff > 0).map(|(row, _)| row).collect())
    }
}
