//! A cohort's dataflows. Branches that have a star or a reasoner in common run in the same one.
//!
//! A dataflow cannot be added to, so branches wait until the next close and are then built together,
//! and given what the windows hold. They take running dataflows along only if those are not much
//! larger, so that a branch is built again a logarithmic number of times.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use tripletide_model::Row;
use tripletide_operators::{Blueprint, Budget, Close, Draft, Tick, WindowChange};

use super::branch::Branch;
use super::reporter::Change;
use super::router::{Router, Shares, Want, horizons};
use super::{BranchId, Branches};
use crate::backgrounds::Dataset;
use crate::workers::{Outcome, Running, Workers};
use crate::{Contradiction, Error, Notice};

/// So many members of a family are as much work to build as one plan.
const MEMBERS_TO_A_PLAN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FlowId(u64);

struct Flow {
    /// By the position of their plans. Some may be gone.
    branches: Vec<BranchId>,
    gone: usize,
    blueprint: Arc<Blueprint>,
    running: Option<Running>,
    /// For each window, once the cohort has another dataflow.
    wants: Option<Vec<Want>>,
    /// The closes that it is yet to evaluate, each with its number, and how many it has.
    closes: VecDeque<(u64, Arc<Close>)>,
    ticks: Tick,
}

/// What one dataflow has done with some closes.
pub(crate) struct Work {
    pub branches: Vec<BranchId>,
    /// Whether it has been built, and given all that the windows hold.
    pub is_first: bool,
    pub time: Duration,
    /// The rows that it has made, and those that it holds.
    pub made: u64,
    pub rows: i64,
    pub notices: Vec<Notice>,
    /// The number of the close from which on it has no results, and why.
    pub(super) failure: Option<(u64, Error)>,
}

pub(super) struct Flows {
    flows: BTreeMap<FlowId, Flow>,
    router: Router,
    last_id: u64,
    /// The branches that wait for a dataflow.
    loose: BTreeSet<BranchId>,
    /// Those whose members have changed since the last close.
    stirred: BTreeSet<BranchId>,
    /// The dataflows that follow the time, and so are given every close.
    timed: Vec<FlowId>,
    /// Those that mostly work for branches that are gone.
    wasteful: BTreeSet<FlowId>,
    busy: BTreeSet<FlowId>,
    /// What members that have entered a dataflow had before.
    retractions: VecDeque<Change>,
}

/// What a branch could share, and with whom.
fn shareable(branch: &Branch) -> impl Iterator<Item = (&Dataset, u64, &str)> {
    branch.blueprint.shareable().iter().map(|name| (&branch.dataset, branch.kind.quarters, name.as_str()))
}

fn weight<'a>(ids: impl IntoIterator<Item = &'a BranchId>, branches: &Branches) -> usize {
    ids.into_iter()
        .filter_map(|id| branches.get(id))
        .map(|branch| 1 + branch.members.len() / MEMBERS_TO_A_PLAN)
        .sum()
}

impl Flows {
    pub(super) fn new(windows: usize) -> Self {
        let (flows, loose, stirred, timed, wasteful, busy, retractions) = Default::default();
        Self {
            flows,
            router: Router::new(windows),
            last_id: 0,
            loose,
            stirred,
            timed,
            wasteful,
            busy,
            retractions,
        }
    }

    /// Notes a branch that is new, or whose members have changed.
    pub(super) fn stir(&mut self, id: BranchId, branch: &Branch) {
        if branch.flow.is_some() { &mut self.stirred } else { &mut self.loose }.insert(id);
    }

    /// Notes that a branch is gone.
    pub(super) fn forget(&mut self, id: BranchId, branch: &Branch) {
        self.loose.remove(&id);
        self.stirred.remove(&id);
        let Some((id, flow)) = branch.flow.and_then(|id| Some((id, self.flows.get_mut(&id)?))) else {
            return;
        };
        flow.gone += 1;
        if flow.gone == flow.branches.len() {
            self.flows.remove(&id);
        } else if 2 * flow.gone >= flow.branches.len() {
            self.wasteful.insert(id);
        }
    }

    /// Ends a dataflow whose closes have all been reported. Its branches wait for another.
    pub(super) fn dissolve(&mut self, flow: FlowId, branches: &mut Branches) {
        for id in self.flows.remove(&flow).into_iter().flat_map(|flow| flow.branches) {
            let Some(branch) = branches.get_mut(&id) else { continue };
            branch.restart();
            self.loose.insert(id);
        }
    }

