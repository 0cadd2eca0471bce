//! Aggregates, expressions and the order of rows.

use tripletide::{Engine, Knowledge, QueryParser};

use crate::support::{Case, PREFIXES, query, show_rows};

/// The aggregates over a window of two seconds, in which one event comes each second.
fn over(aggregates: &str, values: &[&str]) -> Vec<String> {
    let events: Vec<_> =
        values.iter().enumerate().map(|(number, values)| format!(":s{number} :v {values}")).collect();
    let events: Vec<_> = (1..).zip(events.iter().map(String::as_str)).collect();
    let selection: String = aggregates
        .split(" | ")
        .enumerate()
        .map(|(number, aggregate)| format!("({aggregate} AS ?a{number})"))
        .collect();
    Case::select(&selection, "RANGE PT2S STEP PT1S", "?s :v ?v", &events).run()
}

fn answer(text: &str) -> String {
    show_rows(&Engine::start(Knowledge::new()).unwrap().query(&query(text)).unwrap().rows)
}

fn value(expression: &str) -> String {
    answer(&format!("SELECT ({expression} AS ?value) {{}}"))
}

#[test]
fn thousands_of_rows_are_compared_with_an_average() {
    let values =
        |range: std::ops::Range<i32>| range.map(|value| value.to_string()).collect::<Vec<_>>().join(", ");
    let [first, second] = [0..2000, 2000..3001].map(|range| format!(":s :v {}", values(range)));
    let pattern = "?s :v ?v { SELECT (AVG(?u) AS ?mean) (SUM(?s) AS ?error) { ?s :v ?u } }
        FILTER (?v > 1.5 * COALESCE(?error + 1, ?mean) || ?v = 1 / 0)";
    let case =
        Case::select("(COUNT(*) AS ?n)", "RANGE PT2S STEP PT1S", pattern, &[(1, &first), (2, &second)]);
    assert_eq!(case.run(), ["1: 500", "2: 750"]);
}

#[test]
fn nan_infinity_and_type_errors_leave_a_sum_with_their_event() {
    let values = ["1", "'NaN'^^xsd:double", "2", "'INF'^^xsd:double", "3", "'three'", "4", "5.5"];
    assert_eq!(
        over("SUM(?v) | COUNT(?v)", &values),
        ["1: 1 1", "2: NaN 2", "3: NaN 2", "4: INF 2", "5: INF 2", "6: - 2", "7: - 2", "8: 9.5 2"]
    );
}

#[test]
fn sums_of_doubles_are_exact() {
    assert_eq!(
        over("SUM(?v)", &["1e100, 1e0, -1e100", "0.1e0, 0.2e0, 0.3e0", "0e0"]),
        ["1: 1", "2: 1.6", "3: 0.6"]
    );
}

#[test]
fn terms_keep_their_spelling() {
    assert_eq!(
        over("MIN(?v) | MAX(?v) | SAMPLE(?v) | GROUP_CONCAT(?v; separator='|')", &["02, 1.50, 1.0E1"]),
        ["1: 1.50 1.0E1 1.50 1.50|02|1.0E1"]
    );
    assert_eq!(
        value("CONCAT(STR(007), ' ', STR(DATATYPE('1'^^xsd:int)))"),
        "007 http://www.w3.org/2001/XMLSchema#int"
    );
}

#[test]
fn median_and_percentiles_interpolate() {
    let reports = over(
        "MEDIAN(?v) | PERCENTILE(?v, 0.25) | PERCENTILE(?v, 1) | MEDIAN(DISTINCT ?v)",
        &["1, 2, 10", "10, 20", "30"],
    );
    assert_eq!(reports, ["1: 2 1.5 10 2", "2: 10 2 20 6", "3: 20 15 30 20"]);
}

#[test]
fn spread_is_not_swamped_by_a_large_mean() {
    let reports = over(
        "VARIANCE(?v) | VAR_POP(?v) | STDDEV(?v) | STDDEV_POP(?v)",
        &["1000000000001", "1000000000003, 1000000000005", "1000000000004"],
    );
    assert_eq!(
        reports,
        [
            "1: - 0 - 0",
            "2: 4 2.6666666666666665 2 1.632993161855452",
            "3: 1 0.6666666666666666 1 0.816496580927726"
        ]
    );
}

#[test]
fn first_and_last_go_by_event_time_or_by_a_given_key() {
    assert_eq!(
        over("FIRST(?v) | LAST(?v) | LAST(?s, ?v)", &["5", "3", "4"]),
        ["1: 5 5 :s0", "2: 5 3 :s0", "3: 3 4 :s2"]
    );
}

