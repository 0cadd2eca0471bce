//! `/queries`

use std::collections::BTreeSet;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tripletide::hub::{Definition, Numbered, QueryDescription, QuerySettings, Retention};

use super::{Answer, created_or_ok};
use crate::access::Caller;
use crate::documents;
use crate::follow::{self, Framing, JSON_LINES, SERVER_SENT};
use crate::request::{Parameters, negotiate, patch};
use crate::webhooks::Webhooks;

fn document(caller: &Caller, query: &QueryDescription) -> Value {
    documents::query(query, caller.app.webhooks.error(&query.name))
}

pub(super) async fn list(caller: Caller) -> Answer {
    let queries = caller.call(|hub| Ok(hub.queries())).await?;
    Ok(Json(queries.iter().map(|query| document(&caller, query)).collect::<Value>()).into_response())
}

pub(super) async fn describe(caller: Caller, Path(name): Path<String>) -> Answer {
    Ok(Json(document(&caller, &caller.hub.describe(&name)?)).into_response())
}

pub(super) async fn register(
    caller: Caller,
    Path(name): Path<String>,
    mut parameters: Parameters,
    body: Body,
) -> Answer {
    let settings = QuerySettings {
        rate: parameters.get("rate")?,
        overflow: parameters.word("overflow")?.unwrap_or_default(),
        webhook: parameters.get("webhook")?,
        retention: Retention {
            age: parameters.get("retention_age")?,
            bytes: parameters.get("retention_bytes")?,
        },
    };
    settings.webhook.iter().try_for_each(|url| caller.app.policy.borrow().check_outgoing(url).map(drop))?;
    let definition = Definition {
        stream: parameters.get("stream")?,
        window: parameters.get("window")?,
        from: parameters.time("from")?,
        notify: parameters.word("notify")?.unwrap_or_default(),
        text: caller.app.admission.read(body).await?.text()?,
    };
    parameters.finish()?;
    let (settings, app) =
        (Some(settings).filter(|settings| *settings != QuerySettings::default()), caller.app.clone());
    // A client that goes away abandons this function, but not the call.
    let (is_new, query) = caller
        .call(move |hub| {
            let (is_new, query) = (hub.register(&name, definition, settings)?, hub.describe(&name)?);
            Webhooks::follow(&app, &query);
            Ok((is_new, query))
        })
        .await?;
    Ok((created_or_ok(is_new), Json(document(&caller, &query))).into_response())
}

pub(super) async fn check(caller: Caller, mut parameters: Parameters, body: Body) -> Answer {
    let (stream, window) = (parameters.get("stream")?, parameters.get("window")?);
    parameters.finish()?;
    let definition =
        Definition { stream, window, ..Definition::new(caller.app.admission.read(body).await?.text()?) };
    let query = caller.call(move |hub| hub.check(&definition)).await?;
    let streams: BTreeSet<_> = query.windows().iter().map(|window| &window.stream).collect();
    Ok(Json(json!({"variables": query.heading().variables, "streams": streams})).into_response())
}

pub(super) async fn adjust(caller: Caller, Path(name): Path<String>, body: Body) -> Answer {
    let (changes, app) = (caller.app.admission.read(body).await?.json()?, caller.app.clone());
    if !changes.is_object() {
        return Err(crate::problem::Problem::bad_request("the settings are a JSON object"));
    }
    changes["webhook"]
        .as_str()
        .into_iter()
        .try_for_each(|url| app.policy.borrow().check_outgoing(url).map(drop))?;
    let query = caller
        .call(move |hub| {
            hub.adjust(&name, |settings| patch(settings, &changes))?;
            hub.describe(&name).inspect(|query| Webhooks::follow(&app, query))
        })
        .await?;
    Ok(Json(document(&caller, &query)).into_response())
}

pub(super) async fn delete(caller: Caller, Path(name): Path<String>) -> Answer {
    let app = caller.app.clone();
    caller.call(move |hub| hub.unregister(&name).map(|()| app.webhooks.forget(&name))).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn results(
    caller: Caller,
    Path(name): Path<String>,
    mut parameters: Parameters,
    headers: HeaderMap,
) -> Answer {
    let offers = [(JSON_LINES, Framing::Lines), (SERVER_SENT, Framing::ServerSent)];
    let format = negotiate(&headers, &offers).unwrap_or(offers[0]);
    let (after, follows) = follow::range(&mut parameters, &headers, format.1)?;
    parameters.finish()?;
    let feed = caller.call(move |hub| hub.reports(&name, after)).await?;
    let notify = feed.describe().definition.notify;
    let write = move |output: &mut _, numbered: &Numbered| documents::write_report(output, notify, numbered);
    follow::respond(caller, format, (feed, follows), |numbered| numbered.seq, write).await
}
