//! Runs a whole GPU program, with its calls left to the graph interpreter.

use std::mem;

use hlox_gpu::{Buffer, HostCall, Node, Place, Program, Step};
use hlox_ir::{Builder, Literal, Module, Resolver, TensorType};

use crate::{Kernel, Memory, Unordered};

/// Runs `program`, which was compiled from `module`.
pub fn run(
    program: &Program,
    module: &Module,
    inputs: &[Literal],
    resolver: Resolver,
) -> Result<Vec<Literal>, String> {
    let mut memory = Memory::default();
    let mut upload =
        |literals: &[Literal]| literals.iter().map(|literal| memory.upload(&literal.bytes())).collect();
    let mut run = Run {
        program,
        resolver,
        kernels: program.kernels.iter().map(Kernel::new).collect::<Result<_, _>>()?,
        parameters: upload(inputs),
        constants: upload(&program.constants),
        results: module.main.result_types().map(|ty| memory.allocate(ty.bytes())).collect(),
        arena: memory.allocate(program.arena_bytes),
        memory,
    };
    for &(parameter, result) in &module.donations {
        run.memory.write(run.results[result], &inputs[parameter].bytes())?;
        run.memory.free(run.parameters[parameter])?;
    }
    run.sequence(&program.steps)?;
    let read = |(result, ty)| {
        let place = Place { buffer: Buffer::Result(result), offset: 0 };
        run.read(place, ty).map_err(|reason| format!("result {result}: {reason}"))
    };
    module.main.result_types().enumerate().map(read).collect()
}

struct Run<'a> {
    program: &'a Program,
    resolver: Resolver<'a>,
    kernels: Vec<Kernel<'a>>,
    memory: Memory,
    parameters: Vec<u64>,
    results: Vec<u64>,
    constants: Vec<u64>,
    arena: u64,
}

impl Run<'_> {
    fn address(&self, place: Place) -> u64 {
        let start = match place.buffer {
            Buffer::Parameter(number) => self.parameters[number],
            Buffer::Result(number) => self.results[number],
            Buffer::Constant(number) => self.constants[number],
            Buffer::Arena => self.arena,
            Buffer::Stop => 0,
        };
        start + place.offset as u64
    }

    fn bytes(&mut self, place: Place, count: usize) -> Result<&[u8], String> {
        if count == 0 { Ok(&[]) } else { self.memory.read(self.address(place), count) }
    }

    fn read(&mut self, place: Place, ty: &TensorType) -> Result<Literal, String> {
        Ok(Literal::new(ty.clone(), self.bytes(place, ty.bytes())?.to_vec()))
    }

    fn sequence(&mut self, nodes: &[Node]) -> Result<(), String> {
        let (earlier, mut steps) = (mem::take(&mut self.memory.footprint), Unordered::default());
        for node in nodes {
            self.step(&node.step)?;
            steps.add(mem::take(&mut self.memory.footprint), &node.after)?;
        }
        self.memory.footprint = steps.finish(earlier);
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<(), String> {
        match step {
            Step::Launch(launch) => {
                let arguments: Vec<_> = launch.arguments.iter().map(|&place| self.address(place)).collect();
                self.kernels[launch.kernel].launch(
                    [launch.blocks, launch.instances],
                    &arguments,
                    &mut self.memory,
                )
            }
            Step::Call { call, inputs, outputs } => self.call(&self.program.calls[*call], inputs, outputs),
            Step::Repeat { count, body } => (0..*count).try_for_each(|_| self.sequence(body)),
            Step::While { condition, flag, body } => loop {
                self.sequence(condition)?;
                if self.bytes(*flag, 1).map_err(|reason| format!("a loop's flag: {reason}"))? == [0] {
                    return Ok(());
                }
                self.sequence(body)?;
            },
            Step::Case { index, branches } => {
                let bytes = self.bytes(*index, 4).map_err(|reason| format!("a case's index: {reason}"))?;
                let index = u32::from_le_bytes(bytes.try_into().expect("four bytes were read"));
                self.sequence(&branches[(index as usize).min(branches.len() - 1)])
            }
        }
    }

    fn call(&mut self, call: &HostCall, inputs: &[Place], outputs: &[Place]) -> Result<(), String> {
        let operands = inputs.iter().zip(&call.operands).map(|(&place, ty)| self.read(place, ty));
        let operands: Result<Vec<_>, _> = operands.collect();
        let operands = operands.map_err(|reason| format!("an operand of {}: {reason}", call.op.name()))?;
        let mut builder = Builder::new(call.operands.iter().cloned());
        let parameters: Vec<_> = builder.parameters().collect();
        let results = builder.add(call.op.clone(), &parameters).map_err(|error| error.to_string())?;
        let results = hlox_interp::run(&builder.finish(&results), &operands, self.resolver);
        for (&place, result) in outputs.iter().zip(results.map_err(|error| error.to_string())?) {
            if result.ty().bytes() > 0 {
                self.memory.write(self.address(place), &result.bytes())?;
            }
        }
        Ok(())
    }
}
