//! The semantic space, with the selector and the agents of the `tasks` example.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use oxigraph::io::{RdfFormat, RdfParser};
use oxigraph::sparql::{QueryResults, SparqlEvaluator};
use oxigraph::store::Store;
use oxrdf::NamedNode;
use serde_json::json;
use tempfile::TempDir;
use tripletide::Input;
use tripletide::hub::{Hub, HubOptions};
use tripletide::space::{Action, ContainerSettings, FOREVER, NewEntry, Operation, Selector, Space};

use crate::print_heading;
use crate::server::process::{Server, processor_time};

const HARDEST: &str = include_str!("../../engine/examples/tasks/hardest.rq");
const ONTOLOGY: &str = include_str!("../../engine/examples/tasks/skills.ttl");
const PREFIX: &str = "PREFIX t: <http://example.org/tasks#>";
/// The hardest task that each agent can do has the needs in the same place.
const SKILLS: [&str; 3] = ["t:cutting, t:flaming1", "t:cutting, t:spraying2", "t:spraying1"];
const NEEDS: [&str; 3] = ["t:flaming, t:cutting", "t:cutting, t:spraying", "t:spraying"];
const ROUNDS: usize = 3000;
const WAITERS: usize = 10_000;

fn task(number: usize) -> String {
    format!("{PREFIX} t:task{number} a t:Task ; t:requiresSkill {} .", NEEDS[number % 3])
}

fn agent(skills: &str) -> String {
    format!("{PREFIX} [] t:hasSkill {skills} .")
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

/// Somewhere to keep tasks, numbered from 0.
trait Tasks {
    fn write(&self, numbers: &[usize]) -> Result<()>;
    /// The root of the task taken, somewhere in a text.
    fn take(&self, agent: usize) -> Result<String>;

    /// The seconds of the first take by each agent together, and the mean of later ones. A task is written
    /// before each of those, so that there is always something new to match.
    fn time(&self, size: usize, rounds: usize) -> Result<(f64, f64)> {
        (0..size).collect::<Vec<_>>().chunks(1000).try_for_each(|numbers| self.write(numbers))?;
        let take = |round: usize| {
            let answer = self.take(round % 3)?;
            let digits = answer
                .split("#task")
                .nth(1)
                .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
            ensure!(
                digits.context("no task")?.parse::<usize>()? % 3 == round % 3,
                "not the hardest: {answer}"
            );
            Ok(())
        };
        let (first, mut later) = (seconds(|| (0..3).try_for_each(take))?, 0.0);
        for round in size..size + rounds {
            self.write(&[round])?;
            later += seconds(|| take(round))?;
        }
        Ok((first, later / rounds as f64))
    }
}

struct Library {
    space: Space,
    selectors: Vec<Selector>,
    _directory: TempDir,
}

fn hardest_for(skills: &str) -> Result<Selector> {
    Ok(Selector::semantic(HARDEST).with_context_text(&agent(skills))?)
}

impl Library {
    fn new(durable: bool) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let space = Hub::open(directory.path(), HubOptions::default())?.space();
        space.create("tasks", ContainerSettings { durable, max_size: None })?;
        space.set_ontology("tasks", Input::text("skills.ttl", ONTOLOGY))?;
        let selectors = SKILLS.into_iter().map(hardest_for).collect::<Result<_>>()?;
        Ok(Self { space, selectors, _directory: directory })
    }
}

impl Tasks for Library {
    fn write(&self, numbers: &[usize]) -> Result<()> {
        let entries = numbers.iter().map(|number| NewEntry::parse(&task(*number)));
        Ok(self.space.write("tasks", entries.collect::<Result<Vec<_>, _>>()?, Duration::ZERO).map(drop)?)
    }

    fn take(&self, agent: usize) -> Result<String> {
        let taken = self.space.take("tasks", [self.selectors[agent].clone()], Duration::ZERO)?;
        Ok(taken.first().context("no task")?.root.to_string())
    }
}

impl Tasks for Server {
    fn write(&self, numbers: &[usize]) -> Result<()> {
        let entries: Vec<_> = numbers.iter().map(|number| json!({"value": task(*number)})).collect();
        self.call("POST /containers/tasks/write", json!({"entries": entries}).to_string()).map(drop)
    }

    fn take(&self, number: usize) -> Result<String> {
        let selector = json!({"semantic": HARDEST, "context": agent(SKILLS[number])});
        self.call("POST /containers/tasks/take", json!({"selectors": [selector]}).to_string())
    }
}

/// The baseline: spareval over Oxigraph's store in memory, with the ontology closed and the queries parsed once.
struct Rerun {
    store: Store,
    queries: Vec<oxigraph::sparql::PreparedSparqlQuery>,
}

