//! Errors that point into the user's own text.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A query or a file of rules, and the name that messages call it by.
#[derive(Debug)]
pub(crate) struct Source {
    pub file: String,
    pub text: String,
}

/// What is wrong with a query or a rule, and where.
#[derive(Clone, Debug, thiserror::Error)]
pub struct QueryError {
    origin: Arc<Source>,
    problem: Problem,
}

/// A [`QueryError`] before it is given its text.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub span: Range<usize>,
    pub message: String,
    pub advice: String,
}

impl Problem {
    pub(crate) fn new(span: Range<usize>, message: impl ToString) -> Self {
        Self { span, message: message.to_string(), advice: String::new() }
    }

    pub(crate) fn advise(self, advice: impl ToString) -> Self {
        Self { advice: advice.to_string(), ..self }
    }

    pub(crate) fn within(mut self, source: &Arc<Source>) -> QueryError {
        let text = &source.text;
        self.span = text.floor_char_boundary(self.span.start)..text.ceil_char_boundary(self.span.end);
        QueryError { origin: Arc::clone(source), problem: self }
    }
}

impl QueryError {
    /// What is wrong, in one line.
    pub fn message(&self) -> &str {
        &self.problem.message
    }

    /// The line and the column, counted from 1.
    pub fn position(&self) -> (usize, usize) {
        let before = &self.origin.text[..self.problem.span.start];
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        (before.matches('\n').count() + 1, last_line.chars().count() + 1)
    }
}

/// Writes the message, then the place and an excerpt on further lines.
impl fmt::Display for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { span, message, advice } = &self.problem;
        let annotation = AnnotationKind::Primary.span(span.clone()).label(advice);
        let snippet = Snippet::source(&self.origin.text).path(&self.origin.file).annotation(annotation);
        let report = Level::ERROR.no_name().primary_title(message).element(snippet);
        f.write_str(Renderer::plain().render(&[report]).trim_end())
    }
}
