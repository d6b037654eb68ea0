//! Compiles a module for a device, and runs it on buffers.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hlox_gpu::Program;
use hlox_ir::{HostFunction, Op, TensorType};
use smallvec::SmallVec;

use crate::buffer::Buffer;
use crate::device::{Current, Device};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::host::HostCall;
use crate::libraries::{self, WORKSPACE_ALIGNMENT};
use crate::memory::{Address, Allocation};
use crate::module::{self, Module};
use crate::operands::Operands;
use crate::run::{Counters, Run};
use crate::steps::{Binder, Block, Callee};
use crate::stop::Stop;

/// Finds the host's code for an op that is neither generated nor a library's.
pub type HostResolver<'a> = &'a dyn Fn(&hlox_gpu::HostCall) -> Option<Arc<dyn HostFunction>>;

type Few<T> = SmallVec<[T; 8]>;

/// A program that is loaded on a device. Any number of threads may run it at once.
pub struct Executable {
    device: &'static Device,
    parameter_bytes: Vec<usize>,
    result_bytes: Vec<usize>,
    /// For each result, the parameter whose memory it takes over.
    donors: Vec<Option<usize>>,
    steps: Block,
    working_bytes: usize,
    may_be_endless: bool,
    stats: Vec<(&'static str, usize)>,
    counters: Counters,
    _modules: Vec<Module>,
    _constants: Allocation,
}

impl Executable {
    /// `program` must be that of `module`.
    pub(crate) fn load(
        device: &'static Device,
        module: &hlox_ir::Module,
        program: Program,
        resolver: HostResolver,
    ) -> Result<Self> {
        let current = device.enter()?;
        let callees = callees(&current, &program, resolver)?;
        let assembled = module::assemble_all(device, &program.kernels)?;
        let (constants, constant_addresses) = upload_constants(&current, &program)?;
        let workspace = program.arena_bytes.next_multiple_of(WORKSPACE_ALIGNMENT);
        let workspace_bytes = callees.iter().map(Callee::workspace_bytes).max().unwrap_or(0);
        let mut binder = Binder {
            kernels: &assembled.kernels,
            callees: &callees,
            constants: &constant_addresses,
            parameters: module.main.parameters().len(),
            workspace,
            working_bytes: workspace + workspace_bytes.next_multiple_of(WORKSPACE_ALIGNMENT),
            has_conditional_nodes: device.has_conditional_nodes(),
        };
        let steps = binder.block(&program.steps);
        let mut donors = vec![None; module.main.results().len()];
        module.donations.iter().for_each(|&(parameter, result)| donors[result] = Some(parameter));
        let libraries = callees.iter().filter(|callee| matches!(callee, Callee::Library(_))).count();
        let own_stats = [
            ("code-bytes", assembled.ptx_bytes),
            ("library-calls", libraries),
            ("host-calls", callees.len() - libraries),
        ];
        Ok(Self {
            device,
            parameter_bytes: module.main.parameter_types().iter().map(TensorType::bytes).collect(),
            result_bytes: module.main.result_types().map(TensorType::bytes).collect(),
            donors,
            steps,
            working_bytes: binder.working_bytes,
            may_be_endless: program.may_be_endless,
            stats: [&program.stats[..], &own_stats].concat(),
            counters: Counters::default(),
            _modules: assembled.modules,
            _constants: constants,
        })
    }

    /// Queues a run. It returns at once, unless the program needs the host on its way, or may be endless
    /// and the thread has a stop flag.
    ///
    /// A donated input's memory becomes its result's if no other buffer shares it, and is copied
    /// otherwise. `inputs` is read only once the run's other memory has been found. The event is the end
    /// of the run, which every result has too.
    pub fn run(&self, inputs: impl IntoIterator<Item = Buffer>) -> Result<(Vec<Buffer>, Event)> {
        let current = self.device.enter()?;
        let (results, end) = hlox_runtime::with_current_stop_flag(|flag| {
            let stop = Stop::new(&current, flag, self.may_be_endless && hlox_runtime::has_stop_flag())?;
            let (results, end) = (self.queue(&current, inputs, &stop), Event::record(&current)?);
            if stop.is_polled() {
                end.wait()?;
            }
            stop.check_device().and(results).map(|results| (results, end))
        })?;
        let buffer = |memory| Buffer { memory: Arc::new(memory), written: end.clone() };
        Ok((results.into_iter().map(buffer).collect(), end))
    }

