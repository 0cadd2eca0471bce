//! Turns continuous SPARQL into plans, and ontologies into rules. No dataflow and no I/O.
//!
//! `syntax` rewrites every dialect into plain SPARQL for spargebra, `lower` turns that algebra into
//! a [`plan`], and [`rules`] compiles ontologies and users' rules.

mod error;
mod functions;
mod lower;
pub mod mapping;
mod parser;
pub mod plan;
mod query;
pub mod rules;
mod shape;
mod syntax;
mod update;
mod window;

pub use error::QueryError;
pub use lower::Catalog;
pub use parser::QueryParser;
pub use query::{Emit, Query};
pub use shape::Shape;
pub use syntax::LONGEST_QUERY;
pub use update::{Graphs, Operation, Piece};
pub use window::{Extent, Unit, Window};
