//! Finds the stars that plans have in common, groups their arms by where their triples come from,
//! and picks the rules for each such source.

use std::sync::Arc;

use foldhash::HashMap;
use tripletide_queries::plan::{Arm, Expr, NodeId, Operator, Var, event_marker};
use tripletide_queries::rules::Observation;

use crate::Draft;
use crate::frame::Layout;
use crate::matcher::ArmOf;
use crate::reason::Programs;

/// How the events of some windows are turned into facts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// All together.
    Whole,
    /// All together, and each fact has a time.
    Timed,
    /// Each event by itself.
    PerEvent,
}

/// A star with its variables numbered as they are met, so that it is the same in every plan that has it.
pub(crate) struct SharedStar {
    pub key: Vec<Var>,
    pub arms: Vec<Arm>,
    /// Those that any plan needs.
    pub columns: Vec<Var>,
    /// Whether every reader cares only which rows it has, and not how often.
    pub tolerates_repeats: bool,
    /// The nodes that it stands for.
    pub nodes: Vec<NodeId>,
}

/// Some windows, or the static data if there are none, and the arms that read them.
pub(crate) struct Source {
    pub windows: Vec<usize>,
    pub mode: Mode,
    /// The stars that it feeds, each with the positions of those arms.
    pub stars: Vec<(usize, Vec<usize>)>,
    pub programs: Option<Arc<Programs>>,
}

/// A star's position, and a node's name for each of its variables that the node has.
pub(crate) type Use = (usize, Vec<Option<Var>>);

/// The stars of some plans, and all that feeds them.
#[derive(Default)]
pub(crate) struct Sources {
    pub stars: Vec<SharedStar>,
    /// By a plan's position and one of its nodes.
    pub uses: HashMap<(usize, NodeId), Use>,
    pub feeds: Vec<Source>,
    pub shareable: Vec<String>,
}

impl SharedStar {
    /// Its columns as one node names them. Those that only others need get names that no plan has.
    pub(crate) fn layout(&self, names: &[Option<Var>]) -> Vec<Var> {
        self.columns.iter().map(|column| names[column.0].unwrap_or(Var(usize::MAX - column.0))).collect()
    }
}

impl Source {
    pub(crate) fn arms<'a>(&'a self, stars: &'a [SharedStar]) -> impl Iterator<Item = ArmOf<'a>> {
        self.stars.iter().enumerate().flat_map(move |(star, (shared, ports))| {
            let SharedStar { key, arms, .. } = &stars[*shared];
            ports.iter().map(move |&port| ArmOf { star, port, key, arm: &arms[port] })
        })
    }

    fn observations(&self, stars: &[SharedStar]) -> Vec<Observation> {
        let arms: Vec<_> = self.arms(stars).filter(|arm| !lists_events(arm.arm)).collect();
        let mut observations = Vec::new();
        for arms in arms.chunk_by(|a, b| a.star == b.star) {
            // A partner must have all its matches here, and must not change the times of facts.
            let partners = arms.iter().filter(|other| !other.arm.pattern.stored && self.mode == Mode::Whole);
            let partners: Vec<_> = partners.map(|other| other.arm.pattern.atom.clone()).collect();
            let observe = |arm: &ArmOf<'_>| Observation {
                atom: arm.arm.pattern.atom.clone(),
                partners: partners.clone(),
            };
            observations.extend(arms.iter().map(observe));
        }
        observations
    }
}

pub(crate) fn lists_events(arm: &Arm) -> bool {
    arm.pattern.atom[1].constant() == Some(&event_marker())
}

impl Sources {
    pub(crate) fn new(draft: &Draft) -> Self {
        let (mut sources, mut known) = (Self::default(), HashMap::default());
        (0..draft.plans.len()).for_each(|plan| sources.add_stars(draft, plan, &mut known));
        for source in sources
            .feeds
            .iter_mut()
            .filter(|source| source.windows.first().is_some_and(|first| *first < draft.windows))
        {
            let Some((rules, premises)) = draft.reasoning.clone() else { break };
            source.programs = Some(Arc::new(Programs::exchanging(
                rules,
                premises,
                &source.observations(&sources.stars),
                draft.has_steps && source.mode != Mode::PerEvent,
            )));
            sources.shareable.push(format!("{:?} {:?}", source.windows, source.mode));
        }
        sources
    }

    fn add_stars(&mut self, draft: &Draft, number: usize, known: &mut HashMap<String, usize>) {
        let (plan, tolerates_repeats) = (&draft.plans[number], draft.plans[number].tolerates_repeats());
        for (id, node) in plan.live_nodes() {
            let Operator::Star { key, arms } = &node.operator else { continue };
            let (mut layout, mut arms) = (Layout::default(), Vec::from_iter(arms));
            arms.sort_by_key(|arm| [1, 2].map(|position| arm.pattern.atom[position].constant()));
            let mut arms: Vec<_> = arms.into_iter().map(|arm| layout.arm(arm)).collect();
            // Code that has the same name in two queries need not be the same, and nor are their instances.
            let mut is_private = arms.iter().flat_map(|arm| &arm.filters).any(Expr::calls_custom);
            for window in arms
                .iter_mut()
                .flat_map(|arm| &mut arm.pattern.windows)
                .filter(|window| **window == draft.windows)
            {
                (*window, is_private) = (draft.windows + number, true);
            }
            let name = format!("{:?} {arms:?}", is_private.then_some(number));
            let star = *known.entry(name).or_insert_with_key(|name| {
                self.shareable.extend((!is_private).then(|| name.clone()));
                self.add_star(layout.places(key), arms)
            });
            let SharedStar { columns, tolerates_repeats: all_tolerate, nodes, .. } = &mut self.stars[star];
            for column in layout.places(&node.columns) {
                columns.extend(Some(column).filter(|column| !columns.contains(column)));
            }
            *all_tolerate &= tolerates_repeats[id.0];
            nodes.push(id);
            let names =
                layout.into_variables().into_iter().map(|name| node.columns.contains(&name).then_some(name));
            self.uses.insert((number, id), (star, names.collect()));
        }
    }

    fn add_star(&mut self, key: Vec<Var>, arms: Vec<Arm>) -> usize {
        let star = self.stars.len();
        for (port, Arm { pattern, .. }) in arms.iter().enumerate() {
            let mode = match (&pattern.graph, pattern.time) {
                (Some(_), _) => Mode::PerEvent,
                (None, Some(_)) => Mode::Timed,
                (None, None) => Mode::Whole,
            };
            let together = if mode == Mode::Whole { pattern.windows.len().max(1) } else { 1 };
            pattern.windows.chunks(together).for_each(|windows| self.add_arm(windows, mode, star, port));
            if pattern.stored {
                self.add_arm(&[], if mode == Mode::PerEvent { mode } else { Mode::Whole }, star, port);
            }
        }
        self.stars.push(SharedStar {
            key,
            arms,
            columns: Vec::new(),
            tolerates_repeats: true,
            nodes: Vec::new(),
        });
        star
    }

    fn add_arm(&mut self, windows: &[usize], mode: Mode, star: usize, port: usize) {
        let source =
            match self.feeds.iter().position(|source| source.windows == windows && source.mode == mode) {
                Some(known) => &mut self.feeds[known],
                None => self.feeds.push_mut(Source {
                    windows: windows.into(),
                    mode,
                    stars: Vec::new(),
                    programs: None,
                }),
            };
        match source.stars.last_mut() {
            Some((last, ports)) if *last == star => ports.push(port),
            _ => source.stars.push((star, vec![port])),
        }
    }
}
