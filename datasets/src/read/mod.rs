//! From bytes to events and static triples.

mod allowance;
mod assembly;
mod chunks;
mod division;
mod document;
mod encoder;
mod events;
mod fragment;
mod input;
mod message;
mod sort;
mod statements;
mod syntax;

pub use assembly::REORDER_BUFFER;
pub use division::{help_to_parse, read_frame, write_frame};
pub use events::{Batch, EventReader, ReadOptions};
pub use input::Input;
pub use message::{Message, UNSTAMPED, is_identified};
pub use statements::read_quads;
