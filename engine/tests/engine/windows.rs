//! When windows close, what they hold, and what is reported.

use std::io::Cursor;
use std::time::Duration;

use tripletide::{Input, QueryParser};

use crate::support::{Case, EX, PREFIXES, assert_says, second, show, trig};

const READINGS: [(i64, &str); 4] = [(1, ":a :v 1"), (10, ":b :v 2"), (11, ":c :v 4"), (35, ":d :v 8")];

fn sums(window: &str, events: &[(i64, &str)]) -> Case {
    Case::select("(SUM(?v) AS ?sum)", window, "?s :v ?v", events)
}

#[test]
fn sliding_tumbling_and_sampling_windows() {
    assert_eq!(sums("RANGE PT20S STEP PT10S", &READINGS).run(), ["10: 3", "20: 7", "30: 4", "40: 8"]);
    assert_eq!(sums("RANGE PT10S STEP PT10S", &READINGS).run(), ["10: 3", "20: 4", "30: 0", "40: 8"]);
    assert_eq!(sums("RANGE PT5S STEP PT10S", &READINGS).run(), ["10: 2", "20: 0", "30: 0", "40: 0"]);
}

#[test]
fn draining_goes_on_until_the_windows_are_empty() {
    assert_eq!(sums("RANGE PT20S STEP PT10S", &READINGS[..1]).drain().run(), ["10: 1", "20: 1", "30: 0"]);
}

#[test]
fn windows_without_a_step() {
    assert_eq!(sums("RANGE PT10S", &READINGS).run(), ["1: 1", "10: 3", "11: 6", "20: 4", "21: 0", "35: 8"]);
    assert_eq!(sums("NOW", &READINGS).run(), ["1: 1", "10: 2", "11: 4", "35: 8"]);
    assert_eq!(sums("ALL", &READINGS).run(), ["1: 1", "10: 3", "11: 7", "35: 15"]);
}

#[test]
fn count_windows_and_past_windows() {
    assert_eq!(sums("EVENTS 3 STEP 2", &READINGS).run(), ["10: 3", "35: 14"]);
    assert_eq!(sums("TRIPLES 2 STEP 2", &[(1, ":a :v 1, 2 ; :w 0"), (2, ":b :v 4")]).run(), ["1: 3", "2: 4"]);
    assert_eq!(
        sums("FROM NOW-PT20S TO NOW-PT10S STEP PT10S", &READINGS).run(),
        ["10: 0", "20: 3", "30: 4", "40: 0"]
    );
}

#[test]
fn a_report_has_the_bounds_of_each_window_at_its_latest_close() {
    let text = "SELECT (COUNT(*) AS ?n) FROM NAMED WINDOW :fast ON :stream [RANGE PT2S STEP PT2S]
        FROM NAMED WINDOW :slow ON :stream [RANGE PT30S STEP PT5S] { WINDOW :slow { ?s :v ?v } }";
    let reports = Case::new(text, &[(6, ":a :v 1")]).replay().reports().unwrap();
    assert_eq!(reports.iter().map(show).collect::<Vec<_>>(), ["6: 0", "8: 0", "10: 1"]);
    let bounds: Vec<_> = reports[1].windows.iter().map(|window| (window.start, window.end)).collect();
    assert_eq!(bounds, [(Some(second(6)), second(8)), (Some(second(-25)), second(5))]);
}

#[test]
fn centuries_without_anything_to_report_are_skipped() {
    let events = [(0, ":a :v 1"), (200_000_000_000, ":b :v 2")];
    assert_eq!(
        Case::select(
            "?s",
            "RANGE PT0.001S STEP PT0.001S",
            "?s :v ?v BIND (NOW() AS ?t) FILTER (BOUND(?t))",
            &events
        )
        .run(),
        ["0: :a", "200000000000: :b"]
    );
    assert_eq!(Case::select("?s", "ALL STEP PT0.001S", "?s :v 2", &events).run(), ["200000000000: :b"]);
}

#[test]
fn now_is_the_time_of_the_report() {
    let reports =
        Case::select("(SECONDS(NOW()) AS ?t)", "RANGE PT20S STEP PT10S", "?s :v 1", &READINGS).run();
    assert_eq!(reports, ["10: 10", "20: 20"]);
}

#[test]
fn random_values_last_as_long_as_their_row_and_repeat_from_run_to_run() {
    let run = |workers| {
        let mut case = Case::select(
            "?s (UUID() AS ?id) (RAND() AS ?r) (BNODE() AS ?b)",
            "RANGE PT20S STEP PT10S",
            "?s :v ?v",
            &READINGS,
        );
        case.options.workers = workers;
        case.replay().reports().unwrap()
    };
    let reports = run(1);
    assert_eq!(reports[0].rows[..], reports[1].rows[..2]);
    assert!((1..4).all(|column| reports[0].rows[0][column] != reports[0].rows[1][column]));
    assert_eq!(reports, run(3));
}

