//! The configuration file.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum_server::tls_rustls::RustlsConfig;
use reqwest::Url;
use serde::Deserialize;
use tripletide::hub::{Hub, HubOptions, Rights, StreamSettings, WallClock};
use tripletide::{Budget, Error, Input, Span};

use crate::access::{Policy, stored_digest};
use crate::connectors::{self, Connector, Role};

/// Where a server listens unless it is told otherwise.
pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7878);
/// Where a server keeps its data unless it is told otherwise.
pub const DEFAULT_DIRECTORY: &str = "tripletide-data";
const LONGEST_FILE: usize = 16 << 20;

/// How a server runs. The manual describes the file.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The data directory, if it is not [the default](DEFAULT_DIRECTORY).
    pub data: Option<PathBuf>,
    /// The address to listen on.
    pub listen: SocketAddr,
    /// The number of threads that evaluate standing queries, in each process.
    pub workers: usize,
    /// The file that declares trust filters and predictions.
    pub analyses: Option<PathBuf>,
    /// Other processes to share that work with.
    #[serde(skip)]
    pub cluster: Option<tripletide::Cluster>,
    /// Says when events arrive.
    #[serde(skip)]
    pub clock: WallClock,
    /// Whether tokens may cross a network without TLS, as they do behind a proxy that provides it.
    allow_plain_http: bool,
    /// The URLs at or under which webhooks may be.
    outgoing: Vec<String>,
    tls: Option<Tls>,
    pub(crate) streams: StreamSettings,
    pub(crate) limits: Limits,
    roles: BTreeMap<String, Rights>,
    users: BTreeMap<String, User>,
    sources: BTreeMap<String, connectors::Settings>,
    sinks: BTreeMap<String, connectors::Settings>,
    #[serde(skip)]
    file: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tls {
    certificate: PathBuf,
    key: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub query_rows: u64,
    pub query_time: Span,
    pub request_bytes: u32,
    /// How long a request waits for its turn before it is refused.
    pub wait: Span,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct User {
    roles: Vec<String>,
    tokens: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data: None,
            listen: DEFAULT_ADDRESS,
            workers: 1,
            analyses: None,
            cluster: None,
            clock: WallClock::default(),
            allow_plain_http: false,
            outgoing: Vec::new(),
            tls: None,
            streams: StreamSettings::default(),
            limits: Limits::default(),
            roles: BTreeMap::new(),
            users: BTreeMap::new(),
            sources: BTreeMap::new(),
            sinks: BTreeMap::new(),
            file: None,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let Budget { rows, time } = Budget::default();
        Self {
            query_rows: rows,
            query_time: time.into(),
            request_bytes: 256 << 20,
            wait: Span::from_micros(10_000_000),
        }
    }
}

impl Config {
    /// Reads a file of TOML. The paths in it are relative to it.
    pub fn read(file: &Path) -> Result<Self, Error> {
        let text = Input::file(file)?.read_text(LONGEST_FILE)?;
        // The parser's own message quotes the line, which may hold a token.
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            let cause = match text.lines().nth(line - 1).unwrap_or("").trim_start() {
                line if line.starts_with("tokens") => "write tokens = [\"…\"] under [users.NAME]",
                line if line.starts_with("password") || line.starts_with("token") => {
                    "a password or a token is text in quotes, under a source or a sink"
                }
                _ => error.message(),
            };
            Error::Invalid(format!("{}:{line}: {cause}", file.display()))
        })?;
        let folder = file.parent().unwrap_or(Path::new(""));
        let tls = config.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]);
        tls.chain(&mut config.data).chain(&mut config.analyses).for_each(|path| *path = folder.join(&path));
        config
            .sources
            .values_mut()
            .chain(config.sinks.values_mut())
            .for_each(|one| one.resolve_paths(folder));
        Ok(Self { file: Some(file.into()), ..config })
    }

    pub(crate) fn read_again(&self) -> Result<Self, Error> {
        let file = self
            .file
            .as_ref()
            .ok_or_else(|| Error::Invalid("the server was started without --config".into()))?;
        Ok(Self { listen: self.listen, ..Self::read(file)? })
    }

    /// Refuses a configuration that would leave the data or the tokens open to a network.
    pub(crate) fn policy(&self) -> Result<Policy, Error> {
        let (mut users, mut tokens) = (BTreeMap::new(), BTreeMap::new());
        let admin = Rights { admin: true, ..Rights::default() };
        for (name, user) in &self.users {
            let refuse = |cause: String| Error::Invalid(format!("user {name}: {cause}"));
            let rights: &mut Rights = users.entry(name.clone()).or_default();
            for role in &user.roles {
                let granted = self.roles.get(role).or((role == "admin").then_some(&admin));
                rights.absorb(granted.ok_or_else(|| refuse(format!("there is no role {role}")))?);
            }
            for token in &user.tokens {
                let earlier = tokens.insert(stored_digest(token).map_err(refuse)?, name.clone());
                if let Some(other) = earlier.filter(|other| other != name) {
                    return Err(refuse(format!("a token is also that of user {other}")));
                }
            }
        }
        let refuse = |cause: &str| {
            Err(Error::Invalid(format!("{} is not a loopback address, {cause}", self.listen.ip())))
        };
        match (self.listen.ip().to_canonical().is_loopback(), tokens.is_empty()) {
            (false, true) => {
                return refuse("and there are no tokens; add users to the file named by --config");
            }
            (false, false) if self.tls.is_none() && !self.allow_plain_http => {
                return refuse(
                    "and tokens would cross the network in the clear; add [tls], or allow_plain_http = true behind a proxy",
                );
            }
            _ => {}
        }
        let outgoing = self.outgoing.iter().map(|url| {
            let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            parsed.ok_or_else(|| Error::Invalid(format!("outgoing: {url:?} is not an http or https URL")))
        });
        Ok(Policy {
            users: (!users.is_empty()).then_some(users),
            tokens,
            outgoing: outgoing.collect::<Result<_, _>>()?,
        })
    }

    pub(crate) async fn load_tls(&self) -> Result<Option<RustlsConfig>, Error> {
        let Some(Tls { certificate, key }) = &self.tls else { return Ok(None) };
        let loaded = RustlsConfig::from_pem_file(certificate, key).await;
        loaded.map(Some).map_err(|error| {
            Error::Invalid(format!("{} and {}: {error}", certificate.display(), key.display()))
        })
    }

    pub(crate) fn connectors(&self, hub: &Hub) -> Result<Vec<Arc<Connector>>, Error> {
        let all = [(Role::Source, &self.sources), (Role::Sink, &self.sinks)].into_iter();
        let all = all.flat_map(|(role, named)| {
            named.iter().map(move |(name, one)| Connector::new(hub, role, name, one))
        });
        all.map(|connector| connector.map(Arc::new)).collect()
    }

    pub(crate) fn hub_options(&self, policy: &Policy) -> HubOptions {
        HubOptions {
            streams: self.streams.clone(),
            budget: Budget { rows: self.limits.query_rows, time: self.limits.query_time.into() },
            users: policy.users.clone(),
            clock: self.clock.clone(),
            workers: self.workers,
            cluster: self.cluster.clone(),
            ..HubOptions::default()
        }
    }
}
