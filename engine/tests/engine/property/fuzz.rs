//! Damaged texts, for each parser that is ours. Each must be taken or refused, without a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tripletide::{
    Engine, Error, EventReader, Extent, Format, Input, JellyWriter, Knowledge, QueryParser, ReadOptions,
    RecordOptions, Replay, Span, Timestamp, parse_mapping,
};
use tripletide_datasets::xml::Element;
use tripletide_datasets::{PacketEncoding, write_packet};

use super::{Random, for_each_seed};
use crate::support::{PREFIXES, events, query, trig, turtle};

const QUERIES: [&str; 8] = [
    "REGISTER ISTREAM :out AS SELECT ?s (AVG(?o) AS ?a) FROM NAMED WINDOW :w ON :s [RANGE PT10S STEP PT5S] WHERE { WINDOW :w { ?s :p ?o } OPTIONAL { ?s a ?c } } GROUP BY ?s HAVING (COUNT(*) > 0) ORDER BY DESC(?a) LIMIT 3",
    "REGISTER QUERY q COMPUTED EVERY 5s AS SELECT * FROM STREAM :s [RANGE 10s TUMBLING] WHERE { ?s :p ?o FILTER (timestamp(?s, :p, ?o) > 0) }",
    "REGISTER STREAM out AS CONSTRUCT { ?s :q [ :r ?o ] } FROM STREAM :s [RANGE TRIPLES 2] WHERE { ?s :p/:p*|^:q ?o }",
    "SELECT ?s WHERE { STREAM :s [RANGE 2s SLIDE 1s] { ?s :p ?o } STREAM :s [NOW] { ?o ?p ?v } FILTER NOT EXISTS { ?s :q 1 } }",
    "SELECT * FROM NAMED WINDOW :w ON :s [FROM NOW-PT9S TO NOW-PT2S STEP PT1S] { WINDOW :w { { ?a :p ?b } SEQ { GRAPH ?e { ?b :p ?c } } } }",
    "REGISTER DSTREAM <o> AS CONSTRUCT { GRAPH ?s { ?s :n ?n } } FROM NAMED WINDOW :w ON :s [EVENTS 3 STEP 1] { WINDOW :w { ?s ?p ?o } BIND (SUBSTR(STR(?o), 2, 3) AS ?n) VALUES ?p { :p UNDEF } }",
    "ASK FROM STREAM :s [ALL] { { SELECT (GROUP_CONCAT(DISTINCT ?o ; SEPARATOR = 'é') AS ?g) { ?s :p ?o } } FILTER REGEX(?g, '^.+', 'i') MINUS { ?g !(:p) (1 2) } } # end",
    "DESCRIBE ?s FROM STREAM :s [RANGE 1m STEP 30s] { ?s :p ?o LATERAL { SELECT * { ?s ?p ?v } LIMIT 1 } FILTER (?o IN (1, -2.5e3, '''a'''@en, '2026-01-01'^^xsd:date)) }",
];
const RULES: [&str; 3] = [
    "REGISTER RSTREAM :r AS CONSTRUCT { ?s a :C ; :v ?w } WHERE { ?s :p ?o FILTER NOT EXISTS { ?s :q ?x } BIND (?o + 1 AS ?w) } CONSTRUCT { ?o :q ?s } WHERE { { ?s :p ?o } UNION { ?s :r ?o } }",
    "@prefix math: <http://www.w3.org/2000/10/swap/math#> . { ?s :p ?o . ?o math:greaterThan 0 } => { ?s a :Hot } . { ?s a :Hot, :Cold } => false .",
    "{ ?a :p [ :p ?c ] } => { ?a :q ?c } . { ?c :r ?a } <= { ?a :q ?c } .",
];
const MAPPINGS: [&str; 2] = [
    "CONSTRUCT { ?r a :R ; :n ?n ; :at [ :row ?ROWNUM ] } WHERE { BIND (IRI(CONCAT('urn:', ENCODE_FOR_URI(?room))) AS ?r) OPTIONAL { FILTER (?n > 1) BIND (?n * 2 AS ?m) } { VALUES ?k { 1 2 } } UNION {} }",
    r#"{"@context": {"@vocab": "urn:v:", "room": "@id", "n": {"@type": "@id", "@container": "@list"}}}"#,
];
const CSV: &str =
    "Rooms\r\n\r\ntime;room;n\r\n13/01/2026 9:00 PM;\"a \"\"b\"\"\";1.234,5\r\n1767225600;é;007\r\n";
