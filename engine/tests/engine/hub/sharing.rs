//! Queries that share a dataflow on a hub.

use super::{Site, on_stream};

fn count(pattern: &str) -> tripletide::hub::Definition {
    on_stream(&format!("SELECT (COUNT(*) AS ?n) {{ {pattern} }}"), Some("RANGE 10s STEP 10s"))
}

#[test]
fn a_query_that_overruns_is_found_among_those_that_share_with_it() {
    let mut site = Site::with(|options| options.budget.rows = 5000);
    for number in 0..20 {
        site.register(&format!("q{number}"), count(&format!(":s{number} :v ?a, ?b, ?c")));
    }
    site.register("plain", count("?s :v ?a"));
    site.register("cubic", count("?s :v ?a . ?t :v ?b . ?u :v ?c"));
    let many: Vec<_> = (0..40).map(|value| value.to_string()).collect();
    site.push_text(super::STREAM, 1, ":s3 :v 1, 2");
    site.push_text(super::STREAM, 12, &format!(":s3 :v 1 . :s7 :v {}", many.join(", ")));
    site.push_text(super::STREAM, 23, ":s3 :v 1, 2, 3");
    site.hub.sync().unwrap();
    site.crash();
    site.push(&[(35, 0)]);
    let stopped = site.hub.queries().into_iter().filter(|query| query.stopped.is_some());
    assert_eq!(stopped.map(|query| query.name).collect::<Vec<_>>(), ["cubic", "q7"]);
    assert_eq!(
        ["q3", "q7", "plain", "cubic"].map(|name| site.reports(name).join("; ")),
        ["10: 8; 20: 1; 30: 27", "10: 0", "10: 2; 20: 41; 30: 3", "10: 8"]
    );
}

#[test]
fn a_late_query_joins_the_others_once_its_window_has_filled() {
    let site = Site::new();
    let late = |threshold| count(&format!("?s :v ?v FILTER (?v > {threshold})"));
    (0..3).for_each(|number| site.register(&format!("q{number}"), late(number)));
    site.push(&[(1, 9)]);
    site.register("late", late(5));
    let shares = || site.hub.sync().and(site.hub.describe("late")).unwrap().plan.contains("the instances");
    site.push(&[(2, 8), (12, 7)]);
    assert!(!shares());
    site.push(&[(23, 1)]);
    assert!(shares());
    site.push(&[(24, 6), (35, 0)]);
    assert_eq!(
        [site.reports("q0"), site.reports("late")],
        [["10: 2", "20: 1", "30: 2"], ["10: 1", "20: 1", "30: 1"]]
    );
    assert_eq!(site.hub.describe("late").unwrap().events, 5);
}

#[test]
fn a_slow_query_leaves_the_others_and_loses_no_report() {
    let mut site = Site::with(|options| {
        options.budget.time = std::time::Duration::from_millis(400);
        let pause = |terms: &[oxrdf::Term]| {
            std::thread::sleep(std::time::Duration::from_millis(25));
            terms.first().cloned()
        };
        options.parser = options.parser.clone().with_function("urn:pause", pause);
    });
    site.register("slow", on_stream("SELECT (<urn:pause>(?v) AS ?w) { ?s :v ?v }", None));
    site.register("quick", on_stream("SELECT ?v { ?s :v ?v }", None));
    for second in 1..=6 {
        site.push(&[(second, second)]);
        site.hub.sync().unwrap();
    }
    site.crash();
    site.push(&[(7, 7)]);
    let expected: Vec<_> = (1..=7).map(|second| format!("{second}: {second}")).collect();
    assert!(site.reports("slow") == expected && site.reports("quick") == expected);
}

#[test]
fn queries_that_are_much_alike_keep_their_own_texts() {
    let patterns =
        ["?s :v 1", "?s :v 2", "?t :w 2", "?s :v  ?é", "?s :v\n?é ", "?s :v '7 3 '", "?s :v ' 3 7'", ""];
    let mut site = Site::new();
    patterns
        .iter()
        .enumerate()
        .for_each(|(number, pattern)| site.register(&format!("q{number}"), count(pattern)));
    for _ in 0..2 {
        for (number, pattern) in patterns.iter().enumerate() {
            assert_eq!(site.hub.describe(&format!("q{number}")).unwrap().definition, count(pattern));
        }
        site.restart();
    }
}

#[test]
fn a_query_is_told_of_a_field_that_it_spells_otherwise_than_the_events() {
    let site = Site::new();
    for field in ["room", "Room", "t"] {
        site.register(field, count(&format!("?s <urn:tripletide:field:{field}> ?o")));
    }
    let text = "[] <urn:tripletide:field:Room> 1 ; <urn:tripletide:field:T> 2 ; <urn:tripletide:field:t> 3";
    [1, 25].into_iter().for_each(|second| site.push_text(super::STREAM, second, text));
    site.hub.sync().unwrap();
    let is_told = |name| {
        let notices = site.hub.describe(name).unwrap().notices;
        notices.iter().any(|notice| notice.contains("but events have <urn:tripletide:field:"))
    };
    assert_eq!(["room", "Room", "t"].map(is_told), [true, false, false]);
}
