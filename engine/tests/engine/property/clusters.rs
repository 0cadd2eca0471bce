//! Clusters whose processes are threads on the loopback interface, against one process.

use std::fmt::Write;
use std::net::TcpListener;
use std::thread;

use tripletide::hub::Definition;
use tripletide::{Cluster, Error, Input, Part, QueryParser, Report};

use super::for_each_seed;
use super::queries::{random_triples, stream};
use super::sharing::{knowledge, relatives, with_streams};
use crate::hub::Site;
use crate::support::{Case, EX, PREFIXES, events, show, turtle};

/// Does some work as process 0 of three, and gives how the others ended too.
fn lead<T>(
    inputs: impl Fn() -> Vec<Input> + Sync,
    work: impl FnOnce(Cluster) -> T,
) -> (T, [Result<(), Error>; 2]) {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let hosts = listeners.map(|listener| format!("{}\r\n", listener.local_addr().unwrap())).concat();
    let cluster = Cluster::read(Input::text("hosts", format!("\u{feff}# the three\n\n{hosts}"))).unwrap();
    thread::scope(|scope| {
        let (shared, inputs) = (&cluster, &inputs);
        let others = [1, 2].map(|process| scope.spawn(move || shared.assist(process, inputs())));
        (work(cluster.clone()), others.map(|other| other.join().unwrap()))
    })
}

fn replay(
    mut case: Case,
    workers: usize,
    inputs: impl Fn() -> Vec<Input> + Sync,
) -> Result<Vec<Report>, Error> {
    let (reports, others) = lead(inputs, |cluster| {
        (case.options.cluster, case.options.workers) = (Some(cluster), workers);
        case.replay().reports()
    });
    assert!(others.iter().all(|other| other.is_ok() == reports.is_ok()), "{others:?}");
    reports
}

#[test]
fn three_processes_report_what_one_does() {
    for_each_seed(25, |seed, random| {
        let (queries, data, reasons) =
            (relatives(random, 6), random_triples(random, 4, 12), random.one_in(2));
        let streams = ["s0", "s1"].map(|name| stream(random, name));
        let case = || with_streams(knowledge(&data, reasons), &queries, &streams);
        let reports = replay(case(), 1 + random.below(2), || case().into_inputs()).unwrap();
        assert_eq!(reports, case().replay().reports().unwrap(), "seed {seed}: {}", queries[0].1);
        !reports.is_empty()
    });
}

/// Enough N-Quads for every process to parse several chunks. Near the end, two names turn out to be the same.
fn long_stream(fault: &str) -> Input {
    let mut text = String::new();
    for number in 0..8000 {
        let time = format!("\"{number}\"^^<http://www.w3.org/2001/XMLSchema#integer>");
        writeln!(text, "_:e{number} <http://www.w3.org/ns/prov#generatedAtTime> {time} .").unwrap();
        writeln!(text, "<{EX}s{}> <{EX}v> {time} _:e{number} .", number % 50).unwrap();
        if number == 7000 {
            writeln!(text, "<{EX}s1> <http://www.w3.org/2002/07/owl#sameAs> <{EX}twin> _:e{number} .{fault}")
                .unwrap();
        }
    }
    Input::text("long.nq", text)
}

fn long_case(input: Input) -> Case {
    let query = "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON :stream [RANGE 4s STEP 1s] { WINDOW :w { :twin :w ?v } }";
    Case::default().ontology(":v rdfs:subPropertyOf :w").query(query).input("stream", input)
}

#[test]
fn processes_share_the_parsing_and_still_find_equal_names() {
    let reports = replay(long_case(long_stream("")), 1, || vec![long_stream("")]).unwrap();
    let sum =
        |close: i64| (close - 3999..=close).filter(|number| number % 50 == 1 && *number < 8000).sum::<i64>();
    assert_eq!(
        reports[6..].iter().map(show).collect::<Vec<_>>(),
        ["6: 0".into(), format!("7: {}", sum(7000)), format!("8: {}", sum(8000))]
    );
}

