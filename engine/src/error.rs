//! What can go wrong.

use tripletide_datasets::DataError;
use tripletide_operators::reason::ReasoningError;
use tripletide_queries::QueryError;

/// Why a call failed, or why a query stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A stream, static data or an ontology is faulty.
    #[error(transparent)]
    Data(#[from] DataError),
    /// A query is faulty, or names something that is not there.
    #[error(transparent)]
    Query(#[from] QueryError),
    /// The rules cannot be evaluated.
    #[error(transparent)]
    Reasoning(#[from] ReasoningError),
    /// An argument is not acceptable.
    #[error("{0}")]
    Invalid(String),
    /// Events are refused until a subscription's reports have been taken, or it has been dropped.
    #[error(
        "query {query} has {limit} reports that have not been taken; take them, or drop its subscription"
    )]
    Backlog {
        /// The query's name.
        query: String,
        /// The most reports that may wait.
        limit: usize,
    },
    /// There is no such stream, query, event or graph.
    #[error("{0}")]
    NotFound(String),
    /// The user lacks a right.
    #[error("{0}")]
    Forbidden(String),
    /// The call is at odds with what is there.
    #[error("{0}")]
    Conflict(String),
    /// Retention has removed what was asked for.
    #[error("retention has removed the {what} before {first}; resume after {} to go on from there", first - 1)]
    Gone {
        /// `reports` or `events`.
        what: &'static str,
        /// The first `seq` or offset that is still there.
        first: u64,
    },
    /// An entry and a container's ontology cannot both be true.
    #[error("{what}, {}", contradiction.explain())]
    Inconsistent {
        /// What contradicts what.
        what: String,
        /// The facts and the axioms.
        contradiction: Box<crate::Contradiction>,
    },
    /// A registered query has stopped for good.
    #[error("the query has stopped: {0}")]
    QueryStopped(String),
    /// A query has outgrown its budget.
    #[error(transparent)]
    Overrun(#[from] tripletide_operators::Overrun),
    /// There is no room on the disk. Nothing of the call was stored.
    #[error(
        "the disk is full, and nothing of this was stored; free some space, delete a stream or set a retention"
    )]
    DiskFull,
    /// The data directory cannot be read or written.
    #[error("{0}")]
    Storage(String),
    /// The processes of a cluster do not match, or one of them is gone.
    #[error("{0}")]
    Cluster(String),
    /// The engine has finished, or one of its threads has failed.
    #[error("the engine has stopped")]
    Stopped,
    /// Reports could not be written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
