//! Finds shardings for the parameters and results that have none, as Shardy would in the usual cases.
//!
//! Axes spread forwards and backwards along each op's factors until nothing changes. What is found
//! for the values in between only serves that end: it has no effect on the code.

use std::cmp::Reverse;
use std::collections::VecDeque;

use hlox_ir::{Node, Op, Region, TensorType};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::error::{Result, ensure};
use crate::factors::{Factor, Member, factors, passes_through, whole};
use crate::sharding::{are_independent, size};
use crate::{Axes, Axis, Boundary, Hint, Mark, Marks, Sharding};

/// Past this many ops and arrays, calls are no longer followed.
const MAX_FOLLOWED: usize = 1 << 21;

/// Positions in [`Network::arrays`].
type Arrays = SmallVec<[usize; 4]>;

struct Array<'m> {
    ty: &'m TensorType,
    dims: SmallVec<[Axes; 2]>,
    /// A bit for each dimension that takes no further axis.
    closed: u64,
    links: SmallVec<[usize; 4]>,
}

struct Link {
    arrays: Arrays,
    factors: Vec<Factor>,
    is_urgent: bool,
}

struct Network<'m> {
    marks: &'m Marks,
    arrays: Vec<Array<'m>>,
    links: Vec<Link>,
    groups: FxHashMap<i64, usize>,
    ops: usize,
}

/// The sharding of each parameter and of each result. Each divides its array evenly.
pub(crate) fn boundary_shardings(
    main: &Region,
    marks: &Marks,
    boundary: &Boundary,
) -> Result<(Vec<Sharding>, Vec<Sharding>)> {
    let mut network =
        Network { marks, arrays: Vec::new(), links: Vec::new(), groups: FxHashMap::default(), ops: 0 };
    let parameters = network.add_boundary(main.parameter_types().iter(), &boundary.parameters)?;
    let results = network.add_boundary(main.result_types(), &boundary.results)?;
    let is_open =
        |&array: &usize| network.arrays[array].closed.count_ones() < network.arrays[array].dims.len() as u32;
    if parameters.iter().chain(&results).any(is_open) {
        let returned = network.function(main, &parameters);
        network.tie_all(&returned, &results);
        network.settle();
    }
    Ok((network.shardings(&parameters, &boundary.parameters), network.shardings(&results, &boundary.results)))
}

impl<'m> Network<'m> {
    fn add(&mut self, ty: &'m TensorType, hint: Option<&Hint>) -> usize {
        let mut array =
            Array { ty, dims: smallvec![Axes::new(); ty.rank()], closed: 0, links: SmallVec::new() };
        if let Some(Hint { sharding, open }) = hint {
            array.dims.iter_mut().zip(&sharding.dims).for_each(|(own, axes)| own.clone_from(axes));
            array.closed = (0..ty.rank()).filter(|dim| !open.contains(dim)).map(|dim| 1 << dim).sum();
        }
        self.arrays.push(array);
        self.arrays.len() - 1
    }

    fn add_boundary(
        &mut self,
        types: impl Iterator<Item = &'m TensorType>,
        hints: &[Option<Hint>],
    ) -> Result<Arrays> {
        let add = |(position, ty): (usize, &'m TensorType)| {
            let hint = hints.get(position).and_then(Option::as_ref);
            if let Some(Hint { sharding, .. }) = hint {
                self.marks.check(sharding, ty)?;
                let tiles = sharding.tiles(ty.rank());
                let is_even = ty.dims.iter().zip(&tiles).all(|(size, &count)| size.is_multiple_of(count));
                ensure!(is_even, "{ty} cannot be cut into {tiles:?} equal parts");
            }
            Ok(self.add(ty, hint))
        };
        types.enumerate().map(add).collect()
    }

    fn link(&mut self, arrays: Arrays, factors: Vec<Factor>, is_urgent: bool) {
        if !factors.is_empty() {
            arrays.iter().for_each(|&array| self.arrays[array].links.push(self.links.len()));
            self.links.push(Link { arrays, factors, is_urgent });
        }
    }

