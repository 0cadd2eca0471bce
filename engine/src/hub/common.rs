//! What registered queries have in common. They tend to come in crowds that differ only in their names and
//! texts, so each shares what it can with the one before.

use std::collections::VecDeque;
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
