//! The ways to run a module on the simulator. Tests call them in a child process, since a fault ends a
//! device's use, and a fork must not find a running thread pool.

use hlox_ir::{Literal, Module, Op, Resolver, TensorType};
use hlox_opt::{Options, Processor, ShuffleInputs};

pub type Results = Result<Vec<Literal>, String>;
pub type Engine = fn(&Module, &[Literal], Resolver) -> Results;

/// Nothing is folded, so that kernels do all the work.
fn optimized(module: &Module) -> Module {
    let options = Options {
        processor: Processor::Gpu,
        fold: false,
        shuffle_inputs: ShuffleInputs::Never,
        ..Options::default()
    };
    hlox_opt::optimize(module, &options).module
}

/// Interprets the kernel IR.
pub fn kernel_ir(module: &Module, inputs: &[Literal], resolver: Resolver) -> Results {
    let module = optimized(module);
    let program = hlox_gpu::compile(&module, &|_, _| false).map_err(|error| error.to_string())?;
    if let Some(call) = program.calls.iter().find(|call| matches!(call.op, Op::Sort { .. } | Op::TopK { .. }))
    {
        return Err(format!("{} is left to the host", call.op.name()));
    }
    let resolver =
        |op: &Op, types: &[TensorType]| resolver(op, types).or_else(|| hlox_routines::resolve(op, types));
    hlox_simulator::run(&program, &module, inputs, &resolver)
}

/// The launches that a module becomes.
pub fn steps(module: &Module) -> Result<String, String> {
    Ok(hlox_gpu::compile(&optimized(module), &|_, _| false).map_err(|error| error.to_string())?.to_string())
}
