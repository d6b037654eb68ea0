//! The register files and the calling convention.
//!
//! The allocator never has x16 and x17, which sequences use within themselves; x18, which is Apple's;
//! x29, which always points to a frame record; and x30.

use std::ops::Range;

use hlox_codegen::{GENERAL, Registers, VECTOR};
use regalloc2::{PReg, PRegSet, RegClass};

use crate::machine::Reg;

pub const SCRATCH: Reg = Reg::Physical(16);
pub const SECOND_SCRATCH: Reg = Reg::Physical(17);
pub const FRAME_POINTER: Reg = Reg::Physical(29);
/// Each field of an instruction reads number 31 as one of these two.
pub const STACK_POINTER: Reg = Reg::Physical(31);
pub const ZERO: Reg = Reg::Physical(31);

pub const RESULT: PReg = PReg::new(0, GENERAL);
pub const SAVED_GENERAL: Range<usize> = 19..29;
/// A callee keeps only their low halves, so nothing stays in them across a call.
pub const SAVED_VECTORS: Range<usize> = 8..16;
const VECTORS: usize = 32;

pub fn arguments() -> impl ExactSizeIterator<Item = PReg> {
    (0..8).map(|number| PReg::new(number, GENERAL))
}

/// The register of a loop's constant number `index`.
pub fn pinned(index: usize) -> Reg {
    Reg::Physical((VECTORS - 1 - index) as u8)
}

fn set(class: RegClass, numbers: impl Iterator<Item = usize>) -> PRegSet {
    numbers.map(|number| PReg::new(number, class)).collect()
}

pub fn available(pinned: usize) -> Registers {
    let vectors = |saved| set(VECTOR, (0..VECTORS - pinned).filter(|n| SAVED_VECTORS.contains(n) == saved));
    Registers {
        free: [set(GENERAL, 0..16), vectors(false), PRegSet::empty()],
        saved: [set(GENERAL, SAVED_GENERAL), vectors(true), PRegSet::empty()],
        call_clobbers: set(GENERAL, 1..16) | set(VECTOR, 0..VECTORS - pinned),
        spill_bytes: 16,
    }
}

/// Whether a function with that many `pinned` registers uses the vector register `number` for one.
pub fn is_pinned(number: usize, pinned: usize) -> bool {
    number + pinned >= VECTORS
}
