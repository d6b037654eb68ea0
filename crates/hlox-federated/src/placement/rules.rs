//! Which ops keep the rows along an axis apart, and what each does to one row.

use hlox_ir::{
    BinaryOp, Dims, DotDims, Function, Gather, Node, Op, Padding, Region, Scatter, TensorType, WindowAxis,
};

/// What the op on one row takes of an operand.
#[derive(Clone, Copy)]
pub(super) enum Use {
    /// The row along this axis.
    Along(usize),
    Whole,
    /// Nothing: it is a start along the axis that is gone.
    Dropped,
}

/// An op on one row.
pub(super) struct Lifted {
    pub op: Op,
    pub uses: Vec<Use>,
    /// The axis of the results along which the rows lie, or `None` if they are added up.
    pub axis: Option<usize>,
}

pub(super) fn without<T: Copy, List: FromIterator<T>>(entries: &[T], axis: usize) -> List {
    entries.iter().enumerate().filter(|&(position, _)| position != axis).map(|(_, &entry)| entry).collect()
}

/// The numbers of `axes` once `gone` is gone.
pub(super) fn renumbered(axes: &[usize], gone: usize) -> Dims {
    axes.iter().filter(|&&axis| axis != gone).map(|&axis| axis - usize::from(axis > gone)).collect()
}

/// What `op` does to each row along `axis` of the operand at `position`, if no row affects another.
pub(super) fn lifted(op: &Op, types: &[TensorType], position: usize, axis: usize) -> Option<Lifted> {
    let rows = types[position].dims[axis];
    let other = |own: usize| renumbered(&[own], axis).first().copied();
    // How many operands lead that have the axis. The others are scalars.
    let (op, arrays, result_axis) = match op {
        _ if op.is_elementwise() => (op.clone(), types.len(), axis),
        Op::Broadcast { dims, axes } if dims[axes[axis]] == rows => (
            Op::Broadcast { dims: without(dims, axes[axis]), axes: renumbered(axes, axes[axis]) },
            1,
            axes[axis],
        ),
        Op::Reshape { dims } => {
            let outer = |dims: &[usize], axis: usize| dims[..axis].iter().product::<usize>();
            let kept = (0..dims.len())
                .find(|&own| dims[own] == rows && outer(dims, own) == outer(&types[0].dims, axis))?;
            (Op::Reshape { dims: without(dims, kept) }, 1, kept)
        }
        Op::Transpose { permutation } => (
            Op::Transpose { permutation: renumbered(permutation, axis) },
            1,
            permutation.iter().position(|&own| own == axis)?,
        ),
        Op::Reverse { axes } if !axes.contains(&axis) => {
            (Op::Reverse { axes: renumbered(axes, axis) }, 1, axis)
        }
        Op::Slice { starts, limits, strides }
            if (starts[axis], limits[axis], strides[axis]) == (0, rows, 1) =>
        {
            let [starts, limits, strides] = [starts, limits, strides].map(|entries| without(entries, axis));
            (Op::Slice { starts, limits, strides }, 1, axis)
        }
        Op::Pad(padding) if padding[axis] == Padding::default() => (Op::Pad(without(padding, axis)), 1, axis),
        Op::Concatenate { axis: own } => (Op::Concatenate { axis: other(*own)? }, types.len(), axis),
        Op::DynamicSlice { sizes } if sizes[axis] == rows => {
            (Op::DynamicSlice { sizes: without(sizes, axis) }, 1, axis)
        }
        Op::DynamicUpdateSlice if types[0].dims[axis] == types[1].dims[axis] => (op.clone(), 2, axis),
        Op::Reduce { axes, combiner } if !axes.contains(&axis) => {
            let result_axis = axis - axes.iter().filter(|&&own| own < axis).count();
            (
                Op::Reduce { axes: renumbered(axes, axis), combiner: combiner.clone() },
                types.len() / 2,
                result_axis,
            )
        }
        Op::Scan { axis: own, reverse, combiner } => (
            Op::Scan { axis: other(*own)?, reverse: *reverse, combiner: combiner.clone() },
            types.len() / 2,
            axis,
        ),
        Op::Sort { axis: own, stable, comparator } => (
            Op::Sort { axis: other(*own)?, stable: *stable, comparator: comparator.clone() },
            types.len(),
            axis,
        ),
        Op::ReduceWindow { window, combiner } if window[axis] == WindowAxis::dense(1) => (
            Op::ReduceWindow { window: without(window, axis), combiner: combiner.clone() },
            types.len() / 2,
            axis,
        ),
        Op::Gather(dims) => {
            let (dims, gone, axis) = gather(dims, types, position, axis)?;
            return Some(Lifted { op: Op::Gather(dims.into()), uses: uses(&gone), axis: Some(axis) });
        }
        Op::Scatter { dims, combiner } if types.len() == 3 => {
            return scatter(dims, combiner, types, position, axis);
        }
        Op::TopK { .. } if axis + 1 < types[0].rank() => (op.clone(), 1, axis),
        Op::Dot { dims, .. } => {
            let free = [dims.lhs_free(types[0].rank()), dims.rhs_free(types[1].rank())];
            let batches = [&dims.lhs_batch, &dims.rhs_batch];
            if let Some(pair) = find(batches[position], axis) {
                return dot(op, batches.map(|batch| Some(batch[pair])), Some(pair));
            }
            let result_axis = batches[0].len() + position * free[0].len() + find(&free[position], axis)?;
            return dot(op, [0, 1].map(|side| (side == position).then_some(axis)), Some(result_axis));
        }
        _ => return None,
    };
    let mut uses = vec![Use::Along(axis); arrays];
    uses.resize(types.len(), Use::Whole);
    if matches!(op, Op::DynamicSlice { .. } | Op::DynamicUpdateSlice) {
        // The window spans the axis, so its start there is clamped to 0.
        uses[arrays + axis] = Use::Dropped;
    }
    Some(Lifted { op, uses, axis: Some(result_axis) })
}

