//! Cuts a part out of a function, in time that depends only on the size of the part.

use std::collections::BTreeSet;

use hlox_ir::{Function, Op, Region, Value, Values};
use rustc_hash::FxHashMap;

use crate::decompose::{build, types_of};
use crate::error::Result;
use crate::inline::copy_node;

/// The nodes that compute some outputs from some inputs.
pub(crate) struct Slice<'f> {
    function: &'f Function,
    outputs: Vec<Value>,
    /// Positions in the function.
    pub nodes: BTreeSet<usize>,
    /// What the nodes and outputs need from outside.
    pub inputs: BTreeSet<Value>,
}

impl<'f> Slice<'f> {
    /// The `roots`, and what they and `outputs` need among the nodes that `is_inside` accepts. A constant
    /// is always inside, so that each part has its own copy.
    pub fn new(
        function: &'f Function,
        outputs: Vec<Value>,
        roots: &[usize],
        is_inside: impl Fn(usize) -> bool,
    ) -> Self {
        let node = |position: usize| &function.nodes()[position];
        let (mut nodes, mut inputs): (BTreeSet<_>, _) = (roots.iter().copied().collect(), BTreeSet::new());
        let mut pending: Vec<_> =
            roots.iter().flat_map(|&root| &node(root).operands).chain(&outputs).collect();
        while let Some(&value) = pending.pop() {
            match function.producer_position(value) {
                Some(position) if is_inside(position) || matches!(node(position).op, Op::Constant(_)) => {
                    if nodes.insert(position) {
                        pending.extend(&node(position).operands);
                    }
                }
                _ => _ = inputs.insert(value),
            }
        }
        Self { function, outputs, nodes, inputs }
    }

    /// The part as a function of `parameters`, which include all its inputs.
    pub fn to_function(&self, parameters: &[Value]) -> Result<Region> {
        build(types_of(self.function, parameters), |b, arguments| {
            let mut copies: FxHashMap<_, _> =
                parameters.iter().copied().zip(arguments.iter().copied()).collect();
            for node in self.nodes.iter().map(|&position| &self.function.nodes()[position]) {
                let operands: Values = node.operands.iter().map(|operand| copies[operand]).collect();
                copies.extend(node.results().zip(copy_node(b, node, &operands)?));
            }
            Ok(self.outputs.iter().map(|output| copies[output]).collect())
        })
    }
}
