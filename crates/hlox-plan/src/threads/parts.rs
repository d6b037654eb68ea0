//! Divides a long serial axis among blocks, where the parallel points alone would leave most idle.

use hlox_ir::{BinaryOp, Dims, MAX_ELEMENTS};

use super::{FULL_THREADS, MULTIPROCESSORS, Staging, Threads};
use crate::task::{Buffer, Buffers};
use crate::{Combiner, Expr, Index, Mode, Nest, Store, members, partials};

/// A second launch takes as long as one block does for this many instructions.
const MIN_DIVIDED_WORK: usize = 1 << 17;
/// The least serial points of a part: along the threads, across them, and of a product.
const MIN_ALONG: usize = 2048;
const MIN_ACROSS: usize = 64;
pub(super) const MIN_DEPTH: usize = 256;
/// Longer sums by one thread lose accuracy.
const MAX_TERMS: usize = 1 << 14;
/// Parts are multiples of this, so that each starts on a whole vector.
const GRAIN: usize = 32;
/// How many counts of parts are tried for one that divides an axis evenly.
const MAX_TRIES: usize = 1 << 16;

/// Nests to run in turn, each with the whole length of its parts if the last is short.
pub(super) fn divide(
    nest: &Nest,
    threads: &Threads,
    buffers: &mut Buffers,
) -> Option<Vec<(Nest, Option<usize>)>> {
    let (rows, length) = (nest.span(nest.parallel()), nest.span(nest.serial));
    let (wanted, least) = match &threads.staging {
        Staging::Product(_) => (3 * MULTIPROCESSORS / threads.units(nest), MIN_DEPTH),
        _ if threads.is_along_serial(nest) => (FULL_THREADS / 256 / rows, MIN_ALONG),
        _ if nest.mode == Mode::Scan => (FULL_THREADS * threads.width / 4 / rows, MIN_ACROSS / 2),
        _ => (FULL_THREADS * threads.width / 8 / rows.max(32), MIN_ACROSS),
    };
    let is_shared = threads.is_along_serial(nest) && threads.staging == Staging::None;
    let parts = wanted.min(length / least).max(if is_shared { 0 } else { length / MAX_TERMS });
    let parts = parts.min(MAX_ELEMENTS / rows.max(1));
    let fewest = if threads.staging != Staging::None && length >= 4 * MIN_DEPTH { 2 } else { 4 };
    if parts < fewest || nest.points().saturating_mul(nest.cost()) < MIN_DIVIDED_WORK {
        return None;
    }
    match nest.mode {
        Mode::Reduce | Mode::Product => Some(reduction(nest, &Cut::of(nest, parts), buffers).into()),
        Mode::Scan => scan(nest, &Cut::of(nest, parts), buffers),
        Mode::Scatter | Mode::SortedScatter | Mode::AtomicScatter => None,
    }
}

/// How the serial points are divided.
struct Cut {
    /// The axis that is cut evenly. Without one, the serial axes are taken as one.
    axis: Option<usize>,
    parts: usize,
    length: usize,
    /// The sum of the parts' lengths, if the last is short.
    whole: Option<usize>,
}

impl Cut {
    fn of(nest: &Nest, wanted: usize) -> Self {
        let even = |axis: usize| {
            let extent = nest.extents[axis];
            let grain = if nest.serial >> axis == 1 { GRAIN } else { 1 };
            let divides = |parts: &usize| extent.is_multiple_of(parts * grain);
            let parts = (wanted / 2 + 1..=wanted).rev().take(MAX_TRIES).find(divides)?;
            Some(Self { axis: Some(axis), parts, length: extent / parts, whole: None })
        };
        members(nest.serial).find_map(even).unwrap_or_else(|| {
            let whole = nest.span(nest.serial);
            let length = whole.div_ceil(wanted).next_multiple_of(GRAIN);
            Self { axis: None, parts: whole.div_ceil(length), length, whole: Some(whole) }
        })
    }

