//! One task of a launch: the calls of its kernels, each with its own view of the buffers.

use hlox_kernel::{BinaryOp, Builder, FunctionId, Op, Type, Value};
use hlox_plan::{Argument, Launch, Place};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::abi::slot;
use crate::control::{advance, offset};

/// Whether the launch's one kernel can itself serve as the task.
pub(crate) fn is_direct(launch: &Launch) -> bool {
    matches!(&launch.calls[..], [call] if call.scale == 1 && call.arguments.iter().all(|argument| matches!(argument, Argument::Whole(_))))
}

fn place_of(argument: &Argument) -> Option<Place> {
    match *argument {
        Argument::Whole(place) | Argument::Partial(place, _) => Some(place),
        Argument::Scratch { .. } => None,
    }
}

fn places(launch: &Launch) -> impl Iterator<Item = Place> {
    launch.calls.iter().flat_map(|call| &call.arguments).filter_map(place_of)
}

/// The places whose addresses a [`task`] gets in its table.
fn distinct_places(launch: &Launch) -> IndexSet<Place, FxBuildHasher> {
    places(launch).collect()
}

/// The places in the table of the launch's task, or of its kernel if that serves as one.
pub(crate) fn table(launch: &Launch) -> Vec<Place> {
    if is_direct(launch) { places(launch).collect() } else { distinct_places(launch).into_iter().collect() }
}

pub(crate) fn task(
    b: &mut Builder,
    launch: &Launch,
    functions: &[FunctionId],
    given: Value,
    range: [Value; 2],
    scratch: Value,
) {
    let places = distinct_places(launch);
    let most = launch.calls.iter().map(|call| call.arguments.len()).max().unwrap_or(0);
    let arguments = b.local(slot(most) as u32);
    let number = b.binary_int(BinaryOp::DivideUnsigned, range[0], launch.tile as i64);
    for (call, &function) in launch.calls.iter().zip(functions) {
        for (position, argument) in call.arguments.iter().enumerate() {
            let whole = place_of(argument).and_then(|place| places.get_index_of(&place));
            let base = whole.map_or(scratch, |at| b.load(Type::ADDRESS, given, slot(at)));
            let address = match *argument {
                Argument::Whole(_) => base,
                Argument::Partial(_, bytes) => advance(b, base, number, bytes as i64),
                // The kernel indexes the whole buffer, of which only this tile exists.
                Argument::Scratch { offset: start, unit_bytes } => {
                    let tile = offset(b, base, start as i64);
                    advance(b, tile, range[0], -(unit_bytes as i64))
                }
            };
            b.store(address, arguments, slot(position));
        }
        let [begin, end] = range.map(|bound| b.binary_int(BinaryOp::Multiply, bound, call.scale as i64));
        b.inst(Op::Call(function), &[arguments, begin, end, scratch], Type::ADDRESS);
    }
}
