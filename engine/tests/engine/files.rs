//! Streams as people store them.

use std::io::{Cursor, Write};

use tripletide::{DataError, EventReader, Input, OutputFormat, ReadOptions, ReportWriter};

use crate::support::{Case, PREFIXES, assert_says, show_term, turtle};

const TIME: &str = "<http://www.w3.org/ns/prov#generatedAtTime>";
const QUADS: &str = r#"<urn:e1> <http://www.w3.org/ns/prov#generatedAtTime> "1970-01-01T00:00:01Z" .
<urn:a> <urn:v> "é" <urn:e1> .
<urn:e2> <http://www.w3.org/ns/prov#generatedAtTime> "1970-01-01T00:00:02Z" .
<urn:b> <urn:v> "2" <urn:e2> .
"#;
const EVENTS: [&str; 2] = ["1 urn:e1: urn:a urn:v é", "2 urn:e2: urn:b urn:v 2"];

fn read_with(input: Input, options: &ReadOptions) -> Result<Vec<String>, DataError> {
    let show = |event: tripletide::Event| {
        let mut triples: Vec<_> =
            event.triples.iter().map(|triple| triple.each_ref().map(show_term).join(" ")).collect();
        triples.sort();
        format!("{} {}: {}", event.time.micros() / 1_000_000, show_term(&event.name), triples.join(", "))
    };
    Ok(EventReader::new(input, options).read_to_end()?.into_iter().map(show).collect())
}

fn read(input: Input) -> Vec<String> {
    read_with(input, &ReadOptions::default()).unwrap()
}

fn fault(name: &str, text: &str) -> String {
    read_with(Input::text(name, text), &ReadOptions::default()).unwrap_err().to_string()
}

fn pipe(bytes: impl Into<Vec<u8>>) -> Input {
    Input::pipe("stdin", Cursor::new(bytes.into()))
}

#[test]
fn every_syntax_with_graphs_from_a_file_or_a_pipe() {
    let trig = format!(
        "<urn:e1> {TIME} 1000 .\n<urn:e1> {{ <urn:a> <urn:v> 'é' }}\nGRAPH <urn:e2> {{ <urn:b> <urn:v> 2 }} <urn:e2> {TIME} 2000 ."
    );
    let json = r#"[ {"@id": "urn:e1", "http://www.w3.org/ns/prov#generatedAtTime": 1000, "@graph": {"@id": "urn:a", "urn:v": "é"}},
        {"@id": "urn:e2", "http://www.w3.org/ns/prov#generatedAtTime": 2000, "@graph": {"@id": "urn:b", "urn:v": 2}} ]"#;
    for (name, text) in [
        ("s.nq", QUADS),
        ("S.TRIG", &trig),
        ("s.ttl", &trig),
        ("s.jsonld", json),
        ("s.txt", QUADS),
        ("stream", json),
    ] {
        assert_eq!(read(Input::text(name, text)), EVENTS, "{name}");
        assert_eq!(read(pipe(text)), EVENTS, "{name} on a pipe");
    }
}

#[test]
fn compression_byte_order_marks_and_line_ends_change_nothing() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(QUADS.as_bytes()).unwrap();
    let variants = [
        gzip.finish().unwrap(),
        zstd::encode_all(QUADS.as_bytes(), 1).unwrap(),
        format!("\u{feff}# saved on Windows\r\n\r\n{}", QUADS.replace('\n', "\r\n")).into(),
        QUADS.replace('\n', "\r").into(),
        QUADS.trim_end().into(),
        format!("\u{feff}{QUADS}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for bytes in variants {
        assert_eq!(read(Input::text("s.nq.gz", bytes.clone())), EVENTS);
        assert_eq!(read(pipe(bytes)), EVENTS);
    }
}

