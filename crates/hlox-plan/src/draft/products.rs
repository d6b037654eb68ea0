//! Dots and convolutions, as nests that sum products along their serial axes.

use hlox_ir::{
    BinaryOp, Convolution, Dims, ElementType, Function, Node, Op, Precision, Value, WindowAxis, select_axes,
};

use super::Drafter;
use super::evaluate::{Coordinates, NestBuilder};
use super::reductions::each_point;
use super::views::Placement;
use crate::task::Buffer;
use crate::{BufferId, Combiner, Elementwise, Expr, ExprId, Index, Mode, threads};

/// A value, where its axes lie in a padded array, that array's shape, and the product's result type.
pub(super) type PaddedInput = (Value, Vec<Placement>, Dims, ElementType);

fn contracted_dims(function: &Function, node: &Node) -> Dims {
    let Op::Dot { dims, .. } = &node.op else { return Dims::new() };
    select_axes(&function.ty(node.operands[0]).dims, &dims.lhs_contracting)
}

/// How many products a dot sums into each result.
pub(crate) fn contraction_size(function: &Function, node: &Node) -> usize {
    contracted_dims(function, node).iter().product()
}

pub(crate) fn is_padded(window: &[WindowAxis]) -> bool {
    window.iter().any(|axis| axis.low > 0 || axis.high > 0 || axis.base_dilation > 1)
}

/// Where each axis of the input lies once it is padded.
fn placements(Convolution { input, window, .. }: &Convolution) -> Vec<Placement> {
    let mut placements = vec![Placement::UNMOVED; window.len() + 2];
    input.spatial.iter().zip(window).for_each(|(&own, axis)| placements[own] = Placement::of(axis.padding()));
    placements
}

/// Narrow integers are summed in 32 bits, which wraps to the same result.
fn sum_type(result: ElementType) -> ElementType {
    match result.bits() {
        ..32 if result.is_float() => ElementType::F32,
        ..32 if result.is_integer() => ElementType::I32,
        _ => result,
    }
}

impl NestBuilder<'_> {
    /// A factor in the type in which products that give `result` are summed.
    fn summand(&mut self, mut factor: ExprId, result: ElementType) -> ExprId {
        // A float saturates at the result's own limits.
        if result.is_integer() && !self.nest.exprs[factor].element.is_integer() {
            factor = self.nest.exprs.convert(factor, result);
        }
        self.nest.exprs.convert(factor, sum_type(result))
    }

    /// The two factors at `inner` of a dot's result at `outer`.
    fn factors(&mut self, node: &Node, outer: &[Index], inner: &[Index]) -> [ExprId; 2] {
        let Op::Dot { dims, element, .. } = &node.op else { unreachable!("{} is no dot", node.op.name()) };
        let mut free = outer[dims.lhs_batch.len()..].iter();
        let sides =
            [(0, &dims.lhs_batch, &dims.lhs_contracting), (1, &dims.rhs_batch, &dims.rhs_contracting)];
        sides.map(|(side, batch, contracting)| {
            let operand = node.operands[side];
            let coordinate = |axis| {
                let among = |axes: &Dims| axes.iter().position(|&own| own == axis);
                let paired = among(batch).map(|at| &outer[at]).or(among(contracting).map(|at| &inner[at]));
                paired.or_else(|| free.next()).cloned().unwrap_or_default()
            };
            let at = (0..self.function.ty(operand).rank()).map(coordinate).collect();
            let factor = self.value_at(operand, at);
            self.summand(factor, *element)
        })
    }

    /// `total` plus the factors' product.
    fn add_product(&mut self, total: ExprId, [left, right]: [ExprId; 2]) -> ExprId {
        let exprs = &mut self.nest.exprs;
        let element = exprs[total].element;
        if element.is_float() {
            return exprs.apply(Elementwise::Fma, &[left, right, total], element);
        }
        let product = exprs.apply(Elementwise::Binary(BinaryOp::Multiply), &[left, right], element);
        exprs.apply(Elementwise::Binary(BinaryOp::Add), &[total, product], element)
    }

    pub fn unrolled_dot(&mut self, node: &Node, at: &[Index]) -> ExprId {
        let element = self.function.ty(node.result(0)).element;
        let mut total = self.zero(sum_type(element));
        for inner in each_point(&contracted_dims(self.function, node)) {
            let factors = self.factors(node, at, &inner);
            total = self.add_product(total, factors);
        }
        self.nest.exprs.convert(total, element)
    }

    /// Rounds the factors of the nest's product to what tensor cores take, where that is allowed and pays.
    fn round_factors(&mut self, precision: &Precision) {
        if threads::has_rough_factors(&self.nest, precision) {
            for factor in &mut self.nest.reductions[0].inputs {
                *factor =
                    self.nest.exprs.apply(Elementwise::ReducePrecision(8, 10), &[*factor], ElementType::F32);
            }
        }
    }

    /// Stores the sum of the factors' products as the element of `result` at `at`.
    fn store_sum(&mut self, factors: [ExprId; 2], result: Value, at: &[Index], buffer: BufferId) {
        let ty = self.function.ty(result);
        let zero = self.zero(sum_type(ty.element));
        let total = match self.nest.serial {
            0 => self.add_product(zero, factors),
            _ => self.accumulate(Combiner::SumOfProducts, factors.into(), [zero].into_iter().collect())[0],
        };
        let total = self.nest.exprs.convert(total, ty.element);
        self.store(buffer, Index::linearize(at, &ty.dims), total);
        // A register tile pays when each factor is used for several results.
        let is_reused = |factor: ExprId| self.nest.parallel() & !self.nest.exprs[factor].axes != 0;
        if (ty.element.is_float() || ty.element.is_integer())
            && self.nest.serial != 0
            && factors.into_iter().all(is_reused)
        {
            self.nest.mode = Mode::Product;
        }
    }
}

