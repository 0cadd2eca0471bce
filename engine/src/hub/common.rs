//! What registered queries have in common. They tend to come in crowds that differ only in their names and
//! texts, so each shares what it can with the one before.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;

use super::QuerySettings;
use super::rights::Reads;
use super::store::queries::Charter;

#[derive(Default)]
pub(super) struct Common {
    pub charter: Latest<Charter>,
    pub settings: Latest<QuerySettings>,
    pub reads: Latest<Reads>,
    pub notices: Latest<VecDeque<String>>,
    /// The last text that was unlike the one before it.
    text: Arc<str>,
}

#[derive(Default)]
pub(super) struct Latest<T>(Arc<T>);

impl<T: PartialEq> Latest<T> {
    /// The latest value if that is the same, and otherwise this one.
    pub(super) fn share(&mut self, value: impl Into<Arc<T>>) -> Arc<T> {
        let value = value.into();
        if *self.0 != *value {
            self.0 = value;
        }
        Arc::clone(&self.0)
    }
}

/// A query's text, as the words in which it differs from another.
pub(super) struct Wording {
    model: Arc<str>,
    /// The position of each of those words and then the word, each followed by a space.
    changes: Box<str>,
}

impl Common {
    pub(super) fn wording(&mut self, text: &str) -> Wording {
        let (words, model) = (text.split(' '), self.text.split(' '));
        let mut changes = String::new();
        for (position, (word, _)) in words.clone().zip(model.clone()).enumerate().filter(|(_, (a, b))| a != b)
        {
            let _ = write!(changes, "{position} {word} ");
        }
        if words.count() != model.count() || changes.len() > text.len() / 2 {
            (self.text, changes) = (text.into(), String::new());
        }
        Wording { model: Arc::clone(&self.text), changes: changes.as_str().into() }
    }
}

impl Wording {
    pub(super) fn text(&self) -> String {
        let (mut words, mut changes) = (Vec::from_iter(self.model.split(' ')), self.changes.split(' '));
        while let (Some(Ok(position)), Some(word)) = (changes.next().map(str::parse::<usize>), changes.next())
        {
            words[position] = word;
        }
        words.join(" ")
    }
}
