//! A sparse matrix.

/// The filled cells of a matrix, by row.
#[derive(Clone, Debug)]
pub struct Matrix {
    /// Where each row starts in `cells`, and then where the last ends.
    starts: Vec<usize>,
    cells: Vec<(u32, f64)>,
    columns: usize,
}

impl Matrix {
    /// A matrix just large enough for some cells, each a row, a column and a value. Values for one cell add up.
    pub fn new(mut filled: Vec<(u32, u32, f64)>) -> Self {
        filled.sort_unstable_by(|one, other| {
            (one.0, one.1).cmp(&(other.0, other.1)).then(one.2.total_cmp(&other.2))
        });
        let mut matrix = Self { starts: Vec::new(), cells: Vec::with_capacity(filled.len()), columns: 0 };
        for same in filled.chunk_by(|one, other| (one.0, one.1) == (other.0, other.1)) {
            let (row, column, _) = same[0];
            matrix.starts.resize(row as usize + 1, matrix.cells.len());
            matrix.cells.push((column, same.iter().map(|(_, _, value)| value).sum()));
            matrix.columns = matrix.columns.max(column as usize + 1);
        }
        matrix.starts.push(matrix.cells.len());
        matrix
    }

    /// The numbers of its rows and of its columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.starts.len() - 1, self.columns)
    }

    /// A row's filled cells, in the order of their columns.
    pub fn row(&self, row: usize) -> &[(u32, f64)] {
        &self.cells[self.starts[row]..self.starts[row + 1]]
    }
}
