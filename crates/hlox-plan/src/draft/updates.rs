//! Dynamic updates and scatters: nests over the update alone, which change a buffer in place.

use hlox_ir::{BinaryOp, Direction, ElementType, Function, Node, Region, Scatter, Value, other_axes};

use super::Drafter;
use super::evaluate::{Coordinates, NestBuilder};
use super::views::{partition, spread};
use crate::task::{Buffer, Origin, Task};
use crate::{BufferId, Elementwise, Expr, ExprId, Index, Mode};

const MAX_COPIES: usize = 16;
/// Updates for each element of a copy, so that filling and combining the copies costs little.
const UPDATES_PER_COPY: usize = 3;
/// Larger copies cost more to bring together from other cores than the threads save.
const MAX_COPY_BYTES: usize = 256 << 10;
const MIN_SHARE: usize = 1 << 14;

impl NestBuilder<'_> {
    /// An integer that is 1 unless all of the conditions hold, if there are any.
    fn any_fails(&mut self, conditions: impl Iterator<Item = ExprId>) -> Option<ExprId> {
        let exprs = &mut self.nest.exprs;
        let all = conditions.reduce(|all, next| {
            exprs.apply(Elementwise::Binary(BinaryOp::And), &[all, next], ElementType::Bool)
        })?;
        let [zero, one] = [0, 1].map(|bits| exprs.add(Expr::Constant(bits), ElementType::U32));
        Some(exprs.select(all, zero, one))
    }

    /// The integer `start` as an index in `0..=max`, and whether it lay there.
    fn checked_start(&mut self, start: ExprId, max: usize) -> (Index, ExprId) {
        let exprs = &mut self.nest.exprs;
        let own = exprs[start].element;
        // Read as unsigned, a negative number must lie above `max`.
        let signed = if max >= 1 << 31 { ElementType::I64 } else { ElementType::I32 };
        let wide = if own.bits() < signed.bits() { exprs.convert(start, signed) } else { start };
        let unsigned = exprs[wide].element.unsigned().unwrap_or(own);
        let bits = exprs.apply(Elementwise::Bitcast(unsigned), &[wide], unsigned);
        let bound = exprs.add(Expr::Constant(max as u128), unsigned);
        let is_valid =
            exprs.apply(Elementwise::Compare(Direction::Le, false), &[bits, bound], ElementType::Bool);
        let is_known = matches!(exprs[start].expr, Expr::Constant(_) | Expr::Coordinate(_));
        (self.clamp(if is_known { start } else { bits }, max), is_valid)
    }
}

