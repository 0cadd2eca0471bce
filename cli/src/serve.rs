//! `tripletide serve`, and the commands that those who run it need: `token`, `backup` and `restore`.

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tripletide::hub::Hub;
use tripletide_server::{Config, DEFAULT_DIRECTORY, Server, new_token, start_demo};

use crate::client::ServerFlags;
use crate::cluster::{ClusterFlags, Role};
use crate::console::say;
use crate::failure::Failure;
use crate::inputs::workers;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The data directory, which is made if need be [default: tripletide-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Start with a live sample stream and queries, in a directory that is removed at the end
    #[arg(long, conflicts_with_all = ["data", "config"])]
    demo: bool,
    /// Where to listen; port 0 is any free one [default: 127.0.0.1:7878]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// A file of TOML with users, TLS, limits and allowed webhooks
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A file of TOML with trust filters and predictions
    #[arg(long, value_name = "FILE")]
    analyses: Option<PathBuf>,
    /// Threads that evaluate standing queries [default: 1]
    #[arg(long, value_name = "N", value_parser = workers())]
    workers: Option<u16>,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// How much to log: as text on a terminal, and otherwise as JSON lines
    #[arg(long, value_name = "off|error|warn|info|debug", default_value = "info")]
    log: LevelFilter,
}

fn address(text: &str) -> io::Result<SocketAddr> {
    let addresses: Vec<_> = std::net::ToSocketAddrs::to_socket_addrs(text)?.collect();
    addresses.iter().min_by_key(|address| address.is_ipv6()).copied().ok_or(io::ErrorKind::NotFound.into())
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let Role::Lead(cluster) = arguments.cluster.take_role(std::iter::empty())? else { return Ok(()) };
    let mut config = arguments.config.as_deref().map_or_else(|| Ok(Config::default()), Config::read)?;
    let scratch = arguments.demo.then(tempfile::tempdir).transpose()?;
    config.data = scratch.as_ref().map(|scratch| scratch.path().into()).or(arguments.data).or(config.data);
    config.analyses = arguments.analyses.or(config.analyses);
    config.listen = arguments.listen.unwrap_or(config.listen);
    (config.workers, config.cluster) = (arguments.workers.map_or(config.workers, usize::from), cluster);
    // A log that cannot be written, as on a full disk, must not stop the server.
    let log = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let log = if io::stderr().is_terminal() { log.boxed() } else { log.json().flatten_event(true).boxed() };
    tracing_subscriber::registry()
        .with(log.with_filter(Targets::new().with_target("tripletide", arguments.log)))
        .init();

    tokio::runtime::Runtime::new()?.block_on(async {
        // Until it has started, which may wait for other processes, a signal ends it in the usual way.
        let server = Server::bind(config).await?;
        let stop = stop_signal()?;
        if arguments.demo {
            start_demo(server.hub())?;
        }
        let (url, data) = (server.url()?, std::path::absolute(server.hub().directory())?);
        tracing::info!(url, data = %data.display(), queries = server.hub().queries().len(), "listening");
        Ok(server.run(stop).await?)
    })
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

pub(crate) fn token() -> Result<(), Failure> {
    let (token, digest) = new_token()?;
    writeln!(io::stdout(), "{token}")?;
    say(&format!(
        "Give that to the user, and put this under [users.NAME] in the configuration:\ntokens = [\"{digest}\"]"
    ));
    Ok(())
}

#[derive(clap::Args)]
pub(crate) struct BackupArguments {
    /// The file to write. It appears only once it is whole
    file: PathBuf,
    #[command(flatten)]
    server: ServerFlags,
}

pub(crate) fn backup(BackupArguments { file, server }: BackupArguments) -> Result<(), Failure> {
    let client = server.client()?;
    let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    let bytes = io::copy(&mut client.send(|| client.get(&["backup"]))?, &mut partial)?;
    partial.as_file().sync_all()?;
    partial.persist(&file).map_err(io::Error::from)?;
    say(&format!("{} written to {}", indicatif::HumanBytes(bytes), file.display()));
    Ok(())
}

#[derive(clap::Args)]
pub(crate) struct RestoreArguments {
    /// A file from `tripletide backup`
    file: PathBuf,
    /// The data directory to make
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DIRECTORY)]
    data: PathBuf,
}

pub(crate) fn restore(RestoreArguments { file, data }: RestoreArguments) -> Result<(), Failure> {
    Hub::restore(file, &data)?;
    say(&format!("restored; start it with: tripletide serve --data {}", data.display()));
    Ok(())
}
