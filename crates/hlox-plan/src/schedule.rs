//! Chooses how each nest uses vectors, by a rough count of cycles.
//!
//! Any axis may go in the lanes. An array that is awkward to read along the best one is first
//! copied into a better layout, if it is small beside the nest or can be transposed by blocks.

use hlox_ir::ElementType;
use smallvec::SmallVec;

use crate::product::{self, Product};
use crate::task::{Buffer, Buffers};
use crate::{
    Atom, AxisSet, BufferId, Expr, ExprId, Index, Mode, Nest, Target, Threads, members, pairs, partials,
};

/// A whole axis of up to this many vectors is one step, so that its lanes' indices are constants.
const MAX_UNROLLED_VECTORS: usize = 4;
const CALL_CYCLES: f64 = 20.0;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Schedule {
    Scalar,
    /// Loops, with this axis in the lanes.
    Vector(usize),
    /// A plain copy in square blocks, which is read along one axis and written along another.
    Transpose {
        read: usize,
        write: usize,
    },
    Product(Box<Product>),
    /// The one schedule of a GPU.
    Threads(Threads),
}

pub(crate) struct Scheduled {
    pub nest: Nest,
    pub schedule: Schedule,
    pub cycles: f64,
}

/// The starts of the fewest runs of `width` consecutive offsets that hold all of `offsets`.
pub fn windows(offsets: impl IntoIterator<Item = i64>, width: usize) -> SmallVec<[i64; 8]> {
    let mut sorted: SmallVec<[i64; 32]> = offsets.into_iter().collect();
    sorted.sort_unstable();
    let mut starts = SmallVec::<[i64; 8]>::new();
    for offset in sorted {
        if starts.last().is_none_or(|&start| offset >= start + width as i64) {
            starts.push(offset);
        }
    }
    starts
}

/// The cycles that one vector's access takes beyond those of a contiguous one.
pub(crate) fn access_penalty(nest: &Nest, offset: &Index, axis: usize, lanes: usize) -> f64 {
    if matches!(offset.stride(axis), Some(0 | 1)) {
        return 0.0;
    }
    let active = lanes.min(nest.extents[axis]);
    let is_unrolled = nest.extents[axis] <= MAX_UNROLLED_VECTORS * lanes;
    let step = nest.period(axis, lanes).unwrap_or(lanes) as i64;
    let mut is_pattern = true;
    offset.for_each_atom(&mut |atom| {
        is_pattern &= match atom {
            _ if atom.axes() >> axis & 1 == 0 => true,
            Atom::Axis(_) => true,
            Atom::Quotient(_, divisor) | Atom::Remainder(_, divisor) => {
                atom.axes() == 1 << axis && (is_unrolled || step % divisor == 0)
            }
            Atom::Clamped { .. } => false,
        }
    });
    let gather = 6.0 + 1.5 * active as f64;
    if !is_pattern {
        let (low, high) = offset.range(&nest.extents);
        return gather.min(0.6 * (high - low) as f64);
    }
    gather.min(1.25 * windows((0..active).map(|lane| offset.along(axis, lane as i64)), lanes).len() as f64)
}

/// The cycles for each vector of a square that is transposed.
pub(crate) fn transpose_cycles(lanes: usize) -> f64 {
    (0.75 * lanes as f64).min(5.0)
}

/// The axis along which `offset` is contiguous, if blocks of it and `axis` are worth transposing.
pub(crate) fn transposable(nest: &Nest, offset: &Index, axis: usize) -> Option<usize> {
    let is_long = |own: usize| nest.extents[own] >= 4;
    let read =
        members(nest.all_axes()).find(|&own| own != axis && offset.stride(own) == Some(1) && is_long(own))?;
    let (low, _) = offset.range(&nest.extents);
    (is_long(axis) && low >= 0).then_some(read)
}

/// The cycles that all of a nest's stores, or only its final ones, spend on scattered lanes.
pub(crate) fn store_penalty(nest: &Nest, axis: usize, lanes: usize, is_final: bool) -> f64 {
    let stores = nest.stores.iter().filter(|store| nest.is_final(store) == is_final);
    stores.map(|store| 2.0 * access_penalty(nest, &store.offset, axis, lanes)).sum()
}

struct Choice {
    schedule: Schedule,
    cycles: f64,
    /// Loads to copy first, with the vector axis last.
    relaid: SmallVec<[ExprId; 2]>,
}

fn scalar(nest: &Nest, cost: f64) -> Choice {
    // A serial chain waits for each step's result.
    let latency = if nest.reductions.is_empty() { 0.0 } else { 1.0 };
    Choice {
        schedule: Schedule::Scalar,
        cycles: nest.points() as f64 * (0.5 * cost + latency),
        relaid: SmallVec::new(),
    }
}

