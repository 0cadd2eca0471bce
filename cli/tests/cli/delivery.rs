//! JSON Lines, server-sent events, WebSocket and webhooks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};
use tungstenite::WebSocket;

use crate::server::{Server, VALUES, assert_refused, lines, ok, parse, show};

pub(crate) struct Socket(WebSocket<TcpStream>);

impl Socket {
    pub(crate) fn open(server: &Server) -> Self {
        let address = server.url.trim_start_matches("http://");
        Self(
            tungstenite::client(format!("ws://{address}/subscribe"), TcpStream::connect(address).unwrap())
                .unwrap()
                .0,
        )
    }

    pub(crate) fn ask(&mut self, message: &Value) -> Value {
        self.0.send(message.to_string().into()).unwrap();
        self.next()
    }

    pub(crate) fn next(&mut self) -> Value {
        parse(
            std::iter::repeat_with(|| self.0.read().unwrap())
                .find(|message| message.is_text())
                .unwrap()
                .to_text()
                .unwrap(),
        )
    }
}

#[test]
fn a_follower_resumes_and_is_told_why_its_reports_end() {
    let server = Server::new("");
    ok(server.send("PUT /queries/q?stream=s", VALUES));
    server.publish([(1, 10), (2, 20)]);
    let mut reports =
        lines(server.call("GET /queries/q/results?after=1&follow").send().unwrap()).map(|line| parse(&line));
    let sse = server
        .call("GET /queries/q/results?after=0")
        .header("accept", "text/event-stream")
        .header("last-event-id", "2");
    let mut fields = lines(sse.send().unwrap()).filter(|line| !line.is_empty() && !line.starts_with(':'));
    let mut events = lines(
        server
            .call("GET /streams/s/events?after=2&follow")
            .header("accept", "application/x-ndjson")
            .send()
            .unwrap(),
    );
    server.publish([(3, 30)]);
    assert_eq!([show(&reports.next().unwrap()), show(&reports.next().unwrap())], ["2: 20", "3: 30"]);
    assert_eq!(fields.next().unwrap(), "id: 3");
    assert_eq!(show(&parse(fields.next().unwrap().strip_prefix("data: ").unwrap())), "3: 30");
    assert_eq!(parse(&events.next().unwrap())["name"], "urn:e3-30");

    ok(server.call("DELETE /streams/s"));
    assert_eq!(
        reports.next().unwrap()["error"]["detail"],
        "the query has stopped: stream <s> has been deleted"
    );
    assert_eq!((fields.next().unwrap(), reports.next()), ("event: problem".into(), None));
    assert_eq!(server.json("GET /queries/q")["state"], "stopped");
}

