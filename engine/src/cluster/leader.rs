//! Process 0's side of a cluster: passes the workers' orders on, with all that they refer to.

use std::io::BufReader;
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use foldhash::HashMap;
use tripletide_datasets::{Input, ReadOptions, write_frame};
use tripletide_model::parcel::pack;
use tripletide_model::{Event, Graph, Row, Term};
use tripletide_operators::reason::Share;
use tripletide_operators::{Blueprint, Budget, Close, Draft, SharedGraph};

use super::Cluster;
use super::links::Links;
use super::wire::{Command, GraphId, Purpose, Sketch, receive};
use crate::Error;
use crate::service::lock;
use crate::workers::{Alarm, DataflowId, Network, Order, Trouble};

const TRIPLES_TO_A_MESSAGE: usize = 1 << 16;

pub(crate) struct Leader {
    cluster: Cluster,
    links: Links,
    /// Those of processes 1 and up.
    controls: Arc<[Mutex<TcpStream>]>,
    workers: usize,
    /// The graphs that the others have, and as they have them.
    graphs: HashMap<GraphId, (SharedGraph, Graph)>,
    /// For each dataflow, which windows every process needs the whole of.
    broadcasts: HashMap<DataflowId, Vec<bool>>,
    is_over: Arc<AtomicBool>,
    /// The first process that was lost. The others then stop because they are told to.
    lost: Arc<OnceLock<usize>>,
}

impl Leader {
    /// Waits for the other processes, which must have the same `inputs`.
    pub(crate) fn gather(
        cluster: &Cluster,
        sizes: impl IntoIterator<Item = Option<u64>>,
    ) -> Result<Self, Error> {
        let mut links = Links::gather(cluster, 0, &Vec::from_iter(sizes))?;
        let controls = (1..cluster.hosts().len())
            .filter_map(|process| links.0.remove(&(process, Purpose::Control)))
            .map(Mutex::new)
            .collect();
        let (graphs, broadcasts, is_over, lost) = Default::default();
        Ok(Self { cluster: cluster.clone(), links, controls, workers: 0, graphs, broadcasts, is_over, lost })
    }

    pub(crate) fn start(&mut self, workers: usize, alarm: &Alarm) -> Result<Network, Error> {
        self.workers = workers;
        self.send_to_all(&Command::Start { workers }, &[])?;
        let (cluster, alarm, is_over) = (self.cluster.clone(), Arc::clone(alarm), Arc::clone(&self.is_over));
        let (controls, lost) = (Arc::clone(&self.controls), Arc::clone(&self.lost));
        let raise = Arc::new(move |process, trouble| match trouble {
            _ if is_over.load(Ordering::SeqCst) => {}
            Trouble::Stopped => {
                let process = *lost.get_or_init(|| process);
                // This process may now end at once, and the others would take it for the one that was lost.
                let others = (1..).zip(&*controls).filter(|(other, _)| *other != process);
                stop(others.map(|(_, control)| control), Some(cluster.loss(process)));
                alarm(Trouble::Lost(cluster.loss(process)));
            }
            Trouble::Lost(reason) => {
                alarm(Trouble::Lost(lost.get().map_or(reason, |first| cluster.loss(*first))))
            }
            trouble => alarm(trouble),
        });
        for (process, control) in (1..).zip(&*self.controls) {
            let (control, raise) = (lock(control).try_clone()?, Arc::clone(&raise));
            thread::Builder::new().name("cluster".into()).spawn(move || {
                while let Ok(message) = receive(&control) {
                    raise(process, message.header);
                }
                raise(process, Trouble::Stopped);
            })?;
        }
        Ok(self.links.exchange(&self.cluster, 0, workers, move |process| raise(process, Trouble::Stopped))?)
    }

    /// Has the others parse their shares of the input at this position.
    pub(crate) fn divide(
        &mut self,
        position: usize,
        input: Input,
        options: &ReadOptions,
    ) -> Result<Input, Error> {
        self.send_to_all(&Command::Parse(position, options.clone()), &[])?;
        let helper = |process| self.links.0.remove(&(process, Purpose::Parsing(position)));
        Ok(input.with_helpers((1..self.cluster.hosts().len()).filter_map(helper).map(BufReader::new)))
    }

    pub(crate) fn tell(&mut self, order: &Order) -> Result<(), Error> {
        match order {
            Order::Build(id, blueprint) => self.build(*id, blueprint),
            Order::Run(id, closes, budget) => {
                (1..=self.controls.len()).try_for_each(|process| self.run(process, *id, closes, *budget))
            }
            Order::Remove(id) => {
                self.broadcasts.remove(id);
                self.send_to_all(&Command::Remove(*id), &[])
            }
        }
    }

