//! Random queries of one shape that come and go, against each of them alone.

use tripletide::{Change, Engine, EngineOptions, Event, Part, Query, QueryParser, Report, Subscription};

use super::generator::Generator;
use super::queries::{random_triples, stream};
use super::selectors::vary;
use super::windows::Kind;
use super::{Random, for_each_seed};
use crate::support::{Case, EX, PREFIXES, triples};

/// Queries that mostly differ only in constants, and their texts.
fn relatives(random: &mut Random, count: usize) -> Vec<(Query, String)> {
    let is_plain = random.one_in(3);
    let windows =
        if is_plain { Vec::new() } else { random.some(1, 2, |random| (Kind::any(random), random.below(2))) };
    let (select, rest) = Generator { random, windows: windows.len(), fresh: 0 }.query();
    let declare = |(number, (kind, stream)): (usize, &(Kind, usize))| {
        format!("FROM NAMED WINDOW :w{number} ON :s{stream} [{}] ", kind.text())
    };
    let declarations: String = windows.iter().enumerate().map(declare).collect();
    let operator = random.pick(&["RSTREAM", "RSTREAM", "ISTREAM", "DSTREAM"]);
    let relative = |number| {
        let operator = if random.one_in(8) { "RSTREAM" } else { operator };
        let register = if is_plain { String::new() } else { format!("REGISTER {operator} :q{number} AS") };
        let text = format!("{register} {select} {declarations} {}", vary(&rest, random));
        let parser = QueryParser::new().with_name(format!("q{number}")).with_stream(format!("{EX}s0"), None);
        (parser.parse(&format!("{PREFIXES}{text}")).unwrap_or_else(|error| panic!("{error}")), text)
    };
    (0..count).map(relative).collect()
}

fn knowledge(data: &str, reasons: bool) -> Case {
    let case = Case::default().data(data);
    if reasons { case.ontology(":p rdfs:subPropertyOf :q . :q owl:inverseOf :r") } else { case }
}

enum Step {
    Push(usize, Event),
    Insert(String),
    Register(usize),
    Remove(usize),
}

/// The reports of the queries that are chosen.
fn run(
    case: Case,
    workers: usize,
    steps: &[Step],
    queries: &[(Query, String)],
    only: Option<usize>,
) -> Vec<Vec<Report>> {
    let engine =
        Engine::with_options(case.knowledge, &EngineOptions { workers, ..EngineOptions::default() }).unwrap();
    let mut subscriptions: Vec<Option<Subscription>> = queries.iter().map(|_| None).collect();
    let mut reports = vec![Vec::new(); queries.len()];
    let mut end = |number: usize, subscription: Option<Subscription>| {
        reports[number].extend(subscription.iter().flat_map(Subscription::ready).map(Result::unwrap));
    };
    for step in steps {
        match step {
            Step::Push(stream, event) => _ = engine.push(&format!("{EX}s{stream}"), [event.clone()]).unwrap(),
            Step::Insert(text) => {
                let insert = triples(text).into_iter().map(|triple| (Part::Default, triple)).collect();
                engine.update(Change { insert, ..Change::default() }).unwrap();
            }
            Step::Register(number) if only.is_none_or(|only| only == *number) => {
                subscriptions[*number] = Some(engine.register(&queries[*number].0).unwrap());
            }
            Step::Register(_) => {}
            Step::Remove(number) => {
                engine.sync().unwrap();
                end(*number, subscriptions[*number].take());
            }
        }
    }
    engine.finish().unwrap();
    subscriptions.into_iter().enumerate().for_each(|(number, subscription)| end(number, subscription));
    reports
}

#[test]
fn reports_are_the_same_alone_as_among_others_that_come_and_go() {
    for_each_seed(50, |seed, random| {
        let (queries, data, reasons) =
            (relatives(random, 12), random_triples(random, 4, 12), random.one_in(3));
        let mut events: Vec<_> = (0..2)
            .flat_map(|number| {
                stream(random, &format!("s{number}")).into_iter().map(move |(event, _)| (number, event))
            })
            .collect();
        events.sort_by_key(|(_, event)| event.time);
        let mut steps: Vec<_> = events.into_iter().map(|(stream, event)| Step::Push(stream, event)).collect();
        let middle = random.below(steps.len());
        steps.splice(middle..middle, (6..11).map(Step::Register));
        let others = [Step::Register(11), Step::Insert(random_triples(random, 1, 3))];
        for step in others.into_iter().chain(random.some(0, 5, |random| Step::Remove(random.below(12)))) {
            steps.insert(random.below(steps.len()), step);
        }
        steps.splice(..0, (0..6).map(Step::Register));

        let together = run(knowledge(&data, reasons), 1 + random.below(2), &steps, &queries, None);
        for (number, reports) in together.iter().enumerate().skip(2) {
            let alone = run(knowledge(&data, reasons), 1, &steps, &queries, Some(number)).swap_remove(number);
            assert_eq!(*reports, alone, "seed {seed}, query {number}: {}", queries[number].1);
        }
        together.iter().skip(2).any(|reports| !reports.is_empty())
    });
}

#[test]
fn a_replay_interleaves_shared_reports_as_it_does_separate_ones() {
    for_each_seed(40, |seed, random| {
        let (queries, data) = (relatives(random, 7), random_triples(random, 4, 12));
        let streams = ["s0", "s1"].map(|name| (name, stream(random, name)));
        let replay = |queries: &[(Query, String)]| {
            let case =
                queries.iter().fold(knowledge(&data, false), |case, (query, _)| case.parsed(query.clone()));
            let case = streams.iter().fold(case, |case, (name, events)| {
                let events: Vec<_> =
                    events.iter().map(|(event, text)| (event.time.micros() / 1_000_000, &**text)).collect();
                case.stream(name, &events)
            });
            case.replay().reports().unwrap()
        };
        let together = replay(&queries);
        let place =
            |report: &Report| queries.iter().position(|(query, _)| query.name() == report.heading.query);
        for (number, query) in queries.chunks(1).enumerate() {
            let own: Vec<_> =
                together.iter().filter(|report| place(report) == Some(number)).cloned().collect();
            assert_eq!(own, replay(query), "seed {seed}: {}", query[0].1);
        }
        if queries[0].0.windows().iter().all(|window| window.extent.is_timed()) {
            assert!(together.is_sorted_by_key(|report| (report.time, place(report))), "seed {seed}");
        }
        !together.is_empty()
    });
}
