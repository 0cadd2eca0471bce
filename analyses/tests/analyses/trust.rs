//! The social filter.

use std::collections::BTreeMap;

use serde::Deserialize;
use tripletide::hub::{ALL_TIME, Definition, Grant, Rights};
use tripletide::{Error, Timestamp};

use crate::support::{Case, PREFIXES, event, register, take, trig};

const SCORES: &str = "SELECT ?source ?trust { [] prov:wasAttributedTo ?source ; tt:trust ?trust }";
const FILTER: &str = "[trust.trusted]\nstream = 'news'\ntruster = 'urn:x:0'\n";

fn tie(from: u32, to: u32, level: f64) -> String {
    format!("[] tt:truster :{from} ; tt:trustee :{to} ; tt:level {level:.3} .\n")
}

fn news(items: impl IntoIterator<Item = (u64, usize)>) -> String {
    items
        .into_iter()
        .map(|(second, source)| event(second, &format!("[] prov:wasAttributedTo :{source}")))
        .collect()
}

#[derive(Deserialize)]
struct Society {
    declared: Vec<(u32, u32, f64)>,
    knows: Vec<(u32, u32)>,
    interactions: Vec<(u64, u32, u32)>,
    weights: [u32; 4],
    now: u64,
    trust: Vec<f64>,
}

#[test]
fn scores_agree_with_networkx_in_a_replay_and_on_a_hub() {
    for (seed, line) in include_str!("../fixtures/societies.jsonl").lines().enumerate() {
        let Society { declared, knows, interactions, weights, now, trust } =
            serde_json::from_str(line).unwrap();
        let [recency, count, level, mutual] = weights;
        let weights =
            format!("recency = {recency}, interactions = {count}, declared = {level}, mutual = {mutual}");
        let declared = declared.into_iter().map(|(from, to, level)| tie(from, to, level / 1000.0));
        let data: String =
            declared.chain(knows.iter().map(|(from, to)| format!(":{from} foaf:knows :{to} .\n"))).collect();
        let case = Case::new(&format!("{FILTER}interactions = 'calls'\nweights = {{ {weights} }}"), &data);
        let call = |&(second, from, to): &_| event(second, &format!(":{from} tt:interactedWith :{to}"));
        let calls = event(0, "") + &interactions.iter().map(call).collect::<String>();
        // Earlier events have filled whatever is cached.
        let news = news(
            [1, now / 2, now].into_iter().flat_map(|second| (0..trust.len()).map(move |node| (second, node))),
        );

        let rows = case.replay(SCORES, &[("news", &news), ("calls", &calls)]).unwrap();
        let latest = rows.iter().filter_map(|row| row.strip_prefix(&format!("{now}: :"))?.split_once(' '));
        let scores: BTreeMap<usize, f64> =
            latest.map(|(node, score)| (node.parse().unwrap(), score.parse().unwrap())).collect();
        for (node, expected) in trust.iter().enumerate() {
            assert!(
                (scores[&node] - expected).abs() < 6e-7,
                "seed {seed}: node {node} has {}, not {expected}",
                scores[&node]
            );
        }
        if seed % 8 == 0 {
            let (_live, hub) = case.start();
            let mut reports = register(&hub, Some("trusted"), SCORES);
            hub.publish("calls", trig(&calls), None).and(hub.publish("news", trig(&news), None)).unwrap();
            let (mut live, mut replayed) = (take(&mut reports, rows.len()), rows);
            live.sort();
            replayed.sort();
            assert_eq!(live, replayed, "seed {seed}");
        }
    }
}

#[test]
fn an_event_cannot_vouch_for_itself_or_hide_behind_another_source() {
    let case = Case::new(
        &format!("{FILTER}threshold = 0.3"),
        &[tie(0, 1, 1.0), tie(1, 2, 0.3), tie(1, 3, 0.5)].concat(),
    );
    let news = [
        event(1, ":a prov:wasAttributedTo :1 ; tt:trust 1"),
        event(2, ":b prov:wasAttributedTo :2"),
        event(3, ":c prov:wasAttributedTo :3"),
        event(4, ":d prov:wasAttributedTo :3, :9"),
        event(5, ":e tt:trust 1"),
    ];
    let ranked = "SELECT ?item ?trust FROM STREAM <trusted> [RANGE PT10S STEP PT10S] { ?item tt:trust ?trust } ORDER BY DESC(?trust)";
    assert_eq!(case.replay(ranked, &[("news", &news.concat())]).unwrap(), ["10: :c 0.5", "10: :a 0.4"]);
    let dropped = "SELECT DISTINCT ?item FROM NAMED WINDOW :all ON <news> [RANGE PT10S STEP PT10S] FROM NAMED WINDOW :kept ON <trusted> [RANGE PT10S STEP PT10S]
        { WINDOW :all { ?item ?p ?o } MINUS { WINDOW :kept { ?item tt:trust ?trust } } }";
    assert_eq!(case.replay(dropped, &[("news", &news.concat())]).unwrap(), ["10: :b", "10: :d", "10: :e"]);
}

