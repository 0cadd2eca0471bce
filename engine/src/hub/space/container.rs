//! One container: its entries, their locks, its indexes, and how a chain of selectors picks from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use tripletide_model::Term;

use super::arbiter::{RequestId, Subscription};
use super::ontology::Ontology;
use super::rankings::{RankingId, Rankings};
use super::{ContainerDescription, ContainerSettings, Count, Entry, STREAM_PREFIX, TransactionId};
use crate::hub::store::containers::ContainerId;

/// An entry, and the transactions that have a hold on it.
pub(super) struct Held {
    pub entry: Arc<Entry>,
    pub written_by: Option<TransactionId>,
    pub taken_by: Option<TransactionId>,
    pub read_by: Vec<TransactionId>,
}

/// Something that a selector asks of an entry, and by which entries and waiters find each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cue {
    // Those that usually tell most come first.
    Key(String),
    Ranked(RankingId),
    Label(String),
    Type(Term),
    Any,
}

/// A selector, resolved.
#[derive(Clone)]
pub(super) struct Step {
    pub cue: Cue,
    pub order: Option<Order>,
    pub count: Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Oldest,
    Newest,
    Ranked(RankingId),
}

pub(super) struct Container {
    pub id: ContainerId,
    pub name: String,
    pub settings: ContainerSettings,
    pub ontology: Ontology,
    pub entries: BTreeMap<u64, Held>,
    /// The entries with each key, label and type.
    index: HashMap<Cue, BTreeSet<u64>>,
    pub rankings: Rankings,
    /// The committed subscriptions, by their class and their entry.
    pub subscriptions: HashMap<Term, BTreeMap<u64, Subscription>>,
    /// Those who wait for an entry, by one thing that it must have.
    pub cued: HashMap<Cue, BTreeSet<RequestId>>,
    /// Those whom any change may satisfy, even the going of an entry.
    pub restless: BTreeSet<RequestId>,
    /// Those who wait to write.
    pub writers: BTreeSet<RequestId>,
    pub waiters: u64,
}

fn own_cues(entry: &Entry) -> impl Iterator<Item = Cue> {
    let (key, labels) = (entry.key.clone().map(Cue::Key), entry.labels.iter().cloned().map(Cue::Label));
    key.into_iter().chain(labels).chain(entry.types().cloned().map(Cue::Type))
}

impl Container {
    pub(super) fn new(
        id: ContainerId,
        name: String,
        settings: ContainerSettings,
        ontology: Ontology,
    ) -> Self {
        Self {
            id,
            name,
            settings,
            ontology,
            entries: BTreeMap::new(),
            index: HashMap::default(),
            rankings: Rankings::default(),
            subscriptions: HashMap::default(),
            cued: HashMap::default(),
            restless: BTreeSet::new(),
            writers: BTreeSet::new(),
            waiters: 0,
        }
    }

    pub(super) fn stream(&self) -> String {
        format!("{STREAM_PREFIX}{}", self.name)
    }

    pub(super) fn describe(&self) -> ContainerDescription {
        let (entries, waiters) = (self.entries.len() as u64, self.waiters);
        ContainerDescription {
            name: self.name.clone(),
            settings: self.settings,
            entries,
            waiters,
            stream: self.stream(),
        }
    }

    /// Its id must be greater than that of any entry before it.
    pub(super) fn insert(&mut self, entry: Arc<Entry>, written_by: Option<TransactionId>) {
        own_cues(&entry).for_each(|cue| _ = self.index.entry(cue).or_default().insert(entry.id));
        self.entries.insert(entry.id, Held { entry, written_by, taken_by: None, read_by: Vec::new() });
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<Arc<Entry>> {
        let entry = self.entries.remove(&id)?.entry;
        for cue in own_cues(&entry) {
            if self.index.get_mut(&cue).is_some_and(|entries| entries.remove(&id) && entries.is_empty()) {
                self.index.remove(&cue);
            }
        }
        self.rankings.remove(&entry);
        self.set_subscribed(&entry, false);
        Some(entry)
    }

    /// If an entry is a subscription, starts or ends it.
    pub(super) fn set_subscribed(&mut self, entry: &Entry, is_subscribed: bool) {
        let Ok(Some(subscription)) = Subscription::of(entry) else { return };
        let class = subscription.class.clone();
        let of_class = self.subscriptions.entry(class.clone()).or_default();
        let _ =
            if is_subscribed { of_class.insert(entry.id, subscription) } else { of_class.remove(&entry.id) };
        if of_class.is_empty() {
            self.subscriptions.remove(&class);
        }
    }

    /// Changes the ontology, given each entry as that one makes it, in order.
    pub(super) fn reclassify(&mut self, ontology: Ontology, entries: Vec<Entry>) {
        self.ontology = ontology;
        self.index.clear();
        self.rankings.reset();
        for (held, entry) in self.entries.values_mut().zip(entries) {
            own_cues(&entry).for_each(|cue| _ = self.index.entry(cue).or_default().insert(entry.id));
            held.entry = Arc::new(entry);
        }
    }

    /// All that an entry has, given that the rankings have caught up with it.
    pub(super) fn cues(&self, entry: &Entry) -> impl Iterator<Item = Cue> {
        own_cues(entry).chain(self.rankings.of_entry(entry.id).map(Cue::Ranked)).chain([Cue::Any])
    }

    /// The entries that have something, oldest first unless that is a ranking.
    pub(super) fn having(&self, cue: &Cue) -> Box<dyn Iterator<Item = u64> + '_> {
        match cue {
            Cue::Any => Box::new(self.entries.keys().copied()),
            Cue::Ranked(ranking) => Box::new(self.rankings.in_order(*ranking)),
            _ => Box::new(self.index.get(cue).into_iter().flatten().copied()),
        }
    }

