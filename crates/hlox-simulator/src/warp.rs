//! Runs the 32 threads of a warp together, an instruction at a time.

use smallvec::{SmallVec, smallvec};

use crate::code::lanes_of;
use crate::registers::{LaneFault, Registers};
use crate::window::BlockMemory;
use crate::{Code, Fault, Instruction, Launch, Mask, Operation, Special, WARP};

/// What the warps of a block share.
pub(crate) struct Context<'a> {
    pub code: &'a Code,
    pub launch: &'a Launch,
    pub memory: BlockMemory<'a>,
    pub block: usize,
    pub signals: Vec<Vec<u64>>,
}

impl Context<'_> {
    pub fn fault(&self, at: usize, thread: usize, reason: String) -> Fault {
        let origin = self.code.instructions[at].origin;
        Fault { kernel: self.code.name.clone(), block: self.block, thread, origin, reason }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    Exit,
    /// At the instruction with this position.
    Barrier(usize),
}

/// Threads that are at the same instruction.
#[derive(Clone, Copy)]
struct Path {
    at: usize,
    lanes: Mask,
}

pub(crate) struct Warp {
    pub number: usize,
    /// The threads that exist.
    pub present: Mask,
    /// By position, and each at one of its own.
    paths: SmallVec<[Path; 4]>,
    pub registers: Registers,
}

impl Warp {
    pub fn new(number: usize, threads: usize, mut registers: Registers) -> Self {
        registers.forget();
        let present = Mask::MAX >> (WARP - threads);
        Self { number, present, paths: smallvec![Path { at: 0, lanes: present }], registers }
    }

    pub fn thread(&self, lane: usize) -> usize {
        self.number * WARP + lane
    }

    /// Runs until every thread has left, or has passed a barrier of the block.
    pub fn run(&mut self, context: &mut Context) -> Result<Stop, Fault> {
        let instructions = &context.code.instructions;
        while !self.paths.is_empty() {
            let can_run = |path: &Path| path.lanes == self.present || !is_meeting(&instructions[path.at]);
            let Some(position) = self.paths.iter().position(can_run) else {
                let Path { at, lanes } = self.paths[0];
                let absent = (self.present & !lanes).trailing_zeros() as usize;
                return Err(context.fault(at, self.thread(absent), DIVERGENT.to_owned()));
            };
            let mut path = self.paths.remove(position);
            let stop = self.follow(&mut path, self.paths.get(position).map(|next| next.at), context);
            let stop = stop.map_err(|(lane, reason)| context.fault(path.at, self.thread(lane), reason))?;
            self.resume_later(path);
            if let Some(stop) = stop {
                return Ok(stop);
            }
        }
        Ok(Stop::Exit)
    }

    /// Runs `path` until some of it jumps, it must wait, or it comes to `limit`.
    fn follow(
        &mut self,
        path: &mut Path,
        limit: Option<usize>,
        context: &mut Context,
    ) -> Result<Option<Stop>, LaneFault> {
        while Some(path.at) != limit {
            let instruction = &context.code.instructions[path.at];
            if path.lanes != self.present && is_meeting(instruction) {
                break;
            }
            let active = self.guarded(instruction, path.lanes)?;
            if active != 0 {
                if active != self.present && is_meeting(instruction) {
                    return Err(((self.present & !active).trailing_zeros() as usize, DIVERGENT.to_owned()));
                }
                self.execute(instruction, active, context)?;
            }
            path.at += 1;
            match instruction.operation {
                _ if active == 0 => continue,
                Operation::Barrier => return Ok(Some(Stop::Barrier(path.at - 1))),
                Operation::Jump(target) => self.resume_later(Path { at: target, lanes: active }),
                Operation::Exit => {}
                _ => continue,
            }
            path.lanes &= !active;
            break;
        }
        Ok(None)
    }

    fn resume_later(&mut self, path: Path) {
        match self.paths.binary_search_by_key(&path.at, |other| other.at) {
            _ if path.lanes == 0 => {}
            Ok(position) => self.paths[position].lanes |= path.lanes,
            Err(position) => self.paths.insert(position, path),
        }
    }

    fn guarded(&self, instruction: &Instruction, lanes: Mask) -> Result<Mask, LaneFault> {
        let Some((register, truth)) = instruction.guard else { return Ok(lanes) };
        self.registers.require_defined(register, lanes, "condition")?;
        Ok(lanes & self.registers.lanes_where(register, |bits| (bits != 0) == truth))
    }

    fn execute(
        &mut self,
        instruction: &Instruction,
        active: Mask,
        context: &mut Context,
    ) -> Result<(), LaneFault> {
        let (results, args) = (&instruction.results[..], &instruction.args[..]);
        match &instruction.operation {
            Operation::Lanewise(function) => self.registers.compute(function, results[0], args, active),
            Operation::Select => self.registers.select(results[0], args, active),
            Operation::Move => {
                let values: SmallVec<[_; 4]> = args.iter().map(|&arg| self.registers.get(arg)).collect();
                self.registers.set_all(results, active, &values);
            }
            Operation::Special(special) => {
                let bits = std::array::from_fn(|lane| read_special(*special, self.thread(lane), context));
                self.registers.set(results[0], active, &bits, 0);
            }
            Operation::Load(transfer) => self.load(transfer, results, args[0], active, context)?,
            Operation::Store(transfer) => self.store(transfer, args[0], &args[1..], active, context)?,
            Operation::Atomic(transfer, update) => self.update(transfer, update, args, active, context)?,
            Operation::Poll => self.poll(results[0], args[0], active, context)?,
            Operation::Warp(collective) => self.cooperate(collective, results, args, context)?,
            Operation::Signal => {
                args.iter().try_for_each(|&arg| self.registers.require_defined(arg, active, "argument"))?;
                let of_lane = |lane: usize| args.iter().map(|&arg| self.registers.bits(arg)[lane]).collect();
                context.signals.extend(lanes_of(active).map(of_lane));
            }
            Operation::Jump(_) | Operation::Exit | Operation::Barrier => {}
        }
        Ok(())
    }
}

const DIVERGENT: &str = "divergent: other threads of the warp wait here for this one, which does not come";

/// Whether threads wait for each other at `instruction`.
fn is_meeting(instruction: &Instruction) -> bool {
    matches!(instruction.operation, Operation::Barrier | Operation::Warp(_))
}

fn read_special(special: Special, thread: usize, context: &Context) -> u64 {
    let coordinate = |number: usize, sizes: [u32; 3], axis: usize| {
        sizes[..axis].iter().fold(number as u64, |rest, &size| rest / u64::from(size))
            % u64::from(sizes[axis])
    };
    let launch = context.launch;
    match special {
        Special::Thread(axis) => coordinate(thread, launch.threads, axis),
        Special::Block(axis) => coordinate(context.block, launch.blocks, axis),
    }
}