#[test]
fn events_and_signals_are_delivered_and_retention_is_admitted() {
    let server = Server::new("");
    ok(server.send("PUT /queries/events?stream=s&notify=events", VALUES));
    ok(server.send("PUT /queries/signal?stream=s&notify=signal", VALUES));
    server.publish([(1, 10)]);
    assert_eq!(
        server.json("GET /queries/signal/results"),
        json!({"seq": 1, "query": "signal", "time": "1970-01-01T00:00:01Z"})
    );
    assert!(
        server.json("GET /queries/events/results")["events"][0]["nquads"]
            .as_str()
            .unwrap()
            .ends_with("<urn:e1-10> .\n")
    );

    ok(server.send("PATCH /queries/signal", r#"{"retention": {"bytes": 0}}"#));
    while server.json("GET /queries/signal")["removed"] == 0 {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    assert_refused(
        server.call("GET /queries/signal/results?after=0"),
        410,
        "retention has removed the reports before 2",
    );
}

#[test]
fn a_subscriber_that_reads_nothing_holds_up_nobody() {
    let server = Server::new("");
    ok(server.send("PUT /queries/q?stream=s&window=RANGE+500s", VALUES));
    let _stalled = server.call("GET /queries/q/results?follow").send().unwrap();
    let mut socket = Socket::open(&server);
    socket.ask(&json!({"subscribe": {"sparql": VALUES, "stream": "s", "window": "RANGE 500s"}}));
    // About 20 MB for each, which is more than the connections' buffers take.
    server.publish((1..=700).map(|second| (second, second)));
    assert_eq!(server.json("GET /queries/q/results?after=697")["seq"], 698);
    assert_eq!(socket.next()["notification"]["sequence"], 1);
}

#[test]
fn a_websocket_speaks_sepa() {
    let server = Server::new("");
    let update =
        |text| ok(server.send("POST /sparql", text).header("content-type", "application/sparql-update"));
    update("INSERT DATA { <urn:s> <urn:v> 'a' }");
    let rows = |values: &[&str]| {
        let bindings: Vec<_> =
            values.iter().map(|value| json!({"v": {"type": "literal", "value": value}})).collect();
        json!({"head": {"vars": ["v"]}, "results": {"bindings": bindings}})
    };
    let mut socket = Socket::open(&server);
    let first = socket.ask(&json!({"subscribe": {"sparql": VALUES, "alias": "all"}}))["notification"].take();
    assert_eq!(
        [&first["sequence"], &first["alias"], &first["addedResults"]],
        [&json!(0), &json!("all"), &rows(&["a"])]
    );
    update("DELETE DATA { <urn:s> <urn:v> 'a' } ; INSERT DATA { <urn:s> <urn:v> 'b' }");
    let second = socket.next()["notification"].take();
    assert_eq!(
        [&second["sequence"], &second["addedResults"], &second["removedResults"]],
        [&json!(1), &rows(&["b"]), &rows(&["a"])]
    );
    assert_eq!(
        socket.ask(&json!({"unsubscribe": {"spuid": first["spuid"]}})),
        json!({"unsubscribed": {"spuid": first["spuid"]}})
    );

    assert_eq!(socket.ask(&json!({"subscribe": {"sparql": "SELEC", "alias": "bad"}}))["status_code"], 400);
    let confirmed =
        socket.ask(&json!({"subscribe": {"sparql": "SELECT ?v { ?s <urn:w> ?v }", "stream": "s"}}));
    assert_eq!(confirmed["notification"]["addedResults"], rows(&[]));
    ok(server.send("POST /streams/s/events", "<urn:s> <urn:w> 'c' ."));
    assert_eq!(socket.next()["notification"]["addedResults"], rows(&["c"]));
    drop(socket);
    while server.json("GET /queries") != json!([]) {
        std::thread::yield_now();
    }
}

/// Answers the next request with a status, and gives its path and its body.
pub(crate) fn accept(listener: &TcpListener, status: &str) -> (String, String) {
    let mut connection = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<_> =
        connection.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let mut body =
        vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap()];
    connection.read_exact(&mut body).unwrap();
    write!(connection.get_mut(), "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
        .unwrap();
    (head[0].split(' ').nth(1).unwrap().into(), String::from_utf8(body).unwrap())
}

fn receive(listener: &TcpListener, status: &str) -> String {
    let (path, report) = accept(listener, status);
    format!("{path} {}", show(&parse(&report)))
}

#[test]
fn a_webhook_is_retried_in_order_and_only_where_it_is_allowed() {
    let [allowed, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [root, elsewhere] =
        [&allowed, &other].map(|listener| format!("http://{}", listener.local_addr().unwrap()));
    let mut server = Server::new(&format!("outgoing = ['{root}/hooks']"));
    let register = |url: &str| server.send("PUT /queries/q?stream=s", VALUES).query(&[("webhook", url)]);
    for url in [
        format!("{elsewhere}/hooks"),
        format!("{root}/hooksy"),
        format!("{root}/hooks/../x"),
        format!("{root}/hooks/..%2Fx"),
    ] {
        assert_refused(register(&url), 403, "`outgoing`");
    }
    ok(register(&format!("{root}/hooks/q")));
    assert_refused(
        server.send("PATCH /queries/q", &json!({"webhook": elsewhere}).to_string()),
        403,
        "`outgoing`",
    );
    server.publish([(1, 10), (2, 20)]);
    let redirect = format!("307 Temporary Redirect\r\nlocation: {root}/x");
    let received = ["500 Oops", &redirect, "200 OK", "503 Away"].map(|status| receive(&allowed, status));
    assert_eq!(received, ["/hooks/q 1: 10", "/hooks/q 1: 10", "/hooks/q 1: 10", "/hooks/q 2: 20"]);
    assert_eq!(server.json("GET /queries/q")["webhook"]["delivered"], 1);
    server.kill();
    server.start();
    assert_eq!(receive(&allowed, "204 Fine"), "/hooks/q 2: 20");
}
