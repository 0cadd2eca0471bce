//! [Jelly](https://w3id.org/jelly), a binary format for RDF streams, in Protocol Buffers.

mod columns;
mod decode;
mod lookups;
mod proto;
mod read;
mod rows;
mod write;

pub(crate) use read::parse;
pub use write::JellyWriter;
