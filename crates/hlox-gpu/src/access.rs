//! Which bytes kernels and steps touch.

use std::ops::Range;

use hlox_ir::TensorType;
use hlox_plan::{self as plan, Invocation};

use crate::Buffer;
use crate::cost::Costs;
use crate::frame::{Address, Frame};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Memory {
    Global(Buffer),
    Shared,
    /// Stands for all that libraries and the host may touch.
    Outside,
}

#[derive(Clone)]
pub(crate) struct Access {
    pub memory: Memory,
    pub bytes: Range<usize>,
    pub is_write: bool,
}

impl Access {
    pub const OUTSIDE: Self = Self { memory: Memory::Outside, bytes: 0..1, is_write: true };

    pub fn conflicts(&self, other: &Access) -> bool {
        self.memory == other.memory
            && (self.is_write || other.is_write)
            && self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end
    }
}

/// What a kernel touches, if its buffers lie at `addresses`.
pub(crate) fn of_kernel(kernel: &plan::Kernel, addresses: &[Address]) -> Vec<Access> {
    let nest = &kernel.nest;
    let access =
        |(buffer, offset, element, is_write): (plan::BufferId, &plan::Index, hlox_ir::ElementType, bool)| {
            let ((low, high), size) = (offset.range(&nest.extents), kernel.bytes[buffer.number()]);
            let bytes = low.max(0) as usize * element.bytes()..(high + 1).max(0) as usize * element.bytes();
            // A load outside its buffer reads the first element instead.
            let is_inside = low >= 0 && bytes.end <= size;
            addresses[buffer.number()].access(if is_inside { bytes } else { 0..size }, is_write)
        };
    nest.accesses().filter_map(access).collect()
}

/// At least all that a step touches.
pub(crate) fn of_step(costs: &Costs, step: &plan::Step, frame: &Frame) -> Vec<Access> {
    let program = costs.program;
    let whole = |places: &[plan::Place], types: &[TensorType], strides: &[usize], more: usize, is_write| {
        let bytes =
            |number: usize| types[number].bytes() + strides.get(number).map_or(0, |stride| more * stride);
        (0..types.len())
            .filter_map(|number| frame.find(places[number]).access(0..bytes(number), is_write))
            .collect::<Vec<_>>()
    };
    let invoked = |callee: &Invocation, strides: &[usize], count: usize| {
        let (procedure, results) =
            (&program.procedures[callee.procedure], strides.get(callee.parameters.len()..).unwrap_or(&[]));
        let mut all = whole(&callee.parameters, &procedure.parameter_types, strides, count - 1, false);
        all.extend(whole(&callee.results, &procedure.result_types, results, count - 1, true));
        all.extend(frame.arena_of(callee).access(0..count * procedure.arena_bytes, true));
        all.extend(costs.callee(callee).calls_out.then_some(Access::OUTSIDE));
        all
    };
    match step {
        plan::Step::Launch(launch) => {
            let of_call = |call: &plan::KernelCall| {
                of_kernel(&program.kernels[call.kernel], &frame.arguments(call, Address::Shared(0)))
            };
            launch.calls.iter().flat_map(of_call).filter(|access| access.memory != Memory::Shared).collect()
        }
        plan::Step::Host { call, inputs, outputs } => {
            let plan::HostCall { operands, results, .. } = &program.host_calls[*call];
            [
                whole(inputs, operands, &[], 0, false),
                whole(outputs, results, &[], 0, true),
                vec![Access::OUTSIDE],
            ]
            .concat()
        }
        plan::Step::While { condition, body, .. } => {
            let mut all = invoked(body, &[], 1);
            let spares =
                body.parameters.iter().rev().zip(program.procedures[body.procedure].spare_bytes.iter().rev());
            all.extend(spares.filter_map(|(&spare, &bytes)| frame.find(spare).access(0..bytes, true)));
            all.extend(
                frame
                    .arena_of(condition)
                    .access(0..program.procedures[condition.procedure].arena_bytes, true),
            );
            all.extend(costs.callee(condition).calls_out.then_some(Access::OUTSIDE));
            all
        }
        plan::Step::Case { index, branches } => {
            let own = frame.find(*index).access(0..size_of::<i32>(), false);
            branches.iter().flat_map(|branch| invoked(branch, &[], 1)).chain(own).collect()
        }
        plan::Step::Call(callee) => invoked(callee, &[], 1),
        plan::Step::Map { callee, count, strides } => invoked(callee, strides, *count),
    }
}
