//! One factor's way into shared memory: its part of a tile's side, for a range of the depth.

use hlox_ir::{ElementType, Op};
use hlox_kernel::{BinaryOp, Cast, Condition, Kind, Value};
use hlox_lower::control::State;
use hlox_lower::elements::real;
use hlox_plan::{
    AxisSet, Elementwise, Expr, ExprId, Index, Matrices, Typed, VECTOR_BYTES, matrix_element, members,
};

use crate::memory::{Pointer, Values, alignment_of, part, words};
use crate::stage::Stage;
use crate::thread::Thread;

#[derive(Clone, Copy)]
pub(super) struct Slice {
    /// What is fetched, and whether it must then be rounded to TF32.
    factor: ExprId,
    is_rounded: bool,
    pub axes: AxisSet,
    /// The tile's part of the side.
    pub start: Value,
    pub length: usize,
    depth: usize,
    pub cell: ElementType,
    /// Whether neighbours in the device's memory, and so in the threads, differ in depth.
    is_read_along_depth: bool,
    /// The same for shared memory.
    pub is_along_depth: bool,
    /// The points that a thread fetches at once.
    width: usize,
    /// The cells from one line of shared memory to the next.
    pub pitch: usize,
    /// Where it lies in a set, in bytes.
    pub offset: usize,
}

impl Slice {
    pub fn bytes(&self) -> usize {
        self.pitch * self.cell.bytes() * if self.is_along_depth { self.length } else { self.depth }
    }

    /// The cells from one point to the next along the side, and along the depth.
    pub fn strides(&self) -> [usize; 2] {
        if self.is_along_depth { [self.pitch, 1] } else { [1, self.pitch] }
    }
}

