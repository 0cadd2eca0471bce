//! The thread behind an [`Engine`](crate::Engine), which carries out its calls in order.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crossbeam_channel::{Receiver, Sender};
use foldhash::HashMap;
use tripletide_model::{Event, Report, Timestamp};
use tripletide_queries::Query;

use crate::cohort::Manner;
use crate::mailbox::{Mailbox, Outbox};
use crate::sequencer::{Delivery, QueryId, Sequencer};
use crate::watermark::END;
use crate::{Change, Error, Notice};

/// How many reports may wait in one subscription before events are refused.
pub(crate) const LONGEST_BACKLOG: usize = 100_000;
/// How many notices are kept for whoever asks.
const MOST_NOTICES: usize = 1000;
/// How many events may go by between rounds while more keep coming.
const EVENTS_TO_A_ROUND: usize = 2048;

type Reply<T> = Sender<Result<T, Error>>;

pub(crate) enum Command {
    Register(Query, Outbox, Reply<QueryId>),
    Unregister(QueryId),
    /// Events, each with its stream's watermark once it has been seen.
    Push(Arc<str>, Vec<(Event, Timestamp)>),
    Advance(Arc<str>, Timestamp),
    Update(Change, Reply<()>),
    Answer(Query, Reply<Report>),
    Sync(Reply<()>),
    /// Stops, after making the last closes if there is someone to tell.
    Stop(Option<Reply<()>>),
}

/// What the thread tells the engine's callers without being asked.
#[derive(Default)]
pub(crate) struct Noticeboard {
    pub notices: VecDeque<Notice>,
    /// The subscriptions that have been seen with too many reports waiting.
    pub backlogs: HashMap<QueryId, (String, Weak<Mailbox>)>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Post {
    outboxes: HashMap<QueryId, Outbox>,
    board: Arc<Mutex<Noticeboard>>,
}

impl Post {
    fn deliver(&mut self, delivery: Delivery) -> Result<(), Error> {
        let (id, report) = match delivery {
            Delivery::Report(id, report, _) => (id, Ok(report)),
            Delivery::Failure(id, error) => (id, Err(error)),
            Delivery::Notice(notice) => {
                let notices = &mut lock(&self.board).notices;
                notices.drain(..notices.len().saturating_sub(MOST_NOTICES - 1));
                notices.push_back(notice);
                return Ok(());
            }
        };
        let Some(outbox) = self.outboxes.get(&id) else { return Ok(()) };
        let heading = report.as_ref().ok().map(|report| Arc::clone(&report.heading));
        match (outbox.send(report), heading) {
            (_, None) => drop(self.outboxes.remove(&id)),
            (LONGEST_BACKLOG.., Some(heading)) => {
                lock(&self.board).backlogs.insert(id, (heading.query.clone(), Arc::downgrade(&outbox.0)));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Drop for Post {
    /// A subscriber must be able to tell a failure from the end of its reports.
    fn drop(&mut self) {
        self.outboxes.values().for_each(|outbox| _ = outbox.send(Err(Error::Stopped)));
    }
}

pub(crate) fn serve(
    mut sequencer: Sequencer,
    commands: &Receiver<Command>,
    board: Arc<Mutex<Noticeboard>>,
) -> Result<(), Error> {
    let mut post = Post { outboxes: HashMap::default(), board };
    let mut events_since_round = 0;
    for command in commands {
        let sink = &mut |delivery| post.deliver(delivery);
        match command {
            Command::Register(query, outbox, reply) => {
                sequencer.deliver(sink)?;
                let id = sequencer.register(&query, Manner { follows_changes: true, ..Manner::default() });
                post.outboxes.extend(id.as_ref().ok().map(|id| (*id, outbox)));
                sequencer.deliver(&mut |delivery| post.deliver(delivery))?;
                let _ = reply.send(id);
            }
            Command::Unregister(id) => {
                post.outboxes.remove(&id);
                sequencer.unregister(id);
            }
            Command::Push(stream, events) => {
                let stream = sequencer.stream(&stream);
                for (event, watermark) in events {
                    sequencer.push(stream, event);
                    sequencer.set_watermark(stream, watermark);
                    sequencer.advance(sink)?;
                    events_since_round = (events_since_round + 1) % EVENTS_TO_A_ROUND;
                    if events_since_round == 0 {
                        sequencer.deliver(sink)?;
                    }
                }
            }
            Command::Advance(stream, watermark) => {
                let stream = sequencer.stream(&stream);
                sequencer.set_watermark(stream, watermark);
                sequencer.advance(sink)?;
            }
            Command::Update(change, reply) => drop(reply.send(sequencer.update(change, sink))),
            Command::Answer(query, reply) => {
                let answer = sequencer.answer(&query);
                let _ = reply.send(sequencer.deliver(sink).and(answer));
            }
            Command::Sync(reply) => drop(reply.send(sequencer.deliver(sink))),
            Command::Stop(reply) => {
                for stream in sequencer.sources().into_iter().filter(|_| reply.is_some()) {
                    sequencer.end(stream);
                    sequencer.set_watermark(stream, END);
                }
                sequencer.advance(sink)?;
                sequencer.deliver(sink)?;
                post.outboxes.clear();
                reply.into_iter().for_each(|reply| drop(reply.send(Ok(()))));
                break;
            }
        }
        if commands.is_empty() {
            sequencer.deliver(&mut |delivery| post.deliver(delivery))?;
        }
    }
    Ok(())
}
