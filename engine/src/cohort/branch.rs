//! One plan, and the queries that it answers: a single one, or a family of one shape in which each is an instance.
//!
//! In: members that come and go, and changes to the result, whose rows in a family start with a member's number.
//! Out: the changes to the window of instances, and each member's reports. A member whose result is
//! empty and stays so is never looked at.

use std::collections::BTreeSet;
use std::mem;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tripletide_model::{Event, Report, Row, Term, Timestamp};
use tripletide_operators::{Blueprint, Draft, Sorter, WindowChange};
use tripletide_queries::plan::Activity;
use tripletide_queries::{Catalog, Emit, Extent, Query, Shape};

use super::Manner;
use super::flows::FlowId;
use super::ledger::{Ledger, Style};
use crate::Error;
use crate::backgrounds::{Backgrounds, Dataset, Effect};
use crate::service::lock;

/// A query's number, which its owner gives it.
pub(crate) type MemberId = u64;

pub(super) struct Member {
    /// Those of its shape.
    pub constants: Box<[Term]>,
    pub ledger: Ledger,
}

/// What a branch's plan is made from.
#[derive(Clone)]
pub(crate) struct Kind {
    /// In a family, this gives only the shape.
    pub query: Query,
    /// If others could share its plan.
    pub shape: Option<Arc<Shape>>,
    /// In a family, which of the constants are parameters.
    pub varying: Option<Vec<bool>>,
    /// Only queries with the same number share a dataflow.
    pub quarters: u64,
}

pub(crate) struct Branch {
    pub kind: Kind,
    pub dataset: Dataset,
    /// For running it alone, with the knowledge as it was when this was made.
    pub blueprint: Arc<Blueprint>,
    /// `None` while it waits for a dataflow.
    pub(super) flow: Option<FlowId>,
    style: Style,
    pub(super) members: HashMap<MemberId, Member>,
    /// The members that the dataflow is yet to be told of.
    pub(super) entering: BTreeSet<MemberId>,
    leaving: Vec<Arc<Event>>,
    /// The members that have a report even without a change.
    pub(super) repeating: BTreeSet<MemberId>,
}

impl Kind {
    /// The constants that must be parameters, besides those that are `varying`, for a plan of `shape` to serve this too.
    pub(super) fn widen(&self, shape: &Shape, varying: &[bool]) -> Vec<bool> {
        let mut varying = self.shape.as_ref().map_or_else(Vec::new, |own| own.varying_with(shape, varying));
        varying.iter_mut().zip(self.varying.iter().flatten()).for_each(|(wider, own)| *wider |= own);
        varying
    }

    /// Whether it is a family whose plan serves the queries of another kind, which has its outline.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.shape
            .as_ref()
            .zip(self.varying.as_ref())
            .is_some_and(|(shape, varying)| other.widen(shape, varying) == *varying)
    }

    fn plan(&self, manner: &Manner, backgrounds: &mut Backgrounds) -> Result<(Dataset, Blueprint), Error> {
        let query = &self.query;
        let dataset = backgrounds.dataset(query, &manner.sight)?;
        let stored = backgrounds.stored(&dataset)?;
        let general = self.varying.as_ref().map(|varying| query.with_parameters(varying)).transpose()?;
        let plan = {
            let default = stored.default.read();
            let named: Vec<_> =
                dataset.named.iter().map(|(name, _)| (name.clone(), stored.named[name].read())).collect();
            let named = named.iter().map(|(name, graph)| (name.clone(), &**graph)).collect();
            let live = manner.follows_changes && query.windows().is_empty();
            general.as_ref().unwrap_or(query).plan(&Catalog { default: Some(&default), named, live })?
        };
        let premises = backgrounds.close(&dataset.premises)?;
        let blueprint = Blueprint::from(Draft {
            activity: manner
                .is_inspected
                .then(|| Arc::new(Mutex::new(vec![Activity::default(); plan.nodes.len()]))),
            plans: vec![Arc::new(plan)],
            windows: query.windows().len(),
            has_steps: query
                .windows()
                .iter()
                .all(|window| matches!(window.extent, Extent::Time { step: Some(_), .. })),
            stored,
            reasoning: (!premises.rule_set().is_empty())
                .then(|| (Arc::clone(premises.rule_set()), premises.graph().clone())),
            seeds: manner.seeds.clone(),
        });
        blueprint.check(query)?;
        Ok((dataset, blueprint))
    }
}

impl Branch {
    /// Plans a branch that has no members yet.
    pub(super) fn new(kind: Kind, manner: &Manner, backgrounds: &mut Backgrounds) -> Result<Self, Error> {
        let (dataset, blueprint) = kind.plan(manner, backgrounds)?;
        let style = Style {
            windows: kind.query.windows().into(),
            emit: if manner.is_one_shot { Emit::Whole } else { kind.query.emit() },
            sorter: Sorter::new(&blueprint.plan().output),
            may_restart: manner.follows_changes,
        };
        let (members, entering, leaving, repeating) = Default::default();
        Ok(Self {
            kind,
            dataset,
            blueprint: Arc::new(blueprint),
            flow: None,
            style,
            members,
            entering,
            leaving,
            repeating,
        })
    }

    /// One with the same plan, and no members yet.
    pub(super) fn twin(&self) -> Self {
        let (members, entering, leaving, repeating) = Default::default();
        let (kind, dataset, blueprint) =
            (self.kind.clone(), self.dataset.clone(), Arc::clone(&self.blueprint));
        Self {
            kind,
            dataset,
            blueprint,
            flow: None,
            style: self.style.clone(),
            members,
            entering,
            leaving,
            repeating,
        }
    }

