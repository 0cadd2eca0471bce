//! timely's workers. The first is the thread that owns this; the others do as it says.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle, Thread};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, TryRecvError, unbounded};
use foldhash::HashMap;
use timely::communication::{Allocator, AllocatorBuilder};
use timely::worker::Worker;
use timely::{CommunicationConfig, WorkerConfig};
use tripletide_operators::{Blueprint, Close, Dataflow, Update};

use crate::Error;

/// The most worker threads in one engine.
pub const MOST_WORKERS: usize = 256;
/// Enough for the longest pipeline and the deepest expression that a query may have.
const STACK: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DataflowId(u64);

#[derive(Clone)]
enum Order {
    Build(DataflowId, Arc<Blueprint>),
    Feed(DataflowId, Arc<[Arc<Close>]>),
    Remove(DataflowId),
}

/// Starts a thread that can be a worker.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).stack_size(STACK).spawn(work)
}

/// Does some work on a thread that can be a worker, and waits for it.
pub(crate) fn with_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work)?.join().map_err(|_| Error::Stopped)
    })
}

pub(crate) struct Workers {
    own: Hand,
    /// The first worker waits for each round of orders to be carried out, so these never pile up.
    others: Vec<(Sender<Order>, Thread)>,
    has_failed: Arc<AtomicBool>,
    next_id: u64,
    busy: Vec<DataflowId>,
}

/// One worker, and its part of each dataflow.
struct Hand {
    dataflows: HashMap<DataflowId, Dataflow>,
    worker: Worker,
}

impl Hand {
    fn new(allocator: AllocatorBuilder) -> Self {
        let allocator = match allocator {
            AllocatorBuilder::Process(channels) => Allocator::Process(channels.build()),
            _ => Allocator::Thread(Default::default()),
        };
        Self {
            dataflows: HashMap::default(),
            worker: Worker::new(WorkerConfig::default(), allocator, Some(Instant::now())),
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Build(id, blueprint) => {
                drop(self.dataflows.insert(id, Dataflow::new(&mut self.worker, &blueprint)))
            }
            Order::Feed(id, closes) => {
                self.dataflows.get_mut(&id).into_iter().for_each(|dataflow| dataflow.feed(&closes))
            }
            Order::Remove(id) => drop(self.dataflows.remove(&id)),
        }
    }

    fn serve(mut self, orders: &Receiver<Order>) {
        loop {
            match orders.try_recv() {
                Ok(order) => self.obey(order),
                Err(TryRecvError::Empty) => drop(self.worker.step_or_park(None)),
                Err(TryRecvError::Disconnected) => return,
            }
        }
    }
}

/// Wakes the first worker when another stops, which it would otherwise wait for in vain.
struct Alarm(Arc<AtomicBool>, Thread);

impl Drop for Alarm {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
        self.1.unpark();
    }
}

impl Workers {
    pub(crate) fn start(count: usize) -> Result<Self, Error> {
        let config = match count {
            1 => CommunicationConfig::Thread,
            2..=MOST_WORKERS => CommunicationConfig::Process(count),
            _ => {
                return Err(Error::Invalid(format!(
                    "the number of workers must be from 1 to {MOST_WORKERS}"
                )));
            }
        };
        let (mut allocators, _) = config.try_build().map_err(Error::Invalid)?;
        let has_failed = Arc::<AtomicBool>::default();
        let mut others = Vec::new();
        for allocator in allocators.split_off(1) {
            let (orders, inbox) = unbounded();
            let alarm = Alarm(Arc::clone(&has_failed), thread::current());
            let thread = spawn("worker", move || {
                let _alarm = alarm;
                Hand::new(allocator).serve(&inbox);
            })?;
            others.push((orders, thread.thread().clone()));
        }
        Ok(Self { own: Hand::new(allocators.remove(0)), others, has_failed, next_id: 0, busy: Vec::new() })
    }

    fn order(&mut self, order: Order) {
        for (orders, thread) in &self.others {
            let _ = orders.send(order.clone());
            thread.unpark();
        }
        self.own.obey(order);
    }

    fn work_while(&mut self, mut is_busy: impl FnMut(&Hand) -> bool) -> Result<(), Error> {
        while is_busy(&self.own) {
            if self.has_failed.load(Ordering::SeqCst) {
                return Err(Error::Stopped);
            }
            self.own.worker.step_or_park(None);
        }
        Ok(())
    }

    pub(crate) fn build(&mut self, blueprint: Arc<Blueprint>) -> DataflowId {
        self.next_id += 1;
        self.order(Order::Build(DataflowId(self.next_id), blueprint));
        DataflowId(self.next_id)
    }

    /// Shuts a dataflow down, and frees its state.
    pub(crate) fn remove(&mut self, id: DataflowId) -> Result<(), Error> {
        self.order(Order::Remove(id));
        self.work_while(|own| own.worker.installed_dataflows().len() > own.dataflows.len())
    }

    pub(crate) fn feed(&mut self, id: DataflowId, closes: Arc<[Arc<Close>]>) {
        self.order(Order::Feed(id, closes));
        self.busy.push(id);
    }

    /// Works until every close that has been fed has had its effect.
    pub(crate) fn settle(&mut self) -> Result<(), Error> {
        while let Some(id) = self.busy.pop() {
            self.work_while(|own| own.dataflows.get(&id).is_some_and(Dataflow::is_busy))?;
        }
        Ok(())
    }

    pub(crate) fn take_updates(&mut self, id: DataflowId) -> Vec<Update> {
        self.own.dataflows.get_mut(&id).map(Dataflow::take_updates).unwrap_or_default()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for (orders, thread) in self.others.drain(..) {
            drop(orders);
            thread.unpark();
        }
    }
}
