//! Writes intrinsics as composites, each with its meaning in plain ops over all clients at once.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use hlox_ir::{
    BinaryOp, Builder, Dims, Direction, ElementType, Function, Literal, Op, Region, Scalar, TensorType,
    Value, Values,
};

use crate::error::{Result, bail};
use crate::intrinsic::{PREFIX, VERSION};
use crate::{Fold, Intrinsic, Noise};

impl Intrinsic {
    /// Adds the intrinsic to `builder`, in the form that [`Intrinsic::of`] reads.
    pub fn emit(&self, builder: &mut Builder, operands: &[Value]) -> Result<Values> {
        let decomposition = build(types_of(builder, operands), |b, arguments| match self {
            Self::Broadcast { clients } => arguments.iter().map(|&x| repeat(b, x, *clients)).collect(),
            Self::Map { clients, shared, function } => map(b, arguments, *clients, *shared, function),
            Self::Sum { .. } => arguments.iter().map(|&x| sum(b, x)).collect(),
            Self::NumClients { clients } => Ok(b.add(constant(COUNT, &[], *clients), &[])?),
            Self::Aggregate(fold) => aggregate(b, arguments, fold),
        })?;
        composite(builder, self.kind().name(), &self.attributes(), &decomposition, operands)
    }

    fn attributes(&self) -> String {
        match self {
            Self::Map { shared, .. } => format!("shared = {shared} : i64"),
            Self::Aggregate(Fold { shared, state, .. }) => {
                format!("shared = {shared} : i64, state = {state} : i64")
            }
            Self::Sum { noise: Some(Noise { noise_multiplier, expected_clients }) } => format!(
                r#"expected_clients = "{}", noise_multiplier = "{}""#,
                expected_clients.unwrap_or(f64::NAN),
                noise_multiplier.unwrap_or(f64::NAN)
            ),
            _ => String::new(),
        }
    }
}

/// The type in which clients are counted.
pub(crate) const COUNT: ElementType = ElementType::I32;

pub(crate) fn constant(element: ElementType, dims: &[usize], value: usize) -> Op {
    Op::Constant(Literal::splat(TensorType::new(element, dims), Scalar::Integer(value as i128)))
}

/// The type in which a sum of `element`s is kept.
pub(crate) fn accumulator(element: ElementType) -> ElementType {
    if element.is_float() && element.bits() < 32 { ElementType::F32 } else { element }
}

pub(crate) fn convert(b: &mut Builder, x: Value, element: ElementType) -> Result<Value> {
    if b.ty(x).element == element { Ok(x) } else { Ok(b.add(Op::Convert(element), &[x])?[0]) }
}

pub(crate) fn types_of(function: &Function, values: &[Value]) -> Vec<TensorType> {
    values.iter().map(|&value| function.ty(value).clone()).collect()
}

/// A function of `parameters` whose results `body` adds.
pub(crate) fn build(
    parameters: impl IntoIterator<Item = TensorType>,
    body: impl FnOnce(&mut Builder, &[Value]) -> Result<Values>,
) -> Result<Region> {
    let mut builder = Builder::new(parameters);
    let arguments: Vec<_> = builder.parameters().collect();
    let results = body(&mut builder, &arguments)?;
    Ok(builder.finish(&results))
}

fn composite(
    b: &mut Builder,
    name: &str,
    attributes: &str,
    function: &Region,
    operands: &[Value],
) -> Result<Values> {
    let annotations = BTreeMap::from([
        ("composite.name".to_owned(), format!("\"{PREFIX}{name}\"")),
        ("composite.version".to_owned(), VERSION.to_owned()),
        ("composite.attributes".to_owned(), format!("{{{attributes}}}")),
    ]);
    Ok(b.add_annotated(Op::Call(function.clone()), operands, Some(Arc::new(annotations)))?)
}

fn with_rows(rows: usize, dims: &[usize]) -> Dims {
    iter::once(rows).chain(dims.iter().copied()).collect()
}

fn repeat(b: &mut Builder, x: Value, rows: usize) -> Result<Value> {
    let dims = with_rows(rows, &b.ty(x).dims);
    Ok(b.add(Op::Broadcast { axes: (1..dims.len()).collect(), dims }, &[x])?[0])
}

