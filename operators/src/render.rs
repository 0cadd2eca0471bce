//! Builds the operators for some plans. The plans have made every choice; this only carries them out.

use std::sync::{Arc, PoisonError};

use differential_dataflow::AsCollection;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::Pipeline as Local;
use timely::dataflow::operators::Operator as _;
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use tripletide_model::{Row, Term, Timestamp};
use tripletide_queries::plan::{Activity, Expr, NodeId, Operator, Plan, Step, Var};

use crate::aggregate::{Aggregation, GROUPS};
use crate::antijoin::antijoin;
use crate::band::{Band, RIGHT};
use crate::delay::Delay;
use crate::distinct::Distinct;
use crate::frame::Layout;
use crate::identify::{CLOCK, Identify};
use crate::join::{Join, Kind};
use crate::matcher::{Matches, arm_columns};
use crate::pipeline::Pipeline;
use crate::reach::{Reach, STARTS};
use crate::reason::Share;
use crate::rounds::{Outputs, in_rounds};
use crate::sources::{SharedStar, Source};
use crate::star::Star;
use crate::stateful::{Change, Collection, Logic, Message, route, stateful};
use crate::top_k::TopK;
use crate::window::{Feed, WindowFeed};
use crate::{Blueprint, Close, Draft, Finding, Sorter, Tick, budget, window};

pub(crate) type Closes = Vec<(Arc<Close>, Tick)>;

pub(crate) struct Renderer<'a, 'scope> {
    blueprint: &'a Blueprint,
    share: Share,
    closes: Stream<'scope, Tick, Closes>,
    /// The rows of each star.
    stars: Vec<Collection<'scope, Row>>,
    pub findings: Vec<Stream<'scope, Tick, Vec<Finding>>>,
    /// The plan in hand.
    plan: &'a Plan,
    /// The rows of each of its nodes with their layout, except those that are computed inside their one reader's pipeline.
    rows: Vec<Option<(Collection<'scope, Row>, Vec<Var>)>>,
}

impl<'a, 'scope> Renderer<'a, 'scope> {
    /// Renders what the plans share.
    pub(crate) fn new(blueprint: &'a Blueprint, share: Share, closes: Stream<'scope, Tick, Closes>) -> Self {
        let (stars, findings, rows) = Default::default();
        let mut renderer = Self { blueprint, share, closes, stars, findings, plan: blueprint.plan(), rows };
        let mut matches = vec![Vec::new(); blueprint.sources.stars.len()];
        blueprint.sources.feeds.iter().for_each(|source| renderer.source(source, &mut matches));
        let stars = blueprint.sources.stars.iter().zip(matches);
        renderer.stars = stars.map(|(star, matches)| renderer.star(star, matches)).collect();
        renderer
    }

    /// The result of one plan.
    pub(crate) fn result(&mut self, number: usize) -> Collection<'scope, (u32, Row)> {
        let Blueprint { draft: Draft { plans, activity, .. }, sources } = self.blueprint;
        let plan = &*plans[number];
        (self.plan, self.rows) = (plan, vec![None; plan.nodes.len()]);
        for (id, node) in plan.live_nodes() {
            if node.readers > 1 || activity.is_some() || !matches!(node.operator, Operator::Step { .. }) {
                let (rows, layout) = match sources.uses.get(&(number, id)) {
                    Some((star, names)) => (self.stars[*star].clone(), sources.stars[*star].layout(names)),
                    None => (self.node(id), node.columns.clone()),
                };
                let count = |activity: &mut Activity, diff: i64| {
                    activity.rows += diff.max(0) as u64;
                    activity.live = activity.live.wrapping_add_signed(diff);
                };
                self.rows[id.0] = Some((self.counted(rows, id, count), layout));
            }
        }
        self.read(plan.result, &Sorter::layout(&plan.output), move |row| (number as u32, row))
    }

    fn source(&mut self, source: &Source, by_star: &mut [Vec<Collection<'scope, Message>>]) {
        let Blueprint { draft: Draft { stored, .. }, sources } = self.blueprint;
        let exchanges = !self.share.is_all()
            && source.programs.as_ref().is_some_and(|programs| programs.first().exchanges);
        let (matches, findings) = if exchanges {
            in_rounds(
                self.closes.clone(),
                WindowFeed::new(source, &sources.stars, self.share),
                source.stars.len(),
            )
        } else {
            self.at_once(source, window::feed(source, &sources.stars, stored, self.share))
        };
        source
            .stars
            .iter()
            .zip(matches)
            .for_each(|((star, _), matches)| by_star[*star].push(matches.as_collection()));
        self.findings.extend(findings);
    }

    /// Runs a feed whose workers have nothing to tell each other.
    fn at_once(&self, source: &Source, feed: Box<dyn Feed>) -> Outputs<'scope> {
        let (mut feed, mut builder) =
            (Some(feed), OperatorBuilder::new("Window".into(), self.closes.scope()));
        let mut input = builder.new_input(self.closes.clone(), Local);
        let (outputs, matches): (Vec<_>, _) =
            source.stars.iter().map(|_| builder.new_output::<Vec<Change<Message>>>()).unzip();
        let mut outputs: Vec<_> =
            outputs.into_iter().map(OutputBuilder::<_, CapacityContainerBuilder<_>>::from).collect();
        let (finder, findings) =
            source.programs.is_some().then(|| builder.new_output::<Vec<Finding>>()).unzip();
        let mut finder = finder.map(OutputBuilder::<_, CapacityContainerBuilder<_>>::from);
        builder.build(move |_| {
            move |_| {
                input.for_each(|capability, closes| {
                    let mut matches = Matches { tick: 0, by_star: vec![Vec::new(); outputs.len()] };
                    let mut findings = Vec::new();
                    for (close, tick) in closes.drain(..) {
                        matches.tick = tick;
                        match feed.as_mut().map(|feed| feed.close(&close, &mut matches)) {
                            Some(Ok(found)) => {
                                findings.extend(found.into_iter().map(|found| (tick, Ok(found))))
                            }
                            Some(Err(error)) => (feed, ()) = (None, findings.push((tick, Err(error)))),
                            None => {}
                        }
                    }
                    for (output, mut changes) in outputs.iter_mut().zip(matches.by_star) {
                        output.activate().session(&capability).give_container(&mut changes);
                    }
                    if let Some(finder) = &mut finder {
                        finder.activate().session(&capability).give_container(&mut findings);
                    }
                });
            }
        });
        (matches, findings)
    }

