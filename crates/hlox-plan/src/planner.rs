//! Takes each region through the planning steps, and writes the result down as a procedure.

use cranelift_entity::{EntityRef, SecondaryMap};
use hlox_ir::{Function, Literal, Module, Node, Op, Region, TensorType};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::arena::{self, ALIGNMENT, Lifetime};
use crate::assign::{self, Assignment, Home};
use crate::batch::Chunks;
use crate::notes::Notes;
use crate::task::{Buffer, BufferList, Buffers, Draft, Opaque, Origin, Task};
use crate::tile::{self, Group};
use crate::{
    Argument, BufferId, Device, HostCall, Invocation, Kernel, KernelCall, Launch, Nest, Place, PlanError,
    Procedure, Program, Ring, SCALAR_BYTES, Step, Tiling, draft, merge, order,
};

/// Further scalars go in the arena, which keeps the driver's stack frame small.
const MAX_SCALARS: usize = 2048;

/// A smaller carry is cheaper to copy than to follow through changing addresses.
const MIN_ROTATED_BYTES: usize = 1024;
/// On a GPU that also keeps a loop from staying in one block.
const MIN_ROTATED_GPU_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Plain,
    /// One of several calls side by side, each with its own row of every result.
    Row,
    LoopBody {
        min_rotated_bytes: Option<usize>,
    },
}

type Ties = Vec<(usize, usize)>;

struct Planner<'t> {
    device: Device<'t>,
    entry: &'t Region,
    program: Program,
    kernels: IndexSet<Kernel, FxBuildHasher>,
    constants: IndexSet<Literal, FxBuildHasher>,
    /// By region, ties, role and whether one block runs it.
    procedures: FxHashMap<(Region, Ties, Role, bool), usize>,
    notes: Option<&'t mut Notes>,
}

pub fn plan<'t>(module: &'t Module, device: impl Into<Device<'t>>) -> Result<Program, PlanError> {
    plan_noting(module, device.into(), None)
}

/// The same plan, and what a report needs to know about it.
pub fn plan_with_notes(module: &Module, target: &crate::Target) -> Result<(Program, Notes), PlanError> {
    let mut notes = Notes::new();
    Ok((plan_noting(module, target.into(), Some(&mut notes))?, notes))
}

fn plan_noting<'t>(
    module: &'t Module,
    device: Device<'t>,
    notes: Option<&'t mut Notes>,
) -> Result<Program, PlanError> {
    let (program, kernels, constants, procedures) = Default::default();
    let mut planner = Planner { device, entry: &module.main, program, kernels, constants, procedures, notes };
    planner.procedure(&module.main, &module.donations, Role::Plain)?;
    let Planner { program, kernels, constants, .. } = planner;
    Ok(Program {
        kernels: kernels.into_iter().collect(),
        constants: constants.into_iter().collect(),
        ..program
    })
}

/// Where the buffers of one procedure lie.
struct Layout {
    assignment: Assignment,
    places: Vec<Place>,
    /// For each task, where the memory of the procedures that it invokes starts.
    nested: Vec<usize>,
    arena_bytes: usize,
    near_bytes: usize,
    scalars: usize,
}

impl Layout {
    fn place(&self, buffer: BufferId) -> Place {
        self.places[self.assignment.chain_of[buffer].expect("the buffer is in use") as usize]
    }

    fn places(&self, buffers: &[BufferId]) -> Vec<Place> {
        buffers.iter().map(|&buffer| self.place(buffer)).collect()
    }
}

