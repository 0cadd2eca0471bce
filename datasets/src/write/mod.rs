//! From reports to bytes.

mod delimited;
pub mod json;
mod rdf;
mod table;
mod xml;

use std::io::{self, Write};
use std::sync::Arc;

use sparesults::QueryResultsFormat;
use tripletide_model::{Event, Form, Heading, Report};

use self::delimited::Delimited;
pub use self::rdf::{write_events, write_quads};
pub use self::xml::write_xml;
use crate::xml::Element;
use crate::{JellyWriter, RdfFormat, UNSTAMPED};

/// A way of writing reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    /// Aligned columns, for people.
    Table,
    /// One SPARQL JSON results document to a line.
    Jsonl,
    /// SPARQL CSV results.
    Csv,
    /// SPARQL TSV results.
    Tsv,
    /// Events in TriG.
    Trig,
    /// Events in N-Quads.
    NQuads,
    /// Events in Jelly, one to a frame.
    Jelly,
    /// Events in XML, as the children of `<events>`.
    Xml,
}

impl OutputFormat {
    /// Whether the format can hold answers of this form.
    pub fn suits(self, form: Form) -> bool {
        form == Form::Graph || !matches!(self, Self::Trig | Self::NQuads | Self::Jelly | Self::Xml)
    }
}

/// Writes the reports of some queries to one place.
pub struct ReportWriter<W> {
    output: W,
    format: OutputFormat,
    headings: Vec<Arc<Heading>>,
    /// Whether reports are written with their times, or as SPARQL's plain answers.
    timed: bool,
    delimited: Option<Delimited>,
    jelly: JellyWriter,
    is_in_list: bool,
}

impl<W: Write> ReportWriter<W> {
    /// A writer for the reports of the queries that have these headings.
    pub fn new(output: W, format: OutputFormat, headings: Vec<Arc<Heading>>) -> Self {
        Self {
            output,
            format,
            headings,
            timed: true,
            delimited: None,
            jelly: JellyWriter::default(),
            is_in_list: false,
        }
    }

    /// Writes the answer of a one-shot query, which has no time and is no event.
    pub fn write_answer(output: W, format: OutputFormat, answer: &Report) -> io::Result<W> {
        let mut writer =
            Self { timed: false, ..Self::new(output, format, vec![Arc::clone(&answer.heading)]) };
        writer.write(answer)?;
        writer.finish()
    }

    /// Writes one report, whole.
    pub fn write(&mut self, report: &Report) -> io::Result<()> {
        match self.format {
            OutputFormat::Table => table::write(&mut self.output, report, self.timed),
            OutputFormat::Jsonl => json::write(&mut self.output, report, self.timed),
            OutputFormat::Trig => rdf::write(&mut self.output, RdfFormat::TriG, report, self.timed),
            OutputFormat::NQuads => rdf::write(&mut self.output, RdfFormat::NQuads, report, self.timed),
            OutputFormat::Jelly if self.timed => self.jelly.write_events(&mut self.output, &report.events()),
            OutputFormat::Jelly => JellyWriter::write_quads(&mut self.output, &report.rows),
            OutputFormat::Xml => {
                self.write_header()?;
                report.events().into_iter().try_for_each(|event| {
                    let time = if self.timed { event.time } else { UNSTAMPED };
                    writeln!(self.output, "{}", Element::of_event(&Event { time, ..event }))
                })
            }
            OutputFormat::Csv | OutputFormat::Tsv => {
                self.write_header()?;
                self.delimited.as_ref().map_or(Ok(()), |delimited| delimited.write(&mut self.output, report))
            }
        }
    }

    fn write_header(&mut self) -> io::Result<()> {
        let format = match self.format {
            OutputFormat::Csv if self.delimited.is_none() => QueryResultsFormat::Csv,
            OutputFormat::Tsv if self.delimited.is_none() => QueryResultsFormat::Tsv,
            OutputFormat::Jelly if self.timed => return self.jelly.flush(&mut self.output),
            OutputFormat::Xml if !std::mem::replace(&mut self.is_in_list, true) => {
                return writeln!(self.output, "<events>");
            }
            _ => return Ok(()),
        };
        self.delimited = Some(Delimited::start(&mut self.output, format, &self.headings, self.timed)?);
        Ok(())
    }

    /// Passes on all that has been written.
    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    /// Ends the output, which for CSV and TSV has a header even without reports.
    pub fn finish(mut self) -> io::Result<W> {
        self.write_header()?;
        if self.is_in_list {
            writeln!(self.output, "</events>")?;
        }
        self.flush()?;
        Ok(self.output)
    }
}
