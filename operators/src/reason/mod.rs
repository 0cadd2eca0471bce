//! The rule engine, for windows and for the static data.
//!
//! Every fact has an expiration: the latest, over its derivations, of the earliest among their
//! premises (IMaRS). A fact therefore leaves a window without being derived again. Only where a
//! fact can go before its time, because of negation or a deletion from the static data, is it
//! deleted with all that might depend on it and then derived again (DRed).

mod background;
mod census;
mod compiled;
mod intersections;
mod pass;
mod revision;
mod search;
mod window;

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tripletide_model::Triple;
use tripletide_queries::rules::{Rule, Unstratified};

pub use self::background::{Background, Theory};
pub use self::revision::Delta;
pub use self::window::{FactChange, Programs, Reasoner, Share};

/// One application of a rule.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Derivation {
    /// The rule.
    pub rule: Arc<Rule>,
    /// The facts that its body matched, each with whether it is the window's or the background's.
    pub premises: Vec<(Triple, bool)>,
}

/// The derivation that gave each derived fact its expiration. Following them never leads in a circle.
pub type Journal = HashMap<Triple, Derivation>;

/// Why reasoning cannot go on.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum ReasoningError {
    /// The rules have a cycle through negation.
    #[error(transparent)]
    Unstratified(#[from] Unstratified),
    /// A recursive rule has used up its allowance of computed values.
    #[error(
        "rule {rule} does not stop inventing values: it has passed the limit of {limit}; add a FILTER that bounds it"
    )]
    Runaway {
        /// The rule's name.
        rule: Arc<str>,
        /// The allowance.
        limit: usize,
    },
    /// Two names were found to be the same by way of a negation, which that could overturn.
    #[error(
        "the rules cannot be stratified: {0} owl:sameAs {1} depends on a negation, and every fact depends on owl:sameAs"
    )]
    EqualityAfterNegation(tripletide_model::Term, tripletide_model::Term),
}
