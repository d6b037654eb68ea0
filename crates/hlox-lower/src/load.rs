//! Loads: as a scalar, as contiguous windows that are shuffled into place, or as a gather.
//!
//! Every load checks itself against its buffer's size, unless the ranges of its index prove it safe.

use hlox_ir::ElementType;
use hlox_kernel::{Access, BinaryOp, Condition, Kind, Op, Type, Value};
use hlox_math::Element;
use hlox_plan::{BufferId, Index, windows};
use smallvec::SmallVec;

use crate::control::{advance, displaced};
use crate::elements::from_components;
use crate::emitter::{Emitter, Span};
use crate::linear::Linear;
use crate::shuffle::{Pick, assemble};

/// Beyond this many windows for one vector, a gather or scatter is quicker.
pub(crate) const MAX_WINDOWS: usize = 8;

/// A buffer as an array of real numbers, of which a complex element takes two.
#[derive(Clone, Copy)]
pub(crate) struct Cells {
    pub base: Value,
    pub kind: Kind,
    pub access: Access,
    pub bytes: i64,
    pub count: i64,
    pub per_element: usize,
}

impl Emitter<'_> {
    pub fn cells(&self, buffer: BufferId, element: ElementType) -> Cells {
        let (kind, access) = hlox_math::storage(element.real());
        let bytes = element.real().bytes();
        Cells {
            base: self.pointers[buffer.number()],
            kind,
            access,
            bytes: bytes as i64,
            count: (self.kernel.bytes[buffer.number()] / bytes) as i64,
            per_element: element.bytes() / bytes,
        }
    }

    /// The position of an element's first cell.
    pub fn cell_offset(&mut self, cells: Cells, index: &Index) -> Linear {
        let linear = self.linear(index);
        if cells.per_element == 1 {
            return linear;
        }
        let mut scaled = Linear::constant(0);
        scaled.accumulate(&linear, cells.per_element as i64);
        scaled
    }

    /// The address that the scalar terms of `offset` lead to.
    pub fn address(&mut self, cells: Cells, offset: &Linear) -> Value {
        self.add_scalar_terms(cells.base, offset, cells.bytes)
    }

    pub fn load(&mut self, buffer: BufferId, index: &Index, element: ElementType) -> Element {
        let cells = self.cells(buffer, element);
        let offset = self.cell_offset(cells, index);
        let raw = self.load_cells(cells, &offset);
        let decoded: SmallVec<[_; 2]> =
            raw.into_iter().map(|raw| hlox_math::decode(self.b, element.real(), raw)).collect();
        from_components(&decoded)
    }

    /// Each cell of the elements at `offset`, as stored.
    pub fn load_cells(&mut self, cells: Cells, offset: &Linear) -> SmallVec<[Value; 2]> {
        let components = 0..cells.per_element as i64;
        if self.is_uniform(offset) {
            return components.map(|component| self.load_scalar(cells, &offset.plus(component))).collect();
        }
        let address = self.address(cells, offset);
        let starts: Option<Vec<_>> =
            (0..self.span.parts()).map(|part| self.load_windows(cells, offset, part)).collect();
        let Some(starts) = starts else {
            return components
                .map(|component| self.gather(cells, address, &offset.plus(component)))
                .collect();
        };
        let (span, ty) = (self.span, Type { kind: cells.kind, lanes: self.span.lanes as u8 });
        let mut parts = [SmallVec::<[Value; 4]>::new(), SmallVec::new()];
        for (part, starts) in starts.iter().enumerate() {
            let load = |&start: &i64| self.load_window(cells, address, offset, start, part);
            let loaded: SmallVec<[Value; 8]> = starts.iter().map(load).collect();
            for component in components.clone() {
                let pick = |lane: usize| {
                    let cell = offset.at(span.points(part).nth(lane)?) + component;
                    let window = starts
                        .iter()
                        .position(|&start| (start..start + span.lanes as i64).contains(&cell))?;
                    Some((loaded[window], (cell - starts[window]) as usize))
                };
                let picks: SmallVec<[Pick; 16]> = (0..span.lanes).map(pick).collect();
                parts[component as usize]
                    .push(assemble(self.b, &picks).unwrap_or_else(|| self.b.bits(ty, 0)));
            }
        }
        parts[..cells.per_element].iter().map(|parts| self.b.bundle(parts)).collect()
    }

    fn load_scalar(&mut self, cells: Cells, offset: &Linear) -> Value {
        let ty = Type::scalar(cells.kind);
        let (address, displacement) = match offset.is_inside(offset.at(0), cells.count) {
            Some(false) => return self.b.bits(ty, 0),
            Some(true) => {
                let address = self.address(cells, offset);
                displaced(self.b, address, offset.at(0) * cells.bytes)
            }
            None => {
                let (position, first) = (self.materialize(offset, Kind::I64), self.b.int(Kind::I64, 0));
                let is_inside = self.within(offset, cells.count);
                let position = self.b.select(is_inside, position, first);
                (advance(self.b, cells.base, position, cells.bytes), 0)
            }
        };
        self.b.inst(Op::Load { access: cells.access, offset: displacement }, &[address], ty)
    }

    /// Where the windows that hold one part's cells start, unless they are too many or unknown.
    fn load_windows(&self, cells: Cells, offset: &Linear, part: usize) -> Option<SmallVec<[i64; 8]>> {
        if self.has_vector_terms(offset) {
            return None;
        }
        let Span { lanes, .. } = self.span;
        let wanted: SmallVec<[i64; 32]> = (self.span.points(part).map(|point| offset.at(point)))
            .filter(|&first| offset.is_inside(first, cells.count) != Some(false))
            .flat_map(|first| first..first + cells.per_element as i64)
            .collect();
        let first = offset.at(part * lanes);
        let is_in_order = |point: usize| offset.at(point) == first + (point % lanes) as i64;
        if cells.per_element == 1 && self.span.points(part).all(is_in_order) {
            return Some(wanted.first().map(|_| first).into_iter().collect());
        }
        let fewest = windows(wanted.iter().copied(), lanes);
        // Aligned windows are shared between loads, and line up with the stores that filled them.
        let aligned = windows(wanted.iter().map(|cell| cell - cell.rem_euclid(lanes as i64)), lanes);
        let best = if offset.terms.is_empty() && aligned.len() == fewest.len() { aligned } else { fewest };
        (best.len() <= MAX_WINDOWS).then_some(best)
    }

    fn load_window(
        &mut self,
        cells: Cells,
        address: Value,
        offset: &Linear,
        start: i64,
        part: usize,
    ) -> Value {
        let lanes = self.span.lanes;
        let is_inside = |cell: i64| offset.is_inside(cell, cells.count);
        let mut wanted = self.span.points(part).map(|point| offset.at(point));
        let mask = if wanted.all(|cell| is_inside(cell).is_some()) {
            self.mask(lanes, |lane| is_inside(start + lane as i64) == Some(true))
        } else {
            let window = Linear { terms: offset.terms.clone(), ..Linear::constant(start) }.across(lanes);
            self.scoped(|emitter| {
                emitter.span = Span { lanes, active: lanes };
                let is_inside = emitter.within(&window, cells.count);
                Some(emitter.b.splat(is_inside, lanes as u8))
            })
        };
        let (address, offset) = displaced(self.b, address, start * cells.bytes);
        let args: SmallVec<[Value; 2]> = [address].into_iter().chain(mask).collect();
        self.b.inst(
            Op::Load { access: cells.access, offset },
            &args,
            Type { kind: cells.kind, lanes: lanes as u8 },
        )
    }

    /// Which lanes are active, for each part.
    pub fn active_lanes(&mut self) -> Value {
        let span = self.span;
        let part = |part| {
            self.b.lanes(Kind::Bool, (0..span.lanes).map(|lane| (lane < span.points(part).len()).into()))
        };
        let parts: SmallVec<[Value; 4]> = (0..span.parts()).map(part).collect();
        self.b.bundle(&parts)
    }

    /// Chooses among the few elements that a small index can reach, by one of its bits at a time.
    fn look_up(&mut self, cells: Cells, address: Value, offset: &Linear) -> Option<Value> {
        let mut varying = offset.terms.iter().filter(|term| self.b.ty(term.value).is_vector());
        let (&index, None) = (varying.next()?, varying.next()) else { return None };
        let is_small = index.low == 0 && index.high < 2 * self.span.lanes as i64 && offset.has_one_constant();
        (is_small && offset.is_inside(offset.at(0), cells.count) == Some(true)).then_some(())?;
        let bit = |bit: u32| {
            let (own, zero) =
                (self.b.binary_int(BinaryOp::And, index.value, 1 << bit), self.b.int(self.index_kind, 0));
            self.b.compare(Condition::Ne, own, zero)
        };
        let bits: Vec<_> = (0..=index.high.ilog2()).map(bit).collect();
        // Depth first, so that few choices wait in registers.
        let mut waiting = Vec::new();
        for entry in 0..=index.high {
            let (address, at) =
                displaced(self.b, address, (offset.at(0) + entry * index.scale) * cells.bytes);
            let mut chosen = self.b.inst(
                Op::Load { access: cells.access, offset: at },
                &[address],
                Type::scalar(cells.kind),
            );
            let levels = if entry == index.high { bits.len() } else { entry.trailing_ones() as usize };
            for level in (0..levels).filter(|level| entry >> level & 1 == 1) {
                chosen = self.b.select(bits[level], chosen, waiting.pop()?);
            }
            waiting.push(chosen);
        }
        waiting.pop()
    }

    fn gather(&mut self, cells: Cells, address: Value, offset: &Linear) -> Value {
        if let Some(chosen) = self.look_up(cells, address, offset) {
            return chosen;
        }
        let indices = self.lane_offsets(offset, self.index_kind);
        let (is_inside, is_active) = (self.within(offset, cells.count), self.active_lanes());
        let mask = self.b.binary(BinaryOp::And, is_inside, is_active);
        let ty = Type { kind: cells.kind, lanes: self.span.lanes as u8 };
        self.b.each_part(Op::Gather { access: cells.access, offset: 0 }, &[address, indices, mask], ty)
    }
}
