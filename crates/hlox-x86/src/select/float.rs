//! Ops on floats only, scalar and vector.

use hlox_kernel::{Condition, Inst, Op, Type, UnaryOp, Value};
use iced_x86::Register;
use smallvec::SmallVec;

use super::{Selector, wide};
use crate::machine::Arg::{self, Def, Update, Use};
use crate::machine::Reg;
use crate::opcodes::{self, Size, form};

/// In a rounding immediate: raise no inexact exception.
const QUIETLY: u8 = 8;
/// For `vgetmant`: from ¾ to 1½, with no sign, and NaN below zero.
const AROUND_ONE: u8 = 0b1111;

impl Selector<'_> {
    pub(super) fn float_unary(&mut self, to: Reg, result: Value, op: UnaryOp, x: Value) {
        let ty = self.function.ty(x);
        let sign = 1 << (ty.kind.bits() - 1);
        let (opcode, mode) = match op {
            UnaryOp::Negate => return self.with_bits(to, result, &opcodes::BIT_XOR, x, sign),
            UnaryOp::Abs => return self.with_bits(to, result, &opcodes::BIT_AND, x, sign - 1),
            UnaryOp::Sqrt => (&opcodes::SQRT, None),
            UnaryOp::RoundEven => (&opcodes::ROUND, Some(QUIETLY)),
            UnaryOp::Floor => (&opcodes::ROUND, Some(QUIETLY | 1)),
            UnaryOp::Ceil => (&opcodes::ROUND, Some(QUIETLY | 2)),
            UnaryOp::Truncate => (&opcodes::ROUND, Some(QUIETLY | 3)),
            UnaryOp::Exponent => (&opcodes::EXPONENT, None),
            UnaryOp::Mantissa => (&opcodes::MANTISSA, Some(AROUND_ONE)),
            _ => return self.refuse(&op, ty),
        };
        let mut args = SmallVec::<[Arg; 4]>::from_slice(&[Def(to)]);
        if ty.is_vector() {
            args.push(self.source(x, ty));
        } else {
            // The upper lanes come from `x` too, so that nothing else is waited for.
            args.extend([Use(self.reg(x)); 2]);
        }
        args.extend(mode.map(Arg::byte));
        self.emit_vector(&opcode[form(ty)], Size::of(ty), &args);
    }

    pub(super) fn fma(&mut self, to: Reg, ty: Type, mut args: [Value; 3]) {
        let mut variant = 0;
        if let Some((index, inner)) = (0..3).find_map(|index| Some((index, self.negated(args[index])?))) {
            args[index] = inner;
            variant = if index == 2 { 1 } else { 2 };
        }
        let [a, b, c] = args;
        let (a, b) = if self.overwrite_cost(b, ty) < self.overwrite_cost(a, ty) { (b, a) } else { (a, b) };
        let (order, [overwritten, second, third]) =
            if self.overwrite_cost(c, ty) <= self.overwrite_cost(a, ty) {
                let (a, b) = self.memory_last(a, b, ty);
                (2, [c, a, b])
            } else if self.in_memory(c, ty) {
                (1, [a, b, c])
            } else {
                (0, [a, c, b])
            };
        let operands = [Update(to, self.reg(overwritten)), self.input(second, ty), self.source(third, ty)];
        self.emit_vector(&opcodes::FMA[variant][order][form(ty)], Size::of(ty), &operands);
    }

    pub(super) fn pair_fma(&mut self, to: Reg, ty: Type, [a, b, sum]: [Value; 3]) {
        let (a, b) = self.memory_last(a, b, ty);
        let operands = [Update(to, self.reg(sum)), self.input(a, ty), self.source(b, ty)];
        self.emit_vector(&opcodes::PAIR_FMA, Size::of(ty), &operands);
    }

    /// A comparison of scalar floats, as a mask of one lane.
    pub(super) fn scalar_comparison(&mut self, condition: Condition, a: Value, b: Value) -> Reg {
        let mask = self.temporary(if self.has_avx512() { Register::K0 } else { Register::XMM0 });
        self.compare(mask, condition, [a, b], false, None);
        mask
    }

    pub(super) fn float_select(&mut self, to: Reg, result: Value, args: &[Value]) {
        let ty = self.packed(result);
        let (condition, inverted) = self.without_not(args[0]);
        let fits =
            |compared: Type| compared.kind.is_float() && (self.has_avx512() || wide(compared) == wide(ty));
        let mask = match self.local_test(condition) {
            Some(&Inst { op: Op::Compare(test), ref args, .. }) if fits(self.function.ty(args[0])) => {
                self.scalar_comparison(test, args[0], args[1])
            }
            _ => {
                let mask = self.temporary(if self.has_avx512() { Register::K0 } else { Register::XMM0 });
                self.splat_bool(mask, ty, condition);
                mask
            }
        };
        let (yes, no) = if inverted { (args[2], args[1]) } else { (args[1], args[2]) };
        self.blend(to, ty, mask, yes, no);
    }
}