    fn take_along(&mut self, branches: &mut Branches) {
        let mut dissolved = mem::take(&mut self.wasteful);
        let (mut total, wanted): (_, HashSet<_>) = (
            weight(&self.loose, branches),
            self.loose.iter().flat_map(|id| shareable(&branches[id])).collect(),
        );
        let mut by_weight: Vec<_> =
            self.flows.iter().map(|(id, flow)| (weight(&flow.branches, branches), *id)).collect();
        by_weight.sort_unstable();
        for (weight, id) in by_weight {
            let mut names =
                self.flows[&id].branches.iter().filter_map(|id| branches.get(id)).flat_map(shareable);
            if weight <= 2 * total && names.any(|name| wanted.contains(&name)) {
                total += weight;
                dissolved.insert(id);
            }
        }
        dissolved.into_iter().for_each(|id| self.dissolve(id, branches));
    }

    /// Gives each loose branch a dataflow.
    fn arrange(&mut self, branches: &mut Branches) {
        let (mut groups, mut by_name) = (Vec::<Vec<BranchId>>::new(), HashMap::default());
        for id in mem::take(&mut self.loose) {
            let group = shareable(&branches[&id])
                .find_map(|name| by_name.get(&name).copied())
                .unwrap_or(groups.len());
            shareable(&branches[&id]).for_each(|name| _ = by_name.entry(name).or_insert(group));
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push(id);
        }
        for group in groups {
            let mut blueprint = Arc::clone(&branches[&group[0]].blueprint);
            if group.len() > 1 {
                let plans =
                    group.iter().flat_map(|id| &branches[id].blueprint.draft.plans).cloned().collect();
                blueprint = Arc::new(Draft { plans, ..blueprint.draft.clone() }.into());
            }
            self.last_id += 1;
            let id = FlowId(self.last_id);
            group.iter().for_each(|branch| _ = branches.get_mut(branch).map(|branch| branch.flow = Some(id)));
            self.stirred.extend(&group);
            self.flows.insert(
                id,
                Flow {
                    branches: group,
                    gone: 0,
                    blueprint,
                    running: None,
                    wants: None,
                    closes: VecDeque::new(),
                    ticks: 0,
                },
            );
        }
        let is_timed = |flow: &Flow| {
            flow.blueprint.draft.plans.iter().any(|plan| plan.uses_now || !plan.delays.is_empty())
        };
        self.timed = self.flows.iter().filter(|(_, flow)| is_timed(flow)).map(|(id, _)| *id).collect();
        if self.flows.len() > 1 {
            self.router.index(self.flows.iter_mut().map(|(id, Flow { blueprint, wants, .. })| {
                let all = || (0..blueprint.draft.windows).map(|window| Want::of(blueprint, window)).collect();
                (*id, &wants.get_or_insert_with(all)[..])
            }));
        }
    }

    /// Gives a close to the dataflows that it concerns, and to new ones all the `contents` of the windows
    /// after it, if those are not just what it brings. Dataflows are ended only while `is_at_rest`.
    pub(super) fn distribute(
        &mut self,
        number: u64,
        mut close: Close,
        contents: impl FnOnce() -> Option<Close>,
        branches: &mut Branches,
        is_at_rest: bool,
    ) {
        let last_old = FlowId(self.last_id);
        if is_at_rest && !(self.loose.is_empty() && self.wasteful.is_empty()) {
            self.take_along(branches);
        }
        let has_new = !self.loose.is_empty();
        let contents = has_new.then(|| self.arrange(branches)).and_then(|()| contents());
        let mut instances = self.instances(number, branches);
        if let (1, Some((id, flow))) = (self.flows.len(), self.flows.iter_mut().next()) {
            close = contents.unwrap_or(close);
            self.router.pass(&close, *id);
            close.windows.extend(instances.remove(id).into_iter().flatten());
            flow.closes.push_back((number, Arc::new(close)));
            self.busy.insert(*id);
            return;
        }
        let mut shares = Shares::new();
        self.router.route(&close, |flow| flow <= last_old || contents.is_none(), &mut shares);
        contents.iter().for_each(|contents| self.router.route(contents, |flow| flow > last_old, &mut shares));
        for id in instances.keys().chain(&self.timed) {
            shares.entry(*id).or_insert_with(|| horizons(&close));
        }
        for (id, mut windows) in shares {
            let Some(flow) = self.flows.get_mut(&id) else { continue };
            windows.extend(instances.remove(&id).into_iter().flatten());
            flow.closes
                .push_back((number, Arc::new(Close { time: close.time, windows, stored: Vec::new() })));
            self.busy.insert(id);
        }
    }

