//! A query reads only what its owner may read.

use std::collections::BTreeMap;

use tripletide::hub::{ALL_TIME, Grant, Rights};
use tripletide::{Names, Part, Question, Term};

use super::*;
use crate::support::{assert_says, turtle};

const VALUES: &str = "SELECT ?v { ?s :v ?v }";

fn grant(streams: &str, graphs: &str) -> Grant {
    let names = |text: &str| text.split_whitespace().map(|name| name.replace(':', EX)).collect::<Names>();
    Grant { streams: names(streams), graphs: names(graphs), ..Grant::default() }
}

fn users(bob: Grant) -> Option<BTreeMap<String, Rights>> {
    let alice = Rights { subscribe: grant("*", "*"), publish: grant("digest*", ""), ..Rights::default() };
    Some(
        [
            ("alice".into(), alice),
            ("bob".into(), Rights { subscribe: bob, publish: grant("", ":open"), ..Rights::default() }),
        ]
        .into(),
    )
}

fn site(bob: Grant) -> Site {
    let site = Site::with(|options| options.users = users(bob));
    site.hub.load(&Part::Ontology, turtle(":in a owl:TransitiveProperty"), true, None).unwrap();
    site.update("INSERT DATA { GRAPH :open { :room :in :floor } GRAPH :secret { :floor :in :bunker } :floor :in :house }");
    site
}

#[test]
fn graphs_are_hidden_from_queries_inference_and_updates() {
    let site = site(grant(":stream", ":open"));
    let (alice, bob) = (site.hub.as_user("alice"), site.hub.as_user("bob"));
    let places =
        definition("SELECT ?place FROM NAMED WINDOW :w ON :stream [NOW] { WINDOW :w { :cat :in ?place } }");
    alice.register("all", places.clone(), None).unwrap();
    bob.register("some", places, None).unwrap();
    site.push_text(STREAM, 1, ":cat :in :room");
    site.push(&[(5, 0)]);
    assert_eq!(site.reports("all"), ["1: :bunker, :floor, :house, :room"]);
    assert_eq!(site.reports("some"), ["1: :floor, :room"]);
    let named = |name| Some(Term::iri(&format!("{EX}{name}")));
    let proofs = |hub: &Hub, query| {
        let bunker = Question::Facts([None, named("in"), named("bunker")]);
        hub.why(query, &bunker, None, 10).map(|proofs| proofs.len()).ok()
    };
    assert_eq!([proofs(&alice, Some("all")), proofs(&alice, None)], [Some(1), Some(2)]);
    assert_eq!([Some("some"), None, Some("all")].map(|query| proofs(&bob, query)), [Some(0), Some(0), None]);

    assert_eq!(
        ask(&bob, "SELECT ?g ?o { { GRAPH ?g { ?s :in ?o } } UNION { ?s :in ?o } }").unwrap(),
        ":open :floor"
    );
    let history = bob.query_history(
        STREAM,
        ALL_TIME,
        bob.parser(),
        &format!("{PREFIXES} SELECT DISTINCT ?o {{ ?s :in ?o }}"),
    );
    assert_eq!(show_rows(&history.unwrap().rows), ":floor, :room");
    update(&bob, "INSERT { GRAPH :open { ?s :seen ?o } } WHERE { GRAPH ?g { ?s :in ?o } }").unwrap();
    assert_eq!(ask(&bob, "SELECT ?o { GRAPH :open { ?s :seen ?o } }").unwrap(), ":floor");
    for refusal in [
        message(ask(&bob, "ASK { GRAPH :secret { ?s ?p ?o } }")),
        message(ask(&bob, "ASK FROM :secret { ?s ?p ?o }")),
        message(update(&bob, "ADD :secret TO :open")),
        message(bob.graph(&Part::Named(ex("secret")))),
    ] {
        assert_eq!(refusal, "the subscribe right on graph <:secret> is missing");
    }
}

