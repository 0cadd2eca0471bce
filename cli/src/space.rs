//! `tripletide space`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tripletide::space::NewEntry;
use tripletide::{RdfFormat, Span, Triple};
use tripletide_datasets::write_quads;

use crate::client::{Client, ServerFlags};
use crate::failure::Failure;
use crate::inputs::open;
use crate::reading::{Data, ReadingFlags};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Describe the containers, a JSON line for each
    List,
    /// Make a container, or change its settings
    Create {
        container: String,
        /// The most entries that it holds
        #[arg(long, value_name = "N")]
        max_size: Option<u64>,
        /// Let its entries be lost at a restart
        #[arg(long)]
        in_memory: bool,
        /// Its ontology, in place of any that it has
        #[arg(long, value_name = "FILE")]
        ontology: Option<PathBuf>,
    },
    /// Remove a container and its entries
    Destroy { container: String },
    /// Write an entry for each file of RDF or each record, all or none
    Write(Writing),
    /// Print the entries that match, a JSON line for each
    Read(Selecting),
    /// The same, and remove them
    Take(Selecting),
    /// Remove the entries that match, and print their number
    Delete(Selecting),
    /// Print the number of entries that match
    Test(Selecting),
    /// Begin a transaction, and print its id
    Begin {
        /// When it is rolled back [default: 10m]
        #[arg(long, value_name = "DURATION|forever", value_parser = milliseconds)]
        timeout: Option<Value>,
        /// Lock nothing that is only read, and read what others are taking
        #[arg(long)]
        read_committed: bool,
    },
    /// Commit a transaction
    Commit { transaction: String },
    /// Roll a transaction back
    Rollback { transaction: String },
}

#[derive(Args)]
struct Target {
    container: String,
    /// How long to wait. If nothing has matched by then, the exit status is 3
    #[arg(long, value_name = "DURATION|forever", default_value = "0", value_parser = milliseconds)]
    wait: Value,
    /// The transaction that this belongs to
    #[arg(long, value_name = "ID", env = "TRIPLETIDE_TRANSACTION")]
    transaction: Option<String>,
    /// Print each entry's inferred triples too
    #[arg(long)]
    inferred: bool,
}

#[derive(Args)]
struct Writing {
    #[command(flatten)]
    target: Target,
    /// RDF, CSV or JSON, or - for standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// The root's IRI [default: the one subject that is no object]
    #[arg(long, value_name = "IRI")]
    root: Option<String>,
    /// A name that no other entry has
    #[arg(long)]
    key: Option<String>,
    /// A name that others may share; may repeat
    #[arg(long)]
    label: Vec<String>,
    /// Remove the entry after this long
    #[arg(long, value_name = "DURATION")]
    lease: Option<Span>,
    /// Hide the entry from all but these users; may repeat
    #[arg(long, value_name = "USER")]
    reader: Option<Vec<String>>,
    /// Let only these users take the entry; may repeat
    #[arg(long, value_name = "USER")]
    taker: Option<Vec<String>>,
    #[command(flatten)]
    reading: ReadingFlags,
}

/// An entry must match all that are given.
#[derive(Args)]
struct Selecting {
    #[command(flatten)]
    target: Target,
    /// The entry with this key
    #[arg(long)]
    key: Option<String>,
    /// Entries with this label; may repeat
    #[arg(long)]
    label: Vec<String>,
    /// Entries of this class; may repeat
    #[arg(long = "type", value_name = "IRI")]
    class: Vec<String>,
    /// Entries that a SELECT of ?entry matches, in its order
    #[arg(long, value_name = "QUERY.rq", group = "semantic")]
    selector: Option<PathBuf>,
    /// The same, for the selector in the entry with this key
    #[arg(long, value_name = "KEY", group = "semantic")]
    stored: Option<String>,
    /// The container of the stored selector, if it is another
    #[arg(long, value_name = "CONTAINER", requires = "stored")]
    stored_in: Option<String>,
    /// What the selector sees in GRAPH ?context
    #[arg(long, value_name = "FILE", requires = "semantic")]
    context: Option<PathBuf>,
    /// Add the entry with this key in another container to the context
    #[arg(long, num_args = 2, value_names = ["CONTAINER", "KEY"], requires = "semantic")]
    context_from: Vec<String>,
    /// The newest first, and not the oldest
    #[arg(long)]
    lifo: bool,
    /// Exactly this many, or all [default: 1, or all for test]
    #[arg(long, value_name = "N|all", value_parser = count)]
    count: Option<Value>,
    /// As many as there are, up to this
    #[arg(long, value_name = "N", conflicts_with = "count")]
    at_most: Option<u64>,
}

fn milliseconds(text: &str) -> Result<Value, tripletide::TimeError> {
    Ok(if text.eq_ignore_ascii_case("forever") {
        "forever".into()
    } else {
        (text.parse::<Span>()?.micros() / 1000).into()
    })
}

fn count(text: &str) -> Result<Value, std::num::ParseIntError> {
    Ok(if text.eq_ignore_ascii_case("all") { "all".into() } else { text.parse::<u64>()?.into() })
}

