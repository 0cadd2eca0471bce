//! `publish`, `subscribe`, `record` and `replay`.

use std::io::{BufRead, BufReader, Write};

use tripletide::{Span, Timestamp};

use crate::commands::{finish, read};
use crate::server::{Server, VALUES, events, ok, parse, show};

/// Reports without their `seq`, as `run` writes them.
pub(crate) fn unnumbered(reports: &str) -> String {
    (1..)
        .zip(reports.lines())
        .map(|(seq, line)| format!("{{{}\n", line.strip_prefix(&format!("{{\"seq\":{seq},")).expect(line)))
        .collect()
}

#[test]
fn the_sample_gives_the_same_reports_through_a_server() {
    let server = Server::new("");
    ["alerts.rq", "alarms.trig", "network.ttl"]
        .iter()
        .for_each(|name| drop(server.write(name, &read(&format!("examples/{name}")))));
    ok(server.send("PUT /ontology", &read("examples/network.ttl")));
    let publish = "publish http://example.org/alarms alarms.trig --advance 10s";
    assert!(server.run(publish).2.starts_with("3 events stored"));
    assert!(server.run(publish).2.starts_with("0 events stored, 3 there already"));
    let reports = server.output("subscribe alerts.rq --from 2026-01-01 --no-follow");
    assert_eq!(
        unnumbered(&reports),
        server.output("run alerts.rq --stream alarms.trig --ontology network.ttl")
    );
    assert_eq!(server.output("subscribe alerts --after 1 --no-follow").lines().count(), 1);
    assert_eq!(
        server.run("subscribe absent"),
        (1, String::new(), "error: there is no query absent\n".into())
    );
}

#[test]
fn a_recording_keeps_apart_events_and_blank_nodes_that_shared_a_name() {
    let server = Server::new("");
    let query = "SELECT (COUNT(DISTINCT ?s) AS ?nodes) (COUNT(*) AS ?events) { GRAPH ?e { ?s <urn:v> ?v } }";
    server.write("q.rq", query);
    ok(server.send("PUT /queries/q?stream=s&window=RANGE+1m+STEP+1m", query));
    for (name, second) in [("<urn:e>", 1), ("<urn:e>", 2), ("_:e", 3), ("_:e", 3), ("<urn:e>", 4)] {
        let stamp = format!("{name} <http://www.w3.org/ns/prov#generatedAtTime> {second}000");
        ok(server
            .send("POST /streams/s/events", &format!("{name} {{ {stamp} . _:s <urn:v> 'x <urn:e> .' }}")));
    }
    ok(server.send("POST /streams/s/watermark", r#"{"time": 61000}"#));
    assert_eq!(server.reports("q"), ["1: 5 5"]);
    assert!(server.run("record s recorded.nq").2.starts_with("5 events recorded; 2 had"));
    let replayed = server.output("run q.rq --stream s=recorded.nq --window 'RANGE 1m STEP 1m'");
    assert_eq!(replayed, unnumbered(&ok(server.call("GET /queries/q/results"))));
    assert_eq!(server.run("record s recorded.nq").0, 1);
}

#[test]
fn a_file_keeps_its_blank_nodes_across_requests() {
    let server = Server::new("");
    server.write("shared.nq", &events((1..=6000).map(|second| (second, second))).replace("<urn:s>", "_:s"));
    server.output("publish s shared.nq");
    let count = server
        .call("GET /streams/s/sparql")
        .query(&[("query", "SELECT (COUNT(DISTINCT ?s) AS ?n) (COUNT(*) AS ?m) { ?s ?p ?o }")]);
    assert_eq!(ok(count.header("accept", "text/csv")), "n,m\r\n1,6000\r\n");
}

#[test]
fn a_replay_can_be_shifted_to_now_and_keeps_its_gaps() {
    let server = Server::new("");
    server.write("day.nq", &events([(0, 1), (86_400, 2)]));
    let before = Timestamp::now();
    server.output("replay s day.nq --speed max --now");
    let recorded = ok(server.call("GET /streams/s/events").header("accept", "application/x-ndjson"));
    let times: Vec<Timestamp> =
        recorded.lines().map(|line| parse(line)["time"].as_str().unwrap().parse().unwrap()).collect();
    assert_eq!(times[1] - times[0], "1d".parse::<Span>().unwrap());
    assert!((before..=Timestamp::now()).contains(&times[1]));
    assert!(server.run("replay paced day.nq --speed 864000").2.starts_with("2 events stored"));
}

#[test]
fn clients_carry_on_across_a_restart() {
    let mut server = Server::new("");
    server.write("q.rq", VALUES);
    server.output("subscribe q.rq --stream s --no-follow");
    let (mut subscriber, mut publisher) =
        (server.command("subscribe q").spawn().unwrap(), server.command("publish s").spawn().unwrap());
    let mut reports =
        BufReader::new(subscriber.stdout.take().unwrap()).lines().map(|line| show(&parse(&line.unwrap())));
    let mut pipe = publisher.stdin.take().unwrap();
    pipe.write_all(events([(1, 10), (2, 20)]).as_bytes()).unwrap();
    assert_eq!(reports.next().unwrap(), "1: 10");

    assert_eq!(server.stop(), Some(0));
    pipe.write_all(events([(3, 30)]).as_bytes()).unwrap();
    drop(pipe);
    server.start_on(&server.url.replace("http://", ""));
    assert_eq!([reports.next().unwrap(), reports.next().unwrap()], ["2: 20", "3: 30"]);
    assert!(finish(publisher).2.contains("3 events stored"));
    ok(server.call("DELETE /queries/q"));
    assert!(finish(subscriber).2.ends_with("error: query q has been removed\n"));

    server.kill();
    assert!(server.run("record s").2.contains("start `tripletide serve`"));
}
