//! Errors, as `application/problem+json` (RFC 9457).

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};
use tripletide::{Error, Overrun};

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Problem {
    pub status: StatusCode,
    pub detail: String,
    /// Further members, for programs.
    members: Map<String, Value>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string(), members: Map::new() }
    }

    pub(crate) fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut document = json!({"title": self.status.canonical_reason(), "status": self.status.as_u16(), "detail": self.detail});
        self.members.iter().for_each(|(name, value)| document[name] = value.clone());
        document
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Data(_) | Error::Query(_) | Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Reasoning(_)
            | Error::Inconsistent { .. }
            | Error::Overrun(Overrun::Rows(_) | Overrun::Time(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::Conflict(_) | Error::QueryStopped(_) => StatusCode::CONFLICT,
            Error::Gone { .. } => StatusCode::GONE,
            Error::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            Error::Stopped => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let members = match &error {
            Error::Data(error) => vec![("line", error.line), ("column", error.column)],
            Error::Query(error) => {
                let (line, column) = error.position();
                vec![("line", Some(line as u64)), ("column", Some(column as u64))]
            }
            Error::Gone { first, .. } => vec![("first", Some(*first))],
            _ => Vec::new(),
        };
        let members = members.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let cause = if let Error::Query(error) = &error {
            Some(("cause".into(), error.message().into()))
        } else {
            None
        };
        Self { members: members.chain(cause).collect(), ..Self::new(status, error) }
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed unexpectedly")
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Error::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response =
            (self.status, [(CONTENT_TYPE, MEDIA_TYPE)], format!("{}\n", self.to_json())).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, 1.into())),
            _ => None,
        };
        response.headers_mut().extend(advice);
        response.extensions_mut().insert(self);
        response
    }
}
