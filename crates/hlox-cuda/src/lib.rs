//! Runs compiled programs on NVIDIA GPUs.
//!
//! The driver and NVIDIA's libraries are loaded when they are first needed, so building needs no CUDA
//! toolkit, and a process that uses no GPU never touches them.

mod buffer;
mod device;
mod driver;
mod error;
mod event;
mod executable;
mod foreign;
mod forms;
mod graph;
mod host;
mod libraries;
mod memory;
mod module;
mod operands;
mod run;
mod steps;
mod stop;
#[cfg(test)]
mod tests;

use hlox_ir::{Module, Op, TensorType};

pub use buffer::Buffer;
pub use device::{Device, OLDEST_CAPABILITY};
pub use error::Error;
pub use event::Event;
pub use executable::{Executable, HostResolver};
pub use hlox_gpu::{HostCall, Stage};
pub use libraries::search_wheels_in;
pub use memory::MemoryStats;

/// Compiles a module that has been through the graph optimiser, and loads it on `device`.
///
/// If cuBLASLt or cuDNN has no deterministic algorithm for one of its ops, the program's dots or
/// convolutions are generated instead.
pub fn compile(
    module: &Module,
    device: &'static Device,
    resolver: HostResolver,
) -> Result<Executable, Error> {
    let (mut dots, mut convolutions) = (true, true);
    loop {
        let lowered = forms::lower(module, convolutions)?;
        let takes = |op: &Op, operands: &[TensorType]| dots && libraries::takes_dot(op, operands);
        match Executable::load(device, &lowered, hlox_gpu::compile(&lowered, &takes)?, resolver) {
            Err(Error::DotDeclined) => dots = false,
            Err(Error::ConvolutionDeclined) => convolutions = false,
            outcome => return outcome,
        }
    }
}

/// Prints one stage of compiling a module. This needs neither a GPU nor its driver.
pub fn emit(module: &Module, stage: Stage) -> Result<String, Error> {
    if let Stage::Ptx(capability @ ..OLDEST_CAPABILITY) = stage {
        return Err(Device::too_old(format!("sm_{capability}")));
    }
    Ok(hlox_gpu::emit(&forms::lower(module, true)?, &libraries::takes_dot, stage)?)
}
