//! Finds the axes along which a function's work is independent.
//!
//! Axes of different values belong to one *class* if an op only ever relates equal positions on them.
//! A class is *blocked* once any op mixes its positions, or depends on which they are.

use hlox_ir::{ANY_LANE, Dims, Function, Gather, Node, Op, Padding, Value, WindowAxis, other_axes};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Classes {
    leaders: Vec<usize>,
    is_blocked: Vec<bool>,
}

/// Where the axes of one function's values are among all that [`Classes`] holds.
pub(super) struct Axes {
    first: Vec<usize>,
    /// The same for each region of a loop or case, in the order of the nodes.
    pub nested: Vec<Axes>,
}

impl Axes {
    pub fn of(&self, value: Value, axis: usize) -> usize {
        self.first[value.number()] + axis
    }
}

pub(super) fn is_control_flow(op: &Op) -> bool {
    matches!(op, Op::While { .. } | Op::Case(_))
}

impl Classes {
    pub fn leader(&mut self, mut axis: usize) -> usize {
        while self.leaders[axis] != axis {
            self.leaders[axis] = self.leaders[self.leaders[axis]];
            axis = self.leaders[axis];
        }
        axis
    }

    pub fn is_blocked(&mut self, axis: usize) -> bool {
        let leader = self.leader(axis);
        self.is_blocked[leader]
    }

    fn block(&mut self, axis: usize) {
        let leader = self.leader(axis);
        self.is_blocked[leader] = true;
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.leader(a), self.leader(b));
        self.leaders[b] = a;
        self.is_blocked[a] |= self.is_blocked[b];
    }

    pub fn analyse(&mut self, function: &Function) -> Axes {
        let mut axes = Axes { first: Vec::new(), nested: Vec::new() };
        for value in function.parameters().chain(function.nodes().iter().flat_map(Node::results)) {
            axes.first.push(self.leaders.len());
            self.leaders.extend(self.leaders.len()..self.leaders.len() + function.ty(value).rank());
        }
        self.is_blocked.resize(self.leaders.len(), false);
        for node in function.nodes() {
            if is_control_flow(&node.op) {
                self.link_regions(function, node, &mut axes)
            } else {
                self.link(function, node, &axes)
            }
        }
        axes
    }

    fn link(&mut self, function: &Function, node: &Node, axes: &Axes) {
        // An operand that stands twice must pass in both roles.
        let mut open_roles = FxHashMap::<usize, isize>::default();
        for value in node.operands.iter().copied().chain(node.results()) {
            (0..function.ty(value).rank())
                .for_each(|axis| *open_roles.entry(axes.of(value, axis)).or_default() += 1);
        }
        for link in links(function, node) {
            for &(value, axis) in &link {
                self.join(axes.of(link[0].0, link[0].1), axes.of(value, axis));
                *open_roles.entry(axes.of(value, axis)).or_default() -= 1;
            }
        }
        open_roles.into_iter().filter(|&(_, roles)| roles > 0).for_each(|(axis, _)| self.block(axis));
    }

    fn link_regions(&mut self, function: &Function, node: &Node, axes: &mut Axes) {
        let is_loop = matches!(node.op, Op::While { .. });
        let arguments = &node.operands[usize::from(!is_loop)..];
        for (position, region) in node.op.regions().into_iter().enumerate() {
            let inner = self.analyse(region);
            let mut pairs: Vec<_> = arguments.iter().copied().zip(region.parameters()).collect();
            if !is_loop || position == 1 {
                pairs.extend(node.results().zip(region.results().iter().copied()));
            }
            if is_loop {
                pairs.extend(node.results().zip(region.parameters()));
            }
            for (outside, inside) in pairs {
                (0..function.ty(outside).rank())
                    .for_each(|axis| self.join(axes.of(outside, axis), inner.of(inside, axis)));
            }
            axes.nested.push(inner);
        }
    }
}

type Link = Vec<(Value, usize)>;

