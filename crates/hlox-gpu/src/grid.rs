//! A launch as a kernel of its own, with a block for each task.

use hlox_plan::{self as plan, Argument, Launch, Staging};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::Place;
use crate::access::{self, Memory};
use crate::block::{Block, Built};
use crate::frame::{Address, Frame};
use crate::memory::{Pointer, alignment_of};
use crate::stage::{self, schedule};
use crate::thread::Thread;

/// All that a launch's code depends on.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    /// For each call: the kernel, and for each of its buffers the argument or the scratch offset.
    calls: Vec<(usize, Vec<Result<usize, usize>>)>,
    units: usize,
    tile: usize,
}

/// The launch's shape, and its distinct buffers.
pub(crate) fn shape(launch: &Launch, frame: &Frame) -> (Shape, Vec<Place>) {
    let mut places = IndexSet::<_, FxBuildHasher>::default();
    let mut number = |address: Address| match address {
        Address::Shared(offset) => Err(offset),
        _ => Ok(places.insert_full(address.place()).0),
    };
    let call = |call: &plan::KernelCall| {
        (call.kernel, frame.arguments(call, Address::Shared(0)).into_iter().map(&mut number).collect())
    };
    let calls = launch.calls.iter().map(call).collect();
    (Shape { calls, units: launch.units, tile: launch.tile }, places.into_iter().collect())
}

/// The threads that suit `length` of a kernel's points, if nothing is staged.
pub(crate) fn threads_of_points(kernel: &plan::Kernel, length: usize) -> usize {
    let (nest, own) = (&kernel.nest, schedule(kernel));
    let is_shared =
        !nest.reductions.is_empty() && (nest.mode != plan::Mode::Scan || own.is_along_serial(nest));
    let sharers = if is_shared { nest.span(nest.serial).div_ceil(2) } else { 1 };
    let runs = length.saturating_mul(sharers).div_ceil(own.width);
    runs.clamp(32, if runs >= 4096 { 512 } else { 256 }).next_power_of_two()
}

fn threads(kernel: &plan::Kernel, length: usize) -> usize {
    match &schedule(kernel).staging {
        Staging::None => threads_of_points(kernel, length),
        Staging::Transpose(_) => 256,
        Staging::Product(matrices) => stage::product_threads(matrices),
    }
}

pub(crate) fn build(program: &plan::Program, launch: &Launch, frame: &Frame, has_instances: bool) -> Built {
    let calls =
        || launch.calls.iter().map(|call| (call, &program.kernels[call.kernel], launch.tile * call.scale));
    let threads = calls().map(|(_, kernel, length)| threads(kernel, length)).max().expect("a launch calls");
    let mut block = Block::with_arguments(threads, &shape(launch, frame).1, has_instances);
    block.shared.bytes = launch.scratch_bytes;
    for (call, kernel, length) in calls() {
        let addresses = frame.arguments(call, Address::Shared(0));
        let mut accesses = access::of_kernel(kernel, &addresses);
        accesses.retain(|access| access.memory != Memory::Shared);
        let mut pointers = block.pointers(kernel, &addresses);
        for (slot, argument) in call.arguments.iter().enumerate() {
            let &Argument::Scratch { unit_bytes, .. } = argument else { continue };
            let (bytes, own) = (unit_bytes * launch.tile, pointers[slot]);
            let is_write = kernel.nest.stores.iter().any(|store| store.buffer.number() == slot);
            accesses.extend(addresses[slot].access(0..bytes, is_write));
            // Indices count from the whole array's start, which lies before the block's part.
            let number = block.b.block_number();
            let number = block.b.unary(hlox_kernel::UnaryOp::Negate, number);
            let alignment = own.alignment.min(alignment_of(bytes as i64));
            pointers[slot] = Pointer { base: block.b.advanced(own.base, number, bytes), alignment, ..own };
        }
        block.prepare(accesses, false);
        block.stage(kernel, pointers).task(length);
    }
    block.finish()
}
