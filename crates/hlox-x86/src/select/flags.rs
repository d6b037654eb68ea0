//! Scalar conditions, in the flags register.
//!
//! Zeroing a general register changes the flags, so an instruction that reads them must have its
//! other operands ready before they are set. The allocator's moves leave them alone.

use hlox_kernel::{BinaryOp, Condition, Inst, Op, Type, Value};
use iced_x86::{Code, Register};

use super::scalar::word;
use super::{Selector, wide};
use crate::machine::Arg::{Def, Use};
use crate::machine::Reg;
use crate::opcodes::{self, Flag, Size};

impl Selector<'_> {
    /// Sets the flags, and gives the one that holds exactly if `condition` does.
    pub(super) fn flags(&mut self, condition: Value) -> Flag {
        let (condition, inverted) = self.without_not(condition);
        let flag = match self.local_test(condition) {
            Some(inst) => self.test(inst),
            None => {
                let reg = self.reg(condition);
                self.emit(opcodes::TEST[0], &[Use(reg), Use(reg)]);
                Flag::NotEqual
            }
        };
        if inverted { flag.inverse() } else { flag }
    }

    /// The result of a test as 0 or 1.
    pub(super) fn boolean(&mut self, to: Reg, inst: &Inst) {
        let flag = self.test(inst);
        let byte = self.temporary(Register::EAX).view(Register::AL);
        self.emit(flag.set(), &[Def(byte)]);
        self.emit(Code::Movzx_r32_rm8, &[Def(to), Use(byte)]);
    }

    fn test(&mut self, inst: &Inst) -> Flag {
        let Op::Compare(condition) = inst.op else { return self.test_lanes(inst.args[0]) };
        let (a, b) = (inst.args[0], inst.args[1]);
        let ty = self.function.ty(a);
        if ty.kind.is_float() {
            return self.test_floats(condition, a, b, ty);
        }
        let flag = match condition {
            Condition::Eq => Flag::Equal,
            Condition::Ne => Flag::NotEqual,
            Condition::Lt => Flag::Less,
            Condition::Le => Flag::LessOrEqual,
            Condition::LtUnsigned => Flag::Below,
            Condition::LeUnsigned => Flag::BelowOrEqual,
        };
        let (a, b, flag) = if self.is_constant(a) { (b, a, flag.mirrored()) } else { (a, b, flag) };
        if self.uniform(b) == Some(0) {
            self.test_zero(a, ty);
        } else {
            let left = Use(self.reg(a));
            let (code, right) = self.arithmetic_source(&opcodes::CMP, b, ty);
            self.emit(code, &[left, right]);
        }
        flag
    }

    /// Leaves the flags as a comparison of `value` with zero would.
    fn test_zero(&mut self, value: Value, ty: Type) {
        let (a, b) = match self.sole_producer(value) {
            Some(Inst { op: Op::Binary(BinaryOp::And), args, .. }) => (args[0], args[1]),
            _ => (value, value),
        };
        let left = Use(self.reg(a));
        let (code, right) = match self.immediate(b) {
            Some(bits) => (opcodes::TEST_IMMEDIATE, word(bits, ty)),
            None => (opcodes::TEST, Use(self.reg(b))),
        };
        self.emit(code[wide(ty)], &[left, right]);
    }

    /// No single flag of `vucomiss` tells equal from unordered, so equality goes through a mask.
    fn test_floats(&mut self, condition: Condition, a: Value, b: Value, ty: Type) -> Flag {
        if matches!(condition, Condition::Lt | Condition::Le) {
            let args = [Use(self.reg(b)), self.source(a, ty)];
            self.emit_vector(&opcodes::COMPARE_FLAGS[wide(ty)], Size::Xmm, &args);
            return if condition == Condition::Lt { Flag::Above } else { Flag::AboveOrEqual };
        }
        let mask = self.scalar_comparison(condition, a, b);
        if self.has_avx512() {
            self.emit(Code::VEX_Kortestb_kr_kr, &[Use(mask), Use(mask)]);
        } else {
            let bits = self.temporary(Register::EAX);
            self.emit_vector(&opcodes::TO_GENERAL[0], Size::Xmm, &[Def(bits), Use(mask)]);
            self.emit(opcodes::TEST[0], &[Use(bits), Use(bits)]);
        }
        Flag::NotEqual
    }

    /// A mask register holds anything above its lanes.
    fn test_lanes(&mut self, mask: Value) -> Flag {
        let ty = self.packed(mask);
        let reg = Use(self.reg(mask));
        match ty.lanes {
            _ if !self.has_avx512() => self.emit_vector(&opcodes::AVX2_TEST_SIGNS, Size::of(ty), &[reg, reg]),
            16 => self.emit(Code::VEX_Kortestw_kr_kr, &[reg, reg]),
            8 => self.emit(Code::VEX_Kortestb_kr_kr, &[reg, reg]),
            lanes => {
                let own = self.mask_of_bits((1 << lanes) - 1);
                self.emit(Code::VEX_Ktestb_kr_kr, &[reg, Use(own)]);
            }
        }
        Flag::NotEqual
    }
}
