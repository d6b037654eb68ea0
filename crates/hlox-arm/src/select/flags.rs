//! Scalar conditions, in the flags. Only tests change those: moves and constants leave them alone.

use hlox_codegen::{GENERAL, VECTOR};
use hlox_kernel::{BinaryOp, Condition, Inst, Op, Type, Value};

use super::{Selector, WORD};
use crate::fields::{self, Flag};
use crate::machine::Arg::Absent;
use crate::machine::{Reg, WHOLE};
use crate::opcodes::{self, CMN_IMMEDIATE, CMP_IMMEDIATE};

impl Selector<'_> {
    /// Sets the flags, and gives the one that holds exactly if `condition` does.
    pub(super) fn flags(&mut self, condition: Value) -> Flag {
        let (condition, inverted) = self.without_not(condition);
        let flag = match self.local_test(condition) {
            Some(inst) => self.test(inst),
            None => {
                let reg = self.reg(condition);
                self.test_nonzero(reg, WORD)
            }
        };
        if inverted { flag.inverse() } else { flag }
    }

    /// The result of a test as 0 or 1.
    pub(super) fn boolean(&mut self, to: Reg, inst: &Inst) {
        let flag = self.test(inst);
        self.define(opcodes::CSET.at(WORD) | flag.inverse().field(), to, &[]);
    }

    pub(super) fn scalar_select(&mut self, to: Reg, ty: Type, args: &[Value]) {
        let sides = [self.reg_or_zero(args[1]), self.reg_or_zero(args[2])];
        let flag = self.flags(args[0]);
        self.choose(to, ty, flag, sides);
    }

    /// The first of two scalars if the flag holds, and else the second.
    pub(super) fn choose(&mut self, to: Reg, ty: Type, flag: Flag, sides: [Reg; 2]) {
        let opcode = if ty.kind.is_float() { opcodes::FCSEL } else { opcodes::CSEL };
        self.define(opcode.at(ty) | flag.field(), to, &sides);
    }

    pub(super) fn compare_registers(&mut self, ty: Type, sides: [Reg; 2]) {
        let opcode = if ty.kind.is_float() { opcodes::FCMP } else { opcodes::CMP };
        self.emit_with(opcode.at(ty), Absent, &sides);
    }

    pub(super) fn test_nonzero(&mut self, reg: Reg, ty: Type) -> Flag {
        self.emit_with(CMP_IMMEDIATE.at(ty), Absent, &[reg]);
        Flag::NOT_EQUAL
    }

    fn test(&mut self, inst: &Inst) -> Flag {
        let Op::Compare(condition) = inst.op else { return self.test_lanes(inst.args[0]) };
        let (a, b) = (inst.args[0], inst.args[1]);
        let ty = self.function.ty(a);
        // Unordered floats count as less to the signed flags, but not to these two.
        let (flag, mirrored) = match condition {
            Condition::Eq => (Flag::EQUAL, Flag::EQUAL),
            Condition::Ne => (Flag::NOT_EQUAL, Flag::NOT_EQUAL),
            Condition::Lt if ty.kind.is_float() => (Flag::MINUS, Flag::GREATER),
            Condition::Le if ty.kind.is_float() => (Flag::LOWER_OR_SAME, Flag::GREATER_OR_EQUAL),
            Condition::Lt => (Flag::LESS, Flag::GREATER),
            Condition::Le => (Flag::LESS_OR_EQUAL, Flag::GREATER_OR_EQUAL),
            Condition::LtUnsigned => (Flag::LOWER, Flag::HIGHER),
            Condition::LeUnsigned => (Flag::LOWER_OR_SAME, Flag::HIGHER_OR_SAME),
        };
        let (a, b, flag) = if self.is_constant(a) { (b, a, mirrored) } else { (a, b, flag) };
        if ty.kind.is_integer()
            && let Some([x, y]) = self.tested_bits(condition, a, b)
        {
            self.test_bits(x, y, ty);
        } else if let Some(word) = self.with_addend([CMP_IMMEDIATE, CMN_IMMEDIATE], b) {
            let reg = self.reg(a);
            self.emit_with(word, Absent, &[reg]);
        } else {
            let sides = [self.reg(a), self.reg(b)];
            self.compare_registers(ty, sides);
        }
        flag
    }

    /// The operands of an `And` of integers that is only tested for being zero.
    pub(super) fn tested_bits(&self, condition: Condition, a: Value, b: Value) -> Option<[Value; 2]> {
        let tests_zero = matches!(condition, Condition::Eq | Condition::Ne) && self.uniform(b) == Some(0);
        let and = self.sole_producer(a).filter(|inst| tests_zero && inst.op == Op::Binary(BinaryOp::And))?;
        Some([and.args[0], and.args[1]])
    }

    fn test_bits(&mut self, a: Value, b: Value, ty: Type) {
        let a = self.reg(a);
        match self.uniform(b).and_then(|bits| fields::pattern(bits, ty.kind)) {
            Some(pattern) => self.emit_with(opcodes::TST_IMMEDIATE.at(ty) | pattern, Absent, &[a]),
            None => {
                let b = self.reg(b);
                self.emit_with(opcodes::TST.at(ty), Absent, &[a, b]);
            }
        }
    }

    fn test_lanes(&mut self, mask: Value) -> Flag {
        let mut lanes = self.reg(mask);
        if fields::vector_bytes(self.packed(mask)) == 16 {
            lanes = self.compute(opcodes::UMAXP.at(WHOLE), VECTOR, &[lanes, lanes]).into();
        }
        let bits = self.compute(opcodes::FMOV_TO_GENERAL.at(Type::ADDRESS), GENERAL, &[lanes]);
        self.test_nonzero(bits.into(), Type::ADDRESS)
    }
}
