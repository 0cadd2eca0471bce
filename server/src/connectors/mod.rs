//! Sources and sinks: the server's own connections to brokers and to other servers.

mod endpoint;
mod http;
mod kafka;
mod mqtt;
mod settings;
mod sink;
mod source;
mod stomp;
mod topics;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tripletide::hub::{Hub, Intake};
use tripletide::{Error, Timestamp};

use self::endpoint::{Endpoint, Protocol};
pub(crate) use self::settings::Settings;
use crate::backoff::Backoff;

/// How long a broker may take to answer.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_MESSAGE: usize = 256 << 20;
/// The most messages that are stored or sent together.
const BATCH: usize = 8192;

/// The headers that a sink gives a message. A source reads the first two.
const ID: &str = "tripletide-id";
const ROUTE: &str = "tripletide-route";
const SEQ: &str = "seq";
const CONTENT_TYPE: &str = "content-type";

/// A message on its way from a broker or to one.
#[derive(Clone, Default)]
struct Message {
    /// As the broker spells it.
    topic: String,
    payload: Vec<u8>,
    headers: Vec<(String, String)>,
    /// What the broker calls it.
    identity: Option<String>,
    sent: Option<Timestamp>,
    partition: usize,
}

impl Message {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }
}

/// The greatest time that each partition has shown.
type Reached = BTreeMap<usize, Timestamp>;

/// A connection that messages come from. After any error it is dropped, and another is made.
trait Source: Sized {
    async fn connect(connector: &Connector) -> Result<Self>;

    /// Waits for messages, or for a change in the active partitions.
    async fn receive(&mut self, reached: Reached) -> Result<Vec<Message>>;

    /// The partitions that the watermark must wait for.
    fn active(&self) -> Vec<usize> {
        Vec::new()
    }

    /// All that has been received is now in the log.
    async fn acknowledge(&mut self, connector: &Connector) -> Result<()>;
}

/// A connection that messages go to.
trait Sink: Sized {
    async fn connect(connector: &Connector) -> Result<Self>;

    /// Returns once the broker has all of them.
    async fn send(&mut self, messages: Vec<Message>) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Source,
    Sink,
}

/// What `/connectors` shows of one.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Status {
    pub connected: bool,
    /// Why the last connection ended, until the next one works.
    pub error: Option<String>,
    pub messages: u64,
    /// Messages that had passed this way before.
    pub echoes: u64,
    pub duplicates: u64,
    pub dead_letters: u64,
}

/// One source or sink.
pub(crate) struct Connector {
    pub name: String,
    pub role: Role,
    hub: Hub,
    settings: Settings,
    endpoint: Endpoint,
    status: Mutex<Status>,
}

impl Connector {
    /// Checks all that can be checked without connecting.
    pub(crate) fn new(hub: &Hub, role: Role, name: &str, settings: &Settings) -> Result<Self, Error> {
        let kind = if role == Role::Source { "sources" } else { "sinks" };
        let invalid = |error: anyhow::Error| Error::Invalid(format!("[{kind}.{name}]: {error:#}"));
        let endpoint = Endpoint::new(settings).map_err(invalid)?;
        settings.check(role, endpoint.protocol).map_err(invalid)?;
        let (hub, settings) = (hub.clone(), settings.clone());
        let connector = Self { name: name.into(), role, hub, settings, endpoint, status: Mutex::default() };
        if role == Role::Source {
            connector.intake().map_err(invalid)?;
        }
        Ok(connector)
    }

    pub(crate) fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the broker knows this connector by, across restarts.
    fn client_id(&self) -> String {
        let role = if self.role == Role::Source { "in" } else { "out" };
        let made = || format!("tripletide-{}-{role}-{}", self.hub.identity(), topics::escape(&self.name));
        self.settings.client_id.clone().unwrap_or_else(made)
    }

    fn bookmark_name(&self, what: &str) -> String {
        format!("{} {} {what}", if self.role == Role::Source { "source" } else { "sink" }, self.name)
    }

    fn bookmark(&self, what: &str) -> Result<Option<String>> {
        Ok(tokio::task::block_in_place(|| self.hub.bookmark(&self.bookmark_name(what)))?)
    }

    fn set_bookmarks(&self, positions: impl IntoIterator<Item = (String, impl ToString)>) -> Result<()> {
        let named =
            positions.into_iter().map(|(what, position)| (self.bookmark_name(&what), position.to_string()));
        match &named.collect::<Vec<_>>()[..] {
            [] => Ok(()),
            positions => Ok(tokio::task::block_in_place(|| self.hub.set_bookmarks(positions))?),
        }
    }

    fn note_connection(&self) {
        let mut status = self.status();
        if !std::mem::replace(&mut status.connected, true) {
            tracing::info!(connector = self.name, "connected");
        }
        status.error = None;
    }

    pub(crate) fn start(self: Arc<Self>, stopping: CancellationToken) {
        tokio::spawn(stopping.run_until_cancelled_owned(async move { self.run().await }));
    }

    async fn run(&self) {
        let (mut backoff, mut intake) = (Backoff::default(), None);
        loop {
            let start = Instant::now();
            let Err(error) = match (self.role, self.endpoint.protocol) {
                (Role::Source, Protocol::Kafka) => self.consume::<kafka::Consumer>(&mut intake).await,
                (Role::Source, Protocol::Mqtt) => self.consume::<mqtt::Session>(&mut intake).await,
                (Role::Source, Protocol::Stomp) => self.consume::<stomp::Session>(&mut intake).await,
                (Role::Source, Protocol::Http) if self.settings.every.is_some() => {
                    self.consume::<http::Poller>(&mut intake).await
                }
                (Role::Source, Protocol::Http) => self.consume::<http::Listener>(&mut intake).await,
                (Role::Sink, Protocol::Kafka) => self.produce::<kafka::Producer>().await,
                (Role::Sink, Protocol::Mqtt) => self.produce::<mqtt::Session>().await,
                (Role::Sink, _) => self.produce::<stomp::Session>().await,
            };
            let error = format!("{error:#}");
            tracing::warn!(connector = self.name, error, "a connector has failed, and will try again");
            let had_worked = {
                let mut status = self.status();
                status.error = Some(error);
                std::mem::take(&mut status.connected)
            };
            intake
                .iter_mut()
                .for_each(|intake: &mut Intake| drop(tokio::task::block_in_place(|| intake.pause())));
            if had_worked && start.elapsed() > backoff.next() {
                backoff = Backoff::default();
            }
            backoff.wait().await;
        }
    }
}
