//! CSV and JSON as streams and as static data, however they are saved.

use std::sync::{Arc, Mutex};

use tripletide::{
    DateOrder, DecimalMark, Engine, EventReader, Input, Knowledge, QueryParser, ReadOptions, RecordOptions,
    TimeUnit, parse_mapping,
};

use crate::support::{PREFIXES, assert_says, query, show_rows, show_term};

const CLEAN: &str = "time,room,degrees\n2026-01-13T09:00:00Z,Küche,21.5\n2026-02-03T15:04:05Z,007,1234.5\n";
const MAPPING: &str =
    "CONSTRUCT { ?r :at ?time ; :degrees ?degrees } { BIND (IRI(CONCAT(STR(:), ?room)) AS ?r) }";

fn options(mapping: Option<&str>) -> RecordOptions {
    let text = |text: &str| if text.starts_with('{') { text.into() } else { format!("{PREFIXES}{text}") };
    let mapping = mapping.map(|mapping| parse_mapping(&QueryParser::new(), &text(mapping)).unwrap());
    RecordOptions { time_fields: vec!["time".into()], mapping, ..RecordOptions::default() }
}

/// Each event as its time and its triples, or else the error.
pub(crate) fn read(input: Input) -> Result<Vec<String>, String> {
    let events =
        EventReader::new(input, &ReadOptions::default()).read_to_end().map_err(|error| error.to_string())?;
    let show = |event: tripletide::Event| {
        let mut triples: Vec<_> =
            event.triples.iter().map(|triple| triple.each_ref().map(show_term).join(" ")).collect();
        triples.sort();
        format!("{} {}", event.time, triples.join(", ").replace("urn:tripletide:field:", ""))
    };
    Ok(events.into_iter().map(show).collect())
}

fn mapped(name: &str, text: impl Into<Vec<u8>>, mapping: &str) -> Result<Vec<String>, String> {
    read(Input::text(name, text).with_records(options(Some(mapping))))
}

fn values(text: &str, options: RecordOptions) -> Result<Vec<tripletide::Term>, String> {
    let input = Input::text("a.csv", text).with_records(options);
    let events =
        EventReader::new(input, &ReadOptions::default()).read_to_end().map_err(|error| error.to_string())?;
    Ok(events.into_iter().map(|event| event.triples.last().unwrap()[2].clone()).collect())
}

