//! Floats of 16 bits and fewer, which live in `F32` registers.

use hlox_ir::{ElementType, FloatFormat, NonFinite};
use hlox_kernel::{Cast, GpuOp, Kind, Op};

use crate::expr::Expr;
use crate::real::parts::{Wide, power_of_two};

pub fn is_narrow(ty: ElementType) -> bool {
    ty.is_float() && ty.bits() < 32
}

pub fn format(ty: ElementType) -> FloatFormat {
    ty.float_format().expect("the type is a float")
}

/// Whether the format's subnormals must not pass through those of `F32`. A CPU is slow on those, and
/// may have been told to flush them.
fn avoids_subnormals(x: Expr, format: FloatFormat) -> bool {
    format.is_signed() && !x.builder().is_for_gpu()
}

fn least_normal(format: FloatFormat) -> f64 {
    power_of_two(format.min_exponent().into())
}

/// The value of the `ty` in the low bits of an `I32`, whose bits above the first 16 are clear.
pub fn from_bits(bits: Expr, ty: ElementType) -> Expr {
    match ty {
        ElementType::F16 => return bits.cast(Cast::FromHalf, Kind::F32),
        ElementType::BF16 => return (bits << 16).float(),
        _ => {}
    }
    let format = format(ty);
    let magnitude = bits & format.magnitude_mask() as i64;
    let aligned = (magnitude << (bits.mantissa_bits() - i64::from(format.mantissa_bits))).float();
    let rebias = bits.bias() - i64::from(format.bias);
    let finite = if avoids_subnormals(bits, format) {
        // A subnormal gains a leading one here, and lands halfway to the least normal number.
        let raised = (aligned.bits() + (rebias << bits.mantissa_bits())).float();
        raised.at_most(raised.fma(2.0, -least_normal(format)))
    } else if format.is_signed() {
        aligned * power_of_two(rebias)
    } else {
        aligned.at_least(format.decode(0))
    };
    let beyond = || magnitude.gt(format.max_bits() as i64);
    let value = match format.non_finite {
        NonFinite::Ieee => finite.replace(beyond(), aligned | f64::INFINITY),
        NonFinite::NanIsAllOnes => finite.replace(beyond(), f64::NAN),
        NonFinite::NanIsNegativeZero => finite.replace(bits.eq(format.sign_mask() as i64), f64::NAN),
        NonFinite::None => finite,
    };
    if format.is_signed() { value.signed_like((bits << (32 - ty.bits() as i64)).float()) } else { value }
}

/// The bits of a value that `ty` can represent.
pub fn to_bits(x: Expr, ty: ElementType) -> Expr {
    match ty {
        ElementType::F16 => return x.cast(Cast::ToHalf, Kind::I32),
        ElementType::BF16 => return x.bits() >> 16,
        _ => {}
    }
    let format = format(ty);
    let rebiased = if avoids_subnormals(x, format) {
        let size = x.abs();
        let raised = size.at_least(size.fma(0.5, 0.5 * least_normal(format)));
        // The exponent comes out 128 too high, which the mask drops.
        raised * power_of_two(i64::from(format.bias) + 1)
    } else {
        x * power_of_two(i64::from(format.bias) - x.bias())
    };
    let rebiased = rebiased.replace(x.nan(), x);
    let dropped = x.mantissa_bits() - i64::from(format.mantissa_bits);
    let magnitude = (rebiased.bits() >> dropped) & format.magnitude_mask() as i64;
    let magnitude = match (format.non_finite, format.nan_bits()) {
        (NonFinite::Ieee, _) | (_, None) => magnitude,
        (_, Some(nan)) => magnitude.replace(x.nan(), nan as i64),
    };
    magnitude | ((x.bits() >> (32 - ty.bits() as i64)) & format.sign_mask() as i64)
}

/// The `ty` nearest to an `F32` or `F64`, in its register. Any float type will do.
pub fn round(x: Expr, ty: ElementType) -> Expr {
    match (ty, x.kind()) {
        (ElementType::F64, _) => x.to(Kind::F64),
        (ElementType::F32, _) => x.to(Kind::F32),
        (ElementType::F16, Kind::F32) => from_bits(to_bits(x, ty), ty),
        (ElementType::BF16, Kind::F32) if x.builder().is_for_gpu() => {
            x.build(|b| b.lanewise(Op::Gpu(GpuOp::RoundToBf16), &[x.value], Kind::F32))
        }
        (ElementType::BF16, Kind::F32) => round_keeping_nan(x, ty).replace(x.nan(), f64::NAN),
        // This format reaches the top of `F32`, which leaves no room for the rounding constant.
        (ElementType::F8E8M0FNU, _) => round_to_format(x.to(Kind::F64), format(ty)),
        _ => round_to_format(x, format(ty)),
    }
}

