//! Maps a planned program onto a GPU's blocks and threads, and prints its kernels as PTX.
//!
//! Nothing here needs a GPU or its driver.

mod program;
#[expect(dead_code)]
mod routine;

pub use program::*;
