//! Seeded comparisons of incremental answers with evaluation from scratch. `SEEDS=10000` tries more.

mod closures;
mod clusters;
mod durability;
mod fuzz;
mod generator;
mod graphs;
mod histories;
mod queries;
mod selectors;
mod sharing;
mod windows;
mod xml;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub(super) struct Random(Xoshiro256PlusPlus);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From `least` to `most` things.
    fn some<T>(&mut self, least: usize, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..least + self.below(most - least + 1)).map(|_| make(self)).collect()
    }
}

/// Runs a check for each seed. It says whether its case had any rows, as a third must.
fn for_each_seed(seeds: u64, check: impl Fn(u64, &mut Random) -> bool) {
    let seeds = std::env::var("SEEDS").map_or(seeds, |seeds| seeds.parse().unwrap());
    let check = |seed: &u64| check(*seed, &mut Random(Xoshiro256PlusPlus::seed_from_u64(*seed)));
    if let Ok(seed) = std::env::var("SEED") {
        check(&seed.parse().unwrap());
        return;
    }
    let with_rows = (0..seeds).filter(check).count();
    assert!(with_rows as u64 * 3 > seeds, "only {with_rows} of {seeds} cases had rows");
}
