//! Talks to a server, and waits for one that is restarting or overloaded.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use reqwest::blocking::{self, RequestBuilder, Response};
use reqwest::{Certificate, Method, StatusCode, Url};
use serde::Deserialize;

use crate::console::say;
use crate::failure::Failure;

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);
/// How long a server that has been reached before may be away.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub(crate) struct ServerFlags {
    /// The server
    #[arg(long, value_name = "URL", global = true, env = "TRIPLETIDE_SERVER", default_value = "http://127.0.0.1:7878", value_parser = url)]
    server: Url,
    /// A bearer token. Other users of this machine can see a flag, but not the variable
    #[arg(long, global = true, env = "TRIPLETIDE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A certificate to trust, in PEM, in place of the system's
    #[arg(long, value_name = "FILE", global = true, env = "TRIPLETIDE_CA")]
    ca: Option<PathBuf>,
}

fn url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") });
    url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or("expected an http or https URL")
}

pub(crate) struct Client {
    http: blocking::Client,
    server: Url,
    token: Option<String>,
    has_been_reached: AtomicBool,
}

#[derive(Deserialize)]
struct Problem {
    detail: String,
}

fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl ServerFlags {
    pub(crate) fn client(self) -> Result<Client, Failure> {
        let failure = |error| Failure::Server(describe(error));
        let mut builder = blocking::Client::builder().timeout(None).connect_timeout(Duration::from_secs(10));
        let host = self.server.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
        {
            builder = builder.no_proxy();
        }
        if let Some(path) = &self.ca {
            let pem = tripletide::Input::file(path)?.read_text(16 << 20)?;
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(pem.as_bytes()).map_err(failure)?);
        } else if self.server.scheme() == "http" {
            // Loading the system's certificates takes longer than most requests.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.redirect(reqwest::redirect::Policy::none()).build().map_err(failure)?;
        Ok(Client { http, server: self.server, token: self.token, has_been_reached: AtomicBool::new(false) })
    }
}

impl Client {
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.server.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.token.iter().fold(self.http.request(method, url), RequestBuilder::bearer_auth)
    }

    pub(crate) fn get(&self, path: &[&str]) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    /// The error has the reason, and whether it may pass.
    fn try_send(&self, request: RequestBuilder) -> Result<Response, (String, bool)> {
        let response = request.send().map_err(|error| {
            let is_known = self.has_been_reached.load(Ordering::Relaxed);
            let advice = if is_known || !error.is_connect() {
                ""
            } else {
                "; start `tripletide serve`, or name another with --server"
            };
            (
                format!(
                    "cannot reach {}: {}{advice}",
                    self.server.origin().ascii_serialization(),
                    describe(error)
                ),
                is_known,
            )
        })?;
        self.has_been_reached.store(true, Ordering::Relaxed);
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let detail = response
            .json()
            .map_or_else(|_| format!("the server answered {status}"), |Problem { detail }| detail);
        Err((
            detail,
            [StatusCode::TOO_MANY_REQUESTS, StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE]
                .contains(&status),
        ))
    }

    pub(crate) fn send_once(&self, request: RequestBuilder) -> Result<Response, Failure> {
        self.try_send(request).map_err(|(cause, _)| Failure::Server(cause))
    }

    /// Sends a request that it is safe to repeat, until the server has taken or refused it.
    pub(crate) fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, Failure> {
        let (start, mut backoff) = (Instant::now(), FIRST_BACKOFF);
        loop {
            let (cause, may_pass) = match self.try_send(request()) {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            if !may_pass || start.elapsed() > PATIENCE {
                return Err(Failure::Server(cause));
            }
            if backoff == FIRST_BACKOFF {
                say(&format!("warning: {cause}; trying again"));
            }
            thread::sleep(backoff);
            backoff = LONGEST_BACKOFF.min(2 * backoff);
        }
    }

    pub(crate) fn json<T: serde::de::DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<T, Failure> {
        Self::read(self.send(request)?)
    }

    pub(crate) fn read<T: serde::de::DeserializeOwned>(response: Response) -> Result<T, Failure> {
        response.json().map_err(|error| {
            Failure::Server(format!("the server's answer is not understood: {}", describe(error)))
        })
    }

    /// Reads JSON lines that are numbered by `seq` or `offset`, and resumes after the last if the
    /// connection breaks. `take` is also told whether another line is there already.
    pub(crate) fn read_lines(
        &self,
        request: impl Fn() -> RequestBuilder,
        (mut after, follows): (Option<u64>, bool),
        mut take: impl FnMut(&str, bool) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct Line {
            #[serde(alias = "offset")]
            seq: Option<u64>,
            error: Option<Problem>,
        }
        loop {
            let resumed = || {
                request()
                    .header("accept", "application/x-ndjson")
                    .query(&[("after", after)])
                    .query(&[("follow", follows)])
            };
            let (mut lines, mut line) =
                (BufReader::with_capacity(1 << 16, self.send(resumed)?), String::new());
            let is_whole = loop {
                line.clear();
                match lines.read_line(&mut line) {
                    Ok(_) if line.ends_with('\n') => {}
                    read => break read.is_ok_and(|length| length == 0),
                }
                match serde_json::from_str(&line) {
                    Ok(Line { seq: Some(seq), .. }) => after = Some(seq),
                    Ok(Line { error: Some(Problem { detail }), .. }) => return Err(Failure::Server(detail)),
                    _ => return Err(Failure::Server("the server's answer is not understood".into())),
                }
                take(&line, lines.buffer().contains(&b'\n'))?;
            };
            if is_whole && !follows {
                return Ok(());
            }
            thread::sleep(FIRST_BACKOFF);
        }
    }
}
