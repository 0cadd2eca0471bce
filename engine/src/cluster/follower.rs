//! A process other than 0: does as that one says, until it says to stop or is gone.

use std::io::BufReader;
use std::net::TcpStream;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use foldhash::HashMap;
use tripletide_datasets::{Input, ReadOptions, help_to_parse, write_frame};
use tripletide_model::parcel::{Parcel, pack};
use tripletide_model::{Event, Timestamp};
use tripletide_operators::{Close, Draft, SharedGraph, Stored, WindowChange};

use super::Cluster;
use super::links::Links;
use super::wire::{Command, GraphId, Purpose, Sketch, WindowOutline, receive};
use crate::Error;
use crate::service::lock;
use crate::workers::{Alarm, Hands, Order, Trouble, with_stack};

pub(super) fn assist(cluster: &Cluster, process: usize, inputs: Vec<Input>) -> Result<(), Error> {
    let mut links = Links::gather(cluster, process, &inputs.iter().map(Input::size).collect::<Vec<_>>())?;
    let control = links.0.remove(&(0, Purpose::Control)).ok_or(Error::Stopped)?;
    let replies = Mutex::new(control.try_clone()?);
    let follower = Follower {
        cluster,
        process,
        links,
        inputs: inputs.into_iter().enumerate().collect(),
        graphs: HashMap::default(),
        hands: None,
        alarm: Arc::new(move |trouble| {
            _ = pack(&trouble, [], []).and_then(|body| write_frame(&*lock(&replies), &body))
        }),
        first_lost: Arc::default(),
    };
    with_stack(|| follower.follow(control))?
}

struct Follower<'a> {
    cluster: &'a Cluster,
    process: usize,
    links: Links,
    inputs: HashMap<usize, Input>,
    graphs: HashMap<GraphId, SharedGraph>,
    hands: Option<Hands>,
    alarm: Alarm,
    /// The first process whose link has broken. Only process 0 knows whether that is a failure.
    first_lost: Arc<OnceLock<usize>>,
}

impl Follower<'_> {
    fn follow(mut self, control: TcpStream) -> Result<(), Error> {
        let mut control = BufReader::new(control);
        while let Ok(Parcel { header, events, rows }) = receive(&mut control) {
            match header {
                Command::Start { workers } => self.start(workers)?,
                Command::Parse(position, options) => self.parse(position, options)?,
                Command::Change(id, predicates) => {
                    let mut graph = self.graphs.entry(id).or_default().write();
                    predicates.iter().for_each(|predicate| graph.remove_relation(predicate));
                    graph.extend(rows.into_iter().filter_map(|row| row.into_inner().ok()));
                }
                Command::Forget(id) => drop(self.graphs.remove(&id)),
                Command::Build(id, sketch) => {
                    self.tell(Order::Build(id, Arc::new(self.draft(sketch).into())))
                }
                Command::Run(id, budget, outlines) => {
                    self.tell(Order::Run(id, closes(outlines, events), budget))
                }
                Command::Remove(id) => self.tell(Order::Remove(id)),
                Command::Stop(failure) => return failure.map(Error::Cluster).map_or(Ok(()), Err),
            }
        }
        Err(Error::Cluster(self.cluster.loss(*self.first_lost.get_or_init(|| 0))))
    }

    fn start(&mut self, workers: usize) -> Result<(), Error> {
        let (cluster, alarm, first_lost) =
            (self.cluster.clone(), Arc::clone(&self.alarm), Arc::clone(&self.first_lost));
        let on_loss = move |process| alarm(Trouble::Lost(cluster.loss(*first_lost.get_or_init(|| process))));
        let network = self.links.exchange(self.cluster, self.process, workers, on_loss)?;
        self.hands = Some(Hands::start(network, &self.alarm)?);
        Ok(())
    }

    fn parse(&mut self, position: usize, options: ReadOptions) -> Result<(), Error> {
        let link = self.links.0.remove(&(0, Purpose::Parsing(position)));
        let (input, link) = self.inputs.remove(&position).zip(link).ok_or(Error::Stopped)?;
        let options = ReadOptions { threads: ReadOptions::default().threads, ..options };
        let (process, processes) = (self.process, self.cluster.hosts().len());
        // Process 0 notices if this ends too soon.
        thread::Builder::new().spawn(move || help_to_parse(input, &options, (process, processes), link))?;
        Ok(())
    }

    fn tell(&self, order: Order) {
        self.hands.iter().for_each(|hands| hands.tell(&order));
    }

    fn draft(
        &self,
        Sketch { plans, windows, has_steps, default, named, reasoning, keeps_seeds }: Sketch,
    ) -> Draft {
        let graph = |id| self.graphs.get(&id).cloned().unwrap_or_default();
        Draft {
            plans,
            windows,
            has_steps,
            stored: Stored {
                default: graph(default),
                named: named.into_iter().map(|(name, id)| (name, graph(id))).collect(),
            },
            reasoning: reasoning.map(|(rules, id)| (rules, graph(id))),
            activity: None,
            seeds: keeps_seeds.then(Arc::default),
        }
    }
}

fn closes(outlines: Vec<(Timestamp, Vec<WindowOutline>)>, events: Vec<Arc<Event>>) -> Arc<[Arc<Close>]> {
    let mut events = events.into_iter();
    let mut change = |(horizon, expirations): WindowOutline| {
        let entering = events.by_ref().take(expirations.len()).zip(expirations).collect();
        WindowChange { horizon, entering, leaving: Vec::new() }
    };
    let close = |(time, windows): (_, Vec<_>)| {
        Arc::new(Close { time, windows: windows.into_iter().map(&mut change).collect(), stored: Vec::new() })
    };
    outlines.into_iter().map(close).collect()
}
