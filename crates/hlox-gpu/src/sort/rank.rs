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
        let tile = |number| Tile::new(e, tiling, items, batch, [searches, number]);
        let tiles: Vec<_> = (0..searches).map(tile).collect();
        let found = e.count(size.ilog2() as usize + 1, vec![none; searches], |e, step, known| {
            let further = e.shift_right(1_usize << size.ilog2(), step);
            tiles.iter().zip(known).map(|(tile, known)| tile.refine(e, known, further, &item)).collect()
        });
        let add = |sum, (tile, count): (&Tile, Value)| {
            let count = e.select(tile.exists, count, 0);
            e.add(sum, count)
        };
        vec![tiles.iter().zip(found).fold(rank[0], add)]
    });

    let place = e.select(slot.exists, rank[0], length);
    let slot = e.slot(row, place, problem.kept);
    e.write(Sink::Results, &[(slot, item)], length);
    (e.finish(THREADS, 0), problem.rows * length.div_ceil(THREADS))
}

/// A tile to search. One past the row's end is searched as the last is, so that no step needs a test.
struct Tile {
    exists: Value,
    start: Value,
    length: Value,
    items: Value,
}

impl Tile {
    /// That one in a batch of `count`.
    fn new(e: &mut Emitter, tiling: &Tiling, row: Value, batch: Value, [count, number]: [usize; 2]) -> Self {
        let number = e.scaled(batch, count, number);
        let (exists, number) = (e.is_below(number, tiling.tiles), e.min(number, tiling.tiles - 1));
        let start = e.multiply(number, tiling.size());
        let rest = e.subtract(e.problem.length, start);
        Self { exists, start, length: e.min(rest, tiling.size()), items: e.item_address(row, start) }
    }

    /// Given that `known` of its items precede `item`, tries whether `further` more do.
    fn refine(&self, e: &mut Emitter, known: Value, further: Value, item: &Item) -> Value {
        let guess = e.add(known, further);
        let guess = e.min(guess, self.length);
        let last = e.subtract(guess, 1);
        let (other, index) = (e.load_item(self.items, last, 0), e.add(self.start, last));
        let other = distinct(e, other, index);
        let precedes = e.precedes(&other, item);
        e.select(precedes, guess, known)
    }
}

/// The item at `index`, made unlike all others, so that no two get one place.
fn distinct(e: &Emitter, mut item: Item, index: Value) -> Item {
    item.extend((!e.problem.layout.has_position()).then_some(index));
    item
}
