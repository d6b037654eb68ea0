//! Moves the batch axis of a loop outside it, as for any `vmap` of a scan.
//!
//! The steps of such a loop are too small to share among threads, but each thread can run the whole
//! loop on its own chunk of the batch. Chunks follow from shapes alone, as tiles do.

mod axes;
mod lengths;

use hlox_ir::{Builder, Dims, Function, Node, Op, Region, TensorType, Value};

use self::axes::{Axes, Classes, is_control_flow};
use self::lengths::{Load, MIN_CHUNK};
use crate::Device;
use crate::draft::contraction_size;

/// Assumed of a loop that does not say by its stacks how long it is.
const USUAL_TRIPS: usize = 16;

/// A loop, to be run on equal parts of its operands.
pub(crate) struct Chunks {
    /// Takes one chunk of each operand, and returns one of each result.
    pub region: Region,
    pub count: usize,
    /// The axis of each operand that is divided. Each chunk gets the other operands whole.
    pub axes: Vec<Option<usize>>,
}

/// One class of axes, and the length that it is given.
struct Resizer<'c> {
    classes: &'c mut Classes,
    class: usize,
    length: usize,
    /// Element operations in one trip, of values with an axis in the class and without.
    work: [usize; 2],
}

pub(crate) fn split(function: &Function, node: &Node, device: Device) -> Option<Chunks> {
    let Op::While { body, .. } = &node.op else { return None };
    let types: Vec<_> = node.operands.iter().map(|&operand| function.ty(operand).clone()).collect();
    let carries = &types[..node.results().len()];
    let shortest = if device.is_gpu() { 2 } else { 2 * MIN_CHUNK };
    if matches!(device, Device::Block)
        || node.op.has_effect()
        || !carries.iter().flat_map(|ty| &ty.dims).any(|&size| size >= shortest)
    {
        return None;
    }
    let mut builder = Builder::new(types.clone());
    let parameters: Vec<_> = builder.parameters().collect();
    builder.location = node.location.clone();
    let results = builder.add(node.op.clone(), &parameters).ok()?;
    let whole = builder.finish(&results);

    let mut classes = Classes::default();
    let axes = classes.analyse(&whole);
    let largest = (0..carries.len()).max_by_key(|&carry| carries[carry].count())?;
    let is_free = |&axis: &usize| !classes.is_blocked(axes.of(whole.parameter(largest), axis));
    let candidates: Dims = (0..types[largest].rank())
        .filter(|&axis| types[largest].dims[axis] >= shortest)
        .filter(is_free)
        .collect();
    candidates.into_iter().find_map(|axis| {
        let (class, extent) =
            (classes.leader(axes.of(whole.parameter(largest), axis)), types[largest].dims[axis]);
        let mut resizer = Resizer { classes: &mut classes, class, length: extent, work: [0; 2] };
        resizer.function(&whole, &axes)?;
        let [batched, shared] = resizer.work;
        let divided: Vec<_> =
            whole.parameters().map(|value| resizer.axis(&whole, &axes, value)).collect::<Option<_>>()?;
        let total = |is_divided: bool, size: fn(&TensorType) -> usize| -> usize {
            types
                .iter()
                .zip(&divided)
                .filter(|(_, axis)| axis.is_some() == is_divided)
                .map(|(ty, _)| size(ty))
                .sum()
        };
        let load = Load {
            extent,
            batched,
            shared,
            trips: likely_trips(body),
            divided_elements: total(true, TensorType::count),
            shared_bytes: total(false, TensorType::bytes),
        };
        resizer.length = if device.is_gpu() { load.block_length(body)? } else { load.core_length()? };
        Some(Chunks {
            region: resizer.function(&whole, &axes)?,
            count: extent / resizer.length,
            axes: divided,
        })
    })
}

/// A scan takes a row of each stack in each trip.
fn likely_trips(body: &Function) -> usize {
    let rows = |node: &Node| {
        let part = match node.op {
            Op::DynamicSlice { .. } => node.result(0),
            Op::DynamicUpdateSlice => node.operands[1],
            _ => return None,
        };
        body.ty(node.operands[0]).count().checked_div(body.ty(part).count())
    };
    body.nodes().iter().filter_map(rows).max().unwrap_or(USUAL_TRIPS)
}

impl Resizer<'_> {
    /// The value's axis in the class, if it has one. Fails if it has several.
    fn axis(&mut self, function: &Function, axes: &Axes, value: Value) -> Option<Option<usize>> {
        let mut own = (0..function.ty(value).rank())
            .filter(|&axis| self.classes.leader(axes.of(value, axis)) == self.class);
        let first = own.next();
        own.next().is_none().then_some(first)
    }

    fn ty(&mut self, function: &Function, axes: &Axes, value: Value) -> Option<TensorType> {
        let mut ty = function.ty(value).clone();
        self.axis(function, axes, value)?.into_iter().for_each(|axis| ty.dims[axis] = self.length);
        Some(ty)
    }

    fn function(&mut self, function: &Function, axes: &Axes) -> Option<Region> {
        let types: Option<Vec<_>> =
            function.parameters().map(|value| self.ty(function, axes, value)).collect();
        let (mut builder, mut nested) = (Builder::new(types?), axes.nested.iter());
        for node in function.nodes() {
            let op = if is_control_flow(&node.op) {
                let regions: Option<Vec<_>> = node
                    .op
                    .regions()
                    .into_iter()
                    .map(|region| self.function(region, nested.next()?))
                    .collect();
                let mut regions = regions?.into_iter();
                node.op.map_regions(|old| regions.next().unwrap_or_else(|| old.clone()))
            } else {
                self.op(function, axes, node)?
            };
            builder.location = node.location.clone();
            builder.add(op, &node.operands).ok()?;
        }
        Some(builder.finish(function.results()))
    }

    /// The op with the sizes that it names adjusted.
    fn op(&mut self, function: &Function, axes: &Axes, node: &Node) -> Option<Op> {
        let mut op = node.op.clone();
        let Some(result) = node.results().next() else { return Some(op) };
        let axis = self.axis(function, axes, result)?;
        let count = |value: Value| function.ty(value).count();
        let work = match &op {
            op if op.is_elementwise() => {
                count(result) * hlox_math::cost(op, function.ty(*node.operands.last()?).element)
            }
            Op::Dot { .. } => count(result) * contraction_size(function, node),
            Op::Reduce { .. } | Op::Scan { .. } | Op::Sort { .. } => count(node.operands[0]),
            _ => 0,
        };
        self.work[usize::from(axis.is_none())] = self.work[usize::from(axis.is_none())].saturating_add(work);
        let Some(axis) = axis else { return Some(op) };
        match &mut op {
            Op::Constant(literal) => *literal = literal.reshaped(&self.ty(function, axes, result)?.dims),
            Op::Broadcast { dims, .. }
            | Op::Reshape { dims }
            | Op::DynamicSlice { sizes: dims }
            | Op::Slice { limits: dims, .. } => {
                dims[axis] = self.length;
            }
            Op::Gather(gather) => {
                if let Some(window) = gather.offset_dims.iter().position(|&own| own == axis) {
                    let whole = gather.window_axes()[window];
                    gather.slice_sizes[whole] = self.length;
                }
            }
            _ => {}
        }
        Some(op)
    }
}
