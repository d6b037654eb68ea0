//! The instructions that only a GPU has.
//!
//! A GPU kernel is a function without parameters, whose result is ignored. Every *thread* of every
//! *block* runs it, and each 32 consecutive threads are a *warp*. It computes on scalars. Vectors
//! are only loaded, stored, packed, taken apart and multiplied as matrices; they hold at most 16
//! bytes, and their accesses have full width and no mask. Every access is aligned to its whole size.
//! An address always points into one of three memories: the device's, a block's shared memory, or
//! a thread's stack slots. Arithmetic on `F32` that gives a NaN gives `0x7fffffff`.

use crate::{BinaryOp, Kind, Type};

/// The threads of a warp.
pub const WARP: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GpuOp {
    /// The thread's number in its block, as an `I32`.
    ThreadNumber,
    /// The block's number in its instance, as an `I32`.
    BlockNumber,
    /// Which of a launch's independent sets of blocks this is, as an `I32`.
    InstanceNumber,
    /// `[position]`: that one of the launch's addresses. The position is an `I32`.
    Argument,
    /// The address of the block's shared memory, which is aligned to 128 bytes and starts undefined.
    Shared,
    /// Waits for all of the block's threads, and orders their accesses.
    Barrier,
    /// The same for the warp.
    WarpBarrier,
    /// `[value, lane]`: the `I32` or `F32` that another thread of the warp holds. All 32 take part.
    Exchange(Partner),
    /// The `F32` of the nearest bf16. For a NaN, some NaN that a bf16 can hold.
    RoundToBf16,
    /// A vector of the arguments.
    Pack,
    /// `[address, value]`: combines an integer into memory as one step, and gives nothing. The op is
    /// `Add`, a bitwise one, or a minimum or maximum.
    Atomic(BinaryOp),
    /// `[address]`: the `I32` that is now in a word which the host may change, or 0 if the address is null.
    Poll,
    /// `[address]`: the warp loads four 8x8 matrices of 16-bit elements from shared memory, as PTX's
    /// `ldmatrix.x4` does. The result is an `I32x4`.
    LoadMatrices { transposed: bool },
    /// `[a, b, c]`: the warp computes `a * b + c` on the fragments of PTX's `mma`, row by column.
    /// They are an `I32x4`, an `I32x2` and, as the result is, an `F32x4`.
    MultiplyMatrices(MatrixElement),
}

/// Whose value an exchange gives, for a `lane` in `0..32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Partner {
    Lane,
    /// The thread's own lane, xor `lane`.
    Xor,
    /// That many lanes below its own. Where there is none, the thread keeps its value.
    Below,
}

/// What the tensor cores multiply. Each makes a 16x8 result from 32 bytes of depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixElement {
    /// An `f32` whose low 13 bits are ignored.
    Tf32,
    Bf16,
    F16,
}

impl GpuOp {
    pub fn has_value(self) -> bool {
        !matches!(self, Self::Barrier | Self::WarpBarrier | Self::Atomic(_))
    }

    /// A barrier counts, since other threads' stores appear there.
    pub fn writes_memory(self) -> bool {
        !self.has_value()
    }

    /// Whether the op must stay where it is, because threads run it together or it matters when they do.
    pub fn is_pinned(self) -> bool {
        use GpuOp::*;
        matches!(self, Barrier | WarpBarrier | Exchange(_) | Poll | LoadMatrices { .. } | MultiplyMatrices(_))
    }

    pub(crate) fn is_well_typed(self, args: &[Type], ty: Type) -> bool {
        use BinaryOp::*;
        const NUMBER: Type = Type::scalar(Kind::I32);
        let vector = |kind, lanes| Type { kind, lanes };
        match (self, args) {
            (Self::ThreadNumber | Self::BlockNumber | Self::InstanceNumber, []) => ty == NUMBER,
            (Self::Argument, [NUMBER]) | (Self::Shared, []) => ty == Type::ADDRESS,
            (Self::Barrier | Self::WarpBarrier, []) => true,
            (Self::Exchange(_), [value, NUMBER]) => *value == ty && !ty.is_vector() && ty.kind.bits() == 32,
            (Self::RoundToBf16, [x]) => *x == ty && ty == Type::scalar(Kind::F32),
            (Self::Pack, _) => ty.is_vector() && args == vec![Type::scalar(ty.kind); ty.lanes.into()],
            (Self::Atomic(op), [Type::ADDRESS, value]) => {
                let is_known = op.is_bitwise() || matches!(op, Add | Min | Max | MinUnsigned | MaxUnsigned);
                is_known && *value == ty && !ty.is_vector() && ty.kind.is_integer()
            }
            (Self::Poll, [Type::ADDRESS]) => ty == NUMBER,
            (Self::LoadMatrices { .. }, [Type::ADDRESS]) => ty == vector(Kind::I32, 4),
            (Self::MultiplyMatrices(_), _) => {
                args == [vector(Kind::I32, 4), vector(Kind::I32, 2), ty] && ty == vector(Kind::F32, 4)
            }
            _ => false,
        }
    }
}
