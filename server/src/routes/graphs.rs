//! The Graph Store Protocol, and the ontology and the rules in its manner.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::IntoResponse;
use oxiri::Iri;
use tripletide::hub::BASE_IRI;
use tripletide::hub::RecordSettings;
use tripletide::oxrdf::NamedNode;
use tripletide::{Entailment, Part, RdfFormat};
use tripletide_datasets::{JsonLdProfileSet, write_quads};

use super::Answer;
use crate::access::Caller;
use crate::problem::Problem;
use crate::request::{Parameters, Reading, negotiate};

pub(super) const GRAPH_FORMATS: [(&str, RdfFormat); 6] = [
    ("text/turtle", RdfFormat::Turtle),
    ("application/n-triples", RdfFormat::NTriples),
    ("application/trig", RdfFormat::TriG),
    ("application/n-quads", RdfFormat::NQuads),
    ("application/rdf+xml", RdfFormat::RdfXml),
    ("application/ld+json", RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() }),
];

/// Clients take text without a charset for Latin-1.
pub(super) fn with_charset(media_type: &str) -> String {
    format!("{media_type}{}", if media_type.starts_with("text/") { "; charset=utf-8" } else { "" })
}

pub(super) fn graph_iri(text: &str) -> Result<NamedNode, Problem> {
    let resolved = Iri::parse_unchecked(BASE_IRI).resolve(text);
    resolved
        .map(NamedNode::from)
        .map_err(|error| Problem::bad_request(format!("a graph's name is not an IRI: {error}")))
}

pub(super) async fn store(
    caller: Caller,
    method: Method,
    mut parameters: Parameters,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let part = match (parameters.get::<String>("graph")?, parameters.flag("default")?) {
        (Some(iri), false) => Part::Named(graph_iri(&iri)?.into()),
        (None, is_default) if is_default || method == Method::POST => Part::Default,
        _ => return Err(Problem::bad_request("name one graph, with ?default or ?graph=IRI")),
    };
    let records = parameters.records()?;
    parameters.finish()?;
    graph(caller, method, (part, None, records), headers, body).await
}

pub(super) async fn ontology(
    caller: Caller,
    method: Method,
    mut parameters: Parameters,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let entailment = parameters.get("entailment")?;
    let records = parameters.records()?;
    parameters.finish()?;
    graph(caller, method, (Part::Ontology, entailment, records), headers, body).await
}

async fn graph(
    caller: Caller,
    method: Method,
    (part, entailment, records): (Part, Option<Entailment>, RecordSettings),
    headers: HeaderMap,
    body: Body,
) -> Answer {
    match method {
        Method::PUT | Method::POST => {
            let (reading, mut payload) =
                (Reading::new(&headers)?.with_records(records), caller.app.admission.read(body).await?);
            let load = move |hub: &tripletide::hub::Hub| {
                hub.load(&part, payload.input(&reading, hub)?, method == Method::PUT, entailment)
            };
            Ok(if caller.call(load).await? { StatusCode::CREATED } else { StatusCode::NO_CONTENT }
                .into_response())
        }
        Method::DELETE => caller
            .call(move |hub| hub.drop_graph(&part))
            .await
            .map(|()| StatusCode::NO_CONTENT.into_response()),
        _ => {
            let ((media_type, format), turn) =
                (negotiate(&headers, &GRAPH_FORMATS)?, caller.app.admission.turn().await?);
            let write = move |hub: &tripletide::hub::Hub| {
                let (mut body, _turn) = (Vec::new(), turn);
                Ok(write_quads(&mut body, format, &hub.graph(&part)?).map(|()| body)?)
            };
            Ok(([(CONTENT_TYPE, with_charset(media_type))], caller.call(write).await?).into_response())
        }
    }
}

pub(super) async fn rules(caller: Caller) -> Answer {
    Ok(caller.call(|hub| hub.rules()).await?.into_response())
}

pub(super) async fn set_rules(caller: Caller, body: Body) -> Answer {
    let text = caller.app.admission.read(body).await?.text()?;
    caller.call(move |hub| hub.set_rules(&text)).await.map(|()| StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn delete_rules(caller: Caller) -> Answer {
    set_rules(caller, Body::empty()).await
}