    /// The changes to the windows of instances, for each dataflow whose members have changed.
    fn instances(&mut self, close: u64, branches: &mut Branches) -> Shares {
        let mut shares = Shares::new();
        while let Some(id) = self.stirred.pop_first() {
            let Some(branch) = branches.get_mut(&id) else { continue };
            let Some((flow_id, flow)) = branch.flow.and_then(|id| Some((id, self.flows.get(&id)?))) else {
                continue;
            };
            let (change, retractions) = branch.close();
            self.retractions.extend(retractions.into_iter().map(|(row, diff)| Change {
                close,
                branch: id,
                row,
                diff,
            }));
            let windows = shares.entry(flow_id).or_default();
            // A dataflow's branches are in order, as these are.
            let position = flow.branches.partition_point(|other| *other < id);
            windows.resize_with(position, || WindowChange::lasting([], Vec::new()));
            windows.push(change);
        }
        shares
    }

    /// Evaluates the closes before the one with some number. Each dataflow has a budget, given the events that
    /// enter it, against which the rows of the `windows` count too.
    pub(super) fn evaluate(
        &mut self,
        until: u64,
        workers: &Workers,
        budget: impl Fn(usize) -> Budget,
        windows: i64,
    ) -> Result<(Vec<Change>, Vec<Work>), Error> {
        let count = self.retractions.partition_point(|change| change.close < until);
        let (mut changes, mut done): (Vec<_>, _) = (self.retractions.drain(..count).collect(), Vec::new());
        for id in mem::take(&mut self.busy) {
            let Some(flow) = self.flows.get_mut(&id) else { continue };
            let count = flow.closes.partition_point(|(number, _)| *number < until);
            let work = (count > 0)
                .then(|| flow.evaluate(count, workers, &budget, windows, &mut changes))
                .transpose()?;
            if work.as_ref().is_some_and(|work| work.failure.is_some()) {
                self.flows.remove(&id);
            } else if !flow.closes.is_empty() {
                self.busy.insert(id);
            }
            done.extend(work);
        }
        Ok((changes, done))
    }
}

impl Flow {
    fn evaluate(
        &mut self,
        count: usize,
        workers: &Workers,
        budget: impl Fn(usize) -> Budget,
        windows: i64,
        changes: &mut Vec<Change>,
    ) -> Result<Work, Error> {
        let (numbers, closes): (Vec<_>, Vec<_>) = self.closes.drain(..count).unzip();
        let times: Vec<_> = closes.iter().map(|close| close.time).collect();
        let entering =
            closes.iter().flat_map(|close| &close.windows).map(|window| window.entering.len()).sum();
        let (start, first) = (Instant::now(), self.ticks);
        self.ticks += count as Tick;
        let running = self.running.take().map_or_else(|| workers.build(Arc::clone(&self.blueprint)), Ok);
        let outcome = running
            .and_then(|running| self.running.insert(running).run(closes.into(), budget(entering), windows));
        let mut work = Work {
            branches: self.branches.clone(),
            is_first: first == 0,
            time: start.elapsed(),
            made: 0,
            rows: self.running.as_ref().map_or(0, |running| running.rows),
            notices: Vec::new(),
            failure: None,
        };
        let Outcome { updates, findings, made } = match outcome {
            Ok(outcome) => outcome,
            Err(error @ (Error::Cluster(_) | Error::Stopped)) => return Err(error),
            Err(error) => return Ok(Work { failure: Some((numbers[0], error)), ..work }),
        };
        let (position, mut contradictions) = (|tick: Tick| (tick - first) as usize, Vec::new());
        for (tick, finding) in findings {
            match finding {
                Ok(derivation) => {
                    contradictions.push(Contradiction::new(Some(times[position(tick)]), &derivation))
                }
                Err(error) => _ = work.failure.get_or_insert((numbers[position(tick)], error.into())),
            }
        }
        contradictions.sort_by_cached_key(|contradiction| (contradiction.time, contradiction.to_string()));
        contradictions.dedup();
        changes.extend(updates.into_iter().map(|((plan, row), tick, diff): ((u32, Row), _, _)| Change {
            close: numbers[position(tick)],
            branch: self.branches[plan as usize],
            row,
            diff,
        }));
        Ok(Work { made, notices: contradictions.into_iter().map(Notice::Contradiction).collect(), ..work })
    }
}
