//! Users' rules.

use tripletide::{Change, Engine, Entailment, Part, QueryParser};

use crate::support::{Case, PREFIXES, assert_says, query, show_rows, triples};

const TUMBLING: &str = "RANGE PT10S STEP PT10S";

fn refusal(rules: &str) -> String {
    QueryParser::new()
        .parse_rules(&format!("{PREFIXES}{rules}"))
        .expect_err("the rules should be refused")
        .to_string()
}

#[test]
fn rules_recurse_filter_and_compute() {
    let rules = "CONSTRUCT { ?a :hops 1 } WHERE { ?a :next :goal }
        CONSTRUCT { ?a :hops ?more } WHERE { ?a :next ?b . ?b :hops ?n BIND (?n + 1 AS ?more) FILTER (?more <= 3) }";
    let case = Case::select(
        "?s ?n",
        TUMBLING,
        "?s :hops ?n",
        &[(1, ":a :next :b . :b :next :a, :goal . :c :next :a . :d :next :c")],
    );
    assert_eq!(case.rules(rules).run(), ["10: :a 2, :b 1, :b 3, :c 3"]);
}

#[test]
fn rules_and_the_ontology_feed_each_other() {
    let case = Case::select("?s", TUMBLING, "?s a :Urgent", &[(1, ":a :celsius 90 . :b :celsius 20")]);
    let case = case.ontology(":celsius rdfs:subPropertyOf :heat . :Hot rdfs:subClassOf :Urgent");
    assert_eq!(
        case.rules("CONSTRUCT { ?s a :Hot } WHERE { ?s :heat ?t FILTER (?t > 80) }").run(),
        ["10: :a"]
    );
}

#[test]
fn a_fact_that_rests_on_an_absence_goes_and_comes_back() {
    let case = Case::select(
        "?s",
        "RANGE PT10S",
        "?s a :Open",
        &[
            (1, ":x :acknowledged true"),
            (5, ":x a :Alarm . :y a :Alarm"),
            (8, ":y :acknowledged true"),
            (20, ":z :v 1"),
        ],
    );
    let rules = "CONSTRUCT { ?s a :Open } WHERE { ?s a :Alarm FILTER NOT EXISTS { ?s :acknowledged true } }";
    assert_eq!(case.rules(rules).run(), ["5: :y", "11: :x"]);
}

#[test]
fn unions_values_and_blank_nodes() {
    let rules = "CONSTRUCT { [] :about ?s ; :level ?level } WHERE { { ?s :p ?v } UNION { ?s :q ?v } VALUES (?v ?level) { (1 'low') (2 'high') } }";
    let case = Case::select(
        "?s ?level",
        TUMBLING,
        "[] :about ?s ; :level ?level",
        &[(1, ":a :p 1 . :b :q 2 . :c :p 3")],
    );
    assert_eq!(case.rules(rules).run(), ["10: :a low, :b high"]);
}

#[test]
fn n3_implications() {
    let rules = "@prefix math: <http://www.w3.org/2000/10/swap/math#> .
        :limits :heat 80 .
        { ?s :heat ?t . :limits :heat ?limit . ?t math:greaterThan ?limit } => { ?s a :Hot } .
        { ?room a :Hot } <= { ?s a :Hot ; :in ?room } .
        { ?s a :Hot, :Frozen } => false .";
    let case = || {
        Case::select("?s", TUMBLING, "?s a :Hot", &[(1, ":a :heat 90 ; :in :r ; a :Frozen . :b :heat 20")])
            .rules(rules)
    };
    assert_eq!(case().run(), ["10: :a, :r"]);
    assert_says(&case().notices().concat(), &["contradiction", "rules:6"]);
}

