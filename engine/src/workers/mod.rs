//! timely's workers. The first is the thread that owns this; the others, here and in other processes, do as it says.

mod hand;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, unbounded};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use timely::CommunicationConfig;
use tripletide_datasets::{Input, ReadOptions};
use tripletide_operators::{Blueprint, Budget, Close, Finding, Overrun, Update};

use self::hand::Hand;
pub(crate) use self::hand::{Hands, Network};
use crate::Error;
use crate::cluster::Leader;

/// The most worker threads in one process.
pub const MOST_WORKERS: usize = 256;
/// Enough for the longest pipeline and the deepest expression that a query may have.
const STACK: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct DataflowId(u64);

#[derive(Clone)]
pub(crate) enum Order {
    Build(DataflowId, Arc<Blueprint>),
    Run(DataflowId, Arc<[Arc<Close>]>, Budget),
    Remove(DataflowId),
}

/// What the first worker must be told, or it would wait in vain.
#[derive(Serialize, Deserialize)]
pub(crate) enum Trouble {
    /// Another has given up on a dataflow.
    Overrun(DataflowId, Overrun),
    /// Another's thread has ended.
    Stopped,
    /// A process of the cluster is gone.
    Lost(String),
}

pub(crate) type Alarm = Arc<dyn Fn(Trouble) + Send + Sync>;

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

/// Clones share the workers, which run one dataflow at a time.
#[derive(Clone)]
pub(crate) struct Workers(Rc<RefCell<Crew>>);

struct Crew {
    leader: Option<Leader>,
    own: Hand,
    others: Hands,
    troubles: Receiver<Trouble>,
    overruns: HashMap<DataflowId, Overrun>,
    /// Why there is no going on: a lost process, or else a thread.
    failure: Option<Option<String>>,
    next_id: u64,
}

/// A dataflow on all the workers. Dropping it frees its state.
pub(crate) struct Running {
    id: DataflowId,
    workers: Workers,
    /// About how many rows its operators hold.
    pub rows: i64,
}

/// What some closes have led to.
pub(crate) struct Outcome {
    pub updates: Vec<Update>,
    pub findings: Vec<Finding>,
    /// How many rows the first worker has added or retracted.
    pub made: u64,
}

impl Workers {
    pub(crate) fn start(count: usize) -> Result<Self, Error> {
        Self::lead(count, None, |_| {})
    }

    /// With a cluster, each of its processes has `count` workers, and `on_loss` is told at once if one is gone.
    pub(crate) fn lead(
        count: usize,
        mut leader: Option<Leader>,
        on_loss: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        if !(1..=MOST_WORKERS).contains(&count) {
            return Err(Error::Invalid(format!("the number of workers must be from 1 to {MOST_WORKERS}")));
        }
        let ((sender, troubles), first) = (unbounded(), thread::current());
        let alarm: Alarm = Arc::new(move |trouble| {
            let reason = if let Trouble::Lost(reason) = &trouble { Some(reason.clone()) } else { None };
            if sender.send(trouble).is_ok() {
                first.unpark();
                reason.into_iter().for_each(&on_loss);
            }
        });
        let mut network = match &mut leader {
            Some(leader) => leader.start(count, &alarm)?,
            None => {
                let config = if count == 1 {
                    CommunicationConfig::Thread
                } else {
                    CommunicationConfig::Process(count)
                };
                Network { allocators: config.try_build().map_err(Error::Invalid)?.0, in_use: None }
            }
        };
        let own = network.allocators.remove(0);
        let in_use = network.in_use.clone();
        // An allocator is not ready until the others of its process are being built.
        let others = Hands::start(network, &alarm)?;
        let (own, overruns) = (Hand::new(own, in_use), HashMap::default());
        Ok(Self(Rc::new(RefCell::new(Crew {
            leader,
            own,
            others,
            troubles,
            overruns,
            failure: None,
            next_id: 0,
        }))))
    }

    pub(crate) fn build(&self, blueprint: Arc<Blueprint>) -> Result<Running, Error> {
        let crew = &mut *self.0.borrow_mut();
        crew.next_id += 1;
        let id = DataflowId(crew.next_id);
        crew.tell(Order::Build(id, Arc::clone(&blueprint)))?;
        crew.own.build(id, &blueprint);
        Ok(Running { id, workers: self.clone(), rows: 0 })
    }

    /// Has any other processes parse their shares of the input at this position.
    pub(crate) fn divide(
        &self,
        position: usize,
        input: Input,
        options: &ReadOptions,
    ) -> Result<Input, Error> {
        match &mut self.0.borrow_mut().leader {
            Some(leader) => leader.divide(position, input, options),
            None => Ok(input),
        }
    }

    /// Tells the other processes that the job is done, or why it has failed.
    pub(crate) fn dismiss(&self, failure: Option<&Error>) {
        self.0.borrow_mut().leader.take().into_iter().for_each(|leader| leader.dismiss(failure));
    }
}

impl Crew {
    fn tell(&mut self, order: Order) -> Result<(), Error> {
        self.leader.iter_mut().try_for_each(|leader| leader.tell(&order))?;
        self.others.tell(&order);
        Ok(())
    }

    fn check(&mut self) -> Result<(), Error> {
        for trouble in self.troubles.try_iter() {
            match trouble {
                Trouble::Overrun(id, overrun) => {
                    self.overruns.extend(self.own.has(id).then_some((id, overrun)))
                }
                Trouble::Stopped => _ = self.failure.get_or_insert(None),
                Trouble::Lost(reason) => _ = self.failure.get_or_insert(Some(reason)),
            }
        }
        self.failure.clone().map_or(Ok(()), |reason| Err(reason.map_or(Error::Stopped, Error::Cluster)))
    }
}

impl Running {
    /// Works until some closes have had their effect. Each worker has the budget, in which the first
    /// also counts some `other_rows`. After an error, the dataflow is of no use.
    pub(crate) fn run(
        &mut self,
        closes: Arc<[Arc<Close>]>,
        budget: Budget,
        other_rows: i64,
    ) -> Result<Outcome, Error> {
        let (crew, id) = (&mut *self.workers.0.borrow_mut(), self.id);
        crew.tell(Order::Run(id, Arc::clone(&closes), budget))?;
        crew.own.feed(id, &closes);
        let mut made = 0;
        loop {
            crew.check()?;
            crew.overruns.remove(&id).map_or(Ok(()), Err)?;
            if let Some((updates, findings, rows)) = crew.own.take(id) {
                self.rows = rows;
                return Ok(Outcome { updates, findings, made });
            }
            made += crew.own.work(id, budget, other_rows, || crew.troubles.is_empty())?;
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let crew = &mut *self.workers.0.borrow_mut();
        let _ = crew.tell(Order::Remove(self.id));
        crew.overruns.remove(&self.id);
        crew.own.remove(self.id);
    }
}
