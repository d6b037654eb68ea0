//! Decides, before anything is rewritten, which convolutions and which parameters are shuffled.
//!
//! What a use wants of a value flows backwards: through elementwise ops whose other operands are one
//! constant, and out of the regions that only read the value.

use std::ops::Range;
use std::rc::Rc;

use hlox_ir::{Convolution, Function, Literal, Node, Op, Region, Value};
use rustc_hash::FxHashMap;

use super::cost;
use super::layout::{Layout, qualifying};
use crate::Processor;

/// What all the uses of a value want.
#[derive(Clone, PartialEq)]
pub(super) enum Want {
    /// There is no use.
    Nothing,
    Shuffled(Layout),
    Unchanged,
}

impl Want {
    pub fn layout(&self) -> Option<Layout> {
        if let Want::Shuffled(layout) = self { Some(layout.clone()) } else { None }
    }

    fn join(&mut self, other: &Want) {
        if *self == Want::Nothing {
            *self = other.clone();
        } else if *other != Want::Nothing && self != other {
            *self = Want::Unchanged;
        }
    }
}

/// Answers are kept by the address of the region, which the module keeps alive.
pub(super) struct Agreement {
    is_forced: bool,
    processor: Processor,
    candidates: FxHashMap<usize, bool>,
    wants: FxHashMap<usize, Rc<[Want]>>,
}

impl Agreement {
    pub fn new(is_forced: bool, processor: Processor) -> Self {
        Self { is_forced, processor, candidates: FxHashMap::default(), wants: FxHashMap::default() }
    }

    /// The convolution of `node`, if it is to be rewritten.
    pub fn chosen<'a>(&self, function: &Function, node: &'a Node) -> Option<&'a Convolution> {
        qualifying(function, node).filter(|convolution| {
            self.is_forced || cost::is_worthwhile(self.processor, function, node, convolution)
        })
    }

    /// Whether `region` holds a convolution to rewrite, at any depth.
    pub fn has_candidate(&mut self, region: &Region) -> bool {
        if let Some(&known) = self.candidates.get(&region.address()) {
            return known;
        }
        let found = region.nodes().iter().any(|node| {
            self.chosen(region, node).is_some()
                || node.op.regions().into_iter().any(|inner| self.has_candidate(inner))
        });
        self.candidates.insert(region.address(), found);
        found
    }

    /// What `region` wants of each of its parameters.
    pub fn wants(&mut self, region: &Region) -> Rc<[Want]> {
        if let Some(known) = self.wants.get(&region.address()) {
            return known.clone();
        }
        let mut wants = vec![Want::Nothing; region.value_count()];
        region.results().iter().for_each(|result| wants[result.number()] = Want::Unchanged);
        for node in region.nodes().iter().rev() {
            for (position, operand) in node.operands.iter().enumerate() {
                let want = self.want_of_operand(region, node, position, &wants);
                wants[operand.number()].join(&want);
            }
        }
        let of_parameters: Rc<[Want]> = wants[..region.parameters().len()].into();
        self.wants.insert(region.address(), of_parameters.clone());
        of_parameters
    }

    fn want_of_operand(&mut self, function: &Function, node: &Node, position: usize, wants: &[Want]) -> Want {
        let operand = node.operands[position];
        if let Some(convolution) = self.chosen(function, node).filter(|_| position == 0) {
            return Want::Shuffled(Layout::new(convolution, &convolution.input));
        }
        if node.annotations.is_some() {
            return Want::Unchanged;
        }
        if node.op.is_elementwise()
            && node.operands.iter().all(|&x| x == operand || uniform(function, x).is_some())
        {
            return match &wants[node.result(0).number()] {
                // The op would turn the zeros that fill the last blocks into something else.
                Want::Shuffled(layout) if !layout.divides(&function.ty(operand).dims) => Want::Unchanged,
                want => want.clone(),
            };
        }
        let Some((first, _)) = passed_to_regions(node).filter(|(_, read_only)| read_only.contains(&position))
        else {
            return Want::Unchanged;
        };
        let mut want = Want::Nothing;
        node.op.regions().into_iter().for_each(|region| want.join(&self.wants(region)[position - first]));
        want
    }
}

/// For a call, case or loop: the operand that is its regions' first parameter, and those that they only read.
pub(super) fn passed_to_regions(node: &Node) -> Option<(usize, Range<usize>)> {
    let end = node.operands.len();
    match node.op {
        Op::Call(_) => Some((0, 0..end)),
        Op::Case(_) => Some((1, 1..end)),
        Op::While { .. } => Some((0, node.results().len()..end)),
        _ => None,
    }
}

/// The splat that `x` is, or is a broadcast of.
pub(super) fn uniform(function: &Function, x: Value) -> Option<&Literal> {
    let node = function.producer(x)?;
    let source = if let Op::Broadcast { .. } = node.op { node.operands[0] } else { x };
    function.constant(source).filter(|literal| literal.is_splat())
}
