//! Keeps returned blocks for the next request of about their size.
//!
//! Two bounds hold, and the oldest blocks go first: idle blocks take at most [`MAX_IDLE_BYTES`], and
//! a new block is not made while idle ones would lift the total far above the most ever in use.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::block::Block;

const MAX_IDLE_BYTES: usize = 1 << 30;
/// Idle blocks of this total never count as waste.
const FREE_ALLOWANCE: usize = 32 << 20;
const NEWEST_BLOCKS: usize = 8;

static IDLE: Mutex<Idle> = Mutex::new(Idle::new());
static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK_IN_USE: AtomicUsize = AtomicUsize::new(0);

pub fn take(bytes: usize) -> Option<Block> {
    let mut recycled = idle().and_then(|mut idle| idle.take(bytes));
    recycled.iter_mut().for_each(Block::note_reuse);
    let block = recycled.or_else(|| new_block(bytes))?;
    PEAK_IN_USE.fetch_max(IN_USE.fetch_add(block.capacity(), Relaxed) + block.capacity(), Relaxed);
    Some(block)
}

pub fn give_back(block: Block) {
    IN_USE.fetch_sub(block.capacity(), Relaxed);
    if let Some(room) = MAX_IDLE_BYTES.checked_sub(block.capacity()) {
        release_down_to(room);
        if let Some(mut idle) = idle() {
            idle.insert(block);
        }
    }
}

fn new_block(bytes: usize) -> Option<Block> {
    let in_use = IN_USE.load(Relaxed).checked_add(bytes)?;
    let peak = PEAK_IN_USE.load(Relaxed).max(in_use);
    release_down_to(peak - in_use + (peak / 2).max(FREE_ALLOWANCE));
    Block::new(bytes).or_else(|| {
        release_down_to(0);
        Block::new(bytes)
    })
}

fn release_down_to(bytes: usize) {
    // Each block is unmapped after the lock is released.
    while idle().and_then(|mut idle| idle.take_oldest_above(bytes)).is_some() {}
}

/// Gives up rather than wait for ever: in a forked child the lock's holder may not exist.
fn idle() -> Option<MutexGuard<'static, Idle>> {
    (0..256).find_map(|_| IDLE.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
}

/// A block's capacity, and then when it came back: newest first, since that one is likeliest to be in a cache.
type Key = (usize, Reverse<u64>);

struct Idle {
    /// The last few to come back, oldest first. A program that runs again and again moves only these,
    /// and so never makes a tree allocate.
    newest: Vec<(Key, Block)>,
    older: BTreeMap<Key, Block>,
    capacities_by_age: BTreeMap<u64, usize>,
    clock: u64,
    bytes: usize,
}

impl Idle {
    const fn new() -> Self {
        Self {
            newest: Vec::new(),
            older: BTreeMap::new(),
            capacities_by_age: BTreeMap::new(),
            clock: 0,
            bytes: 0,
        }
    }

    fn insert(&mut self, block: Block) {
        self.clock += 1;
        self.bytes += block.capacity();
        if self.newest.len() == NEWEST_BLOCKS {
            let (key @ (capacity, Reverse(time)), block) = self.newest.remove(0);
            self.capacities_by_age.insert(time, capacity);
            self.older.insert(key, block);
        }
        self.newest.push(((block.capacity(), Reverse(self.clock)), block));
    }

    fn take(&mut self, bytes: usize) -> Option<Block> {
        let older = self.older.range((bytes, Reverse(u64::MAX))..).next().map(|(&key, _)| key);
        let key = self.newest.iter().map(|&(key, _)| key).filter(|key| key.0 >= bytes).chain(older).min()?;
        (key.0 - bytes <= bytes / 2).then(|| self.remove(key))?
    }

    fn take_oldest_above(&mut self, bytes: usize) -> Option<Block> {
        let older =
            self.capacities_by_age.first_key_value().map(|(&time, &capacity)| (capacity, Reverse(time)));
        let key = older.or(self.newest.first().map(|&(key, _)| key)).filter(|_| self.bytes > bytes)?;
        self.remove(key)
    }

    fn remove(&mut self, key @ (capacity, Reverse(time)): Key) -> Option<Block> {
        self.bytes -= capacity;
        if let Some(position) = self.newest.iter().position(|(own, _)| *own == key) {
            return Some(self.newest.remove(position).1);
        }
        self.capacities_by_age.remove(&time);
        self.older.remove(&key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle_with(capacities: &[usize]) -> Idle {
        let mut idle = Idle::new();
        capacities.iter().for_each(|&capacity| idle.insert(Block::new(capacity).unwrap()));
        idle
    }

    #[test]
    fn gives_the_tightest_block_unless_it_is_far_too_large() {
        let mut idle = idle_with(&[1400, 1100, 1, 2, 3, 4, 5, 6, 900, 1200, 5000]);
        let taken: Vec<_> = std::iter::from_fn(|| Some(idle.take(1000)?.capacity())).collect();
        assert_eq!(taken, [1100, 1200, 1400]);
    }

    #[test]
    fn releases_the_oldest_first() {
        let mut idle = idle_with(&[300, 100, 200, 44, 1, 1, 1, 1, 1, 1]);
        let released: Vec<_> = std::iter::from_fn(|| Some(idle.take_oldest_above(250)?.capacity())).collect();
        assert_eq!(released, [300, 100]);
        assert_eq!(idle.take_oldest_above(0).unwrap().capacity(), 200);
    }
}
