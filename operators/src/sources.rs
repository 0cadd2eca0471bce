//! Groups the arms of a plan's stars by where their triples come from, and picks the rules for each.

use std::sync::Arc;

use tripletide_model::{Interest, Term};
use tripletide_queries::plan::{Arm, Atom, NodeId, Operator, Plan, event_marker};
use tripletide_queries::rules::{Observation, Rule};
use tripletide_queries::{Extent, Query, QueryError, Unit};

use crate::matcher::ArmOf;
use crate::reason::{Background, Programs};

/// How the events of some windows are turned into facts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// All together.
    Whole,
    /// All together, and each fact has a time.
    Timed,
    /// Each event by itself.
    PerEvent,
}

/// Some windows, or the static data if there are none, and the arms that read them.
pub(crate) struct Source {
    pub windows: Vec<usize>,
    pub mode: Mode,
    /// The stars that it feeds, each with the positions of those arms.
    pub stars: Vec<(NodeId, Vec<usize>)>,
    pub programs: Option<Arc<Programs>>,
}

/// Everything that feeds a plan's stars.
pub struct Sources(pub(crate) Vec<Source>);

impl Source {
    pub(crate) fn arms<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = ArmOf<'a>> {
        self.stars.iter().enumerate().flat_map(move |(star, (node, ports))| {
            ports.iter().filter_map(move |&port| match &plan.nodes[node.0].operator {
                Operator::Star { key, arms } => Some(ArmOf { star, port, key, arm: &arms[port] }),
                _ => None,
            })
        })
    }

    fn observations(&self, plan: &Plan) -> Vec<Observation> {
        let arms: Vec<_> = self.arms(plan).filter(|arm| !lists_events(arm.arm)).collect();
        let observe = |arm: &ArmOf<'_>| {
            // A partner must have all its matches here, and must not change the times of facts.
            let is_partner = |other: &&ArmOf<'_>| {
                other.star == arm.star && !other.arm.pattern.stored && self.mode == Mode::Whole
            };
            let partners =
                arms.iter().filter(is_partner).map(|other| other.arm.pattern.atom.clone()).collect();
            Observation { atom: arm.arm.pattern.atom.clone(), partners }
        };
        arms.iter().map(observe).collect()
    }
}

pub(crate) fn lists_events(arm: &Arm) -> bool {
    arm.pattern.atom[1].constant() == Some(&event_marker())
}

impl Sources {
    /// The sources of a query's plan, with the rules of `background` that each needs.
    pub fn new(query: &Query, plan: &Plan, background: &Background) -> Result<Self, QueryError> {
        let mut sources = Self(Vec::new());
        for (node, arms) in plan.live_nodes().filter_map(|(id, node)| match &node.operator {
            Operator::Star { arms, .. } => Some((id, arms)),
            _ => None,
        }) {
            for (port, Arm { pattern, .. }) in arms.iter().enumerate() {
                let mode = match (&pattern.graph, pattern.time) {
                    (Some(_), _) => Mode::PerEvent,
                    (None, Some(_)) => Mode::Timed,
                    (None, None) => Mode::Whole,
                };
                let together = if mode == Mode::Whole { pattern.windows.len().max(1) } else { 1 };
                pattern.windows.chunks(together).for_each(|windows| sources.add(windows, mode, node, port));
                if pattern.stored {
                    sources.add(&[], if mode == Mode::PerEvent { mode } else { Mode::Whole }, node, port);
                }
            }
        }
        // A window after the query's own holds its instances.
        let is_of_events = |window: &usize| *window < query.windows().len();
        for source in sources.0.iter_mut().filter(|source| {
            source.windows.first().is_some_and(is_of_events) && !background.rule_set().is_empty()
        }) {
            let observations = source.observations(plan);
            source.programs = Some(Arc::new(Programs::new(
                Arc::clone(background.rule_set()),
                background.graph().clone(),
                &observations,
            )));

            let mut extents = source.windows.iter().map(|window| query.windows()[*window].extent);
            let refuse = |what: &str| {
                Err(query.error_at(
                    "WHERE",
                    format!("with reasoning, {what} is not supported"),
                    "use a time window",
                ))
            };
            if source.windows.len() > 1 && !extents.clone().all(Extent::is_timed) {
                return refuse("matching a pattern in a count window together with another window");
            }
            if source.mode == Mode::Timed
                && extents.any(|extent| matches!(extent, Extent::Count { size, step, .. } if size > step))
            {
                return refuse("asking for the time of a triple in a sliding count window");
            }
        }
        Ok(sources)
    }

    fn add(&mut self, windows: &[usize], mode: Mode, node: NodeId, port: usize) {
        let source = match self.0.iter().position(|source| source.windows == windows && source.mode == mode) {
            Some(known) => &mut self.0[known],
            None => {
                self.0.push_mut(Source { windows: windows.into(), mode, stars: Vec::new(), programs: None })
            }
        };
        match source.stars.last_mut() {
            Some((last, ports)) if *last == node => ports.push(port),
            _ => source.stars.push((node, vec![port])),
        }
    }

    /// Adds the triples of `stream` that the query or its rules can match.
    pub fn add_interest(&self, query: &Query, plan: &Plan, stream: &str, interest: &mut Interest) {
        for source in &self.0 {
            for window in source
                .windows
                .iter()
                .filter_map(|window| query.windows().get(*window))
                .filter(|window| window.stream == stream)
            {
                if matches!(window.extent, Extent::Count { unit: Unit::Triples, .. }) {
                    interest.add(None, None);
                }
                for [_, predicate, object] in source.arms(plan).map(|arm| &arm.arm.pattern.atom) {
                    interest.add(predicate.constant(), object.constant());
                }
                source.programs.iter().for_each(|programs| programs.add_interest(interest));
            }
        }
    }

    /// The predicates of the static data on which the query's answers depend; `None` for any.
    pub fn reads(&self, plan: &Plan) -> Vec<Option<Term>> {
        let patterns = plan
            .patterns()
            .filter(|pattern| pattern.stored)
            .map(|pattern| pattern.atom[1].constant().filter(|p| !p.is_internal()).cloned());
        let rules = self.0.iter().flat_map(|source| &source.programs).flat_map(|programs| programs.reads());
        patterns.chain(rules).collect()
    }

    /// Whether any window is reasoned over, with the static data among the premises.
    pub fn reasons(&self) -> bool {
        self.0.iter().any(|source| source.programs.is_some())
    }

    /// Whether the rules can derive a match of a pattern.
    pub fn derives(&self, atom: &Atom) -> bool {
        self.0.iter().flat_map(|source| &source.programs).any(|programs| programs.first().derives(atom))
    }

    /// The rules that are run, unless `owl:sameAs` calls for more.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.0.iter().flat_map(|source| &source.programs).flat_map(|programs| programs.first().rules())
    }
}
