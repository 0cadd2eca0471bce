//! What is stored, and for how long.

use tripletide::hub::{ALL_TIME, QuerySettings, Retention};
use tripletide::{Input, Span};

use super::*;
use crate::support::{assert_says, turtle};

fn offsets(
    site: &Site,
    after: Option<u64>,
    times: std::ops::RangeInclusive<tripletide::Timestamp>,
) -> Result<Vec<u64>, Error> {
    Ok(site
        .hub
        .events(STREAM, after, times)?
        .read_to_present()?
        .into_iter()
        .map(|(offset, _)| offset)
        .collect())
}

#[test]
fn a_retry_is_stored_once_and_anything_else_is_new() {
    let mut site = Site::new();
    let publish = |site: &Site, text: &str, key| {
        site.hub.publish(STREAM, turtle(text), key).map(|receipt| (receipt.accepted, receipt.duplicates))
    };
    let stamped = ":e prov:generatedAtTime 5000 . :e { :a :v 1 ; :w [ :v 2 ] }";
    assert_eq!(publish(&site, stamped, None).unwrap(), (1, 0));
    assert_eq!(publish(&site, ":a :v 1", Some("key")).unwrap(), (1, 0));
    site.crash();
    site.wait(5.0);
    for (text, expected) in [
        (stamped, (0, 1)),
        (
            ":f { [] :v 0 } :e { :a :w [ :v 2 ] ; :v 1, 1 } :e prov:generatedAtTime \"1970-01-01T00:00:05Z\"",
            (1, 1),
        ),
        (&stamped.replace("5000", "6000"), (1, 0)),
        (&stamped.replace(":v 1", ":v \"1\""), (1, 0)),
        (&stamped.replace(":e ", ":other "), (1, 0)),
        ("_:e prov:generatedAtTime 5000 . _:e { :a :v 1 }", (1, 0)),
        ("_:e prov:generatedAtTime 5000 . _:e { :a :v 1 }", (1, 0)),
        (":g { :a :v 1 }", (1, 0)),
        (":g { :a :v 1 }", (1, 0)),
    ] {
        assert_eq!(publish(&site, text, None).unwrap(), expected, "{text}");
    }
    assert_eq!(publish(&site, ":a :v 1", Some("key")).unwrap(), (1, 0));
    assert_says(&message(publish(&site, ":a :v 2", Some("key"))), &["Idempotency-Key", "other events"]);
    assert_eq!(site.hub.stream(STREAM).unwrap().offset, 10);
}

#[test]
fn a_faulty_request_stores_nothing() {
    let site = Site::new();
    for (input, cause) in [
        (turtle(":e { :a :v 1 } :f { :a 5 1 }"), "data.trig:2:"),
        (turtle(":e { :a :v 1 } :f prov:generatedAtTime \"soon\""), "is not a time"),
        (
            Input::text(
                "data.ttl",
                format!("{PREFIXES} :e prov:generatedAtTime 1 . :f prov:generatedAtTime 2 ."),
            ),
            "two timestamps",
        ),
        (Input::text("data.ttl", " "), "no triples"),
    ] {
        assert_says(&message(site.hub.publish(STREAM, input, None)), &[cause]);
    }
    assert_eq!(site.hub.streams().unwrap(), []);
}

#[test]
fn every_kind_of_term_comes_back_as_it_went_in() {
    let mut site = Site::new();
    let text = r#":a :v 1, 01, 1.50, 1e0, true, "1"^^xsd:boolean, "a b"@en-gb, "", "\u0000\n\"é", "x y"^^:type, [], "2026-01-01T00:00:00Z"^^xsd:dateTime"#;
    site.push_text(STREAM, 1, text);
    site.restart();
    assert_eq!(site.hub.event(STREAM, &format!("{EX}e1-0")).unwrap().1.triples, triples(text));
}

#[test]
fn history_is_found_by_time_offset_and_name() {
    let site = Site::new();
    (0..6)
        .for_each(|batch| _ = site.push(&(1..=500).map(|at| (500 * batch + at, at % 7)).collect::<Vec<_>>()));
    site.push(&[(11, 100)]);
    assert_eq!(offsets(&site, None, second(10)..=second(12)).unwrap(), [10, 11, 12, 3001]);
    assert_eq!(offsets(&site, Some(2998), ALL_TIME).unwrap(), [2999, 3000, 3001]);
    assert_eq!(offsets(&site, None, second(9000)..=second(9001)).unwrap(), [0; 0]);
    assert_eq!(offsets(&site, None, ALL_TIME).unwrap(), (1..=3001).collect::<Vec<_>>());
    assert_eq!(site.hub.event(STREAM, &format!("{EX}e1501-1")).unwrap(), (1501, event(1501, 1).into()));
    assert_says(&message(site.hub.event(STREAM, "urn:none")), &["has no event <urn:none>"]);

    site.update("INSERT DATA { :a :in :attic }");
    let text = format!(
        "{PREFIXES} SELECT ?room (SUM(?v) AS ?sum) {{ GRAPH ?e {{ ?s :v ?v }} ?s :in ?room }} GROUP BY ?room"
    );
    let answer = site.hub.query_history(STREAM, second(10)..=second(12), site.hub.parser(), &text).unwrap();
    assert_eq!(show_rows(&answer.rows), format!(":attic {}", 3 + 4 + 5 + 100));
}

