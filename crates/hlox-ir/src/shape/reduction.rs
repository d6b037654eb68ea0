//! Rules for ops that combine or order elements.

use std::iter::{once, repeat_n};

use smallvec::smallvec;

use super::views::{bound_reach, padded_size, reach};
use super::{
    MAX_ELEMENTS, Operands, Rule, Types, ascend, cloned, combiner_signature, is_scalar, same_shapes,
    scalar_signature,
};
use crate::{Dims, ElementType, Function, TensorType, WindowAxis, other_axes, select_axes};

/// Checks the arrays against their initial values and the combiner, and returns them.
fn inputs<'a>(combiner: &Function, operands: Operands<'a>) -> Rule<Operands<'a>> {
    let (inputs, initial) = operands.split_at(operands.len() / 2);
    ensure!(
        !inputs.is_empty() && inputs.len() == initial.len(),
        "expected arrays, and an initial value for each"
    );
    ensure!(same_shapes(inputs), "the arrays must have one shape");
    ensure!(
        inputs.iter().zip(initial).all(|(input, initial)| is_scalar(initial, input.element)),
        "each initial value must be a scalar of its array's element type"
    );
    combiner_signature(combiner, inputs)?;
    Ok(inputs)
}

pub(super) fn reduce(axes: &[usize], combiner: &Function, operands: Operands) -> Rule<Types> {
    let inputs = inputs(combiner, operands)?;
    ensure!(ascend(axes, inputs[0].rank()), "{axes:?} are not distinct ascending axes (C4, C5)");
    let dims = select_axes(&inputs[0].dims, &other_axes(inputs[0].rank(), &[axes]));
    Ok(inputs.iter().map(|input| input.with_dims(&dims)).collect())
}

pub(super) fn reduce_window(window: &[WindowAxis], combiner: &Function, operands: Operands) -> Rule<Types> {
    let inputs = inputs(combiner, operands)?;
    let dims = window_counts(window, inputs[0])?;
    Ok(inputs.iter().map(|input| input.with_dims(&dims)).collect())
}

pub(super) fn scan(axis: usize, combiner: &Function, operands: Operands) -> Rule<Types> {
    let inputs = inputs(combiner, operands)?;
    ensure!(axis < inputs[0].rank(), "there is no axis {axis}");
    Ok(cloned(inputs))
}

pub(super) fn select_and_scatter(
    window: &[WindowAxis],
    select: &Function,
    scatter: &Function,
    [operand, source, initial]: [&TensorType; 3],
) -> Rule {
    let expected = operand.with_dims(&window_counts(window, operand)?);
    ensure!(*source == expected, "the source must be {expected} (C1, C2)");
    ensure!(
        is_scalar(initial, operand.element),
        "the initial value must be a scalar of the array's type (C3)"
    );
    ensure!(
        window.iter().all(|axis| axis.base_dilation == 1 && axis.window_dilation == 1),
        "the window is dilated"
    );
    scalar_signature("selector", select, repeat_n(operand.element, 2), once(ElementType::Bool))?;
    combiner_signature(scatter, &[operand])?;
    Ok(operand.clone())
}

fn window_counts(window: &[WindowAxis], input: &TensorType) -> Rule<Dims> {
    ensure!(window.len() == input.rank(), "the window must have an entry for each axis (C4)");
    ensure!(window.iter().all(|axis| axis.size > 0), "the window is empty (C5)");
    ensure!(window.iter().all(|axis| !axis.reversed), "only a convolution's window can be reversed");
    let axes = window.iter().zip(&input.dims);
    let counts = axes.clone().map(|(axis, &size)| window_count(axis, size)).collect::<Rule<_>>()?;
    bound_reach(axes.map(|(axis, &size)| window_reach(axis, size)))?;
    Ok(counts)
}

pub(super) fn window_reach(axis: &WindowAxis, size: usize) -> i128 {
    reach(&axis.padding(), size).max(axis.stride.max(axis.span()) as i128)
}

pub(super) fn window_count(axis: &WindowAxis, size: usize) -> Rule<usize> {
    let steps = [axis.stride, axis.base_dilation, axis.window_dilation];
    ensure!(
        steps.iter().all(|step| (1..=MAX_ELEMENTS).contains(step)),
        "the stride and dilations {steps:?} must be from 1 to 2^{}",
        MAX_ELEMENTS.ilog2()
    );
    ensure!(axis.span() <= MAX_ELEMENTS, "the window spans more than 2^{} elements", MAX_ELEMENTS.ilog2());
    padded_size(&axis.padding(), size)?;
    Ok(axis.output_size(size))
}

pub(super) fn sort(axis: usize, comparator: &Function, operands: Operands) -> Rule<Types> {
    ensure!(!operands.is_empty(), "there must be an operand (C1)");
    ensure!(same_shapes(operands), "the arrays must have one shape (C3)");
    ensure!(axis < operands[0].rank(), "there is no axis {axis} (C4)");
    let pairs = operands.iter().flat_map(|ty| [ty.element; 2]);
    scalar_signature("comparator", comparator, pairs, once(ElementType::Bool))?;
    Ok(cloned(operands))
}

pub(super) fn top_k(k: usize, [operand]: [&TensorType; 1]) -> Rule<Types> {
    ensure!(!operand.element.is_complex(), "not defined on {}", operand.element);
    let mut values = operand.clone();
    let Some(size) = values.dims.last_mut() else { return Err("there must be an axis".to_owned()) };
    ensure!(k <= *size, "the last axis has fewer than {k} elements");
    ensure!(*size <= i32::MAX as usize, "positions along the last axis do not fit i32");
    *size = k;
    let positions = values.with_element(ElementType::I32);
    Ok(smallvec![values, positions])
}
