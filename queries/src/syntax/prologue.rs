//! `BASE` and `PREFIX`, as far as the names in declarations and messages need them.

use oxiri::Iri;
use tripletide_model::vocabulary::shorten;

use super::tokens::{Kind, Token};
use crate::error::Problem;

#[derive(Clone, Debug)]
pub(crate) struct Prologue {
    pub base: Iri<String>,
    declares_base: bool,
    /// Each prefix with its colon, in order of declaration.
    pub prefixes: Vec<(String, String)>,
}

impl Prologue {
    pub(crate) fn new(base: Iri<String>) -> Self {
        Self { base, declares_base: false, prefixes: Vec::new() }
    }

    /// Takes in the declarations among `tokens`, and refuses a prefix that has none.
    pub(crate) fn read(&mut self, tokens: &[Token<'_>]) -> Result<(), Problem> {
        for (index, token) in tokens.iter().enumerate() {
            match &tokens[index..] {
                [keyword, iri, ..] if keyword.is("BASE") && iri.kind == Kind::Iri => {
                    self.base = Iri::parse_unchecked(self.resolve(iri)?);
                    self.declares_base = true;
                }
                [keyword, prefix, iri, ..] if keyword.is("PREFIX") && iri.kind == Kind::Iri => {
                    let namespace = self.resolve(iri)?;
                    self.prefixes.retain(|(other, _)| other != prefix.text);
                    self.prefixes.push((prefix.text.into(), namespace));
                }
                _ if token.is("@prefix") => {
                    let problem = Problem::new(token.span(), "@prefix is Turtle, not SPARQL");
                    return Err(problem.advise("write PREFIX, with no dot at the end"));
                }
                _ if index > 0 && tokens[index - 1].is("PREFIX") || token.text.starts_with("_:") => {}
                _ if matches!(token.kind, Kind::Prefixed | Kind::Iri) && !is_comparison(tokens, index) => {
                    self.resolve(token)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The IRI that a token stands for.
    pub(crate) fn resolve(&self, token: &Token<'_>) -> Result<String, Problem> {
        let problem = |message: String| Problem::new(token.span(), message);
        match (token.kind, token.text.split_inclusive(':').next()) {
            // The parser reads escapes; we need not, because no name in a declaration has them.
            (Kind::Iri, _) if token.text.contains('\\') => Ok(token.text.into()),
            (Kind::Iri, _) => match self.base.resolve(&token.text[1..token.text.len() - 1]) {
                Ok(iri) => Ok(iri.into_inner()),
                Err(error) => Err(problem(format!("{} is not an IRI: {error}", token.text))),
            },
            (Kind::Prefixed, Some(prefix)) => match self.prefixes.iter().find(|(other, _)| other == prefix) {
                Some((_, namespace)) => {
                    Ok(format!("{namespace}{}", token.text[prefix.len()..].replace('\\', "")))
                }
                None => Err(problem(format!("prefix {prefix} is not declared"))
                    .advise(format!("add PREFIX {prefix} <…>"))),
            },
            _ => Err(problem(format!("expected an IRI, found {}", token.text))),
        }
    }

    /// The name of a stream or a query. Without `BASE`, `<word>` is that word wherever the file is.
    pub(crate) fn name(&self, token: &Token<'_>) -> Result<String, Problem> {
        match token.kind {
            Kind::Iri if !self.declares_base => Ok(token.text[1..token.text.len() - 1].into()),
            _ => self.resolve(token),
        }
    }

    /// An IRI as the query could write it.
    pub(crate) fn shorten(&self, iri: &str) -> String {
        shorten(&self.prefixes, iri).unwrap_or_else(|| format!("<{iri}>"))
    }
}

/// In `?a<?b&&?c>0`, what looks like an IRI is two comparisons.
fn is_comparison(tokens: &[Token<'_>], index: usize) -> bool {
    let token = &tokens[index];
    token.kind == Kind::Iri && index > 0 && tokens[index - 1].end() == token.start
}
