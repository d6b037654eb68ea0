//! Rules for ops that rearrange elements by a fixed pattern.

use super::{MAX_ELEMENTS, Operands, Rule, are_distinct, ascend, is_scalar, within_limits};
use crate::{Dims, ElementType, Padding, TensorType, select_axes};

pub(super) fn iota(ty: &TensorType, axis: usize, []: [&TensorType; 0]) -> Rule {
    ensure!(axis < ty.rank(), "{ty} has no axis {axis} (C1)");
    ensure!(ty.element != ElementType::Bool, "not defined on {}", ty.element);
    Ok(ty.clone())
}

pub(super) fn broadcast(dims: &[usize], axes: &[usize], [operand]: [&TensorType; 1]) -> Rule {
    ensure!(axes.len() == operand.rank(), "{axes:?} must have an entry for each axis (C2)");
    ensure!(are_distinct(axes, dims.len()), "{axes:?} are not distinct axes of {dims:?} (C3, C4)");
    ensure!(
        operand.dims.iter().zip(axes).all(|(&size, &axis)| size == 1 || size == dims[axis]),
        "the operand does not fit axes {axes:?} of {dims:?} (C5)"
    );
    Ok(operand.with_dims(dims))
}

pub(super) fn reshape(dims: &[usize], [operand]: [&TensorType; 1]) -> Rule {
    let result = operand.with_dims(dims);
    within_limits(&result)?;
    ensure!(result.count() == operand.count(), "{result} has another number of elements (C2)");
    Ok(result)
}

pub(super) fn transpose(permutation: &[usize], [operand]: [&TensorType; 1]) -> Rule {
    ensure!(
        permutation.len() == operand.rank() && are_distinct(permutation, operand.rank()),
        "{permutation:?} does not permute the axes (C2)"
    );
    Ok(TensorType { element: operand.element, dims: select_axes(&operand.dims, permutation) })
}

pub(super) fn reverse(axes: &[usize], [operand]: [&TensorType; 1]) -> Rule {
    ensure!(ascend(axes, operand.rank()), "{axes:?} are not distinct ascending axes (C2, C3)");
    Ok(operand.clone())
}

pub(super) fn slice(
    starts: &[usize],
    limits: &[usize],
    strides: &[usize],
    [operand]: [&TensorType; 1],
) -> Rule {
    ensure!(
        [starts.len(), limits.len(), strides.len()] == [operand.rank(); 3],
        "there must be a start, a limit and a stride for each axis (C2)"
    );
    let mut result = operand.clone();
    for (axis, size) in result.dims.iter_mut().enumerate() {
        let (start, limit, stride) = (starts[axis], limits[axis], strides[axis]);
        ensure!(start <= limit && limit <= *size, "{start}:{limit} is not a range of axis {axis} (C3)");
        ensure!((1..=MAX_ELEMENTS).contains(&stride), "the stride {stride} is out of range (C4)");
        *size = (limit - start).div_ceil(stride);
    }
    Ok(result)
}

pub(super) fn pad(padding: &[Padding], [operand, value]: [&TensorType; 2]) -> Rule {
    ensure!(is_scalar(value, operand.element), "the value must be a scalar of the array's type (C1)");
    ensure!(padding.len() == operand.rank(), "there must be padding for each axis (C2)");
    let mut result = operand.clone();
    for (axis, (size, padding)) in result.dims.iter_mut().zip(padding).enumerate() {
        let padded = padded_size(padding, *size)?;
        ensure!(padded >= 0, "axis {axis} would have {padded} elements (C4)");
        *size = padded as usize;
    }
    bound_reach(padding.iter().zip(&operand.dims).map(|(padding, &size)| reach(padding, size)))?;
    Ok(result)
}

/// The length of an axis together with all that is added to it or cut from it.
pub(super) fn reach(padding: &Padding, size: usize) -> i128 {
    Padding { low: padding.low.abs(), high: padding.high.abs(), ..*padding }.padded_size(size)
}

/// Offsets are computed for positions in the padding too, however few of those are read.
pub(super) fn bound_reach(reaches: impl Iterator<Item = i128>) -> Rule<()> {
    let count = reaches.fold(1i128, |count, reach| count.saturating_mul(reach.max(1)));
    ensure!(
        count <= 4 * MAX_ELEMENTS as i128,
        "with its padding, the operand is past the limit of 2^{} elements",
        MAX_ELEMENTS.ilog2()
    );
    Ok(())
}

/// The padded size of an axis, if it and the padding are within the limit.
pub(super) fn padded_size(padding: &Padding, size: usize) -> Rule<i128> {
    let Padding { low, high, interior } = *padding;
    ensure!(
        low.unsigned_abs().max(high.unsigned_abs()).max(interior as u64) <= MAX_ELEMENTS as u64
            && padding.padded_size(size) <= MAX_ELEMENTS as i128,
        "padding by {low} low, {high} high and {interior} interior is past the limit of 2^{} elements",
        MAX_ELEMENTS.ilog2()
    );
    Ok(padding.padded_size(size))
}

pub(super) fn concatenate(axis: usize, operands: Operands) -> Rule {
    let Some((first, others)) = operands.split_first() else {
        return Err("there must be an operand (C3)".to_owned());
    };
    ensure!(axis < first.rank(), "there is no axis {axis} (C4)");
    let mut dims: Dims = first.dims.clone();
    for other in others {
        ensure!(other.element == first.element, "the element types differ (C1)");
        ensure!(
            other.rank() == dims.len()
                && other.dims[..axis] == dims[..axis]
                && other.dims[axis + 1..] == dims[axis + 1..],
            "{first} and {other} differ apart from axis {axis} (C2)"
        );
        dims[axis] = dims[axis].saturating_add(other.dims[axis]);
    }
    Ok(TensorType { element: first.element, dims })
}
