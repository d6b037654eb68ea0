//! Identities of the binary ops, and strength reduction.
//!
//! A float rule must hold for NaN, infinity and both zeros, so `x + 0`, `x * 0` and `x - x` stay.
//! Sums are never regrouped except to gather constants: their order says what is invariant.

use crate::BinaryOp::{self, *};
use crate::{Builder, Kind, Type, UnaryOp, Value};

pub(super) fn simplify_binary(b: &mut Builder, op: BinaryOp, x: Value, y: Value, ty: Type) -> Option<Value> {
    match (b.constant(x), b.constant(y)) {
        (_, Some(constant)) if ty.kind.is_float() && !op.is_bitwise() => {
            float_and_constant(b, op, x, constant, ty)
        }
        (_, Some(constant)) => bits_and_constant(b, op, x, constant, ty),
        (Some(_), None) if op.commutes(ty.kind) => Some(b.binary(op, y, x)),
        (Some(0), None) if op == Subtract && !ty.kind.is_float() => Some(b.unary(UnaryOp::Negate, y)),
        _ if x == y => with_itself(b, op, x, ty),
        _ if ty.kind.is_integer() && matches!(op, Or | Xor) => {
            rotation(b, x, y).or_else(|| rotation(b, y, x))
        }
        _ => None,
    }
}

fn with_itself(b: &mut Builder, op: BinaryOp, x: Value, ty: Type) -> Option<Value> {
    match op {
        And | Or | Min | Max | MinUnsigned | MaxUnsigned => Some(x),
        Xor => Some(b.bits(ty, 0)),
        Subtract if !ty.kind.is_float() => Some(b.bits(ty, 0)),
        _ => None,
    }
}

/// `x << n | x >> (bits - n)` is a rotation.
fn rotation(b: &mut Builder, left: Value, right: Value) -> Option<Value> {
    let (ShiftLeft, x, up) = b.with_constant(left)? else { return None };
    let (ShiftRightUnsigned, same, down) = b.with_constant(right)? else { return None };
    let width = u64::from(b.ty(x).kind.bits());
    (x == same && (1..width).contains(&up) && down == width - up)
        .then(|| b.binary_int(RotateLeft, x, up as i64))
}

fn float_and_constant(b: &mut Builder, op: BinaryOp, x: Value, bits: u64, ty: Type) -> Option<Value> {
    let kind = ty.kind;
    match op {
        Add if bits == kind.sign_bit() => Some(x),
        Subtract if bits == 0 => Some(x),
        Multiply | Divide if kind.read_float(bits) == 1.0 => Some(x),
        // The reciprocal of a power of two is exact, unless it overflows. A subnormal one might be flushed.
        Divide => {
            let is_power_of_two = |value: f64| {
                let is_normal =
                    if kind == Kind::F32 { (value as f32).is_normal() } else { value.is_normal() };
                is_normal && value.to_bits() << 12 == 0
            };
            let reciprocal = kind.read_float(kind.write_float(kind.read_float(bits).recip()));
            (is_power_of_two(kind.read_float(bits)) && is_power_of_two(reciprocal)).then(|| {
                let factor = b.float(kind, reciprocal);
                b.multiply(x, factor)
            })
        }
        _ => None,
    }
}

fn bits_and_constant(b: &mut Builder, op: BinaryOp, x: Value, constant: u64, ty: Type) -> Option<Value> {
    let ones = ty.kind.truncate(u64::MAX);
    match op {
        Add | Subtract | Or | Xor | ShiftLeft | ShiftRightSigned | ShiftRightUnsigned | RotateLeft
        | MaxUnsigned
            if constant == 0 =>
        {
            Some(x)
        }
        Multiply | And | MinUnsigned if constant == 0 => Some(b.bits(ty, 0)),
        And if constant == ones => Some(x),
        Or if constant == ones => Some(b.bits(ty, ones)),
        Xor if constant == ones && !ty.kind.is_float() => Some(b.unary(UnaryOp::Not, x)),
        _ if !ty.kind.is_integer() => None,
        Subtract => Some(b.binary_int(Add, x, constant.wrapping_neg() as i64)),
        Multiply => gather_constants(b, op, x, constant).or_else(|| cheaper_product(b, x, constant, ty)),
        _ if leaves_unchanged(b, op, x, constant) => Some(x),
        _ => gather_constants(b, op, x, constant),
    }
}

/// Whether `x` is in a range where `op` with `constant` does nothing.
fn leaves_unchanged(b: &Builder, op: BinaryOp, x: Value, constant: u64) -> bool {
    let kind = b.ty(x).kind;
    match op {
        And => constant.wrapping_add(1).is_power_of_two() && b.upper_bound(x) <= constant,
        MinUnsigned => b.upper_bound(x) <= constant,
        Min => constant < kind.sign_bit() && b.upper_bound(x) <= constant,
        Max => kind.read_signed(constant) <= 0 && b.upper_bound(x) < kind.sign_bit(),
        _ => false,
    }
}

/// `(x op inner) op outer` needs only one constant.
fn gather_constants(b: &mut Builder, op: BinaryOp, value: Value, outer: u64) -> Option<Value> {
    let width = u64::from(b.ty(value).kind.bits());
    let (op, x, constant) = match (op, b.with_constant(value)?) {
        (Add, (Add, x, inner)) => (op, x, inner.wrapping_add(outer)),
        (And, (And, x, inner)) => (op, x, inner & outer),
        (Or, (Or, x, inner)) => (op, x, inner | outer),
        (Xor, (Xor, x, inner)) => (op, x, inner ^ outer),
        (Multiply, _) => b.as_multiple(value).map(|(x, inner)| (op, x, inner.wrapping_mul(outer)))?,
        (ShiftLeft, (Multiply, x, inner)) if outer < width => (Multiply, x, inner << outer),
        (ShiftLeft | ShiftRightSigned | ShiftRightUnsigned, (same, x, inner))
            if same == op && inner.saturating_add(outer) < width =>
        {
            (op, x, inner + outer)
        }
        _ => return None,
    };
    Some(b.binary_int(op, x, constant as i64))
}

/// Whether an address can multiply its index by `factor` for free.
pub(super) fn is_address_scale(factor: u64) -> bool {
    matches!(factor, 1 | 2 | 4 | 8)
}

/// Shifts for `2^k`, and on vectors, whose products are slow, for `2^k ± 1` too.
fn cheaper_product(b: &mut Builder, x: Value, factor: u64, ty: Type) -> Option<Value> {
    let (power, correction) = match factor {
        1 => return Some(x),
        _ if ty.kind.read_signed(factor) == -1 => return Some(b.unary(UnaryOp::Negate, x)),
        _ if ty == Type::ADDRESS && is_address_scale(factor) => return None,
        _ if factor.is_power_of_two() => (factor, None),
        _ if ty.is_vector() && (factor - 1).is_power_of_two() => (factor - 1, Some(Add)),
        _ if ty.is_vector() && (factor + 1).is_power_of_two() => (factor + 1, Some(Subtract)),
        _ => return None,
    };
    let shifted = b.binary_int(ShiftLeft, x, power.ilog2().into());
    Some(correction.map_or(shifted, |op| b.binary(op, shifted, x)))
}