impl Drafter<'_> {
    /// Adds a nest that changes the node's leading operands into its results.
    fn update(&mut self, node: &Node, updates: &[Value], build: impl Fn(&mut NestBuilder, &[BufferId])) {
        let (arrays, rest) = node.operands.split_at(updates.len());
        let old: Vec<_> = arrays.iter().map(|&array| self.buffer_to_update(array)).collect();
        if self.function.ty(updates[0]).count() == 0 {
            return node.results().zip(old).for_each(|(result, old)| self.homes[result.number()] = Some(old));
        }
        let new: Vec<_> =
            node.results().zip(&old).map(|(result, &old)| self.place(result, Origin::Update(old))).collect();
        let mut nest = self.built(|builder| build(builder, &new));
        // What is computed from other places of the same array must be complete before that changes.
        if !old.iter().zip(&new).all(|(&old, &new)| nest.may_overwrite(old, new)) {
            for &operand in rest.iter().filter(|&&operand| self.function.constant(operand).is_none()) {
                self.buffer(operand);
            }
            nest = self.built(|builder| build(builder, &new));
        }
        self.tasks.push(Task::Nest(Box::new(nest)));
    }

    pub(super) fn update_slice(&mut self, node: &Node) {
        let [dims, sizes] = [0, 1].map(|position| &self.function.ty(node.operands[position]).dims);
        self.update(node, &node.operands[1..2], |builder, buffers| {
            let at = builder.axes(sizes);
            let value = builder.value_at(node.operands[1], at.clone());
            let target = builder.shifted(at, &node.operands[2..], dims, sizes);
            builder.store(buffers[0], Index::linearize(&target, dims), value);
        });
    }

    pub(super) fn scatter(&mut self, node: &Node, scatter: &Scatter, combiner: &Region) {
        let updates = &node.operands[node.results().len() + 1..];
        if self.device.is_gpu() {
            let mode = gpu_mode(self.function, node, scatter, combiner);
            return self.update(node, updates, |builder, buffers| {
                builder.scatter(node, scatter, combiner, buffers, Racing::Gpu(mode))
            });
        }
        match private_copies(self.function, node, scatter, combiner) {
            Some((copies, identity)) => self.scatter_in_copies(node, scatter, combiner, copies, identity),
            None => self.update(node, updates, |builder, buffers| {
                builder.scatter(node, scatter, combiner, buffers, Racing::Copies(1))
            }),
        }
    }

    /// Each thread scatters its share of the updates into an array of its own.
    fn scatter_in_copies(
        &mut self,
        node: &Node,
        scatter: &Scatter,
        combiner: &Region,
        copies: usize,
        identity: u128,
    ) {
        let ty = self.function.ty(node.result(0));
        let empty = self.buffers.push(Buffer::fresh(ty.element, copies * ty.count()));
        let filled = self.buffers.push(Buffer { origin: Origin::Update(empty), ..self.buffers[empty] });
        self.nest(|builder| {
            let offset = builder.nest.add_axis(copies * ty.count(), false);
            let value = builder.nest.exprs.add(Expr::Constant(identity), ty.element);
            builder.store(empty, offset, value);
        });
        self.nest(|builder| builder.scatter(node, scatter, combiner, &[filled], Racing::Copies(copies)));
        self.nest_for(node, |builder, buffers| {
            let at = builder.axes(&ty.dims);
            let offset = Index::linearize(&at, &ty.dims);
            let mut total = builder.value_at(node.operands[0], at);
            for copy in 0..copies {
                let own = builder
                    .nest
                    .exprs
                    .add(Expr::Load(filled, offset.affine(1, (copy * ty.count()) as i64)), ty.element);
                total = builder.nest.exprs.inline(combiner, &[total, own])[0];
            }
            builder.store(buffers[0], offset, total);
        });
    }
}

/// How many copies of the array to scatter into, if the updates far outnumber its elements and may be
/// combined in any order; and the bits that the copies start with.
fn private_copies(
    function: &Function,
    node: &Node,
    scatter: &Scatter,
    combiner: &Region,
) -> Option<(usize, u128)> {
    let (ty, updates) = (function.ty(node.result(0)), function.ty(*node.operands.last()?));
    let op = combiner
        .sole_op()
        .filter(|op| *op != BinaryOp::Multiply && scatter.input_batching_dims.is_empty())?;
    let identity = op.identity(ty.element)?;
    let (_, batch) = partition(updates.dims.to_vec(), &scatter.update_window_dims);
    let most =
        MAX_COPIES.min(updates.count() / (UPDATES_PER_COPY * ty.count())).min(updates.count() / MIN_SHARE);
    let copies = (2..=most).rfind(|&copies| batch.first().is_some_and(|size| size.is_multiple_of(copies)))?;
    (ty.element.bits() >= 32 && ty.bytes() <= MAX_COPY_BYTES).then(|| (copies, identity.to_bits(ty.element)))
}

/// How threads keep from updating one element at once.
#[derive(Clone, Copy)]
enum Racing {
    /// Each scatters a share of the updates into its own one of this many arrays.
    Copies(usize),
    /// As the mode says, or with no need to if there is none.
    Gpu(Option<Mode>),
}

