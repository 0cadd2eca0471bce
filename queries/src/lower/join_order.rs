//! Chooses the order of joins, from how patterns connect and from the static data's statistics.
//!
//! Patterns on windows are first grouped into stars. Then, greedily, whichever connected step is
//! expected to give the fewest rows is taken: a lookup in the static data, a join, or a path.

use tripletide_model::Graph;

use super::conjunction::Conjunction;
use super::{Planner, Refusal};
use crate::plan::{Arm, Expr, NodeId, Operator, Pattern, Slot, Step, Var};

/// The rows assumed of a window's pattern, and of anything else whose size is unknown.
const UNKNOWN_ROWS: f64 = 1000.0;
/// The share of rows assumed to pass a filter or to have a constant.
const SELECTIVITY: f64 = 0.2;
/// The rows assumed for each row that starts a path, or joins on a value that many share.
const FAN_OUT: f64 = 10.0;

/// Parts that have been joined so far.
#[derive(Clone, Copy)]
struct Component {
    node: NodeId,
    rows: f64,
    /// A variable that is expected to have a different value in each row.
    centre: Option<Var>,
}

enum Choice {
    Lookup { component: Option<usize>, pattern: usize },
    Closure { component: Option<usize>, closure: usize },
    Join(usize, usize),
}

impl<'a> Planner<'a> {
    /// Whether a pattern is looked up, rather than matched as triples come and go.
    pub(super) fn is_indexed(&self, pattern: &Pattern) -> bool {
        pattern.windows.is_empty() && !self.catalog.live
    }

    pub(super) fn solve(&mut self, mut parts: Conjunction) -> Result<NodeId, Refusal> {
        let (indexed, changing): (Vec<_>, Vec<_>) =
            parts.patterns.iter().cloned().partition(|pattern| self.is_indexed(pattern));
        let all_patterns = std::mem::replace(&mut parts.patterns, indexed);
        let mut components: Vec<_> =
            stars(changing).into_iter().map(|star| self.star(star, &mut parts.filters)).collect();
        for node in parts.relations.drain(..) {
            let rows = match self.nodes.operator(node) {
                Operator::Values { rows, .. } => rows.len() as f64,
                _ => UNKNOWN_ROWS,
            };
            components.push(Component { node, rows, centre: None });
        }
        if components.is_empty() && parts.patterns.is_empty() && parts.closures.is_empty() {
            components.push(Component { node: self.nodes.unit(), rows: 1.0, centre: None });
        }
        loop {
            components.iter_mut().for_each(|component| self.apply_filters(component, &mut parts.filters));
            let Some((rows, choice)) = self.cheapest(&components, &parts) else {
                return Ok(components[0].node);
            };
            let node = match choice {
                Choice::Lookup { component, pattern } => {
                    let input =
                        component.map_or_else(|| self.nodes.unit(), |index| components.remove(index).node);
                    self.nodes.step(input, Step::Lookup(parts.patterns.remove(pattern)))
                }
                Choice::Closure { component, closure } => {
                    let input = component.map(|index| components.remove(index).node);
                    self.follow(parts.closures.remove(closure), input, &all_patterns)?
                }
                Choice::Join(first, second) => {
                    let (right, left) = (components.remove(second), components.remove(first));
                    // A value that one side may lack could yet come from a third.
                    let is_certain =
                        |v: &Var| [left, right].iter().any(|side| self.nodes.is_certain(side.node, *v));
                    let ready =
                        parts.filters.iter().filter(|filter| filter.variables().iter().all(is_certain));
                    self.nodes.join_for(left.node, right.node, &ready.cloned().collect::<Vec<_>>())
                }
            };
            components.push(Component { node, rows, centre: None });
        }
    }

