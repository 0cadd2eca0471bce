//! Tells formats apart by how they start, where no extension does or one stands for several.
//!
//! No more is read than must be, since a pipe's next line may be long in coming.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use oxrdfio::RdfFormat;
use oxttl::NQuadsParser;
use quick_xml::Reader;
use quick_xml::events::Event;
use tripletide_model::vocabulary::RDF;

use super::format::{Format, JSON_LD};
use super::input::Bytes;
use super::messages::opens_messages;

/// The most that is read of one line before deciding.
const LINE_LIMIT: u64 = 1 << 20;

/// The start of an input, a line at a time.
struct Head {
    rest: BufReader<Bytes>,
    seen: Vec<u8>,
    /// Where the next line starts in `seen`.
    position: usize,
}

impl Head {
    /// The next line that is not blank, trimmed, and whether it is whole. It is empty at the end.
    fn line(&mut self) -> io::Result<(&[u8], bool)> {
        loop {
            let start = self.position;
            if start == self.seen.len() {
                self.rest.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut self.seen)?;
            }
            let end = memchr::memchr(b'\n', &self.seen[start..]);
            self.position = end.map_or(self.seen.len(), |end| start + end + 1);
            if self.position == start || !self.seen[start..self.position].trim_ascii().is_empty() {
                let line = &self.seen[start..self.position];
                return Ok((line.trim_ascii(), (line.len() as u64) < LINE_LIMIT));
            }
        }
    }
}

/// The format, and the whole input. `expects_records` says that the user has spoken of fields.
pub(super) fn recognise(
    bytes: Bytes,
    named: Option<Format>,
    expects_records: bool,
) -> io::Result<(Format, Bytes)> {
    let mut head = Head { rest: BufReader::new(bytes), seen: Vec::new(), position: 0 };
    let format = named.map_or_else(|| guess(&mut head, expects_records), Ok)?;
    head.position = 0;
    let format = match format {
        Format::Json | Format::JsonLines if !expects_records && has_keywords(&mut head)? => {
            if format == Format::Json { json_ld(&mut head)? } else { Format::JsonLdLines }
        }
        Format::Json if is_object(head_line(&mut head)?) => Format::JsonLines,
        Format::JsonLines if lacks_lines(head_line(&mut head)?) => Format::Json,
        Format::Rdf(RdfFormat::JsonLd { .. }) if json_ld(&mut head)? == Format::JsonLdLines => {
            Format::JsonLdLines
        }
        Format::Xml if !expects_records && declares_rdf(&mut head)? => RdfFormat::RdfXml.into(),
        _ if format.has_statement_lines() && has_messages(&mut head)? => Format::Messages,
        _ => format,
    };
    Ok((format, Box::new(Cursor::new(head.seen).chain(head.rest))))
}

/// Whether bytes begin with Jelly's options, whose last field is a small version number.
pub(super) fn is_jelly(start: &[u8]) -> bool {
    let start = &start[..start.len().min(128)];
    let is_utf16 = start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff");
    !is_utf16 && start.contains(&b'\n') && start.windows(2).any(|pair| matches!(pair, [0x78, 1..=3]))
}

/// The encoding that XML shows by its declaration, unless that is UTF-8.
pub(super) fn declared_encoding(start: &[u8]) -> io::Result<Option<&'static Encoding>> {
    let declaration = match start {
        [b'<', 0, b'?', 0, ..] => return Ok(Some(UTF_16LE)),
        [0, b'<', 0, b'?', ..] => return Ok(Some(UTF_16BE)),
        _ if !start.trim_ascii_start().starts_with(b"<?xml") => return Ok(None),
        _ => Reader::from_reader(start.trim_ascii_start()).read_event(),
    };
    let Ok(Event::Decl(declaration)) = declaration else { return Ok(None) };
    let Some(Ok(label)) = declaration.encoding() else { return Ok(None) };
    let unknown =
        || io::Error::other(format!("the XML declares the unknown encoding {}", label.escape_debug()));
    // What could be read as ASCII is not the UTF-16 that it may claim to be.
    let encoding =
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)?.output_encoding();
    Ok(Some(encoding).filter(|encoding| *encoding != UTF_8))
}

/// Turtle starts with `<` too, but its IRIs have no spaces, and are not closed as elements are.
fn is_xml(start: &[u8]) -> bool {
    let mut reader = Reader::from_reader(start);
    reader.config_mut().allow_dangling_amp = true;
    let mut events = std::iter::from_fn(|| reader.read_event().ok()).take(16).enumerate();
    let verdict = events.find_map(|(position, event)| match event {
        Event::Start(tag) | Event::Empty(tag) if position == 0 && tag.attributes_raw().contains('=') => {
            Some(true)
        }
        Event::Start(tag) | Event::Empty(tag) => {
            tag.name().as_ref().contains([':', '/', '#', '<']).then_some(false)
        }
        Event::Text(text) => text.starts_with(" \"").then_some(false),
        Event::GeneralRef(_) => None,
        Event::Eof => Some(false),
        _ => Some(true),
    });
    verdict.unwrap_or(false) || start.starts_with(b"<!")
}

