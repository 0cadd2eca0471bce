//! What a hub keeps for those who carry its events to other places: their positions, and where events have been.

use std::ops::RangeInclusive;

use event_listener::EventListener;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Hub;
use super::rights::Right;
use super::store::{Survives, bookmarks, log, streams};
use crate::Error;

/// Looks up the [routes](super::Delivery::route) of one stream's events, best in order.
pub struct Routes {
    hub: Hub,
    stream: String,
    latest: Option<(RangeInclusive<u64>, String)>,
}

impl Routes {
    /// The route of the event with this offset; empty if it was published here.
    pub fn of(&mut self, offset: u64) -> Result<&str, Error> {
        if !self.latest.as_ref().is_some_and(|(offsets, _)| offsets.contains(&offset)) {
            self.hub.check_stream(Right::Subscribe, &self.stream)?;
            self.latest =
                self.hub.shared.store.read(|db| log::route(db, &streams::get(db, &self.stream)?, offset))?;
        }
        Ok(self.latest.as_ref().map_or("", |(_, route)| route))
    }
}

impl Hub {
    /// A word that tells this hub from others, and stays the same for its directory.
    pub fn identity(&self) -> String {
        format!("{:012x}", xxh3_64_with_seed(b"identity", self.shared.seed) >> 16)
    }

    /// The routes of a stream's events.
    pub fn routes(&self, stream: &str) -> Routes {
        Routes { hub: self.clone(), stream: stream.into(), latest: None }
    }

    /// A future that completes at the next change to any stream.
    pub fn streams_changed(&self) -> EventListener {
        self.shared.streams_changed.listen()
    }

    /// The position that was last stored under a name.
    pub fn bookmark(&self, name: &str) -> Result<Option<String>, Error> {
        self.check_admin("read bookmarks")?;
        self.shared.store.read(|db| bookmarks::get(db, name))
    }

    /// Stores positions. A loss of power may undo the latest, but none outlives what was stored before it.
    pub fn set_bookmarks(&self, positions: &[(String, String)]) -> Result<(), Error> {
        self.check_admin("set bookmarks")?;
        let set_all =
            |db: &_| positions.iter().try_for_each(|(name, position)| bookmarks::set(db, name, position));
        self.shared.store.write(Survives::Crash, set_all)
    }
}
