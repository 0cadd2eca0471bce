//! `tripletide subscribe`

use std::io::{self, BufWriter, Write};
use std::path::Path;

use reqwest::Method;
use serde::{Deserialize, Serialize};

use crate::client::ServerFlags;
use crate::console::say;
use crate::failure::Failure;
use crate::inputs::open;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A registered query's name, or a file with a query to register first
    #[arg(value_name = "NAME|QUERY.rq")]
    query: String,
    /// The name to register a file under [default: its own, less the extension]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    registration: Registration,
    /// Start after the report with this seq [default: at the first that is kept]
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// Stop after the reports that there are now
    #[arg(long)]
    no_follow: bool,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args, Default, PartialEq, Serialize)]
struct Registration {
    /// The stream that plain SPARQL reads; without one, it is a live view of the static data
    #[arg(long, value_name = "IRI")]
    stream: Option<String>,
    /// The window for plain SPARQL, which otherwise is matched against each event alone
    #[arg(long, value_name = "'RANGE PT1M STEP PT5S'")]
    window: Option<String>,
    /// Start with the stored events of this time and later
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// What each report holds [default: bindings]
    #[arg(long, value_parser = ["bindings", "events", "signal"])]
    notify: Option<String>,
}

pub(crate) fn run(
    Arguments { query, name, registration, after, no_follow, server }: Arguments,
) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Registered {
        notices: Vec<String>,
    }
    let (client, path) = (server.client()?, Path::new(&query));
    let is_file = path.is_file() || name.is_some() || registration != Registration::default();
    let name =
        name.or_else(|| Some(path.file_stem().filter(|_| is_file)?.to_string_lossy().replace(' ', "-")));
    let name = name.unwrap_or_else(|| query.clone());
    if is_file {
        let text = open(path)?.read_text(tripletide::LONGEST_QUERY)?;
        let register =
            || client.request(Method::PUT, &["queries", &name]).query(&registration).body(text.clone());
        client
            .json::<Registered>(register)?
            .notices
            .iter()
            .for_each(|notice| say(&format!("warning: {notice}")));
        say(&format!("query {name} is registered, and stays so after this command ends"));
    }
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    client.read_lines(
        || client.get(&["queries", &name, "results"]),
        (after, !no_follow),
        |line, has_more| {
            output.write_all(line.as_bytes())?;
            Ok(if has_more { Ok(()) } else { output.flush() }?)
        },
    )
}