    fn count(&self, cue: &Cue) -> usize {
        match cue {
            Cue::Any => self.entries.len(),
            Cue::Ranked(ranking) => self.rankings.len(*ranking),
            _ => self.index.get(cue).map_or(0, BTreeSet::len),
        }
    }

    fn has(&self, id: u64, cue: &Cue) -> bool {
        match cue {
            Cue::Any => true,
            Cue::Ranked(ranking) => self.rankings.rank(*ranking, id).is_some(),
            _ => self.index.get(cue).is_some_and(|entries| entries.contains(&id)),
        }
    }

    /// What a chain picks among the entries that `are_visible`; `None` if it is not satisfied.
    pub(super) fn choose(&self, chain: &[Step], is_visible: impl Fn(&Held) -> bool) -> Option<Vec<u64>> {
        let mut chosen: Option<Vec<u64>> = None;
        // Up to the first count, the steps can be taken in whichever order an index makes cheap.
        for stretch in chain.split_inclusive(|step| step.count != Count::All) {
            let (least, most) = match stretch.last()?.count {
                Count::Exactly(count) => (count, count),
                Count::AtMost(count) => (1, count),
                Count::All => (1, usize::MAX),
            };
            let fits = |id: &u64| {
                stretch.iter().all(|step| self.has(*id, &step.cue))
                    && self.entries.get(id).is_some_and(&is_visible)
            };
            let orders: Vec<_> = stretch.iter().filter_map(|step| step.order).collect();
            let in_order = match chosen {
                Some(earlier) => self.sorted(earlier.into_iter().filter(fits).collect(), &orders),
                None => self.first(stretch, &orders, fits, most),
            };
            chosen = Some(
                Some(in_order.into_iter().take(most).collect::<Vec<_>>()).filter(|ids| ids.len() >= least)?,
            );
        }
        chosen
    }

    /// At least the first `most` of the entries that `fit`, in order.
    fn first(
        &self,
        stretch: &[Step],
        orders: &[Order],
        fits: impl Fn(&u64) -> bool,
        most: usize,
    ) -> Vec<u64> {
        let fewest = stretch
            .iter()
            .map(|step| &step.cue)
            .min_by_key(|cue| (self.count(cue), *cue))
            .unwrap_or(&Cue::Any);
        let is_ordered = |cue: &Cue| matches!(cue, Cue::Ranked(ranking) if stretch.iter().any(|step| step.order == Some(Order::Ranked(*ranking))));
        let in_order: Box<dyn Iterator<Item = u64>> = match (orders, fewest) {
            ([] | [.., Order::Oldest], cue) if !is_ordered(cue) => self.having(cue),
            ([.., Order::Newest], Cue::Any) => Box::new(self.entries.keys().rev().copied()),
            ([.., Order::Newest], Cue::Ranked(ranking)) if !is_ordered(fewest) => {
                Box::new(self.rankings.in_order(*ranking).rev())
            }
            ([.., Order::Newest], Cue::Key(_) | Cue::Label(_) | Cue::Type(_)) => {
                Box::new(self.index.get(fewest).into_iter().flatten().rev().copied())
            }
            // Going down a ranking pays only while a fair share of it fits.
            ([Order::Ranked(ranking)] | [.., Order::Oldest, Order::Ranked(ranking)], _)
                if self.rankings.len(*ranking) <= self.count(fewest).saturating_pow(2) =>
            {
                Box::new(self.rankings.in_order(*ranking))
            }
            _ => {
                let mut all: Vec<_> = self.having(fewest).filter(&fits).collect();
                all.sort_unstable();
                return self.sorted(all, orders);
            }
        };
        in_order.filter(fits).take(most).collect()
    }

    /// Each order keeps that of the one before among its ties.
    fn sorted(&self, mut ids: Vec<u64>, orders: &[Order]) -> Vec<u64> {
        for order in orders {
            match order {
                Order::Oldest => ids.sort_unstable(),
                Order::Newest => ids.sort_unstable_by(|a, b| b.cmp(a)),
                Order::Ranked(ranking) => ids.sort_by_key(|id| self.rankings.rank(*ranking, *id)),
            }
        }
        ids
    }
}
