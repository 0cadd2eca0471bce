//! The SPARQL 1.1 Protocol, on the static data and on a stream's history.

use std::io;

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::IntoResponse;
use tripletide::hub::Hub;
use tripletide::{Error, Form, OutputFormat, QueryParser, Report, ReportWriter};
use tripletide_datasets::{write_quads, write_xml};

use super::Answer;
use super::graphs::{GRAPH_FORMATS, graph_iri};
use crate::access::Caller;
use crate::problem::Problem;
use crate::request::{Parameters, media_type, negotiate};

/// The ways in which rows are given; `None` is XML.
const RESULT_FORMATS: [(&str, Option<OutputFormat>); 6] = [
    ("application/sparql-results+json", Some(OutputFormat::Jsonl)),
    ("application/sparql-results+xml", None),
    ("text/csv", Some(OutputFormat::Csv)),
    ("text/tab-separated-values", Some(OutputFormat::Tsv)),
    ("application/json", Some(OutputFormat::Jsonl)),
    ("application/xml", None),
];

enum Operation {
    Query(String),
    Update(String),
}

/// Adds a form's fields to the parameters. Clients send parameters of their own, so others are let be.
async fn operation(
    caller: &Caller,
    method: Method,
    parameters: &mut Parameters,
    headers: &HeaderMap,
    body: Body,
) -> Result<Operation, Problem> {
    if method == Method::POST {
        let mut payload = caller.app.admission.read(body).await?;
        match media_type(headers).as_str() {
            "application/sparql-query" => return Ok(Operation::Query(payload.text()?)),
            "application/sparql-update" => return Ok(Operation::Update(payload.text()?)),
            "application/x-www-form-urlencoded" => parameters.add(&payload.bytes)?,
            _ if payload.bytes.is_empty() => {}
            _ => {
                let detail = "send application/sparql-query, application/sparql-update or a form";
                return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
            }
        }
    }
    match (parameters.text("query")?, parameters.text("update")?) {
        (Some(query), None) => Ok(Operation::Query(query)),
        (None, Some(update)) if method == Method::POST => Ok(Operation::Update(update)),
        (None, Some(_)) => Err(Problem::bad_request("an update must be sent with POST")),
        _ => Err(Problem::bad_request(
            "give either `query` or `update` as a parameter, or send the text as application/sparql-query or application/sparql-update",
        )),
    }
}

fn parser(hub: &Hub, parameters: &mut Parameters, names: [&str; 2]) -> Result<QueryParser, Problem> {
    let [default, named] = names.map(|name| {
        parameters
            .all(name)
            .iter()
            .filter(|iri| !iri.is_empty())
            .map(|iri| graph_iri(iri))
            .collect::<Result<Vec<_>, _>>()
    });
    let (default, named) = (default?, named?);
    Ok(if default.is_empty() && named.is_empty() {
        hub.parser()
    } else {
        hub.parser().with_dataset(default, named)
    })
}

const QUERY_DATASET: [&str; 2] = ["default-graph-uri", "named-graph-uri"];

pub(super) async fn protocol(
    caller: Caller,
    method: Method,
    mut parameters: Parameters,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    match operation(&caller, method, &mut parameters, &headers, body).await? {
        Operation::Query(text) => {
            let parser = parser(&caller.hub, &mut parameters, QUERY_DATASET)?;
            answer(&caller, headers, move |hub| hub.query(&parser.parse(&text)?)).await
        }
        Operation::Update(text) => {
            let parser = parser(&caller.hub, &mut parameters, ["using-graph-uri", "using-named-graph-uri"])?;
            let turn = caller.app.admission.turn().await?;
            caller.call(move |hub| hub.update(&parser, &text).map(|()| drop(turn))).await?;
            Ok(StatusCode::NO_CONTENT.into_response())
        }
    }
}

pub(super) async fn history(
    caller: Caller,
    Path(stream): Path<String>,
    method: Method,
    mut parameters: Parameters,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let Operation::Query(text) = operation(&caller, method, &mut parameters, &headers, body).await? else {
        return Err(Problem::bad_request("a stream's history cannot be updated"));
    };
    let (parser, times) = (parser(&caller.hub, &mut parameters, QUERY_DATASET)?, parameters.times()?);
    answer(&caller, headers, move |hub| hub.query_history(&stream, times, parser, &text)).await
}

async fn answer(
    caller: &Caller,
    headers: HeaderMap,
    ask: impl FnOnce(&Hub) -> Result<Report, Error> + Send + 'static,
) -> Answer {
    let turn = caller.app.admission.turn().await?;
    caller.call(move |hub| ask(hub).map(|answer| (write(&answer, &headers), turn).0)).await?
}

fn write(answer: &Report, headers: &HeaderMap) -> Answer {
    let mut body = Vec::new();
    let (media_type, written) = if answer.heading.form == Form::Graph {
        let has_graphs = answer.heading.variables.len() > 3;
        let offers: Vec<_> = GRAPH_FORMATS
            .into_iter()
            .filter(|(_, format)| !has_graphs || format.supports_datasets())
            .collect();
        // Clients that do not look at the query ask for results whatever its form.
        let (media_type, format) = negotiate(headers, &offers).unwrap_or(offers[0]);
        (media_type, write_quads(&mut body, format, &answer.rows))
    } else {
        match negotiate(headers, &RESULT_FORMATS)? {
            (media_type, Some(format)) => {
                (media_type, ReportWriter::write_answer(&mut body, format, answer).map(drop))
            }
            (media_type, None) => (media_type, write_xml(&mut body, answer)),
        }
    };
    written.map_err(|error: io::Error| {
        Problem::new(
            StatusCode::NOT_ACCEPTABLE,
            format!("the answer cannot be written as {media_type}: {error}"),
        )
    })?;
    Ok(([(CONTENT_TYPE, super::graphs::with_charset(media_type))], body).into_response())
}
