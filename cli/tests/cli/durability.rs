//! Crashes, a full disk and backups.

use std::io::{BufRead, BufReader};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::clients::unnumbered;
use crate::server::{Server, VALUES, client, events, ok, parse};

const KILLS: usize = 100;
const EVENTS_TO_A_REQUEST: u64 = 20;
const ONTOLOGY: &str = "<urn:v> <http://www.w3.org/2000/01/rdf-schema#subPropertyOf> <urn:w> .";
const QUERIES: [(&str, &str); 4] = [
    ("sums", "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW <w> ON <s> [RANGE 60s STEP 10s] { WINDOW <w> { ?s <urn:v> ?v } }"),
    ("last", "SELECT (MAX(?v) AS ?max) FROM NAMED WINDOW <w> ON <s> [EVENTS 30 STEP 7] { WINDOW <w> { ?s <urn:v> ?v } }"),
    (
        "new",
        "REGISTER ISTREAM <new> AS CONSTRUCT { [] <urn:new> ?v } FROM NAMED WINDOW <w> ON <s> [RANGE 40s STEP 10s]
         { WINDOW <w> { ?s <urn:w> ?v } FILTER (?v < 100) }",
    ),
    ("news", "SELECT ?x ?v FROM NAMED WINDOW <w> ON <new> [RANGE 10s STEP 10s] { WINDOW <w> { ?x <urn:new> ?v } }"),
];

fn batch(number: u64) -> String {
    let seconds = number * EVENTS_TO_A_REQUEST + 1..=(number + 1) * EVENTS_TO_A_REQUEST;
    events(seconds.map(|second| (second, second * second % 997)))
}

#[test]
fn a_hundred_kills_lose_no_event_and_change_no_report() {
    let mut server = Server::new("");
    server.write("ontology.ttl", ONTOLOGY);
    ok(server.send("PUT /ontology", ONTOLOGY));
    for (name, text) in QUERIES {
        server.write(&format!("{name}.rq"), text);
        ok(server.send(&format!("PUT /queries/{name}"), text));
    }
    let (url, is_over) = (Mutex::new(server.url.clone()), AtomicBool::new(false));
    let at = |path: &str| format!("{}{path}", url.lock().unwrap());
    let pause = || thread::sleep(Duration::from_millis(2));

    let (batches, followed) = thread::scope(|scope| {
        // A batch is sent again only if it was not acknowledged.
        let publisher = scope.spawn(|| {
            let (client, mut number, mut is_pending) = (client(), 0, false);
            while is_pending || !is_over.load(Ordering::SeqCst) {
                let response = client
                    .post(at("/streams/s/events"))
                    .body(batch(number))
                    .send()
                    .and_then(|response| response.error_for_status()?.text());
                is_pending = response.is_err();
                if let Ok(receipt) = response {
                    number += 1;
                    assert_eq!(parse(&receipt)["offset"], number * EVENTS_TO_A_REQUEST);
                }
                pause();
            }
            number
        });
        let subscribers = QUERIES.map(|(name, _)| {
            scope.spawn(move || {
                let (client, mut seen, mut seq) = (client(), String::new(), 0);
                loop {
                    let response =
                        client.get(at(&format!("/queries/{name}/results?after={seq}&follow"))).send();
                    if let Some(response) = response.ok().filter(|response| response.status() == 200) {
                        let (mut lines, mut line) = (BufReader::new(response), String::new());
                        while lines.read_line(&mut line).is_ok() && line.ends_with('\n') {
                            if line.starts_with("{\"error") {
                                return seen;
                            }
                            seq += 1;
                            seen += &std::mem::take(&mut line);
                        }
                    }
                    pause();
                }
            })
        });
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..KILLS {
            thread::sleep(Duration::from_micros(random.random_range(0..80_000)));
            server.kill();
            server.start();
            url.lock().unwrap().clone_from(&server.url);
        }
        is_over.store(true, Ordering::SeqCst);
        let batches = publisher.join().unwrap();
        ok(server.send(
            "POST /streams/s/watermark",
            &format!(r#"{{"time": {}}}"#, batches * EVENTS_TO_A_REQUEST * 1000 + 1),
        ));
        // Stopping the queries ends each subscriber after its last report.
        QUERIES.iter().for_each(|(name, _)| drop(ok(server.call(&format!("GET /queries/{name}/results")))));
        server.output("record s recorded.nq");
        ["s", "new"].iter().for_each(|stream| drop(ok(server.call(&format!("DELETE /streams/{stream}")))));
        (batches, subscribers.map(|subscriber| subscriber.join().unwrap()))
    });

    server.write("sent.nq", &(0..batches).map(batch).collect::<String>());
    let run = |file| {
        server.output(&format!(
            "run sums.rq last.rq new.rq news.rq --stream s={file} --ontology ontology.ttl --format jsonl"
        ))
    };
    let expected = run("sent.nq");
    assert!(expected == run("recorded.nq"));
    for ((name, _), seen) in QUERIES.iter().zip(followed) {
        let own: Vec<_> =
            expected.lines().filter(|line| line.starts_with(&format!("{{\"query\":\"{name}\""))).collect();
        assert!(own.len() > 10 && unnumbered(&seen).lines().eq(own), "{name}");
    }
}

#[test]
fn a_full_disk_refuses_the_write_and_loses_nothing() {
    let mut server = Server::unstarted("");
    server.preamble = "trap '' XFSZ; ulimit -f 1200;";
    server.start();
    ok(server.send("PUT /queries/q?stream=s", VALUES));
    ok(server.send("PUT /queries/view", VALUES));
    let publish = |number| server.send("POST /streams/s/events", &batch(number)).send().unwrap().status();
    let stored = (0..).find(|number| publish(*number) != 200).unwrap();
    assert!(stored > 0 && publish(stored).is_server_error());
    let values: Vec<_> = (0..20_000_u64).map(|value| (value * value).to_string()).collect();
    let load = server.send("PUT /store?default", &format!("<urn:s> <urn:v> {} .", values.join(",")));
    assert!(load.send().unwrap().status().is_server_error());
    assert_eq!(
        (ok(server.call("GET /store?default")), server.json("GET /streams/s")["offset"].take()),
        (String::new(), (stored * EVENTS_TO_A_REQUEST).into())
    );

    server.kill();
    server.preamble = "";
    server.start();
    ok(server.send("POST /streams/s/events", &batch(stored)));
    let expected =
        (1..=(stored + 1) * EVENTS_TO_A_REQUEST).map(|second| format!("{second}: {}", second * second % 997));
    assert_eq!((server.reports("q"), server.reports("view")), (expected.collect(), Vec::new()));
}

#[test]
fn a_backup_of_a_running_server_is_restored_and_goes_on() {
    let server = Server::new("");
    ok(server.send("PUT /queries/q?stream=s&window=RANGE+10s+STEP+10s", VALUES));
    server.publish([(1, 1), (12, 2)]);
    server.output("backup copy");
    let (status, _, errors) = server.run("serve --listen 127.0.0.1:0");
    assert!(status == 1 && errors.contains("another process is using this data directory"), "{errors}");

    let mut restored = Server::unstarted("");
    restored.output(&format!("restore {}", server.folder.path().join("copy").display()));
    restored.start();
    restored.publish([(13, 3), (30, 0)]);
    assert_eq!(restored.reports("q"), ["1: 1", "2: 2 3"]);
    assert_eq!(fs::read_dir(server.folder.path().join("tripletide-data")).unwrap().count(), 4);
}
