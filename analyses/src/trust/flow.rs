//! The maximum flow of declared trust from node 0 to each other, up to 1.
//!
//! petgraph's algorithms visit the whole graph for each target. Here a path is sought from both ends, a link at a
//! time, so that a search in vain sees only the smaller side of the cut. Nodes are renumbered by their distance from
//! the source, and so the target's end heads straight for it by trying its first links first.
//!
//! A node whose own flow is known to reach what the target can take serves as a source too, since no smaller cut parts
//! it from the source. So the searches get shorter as more flows are known.

use std::collections::VecDeque;

use foldhash::HashMap;
use petgraph::csr::Csr;
use petgraph::visit::{Bfs, Walker};

use crate::ONE;

const SOURCE: u32 = 0;
/// After this many paths both searches are breadth-first, since that bounds their number.
const GUIDED_PATHS: usize = 64;

/// The levels that are declared from a node to a neighbour, and back.
type Levels = [i32; 2];

#[derive(Clone, Copy)]
enum Target {
    /// With its new number.
    Unknown(u32),
    Known(i32),
}

#[derive(Clone, Copy, Default)]
struct Mark {
    /// The search that last reached the node: even from the source, and odd from the target.
    search: u64,
    /// Its own flow, or 0 until that is known.
    known: i32,
    /// The last target whose flow has passed through it.
    carries_for: u32,
    /// The node that the search came from, which is itself at an end, and the most that the way there can take.
    previous: u32,
    room: i32,
}

/// A node that one end has reached, and the first of its links that is yet to be tried.
struct Visit {
    node: u32,
    next_link: usize,
}

pub(super) struct Network {
    targets: Vec<Target>,
    /// Each link is there in both directions.
    links: Csr<(), Levels>,
    /// The most that can leave the source.
    supply: i32,
    marks: Vec<Mark>,
    search: u64,
    /// What the paths so far carry from one node to another, which is negative the other way.
    flows: HashMap<(u32, u32), i32>,
    /// That of the source's end, and that of the target's.
    queues: [VecDeque<Visit>; 2],
}

fn graph(mut links: Vec<(u32, u32, Levels)>) -> Csr<(), Levels> {
    links.sort_unstable_by_key(|(from, to, _)| u64::from(*from) << 32 | u64::from(*to));
    links.dedup_by(|(from, to, later), (first_from, first_to, first)| {
        let is_same = (from, to) == (first_from, first_to);
        if is_same {
            *first = [first[0].max(later[0]), first[1].max(later[1])];
        }
        is_same
    });
    Csr::from_sorted_edges(&links).ok().filter(|_| !links.is_empty()).unwrap_or_else(|| Csr::with_nodes(1))
}

fn capped(links: &[Levels], direction: usize) -> i32 {
    links.iter().fold(0, |sum, levels| (sum + levels[direction]).min(ONE as i32))
}

impl Network {
    pub(super) fn new(nodes: usize, declared: &[(u32, u32, i32)]) -> Self {
        let trusting = graph(declared.iter().map(|&(from, to, level)| (from, to, [level, 0])).collect());
        let mut targets = vec![Target::Known(0); nodes];
        for (node, number) in Bfs::new(&trusting, SOURCE).iter(&trusting).zip(0..) {
            targets[node as usize] = Target::Unknown(number);
        }
        let renumbered = declared.iter().filter_map(|&(from, to, level)| {
            match [from, to].map(|node| targets[node as usize]) {
                [Target::Unknown(from), Target::Unknown(to)] => {
                    Some([(from, to, [level, 0]), (to, from, [0, level])])
                }
                _ => None,
            }
        });
        let (links, (search, flows, queues)) = (graph(renumbered.flatten().collect()), Default::default());
        let (supply, marks) =
            (capped(links.edges_slice(SOURCE), 0), vec![Mark::default(); links.node_count()]);
        Self { targets, links, supply, marks, search, flows, queues }
    }

    /// In millionths.
    pub(super) fn flow_to(&mut self, target: u32) -> i32 {
        match self.targets.get(target as usize) {
            None => 0,
            Some(Target::Known(flow)) => *flow,
            Some(&Target::Unknown(number)) => {
                let flow = self.augment_all(number);
                (self.targets[target as usize], self.marks[number as usize].known) =
                    (Target::Known(flow), flow);
                flow
            }
        }
    }

    fn augment_all(&mut self, target: u32) -> i32 {
        let (most, mut total, mut paths) = (self.supply.min(capped(self.links.edges_slice(target), 1)), 0, 0);
        self.flows.clear();
        while total < most
            && let Some(([near, far], room)) = self.find_path(target, most, paths < GUIDED_PATHS)
        {
            (total, paths) = (total + room, paths + 1);
            self.carry(near, far, room, target);
            for (mut node, amount) in [(near, room), (far, -room)] {
                while let previous = self.marks[node as usize].previous
                    && previous != node
                {
                    self.carry(previous, node, amount, target);
                    node = previous;
                }
            }
        }
        total.min(most)
    }

    fn carry(&mut self, from: u32, to: u32, amount: i32, target: u32) {
        for (from, to, amount) in [(from, to, amount), (to, from, -amount)] {
            *self.flows.entry((from, to)).or_default() += amount;
            self.marks[from as usize].carries_for = target;
        }
    }

    /// The link on which the two ends meet, and the most that its path can take.
    fn find_path(&mut self, target: u32, most: i32, is_guided: bool) -> Option<([u32; 2], i32)> {
        self.search += 2;
        for (end, node) in [SOURCE, target].into_iter().enumerate() {
            let mark = &mut self.marks[node as usize];
            (mark.search, mark.previous, mark.room) = (self.search + end as u64, node, i32::MAX);
            self.queues[end].clear();
            self.queues[end].push_back(Visit { node, next_link: 0 });
        }
        for end in [0, 1].into_iter().cycle() {
            let Visit { node, next_link } = self.queues[end].front_mut()?;
            let (node, position) = (*node, std::mem::replace(next_link, *next_link + 1));
            let Some(&other) = self.links.neighbors_slice(node).get(position) else {
                self.queues[end].pop_front();
                continue;
            };
            let Mark { carries_for, room, .. } = self.marks[node as usize];
            let flow =
                if carries_for == target { self.flows.get(&(node, other)).copied().unwrap_or(0) } else { 0 };
            let room =
                room.min(self.links.edges_slice(node)[position][end] - if end == 0 { flow } else { -flow });
            if room <= 0 {
                continue;
            }
            let mark = &mut self.marks[other as usize];
            if end == 1 && mark.known >= most {
                mark.previous = other;
                return Some(([other, node], room));
            } else if mark.search < self.search {
                (mark.search, mark.previous, mark.room) = (self.search + end as u64, node, room);
                let visit = Visit { node: other, next_link: 0 };
                if is_guided && end == 1 {
                    self.queues[end].push_front(visit)
                } else {
                    self.queues[end].push_back(visit)
                }
            } else if mark.search != self.search + end as u64 {
                return Some((if end == 0 { [node, other] } else { [other, node] }, room.min(mark.room)));
            }
        }
        None
    }
}
