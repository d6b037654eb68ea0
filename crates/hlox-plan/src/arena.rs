//! Packs blocks with known lifetimes into one stretch of memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

/// Blocks start on cache lines.
pub(crate) const ALIGNMENT: usize = 64;

const MAX_NEAR_BYTES: usize = 16 << 10;

/// A block that is in use from step `start` to step `end`, both included.
#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    pub start: usize,
    pub end: usize,
    pub bytes: usize,
}

#[derive(Default)]
struct FreeList {
    by_offset: BTreeMap<usize, usize>,
    by_size: BTreeSet<(usize, usize)>,
    /// Everything from here on is free.
    top: usize,
}

impl FreeList {
    fn remove(&mut self, offset: usize, size: usize) {
        self.by_offset.remove(&offset);
        self.by_size.remove(&(size, offset));
    }

    /// Takes the smallest gap that fits.
    fn take(&mut self, bytes: usize) -> usize {
        let Some(&(size, offset)) = self.by_size.range((bytes, 0)..).next() else {
            self.top += bytes;
            return self.top - bytes;
        };
        self.remove(offset, size);
        if size > bytes {
            self.release(offset + bytes, size - bytes);
        }
        offset
    }

    fn release(&mut self, mut start: usize, bytes: usize) {
        let mut end = start + bytes;
        if let Some((&offset, &size)) =
            self.by_offset.range(..start).next_back().filter(|(offset, size)| *offset + *size == start)
        {
            self.remove(offset, size);
            start = offset;
        }
        if let Some(&size) = self.by_offset.get(&end) {
            self.remove(end, size);
            end += size;
        }
        if end == self.top {
            self.top = start;
        } else {
            self.by_offset.insert(start, end - start);
            self.by_size.insert((end - start, start));
        }
    }
}

/// Each block's offset, and the size of the whole.
pub(crate) fn pack(blocks: &[Lifetime]) -> (Vec<usize>, usize) {
    let mut order: Vec<_> = (0..blocks.len()).filter(|&block| blocks[block].bytes > 0).collect();
    order.sort_by_key(|&block| (blocks[block].start, Reverse(blocks[block].bytes)));
    let size = |block: usize| blocks[block].bytes.next_multiple_of(ALIGNMENT);
    let mut offsets = vec![0; blocks.len()];
    let mut free = FreeList::default();
    let mut live = BinaryHeap::new();
    let mut total = 0;
    for block in order {
        while let Some(&Reverse((_, done))) =
            live.peek().filter(|Reverse((end, _))| *end < blocks[block].start)
        {
            live.pop();
            free.release(offsets[done], size(done));
        }
        offsets[block] = free.take(size(block));
        live.push(Reverse((blocks[block].end, block)));
        total = free.top.max(total);
    }
    (offsets, total)
}

/// For a GPU: packs the small blocks from `first_own` on ahead of all others. Gives the offsets, the
/// size of that part, and the size of the whole. If they `stay_apart`, small blocks share no
/// memory, so that their steps can run side by side.
pub(crate) fn pack_by_size(
    blocks: &[Lifetime],
    first_own: usize,
    stay_apart: bool,
) -> (Vec<usize>, usize, usize) {
    let is_near = |number: usize| number >= first_own && blocks[number].bytes <= MAX_NEAR_BYTES;
    let part = |near: bool| {
        let own = |(number, block): (usize, &Lifetime)| Lifetime {
            bytes: if is_near(number) == near { block.bytes } else { 0 },
            end: if near && stay_apart { usize::MAX } else { block.end },
            ..*block
        };
        pack(&blocks.iter().enumerate().map(own).collect::<Vec<_>>())
    };
    let [(near, near_bytes), (far, far_bytes)] = [true, false].map(part);
    let offset = |number: usize| if is_near(number) { near[number] } else { near_bytes + far[number] };
    ((0..blocks.len()).map(offset).collect(), near_bytes, near_bytes + far_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_that_live_together_never_overlap() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let block = |_| {
                let start = rng.usize(0..20);
                Lifetime { start, end: start + rng.usize(0..8), bytes: rng.usize(1..500) }
            };
            let blocks: Vec<_> = (0..30).map(block).collect();
            let (offsets, total) = pack(&blocks);
            for (i, a) in blocks.iter().enumerate() {
                assert!(offsets[i] + a.bytes <= total);
                for (j, b) in
                    blocks[..i].iter().enumerate().filter(|(_, b)| a.start <= b.end && b.start <= a.end)
                {
                    assert!(offsets[i] + a.bytes <= offsets[j] || offsets[j] + b.bytes <= offsets[i]);
                }
            }
        }
    }

    #[test]
    fn a_chain_needs_two_blocks() {
        let blocks: Vec<_> = (0..100).map(|start| Lifetime { start, end: start + 1, bytes: 128 }).collect();
        assert_eq!(pack(&blocks).1, 256);
    }
}
