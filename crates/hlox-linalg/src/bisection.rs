//! Singular values without vectors, by bisection on the bidiagonal form.
//!
//! Each value is found alone, so there is one in every vector lane, and threads can share them.

use std::convert::Infallible;

use faer::linalg::svd::bidiag::{bidiag_in_place, bidiag_in_place_scratch};
use faer::traits::pulp::{Arch, Simd, WithSimd};
use faer::{MatMut, Par};
use hlox_runtime::Scratch;

use crate::Outcome;
use crate::matrix::Matrix;
use crate::number::Number;
use crate::parallel::for_column_blocks;
use crate::workspace::with_workspace;

/// Enough values at once to hide the latency of a division.
const LANES: usize = 32;
/// Squares vanish not far below this, so a smaller value is given as 0.
const LEAST_VALUE: f64 = 1e-150;
/// Moves a pivot off zero, so that a value equal to the trial counts as one, however often it repeats.
const TIE_BREAK: f64 = 1e-152;

/// Finds the singular values, in descending order, of a normalised matrix that is not wide.
pub fn singular_values<T: Number>(a: MatMut<T>, values: &mut [T]) -> Outcome {
    let squares: &[f64] = &bidiagonal_squares(a)?;
    // Single precision leaves out 29 bits, of which three are found for the sake of rounding.
    let last_bit = if size_of::<T::Part>() == size_of::<f32>() { 26 } else { 0 };
    let count = values.len();
    let row = MatMut::from_row_major_slice_mut(values, 1, count);
    for_column_blocks(row, 32 * squares.len(), &|first, mut block| {
        for start in (0..block.ncols()).step_by(LANES) {
            let found = Arch::new().dispatch(Bisection { squares, first: first + start, last_bit });
            (start..block.ncols()).zip(found).for_each(|(column, value)| block[(0, column)] = T::real(value));
        }
        Ok(())
    })
}

/// The squared magnitudes of the bidiagonal form, from the two diagonals in turn. None is zero.
fn bidiagonal_squares<T: Number>(mut a: MatMut<T>) -> Outcome<Scratch<f64>> {
    let (rows, columns) = a.shape();
    let mut squares = Scratch::new(2 * columns - 1)?;
    let (mut left, mut right) = (Matrix::zeros(1, columns)?, Matrix::zeros(1, columns - 1)?);
    with_workspace(bidiag_in_place_scratch::<T>(rows, columns, Par::Seq, Default::default()), |stack| {
        bidiag_in_place(a.as_mut(), left.view_mut(), right.view_mut(), Par::Seq, stack, Default::default());
        Ok::<_, Infallible>(())
    })?;
    for (step, square) in squares.iter_mut().enumerate() {
        *square = a[(step / 2, step.div_ceil(2))].widen().norm_sqr().max(f64::MIN_POSITIVE);
    }
    Ok(squares)
}

/// The values from the `first` greatest on, each found a bit at a time.
///
/// They and their negatives are the eigenvalues of the matrix that has the bidiagonal form's
/// elements on both sides of a zero diagonal. Less `x` times the identity, it has a negative pivot for
/// each eigenvalue below `x`.
struct Bisection<'a> {
    squares: &'a [f64],
    first: usize,
    last_bit: u32,
}

impl WithSimd for Bisection<'_> {
    type Output = [f64; LANES];

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let Self { squares, first, last_bit } = self;
        let mut values = [0.0_f64; LANES];
        for bit in (last_bit..63).rev() {
            let trials = values.map(|value| f64::from_bits(value.to_bits() | 1 << bit));
            let (mut pivots, mut at_least) = (trials.map(|trial| -trial), [0_usize; LANES]);
            for &square in squares {
                for lane in 0..LANES {
                    pivots[lane] = -trials[lane] - square / pivots[lane] + TIE_BREAK;
                    at_least[lane] += usize::from(pivots[lane] >= 0.0);
                }
            }
            for lane in (0..LANES).filter(|&lane| at_least[lane] > first + lane) {
                values[lane] = trials[lane];
            }
        }
        values.map(|value| if value < LEAST_VALUE { 0.0 } else { value })
    }
}
