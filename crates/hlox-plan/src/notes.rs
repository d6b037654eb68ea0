//! What a report needs to know about a plan, and running it does not. Only `plan_with_notes` gathers it.

use std::time::{Duration, Instant};

use hlox_ir::{Node, Region, TensorType, Value};
use indexmap::IndexMap;

use crate::BufferId;
use crate::assign::{Assignment, Chain, Home};
use crate::task::{Buffer, Draft, Task};

/// Why a whole array is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyReason {
    /// It is to be changed, but is a constant or an argument that its region may only read.
    ReadOnly,
    /// It is to be changed, but its old contents are a result too, or are changed in another way as well.
    AlsoKept,
    /// It is to be changed, but a later step reads its old contents.
    ReadLater,
    /// It is to be changed by a step that also reads other elements of it.
    ReadMeanwhile,
    /// It is a result, but lies in the memory of an argument, a constant or another result.
    LiesElsewhere,
    /// It replaces an argument that was still being read when it was computed.
    OldStillRead,
    /// Results replace each other's arguments in a ring, so one is set aside.
    Ring,
}

#[derive(Debug)]
pub struct Notes {
    /// In the order of the program's procedures.
    pub procedures: Vec<ProcedureNotes>,
    /// How long each step of planning took, over all regions.
    pub times: IndexMap<&'static str, Duration>,
    last_lap: Instant,
}

#[derive(Debug)]
pub struct ProcedureNotes {
    pub region: Region,
    pub steps: Vec<StepNotes>,
    /// By the number of a [`BufferId`]. The region's parameters come first.
    pub buffers: Vec<BufferNotes>,
    /// The stretches of the arena that are in use.
    pub temporaries: Vec<Temporary>,
}

#[derive(Debug)]
pub struct StepNotes {
    /// The op of a step that is not a launch.
    pub node: Option<Node>,
    /// For each kernel of a launch, or else for the whole step.
    pub accesses: Vec<Accesses>,
}

#[derive(Debug)]
pub struct Accesses {
    pub reads: Vec<BufferId>,
    pub writes: Vec<BufferId>,
}

#[derive(Debug)]
pub struct BufferNotes {
    pub ty: TensorType,
    /// What it holds, unless the planner made it for its own purposes.
    pub value: Option<Value>,
    /// The buffer whose contents it starts with.
    pub updated: Option<BufferId>,
    /// Whether it lies where a loop keeps a carry.
    pub is_carry: bool,
    /// If it is a copy, why.
    pub copy: Option<CopyReason>,
}

#[derive(Debug)]
pub struct Temporary {
    /// The first buffer that lies there.
    pub buffer: BufferId,
    pub steps: [usize; 2],
}

impl Notes {
    pub(crate) fn new() -> Self {
        Self { procedures: Vec::new(), times: IndexMap::new(), last_lap: Instant::now() }
    }

    /// Gives the time since the last lap to `step`.
    pub(crate) fn lap(&mut self, step: &'static str) {
        let start = std::mem::replace(&mut self.last_lap, Instant::now());
        *self.times.entry(step).or_default() += self.last_lap - start;
    }

    pub(crate) fn describe(
        &mut self,
        region: &Region,
        draft: &Draft,
        assignment: &Assignment,
        is_loop_body: bool,
    ) {
        let only_read = region.results().len()..region.parameters().len();
        let describe = |(id, buffer): (BufferId, &Buffer)| {
            let home = assignment.chain_of[id].map(|chain| assignment.chains[chain as usize].home);
            let flat = || TensorType::new(buffer.element, &[buffer.count]);
            BufferNotes {
                ty: buffer.value.map_or_else(flat, |value| region.ty(value).clone()),
                value: buffer.value,
                updated: buffer.updated(),
                is_carry: is_loop_body
                    && matches!(home, Some(Home::Parameter(own)) if !only_read.contains(&own)),
                copy: None,
            }
        };
        let mut buffers: Vec<_> = draft.buffers.iter().map(describe).collect();
        assignment.reasons.iter().for_each(|&(copy, reason)| buffers[copy.number()].copy = Some(reason));

        // A lifetime counts steps from 1.
        let is_temporary =
            |chain: &&Chain| chain.home == Home::Temporary && !chain.is_scalar && chain.lifetime.bytes > 0;
        let temporaries = assignment.chains.iter().filter(is_temporary).map(|chain| Temporary {
            buffer: chain.first,
            steps: [chain.lifetime.start, chain.lifetime.end.min(draft.tasks.len())]
                .map(|time| time.saturating_sub(1)),
        });
        let (steps, temporaries) =
            (draft.tasks.iter().map(|task| step(task, draft)).collect(), temporaries.collect());
        self.procedures.push(ProcedureNotes { region: region.clone(), steps, buffers, temporaries });
        self.last_lap = Instant::now();
    }
}

fn step(task: &Task, draft: &Draft) -> StepNotes {
    let accesses =
        |task: &Task| Accesses { reads: task.reads(&draft.buffers).to_vec(), writes: task.writes().to_vec() };
    match task {
        Task::Opaque(opaque) => StepNotes { node: Some(opaque.node.clone()), accesses: vec![accesses(task)] },
        _ => {
            let alone = task.nests().into_iter().map(|nest| accesses(&Task::Nest(Box::new(nest.clone()))));
            StepNotes { node: None, accesses: alone.collect() }
        }
    }
}
