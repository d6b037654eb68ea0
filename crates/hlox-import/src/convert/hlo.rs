//! The ops of XLA's HLO that StableHLO has no equal of.

use hlox_ir::{Builder, Dims, ElementType, Op, UnaryOp, Value, Values, inverse_permutation, select_axes};
use smallvec::smallvec;

use super::build::Build;
use super::rules::Rule;
use super::{Importer, Site, bitcast, collectives};
use crate::error::{Result, bail, ensure};
use crate::syntax::{Attr, Type};

pub fn rule(name: &str) -> Option<Rule> {
    use Rule::Expand;
    Some(match name {
        "add_dependency" => Expand(add_dependency),
        "all_to_all" => Expand(all_to_all),
        "bitcast" => Expand(reinterpret),
        "dynamic_slice" => Expand(|importer, site| {
            with_starts(importer, site, Op::DynamicSlice { sizes: site.dims("slice_sizes")? }, 1)
        }),
        "dynamic_update_slice" => {
            Expand(|importer, site| with_starts(importer, site, Op::DynamicUpdateSlice, 2))
        }
        "inline" => Expand(inline),
        "topk" => Expand(top_k),
        _ => return None,
    })
}

/// A fusion, or the body of a region. hlox makes its own choice of what to fuse.
fn inline<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    importer.inline_call(site.get("calls", Attr::as_bytes)?, &site.operands)
}

fn add_dependency(importer: &mut Importer, site: &Site) -> Result<Values> {
    let mut results = importer.emit(site, Op::Barrier, &site.operands)?;
    results.pop();
    Ok(results)
}

/// Old text gives the starts, which follow `arrays` operands, as one vector.
fn with_starts(importer: &mut Importer, site: &Site, op: Op, arrays: usize) -> Result<Values> {
    let (builder, mut operands) = (&mut importer.scope.builder, site.operands.clone());
    if let Some(&[starts]) = operands.get(arrays..)
        && let [rank] = builder.ty(starts).dims[..]
        && rank == builder.ty(operands[0]).rank()
    {
        operands.pop();
        operands.extend(builder.unstack(starts)?);
    }
    importer.emit(site, op, &operands)
}

/// The smallest elements are the largest once the order is turned round.
fn top_k(importer: &mut Importer, site: &Site) -> Result<Values> {
    let ([operand], op) = (site.exactly()?, Op::TopK { k: site.size("k")? });
    site.flag("is_stable")?;
    if site.optional("largest", Attr::as_bool)?.unwrap_or(true) {
        return importer.emit(site, op, &[operand]);
    }
    let builder = &mut importer.scope.builder;
    let turn = Op::Unary(if builder.ty(operand).element.is_float() { UnaryOp::Negate } else { UnaryOp::Not });
    let turned = builder.one(turn.clone(), &[operand])?;
    let mut results = builder.add(op, &[turned])?;
    results[0] = builder.one(turn, &results[..1])?;
    Ok(results)
}

/// In the form with a tuple, operand `i` goes to member `i` of the group.
fn all_to_all<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    if !site.flag("is_tuple")? {
        return collectives::all_to_all(importer, site);
    }
    let builder = &mut importer.scope.builder;
    let row = |&operand: &Value| builder.reshape(operand, &[&[1], &builder.ty(operand).dims[..]].concat());
    let rows = site.operands.iter().map(row).collect::<Result<Values>>()?;
    let mut whole = site.clone();
    whole.operands = builder.add(Op::Concatenate { axis: 0 }, &rows)?;
    let exchanged = collectives::all_to_all(importer, &whole)?[0];
    importer.scope.builder.unstack(exchanged)
}

fn transpose(builder: &mut Builder, value: Value, permutation: Dims) -> Result<Value> {
    if permutation.is_sorted() { Ok(value) } else { builder.one(Op::Transpose { permutation }, &[value]) }
}

/// `bitcast`: the result has the operand's bytes, each array in the order that its layout gives.
fn reinterpret<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let major_first = |name| site.dims(name).map(|layout| layout.into_iter().rev().collect::<Dims>());
    let ([operand], result, order) = (site.exactly()?, site.result()?, major_first("result_layout")?);
    let builder = &mut importer.scope.builder;
    let from = builder.type_of(operand);
    ensure!(from.bytes() == result.bytes(), "{from} and {result} differ in size");
    ensure!(order.len() == result.rank(), "the layout does not fit {result}");

    let mut stored = transpose(builder, operand, major_first("operand_layout")?)?;
    if from.element != result.element {
        stored = with_element(importer, site, stored, result.element)?;
    }
    let builder = &mut importer.scope.builder;
    let stored = builder.reshape(stored, &select_axes(&result.dims, &order))?;
    Ok(smallvec![transpose(builder, stored, inverse_permutation(&order))?])
}

/// The bytes of `value` as elements of another type, in any shape. A `Bool` fills a byte.
fn with_element<'p>(
    importer: &mut Importer<'p>,
    site: &Site<'p>,
    value: Value,
    to: ElementType,
) -> Result<Value> {
    let byte_for_bool = |element| if element == ElementType::Bool { ElementType::U8 } else { element };
    let builder = &mut importer.scope.builder;
    let from = builder.type_of(value);
    let mut value = builder.convert(value, byte_for_bool(from.element))?;
    match to.bytes().checked_div(from.element.bytes()) {
        None => bail!("a token has no bytes"),
        Some(0 | 1) => {}
        Some(parts) => value = builder.reshape(value, &[from.count() / parts, parts])?,
    }
    let mut cast = site.clone();
    (cast.operands, cast.results) =
        (smallvec![value], smallvec![Type::plain(from.with_element(byte_for_bool(to)))]);
    let value = bitcast::bitcast_convert(importer, &cast)?[0];
    importer.scope.builder.convert(value, to)
}
