//! Gathers a graph's steps into segments.
//!
//! A step joins the earliest segment of its spread that comes after its operands, so all the work
//! before a round of collectives lands in one. Views and constants are instead repeated in each
//! segment that uses them, where they cost nothing.

use hlox_ir::Op;

use crate::graph::{Graph, Id, Step, Work};
use crate::spread::Spread;

/// The longest chain of ops that is repeated in several segments.
const MAX_REPEATED: usize = 16;

/// Segments run in this order. The steps of a uniform one run as they stand, outside any `ForEach`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Segment {
    phase: usize,
    pub spread: Spread,
}

impl Segment {
    const FIRST: Self = Self { phase: 0, spread: Spread::UNIFORM };

    /// The earliest segment of `spread` that is not before this one.
    fn next(self, spread: Spread) -> Self {
        Self { phase: self.phase + usize::from(self.spread > spread), spread }
    }
}

pub(crate) struct Schedule {
    /// Positions of steps, each with a segment that runs it, in the order to run them.
    pub order: Vec<(Segment, usize)>,
    /// For each value, the one whose stack holds its elements.
    pub roots: Vec<Id>,
    /// For each value, the segment that must give out its stack, if anything needs that.
    pub exporters: Vec<Option<Segment>>,
}

#[derive(Clone, Copy)]
struct Facts {
    earliest: Segment,
    /// If it is free to repeat, the length of the chain of such steps that it ends.
    repeated: Option<usize>,
    is_constant: bool,
    /// Whether it is cheap, and needs nothing dear from its own segment.
    is_loose: bool,
}

fn is_view(op: &Op) -> bool {
    matches!(op, Op::Broadcast { .. } | Op::Reshape { .. } | Op::Transpose { .. } | Op::Reverse { .. })
}

fn facts(graph: &Graph) -> Vec<Facts> {
    let parameter = Facts { earliest: Segment::FIRST, repeated: None, is_constant: false, is_loose: true };
    let (mut all, mut last_effect) = (Vec::<Facts>::new(), Segment::FIRST);
    for step in &graph.steps {
        let operands =
            || step.operands.iter().map(|&id| graph.locals[id].producer.map_or(parameter, |at| all[at]));
        let after = operands().map(|operand| operand.earliest).chain(step.has_effect.then_some(last_effect));
        let earliest = after.max().unwrap_or(Segment::FIRST).next(step.spread);
        if step.has_effect {
            last_effect = earliest;
        }
        let Work::Op(op, _) = &step.work else {
            all.push(Facts { earliest, ..parameter });
            continue;
        };
        let is_slice = matches!(op, Op::Slice { .. } | Op::DynamicSlice { .. });
        let is_leaf = matches!(op, Op::Constant(_) | Op::Iota { .. } | Op::AfterAll);
        let is_cheap = is_leaf || is_slice || is_view(op) || op.is_elementwise();
        let is_constant = is_cheap && operands().all(|operand| operand.is_constant);
        let is_loose = is_cheap && operands().all(|operand| operand.earliest != earliest || operand.is_loose);
        let length = 1 + operands().filter_map(|operand| operand.repeated).max().unwrap_or(0);
        let is_free = is_constant || is_view(op) || is_slice && is_loose;
        let repeated = (is_free && length <= MAX_REPEATED).then_some(length);
        all.push(Facts { earliest, repeated, is_constant, is_loose });
    }
    all
}

/// Whether the step's result has the very stack of its operand.
fn is_alias(graph: &Graph, step: &Step) -> bool {
    let count = |id: Id| graph.locals[id].ty.count();
    match &step.work {
        Work::Restack | Work::Op(Op::Reshape { .. }, _) => true,
        Work::Op(Op::Broadcast { axes, .. }, _) => {
            axes.is_sorted() && count(step.results.start) == count(step.operands[0])
        }
        _ => false,
    }
}

pub(crate) fn schedule(graph: &Graph) -> Schedule {
    let facts = facts(graph);
    let mut roots: Vec<Id> = (0..graph.locals.len()).collect();
    for step in graph.steps.iter().filter(|step| is_alias(graph, step)) {
        roots[step.results.start] = roots[step.operands[0]];
    }
    let mut needs_stack = vec![false; graph.locals.len()];
    graph.results.iter().for_each(|&id| needs_stack[roots[id]] = true);
    // For each value, the segments other than uniform ones that read it.
    let mut readers = vec![Vec::<Segment>::new(); graph.locals.len()];
    let (mut order, mut exporters) = (Vec::new(), vec![None; graph.locals.len()]);

    for (position, step) in graph.steps.iter().enumerate().rev() {
        let Facts { earliest, repeated, is_loose, .. } = facts[position];
        let mut segments: Vec<_> = step.results.clone().flat_map(|id| readers[id].iter().copied()).collect();
        segments.sort_unstable();
        segments.dedup();
        let is_stacked = step.results.clone().any(|id| needs_stack[id]);
        let can_sink =
            is_loose && !is_stacked && matches!(segments[..], [only] if only.spread == step.spread);
        if matches!(step.work, Work::Restack) {
            needs_stack[roots[step.results.start]] |= !segments.is_empty();
            continue;
        } else if repeated.is_some() || can_sink {
            segments.extend(Some(earliest).filter(|own| is_stacked && segments.binary_search(own).is_err()));
        } else {
            for id in step.results.clone() {
                needs_stack[id] |= readers[id].iter().any(|&reader| reader != earliest);
            }
            segments = vec![earliest; usize::from(is_stacked || step.has_effect || !segments.is_empty())];
        }
        step.results.clone().filter(|&id| needs_stack[id]).for_each(|id| exporters[id] = Some(earliest));
        for segment in segments {
            order.push((segment, position));
            for &id in &step.operands {
                if segment.spread.varies() {
                    readers[id].push(segment)
                } else {
                    needs_stack[roots[id]] = true
                }
            }
        }
    }
    order.sort_unstable();
    Schedule { order, roots, exporters }
}
