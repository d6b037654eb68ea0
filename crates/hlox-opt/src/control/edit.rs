//! Rebuilds the regions of one op with a new list of parameters.

use hlox_ir::{Function, Op, Region, Value, Values};
use rustc_hash::FxHashMap;

use crate::ranges::Range;
use crate::rewriter::Rewriter;

/// Where the new region gets one of the old region's values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// From a copy of its node.
    Own,
    /// It is the new carry at this position.
    Carry(usize),
    /// It equals a value of the function that holds the op.
    Outside(Value),
}

/// How one region changes.
pub(super) struct Edit<'r> {
    pub region: &'r Region,
    pub sources: Vec<Source>,
    /// Bounds on the new carries as this region sees them; empty if none are known.
    pub carry_ranges: Vec<Range>,
    /// By position, nodes that get a new op, on one of their operands and then a value from outside.
    pub replaced: FxHashMap<usize, (Op, usize, Value)>,
    pub results: Vec<Value>,
}

/// Which of the old region's values the new one reads, and which nodes it copies.
struct Needs {
    values: Vec<bool>,
    nodes: Vec<bool>,
}

impl<'r> Edit<'r> {
    pub fn new(region: &'r Region, parameters: &[Source]) -> Self {
        let mut sources = parameters.to_vec();
        sources.resize(region.value_count(), Source::Own);
        let results = region.results().to_vec();
        Self { region, sources, carry_ranges: Vec::new(), replaced: FxHashMap::default(), results }
    }

    /// Whether there are bounds on the region's parameters that it has not yet been rebuilt with.
    pub fn has_news(&self, g: &Rewriter, carries: &[Value], passed: &[Value]) -> bool {
        let ranges = self.parameter_ranges(g, carries, passed);
        let types = self.region.parameter_types();
        ranges.iter().zip(types).any(|(&range, ty)| range != Range::of_type(ty.element))
            && !g.walk.specialized.contains(&(self.region.address(), ranges))
    }

    fn parameter_ranges(&self, g: &Rewriter, carries: &[Value], passed: &[Value]) -> Vec<Range> {
        let unknown = carries[self.carry_ranges.len()..].iter().map(|&x| Range::of_type(g.element(x)));
        self.carry_ranges.iter().copied().chain(unknown).chain(passed.iter().map(|&x| g.range(x))).collect()
    }

    fn own_operands(&self, position: usize) -> &[Value] {
        let operands = &self.region.nodes()[position].operands;
        self.replaced.get(&position).map_or(operands, |&(_, kept, _)| &operands[kept..=kept])
    }

    fn needs(&self) -> Needs {
        let (mut values, mut nodes) =
            (vec![false; self.sources.len()], vec![false; self.region.nodes().len()]);
        self.results.iter().for_each(|result| values[result.number()] = true);
        for (position, node) in self.region.nodes().iter().enumerate().rev() {
            let is_read = |x: Value| values[x.number()] && self.sources[x.number()] == Source::Own;
            nodes[position] = node.results().any(is_read) || node.op.has_effect();
            if nodes[position] {
                self.own_operands(position).iter().for_each(|operand| values[operand.number()] = true);
            }
        }
        Needs { values, nodes }
    }

    fn copy(
        &self,
        inner: &mut Rewriter,
        parameters: &[Value],
        needs: &Needs,
        captures: &Captures,
    ) -> Vec<Value> {
        let given = |(&source, &needed): (&Source, &bool)| match source {
            Source::Carry(position) => Some(parameters[position]),
            Source::Outside(outer) if needed => Some(captures.make(inner, parameters, outer)),
            _ => None,
        };
        let mut values: Vec<_> = self.sources.iter().zip(&needs.values).map(given).collect();
        let renamed =
            |values: &[Option<Value>], old: &Value| values[old.number()].expect("a needed value is made");
        for (position, node) in
            self.region.nodes().iter().enumerate().filter(|&(position, _)| needs.nodes[position])
        {
            let mut operands: Values =
                self.own_operands(position).iter().map(|old| renamed(&values, old)).collect();
            let results = match self.replaced.get(&position) {
                Some((op, _, outer)) => {
                    operands.push(captures.make(inner, parameters, *outer));
                    inner.emit_for(node, op.clone(), &operands)
                }
                None => inner.copy(node, &operands),
            };
            node.results().zip(results).for_each(|(old, new)| values[old.number()] = Some(new));
        }
        self.results.iter().map(|old| renamed(&values, old)).collect()
    }
}

