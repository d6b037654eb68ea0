//! Scatters for a GPU, whose threads must not race to one element, nor add floats in an order that
//! changes from run to run.

use hlox_ir::{
    BinaryOp, Dims, Direction, ElementType, Gather, MAX_RANK, Op, Region, Scatter, TensorType, Value, Values,
    other_axes, select_axes,
};
use smallvec::smallvec;

use super::sort::lexicographic_less;
use crate::Processor;
use crate::query::{Query, require};
use crate::rewriter::Rewriter;

/// One thread can apply this many updates in turn sooner than they could be sorted.
const MAX_SERIAL_ROWS: usize = 32;
/// Comparing this many pairs of an element and an update takes less time than a sort.
const MAX_PAIRS: usize = 1 << 23;

/// A scatter whose updates are *rows*: windows that either coincide or do not touch.
struct Rows {
    /// The axes of the batch, and then one that counts the rows.
    dims: Dims,
    /// The axis of the arrays that each axis of the batch runs along.
    batch_axes: Dims,
    /// An axis of the arrays, and each row's position along it. A dropped row has a negative one.
    positions: Vec<(usize, Value)>,
    /// Each has the axes of `dims`, and then those of a window.
    updates: Values,
    /// The axis of the arrays that each axis of a window runs along.
    window_axes: Dims,
}

/// Every element finds its own updates if there are few pairs. Otherwise the rows are sorted, so that
/// those that meet are neighbours, still in their order.
pub(crate) fn order(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
    let Op::Scatter { dims: scatter, combiner } = op else { return None };
    require(
        g.options().processor == Processor::Gpu && !scatter.unique_indices && !scatter.indices_are_sorted,
    )?;
    require(combiner.is_elementwise() && operands.iter().all(|&x| g.ty(x).count() > 0))?;
    let (arrays, rest) = operands.split_at(operands.len() / 2);
    let (indices, updates) = (rest[0], &rest[1..]);
    let (dims, element) = (g.dims(arrays[0]), g.element(arrays[0]));
    let gather = scatter.as_gather(dims.len(), &g.ty(updates[0]).dims);
    let index_axes =
        other_axes(g.ty(indices).rank(), &[&[gather.index_vector_dim], &gather.start_indices_batching_dims]);
    let starts: usize = select_axes(&g.dims(indices), &index_axes).iter().product();
    require(starts > MAX_SERIAL_ROWS && !gather.start_index_map.is_empty() && dims.len() + 2 <= MAX_RANK)?;
    require(!combiner.sole_op().is_some_and(|op| op.is_atomic_on(element)))?;

    let rows = Rows::of(g, &gather, &dims, indices, updates);
    let is_few = g.ty(arrays[0]).count().saturating_mul(rows.count()) <= MAX_PAIRS;
    let unindexed = other_axes(dims.len(), &[&gather.start_index_map, &gather.operand_batching_dims]);
    let is_whole = unindexed.iter().all(|&axis| gather.slice_sizes[axis] == dims[axis]);
    Some(match combiner.sole_op().and_then(|op| op.identity(element)) {
        Some(identity) if is_few && is_whole => {
            let identity = g.splat(TensorType::scalar(element), identity);
            smallvec![rows.reduce_matches(g, arrays[0], identity, combiner)]
        }
        _ => rows.scatter_sorted(g, arrays, combiner),
    })
}

impl Rows {
    fn of(g: &mut Rewriter, gather: &Gather, array: &[usize], indices: Value, updates: &[Value]) -> Self {
        // Axes are named here by their place in the updates. Where windows can overlap, they are cut up.
        let update_dims = g.dims(updates[0]);
        let choosing: Vec<_> = gather
            .index_axes(g.ty(indices).rank())
            .into_iter()
            .zip(gather.batch_axes(update_dims.len()))
            .collect();
        let place = |axis: &usize| choosing.iter().find(|pair| pair.0 == *axis).map(|pair| pair.1);
        let batch: Dims = gather.start_indices_batching_dims.iter().filter_map(place).collect();
        let windows = || gather.window_axes().into_iter().zip(gather.offset_dims.iter().copied());
        let (window_axes, window): (Dims, Dims) =
            windows().filter(|(axis, _)| !gather.start_index_map.contains(axis)).unzip();
        let outer = [batch.clone(), other_axes(update_dims.len(), &[&batch, &window])].concat();
        let outer_dims = select_axes(&update_dims, &outer);
        let among_outer = |axis: usize| outer.iter().position(|&own| own == axis).expect("the axis is outer");
        let mut dims = select_axes(&update_dims, &batch);
        dims.push(outer_dims[batch.len()..].iter().product());

        let count = array.iter().product::<usize>().max(dims[batch.len()]);
        let element = if i32::try_from(count).is_ok() { ElementType::I32 } else { ElementType::I64 };
        let position = |(component, &axis): (usize, &usize)| {
            let start = match gather.index_vector_dim {
                vectors if vectors == g.ty(indices).rank() => indices,
                vectors => g.slice_axis(indices, vectors, component, component + 1),
            };
            let (own, spread): (Dims, Dims) =
                choosing.iter().map(|pair| (update_dims[pair.1], among_outer(pair.1))).unzip();
            let start = g.reshape(start, &own);
            let start = g.broadcast(start, &outer_dims, &spread);
            let step = windows().find(|pair| pair.0 == axis).map(|pair| among_outer(pair.1));
            let position = checked_position(g, start, array[axis] - gather.slice_sizes[axis], step, element);
            (axis, g.reshape(position, &dims))
        };
        let positions = gather.start_index_map.iter().enumerate().map(position).collect();
        let in_rows = |&update: &Value| {
            let update = g.transpose(update, &[&outer[..], &window].concat());
            g.reshape(update, &[dims.clone(), select_axes(&update_dims, &window)].concat())
        };
        let updates = updates.iter().map(in_rows).collect();
        Self { dims, batch_axes: gather.operand_batching_dims.clone(), positions, updates, window_axes }
    }

