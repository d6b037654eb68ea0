//! The ways to run a module on the simulator. Tests call them in a child process, since a fault ends a
//! device's use, and a fork must not find a running thread pool.

use hlox_cuda::{Buffer, Device, Error, Executable};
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

/// Runs the PTX through the runtime and the stand-in driver: twice, since a second run replays graphs.
pub fn ptx(module: &Module, inputs: &[Literal], resolver: Resolver) -> Results {
    hlox_fake_cuda::install();
    hlox_cuda::search_wheels_in(hlox_fake_libraries::install().map_err(|error| error.to_string())?);
    let module = optimized(module);
    let runs = || {
        let device = Device::get(0)?;
        let executable = hlox_cuda::compile(&module, device, &|call| resolver(&call.op, &call.operands))?;
        let first = run(&executable, &module, inputs)?;
        // A probe would count a second run's values among the first's.
        let again = if module.main.has_effect() { first.clone() } else { run(&executable, &module, inputs)? };
        Ok((first == again).then_some(first))
    };
    runs().map_err(|error: Error| error.to_string())?.ok_or_else(|| "two runs gave different bits".to_owned())
}

fn run(executable: &Executable, module: &Module, inputs: &[Literal]) -> Result<Vec<Literal>, Error> {
    let inputs = inputs.iter().map(|input| Buffer::upload(executable.device(), &input.bytes()));
    let (results, end) = executable.run(inputs.collect::<Result<Vec<_>, _>>()?)?;
    end.wait()?;
    let download = |(result, ty): (Buffer, &TensorType)| {
        let mut bytes = vec![0; ty.bytes()];
        result.download(&mut bytes).map(|()| Literal::new(ty.clone(), bytes))
    };
    results.into_iter().zip(module.main.result_types()).map(download).collect()
}
