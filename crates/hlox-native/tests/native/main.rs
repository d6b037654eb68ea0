//! Compiled code against the kernel interpreter, on each instruction set that the processor has.

mod boundaries;
mod generator;
mod neon;
mod ops;
mod programs;
mod run;
mod shapes;
mod x86;
