//! Turns a region into tasks: one nest for each stored value, with what is inlined inside it.

mod chunks;
mod control;
mod evaluate;
mod products;
mod reductions;
mod updates;
mod views;

use hlox_ir::{Function, Node, Op, Value};
use rustc_hash::FxHashMap;

use self::evaluate::NestBuilder;
pub(crate) use self::products::{contraction_size, is_padded};
pub(crate) use self::reductions::unrolled_terms;
pub(crate) use self::views::{concatenates_inline, replaces_most};

use crate::storage::{self, Fate};
use crate::task::{Buffer, Buffers, Draft, Origin, Task};
use crate::{BufferId, Device, Index, Nest, PlanError};

/// A splat up to this size is kept as a constant; a larger one is filled in when it is needed.
const MAX_SPLAT_CONSTANT_BYTES: usize = 256;

/// Each reader of an array depends on each of its writers. Past this many, an update that changes
/// nothing stands between them, so that there are not as many dependencies as pairs.
const MAX_WRITERS: usize = 128;

struct Drafter<'a> {
    function: &'a Function,
    device: Device<'a>,
    /// Pairs of a parameter and the result that is wanted in its memory.
    ties: &'a [(usize, usize)],
    buffers: Buffers,
    /// The buffer of each value that has one so far.
    homes: Vec<Option<BufferId>>,
    tasks: Vec<Task<'a>>,
    /// A convolution and its gradient often pad the same input alike.
    padded: FxHashMap<products::PaddedInput, BufferId>,
}

pub(crate) fn draft<'a>(
    function: &'a Function,
    ties: &'a [(usize, usize)],
    device: Device<'a>,
) -> Result<Draft<'a>, PlanError> {
    let mut drafter = Drafter {
        function,
        device,
        ties,
        buffers: Buffers::new(),
        homes: vec![None; function.value_count()],
        tasks: Vec::new(),
        padded: FxHashMap::default(),
    };
    for (position, parameter) in function.parameters().enumerate() {
        drafter.place(parameter, Origin::Parameter(position));
    }
    for (node, fate) in function.nodes().iter().zip(storage::decide(function, device)) {
        drafter.visit(node, fate)?;
    }
    let results = function.results().iter().map(|&result| drafter.buffer(result)).collect();
    Ok(Draft { buffers: drafter.buffers, tasks: drafter.tasks, results, ties })
}

impl<'a> Drafter<'a> {
    fn visit(&mut self, node: &'a Node, fate: Fate) -> Result<(), PlanError> {
        let function = self.function;
        let is_opaque = self.device.is_opaque(function, node);
        if fate != Fate::Dead
            && !is_opaque
            && !node.op.regions().into_iter().all(|region| region.is_scalar_arithmetic())
        {
            return Err(PlanError::unsupported(
                node,
                "its combiner is not made of elementwise ops on scalars",
            ));
        }
        match &node.op {
            _ if fate == Fate::Dead => {}
            Op::Constant(literal)
                if !literal.is_splat()
                    || (fate == Fate::Stored && literal.ty().bytes() <= MAX_SPLAT_CONSTANT_BYTES) =>
            {
                self.place(node.result(0), Origin::Constant(literal.clone()));
            }
            _ if fate == Fate::Inlined => {}
            _ if is_opaque => self.opaque(node),
            _ if node.results().all(|result| function.ty(result).bytes() == 0) => {
                node.results().for_each(|result| _ = self.place(result, Origin::Fresh));
            }
            Op::Reshape { .. } => self.homes[node.result(0).number()] = Some(self.buffer(node.operands[0])),
            Op::Concatenate { axis } => self.concatenate(node, *axis),
            Op::DynamicUpdateSlice if !replaces_most(function, node) => self.update_slice(node),
            Op::Scatter { dims, combiner } => self.scatter(node, dims, combiner),
            Op::Scan { axis, reverse, combiner } => self.scan(node, *axis, *reverse, combiner),
            _ if unrolled_terms(function, node).is_some() => self.map(node),
            Op::Reduce { .. } | Op::ReduceWindow { .. } => self.reduce(node),
            Op::Dot { .. } => self.dot(node),
            Op::Convolution(convolution) => self.convolution(node, convolution),
            _ => self.map(node),
        }
        Ok(())
    }

