//! What each pure op means, on bits. Constant folding and the interpreter share it.

use half::{bf16, f16};

use crate::{BinaryOp, Cast, Condition, GpuOp, Inst, Kind, Op, Type, UnaryOp};

/// The bits of each lane of a value, zero-extended. Lanes past its type's count are zero.
pub type LaneBits = [u64; 16];

/// The result of `inst` on `args`, the first of which has type `operand`.
///
/// There is none for an op that concerns memory or addresses, or for a division that traps.
pub fn evaluate(inst: &Inst, operand: Type, args: &[LaneBits]) -> Option<LaneBits> {
    let mut result = LaneBits::default();
    for (lane, bits) in result.iter_mut().enumerate().take(inst.ty.lanes.into()) {
        *bits = match &inst.op {
            Op::Constant(bits) => *bits,
            Op::Lanes(lanes) => lanes[lane],
            Op::Splat => args[0][0],
            Op::Extract(from) => args[0][usize::from(*from)],
            Op::Shuffle(picks) => {
                args[usize::from(picks[lane] / operand.lanes)][usize::from(picks[lane] % operand.lanes)]
            }
            Op::AnyLane => args[0].iter().any(|&bits| bits != 0).into(),
            op => {
                let args = std::array::from_fn(|index| args.get(index).map_or(0, |arg| arg[lane]));
                evaluate_lane(op, operand.kind, inst.ty.kind, args)?
            }
        };
    }
    Some(result)
}

/// One lane of a lanewise `op`, whose first argument has kind `from` and whose result has kind `to`.
/// Arguments that the op does not take are ignored, and a shift takes its amount modulo the width.
#[inline(always)]
pub fn evaluate_lane(op: &Op, from: Kind, to: Kind, [a, b, c]: [u64; 3]) -> Option<u64> {
    let bits = match *op {
        Op::Unary(op) => unary(op, from, a),
        Op::Binary(op) if from.is_float() => float_binary(op, from, a, b)?,
        Op::Binary(op) => integer_binary(op, from, a, b)?,
        Op::Fma if from == Kind::F32 => single(a).mul_add(single(b), single(c)).to_bits().into(),
        Op::Fma => from.read_float(a).mul_add(from.read_float(b), from.read_float(c)).to_bits(),
        Op::PairFma => {
            let high = single(a & !0xffff).mul_add(single(b & !0xffff), single(c));
            single(a << 16).mul_add(single(b << 16), high).to_bits().into()
        }
        Op::Compare(condition) => compare(condition, from, a, b).into(),
        Op::Select if a != 0 => b,
        Op::Select => c,
        Op::Gpu(GpuOp::RoundToBf16) => bf16::from_f32(single(a)).to_f32().to_bits().into(),
        Op::Cast(cast) => convert(cast, from, to, a),
        _ => return None,
    };
    Some(to.truncate(bits))
}

#[inline]
fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

// `F32` arithmetic goes through `f64`, which has enough digits that rounding twice is harmless.
#[inline(always)]
fn unary(op: UnaryOp, kind: Kind, x: u64) -> u64 {
    let on_float = |f: fn(f64) -> f64| kind.write_float(f(kind.read_float(x)));
    match op {
        UnaryOp::Negate if kind.is_float() => x ^ kind.sign_bit(),
        UnaryOp::Abs if kind.is_float() => x & !kind.sign_bit(),
        UnaryOp::Negate => x.wrapping_neg(),
        UnaryOp::Abs => kind.read_signed(x).unsigned_abs(),
        UnaryOp::Not => !x,
        UnaryOp::Popcount => x.count_ones().into(),
        UnaryOp::CountLeadingZeros => (x.leading_zeros() - (64 - kind.bits())).into(),
        UnaryOp::Sqrt => on_float(f64::sqrt),
        UnaryOp::Floor => on_float(f64::floor),
        UnaryOp::Ceil => on_float(f64::ceil),
        UnaryOp::Truncate => on_float(f64::trunc),
        UnaryOp::RoundEven => on_float(f64::round_ties_even),
        UnaryOp::Exponent => on_float(exponent),
        UnaryOp::Mantissa => on_float(mantissa),
    }
}

fn exponent(x: f64) -> f64 {
    if x.is_finite() && x != 0.0 { libm::ilogb(x).into() } else { x.abs().log2() }
}