    fn axis(&self) -> usize {
        self.batch_axes.len()
    }

    fn count(&self) -> usize {
        self.dims[self.axis()]
    }

    fn reduce_matches(self, g: &mut Rewriter, array: Value, identity: Value, combiner: &Region) -> Value {
        let rank = g.ty(array).rank();
        let pairs = [&g.dims(array)[..], &[self.count()]].concat();
        let row_axes = [&self.batch_axes[..], &[rank]].concat();
        let others = g.broadcast(identity, &pairs, &[]);
        let mut terms = g.broadcast(self.updates[0], &pairs, &[&row_axes[..], &self.window_axes].concat());
        for &(axis, position) in &self.positions {
            let (own, position) =
                (g.iota(g.element(position), &pairs, axis), g.broadcast(position, &pairs, &row_axes));
            let matches = g.compare(Direction::Eq, own, position);
            terms = g.select(matches, terms, others);
        }
        let total =
            g.value(Op::Reduce { axes: smallvec![rank], combiner: combiner.clone() }, &[terms, identity]);
        g.apply_elementwise(combiner, &[array, total])[0]
    }

    fn scatter_sorted(self, g: &mut Rewriter, arrays: &[Value], combiner: &Region) -> Values {
        let (axis, dims) = (self.axis(), g.dims(arrays[0]));
        let mut key = self.positions[0].1;
        for &(own, position) in &self.positions[1..] {
            let scaled = g.binary_with(BinaryOp::Multiply, key, dims[own] as i128);
            let (joined, least) = (g.add(scaled, position), g.binary(BinaryOp::Minimum, key, position));
            let is_dropped = g.compare_with(Direction::Lt, least, 0);
            key = g.select(is_dropped, least, joined);
        }
        let unsorted = [key, g.iota(g.element(key), &self.dims, axis)];
        let comparator = lexicographic_less(g, &unsorted, 1);
        let sorted = g.emit(Op::Sort { axis, stable: true, comparator }, &unsorted);

        let column = [&self.dims[..], &[1]].concat();
        let component = |&(_, position): &(usize, Value)| {
            let position = if position == key { sorted[0] } else { self.take(g, position, sorted[1]) };
            g.reshape(position, &column)
        };
        let components: Values = self.positions.iter().map(component).collect();
        let mut operands: Values = arrays.into();
        operands.push(g.concatenate(&components, axis + 1));
        operands.extend(self.updates.iter().map(|&update| self.take(g, update, sorted[1])));
        let scatter = Scatter {
            update_window_dims: (axis + 1..axis + 1 + self.window_axes.len()).collect(),
            inserted_window_dims: other_axes(dims.len(), &[&self.batch_axes, &self.window_axes]),
            input_batching_dims: self.batch_axes.clone(),
            scatter_indices_batching_dims: (0..axis).collect(),
            scatter_dims_to_operand_dims: self.positions.iter().map(|&(axis, _)| axis).collect(),
            index_vector_dim: axis + 1,
            indices_are_sorted: true,
            unique_indices: false,
        };
        g.emit(Op::Scatter { dims: Box::new(scatter), combiner: combiner.clone() }, &operands)
    }

    /// The rows of `x` in the given order.
    fn take(&self, g: &mut Rewriter, x: Value, order: Value) -> Value {
        let (axis, mut slice_sizes) = (self.axis(), g.dims(x));
        slice_sizes[..=axis].fill(1);
        let gather = Gather {
            offset_dims: (axis + 1..slice_sizes.len()).collect(),
            collapsed_slice_dims: smallvec![axis],
            operand_batching_dims: (0..axis).collect(),
            start_indices_batching_dims: (0..axis).collect(),
            start_index_map: smallvec![axis],
            index_vector_dim: axis + 1,
            slice_sizes,
            indices_are_sorted: false,
        };
        g.value(Op::Gather(Box::new(gather)), &[x, order])
    }
}

/// `start` plus the coordinate along the axis `step`, or -1 if it lies outside `0..=max`.
fn checked_position(
    g: &mut Rewriter,
    start: Value,
    max: usize,
    step: Option<usize>,
    element: ElementType,
) -> Value {
    // Read as unsigned, a negative start lies above `max`.
    let wide = if g.element(start).bits() < element.bits() { g.convert(start, element) } else { start };
    let bits = g.bitcast(wide, g.element(wide).unsigned().unwrap_or(g.element(wide)));
    let is_inside = g.compare_with(Direction::Le, bits, max as i128);
    let mut position = g.convert(wide, element);
    if let Some(axis) = step {
        let step = g.iota(element, &g.dims(start), axis);
        position = g.add(position, step);
    }
    let dropped = g.full_like(position, -1);
    g.select(is_inside, position, dropped)
}
