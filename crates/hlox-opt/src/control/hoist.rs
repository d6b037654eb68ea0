//! Moves work that is the same on every trip out of a loop.
//!
//! What is hoisted has to be stored and read back. So views stay inside, and so do a few cheap ops
//! whose result is much larger than what they read, such as a mask made from iotas.

use hlox_ir::{Dims, DotDims, Node, Op, Region, Value, Values};

use super::edit::{Edit, Source, remade};
use super::loops::Loop;
use crate::cse::can_merge;
use crate::query::{is_cheap, is_leaf, is_view, long_axes, require};
use crate::rewriter::Rewriter;

/// An array of at most this many bytes is always worth storing.
const SMALL_BYTES: usize = 4096;
/// So is one that takes more than this many cheap ops for each element.
const MAX_REPEATED_WORK: usize = 16;
/// How many cheap ops any other elementwise op counts for.
const COSTLY: usize = 12;
/// A matrix with rows up to this long is multiplied by a vector faster by columns.
const SHORT_ROW: usize = 32;

pub(crate) fn hoist(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
    let looped = Loop::new(op, operands)?;
    let runs = looped.trips(g).is_some_and(|trips| trips > 0);
    let plans =
        [(looped.condition, true), (looped.body, runs)].map(|(region, runs)| Plan::new(looped, region, runs));
    require(plans.iter().any(|plan| plan.hoisted.contains(&true) || !plan.transposed.is_empty()))?;
    let mut edit = looped.edit(g, &looped.roles());
    plans.iter().zip(&mut edit.regions).for_each(|(plan, region)| plan.carry_out(g, operands, region));
    edit.emit(g)
}

/// What it takes to have an invariant value inside the loop.
#[derive(Clone, Copy)]
struct Cost {
    /// The stored bytes that it is made from.
    bytes: usize,
    /// The cheap ops for each element.
    work: usize,
}

struct Plan<'r> {
    region: &'r Region,
    /// `None` for a value that varies.
    costs: Vec<Option<Cost>>,
    /// For each node.
    hoisted: Vec<bool>,
    /// The position of each dot that wants an operand in another order, which operand, and that order.
    transposed: Vec<(usize, usize, Dims)>,
}

impl<'r> Plan<'r> {
    /// `runs` says that the region is sure to run.
    fn new(looped: Loop, region: &'r Region, runs: bool) -> Self {
        let stored = |x: Value| Cost { bytes: region.ty(x).bytes(), work: 0 };
        let costs = region.parameters().map(|x| looped.is_invariant(x.number()).then(|| stored(x))).collect();
        let mut plan =
            Self { region, costs, hoisted: vec![false; region.nodes().len()], transposed: Vec::new() };
        for (position, node) in region.nodes().iter().enumerate() {
            let is_invariant = node.operands.iter().all(|x| plan.costs[x.number()].is_some());
            if !is_invariant || !can_merge(&node.op) || !runs && may_fail(&node.op) {
                plan.store_operands(position, node);
                plan.costs.extend(node.results().map(|_| None));
            } else if let Some(cost) = plan.cost_inside(node) {
                plan.costs.push(Some(cost));
            } else {
                plan.hoisted[position] = true;
                plan.costs.extend(node.results().map(|x| Some(stored(x))));
            }
        }
        plan
    }

    /// The cost of an invariant node that is better left where it is.
    fn cost_inside(&self, node: &Node) -> Option<Cost> {
        require(is_leaf(&node.op) || is_view(&node.op) || node.op.is_elementwise())?;
        let own_bytes = self.region.ty(node.result(0)).bytes();
        let costs = || node.operands.iter().filter_map(|x| self.costs[x.number()]);
        let bytes = costs().fold(0usize, |sum, cost| sum.saturating_add(cost.bytes)).min(own_bytes);
        let work: usize = costs().map(|cost| cost.work).sum();
        let own_work = match &node.op {
            Op::Constant(literal) => return Some(Cost { bytes: literal.stored_bytes().len(), work }),
            Op::Pad(_) | Op::Concatenate { .. } | Op::DynamicSlice { .. } | Op::Gather(_) => 1,
            op if op.is_elementwise() => {
                if is_cheap(op) {
                    1
                } else {
                    COSTLY
                }
            }
            _ => return Some(Cost { bytes, work }),
        };
        let cost = Cost { bytes, work: work + own_work };
        (own_bytes > bytes.max(SMALL_BYTES) && cost.work <= MAX_REPEATED_WORK).then_some(cost)
    }

    /// Hoists the invariant views that a node which stays would have copied to memory on every trip.
    fn store_operands(&mut self, position: usize, node: &Node) {
        match &node.op {
            Op::Dot { dims, .. } if self.is_dense_invariant(node.operands[1]) => {
                match free_axes_last(dims, &self.region.ty(node.operands[1]).dims) {
                    Some(order) => self.transposed.push((position, 1, order)),
                    None => self.store(node.operands[1]),
                }
            }
            Op::Dot { dims, .. } if self.is_dense_invariant(node.operands[0]) => {
                let [matrix, vector] = [0, 1].map(|side| &self.region.ty(node.operands[side]).dims);
                let order = by_columns(dims, matrix, vector.len());
                self.transposed.extend(order.map(|order| (position, 0, order)));
            }
            Op::While { .. } | Op::Case(_) | Op::Call(_) | Op::CustomCall(_) | Op::TriangularSolve(_) => {
                node.operands.iter().for_each(|&x| self.store(x));
            }
            _ => {}
        }
    }

