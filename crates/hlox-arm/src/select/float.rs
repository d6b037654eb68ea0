//! Ops on floats, scalar and vector.

use hlox_kernel::{BinaryOp, Inst, Op, Type, UnaryOp, Value};
use smallvec::SmallVec;

use super::Selector;
use crate::fields::{self, Flag};
use crate::machine::Arg::Update;
use crate::machine::Reg;
use crate::opcodes::*;

/// An op's instructions for a scalar and for a vector.
type Forms = [Opcode; 2];

const MINIMUM: Forms = [FMIN, VFMIN];
const MAXIMUM: Forms = [FMAX, VFMAX];

impl Selector<'_> {
    pub(super) fn float_op(&mut self, forms: Forms, to: Reg, ty: Type, args: &[Value]) {
        let inputs: SmallVec<[Reg; 2]> = args.iter().map(|&arg| self.reg(arg)).collect();
        self.define(forms[usize::from(ty.is_vector())].at(ty), to, &inputs);
    }

    pub(super) fn float_unary(&mut self, to: Reg, ty: Type, op: UnaryOp, x: Value) {
        let forms = match op {
            UnaryOp::Negate => [FNEG, VFNEG],
            UnaryOp::Abs => [FABS, VFABS],
            UnaryOp::Sqrt => [FSQRT, VFSQRT],
            UnaryOp::RoundEven => [FRINTN, VFRINTN],
            UnaryOp::Floor => [FRINTM, VFRINTM],
            UnaryOp::Ceil => [FRINTP, VFRINTP],
            UnaryOp::Truncate => [FRINTZ, VFRINTZ],
            _ => return self.refuse(&op, ty),
        };
        self.float_op(forms, to, ty, &[x]);
    }

    pub(super) fn float_binary(&mut self, to: Reg, ty: Type, op: BinaryOp, a: Value, b: Value) {
        let forms = match op {
            BinaryOp::Add => [FADD, VFADD],
            BinaryOp::Subtract => [FSUB, VFSUB],
            BinaryOp::Divide => [FDIV, VFDIV],
            BinaryOp::Multiply if ty.is_vector() => {
                let (word, factors) = self.product([VFMUL, FMUL_ELEMENT], ty, a, b);
                return self.define(word, to, &factors);
            }
            BinaryOp::Multiply => [FMUL, VFMUL],
            BinaryOp::Min if self.is_limit(a, -0.0) => MINIMUM,
            BinaryOp::Max if self.is_limit(a, 0.0) => MAXIMUM,
            BinaryOp::Min | BinaryOp::Max if ty.is_vector() => {
                return self.vector_extremum(to, ty, FCMGT, op == BinaryOp::Max, [a, b]);
            }
            BinaryOp::Min | BinaryOp::Max => {
                let sides = [self.reg(a), self.reg(b)];
                return self.extremum(
                    to,
                    ty,
                    if op == BinaryOp::Min { Flag::MINUS } else { Flag::GREATER },
                    sides,
                );
            }
            _ => return self.refuse(&op, ty),
        };
        self.float_op(forms, to, ty, &[a, b]);
    }

    fn is_exactly(&self, value: Value, number: f64) -> bool {
        self.uniform(value) == Some(self.function.ty(value).kind.write_float(number))
    }

    /// Whether `value` is a constant against which the IR's `Min` or `Max` is IEEE's: any but NaN and
    /// the `zero` that would have to win a tie.
    fn is_limit(&self, value: Value, zero: f64) -> bool {
        let kind = self.function.ty(value).kind;
        self.uniform(value).is_some_and(|bits| !kind.read_float(bits).is_nan())
            && !self.is_exactly(value, zero)
    }

    /// IEEE's minimum or maximum, which is one instruction, if `inst` ends the ops that spell it.
    pub(super) fn ieee_extremum(&self, inst: &Inst) -> Option<(Forms, [Value; 2])> {
        let operands = |value: Value, op: BinaryOp| {
            let found =
                self.producer(value).filter(|found| found.op == Op::Binary(op) && found.ty == inst.ty)?;
            Some([found.args[0], found.args[1]])
        };
        let limited = |value, op, limit| operands(value, op).filter(|&[a, _]| self.is_exactly(a, limit));
        let maximum = |larger: Value, zero: Value| {
            let [a, b] = operands(larger, BinaryOp::Max)?;
            // What is added is `a` held between the two zeros, which for +0 is itself.
            let between = || Some(limited(limited(zero, BinaryOp::Min, 0.0)?[1], BinaryOp::Max, -0.0)?[1]);
            (between() == Some(a) || (zero == a && self.is_exactly(a, 0.0))).then_some((MAXIMUM, [a, b]))
        };
        match (&inst.op, inst.args.as_slice()) {
            _ if !inst.ty.kind.is_float() => None,
            (Op::Binary(BinaryOp::Add), &[x, y]) => maximum(x, y).or_else(|| maximum(y, x)),
            (Op::Binary(BinaryOp::Or), &[x, y]) => {
                let [a, b] = operands(x, BinaryOp::Min)?;
                (operands(y, BinaryOp::Min)? == [b, a]).then_some((MINIMUM, [a, b]))
            }
            _ => None,
        }
    }

    pub(super) fn fma(&mut self, to: Reg, ty: Type, [a, b, c]: [Value; 3]) {
        let negated = self.negated(a).map(|a| [a, b]).or_else(|| self.negated(b).map(|b| [a, b]));
        let [a, b] = negated.unwrap_or([a, b]);
        if ty.is_vector() {
            let forms = if negated.is_some() { [FMLS, FMLS_ELEMENT] } else { [FMLA, FMLA_ELEMENT] };
            let (word, factors) = self.product(forms, ty, a, b);
            let sum = self.owned(c);
            return self.emit_with(word, Update(to, sum), &factors);
        }
        let (opcode, c) = match (negated, self.negated(c)) {
            (Some(_), _) => (FMSUB, c),
            (None, Some(c)) => (FNMSUB, c),
            (None, None) => (FMADD, c),
        };
        let inputs = [a, b, c].map(|arg| self.reg(arg));
        self.define(opcode.at(ty), to, &inputs);
    }

    /// The word and the factors of a product of vectors. A splat is not made, but read by element.
    fn product(&mut self, [whole, by_element]: [Opcode; 2], ty: Type, a: Value, b: Value) -> (u32, [Reg; 2]) {
        let element = self.element(b).map(|found| (a, found)).or_else(|| Some((b, self.element(a)?)));
        match element {
            Some((vector, (source, lane))) => {
                (by_element.at(ty) | fields::factor(ty.kind, lane), [self.reg(vector), self.reg(source)])
            }
            None => (whole.at(ty), [self.reg(a), self.reg(b)]),
        }
    }

    /// The value and lane that fill `vector`, if it is a splat of a float in this node.
    fn element(&self, vector: Value) -> Option<(Value, u8)> {
        let is_local = self.facts[vector].place.node == self.here.node;
        let splat = self
            .producer(vector)
            .filter(|inst| is_local && inst.op == Op::Splat && inst.ty.kind.is_float())?;
        Some(self.lane_holding(splat.args[0]))
    }
}
