//! Identities of arithmetic and conversion.

use hlox_ir::{BinaryOp, ElementType, Op, Scalar, UnaryOp, Value};

use super::logic;
use crate::cse::commutes;
use crate::query::{Query, has_zero, require};
use crate::ranges::Range;
use crate::rewriter::Rewriter;

pub(super) fn unary(g: &mut Rewriter, op: UnaryOp, x: Value) -> Option<Value> {
    use UnaryOp::{Abs, Imag, Negate, Not, Real};
    match (op, g.definition(x)) {
        (Real, _) if g.element(x).is_float() => Some(x),
        (Real, Some((Op::Binary(BinaryOp::Complex), &[part, _])))
        | (Imag, Some((Op::Binary(BinaryOp::Complex), &[_, part]))) => Some(part),
        (Negate, _) if !has_zero(g.element(x)) => None,
        (Negate | Not, Some((&Op::Unary(inner), &[source]))) if inner == op => Some(source),
        (Abs, Some((Op::Unary(Abs), _))) => Some(x),
        _ => None,
    }
}

pub(super) fn binary(g: &mut Rewriter, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
    if g.constant(a).is_some() && g.constant(b).is_none() && commutes(g, &Op::Binary(op), &[a, b]) {
        return Some(g.binary(op, b, a));
    }
    match g.element(a) {
        element if element.is_complex() => None,
        _ if a == b && matches!(op, BinaryOp::Maximum | BinaryOp::Minimum) => Some(a),
        _ if matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) => logic::bitwise(g, op, a, b),
        element if element.is_float() => float(g, op, a, b),
        element if element.is_integer() => integer(g, op, a, b),
        _ => None,
    }
}

fn float(g: &mut Rewriter, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
    let c = g.splat_value(b)?.to_f64();
    match op {
        // Only -0 is the identity of addition: -0 + 0 is 0.
        BinaryOp::Add if c == 0.0 && c.is_sign_negative() => Some(a),
        BinaryOp::Subtract if c == 0.0 && c.is_sign_positive() => Some(a),
        BinaryOp::Multiply | BinaryOp::Divide | BinaryOp::Power if c == 1.0 => Some(a),
        BinaryOp::Maximum if c == f64::NEG_INFINITY => Some(a),
        BinaryOp::Minimum if c == f64::INFINITY => Some(a),
        BinaryOp::Power if c == 2.0 => Some(g.multiply(a, a)),
        BinaryOp::Divide => {
            let reciprocal = g.splat(g.ty(b).clone(), exact_reciprocal(c, g.element(b))?);
            Some(g.multiply(a, reciprocal))
        }
        _ => None,
    }
}

/// The reciprocal of a power of two, if `element` holds it. Multiplying by it rounds as dividing does.
fn exact_reciprocal(divisor: f64, element: ElementType) -> Option<Scalar> {
    let fraction = divisor.to_bits() & ((1 << (f64::MANTISSA_DIGITS - 1)) - 1);
    let reciprocal = Scalar::Float(divisor.recip());
    (divisor.is_normal() && fraction == 0 && reciprocal.convert(element) == reciprocal).then_some(reciprocal)
}

/// Integer arithmetic wraps, so it may be reassociated.
fn integer(g: &mut Rewriter, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
    use BinaryOp::*;
    if op == Subtract && a == b {
        return Some(g.full_like(a, 0));
    }
    match (op, g.integer(b)?) {
        (Add | Subtract | ShiftLeft | ShiftRightArithmetic | ShiftRightLogical, 0) => Some(a),
        (Multiply | Divide | Power, 1) => Some(a),
        (Multiply, 0) => Some(b),
        (Remainder, 1) => Some(g.full_like(a, 0)),
        (Subtract, c) => Some(g.binary_with(Add, a, -c)),
        (Add, c) => match g.definition(a)? {
            (Op::Binary(Add), &[x, inner]) => Some(g.binary_with(Add, x, g.integer(inner)? + c)),
            (Op::Binary(Subtract), &[inner, x]) => {
                let total = g.full_like(x, g.integer(inner)? + c);
                Some(g.subtract(total, x))
            }
            _ => None,
        },
        _ => None,
    }
}

/// Skips a conversion on the way that loses nothing which the last one keeps.
pub(super) fn convert(g: &mut Rewriter, x: Value, element: ElementType) -> Option<Value> {
    let (&Op::Convert(middle), &[source]) = g.definition(x)? else { return None };
    let first = g.element(source);
    let skippable = if middle.is_integer() && (first.is_integer() || first == ElementType::Bool) {
        Range::of_type(middle).contains(g.range(source))
            || element.is_integer() && element.bits() <= middle.bits()
    } else {
        let is_narrower_float = first.is_float() && first.bits() < middle.bits();
        matches!(middle, ElementType::F32 | ElementType::F64)
            && (is_narrower_float || first == ElementType::Bool)
    };
    require(skippable)?;
    Some(g.convert(source, element))
}

pub(super) fn bitcast(g: &mut Rewriter, x: Value, element: ElementType) -> Option<Value> {
    let (Op::Bitcast(_), &[source]) = g.definition(x)? else { return None };
    Some(g.bitcast(source, element))
}
