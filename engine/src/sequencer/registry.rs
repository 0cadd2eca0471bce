//! Finds each query its cohort, and keeps producers ahead of the queries that read their output.

use std::collections::VecDeque;

use tripletide_model::Form;
use tripletide_queries::Query;

use super::{Entry, EntryId, QueryId, Sequencer, StreamId};
use crate::Error;
use crate::cohort::{Cohort, Manner, Rhythm};
use crate::network::{namesakes, producers_first};

impl Sequencer {
    /// Everything must have been delivered.
    pub(crate) fn register(&mut self, query: &Query, manner: Manner) -> Result<QueryId, Error> {
        self.next_id += 1;
        let (id, writes) =
            (QueryId(self.next_id), query.heading().form == Form::Graph && !query.windows().is_empty());
        query.windows().iter().try_for_each(|window| self.connect_writer(&window.stream, query))?;
        let is_read = writes && self.check_output(query)?;

        // A query sees only the events that come after it, so it can share only a clock that is as new.
        let rhythm = Rhythm::of(query).filter(|_| !manner.is_inspected && !is_read);
        let alike = rhythm.as_ref().and_then(|rhythm| self.by_rhythm.get(rhythm));
        let home = alike
            .and_then(|alike| alike.last())
            .filter(|id| self.entries[id].cohort.clock.is_as_new())
            .copied();
        let home =
            home.unwrap_or_else(|| self.add_entry(Cohort::new(query, manner, &self.workers), rhythm, id));
        self.homes.insert(id, home);
        let cohort = &mut self.entries.get_mut(&home).ok_or(Error::Stopped)?.cohort;
        if let Err(error) = cohort.admit(id.0, query, 0, &mut self.backgrounds) {
            self.unregister(id);
            return Err(error);
        }
        cohort.warnings(id.0).for_each(|warning| self.backgrounds.tell(warning));
        if query.windows().is_empty() {
            cohort.look(self.advances, Vec::new());
            self.active.insert(home);
        }
        if writes {
            self.writers.insert((query.name().into(), id));
            self.names.insert(id, query.name().into());
        }
        if is_read {
            self.connect_writer(query.name(), query)?;
        }
        Ok(id)
    }

    fn writers_of(&self, stream: &str) -> Vec<QueryId> {
        let (first, last) = ((stream.into(), QueryId(0)), (stream.into(), QueryId(u64::MAX)));
        self.writers.range(first..=last).take(2).map(|(_, id)| *id).collect()
    }

    /// Says whether anything reads a new query's output, and refuses a second writer or a cycle.
    fn check_output(&self, query: &Query) -> Result<bool, Error> {
        let has_readers =
            self.stream_ids.get(query.name()).is_some_and(|id| !self.streams[id.0].readers.is_empty());
        if !has_readers && query.windows().iter().all(|window| window.stream != query.name()) {
            return Ok(false);
        }
        if !self.writers_of(query.name()).is_empty() {
            return Err(namesakes(query, query.name()).into());
        }
        producers_first(
            &self
                .producers()
                .map(|(_, producer)| producer)
                .chain([(Some(query.name()), query)])
                .collect::<Vec<_>>(),
        )?;
        Ok(true)
    }

    fn producers(&self) -> impl Iterator<Item = (EntryId, (Option<&str>, &Query))> {
        let entries = self.entries.iter();
        entries.filter_map(|(id, entry)| {
            Some((*id, (Some(&*self.streams[entry.output?.0].name), &entry.cohort.query)))
        })
    }

