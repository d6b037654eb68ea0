//! QR factorisations, and the product of their reflectors.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};
use hlox_runtime::Scratch;

use crate::Outcome;
use crate::arrays::Arrays;
use crate::householder::{Reflector, apply_block, norm};
use crate::lu::position_of_largest;
use crate::matrix::Matrix;
use crate::number::Number;

/// How many reflectors are applied together, in the whole matrix and then within such a panel.
const PANELS: [usize; 2] = [64, 16];

pub fn run<T: Number>(arrays: &mut Arrays) -> Outcome {
    let mut a = Matrix::<T>::copy_of(arrays.matrix())?;
    factorise(a.view_mut(), arrays.output(1))?;
    arrays.write_matrix::<T>(0, a.view());
    Ok(())
}

pub fn factorise<T: Number>(a: MatMut<T>, scales: &mut [T]) -> Outcome {
    factorise_in_panels(a, scales, &PANELS)
}

fn factorise_in_panels<T: Number>(mut a: MatMut<T>, scales: &mut [T], widths: &[usize]) -> Outcome {
    let Some((&width, narrower)) = widths.split_first() else {
        return scales
            .iter_mut()
            .enumerate()
            .try_for_each(|(step, scale)| eliminate(a.rb_mut(), step, scale));
    };
    for (first, scales) in (0..).step_by(width).zip(scales.chunks_mut(width)) {
        let (mut panel, rest) = a.rb_mut().get_mut(first.., first..).split_at_col_mut(scales.len());
        factorise_in_panels(panel.rb_mut(), scales, narrower)?;
        if rest.ncols() > 0 {
            apply_block(panel.rb(), scales, true, rest)?;
        }
    }
    Ok(())
}

/// Clears one column below the diagonal, and sets its reflector's `scale`.
fn eliminate<T: Number>(a: MatMut<T>, step: usize, scale: &mut T) -> Outcome {
    let (column, rest) = a.get_mut(step.., step..).split_at_col_mut(1);
    let reflector = Reflector::new(column.col_mut(0))?;
    *scale = reflector.scale;
    reflector.apply_adjoint_on_left(rest)
}

pub fn run_pivoted<T: Number>(arrays: &mut Arrays) -> Outcome {
    let (mut a, flags) = (Matrix::<T>::copy_of(arrays.matrix())?, arrays.input::<i32>(1));
    let mut order = Scratch::<i32>::new(arrays.columns)?;
    order.iter_mut().zip(1..).for_each(|(place, column)| *place = column);
    let mut swap = |a: &mut Matrix<T>, first, second| {
        faer::perm::swap_cols_idx(a.view_mut(), first, second);
        order.swap(first, second);
    };
    let mut fixed = 0;
    for column in (0..flags.len()).filter(|&column| flags[column] != 0) {
        swap(&mut a, fixed, column);
        fixed += 1;
    }
    for (step, scale) in arrays.output(2).iter_mut().enumerate() {
        if step >= fixed {
            let largest = position_of_largest(a.view().get(step.., step..).col_iter().map(norm));
            swap(&mut a, step, step + largest);
        }
        eliminate(a.view_mut(), step, scale)?;
    }
    arrays.write_matrix::<T>(0, a.view());
    arrays.output(1).copy_from_slice(&order);
    Ok(())
}

pub fn run_product<T: Number>(arrays: &mut Arrays) -> Outcome {
    let mut q = Matrix::identity(arrays.rows, arrays.columns)?;
    expand_product::<T>(arrays.matrix(), arrays.input(1), q.view_mut())?;
    arrays.write_matrix::<T>(0, q.view());
    Ok(())
}

/// Turns leading columns of the identity into those of the reflectors' product.
pub fn expand_product<T: Number>(stored: MatRef<T>, scales: &[T], mut q: MatMut<T>) -> Outcome {
    scales.chunks(PANELS[0]).enumerate().rev().try_for_each(|(number, scales)| {
        let first = number * PANELS[0];
        let panel = stored.get(first.., first..first + scales.len());
        apply_block(panel, scales, false, q.rb_mut().get_mut(first.., first..))
    })
}
