//! The engine inside a program.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use tripletide::{
    Change, Engine, EngineOptions, Error, Event, Knowledge, Part, Pushed, QueryParser, Subscription, Term,
};

use crate::support::{PREFIXES, assert_says, events, ex, query, second, show, show_rows, triples, turtle};

const SUMS: &str = "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON <s> [RANGE PT20S STEP PT10S] { WINDOW :w { ?s :v ?v } }";

fn ready(engine: &Engine, subscription: &Subscription) -> Vec<String> {
    engine.sync().unwrap();
    subscription.ready().map(|report| show(&report.unwrap())).collect()
}

fn change(delete: &str, insert: &str) -> Change {
    let [delete, insert] = [delete, insert]
        .map(|text| triples(text).into_iter().map(|triple| (Part::Default, triple)).collect());
    Change { delete, insert, rules: None }
}

#[test]
fn a_window_is_reported_once_the_watermark_has_passed_its_close() {
    let engine = Engine::start(Knowledge::new()).unwrap();
    let sums = engine.register(&query(SUMS)).unwrap();
    engine.push("s", events(&[(1, ":a :v 1"), (10, ":b :v 2")])).unwrap();
    assert!(ready(&engine, &sums).is_empty());
    engine.advance("s", second(11)).unwrap();
    assert_eq!(ready(&engine, &sums), ["10: 3"]);
    assert_eq!(
        engine.push("s", events(&[(9, ":c :v 4"), (21, ":d :v 8")])).unwrap(),
        Pushed { accepted: 2, late: 1 }
    );
    assert_eq!(ready(&engine, &sums), ["20: 7"]);
    engine.finish().unwrap();
    assert_eq!(sums.map(|report| show(&report.unwrap())).collect::<Vec<_>>(), ["30: 8"]);
    assert!(matches!(engine.sync(), Err(Error::Stopped)));
}

#[test]
fn queries_come_and_go_without_disturbing_others() {
    let engine =
        Engine::with_options(Knowledge::new(), &EngineOptions { workers: 2, ..EngineOptions::default() })
            .unwrap();
    let (steady, brief) = (engine.register(&query(SUMS)).unwrap(), engine.register(&query(SUMS)).unwrap());
    engine.push("s", events(&[(1, ":a :v 1")])).unwrap();
    drop(brief);
    let later = engine.register(&query(SUMS)).unwrap();
    engine.push("s", events(&[(2, ":b :v 2"), (11, ":c :v 4")])).unwrap();
    assert_eq!(
        (ready(&engine, &steady), ready(&engine, &later)),
        (vec!["10: 3".into()], vec!["10: 2".into()])
    );
}

#[test]
fn read_blocks_until_one_event_matches() {
    let mut knowledge = Knowledge::new();
    knowledge.load_ontology(turtle(":Fire rdfs:subClassOf :Urgent")).unwrap();
    let engine = Engine::start(knowledge).unwrap();
    let pattern = format!("{PREFIXES} SELECT ?alarm ?room {{ ?alarm a :Urgent ; :in ?room }}");
    assert!(engine.read("s", &pattern, Duration::ZERO).unwrap().is_none());

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                engine
                    .push(
                        "s",
                        events(&[(1, ":x a :Fire"), (1, ":x :in :hall"), (1, ":y a :Fire ; :in :attic")]),
                    )
                    .unwrap();
            }
        });
        let report = engine.read("s", &pattern, Duration::from_secs(600));
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(show(&report.unwrap().unwrap()), "1: :y :attic");
    });
}

#[test]
fn a_live_view_reports_the_rows_added_and_removed() {
    let mut knowledge = Knowledge::new();
    knowledge.load_data(turtle(":a :in :x . :b :in :x"), None).unwrap();
    let engine = Engine::start(knowledge).unwrap();
    let view =
        engine.register(&query("SELECT ?room (COUNT(*) AS ?n) { ?s :in ?room } GROUP BY ?room")).unwrap();
    engine.update(change(":b :in :x", ":b :in :y")).unwrap();
    engine.update(change("", ":b :unrelated :y")).unwrap();
    let reports = view
        .ready()
        .map(Result::unwrap)
        .map(|report| (show_rows(&report.rows), show_rows(&report.removed.unwrap())));
    assert_eq!(
        reports.collect::<Vec<_>>(),
        [(":x 2".into(), String::new()), (":x 1, :y 1".into(), ":x 2".into())]
    );
}

