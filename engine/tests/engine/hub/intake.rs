//! Messages from brokers, and subtrees of streams.

use tripletide::hub::{ALL_TIME, Definition, Delivery, Feed, Intake, RecordSettings, Tally};
use tripletide::{Engine, Knowledge, Term};

use super::{NOW, STREAM, Site, event, message, on_stream};
use crate::support::{PREFIXES, assert_says, query, second, show};

fn intake(site: &Site) -> Intake {
    let mapping = format!("{PREFIXES} CONSTRUCT {{ ?s :v ?v }} {{ BIND (UUID() AS ?s) }}");
    let records =
        RecordSettings { time_field: Some("t".into()), mapping: Some(mapping), ..RecordSettings::default() };
    site.hub.intake("broker", Some(&records), "dead").unwrap()
}

fn delivery(partition: usize, identity: i64, at: i64) -> Delivery {
    Delivery {
        stream: STREAM.into(),
        payload: format!("{{\n  \"t\": \"{}\", \"v\": 1}}", second(at)).into(),
        identity: Some(identity.to_string()),
        sent: Some(second(at)),
        partition,
        ..Delivery::default()
    }
}

#[test]
fn a_redelivery_is_stored_once_and_a_bad_message_is_a_dead_letter() {
    let mut site = Site::new();
    let bad = Delivery { payload: "{\"t\": \"soon\"}".into(), ..delivery(0, 3, 1) };
    let first = [delivery(0, 1, 1), delivery(0, 2, 1), bad.clone(), delivery(0, 4, 9 * NOW)];
    assert_eq!(intake(&site).take(&first, &[]).unwrap(), Tally { events: 2, duplicates: 0, dead_letters: 2 });
    site.restart();
    let rdf = Delivery { payload: "<urn:a> <urn:b> [] .".into(), ..delivery(0, 5, 2) };
    let again = [rdf.clone(), bad, delivery(0, 2, 1), rdf];
    assert_eq!(intake(&site).take(&again, &[]).unwrap(), Tally { events: 1, duplicates: 2, dead_letters: 1 });
    let letters = site.hub.events("dead", None, ALL_TIME).unwrap().read_to_present().unwrap();
    let causes: Vec<_> = letters.iter().map(|(_, letter)| letter.triples[2][2].lexical()).collect();
    assert_eq!(causes.len(), 2);
    assert_says(&causes.join(" "), &["\"soon\" is not a time", "more than an hour ahead"]);
}

#[test]
fn a_dead_letter_has_every_byte_of_its_message() {
    let (site, long) = (Site::new(), format!("<urn:a> <urn:b> \"{}", "x".repeat(2 << 20)));
    let payloads = [long.as_bytes(), b"\xff\x00\xfe", b"{\"t\": \"\xe4\"}"];
    let bad = payloads.map(|payload| Delivery { payload: payload.into(), ..delivery(0, 1, 1) });
    intake(&site).take(&bad, &[]).unwrap();
    let letters = site.hub.events("dead", None, ALL_TIME).unwrap().read_to_present().unwrap();
    let kept: Vec<_> = letters.iter().map(|(_, letter)| letter.triples[3][2].clone()).collect();
    let binary = |text| Term::literal(text, "http://www.w3.org/2001/XMLSchema#base64Binary");
    assert!(kept[0] == Term::string(&long));
    assert_eq!(kept[1..], [binary("/wD+"), binary("eyJ0IjogIuQifQ==")]);
}

#[test]
fn the_watermark_is_that_of_the_slowest_active_partition() {
    let site = Site::new();
    let mut intake = intake(&site);
    let mut watermark = |deliveries: &[Delivery], active: &[usize]| {
        intake.take(deliveries, active).unwrap();
        site.hub.stream(STREAM).unwrap().watermark
    };
    assert_eq!(watermark(&[delivery(0, 1, 100)], &[0, 1]), None);
    assert_eq!(watermark(&[delivery(1, 2, 10)], &[0, 1]), Some(second(9)));
    assert_eq!(watermark(&[delivery(1, 3, 50), delivery(0, 4, 200)], &[0, 1]), Some(second(49)));
    assert_eq!(watermark(&[delivery(1, 5, 300)], &[0]), Some(second(199)));
    assert_eq!(watermark(&[], &[]), Some(second(299)));
    assert_eq!(site.hub.stream(STREAM).unwrap().late, 0);
}

#[test]
fn a_source_that_is_cut_off_is_not_idle() {
    let mut site = Site::new();
    let mut first = intake(&site);
    first.take(&[delivery(0, 1, NOW)], &[]).and_then(|_| first.pause()).unwrap();
    drop(first);
    site.restart();
    let watermark_after = |seconds| {
        site.options.clock.advance(std::time::Duration::from_secs(seconds));
        site.hub.stream(STREAM).unwrap().watermark
    };
    assert_eq!(watermark_after(20), Some(second(NOW - 1)));
    let mut next = intake(&site);
    next.adopt(STREAM);
    next.take(&[], &[]).unwrap();
    assert_eq!(watermark_after(10), Some(second(NOW + 9)));
}

#[test]
fn a_query_on_a_subtree_reads_every_stream_under_it() {
    let text = "SELECT (SUM(?v) AS ?sum) FROM STREAM <plant/*> [RANGE 10s STEP 10s] { ?s :v ?v }";
    let published = [
        ("plant/a", 1, 1),
        ("plant/b/c", 2, 10),
        ("plant", 3, 100),
        ("plants/a", 4, 100),
        ("plant/a", 15, 5),
    ];
    let engine = Engine::start(Knowledge::new()).unwrap();
    let mut subscription = engine.register(&query(text)).unwrap();
    let mut site = Site::new();
    site.hub.register("sums", super::definition(text), Default::default()).unwrap();
    for (stream, at, value) in published {
        engine.push(stream, [event(at, value)]).unwrap();
        site.hub.push(stream, vec![event(at, value)], None).unwrap();
        site.restart();
    }
    let reports = site.hub.reports("sums", None).unwrap().read_to_present().unwrap();
    assert_eq!(reports.iter().map(|numbered| show(&numbered.report)).collect::<Vec<_>>(), ["10: 11"]);
    assert_eq!(show(&subscription.next().unwrap().unwrap()), "10: 11");

    assert_says(&message(site.hub.push("plant/*", vec![event(1, 1)], None)), &["is a subtree"]);
    let past =
        Definition { stream: Some("plant/*".into()), from: Some(second(0)), ..on_stream("ASK {}", None) };
    assert_says(&message(site.hub.register("past", past, Default::default())), &["no history"]);
}