/// The load that is all that the nest stores, if it only moves elements.
fn copied_load(nest: &Nest) -> Option<(BufferId, &Index)> {
    match (&nest.stores[..], nest.serial) {
        ([store], 0) => match &nest.exprs[store.value].expr {
            Expr::Load(buffer, offset) => Some((*buffer, offset)),
            _ => None,
        },
        _ => None,
    }
}

fn vector(nest: &Nest, axis: usize, lanes: usize, cost: f64) -> Option<Choice> {
    let is_serial = nest.is_serial(axis);
    if nest.mode == Mode::Scatter && is_serial {
        let is_distinct = nest.stores[0].offset.stride(axis).is_some_and(|stride| stride != 0);
        (is_distinct && nest.serial >> axis == 1).then_some(())?;
    }
    let extent = nest.extents[axis];
    let share = extent.div_ceil(lanes) as f64 / extent as f64;
    let vectors_over = |axes: u64| nest.span(axes | 1 << axis) as f64 * share;
    let vectors = vectors_over(nest.all_axes());
    let accumulators = nest.reductions.iter().map(|reduction| reduction.initial.len()).sum::<usize>() as f64;
    let mut cycles = vectors * (0.5 * cost + store_penalty(nest, axis, lanes, false));
    cycles += match (nest.mode, is_serial) {
        (Mode::Scan, true) => vectors * 8.0 * accumulators,
        (_, true) => {
            nest.span(nest.parallel()) as f64 * accumulators * if nest.has_rows() { 3.0 } else { 8.0 }
        }
        (_, false) => vectors_over(nest.parallel()) * store_penalty(nest, axis, lanes, true),
    };
    if !extent.is_multiple_of(lanes) {
        cycles += (nest.points() / extent) as f64;
    }
    let mut relaid = SmallVec::new();
    for (id, typed) in nest.exprs.iter() {
        let (Expr::Load(_, offset) | Expr::Previous(_, offset)) = &typed.expr else { continue };
        let penalty = access_penalty(nest, offset, axis, lanes);
        let direct = penalty * vectors;
        let copy = if transposable(nest, offset, axis).is_some() {
            penalty.min(transpose_cycles(lanes))
        } else {
            penalty
        };
        let indirect = 2.0 * CALL_CYCLES + (copy + 2.0) * vectors_over(typed.axes);
        if indirect < direct && typed.axes & !nest.all_axes() == 0 && copied_load(nest).is_none() {
            relaid.push(id);
            cycles += indirect;
        } else {
            cycles += direct;
        }
    }
    Some(Choice { schedule: Schedule::Vector(axis), cycles, relaid })
}

fn transpose(nest: &Nest, lanes: usize, buffers: &Buffers) -> Option<Choice> {
    let (buffer, offset) = copied_load(nest)?;
    let write = members(nest.all_axes()).find(|&axis| nest.stores[0].offset.stride(axis) == Some(1))?;
    let read = transposable(nest, offset, write)?;
    let is_inside = offset.range(&nest.extents).1 < buffers[buffer].count as i64;

    let blocks = |axis: usize| nest.extents[axis].div_ceil(lanes);
    let vectors = nest.span(!(1 << read | 1 << write)) * blocks(read) * blocks(write) * lanes;
    let cycles = vectors as f64 * transpose_cycles(lanes) * 0.8;
    let choice = Choice { schedule: Schedule::Transpose { read, write }, cycles, relaid: SmallVec::new() };
    (is_inside && !nest.exprs[nest.stores[0].value].element.is_complex()).then_some(choice)
}

fn best_loops(nest: &Nest, lanes: usize, buffers: &Buffers) -> Choice {
    let cost = nest.cost() as f64;
    let vectors = members(nest.all_axes()).rev().filter_map(|axis| vector(nest, axis, lanes, cost));
    let others = vectors.chain(transpose(nest, lanes, buffers));
    others.fold(scalar(nest, cost), |best, other| if other.cycles < best.cycles { other } else { best })
}

/// The axes that may fill the lanes better as one: all of a tiny nest, or a short last axis with
/// the one before it.
fn flattening(nest: &Nest, lanes: usize) -> Option<AxisSet> {
    let mut from_last = members(nest.parallel()).rev();
    let (last, before) = (from_last.next()?, from_last.next().filter(|_| nest.mode == Mode::Reduce)?);
    if nest.span(nest.parallel()) <= MAX_UNROLLED_VECTORS * lanes {
        return Some(nest.parallel());
    }
    (nest.extents[last] < lanes && nest.serial == 0).then_some(1 << last | 1 << before)
}

