//! Reductions, windowed reductions and scans: unrolled when short, and otherwise as serial axes.

use hlox_ir::{BinaryOp, Dims, Function, Node, Op, Region, Scalar, select_axes};
use smallvec::SmallVec;

use super::evaluate::{Coordinates, NestBuilder};
use super::views::{Placement, partition};
use super::{Drafter, contraction_size};
use crate::{BufferId, Combiner, Expr, ExprId, Index, Mode, Reduction};

type ExprList = SmallVec<[ExprId; 2]>;

/// The number of terms, if the node reduces so few that it is written out as one expression.
pub(crate) fn unrolled_terms(function: &Function, node: &Node) -> Option<usize> {
    let (terms, limit) = match &node.op {
        Op::Reduce { .. } => (reduced_dims(function, node).iter().product(), 4),
        Op::ReduceWindow { .. } => (reduced_dims(function, node).iter().product(), 16),
        // Tiny products are bound by latency, which a loop and a store would add to.
        Op::Dot { .. } => (
            contraction_size(function, node),
            if (2..=64).contains(&function.ty(node.result(0)).count()) { 8 } else { 4 },
        ),
        Op::Convolution(_) if function.ty(node.operands[1]).count() == 0 => (0, 0),
        _ => return None,
    };
    (terms <= limit).then_some(terms)
}

/// The shape of the terms that meet in one result.
fn reduced_dims(function: &Function, node: &Node) -> Dims {
    match &node.op {
        Op::Reduce { axes, .. } => select_axes(&function.ty(node.operands[0]).dims, axes),
        Op::ReduceWindow { window, .. } => window.iter().map(|axis| axis.size).collect(),
        _ => Dims::new(),
    }
}

/// The coordinates of every point of `dims`, in row-major order.
pub(super) fn each_point(dims: &[usize]) -> impl Iterator<Item = Coordinates> {
    (0..dims.iter().product::<usize>()).map(|point| Index::constant(point as i64).delinearize(dims, &[]))
}

impl NestBuilder<'_> {
    fn initial_values(&mut self, node: &Node) -> ExprList {
        node.operands[node.results().len()..].iter().map(|&operand| self.scalar(operand)).collect()
    }

    /// The term at `inner` of the result at `outer`, for each input.
    fn terms(&mut self, node: &Node, outer: &[Index], inner: &[Index]) -> ExprList {
        let (inputs, initial) = node.operands.split_at(node.results().len());
        match &node.op {
            Op::Reduce { axes, .. } => {
                let mut at = outer.to_vec();
                axes.iter().zip(inner).for_each(|(&axis, coordinate)| at.insert(axis, coordinate.clone()));
                inputs.iter().map(|&input| self.value_at(input, at.clone())).collect()
            }
            Op::ReduceWindow { window, .. } => {
                let slide = |axis: usize| {
                    outer[axis]
                        .affine(window[axis].stride as i64, 0)
                        .plus(&inner[axis], window[axis].window_dilation as i64)
                };
                let at: Coordinates = (0..window.len()).map(slide).collect();
                let placements = window.iter().map(|axis| Placement::of(axis.padding()));
                let term = |(&input, &initial)| {
                    let fill = self.scalar(initial);
                    self.padded(input, &at, placements.clone(), fill)
                };
                inputs.iter().zip(initial).map(term).collect()
            }
            other => unreachable!("{} is no reduction", other.name()),
        }
    }

    pub fn unrolled_reduction(&mut self, node: &Node, at: &[Index]) -> ExprList {
        let mut totals = self.initial_values(node);
        for inner in each_point(&reduced_dims(self.function, node)) {
            totals.extend(self.terms(node, at, &inner));
            totals = self.nest.exprs.inline(node.op.regions()[0], &totals);
        }
        totals
    }

    /// Adds a reduction and gives its accumulators.
    pub fn accumulate(&mut self, combiner: Combiner, inputs: ExprList, initial: ExprList) -> ExprList {
        let exprs = &mut self.nest.exprs;
        let accumulators =
            (0..initial.len()).map(|at| exprs.add(Expr::Accumulated(at), exprs[initial[at]].element));
        let accumulators = accumulators.collect();
        self.nest.reductions.push(Reduction { combiner, inputs, initial });
        accumulators
    }

    /// Every lane and tile starts from the initial value. Where that would count it more than once,
    /// they start from the identity instead, and it joins at the end.
    fn reduce_once(&mut self, combiner: &Region, inputs: ExprList, initial: ExprList) -> ExprList {
        let first = &self.nest.exprs[initial[0]];
        let element = first.element;
        let is_zero = matches!(first.expr, Expr::Constant(bits) if bits == 0 || element.is_float() && bits == 1 << (element.bits() - 1));
        let identity = match combiner.sole_op() {
            Some(BinaryOp::Add | BinaryOp::Xor) if !is_zero => -0.0,
            Some(BinaryOp::Multiply) => 1.0,
            _ => return self.accumulate(Combiner::Region(combiner.clone()), inputs, initial),
        };
        let identity = Scalar::Float(identity).convert(element).to_bits(element);
        let identity = self.nest.exprs.add(Expr::Constant(identity), element);
        let total =
            self.accumulate(Combiner::Region(combiner.clone()), inputs, [identity].into_iter().collect());
        self.nest.exprs.inline(combiner, &[initial[0], total[0]])
    }

    fn store_all(&mut self, buffers: &[BufferId], offset: &Index, values: ExprList) {
        buffers.iter().zip(values).for_each(|(&buffer, value)| self.store(buffer, offset.clone(), value));
    }
}

impl Drafter<'_> {
    pub(super) fn reduce(&mut self, node: &Node) {
        let function = self.function;
        let dims = &function.ty(node.result(0)).dims;
        self.nest_for(node, |builder, buffers| {
            let (inner, outer) = match &node.op {
                // The axes keep the input's order, so that the nest lines up with the input's producer.
                Op::Reduce { axes, .. } => {
                    let input = function.ty(node.operands[0]).dims.iter().enumerate();
                    partition(
                        input
                            .map(|(axis, &size)| builder.nest.add_axis(size, axes.contains(&axis)))
                            .collect(),
                        axes,
                    )
                }
                _ => {
                    let outer = builder.axes(dims);
                    (
                        reduced_dims(function, node)
                            .iter()
                            .map(|&size| builder.nest.add_axis(size, true))
                            .collect(),
                        outer,
                    )
                }
            };
            let (inputs, initial) = (builder.terms(node, &outer, &inner), builder.initial_values(node));
            let totals = builder.reduce_once(node.op.regions()[0], inputs, initial);
            builder.store_all(buffers, &Index::linearize(&outer, dims), totals);
        });
    }

    pub(super) fn scan(&mut self, node: &Node, axis: usize, reverse: bool, combiner: &Region) {
        let dims = &self.function.ty(node.result(0)).dims;
        self.nest_for(node, |builder, buffers| {
            builder.nest.mode = Mode::Scan;
            let mut at: Coordinates =
                (0..dims.len()).map(|own| builder.nest.add_axis(dims[own], own == axis)).collect();
            if reverse {
                at[axis] = at[axis].affine(-1, dims[axis] as i64 - 1);
            }
            let inputs = node.operands[..buffers.len()]
                .iter()
                .map(|&input| builder.value_at(input, at.clone()))
                .collect();
            let initial = builder.initial_values(node);
            let running = builder.accumulate(Combiner::Region(combiner.clone()), inputs, initial);
            builder.store_all(buffers, &Index::linearize(&at, dims), running);
        });
    }
}
