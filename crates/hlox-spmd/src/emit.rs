//! Writes a graph as a function on stacks, with a `ForEach` for each segment that varies.

use hlox_ir::{Builder, Dims, ForEach, Literal, Op, Region, TensorType, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::Result;
use crate::graph::{Graph, Id, Local, Step, Work};
use crate::schedule::{Schedule, Segment, schedule};
use crate::spread::{Spread, Spreads};

struct Emitter<'a> {
    graph: &'a Graph,
    spreads: &'a Spreads,
    schedule: &'a Schedule,
    builder: Builder,
    stacks: Vec<Option<Value>>,
}

/// A function that takes the stack of each of the graph's parameters, and returns those of its results.
pub(crate) fn region(graph: &Graph, spreads: &Spreads) -> Result<Region> {
    let (schedule, builder) = (schedule(graph), Builder::new(graph.parameters().iter().map(Local::stack)));
    let mut stacks: Vec<_> = builder.parameters().map(Some).collect();
    stacks.resize(graph.locals.len(), None);
    let mut emitter = Emitter { graph, spreads, schedule: &schedule, builder, stacks };
    for members in schedule.order.chunk_by(|a, b| a.0 == b.0) {
        let (segment, steps) = (members[0].0, members.iter().map(|&(_, position)| &graph.steps[position]));
        if segment.spread.varies() {
            emitter.for_each(segment, &steps.collect::<Vec<_>>())?;
        } else {
            steps.into_iter().try_for_each(|step| emitter.once(step))?;
        }
    }
    let results = emitter.stacks_of(&graph.results)?;
    Ok(emitter.builder.finish(&results))
}

fn reshape(builder: &mut Builder, value: Value, dims: &Dims) -> Result<Value> {
    if builder.ty(value).dims == *dims {
        return Ok(value);
    }
    Ok(builder.add(Op::Reshape { dims: dims.clone() }, &[value])?[0])
}

fn take_row(builder: &mut Builder, stack: Value, row: Value, ty: &TensorType) -> Result<Value> {
    let zero = builder.add(Op::Constant(Literal::from_slice(&[], &[0_i32])), &[])?[0];
    let operands: Values = [stack, row].into_iter().chain(ty.dims.iter().map(|_| zero)).collect();
    let sizes = [1].iter().chain(&ty.dims).copied().collect();
    let slice = builder.add(Op::DynamicSlice { sizes }, &operands)?[0];
    reshape(builder, slice, &ty.dims)
}

impl Emitter<'_> {
    fn stacks_of(&mut self, ids: &[Id]) -> Result<Values> {
        let stack = |&id: &Id| {
            let root = self.stacks[self.schedule.roots[id]].expect("a stack is made before it is read");
            reshape(&mut self.builder, root, &self.graph.locals[id].stack().dims)
        };
        ids.iter().map(stack).collect()
    }

    fn once(&mut self, step: &Step) -> Result<()> {
        let inner = |graph: &Graph| region(graph, self.spreads);
        let (op, annotations) = match &step.work {
            Work::Op(op, annotations) => (op.clone(), annotations.clone()),
            Work::While { condition, body } => {
                (Op::While { condition: inner(condition)?, body: inner(body)? }, None)
            }
            Work::Case(branches) => (Op::Case(branches.iter().map(inner).collect::<Result<_>>()?), None),
            Work::Restack => unreachable!("it takes no work, so it is in no segment"),
        };
        self.builder.location.clone_from(&step.location);
        let operands = self.stacks_of(&step.operands)?;
        let results = self.builder.add_annotated(op, &operands, annotations)?;
        step.results.clone().zip(results).for_each(|(id, stack)| self.stacks[id] = Some(stack));
        Ok(())
    }

    fn for_each(&mut self, segment: Segment, steps: &[&Step]) -> Result<()> {
        let Self { graph, schedule, .. } = *self;
        let own = || steps.iter().flat_map(|step| step.results.clone());
        let mut seen: FxHashSet<Id> = own().collect();
        let imports = steps.iter().flat_map(|step| &step.operands).copied().filter(|&id| seen.insert(id));
        let imports: Vec<Id> = imports.collect();
        let exports: Vec<Id> = own().filter(|&id| schedule.exporters[id] == Some(segment)).collect();

        self.builder.location.clone_from(&steps[0].location);
        let (operands, mut body, mut values) = self.open(segment.spread, &imports)?;
        for step in steps {
            let Work::Op(op, annotations) = &step.work else { unreachable!("only ops vary") };
            let operands: Values = step.operands.iter().map(|id| values[id]).collect();
            body.location.clone_from(&step.location);
            let results = match op {
                // One that only gives a value more rows would hide it from the optimiser.
                Op::Barrier
                    if operands.len() == 1 && graph.locals[step.operands[0]].spread != step.spread =>
                {
                    operands
                }
                op => body.add_annotated(op.clone(), &operands, annotations.clone())?,
            };
            values.extend(step.results.clone().zip(results));
        }
        let body = body.finish(&exports.iter().map(|id| values[id]).collect::<Values>());
        let stacks =
            self.builder.add(ForEach { count: segment.spread.classes, body: &body }.op(), &operands)?;
        exports.into_iter().zip(stacks).for_each(|(id, stack)| self.stacks[id] = Some(stack));
        Ok(())
    }

    /// Begins a segment's body. Returns the operands to call it on, and its value for each import.
    ///
    /// A stack with fewer rows than there are calls goes whole to each, which is told its row.
    fn open(&mut self, spread: Spread, imports: &[Id]) -> Result<(Values, Builder, FxHashMap<Id, Value>)> {
        let locals = || imports.iter().map(|&id| &self.graph.locals[id]);
        let is_coarser = |local: &Local| local.spread.varies() && local.spread != spread;
        let mut types: Vec<_> =
            locals().map(|local| if is_coarser(local) { local.stack() } else { local.ty.clone() }).collect();
        let mut coarser: Vec<_> =
            locals().filter(|local| is_coarser(local)).map(|local| local.spread).collect();
        coarser.sort_unstable();
        coarser.dedup();

        let mut operands = self.stacks_of(imports)?;
        for &other in &coarser {
            let class_of = self.spreads.class_of(other);
            let rows: Vec<_> =
                self.spreads.first_devices(spread).iter().map(|&first| class_of[first] as i32).collect();
            let rows = Literal::from_slice(&[rows.len()], &rows);
            types.push(rows.ty().with_dims(&[]));
            operands.extend(self.builder.add(Op::Constant(rows), &[])?);
        }
        let (mut body, mut values) = (Builder::new(types), FxHashMap::default());
        for (&id, mut value) in imports.iter().zip(body.parameters()) {
            let local = &self.graph.locals[id];
            if let Ok(position) = coarser.binary_search(&local.spread) {
                let row = body.parameter(imports.len() + position);
                value = take_row(&mut body, value, row, &local.ty)?;
            }
            values.insert(id, value);
        }
        Ok((operands, body, values))
    }
}
