//! The register tile: rows of sums, to which each step of depth adds one outer product.

use hlox_kernel::{BinaryOp, Cast, Kind, Op, Type, Value};
use hlox_plan::{Expr, Index, Packing, members};

use super::{Depth, Task};
use crate::control::{State, advance, displaced, either, offset};
use crate::elements::real;
use crate::emitter::Emitter;
use crate::linear::Linear;
use crate::load::Cells;

/// The hardware does not follow strides from this many bytes on by itself.
const FAR_STRIDE: i64 = 256;
const PREFETCH_STEPS: i64 = 12;

/// How a step multiplies.
#[derive(Clone, Copy)]
enum Multiplier {
    Single,
    Pairs,
    /// What `Pairs` gives, but with subnormals kept.
    Halves,
}

impl<'a> Emitter<'a> {
    fn row_load(&self, task: &Task) -> (Cells, &'a Index) {
        let factor = task.product.row_factor(self.nest);
        let Expr::Load(buffer, index) = &self.nest.exprs[factor].expr else {
            unreachable!("planning made it a load")
        };
        (self.cells(*buffer, self.element(factor)), index)
    }

    /// The bytes from one row of the row factor to the next, if that is always the same.
    fn row_stride(&self, task: &Task) -> Option<i64> {
        let (cells, index) = self.row_load(task);
        let rows = task.product.rows;
        let stride =
            index.stride(rows.trailing_zeros() as usize).filter(|_| rows.is_power_of_two())? * cells.bytes;
        (stride.abs() < 1 << 24).then_some(stride)
    }

    /// The first row that the tile at `row` computes. Evenly spaced rows cannot be clamped one by
    /// one, so the last tile moves back instead.
    pub(super) fn tile_start(&mut self, task: &Task, row: Value) -> Value {
        let last = self.nest.span(task.product.rows) - task.product.tile_rows;
        if self.row_stride(task).is_some() { self.b.binary_int(BinaryOp::Min, row, last as i64) } else { row }
    }

    /// An address and a displacement for each row of the tile, at depth 0.
    fn row_addresses(&mut self, task: &Task, row: Value) -> Vec<(Value, i32)> {
        let (cells, index) = self.row_load(task);
        let (rows, last) = (task.product.rows, self.nest.span(task.product.rows) - 1);
        let address_of = |emitter: &mut Self, row: Value| {
            emitter.scoped(|emitter| {
                emitter.bind_position(rows, Linear::variable(row, 0, last, 1));
                let mut still = index.clone();
                members(emitter.nest.serial)
                    .for_each(|axis| still.terms.retain(|(atom, _)| atom.axes() != 1 << axis));
                let position = emitter.linear(&still);
                let address = emitter.address(cells, &position);
                displaced(emitter.b, address, position.at(0) * cells.bytes)
            })
        };
        let below = 0..task.product.tile_rows as i64;
        if let Some(stride) = self.row_stride(task) {
            let start = self.tile_start(task, row);
            let (address, displacement) = address_of(self, start);
            return below.map(|below| (address, displacement + (below * stride) as i32)).collect();
        }
        let clamped = |below: i64| {
            let own = offset(self.b, row, below);
            let own = self.b.binary_int(BinaryOp::Min, own, last as i64);
            address_of(self, own)
        };
        below.map(clamped).collect()
    }

    pub(super) fn zero_tile(&mut self, task: &Task) -> State {
        let zero = self.b.bits(Type::scalar(task.kind), 0);
        vec![self.widen(zero, task.span(task.product.lanes)); task.product.tile_rows]
    }

    /// Hands `keep` the sums of one tile over one block of depth, a bundle for each row.
    pub(super) fn tile(
        &mut self,
        task: &Task,
        row: Value,
        depth: &Depth,
        keep: impl Fn(&mut Self, &[Value]),
    ) {
        let run = |emitter: &mut Self, multiplier| {
            let totals = emitter.tile_by(multiplier, task, row, depth);
            emitter.scoped(|emitter| keep(emitter, &totals));
        };
        let Some(&has_tiny) = self.nest.reductions[0].inputs.get(2) else {
            return run(self, Multiplier::Single);
        };
        // The two ways share no registers, so the rare one cannot make the other spill.
        let has_tiny = real(self.value(has_tiny));
        either(self, has_tiny, State::new(), |emitter, holds, none| {
            run(emitter, if holds { Multiplier::Halves } else { Multiplier::Pairs });
            none
        });
    }

