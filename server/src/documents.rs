//! The JSON in which reports, events, streams and queries are shown.

use std::io;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tripletide::hub::{Notify, Numbered, QueryDescription, StreamDescription};
use tripletide::{Event, RdfFormat};
use tripletide_datasets::{json::document, write_events};

#[derive(Serialize)]
pub(crate) struct EventDocument {
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    name: String,
    time: String,
    nquads: String,
    /// For a server that relays it, where it has been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
}

pub(crate) fn event(offset: Option<u64>, event: &Event) -> io::Result<EventDocument> {
    let mut nquads = Vec::new();
    write_events(&mut nquads, RdfFormat::NQuads, [event])?;
    let name = event.name.as_iri().map_or_else(|| event.name.to_string(), String::from);
    Ok(EventDocument {
        offset,
        name,
        time: event.time.to_string(),
        nquads: String::from_utf8(nquads).map_err(io::Error::other)?,
        route: None,
    })
}

/// The events of a report, if they were asked for.
pub(crate) fn events(notify: Notify, events: &[Arc<Event>]) -> io::Result<Option<Vec<EventDocument>>> {
    (notify == Notify::Events)
        .then(|| events.iter().map(|matched| event(None, matched)).collect())
        .transpose()
}

pub(crate) fn write_report(output: &mut Vec<u8>, notify: Notify, numbered: &Numbered) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<R> {
        seq: u64,
        #[serde(flatten)]
        report: R,
        #[serde(skip_serializing_if = "Option::is_none")]
        events: Option<Vec<EventDocument>>,
    }
    let Numbered { seq, report, .. } = numbered;
    Ok(match notify {
        Notify::Signal => {
            let report = json!({"query": report.heading.query, "time": report.time.to_string()});
            serde_json::to_writer(output, &Line { seq: *seq, report, events: None })
        }
        _ => serde_json::to_writer(
            output,
            &Line { seq: *seq, report: document(report, true), events: events(notify, &numbered.events)? },
        ),
    }?)
}

/// Each report's `seq` and document.
pub(crate) fn reports(notify: Notify, reports: Vec<Numbered>) -> io::Result<Vec<(u64, Vec<u8>)>> {
    let document = |numbered| {
        let mut body = Vec::new();
        write_report(&mut body, notify, &numbered).map(|()| (numbered.seq, body))
    };
    reports.into_iter().map(document).collect()
}

pub(crate) fn stream(stream: &StreamDescription) -> Value {
    json!({
        "name": stream.name,
        "settings": stream.settings,
        "derived": stream.is_derived,
        "events": stream.offset - stream.removed,
        "offset": stream.offset,
        "removed": stream.removed,
        "late": stream.late,
        "bytes": stream.bytes,
        "latest": stream.latest.map(|time| time.to_string()),
        "watermark": stream.watermark.map(|time| time.to_string()),
    })
}

pub(crate) fn query(query: &QueryDescription, webhook_error: Option<String>) -> Value {
    let definition = &query.definition;
    json!({
        "name": query.name,
        "state": if query.stopped.is_some() { "stopped" } else { "running" },
        "reason": query.stopped,
        "owner": query.owner,
        "durable": !query.is_ephemeral,
        "text": definition.text,
        "variables": query.variables,
        "streams": query.streams,
        "window": definition.window,
        "from": definition.from.map(|time| time.to_string()),
        "notify": definition.notify,
        "output": query.output,
        "settings": query.settings,
        "seq": query.seq,
        "removed": query.removed,
        "webhook": query.settings.webhook.as_ref().map(|_| json!({"delivered": query.acknowledged, "error": webhook_error})),
        "lag": query.lag,
        "cost": {"events": query.events, "seconds": query.time.as_secs_f64(), "rows": query.rows},
        "plan": query.plan,
        "notices": query.notices,
    })
}