    /// The same work with a first axis that counts the parts.
    fn apply(&self, nest: &Nest) -> Nest {
        nest.reindexed(|divided| {
            let part = divided.add_axis(self.parts, false);
            let mut old = vec![Index::default(); nest.extents.len()];
            for axis in members(nest.all_axes()).filter(|&axis| self.axis.is_some() || !nest.is_serial(axis))
            {
                old[axis] = match self.axis == Some(axis) {
                    true => divided.add_axis(self.length, true).plus(&part, self.length as i64),
                    false => divided.add_axis(nest.extents[axis], nest.is_serial(axis)),
                };
            }
            if self.axis.is_none() {
                let dims: Dims = members(nest.serial).map(|axis| nest.extents[axis]).collect();
                let position = divided.add_axis(self.length, true).plus(&part, self.length as i64);
                members(nest.serial)
                    .zip(position.delinearize(&dims, &divided.extents))
                    .for_each(|(axis, at)| old[axis] = at);
            }
            old
        })
    }
}

fn reduction(nest: &Nest, cut: &Cut, buffers: &mut Buffers) -> [(Nest, Option<usize>); 2] {
    let (mut whole, rows) = (nest.clone(), nest.span(nest.parallel()));
    let combining = partials::store_partials(&mut whole, cut.parts, buffers);
    let mut divided = cut.apply(&whole);
    for (store, _) in divided.stores.iter_mut().zip(&whole.stores).filter(|(_, old)| whole.is_final(old)) {
        store.offset = store.offset.clone().plus(&Index::axis(0), rows as i64);
    }
    [(divided, cut.whole), (combining, None)]
}

/// Reduces each part, scans the totals, and then scans each part from the total before it.
fn scan(nest: &Nest, cut: &Cut, buffers: &mut Buffers) -> Option<Vec<(Nest, Option<usize>)>> {
    use BinaryOp::*;
    let reduction = nest.reductions.first().filter(|_| nest.reductions.len() == 1)?;
    let Combiner::Region(region) = &reduction.combiner else { return None };
    region.sole_op().filter(|op| matches!(op, Add | Multiply | Maximum | Minimum | And | Or | Xor))?;
    let element = nest.exprs[reduction.initial[0]].element;
    let rows = nest.span(nest.parallel());
    let [totals, running] = [(); 2].map(|()| buffers.push(Buffer::fresh(element, cut.parts * rows)));

    let mut last = cut.apply(nest);
    let position = last.position(members(last.parallel()));
    let mut first = Nest { mode: Mode::Reduce, ..last.clone() };
    let value = first.exprs.add(Expr::Accumulated(0), element);
    first.stores = vec![Store { buffer: totals, offset: position.clone(), value }];

    let mut middle = Nest { mode: Mode::Scan, ..Nest::default() };
    let part = middle.add_axis(cut.parts, true);
    let offset = middle.add_axis(rows, false).plus(&part, rows as i64);
    let initial = &nest.exprs[reduction.initial[0]].expr;
    matches!(initial, Expr::Constant(_)).then_some(())?;
    middle.reductions.push(crate::Reduction {
        combiner: reduction.combiner.clone(),
        inputs: [middle.exprs.add(Expr::Load(totals, offset.clone()), element)].into_iter().collect(),
        initial: [middle.exprs.add(initial.clone(), element)].into_iter().collect(),
    });
    let value = middle.exprs.add(Expr::Accumulated(0), element);
    middle.stores.push(Store { buffer: running, offset, value });

    let has_earlier = last.exprs.within(Index::axis(0).affine(1, -1), cut.parts as i64, &last.extents);
    let earlier = last.exprs.add(Expr::Load(running, position.affine(1, -(rows as i64))), element);
    last.reductions[0].initial[0] = last.exprs.select(has_earlier, earlier, last.reductions[0].initial[0]);
    Some(vec![(first.renamed(|buffer| buffer), cut.whole), (middle, None), (last, cut.whole)])
}
