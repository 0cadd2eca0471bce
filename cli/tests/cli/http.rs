//! Streams, queries and static data over HTTP.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::server::{Server, VALUES, assert_refused, events, ok, parse};

#[test]
fn a_stream_is_made_described_read_and_deleted() {
    let server = Server::new("");
    let stream = "/streams/http%3A%2F%2Fexample.org%2Fs%231";
    let settings = r#"{"lateness": "5s", "time_property": "urn:at", "retention": {"age": "P7D"}}"#;
    assert_eq!(server.send(&format!("PUT {stream}"), settings).send().unwrap().status(), 201);
    let publish = |text| {
        parse(&ok(server.send(&format!("POST {stream}/events"), text).header("content-type", "text/turtle")))
    };
    publish("<urn:a> <urn:at> 20000 ; <urn:v> 1 .");
    let late = publish("<urn:b> <urn:at> 10000 ; <urn:v> 2 .");
    assert_eq!(late, json!({"accepted": 1, "late": 1, "duplicates": 0, "ignored": 0, "offset": 2}));

    let described = parse(&ok(server.send(&format!("PATCH {stream}"), r#"{"retention": null}"#)));
    assert_eq!(
        described["settings"],
        json!({"lateness": "PT5S", "time_property": "urn:at", "retention": {"age": null, "bytes": null}})
    );
    assert_eq!(
        (&described["name"], &described["watermark"]),
        (&json!("http://example.org/s#1"), &json!("1970-01-01T00:00:15Z"))
    );
    assert_eq!(server.json("GET /streams"), json!([described]));
    let early = ok(server.call(&format!("GET {stream}/events?to=1970-01-01T01:00:15+01:00")));
    assert!(
        early.starts_with("# offset 2\n<urn:b> <http://www.w3.org/ns/prov#generatedAtTime>")
            && early.lines().count() == 4,
        "{early}"
    );
    assert!(
        ok(server.call(&format!("GET {stream}/events/urn:a")).header("accept", "application/trig"))
            .contains("<urn:a> {")
    );
    let sum = server
        .call(&format!("GET {stream}/sparql?from=1970-01-01T00:00:10Z"))
        .query(&[("query", "SELECT (SUM(?v) AS ?n) { ?s <urn:v> ?v }")]);
    assert_eq!(ok(sum.header("accept", "text/csv")), "n\r\n3\r\n");

    ok(server.call(&format!("DELETE {stream}")));
    assert_refused(server.call(&format!("GET {stream}/events")), 404, "there is no stream");
}

#[test]
fn a_request_is_read_in_any_syntax() {
    let server = Server::new("");
    ok(server.send("PUT /queries/q?stream=s", VALUES));
    for (media_type, text) in [
        ("application/n-triples", "<urn:s> <urn:v> \"1\" ."),
        ("text/turtle; charset=UTF-8", "\u{feff}<urn:s> <urn:v> 2 .\r\n"),
        ("application/trig", "<urn:e> { <urn:s> <urn:v> 3 }"),
        ("application/n-quads", "<urn:s> <urn:v> \"4\" <urn:e> ."),
        ("application/ld+json", r#"{"@id": "urn:s", "urn:v": 5}"#),
        (
            "application/rdf+xml",
            r#"<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:u="urn:"><r:Description u:v="6"/></r:RDF>"#,
        ),
        ("application/x-www-form-urlencoded", "<s> <urn:v> 7 ."),
    ] {
        ok(server.send("POST /streams/s/events", text).header("content-type", media_type));
    }
    assert_eq!(server.reports("q"), (1..=7).map(|value| format!("{value}: {value}")).collect::<Vec<_>>());
}

#[test]
fn what_is_wrong_with_a_request_is_said() {
    let server = Server::new("[limits]\nrequest_bytes = 100000");
    server.publish([(1, 1)]);
    let entities: String = (1..12)
        .map(|level| format!("<!ENTITY e{level} \"{}\">", format!("&e{};", level - 1).repeat(10)))
        .collect();
    let laughs = format!(
        "<?xml version=\"1.0\"?><!DOCTYPE r [<!ENTITY e0 \"ha\">{entities}]><r xmlns='http://www.w3.org/1999/02/22-rdf-syntax-ns#'>&e11;</r>"
    );
    let prefixes = format!("PREFIX : <urn:{}> :s :p {} :o .", "x".repeat(40_000), ":o,".repeat(10_000));
    for (line, body, status, cause) in [
        ("POST /streams/s/events", "<urn:s> <urn:v>\n oops .", 400, "body:2:2"),
        ("POST /streams/s/events", r#"{"@id": "urn:a", "temperature": 5}"#, 400, "no triples"),
        ("POST /streams/s/events", &laughs, 400, "expands to more than the limit"),
        ("POST /streams/s/events", &prefixes, 400, "expands to more than the limit"),
        ("POST /streams/s/events", &" ".repeat(100_001), 413, "limit of 100000 bytes"),
        ("POST /streams/a%20b/events", "<urn:s> <urn:v> 1 .", 400, "a stream's name"),
        ("POST /streams/%ff/events", "", 400, "UTF-8"),
        ("POST /streams/s/watermark", "{}", 400, "send the watermark as"),
        ("PUT /streams/s", r#"{"retension": {}}"#, 400, "unknown field `retension`"),
        ("GET /streams/s/events?from=yesterday", "", 400, "`from`: \"yesterday\" is not a time"),
        ("PUT /queries/q", "SELECT ?v {\n ?s :v ?v }", 400, "query:2:5"),
        ("PUT /queries/q?steam=s", VALUES, 400, "no parameter `steam`"),
        ("PUT /queries/q?stream=s&window=RANGE", VALUES, 400, "is not a duration"),
        ("PUT /queries/q?stream=s&rate=0", VALUES, 400, "a rate is"),
        (
            "PUT /queries/q",
            "SELECT * { SERVICE <http://localhost/> { ?s ?p ?o } }",
            400,
            "SERVICE is not supported",
        ),
        ("GET /queries/q/results", "", 404, "there is no query q"),
        ("GET /sparql?update=CLEAR+ALL", "", 400, "must be sent with POST"),
        ("GET /store", "", 400, "name one graph"),
        ("GET /store?graph=urn:none", "", 404, "there is no graph"),
        ("POST /queries", "", 405, "does not take POST"),
        ("GET /nowhere", "", 404, "nothing at this path"),
    ] {
        assert_refused(server.send(line, body), status, cause);
    }
    assert_refused(
        server.send("POST /streams/s/events", "a,b").header("content-type", "image/png"),
        415,
        "is not read",
    );
    assert_eq!(
        (&server.json("GET /streams/s")["events"], server.json("GET /queries")),
        (&json!(1), json!([]))
    );
}

#[test]
fn static_data_follows_the_protocols_and_a_view_follows_it() {
    let server = Server::new("");
    let status = |line, body| server.send(line, body).send().unwrap().status().as_u16();
    ok(server.send("PUT /queries/view", "SELECT ?x { GRAPH ?g { ?x a <urn:Urgent> } }"));
    assert_eq!(status("PUT /store?graph=urn:g", "<urn:a> a <urn:Fire> ."), 201);
    assert_eq!(
        status(
            "PUT /ontology",
            "<urn:Fire> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Urgent> ."
        ),
        201
    );
    assert_eq!(status("POST /store?graph=urn:g", "<urn:b> a <urn:Urgent> ."), 204);
    let update = "DELETE { GRAPH <urn:g> { ?x a <urn:Fire> } } INSERT { ?x <urn:said> '=é' } WHERE { ?x a <urn:Fire> }";
    ok(server
        .send("POST /sparql?using-graph-uri=urn:g", update)
        .header("content-type", "application/sparql-update"));
    let last = parse(ok(server.call("GET /queries/view/results?after=2")).trim());
    assert_eq!((&last["seq"], &last["removed"]["bindings"][0]["x"]["value"]), (&json!(3), &json!("urn:a")));
    assert_eq!(server.reports("view"), ["1: urn:a", "2: urn:b", "3: "]);

    let ask = |query: &str, accept| {
        ok(server.call("GET /sparql").query(&[("query", query)]).header("accept", accept))
    };
    let said = "SELECT ?o { ?s <urn:said> ?o }";
    assert_eq!(
        parse(&ask(said, "*/*"))["results"]["bindings"],
        json!([{"o": {"type": "literal", "value": "=é"}}])
    );
    assert!(ask(said, "text/html, application/sparql-results+xml;q=0.9").contains("<literal>=é</literal>"));
    assert_eq!(ask(said, "text/csv"), "o\r\n'=é\r\n");
    assert_eq!(
        ask("CONSTRUCT WHERE { ?s <urn:said> ?o }", "application/n-triples"),
        "<urn:a> <urn:said> \"=é\" .\n"
    );
    let form = server.send("POST /sparql", "query=ASK+%7B%3Fx+a+%3Curn:Urgent%3E%7D&default-graph-uri=urn:g");
    assert_eq!(parse(&ok(form.header("content-type", "application/x-www-form-urlencoded")))["boolean"], true);
    assert_eq!(ok(server.call("GET /store?graph=urn:g")), "<urn:b> a <urn:Urgent> .\n");
    assert_eq!(
        [
            status("DELETE /store?graph=urn:g", ""),
            status("HEAD /store?graph=urn:g", ""),
            status("HEAD /store?default", "")
        ],
        [204, 404, 200]
    );
}

#[test]
fn overload_is_answered_with_429_and_passes() {
    let server = Server::new("[limits]\nrequest_bytes = 1000\nwait = '10ms'");
    // The server asks for a body once it has made room for it. These two never come.
    let stalled = [(); 2].map(|()| {
        let mut connection = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        let headers = "Host: localhost\r\nContent-Length: 1000\r\nExpect: 100-continue";
        write!(connection, "POST /streams/s/events HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        assert_eq!(BufReader::new(&connection).lines().next().unwrap().unwrap(), "HTTP/1.1 100 Continue");
        connection
    });
    let publish = || server.send("POST /streams/s/events", &events([(1, 1)])).send().unwrap();
    let refused = publish();
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "1");
    drop(stalled);
    assert_eq!(
        std::iter::repeat_with(publish).find(|response| response.status() != 429).unwrap().status(),
        200
    );
}

#[test]
fn metrics_give_rates_lag_and_cost_with_names_as_text() {
    let server = Server::new("");
    ok(server.send("PUT /queries/a%5C%7D?stream=s&window=RANGE+10s+STEP+10s", VALUES));
    server.publish([(5, 1), (1, 2), (12, 3)]);
    assert_eq!(server.reports("a%5C%7D"), ["1: 1 2"]);
    let metrics = ok(server.call("GET /metrics"));
    for line in [
        r#"tripletide_stream_events_total{stream="s"} 3"#,
        r#"tripletide_stream_late_events_total{stream="s"} 1"#,
        r#"tripletide_query_reports_total{query="a\\}"} 1"#,
        r#"tripletide_query_lag_events{query="a\\}"} 0"#,
        r#"tripletide_request_seconds_count{route="/streams/{name}/events",status="200"} 1"#,
    ] {
        assert!(metrics.lines().any(|other| other == line), "{line} is not in\n{metrics}");
    }
    let query = server.json("GET /queries/a%5C%7D");
    assert!(
        query["cost"]["rows"].as_u64() > Some(0) && query["plan"].as_str().unwrap().contains("<urn:v>"),
        "{query}"
    );
}

#[test]
fn the_description_has_exactly_the_methods_of_each_path() {
    let server = Server::new("");
    for (path, item) in server.json("GET /openapi.json")["paths"].as_object().unwrap() {
        let response = server.call(&format!("TRACE {}", path.replace(['{', '}'], ""))).send().unwrap();
        let allowed = response
            .headers()
            .get("allow")
            .unwrap_or_else(|| panic!("{path}"))
            .to_str()
            .unwrap()
            .to_lowercase();
        let mut served: Vec<_> = allowed.split(',').filter(|method| *method != "head").collect();
        let mut described: Vec<_> =
            item.as_object().unwrap().keys().filter(|key| *key != "parameters").collect();
        served.sort_unstable();
        described.sort_unstable();
        assert_eq!(served, described, "{path}");
    }
}

#[test]
fn a_query_is_checked_and_its_facts_are_proved() {
    let server = Server::new("");
    let query = "PREFIX : <urn:> SELECT ?a FROM NAMED WINDOW :w ON <s> [RANGE PT10S STEP PT5S] WHERE { WINDOW :w { ?a a :Urgent } }";
    assert_eq!(parse(&ok(server.send("POST /check", query)))["streams"][0], "s");
    assert_refused(
        server.send("POST /check", &query.replace("WINDOW :w {", "WINDOW :v {")),
        400,
        "not declared",
    );
    assert_eq!(server.json("GET /queries"), parse("[]"));

    ok(server.send(
        "PUT /ontology",
        "<urn:Fire> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Urgent> .",
    ));
    ok(server.send("PUT /queries/q", query));
    ok(server.send(
        "POST /streams/s/events",
        "<urn:a> a <urn:Fire> ; <http://www.w3.org/ns/prov#generatedAtTime> 1000 .",
    ));
    let proofs = |second: u8| {
        server.json(&format!("GET /why?query=q&fact=:a a :Urgent&at=1970-01-01T00:00:{second:02}Z"))
    };
    let steps = proofs(10)["proofs"][0]["steps"].take();
    let kinds: Vec<_> = steps.as_array().unwrap().iter().map(|step| step["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["inferred", "event", "asserted"]);
    assert_eq!(proofs(15)["proofs"], parse("[]"));
}