/// The new regions, and the values that they take after the `carries`.
pub(super) fn apply(g: &mut Rewriter, edits: &[Edit], carries: &[Value]) -> (Vec<Region>, Vec<Value>) {
    let needs: Vec<_> = edits.iter().map(Edit::needs).collect();
    let mut wanted = Vec::new();
    for (edit, Needs { values, .. }) in edits.iter().zip(&needs) {
        wanted.extend(edit.sources.iter().enumerate().filter_map(|(number, source)| match source {
            Source::Outside(outer) if values[number] => Some((number, *outer)),
            _ => None,
        }));
        wanted
            .extend(edit.replaced.iter().map(|(&position, &(_, _, outer))| (values.len() + position, outer)));
    }
    // Operands that are still passed keep their order.
    wanted.sort_unstable();
    let mut captures = Captures { first: carries.len(), ..Captures::default() };
    wanted.iter().for_each(|&(_, outer)| captures.add(g, outer));

    let types: Vec<_> = carries.iter().chain(&captures.passed).map(|&x| g.ty(x).clone()).collect();
    let build = |(edit, needs): (&Edit, &Needs)| {
        let ranges = edit.parameter_ranges(g, carries, &captures.passed);
        let region = g.region(types.iter().cloned(), |inner, parameters| {
            inner.assume(&ranges);
            edit.copy(inner, parameters, needs, &captures)
        });
        g.walk.specialized.insert((region.address(), ranges));
        region
    };
    let regions = edits.iter().zip(&needs).map(build).collect();
    (regions, captures.passed)
}

/// Whether passing `operands` as they are would pass one twice, or one that is free to make.
pub(super) fn is_wasteful(function: &Function, operands: &[Value]) -> bool {
    operands.iter().any(|&x| remade(function, x).is_some()) || has_repeats(operands.to_vec())
}

pub(super) fn has_repeats(mut values: Vec<Value>) -> bool {
    values.sort_unstable();
    !values.is_sorted_by(|a, b| a < b)
}

/// The op that makes `x` and its one operand, if any, when a region does better to make `x` itself.
pub(super) fn remade(function: &Function, x: Value) -> Option<(&Op, Option<Value>)> {
    let node = function.producer(x).filter(|node| node.annotations.is_none())?;
    let is_free =
        matches!(node.op, Op::Constant(_) | Op::Iota { .. } | Op::Broadcast { .. } | Op::Reshape { .. });
    is_free.then(|| (&node.op, node.operands.first().copied()))
}

/// How the regions get values from outside.
#[derive(Default)]
struct Captures {
    /// The position of the first parameter that is passed.
    first: usize,
    passed: Vec<Value>,
    positions: FxHashMap<Value, usize>,
    /// The parameter to start from, if any, and the ops that follow it, last first.
    recipes: FxHashMap<Value, (Option<usize>, Vec<Op>)>,
}

impl Captures {
    fn add(&mut self, function: &Function, outer: Value) {
        let (mut root, mut ops) = (Some(outer), Vec::new());
        while let Some((op, operand)) = root.and_then(|x| remade(function, x)) {
            ops.push(op.clone());
            root = operand;
        }
        let position = root.map(|root| {
            *self.positions.entry(root).or_insert_with(|| {
                self.passed.push(root);
                self.first + self.passed.len() - 1
            })
        });
        self.recipes.insert(outer, (position, ops));
    }

    fn make(&self, inner: &mut Rewriter, parameters: &[Value], outer: Value) -> Value {
        let (position, ops) = &self.recipes[&outer];
        let root = position.map(|position| parameters[position]);
        let made = ops.iter().rev().fold(root, |x, op| Some(inner.value(op.clone(), x.as_slice())));
        made.expect("a recipe has a parameter or an op")
    }
}
