//! Reachability along edges that come and go, for the paths `p+` and `p*`.
//!
//! In: edges, which every worker gets, and the nodes to start from, which are shared out. Out: a row
//! for each start and each node that one or more edges lead to from it. State: the edges, and for
//! each start a tree that spans what it reaches.
//!
//! Losing an edge matters only to the trees that use it. The subtree below is cut off, and whatever
//! of it still has an edge from the rest is grown back.

use std::collections::VecDeque;
use std::hint::black_box;

use foldhash::HashMap;
use tripletide_model::{Row, SmallMap, Term};

use crate::keys::{BATCH, Keys};
use crate::stateful::{Change, Logic, Message, Output};

pub(crate) const STARTS: u32 = 1;

type Id = u32;
/// The parent of a node that a start's own edge leads to. A start is in its tree only by a cycle.
const ROOT: Id = Id::MAX;

#[derive(Default)]
struct Node {
    /// With how often the input has each edge.
    successors: SmallMap<Id, isize>,
    predecessors: SmallMap<Id, ()>,
    /// The starts that reach this node, each with the node's parent in its tree.
    reached_by: SmallMap<Id, Id>,
    is_start: bool,
}

pub(crate) struct Reach {
    /// A node is its scope's key and then its term.
    keys: Keys,
    nodes: Vec<Node>,
    /// Where each output column is in a row of key, start and end.
    output: Vec<usize>,
    edge_changes: HashMap<(Id, Id), isize>,
    start_changes: HashMap<Id, isize>,
}

impl Reach {
    pub(crate) fn new(key_width: usize, output: Vec<usize>) -> Self {
        Self {
            keys: Keys::new(key_width + 1),
            nodes: Vec::new(),
            output,
            edge_changes: HashMap::default(),
            start_changes: HashMap::default(),
        }
    }

    fn node(&mut self, key: &[Term]) -> Id {
        let id = self.keys.number(key) as Id;
        self.nodes.resize_with(self.keys.bound(), Node::default);
        id
    }

    fn at(&mut self, id: Id) -> &mut Node {
        &mut self.nodes[id as usize]
    }

    fn give(&self, start: Id, end: Id, diff: isize, output: &mut Output<'_>) {
        let (start, end) = (self.keys.get(start as usize), self.keys.get(end as usize));
        let term = |column: &usize| start.get(*column).unwrap_or(&end[end.len() - 1]).clone();
        output.give(self.output.iter().map(term).collect::<Row>(), diff);
    }

    /// Adds `node` and all that is new below it to a start's tree, breadth first to keep it shallow.
    fn grow(&mut self, start: Id, node: Id, parent: Id, added: &mut impl FnMut(&Self, Id)) {
        if self.at(node).reached_by.get(&start).is_some() {
            return;
        }
        let mut pending = VecDeque::new();
        let mut next = Some((node, parent));
        while let Some((node, parent)) = next {
            if self.at(node).reached_by.get(&start).is_none() {
                self.at(node).reached_by.insert_new(start, parent);
                added(self, node);
                pending.extend(self.at(node).successors.iter().map(|(next, _)| (*next, node)));
            }
            next = pending.pop_front();
        }
    }

    /// Removes `node` and its subtree from a start's tree if its parent is `parent`, and lists them.
    fn cut(&mut self, start: Id, node: Id, parent: Id, lost: &mut Vec<Id>) {
        let mut visited = lost.len();
        let detach = |nodes: &mut [Node], node: Id, parent: Id, lost: &mut Vec<Id>| {
            let reached_by = &mut nodes[node as usize].reached_by;
            if reached_by.get(&start) == Some(&parent) {
                reached_by.remove(&start);
                lost.push(node);
            }
        };
        detach(&mut self.nodes, node, parent, lost);
        while let Some(&node) = lost.get(visited) {
            visited += 1;
            let successors = std::mem::take(&mut self.at(node).successors);
            successors.iter().for_each(|(next, _)| detach(&mut self.nodes, *next, node, lost));
            self.at(node).successors = successors;
        }
    }

    /// The starts whose trees go through `node`, each with what it is in that tree as a parent.
    fn trees_through(&self, id: Id) -> Vec<(Id, Id)> {
        let node = &self.nodes[id as usize];
        node.is_start
            .then_some((id, ROOT))
            .into_iter()
            .chain(node.reached_by.iter().map(|(start, _)| (*start, id)))
            .collect()
    }

    /// A parent for a node that has been cut off, if an edge still leads to it from the tree.
    fn foothold(&self, start: Id, node: Id) -> Option<Id> {
        let predecessors = &self.nodes[node as usize].predecessors;
        let in_tree = |other: &Id| self.nodes[*other as usize].reached_by.get(&start).is_some();
        predecessors
            .get(&start)
            .map(|()| ROOT)
            .or_else(|| predecessors.iter().map(|(other, ())| *other).find(in_tree))
    }

