//! `run` and `serve` as three processes, one of which is killed.

use std::io::Write;
use std::net::TcpListener;
use std::process::Child;

use crate::clients::unnumbered;
use crate::commands::finish;
use crate::server::{Server, client, events, ok};

const SUMS: &str = "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW <w> ON <s> [RANGE 60s STEP 10s] { WINDOW <w> { ?s <urn:v> ?v } }";

fn site() -> Server {
    let (server, listeners) =
        (Server::unstarted(""), [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()));
    server
        .write("hosts", &listeners.map(|listener| format!("{}\n", listener.local_addr().unwrap())).concat());
    server.write("sums.rq", SUMS);
    server
}

fn process(server: &Server, line: &str, process: usize) -> Child {
    server.command(&format!("{line} --hosts hosts --process {process}")).spawn().unwrap()
}

fn batch(number: u64) -> String {
    events((number * 50 + 1..=(number + 1) * 50).map(|second| (second, second * second % 997)))
}

#[track_caller]
fn assert_stops(survivor: Child, lost: usize) {
    let (status, _, errors) = finish(survivor);
    assert!(
        status == 1
            && errors.contains(&format!("error: process {lost} at 127.0.0.1"))
            && !errors.contains("panicked"),
        "{errors}"
    );
}

#[test]
fn a_replay_that_waits_on_a_pipe_stops_when_a_process_dies() {
    let server = site();
    let [mut first, second, mut third] =
        [0, 1, 2].map(|number| process(&server, "run sums.rq --stream s=-", number));
    let mut pipe = first.stdin.take().unwrap();
    pipe.write_all(batch(0).as_bytes()).unwrap();
    std::io::Read::read_exact(first.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    third.kill().and_then(|()| third.wait()).unwrap();
    [first, second].into_iter().for_each(|survivor| assert_stops(survivor, 2));
}

#[test]
fn killing_any_process_of_a_server_under_load_loses_nothing() {
    let (mut server, mut number) = (site(), 0);
    server.flags = "--hosts hosts --process 0";
    for victim in [Some(1), Some(2), Some(0), None] {
        let mut others: Vec<_> = [1, 2].map(|number| (number, process(&server, "serve", number))).into();
        server.start();
        ok(server.send("PUT /queries/sums", SUMS));
        let url = format!("{}/streams/s/events", server.url);
        // A batch is sent again only if it was not acknowledged.
        let mut publish = || {
            client()
                .post(&url)
                .body(batch(number))
                .send()
                .is_ok_and(|it| it.status() == 200)
                .then(|| number += 1)
        };
        (0..5).for_each(|_| publish().unwrap());
        let Some(victim) = victim else {
            server.write("sent.nq", &(0..number).map(batch).collect::<String>());
            ok(server.send("POST /streams/s/watermark", &format!(r#"{{"time": {}}}"#, number * 50_000 + 1)));
            assert!(
                unnumbered(&ok(server.call("GET /queries/sums/results")))
                    .lines()
                    .eq(server.output("run sums.rq --stream s=sent.nq").lines())
            );
            assert_eq!(server.stop(), Some(0));
            return others.into_iter().for_each(|(_, other)| assert_eq!(finish(other).0, 0));
        };
        std::thread::scope(|scope| {
            scope.spawn(|| while publish().is_some() {});
            match victim {
                0 => server.kill(),
                _ => {
                    let (_, mut process) = others.remove(victim - 1);
                    process.kill().and_then(|()| process.wait()).unwrap();
                    assert_eq!(server.wait(), Some(1));
                }
            }
        });
        others.into_iter().for_each(|(_, survivor)| assert_stops(survivor, victim));
    }
}

#[test]
fn mistakes_in_a_cluster_are_named() {
    let server = site();
    server.write("bad", "10.0.0.1:2101\n10.0.0.2\n");
    let errors = |flags| server.run(&format!("run sums.rq --stream s=- {flags}")).2;
    assert!(errors("--hosts bad --process 0").contains("bad:2: expected one HOST:PORT"));
    assert!(errors("--hosts hosts --process 3").contains("--process is from 0 to 2"));
    [("a.nq", 0), ("b.nq", 9)].into_iter().for_each(|(name, number)| _ = server.write(name, &batch(number)));
    let [first, mut second] = [("a.nq", 0), ("b.nq", 1)]
        .map(|(file, number)| process(&server, &format!("run sums.rq --stream s={file}"), number));
    assert!(finish(first).2.contains("process 1 has other streams"));
    second.kill().and_then(|()| second.wait()).unwrap();
}
