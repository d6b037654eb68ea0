//! Rules for products, transforms and factorisations.

use super::reduction::{window_count, window_reach};
use super::views::bound_reach;
use super::{MAX_ELEMENTS, Rule, are_distinct, is_countable};
use crate::{
    Convolution, ConvolutionAxes, Dims, DotDims, ElementType, FftKind, TensorType, TriangularSolve,
    select_axes,
};

pub(super) fn dot(dims: &DotDims, element: ElementType, [lhs, rhs]: [&TensorType; 2]) -> Rule {
    ensure!(element != ElementType::Token, "the result cannot be a token");
    let DotDims { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting } = dims;
    for (ty, batch, contracting) in [(lhs, lhs_batch, lhs_contracting), (rhs, rhs_batch, rhs_contracting)] {
        ensure!(
            are_distinct(batch.iter().chain(contracting), ty.rank()),
            "{batch:?} and {contracting:?} are not distinct axes of {ty} (C3 to C8)"
        );
    }
    let mut result = select_axes(&lhs.dims, lhs_batch);
    ensure!(
        result == select_axes(&rhs.dims, rhs_batch),
        "the batch axes {lhs_batch:?} and {rhs_batch:?} differ in size (C1, C9)"
    );
    ensure!(
        select_axes(&lhs.dims, lhs_contracting) == select_axes(&rhs.dims, rhs_contracting),
        "the contracting axes {lhs_contracting:?} and {rhs_contracting:?} differ in size (C2, C10)"
    );
    result.extend(select_axes(&lhs.dims, &dims.lhs_free(lhs.rank())));
    result.extend(select_axes(&rhs.dims, &dims.rhs_free(rhs.rank())));
    bound_work(&result, &select_axes(&lhs.dims, lhs_contracting))?;
    Ok(TensorType { element, dims: result })
}

/// A product's loops run over its results and their terms together, which must be countable.
fn bound_work(results: &[usize], terms: &[usize]) -> Rule<()> {
    ensure!(
        is_countable(results.iter().chain(terms)),
        "it is past the limit of 2^{} multiplications",
        MAX_ELEMENTS.ilog2()
    );
    Ok(())
}

pub(super) fn convolution(convolution: &Convolution, [lhs, rhs]: [&TensorType; 2]) -> Rule {
    let Convolution { input, kernel, output, window, element, .. } = convolution;
    let rank = lhs.rank();
    ensure!(*element != ElementType::Token, "the result cannot be a token");
    ensure!(rhs.rank() == rank, "the operands must have one rank (C1)");
    ensure!(window.len() + 2 == rank, "the window must have an entry for each spatial axis (C2)");
    for (role, ConvolutionAxes { batch, feature, spatial }) in
        [("input", input), ("kernel", kernel), ("output", output)]
    {
        ensure!(
            spatial.len() + 2 == rank && are_distinct(spatial.iter().chain([batch, feature]), rank),
            "{batch}, {feature} and {spatial:?} do not permute the {role}'s axes (C13, C18, C20)"
        );
    }
    groups(convolution, lhs, rhs)?;
    let mut dims = Dims::from_elem(0, rank);
    dims[output.batch] = lhs.dims[input.batch] / convolution.batch_groups;
    dims[output.feature] = rhs.dims[kernel.batch];
    for (spatial, axis) in window.iter().enumerate() {
        ensure!(
            axis.size == rhs.dims[kernel.spatial[spatial]],
            "the window's size {} is not the kernel's",
            axis.size
        );
        dims[output.spatial[spatial]] = window_count(axis, lhs.dims[input.spatial[spatial]])?;
    }
    let spatial = window.iter().zip(&input.spatial).map(|(axis, &own)| window_reach(axis, lhs.dims[own]));
    bound_reach(spatial.chain([input.batch, input.feature].map(|axis| lhs.dims[axis] as i128)))?;
    let mut terms = rhs.dims.clone();
    terms.remove(kernel.batch);
    bound_work(&dims, &terms)?;
    Ok(TensorType { element: *element, dims })
}

fn groups(convolution: &Convolution, lhs: &TensorType, rhs: &TensorType) -> Rule<()> {
    let &Convolution { ref input, ref kernel, feature_groups, batch_groups, .. } = convolution;
    ensure!(
        feature_groups.min(batch_groups) == 1,
        "of {feature_groups} feature groups and {batch_groups} batch groups, the lesser must be 1 (C21 to C23)"
    );
    let (batch, features) = (lhs.dims[input.batch], lhs.dims[input.feature]);
    ensure!(
        batch.is_multiple_of(batch_groups),
        "a batch of {batch} does not make {batch_groups} groups (C10)"
    );
    let (per_group, outputs) = (rhs.dims[kernel.feature], rhs.dims[kernel.batch]);
    ensure!(
        per_group.checked_mul(feature_groups) == Some(features),
        "{features} input features are not {feature_groups} groups of {per_group} (C11, C14)"
    );
    let groups = feature_groups * batch_groups;
    ensure!(
        outputs.is_multiple_of(groups),
        "{outputs} output features do not make {groups} groups (C15, C16)"
    );
    Ok(())
}

pub(super) fn fft(kind: FftKind, lengths: &[usize], [operand]: [&TensorType; 1]) -> Rule {
    let rank = operand.rank();
    ensure!((1..=rank.min(3)).contains(&lengths.len()), "cannot transform {} axes (C1, C3)", lengths.len());
    let element = operand.element;
    let full = [&operand.dims[..rank - lengths.len()], lengths].concat();
    let mut half = full.clone();
    half[rank - 1] = if full[rank - 1] == 0 { 0 } else { full[rank - 1] / 2 + 1 };
    let (from, to, result) = match kind {
        FftKind::Forward | FftKind::Inverse => (&full, &full, element.is_complex().then_some(element)),
        FftKind::RealForward => (&full, &half, element.complex()),
        FftKind::RealInverse => (&half, &full, element.is_complex().then_some(element.real())),
    };
    ensure!(
        operand.dims[..] == from[..],
        "with lengths {lengths:?} the operand must have shape {from:?} (C4, C5)"
    );
    result.map(|result| TensorType::new(result, to)).ok_or_else(|| format!("not defined on {element} (C2)"))
}

/// The size of the square matrices in the last two axes.
fn matrix_size(a: &TensorType) -> Rule<usize> {
    ensure!(a.element.is_float() || a.element.is_complex(), "not defined on {}", a.element);
    match a.dims[..] {
        [.., rows, columns] if rows == columns => Ok(rows),
        _ => Err(format!("the last two axes of {a} are not a square matrix (C2, C3)")),
    }
}

pub(super) fn cholesky([a]: [&TensorType; 1]) -> Rule {
    matrix_size(a).map(|_| a.clone())
}

pub(super) fn triangular_solve(solve: &TriangularSolve, [a, b]: [&TensorType; 2]) -> Rule {
    let (size, batch) = (matrix_size(a)?, a.rank() - 2);
    ensure!(a.element == b.element && a.rank() == b.rank(), "the element types or ranks differ (C1, C2)");
    ensure!(a.dims[..batch] == b.dims[..batch], "the batch axes differ (C3)");
    let shared = batch + usize::from(!solve.left_side);
    ensure!(b.dims[shared] == size, "axis {shared} of the right-hand side must have size {size} (C3)");
    Ok(b.clone())
}
