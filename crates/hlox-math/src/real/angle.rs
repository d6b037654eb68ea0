//! Trigonometric functions.

use std::f64::consts::FRAC_2_PI;

use hlox_kernel::{BinaryOp, Condition, Kind, Type};

use super::coefficients::{ATAN, COS, HALF_PI, SIN, TAN, TURNS_PER_RADIAN};
use super::parts::{Wide, power_of_two};
use crate::control::{each_lane, if_any};
use crate::expr::{Expr, PerKind};

/// Up to here, three words of `π/2` reduce an angle accurately.
const MODERATE: PerKind<f64> = PerKind { f32: 1e5, f64: 1e12 };

/// An angle `x` whose magnitude is `quadrant * π/2 + rest`, with the rest no greater than `π/4`.
#[derive(Clone, Copy)]
pub struct Angle<'a> {
    x: Expr<'a>,
    /// Only the low two bits count.
    quadrant: Expr<'a>,
    rest: Expr<'a>,
}

impl<'a> Angle<'a> {
    pub fn new(x: Expr<'a>) -> Self {
        let magnitude = x.abs();
        let (n, quadrant) = magnitude.nearest_multiple(FRAC_2_PI, 0);
        let rest = magnitude.minus_multiple(n, &x.pick(HALF_PI));
        let huge = |magnitude: Expr<'a>| magnitude.gt(x.pick(MODERATE));
        let [quadrant, rest] = if_any(huge(magnitude), [quadrant, rest], || {
            let table = turns_table(x);
            let [_, quadrant, rest] =
                each_lane([magnitude, quadrant, rest], |[magnitude, quadrant, rest]| {
                    let (exact_quadrant, exact_rest) = reduce_huge(magnitude, table);
                    let huge = huge(magnitude);
                    [magnitude, quadrant.replace(huge, exact_quadrant), rest.replace(huge, exact_rest)]
                });
            [quadrant, rest]
        });
        Self { x, quadrant, rest }
    }

    pub fn sin(self) -> Expr<'a> {
        self.sine_in(self.quadrant) ^ self.x.sign_bit()
    }

    pub fn cos(self) -> Expr<'a> {
        self.sine_in(self.quadrant + 1)
    }

    /// The sine of `quadrant * π/2 + rest`.
    fn sine_in(self, quadrant: Expr<'a>) -> Expr<'a> {
        let square = self.rest * self.rest;
        let (sin, cos) = (self.rest.odd_polynomial(SIN), square.polynomial(COS).fma(square, 1.0));
        let sign = (quadrant << (quadrant.width() - 2)).float().sign_bit();
        (quadrant & 1).eq(0).select(sin, cos) ^ sign
    }

    pub fn tan(self) -> Expr<'a> {
        let square = self.rest * self.rest;
        let tan = Wide::ordered_sum(self.rest, self.rest * square * square.polynomial(TAN));
        // In odd quadrants the result is `-1 / tan`, corrected for both roundings.
        let rough = tan.high.like(-1.0) / tan.high;
        let refined = rough.fma(tan.low, rough.fma(tan.high, 1.0)).fma(rough, rough);
        (self.quadrant & 1).eq(0).select(tan.high, refined) ^ self.x.sign_bit()
    }
}

/// The words of `1 / 2π` that the greatest exponent of `x`'s kind reaches.
fn turns_words(x: Expr) -> &'static [u64] {
    x.pick(PerKind { f32: &TURNS_PER_RADIAN[TURNS_PER_RADIAN.len() - 8..], f64: &TURNS_PER_RADIAN })
}

/// Copies [`turns_words`] to the stack, and gives the address of the integer part.
fn turns_table(x: Expr) -> Expr {
    let words = turns_words(x);
    let table = x.build(|b| {
        let table = b.scratch("turns", size_of_val(words) as u32);
        let lanes = if b.is_for_gpu() { 1 } else { 4 };
        for (i, chunk) in words.chunks(lanes).enumerate() {
            let vector = b.lanes(Kind::I64, chunk.iter().copied());
            b.store(vector, table, (i * size_of_val(chunk)) as i32);
        }
        table
    });
    table + size_of_val(&words[1..]) as i64
}