    /// Whether its plan or its windows' facts may be different after a change to the knowledge. A live view is
    /// told of changes to its data instead.
    pub(super) fn is_outdated(
        &self,
        effect: &Effect,
        manner: &Manner,
        backgrounds: &mut Backgrounds,
    ) -> bool {
        if !backgrounds.dataset(&self.kind.query, &manner.sight).is_ok_and(|dataset| dataset == self.dataset)
        {
            return true;
        }
        let deltas = self.dataset.views().map(|view| &effect.deltas[view]);
        let mut changed =
            deltas.flat_map(|delta| [&delta.gained, &delta.lost]).flat_map(|graph| graph.relations());
        let read = self.blueprint.reads();
        let is_read = |predicate| read.iter().any(|read| read.as_ref().is_none_or(|only| only == predicate));
        !self.kind.query.windows().is_empty()
            && (effect.changed_rules || changed.any(|(predicate, _)| is_read(predicate)))
    }

    pub(super) fn plan_again(&mut self, manner: &Manner, backgrounds: &mut Backgrounds) -> Result<(), Error> {
        let (dataset, blueprint) = self.kind.plan(manner, backgrounds)?;
        (self.dataset, self.blueprint) = (dataset, Arc::new(blueprint));
        Ok(())
    }

    pub(crate) fn members(&self) -> impl ExactSizeIterator<Item = MemberId> {
        self.members.keys().copied()
    }

    /// Adds a member, from the next close on. If it has had reports, that must be the next to be reported.
    pub(super) fn add(&mut self, id: MemberId, mut member: Member) {
        member.ledger.restart();
        self.entering.insert(id);
        self.members.insert(id, member);
    }

    pub(super) fn remove(&mut self, id: MemberId) -> Option<Member> {
        if !self.entering.remove(&id) {
            self.leaving.extend(self.instance(id));
        }
        self.repeating.remove(&id);
        self.members.remove(&id)
    }

    /// Prepares for another dataflow, whose first tick brings the whole result.
    pub(super) fn restart(&mut self) {
        if self.flow.take().is_some() {
            (self.leaving, self.repeating) = Default::default();
            self.entering = self.members().collect();
            self.members.values_mut().for_each(|member| member.ledger.restart());
        }
    }

    fn instance(&self, id: MemberId) -> Option<Arc<Event>> {
        Some(Arc::new(Shape::instance(
            &self.members.get(&id)?.constants,
            self.kind.varying.as_ref()?,
            id,
            Vec::new(),
        )))
    }

    /// The change to the window of instances since the last close, and the retraction of what those who enter had before.
    pub(super) fn close(&mut self) -> (WindowChange, Vec<(Row, isize)>) {
        let (entering, mut retractions) = (mem::take(&mut self.entering), Vec::new());
        for id in &entering {
            let number = self.kind.varying.is_some().then(|| Term::from(*id as i64));
            let kept = self.members[id].ledger.kept();
            retractions
                .extend(kept.map(|(row, count)| (number.iter().chain(row).cloned().collect(), -count)));
        }
        let leaving = mem::take(&mut self.leaving);
        (WindowChange::lasting(entering.into_iter().filter_map(|id| self.instance(id)), leaving), retractions)
    }

    /// Gives the reports of a close that have rows, in the order of their members.
    pub(super) fn report(
        &mut self,
        time: Timestamp,
        changes: Vec<(Row, isize)>,
        give: &mut impl FnMut(MemberId, Report),
    ) {
        let Self { members, repeating, style, .. } = self;
        let mut report = |id, member: &mut Member, changes, repeating: &mut BTreeSet<_>| {
            let had_result = member.ledger.repeats();
            let report = member.ledger.report(time, changes, style);
            match (had_result, member.ledger.repeats()) {
                (false, true) => _ = repeating.insert(id),
                (true, false) => _ = repeating.remove(&id),
                _ => {}
            }
            report.into_iter().for_each(|report| give(id, report));
        };
        if self.kind.varying.is_none() {
            return members
                .iter_mut()
                .next()
                .into_iter()
                .zip([changes])
                .for_each(|((id, only), changes)| report(*id, only, changes, repeating));
        }
        let number = |(mut row, diff): (Row, isize)| (Shape::number_of(&row.remove(0)), Some((row, diff)));
        let mut changes: Vec<_> =
            changes.into_iter().map(number).chain(repeating.iter().map(|id| (*id, None))).collect();
        changes.sort_unstable_by_key(|(id, _)| *id);
        for own in changes.chunk_by_mut(|a, b| a.0 == b.0) {
            let id = own[0].0;
            let Some(member) = members.get_mut(&id) else { continue };
            report(id, member, own.iter_mut().filter_map(|(_, change)| change.take()).collect(), repeating);
        }
    }

    /// The plan, with each operator's figures if they have been counted, and the rules.
    pub(crate) fn explain(&self, with_figures: bool) -> String {
        let plan = self.blueprint.plan();
        let activity = self.blueprint.draft.activity.as_deref().filter(|_| with_figures).map(lock);
        let mut text = plan.explain(self.kind.query.windows(), activity.as_deref().map(Vec::as_slice));
        let mut rules: Vec<_> = self
            .blueprint
            .rules()
            .map(|rule| format!("  {}\n", rule.describe(&plan.heading.prefixes)))
            .collect();
        rules.sort();
        rules.dedup();
        if !rules.is_empty() {
            text += &format!("Rules ({})\n{}", rules.len(), rules.concat());
        }
        text
    }
}
