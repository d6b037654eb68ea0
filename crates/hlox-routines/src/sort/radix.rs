//! Sorts items by their high halves, least significant digit first.
#![allow(unsafe_code)]

use std::mem::swap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hlox_runtime::{Interruption, Scratch, check_stop, parallel_each, try_each};

use crate::interleaved::Interleaved;

/// Below this, clearing and summing the counts costs more than comparing.
const SHORTEST: usize = 192;
/// More buckets than this would not keep their open cache lines near the core.
const WIDEST_DIGIT: u32 = 11;
/// Longer rows would leave the cache in every pass, so their top digit splits them first.
const LONGEST_UNSPLIT: usize = 1 << 17;
const SPLITTING_DIGIT: u32 = 7;

/// Sorts items whose low halves ascend. Threads take `piece` items each.
pub fn sort(items: &mut [u64], spare: &mut [u64], piece: usize) -> Result<(), Interruption> {
    if items.len() < SHORTEST {
        items.sort_unstable();
        return Ok(());
    }
    if items.is_sorted() {
        return Ok(());
    }
    let (least, bits) = span(items, piece);
    let digit = |bit, width: u32| Digit { least: least << 32, shift: 32 + bit, buckets: 1 << width };
    if items.len() > LONGEST_UNSPLIT && bits > WIDEST_DIGIT {
        return split_and_sort(items, spare, digit(bits - SPLITTING_DIGIT, SPLITTING_DIGIT), piece);
    }
    let width = bits.div_ceil(bits.div_ceil(items.len().ilog2().clamp(8, WIDEST_DIGIT)));
    let (mut from, mut to, mut in_spare) = (items, spare, false);
    for bit in (0..bits).step_by(width as usize) {
        distribute(from, to, digit(bit, width), piece)?;
        swap(&mut from, &mut to);
        in_spare = !in_spare;
    }
    if in_spare {
        parallel_each(to.chunks_mut(piece).zip(from.chunks(piece)), |(to, from)| to.copy_from_slice(from));
    }
    Ok(())
}

fn split_and_sort(
    items: &mut [u64],
    spare: &mut [u64],
    top: Digit,
    piece: usize,
) -> Result<(), Interruption> {
    distribute(items, spare, top, piece)?;
    let buckets = split_between_runs(spare, items, 1, |item| top.of(item) as u64);
    try_each(buckets.take(top.buckets), |(bucket, place)| {
        sort(bucket, place, bucket.len()).map(|()| place.copy_from_slice(bucket))
    })
}

/// Cuts both slices alike into parts of at least `least` items, never between two items of one
/// `rank`. The ranks ascend.
pub fn split_between_runs<'a>(
    mut items: &'a mut [u64],
    mut spare: &'a mut [u64],
    least: usize,
    rank: impl Fn(u64) -> u64,
) -> impl Iterator<Item = (&'a mut [u64], &'a mut [u64])> {
    (0..items.len().div_ceil(least)).map_while(move |_| {
        let &last = items[..least.min(items.len())].last()?;
        let end = items.partition_point(|&item| rank(item) <= rank(last));
        items.split_off_mut(..end).zip(spare.split_off_mut(..end))
    })
}

/// Some bits of an item's distance from the least one.
#[derive(Clone, Copy)]
struct Digit {
    least: u64,
    shift: u32,
    buckets: usize,
}

impl Digit {
    #[inline(always)]
    fn of(self, item: u64) -> usize {
        ((item - self.least) >> self.shift) as usize & (self.buckets - 1)
    }
}

/// The least word, and how many bits the distances from it have.
fn span(items: &[u64], piece: usize) -> (u64, u32) {
    let widen = |(least, most): (u64, u64), (low, high)| (least.min(low), most.max(high));
    let (least, most) = (AtomicU64::new(u64::MAX), AtomicU64::new(0));
    parallel_each(items.chunks(piece), |items| {
        let (low, high) = pulp::Arch::new().dispatch(
            #[inline(always)]
            || items.iter().map(|&item| (item >> 32, item >> 32)).fold((u64::MAX, 0), widen),
        );
        least.fetch_min(low, Relaxed);
        most.fetch_max(high, Relaxed);
    });
    let (least, most) = (least.into_inner(), most.into_inner());
    (least, (most - least).max(1).ilog2() + 1)
}

/// One stable pass of a counting sort.
fn distribute(from: &[u64], to: &mut [u64], digit: Digit, piece: usize) -> Result<(), Interruption> {
    let mut counts = Scratch::<u32>::new(from.len().div_ceil(piece) * digit.buckets)?;
    parallel_each(from.chunks(piece).zip(counts.chunks_mut(digit.buckets)), |(items, counts)| {
        counts.fill(0);
        items.iter().for_each(|&item| counts[digit.of(item)] += 1);
    });
    let (counts, mut total) = (&mut counts[..], 0);
    for bucket in 0..digit.buckets {
        let mut slot = bucket;
        while let Some(count) = counts.get_mut(slot) {
            total += std::mem::replace(count, total);
            slot += digit.buckets;
        }
    }
    check_stop()?;
    let to = Interleaved::new(to);
    parallel_each(from.chunks(piece).zip(counts.chunks_mut(digit.buckets)), move |(items, cursors)| {
        for &item in items {
            let cursor = &mut cursors[digit.of(item)];
            // SAFETY: the counts give each bucket of each piece a range of its own.
            let target = unsafe { to.part(*cursor as usize, 1) };
            target[0] = item;
            *cursor += 1;
        }
    });
    check_stop()
}
