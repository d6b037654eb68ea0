//! Rules for loops and branches.
//!
//! Whatever crosses the boundary of a region must be in memory, while views inside one are free. So
//! these rules pass as little as they can: what is free to make is made inside, and what is costly and
//! the same on every trip is made outside.

mod branches;
mod carries;
mod counted;
mod counters;
mod edit;
mod hoist;
mod lanes;
mod loops;

use hlox_ir::{Op, Value, Values};

pub(crate) use self::branches::{branch_to_select, simplify_branches};
pub(crate) use self::counted::{unroll, unstack};
pub use self::counters::trip_count;
pub(crate) use self::hoist::hoist;
pub(crate) use self::lanes::mark as mark_lanes;
use crate::rewriter::Rewriter;

/// Rebuilds the regions of a loop or case with what is known about its operands.
pub(crate) fn specialize(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
    match op {
        Op::Case(branches) => branches::specialize(g, branches, operands),
        _ => carries::specialize(g, loops::Loop::new(op, operands)?),
    }
}