    fn build(&mut self, id: DataflowId, blueprint: &Blueprint) -> Result<(), Error> {
        let unused: Vec<_> =
            self.graphs.extract_if(|_, (graph, _)| !graph.is_shared()).map(|(id, _)| id).collect();
        unused.into_iter().try_for_each(|id| self.send_to_all(&Command::Forget(id), &[]))?;
        let Draft { plans, windows, has_steps, stored, reasoning, seeds, .. } = blueprint.draft.clone();
        let sketch = Sketch {
            plans,
            windows,
            has_steps,
            default: self.share(&stored.default)?,
            named: stored
                .named
                .iter()
                .map(|(name, graph)| Ok((name.clone(), self.share(graph)?)))
                .collect::<Result<_, Error>>()?,
            reasoning: reasoning
                .map(|(rules, graph)| self.share(&graph).map(|graph| (rules, graph)))
                .transpose()?,
            keeps_seeds: seeds.is_some(),
        };
        let body = pack(&Command::Build(id, sketch), [], []).map_err(|_| {
            Error::Invalid("a function of your own, in a query or a rule, cannot run in a cluster".into())
        })?;
        self.broadcasts.insert(id, (0..windows).map(|window| blueprint.broadcasts(window)).collect());
        (1..=self.controls.len()).try_for_each(|process| self.send(process, &body))
    }

    /// Sends the predicates of a graph that have changed since it was last sent.
    fn share(&mut self, graph: &SharedGraph) -> Result<GraphId, Error> {
        let (id, now) = (graph.identity(), graph.read().clone());
        let (_, before) = self.graphs.insert(id, (graph.clone(), now.clone())).unwrap_or_default();
        let changed: Vec<_> = now.changed_since(&before).cloned().collect();
        self.send_to_all(&Command::Change(id, changed.clone()), &[])?;
        for predicate in &changed {
            let mut triples = Vec::new();
            now.scan([None, Some(predicate), None], |triple, _| triples.push(triple));
            for triples in triples.chunks(TRIPLES_TO_A_MESSAGE) {
                let rows: Vec<_> = triples.iter().map(|triple| Row::from(triple.map(Term::clone))).collect();
                self.send_to_all(&Command::Change(id, Vec::new()), &rows)?;
            }
        }
        Ok(id)
    }

    /// What leaves a window before its time, and changes to the static data, are for the first worker alone.
    fn run(
        &self,
        process: usize,
        id: DataflowId,
        closes: &[Arc<Close>],
        budget: Budget,
    ) -> Result<(), Error> {
        let (peers, mut events) = (self.workers * self.cluster.hosts().len(), Vec::<&Arc<Event>>::new());
        let mut outlines = Vec::new();
        for close in closes {
            let mut windows = Vec::new();
            for (window, change) in close.windows.iter().enumerate() {
                let needs_all = self.broadcasts.get(&id).and_then(|all| all.get(window)) == Some(&true);
                let own = change.entering.iter().filter(|(event, _)| {
                    needs_all || Share::owner(&event.name, peers) / self.workers == process
                });
                events.extend(own.clone().map(|(event, _)| event));
                windows.push((change.horizon, own.map(|(_, expiration)| *expiration).collect()));
            }
            outlines.push((close.time, windows));
        }
        self.send(process, &pack(&Command::Run(id, budget, outlines), events, [])?)
    }

    fn send_to_all(&self, command: &Command, rows: &[Row]) -> Result<(), Error> {
        let body = pack(command, [], rows)?;
        (1..=self.controls.len()).try_for_each(|process| self.send(process, &body))
    }

    fn send(&self, process: usize, body: &[u8]) -> Result<(), Error> {
        write_frame(&*lock(&self.controls[process - 1]), body)
            .map_err(|_| Error::Cluster(self.cluster.loss(*self.lost.get().unwrap_or(&process))))
    }

    pub(crate) fn dismiss(self, failure: Option<&Error>) {
        self.is_over.store(true, Ordering::SeqCst);
        let reason = failure.map(|error| match error {
            Error::Cluster(reason) => reason.clone(),
            error => format!("{} has failed: {error}", self.cluster.name(0)),
        });
        stop(self.controls.iter(), reason);
    }
}

fn stop<'a>(controls: impl Iterator<Item = &'a Mutex<TcpStream>>, reason: Option<String>) {
    if let Ok(body) = pack(&Command::Stop(reason), [], []) {
        controls.for_each(|control| drop(write_frame(&*lock(control), &body)));
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
        self.controls.iter().for_each(|control| drop(lock(control).shutdown(Shutdown::Write)));
    }
}
