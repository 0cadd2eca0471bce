//! Finds the fields that queries spell otherwise than events do. Events that are read for known queries take
//! their spelling, but those that are pushed or stored are for any query, and keep their own.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use tripletide_datasets::field_essence;
use tripletide_model::{Event, Term};
use tripletide_operators::Close;

use super::{Branch, BranchId};
use crate::Notice;

const MOST_CHECKED: usize = 10_000;

#[derive(Default)]
pub(super) struct Spellings {
    /// The properties of the fields that branches ask for, by their essence.
    asked: HashMap<String, BTreeMap<Term, BTreeSet<BranchId>>>,
    checked: HashSet<Term>,
    pub warnings: Vec<(BTreeSet<BranchId>, Notice)>,
}

impl Spellings {
    pub(super) fn add(&mut self, id: BranchId, Branch { blueprint, .. }: &Branch) {
        let wanted = (0..blueprint.draft.windows).flat_map(|window| blueprint.wanted(window));
        for property in wanted.filter_map(|[predicate, _]| predicate) {
            let Some(essence) = field_essence(&property) else { continue };
            self.asked.entry(essence).or_default().entry(property).or_default().insert(id);
            self.checked.clear();
        }
    }

    pub(super) fn remove(&mut self, id: BranchId) {
        self.asked.retain(|_, spellings| {
            spellings.retain(|_, branches| !(branches.remove(&id) && branches.is_empty()));
            !spellings.is_empty()
        });
    }

    pub(super) fn observe(&mut self, close: &Close) {
        if self.asked.is_empty() {
            return;
        }
        for (event, _) in close.windows.iter().flat_map(|window| &window.entering) {
            for [_, predicate, _] in &event.triples {
                if !self.checked.contains(predicate) && self.checked.len() < MOST_CHECKED {
                    self.checked.insert(predicate.clone());
                    self.check(predicate, event);
                }
            }
        }
    }

    fn check(&mut self, found: &Term, event: &Event) {
        let Some(spellings) = field_essence(found).and_then(|essence| self.asked.get(&essence)) else {
            return;
        };
        for (asked, branches) in spellings {
            let misled = spellings.get(found).map_or_else(|| branches.clone(), |aware| branches - aware);
            if !misled.is_empty() && event.triples.iter().all(|[_, predicate, _]| predicate != asked) {
                let warning =
                    format!("a query asks for {asked}, but events have {found}: spell it as they do");
                self.warnings.push((misled, Notice::Warning(warning)));
            }
        }
    }
}
