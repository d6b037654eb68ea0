//! The instructions that each thread computes by itself, other than conversions.

use std::cmp::Ordering::{self, *};

use hlox_simulator::Lanewise;

use super::types::{Class, Type};

/// The function of `name.modifiers.ty`, if it is known.
pub fn function(name: &str, modifiers: &[&str], ty: Type) -> Option<Lanewise> {
    match (name, modifiers) {
        ("setp", &[comparison]) => compare(comparison, ty),
        _ if ty.is_float() => float(name, modifiers, ty),
        _ => bitwise(name, modifiers, ty).or_else(|| integer(name, modifiers, ty)),
    }
}

fn compare(comparison: &str, ty: Type) -> Option<Lanewise> {
    let (ordered, if_unordered) =
        comparison.strip_suffix('u').map_or((comparison, false), |rest| (rest, true));
    let (holds, if_unordered): (&[Ordering], _) = match ordered {
        "eq" => (&[Equal], if_unordered),
        "ne" => (&[Less, Greater], if_unordered),
        "lt" | "lo" => (&[Less], if_unordered),
        "le" | "ls" => (&[Less, Equal], if_unordered),
        "gt" | "hi" => (&[Greater], if_unordered),
        "ge" | "hs" => (&[Greater, Equal], if_unordered),
        "nan" => (&[], true),
        _ => return None,
    };
    let table = [Less, Equal, Greater].map(|order| holds.contains(&order));
    let decide = move |order: Option<Ordering>| {
        Some(order.map_or(if_unordered, |order| table[(order as isize + 1) as usize]).into())
    };
    Some(if ty.is_float() {
        Lanewise::new(move |[a, b, _]| decide(ty.float(a).partial_cmp(&ty.float(b))))
    } else {
        Lanewise::new(move |[a, b, _]| decide(ty.integer(a).partial_cmp(&ty.integer(b))))
    })
}

fn bitwise(name: &str, modifiers: &[&str], ty: Type) -> Option<Lanewise> {
    fn on_bits(ty: Type, function: impl Fn([u64; 3]) -> u64 + Send + Sync + 'static) -> Lanewise {
        Lanewise::new(move |args| Some(function(args) & ty.mask()))
    }
    // A shift by more than the width is one by the width.
    let amount = move |bits: u64| (bits as u32).min(ty.bits);
    Some(match (name, modifiers) {
        ("and", []) => on_bits(ty, |[a, b, _]| a & b).absorbing(0),
        ("or", []) => on_bits(ty, |[a, b, _]| a | b).absorbing(ty.mask()),
        ("xor", []) => on_bits(ty, |[a, b, _]| a ^ b),
        ("not", []) => on_bits(ty, |[a, ..]| !a),
        ("shl", []) => on_bits(ty, move |[a, b, _]| a.unbounded_shl(amount(b))),
        ("shr", []) => on_bits(ty, move |[a, b, _]| (ty.integer(a) >> amount(b)) as u64),
        ("shf", ["l", "wrap"]) => on_bits(ty, |[low, high, by]| (high << 32 | low) << (by % 32) >> 32),
        ("popc", []) => on_bits(ty, |[a, ..]| a.count_ones().into()),
        ("clz", []) => on_bits(ty, move |[a, ..]| (a.leading_zeros() + ty.bits - 64).into()),
        _ => return None,
    })
}

fn integer(name: &str, modifiers: &[&str], ty: Type) -> Option<Lanewise> {
    fn exact(
        ty: Type,
        result: Type,
        function: impl Fn(i128, i128) -> Option<i128> + Send + Sync + 'static,
    ) -> Lanewise {
        Lanewise::new(move |[a, b, _]| Some(function(ty.integer(a), ty.integer(b))? as u64 & result.mask()))
    }
    let wide = Type { bits: 2 * ty.bits, ..ty };
    Some(match (name, modifiers) {
        _ if ty.class == Class::Bits => return None,
        ("add", []) => exact(ty, ty, |a, b| Some(a + b)),
        ("sub", []) => exact(ty, ty, |a, b| Some(a - b)),
        ("mul", ["lo"]) => exact(ty, ty, |a, b| Some(a.wrapping_mul(b))),
        ("mul", ["hi"]) => exact(ty, ty, move |a, b| Some(a.wrapping_mul(b) >> ty.bits)),
        ("mul", ["wide"]) => exact(ty, wide, |a, b| Some(a * b)),
        ("div", []) => exact(ty, ty, i128::checked_div),
        ("rem", []) => exact(ty, ty, i128::checked_rem),
        ("min", []) => exact(ty, ty, |a, b| Some(a.min(b))),
        ("max", []) => exact(ty, ty, |a, b| Some(a.max(b))),
        ("neg", []) => exact(ty, ty, |a, _| Some(-a)),
        ("abs", []) => exact(ty, ty, |a, _| Some(a.abs())),
        _ => return None,
    })
}

/// Without `.rn`, the assembler may fuse a product into a sum, so those forms are refused.
fn float(name: &str, modifiers: &[&str], ty: Type) -> Option<Lanewise> {
    // An `f64` has enough digits that rounding an `f32`'s result twice is harmless, except after `fma`.
    fn rounded(ty: Type, function: impl Fn([f64; 3]) -> f64 + Send + Sync + 'static) -> Lanewise {
        Lanewise::new(move |[a, b, c]| Some(ty.rounded(function([ty.float(a), ty.float(b), ty.float(c)]))))
    }
    Some(match (name, modifiers) {
        _ if ty.bits < 32 => return None,
        ("add", ["rn"]) => rounded(ty, |[a, b, _]| a + b),
        ("sub", ["rn"]) => rounded(ty, |[a, b, _]| a - b),
        ("mul", ["rn"]) => rounded(ty, |[a, b, _]| a * b),
        ("div", ["rn"]) => rounded(ty, |[a, b, _]| a / b),
        ("sqrt", ["rn"]) => rounded(ty, |[a, ..]| a.sqrt()),
        ("fma", ["rn"]) if ty.bits == 64 => rounded(ty, |[a, b, c]| a.mul_add(b, c)),
        ("fma", ["rn"]) => rounded(ty, |[a, b, c]| (a as f32).mul_add(b as f32, c as f32).into()),
        _ => return None,
    })
}