    /// If a query writes a stream that is to be read, gives it a cohort of its own, ahead of its readers.
    fn connect_writer(&mut self, stream: &str, reader: &Query) -> Result<(), Error> {
        let writer = match self.writers_of(stream)[..] {
            [] => return Ok(()),
            [only] => only,
            _ => return Err(namesakes(reader, stream).into()),
        };
        let (output, mut home) = (self.stream(stream), self.homes[&writer]);
        if std::mem::replace(&mut self.streams[output.0].is_output, true) {
            self.stir(home);
            return Ok(());
        }
        if let Some(Entry { cohort, rhythm: Some(_), .. }) = self.entries.get_mut(&home) {
            let alone = cohort.split_off(&[writer.0]);
            self.drop_if_empty(home);
            home = self.add_entry(alone, None, writer);
            self.homes.insert(writer, home);
        }
        self.entries.get_mut(&home).into_iter().for_each(|entry| entry.output = Some(output));
        self.stir(home);

        let (ids, producers): (Vec<_>, Vec<_>) = self.producers().unzip();
        for (level, position) in producers_first(&producers)?.into_iter().enumerate().rev() {
            let readers =
                self.entries[&ids[position]].output.iter().flat_map(|output| &self.streams[output.0].readers);
            let first = readers.map(|(reader, _)| self.entries[reader].rank).min();
            let Some(entry) = self.entries.get_mut(&ids[position]) else { continue };
            (entry.level, entry.rank) = (level, first.into_iter().fold(entry.rank, Ord::min));
        }
        let stirred = self
            .stirred
            .drain()
            .filter_map(|stirred| Some((self.entries.get(&stirred.0.1)?.level, stirred.0.1)));
        self.stirred = stirred.map(std::cmp::Reverse).collect();
        Ok(())
    }

    fn add_entry(&mut self, cohort: Cohort, rhythm: Option<Rhythm>, rank: QueryId) -> EntryId {
        self.next_id += 1;
        let id = EntryId(self.next_id);
        let inputs: Vec<StreamId> =
            cohort.query.windows().iter().map(|window| self.stream(&window.stream)).collect();
        inputs
            .iter()
            .enumerate()
            .for_each(|(window, stream)| self.streams[stream.0].readers.push((id, window)));
        rhythm.iter().for_each(|rhythm| _ = self.by_rhythm.entry(rhythm.clone()).or_default().insert(id));
        self.entries.insert(
            id,
            Entry {
                cohort,
                rhythm,
                inputs,
                output: None,
                level: usize::MAX,
                rank,
                is_stirred: false,
                made: VecDeque::new(),
            },
        );
        id
    }

    fn take_entry(&mut self, id: EntryId) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        entry
            .inputs
            .iter()
            .for_each(|stream| self.streams[stream.0].readers.retain(|(reader, _)| *reader != id));
        entry.output.iter().for_each(|output| self.streams[output.0].is_output = false);
        if let Some(rhythm) = &entry.rhythm
            && self.by_rhythm.get_mut(rhythm).is_some_and(|alike| alike.remove(&id) && alike.is_empty())
        {
            self.by_rhythm.remove(rhythm);
        }
        Some(entry)
    }

    fn drop_if_empty(&mut self, id: EntryId) {
        if self
            .entries
            .get(&id)
            .is_some_and(|entry| entry.cohort.members().len() == 0 && entry.cohort.failures.is_empty())
        {
            self.take_entry(id);
        }
    }

    pub(crate) fn unregister(&mut self, id: QueryId) {
        let Some(home) = self.homes.remove(&id) else { return };
        self.names.remove(&id).map(|name| self.writers.remove(&(name, id)));
        self.entries.get_mut(&home).into_iter().for_each(|entry| entry.cohort.remove(id.0));
        self.drop_if_empty(home);
    }

    /// Merges a cohort into the oldest of its rhythm, once the events that only that one has seen are gone.
    pub(super) fn join_elders(&mut self, id: EntryId) {
        let Some(Entry { cohort, rhythm: Some(rhythm), is_stirred: false, .. }) = self.entries.get(&id)
        else {
            return;
        };
        let oldest = self.by_rhythm[rhythm].first().filter(|oldest| **oldest != id);
        let Some(&oldest) = oldest.filter(|oldest| cohort.has_caught_up_with(&self.entries[oldest].cohort))
        else {
            return;
        };
        let Some((young, old)) = self.take_entry(id).zip(self.entries.get_mut(&oldest)) else { return };
        young.cohort.members().for_each(|member| _ = self.homes.insert(QueryId(member), oldest));
        old.cohort.absorb(young.cohort, &mut self.backgrounds);
    }
}
