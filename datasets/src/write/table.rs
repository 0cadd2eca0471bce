//! A report as aligned columns, with IRIs shortened by the query's own prefixes.

use std::io::{self, Write};

use tripletide_model::vocabulary::{abbreviate, shorten};
use tripletide_model::{Form, Heading, Report, Term};
use unicode_width::UnicodeWidthStr;

/// A longer cell pushes only its own row out of line.
const WIDEST_COLUMN: usize = 80;

pub(super) fn write(output: &mut impl Write, report: &Report, timed: bool) -> io::Result<()> {
    let heading = &report.heading;
    if timed {
        let name = shorten(&heading.prefixes, &heading.query).unwrap_or_else(|| heading.query.clone());
        writeln!(output, "{}  {}", report.time, printable(&name))?;
    }
    let indent = if timed { "  " } else { "" };
    let mut lines = match heading.form {
        Form::Ask => vec![vec![(!report.rows.is_empty()).to_string()]],
        Form::Select | Form::Graph => vec![heading.variables.iter().map(|name| format!("?{name}")).collect()],
    };
    if heading.form != Form::Ask {
        lines.extend(report.rows.iter().map(|row| row.iter().map(|term| cell(heading, term)).collect()));
    }
    let widths: Vec<usize> = (0..lines[0].len())
        .map(|column| lines.iter().map(|line| line[column].width()).max().unwrap_or(0).min(WIDEST_COLUMN))
        .collect();
    for line in lines {
        let padded = line.iter().zip(&widths).map(|(cell, width)| {
            format!("{cell}{:padding$}", "", padding = width.saturating_sub(cell.width()) + 2)
        });
        writeln!(output, "{indent}{}", padded.collect::<String>().trim_end())?;
    }
    if timed { writeln!(output) } else { Ok(()) }
}

fn cell(heading: &Heading, term: &Term) -> String {
    let speaks_for_itself =
        !term.is_bound() || term.as_numeric().is_some() || term.xsd_type() == Some("dateTime");
    printable(&if speaks_for_itself {
        term.lexical().into_owned()
    } else {
        abbreviate(term, &heading.prefixes)
    })
}

/// Keeps data from steering the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_unicode().to_string() } else { c.into() }).collect()
}
