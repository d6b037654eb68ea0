//! Comparisons of vectors, bitwise ops and selection by masks.

use hlox_codegen::VECTOR;
use hlox_kernel::{BinaryOp, Condition, Inst, Op, Type, Value};

use super::Selector;
use crate::machine::Arg::Update;
use crate::machine::Reg;
use crate::opcodes::*;

impl Selector<'_> {
    pub(super) fn compare(&mut self, to: Reg, condition: Condition, a: Value, b: Value) {
        let ty = self.function.ty(a);
        let (word, inputs, inverted) = self.comparison(condition, a, b);
        if !inverted {
            return self.define(word, to, &inputs);
        }
        let opposite = self.compute(word, VECTOR, &inputs);
        self.define(VMVN.at(ty), to, &[opposite.into()]);
    }

    /// The instruction and inputs of a comparison, and whether they give its opposite.
    fn comparison(&mut self, condition: Condition, a: Value, b: Value) -> (u32, [Reg; 2], bool) {
        let ty = self.function.ty(a);
        if ty.kind.is_integer()
            && let Some(sides) = self.tested_bits(condition, a, b)
        {
            return (CMTST.at(ty), sides.map(|side| self.reg(side)), condition == Condition::Eq);
        }
        let opcode = match (condition, ty.kind.is_float()) {
            (Condition::Eq | Condition::Ne, true) => FCMEQ,
            (Condition::Eq | Condition::Ne, false) => CMEQ,
            (Condition::Lt, true) => FCMGT,
            (Condition::Lt, false) => CMGT,
            (Condition::Le, true) => FCMGE,
            (Condition::Le, false) => CMGE,
            (Condition::LtUnsigned, _) => CMHI,
            (Condition::LeUnsigned, _) => CMHS,
        };
        (opcode.at(ty), [self.reg(b), self.reg(a)], condition == Condition::Ne)
    }

    /// An operand at `ty`, or its opposite if that takes an instruction less, and whether it is that.
    fn bits_or_opposite(&mut self, value: Value, ty: Type) -> (Reg, bool) {
        let (value, negated) = self.without_not(value);
        if let Some(&Inst { op: Op::Compare(condition @ (Condition::Eq | Condition::Ne)), ref args, .. }) =
            self.sole_producer(value)
            && self.function.ty(args[0]).kind.bits() == ty.kind.bits()
        {
            let (word, inputs, inverted) = self.comparison(condition, args[0], args[1]);
            return (self.compute(word, VECTOR, &inputs).into(), negated != inverted);
        }
        (self.reg_as(value, ty), negated)
    }

    fn is_inverted(&self, value: Value) -> bool {
        self.without_not(value).1
            || self.sole_producer(value).is_some_and(|inst| inst.op == Op::Compare(Condition::Ne))
    }

    pub(super) fn not(&mut self, to: Reg, ty: Type, x: Value) {
        let x = self.reg_as(x, ty);
        self.define(VMVN.at(ty), to, &[x]);
    }

    /// Takes scalar floats too.
    pub(super) fn bitwise(&mut self, to: Reg, ty: Type, op: BinaryOp, a: Value, b: Value) {
        let (a, b) = if self.is_inverted(a) { (b, a) } else { (a, b) };
        let a = self.reg_as(a, ty);
        let (b, inverted) =
            if op == BinaryOp::Xor { (self.reg_as(b, ty), false) } else { self.bits_or_opposite(b, ty) };
        let opcode = match (op, inverted) {
            (BinaryOp::And, false) => VAND,
            (BinaryOp::And, true) => VBIC,
            (BinaryOp::Or, false) => VORR,
            (BinaryOp::Or, true) => VORN,
            _ => VEOR,
        };
        self.define(opcode.at(ty), to, &[a, b]);
    }

    pub(super) fn vector_select(&mut self, to: Reg, ty: Type, args: &[Value]) {
        let mask_dies = self.dies(args[0]);
        let (mask, inverted) = self.bits_or_opposite(args[0], ty);
        let (yes, no) = if inverted { (args[2], args[1]) } else { (args[1], args[2]) };
        // Each form overwrites another of the three. An accumulator is best kept where it is.
        let cost = |value| match self.dies(value) && !self.is_constant(value) {
            true => 2 * u8::from(!self.facts[value].carried),
            false => 3,
        };
        let (opcode, kept, other) = if cost(no) <= cost(yes) { (BIT, no, yes) } else { (BIF, yes, no) };
        let overwrites_mask = mask_dies && cost(kept) > 0;
        if let Some((opcode, side)) = [(VAND, yes, no), (VBIC, no, yes)]
            .into_iter()
            .find(|form| self.uniform(form.2) == Some(0))
            .map(|form| (form.0, form.1))
        {
            let side = self.reg(side);
            self.define(opcode.at(ty), to, &[side, mask]);
        } else if let (true, Reg::Virtual(mask)) = (overwrites_mask, mask) {
            let sides = [self.reg(yes), self.reg(no)];
            self.emit_with(BSL.at(ty), Update(to, mask), &sides);
        } else {
            let (other, kept) = (self.reg(other), self.owned(kept));
            self.emit_with(opcode.at(ty), Update(to, kept), &[other, mask]);
        }
    }

    /// The first of two vectors where it is the greater, or else the lesser, and elsewhere the second.
    pub(super) fn vector_extremum(
        &mut self,
        to: Reg,
        ty: Type,
        greater: Opcode,
        is_max: bool,
        sides: [Value; 2],
    ) {
        let [a, b] = sides.map(|side| self.reg(side));
        let wins = self.compute(greater.at(ty), VECTOR, &if is_max { [a, b] } else { [b, a] });
        self.emit_with(BSL.at(ty), Update(to, wins), &[a, b]);
    }
}
