//! Ops that are kernels of their own rather than loop nests.

use hlox_kernel::Function;

/// Launches that run one after another.
#[derive(Default)]
pub(crate) struct Routine {
    pub kernels: Vec<RoutineKernel>,
    pub passes: Vec<Pass>,
    pub scratch_bytes: usize,
}

/// Not yet optimised. It has one instance.
pub(crate) struct RoutineKernel {
    pub function: Function,
    pub threads: usize,
    pub shared_bytes: usize,
}

pub(crate) struct Pass {
    /// Among the routine's own.
    pub kernel: usize,
    pub blocks: usize,
    pub arguments: Vec<Operand>,
}

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Input(usize),
    Output(usize),
    /// A byte offset into the routine's scratch memory.
    Scratch(usize),
}
