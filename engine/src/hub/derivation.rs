//! Streams that the program makes of other streams and of reports.

use tripletide_model::{Event, Timestamp};

use super::appender::{Pace, Publication, Request};
use super::evaluator::save_sources;
use super::rights::Reads;
use super::store::Survives;
use super::{Hub, Reports, check_name, read, write};
use crate::service::lock;
use crate::watermark::START;
use crate::{Error, subtree_prefix};

/// The one writer of a stream. As with a query's output, to read that takes the right to read all that it is made from.
pub struct Derivation {
    hub: Hub,
    stream: String,
    sources: Reads,
}

impl Hub {
    /// Takes charge of a stream, which is made if need be from some others. Nobody can publish to it from then on.
    pub fn derive(&self, stream: &str, sources: &[&str]) -> Result<Derivation, Error> {
        self.check_admin("derive a stream")?;
        sources.iter().chain([&stream]).try_for_each(|name| check_name("stream", name))?;
        let is_output =
            read(&self.shared.queries).values().any(|query| query.charter.output.as_deref() == Some(stream));
        let is_published =
            self.stream(stream).is_ok_and(|found| !found.is_derived && found.watermark.is_some());
        let mut claimed = lock(&self.shared.claimed);
        if is_output || is_published || subtree_prefix(stream).is_some() || claimed.contains_key(stream) {
            return Err(Error::Conflict(format!(
                "stream <{stream}> has another writer; choose another name"
            )));
        }
        let sources: Vec<String> = sources.iter().map(|source| (*source).into()).collect();
        claimed.insert(stream.into(), sources.clone());
        drop(claimed);
        let sources = Reads { streams: sources.into_iter().collect(), ..Reads::default() };
        let derivation = Derivation { hub: self.clone(), stream: stream.into(), sources };
        derivation.restore().map(|()| derivation)
    }
}

impl Derivation {
    /// Makes the stream again, if it has been deleted.
    pub fn restore(&self) -> Result<(), Error> {
        self.add_sources(&self.sources)
    }

    /// Notes that what it adds from now on is made from some reports too.
    pub fn draw_on(&self, reports: &Reports) -> Result<(), Error> {
        self.add_sources(&reports.reads())
    }

    fn add_sources(&self, reads: &Reads) -> Result<(), Error> {
        let shared = &self.hub.shared;
        let is_new = !read(&shared.derived).contains_key(&self.stream);
        if !write(&shared.derived).entry(self.stream.clone()).or_default().absorb(reads) && !is_new {
            return Ok(());
        }
        let saved = shared.store.write(Survives::Anything, |db| save_sources(shared, db, Some(&self.stream)));
        saved.inspect_err(|_| drop(is_new.then(|| write(&shared.derived).remove(&self.stream))))
    }

    fn bookmark_name(&self, what: &str) -> Result<String, Error> {
        Ok(format!("derivation s{} {what}", self.hub.stream(&self.stream)?.id))
    }

    /// The position that was last [added](Self::add) under a name.
    pub fn position(&self, what: &str) -> Result<Option<String>, Error> {
        self.hub.bookmark(&self.bookmark_name(what)?)
    }

    /// Whether some query waits for a watermark that is no later than this.
    pub fn is_awaited(&self, watermark: Timestamp) -> bool {
        lock(&self.hub.shared.awaited).get(&self.stream).is_some_and(|awaited| *awaited <= watermark)
    }

    /// Stores events, a watermark, and how far their maker has got in something: all of them or, after a crash, none.
    pub fn add(
        &self,
        events: Vec<Event>,
        watermark: Option<Timestamp>,
        position: Option<(&str, String)>,
    ) -> Result<(), Error> {
        let mut publication = match events.is_empty() {
            true => Publication::empty(&self.stream),
            false => self.hub.publication(&self.stream, events, None)?,
        };
        if let Some((what, position)) = position {
            publication.bookmark = Some((self.bookmark_name(what)?, position));
        }
        (publication.promised, publication.pace) = (watermark.unwrap_or(START), Pace::Held(START));
        publication.is_derived = true;
        self.hub.append(|reply| Request::Publish(publication, reply)).map(drop)
    }
}

impl Drop for Derivation {
    fn drop(&mut self) {
        lock(&self.hub.shared.claimed).remove(&self.stream);
    }
}
