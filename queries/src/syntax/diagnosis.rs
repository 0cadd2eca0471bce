//! Finds the token at which spargebra gave up, and why.
//!
//! Its errors are only text: `error at LINE:COLUMN: expected one of A, B`. The place is the furthest
//! that it has looked, and it looks a whole keyword ahead. So the text is parsed again with its
//! tokens too far apart for that to reach from one to the next.

use super::tokens::tokenize;

/// Longer than any keyword.
const GAP: &str = "                ";

/// The offset of the token at fault, and the rule that is broken if it is not one of grammar.
/// `error_of` parses a text.
pub(super) fn diagnose(text: &str, error_of: impl Fn(&str) -> Option<String>) -> (usize, Option<String>) {
    let tokens = tokenize(text);
    let mut spread = String::new();
    let mut starts = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let is_bracket = |index: usize| tokens[index].is_any(&["(", ")", "{", "}", "[", "]", ",", ";"]);
        if index > 0 && (tokens[index - 1].end() < token.start || is_bracket(index - 1) || is_bracket(index))
        {
            spread += GAP;
        }
        starts.push(spread.len());
        spread += token.text;
    }
    spread += GAP;

    let error = error_of(&spread).unwrap_or_default();
    let culprit = offset(&spread, &error)
        .filter(|offset| *offset < spread.len())
        .and_then(|offset| tokens.get(starts.partition_point(|start| *start <= offset).checked_sub(1)?));
    let start = culprit.map_or(text.len(), |token| token.start);
    // A rule about a whole group is hidden by keywords tried beyond its end, unless the text stops there.
    let at_end = culprit.is_none_or(|token| token.is("}")).then(|| error_of(&text[..start])).flatten();
    (start, broken_rule(&error).or_else(|| broken_rule(&at_end?)))
}

fn offset(text: &str, error: &str) -> Option<usize> {
    let (line, rest) = error.strip_prefix("error at ")?.split_once(':')?;
    let [line, column] =
        [line, rest.split_once(':')?.0].map(|number| number.parse::<usize>().ok()?.checked_sub(1));
    let line_start: usize = text.split_inclusive('\n').take(line?).map(str::len).sum();
    Some(line_start + text[line_start..].chars().take(column?).map(char::len_utf8).sum::<usize>())
}

/// Among the things expected, a broken rule is the one that is a sentence.
fn broken_rule(error: &str) -> Option<String> {
    let expected = error.split_once(": expected ")?.1.trim_start_matches("one of ");
    let is_sentence =
        |item: &&str| item.contains(' ') && item.starts_with(|first: char| first.is_ascii_uppercase());
    expected
        .split(", ")
        .filter(is_sentence)
        .find(|item| !item.ends_with("failed") && !item.starts_with("This custom"))
        .map(String::from)
}
