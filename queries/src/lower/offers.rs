//! Moves filters down to the first part of a pattern that always binds their variables.
//!
//! A filter is offered only to parts whose rows are extended or dropped on the way up to it, and never
//! changed or counted: operands of a join or a union, the left side of `OPTIONAL` or `MINUS`, and what `BIND` extends.

use std::cell::OnceCell;
use std::rc::Rc;

use spargebra::algebra::Expression;

use super::Planner;
use super::conjunction::{Conjunction, conjuncts};
use super::scopes::variable_names;

/// Filters that are yet to be placed. One that has been leaves a gap.
#[derive(Clone, Default)]
pub(super) struct Offers(Vec<Option<Rc<Offer>>>);

struct Offer {
    condition: Expression,
    names: OnceCell<Vec<String>>,
}

impl Offers {
    /// Adds each conjunct of a condition.
    pub(super) fn add(&mut self, condition: &Expression) {
        let offer = |condition: &Expression| Offer { condition: condition.clone(), names: OnceCell::new() };
        self.0.extend(conjuncts(condition).into_iter().map(|conjunct| Some(Rc::new(offer(conjunct)))));
    }

    /// Takes back the condition that was added last, and gives those of its conjuncts that have not been placed.
    pub(super) fn withdraw<'a>(&mut self, condition: &'a Expression) -> Vec<&'a Expression> {
        let conjuncts = conjuncts(condition);
        let offers = self.0.drain(self.0.len() - conjuncts.len()..);
        conjuncts.into_iter().zip(offers).filter_map(|(conjunct, offer)| offer.and(Some(conjunct))).collect()
    }

    /// Keeps those that any of some copies still has.
    pub(super) fn keep_left_in(&mut self, copies: &[Self]) {
        for (number, offer) in self.0.iter_mut().enumerate() {
            offer.take_if(|_| copies.iter().all(|copy| copy.0[number].is_none()));
        }
    }
}

impl Planner<'_> {
    /// Makes filters of the offers that a conjunction can evaluate, and gives the rest.
    pub(super) fn accept_offers(&mut self, parts: &mut Conjunction) -> Offers {
        let (mut offers, certain) = (std::mem::take(&mut parts.offers), OnceCell::new());
        for place in &mut offers.0 {
            let Some(Offer { condition, names }) = place.as_deref() else { continue };
            let certain = certain.get_or_init(|| self.certain_in(parts));
            let is_certain =
                |name: &String| self.names.get(name).is_some_and(|known| certain.contains(known));
            if names.get_or_init(|| variable_names(condition)).iter().all(is_certain)
                && let Some(filter) = self.plain(condition)
            {
                parts.filters.push(filter);
                *place = None;
            }
        }
        offers
    }
}
