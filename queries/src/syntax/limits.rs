//! Refuses text that would take the parser too long or too deep.

use std::thread;

use super::tokens::{Kind, Token};
use crate::error::Problem;
use crate::functions::AGGREGATE_KEYWORDS;

/// The most bytes in a query or a file of rules.
pub const LONGEST_QUERY: usize = 16 << 20;
const DEEPEST_NESTING: usize = 128;
/// Each of these can add a level to the syntax tree, however flat the text is.
const MOST_OPERATORS: usize = 2000;
const MOST_MENTIONS: usize = 10_000;
/// The parser tries the argument of some aggregates twice.
const DEEPEST_AGGREGATE: usize = 4;

/// Gives the depth of the deepest bracket.
pub(crate) fn check_nesting(tokens: &[Token<'_>]) -> Result<usize, Problem> {
    let (mut depth, mut deepest) = (0_usize, 0);
    for token in tokens.iter().filter(|token| token.kind == Kind::Punctuation) {
        depth += usize::from(token.is_any(&["(", "[", "{"]));
        depth = depth.saturating_sub(token.is_any(&[")", "]", "}"]).into());
        deepest = deepest.max(depth);
        if depth > DEEPEST_NESTING {
            let message = format!("the query nests brackets deeper than the limit of {DEEPEST_NESTING}");
            return Err(Problem::new(token.span(), message));
        }
    }
    Ok(deepest)
}

/// Gives the number of operators, which bounds the depth of the syntax tree.
pub(crate) fn check_limits(tokens: &[Token<'_>]) -> Result<usize, Problem> {
    let nesting = check_nesting(tokens)?;
    let mut open: Vec<bool> = Vec::new();
    let (mut operators, mut mentions) = (0, 0);
    let mut in_values = false;
    for (index, token) in tokens.iter().enumerate() {
        let refuse = |what: String| Err(Problem::new(token.span(), format!("the query {what}")));
        let before = index.checked_sub(1).map(|before| &tokens[before]);
        in_values = token.is("VALUES") || in_values && !token.is("}");
        if token.is_any(&["(", "[", "{"]) {
            open.push(
                before.is_some_and(|before| before.is("GROUP_CONCAT") || before.is_any(&AGGREGATE_KEYWORDS)),
            );
            if open.iter().filter(|is_aggregate| **is_aggregate).count() > DEEPEST_AGGREGATE {
                return refuse(format!("nests aggregates deeper than the limit of {DEEPEST_AGGREGATE}"));
            }
        } else if token.is_any(&[")", "]", "}"]) {
            open.pop();
        }
        let is_sign = token.is_any(&["+", "-"]) && before.is_some_and(|before| before.is_any(&["(", ","]));
        let is_operator = token.is_any(&["(", "{", "||", "&&", "|", "/", "*", "+", "-", "!", "?", "^"]);
        operators += usize::from(is_operator && !is_sign && (!in_values || token.is("{")));
        mentions += usize::from(token.kind == Kind::Variable);
        if mentions > MOST_MENTIONS {
            return refuse(format!("mentions variables more often than the limit of {MOST_MENTIONS}"));
        }
        if operators > MOST_OPERATORS {
            return refuse(format!("has more operators and brackets than the limit of {MOST_OPERATORS}"));
        }
    }
    Ok(operators + nesting)
}

/// Runs recursive work on a stack that a query of this size cannot overflow, whatever the caller's.
pub(crate) fn with_stack_for<T: Send>(operators: usize, work: impl FnOnce() -> T + Send) -> T {
    if operators <= 24 {
        return work();
    }
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work);
        thread
            .expect("a thread can be started")
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
