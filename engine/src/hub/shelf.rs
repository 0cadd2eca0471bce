//! The knowledge and its closures, of which those in use and a few recent ones are kept.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::store::queries::QueryId;
use crate::Knowledge;
use crate::backgrounds::{Backgrounds, Dataset};

/// How many datasets are kept up to date in case they are asked about again.
const RECENT_DATASETS: usize = 8;

pub(super) struct Shelf {
    pub backgrounds: Backgrounds,
    pub standing: HashMap<QueryId, Dataset>,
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
            self.recent.pop_front();
            self.prune();
        }
    }

    /// Notes that a standing query reads no more.
    pub(super) fn release(&mut self, query: QueryId) {
        if let Some(dataset) = self.standing.remove(&query) {
            self.touch(&dataset);
        }
    }

    pub(super) fn prune(&mut self) {
        let wanted: HashSet<_> = self
            .standing
            .values()
            .chain(&self.starting)
            .chain(&self.recent)
            .flat_map(Dataset::views)
            .collect();
        self.backgrounds.retain(|view| wanted.contains(view));
    }
}
