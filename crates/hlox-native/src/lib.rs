//! Kernel IR into machine code, by the generator that an instruction set needs.
//!
//! Every generator is in every build, so code for any processor can be printed and tested anywhere.

pub use hlox_codegen::{Code, Error, Image, Isa, link};
use hlox_kernel::Function;

/// Compiles a well-formed function, which need not be optimised, to the platform's C convention.
pub fn compile(function: &Function, isa: Isa) -> Result<Code, Error> {
    match isa {
        Isa::Avx2 | Isa::Avx512 => hlox_x86::compile(function, isa),
        Isa::Neon => hlox_arm::compile(function),
    }
}

/// One instruction a line, after its offset. A comment names any symbol.
pub fn disassemble(code: &Code) -> String {
    match code.isa {
        Isa::Avx2 | Isa::Avx512 => hlox_x86::disassemble(code),
        Isa::Neon => hlox_arm::disassemble(code),
    }
}
