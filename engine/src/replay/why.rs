//! Finds what a replay's windows hold at one time, and proves facts in them.

use std::sync::Arc;

use tripletide_datasets::ReadOptions;
use tripletide_model::{Event, Span, Timestamp};
use tripletide_queries::Window;

use super::Replay;
use crate::clock::WindowClock;
use crate::proof::Prover;
use crate::{Error, Proof, Question};

impl Replay {
    /// Proofs in each window of the queries, as it is at `time`, or else at the replay's last close.
    /// If there are none, proofs in the static data.
    pub fn why(self, question: &Question, time: Option<Timestamp>) -> Result<Vec<Proof>, Error> {
        self.check_streams()?;
        let mut windows: Vec<&Window> = Vec::new();
        for (query, window) in
            self.queries.iter().flat_map(|query| query.windows().iter().map(move |window| (query, window)))
        {
            if !self.streams.iter().any(|(name, _)| *name == window.stream) {
                return Err(query
                    .error_at(
                        &window.stream,
                        "facts can be proved only in recorded streams",
                        "record this query's output first",
                    )
                    .into());
            }
            windows.extend(Some(window).filter(|window| !windows.contains(window)));
        }

        let mut recorded: Vec<(String, Vec<Arc<Event>>)> = Vec::new();
        let mut last = Timestamp::MIN;
        for (scope, (stream, input)) in (self.knowledge.inputs + 1..).zip(self.streams) {
            let options = ReadOptions {
                time_property: self.options.time_property.clone(),
                sort: self.options.sort,
                scope,
                ..ReadOptions::default()
            };
            let longest = windows
                .iter()
                .filter(|window| window.stream == stream)
                .map(|window| WindowClock::reach(window.extent))
                .max()
                .unwrap_or(Span::ZERO);
            let (mut reader, mut events) = (input.open(&options)?, std::collections::VecDeque::new());
            while let Some(batch) = reader.next_batch()? {
                for (event, _) in
                    batch.events.into_iter().filter(|(event, _)| time.is_none_or(|time| event.time <= time))
                {
                    last = last.max(event.time);
                    while events
                        .pop_front_if(|oldest: &mut Arc<Event>| oldest.time < event.time - longest)
                        .is_some()
                    {}
                    events.push_back(Arc::new(event));
                }
            }
            recorded.push((stream, events.into()));
        }

        let prover = Prover::new(&self.knowledge, question)?;
        let mut proofs = Vec::new();
        let last_close = |window: &&Window| WindowClock::new(window.extent, false).close_from(last);
        let time = time.or(windows.iter().map(last_close).max()).unwrap_or(last);
        for window in windows {
            let of_window = recorded.iter().filter(|(stream, _)| *stream == window.stream);
            let events = of_window.flat_map(|(_, events)| events);
            proofs.extend(prover.in_window(
                window,
                time,
                &WindowClock::content(window.extent, events, time),
            )?);
        }
        Ok(if proofs.is_empty() { prover.in_background() } else { proofs })
    }
}
