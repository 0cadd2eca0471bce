//! Puts a file's events in order on a thread of its own, so that the replay's thread has only to evaluate them.

use std::{mem, thread};

use crossbeam_channel::{Receiver, SendError, Sender, bounded};
use tripletide_datasets::{Batch, EventReader};

use super::Supplier;
use crate::Error;

/// Waking a thread costs as much as many events do.
const EVENTS_TO_A_BATCH: usize = 1024;
const BATCHES: usize = 8;

enum Progress {
    More(Batch),
    /// With the reader's warnings.
    Ended(Result<Vec<String>, Error>),
}

pub(super) struct Ahead {
    progress: Receiver<Progress>,
    warnings: Option<Vec<String>>,
}

impl Ahead {
    pub(super) fn start(reader: EventReader) -> Result<Self, Error> {
        let (sender, progress) = bounded(BATCHES);
        thread::Builder::new().name("assembly".into()).spawn(move || drop(read(reader, &sender)))?;
        Ok(Self { progress, warnings: None })
    }
}

fn read(mut reader: EventReader, progress: &Sender<Progress>) -> Result<(), SendError<Progress>> {
    let mut gathered = Batch::default();
    let ending = loop {
        match reader.next_batch() {
            Ok(Some(batch)) if gathered.events.is_empty() => gathered = batch,
            Ok(Some(batch)) => gathered.events.extend(batch.events),
            Ok(None) => break Ok(reader.warnings()),
            Err(error) => break Err(error.into()),
        }
        if gathered.events.len() >= EVENTS_TO_A_BATCH {
            progress.send(Progress::More(mem::take(&mut gathered)))?;
        }
    };
    progress.send(Progress::More(gathered))?;
    progress.send(Progress::Ended(ending))
}

impl Supplier for Ahead {
    fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        if self.warnings.is_none() {
            match self.progress.recv().map_err(|_| Error::Stopped)? {
                Progress::More(batch) => return Ok(Some(batch)),
                Progress::Ended(ending) => self.warnings = Some(ending?),
            }
        }
        Ok(None)
    }

    fn is_ordered(&self) -> bool {
        true
    }

    fn may_wait(&self) -> bool {
        false
    }

    fn warnings(&mut self) -> Vec<String> {
        self.warnings.as_mut().map(mem::take).unwrap_or_default()
    }
}