impl Drafter<'_> {
    pub(super) fn dot(&mut self, node: &Node) {
        let (function, is_gpu) = (self.function, self.device.is_gpu());
        self.nest_for(node, |builder, buffers| {
            let outer = builder.axes(&function.ty(node.result(0)).dims);
            let inner: Coordinates = contracted_dims(function, node)
                .iter()
                .map(|&size| builder.nest.add_axis(size, true))
                .collect();
            let factors = builder.factors(node, &outer, &inner);
            builder.store_sum(factors, node.result(0), &outer, buffers[0]);
            if let (true, Op::Dot { precision, .. }) = (is_gpu, &node.op) {
                builder.round_factors(precision);
            }
        });
    }

    pub(super) fn convolution(&mut self, node: &Node, convolution: &Convolution) {
        let function = self.function;
        let Convolution { input, kernel, output, window, .. } = convolution;
        let [kernel_dims, result_dims] =
            [node.operands[1], node.result(0)].map(|value| &function.ty(value).dims);
        // A GPU tests each element once, on its way into shared memory.
        let is_gpu = self.device.is_gpu();
        let padded = (is_padded(window) && !is_gpu).then(|| self.padded_input(node, convolution));
        self.nest_for(node, |builder, buffers| {
            let groups = convolution.feature_groups * convolution.batch_groups;
            let mut group = Index::default();
            let mut add_axis = |axis: usize| {
                if axis != output.feature {
                    return builder.nest.add_axis(result_dims[axis], false);
                }
                let per_group = result_dims[axis] / groups;
                group = builder.nest.add_axis(groups, false);
                builder.nest.add_axis(per_group, false).plus(&group, per_group as i64)
            };
            let at: Coordinates = (0..result_dims.len()).map(&mut add_axis).collect();
            let tap = |axis: usize| {
                if axis == kernel.batch {
                    at[output.feature].clone()
                } else {
                    builder.nest.add_axis(kernel_dims[axis], true)
                }
            };
            let mut in_kernel: Coordinates = (0..kernel_dims.len()).map(tap).collect();

            let group_step = |count: usize, size: usize| if count > 1 { size as i64 } else { 0 };
            let mut in_input = vec![Index::default(); at.len()];
            in_input[input.batch] = at[output.batch]
                .clone()
                .plus(&group, group_step(convolution.batch_groups, result_dims[output.batch]));
            in_input[input.feature] = (in_kernel[kernel.feature].clone())
                .plus(&group, group_step(convolution.feature_groups, kernel_dims[kernel.feature]));
            for (spatial, axis) in window.iter().enumerate() {
                let tap = &mut in_kernel[kernel.spatial[spatial]];
                let start = at[output.spatial[spatial]]
                    .affine(axis.stride as i64, if is_padded(window) { 0 } else { -axis.low });
                in_input[input.spatial[spatial]] = start.plus(tap, axis.window_dilation as i64);
                if axis.reversed {
                    *tap = tap.affine(-1, axis.size as i64 - 1);
                }
            }

            let pixel = match &padded {
                Some((buffer, dims)) => {
                    let load = Expr::Load(*buffer, Index::linearize(&in_input, dims));
                    builder.nest.exprs.add(load, sum_type(convolution.element))
                }
                None if is_padded(window) => {
                    let zero = builder.zero(function.ty(node.operands[0]).element);
                    builder.padded(node.operands[0], &in_input, placements(convolution).into_iter(), zero)
                }
                None => builder.value_at(node.operands[0], in_input),
            };
            let weight = builder.value_at(node.operands[1], in_kernel);
            let factors = [pixel, weight].map(|factor| builder.summand(factor, convolution.element));
            builder.store_sum(factors, node.result(0), &at, buffers[0]);
            if is_gpu {
                builder.round_factors(&convolution.precision);
            }
        });
    }

    /// The input with its padding written out, so that the product's inner loop has no tests.
    fn padded_input(&mut self, node: &Node, convolution: &Convolution) -> (BufferId, Dims) {
        let input = node.operands[0];
        let summed = sum_type(convolution.element);
        let mut dims = self.function.ty(input).dims.clone();

        for (spatial, axis) in convolution.window.iter().enumerate() {
            let results = self.function.ty(node.result(0)).dims[convolution.output.spatial[spatial]];
            let own = convolution.input.spatial[spatial];
            dims[own] = (results - 1) * axis.stride + axis.span();
        }
        let key = (input, placements(convolution), dims.clone(), convolution.element);
        if let Some(&buffer) = self.padded.get(&key) {
            return (buffer, dims);
        }
        let buffer = self.buffers.push(Buffer::fresh(summed, dims.iter().product()));
        self.nest(|builder| {
            let at = builder.axes(&dims);
            let zero = builder.zero(builder.function.ty(input).element);
            let value = builder.padded(input, &at, key.1.iter().copied(), zero);
            let value = builder.summand(value, convolution.element);
            builder.store(buffer, Index::linearize(&at, &dims), value);
        });
        self.padded.insert(key, buffer);
        (buffer, dims)
    }
}
