//! Puts fragments together into events, and a file's events in order of time.
//!
//! In: fragments, in the order of the input. Out: events. State: the fragments of the last
//! [`REORDER_BUFFER`] events of a file, or of the current event of a pipe, and the default-graph
//! statements that may yet turn out to belong to one.

use std::cmp::Ordering;
use std::collections::{BTreeSet, VecDeque};
use std::hash::BuildHasher;
use std::hint::black_box;
use std::mem;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use tripletide_model::{Agenda, Event, Term, Timestamp};

use super::fragment::Fragment;
use super::message::UNSTAMPED;
use crate::error::Fault;

/// How many events a file may be out of order by.
pub const REORDER_BUFFER: usize = 100_000;

/// An event, and the line on which it starts.
pub(super) type Placed = (Event, u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    /// Within the reorder buffer, in any order.
    File,
    /// One event after another, at any times.
    Pipe,
    /// Whole and in order, from the sort on disk. What is no event came first and is kept.
    Sorted,
    /// In any order, all held until the end, and released in the order in which they begin.
    Message,
}

/// The order of events: by time and then by name, with `e9` before `e10`.
#[derive(PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Turn(pub Timestamp, pub Term);

impl Ord for Turn {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0).then_with(|| {
            let (ours, theirs) = (self.1.lexical(), other.1.lexical());
            (ours.len(), ours, &self.1).cmp(&(theirs.len(), theirs, &other.1))
        })
    }
}

impl PartialOrd for Turn {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub(super) struct Assembly {
    arrival: Arrival,
    accepts_unstamped: bool,
    slots: Vec<Fragment>,
    free_slots: Vec<u32>,
    /// Slots, by their fragment's name. Four bytes to an entry keeps the table in the cache.
    by_name: HashTable<u32>,
    hasher: RandomState,
    /// A file's fragments that have a time.
    timed: Agenda<Turn, ()>,
    /// The candidates of a pipe or a message, oldest first.
    open: VecDeque<Term>,
    /// Fragments that came without a time, each with the number of candidates seen by then.
    untimed: VecDeque<(usize, Term)>,
    pub candidates_seen: usize,
    candidates_held: usize,
    last_released: Option<Timestamp>,
    has_content: bool,
    pub has_graphs: bool,
    pub time_properties: BTreeSet<String>,
    /// Default-graph statements that belong to no event.
    pub ignored: u64,
}

impl Assembly {
    pub(super) fn new(arrival: Arrival, accepts_unstamped: bool) -> Self {
        Self {
            arrival,
            accepts_unstamped,
            slots: Vec::new(),
            free_slots: Vec::new(),
            by_name: HashTable::new(),
            hasher: RandomState::default(),
            timed: Agenda::default(),
            open: VecDeque::new(),
            untimed: VecDeque::new(),
            candidates_seen: 0,
            candidates_held: 0,
            last_released: None,
            has_content: false,
            has_graphs: false,
            time_properties: BTreeSet::new(),
            ignored: 0,
        }
    }

    /// Brings into the cache what adding some fragments reads.
    pub(super) fn warm(&self, fragments: &[Fragment]) {
        for Fragment { name, .. } in fragments {
            name.warm();
            black_box(self.slot(name));
        }
        self.warm_oldest(fragments.len());
    }

    fn warm_oldest(&self, count: usize) {
        for (Turn(_, name), ()) in self.timed.iter().take(count) {
            name.warm();
            black_box(self.held(name).map(|held| (held.line, held.triples.len(), held.is_graph)));
        }
    }

    /// Takes in a fragment, and adds to `events` those that are now known to be complete.
    pub(super) fn add(&mut self, fragment: Fragment, events: &mut Vec<Placed>) -> Result<(), Fault> {
        if fragment.is_graph && !mem::replace(&mut self.has_graphs, true) && self.last_released.is_some() {
            return Err(
                self.disorder(&fragment, "is the first graph, and earlier subjects were taken for events")
            );
        }
        self.has_content |= fragment.is_graph || fragment.descriptions > 0;
        if self.arrival == Arrival::Message {
            self.hold(fragment);
            return Ok(());
        }
        // Room is made first, because the fragment may be continued by the next one.
        if self.arrival != Arrival::Pipe && fragment.is_candidate() {
            let capacity = if self.arrival == Arrival::File { REORDER_BUFFER } else { 1 };
            while self.candidates_held >= capacity && self.slot(&fragment.name).is_none() {
                if self.arrival == Arrival::File && !self.has_content {
                    return Err(
                        self.disorder(&fragment, "has a timestamp, but no statements have come with any")
                    );
                }
                self.release_next(events)?;
            }
        }
        let ends_message = fragment.ends_message;
        self.hold(fragment);
        // Until the second event of a pipe is whole, the first may be the description of a stream of graphs.
        let settled = self.has_graphs || self.last_released.is_some() || self.open.len() > 2;
        while settled && self.open.len() > usize::from(!ends_message) {
            self.release_next(events)?;
        }
        while let Some((seen, _)) = self.untimed.front()
            && self.arrival != Arrival::Sorted
            && seen + REORDER_BUFFER < self.candidates_seen
        {
            self.give_up_on_oldest(events)?;
        }
        Ok(())
    }

