//! Decides which values get memory. Every other one is computed inside the nests that use it.
//!
//! A backward walk finds how each value is reached from the stored ones. A value that one nest
//! reads once per element is inlined. A forward walk then also inlines those that are cheaper to
//! compute again than to store. Merging nests later removes many of the stores that remain.

use hlox_ir::{Function, Node, Op, Value, row_major_strides};

use crate::Device;
use crate::draft::{concatenates_inline, contraction_size, is_padded, replaces_most, unrolled_terms};

/// Bounds the recursion that builds a nest.
const MAX_DEPTH: u32 = 300;
/// The depth that a doubling of an index's size counts for, so that it cannot grow exponentially.
const DOUBLING_DEPTH: u32 = 32;
/// Instructions in a nest before merging; register allocation slows down beyond.
const MAX_COST: usize = 1200;
/// Instructions worth repeating in each user to save a store.
const MAX_REPEATED_COST: usize = 6;
/// Below this many elements an array stays in the nearest cache, so storing it costs little.
const SMALL: usize = 1024;

/// One way from a stored value down to an operand, through a particular chain of views.
#[derive(Clone, Copy)]
struct Path {
    id: u32,
    root: u32,
    depth: u32,
    /// How often unrolling repeats the code at this end.
    copies: usize,
}

#[derive(Clone, Copy)]
enum Use {
    None,
    Once(Path),
    /// By several paths, of at most this depth.
    Many(u32),
    /// Each element is read over and over, or in an order that suits memory only.
    Repeated(u32),
    Memory,
}

impl Use {
    fn depth(self) -> u32 {
        match self {
            Use::None | Use::Memory => 0,
            Use::Once(Path { depth, .. }) | Use::Many(depth) | Use::Repeated(depth) => depth,
        }
    }

    fn join(self, other: Use) -> Use {
        let depth = self.depth().max(other.depth());
        match (self, other) {
            (Use::None, only) | (only, Use::None) => only,
            (Use::Memory, _) | (_, Use::Memory) => Use::Memory,
            (Use::Repeated(_), _) | (_, Use::Repeated(_)) => Use::Repeated(depth),
            (Use::Once(first), Use::Once(second)) if first.id == second.id => {
                Use::Once(Path { depth, ..first })
            }
            _ => Use::Many(depth),
        }
    }
}

/// What becomes of a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Dead,
    Inlined,
    Stored,
}

enum Class {
    /// Only changes indices.
    View,
    /// Can be computed inside its users, in about this many instructions.
    Fusible(usize),
    Root,
}

struct Analysis<'a> {
    function: &'a Function,
    device: Device<'a>,
    uses: Vec<Use>,
    /// The position of the first node that changes the value's memory in place.
    updated_at: Vec<usize>,
    /// The position of the last stored node in whose nest the value is needed.
    needed_at: Vec<usize>,
    /// Instructions so far in the nest of each path's root.
    costs: Vec<usize>,
    paths: u32,
}

/// The fate of each node.
pub(crate) fn decide(function: &Function, device: Device) -> Vec<Fate> {
    let count = function.value_count();
    let mut analysis = Analysis {
        function,
        device,
        uses: vec![Use::None; count],
        updated_at: vec![usize::MAX; count],
        needed_at: vec![0; count],
        costs: Vec::new(),
        paths: 0,
    };
    function.results().iter().for_each(|result| analysis.uses[result.number()] = Use::Memory);
    for (position, node) in function.nodes().iter().enumerate().rev() {
        let updated = &node.operands[..updated_operands(function, node)];
        updated.iter().for_each(|value| analysis.updated_at[value.number()] = position);
    }
    let mut fates: Vec<_> =
        (0..function.nodes().len()).rev().map(|position| analysis.visit(position)).collect();
    fates.reverse();
    analysis.repeat_cheap_values(&mut fates);
    fates
}

/// How many leading operands an update changes in place.
fn updated_operands(function: &Function, node: &Node) -> usize {
    match node.op {
        _ if replaces_most(function, node) => 0,
        Op::DynamicUpdateSlice | Op::Scatter { .. } => node.results().len(),
        _ => 0,
    }
}

