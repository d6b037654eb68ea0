//! Spreads work on a matrix over the threads, by blocks of columns. A stop is noticed between blocks.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use hlox_runtime::{check_stop, try_each};

use crate::Outcome;
use crate::matrix::Matrix;
use crate::number::Number;

/// The fewest multiply-adds that pay for a task.
const TASK_WORK: usize = 1 << 20;
/// Narrower blocks would spend too much of their time on reading the operand that all share.
const NARROWEST_BLOCK: usize = 96;

/// Calls `f(first_column, block)` on blocks that cover `matrix`. A column takes `work` multiply-adds.
pub fn for_column_blocks<T: Send + Sync>(
    matrix: MatMut<T>,
    work: usize,
    f: &(dyn Fn(usize, MatMut<T>) -> Outcome + Sync),
) -> Outcome {
    let (width, columns) =
        ((TASK_WORK / work.max(1)).max(1).next_multiple_of(NARROWEST_BLOCK), matrix.ncols());
    if columns < width + width / 2 {
        check_stop()?;
        return f(0, matrix);
    }
    let mut rest = Some(matrix);
    let blocks = (0..columns).step_by(width).map_while(|first| {
        let (block, after) = rest.take()?.split_at_col_mut(width.min(columns - first));
        rest = Some(after);
        Some((first, block))
    });
    try_each(blocks, |(first, block)| f(first, block))
}

pub fn large_product<T: Number>(lhs: MatRef<T>, rhs: MatRef<T>) -> Outcome<Matrix<T>> {
    let mut result = Matrix::zeros(lhs.nrows(), rhs.ncols())?;
    for_column_blocks(result.view_mut(), lhs.nrows() * lhs.ncols(), &|first, block| {
        let rhs = rhs.subcols(first, block.ncols());
        matmul(block, Accum::Replace, lhs, rhs, T::real(1.0), Par::Seq);
        Ok(())
    })?;
    Ok(result)
}