    fn orders_by_time(&self) -> bool {
        matches!(self.arrival, Arrival::File | Arrival::Sorted)
    }

    fn hold(&mut self, fragment: Fragment) {
        let slot = self.slot(&fragment.name).unwrap_or_else(|| {
            let slot = self.free_slots.pop().map_or(self.slots.len(), |slot| slot as usize);
            self.slots.resize_with(self.slots.len().max(slot + 1), Fragment::default);
            let hash = |name: &Term| self.hasher.hash_one(name);
            self.by_name.insert_unique(hash(&fragment.name), slot as u32, |other| {
                hash(&self.slots[*other as usize].name)
            });
            slot
        });
        let is_timed = self.orders_by_time();
        let held = &mut self.slots[slot];
        let (was_candidate, had_time) = (held.is_candidate(), held.time.is_some());
        if held.name.is_bound() {
            held.absorb(fragment);
        } else {
            *held = fragment;
            if held.time.is_none() {
                self.untimed.push_back((self.candidates_seen, held.name.clone()));
            }
        }
        if held.is_candidate() && !was_candidate {
            self.candidates_seen += 1;
            self.candidates_held += 1;
            if !is_timed {
                self.open.push_back(held.name.clone());
            }
        }
        if let Some(time) = held.time.filter(|_| !had_time && is_timed) {
            self.timed.push(Turn(time, held.name.clone()), ());
        }
    }

    /// At the end of the input, releases up to `limit` more events, and says whether any remain.
    pub(super) fn finish(&mut self, limit: usize, events: &mut Vec<Placed>) -> Result<bool, Fault> {
        if self.accepts_unstamped && self.candidates_seen == 0 {
            return self.release_as_one(events).map(|()| false);
        }
        // A graph without a time must be refused before the reports that it belongs in are made.
        if self.orders_by_time() && self.candidates_held > self.timed.len() {
            let untimed = self.untimed.iter().filter_map(|(_, name)| self.held(name));
            let names = untimed
                .filter(|held| held.time.is_none() && held.is_candidate())
                .map(|held| held.name.clone());
            for name in names.collect::<Vec<_>>() {
                self.release(&name, events)?;
            }
        }
        self.warm_oldest(limit);
        while self.candidates_held > 0 && events.len() < limit {
            self.release_next(events)?;
        }
        if self.candidates_held > 0 {
            return Ok(true);
        }
        while !self.untimed.is_empty() {
            self.give_up_on_oldest(events)?;
        }
        if !self.accepts_unstamped
            && self.last_released.is_none()
            && (self.has_content || self.arrival != Arrival::Pipe)
        {
            let advice = if self.has_content { self.time_property_advice() } else { String::new() };
            return Err(Fault::new(format!("there are no events{advice}")));
        }
        Ok(false)
    }

    /// Makes one event of all that is held, which has no graphs. A subject with a time names it.
    pub(super) fn release_as_one(&mut self, events: &mut Vec<Placed>) -> Result<(), Fault> {
        let mut event = Event { name: Term::UNBOUND, time: UNSTAMPED, triples: Vec::new() };
        self.by_name.clear();
        for mut fragment in self.slots.drain(..) {
            if let Some(fault) = fragment.fault() {
                return Err(fault.clone());
            }
            match fragment.time {
                Some(time) if event.time == UNSTAMPED => (event.name, event.time) = (fragment.name, time),
                Some(time) if time != event.time => {
                    let cause = format!(
                        "Turtle and N-Triples are one event, and this has two timestamps, {} and {time}; send several events as TriG or N-Quads",
                        event.time
                    );
                    return Err(Fault::at(fragment.line, cause));
                }
                _ => {}
            }
            event.triples.append(&mut fragment.triples);
            event.triples.extend(fragment.rare.into_iter().flat_map(|rare| rare.stamps));
        }
        events.extend((!event.triples.is_empty()).then_some((event, 1)));
        Ok(())
    }

    /// The time of the event that a pipe is in the middle of.
    pub(super) fn upcoming(&self) -> Option<Timestamp> {
        let held = self.held(self.open.front().filter(|_| self.open.len() == 1)?)?;
        held.time.filter(|_| self.is_event(held))
    }

    #[inline]
    fn slot(&self, name: &Term) -> Option<usize> {
        self.by_name
            .find(self.hasher.hash_one(name), |slot| self.slots[*slot as usize].name == *name)
            .map(|slot| *slot as usize)
    }

