//! What a commit stores, all together: its entries, the notifications that it leads to, and its
//! events in the containers' streams.

use std::collections::BTreeMap;
use std::sync::Arc;

use tripletide_model::vocabulary::{expand, own};
use tripletide_model::{Event, Term, Timestamp};

use super::Arbiter;
use super::transactions::{Deed, Done};
use crate::Error;
use crate::hub::rights::Right;
use crate::hub::space::container::Container;
use crate::hub::space::{Entry, NewEntry};
use crate::hub::store::{Survives, log, streams};
use crate::hub::{Shared, appender, read};
use crate::watermark::START;

const DEEDS: [(Deed, &str); 6] = [
    (Deed::Write, "Write"),
    (Deed::Read, "Read"),
    (Deed::Take, "Take"),
    (Deed::Delete, "Delete"),
    (Deed::Expire, "Expire"),
    (Deed::Return, "Return"),
];

impl Deed {
    /// The class of such operations.
    fn class(self) -> Term {
        own(DEEDS[self as usize].1)
    }
}

/// What an entry of the class `tt:Subscription` asks for.
pub(in crate::hub::space) struct Subscription {
    pub class: Term,
    deeds: Vec<Deed>,
    pub target: String,
    subscriber: Option<String>,
    /// Its key and its labels, which its notifications get as labels.
    labels: Vec<String>,
}

impl Subscription {
    /// Only what is asserted counts, so that no ontology makes or unmakes a subscription.
    pub(in crate::hub::space) fn of(entry: &Entry) -> Result<Option<Self>, Error> {
        static MARK: std::sync::LazyLock<[Term; 2]> =
            std::sync::LazyLock::new(|| [expand("rdf:type"), own("Subscription")]);
        if !entry.triples.iter().any(|triple| triple[1..] == *MARK && triple[0] == entry.root) {
            return Ok(None);
        }
        let values = |name| {
            let stated = entry
                .triples
                .iter()
                .filter(move |[subject, predicate, _]| *subject == entry.root && *predicate == own(name));
            stated.map(|[_, _, object]| object).collect::<Vec<_>>()
        };
        let deed = |class: &Term| DEEDS.iter().map(|(deed, _)| *deed).find(|deed| deed.class() == *class);
        match (&values("class")[..], values("operation").into_iter().map(deed).collect::<Option<Vec<_>>>(), &values("notify")[..]) {
            ([class], Some(deeds), [target]) if class.is_iri() && !deeds.is_empty() => Ok(Some(Self {
                class: (*class).clone(),
                deeds,
                target: target.lexical().into(),
                subscriber: entry.writer.clone(),
                labels: entry.key.iter().chain(&entry.labels).cloned().collect(),
            })),
            _ => Err(Error::Invalid(
                "a tt:Subscription has one tt:class, one container's name as tt:notify, and as tt:operation some of \
                 tt:Write, tt:Read, tt:Take, tt:Delete, tt:Expire and tt:Return"
                    .into(),
            )),
        }
    }

    /// Says whether the subscriber is an administrator.
    pub(super) fn check_rights(&self, shared: &Shared, source: &str) -> Result<bool, Error> {
        shared.with_rights(self.subscriber.as_deref(), |rights| {
            rights.check_container(Right::Subscribe, source)?;
            rights.check_container(Right::Publish, &self.target).map(|()| rights.admin)
        })
    }
}

/// The graph that tells of an operation on an entry. What only some may see is left out, unless it `shows_all`.
fn describe(
    name: &Term,
    container: &Container,
    deed: Deed,
    entry: &Entry,
    shows_all: bool,
) -> Vec<[Term; 3]> {
    let about = |property: Term, value: Term| [name.clone(), property, value];
    let mut triples =
        vec![about(expand("rdf:type"), deed.class()), about(own("container"), Term::string(&container.name))];
    if shows_all || entry.readers.is_none() {
        triples
            .extend([about(own("entry"), entry.root.clone()), about(own("id"), Term::from(entry.id as i64))]);
        triples.extend(entry.key.iter().map(|key| about(own("key"), Term::string(key))));
        triples.extend(entry.triples.iter().chain(&entry.inferred).cloned());
    }
    triples
}

/// Something that has been done to an entry of a container.
type Record<'a> = (&'a Container, Deed, &'a Arc<Entry>);

impl Arbiter {
    fn records<'a>(&'a self, done: &'a [Done]) -> impl Iterator<Item = Record<'a>> {
        done.iter().filter_map(|done| {
            let container = self.containers.get(&*done.container)?;
            Some((container, done.deed, &container.entries.get(&done.entry)?.entry))
        })
    }

