//! The filter in a replay.

use std::sync::Arc;

use tripletide::{Batch, Error, Query, QueryParser, ReadOptions, Supplier, Supply, Timestamp};

use super::society::TIES;
use super::{Filter, INTERACTIONS, Settings};
use crate::job::{Inner, Setting};

struct Filtered {
    filter: Filter,
    events: Box<dyn Supplier>,
    interactions: Option<Inner>,
    /// The time of the last interaction that has been read.
    reached: Timestamp,
    /// What to say unless the truster turns out to have a relationship, and unless some event has a source.
    doubts: [Option<String>; 2],
}

pub(crate) fn supply(
    settings: Settings,
    events: Supply,
    interactions: Vec<Supply>,
    setting: Setting,
    wanted: &ReadOptions,
) -> Result<Box<dyn Supplier>, Error> {
    let (mut filter, mut interest, title) =
        (Filter::new(&settings), (*wanted.interest).clone(), &setting.title);
    filter.adds_scores = interest.wants(&filter.score.lexical(), None);
    interest.add(Some(&filter.source), None);
    let events = events.open(&ReadOptions { interest: Arc::new(interest), ..wanted.clone() })?;
    let ties = setting.clone().replay(vec![Query::parse(TIES)?], "", Vec::new())?.next()?;
    let stated = filter.society.restate(ties.iter().flat_map(|ties| &ties.rows));
    stated.map_err(|error| Error::Invalid(format!("{title}: {error}")))?;
    let doubts = [
        format!("{title}: <{}> has no relationship, and so trusts nobody else", settings.truster),
        format!("{title}: no event has a {}; `source` names another property", filter.source),
    ];
    let interactions = settings.interactions.map(|stream| {
        let query =
            QueryParser::new().with_name("interactions").with_stream(&stream, None).parse(INTERACTIONS)?;
        setting.replay(vec![query], &stream, interactions)
    });
    let (interactions, doubts) = (interactions.transpose()?, doubts.map(Some));
    Ok(Box::new(Filtered { filter, events, interactions, reached: Timestamp::MIN, doubts }))
}

impl Supplier for Filtered {
    fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        let Some(mut batch) = self.events.next_batch()? else { return Ok(None) };
        let latest = batch.events.iter().map(|(event, _)| event.time).max();
        while let Some(interactions) = self.interactions.as_mut().filter(|_| Some(self.reached) <= latest)
            && let Some(report) = interactions.next()?
        {
            self.reached = report.time;
            self.filter.expect(report);
        }
        let triples = batch.events.iter().flat_map(|(event, _)| &event.triples);
        let mut sources =
            triples.filter(|triple| triple[1] == self.filter.source).map(|triple| &triple[2]).peekable();
        self.doubts[1].take_if(|_| sources.peek().is_some());
        self.filter.society.warm(sources);
        batch.events.retain_mut(|(event, _)| self.filter.admit(event));
        // A dropped event still moves time on.
        Ok(Some(Batch { upcoming: batch.upcoming.or(latest), ..batch }))
    }

    fn is_ordered(&self) -> bool {
        self.events.is_ordered()
    }

    fn may_wait(&self) -> bool {
        self.events.may_wait()
    }

    fn warnings(&mut self) -> Vec<String> {
        self.doubts[0].take_if(|_| self.filter.society.is_connected());
        let inner = self.interactions.take().into_iter().flat_map(|interactions| interactions.warnings);
        self.events
            .warnings()
            .into_iter()
            .chain(inner)
            .chain(std::mem::take(&mut self.doubts).into_iter().flatten())
            .collect()
    }
}
