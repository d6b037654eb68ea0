//! Shorthand for the nodes that expansions are made of.

use hlox_ir::{
    BinaryOp, Builder, Dims, Direction, ElementType, Literal, Op, Region, Scalar, TensorType, Value, Values,
};
use smallvec::smallvec;

use crate::error::{Result, ensure};

pub trait Build {
    /// Adds an op that has one result.
    fn one(&mut self, op: Op, operands: &[Value]) -> Result<Value>;
    fn type_of(&self, value: Value) -> TensorType;

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Result<Value> {
        self.one(Op::Binary(op), &[a, b])
    }

    fn compare(&mut self, direction: Direction, a: Value, b: Value) -> Result<Value> {
        self.one(Op::Compare { direction, total_order: false }, &[a, b])
    }

    fn splat(&mut self, ty: TensorType, value: Scalar) -> Result<Value> {
        ty.check()?;
        self.one(Op::Constant(Literal::splat(ty, value)), &[])
    }

    fn integer(&mut self, ty: TensorType, value: i128) -> Result<Value> {
        self.splat(ty, Scalar::Integer(value))
    }

    fn convert(&mut self, value: Value, element: ElementType) -> Result<Value> {
        if self.type_of(value).element == element {
            Ok(value)
        } else {
            self.one(Op::Convert(element), &[value])
        }
    }

    fn bitcast(&mut self, value: Value, element: ElementType) -> Result<Value> {
        if self.type_of(value).element == element {
            Ok(value)
        } else {
            self.one(Op::Bitcast(element), &[value])
        }
    }

    fn reshape(&mut self, value: Value, dims: &[usize]) -> Result<Value> {
        if self.type_of(value).dims[..] == *dims {
            return Ok(value);
        }
        self.one(Op::Reshape { dims: dims.into() }, &[value])
    }

    fn broadcast(&mut self, value: Value, dims: &[usize], axes: &[usize]) -> Result<Value> {
        self.one(Op::Broadcast { dims: dims.into(), axes: axes.into() }, &[value])
    }

    /// Broadcasts a scalar, and leaves any other value as it is.
    fn spread(&mut self, value: Value, dims: &[usize]) -> Result<Value> {
        if self.type_of(value).rank() == 0 && !dims.is_empty() {
            self.broadcast(value, dims, &[])
        } else {
            Ok(value)
        }
    }

    fn sum(&mut self, value: Value, axes: &[usize]) -> Result<Value> {
        let element = self.type_of(value).element;
        let zero = self.integer(TensorType::scalar(element), 0)?;
        self.one(
            Op::Reduce { axes: axes.into(), combiner: Region::binary(BinaryOp::Add, element)? },
            &[value, zero],
        )
    }

    /// The slices along the first axis, without that axis.
    fn unstack(&mut self, value: Value) -> Result<Values> {
        let ty = self.type_of(value);
        let row =
            |index| self.slice(value, 0, index, index + 1).and_then(|row| self.reshape(row, &ty.dims[1..]));
        (0..size_along(&ty, 0)?).map(row).collect()
    }

    /// The part from `start` to `limit` along one axis.
    fn slice(&mut self, value: Value, axis: usize, start: usize, limit: usize) -> Result<Value> {
        let mut limits = self.type_of(value).dims;
        let rank = limits.len();
        ensure!(axis < rank, "a tensor of rank {rank} has no axis {axis}");
        let mut starts: Dims = smallvec![0; rank];
        (starts[axis], limits[axis]) = (start, limit);
        self.one(Op::Slice { starts, limits, strides: smallvec![1; rank] }, &[value])
    }
}

impl Build for Builder {
    fn one(&mut self, op: Op, operands: &[Value]) -> Result<Value> {
        Ok(self.add(op, operands)?[0])
    }

    fn type_of(&self, value: Value) -> TensorType {
        self.ty(value).clone()
    }
}

pub fn size_along(ty: &TensorType, axis: usize) -> Result<usize> {
    ensure!(axis < ty.rank(), "{ty} has no axis {axis}");
    Ok(ty.dims[axis])
}
