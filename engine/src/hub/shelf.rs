//! The knowledge and its closures, of which those in use and a few recent ones are kept.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::store::checkpoints::CohortId;
use crate::Knowledge;
use crate::backgrounds::{Backgrounds, Dataset};

/// How many datasets are kept up to date in case they are asked about again.
const RECENT_DATASETS: usize = 8;

pub(super) struct Shelf {
    pub backgrounds: Backgrounds,
    pub standing: HashMap<CohortId, Vec<Dataset>>,
    /// That of the query that is being registered, which has no number yet.
    pub starting: Option<Dataset>,
    recent: VecDeque<Dataset>,
}

impl Default for Shelf {
    fn default() -> Self {
        Self::new(Knowledge::new())
    }
}

impl Shelf {
    pub(super) fn new(knowledge: Knowledge) -> Self {
        Self {
            backgrounds: Backgrounds::new(knowledge),
            standing: HashMap::default(),
            starting: None,
            recent: VecDeque::new(),
        }
    }

    /// Notes that a dataset has just been used.
    pub(super) fn touch(&mut self, dataset: &Dataset) {
        self.recent.retain(|other| other != dataset);
        self.recent.push_back(dataset.clone());
        if self.recent.len() > RECENT_DATASETS {
            self.recent.drain(..self.recent.len() - RECENT_DATASETS);
            self.prune();
        }
    }

    /// Notes that a cohort reads a dataset.
    pub(super) fn hold(&mut self, cohort: CohortId, dataset: &Dataset) {
        let held = self.standing.entry(cohort).or_default();
        held.extend((!held.contains(dataset)).then(|| dataset.clone()));
    }

    /// Notes that a cohort reads no more. Its queries may be about to go on in another.
    pub(super) fn release(&mut self, cohort: CohortId) {
        for dataset in self.standing.remove(&cohort).into_iter().flatten() {
            self.recent.retain(|other| *other != dataset);
            self.recent.push_back(dataset);
        }
    }

    pub(super) fn prune(&mut self) {
        let wanted: HashSet<_> = self
            .standing
            .values()
            .flatten()
            .chain(&self.starting)
            .chain(&self.recent)
            .flat_map(Dataset::views)
            .collect();
        self.backgrounds.retain(|view| wanted.contains(view));
    }
}
