//! Launches that have more addresses than a kernel's parameter holds. The later ones lie in a table in
//! the device's memory, which small launches fill beforehand.

use hlox_kernel::{BinaryOp, Builder, Condition, GpuOp, Kind, Type, Value};
use hlox_lower::control::{self, State};

use crate::block::{Block, Built};
use crate::thread::Thread;
use crate::{MAX_ARGUMENTS, Place};

/// The addresses that are passed as they are. The table's own follows them.
pub(crate) const PASSED: usize = MAX_ARGUMENTS - 1;
pub(crate) const ENTRY_BYTES: usize = size_of::<u64>();

/// That one of the launch's addresses, wherever it is.
pub(crate) fn fetch(b: &mut Builder, position: usize) -> Value {
    let passed = b.int(Kind::I32, position.min(PASSED) as i64);
    let address = b.gpu(GpuOp::Argument, &[passed], Type::ADDRESS);
    match position.checked_sub(PASSED) {
        Some(entry) => b.load(Type::ADDRESS, address, (entry * ENTRY_BYTES) as i32),
        None => address,
    }
}

/// The kernel that writes the addresses of at most [`PASSED`] `places` from `entries` on.
pub(crate) fn filler(places: &[Place], entries: Place) -> Built {
    let mut block = Block::new(MAX_ARGUMENTS);
    let thread = block.b.thread_number();
    let has_entry = block.b.test(Condition::Lt, thread, places.len());
    control::either(&mut block, has_entry, State::new(), |Block { b, .. }, holds, none| {
        if holds {
            let (table, position) = (b.argument(0), b.binary_int(BinaryOp::Add, thread, 1));
            let (entry, address) =
                (b.advanced(table, thread, ENTRY_BYTES), b.gpu(GpuOp::Argument, &[position], Type::ADDRESS));
            b.store(address, entry, 0);
        }
        none
    });
    Built { arguments: [&[entries], places].concat(), ..block.finish() }
}
