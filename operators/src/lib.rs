//! Turns Tripletide's plans into timely and differential dataflows. No syntax and no I/O.
//!
//! A dataflow takes in one [`Close`] for each tick, and gives out the changes to its query's result.
//! Windows, stars, aggregates, top-k, paths, `DISTINCT` and reasoning are operators of our own,
//! whose cost follows the change. Other joins and negation are differential's.

mod aggregate;
mod band;
mod budget;
mod close;
mod delay;
mod distinct;
mod expression;
mod frame;
mod identify;
mod keys;
mod matcher;
mod multiset;
mod pipeline;
mod reach;
pub mod reason;
mod render;
mod sort_key;
mod sources;
mod star;
mod stateful;
mod stored;
mod top_k;
mod window;

pub use budget::{Budget, Overrun, Usage};
pub use close::{Close, StoredChange, Tick, WindowChange};
pub use identify::Seeds;
pub use render::{Blueprint, Dataflow, Update};
pub use sort_key::{SortKey, Sorter};
pub use sources::Sources;
pub use stored::{SharedGraph, Stored};
