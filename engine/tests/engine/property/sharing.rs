//! Random queries over the same windows that come and go, against each of them alone.

use tripletide::hub::{Definition, StreamSettings};
use tripletide::{
    Change, Engine, EngineOptions, Event, Part, Query, QueryParser, Report, Span, Subscription,
};

use super::durability::shown;
use super::generator::Generator;
use super::queries::{random_triples, stream};
use super::selectors::vary;
use super::windows::Kind;
use super::{Random, for_each_seed};
use crate::hub::Site;
use crate::support::{Case, EX, PREFIXES, triples, turtle};

const ONTOLOGY: &str = ":p rdfs:subPropertyOf :q . :q owl:inverseOf :r";

/// The clauses before and after the windows' declarations.
fn shape(random: &mut Random, windows: usize) -> (String, String) {
    let (select, rest) = Generator { random, windows, fresh: 0 }.query();
    let simple = random.pick(&["?x :p ?y", "?x :v ?z FILTER ( ?z > 0 )", ":a :q ?y . ?y :v ?z", "?x :p :b"]);
    let simple =
        if windows == 0 { format!("{{ {simple} }}") } else { format!("{{ WINDOW :w0 {{ {simple} }} }}") };
    match random.below(10) {
        0 => ("ASK".into(), simple),
        1 => ("CONSTRUCT { ?x :p :a . :b :v ?z }".into(), simple),
        2 => ("SELECT ?x ?y (NOW() AS ?now)".into(), simple),
        3 => ("SELECT (COUNT(*) AS ?n)".into(), simple),
        4 => ("SELECT ?x ?y ?z".into(), simple),
        5 if !rest.contains("GROUP") && !rest.contains("HAVING") && !rest.contains("ORDER") => {
            ("ASK".into(), rest)
        }
        _ => (select, rest),
    }
}

/// Queries of a few shapes, and their texts.
pub(super) fn relatives(random: &mut Random, count: usize) -> Vec<(Query, String)> {
    let is_plain = random.one_in(3);
    let windows =
        if is_plain { Vec::new() } else { random.some(1, 2, |random| (Kind::any(random), random.below(2))) };
    let shapes = random.some(1, 3, |random| shape(random, windows.len()));
    let declare = |(number, (kind, stream)): (usize, &(Kind, usize))| {
        format!("FROM NAMED WINDOW :w{number} ON :s{stream} [{}] ", kind.text())
    };
    let declarations: String = windows.iter().enumerate().map(declare).collect();
    let operator = random.pick(&["RSTREAM", "RSTREAM", "ISTREAM", "DSTREAM"]);
    let relative = |number| {
        let operator = if random.one_in(8) { "RSTREAM" } else { operator };
        let register = if is_plain { String::new() } else { format!("REGISTER {operator} :q{number} AS") };
        let (form, rest) = &shapes[random.below(shapes.len())];
        let text =
            format!("{PREFIXES}{register} {} {declarations} {}", vary(form, random), vary(rest, random));
        let parser = QueryParser::new().with_name(format!("q{number}")).with_stream(format!("{EX}s0"), None);
        (parser.parse(&text).unwrap_or_else(|error| panic!("{error}")), text)
    };
    (0..count).map(relative).collect()
}

pub(super) fn knowledge(data: &str, reasons: bool) -> Case {
    let case = Case::default().data(data);
    if reasons { case.ontology(ONTOLOGY) } else { case }
}

enum Step {
    Push(usize, Event),
    Insert(String),
    Register(usize),
    Remove(usize),
}

struct History {
    queries: Vec<(Query, String)>,
    data: String,
    reasons: bool,
    steps: Vec<Step>,
}

impl History {
    fn new(random: &mut Random) -> Self {
        let (queries, data, reasons) =
            (relatives(random, 14), random_triples(random, 4, 12), random.one_in(3));
        let mut events: Vec<_> = (0..2)
            .flat_map(|number| {
                stream(random, &format!("s{number}")).into_iter().map(move |(event, _)| (number, event))
            })
            .collect();
        events.sort_by_key(|(_, event)| event.time);
        let late = random.below(events.len() - 2);
        events[late..late + 3].rotate_left(1);
        let mut steps: Vec<_> = events.into_iter().map(|(stream, event)| Step::Push(stream, event)).collect();
        let middle = random.below(steps.len() / 2);
        steps.splice(middle..middle, (6..11).map(Step::Register));
        let others = (11..14).map(Step::Register).chain([Step::Insert(random_triples(random, 1, 3))]);
        for step in others.chain(random.some(0, 8, |random| Step::Remove(random.below(14)))) {
            steps.insert(random.below(steps.len()), step);
        }
        steps.splice(..0, (0..6).map(Step::Register));
        Self { queries, data, reasons, steps }
    }

