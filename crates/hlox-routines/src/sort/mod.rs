//! Stable sorts by integer keys.
//!
//! A row's keys are read as a sequence of 32-bit words. An *item* is a word in the high half of a
//! `u64` and a position in the low half, so that all items differ and any sort of them is stable.
//! The items are sorted by the first word, each run of ties by the next, and so on; the positions
//! then say where to fetch every operand's elements.

mod counting;
mod radix;
mod rows;

use hlox_ir::{Function, TensorType, canonical_key_count};
use hlox_runtime::{Interruption, Scratch, parallel_each, threads, try_each, with_list};

use crate::Routine;
use crate::interleaved::Interleaved;
use crate::tasks::try_ranges;
use rows::{Row, Word};

const NANOSECONDS_PER_ELEMENT: usize = 6;
/// A thread that helps with one long row gets at least this many of its items.
const SHORTEST_PIECE: usize = 1 << 14;

pub struct Sort {
    words: Vec<Word>,
    /// The bytes of an element of each operand.
    widths: Vec<usize>,
    rows: usize,
    length: usize,
    stride: usize,
}

impl Sort {
    pub fn new(axis: usize, comparator: &Function, operands: &[TensorType]) -> Option<Self> {
        let keys = operands[..canonical_key_count(comparator)?].iter().enumerate();
        let dims = &operands[0].dims;
        u32::try_from(dims[axis]).ok()?;
        Some(Self {
            words: keys.flat_map(|(operand, ty)| Word::all_of(operand, ty.element)).collect(),
            widths: operands.iter().map(|ty| ty.element.bytes()).collect(),
            rows: operands[0].count() / dims[axis].max(1),
            length: dims[axis],
            stride: dims[axis + 1..].iter().product(),
        })
    }

    fn row(&self, number: usize) -> Row {
        Row {
            first: number / self.stride * self.stride * self.length + number % self.stride,
            stride: self.stride,
        }
    }
}

impl Routine for Sort {
    fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Interruption> {
        with_list(outputs.iter_mut().map(|output| Interleaved::new(output)), |outputs| {
            self.sort(inputs, outputs)
        })
    }
}

impl Sort {
    #[allow(unsafe_code)]
    fn sort(&self, inputs: &[&[u8]], outputs: &[Interleaved<u8>]) -> Result<(), Interruption> {
        if let ([word], [1], counting::SHORTEST..) = (&self.words[..], &self.widths[..], self.length) {
            return try_ranges(self.rows, self.length, |rows| {
                for row in rows.map(|number| self.row(number)) {
                    // SAFETY: each row is written by one task.
                    unsafe { counting::sort(word, row, self.length, inputs[0], outputs[0]) };
                }
                Ok(())
            });
        }
        let piece = piece_length(self.length);
        let shares_rows = piece < self.length && self.rows < threads();
        let (piece, cost) =
            if shares_rows { (piece, 0) } else { (self.length, self.length * NANOSECONDS_PER_ELEMENT) };
        try_ranges(self.rows, cost, |rows| {
            let (mut items, mut spare) = (Scratch::new(self.length)?, Scratch::new(self.length)?);
            for row in rows.map(|number| self.row(number)) {
                parallel_each(items.chunks_mut(piece).enumerate(), |(number, items)| {
                    items
                        .iter_mut()
                        .zip(number * piece..)
                        .for_each(|(item, position)| *item = position as u64);
                });
                Keys { inputs, row }.sort(&self.words, &mut items, &mut spare, piece)?;
                parallel_each(items.chunks(piece).enumerate(), |(number, items)| {
                    for ((input, &output), &width) in inputs.iter().zip(outputs).zip(&self.widths) {
                        // SAFETY: each piece of each row is written by one task.
                        unsafe { row.fetch(items, input, output, number * piece, width) };
                    }
                });
            }
            Ok(())
        })
    }
}

/// How many of `count` items each thread takes when they work on them together.
fn piece_length(count: usize) -> usize {
    count.div_ceil((count / SHORTEST_PIECE).clamp(1, threads()))
}

/// Where the keys of one row are.
struct Keys<'a> {
    inputs: &'a [&'a [u8]],
    row: Row,
}

impl Keys<'_> {
    /// Sorts items, which come in order of position, by `words`. Threads take `piece` items each.
    fn sort(
        &self,
        words: &[Word],
        items: &mut [u64],
        spare: &mut [u64],
        piece: usize,
    ) -> Result<(), Interruption> {
        let Some((word, later_words)) = words.split_first() else { return Ok(()) };
        parallel_each(items.chunks_mut(piece), |items| word.load(self.inputs, self.row, items));
        radix::sort(items, spare, piece)?;
        if later_words.is_empty() {
            return Ok(());
        }
        try_each(radix::split_between_runs(items, spare, piece, |item| item >> 32), |(items, spare)| {
            let mut runs = items.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|run| run.len() > 1);
            runs.try_for_each(|run| self.sort(later_words, run, &mut spare[..run.len()], piece))
        })
    }
}
