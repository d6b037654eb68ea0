//! Reductions and scatters whose combiner a back end cannot run on vector lanes, because it holds a
//! branch, a loop or an array. Each becomes a loop over flat arrays that combines one element a trip.

use hlox_ir::{
    BinaryOp, Dims, Direction, ElementType, Gather, Op, Padding, Region, Scatter, Value, Values, WindowAxis,
    row_major_strides, select_axes,
};

use super::serial::{INDEX, element_at, repeat, with_element};
use crate::query::require;
use crate::rewriter::Rewriter;

pub(crate) fn expand(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
    let (Op::Reduce { combiner, .. }
    | Op::ReduceWindow { combiner, .. }
    | Op::Scan { combiner, .. }
    | Op::Scatter { combiner, .. }) = op
    else {
        return None;
    };
    require(!combiner.is_scalar_arithmetic())?;
    let dims = g.result_types_of(op, operands).remove(0).dims;
    let (arrays, rest) = operands.split_at(operands.len() / 2);
    let results = match op {
        Op::Scatter { dims, .. } => scatter(g, dims, combiner, arrays, rest[0], &rest[1..]),
        &Op::Scan { axis, reverse, .. } => scan(g, axis, reverse, combiner, arrays, rest),
        Op::ReduceWindow { window, .. } => reduce_windows(g, window, &dims, combiner, arrays, rest),
        Op::Reduce { axes, .. } => {
            let split = |(axis, size)| match axes.contains(&axis) {
                true => (WindowAxis::dense(size), 1),
                false => (WindowAxis::dense(1), size),
            };
            let (window, counts): (Vec<_>, Dims) =
                g.dims(arrays[0]).into_iter().enumerate().map(split).unzip();
            reduce_windows(g, &window, &counts, combiner, arrays, rest)
        }
        _ => return None,
    };
    Some(results.into_iter().map(|result| g.reshape(result, &dims)).collect())
}

/// One trip, in row-major positions: `totals[write] = combiner(totals[read], terms[term])`.
struct Step {
    read: Value,
    write: Value,
    term: Value,
}

/// Runs `trips` steps, which `locate` finds from the trip's number and `tables`, and gives the totals.
fn fold(
    g: &mut Rewriter,
    combiner: &Region,
    [totals, terms, tables]: [&[Value]; 3],
    trips: usize,
    locate: impl FnOnce(&mut Rewriter, Value, &[Value]) -> Step,
) -> Values {
    if trips == 0 {
        return totals.into();
    }
    let dims = g.dims(totals[0]);
    let [totals, invariants] = [totals, &[terms, tables].concat()]
        .map(|arrays| each(g, arrays, |g, array| g.reshape(array, &[g.ty(array).count()])));
    let totals = repeat(g, trips, &totals, &invariants, |g, trip, totals, invariants| {
        let (terms, tables) = invariants.split_at(totals.len());
        let step = locate(g, trip, tables);
        let mut arguments = each(g, totals, |g, total| element_at(g, total, step.read));
        arguments.extend(terms.iter().map(|&term| element_at(g, term, step.term)));
        let combined = g.inline(combiner, &arguments);
        totals.iter().zip(combined).map(|(&total, new)| with_element(g, total, step.write, new)).collect()
    });
    each(g, &totals, |g, total| g.reshape(total, &dims))
}

fn each(g: &mut Rewriter, values: &[Value], mut map: impl FnMut(&mut Rewriter, Value) -> Value) -> Values {
    values.iter().map(|&value| map(g, value)).collect()
}

/// Reduces `counts` windows along each axis.
fn reduce_windows(
    g: &mut Rewriter,
    window: &[WindowAxis],
    counts: &[usize],
    combiner: &Region,
    arrays: &[Value],
    initial: &[Value],
) -> Values {
    let totals = each(g, initial, |g, initial| g.broadcast(initial, counts, &[]));
    let sizes: Dims = window.iter().map(|axis| axis.size).collect();
    let extents = [counts, &sizes].concat();
    if extents.contains(&0) {
        return totals;
    }
    let padding: Vec<_> = window.iter().map(WindowAxis::padding).collect();
    let padded: Values =
        arrays.iter().zip(initial).map(|(&x, &fill)| g.pad(x, fill, padding.clone())).collect();
    let strides = row_major_strides(&g.dims(padded[0]));
    let outer = window.iter().zip(&strides).map(|(axis, stride)| axis.stride * stride);
    let inner = window.iter().zip(&strides).map(|(axis, stride)| axis.window_dilation * stride);
    let trips = extents.iter().fold(1, |trips: usize, &extent| trips.saturating_mul(extent));
    fold(g, combiner, [&totals, &padded, &[]], trips, |g, trip, _| {
        let (mut rest, mut term) = (trip, g.full(INDEX, &[], 0));
        for (&extent, pitch) in extents.iter().zip(outer.chain(inner).collect::<Dims>()).rev() {
            let coordinate = g.binary_with(BinaryOp::Remainder, rest, extent as i128);
            let offset = g.binary_with(BinaryOp::Multiply, coordinate, pitch as i128);
            term = g.add(term, offset);
            rest = g.binary_with(BinaryOp::Divide, rest, extent as i128);
        }
        let target = g.binary_with(BinaryOp::Divide, trip, sizes.iter().product::<usize>() as i128);
        Step { read: target, write: target, term }
    })
}

