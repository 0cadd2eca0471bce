//! CSV and JSON, whose records become events.

mod dialect;
mod fields;
mod json;
mod numbers;
mod options;
mod shape;
mod table;
mod times;

use std::sync::atomic::AtomicU64;

pub(crate) use fields::essence;
pub(super) use json::{json_fault, parse as parse_json};
pub(crate) use numbers::plain;
pub use options::{
    DateOrder, DecimalMark, FIELD_NAMESPACE, RecordOptions, Shaper, Shaping, Template, TimeUnit,
};
pub(super) use table::parse as parse_table;
pub(crate) use times::{Calendar, canonical, looks_like_a_date};

/// What the records of one input have in common.
pub(crate) struct Setting<'a> {
    pub options: &'a RecordOptions,
    pub scope: usize,
    pub base_iri: &'a str,
    /// If what a mapping makes is limited, the size of the input, and how many bytes of terms it has made.
    pub expansion: Option<(u64, &'a AtomicU64)>,
}
