//! Expands the columns of Jelly's version 3, in which each position of a frame's statements is stored by itself.

use std::iter;

use tripletide_model::Term;

use super::lookups::{Lookups, NOT_RDF_1_1};
use super::proto::{Column, Iri};

const DAMAGED: &str = "a column's parts do not agree";

/// Where a list has one element it is for all, and where it has none all are 0.
fn nth(list: &[u32], position: usize) -> Option<u32> {
    match list {
        [] => Some(0),
        [all] => Some(*all),
        _ => list.get(position).copied(),
    }
}

fn values(column: &Column, lookups: &mut Lookups) -> Result<Vec<Term>, String> {
    if !column.triples.is_empty() || column.directions.iter().any(|direction| *direction != 0) {
        return Err(NOT_RDF_1_1.into());
    }
    lookups.last = Iri::default();
    let counts = [column.names.len(), column.lexicals.len(), column.blanks.len()];
    let only_kind = counts.iter().position(|count| *count > 0).filter(|_| column.kinds.is_empty());
    let mut used = [0; 4];
    let value = |position: usize| {
        let stated =
            || column.kinds.get(position / 4).map(|byte| usize::from(byte >> (position % 4 * 2) & 3));
        let kind = only_kind.or_else(stated)?;
        let next = used[kind];
        used[kind] += 1;
        Some(match kind {
            0 => lookups.iri(Iri { prefix: nth(&column.prefixes, next)?, name: *column.names.get(next)? }),
            1 => {
                let (language, datatype) = match nth(&column.literal_kinds, next)? {
                    0 => (None, None),
                    odd if odd % 2 == 1 => (None, Some(odd.div_ceil(2))),
                    even => (Some(&**column.languages.get(even as usize / 2 - 1)?), None),
                };
                lookups.literal(column.lexicals.get(next)?, language, datatype)
            }
            2 => lookups.blank(column.blanks.get(next)?),
            _ => return None,
        })
    };
    (0..counts.iter().sum()).map(value).map(|value| value.unwrap_or_else(|| Err(DAMAGED.into()))).collect()
}

/// The term of each row, which is unbound where the column has none.
pub(super) fn cells(
    column: Option<&Column>,
    rows: usize,
    lookups: &mut Lookups,
) -> Result<Vec<Term>, String> {
    let mut cells = Vec::with_capacity(rows);
    if let Some(column) = column {
        let (mut values, mut tokens) = (values(column, lookups)?.into_iter(), column.layouts.iter());
        // A token has a number of single values, and then a run: of nothing, or of the next value.
        while let Some(token) = tokens.next() {
            cells.extend(values.by_ref().take(*token as usize >> 5));
            let extra = if token & 15 == 15 { *tokens.next().ok_or(DAMAGED)? } else { 0 };
            let length = (token & 15) as usize + extra as usize;
            let (term, length) = match token & 16 {
                0 => (values.next().ok_or(DAMAGED)?, length + 2),
                _ => (Term::UNBOUND, length + 1),
            };
            cells.extend(iter::repeat_n(term, length.min((rows + 1).saturating_sub(cells.len()))));
        }
        cells.extend(values);
    }
    if cells.len() > rows {
        return Err(DAMAGED.into());
    }
    cells.resize(rows, Term::UNBOUND);
    Ok(cells)
}