const JSON: &str =
    r#"{"data": [{"time": "Jan 31, 2026 12:00:00+01:00", "room": "aé", "n": [1, {"x": [2e3, null]}]}]}"#;
const PIECES: [&str; 40] = [
    "{",
    "}",
    "(",
    ")",
    "[",
    "]",
    "<",
    ">",
    "\"",
    "'",
    "'''",
    "\\",
    "#",
    "\n",
    "\r",
    " ",
    ".",
    ";",
    ",",
    ":",
    "?",
    "@",
    "^^",
    "-",
    "é",
    "😀",
    "\0",
    "0",
    "99999999999999999999",
    "9223372036854775807",
    "1e999",
    "PT0S",
    "P9999Y",
    "&",
    "&#x0;",
    "]]>",
    "\\u",
    "_:b",
    "\u{feff}",
    "*",
];

fn damaged(random: &mut Random, samples: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = samples[random.below(samples.len())].as_ref().to_vec();
    let stretch = |random: &mut Random, bytes: &[u8]| {
        let is_edge = |at: &usize| *at == 0 || *at == bytes.len() || bytes[at - 1] == b' ';
        let by_words = random.one_in(2);
        let edges: Vec<_> = (0..=bytes.len()).filter(|at| !by_words || is_edge(at)).collect();
        let start = random.below(edges.len());
        edges[start]..edges[(start + random.pick(&[0, 1, 1, 2, 5])).min(edges.len() - 1)]
    };
    for _ in 0..random.pick(&[0, 1, 1, 1, 2, 4]) {
        let (place, other) = (stretch(random, &bytes), samples[random.below(samples.len())].as_ref());
        match random.below(8) {
            0 => bytes.truncate(place.start),
            1 => drop(bytes.splice(place, [random.below(256) as u8])),
            2..5 => drop(bytes.splice(place, random.pick(&PIECES).bytes())),
            _ => drop(bytes.splice(place, other[stretch(random, other)].iter().copied())),
        }
    }
    bytes
}

/// A thread that has panicked shows as one that has stopped.
fn fuzz(samples: &[impl AsRef<[u8]>], attempt: impl Fn(&[u8]) -> Result<(), Error>) {
    for_each_seed(300, |seed, random| {
        let inputs = [(); 3].map(|()| damaged(random, samples));
        let outcomes = inputs.map(|bytes| match catch_unwind(AssertUnwindSafe(|| attempt(&bytes))) {
            Ok(Ok(())) => true,
            Ok(Err(error)) if !error.to_string().contains("stopped") => false,
            _ => panic!("seed {seed} panics: {}", bytes.escape_ascii()),
        });
        outcomes.contains(&true)
    });
}

fn prefixed(bytes: &[u8]) -> String {
    format!("{PREFIXES}{}", String::from_utf8_lossy(bytes))
}

fn replay(knowledge: Knowledge, query: tripletide::Query) -> Result<(), Error> {
    let stream = turtle(&trig(&[(1, ":a :p :b, 1"), (2, ":b :p 2.5 ; :q 'x'"), (9, ":a :p :a")]));
    let mut running = Replay::new(knowledge).query(query).stream("http://example.org/s", stream).start()?;
    // A damaged step may ask for very many reports.
    (0..50).try_for_each(|_| running.next_within(std::time::Duration::MAX).map(drop))
}

fn read(input: Input, mapping: Option<&str>) -> Result<(), Error> {
    let mapping = mapping.map(|text| parse_mapping(&QueryParser::new(), text)).transpose()?;
    let time_fields =
        matches!(input.format(), Some(Format::Csv | Format::Json | Format::Xml)).then(|| "time".into());
    let input = input.with_records(RecordOptions {
        time_fields: time_fields.into_iter().collect(),
        mapping,
        ..RecordOptions::default()
    });
    let events = EventReader::new(input, &ReadOptions::default()).with_unstamped_events().read_to_end()?;
    events.iter().for_each(|event| drop(Element::of_event(event).to_string()));
    Ok(())
}

#[test]
fn queries_in_every_dialect() {
    fuzz(&QUERIES, |bytes| replay(Knowledge::new(), QueryParser::new().parse(&prefixed(bytes))?));
}

