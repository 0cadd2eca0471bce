//! Negation, on differential's arrangements.
//!
//! In: keyed rows, and keys that each come once. Out: the rows whose key has not come. State: both inputs.

use tripletide_model::Row;
use tripletide_queries::plan::Var;

use crate::budget;
use crate::stateful::Collection;

/// `places` are those of the output's columns, in a key followed by the rest of its row.
pub(crate) fn antijoin<'scope>(
    rows: Collection<'scope, (Row, Row)>,
    keys: Collection<'scope, Row>,
    places: Vec<Var>,
) -> Collection<'scope, Row> {
    // Rows that cancel must go here, or each `OPTIONAL` above would double them.
    let kept = rows.antijoin(keys).consolidate();
    let kept = kept.inspect_batch(|_, changes| changes.iter().for_each(|(_, _, diff)| budget::charge(*diff)));
    kept.map(move |(key, rest)| {
        let term = |place: &Var| key.get(place.0).unwrap_or_else(|| &rest[place.0 - key.len()]).clone();
        places.iter().map(term).collect()
    })
}
