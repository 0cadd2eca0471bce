//! The events that other workers own, which a reasoner needs again only if two names turn out to be the same.
//!
//! Within one process they cost a pointer each. In a cluster they would make every process hold the
//! whole window, so there they are compressed.

use std::mem;
use std::sync::Arc;

use tripletide_model::parcel::{Parcel, pack, unpack};
use tripletide_model::{Agenda, Event, Expiration};

const EVENTS_TO_A_BOX: usize = 1024;

pub(crate) struct Archive {
    compresses: bool,
    open: (Vec<Arc<Event>>, Vec<Expiration>),
    /// By the greatest expiration in each.
    full: Agenda<Expiration, Boxed>,
    horizon: Expiration,
}

enum Boxed {
    Plain((Vec<Arc<Event>>, Vec<Expiration>)),
    Compressed(Vec<u8>),
}

impl Archive {
    pub(crate) fn new(compresses: bool) -> Self {
        Self { compresses, open: Default::default(), full: Agenda::default(), horizon: Expiration(i64::MIN) }
    }

    pub(crate) fn push(&mut self, event: &Arc<Event>, until: Expiration) {
        self.open.0.push(Arc::clone(event));
        self.open.1.push(until);
        if self.open.0.len() == EVENTS_TO_A_BOX {
            let (events, expirations) = mem::take(&mut self.open);
            let last = expirations.iter().copied().fold(until, Ord::max);
            let body = self.compresses.then(|| pack(&expirations, &events, []).ok()).flatten();
            let compressed = body.map(|body| Boxed::Compressed(body.as_slice().into()));
            self.full.push(last, compressed.unwrap_or(Boxed::Plain((events, expirations))));
        }
    }

    pub(crate) fn expire(&mut self, horizon: Expiration) {
        self.horizon = horizon;
        while self.full.pop_due(&horizon).is_some() {}
    }

    /// Visits each event that has not expired, and forgets them all.
    pub(crate) fn drain(&mut self, mut visit: impl FnMut(&Event, Expiration)) {
        let full = std::iter::from_fn(|| self.full.pop()).map(|(_, boxed)| match boxed {
            Boxed::Plain(contents) => contents,
            Boxed::Compressed(body) => {
                let Parcel { header, events, .. } = unpack(&body).expect("it was packed by this worker");
                (events, header)
            }
        });
        for (events, expirations) in full.chain([mem::take(&mut self.open)]) {
            let held = events.iter().zip(expirations).filter(|(_, until)| *until > self.horizon);
            held.for_each(|(event, until)| visit(event, until));
        }
    }
}
