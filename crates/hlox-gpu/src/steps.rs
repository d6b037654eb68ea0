//! A plan's steps as launches.
//!
//! Small steps that follow each other share the launch of one block. Independent launches of one
//! kernel become one launch with several instances.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use hlox_plan::{self as plan, Invocation, Mode, SCALAR_BYTES, Staging};
use rustc_hash::FxHashMap;

use crate::access::{self, Access, Memory};
use crate::arguments::{self, ENTRY_BYTES, PASSED};
use crate::block::Built;
use crate::cost::{Cost, Costs};
use crate::frame::{Address, Frame};
use crate::kernels::Kernels;
use crate::order::{self, Frontier};
use crate::routine::{Operand, Routine};
use crate::stage::schedule;
use crate::{Buffer, Error, Launch, MAX_ARGUMENTS, Node, Place, Sequence, Step, grid, resident, rotate};

/// This many equal small steps take less time side by side than one after another.
const MIN_INSTANCES: usize = 4;
/// Instructions that one block's steps come to, beyond which two kernels assemble sooner.
const MAX_RUN_SIZE: usize = 3000;
const MAX_BLOCKS: usize = i32::MAX as usize;
/// Calls are inlined, so shared callees could make a program's steps grow exponentially.
const MAX_STEPS: usize = 1 << 22;
const SCRATCH_ALIGNMENT: usize = 256;

pub(crate) struct Sequencer<'p> {
    program: &'p plan::Program,
    pub costs: Costs<'p>,
    pub kernels: Kernels<'p>,
    /// For each of the plan's host calls: the kernels that do its work, or else its number among
    /// those that remain.
    calls: &'p [Result<Routine, usize>],
    /// The routines' memory, which follows the plan's arena. Flags and tables of arguments follow it.
    scratch: Place,
    pub arena_bytes: usize,
    steps: usize,
}

/// One step of the plan.
struct Item<'p> {
    step: &'p plan::Step,
    frame: Rc<Frame>,
    cost: Cost,
    accesses: Vec<Access>,
}

type Placed = (Step, Vec<Access>);

impl<'p> Sequencer<'p> {
    pub fn new(program: &'p plan::Program, calls: &'p [Result<Routine, usize>]) -> Self {
        let own_bytes = program.procedures.last().map_or(0, |main| main.arena_bytes);
        let scratch = Place { buffer: Buffer::Arena, offset: own_bytes.next_multiple_of(SCRATCH_ALIGNMENT) };
        let scratch_bytes = calls.iter().flatten().map(|routine| routine.scratch_bytes).max().unwrap_or(0);
        Self {
            program,
            costs: Costs::new(program),
            kernels: Kernels::default(),
            calls,
            scratch,
            arena_bytes: scratch.offset + scratch_bytes,
            steps: 0,
        }
    }

    /// The steps of a procedure in each of some frames in turn, and all that they touch.
    pub fn sequence(
        &mut self,
        procedure: &'p plan::Procedure,
        frames: impl IntoIterator<Item = Frame>,
    ) -> Result<(Sequence, Vec<Access>), Error> {
        let mut items = Vec::new();
        frames.into_iter().try_for_each(|frame| self.collect(procedure, frame, &mut items))?;
        let mut placed = Vec::new();
        self.arrange(&items)?.into_iter().for_each(|own| self.with_table(own, &mut placed));
        let after = order::predecessors(placed.iter().map(|(_, accesses)| &accesses[..]));
        let (steps, accesses): (Vec<_>, Vec<_>) = placed.into_iter().unzip();
        Ok((
            steps.into_iter().zip(after).map(|(step, after)| Node { step, after }).collect(),
            accesses.concat(),
        ))
    }

    /// Memory that nothing else in the program uses.
    fn reserve(&mut self, bytes: usize) -> Place {
        let offset = self.arena_bytes;
        self.arena_bytes += bytes.next_multiple_of(SCALAR_BYTES);
        Place { buffer: Buffer::Arena, offset }
    }

