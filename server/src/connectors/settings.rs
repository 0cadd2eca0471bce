//! A source or a sink, as the configuration file has it.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use tripletide::hub::RecordSettings;
use tripletide::{Format, RdfFormat, Span, subtree_prefix};
use tripletide_datasets::PacketEncoding;

use super::Role;
use super::endpoint::Protocol;

const BASE32_PACKET: &str = "packet-base32";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub url: String,
    /// A category path, or a subtree of them.
    pub topic: Option<String>,
    /// For ActiveMQ, in place of a topic.
    pub queue: Option<String>,
    pub stream: Option<String>,
    /// For a sink, in place of a stream.
    pub query: Option<String>,
    pub format: Option<String>,
    /// Its `mapping` is the path of a file.
    pub records: Option<RecordSettings>,
    pub dead_letters: Option<String>,
    /// How often a resource is polled.
    pub every: Option<Span>,
    /// The silence after which a partition of Kafka no longer holds up the watermark.
    pub idle_after: Option<Span>,
    pub client_id: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub password_file: Option<PathBuf>,
    pub token: Option<String>,
    pub sasl: Option<Sasl>,
    /// The certificates to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// Our own certificate and its key, for a broker that asks for them.
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// Whether credentials may cross a network without TLS.
    pub allow_plain: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Sasl {
    Plain,
    #[serde(rename = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512")]
    ScramSha512,
}

/// It holds secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Settings").finish_non_exhaustive()
    }
}

impl Settings {
    pub(crate) fn resolve_paths(&mut self, folder: &Path) {
        let paths = [&mut self.password_file, &mut self.ca, &mut self.certificate, &mut self.key];
        paths.into_iter().flatten().for_each(|path| *path = folder.join(&path));
        let mapping = self.records.as_mut().and_then(|records| records.mapping.as_mut());
        mapping.into_iter().for_each(|path| *path = folder.join(&path).to_string_lossy().into_owned());
    }

    /// The category path of its topic or queue.
    pub(super) fn path(&self) -> &str {
        [&self.topic, &self.queue, &self.stream, &self.query]
            .into_iter()
            .find_map(Option::as_deref)
            .unwrap_or("")
    }

    pub(super) fn stream(&self) -> &str {
        self.stream.as_deref().unwrap_or(self.path())
    }

    pub(super) fn format(&self) -> Result<Option<Format>> {
        let name = self.format.as_deref().map(|name| match name {
            "nquads" => "nq",
            BASE32_PACKET => "packet",
            name => name,
        });
        name.map(str::parse).transpose().map_err(|expected| anyhow::anyhow!("format: {expected}"))
    }

    pub(super) fn packet_encoding(&self) -> PacketEncoding {
        if self.format.as_deref() == Some(BASE32_PACKET) {
            PacketEncoding::Base32
        } else {
            PacketEncoding::Json
        }
    }

    pub(super) fn check(&self, role: Role, protocol: Protocol) -> Result<()> {
        let (is_source, is_http) = (role == Role::Source, protocol == Protocol::Http);
        let misplaced = [
            ("topic", self.topic.is_some() && is_http),
            ("queue", self.queue.is_some() && (protocol != Protocol::Stomp || self.topic.is_some())),
            ("query", self.query.is_some() && (is_source || self.stream.is_some())),
            ("format", self.format.is_some() && self.query.is_some()),
            ("records", self.records.is_some() && !is_source),
            ("dead_letters", self.dead_letters.is_some() && !is_source),
            ("every", self.every.is_some() && !is_http),
            ("token", self.token.is_some() && !is_http),
            ("idle_after", self.idle_after.is_some() && (protocol != Protocol::Kafka || !is_source)),
            ("sasl", self.sasl.is_some() && protocol != Protocol::Kafka),
        ];
        if let Some((name, _)) = misplaced.iter().find(|(_, is_misplaced)| *is_misplaced) {
            bail!("`{name}` has no meaning here");
        }
        ensure!(is_source || !is_http, "to post reports over HTTP, give the query a webhook");
        ensure!(!self.path().is_empty(), "give a `stream`{}", if is_http { "" } else { " or a `topic`" });
        ensure!(self.every != Some(Span::ZERO), "`every` must be more than no time");
        let (of_topics, of_streams) =
            (subtree_prefix(self.path()).is_some(), subtree_prefix(self.stream()).is_some());
        match role {
            Role::Source => {
                ensure!(!of_streams || of_topics && !is_http, "a subtree of streams needs one of topics")
            }
            Role::Sink => ensure!(
                !of_topics || of_streams && self.query.is_none(),
                "a subtree of topics needs one of streams"
            ),
        }
        let format = self.format()?;
        let is_written = matches!(
            format,
            None | Some(
                Format::Jelly
                    | Format::Xml
                    | Format::Packet
                    | Format::Rdf(RdfFormat::NQuads | RdfFormat::TriG)
            )
        );
        ensure!(
            is_source || is_written,
            "a sink's format is nquads, trig, jelly, xml, packet or {BASE32_PACKET}"
        );
        Ok(())
    }
}
