//! `SEQ`, `EQUALS`, absence and intervals.

use crate::support::{Case, assert_says, refusal};

const DOORS: [(i64, &str); 6] = [
    (1, ":front :opened :ann"),
    (2, ":back :closed :bob"),
    (3, ":front :closed :ann"),
    (4, ":back :opened :bob"),
    (5, ":side :opened :cat ; :closed :cat"),
    (20, ":roof :locked true"),
];

fn doors(selection: &str, operator: &str) -> Vec<String> {
    Case::select(
        selection,
        "RANGE PT10S STEP PT10S",
        &format!("{{ ?door :opened ?opener }} {operator} {{ ?door :closed ?closer }}"),
        &DOORS,
    )
    .run()
}

#[test]
fn seq_wants_the_right_side_strictly_later_and_equals_at_the_same_time() {
    assert_eq!(doors("?door", "SEQ"), ["10: :front"]);
    assert_eq!(doors("?door", "EQUALS"), ["10: :side"]);
}

#[test]
fn the_side_next_to_the_word_optional_may_be_missing() {
    assert_eq!(
        doors("?door ?opener ?closer", "SEQOPTIONAL"),
        ["10: :back :bob -, :front :ann :ann, :side :cat -"]
    );
    assert_eq!(
        doors("?door ?opener ?closer", "OPTIONALSEQ"),
        ["10: :back - :bob, :front :ann :ann, :side - :cat"]
    );
    assert_eq!(
        doors("?door ?opener ?closer", "EQUALSOPTIONAL"),
        ["10: :back :bob -, :front :ann -, :side :cat :cat"]
    );
    assert_eq!(
        doors("?door ?opener ?closer", "OPTIONALEQUALS"),
        ["10: :back - :bob, :front - :ann, :side :cat :cat"]
    );
}

#[test]
fn a_solution_has_the_interval_of_its_triples() {
    let reports =
        doors("(getSTARTTIME() AS ?start) (getENDTIME() AS ?end) (getDURATION() AS ?length)", "SEQ");
    assert_eq!(reports, ["10: 1970-01-01T00:00:01Z 1970-01-01T00:00:03Z PT2S"]);
    let rising = "{ ?s :v ?a } SEQ { ?s :v ?b } SEQ { ?s :v ?c } FILTER (?a < ?b && ?b < ?c && getDURATION() < 'PT5S'^^xsd:duration)";
    let events = [(1, ":s :v 1"), (2, ":s :v 5"), (3, ":s :v 2"), (4, ":s :v 3"), (9, ":s :v 7")];
    assert_eq!(Case::select("?a ?b ?c", "RANGE PT10S STEP PT10S", rising, &events).run(), ["10: 1 2 3"]);
}

#[test]
fn a_triple_has_the_time_of_its_latest_event_and_a_derived_one_that_of_its_expiry() {
    let time = |events| {
        Case::select("(SECONDS(getENDTIME()) AS ?t)", "RANGE PT10S", ":a :p :c", events)
            .ontology(":p a owl:TransitiveProperty")
            .run()
    };
    assert_eq!(time(&[(1, ":a :p :c"), (4, ":a :p :c")]), ["1: 1", "4: 4"]);
    assert_eq!(time(&[(1, ":a :p :b"), (2, ":b :p :c"), (4, ":a :p :b")]), ["2: 1", "4: 2"]);
}

#[test]
fn an_absence_is_reported_when_its_time_is_up() {
    let left_open = |window: &str| {
        let pattern = "{ ?door :opened ?who } NOT FOLLOWED BY { ?door :closed ?anyone } WITHIN PT2S";
        Case::new(&format!("REGISTER ISTREAM :q AS SELECT ?door FROM NAMED WINDOW :w ON :stream [{window}] {{ WINDOW :w {{ {pattern} }} }}"), &DOORS).run()
    };
    assert_eq!(left_open("RANGE PT10S"), ["6: :back", "7: :side"]);
    assert_eq!(left_open("RANGE PT10S STEP PT5S"), ["10: :back, :side"]);
}

#[test]
fn what_cannot_have_a_time_is_refused() {
    let refused = |window: &str, pattern: &str| {
        refusal(&format!("SELECT * FROM NAMED WINDOW :w ON :s [{window}] {{ {pattern} }}"))
    };
    assert_says(
        &refused("RANGE PT10S", "{ ?a :p ?b } SEQ { WINDOW :w { ?b :p ?c } }"),
        &["SEQ needs a pattern in a window"],
    );
    assert_says(&refused("RANGE PT10S", "WINDOW :w { { ?a :p+ ?b } SEQ { ?b :p ?c } }"), &["path"]);
    assert_says(
        &refused("RANGE PT2S", "WINDOW :w { { ?a :p ?b } NOT FOLLOWED BY { ?b :p ?c } WITHIN PT2S }"),
        &["WITHIN PT2S", "RANGE"],
    );
}