    /// Links the dimensions of `part` with what is left of those of `array` within one of its `tiles`.
    fn tie_tile(&mut self, array: usize, tiles: &[usize], part: usize) {
        let factor = |dim: usize| {
            smallvec![Member { above: tiles.get(dim).copied().unwrap_or(1), ..whole(0, dim) }, whole(1, dim)]
        };
        self.link(smallvec![array, part], (0..self.arrays[part].dims.len()).map(factor).collect(), true);
    }

    fn tie_all(&mut self, sources: &[usize], targets: &[usize]) {
        sources.iter().zip(targets).for_each(|(&source, &target)| self.tie_tile(source, &[], target));
    }

    fn function(&mut self, function: &'m Region, arguments: &[usize]) -> Arrays {
        let mut arrays = arguments.to_vec();
        self.ops += function.nodes().len();
        for node in function.nodes() {
            // Each use of a constant is sharded by itself.
            let mut operands = Arrays::new();
            for &operand in &node.operands {
                let copy = function.constant(operand).map(|_| self.add(function.ty(operand), None));
                operands.push(copy.unwrap_or(arrays[operand.number()]));
            }
            let hint = match self.marks.get(&node.op) {
                Some(Mark::Hint(hint)) => Some(hint),
                _ => None,
            };
            let results: Arrays = node.results().map(|result| self.add(function.ty(result), hint)).collect();
            self.node(node, operands, &results);
            arrays.extend(results);
        }
        function.results().iter().map(|result| arrays[result.number()]).collect()
    }

    fn call(&mut self, callee: &'m Region, arguments: &[usize], results: &[usize]) {
        if self.ops + self.arrays.len() < MAX_FOLLOWED {
            let returned = self.function(callee, arguments);
            self.tie_all(&returned, results);
        }
    }

    fn node(&mut self, node: &'m Node, mut operands: Arrays, results: &[usize]) {
        let tiles = |sharding: &Sharding| sharding.tiles(sharding.dims.len());
        match (&node.op, self.marks.get(&node.op)) {
            (_, Some(Mark::Hint(_))) | (Op::Barrier, _) => self.tie_all(&operands, results),
            (_, Some(Mark::Group(group))) => {
                let first = *self.groups.entry(*group).or_insert(operands[0]);
                if self.arrays[first].dims.len() == self.arrays[operands[0]].dims.len() {
                    self.tie_all(&[first], &operands);
                }
            }
            (_, Some(Mark::Enter(sharding))) => self.tie_tile(operands[0], &tiles(sharding), results[0]),
            (_, Some(Mark::Leave(sharding))) => self.tie_tile(results[0], &tiles(sharding), operands[0]),
            (op, Some(Mark::Manual(_))) | (op @ Op::Call(_), _) => {
                self.call(op.regions()[0], &operands, results)
            }
            (Op::Case(branches), _) => {
                branches.iter().for_each(|branch| self.call(branch, &operands[1..], results))
            }
            (Op::While { condition, body }, _) => {
                self.tie_all(&operands, results);
                operands[..results.len()].copy_from_slice(results);
                self.call(condition, &operands, &[]);
                self.call(body, &operands, results);
            }
            (op, None) => {
                let result = operands.len();
                operands.extend_from_slice(results);
                let types: SmallVec<[_; 4]> = operands.iter().map(|&array| self.arrays[array].ty).collect();
                self.link(operands, factors(op, &types, result), passes_through(op));
            }
        }
    }

