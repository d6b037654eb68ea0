//! Merges of two sorted runs. A search finds how many of the first items of the merged run come from each,
//! so every block and every thread can make its own stretch of it.

use hlox_kernel::{Cast, Kind, Partner, Value};

use super::Problem;
use super::emitter::{Emitter, Number, Scratch, Sink};
use super::item::Item;
use super::tile::Tiling;
use crate::routine::RoutineKernel;
use crate::thread::Thread;

const MOST_THREADS: usize = 256;
/// The device's memory is slow to answer, so a search there asks in this many places at once.
const SEARCH_LANES: usize = 8;

/// Two runs among the items at an address. Of equal items, the first run's comes first.
pub struct Runs {
    pub items: Value,
    pub starts: [Value; 2],
    pub lengths: [Value; 2],
}

impl Runs {
    /// How many of the first `count` merged items are the first run's. Each `lanes` neighbouring threads
    /// search together. Each step finds a digit of the answer, in base `lanes` or else in binary.
    fn split(&self, e: &mut Emitter, count: Value, lanes: usize, steps: impl Number) -> Value {
        let from_second = e.min(count, self.lengths[1]);
        let (least, most) = (e.subtract(count, from_second), e.min(count, self.lengths[0]));
        let (lane, last_step) = (e.and(e.thread, lanes - 1), e.subtract(steps, 1));
        let (multiple, steps) = (e.add(lane, 1), e.add(last_step, 1));
        let [before_first, second_end] = [e.subtract(self.starts[0], 1), e.add(self.starts[1], count)];
        let found = e.count(steps, vec![least], |e, step, known| {
            let digit = e.subtract(last_step, step);
            let shift = e.multiply(digit, lanes.max(2).ilog2() as usize);
            let further = e.shift_left(multiple, shift);
            let guess = e.add(known[0], further);
            let is_possible = e.is_at_most(guess, most);
            let [last_taken, first_left] =
                [e.add(before_first, guess), e.subtract(second_end, guess)].map(|index| {
                    let index = e.select(is_possible, index, self.starts[0]);
                    e.load_item(self.items, index, 0)
                });
            let is_too_many = e.precedes(&first_left, &last_taken);
            let holds = e.select(is_too_many, 0, 1);
            let holds = e.select(is_possible, holds, 0);
            let digit = (0..lanes.ilog2()).fold(holds, |sum, log| {
                let other = e.exchange(Partner::Xor, sum, 1 << log);
                e.add(sum, other)
            });
            let gained = e.shift_left(digit, shift);
            vec![e.add(known[0], gained)]
        });
        found[0]
    }

    /// The `count` merged items that follow the first `skipped`. The first run's length has at most `bits` bits.
    pub fn merge(&self, e: &mut Emitter, skipped: Value, count: usize, bits: impl Number) -> Vec<Item> {
        let from_first = self.split(e, skipped, 1, bits);
        let from_second = e.subtract(skipped, from_first);
        let ends = [0, 1].map(|run| e.add(self.starts[run], self.lengths[run]));
        let mut next = [e.add(self.starts[0], from_first), e.add(self.starts[1], from_second)];
        let mut heads = next.map(|index| e.load_item(self.items, index, 0));
        let take = |_| {
            let (is_first_done, has_second) = (e.is_at_most(ends[0], next[0]), e.is_below(next[1], ends[1]));
            let is_second_less = e.precedes(&heads[1], &heads[0]);
            let prefers_second = e.or(is_first_done, is_second_less);
            let takes_second = e.and(has_second, prefers_second);
            let taken = e.choose(takes_second, &heads[1], &heads[0]);
            let index = e.select(takes_second, next[1], next[0]);
            let (head, index) = (e.load_item(self.items, index, 1), e.add(index, 1));
            next = [e.select(takes_second, next[0], index), e.select(takes_second, index, next[1])];
            heads = [e.choose(takes_second, &heads[0], &head), e.choose(takes_second, &head, &heads[1])];
            taken
        };
        (0..count).map(take).collect()
    }
}

impl Emitter<'_> {
    fn exchange(&mut self, partner: Partner, value: Value, lane: usize) -> Value {
        let lane = self.number(lane);
        self.b.exchange(partner, value, lane)
    }

    /// Lays every thread's `items` end to end in shared memory, and waits for all.
    pub fn share(&mut self, items: &[Item]) {
        let first = self.multiply(self.thread, items.len());
        items.iter().enumerate().for_each(|(ahead, item)| self.store_item(item, self.shared, first, ahead));
        self.b.barrier();
    }
}

