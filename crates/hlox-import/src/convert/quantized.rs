//! Quantised tensors, which the IR holds as their stored integers.
//!
//! An op that computes is done on the expressed values: dequantise, apply, quantise.

use hlox_ir::{Builder, ElementType, Literal, Op, Scalar, TensorType, Value, Values};

use super::build::{Build, size_along};
use super::rules::Rule;
use super::{Importer, Site};
use crate::error::{Result, ensure};
use crate::special::formula;
use crate::syntax::{Quantization, Ty, Type};

/// Ops that see only the stored integers. So do all ops with regions, which do their own arithmetic.
#[rustfmt::skip]
const ON_STORAGE: &[&str] = &[
    "all_gather", "all_to_all", "bitcast_convert", "broadcast", "broadcast_in_dim", "call",
    "collective_broadcast", "collective_permute", "composite", "constant", "custom_call",
    "dynamic_broadcast_in_dim", "dynamic_gather", "dynamic_reshape", "dynamic_slice", "expect_eq",
    "expect_eq_const", "gather", "get_dimension_size", "get_tuple_element", "infeed", "optimization_barrier",
    "outfeed", "real_dynamic_slice", "recv", "reshape", "reverse", "send", "slice", "transpose", "tuple",
];

/// Ops that only move elements, but from several operands, whose parameters may differ.
const MERGING: &[&str] = &["concatenate", "dynamic_pad", "dynamic_update_slice", "pad", "select"];

/// Ops whose combiner, and so their results, may have other parameters than their operands.
const COMBINING: &[&str] =
    &["all_reduce", "reduce", "reduce_scatter", "reduce_window", "scatter", "select_and_scatter"];

impl<'p> Importer<'p> {
    pub(super) fn apply_quantized(&mut self, rule: Rule, site: &Site<'p>) -> Result<Values> {
        let operands = self.declared_operands(site);
        let name = self.program.name_of(site.operation).rsplit('.').next().unwrap_or_default();
        if COMBINING.contains(&name) {
            // The first array of `select_and_scatter` is only compared.
            let (mut promoted, kept) = (site.clone(), usize::from(name == "select_and_scatter"));
            promote(&mut self.scope.builder, &mut promoted, &operands, kept)?;
            return self.apply(rule, &promoted);
        }
        let mut parameters = operands.iter().chain(&site.results).filter_map(|ty| ty.quantization());
        let on_storage = parameters.next().is_none_or(|first| {
            let is_uniform = first.axis.is_none() && parameters.all(|other| other == first);
            ON_STORAGE.contains(&name)
                || !site.operation.regions.is_empty()
                || (MERGING.contains(&name) && is_uniform)
        });
        if on_storage { self.apply(rule, site) } else { self.apply_expressed(rule, site, &operands) }
    }

    fn apply_expressed(&mut self, rule: Rule, site: &Site<'p>, operands: &[Ty]) -> Result<Values> {
        let mut expressed = site.clone();
        for (value, ty) in expressed.operands.iter_mut().zip(operands) {
            if let Some(quantization) = ty.quantization() {
                *value = dequantize(&mut self.scope.builder, *value, quantization)?;
            }
        }
        for ty in &mut expressed.results {
            if let Some(quantization) = ty.quantization() {
                *ty = Type::plain(ty.as_tensor()?.with_element(quantization.expressed));
            }
        }
        let mut results = self.apply(rule, &expressed)?;
        for (value, ty) in results.iter_mut().zip(&site.results) {
            if let Some(quantization) = ty.quantization() {
                *value = quantize(&mut self.scope.builder, *value, quantization, ty.as_tensor()?.element)?;
            }
        }
        Ok(results)
    }
}

/// Gives the quantised operands after the first `kept` the results' parameters, which repeat along them.
fn promote(builder: &mut Builder, site: &mut Site, operands: &[Ty], kept: usize) -> Result<()> {
    let mut results = site.results.iter().filter(|ty| ty.quantization().is_some()).cycle();
    for (value, ty) in site.operands.iter_mut().zip(operands).skip(kept) {
        if let Some(from) = ty.quantization()
            && let Some(result) = results.next()
            && let Some(to) = result.quantization().filter(|&to| to != from)
        {
            let expressed = dequantize(builder, *value, from)?;
            *value = quantize(builder, expressed, to, result.as_tensor()?.element)?;
        }
    }
    Ok(())
}

/// The scale of each element of an array of type `ty`, and its zero point as an `offsets`.
fn parameters(
    builder: &mut Builder,
    ty: &TensorType,
    quantization: &Quantization,
    offsets: ElementType,
) -> Result<[Value; 2]> {
    let Quantization { expressed, axis, scales, zero_points, .. } = quantization;
    let count = axis.map_or(Ok(1), |axis| size_along(ty, axis))?;
    ensure!(scales.len() == count && zero_points.len() == count, "{ty} needs {count} scales and zero points");
    ensure!(expressed.is_float(), "quantised values cannot express {expressed}");
    let mut spread = |element, value: &dyn Fn(usize) -> Scalar| match *axis {
        None => builder.splat(ty.with_element(element), value(0)),
        Some(axis) => {
            let values = builder
                .one(Op::Constant(Literal::from_fn(TensorType::new(element, &[count]), value)), &[])?;
            builder.broadcast(values, &ty.dims, &[axis])
        }
    };
    Ok([
        spread(*expressed, &|index| Scalar::Float(scales[index]))?,
        spread(offsets, &|index| Scalar::Integer(zero_points[index].into()))?,
    ])
}

fn dequantize(builder: &mut Builder, stored: Value, quantization: &Quantization) -> Result<Value> {
    let ty = builder.type_of(stored);
    // The difference from the zero point needs one more bit than is stored.
    let wide = if ty.element.bits() < 32 { ElementType::I32 } else { ElementType::I64 };
    let [scale, zero] = parameters(builder, &ty, quantization, wide)?;
    formula(builder, [stored, scale, zero], |[stored, scale, zero]| {
        (stored.convert(wide) - zero).convert(quantization.expressed) * scale
    })
}

fn quantize(
    builder: &mut Builder,
    value: Value,
    quantization: &Quantization,
    storage: ElementType,
) -> Result<Value> {
    let [scale, zero] = parameters(builder, &builder.type_of(value), quantization, quantization.expressed)?;
    let (min, max) = (i128::from(quantization.min), i128::from(quantization.max));
    formula(builder, [value, scale, zero], |[value, scale, zero]| {
        // The bounds are applied to integers, since the expressed type may not hold them exactly.
        (value / scale + zero).round().convert(storage).max(min).min(max)
    })
}
