//! From an optimised module to machine code.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use hlox_ir::{HostFunction, Literal, Module, Resolver};
use hlox_kernel::Function;
use hlox_lower::Unit;
use hlox_native::Isa;
use hlox_plan::{HostCall, Program, Target};
use hlox_runtime::SharedBytes;
use rustc_hash::FxHashMap;

use crate::executable::{Executable, Host, Signature};
use crate::machine::Machine;
use crate::{Error, profiler, trivial};

/// Fewer instructions than this compile sooner than another thread wakes.
const PARALLEL_WEIGHT: usize = 400;

/// A stage of compilation that can be printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Plan,
    Kernel,
    Assembly,
}

/// The instruction set that programs are compiled for.
pub fn target_name() -> Result<&'static str, Error> {
    Ok(Isa::detect()?.name())
}

pub(crate) fn target(isa: Isa) -> Target {
    Target {
        vector_bytes: isa.vector_bytes(),
        vector_registers: isa.vector_registers(),
        multiplies_pairs: isa.multiplies_pairs(),
        cache_bytes: hlox_runtime::caches().l2,
        threads: hlox_runtime::threads(),
    }
}

fn check_stop() -> Result<(), Error> {
    hlox_runtime::check_stop().map_err(|_| Error::Stopped)
}

fn optimized(unit: Unit, target: &Target) -> (Function, hlox_kernel::Stats) {
    let mut function = unit.build(target);
    debug_assert_eq!(hlox_kernel::verify(&function), Ok(()), "{function}");
    let stats = hlox_kernel::optimize(&mut function);
    debug_assert_eq!(hlox_kernel::verify(&function), Ok(()), "{function}");
    (function, stats)
}

/// Maps every unit, on all threads and the largest first.
pub(crate) fn map_units<T: Send>(units: Vec<Unit>, map: impl Fn(Unit) -> T + Sync) -> Vec<T> {
    let mut queue: Vec<_> =
        units.into_iter().enumerate().map(|(position, unit)| (unit.weight(), position, unit)).collect();
    let is_large = queue.iter().map(|(weight, ..)| weight).sum::<usize>() >= PARALLEL_WEIGHT;
    queue.sort_by_key(|(weight, ..)| Reverse(*weight));
    let workers = if is_large { hlox_runtime::threads().min(queue.len()) } else { 1 };
    let (queue, done) = (Mutex::new(queue.into_iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("taking a unit cannot panic").next();
    hlox_runtime::parallel_for(workers, &|_, _| {
        while let Some((_, position, unit)) = next() {
            let mapped = map(unit);
            done.lock().expect("adding a result cannot panic").push((position, mapped));
        }
    });
    let mut done = done.into_inner().expect("adding a result cannot panic");
    done.sort_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, mapped)| mapped).collect()
}

/// The code for a call: the resolver's, or else a built-in routine.
pub fn host_function(call: &HostCall, resolver: Resolver) -> Option<Arc<dyn HostFunction>> {
    resolver(&call.op, &call.operands).or_else(|| built_in(call))
}

fn built_in(HostCall { op, operands, results, .. }: &HostCall) -> Option<Arc<dyn HostFunction>> {
    hlox_routines::resolve(op, operands).or_else(|| trivial::resolve(op, operands, results))
}

/// As [`host_function`]. Equal calls share a built-in routine, and so the tables that it keeps.
pub(crate) fn resolve(calls: Vec<HostCall>, resolver: Resolver) -> Result<Vec<Host>, Error> {
    let mut routines = FxHashMap::default();
    let host = |call: HostCall| {
        let HostCall { op, operands, results, .. } = &call;
        let shared =
            || routines.entry((op.clone(), operands.clone())).or_insert_with(|| built_in(&call)).clone();
        let Some(function) = resolver(op, operands).or_else(shared) else {
            return Err(Error::Unsupported { what: call.description(), location: call.location });
        };
        let [input_bytes, output_bytes] =
            [operands, results].map(|types| types.iter().map(|ty| ty.bytes()).collect());
        Ok(Host { function, input_bytes, output_bytes, call })
    };
    calls.into_iter().map(host).collect()
}

