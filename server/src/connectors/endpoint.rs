//! Where a connector connects to, how, and as whom.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tokio_util::either::Either;

use super::Settings;

pub(super) type Socket = Either<TcpStream, TlsStream<TcpStream>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Kafka,
    Mqtt,
    Stomp,
    Http,
}

pub(super) struct Endpoint {
    pub protocol: Protocol,
    /// For Kafka, several brokers to start from.
    pub urls: Vec<Url>,
    pub tls: Option<Arc<ClientConfig>>,
    pub credentials: Option<(String, String)>,
    default_port: u16,
}

impl Endpoint {
    /// No error quotes the URL, which may hold a secret.
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let (scheme, rest) = settings.url.split_once("://").unwrap_or_default();
        let (protocol, has_tls, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "kafka" => (Protocol::Kafka, false, 9092),
            "kafkas" => (Protocol::Kafka, true, 9093),
            "mqtt" => (Protocol::Mqtt, false, 1883),
            "mqtts" => (Protocol::Mqtt, true, 8883),
            "stomp" => (Protocol::Stomp, false, 61613),
            "stomps" => (Protocol::Stomp, true, 61614),
            "http" => (Protocol::Http, false, 80),
            "https" => (Protocol::Http, true, 443),
            _ => bail!(
                "`url` starts with kafka://, mqtt://, stomp:// (for ActiveMQ) or http://, with an s for TLS"
            ),
        };
        let hosts = rest.split(|letter| letter == ',' && protocol == Protocol::Kafka);
        let urls = hosts.map(|rest| Url::parse(&format!("{scheme}://{}", rest.trim())));
        let urls = urls.collect::<Result<Vec<_>, _>>().context("`url` is not valid")?;
        for url in &urls {
            ensure!(url.has_host(), "`url` has no host");
            ensure!(
                url.username().is_empty() && url.password().is_none(),
                "give `user` and `password` apart from `url`"
            );
            ensure!(
                protocol == Protocol::Http || matches!(url.path(), "" | "/"),
                "give `topic` apart from `url`"
            );
        }

        let read = |path: &Path| std::fs::read_to_string(path).with_context(|| path.display().to_string());
        let from_file = settings.password_file.as_deref().map(read).transpose()?;
        let password =
            settings.password.clone().or(from_file.map(|text| text.trim_end_matches(['\r', '\n']).into()));
        ensure!(password.is_none() || settings.user.is_some(), "a password needs a `user`");
        let is_exposed =
            !has_tls && !urls.iter().all(is_loopback) && (password.is_some() || settings.token.is_some());
        ensure!(
            !is_exposed || settings.allow_plain,
            "credentials would cross the network in the clear; use {scheme}s://, or allow_plain = true"
        );
        ensure!(
            has_tls || settings.ca.is_none() && settings.certificate.is_none(),
            "certificates need {scheme}s://"
        );
        let credentials = settings.user.clone().map(|user| (user, password.unwrap_or_default()));
        Ok(Self {
            protocol,
            urls,
            tls: has_tls.then(|| tls(settings)).transpose()?,
            credentials,
            default_port,
        })
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = String> {
        self.urls.iter().map(|url| {
            format!("{}:{}", url.host_str().unwrap_or(""), url.port().unwrap_or(self.default_port))
        })
    }

    /// Each host, without any brackets, and its port.
    pub(super) fn hosts(&self) -> impl Iterator<Item = (&str, u16)> {
        self.urls.iter().map(|url| (host(url), url.port().unwrap_or(self.default_port)))
    }

    pub(super) fn host(&self) -> (&str, u16) {
        self.hosts().next().unwrap_or_default()
    }

    pub(super) async fn connect(&self, (host, port): (&str, u16)) -> Result<Socket> {
        let socket = TcpStream::connect((host, port)).await.with_context(|| format!("{host}:{port}"))?;
        socket.set_nodelay(true)?;
        let Some(tls) = self.tls.clone() else { return Ok(Either::Left(socket)) };
        Ok(Either::Right(TlsConnector::from(tls).connect(host.to_owned().try_into()?, socket).await?))
    }
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or("").trim_matches(['[', ']'])
}

fn is_loopback(url: &Url) -> bool {
    host(url) == "localhost" || host(url).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.with_context(|| path.display().to_string())?;
    ensure!(!all.is_empty(), "{} has no certificate in PEM", path.display());
    Ok(all)
}

fn tls(settings: &Settings) -> Result<Arc<ClientConfig>> {
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    let builder = match &settings.ca {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            certificates(path)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
            builder.with_root_certificates(roots)
        }
        None => builder.with_platform_verifier()?,
    };
    Ok(Arc::new(match (&settings.certificate, &settings.key) {
        (Some(certificate), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key).with_context(|| key.display().to_string())?;
            builder.with_client_auth_cert(certificates(certificate)?, key)?
        }
        (None, None) => builder.with_no_client_auth(),
        _ => bail!("`certificate` and `key` go together"),
    }))
}