#[test]
fn each_action_needs_its_own_right() {
    let site = site(grant("other", ":open"));
    site.push(&[(1, 1)]);
    site.hub.as_user("alice").register("hers", on_stream(VALUES, None), None).unwrap();
    let bob = site.hub.as_user("bob");
    for (refusal, cause) in [
        (message(bob.push(STREAM, vec![event(1, 2)], None)), "publish right on stream"),
        (message(bob.advance(STREAM, second(5))), "publish right on stream"),
        (message(bob.register("his", on_stream(VALUES, None), None)), "subscribe right on stream"),
        (message(bob.events(STREAM, None, ALL_TIME)), "subscribe right on stream"),
        (message(bob.event(STREAM, &format!("{EX}e1-1"))), "subscribe right on stream"),
        (message(bob.query_history(STREAM, ALL_TIME, bob.parser(), "ASK {}")), "subscribe right on stream"),
        (message(bob.stream(STREAM)), "subscribe right on stream"),
        (message(bob.delete_stream("other")), "manage right on stream"),
        (message(bob.configure("other", |_| Ok(()))), "manage right on stream"),
        (
            message(update(&bob, "INSERT DATA { GRAPH :open { :a :v 1 } :a :v 1 }")),
            "publish right on graph <default>",
        ),
        (
            message(bob.load(&Part::Named(ex("open")), turtle(":secret { :a :v 1 }"), false, None)),
            "publish right on graph",
        ),
        (message(update(&bob, "DROP ALL")), "manage right on graph <:open>"),
        (message(bob.drop_graph(&Part::Ontology)), "administrator"),
        (message(bob.set_rules("")), "administrator"),
        (message(bob.set_users(None)), "administrator"),
        (message(bob.back_up(site.directory.path().join("copy"))), "administrator"),
        (message(bob.reports("hers", None)), "another user's"),
        (message(bob.unregister("hers")), "another user's"),
        (message(site.hub.as_user("nobody").stream("other")), "subscribe right on stream"),
    ] {
        assert_says(&refusal, &[cause]);
    }
    assert_eq!((bob.streams().unwrap().len(), bob.queries().len()), (0, 0));
}

#[test]
fn a_derived_stream_is_as_guarded_as_its_sources() {
    let site = Site::with(|options| options.users = users(grant("digest*", "*")));
    let (alice, bob) = (site.hub.as_user("alice"), site.hub.as_user("bob"));
    let reading = |stream: &str, text| Definition { stream: Some(stream.into()), ..definition(text) };
    bob.register("early", reading("digest2", VALUES), None).unwrap();
    alice.register("digest2", reading("digest1", "CONSTRUCT WHERE { ?s :v ?v }"), None).unwrap();
    assert_eq!(site.stopped("early"), "");
    alice.register("digest1", reading(STREAM, "CONSTRUCT WHERE { ?s :v ?v }"), None).unwrap();
    site.push(&[(1, 1)]);
    assert_says(
        &site.stopped("early"),
        &["stream <digest2> is derived from data on which the subscribe right is missing"],
    );
    assert_eq!(site.hub.describe("early").unwrap().seq, 0);

    ["digest1", "digest2"].into_iter().for_each(|name| alice.unregister(name).unwrap());
    site.hub.delete_stream("digest1").unwrap();
    assert_says(&message(bob.events("digest2", None, ALL_TIME)), &["is derived from"]);
    assert_eq!(alice.events("digest2", None, ALL_TIME).unwrap().read_to_present().unwrap().len(), 1);
}

#[test]
fn revoking_a_right_ends_the_subscriptions_that_need_it() {
    let mut site = Site::with(|options| options.users = users(grant(":stream other", ":open")));
    site.push(&[(1, 1)]);
    let bob = site.hub.as_user("bob");
    bob.register("each", on_stream(VALUES, None), None).unwrap();
    bob.register("kept", Definition { stream: Some("other".into()), ..definition(VALUES) }, None).unwrap();
    bob.register("view", definition("SELECT ?v { GRAPH ?g { ?s :v ?v } }"), None).unwrap();
    let (mut reports, mut events) =
        (bob.reports("each", None).unwrap(), bob.events(STREAM, None, ALL_TIME).unwrap());
    site.hub.set_users(users(grant("other", ""))).unwrap();
    site.push(&[(2, 2)]);
    site.update("INSERT DATA { GRAPH :open { :a :v 1 } }");
    assert_says(&message(reports.poll()), &["subscribe right on stream"]);
    assert_says(&message(events.poll()), &["subscribe right on stream"]);
    assert_eq!(
        [site.stopped("kept"), site.stopped("view")],
        ["", "the subscribe right on graph <:open> is missing"]
    );
    assert_eq!((site.reports("each").len(), site.reports("view").len()), (0, 0));

    site.options.users = users(Grant::default());
    site.crash();
    assert_eq!(site.stopped("kept"), "the subscribe right on stream <other> is missing");
}
