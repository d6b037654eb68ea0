//! Which ops keep the rows along an axis apart, and what each does to one row.

use hlox_ir::{Dims, DotDims, Op, Padding, TensorType};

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
    /// The axis of the results along which the rows lie.
    pub axis: usize,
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
        Op::TopK { .. } if axis + 1 < types[0].rank() => (op.clone(), 1, axis),
        Op::Dot { dims, element, precision } => {
            let (dims, uses, axis) = dot(dims, types, position, axis)?;
            return Some(Lifted {
                op: Op::Dot { dims, element: *element, precision: precision.clone() },
                uses,
                axis,
            });
        }
        _ => return None,
    };
    let mut uses = vec![Use::Along(axis); arrays];
    uses.resize(types.len(), Use::Whole);
    if matches!(op, Op::DynamicSlice { .. } | Op::DynamicUpdateSlice) {
        // The window spans the axis, so its start there is clamped to 0.
        uses[arrays + axis] = Use::Dropped;
    }
    Some(Lifted { op, uses, axis: result_axis })
}

fn dot(
    dims: &DotDims,
    types: &[TensorType],
    side: usize,
    axis: usize,
) -> Option<(Box<DotDims>, Vec<Use>, usize)> {
    let batches = [&dims.lhs_batch, &dims.rhs_batch];
    let free = [dims.lhs_free(types[0].rank()), dims.rhs_free(types[1].rank())];
    let find = |axes: &Dims| axes.iter().position(|&own| own == axis);
    let (gone, result_axis) = match find(batches[side]) {
        Some(pair) => (batches.map(|batch| Some(batch[pair])), pair),
        None => (
            [0, 1].map(|own| (own == side).then_some(axis)),
            batches[0].len() + side * free[0].len() + find(&free[side])?,
        ),
    };
    let narrow = |axes: &Dims, side: usize| gone[side].map_or(axes.clone(), |gone| renumbered(axes, gone));
    let dims = DotDims {
        lhs_batch: narrow(&dims.lhs_batch, 0),
        rhs_batch: narrow(&dims.rhs_batch, 1),
        lhs_contracting: narrow(&dims.lhs_contracting, 0),
        rhs_contracting: narrow(&dims.rhs_contracting, 1),
    };
    Some((Box::new(dims), gone.map(|gone| gone.map_or(Use::Whole, Use::Along)).to_vec(), result_axis))
}