/// What `node` does to each row along `axis` of the operand at `position`, if it then adds up the rows.
pub(super) fn summed(function: &Function, node: &Node, position: usize, axis: usize) -> Option<Lifted> {
    match &node.op {
        Op::Reduce { axes, combiner } if combiner.sole_op() == Some(BinaryOp::Add) => {
            let op = Op::Reduce { axes: renumbered(axes, axis), combiner: combiner.clone() };
            let starts_at_zero = function.constant(node.operands[1])?.bits_at(0) == 0;
            starts_at_zero.then(|| Lifted { op, uses: vec![Use::Along(axis), Use::Whole], axis: None })
        }
        Op::Dot { dims, .. } => {
            let contracted = [&dims.lhs_contracting, &dims.rhs_contracting];
            let pair = find(contracted[position], axis)?;
            dot(&node.op, contracted.map(|axes| Some(axes[pair])), None)
        }
        _ => None,
    }
}

fn find(axes: &[usize], axis: usize) -> Option<usize> {
    axes.iter().position(|&own| own == axis)
}

fn narrow(axes: &Dims, gone: Option<usize>) -> Dims {
    gone.map_or(axes.clone(), |gone| renumbered(axes, gone))
}

fn uses(gone: &[Option<usize>]) -> Vec<Use> {
    gone.iter().map(|gone| gone.map_or(Use::Whole, Use::Along)).collect()
}

/// The gather of one row, the axis that is gone from the array and from the indices, and the result's.
fn gather(
    dims: &Gather,
    types: &[TensorType],
    position: usize,
    axis: usize,
) -> Option<(Gather, [Option<usize>; 2], usize)> {
    let paired = [&dims.operand_batching_dims, &dims.start_indices_batching_dims];
    let gone @ [from_array, from_indices] = match find(paired[position], axis) {
        Some(pair) => paired.map(|axes| Some(axes[pair])),
        None => [0, 1].map(|side| (side == position).then_some(axis)),
    };
    let index_axes = dims.index_axes(types[1].rank());
    let result_axis = match from_indices {
        Some(own) => dims.batch_axes(index_axes.len() + dims.offset_dims.len())[find(&index_axes, own)?],
        None if dims.slice_sizes[axis] == types[0].dims[axis] && !dims.start_index_map.contains(&axis) => {
            dims.offset_dims[find(&dims.window_axes(), axis)?]
        }
        None => return None,
    };
    let row = Gather {
        offset_dims: renumbered(&dims.offset_dims, result_axis),
        collapsed_slice_dims: narrow(&dims.collapsed_slice_dims, from_array),
        operand_batching_dims: narrow(&dims.operand_batching_dims, from_array),
        start_indices_batching_dims: narrow(&dims.start_indices_batching_dims, from_indices),
        start_index_map: narrow(&dims.start_index_map, from_array),
        index_vector_dim: narrow(&Dims::from_elem(dims.index_vector_dim, 1), from_indices)[0],
        slice_sizes: from_array.map_or(dims.slice_sizes.clone(), |gone| without(&dims.slice_sizes, gone)),
        indices_are_sorted: false,
    };
    Some((row, gone, result_axis))
}

/// A scatter keeps rows apart if the gather that reads what it writes has them in the array too.
fn scatter(
    dims: &Scatter,
    combiner: &Region,
    types: &[TensorType],
    position: usize,
    axis: usize,
) -> Option<Lifted> {
    let reader = dims.as_gather(types[0].rank(), &types[2].dims);
    let candidates = (0..types[0].rank()).filter_map(|own| gather(&reader, types, 0, own));
    let (row, gone) = candidates
        .map(|(row, [array, indices], updates)| (row, [array, indices, Some(updates)]))
        .find(|(_, gone)| gone[position] == Some(axis))?;
    let dims = Box::new(Scatter {
        update_window_dims: row.offset_dims,
        inserted_window_dims: row.collapsed_slice_dims,
        input_batching_dims: row.operand_batching_dims,
        scatter_indices_batching_dims: row.start_indices_batching_dims,
        scatter_dims_to_operand_dims: row.start_index_map,
        index_vector_dim: row.index_vector_dim,
        indices_are_sorted: false,
        unique_indices: dims.unique_indices,
    });
    Some(Lifted { op: Op::Scatter { dims, combiner: combiner.clone() }, uses: uses(&gone), axis: gone[0] })
}

/// The dot without the axis that is `gone` from each operand.
fn dot(op: &Op, gone: [Option<usize>; 2], axis: Option<usize>) -> Option<Lifted> {
    let Op::Dot { dims, element, precision } = op else { return None };
    let dims = Box::new(DotDims {
        lhs_batch: narrow(&dims.lhs_batch, gone[0]),
        rhs_batch: narrow(&dims.rhs_batch, gone[1]),
        lhs_contracting: narrow(&dims.lhs_contracting, gone[0]),
        rhs_contracting: narrow(&dims.rhs_contracting, gone[1]),
    });
    Some(Lifted {
        op: Op::Dot { dims, element: *element, precision: precision.clone() },
        uses: uses(&gone),
        axis,
    })
}
