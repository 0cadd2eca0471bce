//! Standing SPARQL queries over windows of RDF events, with OWL reasoning, kept up to date
//! incrementally.
//!
//! An [`Engine`] takes events as they happen, and a [`Replay`] reads them from files. Both answer
//! [`Query`]s in the light of some [`Knowledge`], with [`Report`]s.
//!
//! ```
//! use tripletide::{Engine, Event, Input, Knowledge, Query, Term};
//!
//! let mut knowledge = Knowledge::new();
//! knowledge.load_ontology(Input::text(
//!     "ontology.ttl",
//!     "<urn:Fire> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Urgent> .",
//! ))?;
//! let engine = Engine::start(knowledge)?;
//! let mut urgent = engine.register(&Query::parse(
//!     "SELECT ?alarm FROM NAMED WINDOW <w> ON <alarms> [RANGE PT1M STEP PT10S]
//!      WHERE { WINDOW <w> { ?alarm a <urn:Urgent> } }",
//! )?)?;
//!
//! let fire = ["urn:alarm", "http://www.w3.org/1999/02/22-rdf-syntax-ns#type", "urn:Fire"];
//! let time = "2026-01-01T00:00:03Z".parse()?;
//! engine.push("alarms", [Event { name: Term::iri("urn:e1"), time, triples: vec![fire.map(Term::iri)] }])?;
//! engine.finish()?;
//!
//! let report = urgent.next().unwrap()?;
//! assert_eq!(report.time.to_string(), "2026-01-01T00:00:10Z");
//! assert_eq!(report.get(0, "alarm"), Some(&Term::iri("urn:alarm")));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backgrounds;
mod clock;
mod engine;
mod error;
mod knowledge;
mod measure;
mod network;
mod notice;
mod proof;
mod replay;
mod reporter;
mod sequencer;
mod service;
mod standing;
mod subscription;
mod watermark;
mod workers;

pub use engine::{Engine, EngineOptions, Pushed};
pub use error::Error;
pub use knowledge::{Change, Knowledge, Part};
pub use measure::Measurement;
pub use network::check_network;
pub use notice::{Contradiction, Notice};
pub use oxrdf;
pub use proof::{Basis, Expiry, Proof, Question, Step};
pub use replay::{Output, Replay, ReplayOptions, Summary};
pub use subscription::Subscription;
pub use tripletide_datasets::{
    DataError, EventReader, Input, OutputFormat, RdfFormat, ReadOptions, ReportWriter, workloads,
};
pub use tripletide_model::{
    Event, Form, Heading, Numeric, Report, Row, Span, Term, TimeError, Timestamp, Triple, WindowBounds,
};
pub use tripletide_operators::reason::ReasoningError;
pub use tripletide_queries::rules::{Entailment, Rule};
pub use tripletide_queries::{Emit, Extent, LONGEST_QUERY, Query, QueryError, QueryParser, Unit, Window};
pub use workers::MOST_WORKERS;
