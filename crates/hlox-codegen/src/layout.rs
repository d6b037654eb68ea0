//! The control-flow graph as the register allocator needs it.
//!
//! Only reachable blocks appear. A branch's edge becomes a node of its own unless it is the only way
//! into its target and passes nothing. Every node follows its dominators, and each loop is contiguous.

use std::ops::Range;

use cranelift_entity::EntityRef;
use hlox_kernel::{Block, Edge, Function, Op, Terminator};
use smallvec::SmallVec;

/// A position in the layout.
pub type NodeId = regalloc2::Block;

type Neighbours = SmallVec<[usize; 2]>;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Block(Block),
    Edge(&'a Edge),
}

pub struct Node<'a> {
    pub source: Source<'a>,
    pub successors: SmallVec<[NodeId; 2]>,
    pub predecessors: SmallVec<[NodeId; 2]>,
    /// The positions of the innermost loop around the node, header first; outside loops, all positions.
    pub scope: Range<usize>,
    /// Whether the node is expected to run seldom.
    pub cold: bool,
}

pub struct Layout<'a> {
    pub nodes: Vec<Node<'a>>,
}

impl<'a> Layout<'a> {
    pub fn new(function: &'a Function) -> Self {
        let (sources, successors) = split_edges(function);
        let order = reverse_postorder(&successors);
        let mut rank = vec![0; sources.len()];
        for (index, &node) in order.iter().enumerate() {
            rank[node] = index;
        }
        let mut predecessors = vec![Neighbours::new(); order.len()];
        for &node in &order {
            successors[node].iter().for_each(|&next| predecessors[rank[next]].push(rank[node]));
        }
        let places = gather_loops(&predecessors);
        let id = |rank: usize| NodeId::new(places[rank].0);
        let mut by_position: Vec<usize> = (0..order.len()).collect();
        by_position.sort_unstable_by_key(|&rank| places[rank].0);
        let node = |index: usize| Node {
            source: sources[order[index]],
            successors: successors[order[index]].iter().map(|&next| id(rank[next])).collect(),
            predecessors: predecessors[index].iter().map(|&previous| id(previous)).collect(),
            scope: places[index].1.clone(),
            cold: false,
        };
        let mut layout = Self { nodes: by_position.into_iter().map(node).collect() };
        for position in 1..layout.nodes.len() {
            let mut earlier =
                layout.nodes[position].predecessors.iter().filter(|node| node.index() < position);
            layout.nodes[position].cold =
                earlier.all(|node| layout.nodes[node.index()].cold) || layout.is_detour(function, position);
        }
        layout
    }

    /// Whether the node is the first target of a branch that either returns at once, as on an error,
    /// or asks if any lane needs special care and stays in its loop either way.
    fn is_detour(&self, function: &Function, position: usize) -> bool {
        let node = &self.nodes[position];
        let &[from] = node.predecessors.as_slice() else { return false };
        let branch = &self.nodes[from.index()];
        let (Source::Block(block), &[first, second]) = (branch.source, branch.successors.as_slice()) else {
            return false;
        };
        let Terminator::Branch(condition, _) = function.blocks[block].terminator else { return false };
        let tests_lanes = function.inst(condition).is_some_and(|inst| inst.op == Op::AnyLane);
        let stays = [first, second].iter().all(|next| branch.scope.contains(&next.index()));
        first.index() == position && stays && (tests_lanes || node.successors.is_empty())
    }

    /// The reachable blocks, in order.
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        self.nodes.iter().filter_map(|node| match node.source {
            Source::Block(block) => Some(block),
            Source::Edge(_) => None,
        })
    }

    /// Whether a loop with none but cold ones inside it begins at `position`.
    pub fn starts_innermost_loop(&self, position: usize) -> bool {
        let scope = &self.nodes[position].scope;
        position > 0
            && scope.start == position
            && !self.nodes[position].cold
            && self.nodes[scope.clone()].iter().all(|node| node.scope.start == position || node.cold)
    }
}

/// The nodes, with each block under its own number, and their successors.
fn split_edges(function: &Function) -> (Vec<Source<'_>>, Vec<Neighbours>) {
    let mut entries = vec![0; function.blocks.len()];
    for edge in function.blocks.values().flat_map(|block| block.terminator.edges()) {
        entries[edge.target.index()] += 1;
    }
    let mut sources: Vec<_> = function.blocks.keys().map(Source::Block).collect();
    let mut successors = vec![Neighbours::new(); sources.len()];
    for (block, data) in function.blocks.iter() {
        let branches = matches!(data.terminator, Terminator::Branch(..));
        for edge in data.terminator.edges() {
            let mut next = edge.target.index();
            if branches && (entries[next] > 1 || !edge.args.is_empty()) {
                successors.push(Neighbours::from_slice(&[next]));
                next = sources.len();
                sources.push(Source::Edge(edge));
            }
            successors[block.index()].push(next);
        }
    }
    (sources, successors)
}

/// Visits the last successor first, so that the first one comes next in the order.
fn reverse_postorder(successors: &[Neighbours]) -> Vec<usize> {
    let mut order = Vec::with_capacity(successors.len());
    let mut seen = vec![false; successors.len()];
    let mut stack = vec![(0, successors[0].iter())];
    while let Some((node, rest)) = stack.last_mut() {
        match rest.next_back() {
            Some(&next) if !std::mem::replace(&mut seen[next], true) => {
                stack.push((next, successors[next].iter()));
            }
            Some(_) => {}
            None => {
                order.push(*node);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

/// For nodes in reverse postorder, the header of the innermost loop that holds each and is not its
/// own. The entry, 0, stands for no loop.
fn enclosing_headers(predecessors: &[Neighbours]) -> Vec<usize> {
    let mut parents = vec![0; predecessors.len()];
    let mut visited_for = vec![0; predecessors.len()];
    let mut stack = Vec::new();
    for header in (1..predecessors.len()).rev() {
        stack.extend_from_slice(&predecessors[header]);
        while let Some(node) = stack.pop() {
            if node <= header || std::mem::replace(&mut visited_for[node], header) == header {
                continue;
            }
            match parents[node] {
                0 => parents[node] = header,
                inner => stack.push(inner),
            }
            stack.extend_from_slice(&predecessors[node]);
        }
    }
    parents
}

/// For nodes in reverse postorder, each one's position and scope once loops are made contiguous.
fn gather_loops(predecessors: &[Neighbours]) -> Vec<(usize, Range<usize>)> {
    let parents = enclosing_headers(predecessors);
    let mut sizes = vec![1; parents.len()];
    for node in (1..parents.len()).rev() {
        sizes[parents[node]] += sizes[node];
    }
    let mut places = vec![(0, 0..parents.len()); parents.len()];
    let mut next_free = vec![1; parents.len()];
    for (node, &parent) in parents.iter().enumerate().skip(1) {
        let position = next_free[parent];
        next_free[parent] += sizes[node];
        next_free[node] = position + 1;
        let is_header = predecessors[node].iter().any(|&previous| previous >= node);
        let scope = if is_header { position..position + sizes[node] } else { places[parent].1.clone() };
        places[node] = (position, scope);
    }
    places
}
