//! Reductions with nothing to combine.

use hlox_ir::{
    BinaryOp, Dims, MAX_RANK, Op, Padding, Region, Value, Values, WindowAxis, other_axes, select_axes,
};
use smallvec::smallvec;

use crate::query::{Query, Spread, has_zero, require};
use crate::rewriter::Rewriter;

pub(super) fn reduce(g: &mut Rewriter, axes: &Dims, combiner: &Region, operands: &[Value]) -> Option<Values> {
    let (arrays, initial) = operands.split_at(operands.len() / 2);
    let dims = g.dims(arrays[0]);
    let kept = other_axes(dims.len(), &[axes]);
    let result_dims = select_axes(&dims, &kept);
    if axes.iter().all(|&axis| dims[axis] == 1) && combiner.is_elementwise() {
        // The initial value still takes part: a sum of -0 alone is 0.
        let mut arguments: Values = initial.iter().map(|&x| g.broadcast(x, &result_dims, &[])).collect();
        arguments.extend(arrays.iter().map(|&x| g.reshape(x, &result_dims)));
        return Some(g.apply_elementwise(combiner, &arguments));
    }

    // Axes of size 1 change nothing, and neither do repeats under some combiners.
    let Spread { source, axes: varying } = g.spread(*arrays.first().filter(|_| arrays.len() == 1)?)?;
    require(axes.iter().all(|axis| varying.contains(axis) || dims[*axis] == 1) || is_idempotent(combiner))?;
    let inner_axes = (0..varying.len()).filter(|&axis| axes.contains(&varying[axis])).collect();
    let reduced = g.value(Op::Reduce { axes: inner_axes, combiner: combiner.clone() }, &[source, initial[0]]);
    let places: Dims = (0..kept.len()).filter(|&place| varying.contains(&kept[place])).collect();
    Some(smallvec![g.broadcast(reduced, &result_dims, &places)])
}

/// The gradient of average pooling sums windows over an array spaced out with zeros. If the pools do
/// not overlap, each window holds one element, so the result repeats each element.
pub(super) fn unpool(
    g: &mut Rewriter,
    window: &[WindowAxis],
    combiner: &Region,
    x: Value,
    initial: Value,
) -> Option<Value> {
    let (Op::Pad(padding), &[source, filler]) = g.definition(x)? else { return None };
    require(g.ty(source).count() > 0 && has_zero(g.element(source)))?;
    let is_zero = |x: Value| g.constant(x).is_some_and(|literal| literal.bits_at(0) == 0);
    require(
        combiner.sole_op() == Some(BinaryOp::Add)
            && is_zero(filler)
            && is_zero(initial)
            && 2 * window.len() <= MAX_RANK,
    )?;
    let leftover = |(axis, padding): (&WindowAxis, &Padding)| {
        let gap = axis.size as i64 - 1;
        let holds_one =
            *axis == WindowAxis::dense(padding.interior + 1) && padding.low == gap && padding.high >= gap;
        holds_one.then_some(Padding { high: padding.high - gap, ..Padding::default() })
    };
    let leftovers = window.iter().zip(padding).map(leftover).collect::<Option<_>>()?;
    let tiled: Dims =
        g.dims(source).into_iter().zip(window).flat_map(|(count, axis)| [count, axis.size]).collect();
    let zeros = g.resized_splat(initial, &g.dims(source));
    let sums = g.add(source, zeros);
    let repeated = g.broadcast(sums, &tiled, &(0..tiled.len()).step_by(2).collect::<Dims>());
    let joined = g.reshape(repeated, &tiled.chunks(2).map(|pair| pair[0] * pair[1]).collect::<Dims>());
    Some(g.pad(joined, initial, leftovers))
}

fn is_idempotent(combiner: &Region) -> bool {
    use BinaryOp::{And, Maximum, Minimum, Or};
    matches!(combiner.sole_op(), Some(And | Or | Maximum | Minimum))
        && !combiner.parameter_types()[0].element.is_complex()
}
