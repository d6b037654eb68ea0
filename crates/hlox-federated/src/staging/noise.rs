//! Follows the noise of private sums through a program.

use hlox_ir::{BinaryOp, Op};
use rustc_hash::FxHashSet;

use crate::placement::{Graph, Origin, Role};

/// For each value, whether it can depend on a sum with noise. What a loop or branch gives always can.
pub(super) fn may_be_noised(graph: &Graph) -> Vec<bool> {
    let mut noised = vec![false; graph.value_count()];
    for (position, node) in graph.nodes().iter().enumerate() {
        let is_noised = match graph.role(position) {
            Role::Aggregate(_, Origin { noise: Some(_), .. })
            | Role::State
            | Role::Loop { .. }
            | Role::Branch(_) => true,
            _ => node.operands.iter().any(|operand| noised[operand.number()]),
        };
        node.results().for_each(|result| noised[result.number()] = is_noised);
    }
    noised
}

/// The latest source of change that a value depends on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Constant,
    Argument,
    /// The loop's state, or the effect, at this position.
    Node(usize),
}

/// The origins' numbers of the private sums that are sure to get the same noise each time: what is added to
/// them is a constant, or does not change with the loop round them.
pub(super) fn repeating(graph: &Graph) -> FxHashSet<usize> {
    let mut sources = vec![Source::Argument; graph.value_count()];
    // For each private sum that has no noise yet, its number, and what its noise must change with.
    let mut bare = vec![None; graph.value_count()];
    let (mut loops, mut found) = (Vec::new(), FxHashSet::default());
    for (position, node) in graph.nodes().iter().enumerate() {
        let mut source = node.operands.iter().map(|operand| sources[operand.number()]).max();
        let mut sum = None;
        match (graph.role(position), &node.op, &node.operands[..]) {
            (Role::State, ..) => {
                loops.push(Source::Node(position));
                source = loops.last().copied();
            }
            (Role::Loop { .. }, ..) => _ = loops.pop(),
            (Role::Aggregate(_, Origin { number, noise: Some(_), .. }), ..) => {
                sum = Some((*number, loops.last().copied().unwrap_or(Source::Argument)));
            }
            (Role::Server, Op::Binary(BinaryOp::Add), [total, noise]) => {
                let repeats = bare[total.number()].filter(|&(_, needed)| sources[noise.number()] < needed);
                found.extend(repeats.map(|(number, _)| number));
            }
            // `vmap` puts views between a sum and its noise.
            (Role::Server, _, [operand]) => sum = bare[operand.number()],
            _ => {}
        }
        if node.op.has_effect() {
            source = Some(Source::Node(position));
        }
        for result in node.results() {
            (sources[result.number()], bare[result.number()]) = (source.unwrap_or(Source::Constant), sum);
        }
    }
    found
}
