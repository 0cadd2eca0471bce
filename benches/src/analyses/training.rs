//! The time and the peak memory of a large model, against its filled cells.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use tripletide::Measurement;
use tripletide_analyses::{Matrix, Model, Training};

use super::{Random, skewed};
use crate::print_heading;

const ROWS: u32 = 100_000;
const GENRES: u32 = 50;
const TOPICS_OF_EACH: u32 = 200;

/// Without a number of cells, it runs itself for several, so that each peak is of one alone.
pub(super) fn run(cells: Option<u32>) -> Result<()> {
    let Some(cells) = cells else {
        print_heading(&[
            "Filled cells",
            "Training",
            "The best 10 of each row",
            "Peak memory",
            "For each cell",
        ]);
        for cells in ["1000000", "3000000", "10000000"] {
            let mut child = Command::new(std::env::current_exe()?);
            ensure!(
                child.args(["analyses", "training", "--count", cells]).status()?.success(),
                "the training failed"
            );
        }
        return Ok(());
    };
    let mut random = Random::seed_from_u64(1);
    let cell = |number: u32| {
        let (row, spread) = (number % ROWS, skewed(&mut random, 6));
        (row, (row + spread * 7) % GENRES * TOPICS_OF_EACH + random.random_range(0..TOPICS_OF_EACH), 1.0)
    };
    let (matrix, start) = (Matrix::new((0..cells).map(cell).collect()), Instant::now());
    let (model, training) = (Model::train(&matrix, Training::default())?, start.elapsed().as_secs_f64());
    ensure!(model.best(&matrix, 10).flatten().count() == 10 * ROWS as usize, "some rows lack predictions");
    let Measurement { seconds, peak_memory_bytes, .. } = Measurement::new(start, 0, Vec::new());
    let (bytes, filled) = (
        peak_memory_bytes.unwrap_or(0),
        (0..matrix.shape().0).map(|row| matrix.row(row).len() as u64).sum::<u64>(),
    );
    println!(
        "| {filled} | {training:.1} s | {:.1} s | {} MB | {} B |",
        seconds - training,
        bytes / 1_000_000,
        bytes / filled
    );
    Ok(())
}
