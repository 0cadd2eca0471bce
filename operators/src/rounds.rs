//! A window whose workers send each other the paths of transitive properties, so that each holds only its share
//! of the steps.
//!
//! Closes are taken one at a time. For each, the workers reason and exchange paths in rounds, until timely says that
//! none is on its way. All have then seen any names that are the same, and so agree whether to start over.

use std::collections::VecDeque;
use std::sync::Arc;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::{Exchange, Pipeline as Local};
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Capability, CapabilitySet, ConnectLoop, Enter, Feedback, Leave};
use timely::order::Product;
use timely::progress::frontier::MutableAntichain;
use tripletide_model::{Expiration, Triple};

use crate::matcher::Matches;
use crate::render::Closes;
use crate::stateful::{Change, Message};
use crate::window::WindowFeed;
use crate::{Close, Finding, Tick};

/// A tick, and a round within it.
type Time = Product<Tick, u64>;
type Facts = Vec<(Triple, Expiration)>;
/// Facts for one worker, with the time at which they arrive.
type Parcel = (u64, (Tick, u64), Facts);

/// The first round of starting over.
const AGAIN: u64 = 1 << 32;

struct Rounds {
    feed: WindowFeed,
    closes: VecDeque<(Arc<Close>, Tick)>,
    /// The right to send at the next close, and that to start the present one over.
    next: Option<Capability<Time>>,
    again: Option<Capability<Time>>,
    /// The last round that the present close may have, unless it starts over.
    end: Option<Time>,
    arrived: Vec<(Capability<Time>, Facts)>,
    sent: Vec<(Capability<Time>, Vec<Parcel>)>,
    matches: Matches,
    findings: Vec<Finding>,
}

impl Rounds {
    /// Draws the consequences of what it has, and sends those that others need.
    fn reason(&mut self, capability: Capability<Time>) {
        self.findings
            .extend(self.feed.saturate(&mut self.matches).err().map(|error| (self.matches.tick, Err(error))));
        let Product { outer, inner } = *capability.time();
        let parcels = (0..).zip(self.feed.take_sent()).filter(|(_, facts)| !facts.is_empty());
        self.sent
            .push((capability, parcels.map(|(worker, facts)| (worker, (outer, inner + 1), facts)).collect()));
    }

    /// Goes on for as long as it need not wait for others, and says whether it has done all its closes.
    fn work(&mut self, on_the_way: &MutableAntichain<Time>) -> bool {
        loop {
            let Some(end) = self.end else {
                let Some(((close, tick), capability)) = self.closes.pop_front().zip(self.next.take()) else {
                    return true;
                };
                self.next = self.closes.front().map(|(_, tick)| capability.delayed(&Product::new(*tick, 0)));
                self.again = Some(capability.delayed(&Product::new(tick, AGAIN)));
                (self.end, self.matches.tick) = (Some(Product::new(tick, AGAIN - 1)), tick);
                self.findings.extend(
                    self.feed.take_in(&close, &mut self.matches).err().map(|error| (tick, Err(error))),
                );
                self.reason(capability);
                continue;
            };
            let is_due = |(capability, _): &mut (Capability<Time>, _)| {
                capability.time().outer == end.outer && capability.time().inner <= end.inner
            };
            let due = self
                .arrived
                .extract_if(.., is_due)
                .map(|(capability, facts)| (self.feed.receive(facts), capability).1);
            due.min_by_key(|capability| capability.time().inner)
                .into_iter()
                .for_each(|capability| self.reason(capability));
            if on_the_way.less_equal(&end) {
                return false;
            }
            match self.again.take().filter(|_| self.feed.start_over(&mut self.matches)) {
                Some(capability) => {
                    self.end = Some(Product::new(end.outer, u64::MAX));
                    self.reason(capability);
                }
                None => {
                    self.end = None;
                    self.findings.extend(
                        self.feed.take_contradictions().into_iter().map(|found| (end.outer, Ok(found))),
                    );
                }
            }
        }
    }
}

/// The matches for each of the feed's stars, and its findings.
pub(crate) type Outputs<'scope> =
    (Vec<Stream<'scope, Tick, Vec<Change<Message>>>>, Option<Stream<'scope, Tick, Vec<Finding>>>);

pub(crate) fn in_rounds(closes: Stream<'_, Tick, Closes>, feed: WindowFeed, stars: usize) -> Outputs<'_> {
    let outer = closes.scope();
    outer.iterative::<u64, _, _>(|scope| {
        let (handle, returned) = scope.feedback::<Vec<Parcel>>(Product::new(0, 1));
        let mut builder = OperatorBuilder::new("Window".into(), scope);
        let mut closes = builder.new_input(closes.enter(scope), Local);
        let mut parcels = builder.new_input(returned, Exchange::new(|(worker, ..): &Parcel| *worker));
        let ((to_others, sent), (finder, findings)) =
            (builder.new_output::<Vec<Parcel>>(), builder.new_output::<Vec<Finding>>());
        let (outputs, matches): (Vec<_>, Vec<_>) =
            (0..stars).map(|_| builder.new_output::<Vec<Change<Message>>>()).unzip();
        sent.connect_loop(handle);

        let mut to_others = OutputBuilder::<_, CapacityContainerBuilder<_>>::from(to_others);
        let mut finder = OutputBuilder::<_, CapacityContainerBuilder<_>>::from(finder);
        let mut outputs: Vec<_> =
            outputs.into_iter().map(OutputBuilder::<_, CapacityContainerBuilder<_>>::from).collect();
        let (closes_due, next, again, end, arrived, sent, found) = Default::default();
        let by_star = vec![Vec::new(); stars];
        let mut rounds = Rounds {
            feed,
            closes: closes_due,
            next,
            again,
            end,
            arrived,
            sent,
            matches: Matches { tick: 0, by_star },
            findings: found,
        };
        // For the findings, and then for each star.
        let mut held: Vec<CapabilitySet<Time>> = Vec::new();
        builder.build(move |_| {
            move |frontiers| {
                closes.for_each(|capability, closes| {
                    if held.is_empty() {
                        held = (1..stars + 2).map(|port| capability.retain_stamp(port)).collect();
                    }
                    let first = closes.first().filter(|_| rounds.closes.is_empty());
                    first.into_iter().for_each(|(_, tick)| {
                        rounds.next = Some(capability.delayed(&Product::new(*tick, 0), 0))
                    });
                    rounds.closes.extend(closes.drain(..));
                });
                parcels.for_each(|capability, parcels| {
                    let keep = |(_, (tick, round), facts): Parcel| {
                        (capability.delayed(&Product::new(tick, round), 0), facts)
                    };
                    rounds.arrived.extend(parcels.drain(..).map(keep));
                });
                let is_done = rounds.work(&frontiers[1]);
                for (capability, mut parcels) in rounds.sent.drain(..) {
                    to_others.activate().session(&capability).give_container(&mut parcels);
                }
                if let Some((for_findings, for_stars)) = held.split_first().filter(|_| is_done) {
                    finder
                        .activate()
                        .session(for_findings)
                        .give_container(&mut std::mem::take(&mut rounds.findings));
                    for ((output, capability), matches) in
                        outputs.iter_mut().zip(for_stars).zip(&mut rounds.matches.by_star)
                    {
                        output.activate().session(capability).give_container(&mut std::mem::take(matches));
                    }
                    held.clear();
                }
            }
        });
        (matches.into_iter().map(|matches| matches.leave(outer)).collect(), Some(findings.leave(outer)))
    })
}