#[test]
fn without_graphs_each_subject_with_a_time_is_an_event() {
    let options =
        ReadOptions { time_property: Some("http://example.org/at".into()), ..ReadOptions::default() };
    let text =
        ":sensor :in :hall . :o2 :result [ :v 2 ] ; :at 2000 . :o1 :at 1000 ; :result _:r . _:r :v 1 .";
    let expected = [
        "1 :o1: :o1 :at 1000, :o1 :result b0_r, b0_r :v 1",
        "2 :o2: :o2 :at 2000, :o2 :result b0n0, b0n0 :v 2",
    ];
    assert_eq!(read_with(turtle(text), &options).unwrap(), expected);
    assert_eq!(read_with(turtle(text), &ReadOptions { sort: true, ..options.clone() }).unwrap(), expected);
    let xml = r#"<?xml version="1.0"?><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://example.org/">
        <rdf:Description rdf:about="urn:o"><at>1970-01-01T00:00:03Z</at></rdf:Description></rdf:RDF>"#;
    assert_eq!(read_with(pipe(xml), &options).unwrap(), ["3 urn:o: urn:o :at 1970-01-01T00:00:03Z"]);
    assert_eq!(read_with(turtle(":g { :o :at 4000 }"), &options).unwrap(), ["4 :g: :o :at 4000"]);
}

#[test]
fn the_default_graph_is_content_only_where_it_is_about_an_event() {
    let text = ":stream a :Stream ; prov:generatedAtTime 0 . :e :source :x . :e { :a :v 1 } :e prov:generatedAtTime 1000 .";
    assert_eq!(read(turtle(text)), ["1 :e: :a :v 1, :e :source :x"]);
    assert_eq!(read(pipe(format!("{PREFIXES}{text}"))), ["1 :e: :a :v 1, :e :source :x"]);
    let notices = Case::default()
        .query("SELECT * FROM STREAM :s [NOW] { ?s :v ?v }")
        .input("s", turtle(text))
        .notices();
    assert_says(&notices.concat(), &["2 default-graph statements belong to no event"]);
}

#[test]
fn blank_nodes_of_different_inputs_are_different() {
    let case = Case::select(
        "(COUNT(DISTINCT ?s) AS ?n)",
        "ALL STEP PT10S",
        "?s :v ?v",
        &[(1, "_:x :v 1"), (2, "_:x :v 2")],
    );
    assert_eq!(case.stream("stream", &[(3, "_:x :v 3")]).run(), ["10: 2"]);
}

#[test]
fn faults_have_their_place_and_cause() {
    assert_says(&fault("s.nq", &QUADS.replace("<urn:b>", "<urn b>")), &["s.nq:4:1", "IRI"]);
    assert_says(&fault("s.nq", &QUADS.replace("<urn:b>", "<b>")), &["s.nq:4:1"]);
    assert_says(&fault("s.nq", &QUADS.replace("\"é\"", "\"é")), &["s.nq:2:"]);
    assert_says(&fault("s.nq", &QUADS.replace("\"2\"", "\"2\"@1")), &["s.nq:4:"]);
    assert_says(&fault("s.trig", "<urn:e> {\n<urn:a> <urn:v> ; }"), &["s.trig:2:17"]);
    assert_says(
        &fault("s.nq", &QUADS.replace("1970-01-01T00:00:02Z", "03/04/2026")),
        &["s.nq:3", "<urn:e2>", "\"03/04/2026\" is not a time"],
    );
    assert_says(
        &fault("s.nq", &format!("{QUADS}\n<urn:c> <urn:v> \"3\" <urn:e3> .")),
        &["s.nq:6", "<urn:e3> has no timestamp"],
    );
    assert_says(
        &fault(
            "s.trig",
            &format!("<urn:e> {TIME} 1000 .\n<urn:e> {{ <urn:a> <urn:v> 1 }}\n<urn:e> {TIME} 2000 ."),
        ),
        &["s.trig:3", "two timestamps"],
    );
    assert_says(
        &fault("s.ttl", "<urn:o> <urn:at> '2026-01-01T00:00:00Z' ."),
        &["no events", "--time-property", "<urn:at>"],
    );
    assert_says(&fault("s.nq", ""), &["no events"]);
}

