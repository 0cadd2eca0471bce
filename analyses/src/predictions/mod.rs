//! Inductive reasoning: predicts, at each step, the rows that a query does not have yet.

mod follow;
mod matrix;
mod model;
mod supply;

use std::path::{Path, PathBuf};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Deserialize;
use tripletide::{
    Emit, Error, Event, Extent, Form, Input, LONGEST_QUERY, Query, QueryParser, Report, Span, Term,
};
use tripletide_model::vocabulary::{OWN, own};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::follow::{follow, take_bearings};
pub use self::matrix::Matrix;
pub use self::model::{Model, Training};
pub(crate) use self::supply::supply;
use crate::decimal;

const HIGHEST_RANK: usize = 1000;
/// Weights are squared and summed, and their scores kept in millionths.
const HEAVIEST: f64 = 1e9;
/// About how many predictions are handed over together.
const LOT: usize = 16_384;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    pub stream: String,
    query: PathBuf,
    long: Span,
    short: Option<Span>,
    step: Span,
    short_weight: Option<f64>,
    top: Option<usize>,
    rank: Option<usize>,
    #[serde(alias = "regularization")]
    regularisation: Option<f64>,
    seed: Option<u64>,
    #[serde(skip)]
    text: String,
    /// The query over each window: any short one, and then the long.
    #[serde(skip)]
    queries: Vec<Query>,
}

impl Settings {
    fn ranges(&self) -> impl Iterator<Item = Span> {
        self.short.into_iter().chain([self.long])
    }

    pub(crate) fn load(&mut self, folder: &Path) -> Result<(), Error> {
        let input = Input::file(folder.join(&self.query))?;
        let parser = QueryParser::new().with_origin(input.name(), input.base_iri());
        self.text = input.read_text(LONGEST_QUERY)?;
        let parse = |(range, name)| {
            let extent = Extent::Time { range: Some(range), delay: Span::ZERO, step: Some(self.step) };
            parser.clone().with_name(name).with_stream(&self.stream, Some(extent)).parse(&self.text)
        };
        let windows = self.short.map(|short| (short, "short")).into_iter().chain([(self.long, "long")]);
        self.queries = windows.map(parse).collect::<Result<_, _>>()?;
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let Training { rank, regularisation, .. } = self.training();
        let is_fit = |query: &Query| {
            let has = |name: &str| query.heading().variables.iter().any(|variable| variable == name);
            query.is_plain()
                && query.emit() == Emit::Whole
                && query.heading().form == Form::Select
                && has("row")
                && has("column")
        };
        let rules = [
            (
                self.queries.iter().all(is_fit),
                "`query` is a plain SELECT of ?row, ?column and perhaps ?weight",
            ),
            (
                self.ranges().chain([self.step]).all(|span| span > Span::ZERO),
                "a window or a step must be more than no time",
            ),
            (self.short.is_none_or(|short| short < self.long), "`short` must be shorter than `long`"),
            ((0.0..=1000.0).contains(&self.short_weight()), "`short_weight` is from 0 to 1,000"),
            ((1..=HIGHEST_RANK).contains(&rank), "`rank` is from 1 to 1,000"),
            ((0.0..f64::INFINITY).contains(&regularisation), "`regularisation` is not negative"),
            (self.top() > 0, "`top` is at least 1"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule.into()))
    }

    fn top(&self) -> usize {
        self.top.unwrap_or(10)
    }

    fn short_weight(&self) -> f64 {
        self.short_weight.unwrap_or(4.0)
    }

    fn training(&self) -> Training {
        let defaults = Training::default();
        Training {
            rank: self.rank.unwrap_or(defaults.rank),
            regularisation: self.regularisation.unwrap_or(defaults.regularisation),
            seed: self.seed.unwrap_or(defaults.seed),
        }
    }

    /// Trains on the reports of one close, and hands over the predictions in lots: an event for each row.
    fn predict(
        &self,
        name: &str,
        long: Report,
        short: Option<Report>,
        mut take: impl FnMut(Vec<Event>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (time, mut axes) = (long.time, <[IndexSet<Term, RandomState>; 2]>::default());
        let mut cells = cells_of(long, 1.0, &mut axes)?;
        if let Some(short) = short.filter(|short| short.time == time) {
            cells.extend(cells_of(short, self.short_weight(), &mut axes)?);
        }
        let matrix = Matrix::new(cells);
        let model = Model::train(&matrix, self.training())?;

        let (step, [rows, columns]) = (format!("{:x}t{}", xxh3_64(name.as_bytes()), time.micros()), axes);
        let properties = ["row", "column", "score", "rank"].map(own);
        let (mut lot, mut size) = (Vec::new(), 0);
        for (row, best) in model.best(&matrix, self.top()).enumerate().filter(|(_, best)| !best.is_empty()) {
            let mut triples = Vec::with_capacity(4 * best.len());
            for (&(column, score), rank) in best.iter().zip(1..) {
                let node = Term::blank(&format!("p{step}r{row}n{rank}"));
                let values = [
                    rows[row].clone(),
                    columns[column as usize].clone(),
                    decimal(crate::millionths(score)),
                    Term::from(rank),
                ];
                triples.extend(
                    properties
                        .iter()
                        .zip(values)
                        .map(|(property, value)| [node.clone(), property.clone(), value]),
                );
            }
            lot.push(Event { name: Term::iri(&format!("{OWN}predictions:{step}/{row}")), time, triples });
            size += best.len();
            if size >= LOT {
                take(std::mem::take(&mut lot))?;
                size = 0;
            }
        }
        take(lot)
    }
}

/// Without a `?weight`, a pair counts once, however many rows have it.
fn cells_of(
    report: Report,
    factor: f64,
    axes: &mut [IndexSet<Term, RandomState>; 2],
) -> Result<Vec<(u32, u32, f64)>, Error> {
    let is_weighted = report.heading.variables.iter().any(|variable| variable == "weight");
    let mut cells = Vec::with_capacity(report.rows.len());
    for at in 0..report.rows.len() {
        let (Some(row), Some(column)) = (report.get(at, "row"), report.get(at, "column")) else { continue };
        let weight = match report.get(at, "weight") {
            None => 1.0,
            Some(term) => term.as_numeric().map(|number| number.to_f64()).filter(|weight| weight.abs() <= HEAVIEST).ok_or_else(|| {
                Error::Invalid(format!("at {}, the ?weight of {row} and {column} is {term}, and not a number up to a billion", report.time))
            })?,
        };
        let [row, column] =
            [(0, row), (1, column)].map(|(axis, term)| axes[axis].insert_full(term.clone()).0 as u32);
        cells.push((row, column, weight * factor));
    }
    if !is_weighted {
        cells.sort_unstable_by_key(|(row, column, _)| (*row, *column));
        cells.dedup();
    }
    Ok(cells)
}
