//! Shorthand for the ops that collectives are spelt with.

use hlox_ir::{
    BinaryOp, Builder, Dims, Direction, ElementType, Literal, Op, Region, Scalar, TensorType, UnaryOp, Value,
};

use super::Tracer;
use crate::error::Result;
use crate::graph::Id;
use crate::spread::Spread;

pub(super) fn zeros(ty: &TensorType) -> Op {
    if ty.element == ElementType::Token {
        Op::AfterAll
    } else {
        Op::Constant(Literal::splat_bits(ty.clone(), 0))
    }
}

/// The value that the combiner leaves every other unchanged with, if it is known to have one.
fn identity(combiner: &Region, element: ElementType) -> Option<Scalar> {
    match combiner.sole_op()? {
        BinaryOp::And => Some(Scalar::from_bits(element, element.mask())),
        op => op.identity(element),
    }
}

/// The combiner for pairs of a value and whether there is one. Nothing is then an identity.
fn optional(combiner: &Region, element: ElementType) -> Result<Region> {
    let types = [element, ElementType::Bool, element, ElementType::Bool];
    let mut builder = Builder::new(types.map(TensorType::scalar));
    let [a, has_a, b, has_b] = [0, 1, 2, 3].map(|position| builder.parameter(position));
    let mut one = |op: Op, operands: &[Value]| builder.add(op, operands).map(|results| results[0]);
    let both = one(Op::Call(combiner.clone()), &[a, b])?;
    let with_a = one(Op::Select, &[has_b, both, a])?;
    let results = [one(Op::Select, &[has_a, with_a, b])?, one(Op::Binary(BinaryOp::Or), &[has_a, has_b])?];
    Ok(builder.finish(&results))
}

impl Tracer<'_> {
    pub(super) fn integer(&mut self, element: ElementType, value: usize) -> Result<Id> {
        self.one(Op::Constant(Literal::scalar(element, Scalar::Integer(value as i128))), &[])
    }

    pub(super) fn zeros_like(&mut self, id: Id) -> Result<Id> {
        self.one(zeros(self.ty(id)), &[])
    }

    pub(super) fn reshape(&mut self, id: Id, dims: &[usize]) -> Result<Id> {
        if self.ty(id).dims[..] == *dims {
            Ok(id)
        } else {
            self.one(Op::Reshape { dims: dims.into() }, &[id])
        }
    }

    pub(super) fn not(&mut self, flag: Id) -> Result<Id> {
        self.one(Op::Unary(UnaryOp::Not), &[flag])
    }

    /// `flag`, but false wherever `mask` is.
    pub(super) fn masked(&mut self, flag: Id, mask: Option<Id>) -> Result<Id> {
        mask.map_or(Ok(flag), |mask| self.one(Op::Binary(BinaryOp::And), &[flag, mask]))
    }

    pub(super) fn compare(&mut self, direction: Direction, a: Id, b: Id) -> Result<Id> {
        self.one(Op::Compare { direction, total_order: false }, &[a, b])
    }

    /// Selects by a scalar.
    pub(super) fn choose(&mut self, flag: Id, then: Id, otherwise: Id) -> Result<Id> {
        if then == otherwise || self.ty(then).element == ElementType::Token {
            return Ok(then);
        }
        let flags =
            self.one(Op::Broadcast { dims: self.ty(then).dims.clone(), axes: Dims::new() }, &[flag])?;
        self.one(Op::Select, &[flags, then, otherwise])
    }

    /// Combines the rows of `rows`, or those that the vector `present` marks.
    pub(super) fn fold_rows(&mut self, rows: Id, combiner: &Region, present: Option<Id>) -> Result<Id> {
        let TensorType { element, dims } = self.ty(rows).clone();
        if let (None, Some(identity)) = (present, identity(combiner, element)) {
            let initial = self.one(Op::Constant(Literal::scalar(element, identity)), &[])?;
            return self.one(
                Op::Reduce { axes: [0].into_iter().collect(), combiner: combiner.clone() },
                &[rows, initial],
            );
        }
        let present = match present {
            Some(flags) => self.one(Op::Broadcast { dims, axes: [0].into_iter().collect() }, &[flags])?,
            None => self
                .one(Op::Constant(Literal::splat_bits(TensorType::new(ElementType::Bool, &dims), 1)), &[])?,
        };
        let operands = [rows, present, self.integer(element, 0)?, self.integer(ElementType::Bool, 0)?];
        let op = Op::Reduce { axes: [0].into_iter().collect(), combiner: optional(combiner, element)? };
        Ok(self.apply(op, &operands, None, Spread::UNIFORM)?[0])
    }

    /// Lays the rows of `rows` side by side, with `tiles` of them along each axis.
    pub(super) fn join_rows(&mut self, rows: Id, tiles: &[usize]) -> Result<Id> {
        let dims = Dims::from(&self.ty(rows).dims[1..]);
        let mut split: Dims = tiles.iter().copied().filter(|&count| count > 1).collect();
        let (mut permutation, mut outer) = (Dims::new(), 0..split.len());
        for (axis, &count) in tiles.iter().enumerate() {
            permutation.extend((count > 1).then(|| outer.next()).flatten());
            permutation.push(split.len() + axis);
        }
        split.extend_from_slice(&dims);
        let mut rows = self.reshape(rows, &split)?;
        if !permutation.is_sorted() {
            rows = self.one(Op::Transpose { permutation }, &[rows])?;
        }
        self.reshape(rows, &dims.iter().zip(tiles).map(|(size, count)| size * count).collect::<Dims>())
    }
}
