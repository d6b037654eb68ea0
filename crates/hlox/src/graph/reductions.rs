//! Ops that combine the elements along axes.

use super::Expr;
use super::tape::{Id, Step, Tape};
use crate::ir::{BinaryOp, Dims, Op, Region, Scalar};
use crate::{ElementType, TensorType};

fn identity(op: BinaryOp, element: ElementType) -> Scalar {
    match op {
        BinaryOp::Maximum => Scalar::lowest(element),
        BinaryOp::Minimum => Scalar::highest(element),
        op => Scalar::Integer((op == BinaryOp::Multiply).into()),
    }
}

impl Tape {
    fn reduce(&mut self, op: BinaryOp, x: Id, axes: &[usize]) -> Step<Id> {
        let element = self.with_axes("reduce", x, axes)?.element;
        if element.is_complex() && matches!(op, BinaryOp::Maximum | BinaryOp::Minimum) {
            return Err(self.refuse(op.name(), &[x], "complex numbers have no order"));
        }
        let mut axes = Dims::from_slice(axes);
        axes.sort_unstable();
        let initial = self.scalar(element, identity(op, element))?;
        self.one(Op::Reduce { axes, combiner: Region::binary(op, element)? }, &[x, initial])
    }
}

/// Reductions. Their axes are dropped; [`Expr::insert_axis`] brings one back.
impl Expr<'_> {
    /// The sum over `axes`, in this element type.
    #[track_caller]
    pub fn sum(self, axes: &[usize]) -> Self {
        self.map(|tape, x| tape.reduce(BinaryOp::Add, x, axes))
    }

    /// The product over `axes`.
    #[track_caller]
    pub fn product(self, axes: &[usize]) -> Self {
        self.map(|tape, x| tape.reduce(BinaryOp::Multiply, x, axes))
    }

    /// The greatest element over `axes`. Of booleans, whether any is true.
    #[track_caller]
    pub fn max(self, axes: &[usize]) -> Self {
        self.map(|tape, x| tape.reduce(BinaryOp::Maximum, x, axes))
    }

    /// The least element over `axes`. Of booleans, whether all are true.
    #[track_caller]
    pub fn min(self, axes: &[usize]) -> Self {
        self.map(|tape, x| tape.reduce(BinaryOp::Minimum, x, axes))
    }

    /// The mean over `axes`, of floats or complex numbers. Narrow floats are summed in `f32`.
    #[track_caller]
    pub fn mean(self, axes: &[usize]) -> Self {
        self.map(|tape, x| {
            let TensorType { element, dims } = tape.with_axes("mean", x, axes)?;
            if !element.real().is_float() {
                return Err(tape.refuse("mean", &[x], "`convert` it to a float first"));
            }
            let wide = element.max(ElementType::F32);
            let widened = tape.one(Op::Convert(wide), &[x])?;
            let sum = tape.reduce(BinaryOp::Add, widened, axes)?;
            let count =
                tape.scalar(wide, Scalar::Float(axes.iter().map(|&axis| dims[axis] as f64).product()))?;
            let mean = tape.elementwise(Op::Binary(BinaryOp::Divide), &[sum, count])?;
            tape.one(Op::Convert(element), &[mean])
        })
    }

    /// The running sum along `axis`, each element included.
    #[track_caller]
    pub fn cumsum(self, axis: usize) -> Self {
        self.map(|tape, x| {
            let element = tape.ty(x).element;
            let zero = tape.scalar(element, Scalar::Integer(0))?;
            tape.one(
                Op::Scan { axis, reverse: false, combiner: Region::binary(BinaryOp::Add, element)? },
                &[x, zero],
            )
        })
    }

    /// The `i32` position along `axis` of the first NaN, or else of the first greatest element.
    #[track_caller]
    pub fn argmax(self, axis: usize) -> Self {
        let is_greatest = self.eq(self.max(&[axis]).insert_axis(axis)) | self.ne(self);
        let positions = self.map(|tape, x| {
            let ty = tape.ty(x).with_element(ElementType::I32);
            tape.one(Op::Iota { ty, axis }, &[])
        });
        is_greatest.select(positions, i32::MAX).min(&[axis])
    }

    /// Exponentials that sum to 1 along `axis`.
    #[track_caller]
    pub fn softmax(self, axis: usize) -> Self {
        let exponentials = (self - self.max(&[axis]).insert_axis(axis)).exp();
        exponentials / exponentials.sum(&[axis]).insert_axis(axis)
    }

    /// The `k` greatest elements along the last axis, in descending order, and their `i32` positions.
    #[track_caller]
    pub fn top_k(self, k: usize) -> [Self; 2] {
        self.graph.several(&[self], |tape, operands| tape.add(Op::TopK { k }, operands))
    }
}