fn sum(b: &mut Builder, x: Value) -> Result<Value> {
    let element = b.ty(x).element;
    let wide = accumulator(element);
    let combiner = Region::binary(BinaryOp::Add, wide)?;
    let operands = [convert(b, x, wide)?, b.add(constant(wide, &[], 0), &[])?[0]];
    let total = b.add(Op::Reduce { axes: Dims::from_elem(0, 1), combiner }, &operands)?[0];
    convert(b, total, element)
}

/// The array followed by `middle` and the starts of its row number `client`.
fn at_row(b: &mut Builder, array: Value, middle: Option<Value>, client: Value) -> Result<Values> {
    let zero = b.add(constant(COUNT, &[], 0), &[])?[0];
    let starts = iter::once(client).chain(iter::repeat(zero)).take(b.ty(array).rank());
    Ok(iter::once(array).chain(middle).chain(starts).collect())
}

fn row(b: &mut Builder, array: Value, client: Value) -> Result<Value> {
    let dims: Dims = b.ty(array).dims.iter().skip(1).copied().collect();
    let operands = at_row(b, array, None, client)?;
    let slice = b.add(Op::DynamicSlice { sizes: with_rows(1, &dims) }, &operands)?;
    Ok(b.add(Op::Reshape { dims }, &slice)?[0])
}

/// A loop over the clients. `step` gets the client's number, the state and the `fixed` values.
fn for_each_client(
    b: &mut Builder,
    clients: usize,
    state: &[Value],
    fixed: &[Value],
    step: impl FnOnce(&mut Builder, Value, &[Value], &[Value]) -> Result<Values>,
) -> Result<Values> {
    let operands = [&b.add(constant(COUNT, &[], 0), &[])?[..], state, fixed].concat();
    let condition = build(types_of(b, &operands), |b, arguments| {
        let end = b.add(constant(COUNT, &[], clients), &[])?[0];
        Ok(b.add(Op::Compare { direction: Direction::Lt, total_order: false }, &[arguments[0], end])?)
    })?;
    let body = build(types_of(b, &operands), |b, arguments| {
        let one = b.add(constant(COUNT, &[], 1), &[])?[0];
        let mut results = b.add(Op::Binary(BinaryOp::Add), &[arguments[0], one])?;
        let (state, fixed) = arguments[1..].split_at(state.len());
        results.extend(step(b, arguments[0], state, fixed)?);
        Ok(results)
    })?;
    Ok(b.add(Op::While { condition, body }, &operands)?[1..].into())
}

fn rows(b: &mut Builder, arrays: &[Value], client: Value) -> Result<Values> {
    arrays.iter().map(|&array| row(b, array, client)).collect()
}

fn map(
    b: &mut Builder,
    arguments: &[Value],
    clients: usize,
    shared: usize,
    function: &Region,
) -> Result<Values> {
    let blank = |ty: &TensorType| Ok(b.add(constant(ty.element, &with_rows(clients, &ty.dims), 0), &[])?[0]);
    let outputs: Values = function.result_types().map(blank).collect::<Result<_>>()?;
    for_each_client(b, clients, &outputs, arguments, |b, client, outputs, arguments| {
        let operands = [&arguments[..shared], &rows(b, &arguments[shared..], client)?].concat();
        let results = composite(b, "client", "", function, &operands)?;
        let store = |(&output, result)| {
            let update = repeat(b, result, 1)?;
            let operands = at_row(b, output, Some(update), client)?;
            Ok(b.add(Op::DynamicUpdateSlice, &operands)?[0])
        };
        outputs.iter().zip(results).map(store).collect()
    })
}

fn aggregate(b: &mut Builder, arguments: &[Value], fold: &Fold) -> Result<Values> {
    let (shared, rest) = arguments.split_at(fold.shared);
    let (zero, values) = rest.split_at(fold.state);
    let Some(&clients) = values.first().and_then(|&value| b.ty(value).dims.first()) else {
        bail!("fed.aggregate expects client values, which have the clients on axis 0, but has none");
    };
    let folded = for_each_client(b, clients, zero, &[shared, values].concat(), |b, client, state, fixed| {
        let (shared, values) = fixed.split_at(fold.shared);
        let operands = [shared, state, &rows(b, values, client)?].concat();
        composite(b, "accumulate", "", &fold.accumulate, &operands)
    })?;
    let merged = composite(b, "merge", "", &fold.merge, &[shared, zero, &folded].concat())?;
    composite(b, "report", "", &fold.report, &[shared, &merged].concat())
}