impl Rerun {
    fn new() -> Result<Self> {
        let (store, mut queries) = (Store::new()?, Vec::new());
        store.load_from_slice(RdfFormat::Turtle, ONTOLOGY)?;
        store.update(&format!(
            "{PREFIX} INSERT {{ GRAPH <urn:o> {{ ?a t:superSkillOf ?b }} }} WHERE {{ ?b t:subSkillOf* ?a }}"
        ))?;
        for (number, skills) in SKILLS.into_iter().enumerate() {
            let context = NamedNode::new(format!("urn:agent{number}"))?;
            let text = HARDEST.replace("?ontology", "<urn:o>").replace("?context", &context.to_string());
            queries.push(SparqlEvaluator::new().parse_query(&format!("{text} LIMIT 1"))?);
            let parser = RdfParser::from_format(RdfFormat::Turtle).with_default_graph(context);
            store.load_from_slice(parser, &agent(skills))?;
        }
        Ok(Self { store, queries })
    }
}

impl Tasks for Rerun {
    fn write(&self, numbers: &[usize]) -> Result<()> {
        numbers
            .iter()
            .try_for_each(|number| Ok(self.store.load_from_slice(RdfFormat::Turtle, &task(*number))?))
    }

    fn take(&self, agent: usize) -> Result<String> {
        let QueryResults::Solutions(mut rows) =
            self.queries[agent].clone().on_store(&self.store).execute()?
        else {
            bail!("not a SELECT")
        };
        let root = rows.next().context("no task")??["entry"].to_string();
        self.store.update(&format!("DELETE WHERE {{ {root} ?p ?o }}"))?;
        Ok(root)
    }
}

fn takes() -> Result<()> {
    print_heading(&[
        "Entries",
        "Take, in memory",
        "Durable",
        "In memory, over HTTP",
        "spareval",
        "First takes",
    ]);
    for size in [1000, 100_000] {
        let (first, in_memory) = Library::new(false)?.time(size, ROUNDS)?;
        let (_, durable) = Library::new(true)?.time(size, ROUNDS)?;
        let directory = tempfile::tempdir()?;
        let server = Server::start(directory.path())?;
        server.call("PUT /containers/tasks", r#"{"durable": false}"#)?;
        server.call("PUT /containers/tasks/ontology", ONTOLOGY)?;
        let (_, over_http) = server.time(size, ROUNDS)?;
        let (_, rerun) = Rerun::new()?.time(size, 3 + 100_000 / size)?;
        println!(
            "| {size} | {:.0} µs | {:.0} µs | {:.0} µs | {:.1} ms, {:.0}x | {:.0} ms |",
            in_memory * 1e6,
            durable * 1e6,
            over_http * 1e6,
            rerun * 1e3,
            rerun / in_memory,
            first * 1e3,
        );
    }
    Ok(())
}

fn waiters() -> Result<()> {
    type Numbered = fn(usize) -> Result<Selector>;
    let kinds: [(&str, Numbered); 4] = [
        ("one selector and context", |_| hardest_for("t:welding")),
        ("a context each", |number| hardest_for(&format!("t:welding{number}"))),
        ("a constant each", |number| {
            Ok(Selector::semantic(format!(
                "{PREFIX} SELECT ?entry {{ ?entry t:requiresSkill t:welding{number} }}"
            )))
        }),
        ("a key each", |number| Ok(Selector::key(format!("k{number}")))),
    ];
    print_heading(&[
        "10,000 waiters with",
        "Write, no waiter",
        "One waiter",
        "All",
        "Processor time in 5 idle s",
    ]);
    for (kind, selector) in kinds {
        let mut waiting = Vec::new();
        let mut with_waiters = |count| {
            let library = Library::new(false)?;
            for number in 0..count {
                waiting.push(library.space.start(Operation::new(
                    Action::Take,
                    "tasks",
                    [selector(number)?],
                    FOREVER,
                ))?);
            }
            ensure!(library.space.describe("tasks")?.waiters == count as u64, "a waiter has gone");
            Ok(library)
        };
        let (libraries, mut times) = ([with_waiters(0)?, with_waiters(1)?, with_waiters(WAITERS)?], [0.0; 3]);
        // In turns, so that noise falls on all alike. `describe` waits for the work that follows a write's answer.
        for turn in (0..ROUNDS).collect::<Vec<_>>().chunks(100) {
            for (library, time) in libraries.iter().zip(&mut times) {
                *time += seconds(|| {
                    turn.iter().try_for_each(|number| library.write(&[*number]))?;
                    Ok(library.space.describe("tasks").map(drop)?)
                })?;
            }
        }
        let before = processor_time(std::process::id())?;
        thread::sleep(Duration::from_secs(5));
        let idle = processor_time(std::process::id())? - before;
        let [none, one, all] = times.map(|time| time * 1e6 / ROUNDS as f64);
        println!("| {kind} | {none:.0} µs | {one:.0} µs | {all:.0} µs, {:.1}x | {idle:.1} ms |", all / none);
    }
    Ok(())
}

pub(crate) fn run() -> Result<()> {
    takes()?;
    println!();
    waiters()
}
