//! Random queries over random streams, against spareval on each window's content.

use oxrdf::{Dataset, GraphName, NamedNode};
use spareval::{QueryEvaluator, QueryResults};
use spargebra::SparqlParser;
use tripletide::{Change, Engine, EngineOptions, Event, Knowledge, Part, Row, Term, Triple};

use super::generator::{Generator, triple};
use super::windows::{Kind, Window, as_text, closes, reports};
use super::{Random, for_each_seed};
use crate::support::{Case, EX, PREFIXES, ex, query, second, triples, turtle};

pub(super) fn add(dataset: &mut Dataset, triples: &[Triple], graph: Option<&Term>) {
    let graph = graph.map_or(GraphName::DefaultGraph, |name| NamedNode::new_unchecked(name.lexical()).into());
    for [subject, predicate, object] in
        triples.iter().map(|triple| triple.each_ref().map(|term| term.to_oxrdf().unwrap()))
    {
        dataset
            .insert(&oxrdf::Triple::from_terms(subject, predicate, object).unwrap().in_graph(graph.clone()));
    }
}

pub(super) fn evaluate(sparql: &spargebra::Query, dataset: &Dataset) -> Vec<String> {
    let QueryResults::Solutions(solutions) =
        QueryEvaluator::new().without_optimizations().prepare(sparql).execute(dataset).unwrap()
    else {
        unreachable!()
    };
    let row = |solution: spareval::QuerySolution| {
        solution.values().iter().map(|term| term.as_ref().map_or(Term::UNBOUND, Term::from)).collect::<Row>()
    };
    solutions.map(|solution| format!("{:?}", row(solution.unwrap()))).collect()
}

fn oracle_query(select: &str, rest: &str) -> spargebra::Query {
    SparqlParser::new().parse_query(&format!("{PREFIXES} {select} {}", Generator::for_oracle(rest))).unwrap()
}

pub(super) fn random_triples(random: &mut Random, least: usize, most: usize) -> String {
    random.some(least, most, triple).join(" ")
}

/// Events in order of time and name, which repeat triples and spread stars over several.
pub(super) fn stream(random: &mut Random, name: &str) -> Vec<(Event, String)> {
    let mut times = random.some(3, 14, |random| 10 + random.below(14) as i64);
    times.sort_unstable();
    let event = |(number, time)| {
        let text = random_triples(random, 1, 6);
        (Event { name: ex(&format!("{name}e{number}")), time: second(time), triples: triples(&text) }, text)
    };
    (10..).zip(times).map(event).collect()
}

