//! A nest's loads and stores. A load checks itself against its buffer, unless its range proves it safe.

use hlox_ir::ElementType;
use hlox_kernel::{BinaryOp, Value};
use hlox_lower::elements::{components, from_components};
use hlox_math::Element;
use hlox_plan::{Atom, BufferId, Index, Store};
use smallvec::SmallVec;

use super::Stage;
use crate::memory::{Pointer, Values, alignment_of, element_part, words};
use crate::thread::Thread;

/// Where the points of a run lie: each piece is that many consecutive elements.
type Pieces = SmallVec<[(Pointer, usize); 8]>;

impl Stage<'_> {
    pub(super) fn count(&self, buffer: BufferId, element: ElementType) -> usize {
        self.bytes[buffer.number()] / element.bytes()
    }

    /// The element at `position`, which is a multiple of `multiple`.
    pub(super) fn pointer(
        &mut self,
        buffer: BufferId,
        element: ElementType,
        position: Value,
        multiple: i64,
    ) -> Pointer {
        let Pointer { base, offset, alignment } = self.pointers[buffer.number()];
        let alignment = alignment.min(alignment_of(multiple * element.bytes() as i64));
        Pointer { base: self.b.advanced(base, position, element.bytes()), offset, alignment }
    }

    /// A power of two that divides the index at a run's first point, but for its constant.
    fn multiple(&self, index: &Index) -> i64 {
        let multiple = |(atom, scale): &(Atom, i64)| match self.run {
            Some(run) if *atom == Atom::Axis(run.axis) => scale * run.width as i64,
            _ => *scale,
        };
        alignment_of(index.terms.iter().map(multiple).fold(0, |all, own| all | own)) as i64
    }

    fn pieces(&mut self, buffer: BufferId, index: &Index, element: ElementType, is_checked: bool) -> Pieces {
        let (count, bytes, width) = (self.count(buffer, element), element.bytes() as i64, self.width());
        let (stride, multiple) =
            (self.run.map_or(Some(0), |run| index.stride(run.axis)), self.multiple(index));
        if count == 1 {
            return [(self.pointers[buffer.number()], 1)].into_iter().collect();
        }
        if let (Some(stride), false) = (stride, is_checked) {
            let first = self.terms(index, None);
            let first = self.pointer(buffer, element, first, multiple).plus(index.constant * bytes);
            return match stride {
                0 | 1 => [(first, if stride == 0 { 1 } else { width })].into_iter().collect(),
                _ => (0..width as i64).map(|step| (first.plus(step * stride * bytes), 1)).collect(),
            };
        }
        // An aligned run lies wholly inside its buffer, or wholly outside.
        let is_whole = stride == Some(1) && (multiple | index.constant | count as i64) % width as i64 == 0;
        let terms = self.terms(index, self.run.filter(|_| !is_whole));
        let mut positions = self.b.binary_int(BinaryOp::Add, terms, index.constant);
        if is_checked {
            let (is_inside, first) = (self.within(positions, count), self.number(0));
            positions = self.b.select(is_inside, positions, first);
        }
        let length = if is_whole { width } else { 1 };
        let positions = self.b.parts(positions);
        positions.into_iter().map(|at| (self.pointer(buffer, element, at, length as i64), length)).collect()
    }

    fn loaded_pieces(&mut self, buffer: BufferId, index: &Index, element: ElementType) -> Pieces {
        let (low, high) = index.range(&self.nest.extents);
        self.pieces(buffer, index, element, low < 0 || high >= self.count(buffer, element) as i64)
    }

    /// A run of real numbers that differ along it, as the [`words`] that they are stored in.
    pub(super) fn load_words(&mut self, buffer: BufferId, index: &Index, element: ElementType) -> Values {
        match self.loaded_pieces(buffer, index, element)[..] {
            [(pointer, length)]
                if element.bytes() < 4 && pointer.alignment.min(length * element.bytes()) >= 4 =>
            {
                pointer.read_cells(self.b, ElementType::U32, length * element.bytes() / 4)
            }
            ref pieces => {
                let cells: Values = pieces
                    .iter()
                    .flat_map(|&(pointer, length)| pointer.read_cells(self.b, element, length))
                    .collect();
                words(self.b, element, &cells)
            }
        }
    }

    pub(super) fn load(&mut self, buffer: BufferId, index: &Index, element: ElementType) -> Element {
        let mut parts = [Values::new(), Values::new()];
        for (pointer, length) in self.loaded_pieces(buffer, index, element) {
            for (parts, value) in parts.iter_mut().zip(components(pointer.read(self.b, element, length))) {
                parts.extend(self.b.parts(value));
            }
        }
        from_components(
            &parts.iter().filter(|own| !own.is_empty()).map(|own| self.b.bundle(own)).collect::<Values>(),
        )
    }

    /// Computes every value before it stores any, since a store may overwrite what a load wants.
    pub(super) fn store_all<'s>(&mut self, stores: impl Iterator<Item = &'s Store>) {
        let prepare = |&Store { buffer, ref offset, value }: &Store| {
            let element = self.element(value);
            (self.value(value), element, self.pieces(buffer, offset, element, false))
        };
        for (value, element, pieces) in stores.map(prepare).collect::<Vec<_>>() {
            for (number, &(pointer, length)) in pieces.iter().enumerate() {
                let own = if length == 1 { element_part(self.b, value, number) } else { value };
                pointer.write(self.b, element, own, length);
            }
        }
    }
}
