//! Loading, making, changing and destroying containers.

use std::sync::Arc;

use tripletide_model::{Graph, Span};

use super::{Arbiter, Timer, no_container};
use crate::Error;
use crate::hub::rights::Reads;
use crate::hub::space::container::Container;
use crate::hub::space::ontology::Ontology;
use crate::hub::space::{ContainerDescription, ContainerSettings, Entry, STREAM_PREFIX};
use crate::hub::store::streams::{self, Stream};
use crate::hub::store::{Survives, containers};
use crate::hub::{StreamSettings, write};

impl Arbiter {
    pub(super) fn load(&mut self) -> Result<(), Error> {
        let (store, unlimited) = (&self.shared.store, crate::Budget::UNLIMITED);
        for (id, name, settings, ontology) in store.read(containers::all)? {
            let mut container = Container::new(id, name.clone(), settings, Ontology::new(ontology)?);
            for mut entry in store.read(|db| id.entries(db))? {
                container.ontology.classify(&mut entry, unlimited)?;
                self.timers.extend(entry.expires.map(|due| (due, Timer::Lease(name.clone(), entry.id))));
                container.set_subscribed(&entry, true);
                container.insert(Arc::new(entry), None);
            }
            self.containers.insert(name, container);
        }
        Ok(())
    }

    pub(in crate::hub::space) fn container(&mut self, name: &str) -> Result<&mut Container, Error> {
        self.containers.get_mut(name).ok_or_else(|| no_container(name))
    }

    pub(in crate::hub::space) fn descriptions(&self) -> Vec<ContainerDescription> {
        self.containers.values().map(Container::describe).collect()
    }

    pub(in crate::hub::space) fn configure(
        &mut self,
        name: &str,
        settings: ContainerSettings,
    ) -> Result<bool, Error> {
        let shared = Arc::clone(&self.shared);
        if let Some(container) = self.containers.get_mut(name) {
            if container.settings.durable != settings.durable && !container.entries.is_empty() {
                return Err(Error::Conflict(format!(
                    "container {name} has entries, so `durable` cannot change"
                )));
            }
            shared.store.write(Survives::Anything, |db| container.id.set_settings(db, settings))?;
            container.settings = settings;
            self.note_change(name, []);
            return Ok(false);
        }
        // Whoever reads the stream must be allowed to read the container.
        let (stream, sources) = (
            format!("{STREAM_PREFIX}{name}"),
            Reads { containers: [name.into()].into(), ..Reads::default() },
        );
        let id = shared.store.write(Survives::Anything, |db| {
            let settings_of_stream =
                StreamSettings { lateness: Span::ZERO, ..shared.options.streams.clone() };
            let mut found =
                streams::find(db, &stream)?.unwrap_or_else(|| Stream::new(&stream, settings_of_stream));
            if found.head.position > 0 && found.sources.as_ref() != Some(&sources) {
                return Err(Error::Conflict(format!("stream <{stream}> has other events; delete it first")));
            }
            found.sources = Some(sources.clone());
            found.save(db).and_then(|()| containers::create(db, name, settings))
        })?;
        write(&shared.derived).insert(stream, sources);
        crate::hub::ask(&shared.commands, crate::hub::evaluator::Command::Review).ok();
        self.containers
            .insert(name.into(), Container::new(id, name.into(), settings, Ontology::new(Graph::default())?));
        Ok(true)
    }

    pub(in crate::hub::space) fn destroy(&mut self, name: &str) -> Result<(), Error> {
        let id = self.container(name)?.id;
        self.shared.store.write(Survives::Anything, |db| id.delete(db))?;
        let entries = self.containers.remove(name).into_iter().flat_map(|container| container.entries);
        for (id, held) in entries {
            held.entry.expires.map(|due| self.timers.remove(&(due, Timer::Lease(name.into(), id))));
        }
        self.retry_all();
        Ok(())
    }

    pub(in crate::hub::space) fn set_ontology(
        &mut self,
        name: &str,
        mut ontology: Ontology,
    ) -> Result<(), Error> {
        let shared = Arc::clone(&self.shared);
        let container = self.container(name)?;
        let classify = |mut entry: Entry| match ontology.classify(&mut entry, shared.options.budget)? {
            None => Ok(entry),
            // The facts would show an entry to one who may not see it.
            Some(_) if entry.readers.is_some() => Err(Error::Conflict(format!(
                "the ontology contradicts entry {}, which is restricted",
                entry.id
            ))),
            Some(contradiction) => Err(Error::Inconsistent {
                what: format!("the ontology contradicts entry {}", entry.id),
                contradiction,
            }),
        };
        let entries = container
            .entries
            .values()
            .map(|held| Entry::clone(&held.entry))
            .map(classify)
            .collect::<Result<_, _>>()?;
        shared.store.check_room(0)?;
        shared.store.write(Survives::Anything, |db| container.id.set_ontology(db, &ontology.asserted))?;
        container.reclassify(ontology, entries);
        self.retry_all();
        Ok(())
    }
}
