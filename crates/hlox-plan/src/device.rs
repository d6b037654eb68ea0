//! What planning needs to know about the processor that will run a program.

use hlox_ir::{Function, Node};

#[derive(Clone, Copy)]
pub enum Device<'a> {
    Cpu(&'a Target),
    Gpu(&'a dyn Gpu),
    /// One block of a GPU, which runs a chunk of a loop by itself.
    Block,
}

/// The figures of a CPU.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub vector_bytes: usize,
    pub vector_registers: usize,
    /// Whether one instruction multiplies and sums pairs of bf16.
    pub multiplies_pairs: bool,
    /// One core's second-level cache.
    pub cache_bytes: usize,
    /// Shapes only those tasks whose results do not depend on their size.
    pub threads: usize,
}

impl Target {
    /// The lanes of the shortest vector.
    pub fn fewest_lanes(&self) -> usize {
        (self.vector_bytes / 8).min(4)
    }

    /// Whether vectors have only 128 bits. Such a processor makes up for that with more units, which
    /// more independent work must fill.
    pub fn has_short_vectors(&self) -> bool {
        self.vector_bytes == 16
    }
}

/// The questions that planning asks for a GPU. All GPUs share one set of figures, so that they
/// share their plans and results.
pub trait Gpu {
    /// Whether a dot or convolution is called rather than generated.
    fn calls_library(&self, function: &Function, node: &Node) -> bool;
    /// How many trips a loop makes, if that is known.
    fn trips(&self, function: &Function, node: &Node) -> Option<usize>;
}

impl Device<'_> {
    pub(crate) fn is_gpu(self) -> bool {
        !matches!(self, Device::Cpu(_))
    }

    /// Whether the node runs outside nests, on whole arrays.
    pub(crate) fn is_opaque(self, function: &Function, node: &Node) -> bool {
        crate::storage::takes_memory(&node.op)
            || matches!(self, Device::Gpu(gpu) if gpu.calls_library(function, node))
    }
}

impl<'a> From<&'a Target> for Device<'a> {
    fn from(target: &'a Target) -> Self {
        Device::Cpu(target)
    }
}
