//! The register files and the calling convention, as regalloc2 sees them.

use hlox_codegen::{GENERAL, Isa, MASK, Registers, VECTOR};
use regalloc2::{PReg, PRegSet};

use crate::machine::Program;

const fn general(number: usize) -> PReg {
    PReg::new(number, GENERAL)
}

pub const RAX: PReg = general(0);
pub const RCX: PReg = general(1);
pub const RDX: PReg = general(2);
pub const ARGUMENTS: [PReg; 6] = [general(7), general(6), RDX, RCX, general(8), general(9)];
pub const CALLEE_SAVED: [PReg; 6] =
    [general(3), general(5), general(12), general(13), general(14), general(15)];
const CALLER_SAVED: [usize; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];

pub fn available(program: &Program, isa: Isa) -> Registers {
    let general: PRegSet = CALLER_SAVED.into_iter().map(general).collect();
    let vectors =
        (0..isa.vector_registers() - program.pinned).map(|number| PReg::new(number, VECTOR)).collect();
    // As a write mask, k0 means no mask.
    let masks = (1..8).map(|number| PReg::new(number, MASK)).collect();
    let mut call_clobbers = general | vectors | masks;
    call_clobbers.remove(RAX);
    Registers {
        free: [general, vectors, masks],
        saved: [CALLEE_SAVED.into_iter().collect(), PRegSet::empty(), PRegSet::empty()],
        call_clobbers,
        spill_bytes: program.widest.bytes(),
    }
}
