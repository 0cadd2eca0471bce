//! One input of a replay, and how far it has got.

use std::vec;

use tripletide_model::{Event, Span, Timestamp};

use super::Supplier;
use crate::Error;
use crate::sequencer::StreamId;
use crate::watermark::{END, Watermark};

pub(super) struct Source {
    pub stream: StreamId,
    pub name: String,
    pub reader: Box<dyn Supplier>,
    events: vec::IntoIter<(Event, u64)>,
    upcoming: Option<Timestamp>,
    watermark: Watermark,
}

impl Source {
    pub(super) fn new(stream: StreamId, name: String, reader: Box<dyn Supplier>, lateness: Span) -> Self {
        let watermark = Watermark::new(if reader.is_ordered() { Span::ZERO } else { lateness });
        Self { stream, name, reader, events: Vec::new().into_iter(), upcoming: None, watermark }
    }

    /// It takes the next event into account as soon as that one's time is known.
    pub(super) fn watermark(&self) -> Timestamp {
        self.watermark.time()
    }

    pub(super) fn has_event(&self) -> bool {
        self.events.len() > 0
    }

    /// The next event, its line, and whether it is behind the watermark.
    pub(super) fn take(&mut self) -> Option<(Event, u64, bool)> {
        let (event, line) = self.events.next()?;
        let is_late = self.watermark.observe(event.time);
        self.look_ahead();
        Some((event, line, is_late))
    }

    /// Waits for more of the input.
    pub(super) fn read_on(&mut self) -> Result<(), Error> {
        match self.reader.next_batch()? {
            Some(batch) => (self.events, self.upcoming) = (batch.events.into_iter(), batch.upcoming),
            None => self.watermark.advance_to(END),
        }
        self.look_ahead();
        Ok(())
    }

    fn look_ahead(&mut self) {
        if let Some(next) = self.events.as_slice().first().map(|(event, _)| event.time).or(self.upcoming) {
            self.watermark.observe(next);
        }
    }
}
