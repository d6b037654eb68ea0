//! Custom calls, and the ops that draw random numbers.

use std::collections::BTreeMap;
use std::sync::Arc;

use hlox_ir::{
    Attribute, CustomCall, Dims, Direction, ElementType, Function, Op, Region, RngAlgorithm, RngDistribution,
    UnaryOp, Value, Values,
};

use super::build::{Build, size_along};
use super::control::leaves_at;
use super::{Importer, Site, checks, chlo, devices, exported, lapack};
use crate::error::{Result, bail, ensure};
use crate::special::gamma;
use crate::syntax::{Attr, Entry};

pub type Config = BTreeMap<String, Attribute>;

const CONFIG_NAMES: [&str; 2] = ["backend_config", "mhlo.backend_config"];

/// Targets that say where or how an array is stored, and return it.
const MARKERS: &[&str] = &[
    "Sharding",
    "SPMDFullToShardShape",
    "SPMDShardToFullShape",
    "LayoutConstraint",
    "MoveToDevice",
    "MoveToHost",
    "annotate_device_placement",
    "xla.sdy.FuncResultSharding",
    "xla.sdy.GlobalToLocalShape",
    "xla.sdy.LocalToGlobalShape",
    "xla.sdy.PropagationBarrier",
];

pub fn custom_call<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let target = site.get("call_target_name", Attr::as_str)?;
    match target {
        _ if MARKERS.contains(&target) => return devices::marker(importer, site, target),
        "mhlo.erf" | "mhlo.topk" => return xla_op(importer, site, target),
        "cpu_digamma_ffi" => return math_call(importer, site, gamma::digamma_with_signed_zero),
        "cpu_lgamma_ffi" => return math_call(importer, site, gamma::lgamma),
        // XLA's CPU selects in total order, whichever comparator the call holds.
        "TopK" => {
            let k = site.result()?.dims.last().copied().unwrap_or(0);
            return Ok(importer.scope.builder.add(Op::TopK { k }, &site.operands)?);
        }
        "shape_assertion" => return exported::shape_assertion(importer, site),
        "stablehlo.dynamic_top_k" => return exported::top_k(importer, site),
        "stablehlo.dynamic_rng_bit_generator" => return exported::rng_bit_generator(importer, site),
        _ => {}
    }
    let called = site.optional("called_computations", Attr::as_list)?.unwrap_or_default();
    let called: Vec<_> =
        called.iter().map(|name| importer.function(name.as_bytes()?)).collect::<Result<_>>()?;
    if target == "stablehlo.dynamic_reduce_window" {
        return exported::reduce_window(importer, &site.operands, &called);
    }
    let (operands, results) = exported::signature(importer, site)?;
    let mut call = CustomCall {
        target: target.into(),
        config: config(site)?,
        number_types: number_types(site)?,
        results,
        has_side_effect: site.flag("has_side_effect")?,
        api_version: site.optional("api_version", Attr::as_size)?.unwrap_or(1) as u32,
        operand_layouts: layouts(site, "operand_layouts")?,
        result_layouts: layouts(site, "result_layouts")?,
        aliases: aliases(importer, site)?,
        called,
    };
    call.operand_layouts.truncate(operands.len());
    if let Some(results) = lapack::expand(&mut importer.scope.builder, &call, &operands)? {
        return Ok(results);
    }
    match target {
        "ApproxTopK" | "stablehlo.dynamic_approx_top_k" => exact_top_k(importer, &operands, &call),
        // The contents are unspecified.
        "AllocateBuffer" => {
            call.results.into_iter().map(|ty| importer.scope.builder.integer(ty, 0)).collect()
        }
        _ => {
            checks::complete_call(&mut call);
            importer.emit(site, Op::CustomCall(Arc::new(call)), &operands)
        }
    }
}

/// One of jaxlib's elementwise functions. With symbolic sizes, the result's shape is a second operand.
fn math_call(importer: &mut Importer, site: &Site, function: chlo::Unary) -> Result<Values> {
    let mut unary = site.clone();
    unary.operands.truncate(1);
    chlo::analytic(importer, &unary, function, None)
}

/// A custom call that stands for an op which XLA has and StableHLO lacks.
fn xla_op<'p>(importer: &mut Importer<'p>, site: &Site<'p>, target: &str) -> Result<Values> {
    let attributes = site.get("mhlo.attributes", Ok)?;
    site.optional("mhlo.version", Attr::as_integer)?;
    if target == "mhlo.erf" {
        return importer.emit(site, Op::Unary(UnaryOp::Erf), &site.operands);
    }
    let is_largest = attributes.field("largest").map_or(Ok(true), Attr::as_bool)?;
    ensure!(is_largest, "only the largest elements can be selected");
    importer.emit(site, Op::TopK { k: attributes.field("k")?.as_size()? }, &site.operands)
}

fn config(site: &Site) -> Result<Config> {
    let mut config = Config::new();
    for name in CONFIG_NAMES {
        match site.optional(name, Ok)? {
            Some(Attr::Dictionary(entries)) => config.extend(dictionary(entries)),
            Some(Attr::String(text)) if text.is_empty() => {}
            other => config.extend(other.map(|value| (String::new(), attribute(value)))),
        }
    }
    Ok(config)
}