/// A reshape that joins axes gives each of them a copy of the whole index to divide.
fn own_depth(function: &Function, node: &Node) -> u32 {
    let Op::Reshape { dims } = &node.op else { return 1 };
    let source = function.ty(node.operands[0]);
    let (strides, kept) = (row_major_strides(&source.dims), row_major_strides(dims));
    let is_divisor = |stride: &&usize| (2..source.count()).contains(stride) && !kept.contains(stride);
    let divisions = strides.iter().filter(is_divisor).count();

    1 + DOUBLING_DEPTH * (divisions + 1).next_power_of_two().ilog2()
}

/// What one more use of a value costs.
#[derive(Clone, Copy, Default)]
struct Price {
    instructions: usize,
    bytes: usize,
    depth: u32,
}

impl Analysis<'_> {
    fn use_of(&self, node: &Node) -> Use {
        node.results().fold(Use::None, |all, result| all.join(self.uses[result.number()]))
    }

    fn count(&self, value: Value) -> usize {
        self.function.ty(value).count()
    }

    fn classify(&self, node: &Node) -> Class {
        let function = self.function;
        match &node.op {
            _ if self.device.is_opaque(function, node) => Class::Root,
            // Inlined, such a read could land after the update and force a copy of the whole array.
            Op::Slice { .. } | Op::DynamicSlice { .. } | Op::Gather(_)
                if self.needed_at[node.result(0).number()] > self.updated_at[node.operands[0].number()] =>
            {
                Class::Root
            }
            Op::Constant(_)
            | Op::Iota { .. }
            | Op::Broadcast { .. }
            | Op::Reshape { .. }
            | Op::Transpose { .. } => Class::View,
            Op::Reverse { .. } | Op::Slice { .. } | Op::DynamicSlice { .. } => Class::View,
            Op::Pad(_) => Class::Fusible(2),
            Op::DynamicUpdateSlice if replaces_most(function, node) => Class::Fusible(2),
            Op::Concatenate { .. } if concatenates_inline(function, node) => Class::Fusible(2),
            Op::Gather(gather) => Class::Fusible(if gather.slice_sizes.last() > Some(&1) { 2 } else { 16 }),
            op if op.is_elementwise() => Class::Fusible(hlox_math::cost(
                op,
                function.ty(node.operands[node.operands.len() - 1]).element,
            )),
            _ => unrolled_terms(function, node).map_or(Class::Root, |terms| Class::Fusible(2 * terms)),
        }
    }

    fn visit(&mut self, position: usize) -> Fate {
        let node = &self.function.nodes()[position];
        let usage = self.use_of(node);
        let (fate, passed) = match (self.classify(node), usage) {
            (_, Use::None) if !node.op.has_effect() => return Fate::Dead,
            (Class::View, Use::Memory) if matches!(node.op, Op::Reshape { .. }) => {
                (Fate::Stored, Use::Memory)
            }
            (Class::View, Use::Once(_) | Use::Many(_) | Use::Repeated(_)) if usage.depth() < MAX_DEPTH => {
                (Fate::Inlined, usage)
            }
            (Class::Fusible(cost), Use::Once(path)) if self.admit(path, cost) => (Fate::Inlined, usage),
            _ => (Fate::Stored, Use::Once(self.new_root())),
        };
        let inlined_at = node.results().map(|result| self.needed_at[result.number()]).max();
        let needed_at = inlined_at.filter(|_| fate == Fate::Inlined).unwrap_or(position);
        for (position, operand) in node.operands.iter().enumerate() {
            self.needed_at[operand.number()] = self.needed_at[operand.number()].max(needed_at);
            let operand_use = self.operand_use(node, position, passed);
            self.uses[operand.number()] = self.uses[operand.number()].join(operand_use);
        }
        fate
    }

    fn admit(&mut self, path: Path, cost: usize) -> bool {
        let total = self.costs[path.root as usize] + cost * path.copies;
        let fits = total <= MAX_COST && path.depth < MAX_DEPTH;
        if fits {
            self.costs[path.root as usize] = total;
        }
        fits
    }

    fn new_root(&mut self) -> Path {
        self.costs.push(0);
        self.paths += 1;
        Path { id: self.paths, root: self.costs.len() as u32 - 1, depth: 0, copies: 1 }
    }

    /// How an operand is used when its node is evaluated as `usage` says.
    fn operand_use(&mut self, node: &Node, position: usize, usage: Use) -> Use {
        let depth = usage.depth() + own_depth(self.function, node);
        let is_update = position < updated_operands(self.function, node)
            || matches!(node.op, Op::While { .. }) && position < node.results().len();
        match usage {
            // An array that is about to be changed is either in memory or computed straight into its copy.
            _ if is_update => Use::Once(self.new_root()),
            _ if self.device.is_opaque(self.function, node) => Use::Memory,
            Use::None | Use::Memory => usage,
            _ if self.repeats(node, position) => Use::Repeated(depth),
            Use::Once(path) if node.op.is_elementwise() => Use::Once(Path { depth, ..path }),
            Use::Once(path) => {
                self.paths += 1;
                let copies = path.copies * unrolled_terms(self.function, node).unwrap_or(1).max(1);
                Use::Once(Path { id: self.paths, depth, copies, ..path })
            }
            Use::Many(_) => Use::Many(depth),
            Use::Repeated(_) => Use::Repeated(depth),
        }
    }

    /// Whether the node reads this operand in a way that would make computing it there wasteful.
    fn repeats(&self, node: &Node, position: usize) -> bool {
        let operand = self.count(node.operands[position]);
        let result = self.count(node.result(0));
        // A single value is hoisted out of every loop.
        operand > 1
            && match &node.op {
                Op::Broadcast { .. } => result > operand,
                Op::Transpose { permutation } => {
                    operand > SMALL && permutation.last() != Some(&(permutation.len() - 1))
                }
                Op::Gather(gather) => position == 0 || gather.slice_sizes.iter().any(|&size| size > 1),
                Op::Scatter { .. } => operand < self.count(node.operands[node.operands.len() - 1]),
                Op::ReduceWindow { window, .. } => window.iter().any(|axis| axis.size > axis.stride),
                Op::Dot { .. } => result * contraction_size(self.function, node) > operand,
                Op::Convolution(convolution) => {
                    position == 1 || self.device.is_gpu() || !is_padded(&convolution.window)
                }
                _ => false,
            }
    }

    /// Inlines a value with several users if that takes few instructions and reads no more memory
    /// than the value itself would fill.
    fn repeat_cheap_values(&self, fates: &mut [Fate]) {
        let function = self.function;
        let stored = |value: Value| Price { bytes: function.ty(value).bytes(), ..Price::default() };
        let mut prices: Vec<_> = function.parameters().map(stored).collect();
        for (node, fate) in function.nodes().iter().zip(fates) {
            let own = match self.classify(node) {
                Class::Fusible(cost) => Some(cost),
                Class::View | Class::Root => None,
            };
            let mut price = Price { instructions: own.unwrap_or(0), ..Price::default() };
            for (position, operand) in node.operands.iter().enumerate() {
                if !node.operands[..position.min(2)].contains(operand) {
                    let Price { instructions, bytes, depth } = prices[operand.number()];
                    price.instructions = price.instructions.saturating_add(instructions);
                    price.bytes = price.bytes.saturating_add(bytes);
                    price.depth = price.depth.max(depth + own_depth(function, node));
                }
            }
            if let (Some(_), Use::Many(depth), 1) = (own, self.use_of(node), node.results().len()) {
                let ty = function.ty(node.result(0));
                if ty.count() > SMALL
                    && price.instructions <= MAX_REPEATED_COST
                    && price.bytes <= ty.bytes() + ty.bytes() / 4
                    && price.depth + depth < MAX_DEPTH
                {
                    *fate = Fate::Inlined;
                }
            }
            prices.extend(node.results().map(|result| match (*fate, &node.op) {
                (Fate::Inlined, Op::Slice { .. } | Op::DynamicSlice { .. }) => {
                    Price { bytes: price.bytes.min(stored(result).bytes), ..price }
                }
                (Fate::Inlined, _) => price,
                _ => stored(result),
            }));
        }
    }
}

/// Whether the op runs outside nests, on whole arrays.
pub(crate) fn takes_memory(op: &Op) -> bool {
    matches!(
        op,
        Op::SelectAndScatter { .. }
            | Op::Sort { .. }
            | Op::TopK { .. }
            | Op::Fft { .. }
            | Op::Cholesky { .. }
            | Op::TriangularSolve(_)
            | Op::RngBitGenerator { .. }
            | Op::Rng { .. }
            | Op::Call(_)
            | Op::While { .. }
            | Op::Case(_)
            | Op::Barrier
            | Op::AfterAll
            | Op::CustomCall(_)
            | Op::Collective(_)
            | Op::Transfer(_)
            | Op::ReplicaId
            | Op::PartitionId
    )
}
