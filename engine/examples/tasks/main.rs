//! Six tractors share 90 tasks, each taking the hardest that it has the skills for.
//!
//! The case is that of chapter 8 of Lukas Klausner's thesis, *Semantic XVSM: Design and Implementation*.
//! Run it with `cargo run --example tasks`.

use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tripletide::hub::{Hub, HubOptions};
use tripletide::space::{ContainerSettings, Count, Iri, NewEntry, Selector, Space, TransactionOptions};
use tripletide::{Error, Input};

const T: &str = "http://example.org/tasks#";
const NEEDS: [&[&str]; 3] = [&["flaming", "cutting"], &["cutting", "spraying"], &["spraying"]];
const SKILLS: [&[&str]; 3] = [&["cutting", "flaming1"], &["spraying1"], &["cutting", "spraying2"]];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    number: usize,
    requires_skill: Vec<Iri>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Agent {
    has_skill: Vec<Iri>,
}

#[derive(Serialize, Deserialize)]
struct Finished {
    task: usize,
    agent: usize,
}

fn iris(skills: &[&str]) -> Vec<Iri> {
    skills.iter().map(|skill| Iri { text: format!("{T}{skill}") }).collect()
}

/// If an agent fails part way, its transaction puts the task back for another.
fn work(space: &Space, agent: usize) -> Result<(), Error> {
    let state = NewEntry::from_value(&format!("{T}Agent"), &Agent { has_skill: iris(SKILLS[agent % 3]) })?;
    let hardest = Selector::semantic(include_str!("hardest.rq")).with_context(state.triples);
    let do_one = |space: &Space| {
        let Some(entry) = space.take("tasks", [hardest.clone()], Duration::ZERO)?.pop() else {
            return Ok(false);
        };
        let finished = Finished { task: entry.to_value::<Task>()?.number, agent };
        thread::sleep(Duration::from_millis(10));
        let result = NewEntry::from_value(&format!("{T}Finished"), &finished)?;
        space.write("results", [result], Duration::ZERO).map(|_| true)
    };
    while space.transact(TransactionOptions::default(), do_one)? {}
    Ok(())
}

fn share_tasks() -> Result<Vec<Finished>, Error> {
    let directory = tempfile::tempdir()?;
    let space = Hub::open(directory.path(), HubOptions::default())?.space();
    space.create("tasks", ContainerSettings::default())?;
    space.create("results", ContainerSettings::default())?;
    space.set_ontology("tasks", Input::text("skills.ttl", include_str!("skills.ttl")))?;

    let task = |number| {
        NewEntry::from_value(&format!("{T}Task"), &Task { number, requires_skill: iris(NEEDS[number % 3]) })
    };
    space.write("tasks", (0..90).map(task).collect::<Result<Vec<_>, _>>()?, Duration::ZERO)?;
    thread::scope(|scope| {
        let space = &space;
        let agents: Vec<_> = (0..6).map(|agent| scope.spawn(move || work(space, agent))).collect();
        agents.into_iter().try_for_each(|agent| agent.join().expect("an agent has panicked"))
    })?;
    let results = space.take("results", [Selector::fifo().count(Count::All)], Duration::ZERO)?;
    results.iter().map(|entry| entry.to_value()).collect()
}

fn main() -> Result<(), Error> {
    let finished = share_tasks()?;
    for agent in 0..6 {
        let count = finished.iter().filter(|finished| finished.agent == agent).count();
        println!("agent {agent}, with {}, did {count} tasks", SKILLS[agent % 3].join(" and "));
    }
    Ok(())
}

#[test]
fn every_task_is_done_once_by_an_able_agent_and_the_hardest_first() {
    let finished = share_tasks().unwrap();
    let mut tasks: Vec<_> = finished.iter().map(|finished| finished.task).collect();
    tasks.sort_unstable();
    assert!(tasks.into_iter().eq(0..90));
    for agent in 0..6 {
        let needs: Vec<_> = finished
            .iter()
            .filter(|finished| finished.agent == agent)
            .map(|finished| NEEDS[finished.task % 3])
            .collect();
        assert!(
            needs.concat().iter().all(|need| SKILLS[agent % 3].iter().any(|skill| skill.starts_with(need)))
        );
        assert!(needs.is_sorted_by(|earlier, later| earlier.len() >= later.len()));
    }
}