#[test]
fn the_next_report_after_a_change_is_what_a_fresh_start_would_give() {
    let engine = Engine::start(Knowledge::new()).unwrap();
    let text = "REGISTER ISTREAM :q AS SELECT ?s ?room FROM NAMED WINDOW :w ON <s> [RANGE PT60S STEP PT10S] { WINDOW :w { ?s :v ?v } ?s :in ?room }";
    let rooms = engine.register(&query(text)).unwrap();
    engine.update(change("", ":a :in :x . :b :in :x")).unwrap();
    engine.push("s", events(&[(1, ":a :v 1 . :b :v 1 . :c :w 1"), (11, "")])).unwrap();
    let mut moved = change(":b :in :x", ":b :in :y . :c :in :z");
    moved.insert.push((Part::Ontology, triples(":w rdfs:subPropertyOf :v").remove(0)));
    engine.update(moved).unwrap();
    engine.advance("s", second(31)).unwrap();
    assert_eq!(ready(&engine, &rooms), ["10: :a :x, :b :x", "20: :b :y, :c :z"]);
}

#[test]
fn a_change_that_is_refused_changes_nothing() {
    let engine = Engine::start(Knowledge::new()).unwrap();
    let paradox = QueryParser::new()
        .parse_rules(&format!(
            "{PREFIXES} CONSTRUCT {{ ?s a :A }} {{ ?s :v 1 FILTER NOT EXISTS {{ ?s a :A }} }}"
        ))
        .unwrap();
    let error = engine.update(Change { rules: Some(paradox), ..change("", ":a :v 1") }).unwrap_err();
    assert_says(&error.to_string(), &["stratified"]);
    assert!(engine.query(&query("ASK { ?s ?p ?o }")).unwrap().rows.is_empty());
}

#[test]
fn a_push_with_a_bad_event_is_refused_whole() {
    let engine = Engine::start(Knowledge::new()).unwrap();
    let sums = engine.register(&query(SUMS)).unwrap();
    let bad =
        Event { name: ex("bad"), time: second(2), triples: vec![[Term::from(1), ex("v"), Term::from(1)]] };
    assert_says(
        &engine.push("s", events(&[(1, ":a :v 1")]).into_iter().chain([bad])).unwrap_err().to_string(),
        &["not an RDF triple"],
    );
    engine.finish().unwrap();
    assert_eq!(sums.count(), 0);
}

#[test]
fn reports_that_nobody_takes_hold_up_events_rather_than_fill_the_memory() {
    let engine = Engine::start(Knowledge::new()).unwrap();
    let sums = engine.register(&query(SUMS)).unwrap();
    engine.push("s", events(&[(1, ":a :v 1"), (1_000_011, ":a :v 1")])).and_then(|_| engine.sync()).unwrap();
    assert!(matches!(engine.push("s", []), Err(Error::Backlog { .. })));
    assert_eq!(sums.ready().count(), 100_001);
    assert!(engine.push("s", []).is_ok());
}

#[test]
fn a_function_that_panics_stops_only_its_query() {
    let parser = QueryParser::new()
        .with_stream("s", None)
        .with_function("urn:f", |_| std::panic::resume_unwind(Box::new(())));
    let engine =
        Engine::with_options(Knowledge::new(), &EngineOptions { workers: 2, ..EngineOptions::default() })
            .unwrap();
    let mut doomed = engine
        .register(&parser.parse("SELECT ?v { ?s ?p ?v FILTER (?v = 1 || <urn:f>(?v)) }").unwrap())
        .unwrap();
    let other = engine.register(&parser.parse("SELECT ?v { ?s ?p ?v }").unwrap()).unwrap();
    engine.push("s", events(&[(1, ":a :w 1"), (2, ":a :v 2")])).unwrap();
    assert!(doomed.any(|report| matches!(report, Err(Error::Overrun(tripletide::Overrun::Panic)))));
    engine.finish().unwrap();
    assert_eq!(other.map(|report| show(&report.unwrap())).collect::<Vec<_>>(), ["1: 1", "2: 2"]);
}
