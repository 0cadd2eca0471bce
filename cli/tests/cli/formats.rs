//! Data directories that earlier releases wrote, in `formats/`, open whole and go on.
//!
//! A new version of the format gets a function that fills a directory, and running the tests with
//! `WRITE_FORMAT=1` then writes its fixture. Fixtures and their functions are never changed.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::server::{Server, VALUES, events, lines, ok, parse};

const PREFIXES: &str = "PREFIX : <urn:> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>";
const QUERIES: [(&str, &str); 6] = [
    ("each?stream=s&notify=events&rate=1000000&retention_age=P36500D", VALUES),
    ("sums?stream=s&window=RANGE+20s+STEP+10s", "SELECT (SUM(?v) AS ?sum) { ?s :w ?v }"),
    ("last?stream=s&window=EVENTS+3+STEP+2", VALUES),
    (
        "ids",
        "REGISTER DSTREAM <ids> AS CONSTRUCT { [] :v ?v } FROM STREAM <s> [RANGE 20s STEP 10s] { ?s :v ?v FILTER NOT EXISTS { ?s :mutes ?v } }",
    ),
    ("copies?stream=ids", "SELECT ?s ?v { ?s :v ?v }"),
    ("view", "SELECT ?v { { ?s :large ?v } UNION { GRAPH ?v {} } }"),
];

fn update(server: &Server, text: &str) {
    ok(server
        .send("POST /sparql", &format!("{PREFIXES} {text}"))
        .header("content-type", "application/sparql-update"));
}