#[test]
fn rules_that_cannot_be_stratified_are_refused_with_the_cycle() {
    let rules = "CONSTRUCT { ?s a :A } WHERE { ?s :v ?v FILTER NOT EXISTS { ?s a :C } }\nCONSTRUCT { ?s a :B } WHERE { ?s a :A }";
    let error = Case::select("?s", TUMBLING, "?s a :A", &[(1, ":a :v 1")])
        .rules(rules)
        .ontology(":B rdfs:subClassOf :C")
        .error();
    assert_says(&error, &["cannot be stratified", "rules:2 -> rules:3 -> cax-sco -> rules:2"]);
}

#[test]
fn a_rule_that_never_stops_is_stopped_by_name() {
    let rule = "REGISTER QUERY doubling AS CONSTRUCT { ?s :v ?longer } WHERE { ?s :v ?v BIND (CONCAT(?v, ?v) AS ?longer) }";
    let (reports, _, error) =
        Case::select("?v", TUMBLING, "?s :v ?v", &[(1, ":a :v 1"), (11, ":a :v 'x'")]).rules(rule).outcome();
    assert_eq!(reports.len(), 1);
    assert_says(&error.unwrap().to_string(), &["rule doubling", "limit"]);
    assert_says(
        &Case::select("?v", TUMBLING, "?s :v ?v", &[(1, ":a :v 1")]).rules(rule).data(":b :v 'x'").error(),
        &["rule doubling"],
    );
}

#[test]
fn what_a_rule_cannot_do_is_refused_by_name() {
    assert_says(
        &refusal("CONSTRUCT { ?s :p ?o } WHERE { ?s :q ?o OPTIONAL { ?s :r ?x } }"),
        &["OPTIONAL", "2:41"],
    );
    assert_says(&refusal("CONSTRUCT { ?s :p ?typo } WHERE { ?s :q ?o }"), &["?typo"]);
    assert_says(&refusal("CONSTRUCT { ?s :p ?t } WHERE { ?s :q ?o BIND (NOW() AS ?t) }"), &["NOW()"]);
    assert_says(&refusal("SELECT * { ?s ?p ?o }"), &["CONSTRUCT"]);
    assert_says(
        &refusal("{ (?a ?b) <http://www.w3.org/2000/10/swap/math#sum> ?c } => { ?a :p ?c } ."),
        &["math:sum"],
    );
}

/// The facts of `:p`, `:s` and `:t` once one triple of the static data has been deleted.
fn after_deleting(triple: &str, case: Case) -> String {
    let mut knowledge = case.data(triple).knowledge;
    knowledge.set_entailment(Entailment::OwlRl);
    let engine = Engine::start(knowledge).unwrap();
    let facts = query("SELECT ?x ?p ?y { VALUES ?p { :p :s :t } ?x ?p ?y }");
    let _view = engine.register(&facts).unwrap();
    let delete = vec![(Part::Default, triples(triple).remove(0))];
    engine.update(Change { delete, ..Change::default() }).unwrap();
    show_rows(&engine.query(&facts).unwrap().rows)
}

#[test]
fn deleting_an_equality_leaves_the_facts_of_every_stratum_that_did_not_need_it() {
    let case = Case::default().data(":a :p :b").rules(
        "CONSTRUCT { ?x :s ?y } WHERE { ?x :p ?y FILTER NOT EXISTS { ?y a :A } }
         CONSTRUCT { ?x :t ?y } WHERE { ?x :s ?y FILTER NOT EXISTS { ?y :s ?x } }",
    );
    assert_eq!(after_deleting(":a owl:sameAs :b", case), ":a :p :b, :a :s :b, :a :t :b");
}

#[test]
fn deleting_a_step_ends_its_paths_where_rules_have_added_to_the_schema() {
    let case = Case::default()
        .data(":p a owl:TransitiveProperty . :a :p :b . :A :kindOf :B . :B :kindOf :C")
        .rules("CONSTRUCT { ?x rdfs:subClassOf ?y } WHERE { ?x :kindOf ?y }");
    assert_eq!(after_deleting(":b :p :c", case), ":a :p :b");
}