    fn is_dense_invariant(&self, x: Value) -> bool {
        self.costs[x.number()].is_some_and(|cost| cost.bytes == self.region.ty(x).bytes())
    }

    fn store(&mut self, x: Value) {
        let root = std::iter::successors(Some(x), |&x| remade(self.region, x)?.1).last().unwrap_or(x);
        if let Some(position) = self.region.producer_position(root)
            && self.is_dense_invariant(root)
            && remade(self.region, root).is_none()
        {
            self.hoisted[position] = true;
        }
    }

    /// Which nodes are emitted before the loop: those hoisted, and the views that they read.
    fn needed_outside(&self) -> Vec<bool> {
        let (nodes, mut needed) = (self.region.nodes(), self.hoisted.clone());
        let producer = |&x: &Value| self.region.producer_position(x);
        for &(position, side, _) in &self.transposed {
            producer(&nodes[position].operands[side]).into_iter().for_each(|source| needed[source] = true);
        }
        for position in (0..nodes.len()).rev() {
            if needed[position] {
                nodes[position].operands.iter().filter_map(producer).for_each(|source| needed[source] = true);
            }
        }
        needed
    }

    /// Emits the hoisted nodes before the loop, and has `edit` take their results from there.
    fn carry_out(&self, g: &mut Rewriter, operands: &[Value], edit: &mut Edit) {
        let (nodes, needed) = (self.region.nodes(), self.needed_outside());
        let mut outer: Vec<_> = operands.iter().copied().map(Some).collect();
        outer.resize(self.region.value_count(), None);
        for (position, node) in nodes.iter().enumerate().filter(|&(position, _)| needed[position]) {
            let operands: Values = node.operands.iter().filter_map(|x| outer[x.number()]).collect();
            for (inside, outside) in node.results().zip(g.copy(node, &operands)) {
                outer[inside.number()] = Some(outside);
                if self.hoisted[position] {
                    edit.sources[inside.number()] = Source::Outside(outside);
                }
            }
        }
        for (position, side, order) in &self.transposed {
            let node = &nodes[*position];
            let rhs = outer[node.operands[*side].number()].expect("the operand was needed");
            edit.replaced
                .insert(*position, (with_ordered_rhs(&node.op, *side), 1 - side, g.transpose(rhs, order)));
        }
    }
}

/// Whether running the op when the program would not have might hang, or raise an error.
fn may_fail(op: &Op) -> bool {
    let is_opaque = |op: &Op| matches!(op, Op::While { .. } | Op::CustomCall(_) | Op::Collective(_));
    let hides_more = |node: &Node| is_opaque(&node.op) || !node.op.regions().is_empty();
    is_opaque(op) || op.regions().iter().any(|region| region.nodes().iter().any(hides_more))
}

/// The order (batch, contracting, free) for a dot's right operand, if a free axis is not yet innermost.
fn free_axes_last(dims: &DotDims, sizes: &[usize]) -> Option<Dims> {
    let free = dims.rhs_free(sizes.len());
    require(free.iter().any(|&axis| sizes[axis] > 1) && !free.contains(long_axes(sizes).last()?))?;
    Some([&dims.rhs_batch[..], &dims.rhs_contracting, &free].concat().into())
}

/// That order for the left operand, if it has many short rows and the right one is a vector. The two can
/// then change sides without a change to the result.
fn by_columns(dims: &DotDims, sizes: &[usize], rhs_rank: usize) -> Option<Dims> {
    let free = dims.lhs_free(sizes.len());
    let [rows, length] =
        [&free, &dims.lhs_contracting].map(|axes| axes.iter().map(|&axis| sizes[axis]).product::<usize>());
    require(dims.rhs_free(rhs_rank).is_empty() && length <= SHORT_ROW && rows >= 2 * SHORT_ROW)?;
    require(!free.contains(long_axes(sizes).last()?))?;
    Some([&dims.lhs_batch[..], &dims.lhs_contracting, &free].concat().into())
}

/// The dot, with the operand on `side` now on the right and in that order.
fn with_ordered_rhs(dot: &Op, side: usize) -> Op {
    let mut dot = dot.clone();
    if let Op::Dot { dims, precision, .. } = &mut dot {
        if side == 0 {
            (dims.lhs_batch, dims.lhs_contracting) = (dims.rhs_batch.clone(), dims.rhs_contracting.clone());
            precision.operands.reverse();
        }
        let batch = dims.rhs_batch.len();
        dims.rhs_batch = (0..batch).collect();
        dims.rhs_contracting = (batch..batch + dims.rhs_contracting.len()).collect();
    }
    dot
}
