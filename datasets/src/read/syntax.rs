//! Tells the RDF syntaxes apart where no extension does, as on standard input.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use oxrdfio::{JsonLdProfileSet, RdfFormat};
use oxttl::NQuadsParser;

use super::input::Bytes;

/// The most that is read of one line before deciding.
const LINE_LIMIT: u64 = 1 << 20;

/// Reads no further than it must, since a pipe's next line may be long in coming. Gives back the
/// whole input.
pub(super) fn recognise(bytes: Bytes) -> io::Result<(RdfFormat, Bytes)> {
    let mut reader = BufReader::new(bytes);
    let mut seen = Vec::new();
    let mut subjects = Vec::new();
    let mut bracket = false;
    let format = loop {
        let start = seen.len();
        let length = reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut seen)? as u64;
        let mut line = seen[start..].trim_ascii();
        if let ([b'{' | b'[', rest @ ..], false) = (line, bracket) {
            (line, bracket) = (rest.trim_ascii(), true);
        }
        match line {
            [] if length == 0 => break if bracket { RdfFormat::TriG } else { RdfFormat::NQuads },
            [] | [b'#', ..] => continue,
            [b'"' | b'{', ..] if bracket => break RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() },
            _ if bracket => break RdfFormat::TriG,
            _ if [&b"<?xml"[..], b"<!", b"<rdf:RDF"].iter().any(|xml| line.starts_with(xml)) => {
                break RdfFormat::RdfXml;
            }
            _ => {}
        }
        // A triple is both N-Quads and TriG. By the third subject, a stream has shown a graph if it has any.
        match NQuadsParser::new().lenient().for_slice(line).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok([quad, ..]) if !quad.graph_name.is_default_graph() => break RdfFormat::NQuads,
            Ok([quad, ..]) if subjects.last() == Some(&quad.subject) => {}
            Ok([quad, ..]) if subjects.len() < 2 => subjects.push(quad.subject.clone()),
            Ok(_) => break RdfFormat::NQuads,
            Err(_) if length == LINE_LIMIT && line.starts_with(b"<") => break RdfFormat::NQuads,
            Err(_) => break RdfFormat::TriG,
        }
    };
    Ok((format, Box::new(Cursor::new(seen).chain(reader))))
}
