//! Checks IRIs. Most are a namespace that has just been seen and a plain word, which needs no parser.

use std::cell::RefCell;

use oxiri::{Iri, IriParseError};

const NAMESPACES: usize = 8;
const LONGEST_NAMESPACE: usize = 256;

/// A table, since branches on the letters and digits of names are hard to predict.
const IS_IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 128 {
        table[byte] = (byte as u8).is_ascii_alphanumeric() || matches!(byte as u8, b'-' | b'_' | b'.');
        byte += 1;
    }
    table
};

/// The latest texts that make an IRI with any word after them, and how many there have been.
type Known = ([String; NAMESPACES], usize);

/// Whether a text is an absolute IRI, as oxiri has it.
#[inline]
pub fn check_iri(text: &str) -> Result<(), IriParseError> {
    thread_local!(static KNOWN: RefCell<Known> = RefCell::default());
    let is_in_word = |byte: &u8| IS_IN_WORD[usize::from(*byte)];
    let namespace = &text[..text.len() - text.bytes().rev().take_while(is_in_word).count()];
    let is_known = (1..=LONGEST_NAMESPACE).contains(&namespace.len())
        && KNOWN.with_borrow_mut(|known| {
            known.0.iter().any(|other| other == namespace) || learn(namespace, known)
        });
    if is_known { Ok(()) } else { Iri::parse(text).map(drop) }
}

/// Where a letter may stand, so may a word: not in a port, an escape or an address.
fn learn(namespace: &str, (known, count): &mut Known) -> bool {
    let mut example = [namespace, "z"].concat();
    let takes_words = Iri::parse(example.as_str()).is_ok();
    if takes_words {
        example.pop();
        *count += 1;
        known[*count % NAMESPACES] = example;
    }
    takes_words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_parser() {
        let parts =
            ["", "a", "80", ":", "/", "//", "..", "%", "%4", "#", "?", "@", "[", "::1]", " ", "é", "_-"];
        for start in ["", "x:", "http://", "http://h/"] {
            for number in 0..parts.len().pow(4) {
                let rest = (0..4).map(|place| parts[number / parts.len().pow(place) % parts.len()]);
                let text: String = [start].into_iter().chain(rest).collect();
                assert_eq!(check_iri(&text).is_ok(), Iri::parse(text.as_str()).is_ok(), "{text}");
            }
        }
    }
}
