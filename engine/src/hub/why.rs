//! Proves facts in a hub's static data, and in the windows of its queries.

use std::sync::Arc;

use tripletide_model::{Event, Expiration, Span, Timestamp};
use tripletide_queries::{Extent, Window};

use super::{Hub, read};
use crate::backgrounds::Sight;
use crate::clock::WindowClock;
use crate::proof::Prover;
use crate::service::lock;
use crate::workers::with_stack;
use crate::{Error, Proof, Question};

type Content = Vec<(Arc<Event>, Expiration)>;

impl Hub {
    /// Up to `most` proofs from each window of a registered query, as the stored events fill it at `time`
    /// or else at its last report. If there are none, or without a query, proofs in the static data.
    pub fn why(
        &self,
        query: Option<&str>,
        question: &Question,
        time: Option<Timestamp>,
        most: usize,
    ) -> Result<Vec<Proof>, Error> {
        let sight =
            Sight { graphs: Some(self.with_rights(|rights| rights.readable_graphs())), is_asserted: false };
        let query = query.map(|name| self.parsed(name).map(|query| (name, query))).transpose()?;
        let mut contents = Vec::new();
        if let Some((name, query)) = &query {
            let time = time.map_or_else(|| self.last_report_time(name), Ok)?;
            for window in query.windows() {
                contents
                    .extend(self.contents(window, time)?.into_iter().map(|events| (window, time, events)));
            }
        }
        let knowledge = {
            let _gate = read(&self.shared.gate);
            let backgrounds = &mut lock(&self.shared.shelf).backgrounds;
            let view = match &query {
                Some((_, query)) => backgrounds.dataset(query, &sight)?.premises,
                None => backgrounds.everything(&sight, false),
            };
            backgrounds.knowledge.only(&view.parts)
        };
        with_stack(|| {
            let (prover, mut proofs) = (Prover::new(&knowledge, question)?.giving_at_most(most), Vec::new());
            for (window, time, events) in &contents {
                proofs.extend(prover.in_window(window, *time, events)?);
            }
            Ok(if proofs.is_empty() { prover.in_background() } else { proofs })
        })?
    }

    fn last_report_time(&self, query: &str) -> Result<Timestamp, Error> {
        let description = self.describe(query)?;
        let before = description.seq.saturating_sub(1).max(description.removed);
        let last = self
            .shared
            .store
            .read(|db| super::store::queries::QueryId(description.id).reports(db, before))?;
        Ok(last.last().map_or_else(|| self.shared.options.clock.now(), |last| last.report.time))
    }

    /// What a window holds at a time. One that reads each event alone has a content for each event of that time.
    fn contents(&self, window: &Window, time: Timestamp) -> Result<Vec<Content>, Error> {
        let reach = match window.extent {
            Extent::Each => Span::ZERO,
            Extent::Count { .. } => {
                return Err(Error::Invalid(
                    "a server proves no facts in count windows; record the stream, and use `tripletide why`"
                        .into(),
                ));
            }
            timed => WindowClock::reach(timed),
        };
        let events = match self.stored_events(&window.stream, (time - reach).max(Timestamp::MIN)..=time) {
            Err(Error::NotFound(_)) => Vec::new(),
            events => events?,
        };
        let content = |events: &[Arc<Event>]| WindowClock::content(window.extent, events, time);
        Ok(if window.extent == Extent::Each {
            events.chunks(1).map(content).collect()
        } else {
            vec![content(&events)]
        })
    }
}
