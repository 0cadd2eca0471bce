//! The trust filter and the predictions, on generated data.

mod accuracy;
mod training;
mod trust;

use anyhow::Result;
use rand::RngExt;

type Random = rand::rngs::Xoshiro256PlusPlus;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Aspect {
    /// A subscription with a trust filter, against the same without
    Trust,
    /// Precision and nDCG of the model, against the most popular and the nearest neighbours
    Accuracy,
    /// The time and memory of a model of 100,000 rows and 10,000 columns
    Training,
}

pub(crate) fn run(aspect: Aspect, count: Option<u32>) -> Result<()> {
    match aspect {
        Aspect::Trust => trust::run(count.unwrap_or(100_000)),
        Aspect::Accuracy => accuracy::run(count.unwrap_or(2000)),
        Aspect::Training => training::run(count),
    }
}

/// A number below a bound, where the small ones are far more likely.
fn skewed(random: &mut Random, bound: u32) -> u32 {
    (f64::from(bound) * random.random::<f64>().powi(2)) as u32
}
