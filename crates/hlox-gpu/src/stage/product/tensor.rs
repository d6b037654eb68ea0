//! Multiplies slices on the tensor cores. Each warp has a rectangle of 16x8 fragments.
//!
//! A fragment of a factor is made of *squares* of 8 lines by 16 bytes of depth. Of each square, lane
//! `l` holds word `l % 4` of line `l / 4`.

use hlox_ir::ElementType;
use hlox_kernel::{BinaryOp, GpuOp, Kind, MatrixElement, Type, Value, WARP};
use hlox_lower::control::{State, offset};

use super::Tile;
use super::slices::Slice;
use crate::memory::{Pointer, Values, pack};
use crate::stage::Stage;
use crate::thread::Thread;

const SQUARE: usize = 8;
const SUMS: Type = Type { kind: Kind::F32, lanes: 4 };

impl Stage<'_> {
    /// The first row and column of the warp's rectangle, and how many of each it has.
    fn rectangle(&mut self, tile: &Tile) -> [(Value, usize); 2] {
        let warps = [self.threads / WARP / 2, 2];
        let thread = self.thread();
        let [warp, _] = self.b.divide(thread, WARP);
        let numbers = self.b.divide(warp, warps[1]);
        [0, 1].map(|side| {
            let length = tile.slices[side].length / warps[side];
            (self.b.binary_int(BinaryOp::Multiply, numbers[side], length as i64), length)
        })
    }

    pub(super) fn zero_fragments(&mut self, tile: &Tile, zero: Value) -> State {
        let [(_, rows), (_, columns)] = self.rectangle(tile);
        vec![pack(self.b, &[zero; 4]); rows / 16 * (columns / 8)]
    }

    /// The four squares of 16 lines by 32 bytes of depth: both halves of the lines, and then deeper.
    fn squares(&mut self, slice: &Slice, set: Value, line: Value, [further, depth]: [usize; 2]) -> Values {
        let (bytes, strides) = (slice.cell.bytes(), slice.strides());
        let (thread, square_depth) = (self.thread(), 16 / bytes);
        let [_, lane] = self.b.divide(thread, WARP);
        let start = (slice.offset + (further * strides[0] + depth * strides[1]) * bytes) as i64;
        let address = |stage: &mut Self, [own_line, own_depth]: [Value; 2]| {
            let line = stage.b.add(line, own_line);
            let deep = stage.b.binary_int(BinaryOp::Multiply, own_depth, strides[1] as i64);
            let position = stage.b.scaled(line, strides[0], deep);
            stage.b.advanced(set, position, bytes)
        };
        if bytes == 4 && !slice.is_along_depth {
            let own = self.b.divide(lane, 4);
            let first = Pointer { base: address(self, own), offset: start, alignment: bytes };
            let word = |square: usize| {
                let cells = square % 2 * SQUARE * strides[0] + square / 2 * square_depth * strides[1];
                first.plus((cells * bytes) as i64).read_cells(self.b, ElementType::U32, 1)[0]
            };
            return (0..4).map(word).collect();
        }
        // Each lane names 16 bytes of memory, and each eight lanes a square.
        let [square, number] = self.b.divide(lane, SQUARE);
        let ([deeper, lower], zero) = (self.b.divide(square, 2), self.number(0));
        let [along_side, along_depth] = if slice.is_along_depth { [number, zero] } else { [zero, number] };
        let own =
            [self.b.scaled(lower, SQUARE, along_side), self.b.scaled(deeper, square_depth, along_depth)];
        let address = address(self, own);
        let address = offset(self.b, address, start);
        let op = GpuOp::LoadMatrices { transposed: !slice.is_along_depth };
        let loaded = self.b.gpu(op, &[address], SUMS.with_kind(Kind::I32));
        (0..4).map(|square| self.b.extract(loaded, square)).collect()
    }

    pub(super) fn multiply_fragments(
        &mut self,
        tile: &Tile,
        element: MatrixElement,
        set: Value,
        sums: &[Value],
    ) -> State {
        let (rectangle, mut sums) = (self.rectangle(tile), sums.to_vec());
        for depth in (0..tile.depth).step_by(32 / tile.slices[0].cell.bytes()) {
            let [rows, columns] = [0, 1].map(|side| {
                let (first, length) = rectangle[side];
                let load = |further| self.squares(&tile.slices[side], set, first, [further, depth]);
                (0..length).step_by(2 * SQUARE).map(load).collect::<Vec<_>>()
            });
            let rows: Values = rows.iter().map(|squares| pack(self.b, squares)).collect();
            let halves =
                columns.iter().flat_map(|squares| [[squares[0], squares[2]], [squares[1], squares[3]]]);
            let columns: Values = halves.map(|half| pack(self.b, &half)).collect();
            let pairs = rows.iter().flat_map(|&row| columns.iter().map(move |&column| [row, column]));
            for (sum, [row, column]) in sums.iter_mut().zip(pairs) {
                *sum = self.b.gpu(GpuOp::MultiplyMatrices(element), &[row, column, *sum], SUMS);
            }
        }
        sums
    }

    /// Of each fragment's upper and lower half, lane `l` holds pair `l % 4` of row `l / 4`.
    pub(super) fn write_fragments(&mut self, tile: &Tile, memory: Value, sums: &[Value]) {
        let ([(row, _), (column, columns)], thread) = (self.rectangle(tile), self.thread());
        let [_, lane] = self.b.divide(thread, WARP);
        let [own_row, pair] = self.b.divide(lane, 4);
        let at = [self.b.add(row, own_row), self.b.scaled(pair, 2, column)];
        let first = self.sum_at(tile, memory, at, 2);
        for (number, &fragment) in sums.iter().enumerate() {
            for half in 0..2 {
                let (row, column) = (number / (columns / 8) * 16 + half * SQUARE, number % (columns / 8) * 8);
                let pair = [0, 1].map(|own| self.b.extract(fragment, (2 * half + own) as u8));
                first.plus(((row * tile.pitch + column) * 4) as i64).write_cells(self.b, tile.element, &pair);
            }
        }
    }
}
