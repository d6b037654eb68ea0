//! The way from a module to machine code, and to each stage in between.

use std::sync::Arc;

use hlox_opt::Processor;
use hlox_runtime::IeeeMode;

use crate::executable::Code;
use crate::ir::Op;
use crate::shuffler::Shuffler;
use crate::{Error, Executable, HostFunction, Input, Module, Optimized, Options, Tensor, TensorType, cuda};

type HostResolver = dyn Fn(&Op, &[TensorType]) -> Option<Arc<dyn HostFunction>> + Send + Sync;

/// A form that a program takes on its way to machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The optimised graph, as StableHLO.
    Graph,
    /// The fused loop nests and their buffers.
    Plan,
    /// The optimised kernel IR.
    Kernel,
    /// The machine code, disassembled. For a GPU, it is the PTX that every supported one takes.
    Assembly,
    /// The PTX for a GPU of this compute capability, such as 90, whatever the target. It needs no GPU.
    Ptx(u32),
}

/// What a program is compiled to run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// This machine's processor.
    #[default]
    Cpu,
    /// The NVIDIA GPU with this number, from 0. See [`cuda`](crate::cuda).
    Cuda(usize),
}

/// Compiles modules under one set of options.
///
/// ```
/// use hlox::{Compiler, Module, Stage};
///
/// let source = "
///     func.func @main(%x: tensor<8xi32>) -> tensor<8xi32> {
///       %once = stablehlo.negate %x : tensor<8xi32>
///       %twice = stablehlo.negate %once : tensor<8xi32>
///       return %twice : tensor<8xi32>
///     }";
/// let mut compiler = Compiler::new();
/// compiler.set("shuffle-inputs", "never")?;
/// let graph = compiler.emit(&Module::parse(source, "negate.mlir")?, Stage::Graph)?;
/// assert!(!graph.contains("stablehlo.negate"));
/// # Ok::<(), hlox::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Compiler {
    options: Options,
    target: Target,
    host_resolver: Option<Arc<HostResolver>>,
}

impl Compiler {
    /// A compiler with the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses what programs will run on.
    pub fn target(&mut self, target: Target) -> &mut Self {
        self.options.processor = if target == Target::Cpu { Processor::Cpu } else { Processor::Gpu };
        self.target = target;
        self
    }

    /// Sets an option by name. The error for an unknown name or value lists the valid ones.
    pub fn set(&mut self, name: &str, value: &str) -> Result<&mut Self, Error> {
        self.options.set(name, value)?;
        Ok(self)
    }

    /// The options, as typed fields.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The options, for changing.
    pub fn options_mut(&mut self) -> &mut Options {
        &mut self.options
    }

    /// Lets `resolver` supply the code for custom calls, given each one and its operands' types.
    /// It is asked before the built-in routines.
    pub fn host_functions(
        &mut self,
        resolver: impl Fn(&Op, &[TensorType]) -> Option<Arc<dyn HostFunction>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.host_resolver = Some(Arc::new(resolver));
        self
    }

    /// Runs the graph passes alone.
    pub fn optimize(&self, module: &Module) -> Result<Optimized, Error> {
        isolated(|| Ok(Optimized::new(module, hlox_opt::optimize(module.checked_ir()?, &self.options))))
    }

    /// Runs the named [`PASSES`](crate::PASSES) in turn, and no others.
    pub fn run_passes(&self, module: &Module, names: &[&str]) -> Result<Optimized, Error> {
        isolated(|| {
            Ok(Optimized::new(module, hlox_opt::run_passes(module.checked_ir()?, names, &self.options)?))
        })
    }

    /// Generates code for the target, and loads it there.
    pub fn compile(&self, module: &Module) -> Result<Executable, Error> {
        let optimized = self.optimize(module)?;
        isolated(|| {
            let resolver = |op: &Op, types: &[TensorType]| self.resolve(op, types);
            let code = match self.target {
                Target::Cpu => Code::Cpu(
                    hlox_cpu::compile(optimized.physical.ir(), &resolver)?,
                    Shuffler::compile(&optimized.shuffles)?,
                ),
                Target::Cuda(ordinal) => Code::Cuda(cuda::compile(&optimized.module, ordinal, &resolver)?),
            };
            Ok(Executable::new(module, &self.options, optimized, code))
        })
    }

    /// Prints the program as it is at `stage`.
    pub fn emit(&self, module: &Module, stage: Stage) -> Result<String, Error> {
        if matches!(stage, Stage::Ptx(_)) && self.target == Target::Cpu {
            return self.clone().target(Target::Cuda(0)).emit(module, stage);
        }
        let optimized = self.optimize(module)?;
        isolated(|| {
            let stage = match stage {
                Stage::Graph => return Ok(optimized.to_string()),
                _ if self.target != Target::Cpu => return cuda::emit(&optimized.module, stage),
                Stage::Plan => hlox_cpu::Stage::Plan,
                Stage::Kernel => hlox_cpu::Stage::Kernel,
                Stage::Assembly | Stage::Ptx(_) => hlox_cpu::Stage::Assembly,
            };
            Ok(hlox_cpu::emit(optimized.physical.ir(), &|op, types| self.resolve(op, types), stage)?)
        })
    }

    /// Runs the module as it stands in the slow reference interpreter, against which compiled code
    /// is tested. No pass runs, so the options have no effect.
    pub fn interpret(&self, module: &Module, inputs: &[impl Input]) -> Result<Vec<Tensor>, Error> {
        module.signature().check_tensors(inputs)?;
        let inputs: Vec<_> =
            inputs.iter().filter_map(Input::tensor).map(|input| input.to_literal()).collect();
        // The oracle keeps its own definition of every op that has one.
        let resolver = |op: &Op, types: &[TensorType]| {
            self.resolve(op, types).or_else(|| match op {
                Op::CustomCall(_) | Op::Rng { .. } => hlox_routines::resolve(op, types),
                _ => None,
            })
        };
        isolated(|| {
            hlox_interp::run(&module.ir().main, &inputs, &resolver)?
                .iter()
                .map(Tensor::from_literal)
                .collect()
        })
    }

    pub(crate) fn resolve(&self, op: &Op, operands: &[TensorType]) -> Option<Arc<dyn HostFunction>> {
        self.host_resolver.as_ref()?(op, operands)
    }
}

/// Runs a stage, so that the caller's floating-point state cannot change a constant, nor a panic escape.
pub(crate) fn isolated<T>(stage: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let _mode = IeeeMode::exact();
    Error::catch_panic(stage)
}