    fn queue(
        &self,
        current: &Current,
        inputs: impl IntoIterator<Item = Buffer>,
        stop: &Stop,
    ) -> Result<Few<Allocation>> {
        let fresh =
            |(&bytes, donor): (_, &Option<_>)| current.allocate(donor.map_or(bytes, |_| 0), current.compute);
        let mut results: Few<_> =
            self.result_bytes.iter().zip(&self.donors).map(fresh).collect::<Result<_>>()?;
        current.with_working_memory(self.working_bytes, |working| {
            let mut inputs: Few<_> = inputs.into_iter().map(|input| Some(input.memory)).collect();
            self.check(&inputs)?;
            for (result, donor) in results.iter_mut().zip(&self.donors) {
                if let Some(donated) = donor.and_then(|donor| inputs[donor].take()) {
                    *result = Arc::try_unwrap(donated).or_else(|shared| shared.duplicate(current))?;
                }
            }
            let parameters = inputs.iter().map(|input| input.as_ref().map_or(0, |memory| memory.address));
            let operands = Operands::new(
                working,
                stop.address(),
                parameters.chain(results.iter().map(|memory| memory.address)),
            );
            // SAFETY: the sizes have been checked, and an allocation is freed in the stream's order.
            unsafe { Run::new(current, operands, &self.counters, stop) }.block(&self.steps)
        })?;
        Ok(results)
    }

    fn check(&self, inputs: &[Option<Arc<Allocation>>]) -> Result {
        if let Some(other) = inputs.iter().flatten().find(|input| input.device != self.device) {
            return Err(Error::WrongDevice {
                expected: self.device.ordinal(),
                given: other.device.ordinal(),
            });
        }
        let fits = inputs.iter().flatten().map(|input| &input.bytes).eq(&self.parameter_bytes);
        if fits { Ok(()) } else { Err(Error::WrongBuffers) }
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// Counts of what planning, lowering and loading did, by name.
    pub fn stats(&self) -> &[(&'static str, usize)] {
        &self.stats
    }

    /// Counts over all runs so far: of graphs launched, of graphs that the driver refused, whose steps
    /// are then queued one by one, and of waits for the device in the middle of a run.
    pub fn run_stats(&self) -> [(&'static str, usize); 3] {
        let Counters { graph_launches, refused_graphs, host_waits } = &self.counters;
        [("graph-launches", graph_launches), ("refused-graphs", refused_graphs), ("host-waits", host_waits)]
            .map(|(name, count)| (name, count.load(Relaxed)))
    }

    /// The device memory that a run needs besides its inputs and outputs.
    pub fn scratch_bytes(&self) -> usize {
        self.working_bytes
    }
}

impl Drop for Executable {
    /// Code and plans must outlast the runs that use them.
    fn drop(&mut self) {
        _ = self.device.synchronize();
    }
}

/// Equal calls of a library are planned once.
fn callees(current: &Current, program: &Program, resolver: HostResolver) -> Result<Vec<Callee>> {
    let mut routines = HashMap::<(&Op, &[TensorType]), _>::new();
    let mut callees = Vec::with_capacity(program.calls.len());
    for call in &program.calls {
        let key = (&call.op, &call.operands[..]);
        let routine = routines.get(&key).cloned().map_or_else(|| libraries::prepare(current, call), Ok)?;
        routines.insert(key, routine.clone());
        callees.push(match routine {
            Some(routine) => Callee::Library(routine),
            None => Callee::Host(Arc::new(HostCall::new(call, resolver)?)),
        });
    }
    Ok(callees)
}

fn upload_constants(current: &Current, program: &Program) -> Result<(Allocation, Vec<Address>)> {
    let (mut packed, mut offsets) = (Vec::new(), Vec::new());
    for constant in &program.constants {
        packed.resize(packed.len().next_multiple_of(WORKSPACE_ALIGNMENT), 0);
        offsets.push(packed.len() as u64);
        packed.extend_from_slice(&constant.bytes());
    }
    let memory = current.upload(&packed)?;
    let addresses = offsets.iter().map(|offset| memory.address + offset).collect();
    Ok((memory, addresses))
}