    /// The reports of the queries that are chosen.
    fn in_engine(&self, workers: usize, only: Option<usize>, finishes: bool) -> Vec<Vec<Report>> {
        let options = EngineOptions { workers, ..EngineOptions::default() };
        let engine = Engine::with_options(knowledge(&self.data, self.reasons).knowledge, &options).unwrap();
        let mut subscriptions: Vec<Option<Subscription>> = self.queries.iter().map(|_| None).collect();
        let mut reports = vec![Vec::new(); self.queries.len()];
        let mut end = |number: usize, subscription: Option<Subscription>| {
            reports[number].extend(subscription.iter().flat_map(Subscription::ready).map(Result::unwrap));
        };
        for step in &self.steps {
            match step {
                Step::Push(stream, event) => {
                    _ = engine.push(&format!("{EX}s{stream}"), [event.clone()]).unwrap()
                }
                Step::Insert(text) => {
                    let insert = triples(text).into_iter().map(|triple| (Part::Default, triple)).collect();
                    engine.update(Change { insert, ..Change::default() }).unwrap();
                }
                Step::Register(number) if only.is_none_or(|only| only == *number) => {
                    subscriptions[*number] = Some(engine.register(&self.queries[*number].0).unwrap());
                }
                Step::Register(_) => {}
                Step::Remove(number) => {
                    engine.sync().unwrap();
                    end(*number, subscriptions[*number].take());
                }
            }
        }
        if finishes { engine.finish() } else { engine.sync() }.unwrap();
        subscriptions.into_iter().enumerate().for_each(|(number, subscription)| end(number, subscription));
        reports
    }

    /// The reports of all the queries, in a hub that is restarted at random.
    fn in_hub(&self, random: &mut Random) -> Vec<Vec<Report>> {
        let mut site = Site::with(|options| {
            options.streams = StreamSettings { lateness: Span::ZERO, ..StreamSettings::default() };
            options.workers = 1 + random.below(2);
        });
        site.hub.load(&Part::Default, turtle(&self.data), false, None).unwrap();
        self.reasons.then(|| site.hub.load(&Part::Ontology, turtle(ONTOLOGY), true, None).unwrap());
        let mut reports = vec![Vec::new(); self.queries.len()];
        let mut end = |number: usize, site: &Site| {
            let name = format!("q{number}");
            if site.hub.describe(&name).is_ok() {
                reports[number].extend(site.numbered(&name).into_iter().map(|numbered| numbered.report));
                site.hub.unregister(&name).unwrap();
            }
        };
        for step in &self.steps {
            match step {
                Step::Push(stream, event) => {
                    _ = site.hub.push(&format!("{EX}s{stream}"), vec![event.clone()], None).unwrap()
                }
                Step::Insert(text) => site.update(&format!("INSERT DATA {{ {text} }}")),
                Step::Register(number) => {
                    let (query, text) = &self.queries[*number];
                    let definition = Definition {
                        stream: query.is_plain().then(|| format!("{EX}s0")),
                        ..Definition::new(text)
                    };
                    site.hub.register(&format!("q{number}"), definition, None).unwrap();
                }
                Step::Remove(number) => end(*number, &site),
            }
            match random.below(16) {
                0 => site.restart(),
                1 => site.crash(),
                _ => {}
            }
        }
        (0..self.queries.len()).for_each(|number| end(number, &site));
        reports
    }
}

#[test]
fn reports_are_the_same_alone_as_among_others_that_come_and_go() {
    for_each_seed(50, |seed, random| {
        let history = History::new(random);
        let together = history.in_engine(1 + random.below(2), None, true);
        for (number, reports) in together.iter().enumerate() {
            let alone = history.in_engine(1, Some(number), true).swap_remove(number);
            assert_eq!(*reports, alone, "seed {seed}, query {number}: {}", history.queries[number].1);
        }
        together.iter().any(|reports| !reports.is_empty())
    });
}

#[test]
fn so_are_they_in_a_hub_that_restarts() {
    for_each_seed(30, |seed, random| {
        let history = History::new(random);
        let together = history.in_hub(random);
        for (number, reports) in together.iter().enumerate() {
            let alone = history.in_engine(1, Some(number), false).swap_remove(number);
            assert_eq!(
                shown(reports.clone()),
                shown(alone),
                "seed {seed}, query {number}: {}",
                history.queries[number].1
            );
        }
        together.iter().any(|reports| !reports.is_empty())
    });
}

/// A case with some queries, on the streams `:s0` and `:s1`.
pub(super) fn with_streams(
    case: Case,
    queries: &[(Query, String)],
    streams: &[Vec<(Event, String)>; 2],
) -> Case {
    let case = queries.iter().fold(case, |case, (query, _)| case.parsed(query.clone()));
    ["s0", "s1"].into_iter().zip(streams).fold(case, |case, (name, events)| {
        let events: Vec<_> =
            events.iter().map(|(event, text)| (event.time.micros() / 1_000_000, &**text)).collect();
        case.stream(name, &events)
    })
}

#[test]
fn a_replay_interleaves_shared_reports_as_it_does_separate_ones() {
    for_each_seed(40, |seed, random| {
        let (queries, data, reasons) =
            (relatives(random, 9), random_triples(random, 4, 12), random.one_in(3));
        let streams = ["s0", "s1"].map(|name| stream(random, name));
        let replay = |queries: &[(Query, String)]| {
            with_streams(knowledge(&data, reasons), queries, &streams).replay().reports().unwrap()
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
