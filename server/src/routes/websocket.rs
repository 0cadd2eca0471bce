//! `/subscribe`: SEPA's SPARQL 1.1 Subscribe messages, for subscriptions that end with their connection.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tripletide::hub::{Definition, Next, Notify, Numbered, Overflow, QuerySettings, Reports};
use tripletide::{Row, Timestamp};
use tripletide_datasets::json::results;

use super::Answer;
use crate::access::Caller;
use crate::follow::Follower;
use crate::problem::Problem;
use crate::request::header;
use crate::{App, documents};

const LONGEST_MESSAGE: usize = 1 << 20;
const MOST_SUBSCRIPTIONS: usize = 10_000;
/// A peer is taken for dead if it answers no ping, or takes no message, for this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// To close a socket with unread data resets it, and the peer may then never read why.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Request {
    Subscribe(Box<Subscribe>),
    Unsubscribe { spuid: String },
}

/// `sparql`, `alias` and `authorization` are SEPA's. The rest are as in `PUT /queries/{name}`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Subscribe {
    sparql: String,
    alias: Option<String>,
    authorization: Option<String>,
    stream: Option<String>,
    window: Option<String>,
    from: Option<String>,
    #[serde(default)]
    notify: Notify,
    rate: Option<f64>,
    #[serde(default)]
    overflow: Overflow,
}

pub(super) async fn upgrade(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    socket: WebSocketUpgrade,
) -> Answer {
    // A browser cannot set this header, so each message can carry a token instead.
    let authorization = header(&headers, AUTHORIZATION).map(String::from);
    authorization.as_deref().map(|given| Caller::admit(&app, Some(given))).transpose()?;
    let socket =
        socket.max_message_size(LONGEST_MESSAGE).max_frame_size(LONGEST_MESSAGE).read_buffer_size(4096);
    Ok(socket.on_upgrade(|socket| converse(socket, app, authorization)))
}

struct Connection {
    app: Arc<App>,
    authorization: Option<String>,
    subscriptions: HashMap<String, AbortOnDropHandle<()>>,
    /// Messages, each with its subscription, and whether it is that one's last.
    outbox: mpsc::Sender<(Arc<str>, String, bool)>,
}

async fn converse(mut socket: WebSocket, app: Arc<App>, authorization: Option<String>) {
    let (outbox, mut outgoing) = mpsc::channel(1);
    let mut connection =
        Connection { app: Arc::clone(&app), authorization, subscriptions: HashMap::new(), outbox };
    let (mut pings, mut heard) = (interval_at(Instant::now() + PATIENCE / 3, PATIENCE / 3), Instant::now());
    loop {
        let message = tokio::select! {
            received = socket.recv() => {
                heard = Instant::now();
                match received {
                    Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                        Message::text(connection.obey(&message.into_data()).await)
                    }
                    Some(Ok(_)) => continue,
                    Some(Err(error)) => {
                        let refusal = CloseFrame { code: close_code::POLICY, reason: error.to_string().into() };
                        drop(connection);
                        if let Ok(Ok(())) = timeout(PATIENCE, socket.send(Message::Close(Some(refusal)))).await {
                            sleep(LINGER).await;
                        }
                        return;
                    }
                    None => return,
                }
            }
            Some((spuid, text, is_last)) = outgoing.recv() => {
                if !connection.subscriptions.contains_key(&*spuid) {
                    continue;
                }
                is_last.then(|| connection.subscriptions.remove(&*spuid));
                Message::text(text)
            }
            _ = pings.tick() => if heard.elapsed() > PATIENCE { return } else { Message::Ping(Default::default()) },
            () = app.stopping.cancelled() => Message::Close(None),
        };
        let is_last = matches!(message, Message::Close(_));
        if !matches!(timeout(PATIENCE, socket.send(message)).await, Ok(Ok(()))) || is_last {
            return;
        }
    }
}

fn failure(problem: &Problem, alias: Option<&str>, spuid: Option<&str>) -> String {
    let code = problem.status.canonical_reason().unwrap_or("error").to_lowercase().replace(' ', "_");
    let mut message =
        json!({"error": code, "error_description": problem.detail, "status_code": problem.status.as_u16()});
    [("alias", alias), ("spuid", spuid)]
        .into_iter()
        .filter(|(_, value)| value.is_some())
        .for_each(|(name, value)| message[name] = value.into());
    message.to_string()
}

