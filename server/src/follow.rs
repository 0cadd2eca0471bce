//! Sends a feed to a client as fast as the client takes it. Nothing is read ahead.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::json;
use tokio::time::timeout;
use tripletide::hub::{Feed, Next};

use crate::access::Caller;
use crate::problem::Problem;
use crate::request::{Parameters, header};

pub(crate) const JSON_LINES: &str = "application/x-ndjson";
pub(crate) const SERVER_SENT: &str = "text/event-stream";
/// Proxies close a connection that has been silent for about a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(20);

/// How items are told apart in a response.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    Lines,
    ServerSent,
    /// They are RDF, whose only place for anything else is a comment.
    Rdf,
    /// They are frames of Jelly, which has no such place.
    Binary,
    /// They are the children of `<events>`, which is closed only if none is missing.
    Xml,
}

/// A feed, for asynchronous callers. Its items are turned into `T` on the thread that reads them.
pub(crate) struct Follower<F: Feed, T> {
    feed: Option<F>,
    render: Arc<dyn Fn(Vec<F::Item>) -> io::Result<T> + Send + Sync>,
}

impl<F: Feed + Send + 'static, T: Send + 'static> Follower<F, T> {
    pub(crate) fn new(
        feed: F,
        render: impl Fn(Vec<F::Item>) -> io::Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self { feed: Some(feed), render: Arc::new(render) }
    }

    /// The feed, unless a call of [`Self::next`] was abandoned.
    pub(crate) fn feed(&self) -> Result<&F, Problem> {
        self.feed.as_ref().ok_or_else(|| tripletide::Error::Stopped.into())
    }

    /// The next items, waiting up to `patience` for them.
    pub(crate) async fn next(&mut self, patience: Duration) -> Result<Next<T>, Problem> {
        let start = tokio::time::Instant::now();
        loop {
            let (changed, render) = (self.feed()?.changed(), Arc::clone(&self.render));
            let Some(mut feed) = self.feed.take() else { continue };
            let (feed, next) = tokio::task::spawn_blocking(move || {
                let next = feed.poll().and_then(|next| match next {
                    Next::Items(items) => Ok(Next::Items(vec![render(items)?])),
                    Next::Pending(delay) => Ok(Next::Pending(delay)),
                    Next::End => Ok(Next::End),
                });
                (feed, next)
            })
            .await?;
            self.feed = Some(feed);
            let (next, left) = (next?, patience.saturating_sub(start.elapsed()));
            let Next::Pending(delay) = next else { return Ok(next) };
            let has_changed = timeout(delay.map_or(left, |delay| delay.min(left)), changed).await.is_ok();
            if !has_changed && delay.is_none_or(|delay| delay >= left) {
                return Ok(next);
            }
        }
    }
}

/// Where a client wants to start, and whether it wants to go on beyond the present.
pub(crate) fn range(
    parameters: &mut Parameters,
    headers: &HeaderMap,
    framing: Framing,
) -> Result<(Option<u64>, bool), Problem> {
    let after = parameters.get("after")?;
    // A browser that reconnects repeats its first URL, so this comes before `after`.
    let resumed = header(headers, "last-event-id").filter(|id| !id.is_empty()).map(str::parse).transpose();
    let resumed = resumed.map_err(|_| Problem::bad_request("Last-Event-ID is not a number"))?;
    Ok((resumed.or(after), parameters.flag("follow")? || framing == Framing::ServerSent))
}

impl Framing {
    fn write(
        self,
        output: &mut Vec<u8>,
        id: u64,
        item: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::Lines | Self::Xml => item(output).and_then(|()| writeln!(output)),
            Self::ServerSent => write!(output, "id: {id}\ndata: ")
                .and_then(|()| item(output))
                .and_then(|()| writeln!(output, "\n")),
            Self::Rdf => writeln!(output, "# offset {id}").and_then(|()| item(output)),
            Self::Binary => item(output),
        }
    }

    fn farewell(self, problem: &Problem) -> String {
        match self {
            Self::Lines => format!("{}\n", json!({"error": problem.to_json()})),
            Self::ServerSent => format!("event: problem\ndata: {}\n\n", problem.to_json()),
            Self::Rdf | Self::Binary | Self::Xml => format!("# error: {}\n", problem.to_json()),
        }
    }
}

/// Answers with a feed's items, each of which has an `id` and can be written.
pub(crate) async fn respond<F: Feed + Send + 'static>(
    caller: Caller,
    (media_type, framing): (&'static str, Framing),
    (mut feed, follows): (F, bool),
    id: fn(&F::Item) -> u64,
    write: impl Fn(&mut Vec<u8>, &F::Item) -> io::Result<()> + Send + Sync + 'static,
) -> Result<Response, Problem> {
    if !follows {
        feed = caller.call(move |_| feed.end_at_present().map(|()| feed)).await?;
    }
    let mut follower = Follower::new(feed, move |items| {
        let mut output = Vec::new();
        items
            .iter()
            .try_for_each(|item| framing.write(&mut output, id(item), |output| write(output, item)))
            .map(|()| output)
    });
    // What is wrong from the start gets a status of its own.
    let first = follower.next(Duration::ZERO).await?;
    let chunks =
        futures_util::stream::unfold(Some((caller, follower, Some(first))), move |state| async move {
            let (caller, mut follower, first) = state?;
            let next = match first {
                Some(first) => Ok(first),
                None => tokio::select! {
                    biased;
                    problem = caller.dismissed() => Err(problem),
                    next = follower.next(KEEP_ALIVE) => next,
                },
            };
            let chunk = match next {
                Ok(Next::Items(mut chunks)) => chunks.pop().unwrap_or_default(),
                Ok(Next::Pending(_)) => if framing == Framing::ServerSent { ":\n\n" } else { "" }.into(),
                Ok(Next::End) => return (framing == Framing::Xml).then(|| (Ok("</events>\n".into()), None)),
                // A follower is to come back. Anyone else must not take a part for the whole.
                Err(problem) if follows && problem.status == StatusCode::SERVICE_UNAVAILABLE => return None,
                Err(problem) if follows && !matches!(framing, Framing::Binary | Framing::Xml) => {
                    return Some((Ok(framing.farewell(&problem).into()), None));
                }
                Err(problem) => return Some((Err(problem), None)),
            };
            Some((Ok(chunk), Some((caller, follower, None))))
        });
    let start = futures_util::stream::iter((framing == Framing::Xml).then(|| Ok("<events>\n".into())));
    let headers = [
        (CONTENT_TYPE.as_str(), media_type),
        (CACHE_CONTROL.as_str(), "no-store"),
        ("x-accel-buffering", "no"),
    ]
    .map(|(name, value)| (name.to_owned(), value));
    Ok((headers, Body::from_stream(start.chain(chunks))).into_response())
}
