//! Ops that run a region once for each slice or element: `chlo.scan` and `map`.

use hlox_ir::{BinaryOp, Builder, Direction, ElementType, Node, Op, Region, TensorType, Value, Values};
use smallvec::smallvec;

use super::build::{Build, size_along};
use super::regions::passed;
use super::{Importer, Site};
use crate::error::{Result, bail, ensure};
use crate::syntax::Attr;

/// A loop along one axis. Its step takes a slice of each input, the carries and the shared values, and
/// gives a slice of each output and the next carries.
pub struct Sweep<'a> {
    pub axis: usize,
    pub length: usize,
    pub reverse: bool,
    pub inputs: &'a [Value],
    pub carries: &'a [Value],
    pub shared: &'a [Value],
    pub step: Region,
}

fn without_axis(ty: &TensorType, axis: usize) -> Result<TensorType> {
    size_along(ty, axis)?;
    let mut slice = ty.clone();
    slice.dims.remove(axis);
    Ok(slice)
}

fn with_axis(ty: &TensorType, axis: usize, size: usize) -> Result<TensorType> {
    ensure!(axis <= ty.rank(), "{ty} cannot be stacked along axis {axis}");
    let mut stacked = ty.clone();
    stacked.dims.insert(axis, size);
    Ok(stacked)
}

impl Sweep<'_> {
    /// Returns the outputs and then the last carries.
    pub fn build(&self, builder: &mut Builder) -> Result<Values> {
        let Some(output_count) = self.step.results().len().checked_sub(self.carries.len()) else {
            bail!("the region must return every carry");
        };
        let mut operands: Values = smallvec![builder.integer(TensorType::scalar(ElementType::I64), 0)?];
        for slice in self.step.result_types().take(output_count) {
            operands.push(builder.integer(with_axis(slice, self.axis, self.length)?, 0)?);
        }
        operands.extend_from_slice(self.carries);
        if self.length == 0 {
            return Ok(operands[1..].into());
        }
        operands.extend(self.inputs.iter().chain(self.shared).copied());

        let start = || Builder::new(operands.iter().map(|&value| builder.type_of(value)));
        let (mut condition, body) = (start(), self.body(start(), output_count)?);
        let length = condition.integer(TensorType::scalar(ElementType::I64), self.length as i128)?;
        let goes_on = condition.compare(Direction::Lt, condition.parameter(0), length)?;
        Ok(builder.add(Op::While { condition: condition.finish(&[goes_on]), body }, &operands)?[1..].into())
    }

    fn body(&self, mut body: Builder, output_count: usize) -> Result<Region> {
        let parameters: Values = body.parameters().collect();
        let (count, (outputs, rest)) = (parameters[0], parameters[1..].split_at(output_count));
        let (carries, rest) = rest.split_at(self.carries.len());
        let (inputs, shared) = rest.split_at(self.inputs.len());
        let mut number = |value: usize| body.integer(TensorType::scalar(ElementType::I64), value as i128);
        let (zero, one, last) = (number(0)?, number(1)?, number(self.length - 1)?);
        let position = if self.reverse { body.binary(BinaryOp::Subtract, last, count)? } else { count };
        let starts = |rank: usize| (0..rank).map(|axis| if axis == self.axis { position } else { zero });

        let mut arguments = Values::new();
        for &input in inputs {
            let slice = without_axis(body.ty(input), self.axis)?;
            let sizes = with_axis(&slice, self.axis, 1)?.dims;
            let operands: Values = [input].into_iter().chain(starts(sizes.len())).collect();
            let row = body.one(Op::DynamicSlice { sizes }, &operands)?;
            arguments.push(body.reshape(row, &slice.dims)?);
        }
        arguments.extend(carries.iter().chain(shared).copied());
        let mut results = body.add(Op::Call(self.step.clone()), &arguments)?;
        for (result, &output) in results.iter_mut().zip(outputs) {
            let dims = with_axis(body.ty(*result), self.axis, 1)?.dims;
            let operands: Values =
                [output, body.reshape(*result, &dims)?].into_iter().chain(starts(dims.len())).collect();
            *result = body.one(Op::DynamicUpdateSlice, &operands)?;
        }
        results.insert(0, body.binary(BinaryOp::Add, count, one)?);
        Ok(body.finish(&results))
    }
}

