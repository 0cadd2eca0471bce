//! From bytes to events and static triples.

mod allowance;
mod assembly;
mod chunks;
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
pub use events::{Batch, EventReader, ReadOptions};
pub use input::Input;
pub use message::{Message, UNSTAMPED, is_identified};
pub use statements::read_quads;
