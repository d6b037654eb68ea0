//! Steps, loops and branches that stay inside one block.
//!
//! Small arrays lie in shared memory. Every thread has its own copy of each scalar, in a register, so
//! all take the same branches, and scalar work needs no barrier.
//!
//! A loop that may be endless counts its cycles, and now and then asks whether the run is to stop.

use hlox_ir::{ElementType, TensorType};
use hlox_kernel::{self as kernel, BinaryOp, Condition, Kind, Value};
use hlox_plan::{Invocation, Procedure, Step};

use crate::block::{Block, Built};
use crate::cost::Costs;
use crate::frame::{Address, Frame};
use crate::thread::{NUMBER, Thread};

/// A larger operand of a loop stays in the device's memory.
const MAX_COPIED_BYTES: usize = 16 << 10;
/// How much shared memory may be in use after a loop's operands, and after a procedure's own arrays.
const OPERAND_LIMIT: usize = 44 << 10;
const ARENA_LIMIT: usize = 76 << 10;
/// Asking the host takes a few thousand cycles.
const CYCLES_BETWEEN_POLLS: i64 = 1 << 20;
const MIN_TRIP_CYCLES: i64 = 32;

struct Resident<'p> {
    costs: &'p Costs<'p>,
    block: Block,
    /// The stack slot that holds the cycles until the next poll, for all loops together.
    countdown: Value,
}

/// The kernel that runs `steps` in turn.
pub(crate) fn sequence<'s>(
    costs: &Costs,
    threads: usize,
    steps: impl Iterator<Item = (&'s Step, &'s Frame)>,
) -> Built {
    let mut resident = Resident::new(costs, threads);
    steps.for_each(|(step, frame)| resident.step(step, frame));
    resident.block.finish()
}

/// The kernel whose blocks each make one of the calls of a [`Step::Map`].
pub(crate) fn chunks(
    costs: &Costs,
    threads: usize,
    callee: &Invocation,
    strides: &[usize],
    frame: &Frame,
) -> Built {
    let own =
        |address: Address, stride: usize| Address::Global { anchor: address.place(), offset: 0, stride };
    let places = callee.parameters.iter().chain(&callee.results);
    let mut parameters: Vec<_> =
        places.zip(strides).map(|(&place, &stride)| own(frame.find(place), stride)).collect();
    let results = parameters.split_off(callee.parameters.len());
    let procedure = &costs.program.procedures[callee.procedure];
    let mut resident = Resident::new(costs, threads);
    resident.inline(procedure, parameters, results, own(frame.arena_of(callee), procedure.arena_bytes));
    resident.block.finish()
}

impl<'p> Resident<'p> {
    fn new(costs: &'p Costs, threads: usize) -> Self {
        let mut block = Block::new(threads);
        block.shared.reserve_mailboxes();
        let (countdown, full) =
            (block.b.local(size_of::<i32>() as u32), block.b.int(Kind::I32, CYCLES_BETWEEN_POLLS));
        block.b.store(full, countdown, 0);
        Self { costs, block, countdown }
    }

    fn inline(
        &mut self,
        procedure: &Procedure,
        parameters: Vec<Address>,
        results: Vec<Address>,
        arena: Address,
    ) {
        let scalars = (0..procedure.scalars).map(|_| self.block.private()).collect();
        let near = self.block.shared.take(procedure.near_bytes, ARENA_LIMIT).map_or(arena, Address::Shared);
        let frame = Frame {
            parameters,
            results,
            scalars,
            arena,
            near: (near, procedure.near_bytes),
            is_outer: false,
        };
        procedure.steps.iter().for_each(|step| self.step(step, &frame));
    }

    fn call(&mut self, callee: &Invocation, frame: &Frame) {
        let [parameters, results] =
            [&callee.parameters, &callee.results].map(|places| frame.find_all(places));
        self.inline(
            &self.costs.program.procedures[callee.procedure],
            parameters,
            results,
            frame.arena_of(callee),
        );
    }

    fn step(&mut self, step: &Step, frame: &Frame) {
        match step {
            Step::Launch(launch) => launch.calls.iter().for_each(|call| {
                self.block.run(&self.costs.program.kernels[call.kernel], frame.arguments(call, frame.arena))
            }),
            Step::While { condition, body, .. } => {
                self.repeat(condition, body, frame, self.costs.step(step).may_be_endless)
            }
            Step::Case { index, branches } => self.choose(frame.find(*index), branches, frame),
            Step::Call(callee) => self.call(callee, frame),
            Step::Host { .. } | Step::Map { .. } => unreachable!("no block could afford it"),
        }
    }

