//! The console's files, which are in the binary. They hold no data, and so need no token.

use axum::Json;
use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::request::negotiate;

/// Nothing but these files runs or is loaded, whatever an event or a query holds.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "charts.js",
    "console.css",
    "containers.js",
    "dom.js",
    "editor.js",
    "icon.svg",
    "index.html",
    "main.js",
    "proofs.js",
    "queries.js",
    "results.js",
    "streams.js",
    "terms.js",
    "vendor/uPlot.iife.min.js",
    "vendor/uPlot.min.css",
];

pub(super) async fn index(headers: HeaderMap) -> Response {
    let answer = match negotiate(&headers, &[("text/html", true), ("application/json", false)]) {
        Ok((_, true)) => file(Path("index.html".into())).await,
        _ => {
            Json(json!({"name": "Tripletide", "version": env!("CARGO_PKG_VERSION"), "api": "/openapi.json"}))
                .into_response()
        }
    };
    ([(VARY, "accept")], answer).into_response()
}

pub(super) async fn file(Path(name): Path<String>) -> Response {
    let Some((_, text)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-cache"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, *text).into_response()
}
