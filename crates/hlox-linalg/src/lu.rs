//! The LU factorisation with partial pivoting. As in LAPACK, a zero pivot is no failure.

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, MatMut, Par};
use hlox_runtime::{Scratch, with_list};

use crate::Outcome;
use crate::arrays::Arrays;
use crate::matrix::{Matrix, columns};
use crate::number::Number;
use crate::parallel::for_column_blocks;
use crate::triangular::solve_lower;

const WIDEST_UNBLOCKED: usize = 16;

pub fn run<T: Number>(arrays: &mut Arrays) -> Outcome {
    let mut a = Matrix::<T>::copy_of(arrays.matrix())?;
    let mut pivots = Scratch::new(arrays.rows.min(arrays.columns))?;
    factorise(a.view_mut(), &mut pivots)?;
    arrays.write_matrix::<T>(0, a.view());
    arrays.write_vector(1, pivots.iter().map(|&pivot| pivot as i32));
    arrays.write_vector(2, 0_i32..);
    swap_all(arrays.output::<i32>(2), &pivots);
    Ok(())
}

/// Splits the columns in two, so that nearly all the work is in matrix products.
fn factorise<T: Number>(mut a: MatMut<T>, pivots: &mut [usize]) -> Outcome {
    if a.ncols() <= WIDEST_UNBLOCKED || pivots.len() <= 1 {
        // With one pivot and more columns than this, there is a single row, and nothing to do to it.
        with_list(columns(a).take(WIDEST_UNBLOCKED), |columns| factorise_unblocked(columns, pivots));
        return Ok(());
    }
    let half = pivots.len() / 2;
    let (mut left, mut right) = a.rb_mut().split_at_col_mut(half);
    let (first_pivots, later_pivots) = pivots.split_at_mut(half);
    factorise(left.rb_mut(), first_pivots)?;

    let ((corner, below), first_pivots) = (left.rb().split_at_row(half), &*first_pivots);
    for_column_blocks(right.rb_mut(), left.nrows() * half, &|_, mut block| {
        swap_rows(block.rb_mut(), first_pivots);
        let (mut top, bottom) = block.split_at_row_mut(half);
        solve_lower(corner, Conj::No, true, top.rb_mut())?;
        matmul(bottom, Accum::Add, below, top.rb(), T::real(-1.0), Par::Seq);
        Ok(())
    })?;

    factorise(right.get_mut(half.., ..), later_pivots)?;
    swap_rows(left.get_mut(half.., ..), later_pivots);
    later_pivots.iter_mut().for_each(|pivot| *pivot += half);
    Ok(())
}

fn factorise_unblocked<T: Number>(columns: &mut [&mut [T]], pivots: &mut [usize]) {
    for (step, pivot) in pivots.iter_mut().enumerate() {
        *pivot = step + position_of_largest(columns[step][step..].iter().map(|element| element.size()));
        columns.iter_mut().for_each(|column| column.swap(step, *pivot));
        let (done, rest) = columns.split_at_mut(step + 1);
        let (top, multipliers) = done[step].split_at_mut(step + 1);
        divide(multipliers, top[step]);
        for column in rest {
            let factor = column[step];
            column[step + 1..]
                .iter_mut()
                .zip(&*multipliers)
                .for_each(|(element, &by)| *element -= by * factor);
        }
    }
}

/// Of equal sizes, the first.
pub fn position_of_largest(sizes: impl Iterator<Item = f64>) -> usize {
    sizes.enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(0, |best| best.0)
}

fn divide<T: Number>(values: &mut [T], divisor: T) {
    let size = divisor.size();
    if size == 0.0 {
        return;
    }
    if T::IS_REAL {
        values.iter_mut().for_each(|value| *value /= divisor);
    } else {
        // Complex division squares its divisor, which could overflow.
        let inverse = (divisor.widen() / size).inv();
        values.iter_mut().for_each(|value| *value = T::narrow(value.widen() / size * inverse));
    }
}

fn swap_rows<T: Number>(a: MatMut<T>, pivots: &[usize]) {
    columns(a).for_each(|column| swap_all(column, pivots));
}

fn swap_all<T>(values: &mut [T], pivots: &[usize]) {
    pivots.iter().enumerate().for_each(|(position, &pivot)| values.swap(position, pivot));
}
