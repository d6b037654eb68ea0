//! A tile of a dot or convolution.
//!
//! Slices of both factors pass through shared memory, in two sets: while the block multiplies one,
//! the next is on its way into registers. The sums then take the same memory, from which the epilogue
//! runs as an ordinary map.

mod cores;
mod slices;
mod tensor;

use hlox_ir::ElementType;
use hlox_kernel::{BinaryOp, MatrixElement, Value};
use hlox_lower::control::{State, repeat};
use hlox_plan::{Matrices, matrix_element, members};

use self::slices::Slice;
use super::Stage;
use crate::memory::{Pointer, alignment_of};
use crate::thread::Thread;

/// The size of a block that takes such a tile.
pub(crate) fn threads(matrices: &Matrices) -> usize {
    if matrices.tile[0] * matrices.tile[1] >= 64 * 64 { 256 } else { 128 }
}

/// One tile's work.
struct Tile {
    /// The form in which tensor cores take the factors, if they can.
    matrix_element: Option<MatrixElement>,
    /// The type of the sums.
    element: ElementType,
    slices: [Slice; 2],
    /// The serial points in one slice.
    depth: usize,
    /// The elements from one row of the sums to the next.
    pitch: usize,
}

impl Stage<'_> {
    pub(super) fn product(&mut self, number: Value, matrices: &Matrices) {
        let nest = self.nest;
        let [_, rows, columns] = matrices.tiles(nest);
        let [number, column] = self.b.divide(number, columns);
        let [batch, row] = self.b.divide(number, rows);
        self.bind(matrices.batch(nest), batch);

        let (matrix_element, element) = (matrix_element(nest), self.element(nest.reductions[0].initial[0]));
        let cell = match matrix_element {
            Some(MatrixElement::Bf16) => ElementType::BF16,
            Some(MatrixElement::F16) => ElementType::F16,
            Some(MatrixElement::Tf32) | None => element,
        };
        let depth = if matrix_element.is_some() { 128 / cell.bytes() } else { 16 };
        let left = self.slice(matrices, 0, row, cell, depth, 0);
        let right = self.slice(matrices, 1, column, cell, depth, left.bytes());
        let tile =
            Tile { matrix_element, element, slices: [left, right], depth, pitch: matrices.tile[1] + 8 };
        let set_bytes = left.bytes() + right.bytes();
        let bytes = (2 * set_bytes).max(matrices.tile[0] * tile.pitch * element.bytes());
        let memory = self.shared.take(bytes, crate::MAX_SHARED_BYTES).expect("tiles are small");
        let memory = self.b.shared(memory);

        let sums = self.sum_slices(&tile, memory, set_bytes);
        self.b.barrier();
        match matrix_element {
            Some(_) => self.write_fragments(&tile, memory, &sums),
            None => self.write_sums(&tile, memory, &sums),
        }
        self.b.barrier();
        self.epilogue(&tile, memory);
    }

    fn sum_slices(&mut self, tile: &Tile, memory: Value, set_bytes: usize) -> State {
        let (range, zero) = ([self.number(0), self.serial_length()], self.initial_state()[0]);
        let sums = match tile.matrix_element {
            Some(_) => self.zero_fragments(tile, zero),
            None => vec![zero; tile.slices[0].length * tile.slices[1].length / self.threads],
        };
        let count = sums.len();
        let fetch = |stage: &mut Self, start: Value| -> State {
            tile.slices.iter().flat_map(|slice| stage.fetch_slice(slice, [start, range[1]])).collect()
        };
        let start = [sums, fetch(self, range[0])].concat();
        let mut state = repeat(self, range, tile.depth, start, |stage, start, state| {
            let (sums, mut fetched) = state.split_at(count);
            let [number, _] = stage.b.divide(start, tile.depth);
            let parity = stage.b.binary_int(BinaryOp::And, number, 1);
            let set = stage.b.advanced(memory, parity, set_bytes);
            tile.slices.iter().for_each(|slice| stage.write_slice(slice, set, &mut fetched));
            // The assembler would delay loads that stood after the barrier.
            let next = stage.b.binary_int(BinaryOp::Add, start, tile.depth as i64);
            let fetched = fetch(stage, next);
            stage.b.barrier();
            let sums = match tile.matrix_element {
                Some(element) => stage.multiply_fragments(tile, element, set, sums),
                None => stage.multiply_slices(tile, set, sums),
            };
            [sums, fetched].concat()
        });
        state.truncate(count);
        state
    }

    /// The sum at a row and column of the tile. The column is a multiple of `multiple`.
    fn sum_at(&mut self, tile: &Tile, memory: Value, [row, column]: [Value; 2], multiple: usize) -> Pointer {
        let (position, bytes) = (self.b.scaled(row, tile.pitch, column), tile.element.bytes());
        let base = self.b.advanced(memory, position, bytes);
        Pointer { base, offset: 0, alignment: alignment_of((multiple * bytes) as i64) }
    }

    fn epilogue(&mut self, tile: &Tile, memory: Value) {
        let (nest, [rows, columns]) = (self.nest, tile.slices);
        let last = members(columns.axes).next_back().expect("a tile has columns");
        let fits = |width: &usize| nest.extents[last].is_multiple_of(*width) && width * nest.cost() <= 200;
        let width = [4, 2].into_iter().find(fits).unwrap_or(1);
        let thread = self.thread();
        let range = [
            self.b.binary_int(BinaryOp::Multiply, thread, width as i64),
            self.number(rows.length * columns.length),
        ];
        self.strided(range, width * self.threads, State::new(), &|stage, position, none| {
            let own = stage.b.divide(position, columns.length);
            let at = [stage.b.add(rows.start, own[0]), stage.b.add(columns.start, own[1])];
            let [has_row, has_column] =
                [0, 1].map(|side| stage.within(at[side], nest.span(tile.slices[side].axes)));
            let exists = stage.b.binary(BinaryOp::And, has_row, has_column);
            stage.only_if(exists, |stage| {
                stage.bind(rows.axes, at[0]);
                stage.bind_run(columns.axes, at[1], width);
                stage.accumulated =
                    vec![stage.sum_at(tile, memory, own, width).read(stage.b, tile.element, width)];
                stage.store_all(nest.stores.iter());
            });
            none
        });
    }
}