/// Leaves open windows, a change that no report has seen, and events after the last checkpoint.
fn fill_1(server: &mut Server) {
    ok(server.send("PUT /streams/s", r#"{"lateness": "2s"}"#));
    ok(server.send(
        "PUT /ontology?entailment=rdfs",
        &format!("{PREFIXES} :v rdfs:subPropertyOf :w . :x rdfs:subPropertyOf :w ."),
    ));
    ok(server.send(
        "PUT /rules",
        &format!("{PREFIXES} CONSTRUCT {{ ?s :large ?v }} WHERE {{ ?s :w ?v FILTER (?v > 99) }}"),
    ));
    update(
        server,
        "CREATE GRAPH :empty ; INSERT DATA { :a :x 100, 200, 1.50 ; :p [], 'é'@fr } ; DELETE DATA { :a :x 200 }",
    );
    QUERIES.iter().for_each(|(path, text)| {
        drop(ok(server.send(&format!("PUT /queries/{path}"), &format!("{PREFIXES} {text}"))))
    });
    server.publish([(1, 1), (9, 2), (14, 3), (3, 4), (23, 5)]);
    update(server, "INSERT DATA { :s :mutes 3 }");
    server.stop();
    server.start();
    ok(server.send("POST /streams/s/events", &events([(24, 6)])).header("idempotency-key", "kept"));
}

/// Adds containers, and a transaction that is still open.
fn fill_2(server: &mut Server) {
    fill_1(server);
    ok(server.send("PUT /containers/c", r#"{"max_size": 9}"#));
    ok(server.send("PUT /containers/inbox", r#"{"durable": false}"#));
    ok(server.send("PUT /containers/c/ontology", &format!("{PREFIXES} :Fire rdfs:subClassOf :Urgent .")));
    let subscription = "PREFIX tt: <urn:tripletide:> [] a tt:Subscription ; tt:class <urn:Urgent> ; tt:operation tt:Take ; tt:notify 'inbox' .";
    let fire = json!({"value": "<urn:a> a <urn:Fire> ; <urn:at> [] .", "key": "k", "labels": ["x"], "lease_ms": 1_u64 << 42, "takers": ["ann"]});
    server.operate("c/write", &json!({"entries": [{"value": subscription}, fire]}));
    server.operate(
        "c/take",
        &json!({"selectors": [{"key": "k"}], "transaction": server.json("POST /transactions")["id"]}),
    );
}

const RELATIVES: std::ops::Range<u64> = 0..5;

/// Adds queries that share a checkpoint, with a change that they have not seen, and one that has its own.
fn fill_3(server: &mut Server) {
    let register = |server: &Server, number| {
        let text = format!(
            "REGISTER ISTREAM <r{number}> AS SELECT ?v FROM STREAM <s> [RANGE 20s STEP 10s] {{ ?s <urn:w> ?v FILTER (?v > {number}) }}"
        );
        ok(server.send(&format!("PUT /queries/r{number}"), &text));
    };
    RELATIVES.skip(1).for_each(|number| register(server, number));
    fill_2(server);
    update(server, "INSERT DATA { :s :x 50 }");
    register(server, 0);
}

/// Adds a mapping, a subtree, and an event that came from a source which has a bookmark.
fn fill_4(server: &mut Server) {
    fill_3(server);
    let records =
        json!({"time_field": "t", "date_order": "dmy", "mapping": "CONSTRUCT { <urn:s> <urn:v> ?v } {}"});
    ok(server.send("PUT /streams/tree%2Fa", &json!({"records": records}).to_string()));
    ok(server.send("PUT /queries/tree?stream=tree/*", VALUES));
    let peer = Server::new("");
    peer.publish([(1, 1)]);
    server.write(
        "config.toml",
        &format!("[sources.peer]\nurl = '{}/streams/s/events'\nstream = 'tree/b'", peer.url),
    );
    server.kill();
    server.start();
    crate::connectors::wait_until(server, |status| status["messages"] == 1);
}

/// All that users can see, after some more has happened.
fn go_on(server: &Server) -> Vec<String> {
    let retried = server.send("POST /streams/s/events", &events([(24, 6)])).header("idempotency-key", "kept");
    let mut seen = vec![ok(retried), server.publish([(1, 1), (25, 7), (60, 8)]).to_string()];
    update(server, "INSERT DATA { :a :x 300 }");
    for name in QUERIES.map(|(path, _)| path.split('?').next().unwrap()) {
        seen.push(format!(
            "{name} {:?} {}",
            server.reports(name),
            server.json(&format!("GET /queries/{name}"))["settings"]
        ));
    }
    let paths = [
        "streams/s/events",
        "streams/s/events/urn:e9-2",
        "streams/ids/events",
        "store?default",
        "ontology",
        "rules",
    ];
    seen.extend(paths.map(|path| ok(server.call(&format!("GET /{path}")))));
    seen
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    ["tripletide.db", "tripletide.db-wal"]
        .iter()
        .for_each(|file| _ = fs::copy(from.join(file), to.join(file)).unwrap());
}

/// A server on a version's fixture, and one that this release has filled in the same way.
fn old_and_new(version: u32, fill: fn(&mut Server)) -> [Server; 2] {
    let fixture = PathBuf::from(format!("{}/tests/cli/formats/{version}", env!("CARGO_MANIFEST_DIR")));
    let (mut old, mut new) = (Server::unstarted(""), Server::new(""));
    fill(&mut new);
    if !fixture.exists() && std::env::var_os("WRITE_FORMAT").is_some() {
        new.kill();
        copy(&new.folder.path().join("tripletide-data"), &fixture);
        new.start();
    }
    copy(&fixture, &old.folder.path().join("tripletide-data"));
    old.start();
    [old, new]
}

#[test]
fn format_1_opens() {
    let servers = old_and_new(1, fill_1);
    ok(servers[0].call("PUT /containers/c"));
    let [old, new] = servers.map(|server| go_on(&server));
    assert_eq!(old, new);
    assert!(
        old[3].starts_with(r#"sums ["1: 104.5", "2: 111.5", "3: 122.5", "4: 119.5", "5: 101.5"]"#),
        "{}",
        old[3]
    );
}

#[test]
fn format_2_opens() {
    let [old, new] = old_and_new(2, fill_2);
    let mut taken = old.operate("c/take", &json!({"selectors": [{"type": "urn:Urgent"}]}))[0].take();
    assert_eq!(
        json!([
            taken["root"].take(),
            taken["key"].take(),
            taken["labels"].take(),
            taken["expires"].is_string()
        ]),
        json!(["urn:a", "k", ["x"], true])
    );
    assert_eq!(
        [old.operate("inbox/test", &json!({})), old.json("GET /containers/c")["max_size"].take()],
        [1, 9]
    );
    assert_eq!(go_on(&old), go_on(&new));
}

#[test]
fn format_3_opens() {
    let [old, new] = old_and_new(3, fill_3).map(|server| {
        (go_on(&server), RELATIVES.map(|number| server.reports(&format!("r{number}"))).collect::<Vec<_>>())
    });
    assert_eq!(old, new);
    assert_eq!(old.1[4], ["1: 100", "2: 5 6 7 50"]);
}

#[test]
fn format_4_opens() {
    let [old, new] = old_and_new(4, fill_4).map(|server| {
        ok(server.send("POST /streams/tree%2Fa/events", "t,v\n01/02/2026,2"));
        let relayed = server.call("GET /streams/tree%2Fb/events").header("accept", "text/event-stream");
        let event =
            lines(relayed.send().unwrap()).find_map(|line| line.strip_prefix("data: ").map(parse)).unwrap();
        assert_eq!(event["route"].as_str().unwrap().split(',').count(), 3);
        (server.reports("tree"), go_on(&server))
    });
    assert_eq!(old, new);
    assert_eq!(old.0, ["1: 1", "2: 2"]);
}
