//! Reading a request: its parameters, its body, and the formats that it has and wants.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::FromRequestParts;
use axum::http::header::{ACCEPT, AsHeaderName, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use futures_util::StreamExt;
use headers_accept::Accept;
use mediatype::{MediaType, ReadParams, names};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tripletide::hub::{BASE_IRI, Hub, RecordSettings};
use tripletide::{Error, Format, Input, LONGEST_QUERY, Timestamp};

use crate::config::Limits;
use crate::problem::Problem;

/// How many requests with a body may be under way, however small.
const MOST_BODIES: u32 = 256;
/// How long a client may fall silent in the middle of a body.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(crate) fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The `Content-Type`, without parameters.
pub(crate) fn media_type(headers: &HeaderMap) -> String {
    header(headers, CONTENT_TYPE)
        .and_then(|value| value.split(';').next())
        .unwrap_or("")
        .trim()
        .to_ascii_lowercase()
}

/// The offer that the client likes best, which is the first unless it says otherwise.
pub(crate) fn negotiate<T: Copy>(
    headers: &HeaderMap,
    offers: &[(&'static str, T)],
) -> Result<(&'static str, T), Problem> {
    let Some(accept) = header(headers, ACCEPT).and_then(|value| value.parse::<Accept>().ok()) else {
        return Ok(offers[0]);
    };
    let types: Vec<_> = offers.iter().filter_map(|(name, _)| MediaType::parse(name).ok()).collect();
    let best = accept.negotiate(&types).and_then(|best| types.iter().position(|other| other == best));
    best.map(|position| offers[position]).ok_or_else(|| {
        let names: Vec<_> = offers.iter().map(|(name, _)| *name).collect();
        Problem::new(StatusCode::NOT_ACCEPTABLE, format!("this can be had as {}", names.join(", ")))
    })
}

/// The parameters of a URL or a form. Each is taken once, so that those left over can be refused.
pub(crate) struct Parameters(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let mut parameters = Self(Vec::new());
        parameters.add(parts.uri.query().unwrap_or("").as_bytes()).map(|()| parameters)
    }
}

impl Parameters {
    pub(crate) fn add(&mut self, encoded: &[u8]) -> Result<(), Problem> {
        // The parser would put a replacement character for what is not UTF-8.
        percent_encoding::percent_decode(encoded)
            .decode_utf8()
            .map_err(|_| Problem::bad_request("the parameters are not UTF-8"))?;
        self.0.extend(form_urlencoded::parse(encoded).into_owned());
        Ok(())
    }

    pub(crate) fn all(&mut self, name: &str) -> Vec<String> {
        self.0.extract_if(.., |(other, _)| other == name).map(|(_, value)| value).collect()
    }

    pub(crate) fn text(&mut self, name: &str) -> Result<Option<String>, Problem> {
        let mut values = self.all(name);
        if values.len() > 1 {
            Err(Problem::bad_request(format!("`{name}` is given more than once")))
        } else {
            Ok(values.pop())
        }
    }

    /// An empty value is as good as none.
    pub(crate) fn get<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>, Problem> {
        let value = self.text(name)?.filter(|value| !value.is_empty());
        value
            .map(|value| value.parse().map_err(|error| Problem::bad_request(format!("`{name}`: {error}"))))
            .transpose()
    }

    /// One of the words by which a type is known in JSON.
    pub(crate) fn word<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Problem> {
        let parse = |word: String| serde_json::from_value(word.to_ascii_lowercase().into());
        self.get(name)?
            .map(parse)
            .transpose()
            .map_err(|error| Problem::bad_request(format!("`{name}`: {error}")))
    }

    pub(crate) fn flag(&mut self, name: &str) -> Result<bool, Problem> {
        match self.text(name)?.map(|value| value.to_ascii_lowercase()).as_deref() {
            Some("" | "true" | "1") => Ok(true),
            None | Some("false" | "0") => Ok(false),
            Some(_) => Err(Problem::bad_request(format!("`{name}` takes no value, or true or false"))),
        }
    }

    pub(crate) fn time(&mut self, name: &str) -> Result<Option<Timestamp>, Problem> {
        let Some(text) = self.get::<String>(name)? else { return Ok(None) };
        // A zone's + that was not escaped has become a space.
        let with_plus = text.rsplit_once(' ').map(|(time, zone)| format!("{time}+{zone}"));
        let time = text.parse().or_else(|error| with_plus.and_then(|text| text.parse().ok()).ok_or(error));
        time.map(Some).map_err(|error| Problem::bad_request(format!("`{name}`: {error}")))
    }

    /// From `from` to `to`, both included.
    pub(crate) fn times(&mut self) -> Result<RangeInclusive<Timestamp>, Problem> {
        let times = self.time("from")?.unwrap_or(Timestamp::MIN)..=self.time("to")?.unwrap_or(Timestamp::MAX);
        if times.is_empty() { Err(Problem::bad_request("`from` is after `to`")) } else { Ok(times) }
    }

    /// How the records of CSV and JSON are to be read.
    pub(crate) fn records(&mut self) -> Result<RecordSettings, Problem> {
        let fields = self.get::<String>("fields")?;
        Ok(RecordSettings {
            time_field: self.get("time_field")?,
            time_unit: self.get("time_unit")?,
            date_order: self.get("date_order")?,
            decimal: self.get("decimal")?,
            fields: fields.iter().flat_map(|list| list.split(',')).map(String::from).collect(),
            mapping: self.get("mapping")?,
        })
    }

    /// A misspelt parameter must not be taken for an absent one.
    pub(crate) fn finish(self) -> Result<(), Problem> {
        self.0.first().map_or(Ok(()), |(name, _)| {
            Err(Problem::bad_request(format!("there is no parameter `{name}` here")))
        })
    }
}

/// Bounds the work that has been let in. A request waits for its turn, but not for ever.
pub(crate) struct Admission {
    bytes: Arc<Semaphore>,
    one_shots: Arc<Semaphore>,
    longest: u32,
    wait: Duration,
}

/// A whole body, which counts towards the load until it is dropped.
pub(crate) struct Payload {
    pub bytes: Vec<u8>,
    limit: u64,
    _permit: OwnedSemaphorePermit,
}

impl Admission {
    pub(crate) fn new(limits: &Limits) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            bytes: Arc::new(Semaphore::new(2 * limits.request_bytes as usize)),
            one_shots: Arc::new(Semaphore::new(2 * cores)),
            longest: limits.request_bytes,
            wait: limits.wait.into(),
        }
    }

    async fn acquire(&self, semaphore: &Arc<Semaphore>, count: u32) -> Result<OwnedSemaphorePermit, Problem> {
        let permit = timeout(self.wait, Arc::clone(semaphore).acquire_many_owned(count))
            .await
            .ok()
            .and_then(Result::ok);
        permit.ok_or_else(|| {
            Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                "the server is overloaded, and has not taken this request; send it again",
            )
        })
    }

    /// A turn at answering a one-shot query.
    pub(crate) async fn turn(&self) -> Result<OwnedSemaphorePermit, Problem> {
        self.acquire(&self.one_shots, 1).await
    }

    pub(crate) async fn read(&self, body: Body) -> Result<Payload, Problem> {
        let too_large = || {
            let detail =
                format!("the body is longer than the limit of {} bytes; send it in parts", self.longest);
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        };
        let within_limit = |length: u64| {
            u32::try_from(length).ok().filter(|length| *length <= self.longest).ok_or_else(too_large)
        };
        let announced = within_limit(body.size_hint().lower())?;
        let mut permit = self.acquire(&self.bytes, announced.max(self.longest / (MOST_BODIES / 2))).await?;
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::with_capacity(announced as usize));
        let silent = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the rest of the body did not come");
        while let Some(chunk) = timeout(LONGEST_PAUSE, chunks.next()).await.map_err(silent)? {
            let chunk =
                chunk.map_err(|error| Problem::bad_request(format!("the body is incomplete: {error}")))?;
            let lacking =
                within_limit((bytes.len() + chunk.len()) as u64)?.saturating_sub(permit.num_permits() as u32);
            if lacking > 0 {
                permit.merge(self.acquire(&self.bytes, lacking).await?);
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Payload { bytes, limit: self.longest.into(), _permit: permit })
    }
}

