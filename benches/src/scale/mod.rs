//! Many queries at once, and much static data.

mod data;
mod idle;
mod served;
mod shapes;
mod subscriptions;

use anyhow::Result;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Aspect {
    /// Subscriptions of one shape on a sliding window, against one with the same rows
    Windows,
    /// The same, with each event matched alone
    Events,
    /// The subscriptions on a sliding window, in a hub
    Durable,
    /// One query among others that no event matches
    Idle,
    /// Queries of different shapes, against Re-evaluate
    Shapes,
    /// Loading static triples, against Parse
    Data,
}

pub(crate) fn run(aspect: Aspect, count: Option<usize>) -> Result<()> {
    match aspect {
        Aspect::Windows => subscriptions::run(count.unwrap_or(100_000), Some("RANGE PT60S STEP PT1S")),
        Aspect::Events => subscriptions::run(count.unwrap_or(100_000), None),
        Aspect::Durable => served::run(count.unwrap_or(100_000)),
        Aspect::Idle => idle::run(count.unwrap_or(10_000)),
        Aspect::Shapes => shapes::run(count.unwrap_or(512)),
        Aspect::Data => data::run(count.unwrap_or(10_000_000)),
    }
}
