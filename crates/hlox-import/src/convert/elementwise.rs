//! Elementwise ops that have attributes, or operands that may be scalars.

use hlox_ir::{BinaryOp, Direction, ElementType, Function, Op, UnaryOp, Values};

use super::build::Build;
use super::{Importer, Site};
use crate::error::{Result, error};
use crate::special::formula;
use crate::syntax::Attr;

pub fn compare(importer: &mut Importer, site: &Site) -> Result<Values> {
    let direction = site.get("comparison_direction", |attribute| {
        let word = attribute.as_str()?;
        let direction = Direction::ALL.iter().find(|direction| direction.name() == word);
        direction.copied().ok_or_else(|| error!("{word:.40} is not a direction"))
    })?;
    let (builder, mut operands) = (&mut importer.scope.builder, site.exactly::<2>()?);
    let order =
        site.optional("compare_type", Attr::as_str)?.filter(|_| builder.ty(operands[0]).element.is_float());
    // HLO's weak order is the total one, but with one zero, and one NaN that comes last.
    if order == Some("WEAKORDER") {
        for operand in &mut operands {
            *operand =
                formula(builder, [*operand], |[x]| x.unless(x.eq(0.0), 0.0).unless(x.is_nan(), f64::NAN))?;
        }
    }
    let total_order = matches!(order, Some("TOTALORDER" | "WEAKORDER"));
    importer.emit(site, Op::Compare { direction, total_order }, &operands)
}

pub fn select(importer: &mut Importer, site: &Site) -> Result<Values> {
    let [condition, on_true, on_false] = site.exactly()?;
    let builder = &mut importer.scope.builder;
    let condition = builder.spread(condition, &builder.type_of(on_true).dims)?;
    importer.emit(site, Op::Select, &[condition, on_true, on_false])
}

pub fn convert(importer: &mut Importer, site: &Site) -> Result<Values> {
    let ([mut operand], element) = (site.exactly()?, site.element()?);
    let builder = &mut importer.scope.builder;
    // The imaginary part is dropped, so it cannot make the result true.
    if element == ElementType::Bool && builder.ty(operand).element.is_complex() {
        operand = builder.one(Op::Unary(UnaryOp::Real), &[operand])?;
    }
    importer.emit(site, Op::Convert(element), &[operand])
}

pub fn clamp(importer: &mut Importer, site: &Site) -> Result<Values> {
    let [low, operand, high] = site.exactly()?;
    let builder = &mut importer.scope.builder;
    let dims = builder.type_of(operand).dims;
    let (low, high) = (builder.spread(low, &dims)?, builder.spread(high, &dims)?);
    let raised = builder.binary(BinaryOp::Maximum, operand, low)?;
    importer.emit(site, Op::Binary(BinaryOp::Minimum), &[raised, high])
}

pub fn reduce_precision(_: &Function, site: &Site) -> Result<Op> {
    let bits = |name| site.size(name).map(|bits| u32::try_from(bits).unwrap_or(u32::MAX));
    Ok(Op::ReducePrecision { exponent_bits: bits("exponent_bits")?, mantissa_bits: bits("mantissa_bits")? })
}
