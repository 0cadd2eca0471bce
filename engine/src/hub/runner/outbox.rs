//! What a cohort has made that is yet to be stored.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use tripletide_model::{Event, Report};

use super::Places;
use crate::Error;
use crate::hub::registered::Registered;
use crate::hub::rights::Reads;
use crate::hub::store::checkpoints::CheckpointId;
use crate::hub::store::queries::{QueryId, pack_reports};
use crate::hub::{Notify, Numbered};

/// That of one query.
#[derive(Default)]
pub(crate) struct Post {
    /// Runs of reports, each with its last `seq`.
    pub reports: Vec<(u64, Vec<u8>)>,
    /// For its output stream.
    pub events: Vec<Arc<Event>>,
    /// What it reads, if that has grown.
    pub reads: Option<Reads>,
}

#[derive(Default)]
pub(crate) struct Outbox {
    pub posts: BTreeMap<QueryId, Post>,
    pub checkpoint: Option<(CheckpointId, Vec<u8>, Places)>,
    /// The checkpoints that this one takes the place of.
    pub superseded: Vec<CheckpointId>,
    unpacked: BTreeMap<QueryId, Vec<Numbered>>,
    /// About how many rows those have.
    pub(super) unpacked_rows: usize,
}

impl Outbox {
    pub(super) fn add(&mut self, query: &Registered, seq: u64, mut report: Report, events: Vec<Arc<Event>>) {
        if query.charter.output.is_some() {
            self.posts.entry(query.id).or_default().events.extend(report.events().into_iter().map(Arc::new));
        }
        if query.charter.definition.notify == Notify::Signal {
            (report.rows, report.removed) = (Vec::new(), None);
        }
        self.unpacked_rows +=
            4 + report.rows.len() + events.iter().map(|event| event.triples.len()).sum::<usize>();
        self.unpacked.entry(query.id).or_default().push(Numbered { seq, report, events });
    }

    pub(super) fn pack(&mut self) -> Result<(), Error> {
        self.unpacked_rows = 0;
        for (id, reports) in mem::take(&mut self.unpacked) {
            let last = reports.last().map_or(0, |last| last.seq);
            self.posts.entry(id).or_default().reports.push((last, pack_reports(&reports)?));
        }
        Ok(())
    }
}
