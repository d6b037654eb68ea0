//! Merges all of a row's sorted tiles in one pass: an item's place is the number of those that precede it,
//! which a search of each tile finds. That is much work, but it has little waiting and one launch.

use hlox_kernel::Value;

use super::Problem;
use super::emitter::{Emitter, Scratch, Sink, Source};
use super::item::Item;
use super::tile::Tiling;
use crate::routine::RoutineKernel;

const THREADS: usize = 128;
/// How many tiles a thread searches side by side, to wait for their loads together.
const MOST_SEARCHES: usize = 8;

/// The kernel, and its number of blocks.
pub fn kernel(problem: &Problem, tiling: &Tiling) -> (RoutineKernel, usize) {
    let mut e = Emitter::new(problem);
    let (length, size) = (problem.length, tiling.size());
    let (row, stretch) = e.divide(e.block, length.div_ceil(THREADS));
    let position = e.scaled(stretch, THREADS, e.thread);
    let slot = e.slot(row, position, length);
    let item = e.read(Source::Items, slot, length);
    let (item, items) = (distinct(&e, item, position), e.row_of_items(Scratch::Read, row, length));

    let batches = tiling.tiles.div_ceil(MOST_SEARCHES);
    let (searches, none) = (tiling.tiles.div_ceil(batches), e.number(0));
    let rank = e.count(batches, vec![none], |e, batch, rank| {
        let starts: Vec<_> =
            (0..searches).map(|tile| e.scaled(batch, searches * size, tile * size)).collect();
        let found = e.count(size.ilog2() as usize + 1, vec![none; searches], |e, step, known| {
            let further = e.shift_right(1_usize << size.ilog2(), step);
            let refine = |(&start, known): (&Value, Value)| {
                let guess = e.add(known, further);
                let holds = has_preceding(e, (items, size), start, guess, &item);
                e.select(holds, guess, known)
            };
            starts.iter().zip(known).map(refine).collect()
        });
        vec![found.into_iter().fold(rank[0], |sum, count| e.add(sum, count))]
    });

    let place = e.select(slot.exists, rank[0], length);
    let slot = e.slot(row, place, problem.kept);
    e.write(Sink::Results, &[(slot, item)], length);
    (e.finish(THREADS, 0), problem.rows * length.div_ceil(THREADS))
}

/// Whether `count` items of the tile of `size` that starts at `start` precede `item`.
fn has_preceding(
    e: &mut Emitter,
    (items, size): (Value, usize),
    start: Value,
    count: Value,
    item: &Item,
) -> Value {
    let end = e.add(start, count);
    let (is_in_tile, is_in_row) = (e.is_at_most(count, size), e.is_at_most(end, e.problem.length));
    let (exists, last) = (e.and(is_in_tile, is_in_row), e.subtract(end, 1));
    let index = e.select(exists, last, 0);
    let other = e.load_item(items, index, 0);
    let other = distinct(e, other, index);
    let precedes = e.precedes(&other, item);
    e.and(exists, precedes)
}

/// The item at `index`, made unlike all others, so that no two get one place.
fn distinct(e: &Emitter, mut item: Item, index: Value) -> Item {
    item.extend((!e.problem.layout.has_position()).then_some(index));
    item
}