#[test]
fn rules() {
    fuzz(&RULES, |bytes| {
        let mut knowledge = Knowledge::new();
        knowledge.add_rules(QueryParser::new().parse_rules(&prefixed(bytes))?);
        replay(knowledge, query("SELECT * FROM STREAM :s [RANGE 5s STEP 5s] { ?s ?p ?o }"))
    });
}

#[test]
fn updates_selectors_and_ontologies() {
    let update = "WITH :g DELETE { ?s :p ?o } INSERT { GRAPH :h { ?s :q [] } } WHERE { ?s :p ?o } ; INSERT DATA { :a :b 1 } ; COPY :g TO DEFAULT";
    fuzz(&[update], |bytes| Ok(QueryParser::new().parse_update(&prefixed(bytes)).map(drop)?));
    fuzz(
        &["SELECT ?entry { ?entry :needs ?s ; :level ?l . ?me :has ?s FILTER (?l < 5) } ORDER BY DESC(?l)"],
        |bytes| Ok(QueryParser::new().parse_selector(&prefixed(bytes)).map(drop)?),
    );
    let axioms = ":p owl:propertyChainAxiom ( :q :r ) . :C owl:intersectionOf ( :A [ owl:onProperty :p ; owl:maxCardinality 1 ] ) ; owl:hasKey _:l . _:l rdf:first :p ; rdf:rest rdf:nil . :a :q :b ; a :C .";
    fuzz(&[axioms], |bytes| {
        let mut knowledge = Knowledge::new();
        knowledge.load_ontology(turtle(&String::from_utf8_lossy(bytes)))?;
        Engine::start(knowledge)?.query(&query("ASK { :a ?p ?o }")).map(drop)
    });
}

#[test]
fn mappings() {
    fuzz(&MAPPINGS, |bytes| {
        let text =
            if bytes.starts_with(b"{") { String::from_utf8_lossy(bytes).into() } else { prefixed(bytes) };
        read(Input::text("a.csv", CSV), Some(&text)).and(read(Input::text("a.json", JSON), Some(&text)))
    });
}

#[test]
fn times_and_windows() {
    let samples = [
        "2026-01-31T12:00:00.123456+05:30",
        "2026-01-31 12:00 UTC",
        "P1DT2H3M4.5S",
        "1.5 hours",
        "RANGE 10s STEP 500ms",
    ];
    fuzz(&samples, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let shown = [
            text.parse::<Timestamp>().ok().map(|time| time.to_string()),
            text.parse::<Span>().ok().map(|span| span.to_string()),
        ];
        if shown.iter().any(Option::is_some) {
            Ok(())
        } else {
            text.parse::<Extent>().map(drop).map_err(Error::Invalid)
        }
    });
}

#[test]
fn records_messages_xml_jelly_and_packets() {
    let sample = events(&[(1, ":a :p [ :q 'é'@fr, 1.5 ]"), (2, ":a :p :a")]);
    let (mut jelly, mut packets) = (Vec::new(), vec![Vec::new(); 2]);
    JellyWriter::default().write_events(&mut jelly, &sample).unwrap();
    for (packet, encoding) in packets.iter_mut().zip([PacketEncoding::Json, PacketEncoding::Base32]) {
        write_packet(packet, encoding, &sample[0]).unwrap();
    }
    let xml = "<?xml version='1.0' encoding='ISO-8859-1'?><n:Notify xmlns:n='http://docs.oasis-open.org/wsn/b-2'><n:NotificationMessage> <n:Topic>n:a/b</n:Topic> <n:Message><e xmlns='urn:x' time='2026-01-01'> <a b='&lt;'>1</a> x <a/> <![CDATA[y]]></e></n:Message></n:NotificationMessage></n:Notify>";
    let messages = "VERSION \"1.2-messages\"\n_:a <urn:p> \"1\" <urn:g> .\nMESSAGE\n<urn:a> <urn:p> _:a .\n";
    let cases = [
        ("a.csv", vec![CSV.into()]),
        ("a.json", vec![JSON.into()]),
        ("a.xml", vec![xml.into()]),
        ("a.jelly", vec![jelly]),
        ("a.packet", packets),
    ];
    for (name, samples) in cases {
        fuzz(&samples, |bytes| read(Input::text(name, bytes), None));
    }
    fuzz(&[messages, JSON, xml], |bytes| read(Input::text("unnamed", bytes), None));
}
