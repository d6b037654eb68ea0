//! From an optimised module to a GPU's program.

use std::fmt::Write;

use hlox_ir::{Function, Module, Node, Op, TensorType};
use hlox_opt::MIN_LIBRARY_WORK;
use hlox_plan::{self as plan, Device};

use crate::frame::{Address, Frame};
use crate::steps::Sequencer;
use crate::{Buffer, Error, Place, Program, ptx, sort};

/// A product with a shorter side than this is bound by memory, which generated code keeps up with.
const MIN_LIBRARY_SIDE: usize = 8;

/// Whether a library can take a dot or convolution with operands of these types.
pub type HasLibrary<'a> = &'a (dyn Fn(&Op, &[TensorType]) -> bool + Sync);

/// A stage of compilation that can be printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Plan,
    Kernel,
    /// For this compute capability, such as 90.
    Ptx(u32),
}

struct Answers<'a>(HasLibrary<'a>);

impl plan::Gpu for Answers<'_> {
    fn calls_library(&self, function: &Function, node: &Node) -> bool {
        if !matches!(node.op, Op::Dot { .. } | Op::Convolution(_)) {
            return false;
        }
        let operands: Vec<_> = node.operands.iter().map(|&operand| function.ty(operand).clone()).collect();
        wants_library(&node.op, &operands, function.ty(node.result(0))) && self.0(&node.op, &operands)
    }

    fn trips(&self, function: &Function, node: &Node) -> Option<usize> {
        hlox_opt::trip_count(function, node)
    }
}

/// Whether a dot or convolution is large enough for a library to beat generated code.
pub fn wants_library(op: &Op, operands: &[TensorType], result: &TensorType) -> bool {
    let depth = match op {
        Op::Dot { dims, .. } => dims.lhs_contracting.iter().map(|&axis| operands[0].dims[axis]).product(),
        Op::Convolution(convolution) => {
            operands[1].count() / operands[1].dims[convolution.kernel.batch].max(1)
        }
        _ => return false,
    };
    let work = result.count().saturating_mul(depth);
    work >= MIN_LIBRARY_WORK
        && operands.iter().chain([result]).all(|ty| work / ty.count() >= MIN_LIBRARY_SIDE)
}

/// Compiles a module that has been through the graph optimiser, for a GPU.
pub fn compile(module: &Module, has_library: HasLibrary) -> Result<Program, Error> {
    lower(plan::plan(module, Device::Gpu(&Answers(has_library)))?, &module.donations)
}

fn lower(mut plan: plan::Program, donations: &[(usize, usize)]) -> Result<Program, Error> {
    let mut remaining = 0..;
    let routine = |call: &plan::HostCall| {
        sort::routine(&call.op, &call.operands).ok_or_else(|| remaining.next().unwrap_or_default())
    };
    let calls: Vec<_> = plan.host_calls.iter().map(routine).collect();

    let main = plan.procedures.last().expect("a plan has an entry point");
    let whole = |buffer: Buffer| Address::from(Place { buffer, offset: 0 });
    let mut parameters: Vec<_> = (0..main.parameter_types.len()).map(Buffer::Parameter).map(whole).collect();
    let results: Vec<_> = (0..main.result_types.len()).map(Buffer::Result).map(whole).collect();
    donations.iter().for_each(|&(parameter, result)| parameters[parameter] = results[result]);
    let mut sequencer = Sequencer::new(&plan, &calls);
    let (steps, _) =
        sequencer.sequence(main, [Frame::outer(main, parameters, results, whole(Buffer::Arena))])?;
    let (arena_bytes, may_be_endless) = (sequencer.arena_bytes, sequencer.costs.of_main().may_be_endless);
    let (kernels, kernel_stats) = sequencer.kernels.finish(&plan);

    let mut stats = vec![("kernels", kernels.len())];
    stats.extend(plan.stats.counts().into_iter().chain(kernel_stats.counts()));
    let host_calls = std::mem::take(&mut plan.host_calls).into_iter().zip(&calls);
    let calls = host_calls.filter(|(_, routine)| routine.is_err()).map(|(call, _)| call).collect();
    Ok(Program { kernels, steps, constants: plan.constants, calls, arena_bytes, may_be_endless, stats })
}

/// Prints one stage of compiling a module.
pub fn emit(module: &Module, has_library: HasLibrary, stage: Stage) -> Result<String, Error> {
    let plan = plan::plan(module, Device::Gpu(&Answers(has_library)))?;
    let mut text = if stage == Stage::Plan { plan.to_string() } else { String::new() };
    let program = lower(plan, &module.donations)?;
    match stage {
        Stage::Plan => write!(text, "{program}"),
        Stage::Kernel => program.kernels.iter().try_for_each(|kernel| {
            writeln!(text, "; {}: {} threads\n{}", kernel.name, kernel.threads, kernel.function)
        }),
        Stage::Ptx(capability) => return Ok(ptx(&program.kernels, capability)),
    }
    .expect("a string takes any text");
    Ok(text)
}
