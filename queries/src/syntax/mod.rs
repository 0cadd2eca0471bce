//! Rewrites RSP-QL, C-SPARQL, CQELS and our extensions into plain SPARQL, for spargebra to parse.
//!
//! Declarations are taken out. Window blocks and sequence operators become `SERVICE` blocks, which
//! users cannot write, and extra keywords become function IRIs. A map of offsets leads errors back
//! to the text that the user wrote.

mod diagnosis;
mod dialects;
mod edits;
mod limits;
mod prologue;
mod tokens;

pub(crate) use dialects::{Declarations, Dialect, Rewritten, rewrite};
pub(crate) use edits::Edited;
pub use limits::LONGEST_QUERY;
pub(crate) use limits::{check_limits, check_nesting, with_stack_for};
pub(crate) use prologue::Prologue;
pub(crate) use tokens::{Kind, Token, tokenize};
