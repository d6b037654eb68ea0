//! The largest elements of each row.
//!
//! A row is dealt into groups, and the `k`th largest of the groups' maxima is a threshold that at
//! least `k` elements reach, and seldom many more. Only those are sorted. Both scans vectorise.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use hlox_ir::{ElementType, NonFinite, TensorType};
use hlox_runtime::{Interruption, Scratch, try_each};

use crate::Routine;
use crate::tasks::items_per_task;

const GROUPS_PER_RESULT: usize = 3;
/// With more than this, all but the best are dropped before the scan goes on.
const CANDIDATES_PER_RESULT: usize = 8;
/// How many elements are compared with the threshold at once.
const BLOCK: usize = 32;

pub struct TopK {
    k: usize,
    length: usize,
    element: ElementType,
}

impl TopK {
    pub fn new(k: usize, operand: &TensorType) -> Option<Self> {
        Some(Self { k, length: *operand.dims.last()?, element: operand.element })
    }

    fn run_on<T: Bits>(&self, input: &[u8], outputs: &mut [&mut [u8]]) -> Result<(), Interruption> {
        let [values, positions] = outputs else { unreachable!("top_k has two results") };
        let input: &[T] = cast_slice(input);
        let rows = items_per_task(input.len() / self.length, self.length / 4 + 40 * self.k);
        let values = cast_slice_mut::<u8, T>(values).chunks_mut(rows * self.k);
        let positions = cast_slice_mut::<u8, i32>(positions).chunks_mut(rows * self.k);
        try_each(
            input.chunks(rows * self.length).zip(values).zip(positions),
            |((input, values), positions)| {
                let mut selector = Selector::new(self.k, self.length, self.element)?;
                let results = values.chunks_exact_mut(self.k).zip(positions.chunks_exact_mut(self.k));
                for (row, (values, positions)) in input.chunks_exact(self.length).zip(results) {
                    pulp::Arch::new().dispatch(
                        #[inline(always)]
                        || selector.collect_candidates(row),
                    );
                    for ((value, position), found) in values
                        .iter_mut()
                        .zip(positions)
                        .zip(selector.best().iter().map(|&candidate| T::position(candidate)))
                    {
                        (*value, *position) = (row[found as usize], found as i32);
                    }
                }
                Ok(())
            },
        )
    }
}

impl Routine for TopK {
    fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Interruption> {
        match self.element.bytes() {
            1 => self.run_on::<i8>(inputs[0], outputs),
            2 => self.run_on::<i16>(inputs[0], outputs),
            4 => self.run_on::<i32>(inputs[0], outputs),
            _ => self.run_on::<i64>(inputs[0], outputs),
        }
    }
}

/// Turns an element's bits into a signed integer of the same order.
#[derive(Clone, Copy)]
struct Encoding<T> {
    unused_bits: u32,
    flip_always: T,
    flip_if_negative: T,
    /// The bits of -0 spell a NaN, which counts as negative.
    sign_alone_is_least: bool,
}

trait Bits: Pod + Ord + Send + Sync {
    /// A key and a position in one integer, which orders as the results do.
    type Candidate: Pod + Ord;

    fn candidate(key: Self, position: usize) -> Self::Candidate;
    fn position(candidate: Self::Candidate) -> u32;
    fn encoding(element: ElementType) -> Encoding<Self>;
    fn key(self, encoding: Encoding<Self>) -> Self;
}

macro_rules! bits {
    ($($ty:ty: $wide:ty),*) => {$(
        impl Bits for $ty {
            type Candidate = $wide;

            #[inline(always)]
            fn candidate(key: Self, position: usize) -> $wide {
                <$wide>::from(!key) << 32 | position as $wide
            }

            fn position(candidate: $wide) -> u32 {
                candidate as u32
            }

            fn encoding(element: ElementType) -> Encoding<Self> {
                let has_magnitude = element.float_format().is_some_and(|format| format.is_signed());
                Encoding {
                    unused_bits: Self::BITS - element.bits() as u32,
                    flip_always: if has_magnitude || element.is_signed() { 0 } else { Self::MIN },
                    flip_if_negative: if has_magnitude { Self::MAX } else { 0 },
                    sign_alone_is_least: element
                        .float_format()
                        .is_some_and(|format| format.non_finite == NonFinite::NanIsNegativeZero),
                }
            }

            #[inline(always)]
            fn key(self, encoding: Encoding<Self>) -> Self {
                let bits = if Self::BITS == 8 { self << encoding.unused_bits } else { self };
                if Self::BITS == 8 && encoding.sign_alone_is_least && bits < 0 {
                    return bits.wrapping_neg() | Self::MIN;
                }
                bits ^ encoding.flip_always ^ (bits >> (Self::BITS - 1) & encoding.flip_if_negative)
            }
        }
    )*};
}

bits! { i8: i64, i16: i64, i32: i64, i64: i128 }

struct Selector<T: Bits> {
    k: usize,
    encoding: Encoding<T>,
    maxima: Scratch<T>,
    candidates: Scratch<T::Candidate>,
    /// How many of the candidates are filled in.
    count: usize,
}

impl<T: Bits> Selector<T> {
    fn new(k: usize, length: usize, element: ElementType) -> Result<Self, Interruption> {
        let maxima = Scratch::new((k * GROUPS_PER_RESULT).next_multiple_of(2 * BLOCK).min(length))?;
        let candidates = Scratch::new((k * CANDIDATES_PER_RESULT + BLOCK).min(length))?;
        Ok(Self { k, encoding: T::encoding(element), maxima, candidates, count: 0 })
    }

    #[inline(always)]
    fn threshold(&mut self, row: &[T]) -> T {
        let encoding = self.encoding;
        let (groups, maxima) = (self.maxima.len(), &mut self.maxima[..]);
        maxima.iter_mut().zip(row).for_each(|(maximum, bits)| *maximum = bits.key(encoding));
        for round in row[groups..].chunks(groups) {
            for (maximum, bits) in maxima.iter_mut().zip(round) {
                *maximum = bits.key(encoding).max(*maximum);
            }
        }
        *maxima.select_nth_unstable(groups - self.k).1
    }

    #[inline(always)]
    fn collect_candidates(&mut self, row: &[T]) {
        let (threshold, encoding) = (self.threshold(row), self.encoding);
        let mut ties_wanted = self.k;
        let (candidates, mut count) = (&mut self.candidates[..], 0);
        for (number, block) in row.chunks(BLOCK).enumerate() {
            let mut reached = 0_u32;
            for (lane, bits) in block.iter().enumerate() {
                reached |= u32::from(bits.key(encoding) >= threshold) << lane;
            }
            while reached != 0 {
                let lane = reached.trailing_zeros() as usize;
                reached &= reached - 1;
                let key = block[lane].key(encoding);
                if key > threshold || ties_wanted > 0 {
                    ties_wanted -= usize::from(key == threshold);
                    if count == candidates.len() {
                        candidates.select_nth_unstable(self.k);
                        count = self.k;
                    }
                    candidates[count] = T::candidate(key, number * BLOCK + lane);
                    count += 1;
                }
            }
        }
        self.count = count;
    }

    fn best(&mut self) -> &[T::Candidate] {
        let mut candidates = &mut self.candidates[..self.count];
        if candidates.len() > 2 * self.k {
            candidates = candidates.select_nth_unstable(self.k).0;
        }
        candidates.sort_unstable();
        &candidates[..self.k]
    }
}
