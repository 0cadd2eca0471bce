//! XML events, as RDF and back.
//!
//! An element is a node whose children and attributes are its properties. What that leaves out, such as
//! their order, is in further triples, from which the same XML is written again.

mod describe;
mod element;
mod events;
mod names;
mod notification;
mod parse;
mod restore;

pub use element::{Element, Name, Node};
pub(crate) use events::parse;
pub use notification::{ADDRESSING, NOTIFICATION, SOAP, TOPIC, TOPIC_NAMESPACE, split_prefix};

/// How deep elements may nest.
const DEEPEST: usize = 128;
