//! Expansions that stay in vector registers.

use hlox_kernel::BinaryOp::{self, *};
use hlox_kernel::{Cast, Condition, Inst, Kind, Op, UnaryOp, Value};

use super::{Legalizer, fits_half};
use crate::Isa;

const LOW_HALF: i64 = 0xffff_ffff;

impl Legalizer {
    /// The expansion of an illegal instruction, if it has one that beats working lane by lane.
    pub(super) fn expand(&mut self, inst: &Inst) -> Option<Value> {
        let a = inst.args[0];
        let b = inst.args.get(1).copied().unwrap_or(a);
        Some(match inst.op {
            Op::Unary(UnaryOp::Popcount) => self.popcount(a),
            Op::Unary(UnaryOp::CountLeadingZeros) => self.leading_zeros(a),
            Op::Unary(UnaryOp::Abs) => {
                let negated = self.builder.unary(UnaryOp::Negate, a);
                self.choose(Condition::Lt, [a, negated], [negated, a])
            }
            Op::Unary(UnaryOp::Exponent) => self.exponent(a),
            Op::Unary(UnaryOp::Mantissa) => self.mantissa(a),
            Op::Binary(Scale) => self.scale(a, b),
            Op::Binary(Min) => self.choose(Condition::Lt, [a, b], [a, b]),
            Op::Binary(Max) => self.choose(Condition::Lt, [b, a], [a, b]),
            Op::Binary(MinUnsigned) => self.choose(Condition::LtUnsigned, [a, b], [a, b]),
            Op::Binary(MaxUnsigned) => self.choose(Condition::LtUnsigned, [b, a], [a, b]),
            Op::Binary(RotateLeft) => self.rotate(a, b),
            Op::Binary(ShiftRightSigned) => self.shift_right_signed(a, b),
            Op::Binary(Multiply) => self.multiply(a, b),
            Op::Binary(MultiplyHighUnsigned) => self.multiply_high(a, b),
            Op::Binary(MultiplyHighSigned) => self.multiply_high_signed(a, b),
            // AVX2 has no conversion from floats to 64-bit integers.
            Op::Binary(op @ (DivideSigned | DivideUnsigned | RemainderSigned | RemainderUnsigned))
                if inst.ty.kind == Kind::I32 || self.isa != Isa::Avx2 =>
            {
                self.divide(op, a, b)
            }
            Op::Compare(condition) => self.compare(condition, a, b),
            Op::Select => {
                let inverse = self.builder.unary(UnaryOp::Not, a);
                let (if_true, if_false) = (self.binary(And, a, b), self.binary(And, inverse, inst.args[2]));
                self.binary(Or, if_true, if_false)
            }
            Op::Cast(_) if inst.ty.kind == Kind::F64 => self.integer_to_double(a),
            _ => return None,
        })
    }

