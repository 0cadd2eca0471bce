//! From bytes to events and static triples.

mod allowance;
mod assembly;
mod chunks;
mod division;
mod document;
mod encoder;
mod events;
mod format;
mod fragment;
mod input;
mod message;
mod messages;
mod parallel;
mod pieces;
mod records;
mod sort;
mod statements;
mod syntax;

pub(crate) use allowance::{Expansion, check_expansion};
pub use assembly::REORDER_BUFFER;
pub use division::{help_to_parse, read_frame, write_frame};
pub use events::{Batch, EventReader, ReadOptions};
pub use format::{Format, JELLY};
pub(crate) use input::Bytes;
pub use input::Input;
pub use message::{Message, UNSTAMPED, is_identified};
pub use pieces::Rejected;
pub(crate) use pieces::{Cutter, Framing, Job, LONGEST, NOT_UTF8, Piece, PieceReader, Whole};
pub(crate) use records::{Calendar, Setting, canonical, essence, looks_like_a_date, plain};
pub use records::{
    DateOrder, DecimalMark, FIELD_NAMESPACE, RecordOptions, Shaper, Shaping, Template, TimeUnit,
    field_essence,
};
pub(crate) use statements::{Collector, graph_name, terms};
pub use statements::{read_quads, read_quads_in_batches};
