//! Kernel IR into aarch64 machine code, for Armv8.0 with NEON.
//!
//! `hlox-codegen` describes the steps. `select` chooses instructions from the table of `opcodes`, as
//! `machine` words on virtual `registers`; `emit` fills those in, adds the `frame` and hands each
//! word to the `assembler`. The code keeps both to the standard calling convention and to Apple's.

mod assembler;
mod emit;
mod fields;
mod frame;
mod legal;
mod listing;
mod machine;
mod opcodes;
mod registers;
mod select;

use std::cell::RefCell;

use hlox_codegen::{Code, Error, Isa, legalize};
use hlox_kernel::Function;

pub use listing::disassemble;

thread_local! {
    /// The buffers that one thread's compilations share.
    static WORKSPACE: RefCell<(machine::Program, regalloc2::Ctx)> = RefCell::default();
}

/// Compiles a well-formed function, which need not be optimised.
pub fn compile(function: &Function) -> Result<Code, Error> {
    legalize(function, Isa::Neon, legal::is_legal, |function, layout| {
        let code = WORKSPACE.with_borrow_mut(|(program, allocator)| {
            select::select(function, layout, program)?;
            let allocation = program.allocate(layout, &registers::available(program.pinned), allocator)?;
            emit::emit(program, layout, allocation)
        });
        if !WORKSPACE.with_borrow(|(program, _)| program.is_small()) {
            WORKSPACE.set(Default::default());
        }
        code
    })
}