    fn star(
        &mut self,
        (centre, patterns): (Option<Var>, Vec<Pattern>),
        filters: &mut Vec<Expr>,
    ) -> Component {
        let mut key = patterns[0].variables();
        key.retain(|variable| patterns.iter().all(|pattern| pattern.variables().contains(variable)));
        // A triple's own time changes while the triple stays, so it identifies nothing.
        key.retain(|variable| patterns[0].graph.is_some() || patterns[0].time != Some(*variable));
        let mut rows = UNKNOWN_ROWS;
        let mut arms = Vec::new();
        for pattern in patterns {
            let mut variables = pattern.variables();
            variables.retain(|variable| pattern.time != Some(*variable));
            let fits =
                |filter: &mut Expr| filter.variables().iter().all(|variable| variables.contains(variable));
            let filters: Vec<_> = filters.extract_if(.., fits).collect();
            let constants =
                [&pattern.atom[0], &pattern.atom[2]].into_iter().filter_map(Slot::constant).count();
            rows *= SELECTIVITY.powi((constants + filters.len()) as i32);
            arms.push(Arm { pattern, filters });
        }
        Component { node: self.nodes.add(Operator::Star { key, arms }), rows, centre }
    }

    fn apply_filters(&mut self, component: &mut Component, filters: &mut Vec<Expr>) {
        let fits = |filter: &mut Expr| {
            filter.variables().into_iter().all(|v| self.nodes.is_certain(component.node, v))
        };
        for filter in filters.extract_if(.., fits).collect::<Vec<_>>() {
            component.node = self.nodes.filter(component.node, filter);
            component.rows *= SELECTIVITY;
        }
    }

    /// The next step and its expected rows: a connected one, else a new start, else a cross product.
    fn cheapest(&self, components: &[Component], parts: &Conjunction) -> Option<(f64, Choice)> {
        let (mut connected, mut starts, mut products) = (Vec::new(), Vec::new(), Vec::new());
        for (index, Component { node, rows, centre }) in components.iter().copied().enumerate() {
            let component = Some(index);
            let is_bound =
                |slot: &Slot| slot.variable().is_some_and(|variable| self.nodes.is_certain(node, variable));
            for (position, pattern) in parts.patterns.iter().enumerate() {
                if pattern
                    .atom
                    .iter()
                    .filter_map(Slot::variable)
                    .any(|variable| self.nodes.has(node, variable))
                {
                    connected.push((
                        rows * self.matches(pattern, is_bound),
                        Choice::Lookup { component, pattern: position },
                    ));
                }
            }
            for (position, closure) in parts.closures.iter().enumerate() {
                if closure.ends.iter().any(is_bound) {
                    let is_test = closure.ends.iter().all(|end| is_bound(end) || end.constant().is_some());
                    let rows = rows * if is_test { 1.0 } else { FAN_OUT };
                    connected.push((rows, Choice::Closure { component, closure: position }));
                }
            }
            for (other_index, other) in components.iter().enumerate().skip(index + 1) {
                let mut key = self.nodes.shared(node, other.node);
                key.retain(|variable| {
                    self.nodes.is_certain(node, *variable) && self.nodes.is_certain(other.node, *variable)
                });
                let join = Choice::Join(index, other_index);
                let is_keyed = |centre: Option<Var>| centre.is_some_and(|centre| key.contains(&centre));
                match (is_keyed(centre), is_keyed(other.centre)) {
                    _ if key.is_empty() => products.push((rows * other.rows, join)),
                    (true, true) => connected.push((rows.min(other.rows), join)),
                    (true, false) => connected.push((other.rows, join)),
                    (false, true) => connected.push((rows, join)),
                    (false, false) => {
                        connected.push(((rows.max(other.rows) * FAN_OUT).min(rows * other.rows), join))
                    }
                }
            }
        }
        for (position, pattern) in parts.patterns.iter().enumerate().filter(|_| connected.is_empty()) {
            starts.push((
                self.matches(pattern, |_| false),
                Choice::Lookup { component: None, pattern: position },
            ));
        }
        for (position, closure) in parts.closures.iter().enumerate() {
            let is_anchored = closure.ends.iter().any(|end| end.constant().is_some());
            let rows = if is_anchored { FAN_OUT * FAN_OUT } else { f64::from(u32::MAX) };
            starts.push((rows, Choice::Closure { component: None, closure: position }));
        }
        let choices = [connected, starts, products].into_iter().find(|choices| !choices.is_empty())?;
        choices.into_iter().min_by(|(a, _), (b, _)| a.total_cmp(b))
    }

