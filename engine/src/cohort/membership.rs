//! How queries join a cohort, leave it, and move between cohorts.

use std::mem;
use std::sync::Arc;

use tripletide_queries::{Query, Shape};

use super::branch::{Kind, Member};
use super::ledger::Ledger;
use super::{Branch, BranchId, Cohort, MemberId, Title};
use crate::backgrounds::Backgrounds;
use crate::{Error, Notice};

impl Cohort {
    pub(crate) fn branches(&self) -> impl Iterator<Item = (BranchId, &Branch)> {
        self.branches.iter().map(|(id, branch)| (*id, branch))
    }

    pub(crate) fn branch(&self, id: BranchId) -> Option<&Branch> {
        self.branches.get(&id)
    }

    pub(crate) fn home(&self, member: MemberId) -> Option<(BranchId, &Branch)> {
        self.homes.get(&member).map(|id| (*id, &self.branches[id]))
    }

    pub(crate) fn members(&self) -> impl ExactSizeIterator<Item = MemberId> {
        self.homes.keys().copied()
    }

    pub(crate) fn title(&self, member: MemberId) -> Option<&Title> {
        Some(&self.home(member)?.1.members.get(&member)?.ledger.title)
    }

    /// Says what is probably wrong with a member's query.
    pub(crate) fn warnings(&self, member: MemberId) -> impl Iterator<Item = Notice> {
        self.home(member).into_iter().flat_map(move |(_, branch)| {
            let (name, warnings) =
                (branch.members[&member].ledger.title.name(), &branch.blueprint.plan().warnings);
            warnings.iter().map(move |warning| Notice::Warning(format!("in query {name}, {warning}")))
        })
    }

    /// Adds a query from the next close on, and so shows it what the windows hold already. It shares a dataflow
    /// only with those that have the same `quarters`.
    pub(crate) fn admit(
        &mut self,
        id: MemberId,
        query: &Query,
        quarters: u64,
        backgrounds: &mut Backgrounds,
    ) -> Result<(), Error> {
        let shape = (query.can_share() && !self.manner.is_one_shot).then(|| Arc::new(query.shape()));
        let constants = shape.iter().flat_map(|shape| &shape.constants).cloned().collect();
        let kind = Kind { query: query.clone(), shape, varying: None, quarters };
        let home = match self.family_for(&kind, backgrounds) {
            Some(family) => family,
            None => self.add_branch(Branch::new(kind, &self.manner, backgrounds)?),
        };
        let title = Title::new(query.heading(), self.branches[&home].kind.query.heading());
        self.add_member(home, id, Member { constants, ledger: Ledger::new(title) });
        Ok(())
    }

    /// The family that serves a kind, which is founded once enough queries have their own plans.
    fn family_for(&mut self, kind: &Kind, backgrounds: &mut Backgrounds) -> Option<BranchId> {
        let shape = kind.shape.as_ref()?;
        let alike = self.by_outline.get(&shape.outline)?.iter().map(|id| (*id, &self.branches[id].kind));
        let alike: Vec<_> = alike.filter(|(_, other)| other.quarters == kind.quarters).collect();
        if let Some((id, _)) = alike.iter().find(|(_, other)| other.covers(kind)) {
            return Some(*id);
        }
        if alike.len() < Shape::OWN_PLANS {
            return None;
        }
        let kinds = alike.into_iter().map(|(_, other)| other).chain([kind]);
        let varying =
            kinds.fold(vec![false; shape.constants.len()], |varying, other| other.widen(shape, &varying));
        // Parameters count as patterns, and may take a query past the limit.
        let family =
            Branch::new(Kind { varying: Some(varying), ..kind.clone() }, &self.manner, backgrounds).ok()?;
        Some(self.add_branch(family))
    }

    fn add_branch(&mut self, branch: Branch) -> BranchId {
        self.last_branch += 1;
        let (id, uses_now) = (BranchId(self.last_branch), branch.blueprint.plan().uses_now);
        branch
            .kind
            .shape
            .iter()
            .for_each(|shape| self.by_outline.entry(shape.outline.clone()).or_default().push(id));
        self.spellings.add(id, &branch);
        self.branches.insert(id, branch);
        if uses_now {
            self.follow_time();
        }
        id
    }

    fn add_member(&mut self, home: BranchId, id: MemberId, member: Member) {
        let Some(branch) = self.branches.get_mut(&home) else { return };
        branch.add(id, member);
        self.homes.insert(id, home);
        self.flows.stir(home, branch);
        self.clock.refresh();
    }

    pub(super) fn take_branch(&mut self, id: BranchId) -> Option<Branch> {
        let branch = self.branches.remove(&id)?;
        branch.members().for_each(|member| _ = self.homes.remove(&member));
        if let Some(Shape { outline, .. }) = branch.kind.shape.as_deref()
            && let Some(alike) = self.by_outline.get_mut(outline)
        {
            alike.retain(|other| *other != id);
            alike.is_empty().then(|| self.by_outline.remove(outline));
        }
        self.flows.forget(id, &branch);
        self.spellings.remove(id);
        if branch.blueprint.plan().uses_now {
            self.follow_time();
        }
        Some(branch)
    }

    fn take_member(&mut self, id: MemberId) -> Option<Member> {
        let home = self.homes.remove(&id)?;
        let branch = self.branches.get_mut(&home)?;
        let member = branch.remove(id);
        self.flows.stir(home, branch);
        if branch.members.is_empty() {
            self.take_branch(home);
        }
        member
    }

    pub(crate) fn remove(&mut self, id: MemberId) {
        self.take_member(id);
    }

    /// Whether both are at rest, and will from now on have the same closes if given the same events.
    pub(crate) fn has_caught_up_with(&self, other: &Self) -> bool {
        self.is_at_rest() && other.is_at_rest() && self.clock.is_like(&other.clock)
    }

    /// Takes over the members of a cohort that [has caught up](Self::has_caught_up_with) with it.
    pub(crate) fn absorb(&mut self, other: Self, backgrounds: &mut Backgrounds) {
        for mut branch in other.branches.into_values() {
            let home =
                self.family_for(&branch.kind, backgrounds).unwrap_or_else(|| self.add_branch(branch.twin()));
            mem::take(&mut branch.members)
                .into_iter()
                .for_each(|(id, member)| self.add_member(home, id, member));
        }
    }

    /// Moves some members to a cohort of their own, while it is at rest.
    pub(crate) fn split_off(&mut self, members: &[MemberId]) -> Self {
        let mut other = Self::new(&self.query, self.manner.clone(), &self.workers);
        (other.clock, other.witness, other.closed) = (self.clock.clone(), self.witness.clone(), self.closed);
        let mut twins = foldhash::HashMap::default();
        for id in members {
            let Some((home, branch)) = self.home(*id) else { continue };
            let twin = *twins.entry(home).or_insert_with(|| other.add_branch(branch.twin()));
            self.take_member(*id).into_iter().for_each(|member| other.add_member(twin, *id, member));
        }
        other.follow_time();
        other
    }

    /// Keeps a branch out of the dataflows of others, from a time when it is at rest.
    pub(crate) fn set_apart(&mut self, id: BranchId, quarters: u64) {
        self.dissolve(id);
        self.branches.get_mut(&id).into_iter().for_each(|branch| branch.kind.quarters = quarters);
    }
}
