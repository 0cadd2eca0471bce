//! The messages of Jelly's schema that we write, and those of options and columns, which we also read.

use prost::bytes::Bytes;
use prost::{Message, Oneof};

pub(super) const PHYSICAL_QUADS: i32 = 2;
pub(super) const LOGICAL_TIMESTAMPED_GRAPHS: i32 = 114;

#[derive(Message)]
pub(super) struct Frame {
    #[prost(message, repeated, tag = 1)]
    pub rows: Vec<Row>,
}

#[derive(Message)]
pub(super) struct Row {
    #[prost(oneof = "Content", tags = "1, 3, 9, 10, 11")]
    pub content: Option<Content>,
}

#[derive(Oneof)]
#[expect(clippy::large_enum_variant, reason = "most rows are quads, which boxes would slow")]
pub(super) enum Content {
    #[prost(message, tag = 1)]
    Options(Options),
    #[prost(message, tag = 3)]
    Quad(Quad),
    #[prost(message, tag = 9)]
    Name(Entry),
    #[prost(message, tag = 10)]
    Prefix(Entry),
    #[prost(message, tag = 11)]
    Datatype(Entry),
}

#[derive(Message)]
pub(super) struct Options {
    #[prost(int32, tag = 2)]
    pub physical_type: i32,
    /// From version 3, 1 says that the stream is of RDF Messages.
    #[prost(int32, tag = 5)]
    pub stream_type: i32,
    #[prost(uint32, tag = 9)]
    pub names: u32,
    #[prost(uint32, tag = 10)]
    pub prefixes: u32,
    #[prost(uint32, tag = 11)]
    pub datatypes: u32,
    #[prost(int32, tag = 14)]
    pub logical_type: i32,
    #[prost(uint32, tag = 15)]
    pub version: u32,
}

/// An `id` of 0 is the one after the last.
#[derive(Message)]
pub(super) struct Entry {
    #[prost(uint32, tag = 1)]
    pub id: u32,
    #[prost(bytes = "bytes", tag = 2)]
    pub value: Bytes,
}

/// A `prefix` of 0 is that of the last IRI, and a `name` of 0 the one after its name.
#[derive(Clone, Copy, Message)]
pub(super) struct Iri {
    #[prost(uint32, tag = 1)]
    pub prefix: u32,
    #[prost(uint32, tag = 2)]
    pub name: u32,
}

#[derive(Message)]
pub(super) struct Literal {
    #[prost(bytes = "bytes", tag = 1)]
    pub lexical: Bytes,
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub language: Option<Bytes>,
    #[prost(uint32, optional, tag = 3)]
    pub datatype: Option<u32>,
}

/// What is absent is as in the statement before.
#[derive(Message)]
pub(super) struct Quad {
    #[prost(oneof = "Subject", tags = "1, 2, 3, 4")]
    pub subject: Option<Subject>,
    #[prost(oneof = "Predicate", tags = "5, 6, 7, 8")]
    pub predicate: Option<Predicate>,
    #[prost(oneof = "Object", tags = "9, 10, 11, 12")]
    pub object: Option<Object>,
    #[prost(oneof = "Graph", tags = "13, 14, 15, 16")]
    pub graph: Option<Graph>,
}

/// What any position holds.
pub(super) enum Node {
    Iri(Iri),
    Blank(Bytes),
    Literal(Literal),
    /// The default graph in a graph's place, and a quoted triple elsewhere.
    Other,
}

macro_rules! positions {
    ($($name:ident: $iri:tt $blank:tt $literal:tt $other:tt),*) => {$(
        #[derive(Oneof)]
        pub(super) enum $name {
            #[prost(message, tag = $iri)]
            Iri(Iri),
            #[prost(bytes = "bytes", tag = $blank)]
            Blank(Bytes),
            #[prost(message, tag = $literal)]
            Literal(Literal),
            #[prost(message, tag = $other)]
            Other(()),
        }

        impl From<Node> for $name {
            fn from(node: Node) -> Self {
                match node {
                    Node::Iri(iri) => Self::Iri(iri),
                    Node::Blank(label) => Self::Blank(label),
                    Node::Literal(literal) => Self::Literal(literal),
                    Node::Other => Self::Other(()),
                }
            }
        }
    )*};
}
positions!(Subject: 1 2 3 4, Predicate: 5 6 7 8, Object: 9 10 11 12, Graph: 13 14 16 15);

/// The statements of a frame in version 3.
#[derive(Message)]
pub(super) struct Columns {
    #[prost(uint32, tag = 1)]
    pub rows: u32,
    #[prost(message, repeated, tag = 2)]
    pub names: Vec<Entries>,
    #[prost(message, repeated, tag = 3)]
    pub prefixes: Vec<Entries>,
    #[prost(message, repeated, tag = 4)]
    pub datatypes: Vec<Entries>,
    #[prost(message, optional, tag = 6)]
    pub subjects: Option<Column>,
    #[prost(message, optional, tag = 7)]
    pub predicates: Option<Column>,
    #[prost(message, optional, tag = 8)]
    pub objects: Option<Column>,
    #[prost(message, optional, tag = 9)]
    pub graphs: Option<Column>,
    #[prost(uint32, repeated, tag = 15)]
    pub message_lengths: Vec<u32>,
}

/// Entries with consecutive identifiers.
#[derive(Message)]
pub(super) struct Entries {
    #[prost(uint32, tag = 1)]
    pub id: u32,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    pub values: Vec<Bytes>,
}

#[derive(Message)]
pub(super) struct Column {
    /// Two bits for each value, or nothing if all are of one kind.
    #[prost(bytes = "bytes", tag = 1)]
    pub kinds: Bytes,
    #[prost(uint32, repeated, tag = 2)]
    pub layouts: Vec<u32>,
    #[prost(uint32, repeated, tag = 3)]
    pub names: Vec<u32>,
    #[prost(uint32, repeated, tag = 4)]
    pub prefixes: Vec<u32>,
    #[prost(bytes = "bytes", repeated, tag = 5)]
    pub lexicals: Vec<Bytes>,
    #[prost(uint32, repeated, tag = 6)]
    pub literal_kinds: Vec<u32>,
    #[prost(bytes = "bytes", repeated, tag = 7)]
    pub languages: Vec<Bytes>,
    #[prost(uint32, repeated, tag = 8)]
    pub directions: Vec<u32>,
    #[prost(bytes = "bytes", repeated, tag = 9)]
    pub blanks: Vec<Bytes>,
    #[prost(message, repeated, tag = 10)]
    pub triples: Vec<()>,
}
