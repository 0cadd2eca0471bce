//! Just enough of SPARQL's lexical grammar to tell keywords from strings, IRIs and comments.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A keyword, a number, or a duration such as `PT0.5S`.
    Word,
    Iri,
    /// A prefixed name, or a blank node's label.
    Prefixed,
    Variable,
    /// A string or a language tag.
    Text,
    Punctuation,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub(crate) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub(crate) fn span(&self) -> Range<usize> {
        self.start..self.end()
    }

    /// Whether this is the given keyword, in any case, or the given punctuation.
    pub(crate) fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub(crate) fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }
}

pub(crate) fn tokenize(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let run = |from: usize, part: fn(char) -> bool| {
            rest[from..].find(|c| !part(c)).map_or(rest.len(), |n| from + n)
        };
        let (kind, length) = match first {
            '#' => (None, rest.find(['\n', '\r']).unwrap_or(rest.len())),
            '"' | '\'' => (Some(Kind::Text), string_length(rest)),
            '@' => (Some(Kind::Text), run(1, |c| c.is_ascii_alphanumeric() || c == '-')),
            '?' | '$' if run(1, is_name_part) > 1 => (Some(Kind::Variable), run(1, is_name_part)),
            '<' if rest[run(1, is_iri_part)..].starts_with('>') => (Some(Kind::Iri), run(1, is_iri_part) + 1),
            '0'..='9' => (Some(Kind::Word), word_length(rest)),
            _ if first == ':' || is_name_part(first) => match prefixed_length(rest) {
                Some(length) => (Some(Kind::Prefixed), length),
                None => (Some(Kind::Word), word_length(rest)),
            },
            _ if rest.starts_with("||") || rest.starts_with("&&") || rest.starts_with("^^") => {
                (Some(Kind::Punctuation), 2)
            }
            _ => (Some(Kind::Punctuation), first.len_utf8()),
        };
        tokens.extend(kind.map(|kind| Token { kind, text: &rest[..length], start: text.len() - rest.len() }));
        rest = rest[length..].trim_start();
    }
    tokens
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii() && !c.is_whitespace()
}

fn is_iri_part(c: char) -> bool {
    c > ' ' && !"<>\"{}|^`".contains(c)
}

/// A point belongs to a word only between digits.
fn word_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let between_digits =
        |at: usize| bytes[at - 1].is_ascii_digit() && bytes.get(at + 1).is_some_and(u8::is_ascii_digit);
    let end = text.char_indices().find(|&(at, c)| !(is_name_part(c) || c == '.' && between_digits(at)));
    end.map_or(text.len(), |(at, _)| at)
}

fn prefixed_length(text: &str) -> Option<usize> {
    // No prefix is this long, and looking further would make a run of hyphens quadratic.
    let (colon, _) =
        text.char_indices().take(256).find(|&(_, c)| !(is_name_part(c) || c == '-' || c == '.'))?;
    if !text[colon..].starts_with(':') || text[..colon].ends_with('.') {
        return None;
    }
    let mut end = colon + 1;
    let mut local = text.char_indices().skip_while(|(at, _)| *at <= colon);
    while let Some((at, c)) = local.next() {
        match c {
            '\\' => end = local.next().map_or(text.len(), |(at, c)| at + c.len_utf8()),
            '.' | '-' if at == colon + 1 => break,
            '.' => {}
            _ if is_name_part(c) || "-:%".contains(c) => end = at + c.len_utf8(),
            _ => break,
        }
    }
    Some(end)
}

/// An unterminated string runs to the end of its line, or of the text, and the parser refuses it.
fn string_length(text: &str) -> usize {
    let quote = ["\"\"\"", "'''"].into_iter().find(|long| text.starts_with(long)).unwrap_or(&text[..1]);
    let mut characters = text.char_indices().skip(quote.len());
    while let Some((at, c)) = characters.next() {
        match c {
            '\\' => drop(characters.next()),
            '\n' if quote.len() == 1 => return at,
            _ if text[at..].starts_with(quote) => return at + quote.len(),
            _ => {}
        }
    }
    text.len()
}
