//! The order of an allocated program's code, in which a loop ends in one taken branch.

use regalloc2::{Allocation, Edit, Output, ProgPoint, RegClass};

use crate::{Layout, Program, Source};

/// One thing for a target to encode.
pub enum Step<'a, I> {
    /// The start of a node, whose position is its label.
    Label { node: usize, starts_hot_loop: bool },
    /// One of the allocator's moves. At least one side is a register.
    Move { class: RegClass, from: Allocation, to: Allocation },
    /// An instruction, with the place of each operand.
    Inst(&'a I, &'a [Allocation], Site),
}

/// The node that an instruction is in, and the one that the code falls into after that.
#[derive(Clone, Copy)]
pub struct Site {
    node: usize,
    next: Option<usize>,
}

pub struct Arrangement<'a, I> {
    program: &'a Program<I>,
    layout: &'a Layout<'a>,
    allocation: &'a Output,
    /// Where a jump to each node lands: on itself, unless all it does is jump on.
    destinations: Vec<usize>,
}

impl<'a, I> Arrangement<'a, I> {
    pub fn new(program: &'a Program<I>, layout: &'a Layout<'a>, allocation: &'a Output) -> Self {
        let mut arrangement = Self { program, layout, allocation, destinations: Vec::new() };
        arrangement.skip_empty_nodes();
        arrangement
    }

    /// Hands `encode` the whole function.
    pub fn for_each(&self, mut encode: impl FnMut(Step<'a, I>)) {
        let order = self.arrange();
        for (index, &(node, starts_hot_loop)) in order.iter().enumerate() {
            encode(Step::Label { node, starts_hot_loop });
            let site = Site { node, next: order.get(index + 1).map(|&(next, _)| next) };
            let mut edits = self.edits(node).iter().peekable();
            for index in self.program.bodies[node].insts.clone() {
                let id = regalloc2::Inst::new(index);
                while let Some(&(_, Edit::Move { from, to })) =
                    edits.next_if(|(point, _)| *point <= ProgPoint::before(id))
                {
                    let register = from.as_reg().or(to.as_reg()).expect("every move has a register");
                    encode(Step::Move { class: register.class(), from, to });
                }
                encode(Step::Inst(&self.program.insts[index], self.allocation.inst_allocs(id), site));
            }
        }
    }

    /// The label that a node's jump goes to, unless it comes next.
    pub fn jump(&self, site: Site) -> Option<usize> {
        Some(self.successor(site, 0)).filter(|&target| site.next != Some(target))
    }

    /// How to encode a node's branch: whether to invert its test, the label that it then goes to,
    /// and that of the jump after it, if one is needed.
    pub fn branch(&self, site: Site) -> (bool, usize, Option<usize>) {
        let (yes, no) = (self.successor(site, 0), self.successor(site, 1));
        let inverts = site.next == Some(yes) || (site.next != Some(no) && no <= site.node);
        let (taken, other) = if inverts { (no, yes) } else { (yes, no) };
        (inverts, taken, Some(other).filter(|&other| site.next != Some(other)))
    }

    fn successor(&self, site: Site, index: usize) -> usize {
        self.destinations[self.layout.nodes[site.node].successors[index].index()]
    }

    fn edits(&self, node: usize) -> &'a [(ProgPoint, Edit)] {
        let edits = &self.allocation.edits;
        let first_of = |inst: usize| edits.partition_point(|(point, _)| point.inst().index() < inst);
        let insts = &self.program.bodies[node].insts;
        &edits[first_of(insts.start)..first_of(insts.end)]
    }

    fn skip_empty_nodes(&mut self) {
        let nodes = &self.layout.nodes;
        self.destinations = (0..nodes.len()).collect();
        // Forward jumps and then split edges: neither kind can close a cycle of empty nodes.
        for edges in [false, true] {
            for (position, node) in nodes.iter().enumerate().rev() {
                let &[next] = node.successors.as_slice() else { continue };
                let chosen =
                    if edges { matches!(node.source, Source::Edge(_)) } else { next.index() > position };
                if chosen && self.program.bodies[position].insts.len() == 1 && self.edits(position).is_empty()
                {
                    self.destinations[position] = self.destinations[next.index()];
                }
            }
        }
    }

    /// The nodes to emit, each with whether to align it. A loop that tests in its header and jumps
    /// back to it gets the header last, and cold nodes follow all others.
    fn arrange(&self) -> Vec<(usize, bool)> {
        let nodes = &self.layout.nodes;
        let mut order = Vec::with_capacity(nodes.len());
        let mut delayed = Vec::new();
        let mut align = false;
        for (position, node) in nodes.iter().enumerate() {
            align |= self.layout.starts_innermost_loop(position);
            let tests_first = position > 0
                && node.scope.start == position
                && node.successors.iter().any(|next| !node.scope.contains(&next.index()))
                && node.scope.len() > 1
                && matches!(nodes[node.scope.end - 1].source, Source::Block(_));
            if tests_first {
                delayed.push(position);
            } else if self.destinations[position] == position {
                order.push((position, std::mem::take(&mut align)));
            }
            while let Some(header) = delayed.pop_if(|header| nodes[*header].scope.end == position + 1) {
                order.push((header, false));
            }
        }
        order.sort_by_key(|&(position, _)| nodes[position].cold);
        order
    }
}