    pub(super) fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.add(Inst { op: Op::Binary(op), args: [a, b][..].into(), ty: self.builder.ty(a) })
    }

    pub(super) fn like(&mut self, model: Value, constant: i64) -> Value {
        self.builder.bits(self.builder.ty(model), constant as u64)
    }

    pub(super) fn binary_int(&mut self, op: BinaryOp, a: Value, b: i64) -> Value {
        let b = self.like(a, b);
        match (op, self.builder.constant(a), self.builder.constant(b)) {
            (And, Some(x), Some(y)) => self.like(a, (x & y) as i64),
            (Xor, Some(x), Some(y)) => self.like(a, (x ^ y) as i64),
            (ShiftRightUnsigned, Some(x), Some(y)) => self.like(a, (x >> y) as i64),
            _ => self.binary(op, a, b),
        }
    }

    pub(super) fn bits(&self, value: Value) -> i64 {
        self.builder.ty(value).kind.bits().into()
    }

    /// A comparison of integers in terms of `Eq` and `Lt`.
    fn compare(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        let opposite = match condition {
            Condition::Eq | Condition::Lt => return self.builder.compare(condition, a, b),
            Condition::LtUnsigned => {
                let sign = 1 << (self.bits(a) - 1);
                let [a, b] = [a, b].map(|side| self.binary_int(Xor, side, sign));
                return self.builder.compare(Condition::Lt, a, b);
            }
            Condition::Ne => self.compare(Condition::Eq, a, b),
            Condition::Le => self.compare(Condition::Lt, b, a),
            Condition::LeUnsigned => self.compare(Condition::LtUnsigned, b, a),
        };
        self.builder.unary(UnaryOp::Not, opposite)
    }

    pub(super) fn choose(
        &mut self,
        condition: Condition,
        [a, b]: [Value; 2],
        [yes, no]: [Value; 2],
    ) -> Value {
        let holds = self.compare(condition, a, b);
        self.builder.select(holds, yes, no)
    }

    /// Sums neighbouring fields of 1, 2, 4, ... bits.
    fn popcount(&mut self, mut x: Value) -> Value {
        for (width, fields) in
            [(1, 0x5555_5555_5555_5555), (2, 0x3333_3333_3333_3333), (4, 0x0f0f_0f0f_0f0f_0f0f)]
        {
            let shifted = self.binary_int(ShiftRightUnsigned, x, width);
            let [even, odd] = [x, shifted].map(|part| self.binary_int(And, part, fields));
            x = self.binary(Add, even, odd);
        }
        let total = self.fold_rightwards(Add, x, 8);
        self.binary_int(And, total, 0x7f)
    }

    /// Combines `x` with itself shifted right by `first`, by twice that, and so on.
    fn fold_rightwards(&mut self, op: BinaryOp, mut x: Value, first: i64) -> Value {
        let mut amount = first;
        while amount < self.bits(x) {
            let shifted = self.binary_int(ShiftRightUnsigned, x, amount);
            x = self.binary(op, x, shifted);
            amount *= 2;
        }
        x
    }

    fn leading_zeros(&mut self, x: Value) -> Value {
        let smeared = self.fold_rightwards(Or, x, 1);
        let leading = self.builder.unary(UnaryOp::Not, smeared);
        self.popcount(leading)
    }

    fn rotate(&mut self, x: Value, amount: Value) -> Value {
        let back = match self.builder.constant(amount) {
            Some(bits) => self.like(x, (bits as i64).wrapping_neg()),
            None => self.builder.unary(UnaryOp::Negate, amount),
        };
        let [left, right] = [(ShiftLeft, amount), (ShiftRightUnsigned, back)].map(|(op, amount)| {
            let amount = self.binary_int(And, amount, self.bits(x) - 1);
            self.binary(op, x, amount)
        });
        self.binary(Or, left, right)
    }

    /// All ones where `x` is negative.
    fn signs(&mut self, x: Value) -> Value {
        let sign = self.binary_int(ShiftRightUnsigned, x, 63);
        self.builder.unary(UnaryOp::Negate, sign)
    }

    fn shift_right_signed(&mut self, x: Value, amount: Value) -> Value {
        let signs = self.signs(x);
        let magnitude = self.binary(Xor, x, signs);
        let shifted = self.binary(ShiftRightUnsigned, magnitude, amount);
        self.binary(Xor, shifted, signs)
    }

    /// The low and the high 32 bits.
    fn halves(&mut self, x: Value) -> [Value; 2] {
        if fits_half(&self.builder, x) {
            return [x, self.like(x, 0)];
        }
        [self.binary_int(And, x, LOW_HALF), self.binary_int(ShiftRightUnsigned, x, 32)]
    }

    fn multiply(&mut self, a: Value, b: Value) -> Value {
        let ([a_low, a_high], [b_low, b_high]) = (self.halves(a), self.halves(b));
        let mut product = self.binary(Multiply, a_low, b_low);
        for (high, low) in [(a_high, b_low), (b_high, a_low)] {
            if self.builder.constant(high) != Some(0) {
                let cross = self.binary(Multiply, low, high);
                let shifted = self.binary_int(ShiftLeft, cross, 32);
                product = self.binary(Add, product, shifted);
            }
        }
        product
    }

    /// Long multiplication in base 2^32. No partial sum overflows.
    fn multiply_high(&mut self, a: Value, b: Value) -> Value {
        let ([a_low, a_high], [b_low, b_high]) = (self.halves(a), self.halves(b));
        let lowest = self.binary(Multiply, a_low, b_low);
        let [_, carry] = self.halves(lowest);
        let first = self.multiply_add(a_high, b_low, carry);
        let [middle, first_carry] = self.halves(first);
        let second = self.multiply_add(a_low, b_high, middle);
        let [_, second_carry] = self.halves(second);
        let carries = self.binary(Add, first_carry, second_carry);
        self.multiply_add(a_high, b_high, carries)
    }

    fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.binary(Multiply, a, b);
        self.binary(Add, product, c)
    }

    /// Reading a negative factor as unsigned adds the other factor to the upper half.
    fn multiply_high_signed(&mut self, a: Value, b: Value) -> Value {
        let mut high = self.multiply_high(a, b);
        for (factor, other) in [(a, b), (b, a)] {
            let signs = self.signs(factor);
            let excess = self.binary(And, signs, other);
            high = self.binary(Subtract, high, excess);
        }
        high
    }

    /// Puts each half into the significand of a large power of two. Only the last sum rounds.
    fn integer_to_double(&mut self, x: Value) -> Value {
        let [low, high] = self.halves(x);
        let [low, high] =
            [(low, 0x4330_0000_0000_0000), (high, 0x4530_0000_8000_0000)].map(|(half, bias)| {
                let biased = self.binary_int(Xor, half, bias);
                self.builder.cast(Cast::Bits, biased, Kind::F64)
            });
        let biases = self.builder.float(Kind::F64, 2f64.powi(84) + 2f64.powi(63) + 2f64.powi(52));
        let high = self.builder.subtract(high, biases);
        self.builder.add(high, low)
    }
}
