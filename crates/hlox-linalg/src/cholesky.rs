//! The Cholesky factorisation.

use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, MatMut, Par};

use crate::arrays::Arrays;
use crate::matrix::for_each_below_diagonal;
use crate::number::Number;
use crate::parallel::for_column_blocks;
use crate::triangular::solve_lower;
use crate::workspace::with_workspace;
use crate::{Failure, Outcome};

/// Up to this size one thread is fastest.
const LARGEST_UNBLOCKED: usize = 512;
const PANEL: usize = 192;

/// Works in the result's upper triangle, which read by columns is the lower one that faer wants.
pub fn run<T: Number>(arrays: &mut Arrays, lower: bool) -> Outcome {
    let (size, a) = (arrays.rows, arrays.input::<T>(0));
    let factor = arrays.output::<T>(0);
    factor.copy_from_slice(a);
    if lower {
        for_each_below_diagonal(size, |row, column| factor[column * size + row] = a[row * size + column]);
    }
    match factorise(MatMut::from_column_major_slice_mut(factor, size, size)) {
        Ok(()) => {
            factor.iter_mut().step_by(size + 1).for_each(|diagonal| *diagonal = T::real(diagonal.widen().re))
        }
        // The other triangle is zero even then.
        Err(Failure::Numerical) => factor.fill(T::nan()),
        interrupted => return interrupted,
    }
    if lower {
        for_each_below_diagonal(size, |row, column| {
            factor[row * size + column] = factor[column * size + row]
        });
    }
    for (row, elements) in factor.chunks_exact_mut(size).enumerate() {
        elements[if lower { row + 1..size } else { 0..row }].fill(T::real(0.0));
    }
    Ok(())
}

/// Replaces the lower triangle by its factor, and spoils the upper one.
fn factorise<T: Number>(mut a: MatMut<T>) -> Outcome {
    while a.nrows() > LARGEST_UNBLOCKED {
        let (mut corner, _, mut panel, mut rest) = a.split_at_mut(PANEL, PANEL);
        factorise_unblocked(corner.rb_mut())?;
        solve_lower(corner.rb(), Conj::Yes, false, panel.rb_mut().transpose_mut())?;
        let panel = panel.rb();
        for_column_blocks(rest.rb_mut(), panel.nrows() * PANEL / 2, &|first, block| {
            let (lhs, rhs) = (panel.get(first.., ..), panel.subrows(first, block.ncols()).adjoint());
            matmul(block.get_mut(first.., ..), Accum::Add, lhs, rhs, T::real(-1.0), Par::Seq);
            Ok(())
        })?;
        a = rest;
    }
    factorise_unblocked(a)
}

fn factorise_unblocked<T: Number>(a: MatMut<T>) -> Outcome {
    let needs = cholesky_in_place_scratch::<T>(a.nrows(), Par::Seq, Default::default());
    with_workspace(needs, |stack| {
        cholesky_in_place(a, Default::default(), Par::Seq, stack, Default::default()).map(drop)
    })
}