/// Whether RDF's namespace is declared by the end of the root's tag, or is an entity before it.
fn declares_rdf(head: &mut Head) -> io::Result<bool> {
    loop {
        let has_ended = head.line()?.0.is_empty() || head.position as u64 > LINE_LIMIT;
        let mut reader = Reader::from_reader(&head.seen[..]);
        let mut events = std::iter::from_fn(|| reader.read_event().ok().filter(|event| *event != Event::Eof));
        if events.any(|event| matches!(event, Event::Start(_) | Event::Empty(_))) || has_ended {
            let start = &head.seen[..head.seen.len().min(reader.buffer_position() as usize)];
            return Ok(memchr::memmem::find(start, RDF.as_bytes()).is_some());
        }
        // Each look starts anew, so a long prologue is not looked at after every line.
        let enough = if head.position < 4096 { 0 } else { 2 * head.position };
        while head.position < enough && !head.line()?.0.is_empty() {}
    }
}

fn head_line(head: &mut Head) -> io::Result<&[u8]> {
    head.position = 0;
    Ok(head.line()?.0)
}

fn is_object(line: &[u8]) -> bool {
    line.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok()
}

/// Whether what is named JSON Lines starts as an array, as an indented object, or with old line ends.
fn lacks_lines(line: &[u8]) -> bool {
    line == b"{" || line.starts_with(b"[") || memchr::memmem::find(line, b"}\r{").is_some()
}

/// JSON-LD is in lines if more follows an object on the first.
fn json_ld(head: &mut Head) -> io::Result<Format> {
    let has_lines = is_object(head_line(head)?) && !head.line()?.0.is_empty();
    Ok(if has_lines { Format::JsonLdLines } else { Format::Rdf(JSON_LD) })
}

fn has_keywords(head: &mut Head) -> io::Result<bool> {
    while (head.position as u64) < LINE_LIMIT {
        let (line, _) = head.line()?;
        if Format::has_json_ld_keywords(line) {
            return Ok(true);
        }
        let has_ended = line.is_empty();
        if has_ended || line.ends_with(b"}") && head.rest.buffer().is_empty() {
            break;
        }
    }
    Ok(false)
}

fn has_messages(head: &mut Head) -> io::Result<bool> {
    loop {
        match head.line()?.0 {
            line if opens_messages(line) => return Ok(true),
            [b'#', ..] => {}
            _ => return Ok(false),
        }
    }
}

fn guess(head: &mut Head, expects_records: bool) -> io::Result<Format> {
    if head.line()?.0.starts_with(b"<") && is_xml([&head.seen, head.rest.buffer()].concat().trim_ascii()) {
        return Ok(Format::Xml);
    }
    head.position = 0;
    let (mut subjects, mut bracket) = (Vec::new(), false);
    let syntax = loop {
        let (mut line, is_whole) = head.line()?;
        let has_ended = line.is_empty();
        if let ([b'{' | b'[', rest @ ..], false) = (line, bracket) {
            (line, bracket) = (rest.trim_ascii(), true);
        }
        match line {
            _ if opens_messages(line) => return Ok(Format::Messages),
            [] if has_ended => break if bracket { RdfFormat::TriG } else { RdfFormat::NQuads },
            [] | [b'#', ..] => continue,
            [b'"' | b'{', ..] | [b']'] if bracket => return Ok(Format::Json),
            _ if bracket => break RdfFormat::TriG,
            _ if subjects.is_empty() && !starts_as_rdf(line, expects_records) => return Ok(Format::Csv),
            _ => {}
        }
        // A triple is both N-Quads and TriG. By the third subject, a stream has shown a graph if it has any.
        match NQuadsParser::new().lenient().for_slice(line).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok([quad, ..]) if !quad.graph_name.is_default_graph() => break RdfFormat::NQuads,
            Ok([quad, ..]) if subjects.last() == Some(&quad.subject) => {}
            Ok([quad, ..]) if subjects.len() < 2 => subjects.push(quad.subject.clone()),
            Ok(_) => break RdfFormat::NQuads,
            Err(_) if !is_whole && line.starts_with(b"<") => break RdfFormat::NQuads,
            Err(_) => break RdfFormat::TriG,
        }
    };
    Ok(Format::Rdf(syntax))
}

/// Text that is not plainly RDF is CSV only if fields are expected, so that a typo in Turtle stays an error.
fn starts_as_rdf(line: &[u8], expects_records: bool) -> bool {
    let starts_with =
        |word: &&str| line.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
    !expects_records || ["<", "_:", "@prefix ", "@base ", "prefix ", "base <"].iter().any(starts_with)
}
