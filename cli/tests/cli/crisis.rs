//! The examples of analyses: the nuclear crisis, in a replay and over WS-Notification, and the suggestions.

use std::net::TcpListener;

use crate::commands::{read, run};
use crate::delivery::accept;
use crate::server::{Server, ok};

const NOTIFICATION: &str = "http://docs.oasis-open.org/wsn/b-2";
const SOAP: [&str; 2] =
    ["http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope"];

/// The text of each element of a name.
fn texts(xml: &str, name: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(xml).unwrap_or_else(|error| panic!("{error} in {xml}"));
    let named = document.descendants().filter(|node| node.tag_name().name() == name);
    named
        .map(|node| node.descendants().filter(|part| part.is_text()).filter_map(|part| part.text()).collect())
        .collect()
}

fn envelope(soap: &str, content: &str) -> String {
    format!(
        "<s:Envelope xmlns:s='{soap}' xmlns:n='{NOTIFICATION}' xmlns:a='http://www.w3.org/2005/08/addressing' xmlns:t='http://example.org/topics'>
           <s:Header><a:MessageID>urn:m1</a:MessageID></s:Header><s:Body>{content}</s:Body></s:Envelope>"
    )
}

fn subscribe(soap: &str, consumer: &str, rest: &str) -> String {
    let parameters = "<a:ReferenceParameters><t:desk>\"7\" &amp; \\</t:desk></a:ReferenceParameters>";
    envelope(
        soap,
        &format!(
            "<n:Subscribe><n:ConsumerReference><a:Address>{consumer}</a:Address>{parameters}</n:ConsumerReference>{rest}</n:Subscribe>"
        ),
    )
}

fn topics(expression: &str) -> String {
    let dialect = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/Full";
    format!("<n:Filter><n:TopicExpression Dialect='{dialect}'>{expression}</n:TopicExpression></n:Filter>")
}

fn consumer() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn the_manual_shows_what_the_examples_print() {
    let manual = read("docs/analyses.md");
    let blocks: Vec<_> = manual.split("```").skip(1).step_by(2).collect();
    let examples: Vec<_> = blocks
        .windows(2)
        .filter_map(|pair| Some((pair[0].strip_prefix("sh\ntripletide ")?, pair[1].strip_prefix("text\n")?)))
        .collect();
    assert_eq!(examples.len(), 2);
    for (command, printed) in examples {
        let (status, output, errors) = run(&command.replace("\\\n", ""), "");
        assert_eq!((status, output.trim(), errors.lines().count()), (0, printed.trim(), 1), "{errors}");
    }
}

#[test]
fn xml_events_go_in_and_trusted_alerts_come_out() {
    let (listener, url) = consumer();
    let mut server = Server::unstarted(&format!("analyses = 'analyses.toml'\noutgoing = ['{url}']"));
    server.write("analyses.toml", &read("examples/crisis/analyses.toml"));
    server.start();
    ok(server.send("PUT /store?default", &read("examples/crisis/society.ttl")));
    ok(server.send("PUT /queries/alerts?stream=trusted", &read("examples/crisis/alerts.rq")));
    let answer = ok(server.send("POST /notifications/alerts", &subscribe(SOAP[0], &url, "")));
    assert_eq!(texts(&answer, "RelatesTo"), ["urn:m1"]);
    server.kill();
    server.start();
    let notify =
        server.send("POST /notifications/crisis?time_field=timestamp", &read("examples/crisis/events.xml"));
    assert_eq!(notify.header("content-type", "text/xml").send().unwrap().status(), 202);

    let alerts = [(); 2].map(|()| accept(&listener, "202 Accepted").1);
    assert_eq!(alerts.each_ref().map(|alert| texts(alert, "localisation").concat()), ["plant", "village"]);
    assert_eq!([texts(&alerts[1], "trust"), texts(&alerts[1], "desk")], [["0.8"], ["\"7\" & \\"]]);
    assert_eq!(texts(&alerts[0], "SubscriptionReference"), texts(&answer, "Address"));
    let trusted = ok(server.call("GET /streams/trusted/events").header("accept", "application/xml"));
    assert_eq!(
        [texts(&trusted, "radiation"), texts(&trusted, "quantity")],
        [vec!["0.2", "3.5", "2.1"], vec!["10.0"]]
    );
    assert_eq!(server.json("GET /analyses"), serde_json::json!([{"name": "trusted", "error": null}]));
}