    /// Places a step, after the launches that fill its table of arguments if it needs one.
    fn with_table(&mut self, (mut step, mut accesses): Placed, placed: &mut Vec<Placed>) {
        if let Step::Launch(Launch { arguments, instances: 1, .. }) = &mut step
            && arguments.len() > PASSED
        {
            let later = arguments.split_off(PASSED);
            let table = Address::from(self.reserve(later.len() * ENTRY_BYTES));
            for (number, places) in later.chunks(PASSED).enumerate() {
                let entries = table.plus(number * PASSED * ENTRY_BYTES);
                let fill = self.launch_of(arguments::filler(places, entries.place()), "table", 1);
                placed.push((fill, Vec::from_iter(entries.access(0..places.len() * ENTRY_BYTES, true))));
            }
            arguments.push(table.place());
            accesses.extend(table.access(0..later.len() * ENTRY_BYTES, false));
        }
        placed.push((step, accesses));
    }

    fn collect(
        &mut self,
        procedure: &'p plan::Procedure,
        frame: Frame,
        items: &mut Vec<Item<'p>>,
    ) -> Result<(), Error> {
        self.steps += procedure.steps.len();
        if self.steps > MAX_STEPS {
            return Err(Error::TooManySteps(MAX_STEPS));
        }
        let frame = Rc::new(frame);
        for step in &procedure.steps {
            match step {
                plan::Step::Call(callee) => {
                    self.collect(self.procedure(callee), self.frame(callee, &frame), items)?
                }
                _ => {
                    let (cost, accesses) =
                        (self.costs.step(step), access::of_step(&self.costs, step, &frame));
                    items.push(Item { step, frame: frame.clone(), cost, accesses });
                }
            }
        }
        Ok(())
    }

