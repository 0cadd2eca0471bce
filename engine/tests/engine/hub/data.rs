//! The static data, the ontology and the rules.

use tripletide::{Entailment, Part};

use super::*;
use crate::support::{assert_says, turtle};

fn changes(site: &Site, name: &str) -> Vec<String> {
    let change = |Numbered { report, .. }| {
        format!("+{} -{}", show_rows(&report.rows), show_rows(&report.removed.unwrap()))
    };
    site.numbered(name).into_iter().map(change).collect()
}

#[test]
fn a_view_follows_data_ontology_and_rules_over_restarts() {
    let mut site = Site::new();
    site.update("INSERT DATA { :a a :Urgent . :b a :Fire . :c :heat 90 }");
    site.register("urgent", definition("SELECT ?x { ?x a :Urgent }"));
    site.hub
        .load(&Part::Ontology, turtle(":Fire rdfs:subClassOf :Urgent"), true, Some(Entailment::Rdfs))
        .unwrap();
    site.crash();
    site.hub
        .set_rules(&format!("{PREFIXES} CONSTRUCT {{ ?x a :Fire }} WHERE {{ ?x :heat ?h FILTER (?h > 80) }}"))
        .unwrap();
    site.restart();
    site.update(
        "DELETE WHERE { :a a ?class } ; INSERT DATA { :d a :Fire . :e a :Fire } ; DELETE DATA { :e a :Fire }",
    );
    site.hub.drop_graph(&Part::Ontology).unwrap();
    assert_eq!(changes(&site, "urgent"), ["+:a -", "+:b -", "+:c -", "+:d -:a", "+ -:b, :c, :d"]);
}

#[test]
fn an_update_that_fails_part_way_changes_nothing() {
    let mut site = Site::new();
    site.update("INSERT DATA { :a :v 1 . GRAPH :g { :a :v 2 } }");
    site.register("values", definition("SELECT ?v { { ?s :v ?v } UNION { GRAPH ?g { ?s :v ?v } } }"));
    let failing = "INSERT { GRAPH :h { ?s :v 3 } } WHERE { ?s :v 1 } ; DROP GRAPH :g ; CLEAR DEFAULT ; DROP GRAPH :absent";
    assert_says(&message(update(&site.hub, failing)), &["there is no graph <:absent>"]);
    assert_says(
        &message(update(&site.hub, "CLEAR ALL ; LOAD <http://localhost/data>")),
        &["LOAD is not supported"],
    );
    assert_says(
        &message(update(&site.hub, "INSERT { ?s :v 1 } WHERE { SERVICE :x { ?s ?p ?o } }")),
        &["SERVICE is not supported"],
    );
    let cycle =
        format!("{PREFIXES} CONSTRUCT {{ ?x :w 1 }} WHERE {{ ?x :v 1 FILTER NOT EXISTS {{ ?x :w 1 }} }}");
    assert!(site.hub.set_rules(&cycle).is_err());
    for _ in 0..2 {
        assert_eq!(
            ask(&site.hub, "SELECT ?g ?v { { ?s :v ?v } UNION { GRAPH ?g { OPTIONAL { ?s :v ?v } } } }")
                .unwrap(),
            "- 1, :g 2"
        );
        site.crash();
    }
    assert_eq!(
        (changes(&site, "values"), site.hub.rules().unwrap()),
        (vec!["+1, 2 -".into()], String::new())
    );
}

#[test]
fn each_operation_of_an_update_may_declare_prefixes() {
    let site = Site::new();
    site.update("INSERT DATA { :a :v 1 } ; PREFIX : <urn:> BASE <urn:x/> INSERT DATA { :a :v 2 ; :w 3 } ; INSERT DATA { <a> :v 4 } ;");
    assert_eq!(
        ask(&site.hub, "SELECT ?s ?v { ?s ?p ?v } ORDER BY ?v").unwrap(),
        ":a 1, urn:a 2, urn:a 3, urn:x/a 4"
    );
}

#[test]
fn an_update_copies_no_inference() {
    let site = Site::new();
    site.hub.load(&Part::Ontology, turtle(":Fire rdfs:subClassOf :Urgent"), true, None).unwrap();
    site.update("INSERT DATA { :a a :Fire } ; COPY DEFAULT TO :g");
    assert_eq!(site.hub.graph(&Part::Named(ex("g"))).unwrap(), triples(":a a :Fire"));
    assert_eq!(ask(&site.hub, "SELECT ?x { GRAPH :g { ?x a :Urgent } }").unwrap(), ":a");
}

#[test]
fn data_survives_being_folded_into_a_snapshot() {
    let mut site = Site::new();
    site.update("CREATE GRAPH :empty ; INSERT DATA { :kept :v [] }");
    for round in 0..4 {
        let values: Vec<_> = (0..3000).map(|value| format!("{}", round * 3000 + value)).collect();
        site.hub
            .load(&Part::Named(ex("g")), turtle(&format!(":a :v {}", values.join(","))), true, None)
            .unwrap();
    }
    site.restart();
    site.update("INSERT DATA { :kept :v [] }");
    assert_eq!(
        ask(
            &site.hub,
            "SELECT ?g (COUNT(?v) AS ?n) (MIN(?v) AS ?m) { GRAPH ?g { OPTIONAL { ?s :v ?v } } } GROUP BY ?g"
        )
        .unwrap(),
        ":empty 0 -, :g 3000 9000"
    );
    assert_eq!(ask(&site.hub, "SELECT (COUNT(*) AS ?n) { :kept :v ?v }").unwrap(), "2");
}
