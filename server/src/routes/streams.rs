//! `/streams`

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::header::{CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde_json::Value;
use tripletide::hub::{Hub, StreamSettings};
use tripletide::{Error, Event, JellyWriter, RdfFormat, Term, Timestamp};
use tripletide_datasets::xml::Element;
use tripletide_datasets::{JELLY, JsonLdProfileSet, write_events, write_quads};

use super::{Answer, created_or_ok, linked};
use crate::access::Caller;
use crate::documents;
use crate::follow::{self, Framing, JSON_LINES, SERVER_SENT};
use crate::problem::Problem;
use crate::request::{Parameters, Reading, negotiate, patch};

/// The ways in which events are given; `None` is JSON, Jelly or XML.
const EVENT_FORMATS: [(&str, (Framing, Option<RdfFormat>)); 8] = [
    ("application/n-quads", (Framing::Rdf, Some(RdfFormat::NQuads))),
    ("application/trig", (Framing::Rdf, Some(RdfFormat::TriG))),
    (JSON_LINES, (Framing::Lines, None)),
    ("application/jsonl", (Framing::Lines, None)),
    ("application/json", (Framing::Lines, None)),
    (JELLY, (Framing::Binary, None)),
    ("application/xml", (Framing::Xml, None)),
    (SERVER_SENT, (Framing::ServerSent, None)),
];
/// The further ways in which one event or a description is given.
const GRAPH_OF_EVENT: [(&str, (Framing, Option<RdfFormat>)); 4] = [
    ("text/turtle", (Framing::Rdf, Some(RdfFormat::Turtle))),
    ("application/n-triples", (Framing::Rdf, Some(RdfFormat::NTriples))),
    ("application/rdf+xml", (Framing::Rdf, Some(RdfFormat::RdfXml))),
    ("application/ld+json", (Framing::Rdf, Some(RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() }))),
];

pub(super) async fn list(caller: Caller) -> Answer {
    let streams = caller.call(|hub| hub.streams()).await?;
    Ok(Json(streams.iter().map(documents::stream).collect::<Value>()).into_response())
}

pub(super) async fn describe(caller: Caller, Path(name): Path<String>, headers: HeaderMap) -> Answer {
    let offers = [&EVENT_FORMATS[4..5], &GRAPH_OF_EVENT, &EVENT_FORMATS[..2]].concat();
    let Ok((media_type, (_, Some(format)))) = negotiate(&headers, &offers) else {
        let stream = caller.call(move |hub| hub.stream(&name)).await?;
        return Ok(([(VARY, "accept")], Json(documents::stream(&stream))).into_response());
    };
    let (address, mut body) = (linked::address(&caller, &headers, "streams", &name)?, Vec::new());
    let triples = caller.call(move |hub| linked::description(hub, &name, &address)).await?;
    write_quads(&mut body, format, &triples).map_err(Error::from)?;
    Ok(([(CONTENT_TYPE, media_type), (VARY, "accept")], body).into_response())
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
    let reading = Reading::new(&headers)?.with_records(parameters.records()?);
    let document = parameters.get::<String>("document")?;
    parameters.finish()?;
    let key = headers
        .get("idempotency-key")
        .filter(|key| !key.is_empty())
        .map(|key| key.as_bytes().escape_ascii().to_string());
    let mut payload = caller.app.admission.read(body).await?;
    let publish = move |hub: &Hub| {
        hub.publish_part(&name, payload.input(&reading, hub)?, key.as_deref(), document.as_deref())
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
    (framing, format): (Framing, Option<RdfFormat>),
    (offset, event): &(u64, Arc<Event>),
    (jelly, route): (&mut JellyWriter, Option<String>),
) -> io::Result<()> {
    match format {
        Some(format) => write_events(output, format, [&**event]),
        None if framing == Framing::Binary => jelly.write_events(output, [&**event]),
        None if framing == Framing::Xml => write!(output, "{}", Element::of_event(event)),
        None => {
            let mut document = documents::event(Some(*offset), event)?;
            document.route = route;
            Ok(serde_json::to_writer(output, &document)?)
        }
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
    let (identity, state) =
        (caller.hub.identity(), Mutex::new((JellyWriter::default(), caller.hub.routes(&name))));
    let feed = caller.call(move |hub| hub.events(&name, after, times)).await?;
    let media_type = if framing == Framing::Lines { JSON_LINES } else { media_type };
    let write = move |output: &mut _, item: &(u64, _)| {
        let (jelly, routes) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
        let route = (framing == Framing::ServerSent)
            .then(|| routes.of(item.0))
            .transpose()
            .map_err(io::Error::other)?;
        let route = route.map(|before| format!("{before},{identity}").trim_start_matches(',').into());
        write_event(output, (framing, format), item, (jelly, route))
    };
    follow::respond(caller, (media_type, framing), (feed, follows), |(offset, _)| *offset, write).await
}

pub(super) async fn event(
    caller: Caller,
    Path((name, iri)): Path<(String, String)>,
    headers: HeaderMap,
) -> Answer {
    let (media_type, manner) = negotiate(&headers, &[&EVENT_FORMATS[..7], &GRAPH_OF_EVENT].concat())?;
    let find = move |hub: &Hub| {
        iri.parse().map_or_else(|_| hub.event(&name, &iri), |offset| hub.event_at(&name, offset))
    };
    let (found, mut body) = (caller.call(find).await?, Vec::new());
    match manner.1 {
        Some(format) if !format.supports_datasets() => write_quads(&mut body, format, &found.1.triples),
        _ => write_event(&mut body, manner, &found, (&mut JellyWriter::default(), None)),
    }
    .map_err(Error::from)?;
    Ok(([(CONTENT_TYPE, media_type)], body).into_response())
}
