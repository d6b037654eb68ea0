//! Ops that rearrange or pick elements.

use std::ops::Range;

use super::{Expr, Graph, Operand};
use crate::ir::{Dims, Gather, Op, Padding};

/// Ops that rearrange or pick elements. Axes count from 0.
impl<'g> Expr<'g> {
    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(self, dims: &[usize]) -> Self {
        self.apply(Op::Reshape { dims: dims.into() })
    }

    /// Axis `i` of the result is axis `permutation[i]` of this.
    #[track_caller]
    pub fn transpose(self, permutation: &[usize]) -> Self {
        self.apply(Op::Transpose { permutation: permutation.into() })
    }

    /// Repeats it along new leading axes, and along its axes of size 1.
    #[track_caller]
    pub fn broadcast_to(self, dims: &[usize]) -> Self {
        self.map(|tape, x| tape.broadcast(x, dims))
    }

    /// Adds an axis of size 1, which becomes `axis`.
    #[track_caller]
    pub fn insert_axis(self, axis: usize) -> Self {
        self.map(|tape, x| {
            let mut dims = tape.with_axes("insert_axis", x, axis.checked_sub(1).as_slice())?.dims;
            dims.insert(axis, 1);
            tape.one(Op::Reshape { dims }, &[x])
        })
    }

    /// The elements in the opposite order along `axis`.
    #[track_caller]
    pub fn reverse(self, axis: usize) -> Self {
        self.apply(Op::Reverse { axes: [axis][..].into() })
    }

    /// The positions in `range` along `axis`.
    #[track_caller]
    pub fn slice(self, axis: usize, range: Range<usize>) -> Self {
        self.map(|tape, x| {
            let mut limits = tape.with_axes("slice", x, &[axis])?.dims;
            let [mut starts, strides] = [0, 1].map(|each| Dims::from_elem(each, limits.len()));
            (starts[axis], limits[axis]) = (range.start, range.end);
            tape.one(Op::Slice { starts, limits, strides }, &[x])
        })
    }

    /// Adds `value` before and after each axis, as often as its pair says.
    #[track_caller]
    pub fn pad(self, edges: &[(i64, i64)], value: impl Operand<'g>) -> Self {
        let padding = edges.iter().map(|&(low, high)| Padding { low, high, interior: 0 }).collect();
        self.graph.one(&[self, value.beside(self)], |tape, operands| tape.one(Op::Pad(padding), operands))
    }

    /// The block of shape `sizes` that begins at the scalars `starts`, which are clamped so that it fits.
    #[track_caller]
    pub fn dynamic_slice(self, starts: &[Self], sizes: &[usize]) -> Self {
        let op = Op::DynamicSlice { sizes: sizes.into() };
        self.graph.one(&[&[self], starts].concat(), |tape, operands| tape.one(op, operands))
    }

    /// This, with `update` written at the scalars `starts`, which are clamped so that it fits.
    #[track_caller]
    pub fn dynamic_update_slice(self, update: Self, starts: &[Self]) -> Self {
        let operands = [&[self, update], starts].concat();
        self.graph.one(&operands, |tape, operands| tape.one(Op::DynamicUpdateSlice, operands))
    }

    /// Looks up `indices` along `axis`, whose place their axes take. An index out of range is clamped.
    #[track_caller]
    pub fn take(self, indices: Self, axis: usize) -> Self {
        self.graph.one(&[self, indices], |tape, operands| {
            let mut slice_sizes = tape.with_axes("take", operands[0], &[axis])?.dims;
            slice_sizes[axis] = 1;
            let (index_rank, one_axis) = (tape.ty(operands[1]).rank(), Dims::from_slice(&[axis]));
            let gather = Gather {
                offset_dims: (0..axis).chain(axis + index_rank..slice_sizes.len() + index_rank - 1).collect(),
                collapsed_slice_dims: one_axis.clone(),
                start_index_map: one_axis,
                index_vector_dim: index_rank,
                slice_sizes,
                ..Gather::default()
            };
            tape.one(Op::Gather(gather.into()), operands)
        })
    }
}

impl Graph {
    /// Joins `parts` along `axis`.
    #[track_caller]
    pub fn concatenate(&self, parts: &[Expr], axis: usize) -> Expr<'_> {
        self.one(parts, |tape, parts| tape.one(Op::Concatenate { axis }, parts))
    }
}
