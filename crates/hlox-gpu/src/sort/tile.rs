//! Sorts tiles in shared memory. Each thread sorts a few items in registers, and rounds of merges then
//! double the sorted runs. One block takes several small tiles.

use hlox_kernel::{BinaryOp, Value};

use super::emitter::{Emitter, Sink, Source};
use super::item::Item;
use super::merge::Runs;
use super::operands::Slot;
use super::{LEAST_SHRINKAGE, Problem};
use crate::MAX_SHARED_BYTES;
use crate::routine::RoutineKernel;
use crate::thread::Thread;

const LEAST_THREADS: usize = 128;
const MOST_THREADS: usize = 1024;

/// How rows of `length` items are cut into tiles.
pub struct Tiling {
    length: usize,
    /// In each row.
    pub tiles: usize,
    /// For each tile: a power of two.
    pub threads: usize,
    /// Odd, so that neighbouring threads' items start in different banks of shared memory.
    pub per_thread: usize,
    /// How many of a sorted tile's items are wanted.
    pub kept: usize,
}

impl Tiling {
    pub fn new(problem: &Problem, length: usize) -> Self {
        // What a thread's registers hold.
        let most_per_thread = match problem.layout.words {
            1 => 9,
            2 => 5,
            _ => 3,
        };
        let room = (MAX_SHARED_BYTES / problem.layout.bytes() - 1) / most_per_thread;
        let most_threads = MOST_THREADS.min(1 << room.ilog2());
        let (threads, per_thread) = match length.div_ceil(most_per_thread).next_power_of_two() {
            threads if threads <= most_threads => (threads, length.div_ceil(threads) | 1),
            // Smaller blocks share a multiprocessor, and fill each other's waits.
            _ => (most_threads / 2, most_per_thread),
        };
        let size = threads * per_thread;
        let is_cut = length <= size || problem.kept * LEAST_SHRINKAGE <= size;
        Self {
            length,
            tiles: length.div_ceil(size),
            threads,
            per_thread,
            kept: if is_cut { problem.kept } else { size },
        }
    }

    pub fn size(&self) -> usize {
        self.threads * self.per_thread
    }

    /// How many items are left of a row.
    pub fn sorted_length(&self) -> usize {
        self.length / self.size() * self.kept + (self.length % self.size()).min(self.kept)
    }

    fn block_threads(&self) -> usize {
        self.threads.max(LEAST_THREADS)
    }

    fn tiles_per_block(&self) -> usize {
        self.block_threads() / self.threads
    }

    pub fn blocks(&self, rows: usize) -> usize {
        (rows * self.tiles).div_ceil(self.tiles_per_block())
    }

    /// How many threads make the part of a run that is kept: a power of two.
    fn keeping_threads(&self) -> usize {
        self.kept.div_ceil(self.per_thread).next_power_of_two()
    }
}

pub fn kernel(problem: &Problem, tiling: &Tiling, source: Source, sink: Sink) -> RoutineKernel {
    let mut e = Emitter::new(problem);
    let (threads, size) = (tiling.block_threads(), tiling.size());
    let unsorted = slots(&mut e, tiling, size, size, tiling.length);
    let read = |(slot, index)| (e.read(source, slot, tiling.length), index);
    let items: Vec<_> = unsorted.into_iter().map(read).collect();
    items.iter().for_each(|(item, index)| e.store_item(item, e.shared, *index, 0));
    e.b.barrier();

    let first = e.multiply(e.thread, tiling.per_thread);
    let mut own: Vec<_> = (0..tiling.per_thread).map(|ahead| e.load_item(e.shared, first, ahead)).collect();
    sort_registers(&mut e, &mut own);
    e.share(&own);
    if tiling.threads > 1 {
        e.count(tiling.threads.ilog2() as usize, Vec::new(), |e, round, none| {
            merge_round(e, tiling, round);
            none
        });
    }

    let (pitch, length) = (tiling.keeping_threads() * tiling.per_thread, tiling.sorted_length());
    let slots = slots(&mut e, tiling, tiling.kept, pitch, length);
    let sorted: Vec<_> =
        slots.into_iter().map(|(slot, index)| (slot, e.load_item(e.shared, index, 0))).collect();
    e.write(sink, &sorted, length);
    // A merge reads one item past its runs.
    e.finish(threads, threads * tiling.per_thread + 1)
}

