//! A hub that is restarted at random, against one that is not, and against an engine in memory.

use std::time::Duration;

use tripletide::hub::{Definition, StreamSettings};
use tripletide::{Change, Engine, EngineOptions, Event, Knowledge, Part, Query, Report, Span};

use super::generator::{Generator, triple};
use super::windows::Kind;
use super::{Random, for_each_seed};
use crate::hub::Site;
use crate::support::{EX, PREFIXES, ex, second, triples, turtle};

const ONTOLOGY: &str = ":p a owl:TransitiveProperty . :q rdfs:subPropertyOf :p";
/// What the generator does not write. The first two have values that last as long as a row.
const OTHER_QUERIES: [&str; 5] = [
    "SELECT ?x (STRUUID() AS ?id) $ WHERE { WINDOW :w0 { ?x :p ?y } ?y :q ?z }",
    "CONSTRUCT { ?x :has [ :v ?z ] } $ WHERE { WINDOW :w0 { ?x :v ?z } }",
    "SELECT * $ WHERE { WINDOW :w0 { { ?x :v ?z } NOT FOLLOWED BY { ?x :q ?y } WITHIN PT2S } }",
    "SELECT * $ WHERE { WINDOW :w0 { { ?x :v ?z } SEQ { ?x :q ?y } } }",
    "SELECT ?x (NOW() AS ?now) $ WHERE { WINDOW :w0 { ?x :q ?y } }",
];

enum Step {
    Push(String, Vec<Event>),
    Advance(String, i64),
    Update { deletes: bool, triple: String },
}

fn steps(random: &mut Random) -> Vec<Step> {
    let (mut time, mut number) = (10, 0);
    let mut steps = random.some(6, 20, |random| {
        let stream = format!("{EX}s{}", random.below(2));
        let mut event = |random: &mut Random| {
            (time, number) = (time + random.below(2) as i64, number + 1);
            let stamp = time - if random.one_in(4) { random.below(5) as i64 } else { 0 };
            Event {
                name: ex(&format!("e{number}")),
                time: second(stamp),
                triples: triples(&random.some(1, 5, triple).join(" ")),
            }
        };
        match random.below(8) {
            0 | 1 => Step::Update { deletes: random.one_in(2), triple: triple(random) },
            2 => Step::Advance(stream, time),
            _ => Step::Push(stream, random.some(1, 4, &mut event)),
        }
    });
    steps.extend([0, 1].map(|stream| Step::Advance(format!("{EX}s{stream}"), time + 12)));
    steps
}

/// The query, and whether an engine's values for it change when the static data does.
fn any_query(random: &mut Random) -> (String, bool) {
    let windows = random.some(1, 2, |random| (Kind::any(random), random.below(2)));
    let declared: String = (0..)
        .zip(&windows)
        .map(|(number, (kind, stream))| {
            format!("FROM NAMED WINDOW :w{number} ON :s{stream} [{}] ", kind.text())
        })
        .collect();
    let other = random.below(3 * OTHER_QUERIES.len());
    let text = OTHER_QUERIES.get(other).map_or_else(
        || {
            let (select, rest) = Generator { random, windows: windows.len(), fresh: 0 }.query();
            format!("{select} {declared} {rest}")
        },
        |text| text.replace('$', &declared),
    );
    (format!("REGISTER {} :q AS {text}", random.pick(&["RSTREAM", "ISTREAM", "DSTREAM"])), other < 2)
}

pub(super) fn shown(reports: impl IntoIterator<Item = Report>) -> Vec<String> {
    reports
        .into_iter()
        .map(|report| format!("{} {} {:?} {:?}", report.time, report.ordinal, report.windows, report.rows))
        .collect()
}

#[test]
fn restarts_change_no_report() {
    for_each_seed(100, |seed, random| {
        let ((text, is_seeded), steps) = (any_query(random), steps(random));
        let (data, lateness) =
            (random.some(4, 10, triple).join(" "), Duration::from_secs(random.below(3) as u64));
        let reasons = random.one_in(3);

        let mut knowledge = Knowledge::new();
        knowledge.load_data(turtle(&data), None).unwrap();
        reasons.then(|| knowledge.load_ontology(turtle(ONTOLOGY)).unwrap());
        let engine =
            Engine::with_options(knowledge, &EngineOptions { lateness, ..EngineOptions::default() }).unwrap();
        let parsed = Query::parse(&format!("{PREFIXES}{text}"));
        let Some(expected) = parsed.ok().and_then(|query| engine.register(&query).ok()) else { return false };
        for step in &steps {
            match step {
                Step::Push(stream, events) => _ = engine.push(stream, events.clone()).unwrap(),
                Step::Advance(stream, time) => engine.advance(stream, second(*time)).unwrap(),
                Step::Update { deletes, triple } => {
                    let changed = vec![(Part::Default, triples(triple).remove(0))];
                    let (delete, insert) =
                        if *deletes { (changed, Vec::new()) } else { (Vec::new(), changed) };
                    engine.update(Change { delete, insert, rules: None }).unwrap();
                }
            }
        }
        engine.sync().unwrap();
        let expected = shown(expected.ready().map(Result::unwrap));

        let mut run = |is_disturbed: bool| {
            let mut site = Site::with(|options| {
                options.streams =
                    StreamSettings { lateness: Span::from(lateness), ..StreamSettings::default() }
            });
            site.hub.load(&Part::Default, turtle(&data), false, None).unwrap();
            reasons.then(|| site.hub.load(&Part::Ontology, turtle(ONTOLOGY), true, None).unwrap());
            site.hub.register("q", Definition::new(format!("{PREFIXES}{text}")), None).unwrap();
            for step in &steps {
                match step {
                    Step::Push(stream, events) if is_disturbed => {
                        events
                            .chunks(1 + random.below(2))
                            .for_each(|events| _ = site.hub.push(stream, events.into(), None).unwrap());
                    }
                    Step::Push(stream, events) => _ = site.hub.push(stream, events.clone(), None).unwrap(),
                    Step::Advance(stream, time) => site.hub.advance(stream, second(*time)).unwrap(),
                    Step::Update { deletes, triple } => site.update(&format!(
                        "{} DATA {{ {triple} }}",
                        if *deletes { "DELETE" } else { "INSERT" }
                    )),
                }
                match random.below(if is_disturbed { 6 } else { 1 }) {
                    1 => site.restart(),
                    2 => site.crash(),
                    _ => {}
                }
            }
            shown(site.numbered("q").into_iter().map(|numbered| numbered.report))
        };
        let disturbed = run(true);
        assert_eq!(disturbed, if is_seeded { run(false) } else { expected }, "seed {seed}: {text}");
        !disturbed.is_empty()
    });
}