#[test]
fn dropped_events_still_close_windows() {
    let case = Case::new(&format!("{FILTER}threshold = 0"), &tie(0, 1, 1.0));
    let (query, news) = (
        "SELECT ?s FROM STREAM <trusted> [RANGE PT20S STEP PT10S] { [] prov:wasAttributedTo ?s }",
        news([(1, 1), (25, 9)]),
    );
    assert_eq!(case.replay(query, &[("news", &news)]).unwrap(), ["10: :1", "20: :1"]);
    let (_live, hub) = case.start();
    let mut reports = register(&hub, None, query);
    hub.publish("news", trig(&news), None).unwrap();
    assert_eq!(take(&mut reports, 2), ["10: :1", "20: :1"]);
    hub.publish("news", trig(&event(31, "[] prov:wasAttributedTo :0")), None).unwrap();
    hub.advance("news", Timestamp::from_micros(41_000_000)).unwrap();
    assert_eq!(take(&mut reports, 1), ["40: :0"]);
}

#[test]
fn the_ontology_maps_other_vocabularies_and_bad_levels_are_named() {
    let mut case = Case::new(
        &format!("{FILTER}interactions = 'calls'\nsource = 'urn:x:by'"),
        "[] tt:truster :0 ; :about :1 ; tt:level 0.5 .",
    );
    case.ontology =
        ":about rdfs:subPropertyOf tt:trustee . :called rdfs:subPropertyOf tt:interactedWith .".into();
    let streams = [
        ("news", &*(event(1, ":a :by :1") + &event(2, ":b :by :1"))),
        ("calls", &*event(2, ":0 :called :1")),
    ];
    assert_eq!(
        case.replay("SELECT * { ?item tt:trust ?trust }", &streams).unwrap(),
        ["1: :a 0.2", "2: :b 0.433333"]
    );
    case.data = tie(0, 1, 7.0);
    let message = case.replay(SCORES, &streams).unwrap_err().to_string();
    assert!(
        message.starts_with("[trust.trusted]: the tie of <urn:x:0> to <urn:x:1> has \"7.000\""),
        "{message}"
    );
}

#[test]
fn on_a_hub_it_follows_the_graph_resumes_and_guards_its_stream() {
    let case = Case::new(FILTER, &[tie(0, 1, 1.0), tie(1, 2, 0.25)].concat());
    let (live, hub) = case.start();
    let mut reports = register(&hub, Some("trusted"), SCORES);
    hub.publish("news", trig(&news([(1, 2)])), None).unwrap();
    assert_eq!(take(&mut reports, 1), ["1: :2 0.25"]);
    let raise = "DELETE { ?tie tt:level 0.250 } INSERT { ?tie tt:level 0.125 } WHERE { ?tie tt:trustee :2 }";
    hub.update(&hub.parser(), &format!("{PREFIXES}{raise}")).unwrap();
    hub.publish("news", trig(&news([(2, 2)])), None).unwrap();
    assert_eq!(take(&mut reports, 1), ["2: :2 0.125"]);
    drop(live);
    hub.publish("news", trig(&news([(3, 1)])), None).unwrap();
    drop((reports, hub));

    let (_live, hub) = case.start();
    assert_eq!(take(&mut hub.reports("q", None).unwrap(), 3), ["1: :2 0.25", "2: :2 0.125", "3: :1 0.4"]);
    assert_eq!(hub.stream("trusted").unwrap().offset, 3);
    assert!(matches!(hub.publish("trusted", trig(":forged tt:trust 1 ."), None), Err(Error::Conflict(_))));
    let forger =
        Definition { stream: Some("news".into()), ..Definition::new("CONSTRUCT WHERE { ?s ?p ?o }") };
    assert!(matches!(hub.register("trusted", forger, None), Err(Error::Conflict(_))));
    let reader = |streams: &str, graphs: &str| {
        let subscribe: Grant =
            serde_json::from_str(&format!(r#"{{"streams": [{streams}], "graphs": [{graphs}]}}"#)).unwrap();
        hub.set_users(Some([("bob".into(), Rights { subscribe, ..Rights::default() })].into())).unwrap();
        hub.as_user("bob").events("trusted", None, ALL_TIME).is_ok()
    };
    let both = r#""trusted", "news""#;
    assert_eq!(
        [reader(both, r#""default""#), reader(both, ""), reader(r#""trusted""#, r#""default""#)],
        [true, false, false]
    );
}

#[test]
fn idleness_closes_windows_through_a_query_and_two_filters() {
    let case = Case::new(
        &format!("{FILTER}[trust.again]\nstream = 'trusted'\ntruster = 'urn:x:1'"),
        &tie(0, 1, 1.0),
    );
    let (_live, hub) = case.start();
    let copy = Definition::new(
        "CONSTRUCT { ?s ?p ?o } FROM NAMED WINDOW <w> ON <raw> [NOW] { WINDOW <w> { ?s ?p ?o } }",
    );
    hub.register("news", copy, None).unwrap();
    let mut reports = register(
        &hub,
        None,
        "SELECT ?trust FROM STREAM <again> [RANGE 200ms STEP 200ms] { [] tt:trust ?trust }",
    );
    hub.publish("raw", trig(":a prov:wasAttributedTo :1 ."), None).unwrap();
    assert!(take(&mut reports, 1)[0].ends_with(": 1"));
}