/// As [`round`], for the result of arithmetic on values of `ty`. If a CPU gives NaN, it is the default
/// one or an operand, so its low bits are clear and rounding them leaves it alone.
pub fn round_keeping_nan(x: Expr, ty: ElementType) -> Expr {
    let keeps_payloads = !x.builder().is_for_gpu();
    if ty == ElementType::BF16 && keeps_payloads {
        round_off_bits(x.bits(), 16).float()
    } else {
        round(x, ty)
    }
}

/// Rounds an integer to a multiple of `2^count`, with ties to even.
fn round_off_bits(bits: Expr, count: i64) -> Expr {
    (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) & -(1 << count)
}

/// Adds and takes away a number whose last place is the format's at that magnitude.
fn round_to_format(x: Expr, format: FloatFormat) -> Expr {
    let max = format.decode(format.max_bits());
    let magnitude = x.abs().at_most(2.0 * max);
    let least_normal = least_normal(format);
    let binade = (magnitude & f64::INFINITY).at_least(least_normal);
    let shifter = binade * power_of_two(x.mantissa_bits() - i64::from(format.mantissa_bits));
    let rounded = (magnitude + shifter) - shifter;
    let overflowing_to = |value: f64| rounded.replace(rounded.gt(max), value).signed_like(x);
    let result = match format.non_finite {
        _ if !format.is_signed() => {
            (x.gt(0.0) & rounded.le(max)).select(rounded.at_least(least_normal), f64::NAN)
        }
        NonFinite::Ieee => overflowing_to(f64::INFINITY).replace(x.nan(), f64::NAN),
        NonFinite::NanIsAllOnes => rounded.le(max).select(rounded, f64::NAN).signed_like(x),
        // The one NaN has its sign bit set, and the one zero has not.
        NonFinite::NanIsNegativeZero => rounded.le(max).select(rounded.signed_like(x) + 0.0, -f64::NAN),
        NonFinite::None => overflowing_to(max).replace(x.nan(), x.sign_bit() ^ -0.0),
    };
    result.to(Kind::F32)
}

/// `a * b + c`, rounded once to `ty`. In `F64` the product is exact, and an inexact sum is
/// rounded to odd, which makes the second rounding harmless.
pub fn fma<'a>(operands: [Expr<'a>; 3], ty: ElementType) -> Expr<'a> {
    let [a, b, c] = operands.map(|x| x.to(Kind::F64));
    let Wide { high, low } = Wide::sum(a * b, c);
    let towards_zero = high.bits().replace((high ^ low).bits().lt(0), high.bits() - 1);
    round(high.replace(low.abs().gt(0.0), (towards_zero | 1).float()), ty)
}

/// Rounds a float to a shorter mantissa, then sends it to zero or infinity if it is outside the
/// normal range of a shorter exponent.
pub fn reduce_precision(x: Expr, ty: ElementType, exponent_bits: u32, mantissa_bits: u32) -> Expr {
    let format = format(ty);
    let mut magnitude = x.abs();
    if let dropped @ 1.. = i64::from(format.mantissa_bits) - i64::from(mantissa_bits) {
        magnitude = if is_narrow(ty) {
            let bits = round_off_bits(to_bits(magnitude, ty), dropped);
            from_bits(bits, ty).replace(bits.gt(format.max_bits() as i64), f64::INFINITY)
        } else {
            round_off_bits(magnitude.bits(), dropped).float()
        };
    }
    if exponent_bits < format.exponent_bits {
        let bias = (1 << (exponent_bits - 1)) - 1;
        magnitude = magnitude
            .replace(magnitude.ge(power_of_two(bias + 1)), f64::INFINITY)
            .replace(magnitude.lt(power_of_two(1 - bias)), 0.0);
    }
    let reduced = magnitude.signed_like(x);
    // Without a mantissa, a NaN cannot be told from infinity.
    let reduced = reduced.replace(x.nan(), if mantissa_bits == 0 { x.like(f64::INFINITY) } else { x });
    if format.non_finite == NonFinite::Ieee { reduced } else { round(reduced, ty) }
}