impl Connection {
    /// Gives the answer.
    async fn obey(&mut self, message: &[u8]) -> String {
        let value = serde_json::from_slice::<Value>(message);
        let alias =
            value.as_ref().ok().and_then(|value| value["subscribe"]["alias"].as_str()).map(String::from);
        let answer = match value.and_then(serde_json::from_value) {
            Ok(Request::Subscribe(request)) => self.subscribe(*request).await,
            Ok(Request::Unsubscribe { spuid }) => match self.subscriptions.remove(&spuid) {
                Some(_) => Ok(json!({"unsubscribed": {"spuid": spuid}}).to_string()),
                None => {
                    Err(tripletide::Error::NotFound(format!("this connection has no subscription {spuid}"))
                        .into())
                }
            },
            Err(error) => Err(Problem::bad_request(format!(
                r#"send {{"subscribe": {{"sparql": …}}}} or {{"unsubscribe": {{"spuid": …}}}}: {error}"#
            ))),
        };
        answer.unwrap_or_else(|problem| failure(&problem, alias.as_deref(), None))
    }

    /// Gives the notification with sequence 0, which for a live view has its first rows.
    async fn subscribe(&mut self, request: Subscribe) -> Result<String, Problem> {
        let Subscribe { sparql, alias, authorization, stream, window, from, notify, rate, overflow } =
            request;
        let caller = Caller::admit(&self.app, authorization.as_deref().or(self.authorization.as_deref()))?;
        if self.subscriptions.len() >= MOST_SUBSCRIPTIONS {
            return Err(Problem::bad_request(format!(
                "a connection may have up to {MOST_SUBSCRIPTIONS} subscriptions"
            )));
        }
        let from = from.map(|from| from.parse::<Timestamp>()).transpose().map_err(Problem::bad_request)?;
        let (definition, settings) = (
            Definition { text: sparql, stream, window, from, notify },
            QuerySettings { rate, overflow, ..QuerySettings::default() },
        );
        let reports = caller.call(move |hub| hub.subscribe(definition, settings)).await?;
        let query = reports.describe();
        let notifier = Notifier {
            spuid: query.name.as_str().into(),
            alias,
            notify,
            skipped: if query.streams.is_empty() { query.seq.min(1) } else { 0 },
        };
        let mut follower = Follower::new(reports, {
            let notifier = notifier.clone();
            move |reports: Vec<Numbered>| {
                reports.iter().map(|numbered| notifier.of_report(numbered)).collect()
            }
        });
        let mut first = vec![notifier.notification(0, &query.variables, [&[], &[]], None)?];
        if notifier.skipped > 0
            && let Next::Items(mut texts) = follower.next(PATIENCE).await?
        {
            first = texts.pop().unwrap_or(first);
        }
        let later = first.split_off(1);
        let task = tokio::spawn(forward(caller, follower, later, notifier, self.outbox.clone()));
        self.subscriptions.insert(query.name, AbortOnDropHandle::new(task));
        Ok(first.remove(0))
    }
}

async fn forward(
    caller: Caller,
    mut follower: Follower<Reports, Vec<String>>,
    mut texts: Vec<String>,
    Notifier { spuid, alias, .. }: Notifier,
    outbox: mpsc::Sender<(Arc<str>, String, bool)>,
) {
    let send_all = async {
        loop {
            for text in texts.drain(..) {
                let _ = outbox.send((Arc::clone(&spuid), text, false)).await;
            }
            match follower.next(Duration::from_secs(3600)).await {
                Ok(Next::Items(rendered)) => texts.extend(rendered.into_iter().flatten()),
                Ok(_) => {}
                Err(problem) => return problem,
            }
        }
    };
    let problem = tokio::select! {
        biased;
        problem = caller.dismissed() => problem,
        problem = send_all => problem,
    };
    let _ = outbox.send((Arc::clone(&spuid), failure(&problem, alias.as_deref(), Some(&spuid)), true)).await;
}

#[derive(Clone)]
struct Notifier {
    spuid: Arc<str>,
    alias: Option<String>,
    notify: Notify,
    /// 1 if the first report is the first notification, whose sequence is 0.
    skipped: u64,
}

impl Notifier {
    fn of_report(&self, numbered: &Numbered) -> io::Result<String> {
        let Numbered { seq, report, .. } = numbered;
        let rows = [&report.rows[..], report.removed.as_deref().unwrap_or_default()];
        self.notification(seq - self.skipped, &report.heading.variables, rows, Some(numbered))
    }

    fn notification(
        &self,
        sequence: u64,
        variables: &[String],
        [added, removed]: [&[Row]; 2],
        numbered: Option<&Numbered>,
    ) -> io::Result<String> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Notification<'a, R> {
            spuid: &'a str,
            sequence: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            alias: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            time: Option<String>,
            added_results: R,
            removed_results: R,
            #[serde(skip_serializing_if = "Option::is_none")]
            events: Option<Vec<documents::EventDocument>>,
        }
        let notification = Notification {
            spuid: &self.spuid,
            sequence,
            alias: self.alias.as_deref(),
            time: numbered.map(|numbered| numbered.report.time.to_string()),
            added_results: results(variables, added),
            removed_results: results(variables, removed),
            events: documents::events(self.notify, numbered.map_or(&[], |numbered| &numbered.events))?,
        };
        Ok(serde_json::to_string(&HashMap::from([("notification", notification)]))?)
    }
}
