//! Finds the dataflows that a close concerns, so that the others cost nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use tripletide_model::{Agenda, Expiration};
use tripletide_operators::{Blueprint, Close, WindowChange};
use tripletide_queries::plan::{Atom, PatternIndex, Slot, Var};

use super::flows::FlowId;

/// Each dataflow's part of a close.
pub(super) type Shares = BTreeMap<FlowId, Vec<WindowChange>>;

/// The events of one window that a dataflow can match.
pub(super) enum Want {
    Everything,
    Matches(Vec<Atom>),
}

#[derive(Default)]
struct Window {
    by_triple: PatternIndex<FlowId>,
    of_everything: Vec<FlowId>,
    /// When events leave that dataflows have been given.
    departures: Agenda<Expiration, FlowId>,
}

#[derive(Default)]
pub(super) struct Router(Vec<Window>);

impl Want {
    pub(super) fn of(blueprint: &Blueprint, window: usize) -> Self {
        if blueprint.lists_events(window) {
            return Self::Everything;
        }
        let mut wanted = blueprint.wanted(window);
        wanted.sort();
        wanted.dedup();
        let slot = |term: Option<_>| term.map_or(Slot::Variable(Var(0)), Slot::Constant);
        Self::Matches(
            wanted.into_iter().map(|[predicate, object]| [None, predicate, object].map(slot)).collect(),
        )
    }
}

/// A close's windows, with nothing entering.
pub(super) fn horizons(close: &Close) -> Vec<WindowChange> {
    let empty = |change: &WindowChange| WindowChange {
        horizon: change.horizon,
        entering: Vec::new(),
        leaving: Vec::new(),
    };
    close.windows.iter().map(empty).collect()
}

impl Router {
    pub(super) fn new(windows: usize) -> Self {
        Self(std::iter::repeat_with(Window::default).take(windows).collect())
    }

    /// Replaces the dataflows.
    pub(super) fn index<'a>(&mut self, flows: impl Iterator<Item = (FlowId, &'a [Want])>) {
        self.0.iter_mut().for_each(|window| (window.by_triple, window.of_everything) = Default::default());
        for (flow, wants) in flows {
            for (window, want) in self.0.iter_mut().zip(wants) {
                match want {
                    Want::Everything => window.of_everything.push(flow),
                    Want::Matches(atoms) => atoms.iter().for_each(|atom| window.by_triple.insert(atom, flow)),
                }
            }
        }
    }

    /// Notes that the only dataflow is given a whole close.
    pub(super) fn pass(&mut self, close: &Close, flow: FlowId) {
        for (Window { departures, .. }, change) in self.0.iter_mut().zip(&close.windows) {
            while departures.pop_due(&change.horizon).is_some() {}
            let expirations = change.entering.chunk_by(|a, b| a.1 == b.1).map(|together| together[0].1);
            expirations
                .filter(|until| *until != Expiration::NEVER)
                .for_each(|until| departures.push(until, flow));
        }
    }

    /// Divides a close among the dataflows that are `chosen`, and for which something enters or leaves.
    pub(super) fn route(&mut self, close: &Close, chosen: impl Fn(FlowId) -> bool, shares: &mut Shares) {
        let mut flows = Vec::new();
        for (number, (window, change)) in self.0.iter_mut().zip(&close.windows).enumerate() {
            while let Some((_, flow)) = window.departures.pop_due(&change.horizon) {
                shares.entry(flow).or_insert_with(|| horizons(close));
            }
            for (event, until) in &change.entering {
                flows.extend(
                    event
                        .triples
                        .iter()
                        .flat_map(|[_, predicate, object]| window.by_triple.matching(predicate, object)),
                );
                flows.extend(&window.of_everything);
                flows.sort_unstable();
                flows.dedup();
                for flow in flows.drain(..).filter(|flow| chosen(*flow)) {
                    let entering =
                        &mut shares.entry(flow).or_insert_with(|| horizons(close))[number].entering;
                    if *until != Expiration::NEVER && entering.last().is_none_or(|(_, last)| last != until) {
                        window.departures.push(*until, flow);
                    }
                    entering.push((Arc::clone(event), *until));
                }
            }
        }
    }
}
