//! Triangular systems.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place_with_conj, solve_unit_lower_triangular_in_place_with_conj,
};
use faer::{Conj, MatMut, MatRef, Par};

use crate::Outcome;
use crate::arrays::Arrays;
use crate::number::Number;
use crate::parallel::for_column_blocks;

/// `op(a) x = b`, or `x op(a) = b`. Only the named triangle of `a` is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Solve {
    pub left_side: bool,
    pub lower: bool,
    pub unit_diagonal: bool,
    pub transpose: bool,
    pub conjugate: bool,
}

pub fn run<T: Number>(arrays: &mut Arrays, solve: Solve) -> Outcome {
    let (rows, columns) = (arrays.rows, arrays.columns);
    let size = if solve.left_side { rows } else { columns };
    let (mut a, b) = (MatRef::from_row_major_slice(arrays.input::<T>(0), size, size), arrays.input(1));
    let x = arrays.output(0);
    x.copy_from_slice(b);
    let mut x = MatMut::from_row_major_slice_mut(x, rows, columns);

    // Every case is a lower system on the left, seen transposed or back to front.
    let transposed = solve.transpose == solve.left_side;
    if !solve.left_side {
        x = x.transpose_mut();
    }
    if transposed {
        a = a.transpose();
    }
    if solve.lower == transposed {
        (a, x) = (a.reverse_rows_and_cols(), x.reverse_rows_mut());
    }
    solve_lower(a, if solve.conjugate { Conj::Yes } else { Conj::No }, solve.unit_diagonal, x)
}

/// Replaces `x` by the solution of `a solution = x`.
pub fn solve_lower<T: Number>(a: MatRef<T>, conj: Conj, unit_diagonal: bool, x: MatMut<T>) -> Outcome {
    for_column_blocks(x, a.nrows().pow(2) / 2, &|_, block| {
        if unit_diagonal {
            solve_unit_lower_triangular_in_place_with_conj(a, conj, block, Par::Seq);
        } else {
            solve_lower_triangular_in_place_with_conj(a, conj, block, Par::Seq);
        }
        Ok(())
    })
}
