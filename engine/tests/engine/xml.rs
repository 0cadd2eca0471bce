//! XML events, and data packets.

use tripletide::{Event, EventReader, Format, Input, OutputFormat, ReadOptions, RecordOptions, ReportWriter};
use tripletide_datasets::{PacketEncoding, write_packet};

use crate::support::{events, query, show, trig, turtle};

const VALUES: &str = "PREFIX f: <urn:tripletide:field:> SELECT ?room ?degrees FROM STREAM :s [NOW] { [] f:room ?room ; f:degrees ?degrees FILTER (?degrees > 0) }";

fn timed(name: &str, bytes: impl Into<Vec<u8>>) -> Input {
    Input::text(name, bytes)
        .with_records(RecordOptions { time_fields: vec!["Time".into()], ..RecordOptions::default() })
}

fn answer(text: &str, input: Input) -> Result<Vec<String>, String> {
    let replay = tripletide::Replay::new(tripletide::Knowledge::new())
        .query(query(text))
        .stream("http://example.org/s", input);
    replay.reports().map(|reports| reports.iter().map(show).collect()).map_err(|error| error.to_string())
}

fn read(input: Input) -> Result<Vec<Event>, String> {
    EventReader::new(input, &ReadOptions::default())
        .with_unstamped_events()
        .read_to_end()
        .map_err(|error| error.to_string())
}

#[test]
fn events_are_found_however_they_are_listed() {
    let one = "<reading><time>1970-01-01T00:00:01Z</time><room>café</room><degrees>21.5</degrees></reading>";
    let two = "<alarm time='1 Jan 1970 00:00:02'>\r\n  <room>\r\n    lab\r\n  </room><degrees> 30 </degrees><note/></alarm>";
    let soap = |content| {
        format!(
            "<s:Envelope xmlns:s='http://www.w3.org/2003/05/soap-envelope'><s:Body>{content}</s:Body></s:Envelope>"
        )
    };
    let texts = [
        format!("{one}\n{two}"),
        format!("<?xml version='1.0'?>{two}\u{feff}<?xml version='1.0'?>{one}"),
        format!("<!DOCTYPE log SYSTEM 'log.dtd'><log><title>Monday</title>{one}<!-- and -->{two}</log>"),
        format!("<Events>{one}</Events><log>{two}</log>"),
        soap(one) + &soap(two),
    ];
    for (text, name) in texts.iter().flat_map(|text| [(text, "a.XML"), (text, "stream")]) {
        assert_eq!(answer(VALUES, timed(name, &**text)).unwrap(), ["1: café 21.5", "2: lab 30"], "{text}");
    }
    let order = "<order><time>1970-01-01</time><item time='1970-01-02'/><item time='1970-01-03'/></order>";
    assert_eq!(read(timed("a.xml", order)).unwrap().len(), 1);
}

#[test]
fn xml_is_told_from_rdf() {
    let rdf =
        "<r:RDF\n xmlns:r='http://www.w3.org/1999/02/22-rdf-syntax-ns#'><r:Bag r:about='urn:a'/></r:RDF>";
    for (name, text) in [
        ("a.xml", rdf),
        ("a", rdf),
        ("a", "<urn:a> <urn:b> <urn:c> ."),
        ("a", "<urn:a> <urn:b> \"</urn:b>\" ."),
        ("a", "<a>\n<b> </c> ."),
        ("a", "<a>\n<b> \"<i>c</i>\" ."),
    ] {
        assert_eq!(read(Input::text(name, text)).unwrap()[0].triples.len(), 1, "{text}");
    }
}