    /// After an error, nothing has changed. Otherwise the notifications are in their containers.
    pub(super) fn store(&mut self, done: &[Done]) -> Result<(), Error> {
        let notifications = self.notifications(done)?;
        let written =
            notifications.iter().map(|(target, entry)| (&self.containers[target], Deed::Write, entry));
        let has_stored = journal(&self.shared, self.records(done).chain(written).collect(), self.now())?;
        self.needs_sync |= has_stored;
        for (target, entry) in notifications {
            let id = entry.id;
            self.container(&target)?.insert(entry, None);
            self.note_change(&target, [id]);
        }
        Ok(())
    }

    /// Each with its container. They lead to no more, so that subscriptions cannot feed each other.
    fn notifications(&mut self, done: &[Done]) -> Result<Vec<(String, Arc<Entry>)>, Error> {
        let (shared, now, mut drafts) = (Arc::clone(&self.shared), self.now(), Vec::new());
        for (container, deed, entry) in
            self.records(done).filter(|(container, ..)| !container.subscriptions.is_empty())
        {
            let subscriptions: BTreeMap<_, _> =
                entry.types().filter_map(|class| container.subscriptions.get(class)).flatten().collect();
            let is_live = |id: &u64| {
                container.entries.get(id).is_some_and(|held| {
                    held.taken_by.is_none_or(|taker| self.transactions.contains_key(&taker))
                })
            };
            for (_, subscription) in subscriptions
                .into_iter()
                .filter(|(id, subscription)| subscription.deeds.contains(&deed) && is_live(id))
            {
                let (allowed, subscriber) =
                    (subscription.check_rights(&shared, &container.name), &subscription.subscriber);
                if allowed.is_ok_and(|is_admin| is_admin || entry.admits(subscriber.as_deref(), false)) {
                    let root = Term::blank("notification");
                    let notification = NewEntry {
                        triples: describe(&root, container, deed, entry, true),
                        root: Some(root),
                        labels: subscription.labels.clone(),
                        readers: entry.readers.as_ref().map(|_| Vec::new()),
                        ..NewEntry::default()
                    };
                    drafts.push((
                        subscription.target.clone(),
                        notification.into_entry(shared.new_scope(), subscriber.clone())?.0,
                    ));
                }
            }
        }
        let mut notifications = Vec::new();
        for (target, mut entry) in drafts {
            let Some(container) = self.containers.get_mut(&target) else { continue };
            // The operation is not to be refused for what a subscriber's ontology makes of it.
            let _ = container.ontology.classify(&mut entry, shared.options.budget);
            notifications
                .push((target, Arc::new(Entry { id: shared.new_scope() as u64, written: now, ..entry })));
        }
        Ok(notifications)
    }
}

/// Says whether anything has been written that is yet to be synced.
fn journal(shared: &Shared, records: Vec<Record<'_>>, now: Timestamp) -> Result<bool, Error> {
    let (mut events, mut is_watched) = (BTreeMap::<String, Vec<Arc<Event>>>::new(), false);
    for run in records.chunk_by(|a, b| a.0.id == b.0.id) {
        let (container, stream) = (run[0].0, run[0].0.stream());
        let has_readers = read(&shared.watched).contains(&stream);
        for (_, deed, entry) in
            run.iter().filter(|(_, deed, _)| has_readers || container.settings.durable && *deed != Deed::Read)
        {
            let name = own(&format!("operation:{:x}", shared.new_scope()));
            let triples = describe(&name, container, *deed, entry, false);
            events.entry(stream.clone()).or_default().push(Arc::new(Event { name, time: now, triples }));
        }
        is_watched |= has_readers;
    }
    if events.is_empty() {
        return Ok(false);
    }
    let durable = records.iter().filter(|(container, ..)| container.settings.durable);
    if durable.clone().any(|(_, deed, _)| *deed == Deed::Write) {
        shared.store.check_room(0)?;
    }
    let work = |db: &_| {
        for (container, deed, entry) in durable {
            match deed {
                Deed::Write | Deed::Return => container.id.add_entry(db, entry)?,
                Deed::Take | Deed::Delete | Deed::Expire => container.id.remove_entry(db, entry.id)?,
                Deed::Read => {}
            }
        }
        let mut appended = Vec::new();
        for (name, events) in &events {
            let mut stream = streams::get(db, name)?;
            let arrival = log::Arrival { time: now, lateness: Some(stream.settings.lateness) };
            appended.extend(log::append_all(db, &mut stream, events, arrival, START)?);
        }
        Ok(appended)
    };
    // Queries see only what is on disk.
    let survives = if is_watched { Survives::Anything } else { Survives::Crash };
    shared.store.write_then(survives, work, |entries| shared.announce(entries))?;
    if is_watched {
        let _ = shared.appends.send(appender::Request::Awaited);
    }
    Ok(!is_watched)
}
