//! A simulated GPU, which lets tests check generated kernels on any machine. It is never shipped.
//!
//! It models blocks, warps, shared memory, barriers, shuffles and tensor cores. A launch fails on a
//! race, on an access that is out of range or misaligned, on a barrier or shuffle that only some
//! threads come to, and on a branch or address that depends on uninitialised memory. A result that
//! depends on it cannot be read back.

mod code;
mod collective;
mod footprint;
mod history;
mod kernel;
mod launch;
mod memory;
mod program;
mod recycle;
mod registers;
mod tensor;
mod transfer;
mod warp;
mod window;

pub use code::{
    Code, Collective, Instruction, Lanes, Lanewise, Mask, Operation, Register, Shuffle, Space, Special,
    Transfer,
};
pub use footprint::{Footprint, Unordered};
pub use hlox_kernel::WARP;
pub use kernel::Kernel;
pub use launch::{Fault, Launch};
pub use memory::{LOCAL_WINDOW, Memory, SHARED_WINDOW};
pub use program::run;
pub use tensor::Fragments;

/// Every `f32` instruction that makes a NaN makes this one, whatever went in.
pub const CANONICAL_NAN: u64 = 0x7fff_ffff;
