//! What those who run the server use.

use std::path::Path;
use std::{fs, io};

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::IntoResponse;
use serde_json::json;
use std::sync::Arc;
use tokio_util::io::ReaderStream;

use super::Answer;
use crate::App;
use crate::access::Caller;
use crate::connectors::Connector;

const BACKUP_PREFIX: &str = ".backup-under-way-";

/// Removes the copies that a crash has left in a data directory.
pub(crate) fn remove_unfinished_backups(directory: &Path) -> io::Result<()> {
    let files = fs::read_dir(directory)?.flatten();
    let mut copies = files.filter(|file| file.file_name().to_string_lossy().starts_with(BACKUP_PREFIX));
    copies.try_for_each(|copy| fs::remove_file(copy.path()))
}

pub(super) async fn health(State(app): State<Arc<App>>) -> Answer {
    if app.hub.is_open() {
        Ok(Json(json!({"status": "ok"})).into_response())
    } else {
        Err(tripletide::Error::Stopped.into())
    }
}

pub(super) async fn description() -> Answer {
    Ok(([(CONTENT_TYPE, "application/json")], include_str!("openapi.json")).into_response())
}

pub(super) async fn backup(caller: Caller) -> Answer {
    let copy = |hub: &tripletide::hub::Hub| {
        hub.check_admin("make a backup")?;
        let copy = tempfile::Builder::new().prefix(BACKUP_PREFIX).tempfile_in(hub.directory())?;
        // The file loses its name here, and its space once it has been sent.
        hub.back_up(copy.path()).map(|()| copy.into_file())
    };
    let file = caller.call(copy).await?;
    let headers = [
        (CONTENT_TYPE, "application/vnd.sqlite3".into()),
        (CONTENT_LENGTH, file.metadata()?.len().to_string()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18)))
        .into_response())
}

pub(super) async fn reload(caller: Caller) -> Answer {
    caller.hub.check_admin("reload the configuration")?;
    // It goes on to its end even if the client does not wait.
    tokio::spawn(async move { caller.app.reload().await }).await??;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn connectors(caller: Caller) -> Answer {
    caller.hub.check_admin("see the connectors")?;
    let describe =
        |one: &Arc<Connector>| json!({"name": one.name, "role": one.role, "status": *one.status()});
    Ok(Json(caller.app.connectors.iter().map(describe).collect::<Vec<_>>()).into_response())
}

pub(super) async fn analyses(caller: Caller) -> Answer {
    caller.hub.check_admin("see the analyses")?;
    Ok(Json(caller.app.analyses.statuses()).into_response())
}