fn gpu_mode(function: &Function, node: &Node, scatter: &Scatter, combiner: &Region) -> Option<Mode> {
    let (result, updates) =
        (function.ty(node.result(0)), function.ty(node.operands[node.operands.len() - 1]));
    let gather = scatter.as_gather(result.rank(), &updates.dims);
    let indices = function.ty(node.operands[node.results().len()]);
    let rows =
        other_axes(indices.rank(), &[&[scatter.index_vector_dim], &scatter.scatter_indices_batching_dims]);
    let has_whole_rows =
        rows.len() == 1 && gather.start_index_map.iter().all(|&axis| gather.slice_sizes[axis] == 1);
    match combiner.sole_op() {
        _ if scatter.unique_indices || rows.iter().all(|&axis| indices.dims[axis] == 1) => None,
        Some(op) if op.is_atomic_on(result.element) => Some(Mode::AtomicScatter),
        _ if scatter.indices_are_sorted && has_whole_rows => Some(Mode::SortedScatter),
        _ => Some(Mode::Scatter),
    }
}

impl NestBuilder<'_> {
    /// On a CPU, a dropped update writes back what its clamped target held, so the nest needs no branches.
    fn scatter(
        &mut self,
        node: &Node,
        scatter: &Scatter,
        combiner: &Region,
        buffers: &[BufferId],
        racing: Racing,
    ) {
        let function = self.function;
        let count = node.results().len();
        let (indices, updates) = (node.operands[count], &node.operands[count + 1..]);
        let dims = &function.ty(node.result(0)).dims;
        let update_dims = &function.ty(updates[0]).dims;
        let (window_dims, batch_dims) = partition(update_dims.to_vec(), &scatter.update_window_dims);
        let gather = scatter.as_gather(dims.len(), update_dims);
        let (copies, mode) = match racing {
            Racing::Copies(copies) => (copies, Some(Mode::Scatter)),
            Racing::Gpu(mode) => (1, mode),
        };
        self.nest.mode = mode.unwrap_or(Mode::Scatter);
        let is_ordered = matches!(mode, Some(Mode::Scatter | Mode::SortedScatter));
        let copy = self.nest.add_axis(copies, false);
        // Two points can meet unless they differ along an axis that no index moves.
        let batch_axis = |(position, &size): (usize, &usize)| {
            let in_indices = position + usize::from(position >= scatter.index_vector_dim);
            let share = if position == 0 { size / copies } else { size };
            let own = self
                .nest
                .add_axis(share, is_ordered && !scatter.scatter_indices_batching_dims.contains(&in_indices));
            if position == 0 { own.plus(&copy, share as i64) } else { own }
        };
        let batch: Coordinates = batch_dims.iter().enumerate().map(batch_axis).collect();
        let window_axis = |(axis, &size)| {
            self.nest.add_axis(size, is_ordered && scatter.scatter_dims_to_operand_dims.contains(axis))
        };
        let window: Coordinates = gather.window_axes().iter().zip(&window_dims).map(window_axis).collect();
        let mut at = batch.clone();
        scatter.update_window_dims.iter().zip(&window).for_each(|(&axis, own)| at.insert(axis, own.clone()));

        let mut target = spread(&gather, window, &batch);
        let mut conditions = Vec::new();
        for (component, &axis) in scatter.scatter_dims_to_operand_dims.iter().enumerate() {
            let start = self.index_component(indices, &batch, scatter.index_vector_dim, component);
            let (start, is_valid) = self.checked_start(start, dims[axis] - gather.slice_sizes[axis]);
            conditions.push(is_valid);
            target[axis] = start.plus(&target[axis], 1);
        }

        let size = function.ty(node.result(0)).count() as i64;
        let mut offset = Index::linearize(&target, dims).plus(&copy, size);
        if let Racing::Gpu(_) = racing
            && let Some(is_dropped) = self.any_fails(conditions.drain(..))
        {
            offset = offset.plus(&self.clamp(is_dropped, 1), size);
        }
        let previous = |(&buffer, result)| {
            self.nest.exprs.add(Expr::Previous(buffer, offset.clone()), function.ty(result).element)
        };
        let mut arguments: Vec<_> = buffers.iter().zip(node.results()).map(previous).collect();
        arguments.extend(updates.iter().map(|&update| self.value_at(update, at.clone())));
        let combined = self.nest.exprs.inline(combiner, &arguments);
        for (position, value) in combined.into_iter().enumerate() {
            let keep = |value, &valid| self.nest.exprs.select(valid, value, arguments[position]);
            let value = conditions.iter().fold(value, keep);
            self.store(buffers[position], offset.clone(), value);
        }
    }
}
