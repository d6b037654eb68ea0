//! The loops of a reduction, arranged so that no accumulator waits on itself and few lanes idle.

use hlox_kernel::{BinaryOp, Kind, Value};

use crate::control::{State, advance, offset, repeat, whole_or_last, word};
use crate::emitter::{Emitter, Span};
use crate::linear::Linear;
use crate::loops::Walk;
use crate::nest::Loop;
use crate::shuffle;

/// Independent accumulators that hide the latency of an addition.
const CHAINS: usize = 4;
/// The bytes of the widest vector.
const SLOT: usize = 64;

impl Emitter<'_> {
    /// `across_lanes` is the step of the vector axis, if that is among the `serial` loops.
    pub fn reduction(&mut self, parallel: &[Loop], serial: &[Loop], across_lanes: Option<Span>) {
        let Some(step) = across_lanes else {
            return self.run_loops(parallel, &|emitter| {
                let totals = emitter.reduce_columns(serial);
                emitter.finish(&totals);
            });
        };
        if let Some((rows, outer)) = parallel.split_last()
            && let Some(batch) = self.rows_in_batch(rows, step)
        {
            return self.run_loops(outer, &|emitter| emitter.reduce_rows(rows, batch, serial, step));
        }
        self.run_loops(parallel, &|emitter| {
            let total = emitter.reduce_to_vector(serial, step);
            let total = emitter.reduce_lanes(total, step);
            emitter.finish(&total);
        });
    }

    fn add_point(&mut self, state: State, is_across_lanes: bool) -> State {
        let (nest, state) = (self.nest, self.accumulate(state, is_across_lanes));
        self.store_all(nest.stores.iter().filter(|store| !nest.is_final(store)));
        state
    }

    fn finish(&mut self, totals: &[Value]) {
        let nest = self.nest;
        self.publish(totals);
        self.store_all(nest.stores.iter().filter(|store| nest.is_final(store)));
    }

    /// The totals of the current points, each of which has a lane to itself.
    fn reduce_columns(&mut self, serial: &[Loop]) -> State {
        let span = self.span;
        let initial = self.initial_state(span);
        let (last, outer) = serial.split_last().expect("a reduction has a serial axis");
        let chains = CHAINS / (span.parts() * initial.len()).next_power_of_two().min(CHAINS);
        let fits_tile = self.tile_size(last.axis).is_none_or(|size| size % chains == 0);
        if chains == 1
            || last.walk.extent < 8 * chains
            || self.nest.cost() > 32
            || !last.walk.cuts.is_empty()
            || !fits_tile
        {
            return self.loops(serial, initial, &|emitter, state| emitter.add_point(state, false));
        }
        let walk = Walk { step: chains, ..last.walk.clone() };
        let totals = self.loops(outer, initial.repeat(chains), &|emitter, state| {
            emitter.hoist();
            emitter.walk(&walk, state, &mut |emitter, start, length, mut state| {
                for (chain, own) in state.chunks_mut(initial.len()).take(length).enumerate() {
                    emitter.scoped(|emitter| {
                        emitter.bind(last.axis, start.plus(chain as i64));
                        let next = emitter.add_point(own.to_vec(), false);
                        own.copy_from_slice(&next);
                    });
                }
                state
            })
        });
        self.merge_all(totals.chunks(initial.len()).map(<[Value]>::to_vec).collect(), span)
    }

    /// The totals of the current row, spread over the lanes of one vector each.
    fn reduce_to_vector(&mut self, serial: &[Loop], step: Span) -> State {
        let initial = self.initial_state(step);
        let totals = self.loops(serial, initial, &|emitter, state| emitter.add_point(state, true));
        self.merge_parts(&totals, step)
    }

    /// How many rows to finish together, if that pays.
    fn rows_in_batch(&self, rows: &Loop, step: Span) -> Option<usize> {
        let tile = self.tile_size(rows.axis).unwrap_or(step.lanes);
        let batch = step.lanes.min(1 << tile.trailing_zeros());
        let mut accumulators = self.nest.reductions.iter().flat_map(|reduction| &reduction.initial);
        let is_data =
            accumulators.all(|&initial| hlox_math::register_kind(self.element(initial)) != Kind::Bool);
        let fills_vector = batch.min(rows.walk.extent) >= self.target.fewest_lanes();
        (fills_vector && rows.walk.cuts.is_empty() && is_data).then_some(batch)
    }

    /// Leaves each row's vectors on the stack, and combines those of a batch as a transposition
    /// would move them. That takes a quarter of the shuffles, and puts the rows in the lanes.
    fn reduce_rows(&mut self, rows: &Loop, batch: usize, serial: &[Loop], step: Span) {
        let extent = rows.walk.extent;
        let one = Span { active: step.lanes, ..step };
        let shapes = self.scoped(|emitter| emitter.initial_state(one));
        let row_bytes = shapes.len() * SLOT;
        let stack = self.b.local((batch * row_bytes) as u32);
        let range = rows.walk.range.unwrap_or_else(|| [0, extent].map(|bound| word(self.b, bound)));
        self.hoist();
        repeat(self, range, batch, State::new(), |emitter, first, none| {
            let end = offset(emitter.b, first, batch as i64);
            let end = if extent.is_multiple_of(batch) {
                end
            } else {
                emitter.b.binary(BinaryOp::Min, end, range[1])
            };
            repeat(emitter, [first, end], 1, State::new(), |emitter, row, none| {
                emitter.scoped(|emitter| {
                    emitter.bind(rows.axis, Linear::variable(row, 0, extent - 1, 1));
                    let totals = emitter.reduce_to_vector(serial, step);
                    let place = emitter.b.subtract(row, first);
                    let address = advance(emitter.b, stack, place, row_bytes as i64);
                    totals
                        .iter()
                        .enumerate()
                        .for_each(|(at, &total)| emitter.b.store(total, address, (at * SLOT) as i32));
                });
                none
            });

            let load = |row: usize| {
                let start = row % batch.min(extent) * row_bytes;
                let own = |(at, &shape): (usize, &Value)| {
                    emitter.b.load(emitter.b.ty(shape), stack, (start + at * SLOT) as i32)
                };
                shapes.iter().enumerate().map(own).collect()
            };
            let vectors = (0..step.lanes).map(load).collect();
            let totals = emitter.reduce_square(vectors, one);

            let (whole, left) = (extent / batch * batch, extent % batch);
            let finish = |emitter: &mut Self, is_whole: bool| {
                let start = if is_whole {
                    Linear::variable(first, 0, whole - batch, batch)
                } else {
                    Linear::constant(whole as i64)
                };
                emitter.scoped(|emitter| {
                    emitter.bind_lanes(
                        rows.axis,
                        &start,
                        Span { active: if is_whole { batch } else { left }, ..one },
                    );
                    emitter.finish(&totals);
                });
            };
            whole_or_last(emitter, first, whole, left > 0, finish);
            none
        });
    }

    /// Gives lane `i` the total of the lanes of `rows[i]`.
    fn reduce_square(&mut self, mut rows: Vec<State>, span: Span) -> State {
        let widest = rows[0].iter().map(|&value| self.b.ty(value).kind.bits() as usize).max().unwrap_or(32);
        let run = span.lanes.min(128 / widest);
        // Follows which row each lane holds, so that the rows can enter in the order that suits.
        let steps = shuffle::folding_steps(span.lanes, run);
        let order = shuffle::folded_order(&steps, span.lanes);
        rows = (0..span.lanes)
            .map(|at| rows[order.iter().position(|&own| own == at).unwrap_or(at)].clone())
            .collect();
        for halves in &steps {
            let fold = |pair: &[State]| {
                let [low, high]: [State; 2] = halves.each_ref().map(|picks| {
                    pair[0]
                        .iter()
                        .zip(&pair[1])
                        .map(|(&a, &b)| self.b.shuffle(a, b, picks.iter().copied()))
                        .collect()
                });
                self.merge(&low, &high, span)
            };
            rows = rows.chunks(2).map(fold).collect();
        }
        rows.remove(0)
    }
}
