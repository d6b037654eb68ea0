//! Arithmetic, selection and splats in vector registers.

use hlox_kernel::{BinaryOp, Inst, Kind, Op, Type, UnaryOp, Value};

use super::{Selector, wide};
use crate::machine::Arg::{self, Def, Mask, Memory, Update, Use, ZeroMask};
use crate::machine::{Address, Reg};
use crate::opcodes::{self, Opcode, Size};
use hlox_codegen::multiplies_halves;

impl Selector<'_> {
    pub(super) fn vector_unary(&mut self, to: Reg, ty: Type, op: UnaryOp, x: Value) {
        let (size, x) = (Size::of(ty), self.source(x, ty));
        match op {
            UnaryOp::Negate => {
                let zero = self.zeros(size);
                self.emit_vector(&opcodes::SUBTRACT[wide(ty)], size, &[Def(to), Use(zero), x]);
            }
            UnaryOp::Abs => self.emit_vector(&opcodes::ABS[wide(ty)], size, &[Def(to), x]),
            UnaryOp::CountLeadingZeros => {
                self.emit_vector(&opcodes::LEADING_ZEROS[wide(ty)], size, &[Def(to), x])
            }
            _ => self.refuse(&op, ty),
        }
    }

    /// Takes scalar floats too.
    pub(super) fn vector_binary(&mut self, to: Reg, inst: &Inst, op: BinaryOp) {
        let (ty, a, b) = (inst.ty, inst.args[0], inst.args[1]);
        if let (Some(shift), Some(amount)) = (opcodes::shift(op), self.uniform(b)) {
            let args = [Def(to), Use(self.reg(a)), Arg::byte(amount as u8)];
            return self.emit_vector(&shift[wide(ty)], Size::of(ty), &args);
        }
        match (op, self.binary_opcode(inst)) {
            (_, Some(opcode)) => {
                let [a, b] = self.binary_operands(inst, op);
                self.emit_vector(opcode, Size::of(ty), &[Def(to), a, b]);
            }
            (BinaryOp::MultiplyHighSigned, _) => {
                self.multiply_high(to, ty, &opcodes::MULTIPLY_EVEN_SIGNED, a, b)
            }
            (BinaryOp::MultiplyHighUnsigned, _) => {
                self.multiply_high(to, ty, &opcodes::MULTIPLY_EVEN_UNSIGNED, a, b);
            }
            _ => self.refuse(&op, ty),
        }
    }

    fn binary_opcode(&self, inst: &Inst) -> Option<&'static Opcode> {
        match inst.op {
            Op::Binary(BinaryOp::Multiply)
                if inst.ty.kind == Kind::I64 && multiplies_halves(self.function, inst) =>
            {
                Some(&opcodes::MULTIPLY_EVEN_UNSIGNED)
            }
            Op::Binary(op) => opcodes::binary(op, inst.ty),
            _ => None,
        }
    }

    fn binary_operands(&mut self, inst: &Inst, op: BinaryOp) -> [Arg; 2] {
        let (a, b) = (inst.args[0], inst.args[1]);
        let (a, b) = if op.commutes(inst.ty.kind) { self.memory_last(a, b, inst.ty) } else { (a, b) };
        [self.input(a, inst.ty), self.source(b, inst.ty)]
    }

    /// On `I32`: multiplies the even and the odd lanes apart, and interleaves the upper halves.
    fn multiply_high(&mut self, to: Reg, ty: Type, multiply: &Opcode, a: Value, b: Value) {
        let size = Size::of(ty);
        let even = [a, b].map(|factor| self.input(factor, ty));
        let odd = [0, 1].map(|side| match self.uniform([a, b][side]) {
            Some(_) => even[side],
            None => Use(self.compute(&opcodes::SHIFT_RIGHT[1], size, &[even[side], Arg::byte(32)])),
        });
        let [even, odd] = [even, odd].map(|factors| Use(self.compute(multiply, size, &factors)));
        let highs = self.compute(&opcodes::SHUFFLE_IN_GROUPS, size, &[even, odd, Arg::byte(0b11_01_11_01)]);
        self.emit_vector(&opcodes::PERMUTE_IN_GROUPS, size, &[Def(to), Use(highs), Arg::byte(0b11_01_10_00)]);
    }

    pub(super) fn splat(&mut self, to: Reg, ty: Type, scalar: Value) {
        let (size, form) = (Size::of(ty), wide(ty));
        let mut source = self.source(scalar, Type::scalar(ty.kind));
        if !ty.kind.is_float() && matches!(source, Use(_)) {
            if self.has_avx512() {
                return self.emit_vector(&opcodes::BROADCAST_GENERAL[form], size, &[Def(to), source]);
            }
            source = Use(self.compute(&opcodes::FROM_GENERAL[form], Size::Xmm, &[source]));
        }
        self.emit_vector(&opcodes::BROADCAST[form], size, &[Def(to), source]);
    }

    pub(super) fn vector_select(&mut self, to: Reg, ty: Type, args: &[Value]) {
        let (condition, inverted) = self.without_not(args[0]);
        let (yes, no) = if inverted { (args[2], args[1]) } else { (args[1], args[2]) };
        let mask = self.mask(condition, ty);
        if !self.has_avx512() || self.masked_binary(to, mask, yes, no).is_none() {
            self.blend(to, ty, mask, yes, no);
        }
    }

    /// Computes `yes` under the mask, straight into `no` or into zeros.
    fn masked_binary(&mut self, to: Reg, mask: Reg, yes: Value, no: Value) -> Option<()> {
        let inst = self.sole_producer(yes)?;
        let (&Op::Binary(op), opcode) = (&inst.op, self.binary_opcode(inst)?) else { return None };
        let [result, mask] = match self.uniform(no) {
            Some(0) => [Def(to), ZeroMask(mask)],
            None if self.dies(no) => [Update(to, self.reg(no)), Mask(mask)],
            _ => return None,
        };
        let [a, b] = self.binary_operands(inst, op);
        self.emit_vector(opcode, Size::of(inst.ty), &[result, mask, a, b]);
        Some(())
    }

    /// `ty` is the packed type.
    pub(super) fn blend(&mut self, to: Reg, ty: Type, mask: Reg, yes: Value, no: Value) {
        let (size, form) = (Size::of(ty), wide(ty));
        let [yes_is_zero, no_is_zero] = [yes, no].map(|value| self.uniform(value) == Some(0));
        if self.has_avx512() {
            let yes = self.source(yes, ty);
            if no_is_zero {
                let (opcode, yes) = match yes {
                    Memory(address) if address.broadcast => {
                        (&opcodes::BROADCAST[form], Memory(Address { broadcast: false, ..address }))
                    }
                    _ => (&opcodes::LOAD[form], yes),
                };
                return self.emit_vector(opcode, size, &[Def(to), ZeroMask(mask), yes]);
            }
            let no = self.input(no, ty);
            self.emit_vector(&opcodes::BLEND[form], size, &[Def(to), Mask(mask), no, yes]);
        } else if yes_is_zero || no_is_zero {
            let (op, kept) = if no_is_zero { (&opcodes::BIT_AND, yes) } else { (&opcodes::BIT_AND_NOT, no) };
            let kept = self.source(kept, ty);
            self.logic(to, ty, op, mask, kept);
        } else {
            let args = [Def(to), self.input(no, ty), self.source(yes, ty), Use(mask)];
            self.emit_vector(&opcodes::AVX2_BLEND, size, &args);
        }
    }
}
