//! The driver: a program's loops, branches and calls, as native control flow.

use hlox_ir::ElementType;
use hlox_kernel::{
    Access, BinaryOp, Block, Builder, Cast, Condition, FunctionId, Kind, Op, Terminator, Type, Value,
};
use hlox_plan::{Invocation, Kernel, Launch, Place, Procedure, Program, Ring, Schedule, Step, Target};

use crate::abi::{self, slot};
use crate::control::{self, Emits, State, either, offset, word};
use crate::emitter::Emitter;
use crate::scalars::Scalars;
use crate::{Unit, Units, launch};

/// The functions that the drivers have asked for so far.
struct Registry<'p> {
    program: &'p Program,
    target: &'p Target,
    units: Vec<Unit<'p>>,
    kernels: Vec<Option<FunctionId>>,
    drivers: Vec<Option<FunctionId>>,
    scratch_bytes: usize,
}

pub(crate) fn units<'p>(program: &'p Program, target: &'p Target) -> Units<'p> {
    let (kernels, drivers) = (vec![None; program.kernels.len()], vec![None; program.procedures.len()]);
    let mut registry = Registry { program, target, units: Vec::new(), kernels, drivers, scratch_bytes: 0 };
    let entry = registry.driver(program.procedures.len() - 1);
    Units { units: registry.units, entry, scratch_bytes: registry.scratch_bytes }
}

impl<'p> Registry<'p> {
    fn add(&mut self, unit: Unit<'p>) -> FunctionId {
        self.units.push(unit);
        FunctionId::from_u32(self.units.len() as u32 - 1)
    }

    fn kernel(&mut self, number: usize) -> FunctionId {
        let id = self.kernels[number]
            .unwrap_or_else(|| self.add(Unit::Kernel(number, &self.program.kernels[number])));
        *self.kernels[number].insert(id)
    }

    fn driver(&mut self, number: usize) -> FunctionId {
        if let Some(known) = self.drivers[number] {
            return known;
        }
        let procedure = &self.program.procedures[number];
        let (mut b, parameters) = Builder::new(3);
        let &[context, given, arena] = parameters.as_slice() else { unreachable!("there are three") };
        let (table, failure) = (b.local(0), b.block(&[Type::ADDRESS]));
        let (failed_call, _) = b.block(&[]);
        let mut driver = Driver {
            registry: self,
            b,
            context,
            table,
            table_slots: 0,
            scalars: Scalars::default(),
            failure: failure.0,
            failed_call,
            is_in_loop: false,
        };
        let entries = |range: std::ops::Range<usize>| range.map(|at| Address::Entry(given, at)).collect();
        let count = procedure.parameter_types.len();
        driver.inline(
            procedure,
            entries(0..count),
            entries(count..count + procedure.result_types.len()),
            Address::At(arena, 0),
        );

        let Driver { mut b, table_slots, .. } = driver;
        control::succeed(&mut b);
        b.switch_to(failed_call);
        let status = b.load(Type::ADDRESS, table, 0);
        b.terminate(Terminator::Return(status));
        b.switch_to(failure.0);
        b.terminate(Terminator::Return(failure.1[0]));
        let mut function = b.finish();
        function.locals.values_mut().take(1).for_each(|table| *table = slot(table_slots) as u32);
        let id = self.add(Unit::Driver(function));
        *self.drivers[number].insert(id)
    }
}

/// How to get an address. It is computed anew at each use, which is cheaper than keeping it.
#[derive(Clone, Copy)]
enum Address {
    At(Value, usize),
    Entry(Value, usize),
    Constant(usize),
}

/// The places of one procedure.
struct Frame {
    parameters: Vec<Address>,
    results: Vec<Address>,
    arena: Address,
    scalars: Vec<Value>,
}

impl Frame {
    fn find(&self, place: Place) -> Address {
        match (place, self.arena) {
            (Place::Parameter(number), _) => self.parameters[number],
            (Place::Result(number), _) => self.results[number],
            (Place::Constant(number), _) => Address::Constant(number),
            (Place::Scalar(number), _) => Address::At(self.scalars[number], 0),
            (Place::Arena(offset), Address::At(base, start)) => Address::At(base, start + offset),
            (Place::Arena(_), _) => unreachable!("an arena is part of the entry point's"),
        }
    }