/// A file in any syntax, as Turtle.
fn turtle(path: &Path) -> Result<String, Failure> {
    write_turtle(
        &NewEntry::read(open(path)?)?.into_iter().flat_map(|entry| entry.triples).collect::<Vec<_>>(),
    )
}

fn write_turtle(triples: &[Triple]) -> Result<String, Failure> {
    let mut text = Vec::new();
    write_quads(&mut text, RdfFormat::Turtle, triples)?;
    Ok(String::from_utf8(text).map_err(io::Error::other)?)
}

impl Writing {
    fn entries(&self) -> Result<Value, Failure> {
        let Self { root, key, label, lease, reader, taker, .. } = self;
        let lease = lease.map(|lease| lease.micros() / 1000);
        let entry = |value| json!({"value": value, "root": root, "key": key, "labels": label, "lease_ms": lease, "readers": reader, "takers": taker});
        let data = || self.files.iter().map(|path| Data { path, name: None, is_main: true });
        self.reading.check(data())?;
        let mut entries = Vec::new();
        for data in data() {
            for NewEntry { triples, .. } in NewEntry::read(self.reading.open(&data)?)? {
                entries.push(entry(write_turtle(&triples)?));
            }
        }
        self.reading.finish().map(|()| entries.into())
    }
}

impl Selecting {
    fn chain(&self) -> Result<Value, Failure> {
        let mut chain = vec![json!({"lifo": self.lifo})];
        chain.extend(self.key.iter().map(|key| json!({"key": key})));
        chain.extend(self.label.iter().map(|label| json!({"label": label})));
        chain.extend(self.class.iter().map(|class| json!({"type": class})));
        if self.selector.is_some() || self.stored.is_some() {
            let text = self
                .selector
                .as_deref()
                .map(|path| Ok::<_, Failure>(open(path)?.read_text(tripletide::LONGEST_QUERY)?));
            let from = self
                .context_from
                .first_chunk()
                .map(|[container, key]| json!({"container": container, "selectors": [{"key": key}]}));
            let context = self.context.as_deref().map(turtle).transpose()?;
            chain.push(json!({"semantic": text.transpose()?, "stored": self.stored, "stored_in": self.stored_in, "context": context, "context_from": from}));
        }
        let count = self.count.clone().or(self.at_most.map(|most| json!({"at_most": most})));
        chain.last_mut().into_iter().for_each(|last| last["count"] = count.clone().into());
        Ok(chain.into())
    }
}

fn print_all<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<(), Failure> {
    let mut output = io::stdout().lock();
    Ok(values.into_iter().try_for_each(|value| writeln!(output, "{value}"))?)
}

fn operate(
    client: &Client,
    action: &str,
    target: &Target,
    (member, value): (&str, Value),
) -> Result<(), Failure> {
    let body = json!({member: value, "timeout_ms": target.wait, "transaction": target.transaction, "inferred": target.inferred});
    // A second attempt could write or take twice.
    let response = client
        .send_once(client.request(Method::POST, &["containers", &target.container, action]).json(&body))?;
    if response.status() == StatusCode::NO_CONTENT {
        return Err(Failure::NoMatch);
    }
    let answer: Value = Client::read(response)?;
    print_all(answer["entries"].as_array().into_iter().flatten().chain(answer.get("count")))
}

pub(crate) fn run(Arguments { command, server }: Arguments) -> Result<(), Failure> {
    let client = &server.client()?;
    let select = |action, selecting: Selecting| {
        operate(client, action, &selecting.target, ("selectors", selecting.chain()?))
    };
    let end =
        |id: &str, how| client.send_once(client.request(Method::POST, &["transactions", id, how])).map(drop);
    match command {
        Command::List => print_all(&client.json::<Vec<Value>>(|| client.get(&["containers"]))?),
        Command::Create { container, max_size, in_memory, ontology } => {
            let (settings, ontology) = (
                json!({"max_size": max_size, "durable": !in_memory}),
                ontology.as_deref().map(turtle).transpose()?,
            );
            client.send(|| client.request(Method::PUT, &["containers", &container]).json(&settings))?;
            let put = |text: &String| {
                client.send(|| {
                    client.request(Method::PUT, &["containers", &container, "ontology"]).body(text.clone())
                })
            };
            ontology.as_ref().map(put).transpose().map(drop)
        }
        Command::Destroy { container } => {
            client.send_once(client.request(Method::DELETE, &["containers", &container])).map(drop)
        }
        Command::Write(writing) => operate(client, "write", &writing.target, ("entries", writing.entries()?)),
        Command::Read(selecting) => select("read", selecting),
        Command::Take(selecting) => select("take", selecting),
        Command::Delete(selecting) => select("delete", selecting),
        Command::Test(selecting) => select("test", selecting),
        Command::Begin { timeout, read_committed } => {
            let options = json!({"timeout_ms": timeout, "isolation": if read_committed { "read_committed" } else { "repeatable_read" }});
            let begun: Value =
                client.json(|| client.request(Method::POST, &["transactions"]).json(&options))?;
            Ok(writeln!(io::stdout(), "{}", begun["id"].as_str().unwrap_or_default())?)
        }
        Command::Commit { transaction } => end(&transaction, "commit"),
        Command::Rollback { transaction } => end(&transaction, "rollback"),
    }
}
