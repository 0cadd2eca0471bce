//! Registering, delivering and stopping.

use tripletide::Budget;
use tripletide::hub::{ALL_TIME, Next, Notify, Overflow, QuerySettings, Reports};

use super::*;
use crate::support::{assert_says, show_term};

const VALUES: &str = "SELECT ?v { ?s :v ?v }";

fn seqs(reports: &mut Reports) -> Vec<u64> {
    match reports.poll().unwrap() {
        Next::Items(items) => items.iter().map(|numbered| numbered.seq).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn a_query_from_the_past_joins_the_live_stream_without_gap_or_repeat() {
    let site = Site::new();
    std::thread::scope(|scope| {
        site.push(&(1..=5000).map(|at| (at, at)).collect::<Vec<_>>());
        scope.spawn(|| (5001..=5200).for_each(|at| _ = site.push(&[(at, at)])));
        site.register("past", Definition { from: Some(second(1000)), ..on_stream(VALUES, None) });
    });
    site.register("future", on_stream(VALUES, None));
    site.push(&[(5201, 5201)]);
    assert_eq!(site.reports("past"), (1000..=5201).map(|at| format!("{at}: {at}")).collect::<Vec<_>>());
    assert_eq!(site.reports("future"), ["5201: 5201"]);
    assert_eq!(seqs(&mut site.hub.reports("past", Some(4200)).unwrap()), [4201, 4202]);
    assert_says(&message(site.hub.reports("past", Some(5000))), &["has no report 5000"]);
}

#[test]
fn a_subscriber_gets_events_or_a_signal_instead() {
    let mut site = Site::new();
    let large = "SELECT ?e { GRAPH ?e { ?s :v ?v } FILTER (?v > 1) }";
    site.register("each", Definition { notify: Notify::Events, ..on_stream("ASK { ?s :v 2 }", None) });
    site.register(
        "window",
        Definition { notify: Notify::Events, ..on_stream(large, Some("RANGE 20s STEP 10s")) },
    );
    site.register("signal", Definition { notify: Notify::Signal, ..on_stream(VALUES, None) });
    site.push(&[(1, 1), (2, 2), (15, 3)]);
    site.restart();
    site.push(&[(40, 0)]);
    let events = |name| {
        let names = |numbered: Numbered| {
            numbered.events.iter().map(|event| show_term(&event.name)).collect::<Vec<_>>().join(" ")
        };
        site.numbered(name).into_iter().map(names).collect::<Vec<_>>()
    };
    assert_eq!(*site.numbered("each")[0].events[0], event(2, 2));
    assert_eq!(events("window"), [":e2-2", ":e2-2 :e15-3", ":e15-3"]);
    assert_eq!(site.reports("signal"), ["1: ", "2: ", "15: ", "40: "]);
    let nameless = Definition { notify: Notify::Events, ..on_stream(VALUES, Some("RANGE 20s")) };
    assert_says(&message(site.hub.register("refused", nameless, None)), &["GRAPH ?event"]);
}

#[test]
fn a_rate_delays_or_if_asked_skips_and_can_change() {
    let site = Site::new();
    site.hub
        .register(
            "each",
            on_stream(VALUES, None),
            Some(QuerySettings { rate: Some(0.5), ..QuerySettings::default() }),
        )
        .unwrap();
    let mut reports = site.hub.reports("each", None).unwrap();
    site.push(&(1..=10).map(|at| (at, at)).collect::<Vec<_>>());
    let mut after = |seconds| {
        site.wait(seconds);
        seqs(&mut reports)
    };
    assert_eq!([after(0.0), after(1.0), after(1.0), after(60.0)], [vec![1], vec![], vec![2], vec![3]]);
    site.hub
        .adjust("each", |settings| {
            settings.overflow = Overflow::Latest;
            Ok(())
        })
        .unwrap();
    assert_eq!([after(1.0), after(1.0), after(60.0)], [vec![], vec![10], vec![]]);
    site.hub
        .adjust("each", |settings| {
            settings.rate = None;
            Ok(())
        })
        .unwrap();
    site.push(&[(11, 0), (12, 0)]);
    assert_eq!(after(0.0), [11, 12]);
}

#[test]
fn a_query_that_outgrows_its_budget_stops_and_the_rest_go_on() {
    let mut site = Site::with(|options| options.budget = Budget { rows: 20_000, time: Duration::MAX });
    let window = Some("RANGE 1000s STEP 1000s");
    site.register(
        "product",
        on_stream("SELECT (COUNT(*) AS ?n) { ?a :v ?x . ?b :v ?y . ?c :v ?z FILTER (?x + ?y = ?z) }", window),
    );
    site.register("star", on_stream("SELECT * { ?a :v ?w, ?x, ?y, ?z }", window));
    site.register("hoard", on_stream("ASK { ?a :v -1 }", Some("ALL STEP 1000s")));
    site.register("count", on_stream("SELECT (COUNT(*) AS ?n) { ?a :v ?x }", window));
    site.push(&(1..=21_002).map(|at| (at, at)).collect::<Vec<_>>());
    site.hub.sync().unwrap();
    site.restart();
    for name in ["product", "star", "hoard"] {
        assert_says(&site.stopped(name), &["state budget of 20000 rows"]);
    }
    assert_says(&message(site.hub.reports("star", None).unwrap().poll()), &["has stopped", "state budget"]);
    assert_eq!(site.reports("count").len(), 21);
    let values: String = (0..200).map(|value| format!("{value} ")).collect();
    assert_says(
        &message(ask(
            &site.hub,
            &format!("SELECT * {{ VALUES ?a {{ {values} }} VALUES ?b {{ {values} }} }}"),
        )),
        &["state budget"],
    );
}

#[test]
fn a_query_with_no_time_to_spend_stops() {
    let site = Site::with(|options| options.budget.time = Duration::ZERO);
    site.register("star", on_stream("SELECT * { ?a :v ?x, ?y }", Some("RANGE 100s STEP 100s")));
    site.push(&(1..=102).map(|at| (at, at)).collect::<Vec<_>>());
    assert_says(&site.stopped("star"), &["time budget"]);
}

#[test]
fn a_construct_feeds_a_stream_that_others_read() {
    let mut site = Site::new();
    let doubling = "REGISTER RSTREAM :doubled AS CONSTRUCT { ?s :v ?w } FROM NAMED WINDOW :w ON :stream [RANGE 10s STEP 10s]
        WHERE { WINDOW :w { ?s :v ?v } BIND (2 * ?v AS ?w) }";
    let doubled = format!("{EX}doubled");
    site.register(
        "sums",
        Definition {
            stream: Some(doubled.clone()),
            ..on_stream("SELECT (SUM(?v) AS ?n) { ?s :v ?v }", Some("RANGE 20s STEP 20s"))
        },
    );
    site.register("doubling", definition(doubling));
    site.push(&[(1, 1), (12, 2)]);
    site.crash();
    site.push(&[(22, 4)]);
    assert_eq!(site.reports("sums"), ["20: 6"]);
    assert_eq!(site.hub.events(&doubled, None, ALL_TIME).unwrap().read_to_present().unwrap().len(), 2);

    assert_says(&message(site.hub.push(&doubled, vec![event(1, 1)], None)), &["is a query's output"]);
    assert_says(
        &message(site.hub.register("again", definition(doubling), None)),
        &["another query's output"],
    );
    let back = doubling.replace(":doubled", ":it").replace(":stream", ":doubled").replace(":it", ":stream");
    assert_says(&message(site.hub.register("back", definition(&back), None)), &["cycle"]);
    let squatter = doubling.replace(":stream", ":elsewhere").replace(":doubled", ":stream");
    assert_says(&message(site.hub.register("squatter", definition(&squatter), None)), &["is published to"]);
    site.push(&[(23, 0)]);
}

#[test]
fn a_name_keeps_its_query_until_that_is_removed() {
    let mut site = Site::new();
    assert!(site.hub.register("each", on_stream(VALUES, None), None).unwrap());
    assert_eq!(site.hub.describe("each").unwrap().notices, [format!("stream <{STREAM}> does not exist yet")]);
    site.push(&[(1, 1)]);
    assert!(!site.hub.register("each", on_stream(VALUES, None), None).unwrap());
    assert_says(
        &message(site.hub.register("each", on_stream("ASK {}", None), None)),
        &["delete that one first"],
    );
    let mut reports = site.hub.reports("each", None).unwrap();
    site.hub.unregister("each").unwrap();
    assert_says(&message(reports.poll()), &["has been removed"]);
    drop(reports);

    let mut passing = site.hub.subscribe(on_stream(VALUES, None), QuerySettings::default()).unwrap();
    site.push(&[(2, 2)]);
    assert_eq!(show(&passing.next_within(Duration::MAX).unwrap()[0].report), "2: 2");
    site.crash();
    assert!(site.hub.queries().is_empty());
}
