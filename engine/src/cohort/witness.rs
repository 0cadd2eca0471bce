//! Finds the whole events behind a report, by following the closes as they are reported.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tripletide_model::{Agenda, Event, Expiration, Report, Term};
use tripletide_operators::{Close, WindowChange};
use tripletide_queries::{Extent, Query};

#[derive(Clone)]
pub(super) struct Witness {
    /// The closes that have not been reported.
    closes: VecDeque<Vec<WindowChange>>,
    /// Whether a report is about the one event in the window, whatever its rows hold.
    is_per_event: bool,
    leaving: Vec<Agenda<Expiration, Arc<Event>>>,
    held: HashMap<Term, Vec<Arc<Event>>>,
}

impl Witness {
    pub(super) fn new(query: &Query) -> Self {
        Self {
            closes: VecDeque::new(),
            is_per_event: query.windows().iter().all(|window| window.extent == Extent::Each),
            leaving: query.windows().iter().map(|_| Agenda::default()).collect(),
            held: HashMap::default(),
        }
    }

    pub(super) fn expect(&mut self, close: &Close) {
        self.closes.push_back(close.windows.clone());
    }

    /// Moves on to the next close.
    pub(super) fn close(&mut self) {
        let Some(close) = self.closes.pop_front() else { return };
        for (leaving, change) in self.leaving.iter_mut().zip(&close) {
            while let Some((_, event)) = leaving.pop_due(&change.horizon) {
                let namesakes = self.held.entry(event.name.clone()).or_default();
                namesakes.iter().position(|other| Arc::ptr_eq(other, &event)).map(|at| namesakes.remove(at));
                if namesakes.is_empty() {
                    self.held.remove(&event.name);
                }
            }
            for (event, expiration) in &change.entering {
                leaving.push(*expiration, Arc::clone(event));
                self.held.entry(event.name.clone()).or_default().push(Arc::clone(event));
            }
        }
    }

    pub(super) fn events(&self, report: &Report) -> Vec<Arc<Event>> {
        if self.is_per_event {
            return self.held.values().flatten().cloned().collect();
        }
        let mut seen = HashSet::default();
        let names =
            report.rows.iter().flatten().filter(|term| self.held.contains_key(*term) && seen.insert(*term));
        let mut events: Vec<_> = names.flat_map(|name| &self.held[name]).cloned().collect();
        // Two windows may hold one event.
        events.sort_by(|a, b| (a.time, a.name.lexical()).cmp(&(b.time, b.name.lexical())));
        events.dedup();
        events
    }
}
