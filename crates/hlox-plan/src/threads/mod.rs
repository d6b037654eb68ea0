//! Chooses how each nest uses a GPU's threads.
//!
//! A task is one block's work: a range of the nest's parallel points, in row-major order. The axes
//! are ordered so that neighbouring threads touch neighbouring memory. A long reduction or scan with
//! too few rows to fill the GPU is divided into parts.

mod parts;
mod product;
mod tasks;

use hlox_ir::{Dims, ElementType};

pub use self::product::{Matrices, allows_tf32, matrix_element};
pub(crate) use self::product::{has_rough_factors, is_tiled};
pub(crate) use self::tasks::{choose_tile, fit_shared_memory, row_axes, shares_rows};
use crate::schedule::Scheduled;
use crate::task::Buffers;
use crate::{AxisSet, Expr, ExprId, Index, Mode, Nest, Schedule, Typed, members};

/// The multiprocessors of a large GPU. A smaller one is then merely full sooner.
pub const MULTIPROCESSORS: usize = 128;
/// The threads that it takes to hide the latency of memory.
const FULL_THREADS: usize = MULTIPROCESSORS * 1024;
/// The most that one thread loads or stores at once.
pub const VECTOR_BYTES: usize = 16;
/// Memory moves in pieces of this size, however little of one is wanted.
const SECTOR_BYTES: f64 = 32.0;
/// Instructions in the points that a thread takes at once. More only lengthen the assembly.
const MAX_RUN_COST: usize = 256;
/// A smaller array stays in the first-level cache, in whatever order it is read.
const MIN_TRANSPOSED_POINTS: usize = 1 << 13;
/// The side of the square that a block transposes.
pub const TRANSPOSED_SIDE: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Threads {
    /// The axis that neighbouring threads go along. It is the last of its kind.
    pub axis: Option<usize>,
    /// How many consecutive points of it a thread may take at once. It divides the extent.
    pub width: usize,
    /// If set, axis 0 counts parts of the one serial axis, and all parts together are this long.
    pub whole: Option<usize>,
    pub staging: Staging,
}

/// What a task passes through shared memory. With any, a task is a tile of its own shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Staging {
    #[default]
    None,
    /// These loads are contiguous along the last axis but one, and are turned in squares.
    Transpose(Vec<ExprId>),
    Product(Matrices),
}

impl Threads {
    /// What tasks divide: tiles if there are any, and else parallel points.
    pub fn units(&self, nest: &Nest) -> usize {
        match &self.staging {
            Staging::None => nest.span(nest.spread()),
            Staging::Transpose(_) => {
                let (outer, sides) = nest.extents.split_at(nest.extents.len() - 2);
                let squares = sides.iter().map(|side| side.div_ceil(TRANSPOSED_SIDE));
                outer.iter().copied().chain(squares).product()
            }
            Staging::Product(matrices) => matrices.tiles(nest).iter().product(),
        }
    }

    pub fn is_along_serial(&self, nest: &Nest) -> bool {
        self.axis.is_some_and(|axis| nest.is_serial(axis))
    }
}

/// Gives the nests that do the work of `nest`, in an order in which they can run.
pub(crate) fn schedule(nest: Nest, buffers: &mut Buffers) -> Vec<Scheduled> {
    let mut nest = in_memory_order(moving_bits(nest));
    if nest.mode == Mode::Product && !is_tiled(&nest) {
        nest.mode = Mode::Reduce;
    }
    let threads = choose(&mut nest);
    let Some(parts) = parts::divide(&nest, &threads, buffers) else { return vec![scheduled(nest, threads)] };
    let each = |(mut nest, whole): (Nest, Option<usize>)| {
        // The axis that counts parts must stay first, and the others are in order already.
        if whole.is_none() {
            nest = in_memory_order(nest);
        }
        let threads = Threads { whole, ..choose_in_order(&nest, whole) };
        scheduled(nest, threads)
    };
    parts.into_iter().map(each).collect()
}

pub(crate) fn in_one_block(mut nest: Nest) -> Scheduled {
    nest.mode = if nest.mode == Mode::Product { Mode::Reduce } else { nest.mode };
    let nest = in_memory_order(moving_bits(nest));
    let threads = choose_in_order(&nest, None);
    scheduled(nest, threads)
}

/// Instructions and bytes of memory together: a block gets through about as many of either in a cycle.
pub fn work(nest: &Nest) -> f64 {
    let bytes = accesses(nest).map(|(offset, bytes)| nest.span(offset.axes()) as f64 * bytes as f64);
    nest.points() as f64 * nest.cost() as f64 + bytes.sum::<f64>()
}

fn scheduled(nest: Nest, threads: Threads) -> Scheduled {
    Scheduled { cycles: work(&nest), nest, schedule: Schedule::Threads(threads) }
}

/// Narrow floats that are only moved go as integers, which is less work and keeps a NaN's bits.
fn moving_bits(mut nest: Nest) -> Nest {
    let count = nest.exprs.count();
    for store in &mut nest.stores {
        let Typed { expr: load @ Expr::Load(..), element, .. } = nest.exprs[store.value].clone() else {
            continue;
        };
        if element.is_float() && element.bytes() < 4 {
            store.value =
                nest.exprs.add(load, if element.bytes() == 2 { ElementType::U16 } else { ElementType::U8 });
        }
    }
    if nest.exprs.count() == count { nest } else { nest.renamed(|buffer| buffer) }
}

