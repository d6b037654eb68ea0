//! Maps a planned program onto a GPU's blocks and threads, and prints its kernels as PTX.
//!
//! | Module | Its job |
//! |---|---|
//! | `stage` | One nest, as the code of a block's threads |
//! | `block` | Stages in turn, with the barriers between them |
//! | `grid`, `resident` | The two kinds of kernel: a block for each task of a launch, or whole loops in one block |
//! | `cost`, `steps` | Which kind each step gets, and which steps share a launch |
//! | `frame`, `access`, `order` | Where buffers lie, what each step touches, and so which must wait for which |
//! | `arguments` | Launches with more addresses than a kernel can be passed |
//! | `sort` | The kernels of sorts and top-k |
//! | `ptx` | Instruction selection |
//!
//! Nothing here needs a GPU or its driver.

mod access;
mod arguments;
mod block;
mod compile;
mod cost;
mod frame;
mod grid;
mod kernels;
mod memory;
mod order;
mod print;
mod program;
mod ptx;
mod resident;
mod rotate;
mod routine;
mod sort;
mod stage;
mod steps;
mod thread;

pub use compile::{HasLibrary, Stage, compile, emit, wants_library};
pub use hlox_plan::allows_tf32;
pub use program::*;
pub use ptx::ptx;

/// Why a module cannot run on a GPU.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Plan(#[from] hlox_plan::PlanError),
    #[error("with its calls inlined, the program has more than the {0} steps that a GPU's may have")]
    TooManySteps(usize),
    #[error("an array of {bytes} bytes is too large for a GPU")]
    TooLarge { bytes: usize },
    #[error("the program is for several devices, and hlox uses one GPU")]
    SeveralDevices,
}
