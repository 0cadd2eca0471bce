//! Who may do what.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Hub, Shared, read};
use crate::{Error, Names, Part};

/// The streams, graphs and containers on which a right holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// Streams.
    pub streams: Names,
    /// Graphs of the static data, by IRI, and `default` for the default graph.
    pub graphs: Names,
    /// Containers.
    pub containers: Names,
}

/// What a user may do. No right implies another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rights {
    /// Everything, including what concerns the ontology, the rules, backups and other users' queries.
    pub admin: bool,
    /// To add events and watermarks; to insert and delete triples; to write entries.
    pub publish: Grant,
    /// To read, by a query or directly.
    pub subscribe: Grant,
    /// To take and delete entries. It applies only to containers.
    pub take: Grant,
    /// To change the settings of a stream or a container, or delete it; to create, replace, clear or drop a graph.
    pub manage: Grant,
}

#[derive(Clone, Copy)]
pub(super) enum Right {
    Publish,
    Subscribe,
    Take,
    Manage,
}

/// The streams and graphs that go into a query's reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Reads {
    pub streams: BTreeSet<String>,
    pub graphs: BTreeSet<String>,
    #[serde(default)]
    pub containers: BTreeSet<String>,
}

impl Reads {
    /// Adds what others read, and says whether any of it is new.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        let count = |reads: &Self| reads.streams.len() + reads.graphs.len() + reads.containers.len();
        let before = count(self);
        self.streams.extend(other.streams.iter().cloned());
        self.graphs.extend(other.graphs.iter().cloned());
        self.containers.extend(other.containers.iter().cloned());
        count(self) > before
    }
}

impl Rights {
    /// Adds the rights of another role.
    pub fn absorb(&mut self, other: &Self) {
        self.admin |= other.admin;
        let pairs = [
            (&mut self.publish, &other.publish),
            (&mut self.subscribe, &other.subscribe),
            (&mut self.take, &other.take),
            (&mut self.manage, &other.manage),
        ];
        for (ours, theirs) in pairs {
            ours.streams.0.extend_from_slice(&theirs.streams.0);
            ours.graphs.0.extend_from_slice(&theirs.graphs.0);
            ours.containers.0.extend_from_slice(&theirs.containers.0);
        }
    }

    fn grant(&self, right: Right) -> (&Grant, &'static str) {
        match right {
            Right::Publish => (&self.publish, "publish"),
            Right::Subscribe => (&self.subscribe, "subscribe"),
            Right::Take => (&self.take, "take"),
            Right::Manage => (&self.manage, "manage"),
        }
    }

    fn check(&self, right: Right, kind: &str, name: &str, names: fn(&Grant) -> &Names) -> Result<(), Error> {
        let (grant, word) = self.grant(right);
        if self.admin || names(grant).contains(name) {
            return Ok(());
        }
        Err(Error::Forbidden(format!("the {word} right on {kind} <{name}> is missing")))
    }

    pub(super) fn check_stream(&self, right: Right, stream: &str) -> Result<(), Error> {
        self.check(right, "stream", stream, |grant| &grant.streams)
    }

    pub(super) fn check_container(&self, right: Right, container: &str) -> Result<(), Error> {
        self.check(right, "container", container, |grant| &grant.containers)
    }

    pub(super) fn check_graph(&self, right: Right, part: &Part) -> Result<(), Error> {
        match (part.name(), right) {
            (Some(name), _) => self.check(right, "graph", &name, |grant| &grant.graphs),
            (None, Right::Subscribe) => Ok(()),
            (None, _) => self.check_admin("change the ontology"),
        }
    }

    pub(super) fn check_admin(&self, action: &str) -> Result<(), Error> {
        if self.admin { Ok(()) } else { Err(Error::Forbidden(format!("only an administrator may {action}"))) }
    }

    pub(super) fn readable_graphs(&self) -> Names {
        if self.admin { Names::all() } else { self.subscribe.graphs.clone() }
    }
}

impl Shared {
    pub(super) fn with_rights<T>(&self, user: Option<&str>, use_them: impl FnOnce(&Rights) -> T) -> T {
        match (&*read(&self.users), user) {
            (Some(users), Some(user)) => use_them(users.get(user).unwrap_or(&Rights::default())),
            _ => use_them(&Rights { admin: true, ..Rights::default() }),
        }
    }

    /// To read a query's output takes the right to read all that it is made from.
    pub(super) fn check_reads(&self, user: Option<&str>, reads: &Reads) -> Result<(), Error> {
        self.with_rights(user, |rights| {
            let check = |Reads { streams, graphs, containers }: &Reads| {
                containers
                    .iter()
                    .try_for_each(|container| rights.check_container(Right::Subscribe, container))?;
                streams.iter().try_for_each(|stream| rights.check_stream(Right::Subscribe, stream))?;
                graphs.iter().try_for_each(|graph| {
                    rights.check(Right::Subscribe, "graph", graph, |grant| &grant.graphs)
                })
            };
            check(reads)?;
            let derived = read(&self.derived);
            for stream in reads.streams.iter().filter(|_| !rights.admin) {
                let (mut pending, mut seen) = (vec![stream], BTreeSet::from([stream]));
                while let Some(next) = pending.pop() {
                    let Some(sources) = derived.get(next) else { continue };
                    check(sources).map_err(|_| {
                        Error::Forbidden(format!(
                            "stream <{stream}> is derived from data on which the subscribe right is missing"
                        ))
                    })?;
                    pending.extend(sources.streams.iter().filter(|source| seen.insert(source)));
                }
            }
            Ok(())
        })
    }
}

impl Hub {
    pub(super) fn with_rights<T>(&self, use_them: impl FnOnce(&Rights) -> T) -> T {
        self.shared.with_rights(self.user.as_deref(), use_them)
    }

    /// Fails unless this user is an administrator, and says that the `action` needs one.
    pub fn check_admin(&self, action: &str) -> Result<(), Error> {
        self.with_rights(|rights| rights.check_admin(action))
    }

    /// Fails unless this user may publish to a stream, so that a caller need not read what would be refused.
    pub fn check_publisher(&self, stream: &str) -> Result<(), Error> {
        self.check_stream(Right::Publish, stream)
    }

    pub(super) fn check_stream(&self, right: Right, stream: &str) -> Result<(), Error> {
        match right {
            Right::Subscribe => {
                let reads = Reads { streams: [stream.into()].into(), ..Reads::default() };
                self.shared.check_reads(self.user.as_deref(), &reads)
            }
            _ => self.with_rights(|rights| rights.check_stream(right, stream)),
        }
    }
}
