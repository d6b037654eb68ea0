//! Instructions. Unless it says otherwise, an op works lane by lane, on scalars and vectors alike.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{FunctionId, GpuOp, Kind, Local, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// Integers and floats; on floats, this and `Abs` touch only the sign bit.
    Negate,
    Abs,
    /// Integers and `Bool`.
    Not,
    Popcount,
    CountLeadingZeros,
    Sqrt,
    Floor,
    Ceil,
    Truncate,
    RoundEven,
    /// `floor(log2(|x|))` as a float: minus infinity for zero, and infinity for either infinity.
    Exponent,
    /// `x` times the power of two that brings it into `0.75..1.5`. It is 1 for zero and for
    /// infinity, and NaN below zero.
    Mantissa,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    /// Integers, which wrap, and floats.
    Add,
    Subtract,
    Multiply,
    /// Floats.
    Divide,
    /// `a * 2^b` on floats, rounded once. `a` is NaN, or lies from ¼ to 4 with `b` a whole number
    /// whose magnitude is at most 1.5 times the greatest exponent. Else the value is unspecified.
    Scale,
    /// The divisor of the four integer divisions is never 0, nor -1 under the least dividend.
    DivideSigned,
    DivideUnsigned,
    RemainderSigned,
    RemainderUnsigned,
    /// The upper half of the double-width product.
    MultiplyHighSigned,
    MultiplyHighUnsigned,
    /// These three take every kind; on floats they work on the bits.
    And,
    Or,
    Xor,
    /// An amount outside `0..bits` gives an unspecified value.
    ShiftLeft,
    ShiftRightSigned,
    ShiftRightUnsigned,
    RotateLeft,
    /// `if a < b { a } else { b }` on signed integers and floats, so a NaN or two zeros give `b`.
    Min,
    /// `if a > b { a } else { b }`.
    Max,
    MinUnsigned,
    MaxUnsigned,
}

impl BinaryOp {
    pub fn is_bitwise(self) -> bool {
        matches!(self, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)
    }

    /// Whether this is one of the four ops that can trap.
    pub fn is_integer_division(self) -> bool {
        use BinaryOp::*;
        matches!(self, DivideSigned | DivideUnsigned | RemainderSigned | RemainderUnsigned)
    }

    /// Whether the order of the arguments makes no difference, other than to a NaN's payload.
    pub fn commutes(self, kind: Kind) -> bool {
        use BinaryOp::*;
        match self {
            Add | Multiply | MultiplyHighSigned | MultiplyHighUnsigned | And | Or | Xor => true,
            Min | Max | MinUnsigned | MaxUnsigned => !kind.is_float(),
            _ => false,
        }
    }
}

/// Comparisons of integers, signed unless named otherwise, and of floats, where only `Ne` holds
/// for a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Eq,
    Ne,
    Lt,
    Le,
    LtUnsigned,
    LeUnsigned,
}

/// Conversions to the kind of the instruction's type, with the lane count unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cast {
    /// The same bits, between an integer and a float of one width.
    Bits,
    /// Between any two of the four numeric kinds, with integers read as signed. Integers narrow by
    /// truncation and floats round to nearest even. A float becomes an integer by rounding towards
    /// zero; if that does not fit, or it is NaN, the result is the least integer.
    Signed,
    /// `I32` to `I64`, with zeros.
    ZeroExtend,
    /// The low 16 bits of an `I32`, as an IEEE half, to `F32`.
    FromHalf,
    /// `F32` to the bits of the nearest IEEE half, zero-extended to `I32`.
    ToHalf,
}

/// How a lane is kept in memory. The narrow forms belong to `I32`: loads extend, stores truncate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Full,
    I8,
    U8,
    I16,
    U16,
}

impl Access {
    pub fn bytes(self, kind: Kind) -> usize {
        match self {
            Access::Full => kind.bits() as usize / 8,
            Access::I8 | Access::U8 => 1,
            Access::I16 | Access::U16 => 2,
        }
    }
}

