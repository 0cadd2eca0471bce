//! Seeded generators of benchmark streams, and the queries that are timed on them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};
use tripletide_model::vocabulary::{GENERATED_AT_TIME, OWL, RDF, RDFS, XSD};
use tripletide_model::{Span, Term, Timestamp};

const EX: &str = "http://example.org/";
const SOSA: &str = "http://www.w3.org/ns/sosa/";
const START: Timestamp = Timestamp::from_micros(1_767_225_600_000_000);

const SENSORS: u32 = 10_000;
const ROOMS: u32 = 1000;
const BUILDINGS: u32 = 20;
const QUANTITIES: [&str; 4] = ["Temperature", "Humidity", "Co2", "Power"];
const USERS: u32 = 200_000;
const CIRCLE: u32 = 25;
const ALARM_CLASSES: u32 = 1365;
const NODES: u32 = 5000;
const SERVICES: u32 = 2000;

/// A kind of generated stream, with its static data and ontology.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// Observations of five triples from 10,000 sensors in 1,000 rooms of 20 buildings.
    Sensors,
    /// The same, but one sensor makes half of all observations.
    SkewedSensors,
    /// Posts and transitive agreements among 200,000 users in circles of 25.
    Social,
    /// Alarms from a tree of 1,365 classes, on 5,000 nodes that carry 2,000 services.
    Telecom,
}

/// A query that is timed on a workload.
#[derive(Clone, Copy, Debug)]
pub struct Benchmark {
    /// Its name, which starts with the workload's.
    pub name: &'static str,
    /// The stream that it reads.
    pub workload: Workload,
    /// Its text.
    pub query: &'static str,
    /// Whether it needs the workload's ontology.
    pub reasons: bool,
}

macro_rules! benchmark {
    ($name:literal, $workload:ident, $reasons:literal) => {
        Benchmark {
            name: $name,
            workload: Workload::$workload,
            query: include_str!(concat!("../workloads/", $name, ".rq")),
            reasons: $reasons,
        }
    };
}

/// The headline benchmarks.
pub const BENCHMARKS: [Benchmark; 6] = [
    benchmark!("sensors-filter", Sensors, false),
    benchmark!("sensors-tumbling", Sensors, false),
    benchmark!("sensors-aggregate", Sensors, false),
    benchmark!("sensors-correlate", Sensors, false),
    benchmark!("social-consensus", Social, true),
    benchmark!("telecom-impact", Telecom, true),
];

/// How much to generate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    /// The number of events.
    pub events: u64,
    /// Events to a second of event time.
    pub rate: u64,
    /// The same seed gives the same files.
    pub seed: u64,
}

/// Where a workload has been written.
#[derive(Clone, Debug)]
pub struct Files {
    /// The events, in N-Quads.
    pub stream: PathBuf,
    /// The static data, in Turtle.
    pub data: PathBuf,
    /// The ontology, in Turtle.
    pub ontology: PathBuf,
}

impl Files {
    /// The paths that [`Workload::generate`] uses in a directory.
    pub fn within(directory: &Path) -> Self {
        let [stream, data, ontology] =
            ["stream.nq", "static.ttl", "ontology.ttl"].map(|name| directory.join(name));
        Self { stream, data, ontology }
    }
}

impl Workload {
    /// Writes the workload into a directory, which is created if need be.
    pub fn generate(self, scale: Scale, directory: &Path) -> io::Result<Files> {
        fs::create_dir_all(directory)?;
        let files = Files::within(directory);
        let mut random = Random::seed_from_u64(scale.seed);
        let prefixes =
            format!("PREFIX : <{EX}>\nPREFIX sosa: <{SOSA}>\nPREFIX owl: <{OWL}>\nPREFIX rdfs: <{RDFS}>\n");
        fs::write(&files.ontology, prefixes.clone() + &self.ontology())?;
        fs::write(&files.data, prefixes + &self.data(&mut random))?;
        let mut stream = BufWriter::with_capacity(1 << 16, File::create(&files.stream)?);
        for number in 0..scale.events {
            let millis = 1 + number * 1000 / scale.rate.max(1);
            let time = Term::from(START + Span::from_micros(millis as i64 * 1000)).to_string();
            writeln!(stream, "<{EX}event{number}> <{GENERATED_AT_TIME}> {time} .")?;
            for triple in self.event(number, &time, &mut random) {
                writeln!(stream, "{triple} <{EX}event{number}> .")?;
            }
        }
        stream.flush()?;
        Ok(files)
    }