#[test]
fn a_subscription_gets_its_topics_until_it_is_ended() {
    let (listener, url) = consumer();
    let server = Server::new(&format!("outgoing = ['{url}']"));
    let all = ["t:a", "t:a/b", "t:a/b/c", "t:c", "other:a", "t:ab", "undeclared:a"];
    let message = |topic| {
        format!(
            "<n:NotificationMessage><n:Topic xmlns:other='urn:other'>{topic}</n:Topic><n:Message><m>{topic}</m></n:Message></n:NotificationMessage>"
        )
    };
    let notify = envelope(SOAP[1], &format!("<n:Notify>{}</n:Notify>", all.map(message).concat()));
    let cases = [
        ("t:a", "t:a undeclared:a"),
        ("a", "t:a other:a undeclared:a"),
        ("t:a/*", "t:a/b"),
        ("t:a//.", "t:a t:a/b t:a/b/c undeclared:a"),
        ("t:a//* | t:c", "t:a/b t:a/b/c t:c"),
        ("//c", "t:a/b/c t:c"),
    ];
    for (expression, expected) in cases {
        let answer = ok(server.send("POST /notifications/s", &subscribe(SOAP[1], &url, &topics(expression))));
        ok(server.send("POST /notifications/s", &notify));
        let received: Vec<_> =
            expected.split(' ').flat_map(|_| texts(&accept(&listener, "200 OK").1, "m")).collect();
        assert_eq!(received.join(" "), expected);
        let name = server.json("GET /queries")[0]["name"].take();
        assert_eq!(
            ok(server.call(&format!("GET /queries/{}/results", name.as_str().unwrap()))).lines().count(),
            received.len()
        );

        let path = texts(&answer, "Address")[0].replace(&server.url, "POST ");
        let unsubscribe =
            || server.send(&path, &envelope(SOAP[1], "<n:Unsubscribe/>")).send().unwrap().text().unwrap();
        assert_eq!(
            [
                texts(&unsubscribe(), "UnsubscribeResponse").len(),
                texts(&unsubscribe(), "ResourceUnknownFault").len()
            ],
            [1, 1]
        );
    }
}

#[test]
fn what_is_not_supported_is_a_fault() {
    let (_listener, url) = consumer();
    let server = Server::new(&format!("outgoing = ['{url}/allowed']"));
    let allowed = format!("{url}/allowed");
    let cases = [
        (&url, String::new(), "SubscribeCreationFailedFault"),
        (&allowed, topics("a\") || true || (\""), "InvalidTopicExpressionFault"),
        (&allowed, topics("a").replace("Full", "Fancy"), "TopicExpressionDialectUnknownFault"),
        (
            &allowed,
            "<n:Filter><n:MessageContent>/a</n:MessageContent></n:Filter>".into(),
            "InvalidFilterFault",
        ),
        (
            &allowed,
            "<n:InitialTerminationTime>PT1H</n:InitialTerminationTime>".into(),
            "UnacceptableInitialTerminationTimeFault",
        ),
    ];
    for (consumer, rest, fault) in cases {
        for (soap, status) in SOAP.into_iter().zip([500, 400]) {
            let response =
                server.send("POST /notifications/s", &subscribe(soap, consumer, &rest)).send().unwrap();
            assert_eq!(
                (response.status().as_u16(), texts(&response.text().unwrap(), fault).len()),
                (status, 1),
                "{fault}"
            );
        }
    }
    assert_eq!(server.json("GET /queries"), serde_json::json!([]));
}
