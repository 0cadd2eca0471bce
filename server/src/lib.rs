//! Tripletide over HTTP, WebSocket and message brokers: a thin layer on a [`Hub`].

mod access;
mod backoff;
mod config;
mod connectors;
mod demo;
mod documents;
mod follow;
mod notifications;
mod problem;
mod request;
mod routes;
mod webhooks;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tripletide::Error;
use tripletide::hub::Hub;
use tripletide_analyses::{Analyses, Live};

use self::access::Policy;
pub use self::access::new_token;
pub use self::config::{Config, DEFAULT_ADDRESS, DEFAULT_DIRECTORY};
use self::connectors::Connector;
pub use self::demo::start_demo;
use self::request::Admission;
use self::routes::Requests;
use self::webhooks::Webhooks;

/// How long requests that are under way may take once the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);

/// What all requests share.
struct App {
    hub: Hub,
    config: Config,
    policy: watch::Sender<Arc<Policy>>,
    tls: Option<RustlsConfig>,
    admission: Admission,
    webhooks: Webhooks,
    connectors: Vec<Arc<Connector>>,
    analyses: Live,
    requests: Requests,
    stopping: CancellationToken,
}

/// A server that has its data directory and its port.
pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
}

impl Server {
    /// Opens the data directory, carries on with its queries, and takes the port.
    pub async fn bind(config: Config) -> Result<Self, Error> {
        // The client for Kafka brings a second provider, so that rustls cannot tell which is meant.
        let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
        let policy = config.policy()?;
        let tls = config.load_tls().await?;
        let analyses = config.analyses.as_deref().map(Analyses::open).transpose()?.unwrap_or_default();
        let hub = Hub::open(
            config.data.as_deref().unwrap_or(DEFAULT_DIRECTORY.as_ref()),
            config.hub_options(&policy),
        )?;
        routes::remove_unfinished_backups(hub.directory())?;
        let listener = TcpListener::bind(config.listen)
            .map_err(|error| Error::Invalid(format!("cannot listen on {}: {error}", config.listen)))?;
        listener.set_nonblocking(true)?;
        let app = App {
            connectors: config.connectors(&hub)?,
            analyses: analyses.start(&hub)?,
            hub,
            policy: watch::Sender::new(Arc::new(policy)),
            tls,
            admission: Admission::new(&config.limits),
            webhooks: Webhooks::default(),
            requests: Requests::new(),
            stopping: CancellationToken::new(),
            config,
        };
        Ok(Self { app: Arc::new(app), listener })
    }

    /// Its data.
    pub fn hub(&self) -> &Hub {
        &self.app.hub
    }

    /// The address that it listens on.
    pub fn address(&self) -> Result<SocketAddr, Error> {
        Ok(self.listener.local_addr()?)
    }

    /// The URL of its root.
    pub fn url(&self) -> Result<String, Error> {
        Ok(format!("http{}://{}", if self.app.tls.is_some() { "s" } else { "" }, self.address()?))
    }

    /// Serves until `stop` completes. Requests under way are then finished, and the hub is closed.
    pub async fn run(self, stop: impl Future<Output = ()> + Send + 'static) -> Result<(), Error> {
        let (Self { app, listener }, handle) = (self, Handle::new());
        app.hub.queries().iter().for_each(|query| Webhooks::follow(&app, query));
        app.connectors.iter().for_each(|connector| Arc::clone(connector).start(app.stopping.clone()));
        tokio::spawn({
            let (app, handle) = (Arc::clone(&app), handle.clone());
            async move {
                tokio::select! {
                    () = stop => {}
                    () = app.hub.closed() => {}
                }
                tracing::info!("stopping");
                app.stopping.cancel();
                handle.graceful_shutdown(Some(GRACE));
            }
        });
        #[cfg(unix)]
        tokio::spawn(reload_on_hangup(Arc::clone(&app)));

        let service = routes::router(&app).into_make_service();
        let server = axum_server::from_tcp(listener)?.handle(handle);
        let served = match app.tls.clone() {
            Some(tls) => {
                server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(service).await
            }
            None => server.acceptor(NoDelayAcceptor).serve(service).await,
        };
        let failure = (!app.hub.is_open()).then(|| app.hub.failure().unwrap_or(Error::Stopped));
        tokio::task::spawn_blocking(move || app.hub.close()).await.map_err(|_| Error::Stopped)??;
        failure.map_or(Ok(served?), Err)
    }
}

impl App {
    /// Reads again the users, the roles, the outgoing URLs and the certificate. After an error, nothing has changed.
    async fn reload(&self) -> Result<(), Error> {
        static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        let config = self.config.read_again()?;
        let (policy, tls) = (Arc::new(config.policy()?), config.load_tls().await?);
        if self.policy.borrow().users.is_some() && policy.users.is_none()
            || self.tls.is_some() != tls.is_some()
        {
            return Err(Error::Invalid(
                "to do without users, or to turn TLS on or off, restart the server".into(),
            ));
        }
        self.tls.iter().zip(tls).for_each(|(current, new)| current.reload_from_config(new.get_inner()));
        // Tokens go first, so that one that has been withdrawn never has the new rights.
        self.policy.send_replace(Arc::clone(&policy));
        let hub = self.hub.clone();
        tokio::task::spawn_blocking(move || hub.set_users(policy.users.clone()))
            .await
            .map_err(|_| Error::Stopped)??;
        tracing::info!("the configuration has been read again");
        Ok(())
    }
}

#[cfg(unix)]
async fn reload_on_hangup(app: Arc<App>) -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut hangups = signal(SignalKind::hangup())?;
    while let Some(Some(())) = app.stopping.run_until_cancelled(hangups.recv()).await {
        if let Err(error) = app.reload().await {
            tracing::error!(%error, "the configuration stays as it was");
        }
    }
    Ok(())
}
