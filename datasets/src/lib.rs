//! Reads, writes and generates RDF streams for Tripletide.
//!
//! Reading goes from bytes ([`Input`]) to statements, on parser threads, to fragments, which are
//! runs of statements about one event, to events in order of time ([`EventReader`]).

mod error;
mod read;
pub mod workloads;
mod write;

pub use error::DataError;
pub use oxrdfio::RdfFormat;
pub use read::{Batch, EventReader, Input, REORDER_BUFFER, ReadOptions, read_quads};
pub use write::{OutputFormat, ReportWriter};
