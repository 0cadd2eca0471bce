//! Origins, tokens and TLS.

use serde_json::json;

use crate::delivery::Socket;
use crate::server::{Server, VALUES, assert_refused, events, lines, ok, parse};

const ROOT: &str = "token-of-the-administrator";
const BOB: &str = "token-of-the-reader-bob";

fn config(streams: &str, token: &str) -> String {
    format!(
        "[roles.reader]\nsubscribe.streams = [{streams}]\n\
         [users.root]\nroles = ['admin']\ntokens = ['{ROOT}']\n[users.bob]\nroles = ['reader']\ntokens = ['{token}']"
    )
}

#[test]
fn without_tokens_only_this_machine_is_served() {
    let server = Server::new("");
    let publish = || server.send("POST /streams/s/events", &events([(1, 1)]));
    for origin in ["http://elsewhere.example", "null", "http://127.0.0.1:1"] {
        assert_refused(publish().header("origin", origin), 403, "other web origins");
    }
    assert_refused(
        server.call("GET /subscribe").header("origin", "http://elsewhere.example"),
        403,
        "other web origins",
    );
    assert_refused(
        server.call("GET /streams").header("sec-fetch-site", "cross-site"),
        403,
        "other web origins",
    );
    let rebound = publish()
        .header("host", "localhost.elsewhere.example")
        .header("origin", "http://localhost.elsewhere.example");
    assert_refused(rebound, 403, "only to localhost");
    assert_eq!(server.json("GET /streams"), json!([]));
    ok(publish().header("origin", &server.url));
    ok(publish().header("host", "LOCALHOST:7878"));

    // These are refused before any port is taken.
    server.write("users.toml", &config("", BOB));
    for (line, cause) in [("", "there are no tokens"), ("--config users.toml", "in the clear")] {
        let (status, _, errors) = server.run(&format!("serve --data other --listen 0.0.0.0:0 {line}"));
        assert!(status == 1 && errors.contains(cause), "{errors}");
    }
}

#[test]
fn a_faulty_configuration_is_refused_with_its_place() {
    let server = Server::unstarted("");
    for (text, cause) in [
        ("\n[limitz]", "config.toml:2: unknown field `limitz`"),
        ("[users.bob]\nroles = ['chief']", "user bob: there is no role chief"),
        ("[users.bob]\ntokens = ['short']", "at least 16 characters"),
        ("[users.bob]\ntokens = 'a-secret-not-to-be-shown'", "config.toml:2: write tokens"),
        ("[tls]\ncertificate = 'none.pem'\nkey = 'none.pem'", "none.pem"),
    ] {
        server.write("config.toml", text);
        let (status, _, errors) = server.run("serve --config config.toml --listen 127.0.0.1:0");
        assert!(status == 1 && errors.contains(cause) && !errors.contains("secret"), "{errors}");
    }
}

#[test]
fn every_path_but_the_public_ones_needs_a_token() {
    let server = Server::new(&config("'s'", BOB));
    for (path, item) in server.json("GET /openapi.json")["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters") {
            let request = server
                .call(&format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], "")))
                .bearer_auth("a-wrong-token");
            match path.as_str() {
                "/subscribe" => assert_eq!(
                    Socket::open(&server).ask(&json!({"subscribe": {"sparql": VALUES}}))["status_code"],
                    401
                ),
                _ if operation["security"] == json!([]) => drop(ok(request)),
                _ => assert_refused(request, 401, "token"),
            }
        }
    }
    ok(server.send("POST /streams/secret/events", &events([(1, 1)])).bearer_auth(ROOT));
    for line in [
        "POST /streams/s/events",
        "GET /streams/secret/events",
        "GET /backup",
        "POST /reload",
        "PUT /ontology",
    ] {
        assert_refused(server.call(line).bearer_auth(BOB), 403, "");
    }
    assert!(!ok(server.call("GET /metrics").bearer_auth(BOB)).contains("secret"));
}

#[test]
fn withdrawing_a_right_or_a_token_ends_open_subscriptions() {
    let server = Server::new(&config("'s', 't'", BOB));
    let follow = |stream: &str| {
        ok(server.send(&format!("PUT /queries/{stream}?stream={stream}"), VALUES).bearer_auth(BOB));
        let response =
            server.call(&format!("GET /queries/{stream}/results?follow")).bearer_auth(BOB).send().unwrap();
        lines(response).map(|line| parse(&line)["error"]["status"].take())
    };
    let (first, second, mut socket) = (follow("s"), follow("t"), Socket::open(&server));
    socket.ask(
        &json!({"subscribe": {"sparql": VALUES, "stream": "s", "authorization": format!("Bearer {BOB}")}}),
    );

    server.write("config.toml", &config("'t'", BOB));
    ok(server.call("POST /reload").bearer_auth(ROOT));
    assert_eq!(
        (first.collect::<Vec<_>>(), socket.next()["status_code"].take()),
        (vec![json!(403)], json!(403))
    );

    let (_, token, advice) = server.run("token");
    server.write("config.toml", &config("'t'", advice.split('"').nth(1).unwrap()));
    server.signal("HUP");
    assert_eq!(second.collect::<Vec<_>>(), [401]);
    assert_eq!(parse(&ok(server.call("GET /queries/t").bearer_auth(token.trim())))["state"], "running");

    server.write("config.toml", "");
    assert_refused(server.call("POST /reload").bearer_auth(ROOT), 400, "restart the server");
    assert!(!format!("{:?}", server.log.lock().unwrap()).contains("token-of"));
}

#[test]
fn tls_serves_those_who_trust_its_certificate() {
    let mut server =
        Server::unstarted(&format!("[tls]\ncertificate = 'cert.pem'\nkey = 'key.pem'\n{}", config("", BOB)));
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    server.write("cert.pem", &certified.cert.pem());
    server.write("key.pem", &certified.signing_key.serialize_pem());
    server.write("other.pem", &rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap().cert.pem());
    server.write("events.nq", &events([(1, 1)]));
    server.start();
    let (status, _, errors) = server.run(&format!("publish s events.nq --token {ROOT} --ca other.pem"));
    assert!(status == 1 && errors.contains("certificate"), "{errors}");
    assert!(
        server
            .run(&format!("publish s events.nq --token {ROOT} --ca cert.pem"))
            .2
            .starts_with("1 event stored")
    );
}
