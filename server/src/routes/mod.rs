//! The paths of the API, and what is done with every request.

mod console;
mod graphs;
mod linked;
mod metrics;
mod notifications;
mod operations;
mod queries;
mod space;
mod sparql;
mod streams;
mod websocket;
mod why;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{ALLOW, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

pub(crate) use self::metrics::Requests;
pub(crate) use self::operations::remove_unfinished_backups;
use crate::App;
use crate::problem::Problem;

type Answer = Result<Response, Problem>;

pub(crate) fn router(app: &Arc<App>) -> Router {
    Router::new()
        .route("/", get(console::index))
        .route("/console/{*name}", get(console::file))
        .route("/streams", get(streams::list))
        .route(
            "/streams/{name}",
            get(streams::describe).put(streams::replace).patch(streams::adjust).delete(streams::delete),
        )
        .route("/streams/{name}/events", get(streams::events).post(streams::publish))
        .route("/streams/{name}/events/{iri}", get(streams::event))
        .route("/streams/{name}/watermark", post(streams::watermark))
        .route("/streams/{name}/sparql", get(sparql::history).post(sparql::history))
        .route("/queries", get(queries::list))
        .route(
            "/queries/{name}",
            get(queries::describe).put(queries::register).patch(queries::adjust).delete(queries::delete),
        )
        .route("/queries/{name}/results", get(queries::results))
        .route("/check", post(queries::check))
        .route("/why", get(why::why))
        .route("/subscribe", get(websocket::upgrade))
        .route("/sparql", get(sparql::protocol).post(sparql::protocol))
        .route("/store", get(graphs::store).put(graphs::store).post(graphs::store).delete(graphs::store))
        .route(
            "/ontology",
            get(graphs::ontology).put(graphs::ontology).post(graphs::ontology).delete(graphs::ontology),
        )
        .route("/rules", get(graphs::rules).put(graphs::set_rules).delete(graphs::delete_rules))
        .route("/containers", get(space::list))
        .route("/containers/{name}", get(space::describe).put(space::create).delete(space::destroy))
        .route("/containers/{name}/ontology", get(space::ontology).put(space::set_ontology))
        .route("/containers/{name}/waiters", get(space::waiters))
        .route("/containers/{name}/{action}", post(space::operate))
        .route("/transactions", post(space::begin))
        .route("/transactions/{id}/commit", post(space::commit))
        .route("/transactions/{id}/rollback", post(space::roll_back))
        .route("/notifications/{name}", post(notifications::broker))
        .route("/notifications/{name}/{id}", post(notifications::manager))
        .route("/analyses", get(operations::analyses))
        .route("/connectors", get(operations::connectors))
        .route("/health", get(operations::health))
        .route("/metrics", get(metrics::metrics))
        .route("/openapi.json", get(operations::description))
        .route("/backup", get(operations::backup))
        .route("/reload", post(operations::reload))
        .layer(middleware::from_fn_with_state(Arc::clone(app), oversee))
        .with_state(Arc::clone(app))
}

/// Guards, counts and logs a request, and sees that any error is a problem document.
async fn oversee(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (start, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let guarded = app.policy.borrow().check_origin(&uri, request.headers());
    let mut response = match guarded {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let (status, path) = (response.status(), uri.path());
    if status.as_u16() >= 400 && response.extensions().get::<Problem>().is_none() {
        let allow = response.headers_mut().remove(ALLOW);
        let text = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
        let detail = match status {
            StatusCode::NOT_FOUND => {
                "there is nothing at this path; an IRI in a path must be percent-encoded".into()
            }
            StatusCode::METHOD_NOT_ALLOWED => format!("this path does not take {method}"),
            _ => String::from_utf8_lossy(&text).into_owned(),
        };
        response = Problem::new(status, detail).into_response();
        response.headers_mut().extend(allow.map(|allow| (ALLOW, allow)));
    }
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));

    app.requests.count(route.as_ref().map_or("other", MatchedPath::as_str), status, start.elapsed());
    let (code, milliseconds) = (status.as_u16(), start.elapsed().as_millis() as u64);
    // The detail of a client's error may quote its data, which is not for the log.
    match response.extensions().get::<Problem>() {
        Some(problem) if problem.status.is_server_error() => {
            tracing::error!(%method, path, code, detail = problem.detail, "request failed")
        }
        Some(_) => tracing::info!(%method, path, code, "request refused"),
        None if method == Method::GET || method == Method::POST => {
            tracing::debug!(%method, path, code, milliseconds, "request")
        }
        None => tracing::info!(%method, path, code, milliseconds, "request"),
    }
    response
}

fn created_or_ok(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}