#[test]
fn retention_removes_the_oldest_and_spares_open_windows() {
    let mut site = Site::new();
    let hour = Retention { age: Some(Span::from(Duration::from_secs(3600))), bytes: None };
    site.register("sums", on_stream("SELECT (SUM(?v) AS ?sum) { ?s :v ?v }", Some("RANGE 100s STEP 100s")));
    site.register("each", on_stream("SELECT ?v { ?s :v ?v }", None));
    site.push(&[(1, 1), (2, 2)]);
    site.wait(1e6);
    assert_eq!(offsets(&site, None, ALL_TIME).unwrap(), [1, 2]);

    site.hub
        .configure(STREAM, |settings| {
            settings.retention = hour;
            Ok(())
        })
        .unwrap();
    site.hub
        .adjust("each", |settings| {
            *settings = QuerySettings { retention: hour, ..QuerySettings::default() };
            Ok(())
        })
        .unwrap();
    site.push(&[(3, 4)]);
    site.wait(1.0);
    site.crash();
    assert_eq!(offsets(&site, None, ALL_TIME).unwrap(), [3]);
    assert_says(&message(offsets(&site, Some(1), ALL_TIME)), &["retention has removed the events before 3"]);
    assert_says(
        &message(site.hub.reports("each", Some(0))),
        &["retention has removed the reports before 3", "resume after 2"],
    );
    assert_eq!(site.hub.reports("each", None).unwrap().read_to_present().unwrap()[0].seq, 3);
    site.push(&[(102, 0)]);
    assert_eq!(site.reports("sums"), ["100: 7"]);
    assert_eq!(site.push(&[(1, 1), (3, 4)]).duplicates, 1);
}

#[test]
fn repeats_anywhere_in_a_long_request_are_left_out() {
    let (site, mut expected) = (Site::new(), Vec::new());
    let requests = [
        vec![40, 1000],
        (1..=100).collect(),
        (200..300).chain([250]).chain(300..900).collect(),
        (1..1100).collect(),
    ];
    for times in requests {
        let before = expected.len();
        times.iter().for_each(|at| expected.extend((!expected.contains(at)).then_some(*at)));
        let receipt = site.push(&times.iter().map(|at| (*at, 1)).collect::<Vec<_>>());
        assert_eq!(receipt.accepted as usize, expected.len() - before);
    }
    for (offset, at) in (1..).zip(expected).step_by(7) {
        assert_eq!(offsets(&site, None, second(at)..=second(at)).unwrap(), [offset]);
    }
}

#[test]
fn retention_by_size_keeps_the_newest() {
    let site = Site::with(|options| options.streams.retention.bytes = Some(20_000));
    (0..50).for_each(|batch| _ = site.push(&(1..=100).map(|at| (100 * batch + at, at)).collect::<Vec<_>>()));
    site.hub.sync().unwrap();
    let stream = site.hub.stream(STREAM).unwrap();
    assert!((10_000..=20_000).contains(&stream.bytes), "{stream:?}");
    assert_eq!(offsets(&site, None, ALL_TIME).unwrap(), (stream.removed + 1..=5000).collect::<Vec<_>>());
}

#[test]
fn a_restart_reads_the_windows_and_not_the_history() {
    let mut site = Site::new();
    site.register("counts", on_stream("SELECT (COUNT(*) AS ?n) { ?s :v ?v }", Some("RANGE 500s STEP 500s")));
    (0..30)
        .for_each(|batch| _ = site.push(&(1..=1000).map(|at| (1000 * batch + at, at)).collect::<Vec<_>>()));
    let before = site.reports("counts");
    site.crash();
    assert_eq!(site.reports("counts"), before);
    assert!(site.hub.describe("counts").unwrap().events < 10_000);
}

#[test]
fn a_deleted_stream_stops_its_readers_and_can_be_made_anew() {
    let site = Site::new();
    site.register("each", on_stream("SELECT ?v { ?s :v ?v }", None));
    site.push(&[(1, 1)]);
    assert_eq!(site.reports("each"), ["1: 1"]);
    site.hub.delete_stream(STREAM).unwrap();
    assert_eq!(
        (site.stopped("each"), site.hub.streams().unwrap()),
        ("stream <:stream> has been deleted".into(), Vec::new())
    );
    assert_eq!((site.push(&[(1, 1)]).offset, site.reports("each").len()), (1, 1));
}

#[test]
fn a_directory_has_one_user_and_one_format() {
    let site = Site::new();
    assert_says(
        &message(Hub::open(site.directory.path(), HubOptions::default())),
        &["another process is using"],
    );
    let (backup, elsewhere) = (site.directory.path().join("backup"), tempfile::tempdir().unwrap());
    site.hub.back_up(&backup).unwrap();
    Hub::restore(&backup, elsewhere.path()).unwrap();
    assert_says(&message(Hub::restore(&backup, elsewhere.path())), &["has data already"]);

    // SQLite keeps the user's version in bytes 60 to 63.
    let mut bytes = std::fs::read(&backup).unwrap();
    std::fs::write(&backup, &bytes[..bytes.len() / 2]).unwrap();
    assert!(Hub::restore(&backup, elsewhere.path().join("partial")).is_err());
    bytes[63] = 200;
    std::fs::write(elsewhere.path().join("tripletide.db"), bytes).unwrap();
    assert_says(
        &message(Hub::open(elsewhere.path(), HubOptions::default())),
        &["format version 200", "upgrade"],
    );
}
