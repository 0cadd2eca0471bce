//! `/metrics`, for Prometheus. A caller sees the streams, queries and containers that it could describe.

use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TEXT_FORMAT, TextEncoder,
};
use tripletide::Timestamp;
use tripletide::hub::{QueryDescription, StreamDescription};
use tripletide::space::ContainerDescription;

use super::Answer;
use crate::access::Caller;
use crate::problem::Problem;

/// A name that ends in `_total` is a counter's. A figure that is `None` is left out.
type Metric<T> = (&'static str, &'static str, fn(&T, Timestamp) -> Option<f64>);

const OF_STREAMS: [Metric<StreamDescription>; 5] = [
    ("events_total", "Events stored", |stream, _| Some(stream.offset as f64)),
    ("late_events_total", "Events that came behind the watermark", |stream, _| Some(stream.late as f64)),
    ("removed_events_total", "Events removed by retention", |stream, _| Some(stream.removed as f64)),
    ("bytes", "Size on disk, roughly", |stream, _| Some(stream.bytes as f64)),
    ("watermark_lag_seconds", "How far the watermark is behind the clock", |stream, now| {
        Some((now - stream.watermark?).micros() as f64 / 1e6)
    }),
];

const OF_QUERIES: [Metric<QueryDescription>; 7] = [
    ("running", "1 unless the query has stopped", |query, _| Some(f64::from(query.stopped.is_none()))),
    ("events_total", "Events read", |query, _| Some(query.events as f64)),
    ("reports_total", "Reports stored", |query, _| Some(query.seq as f64)),
    ("seconds_total", "Time spent on the query", |query, _| Some(query.time.as_secs_f64())),
    ("state_rows", "State, as the budget counts it", |query, _| Some(query.rows as f64)),
    ("lag_events", "Stored events yet to be read", |query, _| Some(query.lag as f64)),
    ("webhook_lag_reports", "Reports yet to be posted", |query, _| {
        query.settings.webhook.as_ref().map(|_| query.seq.saturating_sub(query.acknowledged) as f64)
    }),
];

const OF_CONTAINERS: [Metric<ContainerDescription>; 2] = [
    ("entries", "Entries held", |container, _| Some(container.entries as f64)),
    ("waiters", "Operations that are waiting", |container, _| Some(container.waiters as f64)),
];

/// The times of the requests that have been answered.
pub(crate) struct Requests(HistogramVec);

impl Requests {
    pub(crate) fn new() -> Self {
        let options = HistogramOpts::new("tripletide_request_seconds", "Time to the start of a response");
        let options = options.buckets(vec![0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0]);
        Self(HistogramVec::new(options, &["route", "status"]).expect("the names are valid"))
    }

    pub(crate) fn count(&self, route: &str, status: StatusCode, time: Duration) {
        self.0.with_label_values(&[route, status.as_str()]).observe(time.as_secs_f64());
    }
}

fn add<T>(
    registry: &Registry,
    kind: &str,
    metrics: &[Metric<T>],
    items: &[(&str, &T)],
    now: Timestamp,
) -> prometheus::Result<()> {
    for (name, help, figure) in metrics {
        let options = Opts::new(format!("tripletide_{kind}_{name}"), *help);
        let figures = items.iter().filter_map(|(label, item)| Some(([*label], figure(item, now)?)));
        if name.ends_with("_total") {
            let counters = CounterVec::new(options, &[kind])?;
            figures.for_each(|(label, figure)| counters.with_label_values(&label).inc_by(figure));
            registry.register(Box::new(counters))?;
        } else {
            let gauges = GaugeVec::new(options, &[kind])?;
            figures.for_each(|(label, figure)| gauges.with_label_values(&label).set(figure));
            registry.register(Box::new(gauges))?;
        }
    }
    Ok(())
}

pub(super) async fn metrics(caller: Caller) -> Answer {
    let (streams, queries, containers) =
        caller.call(|hub| Ok((hub.streams()?, hub.queries(), hub.space().containers()?))).await?;
    let (registry, now) = (Registry::new(), caller.app.config.clock.now());
    let encode = || {
        add(
            &registry,
            "stream",
            &OF_STREAMS,
            &streams.iter().map(|stream| (&*stream.name, stream)).collect::<Vec<_>>(),
            now,
        )?;
        add(
            &registry,
            "query",
            &OF_QUERIES,
            &queries.iter().map(|query| (&*query.name, query)).collect::<Vec<_>>(),
            now,
        )?;
        add(
            &registry,
            "container",
            &OF_CONTAINERS,
            &containers.iter().map(|container| (&*container.name, container)).collect::<Vec<_>>(),
            now,
        )?;
        registry.register(Box::new(caller.app.requests.0.clone()))?;
        TextEncoder::new().encode_to_string(&registry.gather())
    };
    let text = encode().map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response())
}
