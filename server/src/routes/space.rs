//! `/containers` and `/transactions`

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tripletide::hub::Hub;
use tripletide::space::{
    Action, Count, Entry, FOREVER, Isolation, NewEntry, Operation, Outcome, Selector, TransactionOptions,
    Waiting,
};
use tripletide::{Error, Format, Input, RdfFormat, Triple};
use tripletide_datasets::write_quads;

use super::graphs::{GRAPH_FORMATS, with_charset};
use super::{Answer, created_or_ok};
use crate::access::Caller;
use crate::problem::Problem;
use crate::request::{Payload, Reading, negotiate};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OperationDocument {
    #[serde(default)]
    entries: Vec<EntryDocument>,
    #[serde(default)]
    selectors: Vec<SelectorDocument>,
    timeout_ms: Option<Value>,
    transaction: Option<String>,
    #[serde(default)]
    inferred: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EntryDocument {
    /// Turtle, or an object: a record or JSON-LD.
    value: Value,
    root: Option<String>,
    key: Option<String>,
    #[serde(default)]
    labels: Vec<String>,
    lease_ms: Option<u64>,
    readers: Option<Vec<String>>,
    takers: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SelectorDocument {
    any: Option<Value>,
    fifo: Option<Value>,
    lifo: Option<Value>,
    key: Option<String>,
    label: Option<String>,
    r#type: Option<String>,
    semantic: Option<String>,
    stored: Option<String>,
    stored_in: Option<String>,
    context: Option<String>,
    context_from: Option<SubQuery>,
    count: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SubQuery {
    container: String,
    #[serde(default)]
    selectors: Vec<SelectorDocument>,
}

fn parse<T: DeserializeOwned>(payload: &mut Payload) -> Result<T, Error> {
    serde_json::from_value(payload.json()?)
        .map_err(|error| Error::Invalid(format!("the body is not valid: {error}")))
}

fn timeout(value: Option<Value>, default: Duration) -> Result<Duration, Error> {
    match value {
        None => Ok(default),
        Some(value) if value == -1 || value == "forever" => Ok(FOREVER),
        Some(value) => value
            .as_u64()
            .map(Duration::from_millis)
            .ok_or_else(|| Error::Invalid(r#"timeout_ms is a whole number, or "forever""#.into())),
    }
}

fn graph(value: Value) -> Result<NewEntry, Error> {
    match value {
        Value::String(turtle) => NewEntry::parse(&turtle),
        Value::Object(_) => {
            let entries = NewEntry::read(Input::text("value", value.to_string()).with_format(Format::Json))?;
            Ok(NewEntry::new(entries.into_iter().flat_map(|entry| entry.triples)))
        }
        _ => Err(Error::Invalid("an entry's value is a string of Turtle, or an object".into())),
    }
}

impl EntryDocument {
    fn into_entry(self) -> Result<NewEntry, Error> {
        let Self { value, root, key, labels, lease_ms, readers, takers } = self;
        let entry = NewEntry {
            key,
            labels,
            lease: lease_ms.map(Duration::from_millis),
            readers,
            takers,
            ..graph(value)?
        };
        root.iter().try_fold(entry, |entry, root| entry.with_root(root))
    }
}

fn chain(documents: Vec<SelectorDocument>) -> Result<Vec<Selector>, Error> {
    documents.into_iter().map(SelectorDocument::into_selector).collect()
}

impl SelectorDocument {
    fn into_selector(self) -> Result<Selector, Error> {
        let invalid = |message: &str| Error::Invalid(message.into());
        if self.stored.is_none() && self.stored_in.is_some() {
            return Err(invalid("`stored_in` goes with `stored`"));
        }
        let flagged =
            |flag: Option<Value>, make: fn() -> Selector| flag.filter(|flag| *flag != false).map(|_| make());
        let kinds = [
            flagged(self.any, Selector::any),
            flagged(self.fifo, Selector::fifo),
            flagged(self.lifo, Selector::lifo),
            self.key.map(Selector::key),
            self.label.map(Selector::label),
            self.r#type.as_deref().map(Selector::of_type),
            self.semantic.map(Selector::semantic),
            self.stored.map(|key| Selector::stored(key, self.stored_in)),
        ];
        let mut kinds = kinds.into_iter().flatten();
        let mut selector = kinds.next().unwrap_or_else(Selector::any);
        if kinds.next().is_some() {
            return Err(invalid(
                "a selector is one of any, fifo, lifo, key, label, type, semantic and stored; list several for a chain",
            ));
        }
        if let Some(count) = self.count {
            let number = |value: &Value| value.as_u64().and_then(|number| number.try_into().ok());
            let count = (count == "all")
                .then_some(Count::All)
                .or(number(&count).map(Count::Exactly))
                .or(number(&count["at_most"]).map(Count::AtMost));
            selector = selector
                .count(count.ok_or_else(|| invalid(r#"a count is a number, {"at_most": number} or "all""#))?);
        }
        if let Some(SubQuery { container, selectors }) = self.context_from {
            selector = selector.with_context_from(container, chain(selectors)?);
        }
        self.context.iter().try_fold(selector, |selector, turtle| selector.with_context_text(turtle))
    }
}

fn turtle(triples: &[Triple]) -> std::io::Result<String> {
    let mut text = Vec::new();
    write_quads(&mut text, RdfFormat::Turtle, triples)?;
    String::from_utf8(text).map_err(std::io::Error::other)
}

fn document(entry: &Entry, with_inferred: bool) -> std::io::Result<Value> {
    let mut document = json!({
        "id": entry.id.to_string(),
        "value": turtle(&entry.triples)?,
        "root": entry.root.as_iri().map_or_else(|| entry.root.to_string(), String::from),
        "key": entry.key,
        "labels": entry.labels,
        "written": entry.written.to_string(),
        "expires": entry.expires.map(|time| time.to_string()),
    });
    if with_inferred {
        document["inferred"] = turtle(&entry.inferred)?.into();
    }
    Ok(document)
}

pub(super) async fn operate(
    caller: Caller,
    Path((name, action)): Path<(String, String)>,
    body: Body,
) -> Answer {
    let action: Action =
        serde_json::from_value(action.into()).map_err(|error| Problem::new(StatusCode::NOT_FOUND, error))?;
    let mut payload = caller.app.admission.read(body).await?;
    let start = move |hub: &Hub| {
        let OperationDocument { entries, selectors, timeout_ms, transaction, inferred } =
            parse(&mut payload)?;
        let operation =
            Operation::new(action, &name, chain(selectors)?, timeout(timeout_ms, Duration::ZERO)?);
        let entries = entries.into_iter().map(EntryDocument::into_entry).collect::<Result<_, _>>()?;
        let space =
            transaction.iter().try_fold(hub.space(), |space, id| id.parse().map(|id| space.within(id)))?;
        Ok((space.start(Operation { entries, ..operation })?, inferred))
    };
    // If the client goes away, this function is dropped, and with it the operation.
    let (pending, with_inferred) = caller.call(start).await?;
    let Outcome { entries, count } = tokio::select! {
        biased;
        outcome = pending.outcome() => outcome?,
        problem = caller.dismissed() => return Err(problem),
    };
    Ok(match action {
        Action::Test => Json(json!({"count": count})).into_response(),
        _ if count == 0 => StatusCode::NO_CONTENT.into_response(),
        Action::Delete => Json(json!({"count": count})).into_response(),
        _ => {
            let entries = entries.iter().map(|entry| document(entry, with_inferred));
            Json(json!({"entries": entries.collect::<Result<Vec<_>, _>>()?})).into_response()
        }
    })
}

pub(super) async fn list(caller: Caller) -> Answer {
    Ok(Json(caller.call(|hub| hub.space().containers()).await?).into_response())
}

pub(super) async fn describe(caller: Caller, Path(name): Path<String>) -> Answer {
    Ok(Json(caller.call(move |hub| hub.space().describe(&name)).await?).into_response())
}

pub(super) async fn waiters(caller: Caller, Path(name): Path<String>) -> Answer {
    let document = |Waiting { action, user, selectors, until, .. }| json!({"action": action, "user": user, "selectors": selectors, "until": until.map(|time| time.to_string())});
    let waiting = caller.call(move |hub| hub.space().waiting(&name)).await?;
    Ok(Json(waiting.into_iter().map(document).collect::<Value>()).into_response())
}

pub(super) async fn create(caller: Caller, Path(name): Path<String>, body: Body) -> Answer {
    let settings = parse(&mut caller.app.admission.read(body).await?)?;
    let create = move |hub: &Hub| Ok((hub.space().create(&name, settings)?, hub.space().describe(&name)?));
    let (is_new, container) = caller.call(create).await?;
    Ok((created_or_ok(is_new), Json(container)).into_response())
}

pub(super) async fn destroy(caller: Caller, Path(name): Path<String>) -> Answer {
    caller.call(move |hub| hub.space().destroy(&name)).await.map(|()| StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn ontology(caller: Caller, Path(name): Path<String>, headers: HeaderMap) -> Answer {
    let ((media_type, format), mut body) = (negotiate(&headers, &GRAPH_FORMATS)?, Vec::new());
    let write =
        move |hub: &Hub| Ok(write_quads(&mut body, format, &hub.space().ontology(&name)?).map(|()| body)?);
    Ok(([(CONTENT_TYPE, with_charset(media_type))], caller.call(write).await?).into_response())
}

pub(super) async fn set_ontology(
    caller: Caller,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let (reading, mut payload) = (Reading::new(&headers)?, caller.app.admission.read(body).await?);
    caller.call(move |hub| hub.space().set_ontology(&name, payload.input(&reading, hub)?)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn begin(caller: Caller, body: Body) -> Answer {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Document {
        timeout_ms: Option<Value>,
        #[serde(default)]
        isolation: Isolation,
    }
    let Document { timeout_ms, isolation } = parse(&mut caller.app.admission.read(body).await?)?;
    let options = TransactionOptions {
        timeout: timeout(timeout_ms, TransactionOptions::default().timeout)?,
        isolation,
    };
    let id = caller.call(move |hub| hub.space().begin(options)).await?;
    Ok((StatusCode::CREATED, Json(json!({"id": id.to_string()}))).into_response())
}

pub(super) async fn commit(caller: Caller, Path(id): Path<String>) -> Answer {
    caller
        .call(move |hub| hub.space().commit(id.parse()?))
        .await
        .map(|()| StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn roll_back(caller: Caller, Path(id): Path<String>) -> Answer {
    caller
        .call(move |hub| hub.space().roll_back(id.parse()?))
        .await
        .map(|()| StatusCode::NO_CONTENT.into_response())
}
