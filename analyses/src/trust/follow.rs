//! The filter on a hub.

use std::sync::Arc;

use foldhash::HashMap;
use tripletide::hub::{ALL_TIME, Definition, Feed, Next, Reports, StreamDescription};
use tripletide::{Error, Event, Row, Timestamp};

use super::society::TIES;
use super::{Filter, INTERACTIONS, Settings};
use crate::live::Post;

/// About how many events are stored together.
const LOT: usize = 8192;

struct Follower<'a> {
    post: &'a Post,
    filter: Filter,
    graph: Reports,
    /// How often the graph has each row.
    ties: HashMap<Row, i64>,
    interactions: Option<Reports>,
    /// The stream that is being read, and the offset of its last event that has been.
    read: (i64, u64),
}

pub(crate) fn follow(post: &Post, settings: &Settings) -> Result<(), Error> {
    let interactions = settings.interactions.clone().map(|stream| {
        post.subscribe(Definition {
            stream: Some(stream),
            from: Some(Timestamp::MIN),
            ..Definition::new(INTERACTIONS)
        })
    });
    let mut follower = Follower {
        post,
        filter: Filter::new(settings),
        graph: post.subscribe(Definition::new(TIES))?,
        ties: HashMap::default(),
        interactions: interactions.transpose()?,
        read: (0, 0),
    };
    // A query or a container passes its watermark on only to a stream that some query reads.
    let nothing = Definition::new("ASK { ?event <urn:tripletide:nothing> ?value }");
    let _reader = post.subscribe(Definition { stream: Some(settings.stream.clone()), ..nothing })?;
    follower.learn()?;
    post.repeat(&settings.stream, |source| follower.step(&source))
}

impl Follower<'_> {
    /// Takes in all the changes to the graph, and all the interactions, that have been stored.
    fn learn(&mut self) -> Result<(), Error> {
        let mut has_changed = false;
        while let changes @ [_, ..] = &mut self.post.page(&mut self.graph)?[..] {
            has_changed = true;
            for change in changes {
                let removed = change.removed.take().into_iter().flatten().map(|row| (row, -1));
                for (row, count) in change.rows.drain(..).map(|row| (row, 1)).chain(removed) {
                    *self.ties.entry(row).or_default() += count;
                }
            }
        }
        if has_changed {
            self.ties.retain(|_, count| *count > 0);
            self.filter.society.restate(self.ties.keys())?;
        }
        if let Some(interactions) = &mut self.interactions {
            interactions.catch_up()?;
            while let Some(page) = Some(self.post.page(interactions)?).filter(|page| !page.is_empty()) {
                page.into_iter().for_each(|report| self.filter.expect(report));
            }
        }
        Ok(())
    }

    fn step(&mut self, source: &StreamDescription) -> Result<bool, Error> {
        let (Post { hub, output, name, .. }, what) = (self.post, format!("s{}", source.id));
        if self.read.0 != source.id {
            self.read =
                (source.id, output.position(&what)?.and_then(|offset| offset.parse().ok()).unwrap_or(0));
        }
        if self.read.1 < source.removed {
            let missed = source.removed - std::mem::replace(&mut self.read.1, source.removed);
            tracing::warn!(analysis = name, missed, "retention has removed events before they were scored");
        }
        if self.read.1 >= source.offset {
            if source.watermark.is_some_and(|watermark| output.is_awaited(watermark)) {
                output.add(Vec::new(), source.watermark, None)?;
            }
            return Ok(false);
        }

        let (mut feed, mut events) =
            (hub.events(&source.name, Some(self.read.1), ALL_TIME)?, Vec::<Event>::new());
        while events.len() < LOT
            && let Next::Items(page) = feed.poll()?
        {
            self.read.1 = page.last().map_or(self.read.1, |(offset, _)| *offset);
            events.extend(page.into_iter().map(|(_, event)| Arc::unwrap_or_clone(event)));
        }
        self.learn()?;
        let reached = events.iter().map(|event| event.time - source.settings.lateness).max();
        let watermark =
            if self.read.1 >= source.offset { source.watermark } else { source.watermark.min(reached) };
        events.retain_mut(|event| self.filter.admit(event));
        output.add(events, watermark, Some((&what, self.read.1.to_string()))).map(|()| true)
    }
}
