//! The ops that selection takes. The others are rewritten before it.

use hlox_codegen::Isa;
use hlox_kernel::{BinaryOp, Function, Inst, Kind, Op, UnaryOp};

pub fn is_legal(function: &Function, inst: &Inst, isa: Isa) -> bool {
    match inst.op {
        Op::Unary(UnaryOp::Exponent | UnaryOp::Mantissa) | Op::Binary(BinaryOp::Scale) => false,
        _ if !inst.ty.is_vector() => !matches!(inst.op, Op::Gather { .. } | Op::Scatter { .. }),
        Op::Unary(UnaryOp::CountLeadingZeros) => inst.ty.kind == Kind::I32,
        Op::Binary(BinaryOp::RotateLeft) => function.constant(inst.args[1]).is_some(),
        Op::Select => inst.ty.kind != Kind::Bool,
        Op::Store { .. } => isa.holds(inst.ty),
        _ => true,
    }
}
