//! One worker, and the threads of those that only obey.

use std::sync::Arc;
use std::thread::Thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, TryRecvError, unbounded};
use foldhash::HashMap;
use timely::WorkerConfig;
use timely::communication::{Allocator, AllocatorBuilder};
use timely::worker::Worker;
use tripletide_operators::{Blueprint, Budget, Close, Dataflow, Finding, Overrun, Update};

use super::{Alarm, DataflowId, Order, Trouble, spawn};

/// How the workers of one process reach all the others.
pub(crate) struct Network {
    pub allocators: Vec<AllocatorBuilder>,
    /// In a cluster, the links stay open for as long as any worker has this.
    pub in_use: Option<Sender<()>>,
}

/// One worker, and its part of each dataflow with the rows that this holds.
pub(super) struct Hand {
    dataflows: HashMap<DataflowId, (Dataflow, i64)>,
    worker: Worker,
    in_use: Option<Sender<()>>,
}

impl Hand {
    pub(super) fn new(allocator: AllocatorBuilder, in_use: Option<Sender<()>>) -> Self {
        let allocator = match allocator {
            AllocatorBuilder::Thread(_) => Allocator::Thread(Default::default()),
            AllocatorBuilder::Process(channels) => Allocator::Process(channels.build()),
            AllocatorBuilder::Tcp(links) => Allocator::Tcp(links.build()),
        };
        let worker = Worker::new(WorkerConfig::default(), allocator, Some(Instant::now()));
        Self { dataflows: HashMap::default(), worker, in_use }
    }

    pub(super) fn has(&self, id: DataflowId) -> bool {
        self.dataflows.contains_key(&id)
    }

    pub(super) fn build(&mut self, id: DataflowId, blueprint: &Blueprint) {
        self.dataflows.insert(id, (Dataflow::new(&mut self.worker, blueprint, self.in_use.is_some()), 0));
    }

    pub(super) fn feed(&mut self, id: DataflowId, closes: &[Arc<Close>]) {
        self.dataflows.get_mut(&id).into_iter().for_each(|(dataflow, _)| dataflow.feed(closes));
    }

    /// Works on a dataflow while it is busy and `may_go_on`, and says how many rows that has made.
    pub(super) fn work(
        &mut self,
        id: DataflowId,
        budget: Budget,
        other_rows: i64,
        may_go_on: impl Fn() -> bool,
    ) -> Result<u64, Overrun> {
        let Some((dataflow, rows)) = self.dataflows.get_mut(&id) else { return Ok(0) };
        let work = || self.worker.step_or_park_while(None, || dataflow.is_busy() && may_go_on());
        let usage = budget.meter(*rows + other_rows, work).map(|((), usage)| usage);
        *rows += usage.as_ref().map_or(0, |usage| usage.held);
        usage.map(|usage| usage.made).inspect_err(|_| self.remove(id))
    }

    /// Once a dataflow is not busy, what it has given out, and the rows that all workers hold if this one is typical.
    pub(super) fn take(&mut self, id: DataflowId) -> Option<(Vec<Update>, Vec<Finding>, i64)> {
        let (dataflow, rows) = self.dataflows.get_mut(&id).filter(|(dataflow, _)| !dataflow.is_busy())?;
        let (updates, findings) = dataflow.take();
        Some((updates, findings, *rows * self.worker.peers() as i64))
    }

    pub(super) fn remove(&mut self, id: DataflowId) {
        self.dataflows.remove(&id).into_iter().for_each(|(dataflow, _)| dataflow.remove(&mut self.worker));
    }

    fn serve(mut self, orders: &Receiver<Order>, alarm: &Alarm) {
        loop {
            match orders.try_recv() {
                Ok(Order::Build(id, blueprint)) => self.build(id, &blueprint),
                Ok(Order::Run(id, closes, budget)) => {
                    self.feed(id, &closes);
                    drop(closes);
                    // Another order means that the first worker has all that it wants of this one.
                    let worked = self.work(id, budget, 0, || orders.is_empty());
                    worked.err().into_iter().for_each(|overrun| alarm(Trouble::Overrun(id, overrun)));
                }
                Ok(Order::Remove(id)) => self.remove(id),
                Err(TryRecvError::Empty) => drop(self.worker.step_or_park(None)),
                Err(TryRecvError::Disconnected) => return,
            }
        }
    }
}

/// Workers on threads of their own. The first worker waits for each run, so their orders never pile up.
pub(crate) struct Hands(Vec<(Sender<Order>, Thread)>);

struct Farewell(Alarm);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0(Trouble::Stopped);
    }
}

impl Hands {
    pub(crate) fn start(Network { allocators, in_use }: Network, alarm: &Alarm) -> std::io::Result<Self> {
        let start = |allocator| {
            let ((orders, inbox), farewell, in_use) =
                (unbounded(), Farewell(Arc::clone(alarm)), in_use.clone());
            let serve = move || {
                let farewell = farewell;
                Hand::new(allocator, in_use).serve(&inbox, &farewell.0);
            };
            Ok((orders, spawn("worker", serve)?.thread().clone()))
        };
        allocators.into_iter().map(start).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn tell(&self, order: &Order) {
        for (orders, thread) in &self.0 {
            let _ = orders.send(order.clone());
            thread.unpark();
        }
    }
}

impl Drop for Hands {
    fn drop(&mut self) {
        for (orders, thread) in self.0.drain(..) {
            drop(orders);
            thread.unpark();
        }
    }
}
