//! ActiveMQ, over STOMP 1.2: a queue, or a durable subscription to a topic.

use anyhow::{Context, Result, bail};
use futures_util::{FutureExt, SinkExt, StreamExt};
use iridium_stomp::{Frame, StompCodec, StompItem};
use tokio::time::timeout;
use tokio_util::codec::Framed;
use tripletide::Timestamp;

use super::endpoint::Socket;
use super::{BATCH, Connector, LONGEST_MESSAGE, Message, PATIENCE, Reached, Role, Sink, Source};

pub(super) struct Session {
    frames: Framed<Socket, StompCodec>,
    /// `/queue/` or `/topic/`.
    kind: &'static str,
    /// Whether the broker has promised to show that it is alive.
    has_heartbeat: bool,
    /// The messages that have come and have not been given out.
    early: Vec<Frame>,
    /// Acknowledging the last message acknowledges those before it, in each destination.
    unacknowledged: Vec<(String, String)>,
}

fn checked(item: Option<std::io::Result<StompItem>>) -> Result<Option<Frame>> {
    match item.context("the connection is closed")?? {
        StompItem::Frame(frame) if frame.command == "ERROR" => {
            bail!("the broker says: {}", frame.get_header("message").unwrap_or("error"))
        }
        StompItem::Frame(frame) => Ok(Some(frame)),
        StompItem::Heartbeat => Ok(None),
    }
}

impl Session {
    async fn open(connector: &Connector) -> Result<Self> {
        let ((host, port), is_source) = (connector.endpoint.host(), connector.role == Role::Source);
        let socket = connector.endpoint.connect((host, port)).await?;
        let mut session = Self {
            frames: Framed::with_capacity(
                socket,
                StompCodec::with_max_frame_size(LONGEST_MESSAGE),
                256 << 10,
            ),
            kind: if connector.settings.queue.is_some() { "/queue/" } else { "/topic/" },
            has_heartbeat: false,
            early: Vec::new(),
            unacknowledged: Vec::new(),
        };
        let mut hello = Frame::new("CONNECT").header("accept-version", "1.2").header("host", host);
        if is_source {
            hello = hello.header("heart-beat", "0,10000").header("client-id", connector.client_id());
        }
        if let Some((user, password)) = &connector.endpoint.credentials {
            hello = hello.header("login", user).header("passcode", password);
        }
        let welcome = session.ask(hello, "CONNECTED").await?;
        session.has_heartbeat =
            welcome.get_header("heart-beat").is_some_and(|beats| !beats.starts_with("0,"));
        Ok(session)
    }

    async fn ask(&mut self, frame: Frame, answer: &str) -> Result<Frame> {
        self.frames.send(StompItem::Frame(frame)).await?;
        loop {
            match checked(self.frames.next().await)? {
                Some(frame) if frame.command == answer => return Ok(frame),
                other => self.early.extend(other),
            }
        }
    }
}

impl Source for Session {
    async fn connect(connector: &Connector) -> Result<Self> {
        let (mut session, (topic, is_subtree)) = (Self::open(connector).await?, connector.topic());
        let mut subscribe = Frame::new("SUBSCRIBE")
            .header("id", "0")
            .header("destination", [session.kind, &topic, if is_subtree { "*.>" } else { "" }].concat())
            .header("ack", "client")
            .header("activemq.prefetchSize", (2 * BATCH).to_string());
        if connector.settings.queue.is_none() {
            // The name is spelled one way for ActiveMQ Classic, and another for Artemis.
            let name = connector.client_id();
            subscribe = subscribe
                .header("activemq.subscriptionName", &name)
                .header("durable-subscription-name", name);
        }
        session.ask(subscribe.receipt("subscribed"), "RECEIPT").await.map(|_| session)
    }

    async fn receive(&mut self, _: Reached) -> Result<Vec<Message>> {
        while self.early.is_empty() {
            match timeout(PATIENCE, self.frames.next()).await {
                Ok(item) => self.early.extend(checked(item)?),
                Err(_) if self.has_heartbeat => bail!("the broker has fallen silent"),
                Err(_) => {}
            }
        }
        while self.early.len() < BATCH
            && let Some(item) = tokio::task::unconstrained(self.frames.next()).now_or_never()
        {
            self.early.extend(checked(item)?);
        }
        let message = |frame: Frame| {
            let header = |name| frame.get_header(name).map(String::from);
            let topic =
                frame.get_header("destination").unwrap_or("").trim_start_matches(self.kind).to_owned();
            self.unacknowledged.pop_if(|(last, _)| *last == topic);
            self.unacknowledged.extend(header("ack").map(|id| (topic.clone(), id)));
            let sent = frame.get_header("timestamp").and_then(|millis| millis.parse::<Timestamp>().ok());
            Message {
                topic,
                identity: header("message-id"),
                sent,
                payload: frame.body,
                headers: frame.headers,
                partition: 0,
            }
        };
        Ok(self.early.drain(..).filter(|frame| frame.command == "MESSAGE").map(message).collect())
    }

    async fn acknowledge(&mut self, _: &Connector) -> Result<()> {
        for (_, id) in self.unacknowledged.drain(..) {
            self.frames.feed(StompItem::Frame(Frame::new("ACK").header("id", id))).await?;
        }
        Ok(self.frames.flush().await?)
    }
}

impl Sink for Session {
    async fn connect(connector: &Connector) -> Result<Self> {
        Self::open(connector).await
    }

    /// In a transaction, the broker syncs once for all of them.
    async fn send(&mut self, messages: Vec<Message>) -> Result<()> {
        let frame = |command| Frame::new(command).header("transaction", "batch");
        self.frames.feed(StompItem::Frame(frame("BEGIN"))).await?;
        for Message { topic, payload, headers, .. } in messages {
            let mut send = frame("SEND")
                .header("destination", self.kind.to_owned() + &topic)
                .header("persistent", "true");
            send.headers.extend(headers);
            self.frames.feed(StompItem::Frame(send.set_body(payload))).await?;
        }
        self.ask(frame("COMMIT").receipt("sent"), "RECEIPT").await.map(drop)
    }
}
