//! Builds the dataflow for a plan. The plan has made every choice; this only carries them out.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use crossbeam_channel::Sender;
use differential_dataflow::AsCollection;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Pipeline as Local;
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Exchange, Input, Operator as _, Probe};
use timely::dataflow::{InputHandle, ProbeHandle, Stream};
use timely::worker::Worker;
use tripletide_model::{Row, Term, Timestamp};
use tripletide_queries::plan::{Activity, NodeId, Operator, Plan, Step, Var};

use crate::aggregate::{Aggregation, GROUPS};
use crate::band::{Band, RIGHT};
use crate::delay::Delay;
use crate::distinct::Distinct;
use crate::frame::Layout;
use crate::identify::{CLOCK, Identify};
use crate::matcher::{Matches, arm_columns};
use crate::pipeline::Pipeline;
use crate::reach::{Reach, STARTS};
use crate::reason::{Derivation, ReasoningError, Share};
use crate::sources::Source;
use crate::star::Star;
use crate::stateful::{Change, Collection, Logic, Message, route, stateful};
use crate::top_k::TopK;
use crate::{Close, Seeds, Sorter, Sources, Stored, Tick, budget, window};

/// A change to a query's result: a row in the layout of [`Sorter::layout`], its tick, and by how much.
pub type Update = Change<Row>;

type Closes = Vec<(Arc<Close>, Tick)>;

/// All that a worker needs to build its part of a query's dataflow.
pub struct Blueprint {
    /// The plan.
    pub plan: Plan,
    /// What feeds its stars.
    pub sources: Sources,
    /// The static data.
    pub stored: Stored,
    /// Where the reasoner says what it has found at a close: a contradiction, or that it cannot go on.
    pub findings: Sender<(Timestamp, Result<Derivation, ReasoningError>)>,
    /// If present, each node's rows are counted here.
    pub activity: Option<Arc<Mutex<Vec<Activity>>>>,
    /// If present, the seeds of rows are kept here too. That needs a single worker.
    pub seeds: Option<Arc<Mutex<Seeds>>>,
}

/// One worker's part of a query's dataflow. Dropping it on every worker shuts the dataflow down.
pub struct Dataflow {
    input: InputHandle<Tick, CapacityContainerBuilder<Closes>>,
    probe: ProbeHandle<Tick>,
    updates: Rc<RefCell<Vec<Update>>>,
}

impl Dataflow {
    /// Builds it. Every worker must build the same dataflows in the same order.
    pub fn new(worker: &mut Worker, blueprint: &Blueprint) -> Self {
        let share = Share { index: worker.index(), peers: worker.peers() };
        let (probe, updates) = (ProbeHandle::new(), Rc::<RefCell<Vec<Update>>>::default());
        let input = worker.dataflow::<Tick, _, _>(|scope| {
            let (input, closes) = scope.new_input::<Closes>();
            let mut renderer = Renderer {
                blueprint,
                share,
                closes,
                rows: Vec::new(),
                matches: Vec::new(),
                tolerates_repeats: blueprint.plan.tolerates_repeats(),
            };
            let updates = Rc::clone(&updates);
            let gathered = renderer.render().inner.exchange(|_| 0);
            let drained =
                gathered.unary::<CapacityContainerBuilder<Vec<()>>, _, _, _>(Local, "Result", |_, _| {
                    move |input, _| input.for_each(|_, changes| updates.borrow_mut().append(changes))
                });
            drained.probe_with(&probe);
            input
        });
        Self { input, probe, updates }
    }

    /// Gives it the next closes, one to a tick. Every worker must be given the same ones.
    pub fn feed(&mut self, closes: &[Arc<Close>]) {
        let first = *self.input.time();
        self.input.send_batch(&mut closes.iter().cloned().zip(first..).collect());
        self.input.advance_to(first + closes.len() as Tick);
    }

    /// Whether some close that it has been given is yet to have all its effect.
    pub fn is_busy(&self) -> bool {
        self.probe.less_than(self.input.time())
    }

    /// On the first worker, the changes to the result since the last call, in order of their ticks.
    pub fn take_updates(&mut self) -> Vec<Update> {
        let mut updates = self.updates.take();
        updates.sort_by_key(|(_, tick, _)| *tick);
        updates
    }
}

