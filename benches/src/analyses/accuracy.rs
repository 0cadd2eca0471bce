//! People like topics of two genres each, and half of them change one of those in the last month.
//! The first 90 days are for training, and the new likes of the next 14 are to be predicted.

use anyhow::{Result, ensure};
use foldhash::HashSet;
use rand::{RngExt, SeedableRng};
use tripletide_analyses::{Matrix, Model, Training};

use super::{Random, skewed};
use crate::print_heading;

const GENRES: u32 = 15;
const TOPICS_OF_EACH: u32 = 60;
const SPLIT: u32 = 90;
const SHORT: u32 = 14;
/// The default of `short_weight`.
const SHORT_WEIGHT: f64 = 4.0;
const TOP: usize = 10;
const NEIGHBOURS: usize = 50;

/// Each is a day, a person and a topic.
fn generate(people: u32) -> Vec<(u32, u32, u32)> {
    let (mut random, mut likes) = (Random::seed_from_u64(1), Vec::new());
    for person in 0..people {
        let [lasting, old, new] = [(); 3].map(|()| skewed(&mut random, GENRES));
        let change = if random.random_bool(0.5) { random.random_range(SPLIT - 30..SPLIT) } else { u32::MAX };
        for day in 0..SPLIT + SHORT {
            let genre = match random.random_range(0..20) {
                0 => random.random_range(0..GENRES),
                1..4 => lasting,
                4..10 if day < change => old,
                4..10 => new,
                _ => continue,
            };
            likes.push((day, person, genre * TOPICS_OF_EACH + skewed(&mut random, TOPICS_OF_EACH)));
        }
    }
    likes
}

/// The columns with the highest scores, among those that a row has not filled.
fn best(mut scores: Vec<f64>, filled: &[(u32, f64)]) -> Vec<u32> {
    filled.iter().for_each(|(column, _)| scores[*column as usize] = f64::MIN);
    let mut columns: Vec<_> = (0..scores.len() as u32).collect();
    columns.sort_by(|a, b| scores[*b as usize].total_cmp(&scores[*a as usize]));
    columns[..TOP].into()
}

fn weighted_sum(matrix: &Matrix, rows: impl Iterator<Item = (usize, f64)>) -> Vec<f64> {
    let mut sum = vec![0.0; matrix.shape().1];
    rows.for_each(|(row, weight)| {
        matrix.row(row).iter().for_each(|(column, value)| sum[*column as usize] += weight * value)
    });
    sum
}

/// What the rows with the greatest cosine have.
fn by_neighbours(matrix: &Matrix, row: usize) -> Vec<u32> {
    let own = weighted_sum(matrix, [(row, 1.0)].into_iter());
    let likeness = |other| {
        let cells = matrix.row(other).iter();
        let length = cells.clone().map(|(_, value)| value * value).sum::<f64>().sqrt();
        (other, cells.map(|(column, value)| own[*column as usize] * value).sum::<f64>() / length)
    };
    let mut others: Vec<_> = (0..matrix.shape().0).filter(|other| *other != row).map(likeness).collect();
    others.sort_by(|a, b| b.1.total_cmp(&a.1));
    best(weighted_sum(matrix, others.into_iter().take(NEIGHBOURS)), matrix.row(row))
}

/// Mean precision and nDCG, over the people who come to like something new.
fn judge(predicted: impl Iterator<Item = Vec<u32>>, actual: &[HashSet<u32>]) -> [f64; 2] {
    let (mut sums, gain) = ([0.0; 2], |place: usize| 1.0 / (place as f64 + 2.0).log2());
    for (predicted, actual) in predicted.zip(actual).filter(|(_, actual)| !actual.is_empty()) {
        let hits = (0..predicted.len()).filter(|place| actual.contains(&predicted[*place]));
        sums[0] += hits.clone().count() as f64 / TOP as f64;
        sums[1] += hits.map(gain).sum::<f64>() / (0..actual.len().min(TOP)).map(gain).sum::<f64>();
    }
    sums.map(|sum| sum / actual.iter().filter(|new| !new.is_empty()).count() as f64)
}

pub(super) fn run(people: u32) -> Result<()> {
    let likes = generate(people);
    let within = |days: std::ops::Range<u32>| -> HashSet<_> {
        likes
            .iter()
            .filter(|(day, ..)| days.contains(day))
            .map(|(_, person, topic)| (*person, *topic))
            .collect()
    };
    let (long, short, mut actual) =
        (within(0..SPLIT), within(SPLIT - SHORT..SPLIT), vec![HashSet::default(); people as usize]);
    within(SPLIT..u32::MAX)
        .difference(&long)
        .for_each(|(person, topic)| _ = actual[*person as usize].insert(*topic));

    let mut lines = ["Most popular", "Nearest neighbours", "SUNS"].map(|name| format!("| {name} |"));
    for weight in [0.0, SHORT_WEIGHT] {
        let cell =
            |pair: &(u32, u32)| (pair.0, pair.1, if short.contains(pair) { 1.0 + weight } else { 1.0 });
        let matrix = Matrix::new(long.iter().map(cell).collect());
        let (rows, model) = (0..matrix.shape().0, Model::train(&matrix, Training::default())?);
        let popularity = weighted_sum(&matrix, rows.clone().map(|row| (row, 1.0)));
        let figures = [
            judge(rows.clone().map(|row| best(popularity.clone(), matrix.row(row))), &actual),
            judge(rows.map(|row| by_neighbours(&matrix, row)), &actual),
            judge(
                model.best(&matrix, TOP).map(|best| best.into_iter().map(|(column, _)| column).collect()),
                &actual,
            ),
        ];
        ensure!(figures[2] > figures[0], "the model does not beat the most popular: {figures:?}");
        lines
            .iter_mut()
            .zip(figures)
            .for_each(|(line, [precision, gain])| *line += &format!(" {precision:.3} | {gain:.3} |"));
    }
    print_heading(&["At 10", "Long window: precision", "nDCG", "Both windows: precision", "nDCG"]);
    println!("{}", lines.join("\n"));
    Ok(())
}