struct Dense(Literal);

impl AsRef<[u8]> for Dense {
    fn as_ref(&self) -> &[u8] {
        self.0.stored_bytes()
    }
}

/// A constant's elements, on a cache line. A large one is there already, and so is held only once.
fn in_memory(constant: &Literal) -> Result<SharedBytes, hlox_runtime::OutOfMemory> {
    match constant.bytes() {
        Cow::Borrowed(bytes) if bytes.as_ptr().addr().is_multiple_of(64) => {
            Ok(SharedBytes::new(Dense(constant.clone())))
        }
        bytes => SharedBytes::copy_of(&bytes),
    }
}

/// Compiles a module that has been through the graph optimiser. `resolver` is asked first for the
/// ops that are not generated.
pub fn compile(module: &Module, resolver: Resolver) -> Result<Executable, Error> {
    check_stop()?;
    let mut program = hlox_plan::plan(module, &target(Isa::detect()?))?;
    let hosts = hosts(&mut program, resolver)?;
    generate(module, &program, hosts, |_| {})
}

pub(crate) fn hosts(program: &mut Program, resolver: Resolver) -> Result<Vec<Host>, Error> {
    resolve(std::mem::take(&mut program.host_calls), resolver)
}

/// Compiles the plan of `module`. `edit` may change its functions, and add others.
pub(crate) fn generate(
    module: &Module,
    program: &Program,
    hosts: Vec<Host>,
    edit: impl FnOnce(&mut Vec<Unit>),
) -> Result<Executable, Error> {
    let isa = Isa::detect()?;
    let target = target(isa);
    let constants = program.constants.iter().map(in_memory).collect::<Result<_, _>>()?;

    let hlox_lower::Units { mut units, entry, scratch_bytes } = hlox_lower::lower(program, &target);
    edit(&mut units);
    let names: Option<Vec<_>> = profiler::is_wanted().then(|| units.iter().map(Unit::name).collect());
    let compiled = map_units(units, |unit| {
        check_stop()?;
        let (function, stats) = optimized(unit, &target);
        check_stop()?;
        Ok::<_, Error>((hlox_native::compile(&function, isa)?, stats))
    });
    let mut kernel_stats = hlox_kernel::Stats::default();
    let mut codes = Vec::new();
    for unit in compiled {
        let (code, stats) = unit?;
        kernel_stats += stats;
        codes.push(code);
    }

    let mut stats = vec![("kernels", program.kernels.len())];
    stats.extend(program.stats.counts().into_iter().chain(kernel_stats.counts()));
    let arena_bytes = program.procedures.last().map_or(0, |main| main.arena_bytes);
    let image = hlox_native::link(&codes)?;
    stats.push(("code-bytes", image.size()));
    names.map_or(Ok(()), |names| profiler::announce(&image, &names)).map_err(Error::PerfMap)?;
    let machine = Machine::new(image, entry, constants, hosts, arena_bytes, scratch_bytes);
    Ok(Executable { signature: Signature::of(module), machine, stats })
}

/// Prints one stage of compiling a module.
pub fn emit(module: &Module, resolver: Resolver, stage: Stage) -> Result<String, Error> {
    let isa = Isa::requested()?;
    let target = target(isa);
    let mut program = hlox_plan::plan(module, &target)?;
    let plan = (stage == Stage::Plan).then(|| program.to_string());
    hosts(&mut program, resolver)?;
    if let Some(plan) = plan {
        return Ok(plan);
    }
    let mut text = String::new();
    for (number, unit) in hlox_lower::lower(&program, &target).units.into_iter().enumerate() {
        let name = unit.name();
        let (function, _) = optimized(unit, &target);
        let body = if stage == Stage::Kernel {
            function.to_string()
        } else {
            hlox_native::disassemble(&hlox_native::compile(&function, isa)?)
        };
        writeln!(text, "; fn{number}: {name}\n{body}").expect("a string takes any text");
    }
    Ok(text)
}