    fn set_start(&mut self, start: Id, is_start: bool, output: &mut Output<'_>) {
        self.at(start).is_start = is_start;
        let mut lost = Vec::new();
        for next in self.at(start).successors.iter().map(|(next, _)| *next).collect::<Vec<_>>() {
            if is_start {
                self.grow(start, next, ROOT, &mut |reach, node| reach.give(start, node, 1, output));
            } else {
                self.cut(start, next, ROOT, &mut lost);
            }
        }
        lost.into_iter().for_each(|node| self.give(start, node, -1, output));
    }

    /// Brings into the cache the nodes that some rows start with.
    fn warm<'a>(&self, messages: impl Iterator<Item = &'a Message>) {
        for id in self.keys.warm(messages.map(|message| &message.row[..self.keys.width()])) {
            let Node { successors, predecessors, reached_by, .. } = &self.nodes[id as usize];
            black_box(successors.len() + predecessors.len() + reached_by.len());
        }
    }

    /// Adds some changes to those of the tick.
    fn note(&mut self, batch: &mut [Change<Message>]) {
        let (width, mut sources) = (self.keys.width(), Vec::with_capacity(batch.len()));
        self.warm(batch.iter().map(|change| &change.0));
        for (Message { port, row, .. }, _, diff) in batch.iter_mut() {
            let from = self.node(&row[..width]);
            if *port == STARTS {
                *self.start_changes.entry(from).or_default() += *diff;
            } else {
                sources.push(from);
                row.swap(width - 1, width);
            }
        }
        let edges = batch.iter().filter(|change| change.0.port != STARTS);
        self.warm(edges.clone().map(|change| &change.0));
        for ((message, _, diff), from) in edges.zip(sources) {
            let to = self.node(&message.row[..width]);
            *self.edge_changes.entry((from, to)).or_default() += *diff;
        }
    }

    /// Applies the tick's changes to the edges, and gives the edges gained and those lost.
    fn change_edges(&mut self, changes: &[((Id, Id), isize)]) -> [Vec<(Id, Id)>; 2] {
        let [mut gained, mut lost] = [Vec::new(), Vec::new()];
        for &((from, to), diff) in changes.iter().filter(|(_, diff)| *diff != 0) {
            match self.at(from).successors.get_mut(&to) {
                Some(count) if *count + diff != 0 => *count += diff,
                Some(_) => {
                    self.at(from).successors.remove(&to);
                    self.at(to).predecessors.remove(&from);
                    lost.push((from, to));
                }
                None => {
                    self.at(from).successors.insert_new(to, diff);
                    self.at(to).predecessors.insert_new(from, ());
                    gained.push((from, to));
                }
            }
        }
        [gained, lost]
    }
}

impl Logic for Reach {
    fn tick(&mut self, changes: &mut [Change<Message>], output: &mut Output<'_>) {
        changes.chunks_mut(BATCH).for_each(|batch| self.note(batch));
        let edges: Vec<_> = std::mem::take(&mut self.edge_changes).into_iter().collect();
        let starts: Vec<_> = std::mem::take(&mut self.start_changes).into_iter().collect();
        starts
            .iter()
            .filter(|(_, diff)| *diff < 0)
            .for_each(|(start, _)| self.set_start(*start, false, output));

        let [gained, lost] = self.change_edges(&edges);
        // Every tree that used a lost edge is found before any is cut, which would hide it.
        let broken: Vec<_> = lost
            .into_iter()
            .flat_map(|(from, to)| self.trees_through(from).into_iter().map(move |tree| (tree, to)))
            .collect();
        let mut orphans = Vec::new();
        let mut cut_off = Vec::new();
        for ((start, parent), node) in broken {
            self.cut(start, node, parent, &mut cut_off);
            orphans.extend(cut_off.drain(..).map(|node| (start, node)));
        }
        // What is grown back is not news, and what stays lost is.
        let mut missing: foldhash::HashSet<_> = orphans.iter().copied().collect();
        let mut grow = |reach: &mut Self, start, node, parent| {
            reach.grow(start, node, parent, &mut |reach, node| {
                if !missing.remove(&(start, node)) {
                    reach.give(start, node, 1, output);
                }
            });
        };
        for (start, node) in orphans {
            self.foothold(start, node).into_iter().for_each(|parent| grow(self, start, node, parent));
        }
        for (from, to) in gained {
            self.trees_through(from).into_iter().for_each(|(start, parent)| grow(self, start, to, parent));
        }
        missing.into_iter().for_each(|(start, node)| self.give(start, node, -1, output));
        starts
            .iter()
            .filter(|(_, diff)| *diff > 0)
            .for_each(|(start, _)| self.set_start(*start, true, output));

        for id in edges
            .iter()
            .flat_map(|((from, to), _)| [*from, *to])
            .chain(starts.iter().map(|(start, _)| *start))
        {
            let node = &self.nodes[id as usize];
            if !node.is_start && node.successors.is_empty() && node.predecessors.is_empty() {
                self.keys.release(id as usize);
            }
        }
    }
}