fn mantissa(x: f64) -> f64 {
    match libm::frexp(x).0 {
        fraction if fraction < 0.0 => f64::NAN,
        0.0 | f64::INFINITY => 1.0,
        fraction if fraction < 0.75 => 2.0 * fraction,
        fraction => fraction,
    }
}

#[inline(always)]
fn float_binary(op: BinaryOp, kind: Kind, a: u64, b: u64) -> Option<u64> {
    let (x, y) = (kind.read_float(a), kind.read_float(b));
    Some(match op {
        BinaryOp::Add => kind.write_float(x + y),
        BinaryOp::Subtract => kind.write_float(x - y),
        BinaryOp::Multiply => kind.write_float(x * y),
        BinaryOp::Divide => kind.write_float(x / y),
        BinaryOp::Scale => kind.write_float(libm::scalbn(x, y as i32)),
        BinaryOp::Min if x < y => a,
        BinaryOp::Max if x > y => a,
        BinaryOp::Min | BinaryOp::Max => b,
        _ => integer_binary(op, kind, a, b)?,
    })
}

#[inline(always)]
fn integer_binary(op: BinaryOp, kind: Kind, a: u64, b: u64) -> Option<u64> {
    let (x, y) = (kind.read_signed(a), kind.read_signed(b));
    let width = kind.bits();
    let amount = b as u32 & (width - 1);
    Some(match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Subtract => a.wrapping_sub(b),
        BinaryOp::Multiply => a.wrapping_mul(b),
        BinaryOp::Divide | BinaryOp::Scale => return None,
        BinaryOp::DivideSigned | BinaryOp::RemainderSigned if a == kind.sign_bit() && y == -1 => return None,
        BinaryOp::DivideSigned => x.checked_div(y)? as u64,
        BinaryOp::RemainderSigned => x.checked_rem(y)? as u64,
        BinaryOp::DivideUnsigned => a.checked_div(b)?,
        BinaryOp::RemainderUnsigned => a.checked_rem(b)?,
        BinaryOp::MultiplyHighSigned => ((i128::from(x) * i128::from(y)) >> width) as u64,
        BinaryOp::MultiplyHighUnsigned => ((u128::from(a) * u128::from(b)) >> width) as u64,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::ShiftLeft => a << amount,
        BinaryOp::ShiftRightSigned => (x >> amount) as u64,
        BinaryOp::ShiftRightUnsigned => a >> amount,
        BinaryOp::RotateLeft => a << amount | a >> ((width - amount) % width),
        BinaryOp::Min => x.min(y) as u64,
        BinaryOp::Max => x.max(y) as u64,
        BinaryOp::MinUnsigned => a.min(b),
        BinaryOp::MaxUnsigned => a.max(b),
    })
}

#[inline(always)]
fn compare(condition: Condition, kind: Kind, a: u64, b: u64) -> bool {
    let order = match condition {
        _ if kind.is_float() => kind.read_float(a).partial_cmp(&kind.read_float(b)),
        Condition::LtUnsigned | Condition::LeUnsigned => Some(a.cmp(&b)),
        _ => Some(kind.read_signed(a).cmp(&kind.read_signed(b))),
    };
    order.map_or(condition == Condition::Ne, |order| match condition {
        Condition::Eq => order.is_eq(),
        Condition::Ne => order.is_ne(),
        Condition::Lt | Condition::LtUnsigned => order.is_lt(),
        Condition::Le | Condition::LeUnsigned => order.is_le(),
    })
}

#[inline(always)]
fn convert(cast: Cast, from: Kind, to: Kind, x: u64) -> u64 {
    match cast {
        Cast::Bits | Cast::ZeroExtend => x,
        Cast::FromHalf => f16::from_bits(x as u16).to_f32().to_bits().into(),
        Cast::ToHalf => f16::from_f32(single(x)).to_bits().into(),
        Cast::Signed if from.is_float() && to.is_float() => to.write_float(from.read_float(x)),
        Cast::Signed if from.is_float() => {
            let (whole, limit) = (from.read_float(x).trunc(), to.sign_bit() as f64);
            if (-limit..limit).contains(&whole) { whole as i64 as u64 } else { to.sign_bit() }
        }
        Cast::Signed => match to {
            Kind::F32 => (from.read_signed(x) as f32).to_bits().into(),
            Kind::F64 => (from.read_signed(x) as f64).to_bits(),
            _ => from.read_signed(x) as u64,
        },
    }
}
