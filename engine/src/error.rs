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
    /// The engine has finished, or one of its threads has failed.
    #[error("the engine has stopped")]
    Stopped,
    /// Reports could not be written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
