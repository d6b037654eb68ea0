//! Multiplies slices on the ordinary cores: each thread keeps a few rows of a few columns in registers.

use hlox_kernel::{BinaryOp, Value};
use hlox_lower::control::{State, repeat};
use hlox_lower::elements;
use hlox_math::Element;

use super::Tile;
use crate::memory::{Pointer, alignment_of};
use crate::stage::Stage;
use crate::thread::Thread;

const COLUMNS: usize = 4;
/// The steps of depth in one trip of the inner loop. More would lengthen the assembly.
const UNROLLED_DEPTH: usize = 4;

impl Stage<'_> {
    /// The first row and column of the thread's sums, and how many of each it has.
    fn own_sums(&mut self, tile: &Tile) -> [(Value, usize); 2] {
        let (thread, across) = (self.thread(), tile.slices[1].length / COLUMNS);
        let counts = [tile.slices[0].length * across / self.threads, COLUMNS];
        let numbers = self.b.divide(thread, across);
        [0, 1].map(|side| {
            (self.b.binary_int(BinaryOp::Multiply, numbers[side], counts[side] as i64), counts[side])
        })
    }

    pub(super) fn multiply_slices(&mut self, tile: &Tile, set: Value, sums: &[Value]) -> State {
        let (own, bytes) = (self.own_sums(tile), tile.element.bytes());
        let range = [self.number(0), self.number(tile.depth)];
        repeat(self, range, UNROLLED_DEPTH, sums.to_vec(), |stage, first, mut sums| {
            for step in 0..UNROLLED_DEPTH {
                let [rows, columns] = [0, 1].map(|side| {
                    let (slice, (start, count)) = (&tile.slices[side], own[side]);
                    let position = stage.b.scaled(first, slice.pitch, start);
                    let base = stage.b.advanced(set, position, bytes);
                    let offset = (slice.offset + step * slice.pitch * bytes) as i64;
                    let alignment = alignment_of((count * bytes) as i64);
                    Pointer { base, offset, alignment }.read_cells(stage.b, tile.element, count)
                });
                let pairs = rows.iter().flat_map(|&row| columns.iter().map(move |&column| [row, column]));
                for (sum, pair) in sums.iter_mut().zip(pairs) {
                    *sum = elements::combine_all(
                        stage.b,
                        stage.nest,
                        &[*sum],
                        &[pair.map(Element::Real).into()],
                    )[0];
                }
            }
            sums
        })
    }

    pub(super) fn write_sums(&mut self, tile: &Tile, memory: Value, sums: &[Value]) {
        let [(row, _), (column, _)] = self.own_sums(tile);
        let first = self.sum_at(tile, memory, [row, column], COLUMNS);
        for (number, own) in sums.chunks(COLUMNS).enumerate() {
            first.plus((number * tile.pitch * tile.element.bytes()) as i64).write_cells(
                self.b,
                tile.element,
                own,
            );
        }
    }
}
