//! Posts each report of a query to its webhook, in order and at least once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use reqwest::{Client, redirect};
use serde_json::json;
use tokio::task::AbortHandle;
use tripletide::Error;
use tripletide::hub::{Hub, Next, Numbered, QueryDescription, Reports};

use crate::backoff::Backoff;
use crate::follow::Follower;
use crate::notifications::{SUBSCRIPTION, delivery};
use crate::problem::Problem;
use crate::{App, documents};

const LONGEST_REQUEST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Webhooks {
    client: OnceLock<Result<Client, String>>,
    couriers: Mutex<HashMap<String, Post>>,
}

struct Post {
    url: String,
    task: AbortHandle,
    /// Why the last attempt failed, if it did.
    error: Option<String>,
}

impl Webhooks {
    fn couriers(&self) -> MutexGuard<'_, HashMap<String, Post>> {
        self.couriers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts, redirects or ends a query's deliveries, as its settings now say.
    pub(crate) fn follow(app: &Arc<App>, query: &QueryDescription) {
        let (mut couriers, url) = (app.webhooks.couriers(), query.settings.webhook.as_ref());
        if couriers.get(&query.name).is_some_and(|post| Some(&post.url) == url && !post.task.is_finished()) {
            return;
        }
        couriers.remove(&query.name).inspect(|post| post.task.abort());
        if let Some(url) = url.cloned() {
            let hub = query.owner.as_ref().map_or_else(|| app.hub.clone(), |owner| app.hub.as_user(owner));
            let courier = Courier { app: Arc::clone(app), hub, name: query.name.clone(), url: url.clone() };
            let task =
                tokio::spawn(app.stopping.clone().run_until_cancelled_owned(courier.run())).abort_handle();
            couriers.insert(query.name.clone(), Post { url, task, error: None });
        }
    }

    pub(crate) fn forget(&self, query: &str) {
        self.couriers().remove(query).inspect(|post| post.task.abort());
    }

    pub(crate) fn error(&self, query: &str) -> Option<String> {
        self.couriers().get(query)?.error.clone()
    }

    /// A redirect or a proxy would take a request where no administrator has allowed it.
    fn client(&self) -> Result<&Client, String> {
        let build = || {
            Client::builder().redirect(redirect::Policy::none()).no_proxy().timeout(LONGEST_REQUEST).build()
        };
        self.client.get_or_init(|| build().map_err(|error| error.to_string())).as_ref().map_err(String::clone)
    }
}

/// The content of a request.
#[derive(Clone)]
struct Letter {
    media_type: &'static str,
    action: Option<String>,
    body: Vec<u8>,
}

impl Letter {
    fn json(body: Vec<u8>) -> Self {
        Self { media_type: "application/json", action: None, body }
    }

    fn soap(report: &Numbered) -> std::io::Result<Self> {
        let (media_type, action, body) = delivery(report).map_err(std::io::Error::other)?;
        Ok(Self { media_type, action: Some(action), body: body.into() })
    }
}

struct Courier {
    app: Arc<App>,
    /// With the rights of the query's owner.
    hub: Hub,
    name: String,
    url: String,
}

impl Courier {
    async fn run(self) {
        let mut backoff = Backoff::default();
        loop {
            let Err(problem) = self.deliver_all().await;
            self.note(Some(problem.detail.clone()));
            match problem.status {
                StatusCode::NOT_FOUND => return,
                StatusCode::CONFLICT => return self.tell(&problem).await.unwrap_or(()),
                _ => backoff.wait().await,
            }
        }
    }

    async fn deliver_all(&self) -> Result<std::convert::Infallible, Problem> {
        let query = self.hub.describe(&self.name)?;
        let (hub, name, notify) = (self.hub.clone(), self.name.clone(), query.definition.notify);
        let after = query.acknowledged.max(query.removed);
        let reports = tokio::task::spawn_blocking(move || hub.reports(&name, Some(after))).await??;
        if query.acknowledged < after {
            self.tell(&Error::Gone { what: "reports", first: after + 1 }.into()).await?;
            acknowledge(&reports, after)?;
        }
        let is_soap = self.name.starts_with(SUBSCRIPTION);
        let mut follower = Follower::new(reports, move |reports| match is_soap {
            true => reports.iter().map(|report| Ok((report.seq, Letter::soap(report)?))).collect(),
            false => documents::reports(notify, reports)
                .map(|all| all.into_iter().map(|(seq, body)| (seq, Letter::json(body))).collect::<Vec<_>>()),
        });
        loop {
            let Next::Items(bodies) = follower.next(Duration::from_secs(3600)).await? else { continue };
            let reports = follower.feed()?;
            for (seq, body) in bodies.into_iter().flatten() {
                self.post(Some(seq), body, || reports.check().map(drop)).await?;
                acknowledge(reports, seq)?;
            }
        }
    }

    /// WS-Notification has no message for this.
    async fn tell(&self, problem: &Problem) -> Result<(), Problem> {
        if self.name.starts_with(SUBSCRIPTION) {
            return Ok(());
        }
        let body = json!({"query": self.name, "error": problem.to_json()}).to_string();
        self.post(None, Letter::json(body.into()), || Ok(())).await
    }

    /// Tries until the receiver answers 2xx, for as long as the report `may_be_sent`.
    async fn post(
        &self,
        seq: Option<u64>,
        body: Letter,
        may_be_sent: impl Fn() -> Result<(), Error>,
    ) -> Result<(), Problem> {
        let mut backoff = Backoff::default();
        loop {
            may_be_sent()?;
            let failure = self.attempt(seq, body.clone()).await.err();
            self.note(failure.clone());
            let Some(error) = failure else { return Ok(()) };
            tracing::warn!(query = self.name, seq, error, "a webhook has failed, and will be tried again");
            backoff.wait().await;
        }
    }

    async fn attempt(&self, seq: Option<u64>, letter: Letter) -> Result<(), String> {
        let url = self.app.policy.borrow().check_outgoing(&self.url).map_err(|problem| problem.detail)?;
        let request =
            self.app.webhooks.client()?.post(url).header(CONTENT_TYPE, letter.media_type).body(letter.body);
        let request = letter
            .action
            .iter()
            .fold(request, |request, action| request.header("soapaction", format!("\"{action}\"")));
        let request = seq.into_iter().fold(request, |request, seq| request.header("tripletide-seq", seq));
        // A URL may hold a secret.
        let response = request
            .send()
            .await
            .map_err(|error| format!("{:#}", anyhow::Error::from(error.without_url())))?;
        if response.status().is_success() {
            Ok(())
        } else {
            Err(format!("the receiver answered {}", response.status()))
        }
    }

    fn note(&self, error: Option<String>) {
        if let Some(post) = self.app.webhooks.couriers().get_mut(&self.name) {
            post.error = error;
        }
    }
}

fn acknowledge(reports: &Reports, seq: u64) -> Result<(), Error> {
    tokio::task::block_in_place(|| reports.acknowledge(seq))
}