/// The sets of axes that pass through a node side by side.
fn links(function: &Function, node: &Node) -> Vec<Link> {
    let dims = |value: Value| &function.ty(value).dims;
    let (operands, Some(result)) = (&node.operands[..], node.results().next()) else { return Vec::new() };
    // The same axis of the leading `arrays` operands and of every result.
    let alike = |arrays: usize, passes: &dyn Fn(usize) -> bool| {
        let link = |axis| {
            operands[..arrays].iter().copied().chain(node.results()).map(|value| (value, axis)).collect()
        };
        (0..dims(result).len()).filter(|&axis| passes(axis)).map(link).collect()
    };
    let is_whole = |value: Value, axis: usize| dims(value)[axis] == dims(operands[0])[axis];
    let inputs = node.results().len();
    let moved = |pairs: &mut dyn Iterator<Item = (usize, usize)>| {
        let link = |(from, to)| {
            operands[..inputs]
                .iter()
                .map(|&own| (own, from))
                .chain(node.results().map(|own| (own, to)))
                .collect()
        };
        pairs
            .filter(|&(from, to)| dims(operands[0])[from] == dims(result)[to])
            .map(link)
            .collect::<Vec<Link>>()
    };
    match &node.op {
        op if op.is_elementwise() => alike(operands.len(), &|_| true),
        Op::Constant(literal) => alike(0, &|_| literal.is_splat()),
        Op::Reverse { axes } => alike(1, &|axis| !axes.contains(&axis)),
        Op::Slice { .. } | Op::DynamicSlice { .. } => alike(1, &|axis| is_whole(result, axis)),
        Op::DynamicUpdateSlice => alike(2, &|axis| is_whole(operands[1], axis)),
        Op::Pad(padding) => alike(1, &|axis| padding[axis] == Padding::default()),
        Op::Concatenate { axis } | Op::Sort { axis, .. } => alike(operands.len(), &|own| own != *axis),
        Op::Scan { axis, .. } => alike(inputs, &|own| own != *axis),
        Op::ReduceWindow { window, .. } => alike(inputs, &|axis| window[axis] == WindowAxis::dense(1)),
        Op::Cholesky { .. } | Op::TriangularSolve(_) => {
            alike(operands.len(), &|axis| axis + 2 < dims(result).len())
        }
        Op::Transpose { permutation } => moved(&mut permutation.iter().copied().zip(0..)),
        // The optimiser has shown that lanes which finish early wait without effect.
        Op::Reduce { .. } if node.annotations.as_ref().is_some_and(|own| own.contains_key(ANY_LANE)) => {
            (0..dims(operands[0]).len()).map(|axis| vec![(operands[0], axis)]).collect()
        }
        Op::Reduce { axes, .. } => {
            moved(&mut other_axes(dims(operands[0]).len(), &[axes]).into_iter().zip(0..))
        }
        Op::Reshape { .. } => {
            let before = |value: Value, axis: usize| dims(value)[..axis].iter().product::<usize>();
            let pairs = (0..dims(operands[0]).len())
                .flat_map(|from| (0..dims(result).len()).map(move |to| (from, to)));
            moved(&mut pairs.filter(|&(from, to)| before(operands[0], from) == before(result, to)))
        }
        Op::Broadcast { axes, .. } => {
            let mut links = moved(&mut (0..).zip(axes.iter().copied()));
            links
                .extend(other_axes(dims(result).len(), &[axes]).into_iter().map(|axis| vec![(result, axis)]));
            links
        }
        Op::Dot { dims: paired, .. } => {
            let [lhs, rhs] = [operands[0], operands[1]];
            let batch =
                paired.lhs_batch.iter().zip(&paired.rhs_batch).map(|(&a, &b)| vec![(lhs, a), (rhs, b)]);
            let free = |value: Value, axes: Dims| axes.into_iter().map(move |axis| vec![(value, axis)]);
            let free = free(lhs, paired.lhs_free(dims(lhs).len()))
                .chain(free(rhs, paired.rhs_free(dims(rhs).len())));
            batch.chain(free).zip(0..).map(|(link, axis)| [link, vec![(result, axis)]].concat()).collect()
        }
        Op::Gather(gather) => indexing_links(function, gather, &operands[..1], operands[1], &[result]),
        Op::Scatter { dims: scatter, .. } => {
            let (indices, updates) = (operands[inputs], &operands[inputs + 1..]);
            let arrays: Vec<_> = operands[..inputs].iter().copied().chain(node.results()).collect();
            let gather = scatter.as_gather(dims(result).len(), dims(updates[0]));
            let mut links = indexing_links(function, &gather, &arrays, indices, updates);
            // Updates along any other axis meet in the same array.
            links.retain(|link| link.iter().any(|&(value, _)| value == result));
            links
        }
        _ => Vec::new(),
    }
}

/// For a gather from `arrays` into `windows`, or the scatter that reverses it.
fn indexing_links(
    function: &Function,
    gather: &Gather,
    arrays: &[Value],
    indices: Value,
    windows: &[Value],
) -> Vec<Link> {
    let along = |values: &[Value], axis: usize| values.iter().map(|&value| (value, axis)).collect::<Link>();
    let batch = gather
        .index_axes(function.ty(indices).rank())
        .into_iter()
        .zip(gather.batch_axes(function.ty(windows[0]).rank()));
    let batch = batch.map(|(index, own)| {
        let pair = gather.start_indices_batching_dims.iter().position(|&axis| axis == index);
        let batching = pair.map(|pair| along(arrays, gather.operand_batching_dims[pair]));
        [vec![(indices, index)], along(windows, own), batching.unwrap_or_default()].concat()
    });
    let is_whole = |&(axis, _): &(usize, &usize)| {
        gather.slice_sizes[axis] == function.ty(arrays[0]).dims[axis]
            && !gather.start_index_map.contains(&axis)
    };
    let whole = gather.window_axes().into_iter().zip(&gather.offset_dims).filter(is_whole);
    batch.chain(whole.map(|(axis, &own)| [along(arrays, axis), along(windows, own)].concat())).collect()
}