fn number_types(site: &Site) -> Result<BTreeMap<String, ElementType>> {
    let mut types = BTreeMap::new();
    for name in CONFIG_NAMES {
        let Some(Attr::Dictionary(entries)) = site.optional(name, Ok)? else { continue };
        for (name, value) in entries.iter() {
            if let &(Attr::Integer(_, ty) | Attr::Float(_, ty)) = value
                && !matches!(ty, ElementType::I64 | ElementType::F64)
            {
                types.insert(name.to_string(), ty);
            }
        }
    }
    Ok(types)
}

fn dictionary(entries: &[Entry]) -> Config {
    entries.iter().map(|(name, value)| (name.to_string(), attribute(value))).collect()
}

fn attribute(value: &Attr) -> Attribute {
    match value {
        Attr::Unit => Attribute::Bool(true),
        Attr::Bool(value) => Attribute::Bool(*value),
        Attr::Integer(value, _) => Attribute::Integer(*value),
        Attr::Float(value, _) => Attribute::Float(value.to_bits()),
        Attr::String(bytes) | Attr::Symbol(bytes) => Attribute::Bytes(bytes.to_vec()),
        Attr::Tensor(literal) => Attribute::Tensor((**literal).clone()),
        Attr::List(items) => Attribute::List(items.iter().map(attribute).collect()),
        Attr::Dictionary(entries) => Attribute::Dictionary(dictionary(entries)),
        other => Attribute::Bytes(other.to_string().into_bytes()),
    }
}

pub fn layouts(site: &Site, name: &str) -> Result<Vec<Dims>> {
    Ok(site.optional(name, |list| list.as_list()?.iter().map(Attr::as_dims).collect())?.unwrap_or_default())
}

fn aliases(importer: &Importer, site: &Site) -> Result<Vec<(usize, usize)>> {
    let (mut pairs, operands) = (Vec::new(), importer.declared_operands(site));
    for alias in site.optional("output_operand_aliases", Attr::as_list)?.unwrap_or_default() {
        let path = |name| alias.field(name).map_or(Ok(Dims::new()), Attr::as_dims);
        let (mut result, mut operand) = (path("output_tuple_indices")?, path("operand_tuple_indices")?);
        operand.insert(0, alias.field("operand_index")?.as_size()?);
        if site.results.len() == 1 {
            result.insert(0, 0);
        }
        pairs.extend(leaves_at(&site.results, &result)?.zip(leaves_at(&operands, &operand)?));
    }
    Ok(pairs)
}

/// The exact answer is a valid approximation. The operands are the arrays, then as many unused scalars.
fn exact_top_k(importer: &mut Importer, operands: &[Value], call: &CustomCall) -> Result<Values> {
    let (Some(&Attribute::Integer(axis)), [comparator], [result, ..]) =
        (call.config.get("reduction_dim"), &call.called[..], &call.results[..])
    else {
        bail!("ApproxTopK needs a reduction_dim, a comparator and results");
    };
    let (axis, arrays) = (axis as usize, &operands[..operands.len() / 2]);
    let k = size_along(result, axis)?;
    let builder = &mut importer.scope.builder;
    if let &[values, positions] = arrays
        && is_descending(comparator)
        && axis + 1 == builder.ty(values).rank()
        && builder.producer(positions).is_some_and(|node| {
            node.op == Op::Iota { ty: builder.ty(values).with_element(ElementType::I32), axis }
        })
    {
        return Ok(builder.add(Op::TopK { k }, &[values])?);
    }
    let sorted = builder.add(Op::Sort { axis, stable: true, comparator: comparator.clone() }, arrays)?;
    sorted.into_iter().map(|value| builder.slice(value, axis, 0, k)).collect()
}

fn is_descending(comparator: &Region) -> bool {
    matches!(comparator.nodes(), [node] if matches!(node.op, Op::Compare { direction: Direction::Gt, .. })
        && node.operands.iter().copied().eq(comparator.parameters().take(2))
        && comparator.results() == [node.result(0)])
}

pub fn rng(importer: &mut Importer, site: &Site) -> Result<Values> {
    use RngDistribution::{Normal, Uniform};
    let [a, b, shape] = site.exactly()?;
    let distribution = site.choice("rng_distribution", &[("UNIFORM", Uniform), ("NORMAL", Normal)])?;
    let dims = site.result().map(|ty| ty.dims.clone()).or_else(|_| importer.known_dims(shape))?;
    importer.emit(site, Op::Rng { distribution, dims }, &[a, b])
}

pub fn rng_algorithm(site: &Site) -> Result<RngAlgorithm> {
    use RngAlgorithm::{Default, Philox, ThreeFry};
    site.choice("rng_algorithm", &[("DEFAULT", Default), ("THREE_FRY", ThreeFry), ("PHILOX", Philox)])
}

pub fn rng_bit_generator(_: &Function, site: &Site) -> Result<Op> {
    Ok(Op::RngBitGenerator { algorithm: rng_algorithm(site)?, ty: site.declared(1)?.as_static()?.clone() })
}
