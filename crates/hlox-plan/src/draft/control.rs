//! Nodes that run outside nests: control flow and calls to the host.

use hlox_ir::{ForEach, Function, Literal, Node, Op, Value};
use rustc_hash::FxHashMap;

use super::Drafter;
use crate::assign::MIN_UNSHARED_ROW_BYTES;
use crate::batch::{self, Chunks};
use crate::task::{Opaque, Origin, Task};

impl<'a> Drafter<'a> {
    pub(super) fn opaque(&mut self, node: &'a Node) {
        let function = self.function;
        // A case's first operand is not one of its branches' parameters.
        let skipped = usize::from(matches!(node.op, Op::Case(_)));
        let chunks = ForEach::of(&node.op).map(|each| rows(function, node, each));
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
            _ => chunks.as_ref().map_or(Vec::new(), |chunks| self.row_ties(node, chunks)),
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
        self.tasks.push(Task::Opaque(Opaque { node, inputs, outputs, ties, chunks }));
    }

    /// Rows are changed in place where the region updates them, and where the caller wants the new
    /// stack in the old one's memory, as for a donation.
    fn row_ties(&self, node: &Node, chunks: &Chunks) -> Vec<(usize, usize)> {
        let function = self.function;
        let source = |value: Value| match function.producer(value) {
            Some(Node { op: Op::Reshape { .. }, operands, .. }) => operands[0],
            _ => value,
        };
        let operands: FxHashMap<_, _> =
            node.operands.iter().map(|&operand| source(operand)).zip(0..).collect();
        let wanted = self.ties.iter().filter_map(|&(parameter, result)| {
            let result = source(function.results()[result]).number();
            let result = result.checked_sub(node.results().next()?.number())?;
            Some((*operands.get(&function.parameter(parameter))?, result))
        });
        let body = &chunks.region;
        let (mut is_free, mut is_open) = (vec![true; node.operands.len()], vec![true; body.results().len()]);
        let fits = |&(parameter, result): &(usize, usize)| {
            let fits = is_open.get(result) == Some(&true)
                && is_free[parameter]
                && chunks.axes[parameter].is_some()
                && body.parameter_types()[parameter].bytes() >= MIN_UNSHARED_ROW_BYTES
                && body.parameter_types()[parameter].bytes() == body.ty(body.results()[result]).bytes();
            if fits {
                (is_free[parameter], is_open[result]) = (false, false);
            }
            fits
        };
        updated_parameters(&node.op).into_iter().chain(wanted).filter(fits).collect()
    }
}

fn rows(function: &Function, node: &Node, each: ForEach) -> Chunks {
    let axis = |(position, &operand)| each.divides(position, function.ty(operand)).then_some(0);
    Chunks {
        region: each.body.clone(),
        count: each.count,
        axes: node.operands.iter().enumerate().map(axis).collect(),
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
            op => {
                let body = ForEach::of(op)?.body;
                let stack = node.operands[updated_parameter(body, body.results()[position])?];
                (function.ty(stack).bytes() == function.ty(value).bytes()).then_some(stack)?
            }
        };
    }
    Some(value.number())
}
