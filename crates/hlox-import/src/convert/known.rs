//! Evaluates the small values, such as shapes, that an op needs at compile time.

use hlox_ir::{BinaryOp, Dims, Function, Literal, Node, Op, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Importer, Scope};
use crate::error::{Result, error};
use crate::syntax::Attr;

/// The most elements of a value that is computed here.
const SMALL: usize = 256;

impl Importer<'_> {
    /// The contents of `value`, if it is a constant or small and computed from constants.
    pub(super) fn known(&mut self, value: Value) -> Option<Literal> {
        let Scope { builder, known, .. } = &mut self.scope;
        let is_cheap = |node: &&Node| {
            let is_small = |value: Value| builder.ty(value).count() <= SMALL;
            let is_plain = !node.op.has_effect() && node.op.regions().is_empty() && node.results().len() == 1;
            matches!(node.op, Op::Constant(_))
                || (is_plain && node.operands.iter().copied().chain(node.results()).all(is_small))
                    && !matches!(node.op, Op::ReplicaId | Op::PartitionId | Op::Collective(_) | Op::AfterAll)
        };
        let mut pending = vec![value];
        while let Some(next) = pending.pop() {
            if known.contains_key(&next) {
                continue;
            }
            let Some(node) = builder.producer(next).filter(is_cheap) else {
                known.insert(next, None);
                continue;
            };
            if node.operands.iter().any(|operand| !known.contains_key(operand)) {
                pending.push(next);
                pending.extend(&node.operands);
                continue;
            }
            let operands: Option<Vec<_>> =
                node.operands.iter().map(|operand| known[operand].clone()).collect();
            let literal = match &node.op {
                Op::Constant(literal) => Some(literal.clone()),
                op => operands.and_then(|operands| hlox_interp::evaluate(op, &operands).ok()?.pop()),
            };
            known.insert(next, literal);
        }
        known[&value].clone()
    }

    fn known_attribute(&mut self, value: Value) -> Result<Attr> {
        let literal =
            self.known(value).ok_or_else(|| error!("its shape operands must be known at compile time"))?;
        Ok(Attr::Tensor(literal.into()))
    }

    pub(super) fn known_integers(&mut self, value: Value) -> Result<SmallVec<[i64; 8]>> {
        self.known_attribute(value)?.as_integers()
    }

    pub(super) fn known_dims(&mut self, value: Value) -> Result<Dims> {
        self.known_attribute(value)?.as_dims()
    }
}

/// The value that `sum` adds to `base`, or to a value computed as `base` is.
pub fn added_to(function: &Function, base: Value, sum: Value) -> Option<Value> {
    let node = function.producer(sum).filter(|node| node.op == Op::Binary(BinaryOp::Add))?;
    (0..2).find(|&side| are_alike(function, node.operands[side], base)).map(|side| node.operands[1 - side])
}

/// Whether two values are computed in the same way, as far as a short search can tell.
fn are_alike(function: &Function, a: Value, b: Value) -> bool {
    let (mut pending, mut seen) = (vec![(a, b)], FxHashSet::default());
    while let Some((a, b)) = pending.pop() {
        if a == b || !seen.insert((a, b)) {
            continue;
        }
        let (Some(a), Some(b)) = (function.producer(a), function.producer(b)) else { return false };
        let is_same_op = a.op == b.op && a.operands.len() == b.operands.len();
        if !is_same_op || a.op.has_effect() || a.results().len() != 1 || seen.len() > SMALL {
            return false;
        }
        pending.extend(a.operands.iter().copied().zip(b.operands.iter().copied()));
    }
    true
}
