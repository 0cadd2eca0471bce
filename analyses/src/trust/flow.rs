//! The maximum flow of declared trust from node 0 to each other, up to 1.
//!
//! petgraph's algorithms visit the whole graph for each target. Here a path is sought from both ends, so that a search
//! in vain sees only the smaller side of the cut, and the target's end heads straight for the source.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use foldhash::HashMap;
use petgraph::algo::dijkstra;
use petgraph::csr::Csr;
use petgraph::visit::EdgeFiltered;

use crate::ONE;

const SOURCE: u32 = 0;
/// After this many paths the searches are breadth-first, since that bounds their number.
const GUIDED_PATHS: usize = 64;
const UNREACHED: u16 = u16::MAX;

/// What is declared between a node and one of its neighbours.
#[derive(Clone, Copy, Default)]
struct Link {
    outward: i32,
    inward: i32,
    /// The neighbour's distance from the source.
    distance: u16,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    /// The search that last reached the node: even from the source, and odd from the target.
    search: u64,
    /// The node that it came from, and the most that the way there can take.
    previous: u32,
    room: i32,
}

pub(super) struct Network {
    /// Each link is there in both directions.
    links: Csr<(), Link>,
    known: Vec<Option<i32>>,
    /// The most that can leave the source.
    supply: i32,
    marks: Vec<Mark>,
    search: u64,
    /// What the paths so far carry from one node to another, which is negative the other way.
    flows: HashMap<(u32, u32), i32>,
    forward: VecDeque<u32>,
    backward: BinaryHeap<Reverse<(u16, u32, u32)>>,
}

/// A link on which the two searches have met, and the most that its path can take.
type Meeting = (u32, u32, i32);

impl Network {
    pub(super) fn new(nodes: usize, declared: Vec<(u32, u32, i32)>) -> Self {
        let both_ways = |(from, to, level)| {
            [
                (from, to, Link { outward: level, ..Link::default() }),
                (to, from, Link { inward: level, ..Link::default() }),
            ]
        };
        let mut links: Vec<_> = declared.into_iter().flat_map(both_ways).collect();
        links.sort_unstable_by_key(|(from, to, _)| u64::from(*from) << 32 | u64::from(*to));
        links.dedup_by(|(from, to, later), (first_from, first_to, first)| {
            let is_same = (from, to) == (first_from, first_to);
            if is_same {
                (first.outward, first.inward) =
                    (first.outward.max(later.outward), first.inward.max(later.inward));
            }
            is_same
        });
        let graph = |links: &[_]| {
            let mut graph = Csr::<(), Link>::from_sorted_edges(links).unwrap_or_default();
            (graph.node_count()..nodes).for_each(|_| _ = graph.add_node(()));
            graph
        };
        let (unlabelled, mut distances) = (graph(&links), vec![UNREACHED; nodes]);
        let trusting = EdgeFiltered::from_fn(&unlabelled, |link| link.weight().outward > 0);
        for (node, distance) in dijkstra(&trusting, SOURCE, None, |_| 1_u32) {
            distances[node as usize] = distance.min(u32::from(UNREACHED - 1)) as u16;
        }
        links.retain(|(from, to, _)| distances[*from as usize].max(distances[*to as usize]) < UNREACHED);
        links.iter_mut().for_each(|(_, to, link)| link.distance = distances[*to as usize]);
        let links = graph(&links);
        let (flows, forward, backward) = Default::default();
        Self {
            supply: capped(links.edges_slice(SOURCE).iter().map(|link| link.outward)),
            known: vec![None; nodes],
            marks: vec![Mark::default(); nodes],
            search: 0,
            links,
            flows,
            forward,
            backward,
        }
    }

    /// In millionths.
    pub(super) fn flow_to(&mut self, target: u32) -> i32 {
        match self.known.get(target as usize) {
            None => 0,
            Some(Some(flow)) => *flow,
            Some(None) => {
                let flow = self.augment_all(target);
                *self.known[target as usize].insert(flow)
            }
        }
    }

    fn augment_all(&mut self, target: u32) -> i32 {
        let most = self.supply.min(capped(self.links.edges_slice(target).iter().map(|link| link.inward)));
        let (mut total, mut paths) = (0, 0);
        self.flows.clear();
        while total < most
            && let Some((near, far, room)) = self.find_path(target, paths < GUIDED_PATHS)
        {
            (total, paths) = (total + room, paths + 1);
            if total >= most {
                break;
            }
            self.carry(near, far, room);
            for (mut node, end) in [(near, SOURCE), (far, target)] {
                while node != end {
                    let previous = self.marks[node as usize].previous;
                    self.carry(previous, node, if end == SOURCE { room } else { -room });
                    node = previous;
                }
            }
        }
        total.min(most)
    }

    fn carry(&mut self, from: u32, to: u32, amount: i32) {
        *self.flows.entry((from, to)).or_default() += amount;
        *self.flows.entry((to, from)).or_default() -= amount;
    }

    fn find_path(&mut self, target: u32, is_guided: bool) -> Option<Meeting> {
        let Self { links, marks, flows, forward, backward, search, .. } = self;
        *search += 2;
        let (from_source, from_target) = (*search, *search + 1);
        marks[SOURCE as usize] = Mark { search: from_source, previous: SOURCE, room: i32::MAX };
        marks[target as usize] = Mark { search: from_target, previous: target, room: i32::MAX };
        forward.clear();
        backward.clear();
        forward.push_back(SOURCE);
        backward.push(Reverse((0, 0, target)));
        // Each end goes on while it has looked at fewer links than the other.
        let (mut lead, mut order) = (0, 0);
        loop {
            let ((next, Reverse((_, _, last))), degree) =
                ((*forward.front()?, *backward.peek()?), |node| links.out_degree(node) as isize);
            let is_forward = lead + degree(next) <= degree(last);
            let (node, own) = if is_forward { (next, from_source) } else { (last, from_target) };
            if is_forward {
                lead += degree(next);
                forward.pop_front();
            } else {
                lead -= degree(last);
                backward.pop();
            }
            let way = marks[node as usize].room;
            for (&other, link) in links.neighbors_slice(node).iter().zip(links.edges_slice(node)) {
                let flow = flows.get(&(node, other)).copied().unwrap_or(0);
                let room = way.min(if is_forward { link.outward - flow } else { link.inward + flow });
                let mark = &mut marks[other as usize];
                if room <= 0 || mark.search == own {
                    continue;
                } else if mark.search >= from_source {
                    let room = room.min(mark.room);
                    return Some(if is_forward { (node, other, room) } else { (other, node, room) });
                }
                (*mark, order) = (Mark { search: own, previous: node, room }, order + 1);
                match is_forward {
                    true => forward.push_back(other),
                    false => {
                        backward.push(Reverse((if is_guided { link.distance } else { 0 }, order, other)))
                    }
                }
            }
        }
    }
}

fn capped(levels: impl Iterator<Item = i32>) -> i32 {
    levels.fold(0, |sum, level| (sum + level).min(ONE as i32))
}