#[test]
fn files_as_people_save_them_give_the_same_events() {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let dated =
        |first, second| CLEAN.replace("2026-01-13T09:00:00Z", first).replace("2026-02-03T15:04:05Z", second);
    let json =
        |time, room, degrees| format!(r#"{{"time": "{time}", "room": "{room}", "degrees": {degrees}}}"#);
    let (first, second) =
        (json("2026-01-13T09:00:00Z", "K\\u00fcche", 21.5), json("2026-02-03 15:04:05", "007", 1234.5));
    let mut variants: Vec<(&str, Vec<u8>)> = [
        CLEAN.replace(',', ";").replace(".5", ",5"),
        CLEAN.replace(',', ";").replace("1234.5", "1.234,5"),
        CLEAN.replace("21.5", "\"21,5\"").replace("1234.5", "\"1,234.5\""),
        CLEAN.replace(',', ";").replace("1234.5", "1 234,5"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', ",\n\n,,\n"),
        format!("Rooms, by hour\nExported,2026-03-01,\n\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("{CLEAN}time,room,degrees\n"),
        dated("13/01/2026 09:00", "03/02/2026 15:04:05"),
        dated("1/13/2026 9:00 AM", "2/3/26 3:04:05 PM"),
        dated("13.01.2026 10:00 +01:00", "3.2.2026 15:04:05"),
        dated("13 Jan 2026 09:00", "\"February 3, 2026 15:04:05\""),
        dated("\"Tue, 13 Jan 2026 09:00:00 GMT\"", "2026/02/03 15:04:05"),
    ]
    .map(|text| ("a.csv", text.into_bytes()))
    .into();
    variants.extend([
        ("A.TSV", utf16(&CLEAN.replace(',', "\t"))),
        ("export.txt", CLEAN.into()),
        ("a.jsonl", format!("{first}\r\n\r\n{second}").into()),
        ("a.json", format!("{first}\n{second}\n").replace("21.5", "\"21.5\"").into()),
        ("a.jsonl", format!("{first}\r{second}").into()),
        ("a.jsonl", format!("[\n{first},\n{second}\n]").into()),
        ("a.json", utf16(&format!("[\n  {},\n  {second}\n]\n", first.replace(", ", ",\n    ")))),
        ("piped", format!("[{first},{second}]").into()),
    ]);
    for mapping in [None, Some(MAPPING)] {
        let read = |name, bytes: &[u8]| read(Input::text(name, bytes).with_records(options(mapping)));
        let clean = read("a.csv", CLEAN.as_bytes()).unwrap();
        for (name, bytes) in &variants {
            assert_eq!(read(name, bytes).as_ref(), Ok(&clean), "{}", String::from_utf8_lossy(bytes));
        }
    }
    let expected = mapped("a.csv", CLEAN, MAPPING).unwrap();
    assert_says(&expected[1], &["2026-02-03T15:04:05Z :007 :at ", ":007 :degrees 1234.5"]);
    let wrapped = format!("{{\n\"count\": 2, \"data\": [{first}, {second}]}}");
    assert_eq!(mapped("a.json", wrapped, MAPPING).unwrap(), expected);
    assert_eq!(
        mapped("a.csv", CLEAN.replace("time,room,degrees", " Time ,ROOM,Degrees"), MAPPING).unwrap(),
        expected
    );
    let latin = || Input::text("a.csv", CLEAN.chars().map(|letter| letter as u8).collect::<Vec<_>>());
    let latin = || latin().with_records(options(Some(MAPPING)));
    assert_says(&read(latin()).unwrap_err(), &["a.csv:2", "not UTF-8", "--encoding"]);
    assert_eq!(read(latin().with_encoding("windows-1252").unwrap()).unwrap(), expected);
}

#[test]
fn a_plain_number_is_a_number_and_the_rest_is_text() {
    let cases = [
        ("7", "integer"),
        ("-0.50", "decimal"),
        ("1e3", "double"),
        ("007", "string"),
        ("+4512345678", "string"),
        ("192.168.100.200", "string"),
        ("1.2.3", "string"),
        ("true", "string"),
        ("-", "string"),
    ];
    let rows: String = cases.iter().map(|(text, _)| format!("2026-01-01,{text}\n")).collect();
    let found = values(&format!("time,v\n{rows}"), options(None)).unwrap();
    let found: Vec<_> = found.iter().map(|term| (term.lexical(), term.xsd_type().unwrap())).collect();
    assert_eq!(found, cases.map(|(text, datatype)| (text.into(), datatype)));
}

#[test]
fn what_is_ambiguous_is_refused_until_a_flag_settles_it() {
    let plain = || options(None);
    let cases = [
        (
            "v,time\n1,03/04/2026",
            "--date-order",
            RecordOptions { date_order: Some(DateOrder::Mdy), ..plain() },
            "2026-03-04T00:00:00Z",
        ),
        (
            "v,time\n1,86400",
            "--time-unit",
            RecordOptions { time_unit: Some(TimeUnit::Seconds), ..plain() },
            "1970-01-02T00:00:00Z",
        ),
        (
            "time\tv\n2026-01-01\t1,234",
            "--decimal",
            RecordOptions { decimal: Some(DecimalMark::Point), ..plain() },
            "1234",
        ),
        (
            "time;u;v\n2026-01-01;1,5;1.234",
            "--decimal",
            RecordOptions { decimal: Some(DecimalMark::Comma), ..plain() },
            "1234",
        ),
    ];
    for (text, flag, settled, expected) in cases {
        assert_says(&values(text, plain()).unwrap_err(), &["a.csv:2: ", "ambiguous", flag]);
        assert_eq!(values(text, settled).unwrap()[0].lexical(), expected);
    }
    let counted = values("v,time\n1,1767225600\n2,1767225600500\n3,1767225601.25", plain()).unwrap();
    assert!(
        counted
            .iter()
            .map(|time| time.lexical())
            .eq(["00Z", "00.5Z", "01.25Z"].map(|end| format!("2026-01-01T00:00:{end}")))
    );
}

#[test]
fn a_bad_record_is_an_error_with_its_line_or_else_is_rejected() {
    let good = "2026-01-01,a,1\n".repeat(3000);
    let object = "{\"time\": \"2026-01-01\", \"room\": \"a\", \"degrees\": 1}\n".repeat(3000);
    let cases = [
        ("a.csv", format!("time,room,degrees\n{good}\n2026-01-02,b\n{good}"), 3003, "2 fields"),
        (
            "a.csv",
            format!("time,room,degrees\n{good}soon,\"b\nc\",1\n{good}").replace('\n', "\r\n"),
            3002,
            "not a time",
        ),
        ("a.csv", format!("time,room,degrees\n{good},b,1\n{good}"), 3002, "has no time"),
        ("a.jsonl", format!("{object}{{\"time\": 1,\n{object}"), 3001, "invalid JSON"),
        (
            "a.jsonl",
            format!("{object}{}1{}\n{object}", "{\"a\":".repeat(70), "}".repeat(70)),
            3001,
            "limit of 64",
        ),
        (
            "a.json",
            format!("[{},\n5,{}]", object.trim().replace('\n', ",\n"), object.trim().replace('\n', ",")),
            3001,
            "expected an object",
        ),
    ];
    for (name, text, line, cause) in cases {
        assert_says(&mapped(name, &*text, MAPPING).unwrap_err(), &[&format!("{name}:{line}: "), cause]);
        let rejected = Arc::new(Mutex::new(Vec::new()));
        let bin = Arc::clone(&rejected);
        let input = Input::text(name, text).with_records(options(Some(MAPPING)));
        assert_eq!(
            read(input.with_rejects(move |bad| bin.lock().unwrap().push(bad.line))).unwrap().len(),
            6000
        );
        assert_eq!(*rejected.lock().unwrap(), [line]);
    }
    for (name, text, cause) in [
        ("a.csv", "time,room,degrees\n2026-01-01,a,\"1\n2026-01-02,b,2\n", "a.csv:2: a quote is opened"),
        ("a.csv", "time,room,degree\n2026-01-01,a,1\n", "a.csv:1: no column is named \"degrees\""),
        ("a.csv", "time,room,degrees,room\n2026-01-01,a,1,b\n", "two columns"),
        ("a.csv", "2026-01-01,a,1\n2026-01-02,b,2\n", "--fields"),
        ("a.json", "[{\"time\": \"2026-01-01\", \"room\": \"a\"},\n", "never closed"),
    ] {
        assert_says(&mapped(name, text, MAPPING).unwrap_err(), &[cause]);
    }
    assert_says(
        &read(Input::text("a.csv", CLEAN)).unwrap_err(),
        &["a.csv:2: ", "--time-field, perhaps \"time\""],
    );
}

#[test]
fn a_mapping_binds_filters_and_branches() {
    let mapping = "CONSTRUCT { ?s ?p ?v ; :row ?ROWNUM ; :floor ?floor } {
        BIND (IRI(CONCAT(STR(:r), ?id)) AS ?s)
        OPTIONAL { VALUES (?id ?floor) { (1 :ground) } }
        { BIND (:c AS ?p) BIND (?c AS ?v) } UNION { BIND (:f AS ?p) BIND (?c * 2 + 30 AS ?v) }
        FILTER (?id < 3) }";
    let events =
        mapped("a.csv", "time,id,c\n2026-01-01,1,5\n2026-01-02,2,\n2026-01-03,3,7\n", mapping).unwrap();
    let expected = [
        "2026-01-01T00:00:00Z :r1 :c 5, :r1 :f 40, :r1 :floor :ground, :r1 :row 1",
        "2026-01-02T00:00:00Z :r2 :row 2",
    ];
    assert_eq!(events, expected);
    for (pattern, cause) in [
        ("?s :p ?o", "no triples"),
        ("BIND (NOW() AS ?o)", "--time-field"),
        ("BIND (?o + 1 AS ?o)", "another name"),
    ] {
        let text = format!("{PREFIXES} CONSTRUCT {{ :a :b ?o }} {{ {pattern} }}");
        assert_says(&parse_mapping(&QueryParser::new(), &text).unwrap_err().to_string(), &[cause]);
    }
}

#[test]
fn nested_json_has_paths_for_names_and_a_row_for_each_element() {
    let text = r#"{"time": "2026-01-01", "at": {"id": "a"}, "list": [{"k": "x", "v": 1}, {"k": "y"}], "tags": [true, null]}"#;
    let mapping = "CONSTRUCT { ?s ?p ?list_v ; :has ?p ; :tag ?tags } { BIND (IRI(CONCAT(STR(:), ?at_id)) AS ?s) BIND (IRI(CONCAT(STR(:), ?list_k)) AS ?p) }";
    assert_eq!(
        mapped("a.json", text, mapping).unwrap(),
        ["2026-01-01T00:00:00Z :a :has :x, :a :has :y, :a :tag true, :a :x 1"]
    );

    let mut knowledge = Knowledge::new();
    knowledge.load_data(Input::text("a.json", text), None).unwrap();
    let asked = query(
        "PREFIX f: <urn:tripletide:field:> SELECT ?v ?tag { [] f:at_id 'a' ; f:tags ?tag ; f:list [ f:list_k 'x' ; f:list_v ?v ] }",
    );
    assert_eq!(show_rows(&Engine::start(knowledge).unwrap().query(&asked).unwrap().rows), "1 true");
}

#[test]
fn a_small_input_cannot_be_mapped_to_an_endless_one() {
    let doubling = |times: usize| {
        let binds: String =
            (0..times).map(|n| format!("BIND (CONCAT(?v{n}, ?v{n}) AS ?v{}) ", n + 1)).collect();
        format!("CONSTRUCT {{ :a :b ?v{times} }} {{ {binds} }}")
    };
    assert_says(
        &mapped("a.csv", "time,v0\n2026-01-01,x", &doubling(60)).unwrap_err(),
        &["16 MiB to a value"],
    );
    let request = Input::text("a.csv", format!("time,v0{}", "\n2026-01-01,x".repeat(99))).with_limit(1 << 20);
    assert_says(&read(request.with_records(options(Some(&doubling(20))))).unwrap_err(), &["expands to more"]);
    let arrays = format!(r#"{{"time": "2026-01-01"{}}}"#, r#", "v0": [1]"#.repeat(100_000));
    assert_says(&mapped("a.json", arrays, &doubling(0)).unwrap_err(), &["limit of 64"]);
}

#[test]
fn a_json_ld_context_is_a_mapping() {
    let context = r#"{"@context": {"@base": "http://example.org/", "room": "@id", "degrees": "http://example.org/degrees"}}"#;
    for (name, text) in [
        ("a.csv", "time,room,degrees\n2026-01-01,attic,5"),
        ("a.csv", "TIME,ROOM,Degrees\n2026-01-01,attic,5"),
        ("a.json", r#"{"time": "2026-01-01", "room": "attic", "degrees": 5}"#),
    ] {
        assert_eq!(mapped(name, text, context).unwrap(), ["2026-01-01T00:00:00Z :attic :degrees 5"]);
    }
}

#[test]
fn of_fields_that_differ_only_in_letter_case_the_exact_one_is_taken() {
    let mapping = "CONSTRUCT { :a :price ?p } {}";
    let with_price = |price| Ok(vec![format!("2026-01-01T00:00:00Z :a :price {price}")]);
    for (name, text) in [
        ("a.csv", "time,TIME,p,P\n2026-01-01,soon,1,2"),
        ("a.csv", "Time,time,P,p\nsoon,2026-01-01,2,1"),
        ("a.json", r#"{"time": "2026-01-01", "TIME": "soon", "p": 1, "P": 2}"#),
        ("a.json", r#"{"TIME": "soon", "P": 2, "p": 1, "time": "2026-01-01"}"#),
        ("a.json", r#"{"TIME": "2026-01-01", "P": 1}"#),
    ] {
        assert_eq!(mapped(name, text, mapping), with_price(1), "{text}");
    }
    assert!(mapped("a.json", r#"{"time": "2026-01-01", "P": 2, "p": null}"#, mapping).is_err());

    // What one record has says nothing about the next.
    let records = [r#""P": 1"#, r#""P": 9, "p": 2"#, r#""P": 3"#, r#""p": 4, "P": 9"#];
    let lines = records.map(|fields| format!(r#"{{"time": "2026-01-01", {fields}}}"#)).join("\n");
    assert_eq!(
        mapped("a.jsonl", lines, mapping),
        (1..=4).map(|price| Ok(with_price(price)?.concat())).collect()
    );

    for (name, text) in
        [("a.csv", "time,P,p_\n2026-01-01,1,2"), ("a.json", r#"{"time": "2026-01-01", "P": 1, "p_": 2}"#)]
    {
        assert_says(
            &mapped(name, text, mapping).unwrap_err(),
            &[":1: ", r#""p" could be field "P" or "p_""#],
        );
    }
}