    fn new_buffer(&mut self, value: Value, origin: Origin) -> BufferId {
        let ty = self.function.ty(value);
        self.buffers.push(Buffer { element: ty.element, count: ty.count(), origin, value: Some(value) })
    }

    /// Gives `value` a new buffer, from which later nests load it.
    fn place(&mut self, value: Value, origin: Origin) -> BufferId {
        let buffer = self.new_buffer(value, origin);
        self.homes[value.number()] = Some(buffer);
        buffer
    }

    fn built(&self, build: impl FnOnce(&mut NestBuilder)) -> Nest {
        let mut builder = NestBuilder::new(self.function, &self.homes);
        build(&mut builder);
        builder.finish().without_divisions().coalesced()
    }

    /// Adds the nest that `build` fills in.
    fn nest(&mut self, build: impl FnOnce(&mut NestBuilder)) {
        self.tasks.push(Task::Nest(Box::new(self.built(build))));
    }

    /// Adds a nest that writes all results of `node`, given their buffers.
    fn nest_for(&mut self, node: &Node, build: impl FnOnce(&mut NestBuilder, &[BufferId])) {
        let buffers: Vec<_> = node.results().map(|result| self.new_buffer(result, Origin::Fresh)).collect();
        self.nest(|builder| build(builder, &buffers));
        node.results().zip(buffers).for_each(|(result, buffer)| self.homes[result.number()] = Some(buffer));
    }

    fn map(&mut self, node: &Node) {
        let values: Vec<_> = node.results().collect();
        self.nest_for(node, |builder, buffers| builder.store_whole(&values, buffers));
    }

    /// The buffer of `value`, or else a new one that nothing else will read.
    fn buffer_to_update(&mut self, value: Value) -> BufferId {
        if let Some(home) = self.homes[value.number()] {
            return home;
        }
        if let Some(Node { op: Op::Reshape { .. }, operands, .. }) = self.function.producer(value)
            && let Some(home) = self.homes[operands[0].number()]
        {
            return home;
        }
        let buffer = self.new_buffer(value, Origin::Fresh);
        if self.buffers[buffer].bytes() > 0 {
            self.nest(|builder| builder.store_whole(&[value], &[buffer]));
        }
        buffer
    }

    fn buffer(&mut self, value: Value) -> BufferId {
        let buffer = self.buffer_to_update(value);
        *self.homes[value.number()].insert(buffer)
    }

    /// Each operand is computed straight into its part of the result.
    fn concatenate(&mut self, node: &Node, axis: usize) {
        let function = self.function;
        let buffer = self.new_buffer(node.result(0), Origin::Fresh);
        let mut start = 0;
        for &operand in node.operands.iter().filter(|&&operand| function.ty(operand).count() > 0) {
            let dims = &function.ty(operand).dims;
            self.nest(|builder| {
                let mut coordinates = builder.axes(dims);
                let value = builder.value_at(operand, coordinates.clone());
                coordinates[axis].constant += start;
                builder.store(
                    buffer,
                    Index::linearize(&coordinates, &function.ty(node.result(0)).dims),
                    value,
                );
            });
            start += dims[axis] as i64;
        }
        self.homes[node.result(0).number()] = Some(buffer);
        if node.operands.len() > MAX_WRITERS {
            let whole = self.place(node.result(0), Origin::Update(buffer));
            self.tasks.push(Task::Nest(Box::new(Nest::copy(buffer, whole, self.buffers[buffer].element, 1))));
        }
    }
}
