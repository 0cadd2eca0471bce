//! Reads, writes and generates RDF streams for Tripletide.
//!
//! Reading goes from bytes ([`Input`]) to statements, on parser threads, to fragments, which are
//! runs of statements about one event, to events in order of time ([`EventReader`]).

mod error;
mod jelly;
mod packet;
mod read;
pub mod workloads;
mod write;
pub mod xml;

pub use error::DataError;
pub use jelly::JellyWriter;
pub use oxrdfio::{JsonLdProfileSet, RdfFormat};
pub use packet::{PACKET, PacketEncoding, write_packet};
pub use read::{
    Batch, DateOrder, DecimalMark, EventReader, FIELD_NAMESPACE, Format, Input, JELLY, Message,
    REORDER_BUFFER, ReadOptions, RecordOptions, Rejected, Shaper, Shaping, Template, TimeUnit, UNSTAMPED,
    field_essence, help_to_parse, is_identified, read_frame, read_quads, read_quads_in_batches, write_frame,
};
pub use tripletide_model::vocabulary::GENERATED_AT_TIME;
pub use write::{OutputFormat, ReportWriter, json, write_events, write_quads, write_xml};