/// The totals have one more slice along `axis` than the arrays. The first holds the initial values.
fn scan(
    g: &mut Rewriter,
    axis: usize,
    reverse: bool,
    combiner: &Region,
    arrays: &[Value],
    initial: &[Value],
) -> Values {
    let turn = |g: &mut Rewriter, x| if reverse { g.reverse(x, [axis][..].into()) } else { x };
    let (mut dims, trips) = (g.dims(arrays[0]), g.ty(arrays[0]).count());
    let (length, pitch) = (dims[axis], row_major_strides(&dims)[axis]);
    dims[axis] += 1;
    let (totals, terms) =
        (each(g, initial, |g, initial| g.broadcast(initial, &dims, &[])), each(g, arrays, turn));
    let totals = fold(g, combiner, [&totals, &terms, &[]], trips, |g, term, _| {
        let block = g.binary_with(BinaryOp::Divide, term, (length * pitch) as i128);
        let skipped = g.binary_with(BinaryOp::Multiply, block, pitch as i128);
        let read = g.add(term, skipped);
        Step { read, write: g.binary_with(BinaryOp::Add, read, pitch as i128), term }
    });
    each(g, &totals, |g, total| {
        let running = g.slice_axis(total, axis, 1, length + 1);
        turn(g, running)
    })
}

/// Gathering from an array of positions finds the targets. Dropped updates go to a spare last element.
fn scatter(
    g: &mut Rewriter,
    scatter: &Scatter,
    combiner: &Region,
    arrays: &[Value],
    indices: Value,
    updates: &[Value],
) -> Values {
    let (ty, update) = (g.ty(arrays[0]).clone(), g.ty(updates[0]).clone());
    if ty.count() == 0 || update.count() == 0 {
        return arrays.into();
    }
    let gather = scatter.as_gather(ty.rank(), &update.dims);
    let batch_axes = gather.batch_axes(update.rank());
    let fits = windows_fit(g, &gather, &ty.dims, indices);
    let fits = g.broadcast(fits, &update.dims, &batch_axes);
    let positions = g.iota(INDEX, &[ty.count()], 0);
    let positions = g.reshape(positions, &ty.dims);
    let reads = g.value(Op::Gather(Box::new(gather)), &[positions, indices]);
    let spare = g.full_like(reads, ty.count() as i128);
    let writes = g.select(fits, reads, spare);

    // A whole window is applied before the next.
    let order = [&batch_axes[..], &scatter.update_window_dims].concat();
    let [terms, tables] =
        [updates, &[reads, writes]].map(|group| each(g, group, |g, x| g.transpose(x, &order)));
    let totals = each(g, arrays, |g, array| {
        let (flat, zero) = (g.reshape(array, &[ty.count()]), g.full(g.element(array), &[], 0));
        g.pad(flat, zero, vec![Padding { high: 1, ..Padding::default() }])
    });
    let totals = fold(g, combiner, [&totals, &terms, &tables], update.count(), |g, term, tables| Step {
        read: element_at(g, tables[0], term),
        write: element_at(g, tables[1], term),
        term,
    });
    each(g, &totals, |g, total| g.slice_axis(total, 0, 0, ty.count()))
}

/// For each index vector, whether its window lies inside an array of shape `dims`.
fn windows_fit(g: &mut Rewriter, gather: &Gather, dims: &[usize], indices: Value) -> Value {
    let (shape, indices) = (g.dims(indices), g.convert(indices, INDEX));
    let batch = select_axes(&shape, &gather.index_axes(shape.len()));
    let mut fits = g.full(ElementType::Bool, &batch, 1);
    for (component, &axis) in gather.start_index_map.iter().enumerate() {
        let starts = match gather.index_vector_dim < shape.len() {
            true => g.slice_axis(indices, gather.index_vector_dim, component, component + 1),
            false => indices,
        };
        let starts = g.reshape(starts, &batch);
        for (direction, bound) in [(Direction::Ge, 0), (Direction::Le, dims[axis] - gather.slice_sizes[axis])]
        {
            let within = g.compare_with(direction, starts, bound as i128);
            fits = g.and(fits, within);
        }
    }
    fits
}
