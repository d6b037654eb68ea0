//! Division of integer vectors, by way of floats of the same width.

use hlox_kernel::BinaryOp::{self, *};
use hlox_kernel::{Cast, Condition, Inst, Kind, Op, UnaryOp, Value};

use super::Legalizer;

impl Legalizer {
    /// Any of the four divisions and remainders.
    pub(super) fn divide(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let [quotient, rest] = match op {
            DivideSigned | RemainderSigned => self.divide_signed(a, b),
            _ => self.divide_unsigned(a, b),
        };
        if matches!(op, DivideSigned | DivideUnsigned) { quotient } else { rest }
    }

    /// The reciprocal is made too small by more than the four roundings of an estimate can add, so
    /// no estimate overshoots. Each gets well over half of the bits, and two leave at most 1 to add.
    fn divide_signed(&mut self, a: Value, b: Value) -> [Value; 2] {
        let kind = self.builder.ty(a).kind;
        let (float, epsilon) =
            if kind == Kind::I32 { (Kind::F32, f32::EPSILON.into()) } else { (Kind::F64, f64::EPSILON) };
        let under_one = self.builder.float(float, 1.0 - 4.0 * epsilon);
        let divisor = self.builder.cast(Cast::Signed, b, float);
        let reciprocal = self.builder.binary(Divide, under_one, divisor);
        let mut rest = a;
        let [first, second] = [(); 2].map(|()| {
            let dividend = self.builder.cast(Cast::Signed, rest, float);
            let estimate = self.builder.binary(Multiply, dividend, reciprocal);
            let estimate = self.builder.cast(Cast::Signed, estimate, kind);
            rest = self.minus_product(rest, estimate, b);
            estimate
        });
        let quotient = self.binary(Add, first, second);
        let signs = self.binary(Xor, a, b);
        let negative = self.binary_int(ShiftRightSigned, signs, self.bits(a) - 1);
        let unit = self.binary_int(Or, negative, 1);
        let sizes = [rest, b].map(|x| {
            self.add(Inst { op: Op::Unary(UnaryOp::Abs), args: [x][..].into(), ty: self.builder.ty(x) })
        });
        let zero = self.like(a, 0);
        let last = self.choose(Condition::LtUnsigned, sizes, [zero, unit]);
        let quotient = self.binary(Add, quotient, last);
        [quotient, self.minus_product(a, quotient, b)]
    }

    /// Twice the quotient of half the dividend is at most 1 short. A divisor with its top bit set
    /// goes in at most once.
    fn divide_unsigned(&mut self, a: Value, b: Value) -> [Value; 2] {
        let [zero, one] = [0, 1].map(|constant| self.like(a, constant));
        let half = self.binary_int(ShiftRightUnsigned, a, 1);
        let half = self.choose(Condition::Lt, [b, zero], [zero, half]);
        let [quotient, _] = self.divide_signed(half, b);
        let quotient = self.binary(Add, quotient, quotient);
        let rest = self.minus_product(a, quotient, b);
        let last = self.choose(Condition::LtUnsigned, [rest, b], [zero, one]);
        let quotient = self.binary(Add, quotient, last);
        [quotient, self.minus_product(a, quotient, b)]
    }

    fn minus_product(&mut self, from: Value, a: Value, b: Value) -> Value {
        let product = self.binary(Multiply, a, b);
        self.binary(Subtract, from, product)
    }
}
