//! Finds the ops of the graph that a kernel computes: those between what it stores and what is in memory.

use hlox_ir::{ElementType, Node, Op, TensorType, Value};
use hlox_plan::{Accesses, BufferId, ProcedureNotes};
use rustc_hash::FxHashSet;

/// Every piece of a concatenation stores the same value, so without a limit the walks would be quadratic.
const MAX_OPS: usize = 1000;

pub struct Origins<'n> {
    notes: &'n ProcedureNotes,
    is_in_memory: Vec<bool>,
    /// The values that each buffer holds, or for one of the planner's own, those that it is a step towards.
    purposes: Vec<Vec<Value>>,
    /// For each buffer, the one that starts with its contents.
    successors: Vec<Option<usize>>,
}

impl<'n> Origins<'n> {
    pub fn new(notes: &'n ProcedureNotes) -> Self {
        let mut is_in_memory = vec![false; notes.region.value_count()];
        let mut purposes: Vec<_> = notes.buffers.iter().map(|buffer| Vec::from_iter(buffer.value)).collect();
        for Accesses { reads, writes } in notes.steps.iter().flat_map(|step| &step.accesses).rev() {
            let value = |buffer: &BufferId| notes.buffers[buffer.number()].value;
            writes.iter().filter_map(value).for_each(|value| is_in_memory[value.number()] = true);
            for own in reads.iter().filter(|buffer| value(buffer).is_none()) {
                purposes[own.number()] =
                    writes.iter().flat_map(|buffer| purposes[buffer.number()].clone()).collect();
                purposes[own.number()].truncate(MAX_OPS);
            }
        }
        let mut successors = vec![None; notes.buffers.len()];
        for (new, buffer) in notes.buffers.iter().enumerate() {
            buffer.updated.iter().for_each(|old| successors[old.number()] = Some(new));
        }
        Self { notes, is_in_memory, purposes, successors }
    }

    /// Whether a kernel only prepares another's work.
    pub fn is_preparation(&self, accesses: &Accesses) -> bool {
        accesses.writes.iter().all(|buffer| self.notes.buffers[buffer.number()].value.is_none())
    }

    /// The type of the largest of the values that `writes` are for.
    pub fn shape(&self, writes: &[BufferId]) -> String {
        let values = writes.iter().flat_map(|buffer| &self.purposes[buffer.number()]);
        let types = values.map(|&value| self.notes.region.ty(value));
        types.max_by_key(|ty| ty.bytes()).map(spell).unwrap_or_default()
    }

    /// The ops behind `writes`, the one that matters most first and the rest from last to first.
    pub fn ops(&self, writes: &[BufferId]) -> Vec<&'n Node> {
        let region = &self.notes.region;
        let mut pending: Vec<_> =
            writes.iter().flat_map(|buffer| self.purposes[buffer.number()].clone()).collect();
        let mut found = FxHashSet::default();
        while let Some(value) = pending.pop().filter(|_| found.len() < MAX_OPS) {
            if let Some(position) = region.producer_position(value).filter(|&position| found.insert(position))
            {
                let operands = region.nodes()[position].operands.iter();
                pending.extend(operands.filter(|operand| !self.is_in_memory[operand.number()]));
            }
        }
        let mut positions: Vec<_> = found.into_iter().collect();
        positions.sort_unstable_by_key(|&position| {
            std::cmp::Reverse((weight(&region.nodes()[position].op), position))
        });
        positions
            .into_iter()
            .map(|position| &region.nodes()[position])
            .filter(|node| weight(&node.op) > 0)
            .collect()
    }

    /// The op that changes a buffer, or else the one that gave it its contents.
    pub fn producer(&self, buffer: BufferId) -> Option<&'n Node> {
        let buffer = self.successors[buffer.number()].unwrap_or(buffer.number());
        self.notes.region.producer(self.notes.buffers[buffer].value?)
    }
}

/// How much an op says about the kernel that it is in.
pub fn weight(op: &Op) -> u8 {
    match op {
        Op::Constant(_) | Op::Barrier => 0,
        Op::Broadcast { .. } | Op::Reshape { .. } | Op::Iota { .. } => 1,
        Op::Convert(_) | Op::Slice { .. } | Op::Select | Op::Compare { .. } => 2,
        Op::Dot { .. } | Op::Convolution(_) => 6,
        Op::Reduce { .. } | Op::ReduceWindow { .. } | Op::Scan { .. } | Op::Scatter { .. } => 5,
        Op::Gather(_) | Op::DynamicUpdateSlice | Op::Concatenate { .. } | Op::Transpose { .. } => 4,
        _ => 3,
    }
}

/// A type as JAX prints it, such as `f32[2,3]`.
pub fn spell(ty: &TensorType) -> String {
    let element = match ty.element {
        ElementType::Bool => "bool".into(),
        element if element.is_complex() => format!("c{}", element.bits()),
        element => element.name().replace("ui", "u"),
    };
    format!("{element}[{}]", ty.dims.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
}