#[test]
fn disorder_beyond_the_buffer_needs_sorting() {
    let event = |number: usize, second: usize| {
        format!("_:{number} <urn:t> \"{}\" _:{number} .\n", 1_000_000_000_000 + second * 1000)
    };
    let stream = |events: usize| {
        (1..events).map(|number| event(number, number)).chain([event(0, 0)]).collect::<String>()
    };
    let options = ReadOptions { time_property: Some("urn:t".into()), ..ReadOptions::default() };
    let times = |events, options: &ReadOptions| {
        Ok::<_, DataError>(
            EventReader::new(Input::text("s.nq", stream(events)), options)
                .read_to_end()?
                .iter()
                .map(|event| event.time)
                .collect::<Vec<_>>(),
        )
    };
    assert!(times(100_000, &options).is_ok_and(|times| times.len() == 100_000 && times.is_sorted()));
    assert_says(&times(100_001, &options).unwrap_err().to_string(), &["s.nq:100001", "--sort"]);
    assert!(
        times(100_001, &ReadOptions { sort: true, ..options })
            .is_ok_and(|times| times.len() == 100_001 && times.is_sorted())
    );
}

fn written(format: OutputFormat, form: &str) -> String {
    let text = format!(
        "REGISTER RSTREAM :q AS {form} FROM NAMED WINDOW :w ON :stream [RANGE PT10S STEP PT10S] {{ WINDOW :w {{ ?s :v ?time }} }}"
    );
    let reports =
        Case::new(&text, &[(1, r#":a :v -1 . :b :v "=1+1,\u001b"@en"#)]).replay().reports().unwrap();
    let mut writer = ReportWriter::new(Vec::new(), format, vec![reports[0].heading.clone()]);
    writer.write(&reports[0]).unwrap();
    String::from_utf8(writer.finish().unwrap()).unwrap().replace("http://example.org/", "")
}

#[test]
fn each_output_format_keeps_text_as_text() {
    assert_eq!(
        written(OutputFormat::Table, "SELECT *"),
        "1970-01-01T00:00:10Z  :q\n  ?s  ?time\n  :a  -1\n  :b  \"=1+1,\\u001B\"@en\n\n"
    );
    assert_eq!(
        written(OutputFormat::Csv, "SELECT *"),
        "report_time,s,time\r\n1970-01-01T00:00:10Z,a,-1\r\n1970-01-01T00:00:10Z,b,\"'=1+1,\u{1b}\"\r\n"
    );
    assert_says(&written(OutputFormat::Tsv, "SELECT ?s"), &["?time\t?s\n", "\t<a>\n"]);
    let json = r#"{"query":"q","time":"1970-01-01T00:00:10Z","windows":[{"name":"w","start":"1970-01-01T00:00:00Z","end":"1970-01-01T00:00:10Z"}],"head":{"vars":["time"]},"results":{"bindings":[{"time":{"type":"literal","value":"-1","datatype":"http://www.w3.org/2001/XMLSchema#integer"}},{"time":{"type":"literal","value":"=1+1,\u001b","xml:lang":"en"}}]}}"#;
    assert_eq!(written(OutputFormat::Jsonl, "SELECT ?time"), format!("{json}\n"));
}

#[test]
fn constructed_events_can_be_read_back() {
    for format in [OutputFormat::Trig, OutputFormat::NQuads] {
        let text = written(format, "CONSTRUCT { ?s :seen true }")
            .replace("<q", "<urn:q")
            .replace("<a>", "<urn:a>")
            .replace("<b>", "<urn:b>")
            .replace("<seen>", "<urn:seen>");
        assert_eq!(
            read(pipe(text)),
            ["10 urn:q/1970-01-01T00:00:10Z: urn:a urn:seen true, urn:b urn:seen true"]
        );
    }
}