/// How a body of data is to be read.
#[derive(Clone, Default)]
pub(crate) struct Reading {
    /// `None` if the client has not chosen one, so that the text must show it.
    format: Option<Format>,
    charset: Option<String>,
    records: RecordSettings,
}

impl Reading {
    pub(crate) fn new(headers: &HeaderMap) -> Result<Self, Problem> {
        let format = match media_type(headers).as_str() {
            "" | "text/plain" | "application/octet-stream" | "application/x-www-form-urlencoded" => None,
            name => Some(Format::from_media_type(name).ok_or_else(|| {
                let detail = format!(
                    "{name} is not read: send a syntax of RDF, Jelly, CSV, TSV, JSON, JSON Lines or XML"
                );
                Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail)
            })?),
        };
        // The syntaxes of RDF are UTF-8, whatever a client's default says.
        let stated =
            header(headers, CONTENT_TYPE).filter(|_| matches!(format, Some(Format::Csv | Format::Xml)));
        let stated = stated.and_then(|value| MediaType::parse(value).ok());
        let charset =
            stated.and_then(|stated| Some(stated.get_param(names::CHARSET)?.unquoted_str().into_owned()));
        Ok(Self { format, charset, records: RecordSettings::default() })
    }

    pub(crate) fn with_records(self, records: RecordSettings) -> Self {
        Self { records, ..self }
    }
}

impl Payload {
    /// The body as an input. The payload must outlive its use, so that the load is counted.
    pub(crate) fn input(&mut self, reading: &Reading, hub: &Hub) -> Result<Input, Error> {
        let input = Input::text("body", std::mem::take(&mut self.bytes))
            .with_base_iri(BASE_IRI)
            .with_limit(self.limit)
            .with_records(reading.records.options(&hub.parser())?);
        let input = reading.charset.iter().try_fold(input, |input, label| input.with_encoding(label))?;
        Ok(reading.format.into_iter().fold(input, Input::with_format))
    }

    pub(crate) fn text(&mut self) -> Result<String, Error> {
        Ok(Input::text("body", std::mem::take(&mut self.bytes)).read_text(LONGEST_QUERY)?)
    }

    /// An empty body is an empty object.
    pub(crate) fn json(&mut self) -> Result<Value, Error> {
        let text = self.text()?;
        serde_json::from_str(if text.trim().is_empty() { "{}" } else { &text })
            .map_err(|error| Error::Invalid(format!("the body is not JSON: {error}")))
    }
}

/// Changes the members of some settings that a JSON merge patch (RFC 7396) names.
pub(crate) fn patch<T: Serialize + DeserializeOwned>(settings: &mut T, changes: &Value) -> Result<(), Error> {
    let invalid = |error| Error::Invalid(format!("the settings are not valid: {error}"));
    let mut merged = serde_json::to_value(&*settings).map_err(invalid)?;
    json_patch::merge(&mut merged, changes);
    *settings = serde_json::from_value(merged).map_err(invalid)?;
    Ok(())
}
