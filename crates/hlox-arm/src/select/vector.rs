//! Arithmetic on vectors of integers.

use hlox_codegen::{GENERAL, VECTOR, multiplies_halves};
use hlox_kernel::{BinaryOp, Cast, Inst, Kind, Op, Type, UnaryOp, Value};

use super::{Selector, is_wide};
use crate::fields;
use crate::machine::Arg::Update;
use crate::machine::{Reg, WHOLE};
use crate::opcodes::*;

impl Selector<'_> {
    pub(super) fn vector_unary(&mut self, to: Reg, ty: Type, op: UnaryOp, x: Value) {
        let x = self.reg(x);
        match op {
            UnaryOp::Negate => self.define(VNEG.at(ty), to, &[x]),
            UnaryOp::Abs => self.define(VABS.at(ty), to, &[x]),
            UnaryOp::CountLeadingZeros => self.define(VCLZ.at(ty), to, &[x]),
            UnaryOp::Popcount => {
                let steps = [CNT.at(ty), UADDLP_B.bits, UADDLP_H.bits, UADDLP_S.bits];
                self.chain(to, &steps[..3 + usize::from(is_wide(ty))], x);
            }
            _ => self.refuse(&op, ty),
        }
    }

    /// Passes `x` through instructions on vector registers that have one input each.
    pub(super) fn chain(&mut self, to: Reg, words: &[u32], x: Reg) {
        let (&last, earlier) = words.split_last().expect("a chain has a link");
        let x = self.through(earlier, x);
        self.define(last, to, &[x]);
    }

    /// As `chain`, into a new register if there are any words.
    pub(super) fn through(&mut self, words: &[u32], x: Reg) -> Reg {
        words.iter().fold(x, |x, &word| self.compute(word, VECTOR, &[x]).into())
    }

    pub(super) fn vector_binary(&mut self, to: Reg, inst: &Inst, op: BinaryOp) {
        use BinaryOp::*;
        let (ty, sides) = (inst.ty, [inst.args[0], inst.args[1]]);
        if let Some((factors, addend)) = self.product_and_addend(inst) {
            let (factors, sum) = (factors.map(|factor| self.reg(factor)), self.owned(addend));
            return self.emit_with(MLA.at(ty), Update(to, sum), &factors);
        }
        let opcode = match (op, is_wide(ty)) {
            (ShiftLeft | ShiftRightSigned | ShiftRightUnsigned | RotateLeft, _) => {
                return self.shift(to, ty, op, sides);
            }
            (Add, _) => VADD,
            (Subtract, _) => VSUB,
            (Multiply, false) => VMUL,
            (Min, false) => SMIN,
            (Max, false) => SMAX,
            (MinUnsigned, false) => UMIN,
            (MaxUnsigned, false) => UMAX,
            (Min | Max, true) => return self.vector_extremum(to, ty, CMGT, op == Max, sides),
            (MinUnsigned | MaxUnsigned, true) => {
                return self.vector_extremum(to, ty, CMHI, op == MaxUnsigned, sides);
            }
            (MultiplyHighSigned, false) => return self.multiply_high(to, [VSMULL, VSMULL2], sides),
            (MultiplyHighUnsigned, false) => return self.multiply_high(to, [VUMULL, VUMULL2], sides),
            (Multiply, true) if multiplies_halves(self.function, inst) => {
                let halves = sides.map(|side| self.low_halves(side));
                return self.define(VUMULL.bits, to, &halves);
            }
            _ => return self.each_lane(to, ty, op, sides),
        };
        let inputs = sides.map(|side| self.reg(side));
        self.define(opcode.at(ty), to, &inputs);
    }

    /// The parts of a sum of `I32`s, if one term is a product that nothing else needs.
    fn product_and_addend(&self, sum: &Inst) -> Option<([Value; 2], Value)> {
        let multiplies = |inst: &&Inst| inst.op == Op::Binary(BinaryOp::Multiply) && inst.ty == sum.ty;
        let split = |side: usize| {
            let product = self.sole_producer(sum.args[side]).filter(multiplies)?;
            Some(([product.args[0], product.args[1]], sum.args[1 - side]))
        };
        (sum.op == Op::Binary(BinaryOp::Add) && !is_wide(sum.ty)).then(|| split(1).or_else(|| split(0)))?
    }

    fn multiply_high(&mut self, to: Reg, multiply: [Opcode; 2], sides: [Value; 2]) {
        let factors = sides.map(|side| self.reg(side));
        let products = multiply.map(|opcode| self.compute(opcode.bits, VECTOR, &factors).into());
        self.define(UZP2.at(WHOLE), to, &products);
    }

    fn low_halves(&mut self, value: Value) -> Reg {
        if let Some(Inst { op: Op::Cast(Cast::ZeroExtend), args, .. }) = self.producer(value) {
            return self.reg(args[0]);
        }
        let ty = self.function.ty(value).with_kind(Kind::I32);
        self.reg_as(value, ty)
    }

    fn shift(&mut self, to: Reg, ty: Type, op: BinaryOp, [x, amount]: [Value; 2]) {
        if (op, self.uniform(amount)) == (BinaryOp::ShiftLeft, Some(16))
            && let Some(halves) = self.loaded_halves(x)
        {
            return self.define(SHLL_H.bits, to, &[halves]);
        }
        let (x, kind) = (self.reg(x), ty.kind);
        let (by_constant, by_lanes) =
            if op == BinaryOp::ShiftRightSigned { (SSHR, SSHL) } else { (USHR, USHL) };
        let left = |amount| SHL.at(ty) | fields::lanes_left(amount, kind);
        match (op, self.uniform(amount).map(|bits| bits as u32 % kind.bits())) {
            (_, Some(0)) => self.define(VMOV.at(ty), to, &[x, x]),
            (BinaryOp::ShiftLeft, Some(amount)) => self.define(left(amount), to, &[x]),
            (BinaryOp::RotateLeft, Some(amount)) => {
                let high = self.compute(left(amount), VECTOR, &[x]);
                self.emit_with(
                    SRI.at(ty) | fields::lanes_right(kind.bits() - amount, kind),
                    Update(to, high),
                    &[x],
                );
            }
            (_, Some(amount)) => {
                self.define(by_constant.at(ty) | fields::lanes_right(amount, kind), to, &[x])
            }
            (_, None) => {
                // A negative amount shifts right.
                let amount = self.reg(amount);
                let amount =
                    if op == BinaryOp::ShiftLeft { amount } else { self.through(&[VNEG.at(ty)], amount) };
                self.define(by_lanes.at(ty), to, &[x, amount]);
            }
        }
    }

    /// Divisions and products of 64 bits, which only general registers can do.
    fn each_lane(&mut self, to: Reg, ty: Type, op: BinaryOp, sides: [Value; 2]) {
        let scalar = Type::scalar(ty.kind);
        self.assemble(to, ty, |this, lane| {
            let [a, b] = sides.map(|side| this.general_lane(side, lane));
            let result = this.temporary(GENERAL).into();
            this.on_registers(result, scalar, op, a, b);
            result
        });
    }
}
