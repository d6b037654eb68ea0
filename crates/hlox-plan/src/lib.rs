//! Fuses a graph into loop nests, schedules them and assigns their buffers.
//!
//! Each region goes through the same steps:
//!
//! 1. `storage` picks the values that get memory, and `draft` builds a [`Nest`] for each.
//!    `batch` finds the loops that threads can run in chunks.
//! 2. `merge` joins nests that walk the same points.
//! 3. `schedule` picks each nest's vector axis, or its register tile.
//! 4. `tile` splits large nests into tasks, and groups those that can share a tile of rows.
//! 5. `assign` finds every buffer its place, in place where it can.
//!
//! Nothing here knows an instruction set: a [`Device`] gives a few figures. For a GPU, `threads`
//! takes the place of `schedule`, and a task is the work of one block.

mod arena;
mod assign;
mod axes;
mod batch;
mod clusters;
mod device;
mod draft;
mod expr;
mod index;
mod merge;
mod nest;
mod notes;
mod order;
mod pairs;
mod partials;
mod planner;
mod print;
mod product;
mod program;
mod schedule;
mod storage;
mod task;
mod threads;
mod tile;

pub use device::{Device, Gpu, Target};
pub use expr::{Elementwise, Expr, ExprId, Exprs, ScalarStep, Typed, VOLATILE, evaluate_scalar};
use hlox_ir::{Location, Node};
pub use index::{Atom, AxisSet, Index, members};
pub use nest::{Combiner, Mode, Nest, Reduction, Store};
pub use notes::{Accesses, BufferNotes, CopyReason, Notes, ProcedureNotes, StepNotes, Temporary};
pub use planner::{plan, plan_with_notes};
pub use product::{Packing, Product};
pub use program::*;
pub use schedule::{Schedule, windows};
pub use task::BufferId;
pub use threads::{
    MULTIPROCESSORS, Matrices, Staging, TRANSPOSED_SIDE, Threads, VECTOR_BYTES, allows_tf32, matrix_element,
    work,
};

/// An op that cannot be compiled.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{location}: cannot compile `{op}`: {reason}")]
pub struct PlanError {
    pub op: &'static str,
    pub location: Location,
    pub reason: &'static str,
}

impl PlanError {
    fn unsupported(node: &Node, reason: &'static str) -> Self {
        Self { op: node.op.name(), location: node.location.clone(), reason }
    }
}