    fn ontology(self) -> String {
        match self {
            Self::Sensors | Self::SkewedSensors => QUANTITIES
                .map(|name| format!(":{name}Observation rdfs:subClassOf sosa:Observation .\n"))
                .concat(),
            Self::Social => ":agreesWith a owl:TransitiveProperty .\n".into(),
            Self::Telecom => (1..ALARM_CLASSES)
                .map(|class| format!(":Alarm{class} rdfs:subClassOf :Alarm{} .\n", (class - 1) / 4))
                .chain([include_str!("../workloads/telecom.ttl").into()])
                .collect(),
        }
    }

    fn data(self, random: &mut Random) -> String {
        match self {
            Self::Sensors | Self::SkewedSensors => (0..SENSORS)
                .map(|sensor| format!(":sensor{sensor} :inRoom :room{} .\n", sensor % ROOMS))
                .chain(
                    (0..ROOMS)
                        .map(|room| format!(":room{room} :inBuilding :building{} .\n", room % BUILDINGS)),
                )
                .collect(),
            Self::Social => (0..USERS)
                .map(|user| format!(":user{user} :follows :user{} .\n", friend(user, random)))
                .collect(),
            Self::Telecom => (1..NODES)
                .map(|node| format!(":node{} :feeds :node{node} .\n", (node - 1) / 6))
                .chain((0..SERVICES).map(|service| {
                    format!(":service{service} :runsOn :node{} .\n", random.random_range(NODES / 5..NODES))
                }))
                .collect(),
        }
    }

    fn event(self, number: u64, time: &str, random: &mut Random) -> Vec<String> {
        match self {
            Self::Sensors | Self::SkewedSensors => {
                let is_hot = self == Self::SkewedSensors && random.random_bool(0.5);
                let sensor = if is_hot { 0 } else { random.random_range(0..SENSORS) };
                let quantity = QUANTITIES[(sensor / ROOMS) as usize % QUANTITIES.len()];
                let value = format!("{}.{}", random.random_range(0..1000), random.random_range(1..10));
                vec![
                    format!("<{EX}obs{number}> <{RDF}type> <{EX}{quantity}Observation>"),
                    format!("<{EX}obs{number}> <{SOSA}madeBySensor> <{EX}sensor{sensor}>"),
                    format!("<{EX}obs{number}> <{SOSA}observedProperty> <{EX}{quantity}>"),
                    format!("<{EX}obs{number}> <{SOSA}hasSimpleResult> \"{value}\"^^<{XSD}decimal>"),
                    format!("<{EX}obs{number}> <{SOSA}resultTime> {time}"),
                ]
            }
            Self::Social => {
                let user = random.random_range(0..USERS);
                vec![match random.random_range(0..10) {
                    0 => format!("<{EX}user{user}> <{EX}posts> \"post {number}\""),
                    _ => format!("<{EX}user{user}> <{EX}agreesWith> <{EX}user{}>", friend(user, random)),
                }]
            }
            Self::Telecom => {
                // Alarms are of leaf classes, on nodes below the third level.
                let (class, node) = (random.random_range(341..ALARM_CLASSES), random.random_range(43..NODES));
                let severity = match random.random_range(0..10) {
                    0 => "critical",
                    1 => "major",
                    2 | 3 => "minor",
                    _ => "warning",
                };
                vec![
                    format!("<{EX}alarm{number}> <{RDF}type> <{EX}Alarm{class}>"),
                    format!("<{EX}alarm{number}> <{EX}raisedOnPort> <{EX}node{node}>"),
                    format!("<{EX}alarm{number}> <{EX}severity> <{EX}{severity}>"),
                ]
            }
        }
    }
}

/// Another member of a user's circle.
fn friend(user: u32, random: &mut Random) -> u32 {
    user / CIRCLE * CIRCLE + (user + random.random_range(1..CIRCLE)) % CIRCLE
}
