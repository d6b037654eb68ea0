//! The ops that have instructions. The others are rewritten before selection.

use hlox_codegen::{Isa, multiplies_halves};
use hlox_kernel::{Access, BinaryOp, Cast, Condition, Function, Inst, Kind, Op, UnaryOp};

pub fn is_legal(function: &Function, inst: &Inst, isa: Isa) -> bool {
    use BinaryOp::*;
    let avx512 = isa == Isa::Avx512;
    let kind = inst.ty.kind;
    let source = || function.ty(inst.args[0]).kind;
    match inst.op {
        Op::Unary(UnaryOp::Exponent | UnaryOp::Mantissa) | Op::Binary(Scale) => avx512,
        _ if !inst.ty.is_vector() => !matches!(inst.op, Op::Gather { .. } | Op::Scatter { .. }),
        Op::Unary(UnaryOp::Popcount) => false,
        Op::Unary(UnaryOp::CountLeadingZeros) | Op::Binary(RotateLeft) => avx512,
        Op::Binary(DivideSigned | DivideUnsigned | RemainderSigned | RemainderUnsigned) => false,
        Op::Binary(MultiplyHighSigned | MultiplyHighUnsigned) => kind == Kind::I32,
        Op::Binary(Multiply) => avx512 || kind != Kind::I64 || multiplies_halves(function, inst),
        Op::Unary(UnaryOp::Abs) | Op::Binary(ShiftRightSigned | Min | Max | MinUnsigned | MaxUnsigned) => {
            avx512 || kind != Kind::I64
        }
        Op::Compare(condition) => {
            avx512 || source().is_float() || matches!(condition, Condition::Eq | Condition::Lt)
        }
        Op::Select => kind != Kind::Bool,
        Op::Cast(Cast::Signed) => {
            avx512 || kind.is_float() == source().is_float() || (kind != Kind::I64 && source() != Kind::I64)
        }
        Op::Load { access, .. } | Op::Store { access, .. } => {
            avx512 || access == Access::Full || inst.mask().is_none()
        }
        Op::Gather { access, .. } => access == Access::Full,
        Op::Scatter { access, .. } => avx512 && access == Access::Full,
        _ => true,
    }
}
