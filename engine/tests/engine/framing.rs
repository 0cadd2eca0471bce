//! RDF that comes in messages or frames: RDF Messages, lines of JSON-LD, and Jelly.

use std::io::Write;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tripletide::{Event, EventReader, Input, JellyWriter, ReadOptions, RecordOptions, Term};

use crate::records::read;
use crate::support::{assert_says, ex, second};

const STAMP: &str = "http://www.w3.org/ns/prov#generatedAtTime";

fn events(input: Input) -> Vec<Event> {
    EventReader::new(input, &ReadOptions::default()).read_to_end().unwrap()
}

fn message(day: u8) -> String {
    format!("_:a <{STAMP}> \"2026-01-0{day}\" .\n<urn:other> <urn:p> _:a .\n")
}

fn json_ld(day: u8) -> String {
    format!(
        r#"{{"@id": "_:a", "{STAMP}": "2026-01-0{day}", "@reverse": {{"urn:p": {{"@id": "urn:other"}}}}}}"#
    ) + "\n"
}

#[test]
fn each_message_is_an_event_with_blank_nodes_of_its_own() {
    for (name, text) in [
        ("a.nq", format!("VERSION \"1.2-messages\"\n{}MESSAGE\nMESSAGE # empty\n{}", message(1), message(2))),
        ("piped", format!("# @message\n{}# @message\n{}", message(1), message(2))),
        ("a.jsonl", json_ld(1) + &json_ld(2)),
        (
            "a.jsonld",
            format!("{{\"@context\": {{\"x\": \"urn:p\"}}}}\n{}{}", json_ld(1), json_ld(2))
                .replace("{\"urn:p", "{\"x"),
        ),
    ] {
        let [one, other] = &events(Input::text(name, &*text))[..] else { panic!("{text}") };
        assert_eq!((one.triples.len(), other.time.to_string()), (2, "2026-01-02T00:00:00Z".into()), "{text}");
        assert!(one.name.is_blank() && one.name != other.name);
    }
    let broken = format!("VERSION \"1.2-messages\"\n{}MESSAGE\n{}<urn:a> 5 .\n", message(1), message(2));
    assert_says(&read(Input::text("a.nq", broken)).unwrap_err(), &["a.nq:7:"]);
}

#[test]
fn a_pipe_gives_each_record_or_message_without_waiting_for_the_next() {
    let mut jelly = Vec::new();
    let event = Event { name: ex("e"), time: second(1), triples: vec![[ex("a"), ex("b"), ex("c")]] };
    JellyWriter::default().write_events(&mut jelly, [&event]).unwrap();
    let framed = format!("VERSION \"1.2-messages\"\n{}MESSAGE\n", message(1));
    let objects = "[{\"time\": \"2026-01-01\"}\n";
    for start in [
        b"Title\r\ntime;v\r\n2026-01-01;1\r\n",
        &objects.as_bytes()[1..],
        objects.as_bytes(),
        framed.as_bytes(),
        &jelly,
    ] {
        let (from, mut to) = std::io::pipe().unwrap();
        to.write_all(start).unwrap();
        let records = RecordOptions { time_fields: vec!["time".into()], ..RecordOptions::default() };
        let mut reader =
            EventReader::new(Input::pipe("pipe", from).with_records(records), &ReadOptions::default());
        assert_eq!(reader.next_batch().unwrap().unwrap().events.len(), 1);
    }
}

/// More names, prefixes and datatypes than the writer's tables hold.
fn random_events(count: i64, random: &mut Xoshiro256PlusPlus) -> Vec<Event> {
    let mut term = |kinds: u32| {
        let number = random.random_range(0..6000);
        match random.random_range(0..kinds) {
            0 => Term::iri(&format!("http://example.org/{}/é{number}", number % 170)),
            1 => ex(""),
            2 => Term::string(&"\n\"".repeat(number % 3)),
            3 => Term::tagged("a", "en-gb"),
            4 => Term::literal("", &format!("urn:type{}", number % 40)),
            _ => Term::from(number as i64),
        }
    };
    let event = |at| {
        let triples = (0..at % 4).map(|_| [term(2), term(2), term(6)]).collect();
        Event { name: ex(&format!("e{at}")), time: second(at), triples }
    };
    (1..=count).map(event).collect()
}

#[test]
fn jelly_is_read_as_it_was_written_even_from_joined_files() {
    let (written, mut bytes) = (random_events(9000, &mut Xoshiro256PlusPlus::seed_from_u64(1)), Vec::new());
    written.chunks(7000).for_each(|part| JellyWriter::default().write_events(&mut bytes, part).unwrap());
    assert!(events(Input::text("unnamed", &*bytes)) == written);
    bytes.pop();
    assert_says(&read(Input::text("a.jelly", bytes)).unwrap_err(), &["frame 9000", "cut short"]);
}

#[test]
fn damaged_input_is_read_or_refused_without_a_panic() {
    let (mut random, mut jelly) = (Xoshiro256PlusPlus::seed_from_u64(2), Vec::new());
    JellyWriter::default().write_events(&mut jelly, &random_events(4, &mut random)).unwrap();
    let csv = "Title\ntime;\"a;b\";ü\n13/01/2026 9:00 PM;1.234,5;\"x\"\"\"\n3 Feb 26;-,5;é\n";
    let json =
        r#"[{"time": 1767225600.5, "a": {"b": [[1e3, "é\""], {}]}},{"time": "2026-01-01", "c": null}]"#;
    for (name, clean) in [("a.jelly", &jelly[..]), ("a.csv", csv.as_bytes()), ("a.json", json.as_bytes())] {
        for _ in 0..600 {
            let mut bytes = clean.to_vec();
            for _ in 0..2 {
                let [at, from] = [(); 2].map(|()| random.random_range(0..clean.len()));
                bytes[at] = if random.random() { clean[from] } else { random.random() };
            }
            let records = RecordOptions { time_fields: vec!["time".into()], ..RecordOptions::default() };
            if let Err(error) = read(Input::text(name, bytes).with_records(records)) {
                assert!(error.starts_with(name) && !error.contains("unexpectedly"), "{error}");
            }
        }
    }
}
