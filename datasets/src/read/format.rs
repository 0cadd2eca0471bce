//! The formats that are read, and their names.

use std::str::FromStr;

use oxrdfio::{JsonLdProfileSet, RdfFormat};

/// The media type of Jelly.
pub const JELLY: &str = "application/x-jelly-rdf";

pub(super) const JSON_LD: RdfFormat = RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() };

/// The format of a stream or of static data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A syntax of RDF.
    Rdf(RdfFormat),
    /// N-Quads, divided by the delimiters of RDF Messages.
    Messages,
    /// Jelly, the binary format for RDF streams.
    Jelly,
    /// Records with commas, semicolons, tabs or bars between their fields.
    Csv,
    /// JSON objects, in an array or one after another. Those with keywords such as `@id` are JSON-LD.
    Json,
    /// The same with one to a line, so that a bad line spoils no other.
    JsonLines,
    /// A document of JSON-LD on each line.
    JsonLdLines,
    /// Events in XML, which may be in messages of WS-Notification. What declares RDF's namespace at its root is RDF/XML.
    Xml,
    /// One data packet, whose header says how its payload is encoded.
    Packet,
}

impl Format {
    /// The format that a file's extension names, in any letter case.
    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "csv" | "tsv" | "tab" | "psv" => Self::Csv,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "ndjsonld" | "jsonld-lines" => Self::JsonLdLines,
            "jelly" => Self::Jelly,
            "xml" => Self::Xml,
            "packet" => Self::Packet,
            "txt" => return None,
            other => Self::Rdf(RdfFormat::from_extension(other)?),
        })
    }

    /// The format that a `Content-Type` names.
    pub fn from_media_type(media_type: &str) -> Option<Self> {
        let essence = media_type.split(';').next()?.trim().to_ascii_lowercase();
        Some(match essence.as_str() {
            "text/csv" | "text/tab-separated-values" => Self::Csv,
            "application/json" => Self::Json,
            "application/jsonl" | "application/x-ndjson" | "application/ndjson" => Self::JsonLines,
            "application/x-ld+ndjson" => Self::JsonLdLines,
            "application/xml" | "text/xml" | "application/soap+xml" => Self::Xml,
            crate::PACKET => Self::Packet,
            JELLY => Self::Jelly,
            "text/plain" => return None,
            _ => Self::Rdf(RdfFormat::from_media_type(media_type)?),
        })
    }

    /// Whether some JSON looks like JSON-LD.
    #[doc(hidden)]
    pub fn has_json_ld_keywords(text: &[u8]) -> bool {
        let is_keyword = |rest: &[u8]| {
            [&b"context\""[..], b"id\"", b"graph\"", b"type\""].iter().any(|word| rest.starts_with(word))
        };
        memchr::memchr_iter(b'@', text).any(|at| text[..at].ends_with(b"\"") && is_keyword(&text[at + 1..]))
    }

    /// Whether it is N-Quads or N-Triples, which can be cut at any line.
    pub(super) fn has_statement_lines(self) -> bool {
        matches!(self, Self::Rdf(RdfFormat::NQuads | RdfFormat::NTriples))
    }
}

impl From<RdfFormat> for Format {
    fn from(format: RdfFormat) -> Self {
        Self::Rdf(format)
    }
}

/// Reads the usual extension of a format.
impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::from_extension(name)
            .ok_or("expected nq, trig, ttl, nt, jsonld, rdf, n3, jelly, csv, tsv, json, jsonl, xml or packet")
    }
}