#[test]
fn bad_xml_is_refused_with_its_line() {
    let deep = "<a>".repeat(129);
    let cases = [
        ("<!DOCTYPE a [<!ENTITY x SYSTEM 'secret.txt'>]>\n<a>&x;</a>", "1: a DOCTYPE that declares entities"),
        ("<!DOCTYPE a SYSTEM 'a.dtd'>\n<a>&x;</a>", "2: invalid XML: at 1..2: unrecognized entity `x`"),
        ("<a>\n<b></a>", "2: invalid XML"),
        ("<a>\n<b/>", "never closed"),
        ("<p:a/>", "the prefix of p:a is not declared"),
        ("<a>&#1;</a>", "cannot hold the character"),
        ("<?xml version='1.0' encoding='EBCDIC-X'?><a/>", "unknown encoding EBCDIC-X"),
        ("<a><time>2026-01-01</time><time>2026-01-02</time></a>", "two times"),
        ("<a time='03/04/2026'/>", "--date-order"),
        ("<events><a time='2026-01-01'/>\n<a x=''/></events>", "2: the event has no time"),
        (&deep, "limit of 128 elements"),
    ];
    for (text, cause) in cases {
        let message = read(timed("a.xml", text)).unwrap_err();
        assert!(message.contains(cause), "expected {cause:?} in {message}");
    }
    let message =
        answer(VALUES, Input::text("a.xml", "<a><when>2026-01-01T00:00:00Z</when></a>")).unwrap_err();
    assert!(message.ends_with("--time-field, perhaps \"when\""), "{message}");
}

#[test]
fn a_report_is_written_as_a_tree_that_is_read_back() {
    let copy = query("CONSTRUCT { ?s ?p ?o } FROM STREAM :s [NOW] { ?s ?p ?o }");
    let stream = turtle(&trig(&[(1, ":a a :Alert ; :at [ :room '<lab> & \\u0001'@en ] ; <urn:1> :a")]));
    let mut writer = ReportWriter::new(Vec::new(), OutputFormat::Xml, vec![copy.heading().clone()]);
    let replay = tripletide::Replay::new(tripletide::Knowledge::new())
        .query(copy)
        .stream("http://example.org/s", stream);
    replay.reports().unwrap().iter().for_each(|report| writer.write(report).unwrap());
    let xml = writer.finish().unwrap();
    let found = "PREFIX x: <urn:tripletide:attribute:> SELECT ?about ?room FROM STREAM :s [NOW] { [] a :Alert ; x:about ?about ; :at/:room/rdf:value ?room }";
    assert_eq!(
        answer(found, Input::text("a.xml", xml)).unwrap(),
        ["1: http://example.org/a <lab> & \u{fffd}"]
    );
}

#[test]
fn packets_are_read_by_their_headers() {
    let packet = |encoding: u8, charset: &str, payload: &[u8]| {
        [&[1, encoding, charset.len() as u8], charset.as_bytes(), payload].concat()
    };
    let json = r#"{"time":"1970-01-01T00:00:01Z","room":"café","degrees":21}"#;
    let latin: Vec<_> = json.chars().map(|letter| letter as u8).collect();
    // From Python's base64.b32encode.
    let base32 =
        "PMRHI2LNMURDUIRRHE3TALJQGEWTAMKUGAYDUMBQHIYDCWRCFQRHE33PNURDUITDMFTMHKJCFQRGIZLHOJSWK4ZCHIZDC7I=";
    let packets = [
        packet(1, "UTF-8", json.as_bytes()),
        packet(1, "ISO-8859-1", &latin),
        packet(0, "", &latin),
        packet(1, "UTF-16", &json.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
        packet(2, "ISO-8859-1", base32.as_bytes()),
        packet(2, "US-ASCII", base32.trim_end_matches('=').to_lowercase().as_bytes()),
    ];
    for bytes in packets {
        assert_eq!(answer(VALUES, timed("a", bytes).with_format(Format::Packet)).unwrap(), ["1: café 21"]);
    }
    let bad = [
        (vec![2, 1, 0], "has version 2"),
        (vec![1, 1, 9, b'U'], "ends in its header"),
        (packet(7, "UTF-8", b"{}"), "has encoding 7"),
        (packet(1, "Klingon", b"{}"), "character set Klingon"),
        (packet(1, "UTF-8", &latin), "not UTF-8"),
        (packet(2, "UTF-8", b"11"), "is not Base32"),
    ];
    for (bytes, cause) in bad {
        assert!(read(Input::text("a.packet", bytes)).unwrap_err().contains(cause), "{cause}");
    }
    for encoding in [PacketEncoding::Json, PacketEncoding::Base32] {
        let (sent, mut bytes) = (events(&[(1, ":a :b 'é€', 7")]), Vec::new());
        write_packet(&mut bytes, encoding, &sent[0]).unwrap();
        assert_eq!(read(Input::text("a.packet", bytes)).unwrap(), sent);
    }
}
