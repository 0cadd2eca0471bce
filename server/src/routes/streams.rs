//! `/streams`

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde_json::Value;
use tripletide::hub::StreamSettings;
use tripletide::{Error, RdfFormat, Term, Timestamp};
use tripletide_datasets::write_events;

use super::{Answer, created_or_ok};
use crate::access::Caller;
use crate::documents;
use crate::follow::{self, Framing, JSON_LINES, SERVER_SENT};
use crate::problem::Problem;
use crate::request::{Parameters, negotiate, patch, rdf_format};

/// The ways in which events are given; `None` is JSON.
const EVENT_FORMATS: [(&str, (Framing, Option<RdfFormat>)); 6] = [
    ("application/n-quads", (Framing::Rdf, Some(RdfFormat::NQuads))),
    ("application/trig", (Framing::Rdf, Some(RdfFormat::TriG))),
    (JSON_LINES, (Framing::Lines, None)),
    ("application/jsonl", (Framing::Lines, None)),
    ("application/json", (Framing::Lines, None)),
    (SERVER_SENT, (Framing::ServerSent, None)),
];

pub(super) async fn list(caller: Caller) -> Answer {
    let streams = caller.call(|hub| hub.streams()).await?;
    Ok(Json(streams.iter().map(documents::stream).collect::<Value>()).into_response())
}

pub(super) async fn describe(caller: Caller, Path(name): Path<String>) -> Answer {
    Ok(Json(documents::stream(&caller.call(move |hub| hub.stream(&name)).await?)).into_response())
}

pub(super) async fn replace(caller: Caller, Path(name): Path<String>, body: Body) -> Answer {
    let defaults = caller.app.config.streams.clone();
    configure(caller, name, body, Some(defaults)).await
}

pub(super) async fn adjust(caller: Caller, Path(name): Path<String>, body: Body) -> Answer {
    configure(caller, name, body, None).await
}

/// What the body does not name is as in `defaults`, or else as it was.
async fn configure(caller: Caller, name: String, body: Body, defaults: Option<StreamSettings>) -> Answer {
    let changes = caller.app.admission.read(body).await?.json()?;
    let configure = move |settings: &mut StreamSettings| {
        defaults.into_iter().for_each(|defaults| *settings = defaults);
        patch(settings, &changes)
    };
    let (is_new, stream) =
        caller.call(move |hub| Ok((hub.configure(&name, configure)?, hub.stream(&name)?))).await?;
    Ok((created_or_ok(is_new), Json(documents::stream(&stream))).into_response())
}

pub(super) async fn delete(caller: Caller, Path(name): Path<String>) -> Answer {
    caller.call(move |hub| hub.delete_stream(&name)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn publish(
    caller: Caller,
    Path(name): Path<String>,
    mut parameters: Parameters,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    caller.hub.check_publisher(&name)?;
    let (format, document) = (rdf_format(&headers)?, parameters.get::<String>("document")?);
    parameters.finish()?;
    let key = headers
        .get("idempotency-key")
        .filter(|key| !key.is_empty())
        .map(|key| key.as_bytes().escape_ascii().to_string());
    let mut payload = caller.app.admission.read(body).await?;
    let publish = move |hub: &tripletide::hub::Hub| {
        hub.publish_part(&name, payload.input(format), key.as_deref(), document.as_deref())
    };
    Ok(Json(caller.call(publish).await?).into_response())
}

pub(super) async fn watermark(caller: Caller, Path(name): Path<String>, body: Body) -> Answer {
    caller.hub.check_publisher(&name)?;
    let time = match &caller.app.admission.read(body).await?.json()?["time"] {
        Value::String(text) => text.parse(),
        Value::Number(number) if let Some(millis) = number.as_i64() => Timestamp::of(&Term::from(millis)),
        _ => return Err(Problem::bad_request(r#"send the watermark as {"time": "2026-01-31T12:00:00Z"}"#)),
    };
    let time = time.map_err(Problem::bad_request)?;
    let stream = caller.call(move |hub| hub.advance(&name, time).and_then(|()| hub.stream(&name))).await?;
    Ok(Json(documents::stream(&stream)).into_response())
}

fn write_event(
    output: &mut Vec<u8>,
    format: Option<RdfFormat>,
    offset: u64,
    event: &tripletide::Event,
) -> std::io::Result<()> {
    match format {
        Some(format) => write_events(output, format, [event]),
        None => Ok(serde_json::to_writer(output, &documents::event(Some(offset), event)?)?),
    }
}

pub(super) async fn events(
    caller: Caller,
    Path(name): Path<String>,
    mut parameters: Parameters,
    headers: HeaderMap,
) -> Answer {
    let (media_type, (framing, format)) = negotiate(&headers, &EVENT_FORMATS)?;
    let ((after, follows), times) = (follow::range(&mut parameters, &headers, framing)?, parameters.times()?);
    parameters.finish()?;
    let feed = caller.call(move |hub| hub.events(&name, after, times)).await?;
    let media_type = if framing == Framing::Lines { JSON_LINES } else { media_type };
    let write = move |output: &mut _, (offset, event): &(u64, std::sync::Arc<_>)| {
        write_event(output, format, *offset, event)
    };
    follow::respond(caller, (media_type, framing), (feed, follows), |(offset, _)| *offset, write).await
}

pub(super) async fn event(
    caller: Caller,
    Path((name, iri)): Path<(String, String)>,
    headers: HeaderMap,
) -> Answer {
    let (media_type, (_, format)) = negotiate(&headers, &EVENT_FORMATS[..5])?;
    let (offset, event) = caller.call(move |hub| hub.event(&name, &iri)).await?;
    let mut body = Vec::new();
    write_event(&mut body, format, offset, &event).map_err(Error::from)?;
    Ok(([(CONTENT_TYPE, media_type)], body).into_response())
}
