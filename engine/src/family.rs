//! Queries of one shape that share a clock and a dataflow, in which each is an instance.
//!
//! In: members that come and go, and changes to the result whose rows start with a member's number.
//! Out: the changes to the window of instances, and each member's reports. A member whose result is
//! empty and stays so is never looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use tripletide_model::{Event, Expiration, Heading, Report, Row, Timestamp};
use tripletide_operators::WindowChange;
use tripletide_queries::Shape;

use crate::ledger::{Ledger, Style};

pub(crate) struct Family {
    /// The first member's.
    shape: Arc<Shape>,
    /// Which of the constants are parameters.
    pub varying: Vec<bool>,
    members: HashMap<u64, Member>,
    /// The instances that the dataflow is yet to be told of.
    entering: BTreeMap<u64, Arc<Event>>,
    leaving: Vec<Arc<Event>>,
    /// The members that have a report even without a change.
    repeating: BTreeSet<u64>,
}

struct Member {
    instance: Arc<Event>,
    ledger: Ledger,
}

impl Family {
    pub(crate) fn new(shape: Arc<Shape>, varying: Vec<bool>) -> Self {
        let (members, entering, leaving, repeating) = Default::default();
        Self { shape, varying, members, entering, leaving, repeating }
    }

    /// Whether a query of its shape differs from its members only in their parameters.
    pub(crate) fn covers(&self, shape: &Shape) -> bool {
        self.shape.varying_with(shape, &self.varying) == self.varying
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = u64> {
        self.members.keys().copied()
    }

    pub(crate) fn has(&self, member: u64) -> bool {
        self.members.contains_key(&member)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(crate) fn add(&mut self, member: u64, shape: &Shape, heading: Arc<Heading>) {
        let instance = Arc::new(Shape::instance(&shape.constants, &self.varying, member, Vec::new()));
        self.entering.insert(member, Arc::clone(&instance));
        self.members.insert(member, Member { instance, ledger: Ledger::new(heading) });
    }

    pub(crate) fn remove(&mut self, member: u64) {
        let instance = self.members.remove(&member).map(|member| member.instance);
        self.leaving.extend(instance.filter(|_| self.entering.remove(&member).is_none()));
        self.repeating.remove(&member);
    }

    /// The change to the window of instances since the last close.
    pub(crate) fn close(&mut self) -> WindowChange {
        let entering = mem::take(&mut self.entering).into_values();
        WindowChange {
            horizon: Expiration(i64::MIN),
            entering: entering.map(|instance| (instance, Expiration::NEVER)).collect(),
            leaving: mem::take(&mut self.leaving),
        }
    }

    /// Prepares for a new dataflow, like [`Ledger::restart`].
    pub(crate) fn restart(&mut self) -> Vec<(Row, isize)> {
        (self.leaving, self.repeating) = Default::default();
        let mut changes = Vec::new();
        for (number, Member { instance, ledger }) in &mut self.members {
            self.entering.insert(*number, Arc::clone(instance));
            let named = |row: Row| [instance.name.clone()].into_iter().chain(row).collect();
            changes.extend(ledger.restart().map(|(row, diff)| (named(row), diff)));
        }
        changes
    }

    pub(crate) fn repeats_result(&self) -> bool {
        !self.repeating.is_empty()
    }

    /// Gives the reports of a close that have rows, in the order of their members.
    pub(crate) fn report(
        &mut self,
        time: Timestamp,
        changes: Vec<(Row, isize)>,
        style: &Style,
        mut give: impl FnMut(u64, Report),
    ) {
        let number = |(mut row, diff): (Row, isize)| (Shape::number_of(&row.remove(0)), Some((row, diff)));
        let repeating = self.repeating.iter().map(|member| (*member, None));
        let mut changes: Vec<_> = changes.into_iter().map(number).chain(repeating).collect();
        changes.sort_unstable_by_key(|(member, _)| *member);
        for own in changes.chunk_by_mut(|a, b| a.0 == b.0) {
            let member = own[0].0;
            let Some(Member { ledger, .. }) = self.members.get_mut(&member) else { continue };
            let had_result = !ledger.result.is_empty();
            let report =
                ledger.report(time, own.iter_mut().filter_map(|(_, change)| change.take()).collect(), style);
            match (had_result, !ledger.result.is_empty()) {
                (false, true) => _ = self.repeating.insert(member),
                (true, false) => _ = self.repeating.remove(&member),
                _ => {}
            }
            if !report.is_empty() {
                give(member, report);
            }
        }
    }
}