    fn tile_by(&mut self, multiplier: Multiplier, task: &Task, row: Value, depth: &Depth) -> State {
        let (cells, index) = self.row_load(task);
        let rows = self.row_addresses(task, row);
        let stride =
            |axis: usize| index.stride(axis).expect("the row factor is affine in depth") * cells.bytes;
        let ((axis, walk), outer) = depth.split_last().expect("a product has depth");
        let mut state = self.zero_tile(task);
        state.push(task.panel);
        let mut state = self.each_point(outer, state, &mut |emitter, mut state| {
            // One running offset serves all rows.
            let mut start = Linear::constant(0);
            let others = task.product.depth.iter().filter(|&other| other != axis);
            others.for_each(|&other| start.accumulate(&emitter.axes[other], stride(other)));
            let start = emitter.materialize(&start, Kind::I64);
            state
                .push(walk.range.map_or(start, |[first, _]| advance(emitter.b, start, first, stride(*axis))));
            let mut state = emitter.walk(walk, state, &mut |emitter, position, _, state| {
                emitter.bind(*axis, position);
                emitter.step(multiplier, task, &rows, stride(*axis), state)
            });
            state.pop();
            state
        });
        state.pop();
        state
    }

    /// One step of depth. The state is each row's sums, the place in the panel and the rows' offset.
    fn step(
        &mut self,
        multiplier: Multiplier,
        task: &Task,
        rows: &[(Value, i32)],
        stride: i64,
        mut state: State,
    ) -> State {
        let span = task.span(task.product.lanes);
        let (panel, depth) = (state[rows.len()], state[rows.len() + 1]);
        let columns = if task.product.packing == Packing::InPlace {
            self.bind_lanes(task.product.column, &task.first_column, span);
            let value = real(self.value(task.product.column_factor(self.nest)));
            self.widen(value, span)
        } else {
            self.load_row(task, span, panel, 0)
        };
        for (row, &(address, displacement)) in rows.iter().enumerate() {
            let address = self.b.add(address, depth);
            if (FAR_STRIDE..1 << 20).contains(&stride.abs()) && row + 1 == rows.len() {
                let offset = displacement + (PREFETCH_STEPS * stride) as i32;
                self.b.inst(Op::Prefetch { offset }, &[address], Type::ADDRESS);
            }
            let factor = self.b.load(Type::scalar(task.kind), address, displacement);
            state[row] = self.add_products(multiplier, columns, factor, state[row]);
        }
        state[rows.len()] = offset(self.b, panel, task.row_bytes);
        state[rows.len() + 1] = offset(self.b, depth, stride);
        state
    }

    fn add_products(&mut self, multiplier: Multiplier, columns: Value, factor: Value, sums: Value) -> Value {
        let b = &mut *self.b;
        match multiplier {
            Multiplier::Pairs => b.lanewise(Op::PairFma, &[columns, factor, sums], Kind::F32),
            Multiplier::Halves => [(BinaryOp::And, !0xffff), (BinaryOp::ShiftLeft, 16)].into_iter().fold(
                sums,
                |sums, (op, by)| {
                    let [columns, factor] = [columns, factor].map(|pair| {
                        let bits = b.cast(Cast::Bits, pair, Kind::I32);
                        let half = b.binary_int(op, bits, by);
                        b.cast(Cast::Bits, half, Kind::F32)
                    });
                    b.fma(columns, factor, sums)
                },
            ),
            Multiplier::Single if b.ty(sums).kind.is_float() => b.fma(columns, factor, sums),
            // Part by part, so that one register serves all the products.
            Multiplier::Single => {
                let (factor, parts) =
                    (b.splat(factor, b.ty(sums).lanes), b.parts(columns).into_iter().zip(b.parts(sums)));
                let add = |(column, sum)| {
                    let product = b.multiply(column, factor);
                    b.add(sum, product)
                };
                let sums: Vec<_> = parts.map(add).collect();
                b.bundle(&sums)
            }
        }
    }
}
