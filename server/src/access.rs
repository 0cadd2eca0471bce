//! Who is calling, and whether the call may come from where it does.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri};
use reqwest::Url;
use tripletide::Error;
use tripletide::hub::{Hub, Rights};

use crate::App;
use crate::problem::Problem;
use crate::request::header;

const DIGEST_PREFIX: &str = "sha256:";
const SHORTEST_TOKEN: usize = 16;

/// The part of the configuration that can change while the server runs.
pub(crate) struct Policy {
    /// Without users, there are no tokens, and every caller may do everything.
    pub users: Option<BTreeMap<String, Rights>>,
    /// The user of each token, by its digest, so that a search takes no longer for a near miss.
    pub tokens: BTreeMap<Vec<u8>, String>,
    pub outgoing: Vec<Url>,
}

fn digest_of(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().into()
}

/// The digest of a token as the configuration has it: as itself, or as its digest.
pub(crate) fn stored_digest(entry: &str) -> Result<Vec<u8>, String> {
    match entry.strip_prefix(DIGEST_PREFIX) {
        Some(digits) => hex::decode(digits)
            .ok()
            .filter(|bytes| bytes.len() == 32)
            .ok_or("a SHA-256 digest has 64 hexadecimal digits".into()),
        None if entry.len() < SHORTEST_TOKEN => {
            Err(format!("a token needs at least {SHORTEST_TOKEN} characters; `tripletide token` makes one"))
        }
        None => Ok(digest_of(entry)),
    }
}

/// A random token, and the digest that stands for it in the configuration.
pub fn new_token() -> Result<(String, String), Error> {
    let mut bytes = [0; 24];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|error| Error::Invalid(format!("the system gives no random numbers: {error}")))?;
    let token = hex::encode(bytes);
    let entry = format!("{DIGEST_PREFIX}{}", hex::encode(digest_of(&token)));
    Ok((token, entry))
}

impl Policy {
    /// Turns away what a web page of another origin has made a browser send. Without tokens, that
    /// includes a page whose name has been made to resolve to this machine.
    pub(crate) fn check_origin(&self, uri: &Uri, headers: &HeaderMap) -> Result<(), Problem> {
        let refuse = |detail: &str| Err(Problem::new(StatusCode::FORBIDDEN, detail));
        let authority = uri.authority().cloned().or_else(|| header(headers, HOST)?.parse::<Authority>().ok());
        let is_local = authority.as_ref().is_some_and(|authority| {
            let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
            authority.host().eq_ignore_ascii_case("localhost")
                || address.is_ok_and(|address| address.to_canonical().is_loopback())
        });
        if self.users.is_none() && !is_local {
            return refuse("without tokens, this server answers only to localhost and loopback addresses");
        }
        let is_own = |origin: &str| {
            origin
                .parse::<Uri>()
                .is_ok_and(|origin| origin.scheme().is_some() && origin.authority() == authority.as_ref())
        };
        let is_foreign = headers.get_all(ORIGIN).iter().any(|origin| !origin.to_str().is_ok_and(is_own));
        // A browser sends no Origin for an image or a script, but does say where the request is from.
        let is_embedded = matches!(header(headers, "sec-fetch-site"), Some("cross-site" | "same-site"))
            && header(headers, "sec-fetch-dest") != Some("document");
        if is_foreign || is_embedded { refuse("requests from other web origins are refused") } else { Ok(()) }
    }

    /// Fails unless an administrator has allowed requests to this URL.
    pub(crate) fn check_outgoing(&self, url: &str) -> Result<Url, Problem> {
        let url = Url::parse(url)
            .map_err(|error| Problem::bad_request(format!("the webhook is not a URL: {error}")))?;
        let covers = |allowed: &Url| {
            let rest =
                url.path().strip_prefix(allowed.path().trim_end_matches('/')).map(str::to_ascii_lowercase);
            // Some servers take these for separators, and would then leave the allowed path.
            let stays_within = |rest: String| {
                (rest.is_empty() || rest.starts_with('/'))
                    && !["%2f", "%5c", ";"].iter().any(|escape| rest.contains(escape))
            };
            url.origin() == allowed.origin() && rest.is_some_and(stays_within)
        };
        if self.outgoing.iter().any(covers) {
            return Ok(url);
        }
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            "the webhook is not under any URL in `outgoing` in the server's configuration",
        ))
    }
}

/// One who has been let in.
#[derive(Clone)]
pub(crate) struct Caller {
    pub app: Arc<App>,
    /// With the caller's rights.
    pub hub: Hub,
    /// The digest of the token, and its user.
    identity: Option<(Vec<u8>, String)>,
}

impl Caller {
    pub(crate) fn admit(app: &Arc<App>, authorization: Option<&str>) -> Result<Self, Problem> {
        let policy = app.policy.borrow();
        if policy.users.is_none() {
            return Ok(Self { app: Arc::clone(app), hub: app.hub.clone(), identity: None });
        }
        let bearer = authorization
            .and_then(|value| value.trim().split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, token) = bearer.ok_or_else(|| {
            Problem::new(StatusCode::UNAUTHORIZED, "send a token, as Authorization: Bearer TOKEN")
        })?;
        let digest = digest_of(token.trim());
        let user = policy.tokens.get(&digest).ok_or_else(Self::invalid)?;
        Ok(Self { app: Arc::clone(app), hub: app.hub.as_user(user), identity: Some((digest, user.clone())) })
    }

    fn invalid() -> Problem {
        Problem::new(StatusCode::UNAUTHORIZED, "the token is not valid, or has been withdrawn")
    }

    /// Completes when the caller's token is withdrawn or the server stops, and says which.
    pub(crate) async fn dismissed(&self) -> Problem {
        let is_out = |policy: &Arc<Policy>| match &self.identity {
            Some((digest, user)) => policy.tokens.get(digest) != Some(user),
            None => policy.users.is_some(),
        };
        let mut policy = self.app.policy.subscribe();
        tokio::select! {
            _ = policy.wait_for(is_out) => Self::invalid(),
            () = self.app.stopping.cancelled() => Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping"),
        }
    }

    /// Calls the hub, which may block.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Hub) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Problem> {
        let hub = self.hub.clone();
        Ok(tokio::task::spawn_blocking(move || work(&hub)).await??)
    }
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        Self::admit(app, header(&parts.headers, AUTHORIZATION))
    }
}
