//! `tripletide record`

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use serde::Deserialize;
use tripletide::{Format, JellyWriter};

use crate::client::ServerFlags;
use crate::console::{counted, say};
use crate::failure::Failure;
use crate::reading::create_new;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The stream: an IRI or a word
    stream: String,
    /// A new file for the events [default: standard output]
    file: Option<PathBuf>,
    /// How they are written [default: jelly for a file named so, else nquads]
    #[arg(long, ignore_case = true)]
    format: Option<Recording>,
    /// Only events of this time and later
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only events of this time and earlier
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Start after the event with this offset [default: at the first that is kept]
    #[arg(long, value_name = "OFFSET")]
    after: Option<u64>,
    /// Go on with new events, until interrupted
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Recording {
    Nquads,
    Jelly,
}

#[derive(Deserialize)]
struct Recorded {
    offset: u64,
    name: String,
    /// The timestamp, and then a line for each triple.
    nquads: String,
}

impl Recorded {
    /// In a file, graphs of one name are one event. So a name that comes again gets its offset added.
    fn renamed(&self) -> String {
        let Self { offset, name, nquads } = self;
        let (old, new) = match name.starts_with("_:") {
            true => (name.clone(), format!("{name}-{offset}")),
            false => (format!("<{name}>"), format!("<{name}~{offset}>")),
        };
        let (ending, mut lines) = (format!(" {old} ."), nquads.lines());
        let stamp = lines.next().unwrap_or_default().replacen(&old, &new, 1) + "\n";
        lines
            .fold(stamp, |text, line| text + line.strip_suffix(&ending).unwrap_or(line) + " " + &new + " .\n")
    }
}

pub(crate) fn run(
    Arguments { stream, file, format, from, to, after, follow, server }: Arguments,
) -> Result<(), Failure> {
    let client = server.client()?;
    client.send(|| client.get(&["streams", &stream]))?;
    let named = file.as_ref().and_then(|path| Format::from_extension(path.extension()?.to_str()?));
    let is_jelly = format.map_or(named == Some(Format::Jelly), |format| format == Recording::Jelly);
    let mut jelly = is_jelly.then(JellyWriter::default);
    let output: Box<dyn Write> = match file.filter(|path| path.as_os_str() != "-") {
        Some(path) => Box::new(create_new(&path)?),
        None => Box::new(io::stdout().lock()),
    };
    let (mut output, hasher, mut seen) =
        (BufWriter::with_capacity(1 << 18, output), RandomState::new(), HashSet::new());
    let (mut events, mut renamed) = (0, 0);
    let request = || client.get(&["streams", &stream, "events"]).query(&[("from", &from), ("to", &to)]);
    client.read_lines(request, (after, follow), |line, has_more| {
        let event: Recorded = serde_json::from_str(line).map_err(io::Error::from)?;
        let is_new = seen.insert(hasher.hash_one(&event.name));
        (events, renamed) = (events + 1, renamed + u64::from(!is_new));
        let nquads = if is_new { event.nquads } else { event.renamed() };
        match &mut jelly {
            Some(jelly) => jelly.write_nquads(&mut output, &nquads)?,
            None => output.write_all(nquads.as_bytes())?,
        }
        Ok(if has_more { Ok(()) } else { output.flush() }?)
    })?;
    jelly.iter_mut().try_for_each(|jelly| jelly.flush(&mut output))?;
    output.flush()?;
    let note = if renamed > 0 {
        format!("; {renamed} had an earlier one's name, and got their offset added to it")
    } else {
        String::new()
    };
    say(&format!("{} recorded{note}", counted(events, "event")));
    Ok(())
}