impl Stage<'_> {
    pub(super) fn slice(
        &mut self,
        matrices: &Matrices,
        side: usize,
        number: Value,
        cell: ElementType,
        depth: usize,
        offset: usize,
    ) -> Slice {
        let (nest, axes, length) = (self.nest, matrices.sides[side], matrices.tile[side]);
        let mut factor = matrices.factors[side];
        let is_needed = nest.exprs.reachable([factor]);
        let loads =
            nest.exprs.iter().filter(|(id, _)| is_needed[id.number()]).filter_map(|(_, typed)| match &typed
                .expr
            {
                Expr::Load(_, offset) => Some((offset, typed.element.bytes())),
                _ => None,
            });
        let largest: Option<(&Index, usize)> = loads.max_by_key(|(offset, _)| nest.span(offset.axes()));
        let [along_side, along_depth] =
            [axes, nest.serial].map(|set| members(set).next_back().expect("it is long"));
        let stride =
            |axis| largest.and_then(|(offset, _)| offset.stride(axis)).map_or(u64::MAX, i64::unsigned_abs);
        let is_read_along_depth = stride(along_depth) <= stride(along_side);
        let axis = if is_read_along_depth { along_depth } else { along_side };
        let whole = self.schedule.whole.filter(|_| is_read_along_depth).unwrap_or(0);
        let fits = |&width: &usize| {
            stride(axis) == 1
                && width * cell.bytes().max(largest.map_or(0, |(_, bytes)| bytes)) <= VECTOR_BYTES
                && (nest.extents[axis] | whole).is_multiple_of(width)
                && width * self.threads <= length * depth
        };
        let width = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
        let mut is_rounded = false;
        match &nest.exprs[factor].expr {
            Expr::Apply(Elementwise::Convert(_), narrow) if cell.bytes() == 2 => factor = narrow[0],
            Expr::Apply(Elementwise::ReducePrecision(8, 10), exact) if matrix_element(nest).is_some() => {
                (factor, is_rounded) = (exact[0], true)
            }
            _ => {}
        }
        // Tensor cores can load either layout. The padding spreads their lines over the banks.
        let is_along_depth = is_read_along_depth && matrix_element(nest).is_some();
        let pitch = match is_along_depth {
            true => depth + VECTOR_BYTES / cell.bytes(),
            false => length + if matrix_element(nest).is_some() { 8 } else { 4 },
        };
        let start = self.b.binary_int(BinaryOp::Multiply, number, length as i64);
        Slice {
            factor,
            is_rounded,
            axes,
            start,
            length,
            depth,
            cell,
            is_read_along_depth,
            is_along_depth,
            width,
            pitch,
            offset,
        }
    }

    /// Where each of the thread's runs starts in a slice, along the side and along the depth.
    fn runs_of(&mut self, slice: &Slice) -> Vec<[Value; 2]> {
        let (inner, outer) =
            if slice.is_read_along_depth { (slice.depth, slice.length) } else { (slice.length, slice.depth) };
        let (thread, in_line) = (self.thread(), inner / slice.width);
        let [line, run] = self.b.divide(thread, in_line);
        let within = self.b.binary_int(BinaryOp::Multiply, run, slice.width as i64);
        let place = |first: usize| {
            let line = self.b.binary_int(BinaryOp::Add, line, first as i64);
            if slice.is_read_along_depth { [line, within] } else { [within, line] }
        };
        (0..outer).step_by(self.threads / in_line).map(place).collect()
    }

    /// The current run's words, and whether they count or stand for zeros. Where the factor is a padded
    /// load, nothing here waits for memory.
    fn fetch_run(&mut self, slice: &Slice, mut counts: Value) -> State {
        let (exprs, mut factor) = (&self.nest.exprs, slice.factor);
        let along = self.run.map_or(0, |run| 1 << run.axis);
        while let Expr::Apply(Elementwise::Select, sides) = &exprs[factor].expr
            && exprs[sides[2]].expr == Expr::Constant(0)
            && exprs[sides[0]].axes & along == 0
        {
            let is_inside = real(self.value(sides[0]));
            (factor, counts) = (sides[1], self.b.binary(BinaryOp::And, counts, is_inside));
        }
        let words = match &exprs[factor] {
            Typed { expr: Expr::Load(buffer, index), element, axes }
                if *element == slice.cell && axes & along == along && self.count(*buffer, *element) > 1 =>
            {
                self.load_words(*buffer, index, *element)
            }
            Typed { element, .. } => {
                let value = self.value(factor);
                let value = hlox_math::apply(self.b, &Op::Convert(slice.cell), *element, &[value]);
                let cells = hlox_math::encode(self.b, slice.cell, real(value));
                let cells: Values = (0..slice.width).map(|number| part(self.b, cells, number)).collect();
                words(self.b, slice.cell, &cells)
            }
        };
        words.into_iter().chain([counts]).collect()
    }

    /// Rounds to the last place that tensor cores read. They cut off the rest, which can be all that makes
    /// a NaN one.
    fn rounded(&mut self, x: Value) -> Value {
        let bits = self.b.cast(Cast::Bits, x, Kind::I32);
        let raised = self.b.binary_int(BinaryOp::Add, bits, 1 << 12);
        let cut = self.b.binary_int(BinaryOp::And, raised, -(1 << 13));
        let (cut, nan) = (self.b.cast(Cast::Bits, cut, Kind::F32), self.b.float(Kind::F32, f64::NAN));
        let is_nan = self.b.compare(Condition::Ne, x, x);
        self.b.select(is_nan, nan, cut)
    }

    /// The thread's runs of the slice whose depth begins at `start`. Depth past `end` is zero. Past the
    /// side's end, its last points are repeated.
    pub(super) fn fetch_slice(&mut self, slice: &Slice, [start, end]: [Value; 2]) -> State {
        let (nest, Slice { axes, width, .. }) = (self.nest, *slice);
        let widths = if slice.is_read_along_depth { [1, width] } else { [width, 1] };
        let mut fetched = State::new();
        for [along_side, along_depth] in self.runs_of(slice) {
            let mut at = self.b.add(slice.start, along_side);
            if !nest.span(axes).is_multiple_of(slice.length) {
                at = self.b.binary_int(BinaryOp::Min, at, (nest.span(axes) - widths[0]) as i64);
            }
            let (depth, first) = (self.b.add(start, along_depth), self.number(0));
            let exists = self.b.compare(Condition::Lt, depth, end);
            let depth = self.b.select(exists, depth, first);
            fetched.extend(self.scoped(|stage| {
                stage.bind_run(axes, at, widths[0]);
                stage.bind_run(nest.serial, depth, widths[1]);
                stage.fetch_run(slice, exists)
            }));
        }
        fetched
    }

    /// Takes what [`Self::fetch_slice`] gave from the front of `fetched`.
    pub(super) fn write_slice(&mut self, slice: &Slice, set: Value, fetched: &mut &[Value]) {
        let (bytes, strides) = (slice.cell.bytes(), slice.strides());
        let is_packed = bytes < 4 && slice.width > 1;
        let (cell, count) =
            if is_packed { (ElementType::U32, slice.width * bytes / 4) } else { (slice.cell, slice.width) };
        for [along_side, along_depth] in self.runs_of(slice) {
            let run = fetched.split_off(..=count).expect("each run was fetched");
            let finish = |&word: &Value| {
                let (zero, word) = (
                    self.b.bits(self.b.ty(word), 0),
                    if slice.is_rounded { self.rounded(word) } else { word },
                );
                self.b.select(run[count], word, zero)
            };
            let own: Values = run[..count].iter().map(finish).collect();
            let deep = self.b.binary_int(BinaryOp::Multiply, along_depth, strides[1] as i64);
            let position = self.b.scaled(along_side, strides[0], deep);
            let first = Pointer {
                base: self.b.advanced(set, position, bytes),
                offset: slice.offset as i64,
                alignment: bytes,
            };
            if slice.is_read_along_depth == slice.is_along_depth {
                Pointer { alignment: alignment_of((slice.width * bytes) as i64), ..first }
                    .write_cells(self.b, cell, &own);
            } else {
                (0..).zip(own).for_each(|(step, value)| {
                    first.plus(step * (slice.pitch * bytes) as i64).write_cells(self.b, cell, &[value])
                });
            }
        }
    }
}
