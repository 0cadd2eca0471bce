//! Where one cohort has got to in each of its streams, and which entry it reads next.
//!
//! That is the first in the log, except that a stream which is far ahead of another waits on disk.
//! The choice depends on the log alone, so a restart makes it again.

use std::collections::VecDeque;
use std::sync::Arc;

use tripletide_model::Timestamp;
use tripletide_queries::Query;

use crate::Error;
use crate::hub::rights::Reads;
use crate::hub::store::log::{self, Appended, Entry, LONGEST_ENTRY, Place};
use crate::hub::store::{Store, streams};

/// How many events may wait in a cohort for its slowest stream. Later ones wait in the log.
const LONGEST_BACKLOG: usize = 100_000;
/// New entries are kept in memory for a cohort that is no more events behind than this.
const LONGEST_QUEUE: u64 = 64 * LONGEST_ENTRY as u64;

#[derive(Clone)]
pub(crate) struct Input {
    pub stream: String,
    pub windows: Vec<usize>,
    /// After the last entry that it has begun.
    pub place: Place,
    pub watermark: Timestamp,
    /// After the last entry whose closes have all been reported.
    pub reported: Place,
    /// Entries that follow `place`, up to `loaded`.
    queue: VecDeque<Arc<Entry>>,
    loaded: Place,
    /// The end of the stream, as far as it has been told.
    pub head: Place,
}

#[derive(Clone)]
pub(crate) struct Inputs(pub Vec<Input>);

impl Inputs {
    pub(super) fn new(query: &Query, starts: &[(Place, Timestamp)], store: &Store) -> Result<Self, Error> {
        store.read(|db| {
            let input = |(stream, &(place, watermark)): (String, &(Place, Timestamp))| {
                let head = streams::find(db, &stream)?.map_or(place, |found| found.head);
                let head = if head.position < place.position { place } else { head };
                let windows =
                    query.windows().iter().enumerate().filter(|(_, window)| window.stream == stream);
                let windows = windows.map(|(position, _)| position).collect();
                Ok(Input {
                    stream,
                    windows,
                    place,
                    watermark,
                    reported: place,
                    queue: VecDeque::new(),
                    loaded: place,
                    head,
                })
            };
            Reads::named_by(query)
                .streams
                .into_iter()
                .zip(starts)
                .map(input)
                .collect::<Result<_, _>>()
                .map(Self)
        })
    }

    pub(crate) fn places(&self) -> Vec<(Place, Timestamp)> {
        self.0.iter().map(|input| (input.place, input.watermark)).collect()
    }

    pub(crate) fn offer(&mut self, Appended { stream, previous, entry }: &Appended) {
        let is_new =
            |input: &&mut Input| input.stream == *stream && entry.place.position > input.head.position;
        let Some(input) = self.0.iter_mut().find(is_new) else { return };
        input.head = entry.place;
        let queued = input.loaded.offset.saturating_sub(input.place.offset) + input.queue.len() as u64;
        if *previous <= input.loaded.position && queued < LONGEST_QUEUE {
            input.queue.push_back(Arc::clone(entry));
            input.loaded = entry.place;
        }
    }

    /// The least of the watermarks; `None` for a live view.
    pub(super) fn watermark(&self) -> Option<Timestamp> {
        self.0.iter().map(|input| input.watermark).min()
    }

    /// How many events are yet to be read.
    pub(crate) fn lag(&self) -> u64 {
        self.0.iter().map(|input| input.head.offset.saturating_sub(input.place.offset)).sum()
    }

    /// The next entry and the number of its input, given how many events wait in the query.
    pub(super) fn next(
        &mut self,
        backlog: usize,
        store: &Store,
    ) -> Result<Option<(usize, Arc<Entry>)>, Error> {
        let (slowest, mut first) = (self.watermark(), None);
        for (number, input) in self.0.iter_mut().enumerate() {
            if backlog >= LONGEST_BACKLOG && Some(input.watermark) > slowest {
                continue;
            }
            if input.queue.is_empty() && input.loaded.position < input.head.position {
                let entries =
                    store.read(|db| log::entries(db, &input.stream, input.loaded, input.head.position))?;
                input.loaded = entries.last().map_or(input.head, |last| last.place);
                input.queue.extend(entries.into_iter().map(Arc::new));
            }
            first = first
                .into_iter()
                .chain(input.queue.front().map(|entry| (entry.place.position, number)))
                .min();
        }
        Ok(first.and_then(|(_, number)| {
            let entry = self.0[number].queue.pop_front()?;
            self.0[number].place = entry.place;
            Some((number, entry))
        }))
    }
}
