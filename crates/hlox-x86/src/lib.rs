//! Kernel IR into x86-64 machine code, for AVX-512 and AVX2.
//!
//! `hlox-codegen` describes the steps. `select` chooses instructions on virtual `registers`, as a
//! `machine` program; `emit` fills them in, adds the `frame` and hands each one to the `assembler`.

mod assembler;
mod emit;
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

/// The buffers that one thread's compilations share.
#[derive(Default)]
struct Workspace {
    program: machine::Program,
    allocator: regalloc2::Ctx,
}

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::default();
}

/// Compiles a well-formed function, which need not be optimised, to the System V convention.
pub fn compile(function: &Function, isa: Isa) -> Result<Code, Error> {
    legalize(function, isa, legal::is_legal, |function, layout| {
        let code = WORKSPACE.with_borrow_mut(|Workspace { program, allocator }| {
            select::select(function, layout, isa, program)?;
            let allocation = program.allocate(layout, &registers::available(program, isa), allocator)?;
            emit::emit(program, layout, allocation, isa)
        });
        if !WORKSPACE.with_borrow(|workspace| workspace.program.is_small()) {
            WORKSPACE.set(Workspace::default());
        }
        code
    })
}
