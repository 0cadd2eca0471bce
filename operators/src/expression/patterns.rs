//! `REGEX` and `REPLACE`, with a constant pattern compiled once.

use regex::{Regex, RegexBuilder};
use spargebra::algebra::Function as Sparql;
use tripletide_model::Term;
use tripletide_queries::plan::{Expr, Function};

use super::functions::{simple_string, string_in};

/// A compiled pattern; `None` if it is invalid, which makes every call an error.
pub(super) struct Pattern(Option<Regex>);

fn flags_position(function: &Sparql) -> usize {
    if *function == Sparql::Regex { 2 } else { 3 }
}

impl Pattern {
    pub(super) fn constant(function: &Function, arguments: &[Expr]) -> Option<Self> {
        let Function::Library(function @ (Sparql::Regex | Sparql::Replace)) = function else { return None };
        match (&arguments[1], arguments.get(flags_position(function))) {
            (Expr::Constant(pattern), None) => Some(Self(compile(pattern, None))),
            (Expr::Constant(pattern), Some(Expr::Constant(flags))) => {
                Some(Self(compile(pattern, Some(flags))))
            }
            _ => None,
        }
    }
}

fn compile(pattern: &Term, flags: Option<&Term>) -> Option<Regex> {
    let flags = flags
        .map_or(Some(""), simple_string)
        .filter(|flags| flags.chars().all(|flag| "smixq".contains(flag)))?;
    let pattern = simple_string(pattern)?;
    RegexBuilder::new(&if flags.contains('q') { regex::escape(pattern) } else { pattern.into() })
        .dot_matches_new_line(flags.contains('s'))
        .multi_line(flags.contains('m'))
        .case_insensitive(flags.contains('i'))
        .ignore_whitespace(flags.contains('x') && !flags.contains('q'))
        .build()
        .ok()
}

pub(super) fn call(function: &Sparql, constant: Option<&Pattern>, terms: &[&Term]) -> Option<Term> {
    let compiled;
    let regex = match constant {
        Some(Pattern(regex)) => regex.as_ref()?,
        None => {
            compiled = compile(terms[1], terms.get(flags_position(function)).copied())?;
            &compiled
        }
    };
    let (text, language) = terms[0].as_string()?;
    if *function == Sparql::Regex {
        return Some(regex.is_match(text).into());
    }
    Some(string_in(
        &regex.replace_all(text, replacement(simple_string(terms[2])?, regex.captures_len())?),
        language,
    ))
}

/// XPath's replacement string in the regex crate's notation, where `$1a` would name a group.
fn replacement(xpath: &str, groups: usize) -> Option<String> {
    let mut converted = String::new();
    let mut characters = xpath.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => converted.push_str(if characters.next_if(|next| matches!(next, '\\' | '$'))? == '$' {
                "$$"
            } else {
                "\\"
            }),
            '$' => {
                let mut group = characters.next()?.to_digit(10)? as usize;
                while let Some(longer) = characters
                    .peek()
                    .and_then(|next| next.to_digit(10))
                    .map(|digit| group * 10 + digit as usize)
                    && longer < groups
                {
                    group = longer;
                    characters.next();
                }
                converted.push_str(&format!("${{{group}}}"));
            }
            other => converted.push(other),
        }
    }
    Some(converted)
}