    fn settle(&mut self) {
        let mut queues = [VecDeque::new(), VecDeque::new()];
        let mut is_queued = vec![false; self.links.len()];
        let mut changed: Vec<_> =
            (0..self.arrays.len()).filter(|&array| self.arrays[array].axes().next().is_some()).collect();
        loop {
            for link in changed.drain(..).flat_map(|array| &self.arrays[array].links).copied() {
                if !std::mem::replace(&mut is_queued[link], true) {
                    queues[usize::from(!self.links[link].is_urgent)].push_back(link);
                }
            }
            let Some(link) = queues.iter_mut().find_map(VecDeque::pop_front) else { return };
            is_queued[link] = false;
            self.spread(link, &mut changed);
        }
    }

    /// Where factors want the same axis, that of the largest array gets it.
    fn spread(&mut self, link: usize, changed: &mut Vec<usize>) {
        let Link { arrays, factors, .. } = &self.links[link];
        let mut offers: Vec<_> =
            factors.iter().filter_map(|factor| Some((self.offer(arrays, factor)?, factor))).collect();
        offers.sort_by_key(|&((_, source), _)| (Reverse(self.arrays[arrays[source]].ty.count()), source));
        for ((axes, _), factor) in offers {
            for member in factor {
                if self.arrays[arrays[member.array]].extend(member, &axes, self.marks.devices()) {
                    changed.push(arrays[member.array]);
                }
            }
        }
    }

    /// The most axes that no member of the factor contradicts, and the first array that has them.
    fn offer(&self, arrays: &[usize], factor: &Factor) -> Option<(Axes, usize)> {
        let lists =
            || factor.iter().filter_map(|own| Some((self.arrays[arrays[own.array]].part(own)?, own.array)));
        let (mut longest, source) = lists().rev().max_by_key(|(axes, _)| axes.len())?;
        for (axes, _) in lists() {
            longest = &longest[..axes.iter().zip(longest).position(|(a, b)| a != b).unwrap_or(longest.len())];
        }
        (!longest.is_empty()).then(|| (longest.into(), source))
    }

    fn shardings(&self, arrays: &[usize], hints: &[Option<Hint>]) -> Vec<Sharding> {
        let sharding = |(position, &array): (usize, &usize)| {
            let Array { ty, dims, .. } = &self.arrays[array];
            let dims = dims.iter().zip(&ty.dims).map(|(axes, &size)| dividing(axes, size).into()).collect();
            match hints.get(position) {
                Some(Some(hint)) if !hint.sharding.unreduced.is_empty() => hint.sharding.clone(),
                _ => Sharding::new(dims),
            }
        };
        arrays.iter().enumerate().map(sharding).collect()
    }
}

/// As many of the first axes as divide `length` together.
fn dividing(axes: &[Axis], length: usize) -> &[Axis] {
    &axes[..(1..=axes.len()).take_while(|&count| length.is_multiple_of(size(&axes[..count]))).count()]
}

impl Array<'_> {
    fn axes(&self) -> impl Iterator<Item = &Axis> + Clone {
        self.dims.iter().flatten()
    }

    /// The axes from the member's part on, if those before divide just the parts above it.
    fn tail(&self, member: &Member) -> Option<&[Axis]> {
        let axes = &self.dims[member.dim];
        let (above, tail) = axes.split_at(dividing(axes, member.above).len());
        (size(above) == member.above).then_some(tail)
    }

    fn part(&self, member: &Member) -> Option<&[Axis]> {
        self.tail(member).map(|tail| dividing(tail, member.size))
    }

    /// Adds those of `axes` that the member lacks and can take, and tells whether there were any.
    fn extend(&mut self, member: &Member, axes: &[Axis], devices: usize) -> bool {
        let tail =
            self.tail(member).filter(|tail| self.closed >> member.dim & 1 == 0 && axes.starts_with(tail));
        let Some(known) = tail.map(<[Axis]>::len) else { return false };
        let mut has_grown = false;
        for axis in &axes[known..] {
            if self.axes().next().is_some() && !are_independent(self.axes().chain([axis]), devices) {
                break;
            }
            self.dims[member.dim].push(axis.clone());
            has_grown = true;
        }
        has_grown
    }
}
