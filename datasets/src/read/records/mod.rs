//! CSV and JSON, whose records become events.

mod dialect;
mod fields;
mod json;
mod numbers;
mod options;
mod shape;
mod table;
mod times;

pub(crate) use fields::essence;
pub use fields::field_essence;
pub(super) use json::{json_fault, parse as parse_json};
pub(crate) use numbers::plain;
pub use options::{
    DateOrder, DecimalMark, FIELD_NAMESPACE, RecordOptions, Shaper, Shaping, Template, TimeUnit,
};
pub(super) use table::parse as parse_table;
pub(crate) use times::{Calendar, canonical, looks_like_a_date};

use super::allowance::Expansion;

/// What the records of one input have in common.
pub(crate) struct Setting<'a> {
    pub options: &'a RecordOptions,
    /// The names of fields, as queries spell them.
    pub spellings: &'a [String],
    pub scope: usize,
    pub base_iri: &'a str,
    pub expansion: Option<Expansion<'a>>,
}
