//! Stores. Those to one buffer are taken together, so that interleaved ones fill whole vectors.

use hlox_kernel::{Op, Value};
use hlox_plan::{Store, windows};
use smallvec::{SmallVec, smallvec};

use crate::control::displaced;
use crate::elements::components;
use crate::emitter::Emitter;
use crate::linear::Linear;
use crate::load::{Cells, MAX_WINDOWS};
use crate::shuffle::{Pick, assemble, first_lane};

/// Values in their stored form, for offsets that differ only by constants.
struct Batch {
    cells: Cells,
    writes: SmallVec<[(Linear, Value); 2]>,
}

impl Emitter<'_> {
    /// Computes every value before it stores any, since a store may overwrite what a load wants.
    pub fn store_all<'s>(&mut self, stores: impl Iterator<Item = &'s Store>) {
        let mut batches: Vec<Batch> = Vec::new();
        for store in stores {
            let element = self.element(store.value);
            let cells = self.cells(store.buffer, element);
            let (value, offset) = (self.value(store.value), self.cell_offset(cells, &store.offset));
            for (component, value) in components(value).into_iter().enumerate() {
                let write = (offset.plus(component as i64), hlox_math::encode(self.b, element.real(), value));
                let is_alike = |batch: &&mut Batch| {
                    batch.cells.base == cells.base && batch.writes[0].0.terms == offset.terms
                };
                match batches.iter_mut().find(is_alike) {
                    Some(batch) => batch.writes.push(write),
                    None => batches.push(Batch { cells, writes: smallvec![write] }),
                }
            }
        }
        batches.into_iter().for_each(|batch| self.store_cells(batch.cells, &batch.writes));
    }

    pub fn store_cells(&mut self, cells: Cells, writes: &[(Linear, Value)]) {
        let span = self.span;
        let address = self.address(cells, &writes[0].0);
        if self.is_uniform(&writes[0].0) {
            for (offset, value) in writes {
                let value = first_lane(self.b, *value);
                self.store_at(cells, address, offset.at(0), value, None);
            }
            return;
        }
        let mut lanes: Vec<(i64, Pick)> = Vec::new();
        for (offset, value) in writes {
            let parts = self.parts(*value, span);
            lanes.extend(
                (0..span.active)
                    .map(|point| (offset.at(point), Some((parts[point / span.lanes], point % span.lanes)))),
            );
        }
        let starts = windows(lanes.iter().map(|&(cell, _)| cell), span.lanes);
        if self.has_vector_terms(&writes[0].0) || starts.len() > MAX_WINDOWS * span.parts() * writes.len() {
            return writes.iter().for_each(|(offset, value)| self.scatter(cells, address, offset, *value));
        }
        let mut picks: Vec<Pick> = vec![None; starts.len() * span.lanes];
        for (cell, pick) in lanes {
            let window = starts.partition_point(|&start| start <= cell) - 1;
            picks[window * span.lanes + (cell - starts[window]) as usize] = pick;
        }
        for (&start, picks) in starts.iter().zip(picks.chunks(span.lanes)) {
            let value = assemble(self.b, picks).expect("a window holds a cell");
            let mask = self.mask(span.lanes, |lane| picks[lane].is_some());
            self.store_at(cells, address, start, value, mask);
        }
    }

    fn store_at(&mut self, cells: Cells, address: Value, cell: i64, value: Value, mask: Option<Value>) {
        let (address, offset) = displaced(self.b, address, cell * cells.bytes);
        let args: SmallVec<[Value; 3]> = [address, value].into_iter().chain(mask).collect();
        self.b.inst(Op::Store { access: cells.access, offset }, &args, self.b.ty(value));
    }

    fn scatter(&mut self, cells: Cells, address: Value, offset: &Linear, value: Value) {
        let indices = self.lane_offsets(offset, self.index_kind);
        let (value, mask) = (self.widen(value, self.span), self.active_lanes());
        let op = Op::Scatter { access: cells.access, offset: 0 };
        self.b.each_part(op, &[address, indices, value, mask], self.b.ty(value));
    }
}
