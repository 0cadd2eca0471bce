//! Takes nested joins and filters apart, so that they can be put together in a better order.

use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::{TermPattern, TriplePattern};
use tripletide_model::vocabulary::abbreviate;

use super::algebra::service_name;
use super::offers::Offers;
use super::paths::Closure;
use super::{Context, Planner, Refusal, refuse};
use crate::plan::{Atom, Expr, Names, NodeId, Pattern, Slot, Var, merged};

const MOST_PATTERNS: usize = 512;

/// Things to be joined, and the filters that any of them can take once it has their variables.
#[derive(Default)]
pub(super) struct Conjunction {
    pub patterns: Vec<Pattern>,
    pub closures: Vec<Closure>,
    pub relations: Vec<NodeId>,
    pub filters: Vec<Expr>,
    /// Filters from further out, which its parts may take while they are gathered.
    pub offers: Offers,
}

/// The operands of `a && b && …`.
pub(crate) fn conjuncts(expression: &Expression) -> Vec<&Expression> {
    let (mut found, mut pending) = (Vec::new(), vec![expression]);
    while let Some(expression) = pending.pop() {
        match expression {
            Expression::And(left, right) => pending.extend([&**right, &**left]),
            _ => found.push(expression),
        }
    }
    found
}

impl Planner<'_> {
    pub(super) fn gather(
        &mut self,
        pattern: &GraphPattern,
        context: &Context,
        parts: &mut Conjunction,
    ) -> Result<(), Refusal> {
        match pattern {
            GraphPattern::Bgp { patterns } => {
                for TriplePattern { subject, predicate, object } in patterns {
                    let atom = [subject, &predicate.clone().into(), object].map(|term| {
                        let parameter =
                            if let TermPattern::Variable(name) = term { self.parameter(name) } else { None };
                        let Some((value, pattern)) = parameter else { return self.slot(term) };
                        if !parts.patterns.iter().any(|known| known.windows == pattern.windows) {
                            parts.patterns.extend(self.carry_operands());
                        }
                        parts.patterns.push(pattern);
                        Slot::Variable(value)
                    });
                    self.add_pattern(atom, context, parts)?;
                }
            }
            GraphPattern::Path { subject, path, object } => {
                let (subject, object) = (self.slot(subject), self.slot(object));
                self.add_path(subject, path, object, context, parts)?;
            }
            GraphPattern::Join { left, right } if !self.is_sequence(right) => {
                self.gather(left, context, parts)?;
                self.gather(right, context, parts)?;
            }
            GraphPattern::Service { name, inner, .. } if let Some(window) = self.window_of(name) => {
                self.gather(inner, &context.in_window(window), parts)?;
            }
            GraphPattern::Graph { name, inner } if self.query.is_selector => {
                self.gather(inner, &self.selector_graph(name, context)?, parts)?;
            }
            GraphPattern::Graph { name, inner } if self.gather_graph(name, inner, context, parts)? => {}
            GraphPattern::Filter { expr, inner } => self.gather_filtered(expr, inner, context, parts)?,
            _ => parts.relations.push(self.lower_whole(pattern, context, &mut parts.offers)?),
        }
        Ok(())
    }

    fn window_of(&self, name: &spargebra::term::NamedNodePattern) -> Option<usize> {
        let window = service_name(name)?.strip_prefix("window:")?.parse().ok();
        window.filter(|window| *window < self.query.declarations.windows.len())
    }

    fn is_sequence(&self, pattern: &GraphPattern) -> bool {
        matches!(pattern, GraphPattern::Service { name, .. } if service_name(name).is_some() && self.window_of(name).is_none())
    }

    /// A filter may move only if nothing outside its group could change what it sees.
    fn gather_filtered(
        &mut self,
        condition: &Expression,
        inner: &GraphPattern,
        context: &Context,
        parts: &mut Conjunction,
    ) -> Result<(), Refusal> {
        let mut group = Conjunction { offers: std::mem::take(&mut parts.offers), ..Conjunction::default() };
        group.offers.add(condition);
        self.gather(inner, context, &mut group)?;
        let certain = self.certain_in(&group);
        let mut fixed = Vec::new();
        for conjunct in group.offers.withdraw(condition) {
            match self.plain(conjunct).filter(|filter| filter.variables().iter().all(|v| certain.contains(v)))
            {
                Some(filter) => group.filters.push(filter),
                None => fixed.push(conjunct),
            }
        }
        if fixed.is_empty() {
            parts.offers = group.offers;
            parts.patterns.append(&mut group.patterns);
            parts.closures.append(&mut group.closures);
            parts.relations.append(&mut group.relations);
            parts.filters.append(&mut group.filters);
        } else {
            parts.offers = self.accept_offers(&mut group);
            let node = self.solve(group)?;
            parts
                .relations
                .push(fixed.into_iter().try_fold(node, |node, filter| self.filter(node, filter, context))?);
        }
        Ok(())
    }

    pub(super) fn certain_in(&self, parts: &Conjunction) -> Vec<Var> {
        let patterns = parts.patterns.iter().flat_map(Pattern::variables);
        let closures =
            parts.closures.iter().flat_map(|closure| closure.ends.iter().filter_map(|end| end.variable()));
        let relations = parts.relations.iter().flat_map(|relation| self.nodes.certain(*relation)).copied();
        merged(patterns.chain(closures).chain(relations))
    }

    pub(super) fn add_pattern(
        &mut self,
        atom: Atom,
        context: &Context,
        parts: &mut Conjunction,
    ) -> Result<(), Refusal> {
        let mut pattern = context.pattern(atom);
        if context.timed && !pattern.windows.is_empty() && pattern.time.is_none() {
            pattern.time = Some(self.time_variable());
        }
        self.count_pattern(&pattern)?;
        self.check_pattern(&pattern);
        parts.patterns.push(pattern);
        Ok(())
    }

    pub(super) fn count_pattern(&mut self, pattern: &Pattern) -> Result<(), Refusal> {
        self.patterns.push(pattern.clone());
        if self.patterns.len() > MOST_PATTERNS {
            return refuse(
                "WHERE",
                format!("the query has more triple patterns than the limit of {MOST_PATTERNS}"),
            );
        }
        Ok(())
    }

    /// Warns of a pattern that can never match.
    fn check_pattern(&mut self, pattern: &Pattern) {
        let [subject, predicate, _] = &pattern.atom;
        let reads_streams = !self.query.declarations.windows.is_empty();
        let reason = match predicate.constant() {
            _ if subject.constant().is_some_and(|subject| subject.is_literal()) => {
                "a literal is never a subject".into()
            }
            Some(predicate)
                if reads_streams
                    && pattern.windows.is_empty()
                    && self.graphs_of(pattern).all(|graph| graph.relation(predicate).is_none()) =>
            {
                let name = abbreviate(predicate, &self.query.prologue.prefixes);
                format!("it is outside any window, and the static data has no {name}")
            }
            _ => return,
        };
        let text = Names { variables: self.nodes.names(), prefixes: &self.query.prologue.prefixes }
            .atom(&pattern.atom);
        self.warn(format!("the pattern `{text}` can never match: {reason}"));
    }
}
