//! RDFS and OWL 2 RL over windows.

use tripletide::Entailment;

use crate::support::{Case, assert_says};

const TUMBLING: &str = "RANGE PT10S STEP PT10S";

/// The example of Della Valle's "On Stream Reasoning", with seconds for minutes past ten.
#[test]
fn the_imars_example_with_its_expiration_times() {
    let events = [
        (0, ":alice :posts 'nonsense' . :bob :agreesWith :alice"),
        (10, ":carol :agreesWith :bob"),
        (20, ":david :agreesWith :alice"),
        (30, ":carol :agreesWith :david"),
    ];
    let run = |operator: &str, selection: &str, pattern: &str, grouping: &str| {
        let text = format!(
            "REGISTER {operator} :q AS SELECT {selection} FROM NAMED WINDOW :w ON :stream [RANGE PT40S STEP PT10S] {{ WINDOW :w {{ {pattern} }} }} {grouping}"
        );
        Case::new(&text, &events).ontology(":agreesWith a owl:TransitiveProperty").drain().run()
    };
    let expired = run("DSTREAM", "?a ?b", "?a :agreesWith ?b", "");
    assert_eq!(
        expired,
        ["40: :bob :alice", "50: :carol :bob", "60: :carol :alice, :david :alice", "70: :carol :david"]
    );
    // The inferred agreement is first due at 40, and at 30 a second derivation moves that to 60.
    let due = run(
        "ISTREAM",
        "(getENDTIME() + 'PT40S'^^xsd:dayTimeDuration AS ?due)",
        ":carol :agreesWith :alice",
        "",
    );
    assert_eq!(due, ["10: 1970-01-01T00:00:40Z", "30: 1970-01-01T00:01:00Z"]);
    let consensus = run(
        "RSTREAM",
        "?person (COUNT(?other) AS ?n)",
        "?person :posts ?post . ?other :agreesWith ?person",
        "GROUP BY ?person",
    );
    assert_eq!(consensus, ["0: :alice 1", "10: :alice 2", "20: :alice 3", "30: :alice 3"]);
}

#[test]
fn a_window_sees_what_follows_from_its_events_and_no_other_static_fact() {
    let case = Case::select("?s ?class", TUMBLING, "?s a ?class", &[(1, ":obs :by :s1")]);
    assert_eq!(
        case.ontology(":by rdfs:range :Sensor . :Sensor rdfs:subClassOf :Device").data(":s1 a :Asset").run(),
        ["10: :s1 :Device, :s1 :Sensor"]
    );
}

#[test]
fn entailment_chooses_the_rules() {
    let run = |entailment| {
        let mut case = Case::select("?class", TUMBLING, ":b a ?class", &[(1, ":a :p :b")])
            .ontology(":p rdfs:range :R ; a owl:SymmetricProperty ; rdfs:domain :D");
        case.knowledge.set_entailment(entailment);
        case.run().concat()
    };
    assert_eq!(run(Entailment::None), "");
    assert_eq!(run(Entailment::Rdfs), "10: :R, http://www.w3.org/2000/01/rdf-schema#Resource");
    assert_eq!(run(Entailment::OwlRl), "10: :D, :R");
}

#[test]
fn only_legal_rdf_is_visible() {
    assert_eq!(
        Case::select("?s", TUMBLING, "?s :q ?o", &[(1, ":a :p 1, :b")]).ontology(":p owl:inverseOf :q").run(),
        ["10: :b"]
    );
}

#[test]
fn lists_may_have_any_length() {
    let list = |prefix: &str| (0..50).map(|number| format!(":{prefix}{number} ")).collect::<String>();
    let ontology = format!(
        ":All owl:intersectionOf ( {} ) . :far owl:propertyChainAxiom ( {} ) . :All owl:hasKey ( {} )",
        list("C"),
        list("p"),
        list("k")
    );
    let member = |name: &str, classes: usize, last_key: usize| {
        let classes: String = (0..classes).map(|number| format!("{name} a :C{number} . ")).collect();
        classes
            + &(0..50)
                .map(|number| {
                    format!("{name} :k{number} {} . ", if number == 49 { last_key } else { number })
                })
                .collect::<String>()
    };
    let chain: String = (0..50).map(|number| format!(":n{number} :p{number} :n{} . ", number + 1)).collect();
    let event =
        [chain, member(":w", 49, 1), member(":x", 50, 1), member(":y", 50, 1), member(":z", 50, 2)].concat();
    let run =
        |pattern| Case::select("*", TUMBLING, pattern, &[(1, &event)]).ontology(&ontology).run().concat();
    assert_eq!(run("?s a :All"), "10: :x, :y, :z");
    assert_eq!(run("?s :far ?t"), "10: :n0 :n50");
    assert_eq!(run(":x owl:sameAs ?other"), "10: :x, :y");
}

#[test]
fn names_are_the_same_for_as_long_as_the_reason_lasts() {
    let events = [(1, ":a :serial 7"), (5, ":b :serial 07 ; :v 1"), (20, ":c :v 2")];
    let case = Case::select("?s", "RANGE PT10S", "?s :v 1", &events)
        .ontology(":serial a owl:InverseFunctionalProperty");
    assert_eq!(case.run(), ["5: :a, :b", "11: :b"]);
}