#[test]
fn graph_blocks_match_within_one_event() {
    let events = [(1, ":a :v 1"), (2, ":a :unit :kg"), (3, ":a :v 2 ; :unit :g")];
    let within_one = Case::select(
        "?e (timestamp(?e) AS ?t) ?v ?u",
        "RANGE PT10S STEP PT10S",
        "GRAPH ?e { ?s :v ?v OPTIONAL { ?s :unit ?u } }",
        &events,
    );
    assert_eq!(within_one.run(), ["10: :e1 1970-01-01T00:00:01Z 1 -, :e3 1970-01-01T00:00:03Z 2 :g"]);
    let counted = Case::select(
        "?e ?n",
        "RANGE PT10S STEP PT10S",
        "GRAPH ?e { SELECT (COUNT(*) AS ?n) { ?s :v ?v } }",
        &events,
    );
    assert_eq!(counted.run(), ["10: :e1 1, :e2 0, :e3 1"]);
    let from_afar = Case::select(
        "(timestamp(?e) AS ?t)",
        "RANGE PT10S STEP PT10S",
        "{ SELECT ?e { GRAPH ?e { ?s :v 2 } } }",
        &events,
    );
    assert_eq!(from_afar.run(), ["10: 1970-01-01T00:00:03Z"]);
}

#[test]
fn plain_sparql_reads_a_window_or_each_event_together_with_the_static_data() {
    let run = |window: Option<&str>| {
        let parser = QueryParser::new()
            .with_stream(format!("{EX}stream"), window.map(|window| window.parse().unwrap()));
        let query = parser
            .parse(&format!(
                "{PREFIXES} SELECT ?room (SUM(?v) AS ?sum) {{ ?s :v ?v ; :in ?room }} GROUP BY ?room"
            ))
            .unwrap();
        Case::default()
            .parsed(query)
            .stream("stream", &[(1, ":a :v 1"), (1, ":b :v 2"), (2, ":c :v 4")])
            .data(":a :in :r . :b :in :r")
            .run()
    };
    assert_eq!(run(Some("RANGE PT10S STEP PT10S")), ["10: :r 3"]);
    assert_eq!(run(None), ["1: :r 1", "1: :r 2"]);
}

#[test]
fn queries_read_the_output_of_others() {
    let large = "REGISTER ISTREAM :large AS CONSTRUCT { ?s :large ?v } FROM NAMED WINDOW :w ON :stream [RANGE PT20S STEP PT10S] { WINDOW :w { ?s :v ?v FILTER (?v > 1) } }";
    let total = "REGISTER RSTREAM :total AS SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON :large [RANGE PT20S STEP PT20S] { WINDOW :w { ?s :large ?v } }";
    assert_eq!(
        Case::new(total, &READINGS).query(large).run(),
        ["10: :b :large 2", "20: :c :large 4", "20: 6", "40: :d :large 8", "40: 8"]
    );
}

#[test]
fn a_cycle_of_queries_is_refused_with_its_path() {
    let relay = |name, source| {
        format!(
            "REGISTER RSTREAM {name} AS CONSTRUCT {{ ?s :v 1 }} FROM NAMED WINDOW :w ON {source} [NOW] {{ WINDOW :w {{ ?s :v 1 }} }}"
        )
    };
    assert_says(
        &Case::default()
            .query(&relay(":x", ":y"))
            .query(&relay(":y", ":z"))
            .query(&relay(":z", ":x"))
            .error(),
        &["cycle: :x reads :y reads :z reads :x"],
    );
}

fn piped(events: &[(i64, &str)]) -> Case {
    let query = "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON :stream [RANGE PT20S STEP PT10S] { WINDOW :w { ?s :v ?v } }";
    Case::default()
        .query(query)
        .input("stream", Input::pipe("stdin", Cursor::new(format!("{PREFIXES}{}", trig(events)))))
}

#[test]
fn on_a_pipe_an_event_too_late_for_a_report_stops_the_run() {
    assert_eq!(piped(&[(8, ":a :v 1"), (3, ":b :v 2"), (11, ":c :v 4")]).run(), ["10: 3", "20: 7"]);
    let (reports, _, error) = piped(&[(1, ":a :v 1"), (11, ":b :v 2"), (9, ":c :v 4")]).outcome();
    assert_eq!(reports.iter().map(show).collect::<Vec<_>>(), ["10: 1"]);
    assert_says(&error.unwrap().to_string(), &["stdin:4", "e3", "--lateness"]);
}

#[test]
fn with_lateness_a_late_event_enters_the_windows_yet_to_be_reported() {
    let late = |seconds| {
        let mut case = piped(&[(1, ":a :v 1"), (12, ":b :v 2"), (9, ":c :v 4")]);
        case.options.lateness = Some(Duration::from_secs(seconds));
        case
    };
    assert_eq!(late(5).run(), ["10: 5", "20: 7"]);
    assert_eq!(late(1).run(), ["10: 1", "20: 7"]);
    assert_says(&late(1).notices().concat(), &["came late"]);
}

#[test]
fn pacing_changes_no_report() {
    let mut paced = sums("RANGE PT20S STEP PT10S", &READINGS);
    paced.options.speed = Some(1000.0);
    assert_eq!(paced.run(), sums("RANGE PT20S STEP PT10S", &READINGS).run());
}
