//! What processes say to each other apart from timely's rows. Each message is a parcel.

use std::io::{self, Read};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tripletide_datasets::{ReadOptions, read_frame};
use tripletide_model::parcel::{Parcel, unpack};
use tripletide_model::{Expiration, Term, Timestamp};
use tripletide_operators::Budget;
use tripletide_queries::plan::Plan;
use tripletide_queries::rules::RuleSet;

use crate::workers::DataflowId;

/// Rows are routed by the hashes of terms, which must be the same everywhere.
pub(super) fn release() -> String {
    format!("{} ({:x})", env!("CARGO_PKG_VERSION"), Term::iri("urn:tripletide:cluster").fingerprint())
}

/// The first message on each connection.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub release: String,
    pub processes: usize,
    pub process: usize,
    /// The size of each of its inputs that is a file.
    pub inputs: Vec<Option<u64>>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Purpose {
    /// timely's rows, between any two processes.
    Exchange,
    /// [`Command`]s from process 0, and [`Trouble`](crate::workers::Trouble) to it.
    Control,
    /// What has been parsed of one input, to process 0.
    Parsing(usize),
}

/// A graph of the static data, as process 0 knows it.
pub(super) type GraphId = usize;

#[derive(Serialize, Deserialize)]
pub(super) enum Command {
    Start {
        workers: usize,
    },
    Parse(usize, ReadOptions),
    /// Drops the triples of some predicates, and adds the parcel's rows.
    Change(GraphId, Vec<Term>),
    Forget(GraphId),
    Build(DataflowId, Sketch),
    /// For each close its time, and for each window its horizon and the expirations of the parcel's next events.
    Run(DataflowId, Budget, Vec<(Timestamp, Vec<WindowOutline>)>),
    Remove(DataflowId),
    /// With the reason, if the job has failed.
    Stop(Option<String>),
}

pub(super) type WindowOutline = (Expiration, Vec<Expiration>);

/// A [`Draft`](tripletide_operators::Draft) that names its graphs.
#[derive(Serialize, Deserialize)]
pub(super) struct Sketch {
    pub plans: Vec<Arc<Plan>>,
    pub windows: usize,
    pub has_steps: bool,
    pub default: GraphId,
    pub named: Vec<(Term, GraphId)>,
    pub reasoning: Option<(Arc<RuleSet>, GraphId)>,
    pub keeps_seeds: bool,
}

pub(super) fn receive<H: DeserializeOwned>(from: impl Read) -> io::Result<Parcel<H>> {
    unpack(&read_frame(from)?)
}
