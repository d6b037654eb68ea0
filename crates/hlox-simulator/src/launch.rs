//! Runs a grid: one block after another, and within a block, each warp up to the next barrier.

use std::fmt;

use crate::memory::{Buffer, Contents};
use crate::registers::Registers;
use crate::warp::{Context, Stop, Warp};
use crate::window::BlockMemory;
use crate::{Code, Memory, WARP};

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: usize,
    pub parameters: Vec<u8>,
}

/// Why a launch stopped, and where.
#[derive(Debug)]
pub struct Fault {
    pub kernel: String,
    pub block: usize,
    pub thread: usize,
    /// That of the instruction.
    pub origin: usize,
    pub reason: String,
}

impl Fault {
    /// The whole message, given the text of the instruction.
    pub fn describe(&self, instruction: impl fmt::Display) -> String {
        let Self { kernel, block, thread, reason, .. } = self;
        format!("kernel {kernel}, block {block}, thread {thread}, `{instruction}`: {reason}")
    }
}

impl Launch {
    /// Runs `code`, and gives the arguments of each of its signals.
    pub fn run(&self, code: &Code, memory: &mut Memory) -> Result<Vec<Vec<u64>>, Fault> {
        let [blocks, threads] = [self.blocks, self.threads].map(|sizes| sizes.map(|size| size as usize));
        let threads: usize = threads.iter().product();
        memory.clock.start_launch();
        let memory = BlockMemory {
            global: memory,
            shared: Buffer::new(self.shared_bytes, true),
            local: Contents::undefined(threads * code.local_bytes),
            local_bytes: code.local_bytes,
            parameters: Contents::defined(&self.parameters),
        };
        let mut context = Context { code, launch: self, memory, block: 0, signals: Vec::new() };
        let mut spare_registers = Vec::new();
        for block in 0..blocks.iter().product() {
            context.block = block;
            run_block(&mut context, threads, &mut spare_registers)?;
        }
        context.memory.global.end_launch();
        Ok(context.signals)
    }
}

fn run_block(context: &mut Context, threads: usize, spare: &mut Vec<Registers>) -> Result<(), Fault> {
    context.memory.global.clock.start_block(context.block);
    context.memory.shared.contents.forget();
    context.memory.local.forget();
    let mut waiting = Vec::new();
    let mut first_stop = None;
    for number in 0..threads.div_ceil(WARP) {
        let registers = spare.pop().unwrap_or_else(|| Registers::new(context.code));
        let mut warp = Warp::new(number, (threads - number * WARP).min(WARP), registers);
        match advance(&mut warp, context, &mut first_stop)? {
            Stop::Exit => spare.push(warp.registers),
            Stop::Barrier(_) => waiting.push(warp),
        }
    }
    while let Some(Stop::Barrier(_)) = first_stop.take() {
        context.memory.global.clock.pass_barrier();
        for warp in &mut waiting {
            advance(warp, context, &mut first_stop)?;
        }
    }
    spare.extend(waiting.into_iter().map(|warp| warp.registers));
    Ok(())
}

/// Runs `warp` until it stops, which must be where the block's first warp did.
fn advance(warp: &mut Warp, context: &mut Context, first_stop: &mut Option<Stop>) -> Result<Stop, Fault> {
    let stop = warp.run(context)?;
    match (*first_stop.get_or_insert(stop), stop) {
        (first, _) if first == stop => Ok(stop),
        (Stop::Barrier(at), _) | (_, Stop::Barrier(at)) => {
            let reason = "a divergent barrier: of this thread and thread 0, only one comes to it".to_owned();
            Err(context.fault(at, warp.thread(0), reason))
        }
        (Stop::Exit, Stop::Exit) => unreachable!("equal stops agree"),
    }
}
