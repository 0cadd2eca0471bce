//! The semantic space, over HTTP and from the command line.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::commands::{finish, read};
use crate::server::{Server, assert_refused, client, ok, parse};

impl Server {
    /// The answer's entries or count, which is null for 204.
    pub(crate) fn operate(&self, path: &str, body: &Value) -> Value {
        let text = ok(self.call(&format!("POST /containers/{path}")).json(body));
        let mut answer = if text.is_empty() { json!({}) } else { parse(&text) };
        answer.get("count").cloned().unwrap_or_else(|| answer["entries"].take())
    }

    fn await_waiters(&self, container: &str, count: u64) {
        while self.json(&format!("GET /containers/{container}"))["waiters"] != count {
            thread::yield_now();
        }
    }
}

#[test]
fn entries_are_written_and_taken_in_json() {
    let server = Server::new("");
    ok(server.send("PUT /containers/c", r#"{"max_size": 3}"#));
    let ontology = "@prefix : <urn:> . :Fire <http://www.w3.org/2000/01/rdf-schema#subClassOf> :Urgent . :Urgent <http://www.w3.org/2002/07/owl#disjointWith> :Calm .";
    ok(server.send("PUT /containers/c/ontology", ontology));
    let entries = json!([
        {"value": "<urn:a> a <urn:Fire> ; <urn:size> 1 .", "key": "a", "labels": ["x"]},
        {"value": "<urn:b> a <urn:Fire> ; <urn:size> 5 ; <urn:near> <urn:b> .", "root": "urn:b", "lease_ms": 3_600_000},
    ]);
    server.operate("c/write", &json!({"entries": entries}));
    let largest = json!({"semantic": "SELECT ?entry { ?entry a <urn:Urgent> ; <urn:size> ?s GRAPH ?context { [] <urn:most> ?m } FILTER (?s <= ?m) } ORDER BY DESC(?s)", "context": "[] <urn:most> 9 ."});
    let transaction = server.json("POST /transactions")["id"].take();
    let taken = server
        .operate("c/take", &json!({"selectors": [largest], "transaction": transaction, "inferred": true}));
    assert_eq!([&taken[0]["root"], &taken[0]["inferred"]], ["urn:b", "<urn:b> a <urn:Urgent> .\n"]);
    assert_eq!(
        server.operate("c/take", &json!({"selectors": [{"type": "urn:Fire", "count": 2}], "timeout_ms": 10})),
        Value::Null
    );
    ok(server.call(&format!("POST /transactions/{}/rollback", transaction.as_str().unwrap())));
    assert_eq!(server.operate("c/test", &json!({})), 2);
    assert_eq!(
        server.operate(
            "c/delete",
            &json!({"selectors": [{"label": "x"}, {"lifo": true, "count": {"at_most": 5}}]})
        ),
        1
    );

    for (path, body, status, cause) in [
        (
            "c/write",
            json!({"entries": [{"value": "[] a <urn:Fire>, <urn:Calm> ."}]}),
            422,
            "owl:disjointWith",
        ),
        ("c/write", json!({"entries": [{"value": "[] a"}]}), 400, "value:1:"),
        ("c/write", json!({"entries": vec![json!({"value": "[] a <urn:T> ."}); 3]}), 409, "is full"),
        ("c/take", json!({"selector": []}), 400, "unknown field `selector`"),
        ("c/take", json!({"selectors": [{"key": "a", "label": "x"}]}), 400, "list several for a chain"),
        ("c/take", json!({"selectors": [{"count": -2}]}), 400, "a count is"),
        ("c/take", json!({"transaction": transaction}), 404, "is not open"),
        ("none/take", json!({"timeout_ms": "forever"}), 404, "there is no container none"),
    ] {
        assert_refused(server.call(&format!("POST /containers/{path}")).json(&body), status, cause);
    }
}

#[test]
fn a_waiter_that_disconnects_takes_nothing() {
    let server = Server::new("");
    ok(server.call("PUT /containers/c"));
    let (mut connection, body) =
        (TcpStream::connect(server.url.trim_start_matches("http://")).unwrap(), r#"{"timeout_ms": -1}"#);
    write!(
        connection,
        "POST /containers/c/take HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    server.await_waiters("c", 1);
    drop(connection);
    server.await_waiters("c", 0);
    server.operate("c/write", &json!({"entries": [{"value": "[] a <urn:T> ."}]}));
    assert_eq!(server.operate("c/test", &json!({})), 1);
}

#[test]
fn the_manuals_commands_share_a_task() {
    let server = Server::new("");
    ["skills.ttl", "hardest.rq", "agent.ttl", "task.ttl"]
        .iter()
        .for_each(|name| drop(server.write(name, &read(&format!("engine/examples/tasks/{name}")))));
    let manual = read("docs/space.md");
    let lines: Vec<_> = manual
        .lines()
        .filter_map(|line| Some(line.strip_prefix("tripletide ")?.trim_end_matches(" &")))
        .collect();
    server.output(lines[0]);
    let taker = server.command(lines[1]).spawn().unwrap();
    server.await_waiters("tasks", 1);
    let written = parse(&server.output(lines[2]));
    assert_eq!(parse(&finish(taker).1), written);

    let transaction = server.output("space begin --timeout 1h");
    server.output(&format!("space write tasks task.ttl task.ttl --label new --transaction {transaction}"));
    assert_eq!(server.run("space take tasks --label new --wait 10ms"), (3, String::new(), String::new()));
    server.output(&format!("space commit {transaction}"));
    assert_eq!(server.output("space test tasks --type http://example.org/tasks#Task"), "2\n");
    assert_eq!(server.output("space read tasks --lifo --at-most 5").lines().count(), 2);
    assert_eq!(parse(&server.output("space list"))["entries"], 2);
}

/// Workers move jobs to `done` in transactions, while they and the server fail at random.
#[test]
fn under_kills_no_entry_is_taken_twice_or_lost() {
    let mut server = Server::new("");
    ok(server.send("PUT /containers/jobs", r#"{"max_size": 10}"#));
    ok(server.call("PUT /containers/done"));
    let (url, is_over) = (Mutex::new(server.url.clone()), AtomicBool::new(false));
    let call = |client: &reqwest::blocking::Client, path: &str, body: Value| {
        let url = format!("{}{path}", url.lock().unwrap());
        let text =
            client.post(url).json(&body).send().and_then(|response| response.error_for_status()?.text());
        text.inspect_err(|_| thread::sleep(Duration::from_millis(2)))
            .ok()
            .map(|text| serde_json::from_str(&text).unwrap_or(Value::Null))
    };
    // Gives the job whose commit has been acknowledged.
    let work = |client: &_, random: &mut Xoshiro256PlusPlus| {
        let id = call(client, "/transactions", json!({"timeout_ms": 100}))?["id"].take();
        let selector = json!({"semantic": "SELECT ?entry { ?entry <urn:number> ?n } ORDER BY ?n"});
        let job = call(
            client,
            "/containers/jobs/take",
            json!({"selectors": [selector], "timeout_ms": 50, "transaction": id}),
        )?["entries"]
            .get_mut(0)?
            .take();
        call(
            client,
            "/containers/done/write",
            json!({"entries": [{"value": job["value"], "labels": job["labels"]}], "transaction": id}),
        )?;
        let ending = *["commit", "commit", "commit", "commit", "rollback"].get(random.random_range(0..6))?;
        call(client, &format!("/transactions/{}/{ending}", id.as_str()?), json!({}))?;
        job["labels"][0].as_str().filter(|_| ending == "commit").map(String::from)
    };
    let (sent, committed) = thread::scope(|scope| {
        let is_running = || !is_over.load(Ordering::SeqCst);
        let producer = scope.spawn(move || {
            let (client, numbers) = (client(), (0_u32..).take_while(|_| is_running()));
            let write = |number: u32| json!({"entries": [{"value": format!("[] <urn:number> {number} ."), "labels": [number.to_string()]}], "timeout_ms": 200});
            numbers.map(|number| (number.to_string(), call(&client, "/containers/jobs/write", write(number)).is_some())).collect::<Vec<_>>()
        });
        let workers = [1, 2, 3].map(|seed| {
            scope.spawn(move || {
                let (client, mut random) = (client(), Xoshiro256PlusPlus::seed_from_u64(seed));
                std::iter::from_fn(|| is_running().then(|| work(&client, &mut random)))
                    .flatten()
                    .collect::<Vec<_>>()
            })
        });
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        for _ in 0..20 {
            let done = server.operate("done/test", &json!({})).as_u64().unwrap();
            server.operate("done/test", &json!({"selectors": [{"count": done + random.random_range(1..10)}], "timeout_ms": "forever"}));
            thread::sleep(Duration::from_micros(random.random_range(0..5000)));
            server.kill();
            server.start();
            url.lock().unwrap().clone_from(&server.url);
        }
        is_over.store(true, Ordering::SeqCst);
        (producer.join().unwrap(), workers.map(|worker| worker.join().unwrap()).concat())
    });

    server.kill();
    server.start();
    let [waiting, done] = ["jobs", "done"].map(|name| {
        let entries = server.operate(&format!("{name}/read"), &json!({"selectors": [{"count": "all"}]}));
        entries
            .as_array()
            .into_iter()
            .flatten()
            .map(|entry| entry["labels"][0].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    });
    let everywhere: BTreeSet<_> = waiting.iter().chain(&done).collect();
    assert!(everywhere.len() == waiting.len() + done.len() && waiting.len() <= 10);
    assert!(sent.iter().all(|(number, is_acknowledged)| !is_acknowledged || everywhere.contains(number)));
    assert!(
        committed.iter().all(|number| done.contains(number))
            && committed.iter().collect::<BTreeSet<_>>().len() == committed.len()
    );
}

#[test]
fn each_record_is_an_entry() {
    let server = Server::new("");
    server.output("space create jobs");
    let jobs = server.write("jobs.csv", "name;hours\nmow;1,5\npaint;4\n");
    server.output(&format!("space write jobs {}", jobs.display()));
    server.operate("jobs/write", &json!({"entries": [{"value": {"name": "dig", "hours": 2}}]}));
    let shortest = "SELECT ?entry { ?entry <urn:tripletide:field:hours> ?hours } ORDER BY ?hours";
    let taken = server.operate("jobs/take", &json!({"selectors": [{"semantic": shortest, "count": "all"}]}));
    let names =
        taken.as_array().unwrap().iter().map(|entry| entry["value"].as_str().unwrap().split('"').nth(1));
    assert_eq!(
        names.flatten().filter(|name| ["mow", "dig", "paint"].contains(name)).collect::<Vec<_>>(),
        ["mow", "dig", "paint"]
    );
}