#[test]
fn a_large_group_of_equal_names_is_not_multiplied_out() {
    let chain: String =
        (0..5000).map(|number| format!(":n{number} owl:sameAs :n{} . ", number + 1)).collect();
    let case = Case::select("(COUNT(*) AS ?n)", TUMBLING, "?s :v ?v", &[(1, &chain), (2, ":n17 :v 1")]);
    assert_eq!(case.ontology(":v a owl:DatatypeProperty").run(), ["10: 5001"]);
}

#[test]
fn properties_that_the_ontology_says_are_the_same() {
    assert_eq!(
        Case::select("?v", TUMBLING, "?s :temperature ?v", &[(1, ":a :temp 20")])
            .ontology(":temp owl:sameAs :temperature")
            .run(),
        ["10: 20"]
    );
}

#[test]
fn reflexive_properties_hold_of_individuals() {
    let case = Case::select("?a ?b", TUMBLING, "?a :near ?b", &[(1, ":x a :Room ; :next :y ; :size 3")]);
    assert_eq!(case.ontology(":near a owl:ReflexiveProperty").run(), ["10: :x :x, :y :y"]);
}

#[test]
fn in_a_graph_block_each_event_is_reasoned_over_alone() {
    let events = [(1, ":a :p :b"), (2, ":b :p :c"), (3, ":x :p :y . :y :p :c")];
    let case = Case::select("?e ?s", TUMBLING, "GRAPH ?e { ?s :p :c }", &events)
        .ontology(":p a owl:TransitiveProperty");
    assert_eq!(case.run(), ["10: :e2 :b, :e3 :x, :e3 :y"]);
}

#[test]
fn c_sparql_reasons_over_its_streams_together() {
    let case = Case::new(
        "SELECT ?s FROM STREAM :stream [RANGE 20s STEP 10s] FROM STREAM :other [RANGE 10s STEP 10s] { ?s :p :c }",
        &[(1, ":a :p :b"), (15, ":x :y :z")],
    );
    assert_eq!(
        case.stream("other", &[(2, ":b :p :c")]).ontology(":p a owl:TransitiveProperty").run(),
        ["10: :a, :b"]
    );
}

#[test]
fn a_contradiction_is_reported_with_its_facts_and_the_query_goes_on() {
    let case = || {
        Case::select(
            "?s",
            TUMBLING,
            "?s :v 1",
            &[(1, ":a a :Fire"), (2, ":a a :Calm ; :v 1"), (11, ":b :v 1")],
        )
        .ontology(":Fire rdfs:subClassOf :Urgent . :Urgent owl:disjointWith :Calm")
    };
    assert_eq!(case().run(), ["10: :a", "20: :b"]);
    let [notice] = &case().notices()[..] else { panic!("expected one notice") };
    assert_says(
        notice,
        &[
            "1970-01-01T00:00:10Z",
            "cax-dw",
            "<:a> rdf:type <:Calm>",
            "<:a> rdf:type <:Urgent>",
            "owl:disjointWith",
        ],
    );
}

#[test]
fn an_axiom_in_an_event_is_data_and_gets_one_warning() {
    let case = || {
        Case::select(
            "?s",
            TUMBLING,
            "?s a :B",
            &[(1, ":A rdfs:subClassOf :B . :x a :A"), (2, ":C rdfs:subClassOf :B . :y a :B")],
        )
        .ontology(":B a owl:Class")
    };
    assert_eq!(case().run(), ["10: :y"]);
    let [notice] = &case().notices()[..] else { panic!("expected one notice") };
    assert_says(notice, &["event <:e1>", "<:A> rdfs:subClassOf <:B>", "plain data"]);
}

#[test]
fn an_axiom_outside_the_profile_and_a_missing_import_each_get_one_warning() {
    let ontology = ":o owl:imports :other . :Parent rdfs:subClassOf [ owl:onProperty :child ; owl:someValuesFrom :Person ], [ owl:onProperty :child ; owl:allValuesFrom :Person ]";
    let [import, axiom] =
        &Case::select("?s", TUMBLING, "?s :v 1", &[(1, ":a :v 1")]).ontology(ontology).notices()[..]
    else {
        panic!("expected two notices")
    };
    assert_says(import, &["owl:imports <:other>", "--ontology"]);
    assert_says(axiom, &["<:Parent> rdfs:subClassOf [", "owl:someValuesFrom in a superclass"]);
}

#[test]
fn only_the_rules_that_a_query_can_observe_are_run() {
    let case = Case::select("?s", TUMBLING, "?s a :C", &[(1, ":x a :A")])
        .ontology(":A rdfs:subClassOf :B . :B rdfs:subClassOf :C, :Unseen . :p a owl:TransitiveProperty");
    let explanation = case.replay().explain(|_| Ok(())).unwrap();
    assert_says(&explanation, &["cax-sco: ?x rdf:type :A => ?x rdf:type :C", "[rows: 1, state: 1]"]);
    assert!(
        !explanation.contains(":Unseen")
            && !explanation.contains("=> ?x rdf:type :B")
            && !explanation.contains("prp-trp"),
        "{explanation}"
    );
}

#[test]
fn an_equality_in_a_window_leads_to_every_pair_of_its_group() {
    let case = Case::select(
        "?a ?b",
        TUMBLING,
        "?a owl:sameAs ?b FILTER (?a != ?b && ?a IN (:x, :y))",
        &[(1, ":y owl:sameAs :z")],
    );
    assert_eq!(case.ontology(":x owl:sameAs :y").run(), ["10: :x :y, :x :z, :y :x, :y :z"]);
}
