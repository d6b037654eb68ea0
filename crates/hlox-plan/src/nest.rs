//! A loop nest: the one form that every fused computation takes.
//!
//! Each point of a box of axes evaluates expressions, feeds reductions and stores results. Points
//! are independent except along the *serial* axes. All values of a point are computed before any is
//! stored, so a nest may overwrite what it loads from the same offset.

use hlox_ir::{Dims, ElementType, Region};
use smallvec::SmallVec;

use crate::expr::evaluate_scalar;
use crate::{Atom, AxisSet, BufferId, Expr, ExprId, Exprs, Index, ScalarStep, Typed, members};

/// What happens along the serial axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// The reductions run over them in any order. Stores that do not depend on them come after.
    #[default]
    Reduce,
    /// As `Reduce`, with one sum of products that deserves a register tile.
    Product,
    /// There is at most one, and each point stores what has been accumulated up to it.
    Scan,
    /// Points run in order, because they may update the same element.
    /// On a GPU, a point of any scatter whose offset lies past its buffer is skipped.
    Scatter,
    /// On a GPU: the points that update one element are neighbours along the serial axes.
    SortedScatter,
    /// On a GPU: there are no serial axes, and the one store applies an integer op to what it replaces.
    AtomicScatter,
}

impl Mode {
    pub fn scatters(self) -> bool {
        matches!(self, Mode::Scatter | Mode::SortedScatter | Mode::AtomicScatter)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    Region(Region),
    Sum,
    /// Adds the product of two inputs.
    SumOfProducts,
    /// The same for two inputs that each hold two bf16. A third says whether some are tiny. Only in
    /// a product's tile.
    SumOfPairs,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub combiner: Combiner,
    pub inputs: SmallVec<[ExprId; 2]>,
    /// One for each accumulator. Outside a scan, combining one with itself must not change it.
    pub initial: SmallVec<[ExprId; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    pub buffer: BufferId,
    pub offset: Index,
    pub value: ExprId,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Nest {
    /// Each is at least 2.
    pub extents: Dims,
    pub serial: AxisSet,
    pub mode: Mode,
    pub exprs: Exprs,
    pub reductions: Vec<Reduction>,
    pub stores: Vec<Store>,
}

impl Nest {
    /// Copies `count` elements.
    pub(crate) fn copy(from: BufferId, to: BufferId, element: ElementType, count: usize) -> Self {
        let mut nest = Nest::default();
        let offset = nest.add_axis(count, false);
        let value = nest.exprs.add(Expr::Load(from, offset.clone()), element);
        nest.stores.push(Store { buffer: to, offset, value });
        nest
    }

    /// A coordinate that runs over `0..extent`. One that is always 0 takes no axis.
    pub(crate) fn add_axis(&mut self, extent: usize, serial: bool) -> Index {
        if extent == 1 {
            return Index::default();
        }
        self.serial |= AxisSet::from(serial) << self.extents.len();
        self.extents.push(extent);
        Index::axis(self.extents.len() - 1)
    }

    pub fn all_axes(&self) -> AxisSet {
        (1 << self.extents.len()) - 1
    }

    pub fn parallel(&self) -> AxisSet {
        self.all_axes() & !self.serial
    }

    /// The axes along which a GPU gives each point to threads of its own.
    pub fn spread(&self) -> AxisSet {
        if self.mode == Mode::SortedScatter { self.all_axes() } else { self.parallel() }
    }

    pub fn is_serial(&self, axis: usize) -> bool {
        self.serial >> axis & 1 == 1
    }

    /// The number of points that the given axes span.
    pub fn span(&self, axes: AxisSet) -> usize {
        members(axes & self.all_axes()).fold(1, |count, axis| count.saturating_mul(self.extents[axis]))
    }

    pub fn points(&self) -> usize {
        self.span(self.all_axes())
    }

    /// The row-major position among the points that `axes` span, outermost first.
    pub fn position(&self, axes: impl IntoIterator<Item = usize>) -> Index {
        axes.into_iter()
            .fold(Index::default(), |outer, axis| Index::axis(axis).plus(&outer, self.extents[axis] as i64))
    }

    /// Whether the store waits for the reductions to finish, rather than happening at every point.
    pub fn is_final(&self, store: &Store) -> bool {
        matches!(self.mode, Mode::Reduce | Mode::Product)
            && self.serial != 0
            && store.offset.axes() & self.serial == 0
    }

    /// Whether the last parallel axis is long enough to fill lanes with the reductions' results.
    pub(crate) fn has_rows(&self) -> bool {
        members(self.parallel()).next_back().is_some_and(|axis| self.extents[axis] >= 8)
    }

    pub fn loads(&self) -> impl Iterator<Item = (BufferId, &Index)> {
        self.exprs.iter().filter_map(|(_, typed)| match &typed.expr {
            Expr::Load(buffer, offset) => Some((*buffer, offset)),
            _ => None,
        })
    }

    /// The buffer, offset and element type of each load and store, and whether it is a store.
    pub fn accesses(&self) -> impl Iterator<Item = (BufferId, &Index, ElementType, bool)> {
        let loads = self.exprs.iter().filter_map(|(_, typed)| match &typed.expr {
            Expr::Load(buffer, offset) => Some((*buffer, offset, typed.element, false)),
            _ => None,
        });
        loads.chain(
            self.stores
                .iter()
                .map(|store| (store.buffer, &store.offset, self.exprs[store.value].element, true)),
        )
    }

    pub fn indices(&self) -> impl Iterator<Item = &Index> {
        let stored = self.stores.iter().map(|store| &store.offset);
        self.exprs.iter().filter_map(|(_, typed)| typed.expr.index()).chain(stored)
    }

    /// Whether `new` may take the memory of `old` while this nest writes the one and reads the other.
    pub(crate) fn may_overwrite(&self, old: BufferId, new: BufferId) -> bool {
        let mut stores = self.stores.iter().filter(|store| store.buffer == new);
        let only = stores.next().filter(|_| stores.next().is_none() && !self.mode.scatters());
        self.loads()
            .all(|(buffer, offset)| buffer != old || only.is_some_and(|store| store.offset == *offset))
    }

    /// Roughly how many instructions one point takes.
    pub fn cost(&self) -> usize {
        let combiner = |reduction: &Reduction| match &reduction.combiner {
            Combiner::Region(region) => region.nodes().len(),
            Combiner::Sum | Combiner::SumOfProducts | Combiner::SumOfPairs => 1,
        };
        self.exprs.iter().map(|(id, _)| self.exprs.cost(id)).sum::<usize>()
            + self.reductions.iter().map(combiner).sum::<usize>()
            + self.stores.len()
    }

    /// How many points fit a vector register of `vector_bytes`.
    pub fn lanes(&self, vector_bytes: usize) -> usize {
        let holds_wide = |element| hlox_math::register_kind(element).bits() == 64;
        let works_wide =
            |op: crate::Elementwise, element| hlox_math::widest_kind(&op.op(), element).bits() == 64;
        // What no axis changes is computed as a scalar, so its width does not count.
        let expression = |typed: &Typed| match &typed.expr {
            _ if typed.axes == 0 => false,
            Expr::Apply(op, operands) => {
                holds_wide(typed.element) || works_wide(*op, self.exprs[operands[operands.len() - 1]].element)
            }
            _ => holds_wide(typed.element),
        };
        let combiner = |reduction: &Reduction| {
            let Combiner::Region(region) = &reduction.combiner else { return false };
            let arguments = vec![false; region.parameters().len()];
            let step = |step, operands: &[bool], element| {
                let own = matches!(step, ScalarStep::Apply(op, operand) if works_wide(op, operand));
                own || holds_wide(element) || operands.contains(&true)
            };
            evaluate_scalar(region, &arguments, step).contains(&true)
        };
        let splatted = |&root: &ExprId| holds_wide(self.exprs[root].element);
        let wide = self.exprs.iter().any(|(_, typed)| expression(typed))
            || self.reductions.iter().any(combiner)
            || self.roots().iter().any(splatted)
            || self.needs_wide_indices();
        vector_bytes / if wide { 8 } else { 4 }
    }

    /// Whether some index, doubled for complex numbers, may not fit 32 bits.
    pub fn needs_wide_indices(&self) -> bool {
        let too_wide = |index: &Index| {
            let (low, high) = index.range(&self.extents);
            low.abs().max(high.abs()) >= 1 << 29
        };
        self.indices().any(|index| {
            let mut found = too_wide(index);
            index.for_each_atom(&mut |atom| {
                found |= matches!(atom, Atom::Quotient(dividend, _) | Atom::Remainder(dividend, _) if too_wide(dividend));
            });
            found
        })
    }

    /// The values that are stored or reduced.
    fn roots(&self) -> Vec<ExprId> {
        let reduced =
            self.reductions.iter().flat_map(|reduction| reduction.inputs.iter().chain(&reduction.initial));
        reduced.copied().chain(self.stores.iter().map(|store| store.value)).collect()
    }

    /// Adds the reductions and stores of `other`, whose axis `i` is `axes[i]` here and whose buffers
    /// are renamed by `rename`. Where it loads what this nest stores, it takes the value directly.
    pub(crate) fn absorb(
        &mut self,
        other: &Nest,
        axes: &[Index],
        mut rename: impl FnMut(BufferId) -> BufferId,
    ) {
        let addressing = other.stores.iter().flat_map(|store| store.offset.data());
        let needed = other.exprs.reachable(other.roots().into_iter().chain(addressing));
        let first_accumulator =
            self.reductions.iter().map(|reduction| reduction.initial.len()).sum::<usize>();
        let mut moved: Vec<Option<ExprId>> = vec![None; needed.len()];
        let find = |moved: &[Option<ExprId>], id: ExprId| moved[id.number()].expect("operands come first");
        let translate = |nest: &Nest, moved: &[Option<ExprId>], index: &Index| {
            let clamp = |value, max| nest.exprs.clamp(find(moved, value), max, &nest.extents);
            index.substitute(axes, &nest.extents, &clamp)
        };
        for (id, Typed { expr, element, .. }) in other.exprs.iter().filter(|(id, _)| needed[id.number()]) {
            let index = expr.index().map(|index| translate(self, &moved, index)).unwrap_or_default();
            moved[id.number()] = Some(match expr {
                Expr::Constant(_) => self.exprs.add(expr.clone(), *element),
                Expr::Coordinate(_) => self.exprs.add(Expr::Coordinate(index), *element),
                Expr::Within(_, extent) => self.exprs.within(index, *extent, &self.extents),
                Expr::Previous(buffer, _) => self.exprs.add(Expr::Previous(rename(*buffer), index), *element),
                Expr::Accumulated(number) => {
                    self.exprs.add(Expr::Accumulated(first_accumulator + number), *element)
                }
                Expr::Load(buffer, _) => {
                    let buffer = rename(*buffer);
                    match self.stores.iter().find(|store| store.buffer == buffer && store.offset == index) {
                        Some(store) => store.value,
                        None => self.exprs.add(Expr::Load(buffer, index), *element),
                    }
                }
                Expr::Apply(op, operands) => {
                    let operands: SmallVec<[_; 4]> =
                        operands.iter().map(|&operand| find(&moved, operand)).collect();
                    self.exprs.apply(*op, &operands, *element)
                }
            });
        }
        for Reduction { combiner, inputs, initial } in &other.reductions {
            let [inputs, initial] =
                [inputs, initial].map(|ids| ids.iter().map(|&id| find(&moved, id)).collect());
            self.reductions.push(Reduction { combiner: combiner.clone(), inputs, initial });
        }
        for Store { buffer, offset, value } in &other.stores {
            let offset = translate(self, &moved, offset);
            self.stores.push(Store { buffer: rename(*buffer), offset, value: find(&moved, *value) });
        }
    }

    /// The same work without unused expressions, and with buffers renamed.
    pub(crate) fn renamed(&self, rename: impl FnMut(BufferId) -> BufferId) -> Nest {
        let mut nest =
            Nest { extents: self.extents.clone(), serial: self.serial, mode: self.mode, ..Nest::default() };
        let axes: Vec<_> = (0..self.extents.len()).map(Index::axis).collect();
        nest.absorb(self, &axes, rename);
        nest
    }

    /// The same work over new axes. `define` adds them to the empty nest it is given, and returns
    /// each old axis in terms of them.
    pub(crate) fn reindexed(&self, define: impl FnOnce(&mut Nest) -> Vec<Index>) -> Nest {
        let mut nest = Nest { mode: self.mode, ..Nest::default() };
        let axes = define(&mut nest);
        nest.absorb(self, &axes, |buffer| buffer);
        nest
    }

    /// A nest that stores `value` densely in `buffer`, over `axes` in the order given.
    pub(crate) fn extract(&self, value: ExprId, axes: &[usize], buffer: BufferId) -> Nest {
        let stores = vec![Store { buffer, offset: self.position(axes.iter().copied()), value }];
        Nest { exprs: self.exprs.clone(), stores, ..Nest::default() }.reindexed(|nest| {
            let mut old = vec![Index::default(); self.extents.len()];
            axes.iter().for_each(|&axis| old[axis] = nest.add_axis(self.extents[axis], false));
            old
        })
    }
}