#[test]
fn long_steps_that_are_fed_ahead_report_the_same() {
    let case = || {
        let mut case = Case::default();
        for (emit, window) in [
            ("RSTREAM", "RANGE 5s STEP 5s"),
            ("ISTREAM", "RANGE 7s STEP 4s"),
            ("DSTREAM", "RANGE 3s STEP 4s"),
        ] {
            for (name, selection, rest) in
                [("a", "?s (SUM(?v) AS ?n)", "GROUP BY ?s"), ("b", "?v", "ORDER BY DESC(?v) LIMIT 3")]
            {
                let text = format!(
                    "REGISTER {emit} :{emit}{name} AS SELECT {selection} FROM STREAM :stream [{window}] {{ ?s :v ?v }} {rest}"
                );
                case = case.query(&text);
            }
        }
        case.input("stream", long_stream(""))
    };
    assert_eq!(replay(case(), 1, || vec![long_stream("")]).unwrap(), case().replay().reports().unwrap());
}

#[test]
fn a_fault_has_its_line_whoever_finds_it_and_copies_must_agree() {
    let message = |ours, theirs| {
        replay(long_case(long_stream(ours)), 1, || vec![long_stream(theirs)]).unwrap_err().to_string()
    };
    assert_eq!(message(" x", " x"), long_case(long_stream(" x")).replay().reports().unwrap_err().to_string());
    let copies = [" #a", " #b"].map(|comment| move || vec![long_stream(comment)]);
    let outcome = replay(long_case(copies[0]().remove(0)), 1, copies[1]);
    assert!(outcome.unwrap_err().to_string().contains("its copy of the file is not the same"));
}

#[test]
fn a_function_in_rust_is_refused_by_name() {
    let parser = QueryParser::new()
        .with_stream(format!("{EX}stream"), None)
        .with_function("urn:own", |terms| terms.first().cloned());
    let case = || {
        Case::default()
            .parsed(parser.parse("SELECT * { ?s ?p ?o FILTER <urn:own>(?o) }").unwrap())
            .stream("stream", &[(1, ":a :v 1")])
    };
    let error = replay(case(), 1, || case().into_inputs()).unwrap_err();
    assert!(error.to_string().contains("a function of your own"), "{error}");
}

#[test]
fn a_hub_sends_changed_data_to_the_others_and_stops_only_a_query_that_overruns_there() {
    let work = |cluster| {
        let site = Site::with(|options| (options.cluster, options.budget.rows) = (Some(cluster), 3000));
        let register = |name, pattern: &str| {
            let text = format!("{PREFIXES} SELECT (COUNT(*) AS ?n) {{ {pattern} }}");
            let window = Some("RANGE 10s STEP 10s".into());
            site.hub
                .register(
                    name,
                    Definition { stream: Some("s".into()), window, ..Definition::new(text) },
                    None,
                )
                .unwrap();
        };
        site.hub.load(&Part::Default, turtle("GRAPH :g { :a0 :in :room }"), false, None).unwrap();
        register("rooms", "?s :v ?v GRAPH :g { ?s :in ?room }");
        register("pairs", "?s :v ?v . ?t :v ?w . ?u :v ?x");
        let text: String = (0..60).map(|number| format!(":a{number} :v {number} . ")).collect();
        let mut all = events(&[(1, &text), (12, &text), (23, &text)]);
        let last = all.split_off(2);
        site.hub.push("s", all, None).unwrap();
        site.update("INSERT DATA { GRAPH :g { :a1 :in :room . :a2 :in :room } }");
        site.hub.push("s", last, None).unwrap();
        let reports: Vec<_> = site.numbered("rooms").iter().map(|numbered| show(&numbered.report)).collect();
        (reports, site.hub.describe("pairs").unwrap().stopped.unwrap())
    };
    let ((reports, stopped), others) = lead(Vec::new, work);
    assert!(reports == ["10: 1", "20: 3"] && stopped.contains("state budget"), "{reports:?} {stopped}");
    assert!(others.iter().all(Result::is_ok));
}