impl Planner<'_> {
    fn procedure(
        &mut self,
        region: &Region,
        ties: &[(usize, usize)],
        role: Role,
    ) -> Result<usize, PlanError> {
        let key = (region.clone(), ties.to_vec(), role, matches!(self.device, Device::Block));
        if let Some(&known) = self.procedures.get(&key) {
            return Ok(known);
        }
        let is_loop_body = matches!(role, Role::LoopBody { .. });
        let mut draft = draft::draft(region, ties, self.device)?;
        self.lap("draft");
        self.program.stats.merged_nests += merge::merge(&mut draft);
        order::sort(&mut draft);
        self.lap("merge");
        self.program.stats.grouped_nests += tile::tile(&mut draft, self.device);
        self.lap("schedule and tile");
        let assignment = assign::assign(&mut draft, region.parameters().len(), role, self.device);
        self.program.stats.copies += assignment.copies;
        self.lap("assign");

        let callees =
            draft.tasks.iter().map(|task| self.callees(region, task)).collect::<Result<Vec<_>, _>>()?;
        self.notes.iter_mut().for_each(|notes| notes.describe(region, &draft, &assignment, is_loop_body));

        // The entry point's arguments are in no core's cache, or stay in the right one from call to call.
        let is_entry = region == self.entry;
        let layout = self.lay_out(assignment, &callees, &draft, is_entry);
        let mut is_spread = SecondaryMap::new();
        (0..region.parameters().len()).for_each(|parameter| is_spread[BufferId::new(parameter)] = is_entry);
        let step = |(position, task): (usize, Task)| match task {
            Task::Group(group) => {
                Step::Launch(
                    self.launch(group, &draft.buffers, &mut is_spread, |buffer| layout.place(buffer)),
                )
            }
            Task::Opaque(opaque) => {
                self.opaque(region, opaque, &callees[position], layout.nested[position], &layout)
            }
            Task::Nest(_) => unreachable!("tiling leaves only groups"),
        };
        let steps = draft.tasks.into_iter().enumerate().map(step).collect();

        let Layout { assignment: Assignment { spares, rings, .. }, arena_bytes, near_bytes, scalars, .. } =
            layout;
        // Spares come after the carries, so a ring starts with one of those.
        let ring = |parameters: Vec<usize>| Ring {
            swap: self.swap(&draft.buffers[BufferId::new(parameters[0])]),
            parameters,
        };
        let rings = rings.into_iter().map(ring).collect();
        let spare_bytes = spares.iter().map(|&spare| draft.buffers[spare].bytes()).collect();
        let carries = region
            .result_types()
            .enumerate()
            .filter(|(_, ty)| is_loop_body && ty.count() == 1 && ty.bytes() > 0);
        let scalar_carries = carries.map(|(carry, ty)| (carry, ty.element)).take(MAX_SCALARS).collect();

        self.program.procedures.push(Procedure {
            parameter_types: region.parameter_types().to_vec(),
            result_types: region.result_types().cloned().collect(),
            steps,
            arena_bytes,
            near_bytes,
            scalars,
            scalar_carries,
            spare_bytes,
            rings,
        });
        self.lap("lay out");
        Ok(*self.procedures.entry(key).or_insert(self.program.procedures.len() - 1))
    }

    fn lap(&mut self, step: &'static str) {
        self.notes.iter_mut().for_each(|notes| notes.lap(step));
    }

    fn trips(&self, function: &Function, node: &Node) -> Option<usize> {
        if let Device::Gpu(gpu) = self.device { gpu.trips(function, node) } else { None }
    }

    /// The procedures of a task's regions.
    fn callees(&mut self, function: &Function, task: &Task) -> Result<Vec<usize>, PlanError> {
        let Task::Opaque(Opaque { node, ties, chunks, .. }) = task else { return Ok(Vec::new()) };
        if let Some(chunks) = chunks {
            let outer = self.device;
            self.device = if outer.is_gpu() { Device::Block } else { outer };
            let callee =
                self.procedure(&chunks.region, ties, if outer.is_gpu() { Role::Plain } else { Role::Row });
            self.device = outer;
            return Ok(vec![callee?]);
        }
        match &node.op {
            Op::While { condition, body } => {
                let min_rotated_bytes = match self.device {
                    Device::Cpu(_) => Some(MIN_ROTATED_BYTES),
                    // A launch's addresses are fixed, so they can only change in a loop that can be unrolled.
                    _ => self.trips(function, node).map(|_| MIN_ROTATED_GPU_BYTES),
                };
                Ok(vec![
                    self.procedure(condition, &[], Role::Plain)?,
                    self.procedure(body, ties, Role::LoopBody { min_rotated_bytes })?,
                ])
            }
            Op::Case(_) | Op::Call(_) => {
                node.op.regions().iter().map(|region| self.procedure(region, ties, Role::Plain)).collect()
            }
            _ => Ok(Vec::new()),
        }
    }

    fn lay_out(
        &mut self,
        assignment: Assignment,
        callees: &[Vec<usize>],
        draft: &Draft,
        is_entry: bool,
    ) -> Layout {
        let procedures = &self.program.procedures;
        let nested = |(position, callees): (usize, &Vec<usize>)| {
            let own = || callees.iter().map(|&callee| &procedures[callee]);
            let spares =
                own().flat_map(|callee| &callee.spare_bytes).map(|bytes| bytes.next_multiple_of(ALIGNMENT));
            let bytes = spares.sum::<usize>() + own().map(|callee| callee.arena_bytes).max().unwrap_or(0);
            let copies = match (&draft.tasks[position], self.device) {
                (Task::Opaque(Opaque { chunks: Some(chunks), .. }), Device::Cpu(target)) => {
                    chunks.count.min(target.threads)
                }
                (Task::Opaque(Opaque { chunks: Some(chunks), .. }), Device::Gpu(_)) => chunks.count,
                _ => 1,
            };
            Lifetime { start: position + 1, end: position + 1, bytes: bytes * copies }
        };
        let mut blocks: Vec<_> = callees.iter().enumerate().map(nested).collect();
        let mut scalars = 0;
        let place = |chain: &assign::Chain| match chain.home {
            Home::Parameter(position) => Place::Parameter(position),
            Home::Result(position) => Place::Result(position),
            Home::Constant(buffer) => {
                let Origin::Constant(literal) = &draft.buffers[buffer].origin else {
                    unreachable!("the chain is constant")
                };
                Place::Constant(self.constants.insert_full(literal.clone()).0)
            }
            Home::Temporary if chain.is_scalar && scalars < MAX_SCALARS => {
                scalars += 1;
                Place::Scalar(scalars - 1)
            }
            Home::Temporary => {
                blocks.push(chain.lifetime);
                Place::Arena(blocks.len() - 1)
            }
        };
        let mut places: Vec<_> = assignment.chains.iter().map(place).collect();
        let (offsets, near_bytes, arena_bytes) = match self.device {
            Device::Cpu(_) => {
                let (offsets, bytes) = arena::pack(&blocks);
                (offsets, 0, bytes)
            }
            Device::Gpu(_) | Device::Block => {
                let (offsets, near_bytes, bytes) = arena::pack_by_size(&blocks, callees.len(), is_entry);
                (offsets, near_bytes, bytes + (scalars * SCALAR_BYTES).next_multiple_of(ALIGNMENT))
            }
        };
        for place in &mut places {
            if let Place::Arena(block) = place {
                *block = offsets[*block];
            }
        }
        Layout { assignment, places, nested: offsets, arena_bytes, near_bytes, scalars }
    }

    fn opaque(
        &mut self,
        function: &Function,
        opaque: Opaque,
        callees: &[usize],
        mut arena: usize,
        layout: &Layout,
    ) -> Step {
        let Opaque { node, inputs, outputs, ties, chunks } = opaque;
        let (mut parameters, results) = (layout.places(&inputs), layout.places(&outputs));
        let index = matches!(node.op, Op::Case(_)).then(|| parameters.remove(0));
        // The operand may have been copied into the result's memory.
        ties.iter().for_each(|&(parameter, result)| parameters[parameter] = results[result]);
        for bytes in callees.iter().flat_map(|&callee| &self.program.procedures[callee].spare_bytes) {
            parameters.push(Place::Arena(arena));
            arena += bytes.next_multiple_of(ALIGNMENT);
        }
        let invoke = |&procedure: &usize| Invocation {
            procedure,
            parameters: parameters.clone(),
            results: results.clone(),
            arena,
        };
        if let Some(Chunks { region, count, axes }) = chunks {
            let inputs =
                region.parameter_types().iter().zip(axes).map(|(ty, axis)| axis.map_or(0, |_| ty.bytes()));
            let strides = inputs.chain(region.result_types().map(TensorType::bytes)).collect();
            self.program.stats.divided_loops += 1;
            return Step::Map { callee: invoke(&callees[0]), count, strides };
        }
        match (&node.op, index) {
            (_, Some(index)) => Step::Case { index, branches: callees.iter().map(invoke).collect() },
            (Op::While { .. }, _) => {
                self.program.stats.loops += 1;
                let trips = self.trips(function, node);
                Step::While { condition: invoke(&callees[0]), body: invoke(&callees[1]), trips }
            }
            (Op::Call(_), _) => Step::Call(invoke(&callees[0])),
            (op, _) => {
                self.program.host_calls.push(HostCall {
                    op: op.clone(),
                    operands: node.operands.iter().map(|&operand| function.ty(operand).clone()).collect(),
                    results: node.results().map(|result| function.ty(result).clone()).collect(),
                    location: node.location.clone(),
                });
                Step::Host { call: self.program.host_calls.len() - 1, inputs: parameters, outputs: results }
            }
        }
    }

    fn launch(
        &mut self,
        group: Group,
        buffers: &Buffers,
        is_spread: &mut SecondaryMap<BufferId, bool>,
        place: impl Fn(BufferId) -> Place,
    ) -> Launch {
        let (tasks, Group { units, tile, .. }) = (group.tasks(), &group);
        let (units, tile) = (*units, *tile);
        let (offsets, scratch_bytes) = group.scratch_layout(buffers);
        let mut calls = Vec::new();
        for member in &group.members {
            let mut slots = BufferList::new();
            let nest = member.nest().renamed(|buffer| {
                let known = slots.iter().position(|&slot| slot == buffer);
                slots.extend(known.is_none().then_some(buffer));
                BufferId::new(known.unwrap_or(slots.len() - 1))
            });
            let argument = |&buffer: &BufferId| match group.internal.iter().position(|&own| own == buffer) {
                Some(internal) => Argument::Scratch {
                    offset: offsets[internal],
                    unit_bytes: buffers[buffer].bytes() / units,
                },
                None if group.partials.contains(&buffer) => {
                    Argument::Partial(place(buffer), buffers[buffer].bytes() / tasks)
                }
                None => Argument::Whole(place(buffer)),
            };
            let arguments = slots.iter().map(argument).collect();
            let scale = member.extent() / units;
            let schedule = member.scheduled.schedule.clone();

            let tiling = member.axis.filter(|_| tasks > 1).map(|axis| Tiling { axis, size: tile * scale });
            let own_bytes =
                |buffer| buffers[buffer].bytes() / if group.partials.contains(&buffer) { tasks } else { 1 };
            let bytes = slots.iter().map(|&buffer| own_bytes(buffer)).collect();
            let (kernel, is_new) = self.kernels.insert_full(Kernel { nest, bytes, schedule, tiling });
            self.program.stats.shared_kernels += usize::from(!is_new);
            calls.push(KernelCall { kernel, scale, arguments });
        }
        let is_parallel = tasks > 1 && group.is_worth_sharing(buffers, |buffer| is_spread[buffer]);
        group
            .members
            .iter()
            .flat_map(|member| &member.nest().stores)
            .for_each(|store| is_spread[store.buffer] = is_parallel);
        Launch { calls, units, tile, scratch_bytes, is_parallel }
    }

    /// A launch that exchanges the contents of parameters 0 and 1, which are like `buffer`.
    fn swap(&mut self, buffer: &Buffer) -> Launch {
        let (element, count) = assign::raw_form(buffer);
        let mut buffers = Buffers::new();
        let [a, b, new_a, new_b] = [(); 4].map(|()| buffers.push(Buffer::fresh(element, count)));
        let mut nest = Nest::copy(a, new_b, element, count);
        nest.absorb(&Nest::copy(b, new_a, element, count), &[nest.position([0])], |buffer| buffer);
        let mut tasks = Vec::new();
        tile::standalone(nest, self.device, &mut buffers, &mut tasks);
        let Some(Task::Group(group)) = tasks.pop() else { unreachable!("a copy is one group") };
        self.launch(group, &buffers, &mut SecondaryMap::new(), |buffer| Place::Parameter(buffer.number() % 2))
    }
}
