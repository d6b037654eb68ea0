//! Compiled code against the kernel interpreter, on each instruction set that the processor has.

mod boundaries;
mod generator;
mod ops;
mod programs;
mod run;
mod x86;
