//! `=`, `<` and their kin.

use std::cmp::Ordering;

use oxsdatatypes::DateTime;
use tripletide_model::Term;
use tripletide_queries::plan::Function;

use super::library::Delegate;

/// Whether a comparison is true of operands in this order.
#[inline]
pub(super) fn accepts(comparison: &Function, order: Ordering) -> bool {
    match comparison {
        Function::Less => order.is_lt(),
        Function::LessOrEqual => order.is_le(),
        Function::Greater => order.is_gt(),
        Function::GreaterOrEqual => order.is_ge(),
        _ => order.is_eq(),
    }
}

pub(super) fn equal(a: &Term, b: &Term, delegate: Option<&Delegate>) -> Option<bool> {
    if !a.is_literal() || !b.is_literal() || a.as_string().is_some() && b.as_string().is_some() {
        return (a.is_bound() && b.is_bound()).then(|| a == b);
    }
    match a.as_numeric().zip(b.as_numeric()) {
        Some((a, b)) => Some(a.compare(b) == Some(Ordering::Equal)),
        None => order(&Function::Equal, a, b, delegate),
    }
}

/// Compares anything but two numbers.
pub(super) fn order(comparison: &Function, a: &Term, b: &Term, delegate: Option<&Delegate>) -> Option<bool> {
    let instant = |term: &Term| {
        term.xsd_type()
            .filter(|name| *name == "dateTime")
            .and_then(|_| term.lexical().parse::<DateTime>().ok())
    };
    let order = match (a.as_string(), b.as_string()) {
        _ if !a.is_literal() || !b.is_literal() => return None,
        (Some((a, ours)), Some((b, theirs))) if ours == theirs => Some(a.cmp(b)),
        _ if let Some((a, b)) = a.as_boolean().zip(b.as_boolean()) => Some(a.cmp(&b)),
        _ => instant(a).and_then(|a| a.partial_cmp(&instant(b)?)),
    };
    match order {
        Some(order) => Some(accepts(comparison, order)),
        None => delegate?.call(&[a, b])?.as_boolean(),
    }
}
