//! Whether dividing a loop pays, and how long its chunks then are.

use hlox_ir::{Function, Op};

use crate::MULTIPROCESSORS;
use crate::storage::takes_memory;

/// Fewer lanes than this leave vectors part empty, and long chains waiting.
pub(super) const MIN_CHUNK: usize = 24;
/// Element operations in one trip of one chunk, below which the calls cost too much.
const MIN_CHUNK_WORK: usize = 4_000;
/// Every chunk reads what has no batch axis, so that should stay in its cache.
const MAX_SHARED_BYTES: usize = 256 << 10;
/// The arrays are copied into chunks and back, which the loop's work must dwarf.
const MIN_WORK_PER_ELEMENT: usize = 40;
const MIN_WORK: usize = 3_000_000;
/// Element operations in one trip, below which one block runs the whole loop as fast as any would.
const MIN_SPREAD_WORK: usize = 8_000;
/// Element operations in one trip of one lane, beyond which a block is slower than launches are.
const MAX_LANE_WORK: usize = 200_000;

/// A loop's work, and the batch axis along which it is independent.
pub(super) struct Load {
    pub extent: usize,
    /// Element operations in one trip, on values that have the axis.
    pub batched: usize,
    /// The same on those that do not, which every chunk repeats.
    pub shared: usize,
    pub trips: usize,
    pub divided_elements: usize,
    pub shared_bytes: usize,
}

impl Load {
    fn lane_work(&self) -> usize {
        (self.batched / self.extent).max(1)
    }

    /// The length of a chunk that one core of a CPU runs.
    pub fn core_length(&self) -> Option<usize> {
        let work = self.batched.saturating_mul(self.trips);
        let pays = work >= MIN_WORK.max(MIN_WORK_PER_ELEMENT.saturating_mul(self.divided_elements));
        (pays && self.shared_bytes <= MAX_SHARED_BYTES).then_some(())?;
        let least = MIN_CHUNK
            .max(MIN_CHUNK_WORK.max(8 * self.shared).div_ceil(self.lane_work()))
            .max(self.extent / 256);
        let divisors = || {
            let counts = (2..=self.extent / least).rev().filter(|count| self.extent.is_multiple_of(*count));
            counts.map(|count| self.extent / count)
        };
        divisors().find(|length| length % 16 == 0 && *length <= 4 * least).or(divisors().next())
    }

    /// The length of a chunk that one block of a GPU runs: the shortest that keeps all blocks on the
    /// GPU at once, or that gives a block enough to do.
    pub fn block_length(&self, body: &Function) -> Option<usize> {
        let is_worthwhile =
            self.batched >= MIN_SPREAD_WORK && self.lane_work() + self.shared <= MAX_LANE_WORK;
        (is_worthwhile && self.shared_bytes <= MAX_SHARED_BYTES && is_generated(body)).then_some(())?;
        let filling = (4 * MIN_SPREAD_WORK / self.lane_work()).clamp(1, 256);
        let longest = filling.min(self.extent.div_ceil(2 * MULTIPROCESSORS).next_power_of_two());
        (1..=longest)
            .rfind(|length| self.extent.is_multiple_of(*length))
            .filter(|length| 8 * length >= longest)
    }
}

/// Whether a kernel can hold all of a region.
fn is_generated(region: &Function) -> bool {
    region.nodes().iter().all(|node| match node.op {
        Op::While { .. } | Op::Case(_) => node.op.regions().into_iter().all(|inner| is_generated(inner)),
        _ => !takes_memory(&node.op),
    })
}
