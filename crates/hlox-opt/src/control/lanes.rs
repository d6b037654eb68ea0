//! Recognises a `vmap` of a while loop: it runs until no lane's test holds, and a lane whose test fails
//! keeps its state. Any set of lanes could then stop as soon as its own have finished.

use std::collections::BTreeMap;
use std::sync::Arc;

use hlox_ir::{ANY_LANE, BinaryOp, Builder, ElementType, Function, Node, Op, Region, Value};
use rustc_hash::FxHashSet;

use crate::query::{Query, require};

/// The loop with the annotation [`ANY_LANE`], if it is such a loop. Simplification would hide the selects, so
/// this looks at regions before they are rewritten.
pub(crate) fn mark(op: &Op) -> Option<Op> {
    let Op::While { condition, body } = op else { return None };
    let any = condition.producer(condition.results()[0]).filter(|node| node.annotations.is_none())?;
    let (Op::Reduce { combiner, .. }, &[tests, initial]) = (&any.op, &any.operands[..]) else { return None };
    require(combiner.sole_op() == Some(BinaryOp::Or) && condition.ty(tests).element == ElementType::Bool)?;
    require(!condition.splat_value(initial)?.to_bool() && !op.has_effect())?;
    let mut choices = FxHashSet::default();
    for (carry, &next) in body.results().iter().enumerate().filter(|(carry, next)| next.number() != *carry) {
        let (Op::Select, &[choice, _, kept]) = body.definition(next)? else { return None };
        require(kept.number() == carry)?;
        choices.insert(match body.definition(choice) {
            Some((Op::Broadcast { .. }, &[source])) if body.ty(source) == condition.ty(tests) => source,
            _ => choice,
        });
    }
    require(choices.into_iter().all(|choice| are_equal([condition, body], [tests, choice])))?;
    Some(Op::While { condition: annotated(condition, any), body: body.clone() })
}

/// Whether two functions of the same parameters compute two values in the same way.
fn are_equal(functions: [&Function; 2], values: [Value; 2]) -> bool {
    let (mut pending, mut seen) = (vec![values], FxHashSet::default());
    while let Some(values @ [left, right]) = pending.pop() {
        match (functions[0].producer(left), functions[1].producer(right)) {
            _ if !seen.insert(values) => {}
            (None, None) if left == right => {}
            (Some(a), Some(b))
                if a.op == b.op
                    && a.operands.len() == b.operands.len()
                    && left.number() - a.result(0).number() == right.number() - b.result(0).number() =>
            {
                pending.extend(a.operands.iter().zip(&b.operands).map(|(&x, &y)| [x, y]));
            }
            _ => return false,
        }
    }
    true
}

fn annotated(condition: &Function, any: &Node) -> Region {
    let mut builder = Builder::new(condition.parameter_types().iter().cloned());
    let mark = Arc::new(BTreeMap::from([(ANY_LANE.to_owned(), "true".to_owned())]));
    for node in condition.nodes() {
        builder.location = node.location.clone();
        let annotations = if std::ptr::eq(node, any) { Some(mark.clone()) } else { node.annotations.clone() };
        builder.add_annotated(node.op.clone(), &node.operands, annotations).expect("the node is valid");
    }
    builder.finish(condition.results())
}