pub fn scan<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let (blocks @ [body], axis) = (site.regions()?, site.size("dimension")?);
    let input_count = site.dims("operandSegmentSizes")?.first().copied();
    let Some((inputs, carries)) = input_count.and_then(|count| site.operands.split_at_checked(count)) else {
        bail!("operandSegmentSizes must say how many operands are inputs");
    };
    let types = importer.types_of(inputs);
    let length = match types.first() {
        Some(first) => size_along(first, axis)?,
        None => site.get("scan_dim_size", Attr::as_size)?,
    };
    ensure!(types.iter().all(|ty| ty.dims.get(axis) == Some(&length)), "the inputs differ in length");
    let mut parameters = types.iter().map(|ty| without_axis(ty, axis)).collect::<Result<Vec<_>>>()?;
    parameters.extend(importer.types_of(carries));
    let captures = importer.captures(blocks, false);
    let (step, shared) =
        (importer.region(body, parameters, &captures)?, passed(&captures).collect::<Values>());
    let reverse = site.flag("is_reverse")?;
    Sweep { axis, length, reverse, inputs, carries, shared: &shared, step }.build(&mut importer.scope.builder)
}

pub fn map<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let blocks @ [body] = site.regions()?;
    let scalars = importer.types_of(&site.operands).iter().map(|ty| TensorType::scalar(ty.element)).collect();
    let captures = importer.captures(blocks, false);
    let (step, shared) = (importer.region(body, scalars, &captures)?, passed(&captures).collect::<Values>());
    Ok(smallvec![map_arrays(&mut importer.scope.builder, &step, &site.operands, &shared)?])
}

/// Combines arrays of one shape, element by element, from left to right.
pub fn fold_arrays(builder: &mut Builder, combiner: &Region, arrays: &[Value]) -> Result<Value> {
    let Some((&first, rest)) = arrays.split_first() else { bail!("there is nothing to combine") };
    rest.iter().try_fold(first, |total, &array| map_arrays(builder, combiner, &[total, array], &[]))
}

/// Applies a function of scalars, and then of `shared`, at each position of `arrays`.
fn map_arrays(builder: &mut Builder, step: &Region, arrays: &[Value], shared: &[Value]) -> Result<Value> {
    let Some(ty) = arrays.first().map(|&first| builder.type_of(first)) else {
        bail!("an operand is missing")
    };
    ensure!(arrays.iter().all(|&array| builder.ty(array).dims == ty.dims), "the operands differ in shape");
    ensure!(
        step.parameters().len() == arrays.len() + shared.len()
            && step.result_types().map(TensorType::rank).eq([0]),
        "the region must take a scalar of each operand, and return one"
    );
    let is_scalar = |value| step.ty(value).rank() == 0;
    let is_plain = |node: &Node| {
        (node.op.is_elementwise() || matches!(node.op, Op::Constant(_))) && is_scalar(node.result(0))
    };
    if step.parameters().all(is_scalar) && step.nodes().iter().all(is_plain) {
        return on_arrays(builder, step, arrays.iter().chain(shared), &ty.dims);
    }
    let flat =
        arrays.iter().map(|&array| builder.reshape(array, &[ty.count()])).collect::<Result<Values>>()?;
    let sweep = Sweep {
        axis: 0,
        length: ty.count(),
        reverse: false,
        inputs: &flat,
        carries: &[],
        shared,
        step: step.clone(),
    };
    let mapped = sweep.build(builder)?[0];
    builder.reshape(mapped, &ty.dims)
}

/// Repeats the nodes of an elementwise function of scalars on whole arrays.
fn on_arrays<'a>(
    builder: &mut Builder,
    step: &Region,
    arguments: impl Iterator<Item = &'a Value>,
    dims: &[usize],
) -> Result<Value> {
    let mut values = arguments.map(|&value| builder.spread(value, dims)).collect::<Result<Vec<_>>>()?;
    for node in step.nodes() {
        let operands: Values = node.operands.iter().map(|operand| values[operand.number()]).collect();
        let result = builder.add_annotated(node.op.clone(), &operands, node.annotations.clone())?[0];
        values.push(builder.spread(result, dims)?);
    }
    Ok(values[step.results()[0].number()])
}
