//! SUNS, the regularised low-rank model of Huang, Tresp, Bundschus, Rettinger and Kriegel (2010).
//!
//! With the matrix as `U D Vᵀ`, cut to its greatest singular values, a row `y` is predicted as `y V D² (D² + λ)⁻¹ Vᵀ`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par, Side};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tripletide::Error;

use super::Matrix;
use crate::{ONE, millionths};

/// Training ends once each vector is within this share of the greatest eigenvalue of being an eigenvector,
const TOLERANCE: f64 = 1e-9;
/// or else after this many rounds. What is then unsettled lies among singular values that are nearly equal.
const MOST_ROUNDS: usize = 40;
/// About how many scores are computed at once, which keeps them in the cache.
const BLOCK: usize = 1 << 18;

/// How a [`Model`] is trained.
#[derive(Clone, Copy, Debug)]
pub struct Training {
    /// How many singular values it keeps.
    pub rank: usize,
    /// λ, which halves the part of a singular value whose square it equals.
    pub regularisation: f64,
    /// Chooses the vectors that it starts from.
    pub seed: u64,
}

impl Default for Training {
    fn default() -> Self {
        Self { rank: 20, regularisation: 10.0, seed: 1 }
    }
}

/// What has been learnt of a matrix. Its size follows the rank and the columns alone.
pub struct Model {
    /// `Vᵀ`, so that each column of the matrix has its factors together.
    factors: Mat<f64>,
    shrinkage: Vec<f64>,
}

impl Model {
    /// Finds `V` by subspace iteration on `XᵀX`, which is never formed.
    pub fn train(matrix: &Matrix, Training { rank, regularisation, seed }: Training) -> Result<Self, Error> {
        let (rows, columns) = matrix.shape();
        let (rank, width) = (rank.min(columns), (rank + 10.max(rank / 2)).min(columns));
        if rank == 0 {
            return Ok(Self { factors: Mat::zeros(0, columns), shrinkage: Vec::new() });
        }
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut image = Mat::from_fn(width, columns, |_, _| random.random_range(-1.0..1.0));
        let (mut sum, mut round) = (vec![0.0; width], 0);
        loop {
            let basis = image.transpose().qr().compute_thin_Q().transpose().to_owned();
            image.fill(0.0);
            for cells in (0..rows).map(|row| matrix.row(row)) {
                project(cells, &basis, &mut sum);
                cells
                    .iter()
                    .for_each(|&(column, value)| add(image.col_as_slice_mut(column as usize), value, &sum));
            }
            let small = (&image * basis.transpose()).self_adjoint_eigen(Side::Lower);
            let small = small.map_err(|_| Error::Invalid("the matrix cannot be factorised".into()))?;
            let (values, rotation) = (
                small.S().column_vector().subrows(width - rank, rank),
                small.U().subcols(width - rank, rank).transpose(),
            );
            let factors = rotation * &basis;
            let residual = rotation * &image - values.as_diagonal() * &factors;
            round += 1;
            if residual.norm_l2() <= TOLERANCE * values[rank - 1] || round == MOST_ROUNDS {
                let is_there = |value: f64| value > TOLERANCE * values[rank - 1];
                let shrink =
                    |&value: &f64| if is_there(value) { value / (value + regularisation) } else { 0.0 };
                return Ok(Self { factors, shrinkage: values.iter().map(shrink).collect() });
            }
        }
    }

    /// For each row of the matrix that it was trained on, the `top` empty cells with the highest positive scores, best first.
    pub fn best<'a>(&'a self, matrix: &'a Matrix, top: usize) -> impl Iterator<Item = Vec<(u32, f64)>> + 'a {
        let (rows, columns) = matrix.shape();
        let block = (BLOCK / columns.max(1)).clamp(8, 1024);
        let (mut tastes, mut scores) =
            (Mat::zeros(self.shrinkage.len(), block), Mat::<f64>::zeros(columns, block));
        let by_column = self.factors.transpose().to_owned();
        (0..rows).map(move |row| {
            if row % block == 0 {
                for (slot, row) in (row..rows).take(block).enumerate() {
                    let taste = tastes.col_as_slice_mut(slot);
                    project(matrix.row(row), &self.factors, taste);
                    taste.iter_mut().zip(&self.shrinkage).for_each(|(part, shrinkage)| *part *= shrinkage);
                }
                matmul(&mut scores, Accum::Replace, &by_column, &tastes, 1.0, Par::Seq);
            }
            let scores = scores.col_as_slice_mut(row % block);
            matrix.row(row).iter().for_each(|(filled, _)| scores[*filled as usize] = 0.0);
            highest(scores, top)
        })
    }
}

#[inline]
fn add(sum: &mut [f64], factor: f64, vector: &[f64]) {
    sum.iter_mut().zip(vector).for_each(|(sum, part)| *sum += factor * part);
}

fn project(cells: &[(u32, f64)], basis: &Mat<f64>, sum: &mut [f64]) {
    sum.fill(0.0);
    cells.iter().for_each(|&(column, value)| add(sum, value, basis.col_as_slice(column as usize)));
}

/// Of scores that round alike, the earlier comes first.
fn highest(scores: &[f64], top: usize) -> Vec<(u32, f64)> {
    let (mut kept, mut floor) = (BinaryHeap::new(), 0);
    let mut bar = 0.0;
    for (column, &score) in (0..).zip(scores) {
        if score > bar && millionths(score) > floor {
            kept.push((Reverse(millionths(score)), column));
            if kept.len() > top {
                kept.pop();
            }
            if let Some((Reverse(least), _)) = kept.peek().filter(|_| kept.len() == top) {
                (floor, bar) = (*least, *least as f64 / ONE as f64);
            }
        }
    }
    kept.into_sorted_vec()
        .into_iter()
        .map(|(Reverse(score), column)| (column, score as f64 / ONE as f64))
        .collect()
}