/// Memory ops need no alignment, take no `Bool` data, and add `offset` bytes to their address. With
/// the optional mask, which only vectors have, the other lanes touch no memory and load as zero.
/// A narrow gather or masked load may read the whole word around an element, so next to unmapped
/// memory its elements must be aligned.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits in every lane, zero-extended.
    Constant(u64),
    /// A vector with bits of its own in each lane.
    Lanes(Arc<[u64]>),
    /// A scalar in every lane.
    Splat,
    /// One lane, as a scalar. Not for masks.
    Extract(u8),
    /// Lane `i` is lane `picks[i]` of the two arguments laid end to end. Not for masks.
    Shuffle(Arc<[u8]>),
    /// Whether any lane of a mask is set, as a scalar `Bool`.
    AnyLane,
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `a * b + c` on floats, rounded once.
    Fma,
    /// The first two `F32` vectors hold two bf16 in each lane. Adds the product of the high ones to the
    /// third, and then that of the low ones. Unspecified if anything is subnormal, and only on some targets.
    PairFma,
    Compare(Condition),
    /// `[condition, if_true, if_false]`, of any kind and all with the same lane count.
    Select,
    Cast(Cast),
    /// `[address, mask?]`: consecutive lanes.
    Load {
        access: Access,
        offset: i32,
    },
    /// `[address, value, mask?]`.
    Store {
        access: Access,
        offset: i32,
    },
    /// `[address, indices, mask?]`. The indices are signed, `I32` or `I64`, and count elements.
    Gather {
        access: Access,
        offset: i32,
    },
    /// `[address, indices, value, mask?]`. Of lanes with one index, the highest wins.
    Scatter {
        access: Access,
        offset: i32,
    },
    /// `[address]`: a hint to fetch that cache line. Never faults.
    Prefetch {
        offset: i32,
    },
    /// The address of a stack slot.
    LocalAddress(Local),
    FunctionAddress(FunctionId),
    /// Calls with the C convention, up to six `I64` arguments and an `I64` result.
    Call(FunctionId),
    /// As `Call`, with the callee's address before the arguments.
    CallIndirect,
    Gpu(GpuOp),
}

impl Op {
    pub fn is_constant(&self) -> bool {
        matches!(self, Op::Constant(_) | Op::Lanes(_))
    }

    /// Whether other instructions may use the result.
    pub fn has_value(&self) -> bool {
        match self {
            Op::Gpu(op) => op.has_value(),
            _ => !matches!(self, Op::Store { .. } | Op::Scatter { .. } | Op::Prefetch { .. }),
        }
    }

    /// What a memory op adds to its address.
    pub fn offset(&self) -> Option<i32> {
        match *self {
            Op::Load { offset, .. }
            | Op::Store { offset, .. }
            | Op::Gather { offset, .. }
            | Op::Scatter { offset, .. }
            | Op::Prefetch { offset } => Some(offset),
            _ => None,
        }
    }

    /// The same memory op at another offset.
    pub(crate) fn with_offset(mut self, new: i32) -> Self {
        if let Op::Load { offset, .. }
        | Op::Store { offset, .. }
        | Op::Gather { offset, .. }
        | Op::Scatter { offset, .. }
        | Op::Prefetch { offset } = &mut self
        {
            *offset = new;
        }
        self
    }

    /// Whether each lane of the result depends on that lane of the arguments alone.
    pub fn is_lanewise(&self) -> bool {
        matches!(
            self,
            Op::Unary(_) | Op::Binary(_) | Op::Fma | Op::PairFma | Op::Compare(_) | Op::Select | Op::Cast(_)
        )
    }

    pub fn is_call(&self) -> bool {
        matches!(self, Op::Call(_) | Op::CallIndirect)
    }

    /// Whether the op may run where the program would not have run it.
    pub fn is_speculatable(&self) -> bool {
        !self.reads_memory()
            && !self.has_effect()
            && !matches!(self, Op::Binary(op) if op.is_integer_division())
    }

    pub fn writes_memory(&self) -> bool {
        match self {
            Op::Gpu(op) => op.writes_memory(),
            _ => matches!(self, Op::Store { .. } | Op::Scatter { .. } | Op::Call(_) | Op::CallIndirect),
        }
    }

    pub fn reads_memory(&self) -> bool {
        matches!(self, Op::Load { .. } | Op::Gather { .. } | Op::Call(_) | Op::CallIndirect)
    }

    /// Whether the op stays even if nothing uses its value.
    pub fn has_effect(&self) -> bool {
        match self {
            Op::Prefetch { .. } => true,
            Op::Gpu(op) if op.is_pinned() => true,
            _ => self.writes_memory(),
        }
    }
}

/// An op on its arguments. One that gives no value has the type of what it stores, or of an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    pub op: Op,
    pub args: SmallVec<[Value; 4]>,
    pub ty: Type,
}

impl Inst {
    /// The mask of a memory op, which is its last argument, if it has one.
    pub fn mask(&self) -> Option<Value> {
        let position = match self.op {
            Op::Load { .. } => 1,
            Op::Store { .. } | Op::Gather { .. } => 2,
            Op::Scatter { .. } => 3,
            _ => return None,
        };
        self.args.get(position).copied()
    }
}