/// The kernel that merges each two runs of every row, and its number of blocks.
pub fn kernel(problem: &Problem, tiling: &Tiling, sink: Sink) -> (RoutineKernel, usize) {
    let mut e = Emitter::new(problem);
    let threads = tiling.threads.min(MOST_THREADS);
    let size = threads * tiling.per_thread;
    let length = if sink == Sink::Results { problem.kept } else { problem.length };
    let (row, stretch) = e.divide(e.block, length.div_ceil(size));
    let start = e.multiply(stretch, size);
    let sources = sources(&mut e, row, start, size);

    let own: Vec<_> = (0..size).step_by(threads).map(|first| e.add(e.thread, first)).collect();
    let items: Vec<_> = own.iter().map(|&index| joined_item(&mut e, &sources, index)).collect();
    items.iter().zip(&own).for_each(|(item, &index)| e.store_item(item, e.shared, index, 0));
    e.b.barrier();
    let first_length = sources.lengths[0];
    let lengths = [first_length, e.subtract(size, first_length)];
    let runs = Runs { items: e.shared, starts: [e.number(0), first_length], lengths };
    let skipped = e.multiply(e.thread, tiling.per_thread);
    let merged = runs.merge(&mut e, skipped, tiling.per_thread, size.ilog2() as usize + 1);
    e.b.barrier();
    e.share(&merged);

    let placed = |&index: &Value| {
        let position = e.add(start, index);
        (e.slot(row, position, length), e.load_item(e.shared, index, 0))
    };
    let placed: Vec<_> = own.iter().map(placed).collect();
    e.write(sink, &placed, length);
    (e.finish(threads, size + 1), problem.rows * length.div_ceil(size))
}

/// The parts of two runs that make up the `size` merged items of `row` from `start` on.
fn sources(e: &mut Emitter, row: Value, start: Value, size: usize) -> Runs {
    let length = e.problem.length;
    let [written, past_run] = [Scratch::Written, Scratch::PastRun].map(|which| e.scratch(which));
    let run = e.subtract(past_run, written);
    let run = e.b.cast(Cast::Signed, run, Kind::I32);
    let both = e.add(run, run);
    let (_, skipped) = e.divide(start, both);
    let first_start = e.subtract(start, skipped);
    let rest = e.subtract(length, first_start);
    let (first_length, total) = (e.min(run, rest), e.min(both, rest));
    let runs = Runs {
        items: e.row_of_items(Scratch::Read, row, length),
        starts: [first_start, e.add(first_start, first_length)],
        lengths: [first_length, e.subtract(total, first_length)],
    };

    // Some lanes of each warp search for the stretch's start, and the others for its end.
    let end = e.add(skipped, size);
    let (end, group) = (e.min(end, total), e.and(e.thread, SEARCH_LANES));
    let seeks_end = e.is_below(0, group);
    let count = e.select(seeks_end, end, skipped);
    let split = runs.split(e, count, SEARCH_LANES, search_steps(length));
    let [low, high] = [0, SEARCH_LANES].map(|lane| e.exchange(Partner::Lane, split, lane));
    let (second_low, second_high) = (e.subtract(skipped, low), e.subtract(end, high));
    Runs {
        items: runs.items,
        starts: [e.add(runs.starts[0], low), e.add(runs.starts[1], second_low)],
        lengths: [e.subtract(high, low), e.subtract(second_high, second_low)],
    }
}

/// The digits of any run's length, which is less than the row's. One more could overflow a lane's guess.
fn search_steps(row_length: usize) -> usize {
    (row_length - 1).ilog(SEARCH_LANES) as usize + 1
}

/// Item `index` of the two runs laid end to end, with padding after them.
fn joined_item(e: &mut Emitter, runs: &Runs, index: Value) -> Item {
    let (total, second_start) =
        (e.add(runs.lengths[0], runs.lengths[1]), e.subtract(runs.starts[1], runs.lengths[0]));
    let (is_first, exists) = (e.is_below(index, runs.lengths[0]), e.is_below(index, total));
    let start = e.select(is_first, runs.starts[0], second_start);
    let index = e.add(start, index);
    let index = e.select(exists, index, 0);
    let (item, padding) = (e.load_item(runs.items, index, 0), e.padding());
    e.choose(exists, &item, &padding)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sort::MAX_COUNT;

    #[test]
    fn a_search_covers_its_run_and_stays_within_32_bits() {
        for length in [4096, 4097, 1 << 27, (1 << 27) + 1, MAX_COUNT] {
            let reach = SEARCH_LANES.pow(search_steps(length) as u32);
            assert!(length <= reach && u32::try_from(length + reach).is_ok(), "{length}");
        }
    }
}