#[test]
fn windowed_queries_equal_reevaluation() {
    for_each_seed(400, |seed, random| {
        let streams = [stream(random, "s0"), stream(random, "s1")];
        let windows = random.some(1, 2, |random| (Kind::any(random), random.below(2)));
        let (select, rest) = Generator { random, windows: windows.len(), fresh: 0 }.query();
        let operator = random.pick(&["RSTREAM", "RSTREAM", "ISTREAM", "DSTREAM"]);
        let declare = |(number, (kind, stream)): (usize, &(Kind, usize))| {
            format!("FROM NAMED WINDOW :w{number} ON :s{stream} [{}] ", kind.text())
        };
        let text = format!(
            "REGISTER {operator} :q AS {select} {} {rest}",
            windows.iter().enumerate().map(declare).collect::<String>()
        );
        let (data, drain, workers) = (random_triples(random, 4, 12), random.one_in(3), 1 + random.below(3));

        let times = |stream: usize| {
            streams[stream].iter().map(|(event, _)| event.time.micros() / 1_000_000).collect()
        };
        let defined: Vec<_> =
            windows.iter().map(|(kind, stream)| Window { kind: *kind, times: times(*stream) }).collect();
        let (sparql, stored) = (oracle_query(&select, &rest), triples(&data));
        let results = closes(&defined, drain).into_iter().map(|(time, contents)| {
            let mut dataset = Dataset::new();
            add(&mut dataset, &stored, None);
            for (number, content) in contents.iter().enumerate() {
                let window = ex(&format!("w{number}"));
                for (event, _) in content.iter().map(|position| &streams[windows[number].1][*position]) {
                    add(&mut dataset, &event.triples, Some(&window));
                    add(&mut dataset, &event.triples, Some(&event.name));
                    add(&mut dataset, &[[event.name.clone(), ex("in"), window.clone()]], Some(&ex("events")));
                }
            }
            (time, evaluate(&sparql, &dataset))
        });
        let expected = reports(operator, results);

        let mut case = Case::default().query(&text).data(&data);
        (case.options.workers, case.options.drain) = (workers, drain);
        let actual = if seed % 2 == 0 {
            // As files, with the statements in any order.
            for (number, stream) in streams.iter().enumerate() {
                let statements = |(event, text): &(Event, String)| {
                    [
                        format!("{} {{ {text} }}\n", event.name),
                        format!("{} prov:generatedAtTime '{}' .\n", event.name, event.time),
                    ]
                };
                let mut statements: Vec<_> = stream.iter().flat_map(statements).collect();
                statements.sort_by_cached_key(|_| random.below(1000));
                case = case.input(&format!("s{number}"), turtle(&statements.concat()));
            }
            case.replay().reports().unwrap()
        } else {
            // Pushed, with the two streams interleaved, and disorder within the lateness.
            let lateness = std::time::Duration::from_secs(4);
            let engine =
                Engine::with_options(case.knowledge, &EngineOptions { workers, drain, lateness }).unwrap();
            let subscription = engine.register(&query(&text)).unwrap();
            let delays = random.some(30, 30, |random| random.below(4) as i64 * 1_000_000);
            let mut arrivals: Vec<_> = (0..2)
                .flat_map(|number| streams[number].iter().map(move |(event, _)| (number, event)))
                .collect();
            arrivals.sort_by_key(|(_, event)| {
                event.time.micros() + delays[event.time.micros() as usize / 1_000_000]
            });
            for (number, event) in arrivals {
                assert_eq!(engine.push(&format!("{EX}s{number}"), [event.clone()]).unwrap().late, 0);
            }
            engine.finish().unwrap();
            subscription.collect::<Result<_, _>>().unwrap()
        };
        let shown: Vec<Vec<_>> = streams
            .iter()
            .map(|stream| {
                stream.iter().map(|(event, text)| (event.time.micros() / 1_000_000, text)).collect()
            })
            .collect();
        assert_eq!(
            as_text(&actual),
            expected,
            "seed {seed}, {workers} workers, drain {drain}\n{text}\nstatic: {data}\n{shown:?}"
        );
        !expected.is_empty()
    });
}

#[test]
fn live_views_and_one_shot_queries_equal_reevaluation() {
    for_each_seed(300, |seed, random| {
        let (select, rest) = Generator { random, windows: 0, fresh: 0 }.query();
        let (ours, sparql) = (query(&format!("{select} {rest}")), oracle_query(&select, &rest));
        let mut stored = triples(&random_triples(random, 1, 10));
        let mut knowledge = Knowledge::new();
        knowledge.insert(Part::Default, stored.clone());
        let engine = Engine::with_options(
            knowledge,
            &EngineOptions { workers: 1 + random.below(2), ..EngineOptions::default() },
        )
        .unwrap();
        let view = engine.register(&ours).unwrap();
        let (mut rows, mut has_rows) = (Vec::new(), false);
        for _ in 0..6 {
            for report in view.ready().map(Result::unwrap) {
                rows.extend(report.rows.iter().map(|row| format!("{row:?}")));
                for removed in report.removed.unwrap().iter().map(|row| format!("{row:?}")) {
                    rows.swap_remove(rows.iter().position(|row| *row == removed).unwrap());
                }
            }
            let mut dataset = Dataset::new();
            add(&mut dataset, &stored, None);
            let mut expected = evaluate(&sparql, &dataset);
            expected.sort();
            rows.sort();
            assert_eq!(rows, expected, "the view, seed {seed}\n{select} {rest}\n{stored:?}");
            assert_eq!(
                as_text(&[engine.query(&ours).unwrap()])[0].1,
                expected,
                "the one-shot query, seed {seed}\n{select} {rest}\n{stored:?}"
            );
            has_rows |= !rows.is_empty();

            let deleted: Vec<_> = stored.iter().filter(|_| random.one_in(4)).cloned().collect();
            let inserted = triples(&random_triples(random, 1, 5));
            stored.retain(|triple| !deleted.contains(triple));
            stored.extend(inserted.clone());
            let [delete, insert] = [deleted, inserted]
                .map(|triples| triples.into_iter().map(|triple| (Part::Default, triple)).collect());
            engine.update(Change { delete, insert, rules: None }).unwrap();
        }
        has_rows
    });
}
