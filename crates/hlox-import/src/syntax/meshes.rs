//! Arrays of devices, by which both formats can spell the groups of a collective.

use hlox_ir::{MAX_RANK, row_major_strides, select_axes};
use hlox_spmd::Grid;

use crate::error::{Result, ensure};

pub fn device_count(dims: &[usize]) -> Result<usize> {
    let count = dims.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
    ensure!(
        (1..=Grid::MAX_DEVICES).contains(&count) && dims.len() <= MAX_RANK,
        "the devices are none, or more than the limit of {}",
        Grid::MAX_DEVICES
    );
    Ok(count)
}

/// The row-major positions in an array of shape `dims`, in the order that its transpose has them.
pub fn transposed_positions(dims: &[usize], permutation: &[usize]) -> Result<Vec<i64>> {
    let (count, rank) = (device_count(dims)?, dims.len());
    ensure!(
        permutation.len() == rank && (0..rank).all(|axis| permutation.contains(&axis)),
        "{permutation:?} does not list each axis of the devices once"
    );
    let (strides, sizes) = (row_major_strides(dims), select_axes(dims, permutation));
    let steps = row_major_strides(&sizes);
    let position = |index: usize| {
        (0..rank).map(|axis| index / steps[axis] % sizes[axis] * strides[permutation[axis]]).sum::<usize>()
            as i64
    };
    Ok((0..count).map(position).collect())
}
