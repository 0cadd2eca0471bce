//! One worker's part of a running dataflow: where closes go in, and changes come out.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::{Input, Operator, Probe};
use timely::dataflow::{InputHandle, ProbeHandle, Stream};
use timely::worker::Worker;
use tripletide_model::Row;

use crate::reason::{Derivation, ReasoningError, Share};
use crate::render::{Closes, Renderer};
use crate::stateful::Change;
use crate::{Blueprint, Close, Tick};

/// A change to a result: the plan's position and a row in the layout of [`Sorter::layout`](crate::Sorter::layout),
/// its tick, and by how much.
pub type Update = Change<(u32, Row)>;

/// What the reasoner has found at a tick: a contradiction, or that it cannot go on.
pub type Finding = (Tick, Result<Derivation, ReasoningError>);

/// One worker's part of a dataflow.
pub struct Dataflow {
    index: usize,
    input: InputHandle<Tick, CapacityContainerBuilder<Closes>>,
    probe: ProbeHandle<Tick>,
    updates: Rc<RefCell<Vec<Update>>>,
    findings: Rc<RefCell<Vec<Finding>>>,
}

/// Collects a stream on the first worker.
fn gather<D: timely::ExchangeData>(
    stream: Stream<'_, Tick, Vec<D>>,
    gathered: &Rc<RefCell<Vec<D>>>,
    probe: &ProbeHandle<Tick>,
) {
    let gathered = Rc::clone(gathered);
    let drained =
        stream.unary::<CapacityContainerBuilder<Vec<()>>, _, _, _>(Exchange::new(|_| 0), "Gather", |_, _| {
            move |input, _| input.for_each(|_, items| gathered.borrow_mut().append(items))
        });
    drained.probe_with(probe);
}

impl Dataflow {
    /// Builds it. Every worker must build the same dataflows in the same order, and is told whether
    /// they are spread over processes.
    pub fn new(worker: &mut Worker, blueprint: &Blueprint, is_spread: bool) -> Self {
        let (index, share) =
            (worker.next_dataflow_index(), Share { index: worker.index(), peers: worker.peers(), is_spread });
        let (probe, updates, findings) = (ProbeHandle::new(), Rc::default(), Rc::default());
        let input = worker.dataflow::<Tick, _, _>(|scope| {
            let (input, closes) = scope.new_input::<Closes>();
            let mut renderer = Renderer::new(blueprint, share, closes);
            let results = (0..blueprint.draft.plans.len()).map(|plan| renderer.result(plan)).collect();
            gather(renderer.concatenate(results).inner, &updates, &probe);
            renderer.findings.into_iter().for_each(|found| gather(found, &findings, &probe));
            input
        });
        Self { index, input, probe, updates, findings }
    }

    /// Gives it the next closes, one to a tick. Every worker must be given the same ones, or its share of them.
    pub fn feed(&mut self, closes: &[Arc<Close>]) {
        let first = *self.input.time();
        self.input.send_batch(&mut closes.iter().cloned().zip(first..).collect());
        self.input.advance_to(first + closes.len() as Tick);
    }

    /// Whether some close that it has been given is yet to have all its effect.
    pub fn is_busy(&self) -> bool {
        self.probe.less_than(self.input.time())
    }

    /// On the first worker, the changes to the results and the findings since the last call, in order of their ticks.
    pub fn take(&mut self) -> (Vec<Update>, Vec<Finding>) {
        let (mut updates, mut findings) = (self.updates.take(), self.findings.take());
        updates.sort_by_key(|(_, tick, _)| *tick);
        findings.sort_by_key(|(tick, _)| *tick);
        (updates, findings)
    }

    /// Frees its state, wherever it has got to. Every worker must do so.
    pub fn remove(self, worker: &mut Worker) {
        worker.drop_dataflow(self.index);
    }
}
