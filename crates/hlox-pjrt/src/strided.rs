//! Host arrays with arbitrary strides, and copying them into dense row-major order.

use std::ops::Range;

use hlox::TensorType;
use hlox::ir::row_major_strides;
use smallvec::SmallVec;

use crate::error::{Error, Result};

/// The side of the squares in which a transposed array is copied, so that both ends stay in cache.
const TILE: usize = 32;

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    /// In bytes.
    stride: isize,
}

/// An array as runs of `run` contiguous bytes, one at each point of `axes`.
pub struct Strided {
    axes: SmallVec<[Axis; 4]>,
    run: usize,
}

impl Strided {
    /// No strides at all mean row-major order.
    pub fn new(ty: &TensorType, byte_strides: &[isize]) -> Result<Self> {
        if byte_strides.is_empty() || ty.bytes() == 0 {
            return Ok(Self { axes: SmallVec::new(), run: ty.bytes() });
        }
        if byte_strides.len() != ty.rank() {
            return Err(Error::invalid(format!("{ty} cannot have the strides {byte_strides:?}")));
        }
        let axes = ty.dims.iter().zip(byte_strides).map(|(&size, &stride)| Axis { size, stride });
        let mut strided = Self { axes: axes.filter(|axis| axis.size > 1).collect(), run: ty.element.bytes() };
        while let Some(axis) = strided.axes.last().filter(|axis| axis.stride == strided.run as isize) {
            strided.run *= axis.size;
            strided.axes.pop();
        }
        Ok(strided)
    }

    /// A row-major array, seen with its axes in the order that `minor_to_major` stores them.
    pub fn permuted(ty: &TensorType, minor_to_major: &[i64]) -> Result<Self> {
        let rank = ty.rank();
        if minor_to_major.len() != rank || !(0..rank as i64).all(|axis| minor_to_major.contains(&axis)) {
            return Err(Error::invalid(format!("{ty} cannot have the layout {minor_to_major:?}")));
        }
        let strides = row_major_strides(&ty.dims);
        let order = minor_to_major.iter().rev().map(|&axis| axis as usize);
        let (dims, strides): (Vec<_>, Vec<_>) =
            order.map(|axis| (ty.dims[axis], (strides[axis] * ty.element.bytes()) as isize)).unzip();
        Self::new(&ty.with_dims(&dims), &strides)
    }

    pub fn is_dense(&self) -> bool {
        self.axes.is_empty()
    }

    /// The offsets, from the first element, of the bytes that hold the array.
    pub fn extent(&self) -> Range<isize> {
        self.axes.iter().fold(0..self.run as isize, |extent, axis| {
            let reach = (axis.size - 1) as isize * axis.stride;
            extent.start + reach.min(0)..extent.end + reach.max(0)
        })
    }

    /// Fills `dense` from `source`, which holds the bytes of [`Self::extent`].
    pub fn gather(&self, source: &[u8], dense: &mut [u8]) {
        self.gather_axes(&self.axes, source, -self.extent().start, dense);
    }

    /// The reverse of [`Self::gather`], for strides that are positive.
    pub fn scatter(&self, dense: &[u8], destination: &mut [u8]) {
        fn scatter_axes(axes: &[Axis], dense: &[u8], destination: &mut [u8]) {
            let Some((outer, inner)) = axes.split_first() else {
                return destination[..dense.len()].copy_from_slice(dense);
            };
            for (index, part) in dense.chunks_exact(dense.len() / outer.size).enumerate() {
                scatter_axes(inner, part, &mut destination[index * outer.stride as usize..]);
            }
        }
        scatter_axes(&self.axes, dense, destination);
    }

    fn gather_axes(&self, axes: &[Axis], source: &[u8], offset: isize, dense: &mut [u8]) {
        let plane = match *axes {
            [] => return dense.copy_from_slice(source),
            [columns] => [Axis { size: 1, stride: 0 }, columns],
            [rows, columns] => [rows, columns],
            [outer, ref inner @ ..] => {
                for (index, part) in dense.chunks_exact_mut(dense.len() / outer.size).enumerate() {
                    self.gather_axes(inner, source, offset + index as isize * outer.stride, part);
                }
                return;
            }
        };
        // With a constant length, each run is one move.
        match self.run {
            1 => gather_plane(plane, 1, source, offset, dense),
            2 => gather_plane(plane, 2, source, offset, dense),
            4 => gather_plane(plane, 4, source, offset, dense),
            8 => gather_plane(plane, 8, source, offset, dense),
            run => gather_plane(plane, run, source, offset, dense),
        }
    }
}

#[inline(always)]
fn gather_plane([rows, columns]: [Axis; 2], run: usize, source: &[u8], offset: isize, dense: &mut [u8]) {
    let tiles = |size: usize| (0..size).step_by(TILE).map(move |start| start..size.min(start + TILE));
    for tile_rows in tiles(rows.size) {
        for tile_columns in tiles(columns.size) {
            for row in tile_rows.clone() {
                for column in tile_columns.clone() {
                    let from = offset + row as isize * rows.stride + column as isize * columns.stride;
                    let to = (row * columns.size + column) * run;
                    dense[to..][..run].copy_from_slice(&source[from as usize..][..run]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use hlox::ElementType::U8;

    use super::*;

    fn gathered(strided: &Strided, len: usize) -> Vec<u8> {
        let source: Vec<u8> = (0..strided.extent().len() as u8).collect();
        let mut dense = vec![0; len];
        strided.gather(&source, &mut dense);
        dense
    }

    #[test]
    fn strides_may_be_negative_zero_or_gapped() {
        let strided = Strided::new(&TensorType::new(U8, &[2, 2, 2]), &[-4, 0, 2]).unwrap();
        assert_eq!(strided.extent(), -4..3);
        assert_eq!(gathered(&strided, 8), [4, 6, 4, 6, 0, 2, 0, 2]);
    }

    #[test]
    fn axes_of_one_element_do_not_matter() {
        assert!(Strided::new(&TensorType::new(U8, &[2, 1, 3]), &[3, 99, 1]).unwrap().is_dense());
    }

    #[test]
    fn a_layout_orders_the_axes() {
        let ty = TensorType::new(U8, &[2, 3]);
        assert_eq!(gathered(&Strided::permuted(&ty, &[0, 1]).unwrap(), 6), [0, 3, 1, 4, 2, 5]);
        assert!(Strided::permuted(&ty, &[1, 1]).is_err());
    }
}
