//! Questions that rules ask about the values built so far.

use hlox_ir::{BinaryOp, Dims, ElementType, Function, Op, Scalar, UnaryOp, Value};

/// Leaves a rule early, with `?`, unless `condition` holds.
pub(crate) fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// A value that repeats `source`, which has no axis of size 1, along the axes not in `axes`.
pub(crate) struct Spread {
    pub source: Value,
    /// Where the source's axes are. They ascend.
    pub axes: Dims,
}

pub(crate) trait Query {
    /// The op that gives `x`, and its operands.
    fn definition(&self, x: Value) -> Option<(&Op, &[Value])>;

    /// The one value of a splat constant.
    fn splat_value(&self, x: Value) -> Option<Scalar>;

    /// The one value of a splat constant of an integer type or `Bool`.
    fn integer(&self, x: Value) -> Option<i128>;

    /// `x` as a broadcast in its simplest form, which is a reshape if it only adds axes of size 1.
    fn spread(&self, x: Value) -> Option<Spread>;

    /// The value whose elements `x` has in another shape; otherwise `x`.
    fn unreshaped(&self, x: Value) -> Value;

    /// Whether the function has only elementwise ops and splats, so that it can take whole arrays.
    fn is_elementwise(&self) -> bool;

    /// How often each value is an operand or a result.
    fn count_uses(&self) -> Vec<usize>;
}

impl Query for Function {
    fn definition(&self, x: Value) -> Option<(&Op, &[Value])> {
        self.producer(x).map(|node| (&node.op, &node.operands[..]))
    }

    fn splat_value(&self, x: Value) -> Option<Scalar> {
        self.constant(x)?.splat_value()
    }

    fn integer(&self, x: Value) -> Option<i128> {
        self.splat_value(x)
            .filter(|value| matches!(value, Scalar::Bool(_) | Scalar::Integer(_)))
            .map(Scalar::to_i128)
    }

    fn spread(&self, x: Value) -> Option<Spread> {
        let dims = &self.ty(x).dims;
        let (source, axes) = match self.definition(x)? {
            (Op::Broadcast { axes, .. }, &[source]) => (source, axes.clone()),
            (Op::Reshape { .. }, &[source]) => (source, long_axes(dims)),
            _ => return None,
        };
        let sizes = &self.ty(source).dims;
        let simplest =
            axes.is_sorted() && !sizes.contains(&1) && axes.iter().map(|&axis| &dims[axis]).eq(sizes);
        simplest.then_some(Spread { source, axes })
    }

    fn unreshaped(&self, x: Value) -> Value {
        match self.definition(x) {
            Some((Op::Reshape { .. }, &[source])) => source,
            _ => x,
        }
    }

    fn count_uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.value_count()];
        self.nodes()
            .iter()
            .flat_map(|node| &node.operands)
            .chain(self.results())
            .for_each(|x| uses[x.number()] += 1);
        uses
    }

    fn is_elementwise(&self) -> bool {
        self.nodes().iter().all(|node| match &node.op {
            Op::Constant(literal) => literal.is_splat(),
            op => op.is_elementwise(),
        })
    }
}

/// Whether the type has a zero. The one that has none has no sign either.
pub(crate) fn has_zero(element: ElementType) -> bool {
    element != ElementType::F8E8M0FNU
}

/// The axes whose size is not 1.
pub(crate) fn long_axes(dims: &[usize]) -> Dims {
    (0..dims.len()).filter(|&axis| dims[axis] != 1).collect()
}

/// Whether the op only says where its operands' elements go.
pub(crate) fn is_view(op: &Op) -> bool {
    matches!(
        op,
        Op::Broadcast { .. }
            | Op::Reshape { .. }
            | Op::Transpose { .. }
            | Op::Reverse { .. }
            | Op::Slice { .. }
            | Op::Pad(_)
            | Op::Concatenate { .. }
            | Op::DynamicSlice { .. }
            | Op::Gather(_)
    )
}

/// Whether the op makes an array from nothing, at no cost.
pub(crate) fn is_leaf(op: &Op) -> bool {
    matches!(op, Op::Constant(_) | Op::Iota { .. })
}

/// Whether the op is elementwise, and about one instruction.
pub(crate) fn is_cheap(op: &Op) -> bool {
    use BinaryOp::{Atan2, Divide, Power, Remainder};
    use UnaryOp::{Abs, IsFinite, Negate, Not, Sign};
    match op {
        Op::Unary(op) => matches!(op, Abs | IsFinite | Negate | Not | Sign),
        Op::Binary(op) => !matches!(op, Atan2 | Divide | Power | Remainder),
        _ => op.is_elementwise(),
    }
}
