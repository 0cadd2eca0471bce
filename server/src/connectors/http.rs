//! Sources over HTTP: a resource that is polled, and server-sent events.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, StatusCode, redirect};
use serde::Deserialize;
use sse_stream::{Sse, SseByteStream};
use tokio::time::{Interval, MissedTickBehavior};
use xxhash_rust::xxh3::xxh3_64;

use super::{BATCH, CONTENT_TYPE, Connector, LONGEST_MESSAGE, Message, PATIENCE, ROUTE, Reached, Source};
use crate::follow::SERVER_SENT;

/// A stream that sends nothing for this long, not even a comment, is asked for again.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const POSITION: &str = "position";

/// A redirect or a proxy would take the credentials where no administrator has allowed them.
fn request(connector: &Connector) -> Result<RequestBuilder> {
    let client =
        Client::builder().redirect(redirect::Policy::none()).no_proxy().read_timeout(LONGEST_SILENCE);
    let client = client.user_agent(concat!("tripletide/", env!("CARGO_PKG_VERSION")));
    let client = connector
        .endpoint
        .tls
        .iter()
        .fold(client, |client, tls| client.tls_backend_preconfigured((**tls).clone()));
    let request = client.build()?.get(connector.endpoint.urls[0].clone());
    Ok(match (&connector.settings.token, &connector.endpoint.credentials) {
        (Some(token), _) => request.bearer_auth(token),
        (None, Some((user, password))) => request.basic_auth(user, Some(password)),
        (None, None) => request,
    })
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    let status = response.status();
    ensure!(status.is_success() || status == StatusCode::NOT_MODIFIED, "the answer is {status}");
    Ok(response)
}

fn content_type(response: &Response) -> &str {
    crate::request::header(response.headers(), header::CONTENT_TYPE).unwrap_or("")
}

pub(super) struct Poller {
    request: RequestBuilder,
    ticks: Interval,
    /// What makes the next request conditional.
    validators: HeaderMap,
    /// That of the last body.
    digest: Option<String>,
}

impl Source for Poller {
    async fn connect(connector: &Connector) -> Result<Self> {
        let mut ticks = tokio::time::interval(connector.settings.every.context("`every` is missing")?.into());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let request = request(connector)?.timeout(4 * PATIENCE);
        Ok(Self { request, ticks, validators: HeaderMap::new(), digest: connector.bookmark(POSITION)? })
    }

    async fn receive(&mut self, _: Reached) -> Result<Vec<Message>> {
        self.ticks.tick().await;
        let request = self.request.try_clone().context("the request is not valid")?;
        let mut response = send(request.headers(self.validators.clone())).await?;
        if response.status() != StatusCode::OK {
            return Ok(Vec::new());
        }
        let conditions =
            [(header::ETAG, header::IF_NONE_MATCH), (header::LAST_MODIFIED, header::IF_MODIFIED_SINCE)];
        let condition = |(given, asked)| Some((asked, response.headers().get(&given)?.clone()));
        self.validators = conditions.into_iter().filter_map(condition).collect();
        let (headers, mut payload) =
            (vec![(CONTENT_TYPE.into(), content_type(&response).into())], Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            payload.extend_from_slice(&chunk);
            ensure!(payload.len() <= LONGEST_MESSAGE, "the resource is longer than the limit of 256 MiB");
        }
        let digest = Some(xxh3_64(&payload).to_string());
        let is_new = std::mem::replace(&mut self.digest, digest) != self.digest;
        let message = Message { payload, headers, identity: Some(String::new()), ..Message::default() };
        Ok(Vec::from_iter(is_new.then_some(message)))
    }

    async fn acknowledge(&mut self, connector: &Connector) -> Result<()> {
        connector.set_bookmarks(self.digest.iter().map(|digest| (POSITION.into(), digest)))
    }
}

pub(super) struct Listener {
    events: BoxStream<'static, Vec<Result<Sse>>>,
    last_id: Option<String>,
    /// What has ended the stream, after events that were stored first.
    failure: Option<anyhow::Error>,
}

/// An event as another Tripletide sends it.
#[derive(Deserialize)]
struct Relayed {
    nquads: String,
    route: String,
}

impl Source for Listener {
    async fn connect(connector: &Connector) -> Result<Self> {
        let last_id = connector.bookmark(POSITION)?;
        let resumed = last_id.as_deref().and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok());
        let request = request(connector)?.header(header::ACCEPT, SERVER_SENT);
        let response =
            send(resumed.into_iter().fold(request, |request, id| request.header("last-event-id", id)))
                .await?;
        let is_stream = content_type(&response).to_ascii_lowercase().starts_with(SERVER_SENT);
        ensure!(is_stream, "the answer is not server-sent events; to poll it, give `every`");
        let mut unfinished = 0;
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| std::io::Error::other(error.without_url()))?;
            let ends_event = chunk.windows(2).any(|pair| matches!(pair, b"\n\n" | b"\n\r" | b"\r\r"));
            unfinished = if ends_event { 0 } else { unfinished + chunk.len() };
            match unfinished {
                ..=LONGEST_MESSAGE => Ok(chunk),
                _ => Err(std::io::Error::other("an event is longer than the limit of 256 MiB")),
            }
        });
        let events = SseByteStream::new(chunks).map_err(anyhow::Error::from).ready_chunks(BATCH).boxed();
        Ok(Self { events, last_id, failure: None })
    }

    async fn receive(&mut self, _: Reached) -> Result<Vec<Message>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let mut messages = Vec::new();
        for event in self.events.next().await.context("the stream has ended")? {
            let Sse { event: kind, data, id, .. } = match event {
                Ok(event) if event.event.as_deref() != Some("problem") => event,
                ended => {
                    let said =
                        |event: Sse| anyhow::anyhow!("the server says: {}", event.data.unwrap_or_default());
                    self.failure = Some(ended.map_or_else(|error| error, said));
                    break;
                }
            };
            self.last_id = id.clone().or(self.last_id.take());
            let is_content = !matches!(kind.as_deref(), Some("ping" | "heartbeat" | "keepalive"));
            let Some(data) = data.filter(|data| is_content && !data.is_empty()) else { continue };
            let (payload, headers) =
                match data.starts_with("{\"offset\"").then(|| serde_json::from_str(&data)) {
                    Some(Ok(Relayed { nquads, route })) => (nquads, vec![(ROUTE.into(), route)]),
                    _ => (data, Vec::new()),
                };
            messages.push(Message { payload: payload.into(), headers, identity: id, ..Message::default() });
        }
        Ok(messages)
    }

    async fn acknowledge(&mut self, connector: &Connector) -> Result<()> {
        connector.set_bookmarks(self.last_id.iter().map(|id| (POSITION.into(), id)))
    }
}
