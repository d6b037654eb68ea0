//! Nodes that run outside nests: control flow and calls to the host.

use hlox_ir::{Function, Literal, Node, Op, Value};

use super::Drafter;
use crate::batch;
use crate::task::{Opaque, Origin, Task};

impl<'a> Drafter<'a> {
    pub(super) fn opaque(&mut self, node: &'a Node) {
        let function = self.function;
        // A case's first operand is not one of its branches' parameters.
        let skipped = usize::from(matches!(node.op, Op::Case(_)));
        let ties = match &node.op {
            Op::Barrier => {
                for (&operand, result) in node.operands.iter().zip(node.results()) {
                    self.homes[result.number()] = Some(self.buffer(operand));
                }
                return;
            }
            // Effects keep their order without tokens, and the only device is number 0.
            Op::AfterAll | Op::ReplicaId | Op::PartitionId => {
                let zero = Literal::splat_bits(function.ty(node.result(0)).clone(), 0);
                self.place(node.result(0), Origin::Constant(zero));
                return;
            }
            Op::While { .. } => match batch::split(function, node, self.device) {
                Some(chunks) => return self.in_chunks(node, chunks),
                None => (0..node.results().len()).map(|carry| (carry, carry)).collect(),
            },
            Op::Case(_) | Op::Call(_) => updated_parameters(&node.op),
            _ => Vec::new(),
        };
        let mut sources = vec![None; node.results().len()];
        let mut is_tied = vec![false; node.operands.len()];
        for &(parameter, result) in &ties {
            sources[result] = Some(parameter + skipped);
            is_tied[parameter + skipped] = true;
        }
        let input =
            |(&operand, is_tied)| if is_tied { self.buffer_to_update(operand) } else { self.buffer(operand) };
        let inputs: Vec<_> = node.operands.iter().zip(is_tied).map(input).collect();
        let output = |(result, source): (Value, Option<usize>)| {
            self.place(result, source.map_or(Origin::Fresh, |operand| Origin::Update(inputs[operand])))
        };
        let outputs = node.results().zip(sources).map(output).collect();
        self.tasks.push(Task::Opaque(Opaque { node, inputs, outputs, ties, chunks: None }));
    }
}

/// Pairs of a parameter and a result that some region of the op computes by changing it, or not at all.
fn updated_parameters(op: &Op) -> Vec<(usize, usize)> {
    let regions = op.regions();
    let mut is_taken = vec![false; regions[0].parameters().len()];
    let tie = |result: usize| {
        let mut sources =
            regions.iter().filter_map(|region| updated_parameter(region, region.results()[result]));
        let parameter = sources.find(|&parameter| !is_taken[parameter])?;
        is_taken[parameter] = true;
        Some((parameter, result))
    };
    (0..regions[0].results().len()).filter_map(tie).collect()
}

/// The parameter from which a chain of updates in place leads to `value`.
fn updated_parameter(function: &Function, mut value: Value) -> Option<usize> {
    while let Some(node) = function.producer(value) {
        let position = value.number() - node.result(0).number();
        value = match &node.op {
            Op::DynamicUpdateSlice
            | Op::Scatter { .. }
            | Op::While { .. }
            | Op::Reshape { .. }
            | Op::Barrier => node.operands[position],
            Op::Case(branches) => {
                let source = branches
                    .iter()
                    .find_map(|branch| updated_parameter(branch, branch.results()[position]))?;
                node.operands[1 + source]
            }
            _ => return None,
        };
    }
    Some(value.number())
}