/// Payne and Hanek's reduction of a scalar `m 2^e`, to its quadrant and rest. Bits of `1 / 2π` that
/// `2^e` moves above the point give whole turns, so `m` meets only a window of those that follow.
fn reduce_huge<'a>(magnitude: Expr<'a>, table: Expr<'a>) -> (Expr<'a>, Expr<'a>) {
    let (kind, places) = (magnitude.kind(), magnitude.mantissa_bits());
    let bits = magnitude.bits().to(Kind::I64);
    // Clamping keeps the window inside the table for lanes that are not huge, and for NaN.
    let exponent = ((bits >> places) - (magnitude.bias() + places)).at_least(-64);
    let mantissa = ((bits & ((1 << places) - 1)) | (1 << places)) << (exponent & 7);
    let word = |i: i32| word_below(table, exponent.shift_right_signed(3), -8 * (i + 1));
    let carried = |word: Expr<'a>| mantissa.binary(BinaryOp::MultiplyHighUnsigned, word);
    // The part of a turn in fixed point, then the signed part of a quadrant.
    let middle = word(1);
    let mut high = mantissa * word(0) + carried(middle);
    let mut low = None;
    if kind == Kind::F64 {
        let partial = mantissa * middle;
        let sum = partial + carried(word(2));
        high = high.replace(sum.compare(Condition::LtUnsigned, partial), high + 1);
        low = Some(sum);
    }
    let quadrant = (high + (1 << 61)) >> 62;
    let fraction = high << 2;
    let unit = HALF_PI.f64.map(|word| word * power_of_two(-64));
    let rest = match low {
        None => fraction.to(Kind::F64) * unit[0],
        Some(low) => {
            // Each piece converts exactly.
            let upper = (fraction & -(1 << 11)).to(kind);
            let lower = (((fraction & ((1 << 11) - 1)) << 51) | (low >> 11)).to(kind) * power_of_two(-51);
            let sum = Wide::ordered_sum(upper, lower);
            sum.high.fma(unit[0], sum.high.fma(unit[1], sum.low * unit[0]))
        }
    };
    (quadrant.to(kind.integer()), magnitude.fma(0.0, rest.to(kind)))
}

/// The word at `table - bytes + offset`. A GPU loads only aligned words, so there it is made of two.
fn word_below<'a>(table: Expr<'a>, bytes: Expr<'a>, offset: i32) -> Expr<'a> {
    let load = |at: Expr<'a>, offset| at.build(|b| b.load(Type::scalar(Kind::I64), at.value, offset));
    if !table.builder().is_for_gpu() {
        return load(table - bytes, offset);
    }
    let (aligned, gap) = (table - (bytes & -8), (bytes & 7) << 3);
    (load(aligned, offset) << gap) | (load(aligned, offset - 8) >> 1 >> (gap ^ 63))
}

/// The arctangent of the lesser magnitude over the greater, reflected into the right octant.
pub fn atan2<'a>(y: Expr<'a>, x: Expr<'a>) -> Expr<'a> {
    let (across, up) = (x.abs(), y.abs());
    let steep = across.lt(up);
    let ratio = steep.select(across, up) / steep.select(up, across);
    // Two infinities lie on the diagonal, and two zeros on the axis.
    let ratio = ratio.replace(across.eq(up), 1.0).replace((across + up).eq(0.0), 0.0);
    let angle = ratio.odd_polynomial(ATAN);
    let left = x.bits().lt(0);
    let quarters = steep.select(x.like(1.0), left.select(x.like(2.0), 0.0));
    let [high, low, _] = x.pick(HALF_PI);
    quarters.fma(high, quarters.fma(low, angle.replace(steep ^ left, -angle))).signed_like(y)
}
