//! The flags that say how files of data are read, for the commands that take streams or static data.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use clap::Args;
use serde_json::json;
use tripletide::{DateOrder, DecimalMark, Input, RecordOptions, Rejected, TimeUnit, parse_mapping};

use crate::console::{counted, say};
use crate::failure::Failure;
use crate::inputs::{NamedFile, open, read_text};

const HEADING: &str = "CSV, JSON and XML";

#[derive(Args)]
pub(crate) struct ReadingFlags {
    /// The field that gives a record its time; may repeat, for files that differ
    #[arg(long, help_heading = HEADING, value_name = "NAME")]
    time_field: Vec<String>,
    /// A CONSTRUCT query or JSON-LD context that shapes records: those of the streams, or of one file or stream; may repeat
    #[arg(long, help_heading = HEADING, value_name = "[DATA=]FILE")]
    mapping: Vec<NamedFile>,
    /// The names of the columns, for CSV without a header: that of the streams, or one file or stream; may repeat
    #[arg(long, help_heading = HEADING, value_name = "[DATA=]A,B,C")]
    fields: Vec<String>,
    /// What a time that is a number counts, where its length does not show it
    #[arg(long, help_heading = HEADING, value_name = "s|ms|us|ns")]
    time_unit: Option<TimeUnit>,
    /// Whether 03/04/2026 is in April or in March
    #[arg(long, help_heading = HEADING, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    /// Whether 1,234 is more than a thousand or less than two
    #[arg(long, help_heading = HEADING, value_name = "point|comma")]
    decimal: Option<DecimalMark>,
    /// The encoding of data that is not UTF-8 and has no byte order mark, such as windows-1252
    #[arg(long, help_heading = HEADING, value_name = "NAME")]
    encoding: Option<String>,
    /// Go on after bad records, and write each to this new file as a line of JSON, with its cause
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    rejects: Option<PathBuf>,
    #[arg(skip)]
    bin: OnceLock<Arc<Bin>>,
}

/// Where bad records go.
struct Bin {
    file: File,
    count: AtomicU64,
    failure: OnceLock<io::Error>,
}

/// One file of data, and what flags may call it.
pub(crate) struct Data<'a> {
    pub path: &'a Path,
    pub name: Option<&'a str>,
    /// Whether flags that name no file are about it.
    pub is_main: bool,
}

impl Data<'_> {
    fn is_called(&self, name: &str) -> bool {
        self.name == Some(name) || self.path == Path::new(name)
    }

    /// The last of some values that is for this file, or else for all.
    fn choose<'a, T>(&self, values: impl Iterator<Item = (Option<&'a str>, T)>) -> Option<T> {
        let fitting = values.filter(|(name, _)| name.map_or(self.is_main, |name| self.is_called(name)));
        fitting.max_by_key(|(name, _)| name.is_some()).map(|(_, value)| value)
    }
}

impl ReadingFlags {
    fn mappings(&self) -> impl Iterator<Item = (Option<&str>, &Path)> {
        self.mapping.iter().map(|file| (file.name.as_deref(), &*file.path))
    }

    fn field_lists(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        self.fields
            .iter()
            .map(|text| text.rsplit_once('=').map_or((None, &**text), |(name, list)| (Some(name), list)))
    }

    /// A flag for a file that is not read must not go unnoticed.
    pub(crate) fn check<'a>(&self, data: impl Iterator<Item = Data<'a>>) -> Result<(), Failure> {
        let data: Vec<_> = data.collect();
        let mut names =
            self.mappings().map(|(name, _)| name).chain(self.field_lists().map(|(name, _)| name)).flatten();
        match names.find(|name| !data.iter().any(|data| data.is_called(name))) {
            Some(name) => Err(Failure::Usage(format!(
                "--mapping or --fields is for {name}, which is not among the data"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn records(&self, data: &Data<'_>) -> Result<RecordOptions, Failure> {
        let mapping = data.choose(self.mappings()).map(read_text).transpose()?;
        let fields = data.choose(self.field_lists()).into_iter().flat_map(|list| list.split(','));
        Ok(RecordOptions {
            time_fields: if data.is_main { self.time_field.clone() } else { Vec::new() },
            time_unit: self.time_unit,
            stream: data.name.map(String::from),
            date_order: self.date_order,
            decimal: self.decimal,
            fields: fields.map(|name| name.trim().into()).collect(),
            mapping: mapping.map(|(parser, text)| parse_mapping(&parser, &text)).transpose()?,
        })
    }

    pub(crate) fn open(&self, data: &Data<'_>) -> Result<Input, Failure> {
        let input = open(data.path)?.with_records(self.records(data)?);
        let input = self.encoding.iter().try_fold(input, |input, label| input.with_encoding(label))?;
        let Some(path) = &self.rejects else { return Ok(input) };
        let bin = match self.bin.get() {
            Some(bin) => Arc::clone(bin),
            None => {
                let file = create_new(path)?;
                Arc::clone(
                    self.bin
                        .get_or_init(|| Arc::new(Bin { file, count: 0.into(), failure: OnceLock::new() })),
                )
            }
        };
        Ok(input.with_rejects(move |Rejected { file, line, cause, text }| {
            let line = json!({"file": file, "line": line, "cause": cause, "record": text}).to_string() + "\n";
            bin.count.fetch_add(1, Ordering::Relaxed);
            let _ = (&bin.file).write_all(line.as_bytes()).map_err(|error| bin.failure.set(error));
        }))
    }

    /// Says how many records were rejected, and fails if any of them could not be kept.
    pub(crate) fn finish(&self) -> Result<(), Failure> {
        let Some((bin, path)) = self.bin.get().zip(self.rejects.as_ref()) else { return Ok(()) };
        let count = bin.count.load(Ordering::Relaxed);
        if count > 0 {
            say(&format!("warning: {} left out; see {}", counted(count, "bad record"), path.display()));
        }
        bin.failure
            .get()
            .map_or(Ok(()), |error| Err(io::Error::other(format!("{}: {error}", path.display())).into()))
    }
}

pub(crate) fn create_new(path: &Path) -> io::Result<File> {
    File::create_new(path).map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
}
