//! All that a worker needs to build its part of a dataflow, and what can be told from that.

use std::sync::{Arc, Mutex};

use tripletide_model::Term;
use tripletide_queries::plan::{Activity, Atom, Plan};
use tripletide_queries::rules::{Rule, RuleSet};
use tripletide_queries::{Extent, Query, QueryError};

use crate::reason::Programs;
use crate::sources::{Mode, Sources, lists_events};
use crate::{Seeds, SharedGraph, Stored};

/// What a [`Blueprint`] is made from.
#[derive(Clone, Default)]
pub struct Draft {
    /// One or more plans over the same windows.
    pub plans: Vec<Arc<Plan>>,
    /// The number of those windows. The instances of the plan at position `p` are window `windows + p`.
    pub windows: usize,
    /// Whether they all close in steps, and so seldom enough for workers to exchange facts at each close.
    pub has_steps: bool,
    /// The static data.
    pub stored: Stored,
    /// The rules for windows, and the static data that is among their premises.
    pub reasoning: Option<(Arc<RuleSet>, SharedGraph)>,
    /// If present, the rows of each node of the only plan are counted here.
    pub activity: Option<Arc<Mutex<Vec<Activity>>>>,
    /// If present, the seeds of rows are kept here too.
    pub seeds: Option<Arc<Mutex<Seeds>>>,
}

/// Plans that share their windows, their reasoning and the stars that they have in common.
pub struct Blueprint {
    /// What it was made from.
    pub draft: Draft,
    pub(crate) sources: Sources,
}

impl From<Draft> for Blueprint {
    fn from(draft: Draft) -> Self {
        Self { sources: Sources::new(&draft), draft }
    }
}

impl Blueprint {
    /// The first plan.
    pub fn plan(&self) -> &Plan {
        &self.draft.plans[0]
    }

    /// Refuses the ways of reasoning over a query's windows that expirations cannot express.
    pub fn check(&self, query: &Query) -> Result<(), QueryError> {
        let refuse = |what: &str| {
            Err(query.error_at(
                "WHERE",
                format!("with reasoning, {what} is not supported"),
                "use a time window",
            ))
        };
        for source in self.sources.feeds.iter().filter(|source| source.programs.is_some()) {
            let mut extents = source.windows.iter().map(|window| query.windows()[*window].extent);
            if source.windows.len() > 1 && !extents.clone().all(Extent::is_timed) {
                return refuse("matching a pattern in a count window together with another window");
            }
            if source.mode == Mode::Timed
                && extents.any(|extent| matches!(extent, Extent::Count { size, step, .. } if size > step))
            {
                return refuse("asking for the time of a triple in a sliding count window");
            }
        }
        Ok(())
    }

    /// The predicates and objects of the triples in a window that its patterns or rules can match; `None` for any.
    pub fn wanted(&self, window: usize) -> Vec<[Option<Term>; 2]> {
        let mut wanted = Vec::new();
        for source in self.sources.feeds.iter().filter(|source| source.windows.contains(&window)) {
            let atoms = source.arms(&self.sources.stars).map(|arm| &arm.arm.pattern.atom);
            wanted.extend(
                atoms.map(|[_, predicate, object]| [predicate, object].map(|slot| slot.constant().cloned())),
            );
            wanted.extend(source.programs.iter().flat_map(|programs| programs.wanted()));
        }
        wanted
    }

    /// Whether an event in a window matters even if none of its triples does.
    pub fn lists_events(&self, window: usize) -> bool {
        let arms = self.sources.stars.iter().flat_map(|star| &star.arms);
        arms.filter(|arm| lists_events(arm)).any(|arm| arm.pattern.windows.contains(&window))
    }

    /// Whether a worker needs every event of a window, and not only those that it owns.
    pub fn broadcasts(&self, window: usize) -> bool {
        let mut sources = self.sources.feeds.iter().filter(|source| source.windows.contains(&window));
        sources.any(|source| source.programs.is_some() && source.mode != Mode::PerEvent)
    }

    /// Names its stars and its reasoners. Two blueprints that have a name in common would do that work once if joined.
    pub fn shareable(&self) -> &[String] {
        // A rule that fails must stop only the queries that observe it.
        let may_fail = self.draft.reasoning.as_ref().is_some_and(|(rules, _)| rules.may_fail());
        if may_fail { &[] } else { &self.sources.shareable }
    }

    /// The predicates of the static data on which the answers depend; `None` for any.
    pub fn reads(&self) -> Vec<Option<Term>> {
        let patterns =
            self.draft.plans.iter().flat_map(|plan| plan.patterns()).filter(|pattern| pattern.stored);
        let patterns =
            patterns.map(|pattern| pattern.atom[1].constant().filter(|p| !p.is_internal()).cloned());
        patterns.chain(self.programs().flat_map(Programs::reads)).collect()
    }

    fn programs(&self) -> impl Iterator<Item = &Programs> {
        self.sources.feeds.iter().filter_map(|source| source.programs.as_deref())
    }

    /// Whether any window is reasoned over, with the static data among the premises.
    pub fn reasons(&self) -> bool {
        self.programs().next().is_some()
    }

    /// Whether the rules can derive a match of a pattern.
    pub fn derives(&self, atom: &Atom) -> bool {
        self.programs().any(|programs| programs.first().derives(atom))
    }

    /// The rules that are run, unless `owl:sameAs` calls for more.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.programs().flat_map(|programs| programs.first().rules())
    }
}
