//! Spells scalars for people, and literals so that they read back to the same bits.

use std::fmt::{self, Display, Formatter};

use crate::{ElementType, Literal, Scalar};

/// Larger literals are printed as their bytes, which is shorter and much faster.
const MAX_LISTED_ELEMENTS: usize = 256;

impl Display for Scalar {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Complex(value) => write!(f, "({:?}, {:?})", value.re, value.im),
        }
    }
}

/// Prints an attribute such as `dense<[1.0, 2.5]> : tensor<2xf32>`. With `{:#}`, a large one is in decimals too.
impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let ty = self.ty();
        f.write_str("dense<")?;
        if self.is_splat() {
            element(f, ty.element, self.bits_at(0))?;
        } else if ty.count() > MAX_LISTED_ELEMENTS && ty.element.bits() >= 8 && !f.alternate() {
            f.write_str("\"0x")?;
            self.stored_bytes().iter().try_for_each(|byte| write!(f, "{byte:02X}"))?;
            f.write_str("\"")?;
        } else if ty.bytes() > 0 {
            nested(f, self, &ty.dims, 0)?;
        }
        write!(f, "> : {ty}")
    }
}

/// Prints block number `block` of those that have shape `dims`.
fn nested(f: &mut Formatter<'_>, literal: &Literal, dims: &[usize], block: usize) -> fmt::Result {
    let Some((&size, inner)) = dims.split_first() else {
        return element(f, literal.ty().element, literal.bits_at(block));
    };
    for index in 0..size {
        f.write_str(if index == 0 { "[" } else { ", " })?;
        nested(f, literal, inner, block * size + index)?;
    }
    f.write_str("]")
}

fn element(f: &mut Formatter<'_>, ty: ElementType, bits: u128) -> fmt::Result {
    match Scalar::from_bits(ty, bits) {
        Scalar::Float(value) if value.is_finite() => f.write_str(&decimal(ty, value)),
        Scalar::Float(_) => write!(f, "0x{bits:0digits$X}", digits = 2 * ty.bytes()),
        Scalar::Complex(_) => {
            let part = ty.real();
            f.write_str("(")?;
            element(f, part, bits & part.mask())?;
            f.write_str(", ")?;
            element(f, part, bits >> part.bits())?;
            f.write_str(")")
        }
        other => other.fmt(f),
    }
}

/// MLIR reads a decimal as an `f64` and then rounds it again, and needs a point in it.
fn decimal(ty: ElementType, value: f64) -> String {
    let short = format!("{:?}", value as f32);
    let reads_back = |parsed| Scalar::Float(parsed).convert(ty).to_f64() == value;
    let text = if short.parse().is_ok_and(reads_back) { short } else { format!("{value:?}") };
    if text.contains('.') { text } else { text.replace('e', ".0e") }
}
