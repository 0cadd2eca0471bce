//! Terms, times, events and reports, as every part of Tripletide sees them.

mod agenda;
mod event;
mod graph;
mod index;
mod interest;
mod iri;
mod numeric;
mod order;
pub mod parcel;
mod recent;
mod report;
mod small_map;
mod term;
mod time;
pub mod vocabulary;

pub use agenda::Agenda;
pub use event::{Event, Triple, is_legal, triple};
pub use graph::{Graph, Relation};
pub use index::Neighbours;
pub use interest::Interest;
pub use iri::check_iri;
pub use numeric::Numeric;
pub use order::{Ranked, compare_rows};
pub use report::{Form, Heading, Report, Row, WindowBounds};
pub use small_map::SmallMap;
pub use term::Term;
pub use time::{Expiration, Span, TimeError, Timestamp};
