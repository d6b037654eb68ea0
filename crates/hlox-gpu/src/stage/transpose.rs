//! A map that reads along one axis and writes along another, by way of squares in shared memory.

use hlox_kernel::{BinaryOp, Value};
use hlox_lower::control::{State, repeat};
use hlox_plan::{ExprId, TRANSPOSED_SIDE as SIDE};

use super::Stage;
use crate::memory::{Pointer, alignment_of};
use crate::thread::Thread;

/// One more than the side, so that a column lies in all banks.
const PITCH: usize = SIDE + 1;

impl Stage<'_> {
    pub(super) fn transpose(&mut self, number: Value, loads: &[ExprId]) {
        let read = self.nest.extents.len() - 2;
        let [rows, columns] = [self.nest.extents[read], self.nest.extents[read + 1]];
        let [number, column] = self.b.divide(number, columns.div_ceil(SIDE));
        let [outer, row] = self.b.divide(number, rows.div_ceil(SIDE));
        self.bind((1 << read) - 1, outer);
        let (thread, step) = (self.thread(), self.threads / SIDE);
        let [line, lane] = self.b.divide(thread, SIDE);
        let square = |&load: &ExprId| {
            let bytes = self.element(load).bytes().max(4);
            (
                load,
                self.shared.take(SIDE * PITCH * bytes, crate::MAX_SHARED_BYTES).expect("squares are few"),
                bytes,
            )
        };
        let squares: Vec<_> = loads.iter().map(square).collect();
        let cell = |stage: &mut Self, (offset, bytes): (usize, usize), [row, column]: [Value; 2]| {
            let (base, position) = (stage.b.shared(offset), stage.b.scaled(column, PITCH, row));
            Pointer {
                base: stage.b.advanced(base, position, bytes),
                offset: 0,
                alignment: alignment_of(bytes as i64),
            }
        };

        // Past an edge, the last element is read again.
        let mut loaded = Vec::new();
        for first in (0..SIDE).step_by(step) {
            let own = [lane, self.b.binary_int(BinaryOp::Add, line, first as i64)];
            self.scoped(|stage| {
                for (side, (square, extent)) in [(row, rows), (column, columns)].into_iter().enumerate() {
                    let position = stage.b.scaled(square, SIDE, own[side]);
                    let position = stage.b.binary_int(BinaryOp::Min, position, extent as i64 - 1);
                    stage.bind(1 << (read + side), position);
                }
                loaded.extend(squares.iter().map(|&square| (square, own, stage.value(square.0))));
            });
        }
        for ((load, offset, bytes), own, value) in loaded {
            cell(self, (offset, bytes), own).write(self.b, self.nest.exprs[load].element, value, 1);
        }
        self.b.barrier();

        let range = [self.number(0), self.number(SIDE)];
        repeat(self, range, step, State::new(), |stage, first, none| {
            let own = [stage.b.add(first, line), lane];
            let at = [stage.b.scaled(row, SIDE, own[0]), stage.b.scaled(column, SIDE, own[1])];
            let [has_row, has_column] = [stage.within(at[0], rows), stage.within(at[1], columns)];
            let exists = stage.b.binary(BinaryOp::And, has_row, has_column);
            stage.only_if(exists, |stage| {
                (0..2).for_each(|side| stage.bind(1 << (read + side), at[side]));
                for &(load, offset, bytes) in &squares {
                    let value =
                        cell(stage, (offset, bytes), own).read(stage.b, stage.nest.exprs[load].element, 1);
                    stage.known.insert(load, value);
                }
                stage.point();
            });
            none
        });
    }
}
