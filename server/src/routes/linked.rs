//! A stream as Linked Data: a description that lists its recent events, each at its own address.

use axum::http::HeaderMap;
use axum::http::header::HOST;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tripletide::hub::{Feed, Hub};
use tripletide::{Error, Term, Timestamp, Triple};
use tripletide_model::vocabulary::{GENERATED_AT_TIME, expand, own};

use crate::access::Caller;
use crate::problem::Problem;
use crate::request::header;

const RECENT: u64 = 100;

/// The address at which the caller has found a stream, under the first part of a path.
pub(super) fn address(
    caller: &Caller,
    headers: &HeaderMap,
    part: &str,
    stream: &str,
) -> Result<String, Problem> {
    let is_secure = caller.app.tls.is_some() || header(headers, "x-forwarded-proto") == Some("https");
    let (host, name) =
        (header(headers, HOST).unwrap_or("localhost"), utf8_percent_encode(stream, NON_ALPHANUMERIC));
    let address = format!("http{}://{host}/{part}/{name}", if is_secure { "s" } else { "" });
    Ok(oxiri::Iri::parse(address).map_err(|_| Problem::bad_request("Host is not valid"))?.into_inner())
}

pub(super) fn description(hub: &Hub, name: &str, address: &str) -> Result<Vec<Triple>, Error> {
    let (stream, this) = (hub.stream(name)?, Term::iri(address));
    let after = stream.offset.saturating_sub(RECENT).max(stream.removed);
    let events = hub.events(name, Some(after), Timestamp::MIN..=Timestamp::MAX)?.read_to_present()?;
    let page = |offset: u64| Term::iri(&format!("{address}/events/{offset}"));

    let mut facts = vec![(expand("rdf:type"), own("Stream")), (expand("rdfs:label"), Term::string(name))];
    facts.extend(stream.latest.map(|time| (own("lastUpdate"), time.into())));
    facts.extend(events.iter().rev().map(|(offset, _)| (expand("rdfs:seeAlso"), page(*offset))));
    let mut triples: Vec<_> =
        facts.into_iter().map(|(property, value)| [this.clone(), property, value]).collect();
    for (offset, event) in events.iter().rev() {
        triples.push([page(*offset), Term::iri(GENERATED_AT_TIME), event.time.into()]);
        triples.push([page(*offset), own("event"), event.name.clone()]);
    }
    Ok(triples)
}
