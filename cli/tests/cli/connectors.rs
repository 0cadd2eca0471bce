//! Records over HTTP and from the command, and the sources that need no broker. `.ci/brokers.py` has the rest.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::server::{Server, VALUES, assert_refused, ok, parse};

const MAPPING: &str = "CONSTRUCT { ?s <urn:v> ?v } { BIND (UUID() AS ?s) }";

pub(crate) fn wait_until(server: &Server, is_reached: impl Fn(&Value) -> bool) {
    let statuses =
        (0..3000).map(|_| thread::sleep(Duration::from_millis(20))).map(|()| server.json("GET /connectors"));
    assert!(
        statuses.into_iter().any(|all| is_reached(&all[0]["status"])),
        "{}",
        server.json("GET /connectors")
    );
}

#[test]
fn a_stream_keeps_its_mapping_for_requests_and_for_the_command() {
    let server = Server::new("");
    let settings = json!({"records": {"time_field": "when", "mapping": MAPPING}});
    ok(server.send("PUT /streams/s", &settings.to_string()));
    ok(server.send("PUT /queries/each?stream=s", VALUES));
    let post = |path: &str, media_type, body| {
        server.send(&format!("POST {path}"), body).header("content-type", media_type)
    };
    assert_refused(post("/streams/s/events", "text/csv", "when;v\n01/02/2026;1,5"), 400, "ambiguous");
    for _ in 0..2 {
        ok(post("/streams/s/events?date_order=mdy", "text/csv", "when;v\n01/02/2026;1,5")
            .header("idempotency-key", "k"));
    }
    ok(post("/streams/s/events", "application/json", r#"{"when": "2026-01-03", "v": 2}"#));
    server.write("more.csv", "When,V\n2026-01-04,3\nnever,4\n");
    assert!(
        server.run("publish s more.csv --rejects bad.jsonl --advance 1s").2.contains("1 bad record left out")
    );
    assert_eq!(server.reports("each"), ["1: 1.5", "2: 2", "3: 3"]);
    let rejected = parse(&fs::read_to_string(server.folder.path().join("bad.jsonl")).unwrap());
    assert_eq!(json!([rejected["line"], rejected["record"]]), json!([3, "never,4"]));

    server.output("record s all.jelly");
    server.write("values.rq", VALUES);
    let replayed = server.output("run values.rq --stream all.jelly --format csv");
    assert_eq!(replayed.lines().last(), Some("2026-01-04T00:00:00Z,3"));
    ok(post("/store?default", "text/csv", "id,name\n7,Åse"));
    assert!(ok(server.call("GET /store?default")).contains("<urn:tripletide:field:name> \"Åse\""));
}

#[test]
fn a_stream_is_browsable_as_linked_data() {
    let server = Server::new("");
    server.publish((1..=120).map(|number| (number, number)));
    let description = ok(server.call("GET /streams/s").header("accept", "application/n-triples"));
    let links: Vec<_> = description.lines().filter_map(|line| line.split_once("#seeAlso> <")).collect();
    assert_eq!(links.len(), 100);
    let latest =
        crate::server::client().get(links[0].1.trim_end_matches("> .")).header("accept", "text/turtle");
    assert_eq!(ok(latest).trim(), "<urn:s> <urn:v> 120 .");
    assert_refused(server.call("GET /streams/s/events/121"), 404, "no event 121");
}

#[test]
fn servers_relay_to_each_other_without_a_loop_and_across_a_restart() {
    let mut servers = [(); 2].map(|()| Server::new(""));
    let urls = servers.each_ref().map(|server| server.url.clone());
    for (server, other) in servers.iter_mut().zip(urls.iter().rev()) {
        ok(server.send("PUT /queries/each?stream=s", VALUES));
        ok(server.call("PUT /streams/s"));
        server
            .write("config.toml", &format!("[sources.peer]\nurl = '{other}/streams/s/events'\nstream = 's'"));
    }
    // Neither a name nor a time tells these apart.
    for round in 1..=2 {
        for (server, url) in servers.iter_mut().zip(&urls) {
            server.kill();
            server.start_on(url.trim_start_matches("http://"));
        }
        servers.iter().for_each(|server| {
            drop(ok(server.send("POST /streams/s/events", &format!("[] <urn:v> {round} ."))))
        });
        for server in &servers {
            wait_until(server, |status| {
                status["echoes"].as_u64() > Some(0) && server.json("GET /streams/s")["offset"] == 2 * round
            });
        }
    }
    for server in &servers {
        assert_eq!(ok(server.call("GET /streams/s/events")).matches("<urn:v>").count(), 4);
    }
}

#[test]
fn polling_is_conditional_and_stores_a_repeated_record_once() {
    let (site, (asked, conditions)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let config = format!(
        "[sources.poll]\nurl = 'http://{}/'\nevery = '10ms'\nstream = 's'\nrecords = {{ time_field = 't' }}",
        site.local_addr().unwrap()
    );
    let answers = [
        ("200 OK", 1, "t,v\n2026-01-01,1\n"),
        ("304 Not Modified", 1, ""),
        ("200 OK", 2, "t,v\n2026-01-02,2\nlater,3\n2026-01-01,1\n"),
    ];
    thread::spawn(move || {
        for ((status, tag, body), socket) in answers.into_iter().zip(site.incoming().map(Result::unwrap)) {
            let lines =
                BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            asked.send(lines.filter(|line| line.starts_with("if-none-match")).collect::<String>()).unwrap();
            let head = format!(
                "HTTP/1.1 {status}\r\netag: \"{tag}\"\r\ncontent-type: text/csv\r\nconnection: close\r\n\r\n"
            );
            (&socket).write_all((head + body).as_bytes()).unwrap();
        }
    });
    let server = Server::new(&config);
    wait_until(&server, |status| status["messages"] == 2);
    assert!(conditions.iter().take(3).eq(["", "if-none-match: \"1\"", "if-none-match: \"1\""]));
    assert_eq!(server.json("GET /streams/s")["offset"], 2);
    assert!(ok(server.call("GET /streams/dead-letters%2Fpoll/events")).contains("later,3"));
}

#[test]
fn a_connector_that_cannot_work_is_refused_at_the_start_without_its_secrets() {
    for (table, cause) in [
        ("[sources.a]\nurl = 'amqp://localhost'\ntopic = 't'", "[sources.a]: `url` starts with"),
        ("[sources.a]\nurl = 'mqtt://ann:hunter2@localhost'\ntopic = 't'", "apart from `url`"),
        (
            "[sinks.a]\nurl = 'mqtt://broker.invalid'\nstream = 's'\nuser = 'ann'\npassword = 'hunter2'",
            "in the clear",
        ),
        ("[sinks.a]\nurl = 'kafka://localhost'\nstream = 's'\nqueue = 'q'", "`queue` has no meaning"),
        ("[sources.a]\nurl = 'mqtt://localhost'\ntopic = 't'\nrecords = { mapping = 'none.rq' }", "none.rq"),
    ] {
        let (status, _, errors) =
            Server::unstarted(table).run("serve --config config.toml --listen 127.0.0.1:0");
        assert!(status == 1 && errors.contains(cause) && !errors.contains("hunter2"), "{errors}");
    }
}
