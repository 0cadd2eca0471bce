//! RSP-QL, C-SPARQL and CQELS, and the errors in them.

use tripletide::Query;

use crate::support::{Case, assert_says, refusal};

const READINGS: [(i64, &str); 3] = [(1, ":a :v 1"), (12, ":b :v 2"), (25, ":c :v 4")];

fn run(text: &str) -> Vec<String> {
    Case::new(text, &READINGS).data(":a :in :x . :b :in :y . :c :in :z").run()
}

#[test]
fn one_question_in_three_dialects() {
    let whole = ["10: :x", "20: :x, :y", "30: :y, :z"];
    assert_eq!(
        run(
            "REGISTER RSTREAM :q AS SELECT ?r FROM NAMED WINDOW :w ON :stream [RANGE PT20S STEP PT10S] { WINDOW :w { ?s :v ?v } ?s :in ?r }"
        ),
        whole
    );
    assert_eq!(
        run(
            "register query q as select ?r from stream :stream [range 20s step 10000ms] { ?s :v ?v . ?s :in ?r }"
        ),
        whole
    );
    let new = ["10: :x", "20: :y", "30: :z"];
    assert_eq!(run("SELECT ?r { STREAM :stream [RANGE 20s SLIDE 10s] { ?s :v ?v } ?s :in ?r }"), new);
    assert_eq!(
        run(
            "REGISTER STREAM :q AS SELECT ISTREAM ?r FROM NAMED WINDOW :w ON STREAM :stream [RANGE PT20S STEP PT10S] { WINDOW ?any { ?s :v ?v } ?s :in ?r }"
        ),
        new
    );
}

#[test]
fn c_sparql_has_periods_tumbling_windows_named_streams_and_aliases_in_having() {
    assert_eq!(
        run(
            "REGISTER QUERY q COMPUTED EVERY 15s AS SELECT (SUM(?v) AS ?n) FROM STREAM :stream [RANGE 20s] { ?s :v ?v }"
        ),
        ["15: 3", "30: 6"]
    );
    assert_eq!(
        run("SELECT (SUM(?v) AS ?n) FROM STREAM :stream [RANGE TRIPLES 2 TUMBLING] { ?s :v ?v }"),
        ["12: 3"]
    );
    assert_eq!(
        run("SELECT ?g ?s FROM NAMED STREAM :stream [RANGE 30s TUMBLING] { GRAPH ?g { ?s :v 2 } }"),
        ["30: :stream :b"]
    );
    assert_eq!(
        run("SELECT (SUM(?v) AS ?n) FROM STREAM :stream [RANGE 20s STEP 10s] { ?s :v ?v } HAVING (?n > 3)"),
        ["30: 6"]
    );
}

#[test]
fn c_sparql_gives_the_time_of_a_triple() {
    let text = "PREFIX f: <http://larkc.eu/csparql/sparql/jena/ext#>
        SELECT (f:timestamp(?s, :v, ?v) AS ?millis) (timestamp(?v) AS ?time) FROM STREAM :stream [RANGE 30s STEP 30s] { ?s :v ?v ; :in :y }";
    assert_eq!(run(text), ["30: 12000 1970-01-01T00:00:12Z"]);
}

