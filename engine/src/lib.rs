//! Standing SPARQL queries over windows of RDF events, with OWL reasoning, kept up to date
//! incrementally.
//!
//! An [`Engine`] takes events as they happen, and a [`Replay`] reads them from files. Both answer
//! [`Query`]s in the light of some [`Knowledge`], with [`Report`]s.
//! A [`hub::Hub`] is an engine that keeps all that on disk, and has a [`space`] in which agents share entries.
//!
//! ```
//! use tripletide::{Engine, Event, Knowledge, Query, Term};
//!
//! let engine = Engine::start(Knowledge::new())?;
//! let mut peaks = engine.register(&Query::parse(
//!     "SELECT (MAX(?t) AS ?peak) FROM NAMED WINDOW <w> ON <rooms> [RANGE PT1M STEP PT1M]
//!      WHERE { WINDOW <w> { ?room <urn:degrees> ?t } }",
//! )?)?;
//!
//! let triples = vec![[Term::iri("urn:attic"), Term::iri("urn:degrees"), 31.into()]];
//! engine.push("rooms", [Event { name: Term::iri("urn:e1"), time: "2026-01-01T00:00:03Z".parse()?, triples }])?;
//! engine.advance("rooms", "2026-01-01T00:01:01Z".parse()?)?;
//! assert_eq!(peaks.next().unwrap()?.get(0, "peak"), Some(&31.into()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backgrounds;
mod clock;
mod cluster;
mod cohort;
mod edit;
mod engine;
mod error;
pub mod hub;
mod knowledge;
mod mailbox;
mod mapping;
mod measure;
mod names;
mod network;
mod notice;
mod proof;
mod replay;
mod sequencer;
mod service;
mod subscription;
mod subtree;
mod watermark;
mod workers;

pub use cluster::Cluster;
pub use engine::{Engine, EngineOptions, Pushed};
pub use error::Error;
#[doc(inline)]
pub use hub::space;
pub use knowledge::{Change, Knowledge, Part};
pub use mapping::parse_mapping;
pub use measure::Measurement;
pub use names::Names;
pub use network::check_network;
pub use notice::{Contradiction, Notice};
pub use oxrdf;
pub use proof::{Basis, Expiry, Proof, Question, Step};
pub use replay::{Lineup, Output, Replay, ReplayOptions, Running, Summary, Supplier, Supply};
pub use subscription::Subscription;
pub use subtree::subtree_prefix;
pub use tripletide_datasets::{
    Batch, DataError, DateOrder, DecimalMark, EventReader, FIELD_NAMESPACE, Format, Input, JellyWriter,
    OutputFormat, RdfFormat, ReadOptions, RecordOptions, Rejected, ReportWriter, Shaping, TimeUnit,
    workloads,
};
pub use tripletide_model::{
    Event, Form, Heading, Numeric, Report, Row, Span, Term, TimeError, Timestamp, Triple, WindowBounds,
};
pub use tripletide_operators::reason::ReasoningError;
pub use tripletide_operators::{Budget, Overrun};
pub use tripletide_queries::rules::{Entailment, Rule};
pub use tripletide_queries::{Emit, Extent, LONGEST_QUERY, Query, QueryError, QueryParser, Unit, Window};
pub use workers::MOST_WORKERS;

/// Runs the examples of the manual.
#[cfg(doctest)]
#[doc = concat!(include_str!("../../docs/library.md"), include_str!("../../docs/space.md"))]
struct Manual;
