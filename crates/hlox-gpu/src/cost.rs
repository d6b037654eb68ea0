//! Which steps stay inside one block, by a rough count of cycles.

use hlox_plan::{self as plan, Argument, Invocation, Launch, MULTIPROCESSORS, Mode, Step};

use crate::grid;

/// From the end of one kernel of a graph to the start of the next.
const LAUNCH: f64 = 3000.0;
/// What a graph takes to test a loop or choose a branch.
const CONDITION: f64 = 6000.0;
/// Loads from shared memory, the stores, and a barrier.
const STAGE: f64 = 150.0;
/// What one block does of a nest's [`plan::work`].
const WORK_PER_CYCLE: f64 = 48.0;
/// One instruction after another that it depends on.
const LATENCY: f64 = 4.0;
/// About two seconds. A loop of known length that takes longer can be stopped, as if it had no end.
const ENDLESS: f64 = 4e9;
const USUAL_TRIPS: usize = 16;
/// Calls are inlined, so this keeps shared callees from making a kernel grow exponentially.
const MAX_SIZE: usize = 1 << 17;

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Infinite for what a block cannot do.
    in_block: f64,
    /// By launches of its own.
    launched: f64,
    /// Roughly the instructions of its code in a block.
    pub size: usize,
    /// The threads that suit that block.
    pub threads: usize,
    /// Whether it has a step that is not a nest.
    pub calls_out: bool,
    /// Whether it has a loop of unknown length, or a very long one.
    pub may_be_endless: bool,
}

impl Cost {
    const NO_BLOCK: Self = Self {
        in_block: f64::INFINITY,
        launched: LAUNCH,
        size: 0,
        threads: 0,
        calls_out: true,
        may_be_endless: false,
    };

    pub fn is_resident(self) -> bool {
        self.in_block <= self.launched && self.size <= MAX_SIZE
    }

    /// Whether it is worth a launch to have a block of just the right size.
    pub fn is_long(self) -> bool {
        self.in_block > 20.0 * LAUNCH
    }

    fn then(self, next: Cost) -> Cost {
        Cost {
            in_block: self.in_block + next.in_block,
            launched: self.launched + next.launched,
            size: self.size.saturating_add(next.size),
            threads: self.threads.max(next.threads),
            calls_out: self.calls_out || next.calls_out,
            may_be_endless: self.may_be_endless || next.may_be_endless,
        }
    }
}

pub(crate) struct Costs<'p> {
    pub program: &'p plan::Program,
    procedures: Vec<Cost>,
}

impl<'p> Costs<'p> {
    pub fn new(program: &'p plan::Program) -> Self {
        let mut costs = Self { program, procedures: Vec::new() };
        for procedure in &program.procedures {
            let (mut total, mut is_in_block) = (Cost::default(), false);
            for mut own in procedure.steps.iter().map(|step| costs.step(step)) {
                // Neighbours that stay in a block share one launch.
                let was_in_block = std::mem::replace(&mut is_in_block, own.is_resident());
                if is_in_block {
                    own.launched = own.in_block + if was_in_block { 0.0 } else { LAUNCH };
                }
                total = total.then(own);
            }
            if !procedure.rings.is_empty() {
                total.in_block = f64::INFINITY;
            }
            costs.procedures.push(total);
        }
        costs
    }

    pub fn callee(&self, callee: &Invocation) -> Cost {
        self.procedures[callee.procedure]
    }

    pub fn of_main(&self) -> Cost {
        *self.procedures.last().expect("a plan has an entry point")
    }

    /// The cycles that a block takes for one trip of a loop.
    pub fn of_trip(&self, condition: &Invocation, body: &Invocation) -> f64 {
        self.callee(condition).in_block + self.callee(body).in_block
    }

    pub fn step(&self, step: &Step) -> Cost {
        match step {
            Step::Launch(launch) => self.launch(launch),
            Step::Host { .. } => Cost::NO_BLOCK,
            Step::Map { callee, .. } => {
                Cost { may_be_endless: self.callee(callee).may_be_endless, ..Cost::NO_BLOCK }
            }
            Step::Call(callee) => self.callee(callee),
            Step::While { condition, body, trips } => {
                let (one, count) = (
                    self.callee(condition).then(self.callee(body)),
                    trips.unwrap_or(USUAL_TRIPS).max(1) as f64,
                );
                let launched =
                    if trips.is_some() { self.callee(body).launched } else { one.launched + CONDITION };
                let (in_block, launched) = (count * one.in_block, count * launched.max(LAUNCH));
                let may_be_endless =
                    one.may_be_endless || trips.is_none() || in_block.min(launched) > ENDLESS;
                Cost { in_block, launched, may_be_endless, ..one }
            }
            Step::Case { branches, .. } => {
                let all = branches.iter().fold(Cost::default(), |all, branch| all.then(self.callee(branch)));
                let count = branches.len() as f64;
                Cost { in_block: all.in_block / count, launched: all.launched / count + CONDITION, ..all }
            }
        }
    }

    fn launch(&self, launch: &Launch) -> Cost {
        let kernels = launch.calls.iter().map(|call| kernel(&self.program.kernels[call.kernel]));
        let own = kernels.fold(Cost::default(), Cost::then);
        let launched =
            LAUNCH + own.launched * MULTIPROCESSORS as f64 / launch.tasks().min(MULTIPROCESSORS) as f64;
        let is_whole = |argument: &Argument| matches!(argument, Argument::Whole(_));
        let has_scratch = !launch.calls.iter().flat_map(|call| &call.arguments).all(is_whole);
        Cost { launched, in_block: if has_scratch { f64::INFINITY } else { own.in_block }, ..own }
    }
}

/// Here `launched` is the time that all multiprocessors would take together.
fn kernel(kernel: &plan::Kernel) -> Cost {
    let nest = &kernel.nest;
    let cost = nest.cost() as f64;
    if nest.extents.is_empty() {
        return Cost { in_block: LATENCY * cost, size: nest.cost(), threads: 32, ..Cost::default() };
    }
    let chain = if nest.mode == Mode::Scatter { nest.span(nest.serial) as f64 } else { 1.0 };
    let work = plan::work(nest) / WORK_PER_CYCLE;
    Cost {
        in_block: STAGE + work + chain * LATENCY * cost,
        launched: (work + chain * LATENCY * cost) / MULTIPROCESSORS as f64,
        size: 30 + 3 * nest.cost(),
        threads: grid::threads_of_points(kernel, nest.span(nest.spread())),
        ..Cost::default()
    }
}