/// The offset of each load and store, and the size of its elements.
fn accesses(nest: &Nest) -> impl Iterator<Item = (&Index, usize)> {
    nest.accesses().map(|(_, offset, element, _)| (offset, element.bytes()))
}

/// The bytes that move if neighbouring threads go along `axis`.
fn traffic(nest: &Nest, axis: usize) -> f64 {
    let moved = |(offset, bytes): (&Index, usize)| {
        // A division mostly keeps neighbours together, and data may or may not.
        let stride = offset.stride(axis).map_or(2, i64::unsigned_abs).max(1);
        nest.span(offset.axes()) as f64 * SECTOR_BYTES.min(stride as f64 * bytes as f64)
    };
    accesses(nest).map(moved).sum()
}

/// The last axis of those in `axes` that move the least.
fn best_axis(nest: &Nest, axes: AxisSet) -> Option<usize> {
    members(axes).rev().min_by(|&a, &b| traffic(nest, a).total_cmp(&traffic(nest, b)))
}

/// The nest with `axes` last, in that order.
fn with_last(nest: Nest, axes: &[usize]) -> Nest {
    let order: Dims =
        (0..nest.extents.len()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
    if order.is_sorted() { nest } else { nest.permuted(&order) }
}

/// Makes the best axis of each kind its last. Updates and a product's axes keep their order.
fn in_memory_order(mut nest: Nest) -> Nest {
    for is_serial in [false, true] {
        let kind = if is_serial { nest.serial } else { nest.parallel() };
        let is_free = !(is_serial && nest.mode.scatters() || is_tiled(&nest));
        if let Some(axis) = best_axis(&nest, kind).filter(|&axis| is_free && kind >> axis > 1) {
            nest = with_last(nest, &[axis]);
        }
    }
    nest
}

fn choose(nest: &mut Nest) -> Threads {
    let Some([read, write]) = transposed_axes(nest) else { return choose_in_order(nest, None) };
    *nest = with_last(std::mem::take(nest), &[read, write]);
    let write = nest.extents.len() - 1;
    let staging = Staging::Transpose(turned_loads(nest, write - 1, write));
    Threads { axis: Some(write), width: 1, whole: None, staging }
}

fn choose_in_order(nest: &Nest, whole: Option<usize>) -> Threads {
    let last = |axes: AxisSet| members(axes).next_back().map_or(0, |axis| 1 << axis);
    let serial = if nest.mode.scatters() { 0 } else { last(nest.serial) };
    let axis = best_axis(nest, last(nest.parallel()) | serial);
    let width = axis.map_or(1, |axis| width(nest, axis, whole.filter(|_| nest.is_serial(axis))));
    let staging = if is_tiled(nest) { Staging::Product(Matrices::choose(nest)) } else { Staging::None };
    Threads { axis, width, whole, staging }
}

/// The points that make a vector of the widest contiguous access, if threads are plentiful even so.
fn width(nest: &Nest, axis: usize, whole: Option<usize>) -> usize {
    let contiguous = accesses(nest).filter(|(offset, _)| offset.stride(axis) == Some(1));
    let widest = contiguous.map(|(_, bytes)| bytes).max().filter(|_| !nest.mode.scatters());
    let points = if nest.is_serial(axis) { usize::MAX } else { nest.points() };
    let fits = |width: &usize| {
        widest.is_some_and(|bytes| width * bytes <= VECTOR_BYTES)
            && (nest.extents[axis] | whole.unwrap_or(0)).is_multiple_of(*width)
            && width * nest.cost() <= MAX_RUN_COST
            && points / width >= 256
    };
    [8, 4, 2].into_iter().find(fits).unwrap_or(1)
}

/// For a large map: an axis along which it reads, and the other along which it writes.
fn transposed_axes(nest: &Nest) -> Option<[usize; 2]> {
    let is_long = |&axis: &usize| nest.extents[axis] >= TRANSPOSED_SIDE / 2;
    let long = || members(nest.all_axes()).filter(is_long);
    if nest.serial != 0 || nest.mode != Mode::Reduce || nest.points() < MIN_TRANSPOSED_POINTS {
        return None;
    }
    let write = long().find(|&axis| nest.stores[0].offset.stride(axis) == Some(1))?;
    let read = long().find(|&read| read != write && !turned_loads(nest, read, write).is_empty())?;
    Some([read, write])
}

fn turned_loads(nest: &Nest, read: usize, write: usize) -> Vec<ExprId> {
    const MAX_SQUARES: usize = 4;
    let is_turned = |offset: &Index| {
        offset.stride(read) == Some(1) && offset.stride(write).is_some_and(|stride| stride.abs() >= 8)
    };
    let loads =
        nest.exprs.iter().filter(|(_, typed)| matches!(&typed.expr, Expr::Load(_, at) if is_turned(at)));
    loads.map(|(id, _)| id).take(MAX_SQUARES).collect()
}
