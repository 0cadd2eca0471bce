//! Watermarks and the wall clock.

use super::*;
use crate::support::{assert_says, turtle};

fn summing() -> Site {
    let site = Site::new();
    site.register(
        "sums",
        on_stream("SELECT (SUM(?v) AS ?sum) { ?s :v ?v } HAVING (COUNT(*) > 0)", Some("RANGE 10s STEP 10s")),
    );
    site
}

#[test]
fn an_idle_stream_closes_its_last_window_and_then_logs_nothing() {
    let site = summing();
    site.wait(3.0);
    site.push(&[(NOW + 3, 5)]);
    site.wait(7.9);
    assert_eq!(site.reports("sums"), [""; 0]);
    site.wait(0.2);
    assert_eq!(site.reports("sums"), ["1000010: 5"]);
    site.wait(20.0);
    let bytes = site.hub.stream(STREAM).unwrap().bytes;
    (0..10).for_each(|_| site.wait(60.0));
    assert_eq!(site.hub.stream(STREAM).unwrap().bytes, bytes);
}

#[test]
fn idleness_reaches_the_readers_of_a_derived_stream() {
    let site = Site::new();
    site.register("copies", on_stream("CONSTRUCT WHERE { ?s :v ?v }", None));
    site.register(
        "sums",
        Definition {
            stream: Some("copies".into()),
            ..on_stream("SELECT ?v { ?s :v ?v }", Some("RANGE 10s STEP 10s"))
        },
    );
    site.push(&[(NOW - 2, 5)]);
    site.wait(3.5);
    assert_eq!(site.reports("sums"), ["1000000: 5"]);
}

#[test]
fn downtime_does_not_move_a_watermark() {
    let mut site = summing();
    site.wait(3.0);
    site.push(&[(NOW + 3, 5)]);
    site.hub.close().unwrap();
    site.options.clock.advance(Duration::from_secs(600));
    site.restart();
    site.wait(1.0);
    assert_eq!((site.push(&[(NOW + 4, 1)]).late, site.reports("sums").len()), (0, 0));
    site.push(&[(NOW + 604, 0)]);
    assert_eq!(site.reports("sums"), ["1000010: 6"]);
}

#[test]
fn a_fast_clock_makes_nobody_late() {
    let site = summing();
    site.wait(1.0);
    site.push(&[(NOW + 1805, 100)]);
    assert_eq!(
        (site.push(&[(NOW + 1, 1)]).late, site.hub.stream(STREAM).unwrap().watermark),
        (0, Some(second(NOW)))
    );
    site.wait(1900.0);
    assert_eq!(site.reports("sums"), ["1000010: 1", "1001810: 100"]);

    let too_fast = site.hub.push(STREAM, vec![event(NOW + 1901, 1), event(NOW + 1901 + 3601, 1)], None);
    assert_says(&message(too_fast), &[":e1005502-1", "more than an hour ahead"]);
    assert_says(&message(site.hub.advance(STREAM, second(2 * NOW))), &["more than an hour ahead"]);
    assert_eq!(site.hub.stream(STREAM).unwrap().offset, 2);
}

#[test]
fn a_slow_clock_is_live_and_never_late_for_itself() {
    let site = summing();
    for step in 0..4 {
        assert_eq!(site.push(&[(NOW - 39 + 4 * step, 1 + step)]).late, 0);
        site.wait(4.0);
    }
    site.wait(5.0);
    assert_eq!(site.reports("sums"), ["999970: 6", "999980: 4"]);
}

#[test]
fn a_backfill_waits_for_events_or_a_watermark() {
    let site = summing();
    site.push(&[(1, 1), (5, 2), (12, 4)]);
    site.wait(3600.0);
    assert_eq!(site.reports("sums"), ["10: 3"]);
    assert_eq!(site.push(&[(13, 8)]).late, 0);
    site.hub.advance(STREAM, second(21)).unwrap();
    assert_eq!(site.reports("sums"), ["10: 3", "20: 12"]);
}

#[test]
fn a_late_event_is_counted_and_enters_the_windows_still_to_come() {
    let site = Site::new();
    site.register("sums", on_stream("SELECT (SUM(?v) AS ?sum) { ?s :v ?v }", Some("RANGE 20s STEP 10s")));
    assert_eq!(site.push(&[(5, 1), (15, 2), (14, 4), (8, 8)]).late, 1);
    site.push(&[(32, 0)]);
    assert_eq!(site.reports("sums"), ["10: 1", "20: 15", "30: 6"]);
    assert_eq!((site.hub.stream(STREAM).unwrap().late, site.hub.stream(STREAM).unwrap().offset), (1, 5));
}

#[test]
fn an_event_without_a_time_gets_that_of_its_arrival() {
    let site = Site::new();
    site.register("each", on_stream("SELECT ?v { ?s :v ?v }", None));
    site.wait(2.0);
    site.hub.publish(STREAM, turtle(":a :v 1 . :b :v 2"), None).unwrap();
    site.hub
        .publish(STREAM, turtle(":g { :a :v 3 } :h { :a :v 4 } :h prov:generatedAtTime 7000"), None)
        .unwrap();
    site.hub.publish(STREAM, turtle(":e prov:generatedAtTime 9000 . :a :v 5"), None).unwrap();
    assert_eq!(site.reports("each"), ["1000002: 1, 2", "1000002: 3", "7: 4", "9: 5"]);
}

#[test]
fn a_stream_that_is_far_ahead_of_another_waits_in_the_log() {
    let site = Site::with(|options| options.budget.rows = 120_000);
    site.register(
        "both",
        definition(
            "SELECT (COUNT(*) AS ?n) FROM NAMED WINDOW :a ON :stream [RANGE 1000s STEP 50000s]
             FROM NAMED WINDOW :b ON :slow [RANGE 1000s STEP 50000s] { WINDOW :a { ?s :v ?v } }",
        ),
    );
    site.register(
        "tumbling",
        definition(
            "SELECT (COUNT(*) AS ?n) FROM NAMED WINDOW :a ON :stream [RANGE 10000s STEP 10000s]
             FROM NAMED WINDOW :b ON :slow [RANGE 10000s STEP 10000s] { WINDOW :a { ?s :w ?v } }",
        ),
    );
    site.push(&(1..=150_000).map(|at| (at, at)).collect::<Vec<_>>());
    site.hub.sync().unwrap();
    assert!(site.hub.describe("tumbling").unwrap().lag > 40_000);
    site.hub.advance(&format!("{EX}slow"), second(200_000)).unwrap();
    assert_eq!(site.reports("both"), ["50000: 1000", "100000: 1000"]);
    assert_eq!((site.reports("tumbling").len(), site.stopped("tumbling")), (14, String::new()));
}