/// Deals out the first `count` items of each of the block's tiles, so that neighbouring threads get
/// neighbours in memory. Gives this thread's slots in rows of `length`, each with its index in shared
/// memory, where tiles start `pitch` apart.
fn slots(e: &mut Emitter, tiling: &Tiling, count: usize, pitch: usize, length: usize) -> Vec<(Slot, Value)> {
    let (tiles, threads) = (tiling.tiles_per_block(), tiling.block_threads());
    let slot = |first: usize| {
        let number = e.add(e.thread, first);
        let dealt = if first + threads > tiles * count { e.min(number, tiles * count - 1) } else { number };
        let (tile, offset) = match (tiles, e.problem.stride) {
            (1, _) => (e.number(0), dealt),
            (_, 1) => e.divide(dealt, count),
            _ => {
                let (offset, tile) = e.divide(dealt, tiles);
                (tile, offset)
            }
        };
        let among_all = e.scaled(e.block, tiles, tile);
        let (row, tile_in_row) = e.divide(among_all, tiling.tiles);
        let position = e.scaled(tile_in_row, count, offset);
        let (slot, is_dealt) = (e.slot(row, position, length), e.is_at_most(number, dealt));
        (Slot { exists: e.and(slot.exists, is_dealt), ..slot }, e.scaled(tile, pitch, offset))
    };
    (0..tiles * count).step_by(threads).map(slot).collect()
}

/// Batcher's odd-even merge sort.
fn sort_registers(e: &mut Emitter, items: &mut [Item]) {
    for log_run in 0..items.len().next_power_of_two().ilog2() {
        let run = 1 << log_run;
        for distance in (0..=log_run).rev().map(|log| 1 << log) {
            let is_compared = |low: &usize| {
                low / (2 * run) == (low + distance) / (2 * run) && (low & distance == 0) == (distance == run)
            };
            for low in (0..items.len() - distance).filter(is_compared) {
                [items[low], items[low + distance]] = in_order(e, &items[low], &items[low + distance]);
            }
        }
    }
}

fn in_order(e: &mut Emitter, x: &[Value], y: &[Value]) -> [Item; 2] {
    if let (&[x], &[y]) = (x, y) {
        return [BinaryOp::MinUnsigned, BinaryOp::MaxUnsigned].map(|op| vec![e.b.binary(op, x, y)]);
    }
    let is_swapped = e.precedes(y, x);
    [e.choose(is_swapped, y, x), e.choose(is_swapped, x, y)]
}

/// Merges each two runs. Once runs are as long as what is kept, half as many threads work in each round.
fn merge_round(e: &mut Emitter, tiling: &Tiling, round: Value) {
    let (next, log_keeping) = (e.add(round, 1), tiling.keeping_threads().ilog2() as usize);
    let (log_reading, log_writing) = (e.min(round, log_keeping), e.min(next, log_keeping));
    let (pair, pairs) = (e.shift_right(e.thread, log_writing), e.shift_right(tiling.block_threads(), next));
    let works =
        if tiling.keeping_threads() == tiling.threads { e.b.bool(true) } else { e.is_below(pair, pairs) };
    let idle = e.padding().repeat(tiling.per_thread);
    let merged = e.when(works, idle, |e| {
        let run = e.shift_left(tiling.per_thread, log_reading);
        let (both, first_thread) = (e.add(run, run), e.shift_left(pair, log_writing));
        let (start, within) = (e.multiply(pair, both), e.subtract(e.thread, first_thread));
        let runs = Runs { items: e.shared, starts: [start, e.add(start, run)], lengths: [run; 2] };
        let steps = e.add(log_reading, tiling.per_thread.ilog2() as usize + 1);
        let skipped = e.multiply(within, tiling.per_thread);
        runs.merge(e, skipped, tiling.per_thread, steps).concat()
    });
    e.b.barrier();
    e.share(&merged.chunks(e.problem.layout.words).map(Item::from).collect::<Vec<_>>());
}
