//! Taking floats apart and scaling them, by integer ops on their bits.

use hlox_kernel::BinaryOp::*;
use hlox_kernel::{Cast, Condition, Kind, UnaryOp, Value};

use super::Legalizer;

/// The number of mantissa bits of a float kind, and the bias of its exponent.
fn layout(kind: Kind) -> (i32, i32) {
    if kind == Kind::F32 { (23, 127) } else { (52, 1023) }
}

impl Legalizer {
    /// Multiplies by two powers of two, since one alone may be out of range.
    pub(super) fn scale(&mut self, x: Value, exponent: Value) -> Value {
        let b = &mut self.builder;
        let kind = b.ty(x).kind;
        let (places, bias) = layout(kind);
        let shifter = b.float(kind, 1.5 * 2f64.powi(places) + 2.0 * f64::from(bias));
        let shifted = b.add(exponent, shifter);
        let twice_biased = b.cast(Cast::Bits, shifted, kind.integer());
        let half = b.binary_int(ShiftRightUnsigned, twice_biased, 1);
        [half, b.subtract(twice_biased, half)].into_iter().fold(x, |product, biased| {
            let bits = b.binary_int(ShiftLeft, biased, places.into());
            let factor = b.cast(Cast::Bits, bits, kind);
            b.multiply(product, factor)
        })
    }

    pub(super) fn exponent(&mut self, x: Value) -> Value {
        let magnitude = self.builder.unary(UnaryOp::Abs, x);
        let (bits, subnormal) = self.normal_bits(magnitude);
        let b = &mut self.builder;
        let kind = b.ty(x).kind;
        let (places, bias) = layout(kind);
        // The field goes into the mantissa of a number whose last place is 1.
        let shifter = 2f64.powi(places);
        let field = b.binary_int(ShiftRightUnsigned, bits, places.into());
        let shifted = b.binary_int(Or, field, kind.write_float(shifter) as i64);
        let shifted = b.cast(Cast::Bits, shifted, kind);
        let [raised, plain] = [bias + places, bias].map(|bias| b.float(kind, shifter + f64::from(bias)));
        let excess = b.select(subnormal, raised, plain);
        let finite = b.subtract(shifted, excess);

        let [zero, below, above] = [0.0, f64::NEG_INFINITY, f64::INFINITY].map(|value| b.float(kind, value));
        let (is_zero, is_finite) =
            (b.compare(Condition::Eq, x, zero), b.compare(Condition::Lt, magnitude, above));
        let nonzero = b.select(is_finite, finite, magnitude);
        b.select(is_zero, below, nonzero)
    }

    pub(super) fn mantissa(&mut self, x: Value) -> Value {
        let (bits, _) = self.normal_bits(x);
        let b = &mut self.builder;
        let kind = b.ty(x).kind;
        let least = kind.write_float(0.75) as i64;
        let above_least = b.binary_int(Subtract, bits, least);
        let within = b.binary_int(And, above_least, (1 << layout(kind).0) - 1);
        let mantissa = b.binary_int(Add, within, least);
        let mantissa = b.cast(Cast::Bits, mantissa, kind);
        let [zero, nan] = [0.0, f64::NAN].map(|value| b.float(kind, value));
        let defined = b.compare(Condition::Le, zero, x);
        b.select(defined, mantissa, nan)
    }

    /// The bits of `x`, raised by the mantissa's width if it is below the normal range, and
    /// whether it is.
    fn normal_bits(&mut self, x: Value) -> (Value, Value) {
        let b = &mut self.builder;
        let kind = b.ty(x).kind;
        let (places, bias) = layout(kind);
        let [least_normal, factor] = [1 - bias, places].map(|power| b.float(kind, 2f64.powi(power)));
        let (subnormal, raised) = (b.compare(Condition::Lt, x, least_normal), b.multiply(x, factor));
        let normal = b.select(subnormal, raised, x);
        (b.cast(Cast::Bits, normal, kind.integer()), subnormal)
    }
}
