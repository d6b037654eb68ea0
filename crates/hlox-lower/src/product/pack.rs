//! Copies a block of the column factor into a panel, in the order that the tile reads it.

use hlox_plan::{Packing, Product};

use super::{Depth, Task};
use crate::control::{State, offset};
use crate::elements::real;
use crate::emitter::Emitter;
use crate::loops::Walk;

impl Emitter<'_> {
    pub(super) fn pack(&mut self, task: &Task, depth: &Depth) {
        match task.product.packing {
            Packing::InPlace => {}
            Packing::Copied => self.pack_copied(task, depth),
            Packing::Transposed => self.pack_transposed(task, depth),
        }
    }

    fn pack_copied(&mut self, task: &Task, depth: &Depth) {
        let span = task.span(self.nest.lanes(self.target.vector_bytes));
        let factor = task.product.column_factor(self.nest);
        self.each_point(depth, vec![task.panel], &mut |emitter, state| {
            emitter.bind_lanes(task.product.column, &task.first_column, span);
            let value = real(emitter.value(factor));
            for (part, vector) in emitter.parts(value, span).into_iter().enumerate() {
                emitter.b.store(vector, state[0], task.part_offset(span.lanes, part));
            }
            vec![offset(emitter.b, state[0], task.row_bytes)]
        });
    }

    fn pack_transposed(&mut self, task: &Task, depth: &Depth) {
        let Product { column, lanes, .. } = *task.product;
        let factor = task.product.column_factor(self.nest);
        let ((read, reading), outer) = depth.split_last().expect("a product has depth");
        let (reading, across) =
            (Walk { step: lanes, ..reading.clone() }, Walk::new(task.columns, lanes, None));
        self.each_point(outer, vec![task.panel], &mut |emitter, state| {
            emitter.walk(&reading, state, &mut |emitter, from, height, state| {
                emitter.walk(&across, State::new(), &mut |emitter, mut to, width, none| {
                    let bytes = i64::from(task.kind.bits() / 8);
                    let (address, start) = (emitter.add_scalar_terms(state[0], &to, bytes), to.at(0) * bytes);
                    to.accumulate(&task.first_column, 1);
                    let vectors =
                        emitter.transposed_block(factor, (*read, &from, height), (column, &to, width), lanes);
                    for (row, vector) in vectors.into_iter().enumerate() {
                        emitter.b.store(vector, address, (start + row as i64 * task.row_bytes) as i32);
                    }
                    none
                });
                vec![offset(emitter.b, state[0], height as i64 * task.row_bytes)]
            })
        });
    }
}