    /// The graphs of the static data in which a pattern is matched.
    pub(super) fn graphs_of<'b>(&'b self, pattern: &'b Pattern) -> impl Iterator<Item = &'a Graph> + 'b {
        let allows =
            |name| pattern.graph.as_ref().is_some_and(|slot| slot.constant().is_none_or(|only| only == name));
        let named = self.catalog.named.iter().filter(move |(name, _)| allows(name)).map(|(_, graph)| *graph);
        named.chain(self.catalog.default.filter(|_| pattern.graph.is_none()))
    }

    /// How many static triples are expected to match, for each value of the slots that are bound.
    fn matches(&self, pattern: &Pattern, is_bound: impl Fn(&Slot) -> bool) -> f64 {
        let [subject, predicate, object] = &pattern.atom;
        let relations = self.graphs_of(pattern).flat_map(Graph::relations);
        let relations = relations
            .filter(|(name, _)| predicate.constant().map_or(!name.is_internal(), |only| only == *name));
        let total = relations.map(|(_, relation)| {
            let triples = relation.triples() as f64;
            let for_subject = match subject.constant() {
                Some(subject) => Some(relation.with_subject(subject) as f64),
                None => is_bound(subject).then(|| triples / relation.subjects() as f64),
            };
            // Statistics about objects cost an index, so they are not asked for without need.
            match (for_subject, object.constant()) {
                (Some(matches), _) if object.constant().is_some() || is_bound(object) => {
                    matches.min(1.0) * SELECTIVITY
                }
                (Some(matches), _) => matches,
                (None, Some(object)) => relation.with_object(object) as f64,
                (None, None) if is_bound(object) => triples / relation.objects() as f64,
                (None, None) => triples,
            }
        });
        total.sum::<f64>() * if is_bound(predicate) { SELECTIVITY } else { 1.0 }
    }
}

/// Groups patterns by their subject. One that is then alone joins the star around its object, or
/// starts one with others that have the same object.
fn stars(patterns: Vec<Pattern>) -> Vec<(Option<Var>, Vec<Pattern>)> {
    let mut stars: Vec<(Option<Var>, Vec<Pattern>)> = Vec::new();
    let place = |stars: &mut Vec<(Option<Var>, Vec<Pattern>)>, centre: Option<Var>, pattern: Pattern| {
        let fits = |(other, arms): &&mut (_, Vec<Pattern>)| {
            centre.is_some() && *other == centre && arms[0].graph == pattern.graph
        };
        match stars.iter_mut().find(fits) {
            Some((_, arms)) => arms.push(pattern),
            None => stars.push((centre, vec![pattern])),
        }
    };
    for pattern in patterns {
        place(&mut stars, pattern.atom[0].variable().or(pattern.atom[2].variable()), pattern);
    }
    let mut index = 0;
    while let Some((centre, arms)) = stars.get(index) {
        let object = arms[0].atom[2].variable().filter(|object| arms.len() == 1 && Some(*object) != *centre);
        let is_target = |(other, (centre, others)): &(usize, &(Option<Var>, Vec<Pattern>))| {
            let is_around = *centre == object || others.len() == 1 && others[0].atom[2].variable() == object;
            *other != index && object.is_some() && is_around && others[0].graph == arms[0].graph
        };
        let Some((target, _)) = stars.iter().enumerate().find(is_target) else {
            index += 1;
            continue;
        };
        stars[target].0 = object;
        let (_, mut alone) = stars.remove(index);
        stars[target - usize::from(target > index)].1.append(&mut alone);
    }
    stars
}