    fn procedure(&self, callee: &Invocation) -> &'p plan::Procedure {
        &self.program.procedures[callee.procedure]
    }

    fn frame(&self, callee: &Invocation, caller: &Frame) -> Frame {
        let [parameters, results] =
            [&callee.parameters, &callee.results].map(|places| caller.find_all(places));
        Frame::outer(self.procedure(callee), parameters, results, caller.arena_of(callee))
    }

    /// Takes all the small steps that can run, then all the others that can, and so on.
    fn arrange(&mut self, items: &[Item<'p>]) -> Result<Vec<Placed>, Error> {
        let (mut frontier, mut freed) =
            Frontier::new(&order::predecessors(items.iter().map(|item| &item.accesses[..])));
        let is_small = self.small_items(items, &frontier.levels);
        let (mut small, mut large, mut run, mut placed) =
            (BinaryHeap::new(), Vec::new(), Vec::new(), Vec::new());
        loop {
            for item in freed.drain(..) {
                if is_small[item] { small.push(Reverse(item)) } else { large.push(item) }
            }
            if let Some(Reverse(item)) = small.pop() {
                run.push(&items[item]);
                freed = frontier.take(item);
                continue;
            }
            self.in_blocks(&std::mem::take(&mut run), &mut placed)?;
            if large.is_empty() {
                return Ok(placed);
            }
            large.sort_unstable();
            freed = large.iter().flat_map(|&item| frontier.take(item)).collect();
            self.side_by_side(large.drain(..).map(|item| &items[item]), &mut placed)?;
        }
    }

    fn small_items(&self, items: &[Item], levels: &[usize]) -> Vec<bool> {
        let kind = |(item, &level): (&Item, &usize)| match item.step {
            plan::Step::Launch(launch) if self.program.kernels[launch.calls[0].kernel].nest.points() > 1 => {
                Some((level, launch.calls[0].kernel))
            }
            _ => None,
        };
        let mut peers = FxHashMap::<_, usize>::default();
        items.iter().zip(levels).filter_map(kind).for_each(|kind| *peers.entry(kind).or_default() += 1);
        let is_small = |own: (&Item, &usize)| {
            own.0.cost.is_resident() && kind(own).is_none_or(|kind| peers[&kind] < MIN_INSTANCES)
        };
        items.iter().zip(levels).map(is_small).collect()
    }

    fn in_blocks(&mut self, mut run: &[&Item<'p>], placed: &mut Vec<Placed>) -> Result<(), Error> {
        while !run.is_empty() {
            let (mut size, is_long) = (0, run[0].cost.is_long());
            let fits = |item: &&&Item| {
                size += item.cost.size;
                size <= MAX_RUN_SIZE && item.cost.is_long() == is_long
            };
            let own = run.split_off(..run.iter().take_while(fits).count().max(1)).expect("there are so many");
            if let [Item { step: plan::Step::Launch(_), .. }] = own {
                self.side_by_side(own.iter().copied(), placed)?;
                continue;
            }
            let threads = own.iter().map(|item| item.cost.threads).fold(32, usize::max);
            let built =
                resident::sequence(&self.costs, threads, own.iter().map(|item| (item.step, &*item.frame)));
            placed.push((
                self.launch_of(built, "block", 1),
                own.iter().flat_map(|item| item.accesses.clone()).collect(),
            ));
        }
        Ok(())
    }

    fn launch_of(&mut self, built: Built, name: &'static str, blocks: usize) -> Step {
        let arguments = built.arguments.clone();
        Step::Launch(Launch {
            kernel: self.kernels.of_code(built, name, blocks),
            blocks,
            instances: 1,
            arguments,
        })
    }

    /// Places steps of which none depends on another.
    fn side_by_side<'i>(
        &mut self,
        items: impl Iterator<Item = &'i Item<'p>>,
        placed: &mut Vec<Placed>,
    ) -> Result<(), Error>
    where
        'p: 'i,
    {
        let mut latest = FxHashMap::<usize, usize>::default();
        for item in items {
            let plan::Step::Launch(launch) = item.step else {
                self.other(item, placed)?;
                continue;
            };
            let own = self.grid(launch, &item.frame)?;
            match latest.get(&own.kernel).map(|&position| &mut placed[position]) {
                Some((Step::Launch(all), accesses))
                    if all.arguments.len() + own.arguments.len() <= MAX_ARGUMENTS =>
                {
                    all.instances += 1;
                    all.arguments.extend(own.arguments);
                    accesses.extend_from_slice(&item.accesses);
                    self.kernels.launched(all.kernel, all.instances);
                }
                _ => {
                    latest.insert(own.kernel, placed.len());
                    placed.push((Step::Launch(own), item.accesses.clone()));
                }
            }
        }
        Ok(())
    }

    fn grid(&mut self, launch: &'p plan::Launch, frame: &Rc<Frame>) -> Result<Launch, Error> {
        if launch.tasks() > MAX_BLOCKS {
            let sizes = launch.calls.iter().flat_map(|call| &self.program.kernels[call.kernel].bytes);
            return Err(Error::TooLarge { bytes: sizes.copied().max().unwrap_or(0) });
        }
        let (shape, arguments) = grid::shape(launch, frame);
        let kernel = self.kernels.of_launch(shape, launch, frame, self.name(launch));
        Ok(Launch { kernel, blocks: launch.tasks(), instances: 1, arguments })
    }

    /// What a profiler shows for a launch.
    fn name(&self, launch: &plan::Launch) -> &'static str {
        let kernel = &self.program.kernels[launch.calls[0].kernel];
        match (&schedule(kernel).staging, kernel.nest.mode) {
            _ if launch.calls.len() > 1 => "rows",
            (Staging::Product(_), _) => "product",
            (Staging::Transpose(_), _) => "transpose",
            (_, Mode::Scan) => "scan",
            (_, mode) if mode.scatters() => "scatter",
            _ if kernel.nest.reductions.is_empty() => "map",
            _ => "reduce",
        }
    }

    /// The steps of a region, whose flags and scratch memory are added to `accesses`.
    fn nested(
        &mut self,
        callee: &Invocation,
        frames: impl IntoIterator<Item = Frame>,
        accesses: &mut Vec<Access>,
    ) -> Result<Sequence, Error> {
        let (sequence, touched) = self.sequence(self.procedure(callee), frames)?;
        let is_beyond = |access: &Access| {
            access.memory == Memory::Global(Buffer::Arena) && access.bytes.end > self.scratch.offset
        };
        accesses.extend(touched.into_iter().filter(is_beyond));
        Ok(sequence)
    }

    fn other(&mut self, item: &Item<'p>, placed: &mut Vec<Placed>) -> Result<(), Error> {
        let (frame, mut accesses) = (&*item.frame, item.accesses.clone());
        let places = |places: &[plan::Place]| {
            places.iter().map(|&place| frame.find(place).place()).collect::<Vec<_>>()
        };
        let step = match item.step {
            plan::Step::Host { call, inputs, outputs } => match &self.calls[*call] {
                Ok(routine) => {
                    self.routine(routine, [places(inputs), places(outputs)], accesses, placed);
                    return Ok(());
                }
                Err(call) => Step::Call { call: *call, inputs: places(inputs), outputs: places(outputs) },
            },
            plan::Step::While { body, trips: Some(trips), .. } => {
                return self.repeat(body, *trips, item, placed);
            }
            plan::Step::While { condition, body, trips: None } => {
                // The condition may hold loops that run after it has set the flag.
                let flag = self.reserve(SCALAR_BYTES);
                let test = Frame { results: vec![flag.into()], ..self.frame(condition, frame) };
                let condition = self.nested(condition, [test], &mut accesses)?;
                Step::While {
                    condition,
                    flag,
                    body: self.nested(body, [self.frame(body, frame)], &mut accesses)?,
                }
            }
            plan::Step::Case { index, branches } => {
                let each = |branch| self.nested(branch, [self.frame(branch, frame)], &mut accesses);
                Step::Case {
                    index: frame.find(*index).place(),
                    branches: branches.iter().map(each).collect::<Result<_, _>>()?,
                }
            }
            plan::Step::Map { callee, .. } if self.costs.callee(callee).calls_out => {
                return Err(Error::SeveralDevices);
            }
            plan::Step::Map { callee, count, strides } => {
                let threads = self.costs.callee(callee).threads.clamp(32, 256);
                self.launch_of(
                    resident::chunks(&self.costs, threads, callee, strides, frame),
                    "chunks",
                    *count,
                )
            }
            plan::Step::Launch(_) | plan::Step::Call(_) => unreachable!("these are placed elsewhere"),
        };
        placed.push((step, accesses));
        Ok(())
    }

    fn repeat(
        &mut self,
        body: &Invocation,
        trips: usize,
        item: &Item<'p>,
        placed: &mut Vec<Placed>,
    ) -> Result<(), Error> {
        let (procedure, arena) = (self.procedure(body), item.frame.arena_of(body));
        let frame =
            |parameters: &Vec<Address>| Frame::outer(procedure, parameters.clone(), Vec::new(), arena);
        let cycle = rotate::cycle(procedure, item.frame.find_all(&body.parameters), trips);
        let (whole, left) = (trips / cycle.len(), trips % cycle.len());
        for (count, length) in
            [(whole, cycle.len()), (1, left)].into_iter().filter(|(count, length)| count * length > 0)
        {
            let mut accesses = item.accesses.clone();
            let body = self.nested(body, cycle[..length].iter().map(frame), &mut accesses)?;
            placed.push((Step::Repeat { count, body }, accesses));
        }
        for (swap, places) in rotate::swaps(procedure, &cycle[0], cycle[left].clone()) {
            let launch = self.grid(swap, &Rc::new(frame(&places)))?;
            placed.push((Step::Launch(launch), item.accesses.clone()));
        }
        Ok(())
    }

    fn routine(
        &mut self,
        routine: &Routine,
        [inputs, outputs]: [Vec<Place>; 2],
        mut accesses: Vec<Access>,
        placed: &mut Vec<Placed>,
    ) {
        let scratch = Address::from(self.scratch);
        accesses.extend(scratch.access(0..routine.scratch_bytes, true));
        for pass in &routine.passes {
            let place = |operand: &Operand| match *operand {
                Operand::Input(number) => inputs[number],
                Operand::Output(number) => outputs[number],
                Operand::Scratch(offset) => scratch.plus(offset).place(),
            };
            let own = &routine.kernels[pass.kernel];
            let (function, arguments) = (own.function.clone(), pass.arguments.iter().map(place).collect());
            let built = Built { function, threads: own.threads, shared_bytes: own.shared_bytes, arguments };
            placed.push((self.launch_of(built, "sort", pass.blocks), accesses.clone()));
        }
    }
}
