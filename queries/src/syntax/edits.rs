//! Text with some of its parts replaced, parsed so that errors point into the original.

use std::ops::Range;

use oxrdf::NamedNode;
use spargebra::{SparqlParser, SparqlSyntaxError};

use super::diagnosis::diagnose;
use super::prologue::Prologue;
use super::tokens::tokenize;
use crate::error::Problem;
use crate::functions::{AGGREGATE_KEYWORDS, EXTENSION};

/// A part of the user's text, edited.
pub(crate) struct Edited<'a> {
    original: &'a str,
    part: Range<usize>,
    edits: Vec<(Range<usize>, String)>,
}

impl<'a> Edited<'a> {
    pub(crate) fn new(original: &'a str, part: Range<usize>) -> Self {
        Self { original, part, edits: Vec::new() }
    }

    /// Replaces a span that no other edit touches.
    pub(crate) fn replace(&mut self, span: Range<usize>, text: impl Into<String>) {
        let position =
            self.edits.partition_point(|(other, _)| (other.start, other.end) <= (span.start, span.end));
        self.edits.insert(position, (span, text.into()));
    }

    pub(crate) fn parse_query(&self, prologue: &Prologue) -> Result<spargebra::Query, Problem> {
        self.parse(prologue, SparqlParser::parse_query)
    }

    pub(crate) fn parse<T>(
        &self,
        prologue: &Prologue,
        parse: impl Fn(SparqlParser, &str) -> Result<T, SparqlSyntaxError>,
    ) -> Result<T, Problem> {
        let unusable = |error| Problem::new(self.part.start..self.part.start, error);
        let mut parser = SparqlParser::new().with_base_iri(prologue.base.as_str()).map_err(unusable)?;
        for (prefix, namespace) in &prologue.prefixes {
            parser = parser.with_prefix(prefix.trim_end_matches(':'), namespace).map_err(unusable)?;
        }
        for keyword in AGGREGATE_KEYWORDS {
            parser = parser
                .with_custom_aggregate_function(NamedNode::new_unchecked(format!("{EXTENSION}{keyword}")));
        }
        let text = self.text();
        parse(parser.clone(), &text).map_err(|_| {
            let (offset, message) =
                diagnose(&text, |text| Some(parse(parser.clone(), text).err()?.to_string()));
            self.problem_at(self.original_offset(offset), message)
        })
    }

    fn text(&self) -> String {
        let mut text = String::new();
        let mut copied = self.part.start;
        for (span, replacement) in &self.edits {
            text += &self.original[copied..span.start.max(copied)];
            text += replacement;
            copied = span.end.max(copied);
        }
        text + &self.original[copied..self.part.end]
    }

    fn original_offset(&self, edited: usize) -> usize {
        let (mut position, mut remaining) = (self.part.start, edited);
        for (span, replacement) in &self.edits {
            let kept = span.start.saturating_sub(position);
            if remaining < kept + replacement.len() {
                return position + remaining.min(kept);
            }
            (position, remaining) = (span.end, remaining - kept - replacement.len());
        }
        position + remaining
    }

    fn problem_at(&self, offset: usize, rule: Option<String>) -> Problem {
        let tokens = tokenize(&self.original[..self.part.end]);
        let reached = tokens.partition_point(|token| token.end() <= offset);
        let span = tokens.get(reached).map_or(self.part.end..self.part.end, |token| token.span());
        match (rule, tokens.get(reached)) {
            (Some(rule), _) if rule.contains("variable that is unbound") => {
                let select = tokens[..reached]
                    .iter()
                    .rfind(|token| token.is("SELECT"))
                    .map_or(span, |token| token.span());
                Problem::new(select, "SELECT has a variable that is neither grouped nor aggregated")
                    .advise("add it to GROUP BY, or wrap it in an aggregate such as SAMPLE")
            }
            (Some(rule), _) => Problem::new(span, rule),
            (None, Some(token)) => Problem::new(
                span,
                format!("syntax error at `{}`", token.text.chars().take(60).collect::<String>()),
            ),
            (None, None) => Problem::new(span, "syntax error: the text ends too soon"),
        }
    }
}