struct Renderer<'a, 'scope> {
    blueprint: &'a Blueprint,
    share: Share,
    closes: Stream<'scope, Tick, Closes>,
    /// The rows of each node, except those that are computed inside their one reader's pipeline.
    rows: Vec<Option<Collection<'scope, Row>>>,
    /// What each source sends to each star.
    matches: Vec<(NodeId, Collection<'scope, Message>)>,
    tolerates_repeats: Vec<bool>,
}

impl<'scope> Renderer<'_, 'scope> {
    fn render(&mut self) -> Collection<'scope, Row> {
        let Blueprint { plan, sources, activity, .. } = self.blueprint;
        sources.0.iter().for_each(|source| self.source(source));
        self.rows.resize(plan.nodes.len(), None);
        for (id, node) in plan.live_nodes() {
            if node.readers > 1 || activity.is_some() || !matches!(node.operator, Operator::Step { .. }) {
                let rows = self.node(id);
                self.rows[id.0] = Some(self.counted(rows, id, |activity, diff| {
                    activity.rows += diff.max(0) as u64;
                    activity.live = activity.live.wrapping_add_signed(diff);
                }));
            }
        }
        self.read(plan.result, &Sorter::layout(&plan.output), |row| row)
    }

    fn source(&mut self, source: &Source) {
        let Blueprint { plan, stored, findings, .. } = self.blueprint;
        let (mut feed, findings) = (Some(window::feed(source, plan, stored, self.share)), findings.clone());
        let mut builder = OperatorBuilder::new("Window".into(), self.closes.scope());
        let mut input = builder.new_input(self.closes.clone(), Local);
        let mut outputs = Vec::new();
        for (star, _) in &source.stars {
            let (output, stream) = builder.new_output::<Vec<Change<Message>>>();
            outputs.push(OutputBuilder::<_, CapacityContainerBuilder<_>>::from(output));
            self.matches.push((*star, stream.as_collection()));
        }
        builder.build(move |_| {
            move |_| {
                input.for_each(|capability, closes| {
                    let mut matches = Matches { tick: 0, by_star: vec![Vec::new(); outputs.len()] };
                    for (close, tick) in closes.drain(..) {
                        matches.tick = tick;
                        match feed.as_mut().map(|feed| feed.close(&close, &mut matches)) {
                            Some(Ok(found)) => found
                                .into_iter()
                                .for_each(|found| drop(findings.send((close.time, Ok(found))))),
                            Some(Err(error)) => feed = findings.send((close.time, Err(error))).ok().and(None),
                            None => {}
                        }
                    }
                    for (output, mut changes) in outputs.iter_mut().zip(matches.by_star) {
                        output.activate().session(&capability).give_container(&mut changes);
                    }
                });
            }
        });
    }

    fn node(&self, id: NodeId) -> Collection<'scope, Row> {
        let plan = &self.blueprint.plan;
        let columns = &plan.nodes[id.0].columns;
        let within = |layout: &[Var]| Layout::starting_with(layout).places(columns);
        let positions = |layout: &[Var]| within(layout).into_iter().map(|place| place.0).collect();
        let operate = |name, inputs: Vec<Collection<'scope, Message>>, logic: Box<dyn Logic>| {
            stateful(self.concatenate(inputs), name, logic)
        };
        match &plan.nodes[id.0].operator {
            Operator::Values { variables, rows } => {
                let places = within(variables);
                let rows: Vec<Row> = rows
                    .iter()
                    .map(|row| places.iter().map(|place| row[place.0].clone()).collect())
                    .collect();
                let mut rows = Some(rows).filter(|_| self.share.index == 0);
                self.at_each_close(move |_| rows.take().into_iter().flatten().map(|row| (row, 1)).collect())
            }
            Operator::Now(_) => {
                let (mut last, is_first_worker) = (None, self.share.index == 0);
                self.at_each_close(move |time| {
                    let now = Row::from_iter([time.micros().into()]);
                    let changes =
                        last.replace(now.clone()).map(|last| (last, -1)).into_iter().chain([(now, 1)]);
                    changes.filter(|_| is_first_worker).collect()
                })
            }
            Operator::Star { key, arms } => {
                let inputs =
                    self.matches.iter().filter(|(star, _)| *star == id).map(|(_, matches)| matches.clone());
                // All that a star of one arm does is to count each match once.
                if let [arm] = &arms[..]
                    && arm.pattern.time.is_none()
                    && self.tolerates_repeats[id.0]
                {
                    let places = within(&arm_columns(key, arm));
                    return self.concatenate(inputs.collect()).map(move |Message { mut row, .. }| {
                        places.iter().map(|place| std::mem::take(&mut row[place.0])).collect()
                    });
                }
                let count = |activity: &mut Activity, diff| {
                    activity.matches = activity.matches.wrapping_add_signed(diff)
                };
                operate(
                    "Star",
                    inputs.map(|matches| self.counted(matches, id, count)).collect(),
                    Box::new(Star::new(key, arms, columns)),
                )
            }
            Operator::Step { .. } => self.read(id, columns, |row| row),
            Operator::Union(inputs) => {
                self.concatenate(inputs.iter().map(|input| self.read(*input, columns, |row| row)).collect())
            }
            Operator::Join { left, right, key } => {
                let [ours, theirs] = [left, right].map(|side| self.others(*side, key, columns));
                let places = within(&[&key[..], &ours, &theirs].concat());
                join(self.keyed(*left, key, &ours), self.keyed(*right, key, &theirs), places)
            }
            Operator::Band { left, right, values, comparison } => {
                let [ours, theirs] = [(left, values[0]), (right, values[1])]
                    .map(|(side, value)| [vec![value], self.others(*side, &[value], columns)].concat());
                let route = self.share.index as u32;
                let left = self.read(*left, &ours, move |row| Message { port: 0, route, row });
                let logic = Band::new(*comparison, within(&[&ours[..], &theirs].concat()));
                operate("Band", vec![left, self.broadcast(*right, &theirs, RIGHT)], Box::new(logic))
            }
            Operator::Antijoin { left, right, key } => {
                let ours = self.others(*left, key, columns);
                let places = within(&[&key[..], &ours].concat());
                let matched = join(self.keyed(*left, key, &ours), self.keyed(*right, key, &[]), places);
                self.read(*left, columns, |row| row).concat(matched.negate())
            }
            Operator::Distinct(input) => {
                let rows = self.messages(*input, columns, 0, columns.len());
                operate("Distinct", vec![rows], Box::new(Distinct::new(columns.len())))
            }
            Operator::Aggregate { input, groups, key, aggregates } => {
                let (logic, layout) = Aggregation::new(key, aggregates, columns);
                let groups = groups.map(|groups| self.messages(groups, key, GROUPS, key.len()));
                operate(
                    "Aggregate",
                    [self.messages(*input, &layout, 0, key.len())].into_iter().chain(groups).collect(),
                    Box::new(logic),
                )
            }
            Operator::TopK { input, key, order, offset, limit } => {
                // A column that is in the key is the same throughout its group, and need not be sorted by.
                let layout = [
                    key.clone(),
                    Sorter::layout(order).into_iter().filter(|column| !key.contains(column)).collect(),
                ]
                .concat();
                let logic = TopK::new(key.len(), Sorter::new(order), *offset, *limit, within(&layout));
                operate("TopK", vec![self.messages(*input, &layout, 0, key.len())], Box::new(logic))
            }
            Operator::Reach { edges, starts, key, from, to } => {
                let layout = [&key[..], &[*from, *to]].concat();
                let edges = self.broadcast(*edges, &layout, 0);
                let starts = self.messages(*starts, &layout[..=key.len()], STARTS, key.len() + 1);
                operate("Reach", vec![edges, starts], Box::new(Reach::new(key.len(), positions(&layout))))
            }
            Operator::Identify { input, seed } => {
                let layout = &plan.nodes[input.0].columns;
                let salt = Term::string(&format!("{} {}", plan.heading.query, plan.variables[seed.0]));
                let logic =
                    Identify::new(layout.len(), salt, positions(layout), self.blueprint.seeds.clone());
                operate(
                    "Identify",
                    vec![self.messages(*input, layout, 0, layout.len()), self.clock()],
                    Box::new(logic),
                )
            }
            Operator::Delay { input, due } => {
                let layout = [&columns[..], &[*due]].concat();
                let (route, repeated) =
                    (self.share.index as u32, columns.iter().position(|column| column == due));
                let rows = self.read(
                    *input,
                    &layout[..layout.len() - usize::from(repeated.is_some())],
                    move |mut row| {
                        row.extend(repeated.map(|position| row[position].clone()));
                        Message { port: 0, route, row }
                    },
                );
                operate("Delay", vec![rows, self.clock()], Box::<Delay>::default())
            }
        }
    }

    /// A node's rows in the given layout. The steps that only this reader needs are run here.
    fn read<D: Clone + 'static>(
        &self,
        mut id: NodeId,
        layout: &[Var],
        finish: impl Fn(Row) -> D + 'static,
    ) -> Collection<'scope, D> {
        let nodes = &self.blueprint.plan.nodes;
        let mut steps: Vec<&Step> = Vec::new();
        let rows = loop {
            match (&self.rows[id.0], &nodes[id.0].operator) {
                (Some(rows), _) => break rows.clone(),
                (None, Operator::Step { input, step }) => (id, ()) = (*input, steps.insert(0, step)),
                (None, _) => unreachable!("a node is rendered before its readers"),
            }
        };
        let pipeline = Pipeline::new(&nodes[id.0].columns, &steps, layout, &self.blueprint.stored);
        let stream = rows.inner.unary::<CapacityContainerBuilder<_>, _, _, _>(Local, "Pipeline", |_, _| {
            move |input, output| {
                input.for_each(|capability, changes| {
                    let mut results = Vec::with_capacity(changes.len());
                    let rows = changes.drain(..).map(|(row, tick, diff)| (row, (tick, diff)));
                    pipeline.run(rows, |row, (tick, diff)| {
                        if pipeline.multiplies() {
                            budget::charge(diff);
                        }
                        results.push((finish(row), tick, diff));
                    });
                    output.session(&capability).give_container(&mut results);
                });
            }
        });
        stream.as_collection()
    }

    fn messages(
        &self,
        id: NodeId,
        layout: &[Var],
        port: u32,
        key_width: usize,
    ) -> Collection<'scope, Message> {
        self.read(id, layout, move |row| Message { port, route: route(&row[..key_width]), row })
    }

    /// A node's rows, for every worker.
    fn broadcast(&self, id: NodeId, layout: &[Var], port: u32) -> Collection<'scope, Message> {
        let peers = self.share.peers;
        self.read(id, layout, |row| row).flat_map(move |row| {
            (0..).zip(std::iter::repeat_n(row, peers)).map(move |(route, row)| Message { port, route, row })
        })
    }

    /// The columns of a join's side that are wanted and not in the key.
    fn others(&self, side: NodeId, key: &[Var], wanted: &[Var]) -> Vec<Var> {
        let columns = self.blueprint.plan.nodes[side.0].columns.iter().copied();
        columns.filter(|column| wanted.contains(column) && !key.contains(column)).collect()
    }

    fn keyed(&self, id: NodeId, key: &[Var], others: &[Var]) -> Collection<'scope, (Row, Row)> {
        let width = key.len();
        self.read(id, &[key, others].concat(), move |mut row| {
            let others = row.drain(width..).collect();
            (row, others)
        })
    }

    fn concatenate<D: Clone + 'static>(
        &self,
        mut inputs: Vec<Collection<'scope, D>>,
    ) -> Collection<'scope, D> {
        match inputs.pop() {
            Some(only) if inputs.is_empty() => only,
            last => differential_dataflow::collection::concatenate(
                self.closes.scope(),
                inputs.into_iter().chain(last),
            ),
        }
    }

    fn at_each_close(
        &self,
        mut changes: impl FnMut(Timestamp) -> Vec<(Row, isize)> + 'static,
    ) -> Collection<'scope, Row> {
        use timely::dataflow::operators::vec::Map;
        let at = move |(close, tick): (Arc<Close>, Tick)| {
            changes(close.time).into_iter().map(move |(row, diff)| (row, tick, diff))
        };
        self.closes.clone().flat_map(at).as_collection()
    }

    /// Tells this worker's part of an operator the time of each tick.
    fn clock(&self) -> Collection<'scope, Message> {
        let route = self.share.index as u32;
        let times = self.at_each_close(|time| vec![(Row::from_iter([time.micros().into()]), 1)]);
        times.map(move |row| Message { port: CLOCK, route, row })
    }

    fn counted<D: Clone + 'static>(
        &self,
        changes: Collection<'scope, D>,
        id: NodeId,
        count: fn(&mut Activity, i64),
    ) -> Collection<'scope, D> {
        let Some(activity) = self.blueprint.activity.clone() else { return changes };
        changes.inspect_batch(move |_, changes| {
            let mut activity = activity.lock().unwrap_or_else(PoisonError::into_inner);
            changes.iter().for_each(|(_, _, diff)| count(&mut activity[id.0], *diff as i64));
        })
    }
}

fn join<'scope>(
    left: Collection<'scope, (Row, Row)>,
    right: Collection<'scope, (Row, Row)>,
    places: Vec<Var>,
) -> Collection<'scope, Row> {
    let pairs = left.join_map(right, move |key, ours, theirs| {
        budget::charge(0);
        assemble(&places, [key, ours, theirs])
    });
    pairs.inspect_batch(|_, changes| budget::charge(changes.iter().map(|(_, _, diff)| diff).sum()))
}

/// A row of the terms at `places` in the concatenation of `parts`.
#[inline]
fn assemble(places: &[Var], [first, second, third]: [&Row; 3]) -> Row {
    let term = |place: usize| {
        first
            .get(place)
            .or_else(|| second.get(place - first.len()))
            .unwrap_or_else(|| &third[place - first.len() - second.len()])
    };
    places.iter().map(|place| term(place.0).clone()).collect()
}
