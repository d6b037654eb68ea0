//! Unitary reduction to Hessenberg form, which for a Hermitian matrix is tridiagonal.

use faer::MatMut;
use faer::reborrow::ReborrowMut;

use crate::Outcome;
use crate::arrays::Arrays;
use crate::householder::Reflector;
use crate::matrix::{Matrix, hermitian};
use crate::number::Number;

pub fn run<T: Number>(arrays: &mut Arrays) -> Outcome {
    let mut a = Matrix::<T>::copy_of(arrays.matrix())?;
    reduce(a.view_mut(), arrays.output(1))?;
    arrays.write_matrix::<T>(0, a.view());
    Ok(())
}

/// Leaves the reflectors below the subdiagonal. There is a scale for each row but the first.
pub fn reduce<T: Number>(mut a: MatMut<T>, scales: &mut [T]) -> Outcome {
    for (next, scale) in (1..).zip(scales) {
        let (done, mut rest) = a.rb_mut().split_at_col_mut(next);
        let reflector = Reflector::new(done.get_mut(next.., next - 1))?;
        reflector.apply_on_right(rest.rb_mut())?;
        reflector.apply_adjoint_on_left(rest.get_mut(next.., ..))?;
        *scale = reflector.scale;
    }
    Ok(())
}

/// An upper triangle is reduced from its far corner, as the lower one of the reversed matrix.
pub fn run_tridiagonal<T: Number>(arrays: &mut Arrays, lower: bool) -> Outcome {
    let (size, given) = (arrays.rows, arrays.matrix::<T>());
    let given = if lower { given } else { given.reverse_rows_and_cols() };
    let (mut a, scales) = (hermitian(given, true)?, arrays.output(3));
    reduce(a.view_mut(), scales)?;
    if !lower {
        scales.reverse();
    }
    a.view_mut().copy_from_strict_triangular_upper(given);
    (0..size).for_each(|row| a[(row, row)] = T::real(a[(row, row)].widen().re));

    let in_order = |count: usize| (0..count).map(move |step| if lower { step } else { count - 1 - step });
    arrays.write_matrix::<T>(0, if lower { a.view() } else { a.view().reverse_rows_and_cols() });
    arrays.write_vector::<T::Part>(1, in_order(size).map(|step| a[(step, step)].cast()));
    arrays.write_vector::<T::Part>(2, in_order(size - 1).map(|step| a[(step + 1, step)].cast()));
    Ok(())
}
