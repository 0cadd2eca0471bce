//! Lets the terms that a thread receives from other processes share their text, as those of one process do.

use std::cell::RefCell;
use std::fmt;
use std::hash::BuildHasher;

use arcstr::ArcStr;
use foldhash::fast::FixedState;
use serde::Deserializer;
use serde::de::Visitor;

const SLOTS: usize = 1 << 14;
/// With the number of slots, this bounds what is kept after its last use.
const LONGEST: usize = 256;

thread_local! {
    static RECENT: RefCell<Vec<ArcStr>> = RefCell::new(vec![ArcStr::new(); SLOTS]);
}

struct Shared;

impl Visitor<'_> for Shared {
    type Value = ArcStr;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("text")
    }

    fn visit_str<E>(self, text: &str) -> Result<ArcStr, E> {
        if text.len() > LONGEST {
            return Ok(text.into());
        }
        RECENT.with_borrow_mut(|recent| {
            let slot = &mut recent[FixedState::default().hash_one(text) as usize % SLOTS];
            if slot != text {
                *slot = text.into();
            }
            Ok(slot.clone())
        })
    }
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ArcStr, D::Error> {
    deserializer.deserialize_str(Shared)
}
