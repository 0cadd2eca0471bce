//! Turns Tripletide's plans into timely and differential dataflows. No syntax and no I/O.
//!
//! A dataflow takes in one [`Close`] for each tick, and gives out the changes to its plans' results.
//! Windows, stars, aggregates, top-k, paths, `DISTINCT`, joins and reasoning are operators of
//! our own, whose cost follows the change. Negation is differential's.

mod aggregate;
mod antijoin;
mod archive;
mod band;
mod blueprint;
mod budget;
mod close;
mod dataflow;
mod delay;
mod distinct;
mod expression;
mod frame;
mod identify;
mod join;
mod keys;
mod mapper;
mod matcher;
mod multiset;
mod pipeline;
mod reach;
pub mod reason;
mod render;
mod rounds;
mod sort_key;
mod sources;
mod star;
mod stateful;
mod stored;
mod top_k;
mod window;

pub use blueprint::{Blueprint, Draft};
pub use budget::{Budget, Overrun, Usage};
pub use close::{Close, StoredChange, Tick, WindowChange};
pub use dataflow::{Dataflow, Finding, Update};
pub use identify::Seeds;
pub use mapper::Mapper;
pub use sort_key::{SortKey, Sorter};
pub use stored::{SharedGraph, Stored};