    fn choose(&mut self, index: Address, branches: &[Invocation], frame: &Frame) {
        let index = self.block.read(index, ElementType::I32);
        let ((join, _), before, mut after) =
            (self.block.b.block(&[]), self.block.pending.clone(), Vec::new());
        for (number, branch) in branches.iter().enumerate() {
            let b = &mut self.block.b;
            let next = (number + 1 < branches.len()).then(|| {
                let ([(taken, _), (next, _)], is_chosen) =
                    ([b.block(&[]), b.block(&[])], b.test(Condition::Eq, index, number));
                b.branch(is_chosen, (taken, &[]), (next, &[]));
                b.switch_to(taken);
                next
            });
            self.block.pending.clone_from(&before);
            self.call(branch, frame);
            self.block.rejoin();
            after.append(&mut self.block.pending);
            self.block.b.jump(join, &[]);
            self.block.b.switch_to(next.unwrap_or(join));
        }
        self.block.pending = after;
    }

    /// A nearer place for one of a loop's operands, if there is one.
    fn nearer(&mut self, home: Address, ty: &TensorType) -> Option<Address> {
        match home {
            _ if ty.bytes() == 0 => None,
            Address::Global { .. } | Address::Shared(_) if ty.count() == 1 => Some(self.block.private()),
            Address::Global { .. } if ty.bytes() <= MAX_COPIED_BYTES => {
                self.block.shared.take(ty.bytes(), OPERAND_LIMIT).map(Address::Shared)
            }
            _ => None,
        }
    }

    fn repeat(&mut self, condition: &Invocation, body: &Invocation, frame: &Frame, may_be_endless: bool) {
        let [test, procedure] = [condition, body].map(|own| &self.costs.program.procedures[own.procedure]);
        let (homes, arena) = (frame.find_all(&body.parameters), frame.arena_of(body));
        let (mut parameters, mut moved) = (homes.clone(), Vec::new());
        for (number, ty) in procedure.parameter_types.iter().enumerate() {
            if let Some(nearer) = self.nearer(homes[number], ty) {
                self.block.copy(ty, homes[number], nearer);
                parameters[number] = nearer;
                moved.extend((number < procedure.result_types.len()).then_some((ty, nearer, homes[number])));
            }
        }
        self.block.settle();
        let [header, again, exit] = [(); 3].map(|()| self.block.b.block(&[]).0);
        self.block.b.jump(header, &[]);
        self.block.b.switch_to(header);

        let flag = self.block.private();
        self.inline(test, parameters.clone(), vec![flag], arena);
        let flag = self.block.read(flag, ElementType::Bool);
        let (continues, after_test) = (self.block.b.test(Condition::Ne, flag, 0), self.block.pending.clone());
        if may_be_endless {
            self.go_on_unless_stopped(continues, [again, exit], self.costs.of_trip(condition, body));
            self.block.pending.clone_from(&after_test);
        } else {
            self.block.b.branch(continues, (again, &[]), (exit, &[]));
            self.block.b.switch_to(again);
        }
        self.inline(procedure, parameters, Vec::new(), arena);
        self.block.settle();
        self.block.b.jump(header, &[]);

        self.block.b.switch_to(exit);
        self.block.pending = after_test;
        moved.into_iter().for_each(|(ty, nearer, home)| self.block.copy(ty, nearer, home));
    }

    /// Ends a loop's test, and starts a trip of so many `cycles`. Most trips take only one branch. A stop
    /// leaves the countdown at zero, so that all other loops end at their next test.
    fn go_on_unless_stopped(&mut self, continues: Value, [again, exit]: [kernel::Block; 2], cycles: f64) {
        let b = &mut self.block.b;
        let ([pause, poll], zero) = ([(); 2].map(|()| b.block(&[]).0), b.int(Kind::I32, 0));
        let left = b.load(NUMBER, self.countdown, 0);
        let has_time = b.compare(Condition::Lt, zero, left);
        let goes_on = b.binary(BinaryOp::And, continues, has_time);
        b.branch(goes_on, (again, &[]), (pause, &[]));
        b.switch_to(pause);
        b.branch(continues, (poll, &[]), (exit, &[]));

        b.switch_to(poll);
        let (is_stopped, b) = (self.block.is_stopped(), &mut self.block.b);
        let full = b.int(Kind::I32, CYCLES_BETWEEN_POLLS);
        let left = b.select(is_stopped, zero, full);
        b.store(left, self.countdown, 0);
        b.branch(is_stopped, (exit, &[]), (again, &[]));

        b.switch_to(again);
        let left = b.load(NUMBER, self.countdown, 0);
        let left = b.binary_int(
            BinaryOp::Subtract,
            left,
            (cycles as i64).clamp(MIN_TRIP_CYCLES, CYCLES_BETWEEN_POLLS),
        );
        b.store(left, self.countdown, 0);
    }
}
