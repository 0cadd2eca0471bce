//! A made-up building, whose sensors keep a server busy for someone who wants to look around.

use std::fmt::Write;
use std::thread;
use std::time::Duration;

use tripletide::hub::{Definition, Hub, QuerySettings, Retention};
use tripletide::space::{Action, ContainerSettings, FOREVER, NewEntry, Operation, Pending, Selector};
use tripletide::{Error, Input, Part, Span, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

const PREFIXES: &str = "@prefix : <http://example.org/> . @prefix prov: <http://www.w3.org/ns/prov#> .\n";
const QUERIES: [(&str, &str); 3] = [
    ("average-temperature", include_str!("../demo/average-temperature.rq")),
    ("hazards-by-floor", include_str!("../demo/hazards-by-floor.rq")),
    ("urgent-alarms", include_str!("../demo/urgent-alarms.rq")),
];
/// Each room, its usual temperature, and the seconds that a swing about it takes.
const ROOMS: [(&str, f64, f64); 5] = [
    ("kitchen", 24.0, 37.0),
    ("lab", 20.0, 53.0),
    ("lobby", 17.5, 71.0),
    ("office", 21.5, 89.0),
    ("serverRoom", 27.0, 47.0),
];
const ALARMS: [&str; 3] = ["Smoke", "Leak", "DoorOpen"];
const TICK: Span = Span::from_micros(200_000);
const TICKS_TO_AN_ALARM: i64 = 5;
/// How much past there is at the start, so that charts begin full.
const PAST: Span = Span::from_micros(120_000_000);
const RETENTION: Retention = Retention { age: Some(Span::from_micros(600_000_000)), bytes: None };

/// Fills a hub with sample data and queries, and publishes readings and alarms to it until it closes.
pub fn start_demo(hub: &Hub) -> Result<(), Error> {
    let (ontology, building) = (include_str!("../demo/ontology.ttl"), include_str!("../demo/building.ttl"));
    hub.load(&Part::Ontology, Input::text("ontology.ttl", ontology), true, None)?;
    hub.load(&Part::Default, Input::text("building.ttl", building), true, None)?;
    for stream in ["readings", "alarms"] {
        hub.configure(stream, |settings| {
            (settings.retention, settings.lateness) = (RETENTION, TICK);
            Ok(())
        })?;
    }
    for (name, text) in QUERIES {
        let settings = QuerySettings { retention: RETENTION, ..QuerySettings::default() };
        hub.register(name, Definition::new(text), Some(settings))?;
    }
    let plumber = open_repairs(hub, ontology)?;
    let (hub, mut next) = (hub.clone(), publish(hub, (Timestamp::now() - PAST).floor(TICK))?);
    thread::Builder::new().name("demo".into()).spawn(move || {
        let _waits = plumber;
        while let Ok(after) = publish(&hub, next) {
            next = after;
            thread::sleep(TICK.into());
        }
    })?;
    Ok(())
}

/// A container with two jobs, and an agent that waits for another kind.
fn open_repairs(hub: &Hub, ontology: &str) -> Result<Pending, Error> {
    let space = hub.space();
    space.create("repairs", ContainerSettings::default())?;
    space.set_ontology("repairs", Input::text("ontology.ttl", ontology))?;
    for (key, job) in [("hood", "a :Smoke ; :room :kitchen"), ("hinge", "a :DoorOpen ; :room :lobby")] {
        let entry = NewEntry::parse(&format!("{PREFIXES} :{key} {job} ."))?;
        space.write("repairs", [entry.with_key(key)], Duration::ZERO)?;
    }
    space.start(Operation::new(
        Action::Take,
        "repairs",
        [Selector::of_type("http://example.org/Leak")],
        FOREVER,
    ))
}

/// Publishes what has happened from `time` until now, and gives the time to go on from.
fn publish(hub: &Hub, mut time: Timestamp) -> Result<Timestamp, Error> {
    let (mut readings, mut alarms) = (String::new(), String::new());
    // After the machine has slept, there is no need to make up all that time.
    time = time.max((Timestamp::now() - PAST).floor(TICK));
    while time <= Timestamp::now() {
        let tick = time.micros() / TICK.micros();
        let (id, chance) =
            (tick % 1_000_000, |what: &str| xxh3_64(format!("{tick}{what}").as_bytes()) as usize);
        for (room, usual, period) in ROOMS {
            let swing = (time.micros() as f64 / 1e6 / period * std::f64::consts::TAU).sin();
            let degrees = usual + 1.5 * swing + (chance(room) % 20) as f64 / 10.0 - 1.0;
            let name = format!(":{room}-{id}");
            let _ = writeln!(
                readings,
                "{name} prov:generatedAtTime '{time}' . {name} {{ {name} :room :{room} ; :degrees {degrees:.1} }}"
            );
        }
        if tick % TICKS_TO_AN_ALARM == 0 {
            let (kind, (room, ..)) =
                (ALARMS[chance("kind") % ALARMS.len()], ROOMS[chance("room") % ROOMS.len()]);
            let _ = writeln!(
                alarms,
                ":e{id} prov:generatedAtTime '{time}' . :e{id} {{ :alarm{id} a :{kind} ; :room :{room} }}"
            );
        }
        time = time + TICK;
    }
    for (stream, text) in
        [("readings", readings), ("alarms", alarms)].into_iter().filter(|(_, text)| !text.is_empty())
    {
        hub.publish(stream, Input::text("demo.trig", PREFIXES.to_owned() + &text), None)?;
    }
    Ok(time)
}
