//! Value numbering, for a walk down the dominator tree.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{BinaryOp, Block, Condition, Dominators, Function, Inst, Op, Value};

#[derive(Clone, Copy)]
struct Numbered {
    value: Value,
    block: Block,
    calls_before: u32,
}

/// The latest pure instruction with each hash. One that does not dominate the current block never
/// dominates a later one, so it is overwritten, and scopes need no undoing.
pub(super) struct Numbering {
    latest: FxHashMap<u32, Numbered>,
    calls: u32,
}

impl Numbering {
    pub fn with_capacity(values: usize) -> Self {
        Self { latest: FxHashMap::with_capacity_and_hasher(values, FxBuildHasher), calls: 0 }
    }

    /// Notes that a call may lie between what came before and what follows.
    pub fn pass_call(&mut self) {
        self.calls += 1;
    }

    /// An earlier value equal to `value`, which `inst` defines in `block`.
    pub fn find_or_insert(
        &mut self,
        function: &Function,
        dominators: &Dominators,
        (value, inst): (Value, &Inst),
        block: Block,
    ) -> Option<Value> {
        let numbered = Numbered { value, block, calls_before: self.calls };
        match self.latest.entry(hash(inst)) {
            Entry::Occupied(mut entry) => {
                let earlier = *entry.get();
                if dominators.dominates(earlier.block, block)
                    && function.inst(earlier.value).is_some_and(|earlier| are_equal(earlier, inst))
                    && (earlier.calls_before == self.calls || !is_cheaper_than_a_spill(function, inst))
                {
                    return Some(earlier.value);
                }
                entry.insert(numbered);
            }
            Entry::Vacant(entry) => drop(entry.insert(numbered)),
        }
        None
    }
}

/// The arguments, sorted if their order makes no difference. The instruction itself keeps its order.
fn canonical_args(inst: &Inst) -> [u32; 3] {
    let mut args = std::array::from_fn(|position| inst.args.get(position).map_or(0, |arg| arg.as_u32()));
    let commutes = match inst.op {
        Op::Binary(op) => op.commutes(inst.ty.kind),
        Op::Fma | Op::Compare(Condition::Eq | Condition::Ne) => true,
        _ => false,
    };
    if commutes && args[0] > args[1] {
        args.swap(0, 1);
    }
    args
}

fn hash(inst: &Inst) -> u32 {
    let [a, b, c] = canonical_args(inst);
    FxBuildHasher.hash_one((&inst.op, inst.ty, a, b, c)) as u32
}

fn are_equal(a: &Inst, b: &Inst) -> bool {
    a.op == b.op && a.ty == b.ty && canonical_args(a) == canonical_args(b) && a.args.get(3) == b.args.get(3)
}

fn is_cheaper_than_a_spill(function: &Function, inst: &Inst) -> bool {
    match inst.op {
        Op::LocalAddress(_) | Op::FunctionAddress(_) | Op::Splat => true,
        Op::Binary(BinaryOp::Add) => inst.ty.kind.is_integer() && function.constant(inst.args[1]).is_some(),
        _ => false,
    }
}