#[test]
fn durations_can_be_computed_with() {
    assert_eq!(
        value("'2026-01-01T00:01:30Z'^^xsd:dateTime - '2026-01-01T00:00:00Z'^^xsd:dateTime"),
        "PT1M30S"
    );
    assert_eq!(
        value("'2026-01-31T00:00:00Z'^^xsd:dateTime + 'P1D'^^xsd:dayTimeDuration * 1.5"),
        "2026-02-01T12:00:00Z"
    );
    assert_eq!(value("'PT1H'^^xsd:dayTimeDuration / 'PT15M'^^xsd:duration"), "4");
    assert_eq!(
        over("SUM(?v) | AVG(?v)", &["'PT1M'^^xsd:dayTimeDuration, 'PT2M'^^xsd:dayTimeDuration"]),
        ["1: PT3M PT1M30S"]
    );
}

#[test]
fn the_standard_decides_where_libraries_differ() {
    assert_eq!(value("false < true"), "true");
    assert_eq!(value(":a <= :a"), "-");
    assert_eq!(
        answer("SELECT (COUNT(*) AS ?n) (?n + 1 AS ?next) (BOUND(?n) = TRUE AS ?known) {}"),
        "1 2 true"
    );
    assert_eq!(answer("SELECT * { VALUES (?z ?a) { (1 2) } }"), "1 2");
    assert_eq!(value("(1 / 3) * 1.5 > 0.49"), "true");
    assert_eq!(value("9223372036854775807 + 1"), "9223372036854775808");
    assert_eq!(value("IF('x'^^xsd:integer, 1, 0)"), "0");
    assert_eq!(value(r"REPLACE('ab', '(a)', '$1x\\$')"), "ax$b");
    assert_eq!(value("COALESCE(xsd:byte('300'), xsd:int('300'))"), "300");
}

#[test]
fn geosparql_and_custom_functions() {
    let within = "<http://www.opengis.net/def/function/geosparql/sfWithin>";
    let wkt = "^^<http://www.opengis.net/ont/geosparql#wktLiteral>";
    assert_eq!(
        value(&format!("{within}('POINT(1 1)'{wkt}, 'POLYGON((0 0, 2 0, 2 2, 0 2, 0 0))'{wkt})")),
        "true"
    );

    let parser = QueryParser::new().with_function("http://example.org/count", |arguments| {
        Some(oxrdf::Literal::from(arguments.len() as i64).into())
    });
    let query = parser.parse(&format!("{PREFIXES} SELECT (:count(1, 'a', :b) AS ?n) {{}}")).unwrap();
    assert_eq!(show_rows(&Engine::start(Knowledge::new()).unwrap().query(&query).unwrap().rows), "3");
}

#[test]
fn equal_values_leave_the_order_to_the_next_key_and_then_to_the_terms() {
    assert_eq!(
        answer("SELECT ?s { VALUES (?s ?v) { (:c 1.0) (:b 1) (:a 1e0) (:d 0) } } ORDER BY ?v DESC(?s)"),
        ":d, :c, :b, :a"
    );
    assert_eq!(
        answer("SELECT ?s { VALUES (?s ?v) { (:c 1) (:b 1) (:a 1) (:d 2) } } ORDER BY DESC(?v) LIMIT 2"),
        ":d, :a"
    );
    assert_eq!(
        answer("SELECT DISTINCT ?s { VALUES (?s ?v) { (:a 3) (:b 2) (:a 1) } } ORDER BY ?v"),
        ":a, :b"
    );
}

#[test]
fn ask_describe_and_construct() {
    let events = [(1, ":a :v [ :unit :kg ] . :b :v 2"), (25, ":c :w 1")];
    let run = |form: &str, pattern: &str| {
        Case::new(&format!("{form} FROM NAMED WINDOW :w ON :stream [RANGE PT10S STEP PT10S] {{ WINDOW :w {{ {pattern} }} }}"), &events).run()
    };
    assert_eq!(run("ASK", "?s :v 2"), ["10: "]);
    assert_eq!(run("DESCRIBE ?s", "?s :v/:unit :kg"), ["10: b1n0 :unit :kg, :a :v b1n0"]);
    assert_eq!(
        run("CONSTRUCT { ?v :of ?s . :all :has :some }", "?s :v ?v"),
        ["10: b1n0 :of :a, :all :has :some"]
    );
}

#[test]
fn extremes_of_many_values_that_rise_fall_and_repeat() {
    let value = |second: i64| [second, 900 - second, second * 7919 % 101, second % 2][second as usize / 150];
    let texts: Vec<_> = (0..600).map(|second| format!(":s{second} :v {}", value(second))).collect();
    let events: Vec<_> = (0..).zip(texts.iter().map(String::as_str)).collect();
    let expected = (0..600).map(|close| {
        let window = || (0.max(close - 59)..=close).map(value);
        format!("{close}: {} {}", window().min().unwrap(), window().max().unwrap())
    });
    let case =
        Case::select("(MIN(?v) AS ?low) (MAX(?v) AS ?high)", "RANGE PT60S STEP PT1S", "?s :v ?v", &events);
    assert_eq!(case.run(), expected.collect::<Vec<_>>());
}