#[test]
fn keywords_in_strings_iris_names_and_comments_are_left_alone() {
    let text = "# REGISTER STREAM FROM\nSELECT ?window FROM NAMED WINDOW :w ON :stream [RANGE PT30S # STEP\n STEP PT30S]
        { WINDOW :w { ?stream :v 1 FILTER (?stream != <urn:WINDOW> && ?stream != :SEQ) } BIND ('STREAM <x> [NOW] \\' SERVICE' AS ?window) }";
    assert_eq!(run(text), ["30: STREAM <x> [NOW] ' SERVICE"]);
}

#[test]
fn a_template_can_name_its_events() {
    let text = "REGISTER RSTREAM :q AS CONSTRUCT { GRAPH ?s { ?s :w ?v } ?s a :Copy . :q :saw ?v }
        FROM NAMED WINDOW :w ON :stream [RANGE PT10S STEP PT10S] { WINDOW :w { ?s :v 1, ?v } }";
    let events = Case::new(text, &READINGS).replay().reports().unwrap()[0].events();
    let events: Vec<_> =
        events.iter().map(|event| (crate::support::show_term(&event.name), event.triples.len())).collect();
    assert_eq!(events, [(":a".into(), 2), (":q/1970-01-01T00:00:10Z".into(), 1)]);
}

#[test]
fn errors_point_into_the_text_as_it_was_written() {
    let place = |text: &str| {
        let error = Query::parse(&format!(
            "PREFIX : <urn:>\nREGISTER RSTREAM :q AS SELECT * FROM NAMED WINDOW :w ON :s [RANGE PT1S]\n{text}"
        ))
        .unwrap_err();
        (error.position(), error.message().to_owned())
    };
    assert_eq!(place("{ WINDOW :w { ?é :p ?b ?c } }"), ((3, 24), "syntax error at `?c`".into()));
    assert_eq!(place("{ WINDOW :w { ?a :p ?b FILTR (?a) } }"), ((3, 24), "syntax error at `FILTR`".into()));
    assert_eq!(place("{ WINDOW :w { ?a :p ?b }"), ((3, 25), "syntax error: the text ends too soon".into()));
    assert_eq!(place("{ WINDOW :recent { ?a :p ?b } }"), ((3, 10), "window :recent is not declared".into()));
    assert_eq!(place("{ WINDOW :w { ?a ex:p ?b } }"), ((3, 18), "prefix ex: is not declared".into()));
    assert_eq!(place("{ ?a :p ?b FILTER :f(?b) }"), ((3, 19), "function <urn:f> is not supported".into()));
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    assert_says(&refusal("SELECT * { SERVICE <http://example.org/sparql> { ?s ?p ?o } }"), &["SERVICE"]);
    assert_says(&refusal("INSERT DATA { :a :b :c }"), &["INSERT is an update"]);
    assert_says(&refusal("SELECT * FROM STREAM :s [RANGE P1M] {}"), &["months or years"]);
    assert_says(&refusal("SELECT * FROM STREAM :s [RANGE 0s] {}"), &["no time at all"]);
    assert_says(&refusal("SELECT * FROM STREAM :s [RANGE 5s REPORT ON CHANGE] {}"), &["REPORT"]);
    assert_says(&refusal("SELECT ?s (COUNT(*) AS ?n) { ?s ?p ?o }"), &["neither grouped nor aggregated"]);
    assert_says(&refusal("SELECT (PERCENTILE(?o, 95) AS ?n) { ?s ?p ?o }"), &["from 0 to 1"]);
}

#[test]
fn a_name_without_data_says_which_flag_supplies_it() {
    assert_says(
        &Case::new("SELECT * FROM STREAM :other [NOW] { ?s ?p ?o }", &READINGS).error(),
        &["stream <:other> has no data", "query:2:22", "--stream"],
    );
    assert_says(
        &Case::new("SELECT * FROM STREAM :stream [NOW] FROM :map { ?s ?p ?o }", &READINGS).error(),
        &["graph <:map> has no data", "--static"],
    );
}

#[test]
fn patterns_that_cannot_match_are_warned_of() {
    let notices = |pattern: &str| {
        Case::new(&format!("SELECT ?s FROM NAMED WINDOW :w ON :stream [NOW] {{ {pattern} }}"), &READINGS)
            .data(":a :in :x")
            .notices()
            .concat()
    };
    assert_says(
        &notices("WINDOW :w { ?s :v ?v ; :in ?room }"),
        &["`?s :in ?room` never matched", "static data has :in"],
    );
    assert_says(&notices("?s :v ?v"), &["`?s :v ?v` can never match", "outside any window"]);
    assert_says(&notices("WINDOW :w { ?x :v ?v }"), &["?s is selected"]);
    assert_eq!(notices("WINDOW :w { ?s :v ?v } ?s :in ?room"), "");
}

#[test]
fn the_order_in_which_patterns_are_written_does_not_change_the_plan() {
    let steps = |pattern: &str| {
        let text = format!("SELECT ?a ?b FROM NAMED WINDOW :w ON :stream [NOW] {{ {pattern} }}");
        let plan = Case::default()
            .query(&text)
            .data(":s1 :in :r . :s2 :in :r . :r :of :b")
            .replay()
            .explain(|_| Ok(()))
            .unwrap();
        plan.lines()
            .filter_map(|line| line.trim().strip_prefix('#')?.split(' ').nth(1).map(String::from))
            .collect::<Vec<_>>()
    };
    let good = steps("WINDOW :w { ?a :by ?s } ?s :in ?r . ?r :of ?b");
    assert_eq!(good, ["Look", "Look", "Star"]);
    assert_eq!(steps("?r :of ?b . ?s :in ?r WINDOW :w { ?a :by ?s }"), good);
}