    fn find_all(&self, places: &[Place]) -> Vec<Address> {
        places.iter().map(|&place| self.find(place)).collect()
    }
}

struct Driver<'r, 'p> {
    registry: &'r mut Registry<'p>,
    b: Builder,
    context: Value,
    /// The one stack slot through which every call gets its addresses.
    table: Value,
    table_slots: usize,
    scalars: Scalars,
    /// Returns its parameter as the status.
    failure: Block,
    /// Returns the table's first entry as the status.
    failed_call: Block,
    is_in_loop: bool,
}

impl Emits for Driver<'_, '_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.b
    }
}

impl<'p> Driver<'_, 'p> {
    fn context_word(&mut self, position: usize) -> Value {
        self.b.load(Type::ADDRESS, self.context, slot(position))
    }

    fn value(&mut self, address: Address) -> Value {
        match address {
            Address::At(base, bytes) => offset(&mut self.b, base, bytes as i64),
            Address::Entry(table, position) => self.b.load(Type::ADDRESS, table, slot(position)),
            Address::Constant(number) => {
                let constants = self.context_word(abi::CONSTANTS);
                self.value(Address::Entry(constants, number))
            }
        }
    }

    fn fill_table<'a>(&mut self, frame: &Frame, places: impl IntoIterator<Item = &'a Place>) {
        for (position, &place) in places.into_iter().enumerate() {
            let address = self.value(frame.find(place));
            self.set_entry(position, address);
        }
    }

    fn set_entry(&mut self, position: usize, value: Value) {
        self.b.store(value, self.table, slot(position));
        self.table_slots = self.table_slots.max(position + 1);
    }

    fn inline(
        &mut self,
        procedure: &'p Procedure,
        parameters: Vec<Address>,
        results: Vec<Address>,
        arena: Address,
    ) {
        let taken = self.scalars.taken;
        let scalars = (0..procedure.scalars).map(|_| self.scalars.take(&mut self.b)).collect();
        let frame = Frame { parameters, results, arena, scalars };
        procedure.steps.iter().for_each(|step| self.step(step, &frame));
        self.scalars.taken = taken;
    }

    fn procedure(&self, invocation: &Invocation) -> &'p Procedure {
        &self.registry.program.procedures[invocation.procedure]
    }

    fn step(&mut self, step: &'p Step, frame: &Frame) {
        match step {
            Step::Launch(launch) => self.launch(launch, frame),
            Step::While { condition, body, .. } => self.repeat(condition, body, frame),
            Step::Case { index, branches } => self.choose(frame.find(*index), branches, frame),
            Step::Host { call, inputs, outputs } => {
                self.fill_table(frame, inputs.iter().chain(outputs));
                let args =
                    [self.context_word(abi::HOST_CALL), self.context, word(&mut self.b, *call), self.table];
                self.call_checked(Op::CallIndirect, &args);
            }
            Step::Map { callee, count, strides } => self.map(callee, *count, strides, frame),
            Step::Call(callee) => {
                let function = self.registry.driver(callee.procedure);
                self.fill_table(frame, callee.parameters.iter().chain(&callee.results));
                let args = [self.context, self.table, self.value(frame.find(Place::Arena(callee.arena)))];
                self.call_checked(Op::Call(function), &args);
            }
        }
    }

    fn map(&mut self, callee: &Invocation, count: usize, strides: &[usize], frame: &Frame) {
        let (function, entries) = (self.registry.driver(callee.procedure), strides.len() + 1);
        self.fill_table(
            frame,
            callee.parameters.iter().chain(&callee.results).chain([&Place::Arena(callee.arena)]),
        );
        for (position, &stride) in strides.iter().chain([&self.procedure(callee).arena_bytes]).enumerate() {
            let stride = word(&mut self.b, stride);
            self.set_entry(entries + position, stride);
        }
        let address = self.b.inst(Op::FunctionAddress(function), &[], Type::ADDRESS);
        let [entries, count] = [entries, count].map(|number| word(&mut self.b, number));
        let args = [self.context_word(abi::MAP), self.context, address, self.table, entries, count];
        self.call_checked(Op::CallIndirect, &args);
    }

    fn call_checked(&mut self, call: Op, args: &[Value]) {
        let status = self.b.inst(call, args, Type::ADDRESS);
        // For each value that leaves its block, regalloc2 clears a table as long as the function.
        self.set_entry(0, status);
        self.go_on_if_zero(status, (self.failed_call, &[]));
    }

    fn check_stop(&mut self) {
        let flag = self.context_word(abi::STOP);
        let flag = self.b.inst(Op::Load { access: Access::U8, offset: 0 }, &[flag], Type::scalar(Kind::I32));
        let status = self.b.cast(Cast::ZeroExtend, flag, Kind::I64);
        self.go_on_if_zero(status, (self.failure, &[status]));
    }

    fn go_on_if_zero(&mut self, status: Value, otherwise: (Block, &[Value])) {
        let success = word(&mut self.b, 0);
        let (succeeded, (next, _)) = (self.b.compare(Condition::Eq, status, success), self.b.block(&[]));
        self.b.branch(succeeded, (next, &[]), otherwise);
        self.b.switch_to(next);
    }

    /// Scalars are inlined so that they stay in registers, and tiny nests in loops to save the call.
    fn is_worth_inlining(&self, kernel: &Kernel) -> bool {
        let nest = &kernel.nest;
        let is_tiny = nest.extents.len() == 1 && nest.points() <= 16 && nest.cost() <= 24;
        matches!(kernel.schedule, Schedule::Scalar | Schedule::Vector(_))
            && (nest.points() == 1 || self.is_in_loop && is_tiny)
    }

    fn launch(&mut self, launch: &'p Launch, frame: &Frame) {
        let (places, is_direct) = (launch::table(launch), launch::is_direct(launch));
        let range = [0, launch.units].map(|bound| word(&mut self.b, bound));
        let kernel = &self.registry.program.kernels[launch.calls[0].kernel];
        if is_direct && self.is_worth_inlining(kernel) {
            let pointers = places.iter().map(|&place| self.value(frame.find(place))).collect();
            return Emitter::new(&mut self.b, kernel, self.registry.target, pointers).kernel(range, range[0]);
        }
        self.registry.scratch_bytes = self.registry.scratch_bytes.max(launch.scratch_bytes);
        let functions: Vec<_> = launch.calls.iter().map(|call| self.registry.kernel(call.kernel)).collect();
        let function =
            if is_direct { functions[0] } else { self.registry.add(Unit::Task(launch, functions)) };
        self.fill_table(frame, &places);
        if launch.is_parallel {
            let (address, tile) = (
                self.b.inst(Op::FunctionAddress(function), &[], Type::ADDRESS),
                word(&mut self.b, launch.tile),
            );
            let args = [self.context_word(abi::LAUNCH), self.context, address, self.table, range[1], tile];
            self.b.inst(Op::CallIndirect, &args, Type::ADDRESS);
        } else if is_direct && launch.tasks() == 1 && !matches!(kernel.schedule, Schedule::Product(_)) {
            // An untiled kernel looks at its table alone.
            self.b.inst(Op::Call(function), &[self.table], Type::ADDRESS);
        } else {
            control::repeat(self, range, launch.tile, State::new(), |driver, begin, none| {
                let end = offset(&mut driver.b, begin, launch.tile as i64);
                let end = driver.b.binary(BinaryOp::Min, end, range[1]);
                let args = [driver.table, begin, end, driver.context_word(abi::SCRATCH)];
                driver.b.inst(Op::Call(function), &args, Type::ADDRESS);
                none
            });
        }
    }

    fn choose(&mut self, index: Address, branches: &'p [Invocation], frame: &Frame) {
        let index = self.value(index);
        let index = self.b.load(Type::scalar(Kind::I32), index, 0);
        let (join, _) = self.b.block(&[]);
        for (number, branch) in branches.iter().enumerate() {
            let next = (number + 1 < branches.len()).then(|| {
                let [(taken, _), (next, _)] = [self.b.block(&[]), self.b.block(&[])];
                let own = self.b.int(Kind::I32, number as i64);
                let is_chosen = self.b.compare(Condition::Eq, index, own);
                self.b.branch(is_chosen, (taken, &[]), (next, &[]));
                self.b.switch_to(taken);
                next
            });
            let (parameters, results) = (frame.find_all(&branch.parameters), frame.find_all(&branch.results));
            self.inline(self.procedure(branch), parameters, results, frame.find(Place::Arena(branch.arena)));
            self.b.jump(join, &[]);
            self.b.switch_to(next.unwrap_or(join));
        }
    }

    fn repeat(&mut self, condition: &'p Invocation, body: &'p Invocation, frame: &Frame) {
        let (was_in_loop, taken) = (std::mem::replace(&mut self.is_in_loop, true), self.scalars.taken);
        let (procedure, arena) = (self.procedure(body), frame.find(Place::Arena(body.arena)));
        let homes = frame.find_all(&body.parameters);
        // A slot of the loop's own can become a register even if the carry's home cannot.
        let mut parameters = homes.clone();
        for &(carry, element) in &procedure.scalar_carries {
            parameters[carry] = Address::At(self.scalars.take(&mut self.b), 0);
            self.copy_scalar(element, homes[carry], parameters[carry]);
        }
        let starts: State = procedure.trades().map(|(parameter, _)| self.value(homes[parameter])).collect();
        let (header, rotating) = self.b.block_like(&starts);
        self.b.jump(header, &starts);
        self.b.switch_to(header);
        for ((parameter, _), &address) in procedure.trades().zip(&rotating) {
            parameters[parameter] = Address::At(address, 0);
        }

        let flag = self.scalars.take(&mut self.b);
        self.inline(self.procedure(condition), parameters.clone(), vec![Address::At(flag, 0)], arena);
        let flag = self.b.inst(Op::Load { access: Access::U8, offset: 0 }, &[flag], Type::scalar(Kind::I32));
        let continues = hlox_math::decode(&mut self.b, ElementType::Bool, flag);
        let [(again, _), (exit, _)] = [self.b.block(&[]), self.b.block(&[])];
        self.b.branch(continues, (again, &[]), (exit, &[]));

        self.b.switch_to(again);
        self.check_stop();
        self.inline(procedure, parameters.clone(), Vec::new(), arena);
        let next: State = procedure.trades().map(|(_, source)| self.value(parameters[source])).collect();
        self.b.jump(header, &next);
        self.b.switch_to(exit);
        self.is_in_loop = was_in_loop;
        for &(carry, element) in &procedure.scalar_carries {
            self.copy_scalar(element, parameters[carry], homes[carry]);
        }
        for ring in &procedure.rings {
            let current = ring.parameters.iter().map(|&own| self.value(parameters[own])).collect();
            self.restore_carries(ring, &homes[..procedure.result_types.len()], current);
        }
        self.scalars.taken = taken;
    }

    fn copy_scalar(&mut self, element: ElementType, from: Address, to: Address) {
        let (kind, access) = hlox_math::storage(element.real());
        let (from, to, ty) = (self.value(from), self.value(to), Type::scalar(kind));
        for offset in (0..element.bytes() as i32).step_by(element.real().bytes()) {
            let part = self.b.inst(Op::Load { access, offset }, &[from], ty);
            self.b.inst(Op::Store { access, offset }, &[to, part], ty);
        }
    }

    /// Swaps each carry of a ring back into its own memory. Whatever was there takes its place.
    fn restore_carries(&mut self, ring: &'p Ring, homes: &[Address], mut current: State) {
        for (position, &parameter) in ring.parameters.iter().enumerate() {
            let Some(&home) = homes.get(parameter) else { continue };
            let (home, away) = (self.value(home), current[position]);
            let is_away = self.b.compare(Condition::Ne, away, home);
            let parameters = vec![Address::At(home, 0), Address::At(away, 0)];
            let frame =
                Frame { parameters, results: Vec::new(), arena: Address::At(home, 0), scalars: Vec::new() };
            either(self, is_away, State::new(), |driver, holds, none| {
                if holds {
                    driver.launch(&ring.swap, &frame);
                }
                none
            });
            for other in &mut current[position + 1..] {
                let was_there = self.b.compare(Condition::Eq, *other, home);
                *other = self.b.select(was_there, away, *other);
            }
        }
    }
}
