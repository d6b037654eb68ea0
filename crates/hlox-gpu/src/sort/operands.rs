//! Moves items between a kernel and the device's memory. Loads come first and have no branch round them,
//! so that many are under way at once.

use hlox_ir::ElementType;
use hlox_kernel::{Access, Kind, Op, Type, Value};

use super::Output;
use super::emitter::{Emitter, Number, Scratch, Sink, Source};
use super::item::Item;
use crate::thread::Thread;

/// How many results a thread holds in registers at once.
const RESULTS_AT_ONCE: usize = 3;

/// A place in a row. It need not exist, if the row or the position is past the end.
#[derive(Clone, Copy)]
pub struct Slot {
    pub row: Value,
    pub position: Value,
    pub exists: Value,
}

/// How an element is moved, and in how many pieces.
fn pieces(element: ElementType) -> (Access, Type, usize) {
    match element.bytes() {
        1 => (Access::U8, Type::scalar(Kind::I32), 1),
        2 => (Access::U16, Type::scalar(Kind::I32), 1),
        4 => (Access::Full, Type::scalar(Kind::I32), 1),
        bytes => (Access::Full, Type::scalar(Kind::I64), bytes / 8),
    }
}

impl Emitter<'_> {
    /// The slot, if rows have `length` positions.
    pub fn slot(&mut self, row: Value, position: Value, length: impl Number) -> Slot {
        let (is_row, is_position) = (self.is_below(row, self.problem.rows), self.is_below(position, length));
        Slot { row, position, exists: self.and(is_row, is_position) }
    }

    /// The slot if it exists, and else one that does.
    fn clamped(&mut self, slot: Slot) -> Slot {
        Slot {
            row: self.min(slot.row, self.problem.rows - 1),
            position: self.select(slot.exists, slot.position, 0),
            ..slot
        }
    }

    fn element_address(&mut self, argument: usize, element: ElementType, slot: Slot, length: usize) -> Value {
        let (array, step) = (self.b.argument(argument), self.problem.stride * element.bytes());
        let (outer, inner) = self.divide(slot.row, self.problem.stride);
        let rows = self.advance(array, outer, length * step);
        let row = self.advance(rows, inner, element.bytes());
        self.advance(row, slot.position, step)
    }

    fn load_element(&mut self, input: usize, slot: Slot) -> Vec<Value> {
        let (element, slot) = (self.problem.inputs[input], self.clamped(slot));
        let (address, (access, ty, count)) =
            (self.element_address(input, element, slot, self.problem.length), pieces(element));
        (0..count as i32)
            .map(|piece| self.b.inst(Op::Load { access, offset: 8 * piece }, &[address], ty))
            .collect()
    }

    fn store_element(&mut self, output: usize, slot: Slot, bits: &[Value]) {
        let element = match self.problem.outputs[output] {
            Output::Key(input) | Output::Payload(input) => self.problem.inputs[input],
            Output::Positions => ElementType::I32,
        };
        let address =
            self.element_address(self.problem.inputs.len() + output, element, slot, self.problem.kept);
        let (access, ty, _) = pieces(element);
        for (piece, &bits) in (0..).zip(bits) {
            self.b.inst(Op::Store { access, offset: 8 * piece }, &[address, bits], ty);
        }
    }

    /// The item in `slot` of rows of `length`, or padding if there is none.
    pub fn read(&mut self, source: Source, slot: Slot, length: usize) -> Item {
        let item = match source {
            Source::Inputs => {
                let keys: Vec<_> =
                    (0..self.problem.layout.keys).map(|key| self.load_element(key, slot)[0]).collect();
                self.pack(&keys, slot.position)
            }
            Source::Items => {
                let slot = self.clamped(slot);
                let row = self.row_of_items(Scratch::Read, slot.row, length);
                self.load_item(row, slot.position, 0)
            }
        };
        let padding = self.padding();
        self.choose(slot.exists, &item, &padding)
    }

    /// Puts each item in its slot, if that exists. Rows of items have `length`.
    pub fn write(&mut self, sink: Sink, items: &[(Slot, Item)], length: usize) {
        if sink == Sink::Results {
            let outputs: Vec<_> = (0..self.problem.outputs.len()).collect();
            return outputs.chunks(RESULTS_AT_ONCE).for_each(|outputs| self.write_results(outputs, items));
        }
        for (slot, item) in items {
            self.when(slot.exists, Vec::new(), |this| {
                let row = this.row_of_items(Scratch::Written, slot.row, length);
                this.store_item(item, row, slot.position, 0);
                Vec::new()
            });
        }
    }

    fn write_results(&mut self, outputs: &[usize], items: &[(Slot, Item)]) {
        let of_item = |(slot, item): &(Slot, Item)| -> Vec<_> {
            outputs.iter().map(|&output| self.result(output, *slot, item)).collect()
        };
        let results: Vec<_> = items.iter().map(of_item).collect();
        for (&(slot, _), results) in items.iter().zip(results) {
            self.when(slot.exists, Vec::new(), |this| {
                outputs
                    .iter()
                    .zip(&results)
                    .for_each(|(&output, bits)| this.store_element(output, slot, bits));
                Vec::new()
            });
        }
    }

    fn result(&mut self, output: usize, slot: Slot, item: &Item) -> Vec<Value> {
        match self.problem.outputs[output] {
            Output::Key(key) => vec![self.key_of(item, key)],
            Output::Positions => vec![self.position_of(item)],
            Output::Payload(input) => {
                let position = self.position_of(item);
                self.load_element(input, Slot { position, ..slot })
            }
        }
    }
}
