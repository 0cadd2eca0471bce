//! All that a cohort must keep to go on after a restart as if there had been none.
//!
//! A dataflow's state follows from what its windows hold, so a snapshot has the events and not the state.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tripletide_model::{Event, Row, Timestamp};
use tripletide_operators::{Budget, Seeds};
use tripletide_queries::Query;

use super::{Cohort, MemberId, Work};
use crate::Error;
use crate::backgrounds::Backgrounds;
use crate::clock::ClockOutline;
use crate::service::lock;

pub(crate) struct Snapshot {
    pub clock: ClockOutline,
    /// The events that the clock has a place for, in its order.
    pub events: Vec<Arc<Event>>,
    /// The time of the latest close.
    pub closed: Option<Timestamp>,
    pub members: Vec<(MemberId, MemberOutline)>,
    /// The rows that the members' outlines count, in their order.
    pub rows: Vec<Row>,
}

/// This is stored: a change to it is a new version of the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct MemberOutline {
    /// The time of its last report, and the ordinal of that.
    pub reported: Option<(Timestamp, u64)>,
    /// If its last result does not follow from the windows and the knowledge, how often that had each row.
    pub previous: Option<Vec<i64>>,
}

impl Cohort {
    /// Describes it, while it is at rest.
    pub(crate) fn snapshot(&self) -> Snapshot {
        let (mut events, mut members, mut rows) =
            (Vec::new(), Vec::with_capacity(self.homes.len()), Vec::new());
        for branch in self.branches.values() {
            for (id, member) in &branch.members {
                let is_entering = branch.entering.contains(id);
                let kept = || member.ledger.kept().filter(|_| is_entering);
                rows.extend(kept().map(|(row, _)| row.clone()));
                let previous = is_entering.then(|| kept().map(|(_, count)| *count as i64).collect());
                members.push((*id, MemberOutline { reported: member.ledger.last, previous }));
            }
        }
        Snapshot { clock: self.clock.outline(&mut events), events, closed: self.closed, members, rows }
    }

    /// The seeds of its only member's rows.
    pub(crate) fn seeds(&self) -> Seeds {
        self.manner.seeds.as_deref().map(|seeds| lock(seeds).clone()).unwrap_or_default()
    }

    /// Brings a new cohort to where a snapshot was made, with those of its members that have a query and quarters.
    /// Gives the work that this took; those that cannot be planned or evaluated are among its failures.
    pub(crate) fn restore(
        &mut self,
        Snapshot { clock, events, closed, members, rows }: Snapshot,
        mut query_of: impl FnMut(MemberId) -> Option<(Query, u64)>,
        backgrounds: &mut Backgrounds,
    ) -> Result<Vec<Work>, Error> {
        let is_fresh = clock.is_fresh;
        self.clock.restore(clock, events).ok_or_else(|| Error::Storage("a snapshot is incomplete".into()))?;
        let mut admit = |cohort: &mut Self, id| {
            let Some((query, quarters)) = query_of(id) else { return };
            let error = cohort.admit(id, &query, quarters, backgrounds).err();
            cohort.failures.extend(error.map(|error| super::Failure { members: vec![vec![id]], error }));
        };
        members.iter().filter(|(_, outline)| outline.previous.is_none()).for_each(|(id, _)| admit(self, *id));
        self.close(0, self.clock.contents(closed.unwrap_or(Timestamp::MIN)));
        // They have fitted their budgets before.
        let work = self.evaluate(1, |_| Budget::UNLIMITED, 0)?;
        self.report(|_, _, _| {});
        (self.closed, self.clock.is_fresh) = (closed, is_fresh);

        let mut rows = rows.into_iter();
        for (id, MemberOutline { reported, previous }) in members {
            previous.iter().for_each(|_| admit(self, id));
            let previous =
                previous.into_iter().flatten().zip(rows.by_ref()).map(|(count, row)| (row, count as isize));
            let previous: Vec<_> = previous.collect();
            let branch = self.homes.get(&id).and_then(|home| self.branches.get_mut(home));
            if let Some(member) = branch.and_then(|branch| branch.members.get_mut(&id)) {
                member.ledger.keep(previous);
                member.ledger.last = reported;
            }
        }
        Ok(work)
    }
}