    fn star(
        &self,
        star: &SharedStar,
        mut matches: Vec<Collection<'scope, Message>>,
    ) -> Collection<'scope, Row> {
        let SharedStar { key, arms, columns, tolerates_repeats, nodes } = star;
        // All that a star of one arm does is to count each match once.
        if let [arm] = &arms[..]
            && arm.pattern.time.is_none()
            && *tolerates_repeats
        {
            let places = Layout::starting_with(&arm_columns(key, arm)).places(columns);
            return self.concatenate(matches).map(move |Message { mut row, .. }| {
                places.iter().map(|place| std::mem::take(&mut row[place.0])).collect()
            });
        }
        let count =
            |activity: &mut Activity, diff| activity.matches = activity.matches.wrapping_add_signed(diff);
        for node in nodes {
            matches = matches.into_iter().map(|matches| self.counted(matches, *node, count)).collect();
        }
        stateful(self.concatenate(matches), "Star", Box::new(Star::new(key, arms, columns)))
    }

    fn node(&self, id: NodeId) -> Collection<'scope, Row> {
        let plan = self.plan;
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
                let mut rows = (self.share.index == 0).then_some(rows);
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
            Operator::Star { .. } => unreachable!("stars are rendered before plans"),
            Operator::Step { .. } => self.read(id, columns, |row| row),
            Operator::Union(inputs) => {
                self.concatenate(inputs.iter().map(|input| self.read(*input, columns, |row| row)).collect())
            }
            Operator::Join { left, right, key, filters } => {
                self.join([*left, *right], key, Kind::Inner(filters), columns)
            }
            Operator::LeftJoin { left, right, key } => self.join([*left, *right], key, Kind::Left, columns),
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
                antijoin(self.keyed(*left, key, &ours), self.read(*right, key, |row| row), places)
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
                let logic = Identify::new(
                    layout.len(),
                    salt,
                    positions(layout),
                    self.blueprint.draft.seeds.clone().filter(|_| self.share.index == 0),
                );
                // Seeds that are kept must all be on the first worker.
                let rows = match self.blueprint.draft.seeds {
                    Some(_) => self.read(*input, layout, |row| Message { port: 0, route: 0, row }),
                    None => self.messages(*input, layout, 0, layout.len()),
                };
                operate("Identify", vec![rows, self.clock()], Box::new(logic))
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

    fn join(
        &self,
        sides: [NodeId; 2],
        key: &[Var],
        kind: Kind<'_>,
        columns: &[Var],
    ) -> Collection<'scope, Row> {
        let wanted: Vec<_> =
            kind.filters().iter().flat_map(Expr::variables).chain(columns.iter().copied()).collect();
        let [ours, theirs] = sides.map(|side| self.others(side, key, &wanted));
        let inputs = [(sides[0], &ours, 0), (sides[1], &theirs, RIGHT)]
            .map(|(side, others, port)| self.messages(side, &[key, others].concat(), port, key.len()));
        stateful(
            self.concatenate(inputs.into()),
            "Join",
            Box::new(Join::new([key, &ours, &theirs], kind, columns)),
        )
    }

    /// A node's rows in the given layout. The steps that only this reader needs are run here.
    fn read<D: Clone + 'static>(
        &self,
        mut id: NodeId,
        layout: &[Var],
        finish: impl Fn(Row) -> D + 'static,
    ) -> Collection<'scope, D> {
        let nodes = &self.plan.nodes;
        let mut steps: Vec<&Step> = Vec::new();
        let (rows, columns) = loop {
            match (&self.rows[id.0], &nodes[id.0].operator) {
                (Some((rows, columns)), _) => break (rows.clone(), columns),
                (None, Operator::Step { input, step }) => (id, ()) = (*input, steps.insert(0, step)),
                (None, _) => unreachable!("a node is rendered before its readers"),
            }
        };
        let pipeline = Pipeline::new(columns, &steps, layout, &self.blueprint.draft.stored);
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
        let columns = self.plan.nodes[side.0].columns.iter().copied();
        columns.filter(|column| wanted.contains(column) && !key.contains(column)).collect()
    }

    fn keyed(&self, id: NodeId, key: &[Var], others: &[Var]) -> Collection<'scope, (Row, Row)> {
        let width = key.len();
        self.read(id, &[key, others].concat(), move |mut row| {
            let others = row.drain(width..).collect();
            (row, others)
        })
    }

    pub(crate) fn concatenate<D: Clone + 'static>(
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
        let Some(activity) = self.blueprint.draft.activity.clone() else { return changes };
        changes.inspect_batch(move |_, changes| {
            let mut activity = activity.lock().unwrap_or_else(PoisonError::into_inner);
            changes.iter().for_each(|(_, _, diff)| count(&mut activity[id.0], *diff as i64));
        })
    }
}