/// A copy with the axes that are contiguous in its source as one, and those that are in its
/// destination as another, each long enough to fill a block.
fn as_matrices(nest: &Nest, lanes: usize) -> Option<Nest> {
    let (_, source) = copied_load(nest)?;
    let mut taken = 0;
    let mut run = |offset: &Index| {
        let (mut axes, mut length) = (Vec::new(), 1);
        while let Some(axis) =
            members(nest.all_axes() & !taken).find(|&axis| offset.stride(axis) == Some(length as i64))
        {
            (taken, length) = (taken | 1 << axis, length * nest.extents[axis]);
            axes.insert(0, axis);
            if length >= lanes {
                break;
            }
        }
        axes
    };
    let (read, write) = (run(source), run(&nest.stores[0].offset));
    (read.len().min(write.len()) > 0 && read.len() + write.len() > 2).then_some(())?;
    let order: Vec<_> = members(nest.all_axes() & !taken).chain(read.clone()).chain(write.clone()).collect();
    let last = |count: usize, rank: usize| ((1 << count) - 1) << (rank - count);
    let nest = nest.permuted(&order).flattened(last(write.len(), order.len()));
    Some(nest.flattened(last(read.len(), nest.extents.len() - 1)))
}

/// A copy of complex numbers that fit 64 bits moves them whole.
fn without_parts(mut nest: Nest) -> Nest {
    let value = nest.stores[0].value;
    if copied_load(&nest).is_some() && nest.exprs[value].element == ElementType::C64 && nest.points() > 1 {
        nest.stores[0].value = nest.exprs.add(nest.exprs[value].expr.clone(), ElementType::U64);
        nest = nest.renamed(|buffer| buffer);
    }
    nest
}

pub(crate) struct Scheduler<'a> {
    pub target: &'a Target,
    pub buffers: &'a mut Buffers,
    /// In an order in which they can run.
    pub scheduled: Vec<Scheduled>,
}

impl Scheduler<'_> {
    pub fn add(&mut self, nest: Nest) {
        let mut nest = without_parts(nest);
        let lanes = nest.lanes(self.target.vector_bytes);
        let mut best = best_loops(&nest, lanes, self.buffers);
        if nest.mode == Mode::Product {
            match product::choose(&nest, self.target).filter(|(_, cycles)| *cycles < best.cycles) {
                Some((product, cycles)) => {
                    return match partials::split_depth(&nest, self.buffers) {
                        Some(nests) => nests.into_iter().for_each(|nest| self.add(nest)),
                        None => self.add_product(nest, product, cycles),
                    };
                }
                None => nest.mode = Mode::Reduce,
            }
        }
        let flat = flattening(&nest, lanes).map(|axes| nest.flattened(axes));
        for flat in flat.into_iter().chain(as_matrices(&nest, lanes)) {
            let choice = best_loops(&flat, lanes, self.buffers);
            if choice.cycles < best.cycles {
                (nest, best) = (flat, choice);
            }
        }
        if let Schedule::Vector(axis) = best.schedule {
            let order = |nest: &Nest, load: ExprId| {
                members(nest.exprs[load].axes & !(1 << axis)).chain([axis]).collect()
            };
            nest = self.precompute(nest, &best.relaid, order);
        }
        self.scheduled.push(Scheduled { nest, schedule: best.schedule, cycles: best.cycles });
    }

    fn add_product(&mut self, mut nest: Nest, mut product: Product, mut cycles: f64) {
        if self.target.multiplies_pairs
            && let Some((paired, searches)) = pairs::in_pairs(&nest, self.buffers)
            && let Some(choice) = product::choose(&paired, self.target).filter(|choice| choice.1 < cycles)
        {
            searches.into_iter().for_each(|search| self.add(search));
            (nest, (product, cycles)) = (paired, choice);
        }
        if let Some(factor) = product.awkward_row_factor(&nest) {
            let order = |nest: &Nest, factor: ExprId| {
                let axes = nest.exprs[factor].axes;
                members(axes & nest.parallel()).chain(members(axes & nest.serial)).collect()
            };
            nest = self.precompute(nest, &[factor], order);
        }
        product.choose_blocks(&nest, self.target);
        self.scheduled.push(Scheduled { nest, schedule: Schedule::Product(Box::new(product)), cycles });
    }

    /// Has other nests store `values`, with their axes in the given order, for this one to load.
    fn precompute(
        &mut self,
        mut nest: Nest,
        values: &[ExprId],
        order: impl Fn(&Nest, ExprId) -> Vec<usize>,
    ) -> Nest {
        for &value in values {
            let axes = order(&nest, value);
            let buffer = self
                .buffers
                .push(Buffer::fresh(nest.exprs[value].element, nest.span(nest.exprs[value].axes)));
            self.add(nest.extract(value, &axes, buffer).coalesced());
            nest.exprs.replace(value, Expr::Load(buffer, nest.position(axes)));
        }
        if values.is_empty() { nest } else { nest.renamed(|buffer| buffer) }
    }
}
