//! Sorts a lone array of bytes, which needs no positions: it is enough to count each value.
#![allow(unsafe_code)]

use super::rows::{Row, Word};
use crate::interleaved::Interleaved;

/// A shorter row is sorted before its counts could be read.
pub const SHORTEST: usize = 64;

/// # Safety
/// Nothing else may be using this row of `output`.
pub unsafe fn sort(key: &Word, row: Row, length: usize, input: &[u8], output: Interleaved<u8>) {
    let (mut counts, mask) = ([0_u32; 256], key.byte_mask());
    for position in 0..length {
        counts[usize::from(input[row.first + position * row.stride] & mask)] += 1;
    }
    let mut next = row.first;
    for byte in key.ascending_bytes() {
        let count = counts[usize::from(byte)] as usize;
        let (runs, run) = if row.stride == 1 { (1, count) } else { (count, 1) };
        for _ in 0..runs {
            // SAFETY: the counts add up to the row's length, and the caller has the row to itself.
            unsafe { output.part(next, run) }.fill(byte);
            next += run * row.stride;
        }
    }
}