    fn held(&self, name: &Term) -> Option<&Fragment> {
        self.slot(name).map(|slot| &self.slots[slot])
    }

    fn take(&mut self, name: &Term) -> Option<Fragment> {
        let (slot, _) = self
            .by_name
            .find_entry(self.hasher.hash_one(name), |slot| self.slots[*slot as usize].name == *name)
            .ok()?
            .remove();
        self.free_slots.push(slot);
        let fragment = mem::take(&mut self.slots[slot as usize]);
        self.candidates_held -= usize::from(fragment.is_candidate());
        Some(fragment)
    }

    /// Among graphs, a name with a time and nothing else is an empty graph, which TriG cannot show.
    fn is_event(&self, candidate: &Fragment) -> bool {
        candidate.is_graph || !self.has_graphs || candidate.descriptions == 0
    }

    fn release_next(&mut self, events: &mut Vec<Placed>) -> Result<(), Fault> {
        match self.open.pop_front().or_else(|| self.timed.pop().map(|(Turn(_, name), ())| name)) {
            Some(name) => self.release(&name, events),
            None => self.give_up_on_oldest(events),
        }
    }

    fn release(&mut self, name: &Term, events: &mut Vec<Placed>) -> Result<(), Fault> {
        let Some(mut fragment) = self.take(name) else { return Ok(()) };
        if !fragment.is_candidate() || !self.is_event(&fragment) {
            self.ignored +=
                if fragment.is_reached { 0 } else { u64::from(fragment.stamps + fragment.descriptions) };
            return Ok(());
        }
        if let Some(fault) = fragment.fault() {
            return Err(fault.clone());
        }
        let time = fragment.time.or(self.accepts_unstamped.then_some(UNSTAMPED));
        let time = time.ok_or_else(|| self.missing_time(&fragment))?;
        if self.arrival == Arrival::File && time != UNSTAMPED && Some(time) < self.last_released {
            return Err(
                self.disorder(&fragment, &format!("at {time} comes after {REORDER_BUFFER} later events"))
            );
        }
        self.last_released = fragment.time.or(self.last_released);
        if !self.has_graphs {
            self.add_reached(&mut fragment);
        }
        events.push((Event { name: fragment.name, time, triples: fragment.triples }, fragment.line));
        Ok(())
    }

    /// Makes a subject an event of all its triples, and those of the blank nodes that they reach.
    fn add_reached(&mut self, subject: &mut Fragment) {
        subject.triples.extend(subject.rare.take().into_iter().flat_map(|rare| rare.stamps));
        let mut visited = HashSet::default();
        let mut next = 0;
        while let Some([_, _, object]) = subject.triples.get(next) {
            next += 1;
            if object.is_blank()
                && visited.insert(object.clone())
                && let Some(slot) = self.slot(object)
            {
                let node = &mut self.slots[slot];
                node.is_reached = true;
                let stamps = node.rare.iter().flat_map(|rare| &rare.stamps);
                subject.triples.extend(node.triples.iter().chain(stamps).cloned());
            }
        }
    }

    fn give_up_on_oldest(&mut self, events: &mut Vec<Placed>) -> Result<(), Fault> {
        match self.untimed.pop_front() {
            Some((_, name)) if self.held(&name).is_some_and(|held| held.time.is_none()) => {
                self.release(&name, events)
            }
            _ => Ok(()),
        }
    }

    fn disorder(&self, fragment: &Fragment, problem: &str) -> Fault {
        Fault::at(
            fragment.line,
            format!("{} {problem}; use --sort to sort the input on disk first", fragment.name),
        )
    }

    fn missing_time(&self, graph: &Fragment) -> Fault {
        if graph.is_record {
            let fields = self.time_properties.iter().map(String::as_str).collect::<Vec<_>>().join(" or ");
            let hint = if fields.is_empty() { fields } else { format!(", perhaps {fields}") };
            return Fault::at(
                graph.line,
                format!("the record has no time: name its field with --time-field{hint}"),
            );
        }
        let reach = match self.arrival {
            Arrival::Pipe => "; on a pipe, an event's statements must be together, unless --sort is given",
            Arrival::File if self.candidates_seen >= REORDER_BUFFER => {
                "; if it is far away in the file, use --sort"
            }
            _ => "",
        };
        let advice = self.time_property_advice();
        Fault::at(graph.line, format!("event {} has no timestamp{advice}{reach}", graph.name))
    }

    fn time_property_advice(&self) -> String {
        if self.time_properties.is_empty() {
            return ": an event needs a prov:generatedAtTime, or the property named by --time-property"
                .into();
        }
        let properties = self.time_properties.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        format!(": these properties hold times, and --time-property can name one: {properties}")
    }
}
